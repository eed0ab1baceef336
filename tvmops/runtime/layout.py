"""Where an array's elements lie in memory, whichever library and device it belongs to."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

OVERLAP_EFFORT = 1000  # past this, NumPy stops solving for a common element and assumes one


class Layout(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int

    @property
    def _steps(self) -> list[tuple[int, int]]:
        """The stride and length of the axes that have more than one element. Other strides mean nothing."""
        return [(stride, length) for stride, length in zip(self.strides, self.shape, strict=True) if length > 1]

    @property
    def _bounds(self) -> tuple[int, int]:
        reaches = [stride * (length - 1) for stride, length in self._steps]
        below = sum(reach for reach in reaches if reach < 0)
        return self.address + below, self.address + sum(reaches) - below + self.itemsize

    def transposed(self, axes: Sequence[int]) -> "Layout":
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def is_contiguous(self) -> bool:
        expected = self.itemsize
        for stride, length in reversed(self._steps):
            if stride != expected:
                return False
            expected *= length
        return True

    def is_ready(self) -> bool:
        """Whether a kernel on any device can take it as it lies."""
        return self.is_contiguous() and self.address % self.itemsize == 0

    def is_one_element(self) -> bool:
        """Whether it has one element, or is a broadcast view of one."""
        return not any(stride for stride, _ in self._steps)

    def may_overlap_itself(self) -> bool:
        """Whether two elements may share memory. It is never so after slicing or transposing a dense array."""
        extent = self.itemsize
        for stride, length in sorted((abs(stride), length) for stride, length in self._steps):
            if stride < extent:
                return 0 not in self.shape
            extent += stride * (length - 1)
        return False

    def may_overlap(self, other: "Layout") -> bool:
        (start, stop), (other_start, other_stop) = self._bounds, other._bounds
        return start < other_stop and other_start < stop

    def shares_elements(self, other: "Layout") -> bool:
        """Unlike `may_overlap`, it tells interleaved arrays apart, such as two columns of a matrix."""
        if 0 in self.shape or not self.may_overlap(other):
            return False
        return np.may_share_memory(self._as_numpy(), other._as_numpy(), OVERLAP_EFFORT)  # type: ignore[arg-type]

    def _as_numpy(self) -> np.ndarray:
        """Only for NumPy's arithmetic on addresses. It must never be read, since it may lie on a GPU."""
        interface = {"data": (self.address, True), "shape": self.shape, "strides": self.strides, "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface | {"typestr": f"V{self.itemsize}"}))

    def coincides(self, other: "Layout") -> bool:
        """Whether each element lies exactly on its counterpart, which is the one overlap that kernels allow."""
        same_start = (self.address, self.itemsize) == (other.address, other.itemsize)
        return same_start and self.shape == other.shape and self._steps == other._steps


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes from the slowest in memory to the fastest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
