"""Whole jobs that need the Bessel family, each checked against a solution that is found in another way."""

import re

import numpy as np
from programs import ROOT, run_python
from scipy import special

import tvmops


def test_boundary_elements_agree_with_the_series_for_a_cylinder(tmp_path):
    printed = run_python(ROOT / "examples" / "cylinder.py", cwd=tmp_path).stdout
    assert float(re.search(r"largest error (\S+)", printed)[1]) < 1e-5
    assert (tmp_path / "cylinder.png").read_bytes().startswith(b"\x89PNG")


def test_a_pumping_test_is_inverted_from_its_laplace_transform():
    """Theis's drawdown, by Talbot's contour, which runs far into the left half-plane."""
    count, times = 24, np.logspace(-1.5, 6, 16)[:, None]
    angles = (np.arange(count) + 0.5) * np.pi / count
    cotangents, radius = 1 / np.tan(angles), 0.4 * count / times
    s, slopes = radius * angles * (cotangents + 1j), 1 + 1j * (angles + (angles * cotangents - 1) * cotangents)
    drawdown = (radius * np.exp(s * times) * tvmops.kv(0, tvmops.sqrt(s)) / s * slopes).real.mean(axis=1)
    np.testing.assert_allclose(drawdown, special.exp1(0.25 / times[:, 0]) / 2, rtol=1e-8)


def test_a_hankel_transform_of_order_one_half():
    """r^v exp(-r^2 / 2) is its own transform. The nodes are zeros of J."""
    v, limit = 0.5, 12.0
    *zeros, last = tvmops.jn_zeros(v, 65)
    r, k = np.multiply(zeros, limit / last), np.divide(zeros, limit)
    weights = 2 * (limit / last / tvmops.jvp(v, zeros)) ** 2
    transform = tvmops.jv(v, k[:, None] * r) @ (weights * r**v * np.exp(-r * r / 2))
    np.testing.assert_allclose(transform, k**v * np.exp(-k * k / 2), atol=1e-13)
