"""Sharded JAX arrays, on four CPU devices. test_jax.py runs this in a process of its own, which can set that count."""

import jax
import numpy as np
import pytest
from runtime_helpers import assert_same_bits, sample
from signature_cases import COMPLEX, ONE_OF_EACH_KIND

import tvmops
from tvmops import j0, vjp

jax.config.update("jax_num_cpu_devices", 4)
P, AxisType = jax.P, jax.sharding.AxisType
A, B = sample((8, 12)), sample((8, 12), seed=1)


def mesh_of(kind=AxisType.Auto):
    return jax.make_mesh((2, 2), ("i", "j"), (kind, kind), devices=jax.devices("cpu"))


def placed(x, mesh, *entries):
    return jax.device_put(x, jax.NamedSharding(mesh, P(*entries)))


def ungathered(f, *operands):
    compiled = jax.jit(f).lower(*operands).compile()
    assert "all-gather" not in compiled.as_text() and "all-to-all" not in compiled.as_text()
    return compiled(*operands)


def operators(a, b):
    return j0(a), vjp(j0)(a, b[0]), tvmops.iv(1.1, a), tvmops.tril(a, 1), vjp(tvmops.triu)(a, b, -3)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("entries", [("i", "j"), (None, ("j", "i"))])
def test_operators_keep_their_shards(kind, entries):
    mesh = mesh_of(kind)
    a, b = placed(A, mesh, *entries), placed(B, mesh, None, entries[1])

    def everything(a, b):
        return *operators(a, b)[:4], jax.grad(lambda a: tvmops.triu(j0(a)).sum())(a), jax.vmap(j0, 1, 1)(a)

    expected = *operators(A, B)[:4], vjp(j0)(A, np.triu(np.ones_like(A))), j0(A)
    with jax.set_mesh(mesh if kind is AxisType.Explicit else None):
        for result, wanted in zip([*ungathered(everything, a, b), j0(a)], [*expected, j0(A)], strict=True):
            assert result.sharding.is_equivalent_to(a.sharding, 2)
            assert_same_bits(result, wanted)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_the_gradient_of_a_replicated_operand_is_summed(kind):
    mesh = mesh_of(kind)
    gradient = jax.grad(lambda dy, v, a: (vjp(j0)(a, dy) + tvmops.log_iv(v, a)).sum(), (0, 1))
    with jax.set_mesh(mesh):
        results = ungathered(gradient, B[0], 2.0, placed(A, mesh, ("i", "j")))
    for result, expected in zip(results, gradient(B[0], 2.0, A), strict=True):
        np.testing.assert_allclose(result, expected, 1e-5, 1e-6)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_every_kind_of_signature_keeps_its_shards(kind):
    def everything(x, z):
        return [case.of_last()(z if case in COMPLEX else x) for case in ONE_OF_EACH_KIND]

    mesh, operands = mesh_of(kind), (A, A + 1j * B)
    with jax.set_mesh(mesh):
        results = ungathered(everything, *(placed(x, mesh, "i", "j") for x in operands))
    jax.tree.map(assert_same_bits, results, everything(*operands))


def test_one_device_and_uneven_shards():
    device = jax.devices("cpu")[2]
    assert j0(jax.device_put(A, device)).devices() == {device}
    a = placed(A, mesh_of(), "i", "j")
    results = jax.jit(lambda a: operators(a[1:, 1:], B[1:, 1:]))(a)
    for result, expected in zip(results, operators(A[1:, 1:], B[1:, 1:]), strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("manual", [{"i", "j"}, {"i"}])
def test_shard_map(manual):
    mesh = mesh_of()

    def loss(dy, a):
        return jax.shard_map(vjp(j0), mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"), axis_names=manual)(
            a, dy
        ).sum()

    result = ungathered(jax.grad(loss), B[0], placed(A, mesh, "i"))
    np.testing.assert_allclose(result, tvmops.grad(j0)(A).sum(0), 1e-5, 1e-6)


@tvmops.jit
def centred(a, w):
    y = tvmops.tril(a * w - tvmops.mean(a, 0), 1)
    return y.T, tvmops.sum(y * y, 1)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_graphs_keep_their_shards_and_add_their_sums(kind):
    def everything(a, w):
        return *centred(a, w), jax.grad(lambda a: tvmops.mean(tvmops.maximum(a, w)))(a), jax.vmap(tvmops.sum)(a)

    mesh = mesh_of(kind)
    with jax.set_mesh(mesh):
        results = ungathered(everything, placed(A, mesh, "i", "j"), placed(B[0], mesh, "j"))
    for result, expected, entries in zip(results, everything(A, B[0]), ["ji", "i", "ij", "i"], strict=True):
        assert result.sharding.is_equivalent_to(jax.NamedSharding(mesh, P(*entries)), result.ndim)
        np.testing.assert_allclose(result, expected, 1e-6, 1e-5)


def test_a_sum_takes_no_padding_from_uneven_shards():
    result = jax.jit(lambda a: tvmops.mean(a[1:, 1:] + 1))(placed(A, mesh_of(), "i", "j"))
    np.testing.assert_allclose(result, A[1:, 1:].mean() + 1, 1e-6)
