"""The user's own data: what is taken from it, that kernels are timed on it, and what is refused."""

import io
import pickle

import ml_dtypes
import numpy as np
import pytest

from tvmops import TvmopsError
from tvmops.abi.kernels import Kernel
from tvmops.tuning import problems, samples
from tvmops.tuning.devices import Local
from tvmops.tuning.samples import for_operators
from tvmops.tuning.worker import Worker
from tvmops.tuning.worker_process import Harness

J0, KV = Kernel("j0", "vjp", "bfloat16"), Kernel("kv", "value", "float32")
IMAGE = np.arange(12.0).reshape(3, 4)


def saved(x, save=np.save):
    save(buffer := io.BytesIO(), x)
    return buffer.getvalue()


@pytest.mark.parametrize("x", [IMAGE, IMAGE.T, IMAGE.astype(">f4"), IMAGE.astype("uint8")])
def test_arrays_and_files_are_read_in_the_order_of_their_memory(tmp_path, x):
    (path := tmp_path / "My Data.NPY").write_bytes(saved(x))
    for given in (x, path, str(path), (path,)):
        assert for_operators(given).x.tolist() == list(range(12))
        assert for_operators(given).digest == for_operators(IMAGE).digest != for_operators(IMAGE[::-1]).digest


def test_lists_halves_and_tensors_are_samples():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(IMAGE, requires_grad=True).to(torch.bfloat16).T
    for given in (IMAGE.tolist(), IMAGE.astype(ml_dtypes.bfloat16), tensor):
        assert for_operators(given).x.tolist() == list(range(12))


@pytest.mark.parametrize("count", [1, 255, 1000, 4097, 99_999])
def test_a_long_sample_is_thinned_in_runs_from_all_over_it(count):
    places = samples.in_runs(100_000, count)
    assert len(set(places)) == count
    assert 0 <= places.min() <= places.max() < 100_000
    assert abs(places.mean() - 50_000) < 500
    assert (np.diff(places) != 1).sum() < 16


def test_a_huge_sample_is_never_copied_whole():
    assert for_operators(np.broadcast_to(IMAGE, (1 << 33, 3, 4))).x.size == samples.MOST_KEPT


def test_a_sample_reaches_the_timed_and_the_checked_calls():
    harness = Harness(Local(), problems.OperatorProblem(J0), for_operators(IMAGE))
    harness.time_in_turns([], (30,), 0)
    for x in (harness._arguments[(30,), None][0][0], harness._checks[-1][1][0]):
        assert x.view(ml_dtypes.bfloat16)[:30].tolist() == [*range(12), *range(12), *range(6)]


def test_a_worker_gives_its_sample_to_every_process_that_it_starts():
    """This one is no array, so a process that has it fails where it would read it, before it loads a library."""
    with Worker("cpu", sample=samples.Sample("not an array", np.empty(0))) as worker:
        for _ in range(2):
            with pytest.raises(TvmopsError, match="'str' object has no attribute 'dtype'"):
                worker.time_in_turns(problems.OperatorProblem(J0), [], [], 0)


def test_an_order_is_one_number_or_goes_with_its_x_or_is_typical():
    def arguments(sample):
        return [
            each.tolist() for each in problems.OperatorProblem(KV).timed((12,), for_operators(sample))[0].arguments[:2]
        ]

    assert arguments((2.5, IMAGE)) == [[2.5], list(range(12))]
    assert arguments((np.arange(3)[:, None], IMAGE)) == [[0] * 4 + [1] * 4 + [2] * 4, list(range(12))]
    assert len(set(arguments(IMAGE)[0])) == 12


@pytest.mark.parametrize("count", [1000, 62_500, 1 << 20])
def test_typical_values_are_half_smooth_at_every_size(count):
    for ordering, rising in ((None, 0.75), ("shuffled", 0.5), ("smooth", 1)):
        x = (
            problems.OperatorProblem(Kernel("j0", "value", "float32"))
            .timed((count,), ordering=ordering)[0]
            .arguments[0]
        )
        assert (np.diff(x) >= 0).mean() == pytest.approx(rising, abs=0.03)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (None, "cannot read the sample.*No such file"),
        (b"", "not a whole .npy file"),
        (b"\xef\xbb\xbf1.5,2.5\r\n3,4\r\n", "not a whole .npy file"),
        (saved(IMAGE)[:-8], "not a whole .npy file"),
        (saved(IMAGE).replace(b"(3, 4)", b"((3, 4"), "not a whole .npy file"),
        (saved(IMAGE, np.savez), "not a whole .npy file"),
        (pickle.dumps(IMAGE), "not a whole .npy file"),
        (saved(np.array([1.0, None])), "not a whole .npy file"),
        (saved(np.array(["1.5"])), "must hold numbers"),
        (saved(IMAGE.astype(ml_dtypes.bfloat16)), "save it as float32"),
        (saved(IMAGE[:0]), "no elements"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(tmp_path, content, named):
    if content is not None:
        (tmp_path / "x.npy").write_bytes(content)
    with pytest.raises(TvmopsError, match=named):
        for_operators(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("sample", "named"),
    [
        ((), "not 0 arguments"),
        ((IMAGE,) * 3, "not 3 arguments"),
        ((np.ones(5), IMAGE), "do not broadcast"),
        ([[1], [2, 3]], "not an array of numbers"),
        ({"x": IMAGE}, "numbers"),
        (".", "Is a directory"),
    ],
)
def test_a_bad_sample_is_explained(sample, named):
    with pytest.raises(TvmopsError, match=named):
        for_operators(sample)


def test_a_complex_sample_is_for_complex_kernels_and_a_real_one_for_real():
    on_complex, given = KV._replace(dtype="complex128"), for_operators((2.5, IMAGE + 1j))
    assert given.suits(on_complex) and not given.suits(KV) and not for_operators(IMAGE).suits(on_complex)
    order, z, _ = problems.OperatorProblem(on_complex).timed((IMAGE.size,), given)[0].arguments
    assert order.tolist() == [2.5] and np.array_equal(z.view(complex), IMAGE.ravel() + 1j)
    with pytest.raises(TvmopsError, match="order must hold real numbers"):
        for_operators((IMAGE + 1j, IMAGE))
