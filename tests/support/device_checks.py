"""Checks for arrays on a GPU, real or fake, against the CPU's bits. Each takes the ways to the device and back."""

import numpy as np
from runtime_helpers import assert_same_bits, sample
from signature_cases import ONE_OF_EACH_KIND, Case

import tvmops
from tvmops.api.dispatch import unpacked
from tvmops.api.operators import function

TINY = np.float32([1e-40, -1e-44, 0, 95, 100, 1.5])
_COMMON_KINDS = [Case(op).kind for op in ("j0", "iv", "tril")]
OTHER_KINDS = [each for case in ONE_OF_EACH_KIND if case.kind not in _COMMON_KINDS for each in (case, case.single)]
"""The kinds of signature that the other checks, on j0, iv and the triangles, leave out."""


def check_signature(case, to_device, to_host):
    def assert_same(results, expected):
        for y, wanted in zip(unpacked(results), unpacked(expected), strict=True):
            assert_same_bits(to_host(y), wanted)

    f, arrays = function(case.op, "value"), [np.tile(x, (1, 1 if x.shape[1] == 1 else 300)) for x in case.arrays()]
    on_device = list(map(to_device, arrays))
    for view in (lambda a: a, lambda a: a.T, lambda a: a[:, ::2]):
        assert_same(f(*map(view, on_device)), f(*map(view, arrays)))
    assert_same(case.of_last()(on_device[-1]), case.of_last()(arrays[-1]))
    f(*on_device, out=(out := tuple(to_device(np.zeros_like(y)) for y in unpacked(f(*arrays)))))
    assert_same(out, f(*arrays))


def torch_gradient(case, to_device):
    """Of the sum of the results' squared moduli, halved, by the last array."""
    import torch

    *others, last = map(to_device, case.arrays())
    results = unpacked(case.function()(*others, last.requires_grad_()))
    return torch.autograd.grad(results, last, [y.detach() for y in results])[0]


def check_complex_function(to_device, to_host):
    f = tvmops.jit(lambda z, k: (0.25j * tvmops.exp(z * k), tvmops.sum(abs(z) * z, 0)))
    z = sample((30, 50)) + 1j * sample((30, 50), seed=1)
    for view in (lambda a: a, lambda a: a.T[::2]):
        for y, wanted in zip(f(view(to_device(z)), 0.5 - 0.25j), f(view(z), 0.5 - 0.25j), strict=True):
            assert_same_bits(to_host(y), wanted)


def check_orders_by_value(to_device, to_host):
    for dtype in ("float16", "float32", "float64"):
        x = sample((3, 700), dtype)
        on_x, out = to_device(x), to_device(x)
        for order in (0, 0.0, -0.0, 3, 2.5, 0.1, 1e-300, 2**19 + 0.5, float("nan")):
            assert_same_bits(np.nan_to_num(to_host(tvmops.kve(order, on_x))), np.nan_to_num(tvmops.kve(order, x)))
        assert_same_bits(to_host(tvmops.jn(-3, on_x.T)), tvmops.jn(-3, x.T))
        assert_same_bits(to_host(tvmops.log_iv(2, on_x, out=out)), tvmops.log_iv(2, x))


def check_subnormals(to_device, to_host):
    x, wide = abs(TINY), np.float64([1e-42] * 6)
    for f, *operands in [
        (lambda x: tvmops.kv(0.1, x), x),
        (lambda x: tvmops.kv(0.1, x[::2]), x),
        (lambda x: tvmops.vjp(tvmops.exp)(x, 1e-42), TINY),
        (tvmops.vjp(tvmops.sqrt), x, wide),
        (tvmops.maximum, TINY, wide),
        (lambda x: tvmops.where(x, x, 7.0), TINY),
    ]:
        assert_same_bits(to_host(f(*map(to_device, operands))), f(*operands))
    out = to_device(np.zeros(12, "float32"))
    assert_same_bits(to_host(tvmops.kv(0.1, to_device(x), out=out[::2])), tvmops.kv(0.1, x))


def check_captured_arrays(to_device, to_host, folder):
    weights, x = sample(3, seed=1), sample((2, 3))

    def scaled(x):
        return x * weights

    jitted = tvmops.jit(scaled)
    tvmops.export(folder / "f.tvmops", {"f": scaled}, "float32", "cuda", gradients=False)
    assert_same_bits(to_host(tvmops.load(folder / "f.tvmops").f(to_device(x))), scaled(x))
    for _ in range(2):
        assert_same_bits(to_host(jitted(to_device(x))), scaled(x))
        weights[1] += 1


def check_changing_layouts(to_device, to_host):
    """A plan serves only the layouts that it was made for."""
    x, f = sample((4, 4, 4)), tvmops.jit(lambda x, scale: tvmops.sum(tvmops.j0(x) * scale, 0))
    views = [lambda a: a, lambda a: a.swapaxes(1, 2), lambda a: a.swapaxes(0, 2), lambda a: a[:2], lambda a: a[::2]]
    calls = [
        lambda a, b: tvmops.j0(a),
        lambda a, b: tvmops.tril(a, 1),
        lambda a, b: tvmops.tril(a, -1),
        lambda a, b: tvmops.vjp(tvmops.j0)(a, b[: a.shape[0]]),
        lambda a, b: tvmops.sum(a, 1),
        lambda a, b: f(a, 2.0),
        lambda a, b: f(a, 3),
    ]
    for _ in range(3):
        on_x = to_device(x := x + 1)
        for view in views:
            for call in calls:
                assert_same_bits(to_host(call(view(on_x), on_x)), call(view(x), x))


def check_integers(to_device, to_host):
    large, flags = np.int64([2**60 + 1, -7, 3]), np.array([True, False, True])
    for f, *operands in [
        (tvmops.sum, large),
        (tvmops.sum, flags),
        (tvmops.maximum, large, np.int8([0, 1, 2])),
        (lambda c, x: tvmops.where(c, x, -1), flags, large),
    ]:
        assert_same_bits(to_host(f(*map(to_device, operands))), np.asarray(f(*operands)))
