"""Dask arrays: lazy, on any scheduler, and with one thread to a task."""

import os
import threading

import numpy as np
import pytest
from runtime_helpers import FLOAT_TYPES, assert_same_bits, sample

import tvmops
from tvmops import grad, j0, vjp
from tvmops.runtime import cpu
from tvmops.runtime.modules import best_target

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

WORKER_BYTES = 400e6


def never(*args, **kwargs):
    raise AssertionError("it was computed")


def lazily(call, *operands):
    with dask.config.set(scheduler=never):
        result = call(*operands)
    computed = result.compute(scheduler="synchronous")
    assert (result.dtype, result.shape) == (computed.dtype, computed.shape)
    return computed


@pytest.mark.parametrize("dtype", [*FLOAT_TYPES, "int8"], ids=str)
def test_chunks_give_numpys_bits(dtype):
    x = sample((7, 9), dtype)
    for call in (j0, tvmops.selu, grad(j0), lambda x: vjp(j0)(x, 0.1), lambda x: j0(x[2, 3])):
        assert_same_bits(lazily(call, da.from_array(x, (3, 4))), np.asarray(call(x)))


@pytest.mark.parametrize("shape", [(7, 9), (9,), (7, 1), (2, 1, 9), ()])
def test_operands_broadcast_whatever_their_chunks(shape):
    x, dy = sample((7, 9)), np.asarray(sample(shape, "float64", 1))
    for f in (vjp(j0), lambda x, dy: vjp(tvmops.triu)(x, dy, 1)):
        for operands in [
            (da.from_array(x, (3, 4)), da.from_array(dy, 2)),
            (da.from_array(x, 4), dy),
            (x, da.array(dy)),
        ]:
            assert_same_bits(lazily(f, *operands), f(x, dy))


@pytest.mark.parametrize("k", [-(10**30), -4, 0, 1, 6, 50])
def test_triangles_cross_chunks(k):
    a = sample((3, 11, 13))
    chunked = da.from_array(a, (2, (1, 6, 0, 4), 5))
    for f in (tvmops.tril, tvmops.triu, grad(tvmops.tril)):
        assert_same_bits(lazily(f, chunked, k), f(a, k))


def test_masks_stay():
    x = np.ma.masked_greater(sample(10), 5)
    assert lazily(j0, da.from_array(x, 3)).tolist() == j0(x).tolist()


def test_chunks_of_unknown_size():
    x = da.from_array(sample((6, 6)), 2)
    chosen = x[x[:, 0] > 3]
    assert_same_bits(j0(chosen).compute(), j0(chosen.compute()))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        tvmops.tril(chosen)


def test_equal_calls_share_their_tasks_and_others_do_not():
    x = da.ones((4, 4), chunks=2)
    assert j0(x).name == j0(x).name
    results = [j0(x), tvmops.j1(x), grad(j0)(x), vjp(j0)(x, 1), vjp(j0)(x, 2), tvmops.tril(x), tvmops.tril(x, 1)]
    assert len({result.name for result in results}) == len(results)


def test_errors_come_before_anything_is_computed():
    with pytest.raises(TypeError, match="complex128"):
        j0(da.ones(3) * 1j)
    with pytest.raises(ValueError, match="two or more dimensions"):
        tvmops.tril(da.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        vjp(j0)(da.ones(3), da.ones(4))
    with pytest.raises(TypeError, match="would be computed whole"):
        j0(dask.delayed(1.0))


def test_a_task_takes_one_thread_unless_told_otherwise(monkeypatch):
    seen, x = [], da.ones(3)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr(
        cpu, "run", lambda task, inputs, outs, _: outs[0].size and seen.append(tvmops.get_num_threads())
    )
    j0(x).compute()
    j0(np.ones(3)[::2])
    monkeypatch.setenv("TVMOPS_NUM_THREADS", "3")
    j0(x).compute()
    assert seen == [1, 8, 3]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    options = {
        "local_directory": folder,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_of_processes_gives_numpys_bits(client):
    x = sample((40, 50))
    chunked = da.from_array(x, 16)
    assert os.getpid() not in client.run(os.getpid).values()
    assert_same_bits(client.compute(tvmops.tril(vjp(j0)(chunked, chunked), 3)).result(), np.tril(vjp(j0)(x, x), 3))
    assert client.submit(tvmops.get_num_threads).result() == 1


def test_jitted_and_loaded_functions_run_on_the_cluster(client, tmp_path):
    @tvmops.jit
    def centred(x):
        return tvmops.sqrt(x) - tvmops.mean(x, 0)

    x = sample((40, 50), "float64")
    expected = centred(x)
    tvmops.export(
        path := tmp_path / "model.tvmops",
        {"f": lambda x: tvmops.sum(x * x, 1)},
        ["float64"],
        best_target("cpu").name,
        False,
    )
    loaded = tvmops.load(path).f
    path.unlink()
    results = client.compute([f(da.from_array(x, 16)) for f in (centred, loaded)], sync=True)
    np.testing.assert_allclose(results[0], expected, 0, 1e-14)
    np.testing.assert_allclose(results[1], (x * x).sum(1), 1e-14)


def test_complex_chunks_are_added_in_double_precision():
    z = np.complex64([2**24, 1, 1, -(2**24)]) * (1 + 1j)
    assert_same_bits(tvmops.sum(da.from_array(z, 1)).compute(scheduler="sync"), np.complex64(2 + 2j))


def test_an_array_larger_than_the_workers_memory(client):
    row = sample(2**20, "float64")
    x = da.broadcast_to(da.from_array(row), (128, row.size), chunks=(1, row.size))
    assert x.nbytes > 2 * WORKER_BYTES
    workers = client.run(os.getpid)
    assert_same_bits(client.compute(tvmops.i0e(x).max(axis=1)).result(), np.full(128, tvmops.i0e(row).max()))
    assert client.compute(tvmops.mean(x)).result() == pytest.approx(row.mean(), rel=1e-14)
    assert client.run(os.getpid) == workers
    for names in client.run(lambda: [thread.name for thread in threading.enumerate()]).values():
        assert "tvmops" not in names
