"""A stored sample of exact values, so that `tvmops verify` needs no python-flint."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from ..abi.digests import digest, folder_digest, source_digest
from ..abi.drafts import draft_of
from ..abi.dtypes import dtype_named
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..abi.manifest import SHIPPED_MODULES, user_modules
from ..ops import OPERATORS, Operator
from ..scalar.formats import width

FILE_NAME = "references.npz"
_POINTS = {8: 100, 16: 200, 32: 800, 64: 800}  # by the width of the type
_POINTS_BY_SPEC = 100  # each takes Arb several evaluations
# Long double differs between CPU families, so a value is stored as (high + low) * 2**exponent.
_PORTABLE = np.dtype([("high", "<f8"), ("low", "<f4"), ("exponent", "<i2")])


def _sources() -> bytes:
    return digest(source_digest(), folder_digest("accuracy")).encode()


def _is_current(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _sources() and archive.testzip() is None
    except (OSError, zipfile.BadZipFile, zlib.error):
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


def exact_points(operator: Operator, dtype: str, count: int, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray]:
    """A fresh sample of each array, and the reference at it. Needs python-flint."""
    from . import exact, samples, spec_exact, spec_samples

    if entry := operator.signature.spec(dtype).one_variable:
        x = samples.sample(entry, dtype, count, seed)
        return [x], exact.exact_reference(entry, x)
    arrays = spec_samples.sample(operator, dtype, count, seed)
    return arrays, spec_exact.spec_reference(operator, dtype, arrays)


def write_reference_table(folder: Path = SHIPPED_MODULES) -> Path:
    """Write the table beside the modules, unless it is up to date. Needs python-flint."""
    path = folder / FILE_NAME
    if _is_current(path):
        return path
    arrays: dict = {}
    for kernel in catalogue(OPERATORS):
        if kernel.mode == "value" and not kernel.signature.core_axes:
            count = _POINTS[width(kernel.dtype)] if kernel.spec.one_variable else _POINTS_BY_SPEC
            inputs, reference = exact_points(kernel.operator, kernel.dtype, count)
            arrays |= {f"{kernel.name}.{at}": x.view(np.uint8) for at, x in enumerate(inputs)}
            arrays[kernel.name] = _pack(reference)
    with draft_of(path) as draft:
        np.savez_compressed(draft, **arrays)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.comment = _sources()
    return path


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

    def points(self, operator: Operator, dtype: str) -> tuple[list[np.ndarray], np.ndarray]:
        """The operator's arrays, and the reference at them."""
        kernel = Kernel(operator.name, "value", dtype)
        inputs = [
            self._arrays[f"{kernel.name}.{at}"].view(dtype_named(own)) for at, own in enumerate(kernel.input_dtypes)
        ]
        return inputs, _unpack(self._arrays[kernel.name])
