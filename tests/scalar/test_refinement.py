"""Quotients and roots that are refined from an estimate are correctly rounded, however the estimate errs."""

import numpy as np
import pytest
from any_target import function_in
from kernel_calls import inputs_for
from tvm import te

import tvmops.te
from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.accuracy.floats import differing
from tvmops.compiler.objects import Unit
from tvmops.runtime import modules
from tvmops.runtime.host import this_host
from tvmops.scalar.refinement import quotient_from, root_from
from tvmops.scalar.specialise import RANGE
from tvmops.scalar.value import parameter
from tvmops.te.formula import wrap
from tvmops.tuning.build import build
from tvmops.tuning.space import space_of

AVX512 = TARGETS["avx512"]
ERRORS = [-(2.0**-14), -(2.0**-21), 0.0, 2.0**-21, 2.0**-14]
COUNT = 100_000


def compiled(function, count, dtype):
    n = te.var("n", "int64")
    inputs = [te.placeholder((n,), dtype) for _ in range(count)]
    formula = function(*(parameter(position, dtype) for position in range(count)))
    return tvmops.te.compile(inputs, [te.compute((n,), lambda i: wrap(formula, [x[i] for x in inputs], dtype))])


def scattered(rng, dtype):
    return (RANGE[dtype] ** rng.uniform(-1, 1, COUNT)).astype(dtype)


def nearly_tied_squares(bits):
    """Floats from 1 to 4 that are as close as any to the square of a midpoint: m^2 + k, for a small k."""
    for k in range(7 - 8 * 500, 8 * 500, 8):
        m = 1
        for place in range(3, bits + 2):  # Hensel's lifting of a root of -k
            m += 2 ** (place - 1) * ((m * m + k) >> place & 1)
        for midpoint in (sign * m % 2**bits + 2**bits for sign in (1, -1)):
            yield (midpoint * midpoint + k) / 4**bits


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_refined_root_is_correctly_rounded(dtype):
    info, refine = np.finfo(dtype), compiled(root_from, 2, dtype)
    steps = np.arange(-50, 50) * info.epsneg
    hard = [*nearly_tied_squares(info.nmant + 1), *(1 + steps), *(2 + 2 * steps)]
    every_significand = np.arange(127 << 23, 129 << 23, dtype="uint32").view("float32") if dtype == "float32" else []
    x = np.concatenate([scattered(np.random.default_rng(0), dtype), hard, every_significand], dtype=dtype)
    root = np.sqrt(x)
    for error in ERRORS:
        assert np.array_equal(refine((1 + error) / root, x)[0], root)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_refined_quotient_is_correctly_rounded(dtype):
    rng, bits, refine = np.random.default_rng(0), np.finfo(dtype).nmant + 1, compiled(quotient_from, 3, dtype)
    # A midpoint m with b m + k a multiple of 2^bits is as close to a / b as any can be.
    divisors = [int(b) | 1 for b in rng.integers(2 ** (bits - 1), 2**bits, 5000)] + [2**bits - 1]
    tied = [((b * (-k * pow(b, -1, 2**bits) % 2**bits + 2**bits) + k) >> bits, b) for b in divisors for k in (1, -1)]
    a, b = (np.concatenate([scattered(rng, dtype), hard], dtype=dtype) for hard in np.array(tied, "float64").T)
    a[:100], a[100:200] = b[:100], np.nextafter(b[100:200], 0)
    a, b = (x * rng.choice([-1, 1], x.size).astype(dtype) for x in (a, b))
    a[200:300] = 0.0
    for error in ERRORS:
        assert refine((1 + error) / b, a, b)[0].tobytes() == (a / b).tobytes()


@pytest.mark.parametrize(
    ("kernel", "intervals"),
    [
        (Kernel("rsqrt", "vjp", "float32"), None),
        (Kernel("sqrt", "grad", "bfloat16"), None),
        (Kernel("k1", "value", "float64"), "sort"),
        (Kernel("i1e", "grad", "float32"), "branch"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_kernel_gives_the_same_bits_with_either_way_to_divide(kernel, intervals):
    space = space_of(kernel, AVX512)
    refined = next(each for each in space.points if (each["divide"], each.get("intervals")) == ("refined", intervals))
    unit = Unit(AVX512, {"hardware": space.function(space.default), "refined": space.function(refined)})
    x = inputs_for(kernel.operator, kernel.dtype)
    inputs = [x, x[::-1].copy()][: kernel.inputs]
    outputs = {name: np.empty_like(x) for name in unit.functions}
    for name, out in outputs.items():
        function_in(unit, name)(*(array.view(kernel.storage) for array in (*inputs, out)))
    assert not differing(*outputs.values()).any()


def test_a_slow_divider_gets_refined_roots_where_it_would_be_the_bottleneck(tmp_path, monkeypatch):
    kernels = [Kernel(op, "value", "float64") for op in ("sqrt", "i0e", "y0", "cosh")]
    ways = [space_of(kernel, AVX512, slow_divider=True).default["divide"] for kernel in kernels]
    assert ways == ["refined-roots", "refined-roots", "hardware", "hardware"]
    build([AVX512], kernels[:1], tmp_path / "wheel")
    host = this_host()._replace(features=frozenset(AVX512.features))
    module = modules.choose("cpu", host, tmp_path / "user", tmp_path / "wheel").holder(kernels[0])
    monkeypatch.setattr(modules, "known_device_name", lambda device: None)
    for is_slow in (False, True):
        monkeypatch.setattr(modules, "has_slow_divider", lambda is_slow=is_slow: is_slow)
        assert module.variant(kernels[0])["symbol"].endswith("slow_divider") == is_slow
