"""Seeded random programs that read state, which changes at random between calls, against the plain function.

`python tests/test_graph_state.py FIRST LAST` tries more seeds.
"""

import copy
import random
import sys

import numpy as np
import pytest
from graph_helpers import numeric_gradient

import tvmops

STATE = """
import dataclasses, functools, math, random, types
import numpy as np
import tvmops

class Base:
    shared = 0.5
    def get(self):
        return self.own

class Child(Base):
    def get(self):
        return super().get() * self.shared

@dataclasses.dataclass(slots=True)
class Slots:
    a: float

def make():
    cell = 0.75
    def get():
        return cell
    def put(value):
        nonlocal cell
        cell = value
    return get, put

def helper(y, by=1.5):
    return y * by

def counted():
    global calls
    calls += 1
    return calls

get, put = make()
number, whole, flag, pair, calls = 1.25, 2, True, (0.5, 2.0), 0
child, slots, options, items = Child(), Slots(1.0), {"a": 1.0}, [0.0] * 300
child.own, weights, rng, operator = 1.0, np.ones(3), random.Random(0), tvmops.j0
"""
CLOSED = ["s", "n", "number", "whole", "pair[1]", "get()", "helper(s)", "tvmops.i0e(s)", "math.pi", "2", "0.3"]
OPEN = [
    *("child.get()", "slots.a", "(options or {})['a']", "sum(items)", "float(weights[0])", "rng.random()"),
    *("counted()", "math.exp(s)", "{1: 2.0}.get(n, 0.5)", "(s if s > 1 else -s)", "isinstance(number, int)"),
]
CHANGES = [
    *(f"{name} = value" for name in ("number", "child.own", "Base.shared", "slots.a", "options['a']", "items[-1]")),
    *("whole += 1", "flag = not flag", "pair = (0, value)", "put(value)", "helper.__defaults__ = (value,)"),
    *("weights[0] = value", "weights = weights + value", "options = {'a': value}", "operator = tvmops.sin"),
    "def helper(y, by=2): return y - by",
]


def random_number(rng, sources, depth):
    if not depth:
        return rng.choice(sources)
    a, b = (random_number(rng, sources, rng.randrange(depth)) for _ in range(2))
    return rng.choice([f"({a} + {b})", f"({a} * {b})", f"({a} / (1 + abs({b})))", f"(({a} > {b}) + 1)", f"({a} % 3)"])


def random_array(rng, sources, depth):
    if not depth:
        return rng.choice(["x", "x", "(x * weights)", "(2 * weights + x)"][: 4 if OPEN[0] in sources else 2])
    a, b = (random_array(rng, sources, rng.randrange(depth // 2, depth)) for _ in range(2))
    number = random_number(rng, sources, rng.randrange(3))
    return rng.choice([
        *(f"({a} * {number} + {b})", f"({number} - {a})", f"operator({a} + {number})", f"helper({a})"),
        *(f"({a} if flag else -{b})", f"({a} - tvmops.mean({b}) * {number})", f"(1 + {a} ** 2) ** (1 / (1 + whole))"),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_follows_random_changes(seed):
    rng = random.Random(seed)
    source = f"{STATE}\ndef f(x, s, n): return {random_array(rng, CLOSED + OPEN * (seed % 2), 3)}"
    ours, theirs = worlds = {}, {}
    for world in worlds:
        exec(source, world)
    transform = rng.choice([tvmops.jit, tvmops.jit, tvmops.value_and_grad, lambda f: tvmops.vmap(tvmops.jit(f))])
    f = transform(ours["f"])

    def replayed(*args):
        """Without moving the state on."""
        saved = theirs["calls"], copy.copy(theirs["rng"])
        result = theirs["f"](*args)
        theirs["calls"], theirs["rng"] = saved
        return result

    for _ in range(12):
        for change in rng.sample(CHANGES, rng.choice([0, 0, 1, 1, 5])):
            value = rng.choice([rng.uniform(-1, 1), rng.randint(-1, 2)])
            for world in worlds:
                exec(change, world.update(value=value) or world)
        for _ in range(rng.choice([1, 2, 20])):
            x = np.array([rng.uniform(-1, 1) for _ in range(3)])
            args = x, rng.choice([rng.uniform(0, 2), 1]), rng.randint(0, 2)
            if transform is tvmops.value_and_grad:
                found, slope = f(*args)
                np.testing.assert_allclose(
                    slope, numeric_gradient(replayed, args, 0, 1e-8), 1e-3, 1e-3 * abs(slope).max() + 1e-4
                )
            else:
                found = f(*args) if transform is tvmops.jit else f(x[None], *args[1:])[0]
            np.testing.assert_allclose(found, theirs["f"](*args), 1e-9, 1e-9, err_msg=source[len(STATE) :], strict=True)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            test_a_random_program_follows_random_changes(seed)
        except Exception as error:
            print(seed, repr(error)[:600], flush=True)
