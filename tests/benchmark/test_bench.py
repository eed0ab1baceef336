"""`tvmops bench` times like with like, and reports what it timed. No test depends on a speed."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from programs import run_python

import tvmops
from tvmops.abi.kernels import Kernel, catalogue
from tvmops.accuracy.floats import widened
from tvmops.benchmark import functions, timing
from tvmops.benchmark.cases import DISTRIBUTIONS, LAYOUTS, Case
from tvmops.benchmark.plot import draw
from tvmops.benchmark.summary import summarise
from tvmops.benchmark.timing import Measurement
from tvmops.cli import main
from tvmops.tooling import libraries
from tvmops.tooling.libraries import Library

COMPARED = [k for k in catalogue(dtypes=["float64", "complex128"]) if k.mode != "grad2" or k.takes_order]


def bench(*arguments):
    """In a process of its own, because it pins the process."""
    command = [sys.executable, "-m", "tvmops", "bench", "--rounds", "1", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def case(op="j0", mode="value", dtype="float32", shape=(6, 10), distribution="uniform", layout="contiguous"):
    return Case(Kernel(op, mode, dtype), shape, distribution, layout)


@pytest.fixture(scope="module")
def peers():
    jax = pytest.importorskip("jax")
    before = jax.config.jax_enable_x64
    yield libraries.installed("cpu")
    jax.config.update("jax_enable_x64", before)


@pytest.mark.parametrize("kernel", COMPARED, ids=lambda kernel: kernel.name)
def test_peers_compute_the_same_function(kernel, peers):
    contenders = timing.contenders_for(Case(kernel, (6, 10), "uniform", "contiguous"), Library(), peers, threads=1)
    own, _ = contenders.pop(timing.OWN).call(), contenders.pop(timing.COPY)
    if kernel.mode == "value" and kernel.dtype == "float64" and not kernel.op.endswith("_zero"):  # SciPy has only lists
        assert len(contenders) >= (2 if kernel.signature.core_axes or kernel.spec.one_variable else 1)
    for name, contender in contenders.items():
        if not kernel.op.startswith("log_"):  # these are timed beside the scaled forms
            tolerance = {"rtol": 1e-7} if name == "SciPy" and kernel.takes_order else {"rtol": 1e-5, "atol": 1e-5}
            np.testing.assert_allclose(np.asarray(contender.call()), own, **tolerance, err_msg=name)


def test_orders_and_arguments_have_their_typical_ranges():
    v, x = case("kv", dtype="float64").arguments()
    assert 0 <= v.min() < 5 and 45 < v.max() < 50 and 0.1 < x.min() < 10 and 90 < x.max() < 100


def test_the_inputs_that_are_for_orders_leave_other_operators_out():
    inputs = ["one-order", "large-orders"]
    options = ["--inputs", ",".join(inputs), "--modes", "grad2", "--sizes", "64", "--peers", "scipy"]
    results = json.loads(bench("--ops", "j0,jn", "--dtypes", "float64", *options, "--json"))["results"]
    assert [(r["op"], r["distribution"], r["fastest_peer"]) for r in results] == [("jn", x, "SciPy") for x in inputs]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_hold_the_same_values(layout, peers):
    values = case().values()
    assert case(layout=layout).laid_out(values, Library()).flags.c_contiguous == (layout == "contiguous")
    for peer in peers:
        np.testing.assert_array_equal(peer.fetch(case(layout=layout).laid_out(values, peer)), values)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_distributions_are_as_named(dtype):
    x = {name: widened(case(dtype=dtype, shape=(500,), distribution=name).values()) for name in DISTRIBUTIONS}
    assert 0 <= x["uniform"].min() < 1 < 29 < x["uniform"].max() <= 30
    assert 0.1 < np.median(x["log-uniform"]) < 1
    assert np.isfinite(x["huge"]).all() and x["huge"].min() > 250
    assert 0 < x["tiny"].min() < x["tiny"].max() < 0.01
    assert np.all(abs(tvmops.j0(x["zeros"])) < 8 * np.finfo(dtype).eps)
    assert 0 < np.isnan(x["mixed"]).sum() < np.isnan(x["nans"]).sum() < 500
    assert np.all(np.diff(x["sorted"]) >= 0)
    assert x["smooth"].min() < 1 < 29 < x["smooth"].max() <= 30 and abs(np.diff(x["smooth"])).max() < 2


def test_contenders_take_turns_and_keep_their_best(monkeypatch):
    turns = []

    class Scripted(Library):
        def seconds(self, work):
            turns.append(self.name)
            return 1 + abs(len(turns) - 5)

    peer = Scripted()
    peer.name = "peer"
    monkeypatch.setattr(timing, "set_num_threads", lambda count: None)
    measurement = timing.measure(case("sqrt"), Scripted(), [peer], threads=1, rounds=2)
    assert turns == ["NumPy", "NumPy", "peer"] * 3
    assert measurement.seconds == {"tvmops": 2, "copy": 1, "peer": 2}


def test_a_gpu_is_timed_by_its_own_clock_and_not_by_the_launch():
    """As on a GPU, a launch only queues its work, and an event has no time until the queue has reached it."""
    queue = [7.0]  # milliseconds of earlier work

    class Event:
        def __init__(self, enable_timing=False):
            self.has_timing, self.time = enable_timing, None

        def record(self):
            queue.append(self)

        def synchronize(self):
            now = 0.0
            for item in queue[: queue.index(self) + 1]:
                if isinstance(item, Event):
                    item.time = now if item.has_timing else None
                else:
                    now += item

        def elapsed_time(self, end):
            return end.time - self.time

    pytorch = libraries.PyTorch("cuda")
    pytorch.module = SimpleNamespace(cuda=SimpleNamespace(Event=Event))
    assert pytorch.seconds(lambda: queue.extend([100.0, 150.0])) == 0.25


def test_the_summary_is_of_leads_over_the_fastest_peer():
    forward, backward = summarise(
        [
            Measurement(case("j0"), {"tvmops": 1, "copy": 0.5, "SciPy": 9, "JAX": 2}),
            Measurement(case("k0"), {"tvmops": 2, "copy": 0.5, "SciPy": 16}),
            Measurement(case("k0", "vjp"), {"tvmops": 3, "copy": 0.5}),
        ]
    )
    assert forward["lead"] == {"count": 2, "mean": pytest.approx(4), "worst": 2, "worst_op": "j0"}
    assert (backward["lead"], backward["time_over_forward"]["worst"]) == (None, 1.5)


def test_json_and_plot(tmp_path):
    plot = tmp_path / "speed.png"
    choice = "--ops i0e,tril --dtypes float32 --sizes 2k --shapes 9x7x7 --inputs uniform --modes value,vjp"
    document = json.loads(bench(*choice.split(), "--peers", "scipy,pytorch", "--json", "--plot", str(plot)))
    assert sorted((result["op"], result["mode"], list(result["seconds"])) for result in document["results"]) == [
        ("i0e", "value", ["tvmops", "copy", "SciPy", "PyTorch"]),
        ("i0e", "vjp", ["tvmops", "copy", "PyTorch"]),
        ("tril", "value", ["tvmops", "copy", "PyTorch"]),
        ("tril", "vjp", ["tvmops", "copy", "PyTorch"]),
    ]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_text_without_peers():
    text = bench("--ops", "selu", "--dtypes", "int8,bfloat16", "--sizes", "8,3k", "--peers", "none")
    assert all(words in text for words in ("µs a call", "ns an element", "| selu", "Over a copy"))


def test_a_sweep_of_sizes_is_drawn_against_size(tmp_path):
    draw([Measurement(case(shape=(n,)), {"tvmops": 1e-6}) for n in (1, 10, 100)], "title", tmp_path / "sweep.svg")
    assert "<!-- elements -->" in (tmp_path / "sweep.svg").read_text()


@pytest.mark.parametrize("arguments", [["--plot", "speed.doc"], ["--plot", "nowhere/a.png"], ["--threads", "100k"]])
def test_impossible_requests_fail_before_any_timing(arguments, capsys):
    assert main(["bench", *arguments]) == 1
    assert arguments[0] in capsys.readouterr().err


@pytest.mark.parametrize("name", functions.EXAMPLES)
def test_every_contender_computes_the_same_function_and_gradient(name):
    example = functions.EXAMPLES[name]
    x = np.linspace(*example.span, 50)
    value, slopes = functions.own_call(example, functions.BOTH, x)()
    with pytest.importorskip("jax").enable_x64():
        calls = [functions.peer_call(peer(), example, functions.BOTH, x) for peer in (libraries.SciPy, libraries.Jax)]
        answers = [call() for call in calls if call]
    assert len(answers) == (1 if name == "Airy" else 2)
    for peer_value, peer_slopes in answers:
        np.testing.assert_allclose(peer_value, value, rtol=1e-9)
        np.testing.assert_allclose(peer_slopes, slopes, rtol=1e-9)


def test_the_suite_of_functions_lists_each_with_its_gradient():
    rows = json.loads(bench("--functions", "--dtypes", "float64", "--sizes", "8", "--peers", "scipy", "--json"))[
        "results"
    ]
    assert [(row["function"], row["work"]) for row in rows] == [
        (name, work)
        for name in ("Rician", "Kaiser", "Airy", "Rician, not closed")
        for work in ("value", "value and gradient")
    ]
    assert all(row["seconds"].keys() == {"tvmops", "SciPy"} for row in rows)


def test_calls_are_timed_against_an_idle_driver_where_there_is_no_gpu(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    done = run_python("-m", "tvmops", "bench", "--calls", "--rounds", "1", "--json", LD_LIBRARY_PATH=tmp_path)
    document = json.loads(done.stdout)
    rows = {row["call"]: row for row in document["results"]}
    assert "No GPU" in document["device"]
    assert {"j0, transposed", "kv, a number as the order", "tril", "vjp of j0", "sum", "jitted"} <= rows.keys()
    seconds = rows["tril"]["seconds"]
    assert rows["tril"]["added"] == pytest.approx((seconds["tvmops"] - seconds["launch"]) / seconds["empty_like"] - 1)


def test_the_family_is_timed_with_orders_as_arrays_and_as_numbers():
    rows = json.loads(bench("--family", "--ops", "kv,gammaln", "--sizes", "50", "--json"))["results"]
    expected = [("kv", "complex128", inputs) for inputs in ("uniform", "order-0", "order-1")]
    assert [(r["function"], r["dtype"], r["inputs"]) for r in rows] == [*expected, ("gammaln", "float64", "uniform")]
    assert all(row["seconds"].keys() == {"tvmops", "SciPy"} for row in rows)
    v, z = case("kv", dtype="complex128", shape=(2000,), distribution="order-1").arguments()
    assert v == 1 and 0.1 < abs(z).min() < 1 < 59 < abs(z).max() < 60 and np.ptp(np.angle(z)) > 6.2


def test_tables_are_timed_beside_their_function():
    rows = json.loads(bench("--all-orders", "--ops", "kv", "--sizes", "16", "--json"))["results"]
    assert [(row["dtype"], row["table"]) for row in rows] == [("float64", "121 x 16"), ("complex128", "121 x 16")]
    assert all(row["seconds"].keys() == {"tvmops", "order by order"} for row in rows)


def test_scalars_are_timed_alone_and_inside_scipy():
    rows = json.loads(bench("--scalars", "--ops", "j0", "--json"))["results"]
    assert [row["call"] for row in rows] == ["j0(1.5)", "j0(30.0)", "quad(j0, 0, 100, limit=200)", "brentq(j0, 2, 3)"]
    assert all(row["seconds"].keys() == {"tvmops", "SciPy"} for row in rows)
