"""Calls follow from the signature. One operator of each form in the registry is checked against its bare kernels."""

import itertools

import numpy as np
import pytest
from cupy_helpers import cupy, from_cupy, launches, to_cupy  # noqa: F401
from runtime_helpers import VIEWS, assert_same_bits, sample

import tvmops
from tvmops.abi.kernels import Kernel, storage_dtype
from tvmops.api.dispatch import call, unpacked
from tvmops.api.operators import function
from tvmops.ops import OPERATORS
from tvmops.runtime import cpu, cuda, planned
from tvmops.runtime.modules import load_kernel


def form_of(signature):
    overloads = [each and each.kernel_dtypes for each in (signature.real, signature.complex)]
    kinds = tuple(result.kind for result in signature.results)
    return len(signature.arrays), bool(signature.orders), bool(signature.complex), kinds, *overloads


NAMES = list({form_of(op.signature): name for name, op in OPERATORS.items() if not op.signature.core_axes}.values())
CASES = [
    (name, dtype)
    for name in NAMES
    for dtype in ("float16", "float32", "float64", "complex64", "complex128")
    if dtype in OPERATORS[name].signature.dtypes
]
every_case = pytest.mark.parametrize(("name", "dtype"), CASES)


def having(condition):
    return pytest.mark.parametrize("name", [name for name in NAMES if condition(OPERATORS[name].signature)])


def inputs_for(name, dtype, shape=(5, 8, 11)):
    """Whole numbers, which are in every domain, and a complex last array if the type is complex."""
    dtypes = Kernel(name, "value", dtype).input_dtypes
    parts = [np.rint(sample(shape, "float64", seed)) for seed in range(len(dtypes) + 1)]
    return [
        (x + 0.5j * parts[-1] if "complex" in own else x).astype(own) for x, own in zip(parts, dtypes, strict=False)
    ]


@np.errstate(over="ignore")
def by_kernel(name, dtype, inputs, mode="value"):
    kernel = Kernel(name, mode, OPERATORS[name].signature.kernel_dtype(dtype))
    pairs = zip(np.broadcast_arrays(*inputs), kernel.input_dtypes, strict=True)
    arrays = [np.array(x, own, order="C") for x, own in pairs]
    results = [np.empty(arrays[0].shape, own) for own in kernel.result_dtypes]
    if results[0].size:
        load_kernel(kernel)(*[x.reshape(-1).view(storage_dtype(x.dtype.name)) for x in arrays + results])
    wanted = Kernel(name, mode, dtype).result_dtypes
    return [
        y.astype("float32" if own == "float16" else own).astype(own) for y, own in zip(results, wanted, strict=True)
    ]


def check(found, expected, to_host=np.asarray):
    assert (type(found) is tuple) == (len(expected) > 1)
    for y, wanted in zip(unpacked(found), expected, strict=True):
        assert_same_bits(to_host(y), wanted)


def check_layouts(name, dtype, to_device, to_host):
    f, inputs = getattr(tvmops, name), inputs_for(name, dtype)
    for view in VIEWS.values():
        expected, arrays = by_kernel(name, dtype, list(map(view, inputs))), [view(to_device(x)) for x in inputs]
        check(f(*arrays), expected, to_host)
        outs = tuple(view(to_device(np.zeros_like(inputs[0], y.dtype))) for y in expected)
        assert all(y is out for y, out in zip(unpacked(f(*arrays, out=outs)), outs, strict=True))
        check(outs if len(outs) > 1 else outs[0], expected, to_host)
    *others, x = inputs
    for given in [y[:, :1] for y in others], [y[:1, :1, :1] for y in others], [2] * len(others):
        arrays = [y if type(y) is int else to_device(y) for y in given]
        check(f(*arrays, to_device(x)), by_kernel(name, dtype, [*given, x]), to_host)
    if others:
        number = x.flat[0].item()
        check(f(*map(to_device, others), number), by_kernel(name, dtype, [*others, number]), to_host)


def check_overlaps(name, dtype, to_device, to_host):
    """Each result in turn is written over the last input: exactly, and shifted by an element."""
    *others, x = inputs_for(name, dtype, (301,))
    expected = by_kernel(name, dtype, [y[1:] for y in (*others, x)])
    for at, target in itertools.product(range(len(expected)), (slice(1, None), slice(-1))):
        if expected[at].dtype == x.dtype:
            memory = to_device(x)
            outs = tuple(memory[target] if place == at else None for place in range(len(expected)))
            check(getattr(tvmops, name)(*[to_device(y[1:]) for y in others], memory[1:], out=outs), expected, to_host)


