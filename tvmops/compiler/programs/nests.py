"""Stages as loop nests over formulas and indices, with nothing of TVM left in them, and the inlining of nests."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...scalar.formats import FORMATS, compute_dtype
from ...scalar.value import Value, expand, in_order, parameter, select, substitute
from ...te.formula import Expr, dtype_of, is_load, renumber_parameters, split_guard
from ...te.indices import Index
from ...te.operators import Tensor
from ...te.ranges import Box
from ...te.stages import Definition, neutral_element
from ...te.symbols import Symbols

_MOST_NODES_INLINED = 200
_MOST_NODES_REPEATED = 5


class Leaf(NamedTuple):
    """An element of an array where the guard holds, and zero elsewhere.

    Without an array it is the one index as a number, or for a bool whether the guard holds.
    """

    array: int | None
    dtype: str
    indices: tuple[Index, ...]
    guard: tuple[Index, ...] = ()

    def where(self, values: Mapping[str, Index]) -> "Leaf":
        indices, guard = (tuple(index.where(values) for index in part) for part in (self.indices, self.guard))
        return self._replace(indices=indices, guard=guard)


@dataclass(frozen=True)
class Nest:
    """array[axes] = formula(leaves), reduced over those points of `reduced` at which all of `where` holds."""

    array: int
    dtype: str
    axes: Box
    formula: Value
    leaves: tuple[Leaf, ...]
    reduction: str | None
    reduced: Box
    where: tuple[Index, ...]

    @property
    def loops(self) -> Box:
        return Box(self.axes | self.reduced)

    @property
    def loads(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.array is not None]

    def indices(self) -> Iterator[Index]:
        yield from (limit for span in self.loops.values() for limit in span)
        yield from (index for leaf in self.leaves for index in (*leaf.indices, *leaf.guard))
        yield from self.where

    def content(self) -> str:
        return repr((replace(self, formula=self.formula.digest), expand(self.formula).digest))  # type: ignore[arg-type]


def nest_of(stage: Tensor, numbers: Mapping[Any, int], symbols: Symbols) -> Nest:
    """`numbers` has the number of each tensor's array, by its op."""
    definition = Definition(stage, symbols)
    formula, loops = definition.formula, definition.loops
    if definition.counts is not None and definition.reduction:
        formula = select(definition.counts, formula, neutral_element(definition.reduction, str(stage.dtype)))

    def leaf(expr: Expr) -> Leaf:
        (guard, load), dtype = split_guard(expr), dtype_of(expr)
        if is_load(load):
            indices = tuple(loops.simplified(symbols.read(index)) for index in load.args[1:])
            return Leaf(numbers[load.args[0].op], dtype, indices, loops.undecided(symbols.conditions(guard)))
        if dtype in FORMATS:
            raise NotImplementedError(f"{expr.name} is a {dtype} variable; make it a placeholder of shape ()")
        if dtype == "bool":
            return Leaf(None, dtype, (), loops.undecided(symbols.conditions(expr)))
        return Leaf(None, dtype, (symbols.read(expr),))

    leaves, where = tuple(map(leaf, definition.lifter.leaves)), loops.undecided(symbols.conditions(definition.guard))
    array, dtype = numbers[stage.op], str(stage.dtype)
    return Nest(array, dtype, definition.axes, formula, leaves, definition.reduction, definition.reduced, where)


def inlined(nests: Sequence[Nest], outputs: Container[int]) -> list[Nest]:
    """Fewer nests with the same results: one without a reduction moves into its readers if that adds little work."""
    reads = Counter(leaf.array for nest in nests for leaf in set(nest.loads))
    done: dict[int | None, Nest] = {}
    for nest in nests:
        sources = {}
        for leaf in nest.loads:
            if (source := done.get(leaf.array)) and not source.reduction:
                only_use = reads[leaf.array] == 1 and leaf.array not in outputs and _reads_each_once(nest, leaf)
                if _is_trivial(source) or (only_use and len(in_order([source.formula])) <= _MOST_NODES_INLINED):
                    sources[leaf] = source
        done[nest.array] = _merged(nest, sources)
    kept, needed = list[Nest](), set[int | None]()
    for nest in reversed(done.values()):
        if nest.array in outputs or nest.array in needed:
            kept.insert(0, nest)
            needed.update(leaf.array for leaf in nest.loads)
    return kept


def _is_trivial(nest: Nest) -> bool:
    """Whether an element costs about as much to compute as to load. A change of layout is there for a purpose."""
    nodes, own = in_order([nest.formula]), list(map(Index.of, nest.axes))
    is_costly = len(nodes) > _MOST_NODES_REPEATED or any(node.op in ("primitive", "div") for node in nodes)
    if is_costly or len(nest.leaves) > 1:
        return False
    return all(not leaf.guard and list(leaf.indices) == [i for i in own if i in leaf.indices] for leaf in nest.leaves)


def _reads_each_once(nest: Nest, leaf: Leaf) -> bool:
    """Whether no two turns read one element, and neighbouring turns read neighbours."""
    varying = [Index.of(name) for name, span in nest.loops.items() if span.first != span.last]
    return set(varying) <= set(leaf.indices) and not any(atom.args for index in leaf.indices for atom in index.atoms())


def _merged(nest: Nest, sources: Mapping[Leaf, Nest]) -> Nest:
    positions: dict[Leaf, int] = {}

    def plain(leaf: Leaf) -> Value:
        return parameter(positions.setdefault(leaf, len(positions)), compute_dtype(leaf.dtype))

    def value_of(leaf: Leaf) -> Value:
        if (source := sources.get(leaf)) is None:
            return plain(leaf)
        moved = [inner.where(dict(zip(source.axes, leaf.indices, strict=True))) for inner in source.leaves]
        moved = [each if each.array is None else each._replace(guard=(*leaf.guard, *each.guard)) for each in moved]
        value = substitute(source.formula, dict(enumerate(map(plain, moved))))
        value = value.astype(source.dtype).astype(compute_dtype(source.dtype))
        own = tuple(condition for condition in leaf.guard if condition not in nest.where)
        return select(plain(Leaf(None, "bool", (), own)), value, 0) if own else value

    formula, used = renumber_parameters(substitute(nest.formula, dict(enumerate(map(value_of, nest.leaves)))))
    leaves = list(positions)
    return replace(nest, formula=formula, leaves=tuple(leaves[position] for position in used))
