"""Compiles the modules into the wheel, or into the checkout for an editable install."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileModules(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The modules use tvm-ffi's C interface and not Python's, so one wheel serves every Python.
        # They need no library but libc. tests/test_shipping.py has auditwheel confirm the tag.
        build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"
        build_data["pure_python"] = False
        if version == "editable":
            self._compile()
            return
        # An empty folder, so that nothing left in the checkout by an earlier build can reach the wheel.
        self._scratch = tempfile.TemporaryDirectory(prefix="tvmops-")
        modules = Path(self._scratch.name)
        self._compile("--compress", "--output", str(modules))
        for path in modules.iterdir():
            if path.suffix != ".lock":
                build_data["force_include"][str(path)] = f"tvmops/_modules/{path.name}"

    def _compile(self, *options: str) -> None:
        chosen = shlex.split(os.environ.get("TVMOPS_BUILD_OPTIONS", ""))
        subprocess.run([sys.executable, "-m", "tvmops.compiler", *chosen, *options], cwd=self.root, check=True)
