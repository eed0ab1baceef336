"""Cuts a fused formula into segments, which pass values on through registers.

A short formula is cut by the reads that its costly operations depend on. Where all those are single numbers at a call,
the segment runs once, so `i0(beta)` is not computed again for each element. A long formula is cut at each primitive
instead, which is then compiled once however often it occurs. Primitives that share their work, as the parts of a
complex function do, stay together.

A function with intervals may get a segment to itself, so that only its arguments are sorted.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from ...graph.stages import ReadKind
from ...scalar.formats import HALVES, real_dtype
from ...scalar.value import Value, cached_by_digest, expand, in_order, parameter
from ...schedules.fused import expanded_call, is_piecewise
from ...te.formula import together
from ..storage import stored_as, to_storage

_MOST_NODES, _MOST_PRIMITIVES, _MOST_GROUPS = 400, 8, 12
_RUN = 100
_TRIVIAL = 8  # operations
_MOST_UNFOLDED = 64  # LLVM follows every path through a mask's logic, and each where in a gradient doubles them


@functools.lru_cache(256)
def _expanded(formulas: tuple[Value, ...]) -> Value:
    return expand(together(formulas))


class Segment(NamedTuple):
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    formulas: tuple[Value, ...]
    """One for each output, over the inputs' places."""
    depends: frozenset[int] | None
    """The reads that it depends on, if it can run just once where they are all single numbers."""

    @property
    def expanded(self) -> Value:
        return _expanded(self.formulas)


class Cut(NamedTuple):
    segments: list[Segment]
    dtypes: list[str]
    """Of the registers. The reads have the first ones."""
    stored: list[list[int]]
    """For each result, the register with its elements as they are stored. A complex one has two."""
    unrounded: list[int]
    """For each result, the register with its elements as they are summed."""


@cached_by_digest
def _nodes_of(expanded: Value) -> dict[str, Value]:
    return {node.digest: node for node in in_order([expanded])}


def is_heavy(node: Value) -> bool:
    return node.op == "primitive" and len(_nodes_of(expanded_call(node))) > _TRIVIAL


class _SegmentKey(NamedTuple):
    """Nodes with equal keys go into one segment."""

    phase: int
    """Orders the segments: two for each piecewise function before it, and one more if it is one itself."""
    depends: frozenset[int] | None
    arguments: tuple[str, ...] = ()


def _by_dependence(
    nodes: Sequence[Value], reads: Sequence[ReadKind], separates_intervals: bool
) -> dict[str, _SegmentKey]:
    arrays = {i for i, read in enumerate(reads) if not read.is_number} or set(range(len(reads)))
    piecewise = {node.digest: node for node in nodes if separates_intervals and is_piecewise(node)}
    arguments = {x.digest: x for node in piecewise.values() for x in node.args if x.args}
    earlier = {node.digest for node in in_order(arguments.values())}
    depends, phases, keys = dict[str, frozenset[int]](), dict[str, int](), dict[str, _SegmentKey]()
    for node in nodes:
        own, key = [node.payload] if node.op == "parameter" else [], node.digest
        depends[key] = frozenset(own).union(*(depends[arg.digest] for arg in node.args))
        phases[key] = max((phases[arg.digest] + 2 * (arg.digest in piecewise) for arg in node.args), default=0)
        partly, is_costly = None if depends[key] >= arrays else depends[key], node.op in ("primitive", "div")
        # An exported function does Python's float64 arithmetic among numbers itself, which halves a vector's lanes.
        if node.op == "cast" and node.args[0].dtype == "float64" and node.args[0].args:
            is_costly = bool(partly) and arrays.isdisjoint(depends[key])
        if key in piecewise:
            keys[key] = _SegmentKey(phases[key] + 1, partly, tuple(arg.digest for arg in node.args))
        elif key in arguments or (is_costly and (partly is not None or key in earlier)):
            keys[key] = _SegmentKey(phases[key], partly)
    return keys


def _costly_masks(nodes: Sequence[Value]) -> set[str]:
    """The masks whose logic has grown so deep that a segment must end after them."""
    found, sizes = set[str](), dict[str, int]()
    for node in nodes:
        size = 1 + sum(sizes[arg.digest] for arg in node.args) if node.dtype == "bool" else 0
        if size > _MOST_UNFOLDED:
            found.add(node.digest)
        sizes[node.digest] = 1 if node.digest in found else size
    return found


def _share_work(a: Value, b: Value) -> bool:
    """Whether two calls have the same arguments, and half of the shorter one's operations in common."""
    if [x.digest for x in a.args] != [x.digest for x in b.args]:
        return False
    first, second = ({key for key, x in _nodes_of(expanded_call(each)).items() if x.args} for each in (a, b))
    return 2 * len(first & second) >= min(len(first), len(second))


