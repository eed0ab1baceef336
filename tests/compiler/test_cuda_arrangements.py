"""Each arrangement of the intervals on CUDA gives the CPU's bits, also those that only large arrays get by default."""

import platform
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import fake_gpu
import numpy as np
import pytest
import tvm_ffi
from any_target import as_if_on_gpu, function_in, library_of
from kernel_calls import AT_THE_FENCE, KernelCall, arrays_for, calls_of, ordinary, placements
from kernel_hosts import Runner, driver_for, module_of
from runtime_helpers import assert_same_bits, by_kernel

from tvmops.abi.kernels import Kernel, catalogue
from tvmops.abi.targets import TARGETS
from tvmops.accuracy.floats import differing, from_bits
from tvmops.compiler.objects import Unit
from tvmops.tuning.space import space_of

CUDA = TARGETS["cuda"]
TWELVE = ["j0", "j1", "y0", "y1", "i0", "i0e", "i1", "i1e", "k0", "k0e", "k1", "k1e"]
PAST_A_BLOCK = 4099


def faults_in(schedules, calls):
    """Of (kernel, decisions) pairs, each given `calls(kernel)`."""
    functions, entries = {}, {}
    for number, (kernel, decisions) in enumerate(schedules):
        functions[symbol := f"{kernel.op}_{kernel.mode}_{number}"] = space_of(kernel, CUDA).function(decisions)
        entries.setdefault(kernel.name, {"symbol": symbol, "tuned": []})["tuned"].append({"symbol": symbol})
    library, manifest = library_of(Unit(CUDA, functions, ("sm_80",))), SimpleNamespace(target="cuda", kernels=entries)
    kernels = dict.fromkeys(kernel for kernel, _ in schedules)
    return Runner([driver_for(platform.machine())], library, manifest).faults([c for k in kernels for c in calls(k)])


def every_kind_of_input(kernel):
    """Shuffled, sorted, and sprinkled among ordinary inputs; then in place, where the input must outlive a redo."""
    whole = calls_of(kernel, "cuda")[0]
    return [whole, whole._replace(overwritten=0)]


def every_placement(kernel):
    whole = calls_of(kernel, "cuda")[0]
    parts = [slice(PAST_A_BLOCK), slice(-33, None), slice(1)]
    return [whole] + [
        KernelCall(kernel, [array[part] for array in whole.inputs], [y[part] for y in whole.expected], **place)
        for place in placements(kernel, "cuda")
        for part in parts
    ]


@pytest.mark.parametrize("op", TWELVE)
def test_the_defaults_for_large_arrays_give_the_same_bits(op):
    spaces = [space_of(kernel, CUDA) for kernel in catalogue([op])]
    large = [(space.kernel, space.defaults["memory"]) for space in spaces]
    assert faults_in(large, every_kind_of_input) == []


def points(kernel, **chosen):
    """The first and last of those in its space that agree."""
    found = [point for point in space_of(kernel, CUDA).points if chosen.items() <= point.items()]
    return [(kernel, found[0]), (kernel, found[-1])]


@pytest.mark.parametrize(
    ("intervals", "names"),
    [
        ("lean", "k1.vjp.float64 i1.value.bfloat16"),
        ("vote", "y0.value.float32 j1.vjp.float64"),
        ("sort", "y1.value.float32 j0.vjp.float32 k0.value.float64 i1.vjp.float64"),
        ("table", "y0.value.bfloat16 i1.vjp.float16"),
    ],
)
def test_an_arrangement_takes_tails_misaligned_arrays_and_its_own_input_as_output(intervals, names):
    schedules = [pair for name in names.split() for pair in points(Kernel(*name.split(".")), intervals=intervals)]
    assert faults_in(schedules, every_placement) == []


def test_a_sort_takes_any_number_of_elements_on_either_side():
    kernel = Kernel("k0e", "value", "float64")
    space, rng = space_of(kernel, CUDA), np.random.default_rng(0)
    decisions = {"intervals": "sort", "threads": 64, "vectors": 4, "round": 2}
    # Each block has 512 elements, and each warp every other run of 64.
    is_near = rng.permuted(np.arange(256) < np.arange(257)[:, None], axis=1).repeat(2, axis=0)
    x = (rng.uniform(0.1, 0.9, is_near.shape) + ~is_near).reshape(-1, 2, 4, 64).swapaxes(1, 2).ravel()
    function_in(Unit(CUDA, {"k": space.function(decisions)}, ("sm_80",)), "k")(x, y := np.zeros_like(x))
    assert_same_bits(y, by_kernel("k0e", "value", x))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_large_array_gets_another_kernel_from_the_shipped_module(dtype, driver_log):
    library, manifest = module_of("cuda")
    kernel = Kernel("i0e", "value", dtype)
    function = tvm_ffi.load_module(library).get_function(manifest.kernels[kernel.name]["symbol"])
    for length in (10**6 - 1, 10**6):
        x = ordinary(np.random.default_rng(0), length, dtype)
        y = np.zeros_like(x)
        function(as_if_on_gpu(x.view(kernel.storage)), as_if_on_gpu(y.view(kernel.storage)))
        assert_same_bits(y, by_kernel("i0e", "value", x))
    assert len({launch.kernel for launch in driver_log.launches}) == 2


def test_a_table_needs_no_call_before_a_capture_and_no_order_among_streams(driver_log):
    kernel = Kernel("k1", "value", "float16")
    space = space_of(kernel, CUDA)
    library = library_of(Unit(CUDA, {"unfilled": space.function(space.defaults["memory"])}, ("sm_80",)))
    function = tvm_ffi.load_module(library).get_function("unfilled")
    x = from_bits(np.arange(1 << 16), "float16")

    def launch(stream, part):
        y = np.zeros_like(x[part])
        with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", 0), stream):
            function(as_if_on_gpu(x[part].view("uint16")), as_if_on_gpu(y.view("uint16")))
        return y

    with fake_gpu.capture(stream := fake_gpu.new_stream()) as replay:
        captured = launch(stream, slice(None))
    assert len(driver_log.launches) == 1
    assert not captured.any()
    parts = [slice(start, start + 20_000) for start in range(0, 30_000, 8_000)]
    with ThreadPoolExecutor(len(parts)) as pool:
        results = list(pool.map(lambda part: launch(fake_gpu.new_stream(), part), parts))
    replay()
    expected = by_kernel("k1", "value", x)
    for part, y in zip([*parts, slice(None)], [*results, captured], strict=True):
        assert not differing(y, expected[part]).any()
    assert not [call for call in driver_log.calls if "Synchronize" in call or call.startswith("cuMem")]


@pytest.mark.parametrize(("op", "dtype", "has_lone_order"), [("kve", "float32", False), ("jn", "float64", True)])
def test_a_warp_sorts_several_rounds_by_method_in_a_large_array(op, dtype, has_lone_order):
    kernel = Kernel(op, "value", dtype)
    space, rng = space_of(kernel, CUDA), np.random.default_rng(0)
    assert space.default["intervals"] == "sort"
    v, x = rng.choice(arrays_for(kernel.operator, dtype), 3 * 2**18 + 77, axis=1)
    inputs = [np.array([20], dtype) if has_lone_order else v, x]
    call = KernelCall(kernel, inputs, [by_kernel(op, "value", *inputs)], (AT_THE_FENCE,) * 3, overwritten=1)
    assert faults_in([(kernel, space.default)], lambda _: [call]) == []
