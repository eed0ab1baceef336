"""Seeded random graphs against PyTorch, and random indices against counting."""

import functools
import itertools
import operator
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from te_graphs import c, check, with_gradients
from tvm import te, tirx

from tvmops.te.indices import Index
from tvmops.te.inversion import readers
from tvmops.te.ranges import Box, Range
from tvmops.te.symbols import Symbols

TVM = SimpleNamespace(where=tirx.if_then_else, min=te.min, max=te.max, sin=te.sin, tanh=te.tanh, number=c)
TORCH = SimpleNamespace(
    where=torch.where, min=torch.clamp_max, max=torch.clamp_min, sin=torch.sin, tanh=torch.tanh, number=float
)
FORMULAS = [
    lambda lib, a, b: a * b,
    lambda lib, a, b: lib.sin(a) + b,
    lambda lib, a, b: lib.tanh(a) / (b * b + lib.number(1.5)),
    lambda lib, a, b: lib.where(a > lib.number(0.125), a * a, b - a * lib.number(0.5)),
]


def random_index(rng, lib, axes, extents):
    """The same seed gives the same index of TVM's variables and of PyTorch's grids."""
    chosen = rng.sample(range(len(axes)), min(rng.choice([1, 1, 1, 2, 2, 3]), len(axes)))
    index = axes[chosen[0]] * rng.choice([1, 1, 1, -1, 2, 3])
    for other in chosen[1:]:
        index = (
            axes[other] + index * extents[other]
            if rng.random() < 0.25
            else index + axes[other] * rng.choice([1, -1, 2])
        )
    index, divisor, limit = index + rng.choice([0, 0, 1, -1, 4]), rng.choice([2, 3, extents[0]]), rng.randint(1, 3)
    others = [index // divisor, index % divisor, index // 2 % divisor, lib.min(index, limit), lib.max(index, limit)]
    return rng.choice([index] * 8 + others)


def random_element(seed, lib, sources, axes, extents, read):
    """A value, and a condition for a reduction."""
    rng, loads = random.Random(seed), []
    for source in (sources[-1], rng.choice(sources)):
        indices = [random_index(rng, lib, axes, extents) for _ in source.shape]
        inside = [(index >= 0) & (index < extent) for index, extent in zip(indices, source.shape, strict=True)]
        loads.append(read(source, indices, functools.reduce(operator.and_, inside)))
    condition = rng.choice([None, random_index(rng, lib, axes, extents) <= 3, loads[1] > lib.number(-0.25)])
    return rng.choice(FORMULAS)(lib, *loads), condition if condition is None else condition | (axes[-1] < 1)


def tvm_stage(seed, sources, shape, summed, reduction):
    def read(source, indices, inside):
        return tirx.if_then_else(inside, source(*indices), c(0))

    def element(*at):
        axes = [te.reduce_axis((0, extent)) for extent in summed]
        value, where = random_element(seed, TVM, sources, [*at, *(a.var for a in axes)], [*shape, *summed], read)
        return getattr(te, reduction)(value, axis=axes, where=where) if axes else value

    return te.compute(shape, element)


def torch_stage(seed, sources, shape, summed, reduction):
    def read(source, indices, inside):
        return torch.where(
            inside, source[tuple(i.clamp(0, n - 1) for i, n in zip(indices, source.shape, strict=True))], 0
        )

    extents = [*shape, *summed]
    grids = torch.meshgrid(*map(torch.arange, extents), indexing="ij")
    value, where = random_element(seed, TORCH, sources, grids, extents, read)
    if where is not None and summed:
        value = torch.where(where, value, {"sum": 0, "max": -np.inf, "min": np.inf}[reduction])
    reduce = {"sum": torch.sum, "max": torch.amax, "min": torch.amin}[reduction]
    return reduce(value, tuple(range(len(shape), len(extents)))) if summed else value


def random_graph(seed, stage, tensors, sizes):
    rng, tensors = random.Random(seed), list(tensors)
    for _ in range(rng.randint(1, 3)):
        shape, summed = (rng.choices([*sizes, 1, 2, 5], k=rng.randint(fewest, 2)) for fewest in (1, 0))
        tensors.append(stage(rng.random(), tensors, shape, summed, rng.choice(["sum", "sum", "max", "min"])))
    return tensors[-1]


def check_random_graph(seed, order=1):
    sizes = [[3, 19], *([te.var("m", kind), te.var("n", kind)] for kind in ("int32", "int64"))][seed % 3]
    inputs = [te.placeholder(shape, "float64") for shape in (sizes[1:], sizes)]
    program = with_gradients(random_graph(seed, tvm_stage, inputs, sizes), inputs, order)
    for m, n in [(3, 19), (6, 1), (18, 4)][: 3 if seed % 3 else 1]:
        values = [np.random.default_rng(seed).standard_normal(shape) for shape in ([n], [m, n])]
        values[0] += 0.1  # or the two would begin alike
        check(program, lambda *tensors: random_graph(seed, torch_stage, tensors, [m, n]), values, 1e-9)  # noqa: B023


@pytest.mark.parametrize("seed", range(6))
def test_random_graph(seed):
    check_random_graph(seed)


def number(index, values):
    return index.where({name: Index.of(value) for name, value in values.items()}).number


def points(box, sizes):
    ranges = [range(number(first, sizes), number(last, sizes) + 1) for first, last in box.values()]
    return [dict(zip(box, point, strict=True)) | sizes for point in itertools.product(*ranges)]


@pytest.mark.parametrize("seed", range(60))
def test_each_turn_that_reads_an_element_is_found_once(seed):
    rng, symbols, n = random.Random(seed), Symbols(), te.var("n")
    extents = rng.choices([n, n + 1, 1, 2, 4], k=rng.randint(1, 3))
    axes = [te.var("i") for _ in extents]
    loops = Box(
        {symbols.name(i): Range.below(symbols.read(tirx.convert(e))) for i, e in zip(axes, extents, strict=True)}
    )
    indices = [symbols.read(random_index(rng, TVM, axes, [*extents])) for _ in range(rng.randint(1, 2))]
    element = Box({symbols.fresh("a"): Range.below(Index.of(4)) for _ in indices})
    found = list(readers(indices, loops, element, symbols))
    for size in (0, 1, 3):
        sizes = {symbols.name(n): size}
        turns = [
            ([number(index, turn) for index in indices], [turn[i] for i in loops]) for turn in points(loops, sizes)
        ]
        solved = [
            ([point[name] for name in element], [number(each.values[i], point) for i in loops])
            for each in found
            for point in points(Box(element | each.free), sizes)
            if all(number(condition, point) >= 0 for condition in each.conditions)
        ]
        assert sorted(solved) == sorted(turn for turn in turns if all(0 <= index < 4 for index in turn[0]))
