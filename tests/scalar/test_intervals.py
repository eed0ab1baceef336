"""Stating intervals, and specialising a formula for them."""

import functools
import itertools
import operator

import numpy as np
import pytest
from kernel_calls import inputs_for
from tvm import te

import tvmops.te
from tvmops.ops import OPERATORS
from tvmops.scalar.intervals import ALWAYS, between, piecewise, shared, with_intervals, without_intervals
from tvmops.scalar.ranges import Range, range_of
from tvmops.scalar.reverse import partial
from tvmops.scalar.specialise import IN_RANGE, RANGE, cases, lean
from tvmops.scalar.value import (
    at_most,
    expand,
    in_order,
    is_nan,
    lazily,
    parameter,
    select,
    square_root,
    usual_operands,
)
from tvmops.te.formula import wrap

BESSEL = [f"{kind}{order}{scaled}" for kind in "jyik" for order in "01" for scaled in ["", *"e" * (kind in "ik")]]
X, Y = parameter(0, "float32"), parameter(1, "float32")


def formula_of(op, times=0, x=X):
    return expand(partial(OPERATORS[op].primitive, [times], x))


def usual_nodes(formula, *ops):
    return [node for node in in_order([formula], usual_operands) if node.op in ops]


def where_holds(condition, x):
    tensor = te.placeholder((te.var("n", "int64"),), str(x.dtype))
    output = te.compute(tensor.shape, lambda i: wrap(condition.astype("int32"), [tensor[i]], "int32"))
    return x[tvmops.te.compile([tensor], [output])(x)[0] != 0]


def differ(a, b):
    return ~(a.bits.equals(b.bits) | (is_nan(a) & is_nan(b)))


def out_of_range(node):
    limit, sizes = RANGE[node.dtype], node.args if node.op == "sqrt" else [abs(arg) for arg in node.args]
    inside = [between(size, 1 / limit, limit) for size in sizes]
    return ~inside[0] if node.op == "sqrt" else ~((inside[0] | node.args[0].bits.equals(0)) & inside[1])


@pytest.mark.parametrize(
    ("op", "times", "dtype"),
    [("j1", 0, "float32"), ("y0", 0, "float32"), ("i1e", 1, "float32"), ("i0", 0, "float64"), ("k1", 2, "float64")],
)
def test_each_case_gives_the_whole_formulas_bits_and_keeps_its_promise_of_range(op, times, dtype):
    whole = formula_of(op, times, parameter(0, dtype))
    ordinary, faults = lean(whole), []
    for left, formula in (ALWAYS, whole), ordinary:
        for case in cases(formula):
            marked = [node for node in usual_nodes(case.formula, "div", "sqrt") if node.payload == IN_RANGE]
            wrong = functools.reduce(operator.or_, map(out_of_range, marked), differ(case.formula, whole))
            faults.append(left & case.condition & wrong)
            left &= ~case.condition
    x = inputs_for(OPERATORS[op], dtype)
    assert where_holds(functools.reduce(operator.or_, faults), x).size == 0


@pytest.mark.parametrize("op", BESSEL)
def test_ordinary_input_needs_no_range_check(op):
    for times, dtype in itertools.product(range(3), ("float32", "float64")):
        formula = lean(formula_of(op, times, parameter(0, dtype))).formula
        assert {node.payload for node in usual_nodes(formula, "div", "sqrt")} == {IN_RANGE}
        assert len(cases(formula)) == (3 if op[0] in "jy" else 2)
        assert not any(usual_nodes(case.formula, "select", "alternatives") for case in cases(formula))


def test_pieces_share_a_division_only_where_all_are_evaluated():
    formula = piecewise((X < 1.0, shared("q", X / 3.0) + 1.0), otherwise=shared("q", 2.0 / X))
    assert len(usual_nodes(formula, "div")) == 1
    near, far = cases(formula)
    assert near.formula.args[0].args[0].digest == X.digest
    assert (near.condition.digest, far.condition.digest) == ((X < 1.0).digest, ALWAYS.digest)
    assert far.formula.digest == (2.0 / X).digest


def test_work_cannot_be_shared_within_a_piece():
    with pytest.raises(ValueError, match="used once in each"):
        piecewise((X < 1.0, shared("q", X / 3.0) + shared("q", X / 5.0)), otherwise=X)


def test_nan_belongs_to_the_last_interval():
    def folded(condition):
        return [case.formula.op for case in cases(with_intervals(select(X > 0.0, X * X, -X), [condition]))]

    assert folded(X <= 1.0) == ["select", "select"]
    assert folded(X > 1.0) == ["mul", "select"]
    assert folded(X <= 0.0) == ["neg", "select"]


def test_an_interval_is_followed_through_a_clamp():
    clamped = at_most(abs(X), 9.0)
    near, far = cases(with_intervals(square_root(clamped + 1.0), [clamped <= 4.0]))
    assert near.formula.payload == IN_RANGE
    assert (len(usual_nodes(near.formula, "select")), len(usual_nodes(far.formula, "select"))) == (0, 1)


def test_conditions_may_be_on_several_inputs_and_intervals_may_share_a_formula():
    inside = X * X + Y * Y < 4.0
    formula = with_intervals(lazily(inside, X + Y, X * Y), [inside & (Y < 1.0), inside])
    assert [case.formula.op for case in cases(formula)] == ["add", "add", "mul"]


def test_several_calls_are_split_together_within_bounds():
    assert len(cases(formula_of("i0e") + formula_of("i1e"))) == 2
    assert len(cases(formula_of("i0e") + formula_of("k0", x=abs(X)))) == 3  # no x is both below 1 and above 4
    many = functools.reduce(operator.add, (formula_of("j0", x=X * scale) for scale in range(2, 12)))
    assert len(cases(many)) <= 3
    assert {node.payload for node in usual_nodes(lean(many).formula, "div", "sqrt")} == {IN_RANGE}


def test_a_formula_with_no_intervals_is_its_own_case():
    formula = formula_of("cosh")
    assert [case.formula.digest for case in cases(formula)] == [without_intervals(formula).digest]


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_a_range_holds_every_rounded_result(op):
    rng = np.random.default_rng(0)
    for _ in range(300):
        ends = np.sort(rng.choice([-1, 1], (2, 2)) * 2.0 ** (rng.uniform(-1, 1, (2, 2)) * rng.choice([2, 127])))
        a, b = (np.append(rng.uniform(*pair, 20), pair).astype("float32") for pair in ends)
        b = np.append(b, np.clip(np.outer([-1, 1], np.nextafter(a, 0)), b.min(), b.max())).astype("float32")
        found = range_of(op(X, Y), [Range(float(x.min()), float(x.max()), False) for x in (a, b)])
        with np.errstate(all="ignore"):
            results = op(a[:, None], b).astype("float64")
        assert found.nan or found.low <= results.min() <= results.max() <= found.high
        assert not ((abs(results) < found.gap) & (results != 0)).any()
