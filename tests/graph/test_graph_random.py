"""Seeded random programs under random transformations, against PyTorch's autograd and Python loops.

`python tests/test_graph_random.py FIRST LAST` tries more seeds.
"""

import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tvmops

torch = pytest.importorskip("torch")


def torch_gradient(f, argnums, args, heads=None):
    args = [x * 1 if x.requires_grad else x.clone().requires_grad_() for x in args]
    results = f(*args)
    total = sum((y * head).sum() for y, head in zip(results, heads or [1] * len(results), strict=True))
    total = total + sum(0 * args[i].sum() for i in argnums)
    return results, torch.autograd.grad(total, [args[i] for i in argnums], create_graph=True)


def torch_loop(f, in_axes, out_axis, args):
    (length,) = {x.shape[axis] for x, axis in zip(args, in_axes, strict=True) if axis is not None}
    turns = [
        f(*(x if axis is None else x.select(axis, i) for x, axis in zip(args, in_axes, strict=True)))
        for i in range(length)
    ]
    return tuple(torch.stack(parts, out_axis) for parts in zip(*turns, strict=True))


TORCH = SimpleNamespace(
    **{name: getattr(torch, name) for name in ("sin", "cos", "where", "minimum", "maximum", "tril", "triu")},
    sqrt=torch.sqrt,
    sum=lambda x, axis, keep: x.sum(axis, keep) if axis != () else x,
    mean=lambda x, axis, keep: x.mean(axis, keep) if axis != () else x,
)


def random_step(rng, values):
    """A function of a library and the values so far."""
    i, j, k = (max(rng.randrange(len(values)), rng.randrange(len(values))) for _ in range(3))
    rank, number, keep = values[i].ndim, rng.uniform(-1, 1), rng.random() < 0.5
    axes = tuple(axis - rank * rng.randrange(2) for axis in rng.sample(range(rank), rng.randint(0, rank)))
    axes = None if rank and rng.random() < 0.2 else axes
    a, b, diagonal = rng.randint(-3, 2), rng.randint(-3, 2), rng.randint(-2, 2)
    index = rng.choice([(None,), (..., None), (slice(None), None), (..., None, slice(None))])
    return rng.choice([
        lambda m, v: v[i] + v[j],
        lambda m, v: number - v[i] * v[j],
        lambda m, v: v[i] * v[j] - v[k],
        lambda m, v: v[i] / (2 + v[j] ** 2),
        lambda m, v: m.sin(v[i]) * m.cos(v[j]),
        lambda m, v: m.sqrt(1 + v[i] ** 2),
        lambda m, v: m.where(v[i] > number, v[j], v[k]),
        lambda m, v: m.minimum(v[i], v[j] + number),
        lambda m, v: m.maximum(v[i], number + v[j]),
        lambda m, v: m.tril(v[i], diagonal),
        lambda m, v: m.triu(v[i], diagonal) + v[j],
        lambda m, v: m.sum(v[i], axes, keep),
        lambda m, v: m.sum(v[i], axes, keep) * v[j],
        lambda m, v: m.mean(v[i], axes, keep),
        lambda m, v: v[i][index],
        lambda m, v: v[i].swapaxes(a, b) if rank else v[i],
    ])  # fmt: skip


def random_program(rng, shapes):
    values, steps = [torch.ones(shape, dtype=torch.float64) for shape in shapes], []
    for _ in range(rng.randint(3, 12)):
        step = random_step(rng, values)
        try:
            value = step(TORCH, values)
        except (RuntimeError, IndexError):  # the shapes do not suit
            continue
        if value.ndim <= 4 and not value.isnan().any():  # a mean of nothing
            values.append(value)
            steps.append(step)
    results = [-1, *rng.choices(range(len(values)), k=rng.randint(0, 2))]

    def run(library, *args):
        values = list(args)
        for step in steps:
            values.append(step(library, values))
        return tuple(values[i] for i in results)

    return lambda *args: run(tvmops, *args), lambda *args: run(TORCH, *args)


def transformed(rng, ours, theirs, shapes):
    """The two functions under one more transformation, and the shapes that they then take."""
    kind, count = rng.choice(["jit", "grad", "value_and_grad", "vjp", "vmap", "vmap"]), len(shapes)
    argnums = tuple(rng.sample(range(count), rng.randint(1, min(count, 2))))
    if kind == "jit":
        return tvmops.jit(ours), theirs, shapes
    if kind == "grad":
        return tvmops.grad(ours, argnums), lambda *args: torch_gradient(theirs, argnums, args)[1], shapes
    if kind == "value_and_grad":
        both = tvmops.value_and_grad(ours, argnums)
        return lambda *args: sum(both(*args), ()), lambda *args: sum(torch_gradient(theirs, argnums, args), ()), shapes
    if kind == "vjp":
        results = theirs(*(torch.ones(shape, dtype=torch.float64) for shape in shapes))
        return (
            lambda *args: tvmops.vjp(ours, argnums)(*args[:count], args[count:]),
            lambda *args: torch_gradient(theirs, argnums, args[:count], args[count:])[1],
            [*shapes, *(tuple(y.shape) for y in results)],
        )
    length, out_axis, mapped, in_axes = rng.choice([1, 2, 3]), rng.choice([0, -1]), [], []
    for i, shape in enumerate(shapes):
        axis = rng.randint(0, len(shape)) if i in argnums or rng.random() < 0.3 else None
        mapped.append(shape if axis is None else (*shape[:axis], length, *shape[axis:]))
        in_axes.append(axis and axis - rng.randrange(2) * (len(shape) + 1))
    return tvmops.vmap(ours, in_axes, out_axis), lambda *args: torch_loop(theirs, in_axes, out_axis, args), mapped


def random_array(rng, shape):
    """With its axes in any order in memory, and with gaps and reversals."""
    order, steps = rng.sample(range(len(shape)), len(shape)), [rng.choice([1, 1, 2, -1]) for _ in shape]
    lengths = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    whole = np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, lengths)
    return whole[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_agrees_with_pytorch(seed):
    rng = random.Random(seed)
    whole = [rng.choice([0, 1, 2, 2, 3, 3, 3, 3, 5, 5, 70][: 10 + (axis == 0)]) for axis in range(3)]
    shapes = [tuple(n if rng.random() < 0.75 else 1 for n in whole[rng.choice([0, 0, 1, 1, 2, 3]) :]) for _ in range(3)]
    ours, theirs = random_program(rng, shapes)
    for _ in range(rng.randint(1, 3)):
        ours, theirs, shapes = transformed(rng, ours, theirs, shapes)
    args = [random_array(rng, shape) for shape in shapes]
    expected = theirs(*(torch.tensor(x.copy()) for x in args))
    for found, wanted in zip(ours(*args), expected, strict=True):
        np.testing.assert_allclose(found, wanted.detach().numpy(), rtol=1e-9, atol=1e-9, strict=True)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            test_a_random_program_agrees_with_pytorch(seed)
        except Exception as error:
            print(seed, repr(error)[:300], flush=True)