def _leaders(nodes: Sequence[Value]) -> dict[str, str]:
    """For each costly call, the first of those with which it shares its work."""
    leaders, earlier = dict[str, str](), dict[str, list[Value]]()
    for node in filter(is_heavy, nodes):
        peers = earlier.setdefault(node.args[-1].digest, [])
        leaders[node.digest] = next((leaders[x.digest] for x in peers if _share_work(x, node)), node.digest)
        peers.append(node)
    return leaders


def _by_position(nodes: Sequence[Value], leaders: Mapping[str, str]) -> dict[str, Hashable]:
    keys, number, length = dict[str, Hashable](), 0, 0
    costly_masks = _costly_masks(nodes)
    for node in nodes:
        if leaders.get(node.digest, node.digest) != node.digest:
            keys[node.digest] = keys[leaders[node.digest]]
        # What costs nothing to repeat is left to each segment that uses it.
        elif node.args and not (node.op in ("view", "cast") and not node.args[0].args):
            if is_heavy(node) or length >= _RUN:
                number, length = number + 1, 0
            keys[node.digest], length = number, _RUN if is_heavy(node) or node.digest in costly_masks else length + 1
    return keys


def _formulas(roots: Sequence[Value], outside: Callable[[Value], Value | None]) -> list[Value]:
    done: dict[str, Value] = {}

    def operands(node: Value) -> Sequence[Value]:
        if node.digest not in done and (given := outside(node)) is not None:
            done[node.digest] = given
        return () if node.digest in done else node.args

    for node in in_order(roots, operands):
        if node.digest not in done:
            done[node.digest] = Value(node.op, node.dtype, [done[arg.digest] for arg in node.args], node.payload)
    return [done[root.digest] for root in roots]


class _Cutter:
    def __init__(self, fusion: Value, keys: Mapping[str, Hashable]) -> None:
        self.keys, self.dtypes = keys, [stored_as(kind) for kind, *_ in fusion.payload]
        self.wanted: dict[Hashable, list[tuple[Value, int]]] = {}
        self._registers: dict[str, int] = {}

    def want(self, value: Value, key: Hashable) -> int:
        value = to_storage(value, "bool") if value.dtype == "bool" else value.view(stored_as(value.dtype))
        self.dtypes.append(value.dtype)
        self.wanted.setdefault(key, []).append((value, len(self.dtypes) - 1))
        return len(self.dtypes) - 1

    def segment(self, key: Hashable) -> Segment:
        inputs: list[int] = []

        def outside(node: Value) -> Value | None:
            if node.op != "parameter" and self.keys.get(node.digest, key) == key:
                return None
            if node.op != "parameter" and node.digest not in self._registers:
                self._registers[node.digest] = self.want(node, self.keys[node.digest])
            inputs.append(node.payload if node.op == "parameter" else self._registers[node.digest])
            given = parameter(len(inputs) - 1, self.dtypes[inputs[-1]])
            return ~given.equals(0) if node.dtype == "bool" else given.view(node.dtype)

        values, outputs = zip(*self.wanted[key], strict=True)
        formulas = tuple(_formulas(values, outside))
        return Segment(tuple(inputs), outputs, formulas, key.depends if isinstance(key, _SegmentKey) else None)


def cut(fusion: Value, separates_intervals: bool) -> Cut:
    nodes = in_order(part for result in fusion.args for part in result.args)
    leaders = _leaders(nodes)
    found = _by_dependence(nodes, fusion.payload, separates_intervals)
    distinct = dict.fromkeys(found.values())
    keys: Mapping[str, Hashable] = found
    order: Sequence[Hashable] = sorted(distinct, key=lambda x: (x.depends is None, x.phase, len(x.depends or ())))
    is_long = len(nodes) > _MOST_NODES or len(set(leaders.values())) > _MOST_PRIMITIVES
    if is_long or len({key.depends for key in distinct} - {None}) > _MOST_GROUPS or _costly_masks(nodes):
        keys = _by_position(nodes, leaders)
        order = list(dict.fromkeys(keys.values()))
    cutter = _Cutter(fusion, keys)
    stored = [
        [cutter.want(to_storage(part, real_dtype(result.dtype)), None) for part in result.args]
        for result in fusion.args
    ]
    unrounded = [
        cutter.want(result.args[0], None) if result.payload != "store" and result.dtype in HALVES else registers[0]
        for result, registers in zip(fusion.args, stored, strict=True)
    ]
    segments = [cutter.segment(key) for key in reversed([*order, None]) if key in cutter.wanted]
    return Cut(segments[::-1], cutter.dtypes, stored, unrounded)
