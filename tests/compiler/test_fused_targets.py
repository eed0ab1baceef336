"""Fused kernels give the same bits on every target and under every schedule. The CUDA source runs on the CPU."""

import math

import numpy as np
import pytest
import tvm_ffi
from any_target import as_if_on_gpu, library_of
from graph_helpers import assert_same_bits, positive, rician

import tvmops
from tvmops.abi.targets import TARGETS
from tvmops.api import eager
from tvmops.compiler import fused
from tvmops.graph import operations
from tvmops.graph.graph import fusions_of
from tvmops.graph.stages import symbol_of
from tvmops.runtime import graph_launch as launch
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import why_cannot_run

GUARD = 64


@tvmops.jit
def with_sums(x, w, k):
    lower = tvmops.tril(x * w, k)
    return tvmops.mean(lower, -1), tvmops.sum(lower, 0), tvmops.sum(x * w), lower > 1


with_gradient = tvmops.jit(tvmops.value_and_grad(rician, (0, 1, 2)))


@tvmops.jit
def long_chain(x):
    for step in range(12):
        x = tvmops.where(x > 0.7, x * 0.5, tvmops.exp(-x * step))
    return x


def cancelling(*shape, dtype):
    rng = np.random.default_rng(shape)
    half = rng.normal(size=shape) * 2.0 ** (rng.integers(-60, 60, shape) if dtype != "float16" else 0)
    return (half - np.flip(half) + rng.normal(size=shape)).astype(dtype)


def calls():
    yield long_chain, (positive(333),)
    whole = np.random.default_rng(0).integers(-(2**63), 2**63, (70, 131))
    for dtype in ("bool", "int8", "uint16", "int32", "uint64"):
        x = whole > 0 if dtype == "bool" else whole.astype(dtype)
        yield eager._eager("sum", operations.reduce, 0, (0,), False, False), (x.T,)
        yield eager._eager("mean", operations.reduce, 0, None, False, True), (x,)
        yield eager._eager("where", operations.where, 1), (x[0], x[::-1], whole.astype("int16"))
    for dtype in ("float16", "float32", "float64"):
        for shape in [(3, 5, 7), (2, 150_001), (2100, 33), (1, 1), (4, 0), (0, 4)]:
            yield with_sums, (cancelling(*shape, dtype=dtype), np.ones(shape[-1], dtype), 2 if shape[0] != 2 else 10**6)
        yield with_sums, (cancelling(9, 70, 4, dtype=dtype).T[::-1, 1:], positive(69, 1, dtype=dtype), -3)
    for shapes in [((5001,), (), ()), ((70, 90), (90,), (70, 1)), ((3000,), (3000,), (3000,))]:
        x, nu, sigma = (positive(*shape, dtype="f") for shape in shapes)
        yield with_gradient, (x, nu, sigma)
        yield with_gradient, (x, nu if nu.ndim else 1.5, sigma)


