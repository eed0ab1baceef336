"""Every arrangement of intervals gives the bits of evaluating them all, in whatever order the input comes."""

import numpy as np
import pytest
from any_target import function_in
from kernel_calls import inputs_for
from runtime_helpers import assert_same_bits
from tvm import tirx

from tvmops.abi.digests import digest
from tvmops.abi.kernels import Kernel
from tvmops.abi.targets import TARGETS
from tvmops.compiler.code import Code
from tvmops.compiler.loop_cpu import Arrangement, write_loop
from tvmops.compiler.lower import Unscheduled
from tvmops.compiler.objects import Unit
from tvmops.compiler.sweeps_cpu import RawArray
from tvmops.ops import OPERATORS
from tvmops.scalar.intervals import with_intervals
from tvmops.scalar.value import Value, lazily, parameter, rarely, repeat, select
from tvmops.schedules.cpu import arrangements
from tvmops.te.formula import together
from tvmops.tuning.space import space_of

X86 = ["avx512", "avx2", "x86-64"]
LENGTHS = [1, 2, 31, 64, 65, 255, 513, 1024, 1100, 2049, 4200, 70_000]
GUARD = 77


def orderings(x, rng):
    """Shuffled, in runs of all lengths, and with a few strays in one long run."""
    ordered = np.sort(x.astype("float64")).astype(x.dtype)
    starts = rng.integers(x.size, size=3000)
    runs = np.concatenate([ordered[start : start + int(2 ** rng.uniform(0, 10))] for start in starts])
    strays = np.where(rng.random(x.size) < 0.002, rng.permutation(x), x.dtype.type(20))
    return [np.resize(each, max(LENGTHS)) for each in (rng.permutation(x), runs, strays)]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize(
    ("kernel", "intervals", "registers", "tile"),
    [
        (Kernel("y0", "value", "float32"), "sort", 4, 512),
        (Kernel("j1", "value", "float64"), "sort", 1, 1024),
        (Kernel("k0", "vjp", "float16"), "sort", 2, 4096),
        (Kernel("i1", "vjp", "float32"), "branch", 2, 512),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_kernel_gives_the_same_bits_in_each_arrangement(kernel, intervals, registers, tile, target):
    space, rng = space_of(kernel, TARGETS[target]), np.random.default_rng(0)
    lanes = registers * TARGETS[target].vector_bytes // (8 if kernel.dtype == "float64" else 4)
    decisions = {
        "arranged": {"intervals": intervals, "lanes": lanes, "tile": tile},
        "plain": {"intervals": "all", "lanes": lanes, "unroll": 1},
    }
    divide = {"divide": "hardware"} if target == "avx512" else {}
    unit = Unit(TARGETS[target], {name: space.function(each | divide) for name, each in decisions.items()})
    arranged, plain = (function_in(unit, name) for name in decisions)
    for x in orderings(inputs_for(kernel.operator, kernel.dtype), rng):
        inputs = [x, rng.normal(size=x.size).astype(x.dtype)][: kernel.inputs]
        expected = np.empty_like(x)
        plain(*(array.view(kernel.storage) for array in (*inputs, expected)))
        for shift, length in enumerate(LENGTHS):
            for overwritten in (None, *range(kernel.inputs)):
                padded = np.full(length + 200, GUARD, x.dtype)
                out, given = padded[shift : shift + length], [array[:length] for array in inputs]
                if overwritten is not None:
                    out[:], given[overwritten] = given[overwritten], out
                arranged(*(array.view(kernel.storage) for array in (*given, out)))
                assert_same_bits(out, expected[:length])
                assert (np.delete(padded, np.s_[shift : shift + length]) == GUARD).all()


def loop_over(formulas, dtypes, arrangement, target):
    """A function of the count, the first input's mask, and the arrays' addresses."""

    def write(backend):
        count, mask, *addresses = (tirx.Var("argument", "int64") for _ in range(2 + len(dtypes) + len(formulas)))
        inputs = [RawArray(dtype, addresses[i], None if i else mask) for i, dtype in enumerate(dtypes)]
        write_loop(code := Code(backend), formulas, inputs, addresses[len(dtypes) :], count, arrangement)
        return tirx.PrimFunc([count, mask, *addresses], code.finished())

    content = digest(Value("results", "uint32", formulas).digest, arrangement)
    return function_in(Unit(TARGETS[target], {"loop": Unscheduled(content, write)}), "loop")


@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize("has_loop", [False, True])
def test_arrays_of_several_widths_are_sorted_together(has_loop, target):
    n, x = parameter(0, "uint8").astype("float64"), parameter(1, "float32").astype("float64")
    near, times = x < 1.0, x * n
    if has_loop:
        times = repeat("times", 9, [x.like(0.0), n], lambda _, left: left > 0.0, lambda t, left: (t + x, left - 1.0))[0]
    value = lazily(near, times, select(x < n, 8.0 / x, rarely(x > 15.0, -x, x + n)))
    value = with_intervals(value, [near & (n < 4.0), near, x < n])
    formulas = [value, near.astype("int16"), value.astype("float32")]
    lanes = TARGETS[target].vector_bytes // 4
    loop = loop_over(formulas, ["uint8", "float32"], Arrangement(lanes, "sort", 512), target)
    rng = np.random.default_rng(0)
    for xs in orderings(rng.integers(1, 123, 5000).astype("float32") / 8, rng):
        for mask, ns in ((-1, rng.integers(9, size=xs.size, dtype="uint8")), (0, np.full(xs.size, 5, "uint8"))):
            wide = xs.astype("float64")
            expected = np.select([xs < 1, xs < ns, xs > 15], [wide * ns, 8 / wide, -wide], wide + ns)
            for length in LENGTHS:
                outputs = [np.full(length + 100, GUARD, each.dtype) for each in formulas]
                loop(length, mask, *(array.ctypes.data for array in (ns if mask else ns[:64], xs, *outputs)))
                for out, wanted in zip(outputs, (expected, xs < 1, expected), strict=True):
                    assert_same_bits(out, np.append(wanted[:length], [GUARD] * 100).astype(out.dtype))


def test_the_default_sorts_only_where_an_interval_saves_enough():
    def default(op, target, argument=lambda x: x):
        return arrangements(together([OPERATORS[op].primitive(argument(parameter(0, "float32")))]), TARGETS[target])[0]

    assert [default("i0e", "avx2"), default("i0e", "avx512"), default("k0", "avx512")] == ["sort", "branch", "sort"]
    assert default("i0e", "avx2", OPERATORS["exp"].primitive) == "branch"
    assert default("cosh", "avx2") == "all"
