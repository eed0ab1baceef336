"""Published figures, inputs on which other libraries fail, and the worst inputs of the exhaustive check."""

import contextlib
import functools
import json
from pathlib import Path

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing

import tvmops
from tvmops.abi.kernels import mode_of, modes_of
from tvmops.accuracy import report
from tvmops.accuracy.exact import exact_reference
from tvmops.accuracy.floats import rounded, widened
from tvmops.accuracy.ulp import ulp_errors
from tvmops.ops import OPERATORS
from tvmops.tooling.libraries import own_function

TESTS = Path(__file__).parents[1]


def load(name, key="cases"):
    return json.loads((TESTS / "cases" / f"{name}.json").read_text())[key]


def label(case):
    return "-".join(str(case[key]) for key in ("op", "dtype", "mode", "order", "kind") if key in case)


@functools.cache
def fused(op):
    """For each type it compiles one kernel, which all that operator's cases share."""
    f = getattr(tvmops, op)
    return tvmops.jit(lambda x, dy: (f(x), tvmops.grad(f)(x), tvmops.grad(tvmops.grad(f))(x), tvmops.vjp(f)(x, dy)))


@pytest.mark.parametrize("case", [*load("published"), *load("hard")], ids=label)
def test_graph_mode_gives_the_bits_that_are_checked_below(case):
    dtype = case["dtype"]
    x = rounded(case["x"] if "dy" in case else [float.fromhex(case["x"])], dtype)
    dy = rounded(case.get("dy", [2.0]), dtype)
    for arrays in ((x, dy), (np.tile(x, (3, 35)), np.tile(dy, 35))):
        expected = fused(case["op"]).__wrapped__(*arrays)
        with compiling_nothing() if arrays[0].ndim > 1 else contextlib.nullcontext():
            for pair in zip(fused(case["op"])(*arrays), expected, strict=True):
                assert_same_bits(*pair)


@pytest.mark.parametrize("case", load("published"), ids=label)
def test_published_figures(case):
    x, dy, value, gradient = (np.array(case[key], case["dtype"]) for key in ("x", "dy", "value", "gradient"))
    function = getattr(tvmops, case["op"])
    assert np.allclose(function(x), value)

    found = tvmops.vjp(function)(x, dy)
    if case["dtype"] == "float32":
        assert np.allclose(found, gradient)
    else:
        # The published float16 gradients were rounded at every step, so exact values decide.
        operator = OPERATORS[case["op"]]
        errors = ulp_errors(operator, 1, x, found, exact_reference(operator, x) * widened(dy))
        assert errors.max() <= operator.bound("float16", 1).ulps
        np.testing.assert_allclose(widened(found), widened(gradient), rtol=0.02)


@pytest.mark.parametrize("case", load("hard"), ids=label)
def test_inputs_that_other_libraries_get_wrong(case):
    operator, order = OPERATORS[case["op"]], case["order"]
    x = rounded([float.fromhex(case["x"])], case["dtype"])
    y = own_function(case["op"], mode_of(case["op"], (order,)))(x)
    reference = exact_reference(operator, x)
    reference[order] = np.longdouble(case["expect"])
    assert ulp_errors(operator, order, x, y, reference)[0] <= operator.bound(case["dtype"], order).ulps


@pytest.mark.parametrize("case", load("reported"), ids=lambda case: case["function"])
def test_inputs_from_other_libraries_bug_reports(case):
    name, z = case["function"], case["x"] if "x" in case else complex(case["re"], case["im"])
    found = tvmops.airy(z)[0] if name == "airy" else getattr(tvmops, name)(case["order"], z)
    exact = np.array(case["exact"], float)
    if name == "jn_zeros":
        np.testing.assert_array_max_ulp(found[-1], exact, 1)
    else:
        parts = np.array([found.real, found.imag] if np.iscomplexobj(found) else found)
        np.testing.assert_allclose(parts, exact, rtol=1e-13 if name == "airy" else 1e-12, strict=True)


@pytest.mark.parametrize("case", load("worst", "results"), ids=label)
def test_worst_known_inputs(case):
    operator, order = OPERATORS[case["op"]], sum(modes_of(case["op"])[case["mode"]])
    x = rounded([float.fromhex(case["x"])], case["dtype"])
    y = own_function(case["op"], case["mode"])(x)
    error = ulp_errors(operator, order, x, y, exact_reference(operator, x))[0]
    assert error <= operator.bound(case["dtype"], order).ulps
    assert error == pytest.approx(case["error"]), (
        "the kernel has changed: docs/contributing/testing.md says how to renew"
    )


def test_the_documented_table_is_that_of_the_worst_inputs():
    page = (TESTS.parent / "docs" / "reference" / "accuracy.md").read_text()
    assert page == report.with_table(page, load("worst", "results"))
