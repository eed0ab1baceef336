"""Copies on a GPU of the NumPy arrays that jitted and loaded functions hold.

An upload waits for the GPU, and cannot be part of a CUDA graph. So a copy is kept, and found again by its content.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ..abi.errors import TvmopsError

MOST_BYTES = 64 << 20
_LEAST_BYTES = 64 << 10  # a copy counts as at least this much, which bounds their number


class _Copy(NamedTuple):
    content: bytes
    array: Any


class Uploads:
    """For one library and device. `upload` must return only when the copy is whole, so that any stream can read it."""

    def __init__(self, upload: Callable[[np.ndarray], Any], wait: Callable[[], None]) -> None:
        self._upload, self._wait = upload, wait
        self._copies: dict[Hashable, list[_Copy]] = {}
        self._bytes = 0
        self._captured: dict[Hashable, list[_Copy]] = {}
        """A CUDA graph reads these whenever it is replayed, so they are never freed."""

    def copy_of(self, array: np.ndarray, is_capturing: bool) -> Any:
        content = array.tobytes()
        key = array.dtype, array.shape, content[:: len(content) // 257 + 1]
        if copy := _among(self._captured.get(key), content):
            return copy.array
        copy = _among(self._copies.get(key), content)
        if is_capturing:
            if copy is None:
                raise TvmopsError(
                    "a NumPy array cannot be copied to the GPU while a CUDA graph is being captured: "
                    "call the function once before the capture, or pass an array that is on the GPU"
                )
            self._captured.setdefault(key, []).append(copy)
        elif copy is None:
            if self._bytes > MOST_BYTES:
                self._wait()  # another stream may still be reading one
                self._copies, self._bytes = {}, 0
            self._copies.setdefault(key, []).append(copy := _Copy(content, self._upload(array)))
            self._bytes += max(len(content), _LEAST_BYTES)
        return copy.array


def _among(copies: list[_Copy] | None, content: bytes) -> _Copy | None:
    return next((copy for copy in copies or () if copy.content == content), None)
