"""Cuts a graph into stages. A stage is one kernel: a formula over one shape, with results that it stores or sums.

A stage ends where later work needs a finished sum, or after too many relabels. Its reads and writes are nodes too:

    reads    an operand or a part of one, a count, a diagonal or a buffer, under relabels, which only change strides
    writes   a buffer, with the shape that it is summed down to
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from ..abi.digests import source_digest
from ..abi.kernels import storage_dtype
from ..ops import OPERATORS
from ..scalar.formats import HALVES
from ..scalar.value import Value, in_order, parameter
from . import nodes, shapes
from .derivatives import Derivative

VIRTUAL = ("count", "diagonal", "index")
"""Reads that are computed from an element's position. On a block, an index with a start and strides replaces them."""

_MOST_RESULTS = 16
_WORTH_STORING = 64  # operations; anything cheaper is computed again by each stage that needs it
_PRIMITIVE_COST = 16
_MOST_VIEWS = 32  # a value is computed once for each chain of relabels, and `x = x + x.T` doubles their number

Chain: TypeAlias = tuple[Value, ...]
"""The relabels between a node and its stage, outermost first."""


class Stage(NamedTuple):
    fusion: Value | str
    """What is compiled; see `fusion_of`. A precompiled program has only the kernel's symbol."""
    domain: Value
    reads: tuple[Value, ...]
    writes: tuple[Value, ...]


class ReadKind(NamedTuple):
    kind: str
    """Its type, or "index" for a virtual read."""
    is_number: bool
    """Whether it was traced as one. A kernel is then fastest if it is, but still takes an array."""
    part: str | None = None
    """For a complex array, "real" or "imag". Its strides count real elements."""

    def __repr__(self) -> str:
        # This text goes into the digest that keys a kernel's tuning logs, and released logs have no part.
        return f"ReadKind(kind={self.kind!r}, is_number={self.is_number}{f', part={self.part}' * bool(self.part)})"


def fusion_of(reads: Sequence[Value], results: Sequence[Value]) -> Value:
    """What a kernel is compiled from: each result's formula, in which parameter i is read i, and the reads' kinds."""
    kinds = []
    for leaf in map(innermost, reads):
        part = leaf.op if leaf.op in nodes.PARTS else None
        kinds.append(ReadKind("index" if leaf.op in VIRTUAL else leaf.dtype, leaf.op in ("number", "count"), part))
    return Value("fusion", "void", results, tuple(kinds))


def symbol_of(fusion: Value | str) -> str:
    """The kernel's name in any library. It covers the sources, since a formula names its primitives."""
    if isinstance(fusion, str):
        return fusion
    return "fused_" + hashlib.sha256(f"{fusion.digest} {source_digest()}".encode()).hexdigest()[:24]


def innermost(read: Value) -> Value:
    while read.op == "relabel":
        read = read.args[0]
    return read


def is_mean(buffer: Value) -> bool:
    return isinstance(buffer.payload, tuple)


class Program(NamedTuple):
    """A graph's stages, in the order that they run."""

    stages: tuple[Stage, ...]
    results: tuple[Value, ...]
    """Each is a buffer of its own, under any relabels."""

    def only(self, chosen: Sequence[int]) -> "Program":
        return Program(self.stages, tuple(self.results[i] for i in chosen))

    def converting(self, dtypes: Sequence[str]) -> "Program":
        """The same kernels for operands of these types. Only integer types may differ: shipped kernels convert them."""

        def retyped(read: Value) -> Value:
            if read.op != "relabel":
                return Value(read.op, dtypes[read.payload], payload=read.payload) if read.op == "parameter" else read
            return nodes.with_first(read, retyped(read.args[0]))

        stages = (stage._replace(reads=tuple(map(retyped, stage.reads))) for stage in self.stages)
        return Program(tuple(stages), self.results)

    def wanted(self) -> list[tuple[int, list[Value]]]:
        """The number of each stage that the results need, and the buffers that they need of it."""
        needed = {innermost(result).payload for result in self.results}
        for stage in reversed(self.stages):
            if any(buffer.payload in needed for buffer in stage.writes):
                needed |= {leaf.payload for leaf in map(innermost, stage.reads) if leaf.op == "buffer"}
        writes = [[buffer for buffer in stage.writes if buffer.payload in needed] for stage in self.stages]
        return [(number, buffers) for number, buffers in enumerate(writes) if buffers]

    def check(self, evaluate: shapes.Evaluator) -> None:
        """Raises if the operands' shapes do not suit."""
        for stage in self.stages:
            evaluate(stage.domain)
            for leaf in map(innermost, stage.reads):
                if leaf.op == "diagonal":
                    shapes.matrices(evaluate(leaf.args[0]), "a triangle")

    @property
    def nodes(self) -> list[Value]:
        stages = [
            Value("stage", "void", (domain, *reads, *writes), (symbol_of(fusion), len(reads)))
            for fusion, domain, reads, writes in self.stages
        ]
        return [*stages, *self.results]

    @classmethod
    def of_nodes(cls, roots: Sequence[Value]) -> "Program":
        stages = [
            Stage(node.payload[0], node.args[0], node.args[1 : 1 + node.payload[1]], node.args[1 + node.payload[1] :])
            for node in roots
            if node.op == "stage"
        ]
        return cls(tuple(stages), tuple(node for node in roots if node.op != "stage"))


