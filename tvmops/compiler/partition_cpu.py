"""Splits arrays in two by a condition, a register at a time, and puts the results of the two parts back in order."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import tvm
from tvm import tirx

from ..abi.targets import Target
from ..scalar.formats import width
from ..scalar.value import Value
from ..te.formula import Expr, dtype_of, lane_dtype_of
from .code import Code, address_of, integer
from .emit import lanes_of, llvm, splat, vector_type
from .sweeps_cpu import RawArray, RawArrays


def _as_unsigned(x: Expr, bits: int) -> Expr:
    own = vector_type(f"uint{width(lane_dtype_of(x))}", lanes_of(x))
    return tirx.Cast(vector_type(f"uint{bits}", lanes_of(x)), tirx.reinterpret(own, x))


def _as_type(x: Expr, dtype: str) -> Expr:
    narrowed = tirx.Cast(vector_type(f"uint{width(dtype)}", lanes_of(x)), x)
    return tirx.reinterpret(vector_type(dtype, lanes_of(x)), narrowed)


class Mover:
    """Moves one element at a time, with no branch. `votes` has a bit for each lane in which the condition holds.

    Those lanes go to the start of the first part. The second part grows downward, so the others go to a vector's end.
    """

    grows_down = True

    def __init__(self, lanes: int = 1, lane_bits: int = 64) -> None:
        self.lanes, self.lane_bits = lanes, lane_bits

    def split(self, code: Code, votes: Expr, x: Expr) -> tuple[Expr, Expr]:
        return x, x

    def join(self, code: Code, votes: Expr, first: Expr, second: Expr) -> Expr:
        return tirx.Select(votes > 0, first, second)


class _Permuter(Mover):
    """AVX2 looks up a permutation of 32-bit words for each set of votes, which serves both parts at once."""

    _FROM_FIRST = 0x40

    def _words(self, code: Code, votes: Expr, inverse: bool) -> Expr:
        entries = []
        for pattern in range(1 << self.lanes):
            holds = [pattern >> (word * self.lanes // 8) & 1 for word in range(8)]
            order = sorted(range(8), key=lambda word: -holds[word])
            order = [order.index(word) for word in range(8)] if inverse else order
            entries += [0x20 + self._FROM_FIRST * (place < sum(holds)) + word for place, word in enumerate(order)]
        # Text is the only constant array that TVM has. The permutation ignores all but three bits of each letter.
        table = address_of(tirx.call_intrin("handle", "tirx.reinterpret", tvm.ir.StringImm(bytes(entries).decode())))
        return code.variable(tirx.Cast("int32x8", code.load(table + votes * 8, "uint8", 8)))

    def _permuted(self, x: Expr, words: Expr) -> Expr:
        moved = llvm("int32x8", "x86.avx2.permd", tirx.reinterpret("int32x8", x), words)
        return tirx.reinterpret(dtype_of(x), moved)

    def split(self, code: Code, votes: Expr, x: Expr) -> tuple[Expr, Expr]:
        both = code.variable(self._permuted(x, self._words(code, votes, inverse=False)))
        return both, both

    def join(self, code: Code, votes: Expr, first: Expr, second: Expr) -> Expr:
        words = self._words(code, votes, inverse=True)
        from_first = tirx.NE(words & splat(tirx.const(self._FROM_FIRST), 8), splat(tirx.const(0), 8))
        both = tirx.Select(from_first, *(tirx.reinterpret("int32x8", x) for x in (first, second)))
        return tirx.reinterpret(dtype_of(first), self._permuted(both, words))


class _Compressor(Mover):
    """AVX-512 packs each part to a vector's start. It does so in registers, since Zen 4 is slow to do it in memory."""

    grows_down = False

    def _masks(self, votes: Expr) -> list[Expr]:
        bits = [tirx.Cast(f"uint{self.lanes}", each) for each in (votes, ~votes)]
        return [tirx.call_intrin(f"boolx{self.lanes}", "tirx.reinterpret", each) for each in bits]

    def split(self, code: Code, votes: Expr, x: Expr) -> tuple[Expr, Expr]:
        first, second = (llvm(dtype_of(x), "x86.avx512.mask.compress", x, x, mask) for mask in self._masks(votes))
        return first, second

    def join(self, code: Code, votes: Expr, first: Expr, second: Expr) -> Expr:
        both = None
        for part, mask in zip((first, second), self._masks(votes), strict=True):
            floats = f"float{self.lane_bits}x{self.lanes}"
            loaded = llvm(floats, "arithmetic.fence", tirx.reinterpret(floats, part))  # or LLVM expands from memory
            both = llvm(floats, "x86.avx512.mask.expand", loaded, loaded if both is None else both, mask)
        return tirx.reinterpret(dtype_of(first), both)


