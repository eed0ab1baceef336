"""The arrays of libraries that tvmops knows only through DLPack."""

import numpy as np
import pytest
import tvm_ffi
from runtime_helpers import assert_same_bits, sample

import tvmops
from tvmops import j0, vjp

xp = pytest.importorskip("array_api_strict")


@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_the_result_is_of_the_same_kind(shape, dtype):
    x = np.asarray(sample(shape, dtype))
    for call in (j0, tvmops.grad(j0), lambda x: vjp(j0)(x, x), lambda x: vjp(j0)(x, 2.0)):
        result = call(xp.asarray(x))
        assert result.__array_namespace__() is xp
        assert_same_bits(np.from_dlpack(result), np.asarray(call(x)))


def test_views_and_out():
    x = sample((4, 5))
    assert_same_bits(np.from_dlpack(tvmops.tril(xp.asarray(x).mT, 1)), np.tril(x.T, 1))
    own = xp.asarray(x, copy=True)
    assert j0(own, out=own) is own
    assert_same_bits(np.from_dlpack(own), j0(x))
    assert_same_bits(j0(xp.asarray(x), out=np.empty_like(x)), j0(x))


def test_the_result_is_on_the_inputs_device():
    x = xp.asarray(sample(3), device=xp.Device("device1"))
    assert j0(x).device == x.device
    with pytest.raises(ValueError, match="share a device"):
        vjp(j0)(x, xp.asarray(sample(3)))


def test_a_package_with_from_dlpack_needs_no_namespace():
    x = tvm_ffi.from_dlpack(sample(3))
    assert isinstance(j0(x), tvm_ffi.Tensor)
    assert_same_bits(np.from_dlpack(j0(x)), j0(sample(3)))
    with pytest.raises(TypeError, match="cannot mix Tensor and Array"):
        vjp(j0)(x, xp.asarray(sample(3)))


def test_a_bare_exporter_gives_a_numpy_array():
    class Exporter:
        def __dlpack__(self, **options):
            return sample(3).__dlpack__(**options)

    assert_same_bits(j0(Exporter()), j0(sample(3)))
