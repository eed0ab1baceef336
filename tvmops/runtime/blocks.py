"""Cuts a shape into blocks of bounded size."""

import math

_VECTOR = 64  # elements; cuts along the last axis fall on whole vectors and cache lines


class Blocks:
    """Near-equal boxes of about `limit` elements at most. Each is contiguous in a C-contiguous array."""

    def __init__(self, shape: tuple[int, ...], limit: int) -> None:
        self._shape = shape
        self._axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
        length = shape[self._axis]
        cuts = math.ceil(math.prod(shape[self._axis :]) / limit)
        multiple = _VECTOR if self._axis == len(shape) - 1 else 1
        self._step = multiple * math.ceil(length / (cuts * multiple))
        self._cuts = math.ceil(length / self._step)

    def __len__(self) -> int:
        return math.prod(self._shape[: self._axis]) * self._cuts

    def __getitem__(self, number: int) -> tuple[slice, ...]:
        outer, cut = divmod(number, self._cuts)
        block = [slice(0, length) for length in self._shape]
        block[self._axis] = slice(cut * self._step, min((cut + 1) * self._step, self._shape[self._axis]))
        for axis in reversed(range(self._axis)):
            outer, index = divmod(outer, self._shape[axis])
            block[axis] = slice(index, index + 1)
        return tuple(block)
