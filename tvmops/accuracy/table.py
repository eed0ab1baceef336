"""A stored sample of exact values, so that `tvmops verify` needs no python-flint."""

import os
import zipfile
from pathlib import Path

import numpy as np

from ..abi.digests import digest, folder_digest, source_digest
from ..abi.errors import TvmopsError
from ..abi.kernels import catalogue
from ..abi.manifest import SHIPPED_MODULES, user_modules
from ..ops import OPERATORS, Elementwise, OfOrder, Triangle
from ..scalar.formats import width
from .floats import from_bits, to_bits

FILE_NAME = "references.npz"
_POINTS = {8: 100, 16: 200, 32: 800, 64: 800}  # by the width of the type
_POINTS_WITH_ORDER = 100
# Long double differs between CPU families, so a value is stored as (high + low) * 2**exponent.
_PORTABLE = np.dtype([("high", "<f8"), ("low", "<f4"), ("exponent", "<i2")])


def _sources() -> bytes:
    return digest(source_digest(), folder_digest("accuracy")).encode()


def _is_current(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _sources() and archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


@np.errstate(invalid="ignore")
def _pack(reference: np.ndarray) -> np.ndarray:
    packed = np.zeros(reference.shape, _PORTABLE)
    fraction, packed["exponent"] = np.frexp(reference)
    packed["high"] = fraction
    packed["low"] = np.where(np.isfinite(fraction), fraction - packed["high"], 0)
    return packed


def _unpack(packed: np.ndarray) -> np.ndarray:
    fraction = np.copysign(packed["high"].astype(np.longdouble) + packed["low"], packed["high"])
    return np.ldexp(fraction, packed["exponent"])


def exact_points(
    operator: Elementwise | OfOrder, dtype: str, count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A fresh sample, and the reference at it. Needs python-flint."""
    from . import order_samples, samples

    if isinstance(operator, OfOrder):
        return order_samples.exact_sample(operator, dtype, count, seed)
    return samples.exact_sample(operator, dtype, count, seed)


def write_reference_table(folder: Path = SHIPPED_MODULES) -> Path:
    """Write the table beside the modules, unless it is up to date. Needs python-flint."""
    path = folder / FILE_NAME
    if _is_current(path):
        return path
    arrays: dict = {}
    for operator in (operator for operator in OPERATORS.values() if not isinstance(operator, Triangle)):
        for dtype in dict.fromkeys(kernel.dtype for kernel in catalogue([operator.name])):
            count = _POINTS_WITH_ORDER if isinstance(operator, OfOrder) else _POINTS[width(dtype)]
            x, reference = exact_points(operator, dtype, count)
            arrays[f"{operator.name}.{dtype}.x"] = to_bits(x)
            arrays[f"{operator.name}.{dtype}.reference"] = _pack(reference)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{os.getpid()}.{FILE_NAME}"
    np.savez(draft, **arrays)
    with zipfile.ZipFile(draft, "a") as archive:
        archive.comment = _sources()
    return draft.replace(path)


class ReferenceTable:
    """The installed table, or the one that the user built."""

    def __init__(self) -> None:
        if not (_is_current(path := SHIPPED_MODULES / FILE_NAME) or _is_current(path := user_modules() / FILE_NAME)):
            raise TvmopsError(
                f"the table of exact values ({FILE_NAME}) is missing, damaged or out of date: "
                "run `tvmops build`, or draw fresh points with `tvmops verify --samples 1000`"
            )
        with np.load(path) as archive:
            self._arrays = dict(archive)

    def points(self, operator: Elementwise | OfOrder, dtype: str) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and the reference at them."""
        key = f"{operator.name}.{dtype}"
        return from_bits(self._arrays[f"{key}.x"], dtype), _unpack(self._arrays[f"{key}.reference"])
