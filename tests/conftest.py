"""Keeps the tests apart from the user's settings and modules, and keeps CI from skipping them."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from tvmops.manifest import home

# Hardware is all that CI cannot install.
LACKS_HARDWARE = re.compile(r"GPU|this CPU lacks")


def pytest_configure(config):
    objects, scratch = home() / "objects", tempfile.TemporaryDirectory(prefix="tvmops-home-")
    objects.mkdir(parents=True, exist_ok=True)
    Path(scratch.name, "objects").symlink_to(objects)  # named by content, so sharing them changes no result
    environment = pytest.MonkeyPatch()
    environment.setenv("TVMOPS_HOME", scratch.name)
    for name in ("TVMOPS_ISA", "TVMOPS_NUM_THREADS", "TVMOPS_BUILD_OPTIONS"):
        environment.delenv(name, raising=False)
    config.add_cleanup(scratch.cleanup)
    config.add_cleanup(environment.undo)


def failed_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        reason = report.longrepr[-1]
        if not LACKS_HARDWARE.search(reason):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped_in_ci((yield))
