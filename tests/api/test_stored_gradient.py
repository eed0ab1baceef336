"""A loaded function's gradients on NumPy arrays, where there is no compiler."""

import numpy as np
import pytest
from graph_helpers import positive

import tvmops
from tvmops.api import trees
from tvmops.runtime.modules import best_target


def misfit(x, nu, sigma=1.5):
    return tvmops.mean((x - nu) ** 2 / sigma**2, 0)


def roots(x, y):
    return {"root": tvmops.sqrt(x), "product": x * y, "is_larger": x > y}


def wave(x, k=1 + 2j):
    return k * k * x


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model"
    functions = {"misfit": misfit, "roots": roots, "wave": wave}
    tvmops.export(path, functions, dtypes=["float32"], targets=[best_target("cpu").name])
    return tvmops.load(path)


def assert_close(found, expected):
    (found, tree), (expected, expected_tree) = (trees.flatten(x, opens_lists=True) for x in (found, expected))
    assert tree == expected_tree
    for one, other in zip(found, expected, strict=True):
        assert type(one) is type(np.asarray(other)[()])
        np.testing.assert_allclose(one, other, rtol=1e-5, strict=True)


X, NU, DY = positive(5, 3, dtype="f"), positive(3, dtype="f") + 3, positive(3, dtype="f", seed=1)


@pytest.mark.parametrize("sigma", [1.25, np.float32(1.25), np.float32([1.25])])
def test_each_transform(model, sigma, no_compiler):
    by_x = 2 * (X - NU) / sigma**2 / 5
    by_sigma = np.float32(-2 * misfit(X, NU, sigma).sum() / sigma)
    for _ in range(2):
        assert_close(tvmops.grad(model.misfit)(X, NU, sigma), by_x)
        assert_close(tvmops.vjp(model.misfit, 1)(X, NU, sigma, DY), -by_x.sum(0) * DY)
        both = tvmops.value_and_grad(model.misfit, (-1, 1))(X, NU, sigma)
        assert_close(both, (misfit(X, NU, sigma), (by_sigma, -by_x.sum(0))))


def test_defaults_keywords_and_numbers(model, no_compiler):
    assert_close(tvmops.grad(model.misfit, 1)(X, 4.0), (2 * (4 - X) / 1.5**2 / 5).sum())
    assert_close(tvmops.vjp(model.misfit)(X, nu=NU, sigma=2, dy=3), 6 * (X - NU) / 4 / 5)


def test_a_result_without_dy_is_left_out(model, no_compiler):
    x = np.float32([0, 1, 4])  # the root's slope is infinite at 0
    dy = {"root": None, "product": DY, "is_larger": None}
    assert_close(tvmops.vjp(model.roots, (0, 1))(x, NU, dy), (NU * DY, x * DY))
    assert_close(tvmops.grad(model.roots)(x, NU), np.float32([np.inf, 0.5, 0.25]) + NU)


def test_complex_numbers_and_results(model, no_compiler):
    k, dy = 2 - 1j, DY * (1 + 3j)
    assert_close(tvmops.grad(model.wave)(NU, k), np.full(3, k * k, "complex64"))
    assert_close(tvmops.grad(model.wave, 1)(NU, k), (2 * k * NU).sum())
    assert_close(tvmops.vjp(model.wave, 1)(NU, k, dy), (dy * (2 * k * NU).conj()).sum())


def test_a_file_without_gradients_says_so(tmp_path, no_compiler):
    functions = {"cube": lambda x: x * x * x * 1.125}
    tvmops.export(tmp_path / "f", functions, ["float32"], [best_target("cpu").name], gradients=False)
    with pytest.raises(tvmops.TvmopsError, match="export it again with gradients=True"):
        tvmops.grad(tvmops.load(tmp_path / "f").cube)(X)