@every_case
@pytest.mark.parametrize("in_blocks", [False, True])
def test_numpy(name, dtype, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr("tvmops.api.operators._PLAIN_TYPES", ())
        monkeypatch.setattr(cpu, "STAGED_BYTES", 1000)
    check_layouts(name, dtype, np.copy, np.asarray)
    check_overlaps(name, dtype, np.copy, np.asarray)


@every_case
@pytest.mark.parametrize("in_blocks", [False, True])
def test_cupy(name, dtype, in_blocks, cupy, launches, monkeypatch):
    for module in (cuda, planned) if in_blocks else ():
        monkeypatch.setattr(module, "STAGED_ELEMENTS", 250)
    with np.errstate(over="ignore"):  # the stand-in for CuPy converts with NumPy
        check_layouts(name, dtype, to_cupy, from_cupy)
        check_overlaps(name, dtype, to_cupy, from_cupy)


@every_case
def test_every_derivative_runs_its_own_kernel(name, dtype):
    inputs = inputs_for(name, dtype, (37,))
    for mode in OPERATORS[name].signature.modes(dtype).keys() - {"vjp"}:
        check(function(name, mode)(*inputs), by_kernel(name, dtype, inputs, mode))


@pytest.mark.parametrize("name", NAMES)
def test_the_fast_path_gives_what_the_general_one_does(name, monkeypatch):
    signature, f = OPERATORS[name].signature, getattr(tvmops, name)
    reals = [2, 3.0, True, np.float32(2), np.float64(2), np.int64(2)]
    reals += [np.arange(1, 7).reshape(2, 3).astype(own) for own in ("float16", "float32", ">f8", "int8", "int64")]
    lasts = reals + [2 + 1j, np.complex64(1j), np.full((2, 3), 1 - 2j, "complex64")] * bool(signature.complex)
    calls = list(itertools.product(*[reals] * (len(signature.arrays) - 1), lasts))
    expected = [unpacked(call(name, "value", operands)) for operands in calls]
    for operands, wanted in zip(calls, expected, strict=True):
        with monkeypatch.context() as patch:
            if len(operands) > 1 or type(operands[0]) is not int:
                patch.setattr("tvmops.api.operators.call", None)
            found = f(*operands)
        check(found, wanted)
        assert list(map(type, unpacked(found))) == list(map(type, wanted))


@having(lambda signature: len(signature.arrays) == 2 and not signature.orders)
def test_two_arrays_promote_as_in_numpy(name):
    operands = [2, 2.0, *(np.ones(3, own) for own in ("float16", "float32", "float64", "int8", "int64"))]
    for x, y in itertools.product(operands, repeat=2):
        dtype = (np.asarray(x * y)).dtype
        assert getattr(tvmops, name)(x, y).dtype == (dtype if dtype.kind == "f" else "float64")
    with pytest.raises(ValueError, match=r"has shape \(2,\), which does not broadcast"):
        getattr(tvmops, name)(np.ones(2), np.ones(3))


@pytest.mark.parametrize("name", NAMES)
def test_a_complex_number_is_refused_where_it_has_no_place(name):
    signature = OPERATORS[name].signature
    for at, z in itertools.product(range(len(signature.arrays) - bool(signature.complex)), (1j, np.ones(2, "F"))):
        with pytest.raises(TypeError, match=f"{name} does not support the type complex"):
            getattr(tvmops, name)(*[z if place == at else 1.0 for place in range(len(signature.arrays))])


@pytest.mark.filterwarnings("error")
def test_narrowing_overflows_silently_and_part_by_part():
    assert_same_bits(cpu.narrowed(np.array([-1e300 + 2j]), ["complex64"]), np.array([complex(-np.inf, 2)], "F"))


@having(lambda signature: len(signature.results) > 1)
def test_several_outs_are_checked(name):
    f, inputs = getattr(tvmops, name), inputs_for(name, "float64", (6,))
    expected = by_kernel(name, "float64", inputs)
    count = len(expected)
    check(f(*inputs, out=tuple(np.zeros((6, count)).T)), expected)  # interleaved, but apart
    check(f(*inputs, out=(None,) * count), expected)
    memory = np.zeros(6 * count)
    for out, error, named in [
        (memory[:6], TypeError, f"of length {count}"),
        ((memory[:6],), ValueError, f"of length {count}"),
        ((memory[:6],) * count, ValueError, "share memory"),
        (tuple(memory[5 * at : 5 * at + 6] for at in range(count)), ValueError, "share memory"),
        ((memory[:6], *[np.zeros(6, "float32")] * (count - 1)), TypeError, "out has type float32"),
    ]:
        with pytest.raises(error, match=named):
            f(*inputs, out=out)
    assert not memory.any()


@pytest.mark.parametrize("name", NAMES)
def test_every_result_keeps_the_kind_of_its_input(name):
    da, pd, xr, xp = map(pytest.importorskip, ("dask.array", "pandas", "xarray", "array_api_strict"))
    f, dtype = getattr(tvmops, name), OPERATORS[name].signature.dtypes[-1]
    dtype = dtype if "complex" in dtype else "float64"
    *others, x = inputs_for(name, dtype, (4, 3))
    expected = by_kernel(name, dtype, [*others, x])
    for wrap in (
        lambda a: da.from_array(a, 2),
        lambda a: np.ma.array(a, mask=False),
        lambda a: xr.DataArray(da.from_array(a, 2)),
        pd.DataFrame,
        xr.DataArray,
        xp.asarray,
    ):
        found = f(*map(wrap, others), wrap(x))
        assert {type(y) for y in unpacked(found)} == {type(wrap(x))}
        check(found, expected, lambda y: np.from_dlpack(y) if wrap is xp.asarray else np.asarray(y))  # noqa: B023
    numbers, outs = [2] * len(others), tuple(map(np.zeros_like, expected))
    expected = by_kernel(name, dtype, [*numbers, x])
    check(f(*numbers, xr.Dataset({"a": (("i", "j"), x)})), expected, lambda y: y["a"].data)
    check(f(*numbers, pd.Series(x[0])), [y[0] for y in expected])
    check(f(*numbers, pd.DataFrame(x), out=outs), expected)
    mixed = pd.DataFrame({"a": x[:, 0], "b": np.arange(1, 5)})
    check(f(*numbers, mixed), [y[:, 0] for y in expected], lambda y: y["a"].to_numpy())
