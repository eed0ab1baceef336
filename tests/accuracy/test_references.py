"""The measure and the references that the kernels are judged by."""

import numpy as np
import pytest
import scipy.special

from tvmops.abi.errors import TvmopsError
from tvmops.accuracy import table
from tvmops.accuracy.conventions import DERIVATIVES
from tvmops.accuracy.exact import exact_reference
from tvmops.accuracy.floats import differing, from_bits, limits, rounded
from tvmops.accuracy.landmarks import landmarks
from tvmops.accuracy.piecewise import TOLERANCE, PiecewiseReference
from tvmops.accuracy.results import readable_input
from tvmops.accuracy.samples import sample
from tvmops.accuracy.ulp import local_size, ulp_errors
from tvmops.ops import OPERATORS

INF, NAN = np.inf, np.nan
LARGEST = limits("float32").largest


@pytest.mark.parametrize(
    ("x", "y", "exact", "expected"),
    [
        (1, 1.5 + 3 * 2**-23, 1.5, 3),
        (1, 1 + 2**-23, 1, 1),
        (1, 1 - 2**-24, 1, 1),
        (1, 0, 2.0**-150, 0.5),
        (1, 5 * 2.0**-149, 2.0**-149, 4),
        (1, INF, 2.0**128, 0),
        (1, INF, LARGEST, INF),
        (1, -INF, 2.0**128, INF),
        (1, LARGEST, 2.0**128, 1),
        (1, LARGEST, INF, INF),
        (1, NAN, NAN, 0),
        (1, NAN, 1, INF),
        (1, 1, NAN, INF),
        (-0.0, -0.0, -0.0, 0),
        (-0.0, 0.0, -0.0, INF),
        (INF, 2.0**-149, 0, INF),
    ],
)
def test_plain_errors(x, y, exact, expected):
    reference = np.array([[exact], [0], [0]], np.longdouble)
    assert ulp_errors(OPERATORS["i1"], 0, np.float32([x]), np.float32([y]), reference)[0] == expected


def test_only_a_local_bound_forgives_an_error_at_a_zero():
    reference = np.array([[2.0**-30], [0.75], [0]], np.longdouble)
    y = np.array([2.0**-30 + 2.0**-53])
    assert ulp_errors(OPERATORS["j0"], 0, np.array([2.4]), y, reference)[0] == 1
    assert ulp_errors(OPERATORS["j0"], 0, np.array([0.5]), y, reference)[0] == 2
    assert ulp_errors(OPERATORS["i0"], 0, np.array([2.4]), y, reference)[0] == 2**29


@pytest.mark.parametrize(
    "op", [name for name, op in OPERATORS.items() if (spec := op.signature.real.spec) and spec.one_variable]
)
def test_exact_values_agree_with_scipy_and_with_their_own_slopes(op):
    x, step = np.array([-7.7, -0.3, 0.6, 1.9, 11.0, 41.0]), 1e-5
    reference = exact_reference(OPERATORS[op], x).astype(float)
    if hasattr(scipy.special, op):
        np.testing.assert_allclose(reference[0], getattr(scipy.special, op)(x), rtol=1e-12)
    slopes = (exact_reference(OPERATORS[op], x + step) - exact_reference(OPERATORS[op], x - step)) / (2 * step)
    rounding = 2.0**-63 * abs(reference[:-1]) / step  # of the difference; it hides the slope of tanh at 41
    assert not np.any(abs(reference[1:] - slopes[:-1]) > 1e-6 * abs(slopes[:-1]) + rounding)
    assert np.array_equal(np.isnan(reference[1:]), np.isnan(slopes[:-1]))


def test_exact_values_survive_cancellation_and_huge_results():
    x = np.array([1e300])
    leading_term = -0.5 / np.sqrt(2 * np.pi) * np.longdouble(x[0]) ** -1.5
    assert abs(exact_reference(OPERATORS["i0e"], x)[1, 0] / leading_term - 1) < 1e-15
    assert exact_reference(OPERATORS["i0"], x)[0, 0] > limits("float64").largest
    assert 0 < exact_reference(OPERATORS["k0"], x)[0, 0] < limits("float64").smallest


@pytest.mark.parametrize("op", ["j0", "y1", "i1", "k0", "k1e", "selu"])
def test_the_interpolated_reference_agrees_with_arb(op):
    operator = OPERATORS[op]
    (x,), exact = table.exact_points(operator, "float64", 150)
    found = PiecewiseReference(operator, "float64")(x)
    for order in DERIVATIVES:
        in_range = abs(exact[order]) <= limits("float64").largest
        size = local_size(x[in_range], exact[:, in_range], order).clip(min=limits("float64").smallest_normal)
        assert np.all(abs(found[order, in_range] - exact[order, in_range]) <= 20 * TOLERANCE * size)
        assert np.array_equal(abs(found[order]) <= limits("float64").largest, in_range)


def test_landmarks_include_zeros_and_thresholds():
    def marks(op, kind):
        return from_bits(landmarks(OPERATORS[op], "float32")[kind], "float32")

    assert np.isin(np.float32(scipy.special.jn_zeros(0, 20)), marks("j0", "zeros")).all()
    assert np.isin(np.float32(scipy.special.jn_zeros(1, 20)), marks("j0", "zeros")).all()
    assert np.isclose(marks("cosh", "thresholds"), np.arccosh(LARGEST), rtol=2e-7).any()


def test_samples_depend_on_the_seed_alone():
    first, again, other = (sample(OPERATORS["y0"], "float32", 500, seed) for seed in (1, 1, 2))
    assert not differing(first, again).any()
    assert differing(first, other).sum() > 450


@pytest.mark.parametrize(("x", "dtype"), [(0.1, "float16"), (3.1, "bfloat16"), (91.9, "float32"), (5e-324, "float64")])
def test_inputs_are_printed_short(x, dtype):
    assert readable_input(float(rounded(x, dtype)).hex(), dtype) == repr(x)


@pytest.fixture
def small_table(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "OPERATORS", {"y1": OPERATORS["y1"]})
    monkeypatch.setattr(table, "SHIPPED_MODULES", tmp_path)
    monkeypatch.setenv("TVMOPS_HOME", str(tmp_path / "home"))
    return table.write_reference_table(tmp_path)


def test_the_table_keeps_every_bit_and_is_written_once(small_table):
    (x,), stored = table.ReferenceTable().points(OPERATORS["y1"], "float64")
    np.testing.assert_array_equal(stored, exact_reference(OPERATORS["y1"], x))
    written = small_table.stat().st_ino
    assert table.write_reference_table(small_table.parent).stat().st_ino == written


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:5000] + b"wrong" + data[5005:]])
def test_a_damaged_table_is_refused_and_rewritten(small_table, damage):
    small_table.write_bytes(damage(small_table.read_bytes()))
    with pytest.raises(TvmopsError, match="tvmops build"):
        table.ReferenceTable()
    table.write_reference_table(small_table.parent)
    assert table.ReferenceTable().points(OPERATORS["y1"], "float32")[0][0].size > 800
