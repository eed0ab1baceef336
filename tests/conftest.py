"""Keeps the tests apart from the user's settings and modules, and keeps CI from skipping them."""

import os
import re
import tempfile
from pathlib import Path

import fake_gpu
import pytest

from tvmops import TvmopsError
from tvmops.abi.manifest import home

# Hardware is all that CI cannot install.
LACKS_HARDWARE = re.compile(r"GPU|this CPU lacks")
GPU_TESTS = "test_gpu.py"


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
    if not is_on_real_gpu(config):
        # A process has one driver, so the other tests are the same on a machine with a GPU and on one without.
        fake_gpu.install(environment)
        environment.setenv("CUDA_VISIBLE_DEVICES", "")
        environment.setenv("JAX_PLATFORMS", "cpu")


def is_on_real_gpu(config):
    return all(Path(name.partition("::")[0]).name == GPU_TESTS for name in config.args)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.name == GPU_TESTS and not is_on_real_gpu(config):
            item.add_marker(pytest.mark.skip(f"the tests of a real GPU run alone: ./run test tests/{GPU_TESTS}"))


@pytest.fixture
def driver_log(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "driver.log"))
    return fake_gpu.Log(tmp_path / "driver.log")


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


@pytest.fixture
def no_compiler(monkeypatch):
    def refuse(*_):
        raise TvmopsError("no compiler") from ImportError()

    monkeypatch.setattr("tvmops.runtime.fused_kernels._cached_library", refuse)
    monkeypatch.setattr(
        "tvmops.api.running.by_operation.NOT_COMPILED", object()
    )  # later tests share the graphs that it marks
