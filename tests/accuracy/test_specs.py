"""What the checks derive from a `Spec` (derivatives, sizes, sides of the cut, samples), against closed forms."""

import numpy as np
import pytest
from flint import acb

from tvmops.accuracy.errors import errors_by
from tvmops.accuracy.spec_exact import spec_reference
from tvmops.accuracy.spec_samples import sample
from tvmops.ops import OPERATORS, General
from tvmops.ops.signature import Array, Orders, Overload, Result, Signature
from tvmops.ops.spec import BESSEL, Spec, ulps
from tvmops.scalar.formats import COMPLEX

WITH_ORDER = (Array("v", Orders(-1e6, 1e6)), Array("z"))


def declared(spec, arrays=WITH_ORDER, results=1, is_holomorphic=True):
    """The references never run a formula, so any primitive will do."""
    real = Overload(OPERATORS["jn"].signature.real.primitives, derivatives=1, spec=spec)
    on_complex = Overload((), COMPLEX, is_holomorphic=is_holomorphic, spec=spec)
    return General("declared", "", Signature(arrays, real, on_complex, (Result(),) * results))


def reference(operator, *arguments):
    """The exact values and the sizes, by mode and result."""
    arrays = [np.array([x]) for x in arguments]
    real, imag, size = spec_reference(operator, arrays[-1].dtype.name, arrays)[..., 0].astype(float).transpose(2, 0, 1)
    return real + 1j * imag, size


POWER = declared(Spec(lambda v, z: acb(z) ** v, BESSEL, edges=lambda v: [7.25]))


@pytest.mark.parametrize("z", [2 + 3j, 1e-150 - 1e-150j, complex(-4, 0.0), complex(-4, -0.0), -1e200 + 1j])
def test_values_and_derivatives_lie_on_the_side_of_the_cut_that_a_zero_picks(z):
    exact, _ = reference(POWER, 0.5, z)
    np.testing.assert_allclose(exact[:, 0], [np.sqrt(z), 0.5 / np.sqrt(z)], rtol=1e-15)


def test_a_real_result_that_would_be_complex_is_nan():
    assert np.isnan(reference(POWER, 0.5, -4.0)[0]).all()
    assert reference(POWER, 3.0, -4.0)[0].tolist() == [[-64], [pytest.approx(48)]]
    assert np.isnan(reference(POWER, 2e6, 1.0)[0]).all()


def test_the_size_is_that_of_the_bound():
    line = declared(Spec(lambda v, z: z - 2, BESSEL))
    assert reference(line, 0.0, 2.0)[1][0] == 1
    assert reference(line, 4000.0, 2.0)[1][0] == pytest.approx(4 * 2 / 4000)


def test_a_scale_is_left_out_of_the_size_but_not_of_the_derivatives():
    def scale(v, z):
        return (-3 * abs(z.imag)).exp()

    spec = Spec(lambda v, z: z * scale(v, z), BESSEL._replace(reach=lambda v, z: 100), scale=scale)
    exact, size = reference(declared(spec, is_holomorphic=False), 0.0, 1 + 1j)
    np.testing.assert_allclose(exact[:, 0] * np.exp(3), [1 + 1j, 1, 1j - 3 * (1 + 1j)])
    decaying = Spec(lambda v, x: x * (-3 * x).exp(), spec.measure, scale=lambda v, x: (-3 * x).exp())
    assert reference(declared(decaying), 0.0, 1.0)[1][0] == pytest.approx(100 * np.exp(-3))
    assert size[0] == pytest.approx(100 * np.exp(-3))


def test_each_result_has_its_derivative_even_beside_a_pole():
    x = np.nextafter(3, 4)
    exact, _ = reference(declared(Spec(lambda x: (1 / (x - 3), x * x), ulps(2)), (Array("x"),), results=2), x)
    np.testing.assert_allclose(exact, [[1 / (x - 3), x * x], [-1 / (x - 3) ** 2, 2 * x]], rtol=1e-15)


def test_a_complex_sample_meets_the_edges_and_both_sides_of_the_cut():
    v, z = sample(POWER, "complex128", 2000)
    assert (v.dtype, z.dtype) == ("float64", "complex128") and (v < 0).any() and (v > 1e5).any()
    assert set(np.signbit(z.imag[(z.real < 0) & (z.imag == 0)])) == {False, True}
    assert (abs(abs(z) - 7.25) < 1e-10).sum() > 50
    assert np.histogram(np.angle(z[np.isfinite(z)]), 24)[0].min() > 10


@pytest.mark.parametrize(
    ("found", "exact", "passes"),
    [
        (complex(np.inf, 3), ("1e400", "3"), True),
        (complex(np.inf, -np.inf), ("1e400", "-1e390"), True),
        (complex(np.inf, np.inf), ("1e400", "-1e390"), False),
        (complex(np.inf, np.inf), ("1e400", "3"), False),
        (complex(np.inf, np.nan), ("1e400", "3"), False),
        (complex(1e308, 3), ("1e400", "3"), False),
        (1 + 1e-13j, ("1", "0"), True),
        (1 + 1e-11j, ("1", "0"), False),
    ],
)
def test_a_part_overflows_only_where_the_exact_one_does(found, exact, passes):
    exact = np.array(exact, np.longdouble).view(np.clongdouble)
    assert (errors_by(BESSEL, np.array([found]), exact, abs(exact))[0] <= BESSEL.double) == passes


def test_a_vanishing_part_stays_negligible_beside_one_that_no_type_can_hold():
    arrays = [np.array([-24.5]), np.array([complex(-1e-294, -0.0)])]
    real, imag, size = spec_reference(POWER, "complex128", arrays)[0, 0]
    found = np.array([complex(0, np.inf * np.sign(imag[0]))])
    assert errors_by(BESSEL, found, real + 1j * imag, size) < BESSEL.double