class _Root(NamedTuple):
    value: Value
    buffer: Value
    kind: str  # "store", "sum" or "mean"


@dataclass
class _Draft:
    """A stage that may still be given more results."""

    domain: Value
    roots: list[_Root] = field(default_factory=list)
    is_closed: bool = False


def _for_halves(value: Value, dtype: str, depth: int = 0) -> Value:
    """An operator applied directly to halves uses its eager kernel's shorter polynomials, to give the same bits."""
    if depth < _MOST_VIEWS and (value.op == "relabel" or (value.op == "sum" and value.args[0].op == "mul")):
        return nodes.with_first(value, _for_halves(value.args[0], dtype, depth + 1))

    def is_raw(x: Value) -> bool:
        x = innermost(x)
        return x.op == "cast" and x.args[0].op == "parameter" and x.args[0].dtype == dtype

    if value.op == "primitive" and all(map(is_raw, value.args)):
        signature = Derivative.of(value).signature
        has_kernel = signature is not None and signature.kernel_dtype(dtype) == dtype
        return replace(value.payload, half=dtype)(*value.args) if has_kernel else value
    if value.op == "mul":
        dy, slope = value.args
        is_slope = slope.op == "primitive" and any(Derivative.of(slope).multi_index)
        if is_slope and (is_raw(dy) or dy.op in ("constant", "number")):
            return dy * _for_halves(slope, dtype)
    return value


def _ends(ordered: Sequence[Value]) -> set[str]:
    """The nodes at which a stage must end: sums, and relabels that have too many others below them."""
    ends, chains = set[str](), dict[str, set[tuple[Any, ...]]]()
    for node in ordered:
        own = {()}.union(*(chains[x.digest] for x in nodes.data_of(node)))
        if node.op == "relabel":
            own = {((node.payload, node.args[1].digest), *chain) for chain in own}
        if node.op == "sum" or (node.op == "relabel" and len(own) > _MOST_VIEWS):
            ends.add(node.digest)
        chains[node.digest] = set() if node.digest in ends else own
    return ends


