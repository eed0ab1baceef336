"""Large arrays on several threads: from many callers, across a fork, at exit and on Ctrl-C."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime_helpers import assert_same_bits, by_kernel, run_python, sample

import tvmops
from tvmops.runtime import cpu, threads
from tvmops.runtime.blocks import Blocks

LARGE = """
import numpy as np, tvmops
tvmops.set_num_threads(3)
x = np.linspace(0, 30, 3_000_001, dtype="float32")
expected = tvmops.j0(x)
"""


@pytest.fixture(autouse=True)
def _default_threads(monkeypatch):
    monkeypatch.delenv("TVMOPS_NUM_THREADS", raising=False)
    yield
    tvmops.set_num_threads(None)


def test_the_default_follows_the_affinity():
    allowed = os.sched_getaffinity(0)
    assert tvmops.get_num_threads() == len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert tvmops.get_num_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_setting_beats_the_environment(monkeypatch):
    monkeypatch.setenv("TVMOPS_NUM_THREADS", "5")
    assert tvmops.get_num_threads() == 5
    tvmops.set_num_threads(np.int64(7))
    assert tvmops.get_num_threads() == 7


def test_bad_counts_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="at least 1"):
        tvmops.set_num_threads(0)
    with pytest.raises(TypeError):
        tvmops.set_num_threads(1.5)
    monkeypatch.setenv("TVMOPS_NUM_THREADS", "many")
    with pytest.raises(tvmops.TvmopsError, match="TVMOPS_NUM_THREADS"):
        tvmops.get_num_threads()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_count_does_not_change_the_bits(count):
    tvmops.set_num_threads(count)
    x = sample(1_500_003)
    assert_same_bits(tvmops.y1(x), by_kernel("y1", "value", x))
    assert_same_bits(tvmops.y1(x[::-1]), by_kernel("y1", "value", x[::-1]))
    for shape in [(1200, 1250), (3, 1000, 500), (30000, 5, 10), (1, 1_500_000)]:
        a = x[3:].reshape(shape)
        assert_same_bits(tvmops.tril(a, 2), np.tril(a, 2))


@pytest.mark.parametrize("shape", [(1000,), (7, 300), (5, 6, 7), (200, 1, 3), (1, 1, 129)])
@pytest.mark.parametrize("limit", [1, 20, 100, 10**6])
def test_blocks_cover_each_element_once(shape, limit):
    visits, blocks = np.zeros(shape, int), Blocks(shape, limit)
    for number in range(len(blocks)):
        block = visits[blocks[number]]
        block += 1
        assert block.flags.c_contiguous
        assert 0 < block.size <= 2 * limit + 64
    assert (visits == 1).all()


def test_a_large_call_runs_on_several_threads_at_once(monkeypatch):
    tvmops.set_num_threads(3)
    meeting, seen = threading.Barrier(3, timeout=60), set()

    def kernel(x, out):
        seen.add(threading.get_ident())
        meeting.wait()

    monkeypatch.setattr(cpu, "load_kernel", lambda _: kernel)
    monkeypatch.setattr(cpu, "pace_of", lambda _: threads.Pace())
    tvmops.j0(np.zeros(3 << 20, "float32"))
    assert len(seen) == 3


def test_slower_work_takes_threads_at_smaller_sizes():
    tvmops.set_num_threads(4)
    quick, slow = threads.Pace(), threads.Pace()
    assert (quick.threads_for(2_000_000), quick.threads_for(10**9)) == (1, 4)
    slow.record(2_000_000, 1e-3)
    for seconds in (1e-2, 5e-5, 1e-2):
        quick.record(2_000_000, seconds)
    assert (quick.threads_for(2_000_000), slow.threads_for(2_000_000)) == (1, 4)


def test_kernels_release_the_gil():
    assert cpu.load_kernel(tvmops.abi.kernels.Kernel("j0", "value", "float32")).release_gil


def test_many_callers_at_once():
    tvmops.set_num_threads(3)
    inputs = [sample(size, seed=size) for size in (8, 1000, 600_000, 900_001) * 4]
    with ThreadPoolExecutor(8) as callers:
        for x, result in zip(inputs, callers.map(tvmops.k0, inputs), strict=True):
            assert_same_bits(result, by_kernel("k0", "value", x))


def test_a_helpers_error_reaches_the_caller():
    caller, failed = threading.get_ident(), threading.Event()

    def work(piece):
        if threading.get_ident() == caller:
            failed.wait(60)
        else:
            failed.set()
            raise MemoryError("in a helper")

    with pytest.raises(MemoryError, match="in a helper"):
        threads.share(work, 2, 2)


def test_ctrl_c_waits_for_the_piece_under_way_and_begins_no_more():
    caller, begun, finished = threading.get_ident(), threading.Event(), []

    def work(piece):
        if threading.get_ident() == caller:
            begun.wait(60)
            raise KeyboardInterrupt
        if not begun.is_set():
            begun.set()
            time.sleep(0.5)  # the caller is interrupted meanwhile
        finished.append(piece)

    with pytest.raises(KeyboardInterrupt):
        threads.share(work, 100, 2)
    assert len(finished) == 1  # none if it did not wait, and 99 if the helper went on


def test_a_call_finishes_when_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    threads.share(done.append, 5, 4)
    assert done == [0, 1, 2, 3, 4]


def test_a_forked_child_gets_threads_of_its_own():
    code = """
import os, threading
if (child := os.fork()) == 0:
    os._exit(0 if (tvmops.j0(x) == expected).all() and threading.active_count() == 3 else 1)
print(os.waitpid(child, 0)[1], (tvmops.j0(x) == expected).all())
"""
    assert run_python(LARGE + code) == "0 True"


def test_calls_work_while_the_interpreter_exits():
    code = """
import atexit, threading
def late():
    tvmops.set_num_threads(tvmops.get_num_threads() + 1)
    print((tvmops.j0(x) == expected).all())
atexit.register(late)
threading.Thread(target=lambda: (threading.main_thread().join(), late())).start()
"""
    assert run_python(LARGE + code).split() == ["True", "True"]
