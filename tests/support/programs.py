"""Runs other programs for the tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, check=True, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=environment, timeout=1800
    )
    assert not check or done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    return done


def run_python(*arguments, **options):
    """With the tvmops under test, from any folder."""
    return run(sys.executable, *arguments, **{"PYTHONPATH": ROOT} | options)


def required(tool):
    return shutil.which(tool) or pytest.skip(f"needs {tool}")
