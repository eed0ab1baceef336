"""A stand-in for CuPy, and the launches that reach the fake driver."""

import collections
import sys

import pytest
from fake_gpu import cupy as fake_cupy

from tvmops.api import dispatch, libraries


def to_cupy(array, device=0):
    return fake_cupy.ndarray(array.copy(), device)


def from_cupy(array):
    return array.host


@pytest.fixture
def launches(driver_log, monkeypatch):
    """Gives those so far."""
    monkeypatch.setenv("FAKE_GPUS", "8.9,8.9")
    monkeypatch.setattr(dispatch, "_fast_paths", {})
    monkeypatch.setattr(dispatch, "LATEST", collections.defaultdict(dict))
    return lambda: driver_log.launches


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    libraries.library_of_class.cache_clear()
    fake_cupy.copies.clear()
    yield fake_cupy
    libraries.library_of_class.cache_clear()