class _Cutter:
    def __init__(self, results: Sequence[Value]) -> None:
        self._drafts: dict[tuple[int, str], list[_Draft]] = {}
        self._buffers: dict[str, Value] = {}
        """The buffer of each node that later stages read, by the node's digest."""
        self._count = 0
        peeled = [self._peel(result) for result in results]
        values = [value for value, _, _ in peeled]
        self._shapes, self._levels, self._costs = nodes.shapes_under(values), dict[str, int](), dict[str, int]()
        self._ends = _ends(ordered := in_order(values, nodes.data_of))
        for node in ordered:
            operands, ends = nodes.data_of(node), node.digest in self._ends
            self._levels[node.digest] = max((self._levels[x.digest] for x in operands), default=0) + ends
            cost = (_PRIMITIVE_COST if node.op == "primitive" else 1) + sum(self._costs[x.digest] for x in operands)
            self._costs[node.digest] = 0 if ends else min(cost, _WORTH_STORING)
        self.results = tuple(
            _under(chain, self._add(value, shape, result.dtype))
            for (value, shape, chain), result in zip(peeled, results, strict=True)
        )
        self._add_ends()

    @staticmethod
    def _peel(result: Value) -> tuple[Value, Value, Chain]:
        """The value to compute, its shape, and the relabels that only make a view of it."""
        value, shape, chain = nodes.unrounded(result.args[0]), result.args[1], Chain()
        while value.op == "relabel" and len(chain) < _MOST_VIEWS:
            before, after = nodes.relabelled_shapes(value)
            if after.digest != shape.digest:
                break
            value, shape, chain = value.args[0], before, (*chain, value)
        return _for_halves(value, result.dtype) if result.dtype in HALVES else value, shape, chain

    def _add(self, value: Value, shape: Value, dtype: str) -> Value:
        """A new buffer for the value, in the earliest stage that can fill it."""
        is_sum = value.op == "sum" and value.args[2].digest == shape.digest
        name = (self._count, "mean") if is_sum and value.payload == "mean" else self._count
        buffer, domain, kind = Value("buffer", dtype, (shape,), name), shape, "store"
        self._count += 1
        if is_sum:
            if dtype == value.dtype:
                self._buffers.setdefault(value.digest, buffer)
            value, domain, kind = value.args[0], value.args[1], value.payload
        drafts = self._drafts.setdefault((self._levels[value.digest], domain.digest), [])
        if not drafts or len(drafts[-1].roots) == _MOST_RESULTS:
            drafts.append(_Draft(domain))
        drafts[-1].roots.append(_Root(value, buffer, kind))
        return buffer

    def _add_ends(self) -> None:
        computed = [root.value for drafts in self._drafts.values() for draft in drafts for root in draft.roots]
        for node in in_order(computed, nodes.data_of):
            if node.op == "sum" and node.digest not in self._buffers:
                self._add(node, node.args[2], node.dtype)
            elif node.op == "relabel" and node.digest in self._ends:
                buffer = self._add(node.args[0], self._shapes[node.args[0].digest], node.dtype)
                self._buffers[node.digest] = _under((node,), buffer)

    def stages(self) -> tuple[Stage, ...]:
        drafts = [draft for key in sorted(self._drafts, key=lambda key: key[0]) for draft in self._drafts[key]]
        homes: dict[str, _Draft] = {}  # the first stage that computes each node

        def unclaimed(node: Value) -> Sequence[Value]:
            return () if node.digest in homes or node.op in ("sum", "relabel") else nodes.data_of(node)

        for draft in drafts:
            for node in in_order([root.value for root in draft.roots], unclaimed):
                homes.setdefault(node.digest, draft)
        # From the last, because a stage may ask an earlier one to store something.
        return tuple(reversed([self._stage(draft, homes) for draft in reversed(drafts)]))

    def _stored(self, node: Value, reader: _Draft, home: _Draft | None) -> Value | None:
        """The buffer to read a node from, or None if the reader should compute it itself."""
        if node.digest in self._ends:
            return self._buffers[node.digest]
        if home is None or home is reader or node.op == "complex" or self._costs[node.digest] < _WORTH_STORING:
            return None
        if home.domain.digest != self._shapes[node.digest].digest or home.is_closed:
            return None
        if node.digest not in self._buffers:
            self._buffers[node.digest] = Value("buffer", node.dtype, (home.domain,), self._count)
            self._count += 1
            home.roots.append(_Root(node, self._buffers[node.digest], "store"))
        return self._buffers[node.digest]

    def _stage(self, draft: _Draft, homes: dict[str, _Draft]) -> Stage:
        reads: dict[str, tuple[Value, Value]] = {}
        done: dict[tuple[str, int], Value] = {}
        chains: list[Chain] = [()]
        inner: dict[tuple[int, shapes.Rule, str], int] = {}

        def read(leaf: Value, chain: int) -> Value:
            view = _under(chains[chain], leaf)
            if view.digest not in reads:
                stored = parameter(len(reads), "uint8" if leaf.dtype == "bool" else storage_dtype(leaf.dtype))
                reads[view.digest] = view, ~stored.equals(0) if leaf.dtype == "bool" else stored.view(leaf.dtype)
            return reads[view.digest][1]

        def below(node: Value, chain: int) -> int:
            if node.op != "relabel":
                return chain
            key = chain, node.payload, node.args[1].digest
            if key not in inner:
                inner[key] = len(chains)
                chains.append((*chains[chain], node))
            return inner[key]

        pending = [(root.value, 0) for root in reversed(draft.roots)]
        while pending:
            node, chain = pending[-1]
            if (node.digest, chain) in done:
                pending.pop()
                continue
            if (leaf := _as_read(node)) is None:
                leaf = self._stored(node, draft, homes.get(node.digest))
            operands = [] if leaf is not None else [(x, below(node, chain)) for x in nodes.data_of(node)]
            if missing := [(x, under) for x, under in operands if (x.digest, under) not in done]:
                pending += reversed(missing)
                continue
            args = [done[x.digest, under] for x, under in operands]
            if leaf is not None:
                value = read(leaf, chain)
            elif node.op == "keeps":
                keeps = OPERATORS[node.payload].signature.keeps
                assert keeps
                value = keeps(read(Value("diagonal", "int64", node.args[1:]), chain), args[0])
            else:
                value = args[0] if node.op == "relabel" else Value(node.op, node.dtype, args, node.payload)
            done[node.digest, chain] = value
        draft.is_closed = True
        results = [
            Value("result", root.buffer.dtype, nodes.parts_of(done[root.value.digest, 0]), root.kind)
            for root in draft.roots
        ]
        views = tuple(view for view, _ in reads.values())
        return Stage(fusion_of(views, results), draft.domain, views, tuple(root.buffer for root in draft.roots))


def _as_read(node: Value) -> Value | None:
    if node.op in nodes.PARTS:
        return Value(node.op, node.dtype, payload=node.args[0].payload)
    return node if node.op in (*nodes.OPERANDS, "count") else None


def _under(chain: Chain, leaf: Value) -> Value:
    if leaf.op not in ("number", "count"):
        for node in reversed(chain):
            leaf = nodes.with_first(node, leaf)
    return leaf


def program_of(results: Sequence[Value]) -> Program:
    cutter = _Cutter(results)
    return Program(cutter.stages(), cutter.results)