def run_with(library, device, f, args, monkeypatch):
    traced, leaves = f.prepare(args, {})
    operands, stages = traced.operands(leaves), traced.graph.program.stages
    monkeypatch.setattr(launch, "kernels_of", lambda *_: [library.get_function(symbol_of(s.fusion)) for s in stages])
    layouts = [(np.shape(x), tuple(s // x.itemsize for s in x.strides) if np.ndim(x) else None) for x in operands]
    memories = {}

    def tensor(array):
        return as_if_on_gpu(array) if device == "cuda" else tvm_ffi.from_dlpack(array)

    def empty(shape, dtype):
        memory = np.full(np.prod(shape, dtype=int) * np.dtype(dtype).itemsize + 2 * GUARD, 0xA5, np.uint8)
        array = memory[GUARD:-GUARD].view(dtype).reshape(shape)
        made = tensor(array)
        memories[id(made)] = made, array, memory
        return made

    runner = launch.Runner(traced.graph, device, layouts, lambda *buffer: lambda: empty(*buffer))
    buffers = runner.run([tensor(x) if isinstance(x, np.ndarray) else x for x in operands])
    assert all((memory[:GUARD] == 0xA5).all() and (memory[-GUARD:] == 0xA5).all() for *_, memory in memories.values())
    arrays = [memories[id(buffer)][1] for buffer in buffers]
    return [a.transpose(axes) if axes else a for a, (_, axes) in zip(arrays, runner.plan.results, strict=True)]


def assert_all_agree(calls, target, decisions, monkeypatch):
    if why_cannot_run(target, this_host()):
        pytest.skip(f"this CPU lacks {target.name}")
    cases = [(f, args, tvmops.api.trees.flatten(f(*args))[0]) for f, args in calls]
    fusions = fusions_of(f.prepare(args, {})[0].graph for f, args, _ in cases)
    unit = fused.unit_of(fusions, target, dict.fromkeys(fusions, decisions), architectures=["sm_89"])
    library = tvm_ffi.load_module(library_of(unit))
    for f, args, expected in cases:
        for pair in zip(run_with(library, target.device, f, args, monkeypatch), expected, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize(
    ("name", "decisions"),
    [
        ("cuda", {}),
        ("cuda", {"threads": 64, "steps": 2, "batch": 1, "fill": 32}),
        ("avx2", {"tile": 256, "interleave": 1}),
        ("x86-64", {}),
    ],
)
def test_every_target_gives_the_same_bits(name, decisions, monkeypatch):
    assert_all_agree(calls(), TARGETS[name], decisions, monkeypatch)


def scattered(rng, shape, dtype):
    """An array that broadcasts to the shape: perhaps misaligned, padded, reversed, strided or transposed."""
    shape = [length if rng.random() < 0.8 else 1 for length in shape]
    pads, skip = [rng.choice([0, 0, 0, 8, 3]) for _ in shape], rng.choice([0, 0, 0, 0, 1, 2])
    whole = [length + pad for length, pad in zip(shape, pads, strict=True)]
    array = cancelling(math.prod(whole) + skip, dtype=dtype)[skip:].reshape(whole)[tuple(map(slice, shape))]
    return [array, array, array, array[::-1], array[..., ::-1], np.asfortranarray(array)][rng.integers(6)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_cuda_sweeps_take_any_layout(dtype, monkeypatch, driver_log):
    rng, calls = np.random.default_rng(0), []
    stored = tvmops.jit(lambda x, w, n: (tvmops.tril(x * w, n), x > w))
    summed = tvmops.jit(lambda x, w, axis: (x - w, tvmops.mean(x + w, axis)), static_argnums=2)
    shapes = [(40, 1024), (3, 4104), (2100, 8), (64, 8), (48, 72), (40, 136), (70, 264), (5, 6, 7, 16), (37, 12, 2)]
    for shape in [*shapes, (33, 130, 4), (67, 131), (2, 3, 2, 3, 2, 3, 2, 8)] * 3:
        x, w = scattered(rng, shape, dtype), scattered(rng, shape, dtype)
        calls += [(stored, (x, w, 1)), *((summed, (x, w, axis)) for axis in (-1, -2, None))]
    for length in (2048 * 3, 2048 * 3 + 5, 2048 * 9 + 8):  # with and without a tail
        x = cancelling(1, length, dtype=dtype)
        calls += [(summed, (x, x[0, :1], None)), (summed, (x, x, 0))]
    assert_all_agree(calls, TARGETS["cuda"], {"fill": 32}, monkeypatch)
    fast = [each for each in driver_log.launches if each.kernel.endswith("_kernel")]
    assert len(calls) // 8 < len(fast) < len(calls)


@pytest.mark.parametrize(("terms", "launches"), [(64, 1), (2048, 2), (1 << 20, 2), ((1 << 20) + 1, 3)])
def test_cuda_merges_the_last_rounds_of_a_sum_in_one_launch(terms, launches, monkeypatch, driver_log):
    f = tvmops.jit(lambda x: tvmops.sum(x, 0))
    assert_all_agree([(f, (cancelling(terms, 2, dtype="f"),))], TARGETS["cuda"], {}, monkeypatch)
    assert len(driver_log.launches) == launches


@tvmops.jit
def bessels(x, scale):
    z = x * scale / 3
    return tvmops.j0(z) * tvmops.i0e(scale) + tvmops.k1(tvmops.i0e(x)), tvmops.sum(tvmops.y1(z), -1)


@tvmops.jit
def of_an_order(x, v):
    ratio = tvmops.ive(v, x * 2) / tvmops.ive(v, 2.0)
    return ratio, tvmops.sum(ratio, -1)


@pytest.mark.parametrize(
    ("name", "f", "dtype", "intervals"),
    [
        *(("cuda", bessels, "float32", intervals) for intervals in ("all", "lean", "vote", "sort")),
        ("cuda", bessels, "float16", "sort"),
        ("cuda", bessels, "float64", "sort"),
        ("cuda", of_an_order, "float32", "sort"),
        *(("avx2", bessels, "float32", intervals) for intervals in ("all", "branch", "sort")),
        ("avx2", of_an_order, "float32", "sort"),
    ],
)
def test_no_arrangement_of_intervals_changes_a_bit(name, f, dtype, intervals, monkeypatch):
    x = np.random.default_rng(0).uniform(0.1, 30, (40, 512)).astype(dtype)
    x[:8] = np.sort(x[:8], None).reshape(8, -1)
    x[-3:, ::37] = [[0], [np.nan], [np.inf]]
    scale = np.array(1.5, dtype)
    calls = [(f, (x, scale)), (f, (x.ravel()[:-3], scale)), (f, (x[:4, 1:], scale)), (f, (x, x[:, 1:2] / 4))]
    assert_all_agree(calls, TARGETS[name], {"intervals": intervals, "fill": 32}, monkeypatch)


def test_a_kernel_checks_its_arguments():
    x, f = np.ones(4), tvmops.jit(lambda x: x + 1)
    (kernel,) = launch.kernels_of(f.prepare((x,), {})[0].graph.program.stages, "cpu")
    table, out = [4, 1, 1, 1, 1, 1, 1, 4, 1], np.zeros(4)
    for arguments, message in [
        ((table, x, out), "takes 4 arguments"),
        ((x, x, out, None), "must be the table"),
        ((table[:-1], x, out, None), "too short"),
        ((table, x.astype("f"), out, None), "size of float64"),
        ((table, 1.0, out, None), "a number cannot be read along an axis"),
        ((table, x, None, None), "expected a tensor"),
        ((table, as_if_on_gpu(x), out, None), "not on the cpu"),
    ]:
        with pytest.raises(TypeError, match=message):
            kernel(*arguments)
    kernel(table, x, out, None)
    assert out.tolist() == [2] * 4