def mover_for(target: Target, lanes: int, dtypes: Sequence[str]) -> Mover:
    """The widest mover whose lanes divide `lanes`."""
    kind = {"avx2": _Permuter, "avx512": _Compressor}.get(target.name)
    own = math.gcd(lanes, 8 * target.vector_bytes // max(32, *map(width, dtypes)))
    return kind(own, 8 * target.vector_bytes // own) if kind and own * 8 >= target.vector_bytes else Mover()


class Part(NamedTuple):
    """Where elements lie in the queues. Before `start` and after `stop` lie copies of one of them."""

    start: Expr
    stop: Expr

    def rounded(self, lanes: int) -> "Part":
        """Widened to whole vectors, unless it is empty."""
        start, stop = (x - tirx.Mod(x, integer(lanes)) for x in (self.start, self.stop + (lanes - 1)))
        return Part(start, tirx.Select(self.start < self.stop, stop, start))


class Partition:
    """Splits at most `capacity` elements, `step` at a time. Queues are padded to vectors of `padding` lanes."""

    def __init__(self, code: Code, mover: Mover, capacity: int, padding: int, part: Part) -> None:
        self.code, self.mover, self.padding, self.part = code, mover, padding, part
        self.step = math.gcd(padding, 64) if mover.lanes > 1 else 1
        self._second = capacity + 3 * padding  # where the second part grows from
        self._length = self._second + padding + (0 if mover.grows_down else capacity)
        self._word = f"uint{max(self.step, 8)}"
        self._votes = code.stack_space(capacity // self.step * width(self._word) // 8)

    def queues(self, arrays: RawArrays) -> RawArrays:
        """An output takes the queue of an input of its size, which leaves more of the L1 cache free."""

        def room(dtype: str) -> Expr:
            size = width(dtype) // 8
            return self.code.stack_space((self.padding + self._length) * size) + self.padding * size

        inputs = [RawArray(x.dtype, room(x.dtype), None if x.mask is None else integer(-1)) for x in arrays.inputs]
        free, outputs = list(inputs), []
        for dtype, *_ in arrays.outputs:
            place = next((i for i, queue in enumerate(free) if width(queue.dtype) == width(dtype)), None)
            outputs.append(RawArray(dtype, room(dtype) if place is None else free.pop(place).address))
        return RawArrays(inputs, outputs)

    @contextlib.contextmanager
    def _steps(self) -> Iterator[tuple[Expr, Expr]]:
        """The index of each step's first element, and the address of its votes."""
        slot = self.code.variable(self._votes)
        with self.code.for_loop(self.part.stop, self.step, self.part.start) as index:
            yield index, slot
            self.code.assign(slot, slot + width(self._word) // 8)

    def vote(self, condition: Value, sources: Sequence[RawArray]) -> None:
        """Tests every element in a separate pass, since a store whose address waits for a test stalls later loads."""
        with self._steps() as (index, slot):
            values = [self.code.load(source.at(index), source.dtype, self.step) for source in sources]
            (holds,) = self.code.compute([condition], values, self.step)
            votes = tirx.call_intrin(f"uint{self.step}", "tirx.reinterpret", holds) if self.step > 1 else holds
            self.code.store(slot, tirx.Cast(self._word, votes))

    def _walk(self, move: Callable[[Expr, Expr, Sequence[Expr]], None]) -> list[Part]:
        """Both parts' places follow from one running count, which leaves the fewest instructions in the loop."""
        code, lanes, sign = self.code, self.mover.lanes, -1 if self.mover.grows_down else 1
        taken = code.variable(0)

        def second(index: Expr) -> Expr:
            return self._second + sign * (index - self.part.start - taken)

        with self._steps() as (index, slot):
            for first in range(0, self.step, lanes):
                byte = tirx.Cast("int64", code.load(slot + first // 8, f"uint{max(lanes, 8)}"))
                votes = code.variable((byte >> first % 8) & (2**lanes - 1))
                move(index + first, votes, (taken, second(index + first) - lanes * self.mover.grows_down))
                code.assign(taken, taken + (llvm("int64", "ctpop", votes) if lanes > 1 else votes))
        ends = integer(self._second), code.variable(second(self.part.stop))
        return [Part(integer(0), taken), Part(*ends[::sign])]

    def split(self, sources: Sequence[RawArray], queues: Sequence[RawArray]) -> list[Part]:
        """The part for which the condition was found to hold, and the other."""
        code, mover = self.code, self.mover

        def move(index: Expr, votes: Expr, places: Sequence[Expr]) -> None:
            for source, queue in zip(sources, queues, strict=True):
                x = _as_unsigned(code.load(source.at(index), source.dtype, mover.lanes), mover.lane_bits)
                for place, moved in zip(places, mover.split(code, votes, x), strict=True):
                    code.store(queue.at(place), _as_type(moved, queue.dtype))

        parts = self._walk(move)
        for start, stop in parts:
            for queue in queues:
                copies = splat(code.load(queue.at(start), queue.dtype), self.padding)
                code.store(queue.at(start - self.padding), copies)
                code.store(queue.at(stop), copies)
        return parts

    def join(self, queues: Sequence[RawArray], destinations: Sequence[RawArray]) -> None:
        """The reverse of `split`, for what has been computed from its queues."""
        code, mover = self.code, self.mover

        def move(index: Expr, votes: Expr, places: Sequence[Expr]) -> None:
            for queue, destination in zip(queues, destinations, strict=True):
                both = [code.load(queue.at(place), queue.dtype, mover.lanes) for place in places]
                joined = mover.join(code, votes, *(_as_unsigned(x, mover.lane_bits) for x in both))
                code.store(destination.at(index), _as_type(joined, queue.dtype))

        self._walk(move)
