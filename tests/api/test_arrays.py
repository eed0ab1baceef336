"""Elementwise operators on NumPy arrays, as users bring them."""

import tracemalloc

import numpy as np
import pytest
from runtime_helpers import BFLOAT16, FLOAT_TYPES, VIEWS, assert_same_bits, by_kernel, check_device_views, sample

import tvmops
from tvmops import grad, j0, vjp
from tvmops.runtime import cpu, threads


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def read_only(a):
    a.flags.writeable = False
    return a


def in_record(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("x", a.dtype)])
    records["x"] = a
    return records["x"]


WRITABLE = {
    **VIEWS,
    "reversed": lambda a: a[::-1, :, ::-1],
    "vector": lambda a: a.reshape(-1),
    "0-d": lambda a: a[0, 0, 0, ...],
    "unaligned": unaligned,
    "big-endian": lambda a: a.byteswap().view(a.dtype.newbyteorder()),
    "field of a record": in_record,
}
LAYOUTS = {**WRITABLE, "read-only": read_only, "broadcast": lambda a: np.broadcast_to(a[:, :1], (2, *a.shape))}


@pytest.fixture(params=["whole", "in blocks"])
def _any_size(request, monkeypatch):
    """Small arrays take the paths of large ones: many pieces on several threads."""
    if request.param == "in blocks":
        monkeypatch.setattr("tvmops.api.operators._PLAIN_TYPES", ())
        monkeypatch.setattr(cpu, "ONE_THREAD_BYTES", 0)
        monkeypatch.setattr(cpu, "STAGED_BYTES", 100)
        monkeypatch.setattr(cpu, "pace_of", lambda _: threads.Pace())
        monkeypatch.setattr(threads, "_PIECE_BYTES", 300)
        monkeypatch.setattr(threads, "_SECONDS_PER_THREAD", 1e-15)
        monkeypatch.setenv("TVMOPS_NUM_THREADS", "3")


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_kernels_bits(layout):
    for dtype in FLOAT_TYPES:
        x, dy = (LAYOUTS[layout](sample((5, 8, 11), dtype, seed)) for seed in (0, 1))
        assert_same_bits(j0(x), by_kernel("j0", "value", x, dtype=dtype))
        assert_same_bits(grad(j0)(x), by_kernel("j0", "grad", x, dtype=dtype))
        assert_same_bits(vjp(j0)(x, dy), by_kernel("j0", "vjp", x, dy, dtype=dtype))


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("layout", WRITABLE)
def test_out_of_every_layout(layout):
    for dtype in FLOAT_TYPES:
        out = WRITABLE[layout](sample((5, 8, 11), dtype))
        x = sample(out.shape, dtype, seed=1)
        assert j0(x, out=out) is out
        once = by_kernel("j0", "value", x)
        assert_same_bits(out.astype(dtype), once)
        j0(out, out=out)
        assert_same_bits(out.astype(dtype), by_kernel("j0", "value", once))


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("view", VIEWS)
def test_nothing_is_written_beside_out(view):
    check_device_views(VIEWS[view], "float32", np.copy, np.asarray)


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:500], np.s_[::2]),
        (np.s_[::2], np.s_[1::2]),
        (np.s_[:], np.s_[:]),
    ],
)
def test_overlap_acts_as_if_the_input_were_read_first(source, target):
    before = sample(1000)
    other = sample(before[source].shape, seed=1)
    for call, expected in [
        (lambda a: j0(a[source], out=a[target]), by_kernel("j0", "value", before[source])),
        (lambda a: vjp(j0)(a[source], other, out=a[target]), by_kernel("j0", "vjp", before[source], other)),
        (lambda a: vjp(j0)(other, a[source], out=a[target]), by_kernel("j0", "vjp", other, before[source])),
        (lambda a: vjp(j0)(other, a[1:2], out=a[target]), by_kernel("j0", "vjp", other, before[1:2])),
    ]:
        assert_same_bits(call(before.copy()), expected)


@pytest.mark.usefixtures("_any_size")
def test_out_on_the_input_transposed_or_retyped():
    x = sample((30, 30))
    expected = by_kernel("j0", "value", x)
    assert_same_bits(j0(x, out=x.T), expected)
    counts = np.arange(500)
    assert_same_bits(j0(counts, out=counts.view("float64")), j0(np.arange(500.0)))


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (2, 0, 1)])
def test_the_result_is_laid_out_as_a_ufuncs(axes):
    x = sample((4, 5, 6)).transpose(axes)
    for given in (x, x[::2], x[::-1], np.broadcast_to(x[0, 0], x.shape)):
        assert j0(given).strides == np.cos(given).strides


def extra_bytes(call):
    call()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - result.nbytes


@pytest.mark.parametrize("layout", ["contiguous", "fortran", "batch in the middle", "read-only", "unaligned"])
def test_dense_input_is_not_copied(layout):
    x = LAYOUTS[layout](np.ones((100, 100, 100), "float32"))
    assert extra_bytes(lambda: j0(x)) < 50_000
    assert extra_bytes(lambda: vjp(j0)(x, x)) < 50_000


@pytest.mark.parametrize("layout", ["reversed", "big-endian", "broadcast"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_other_input_is_converted_in_blocks(layout, dtype, monkeypatch):
    monkeypatch.setenv("TVMOPS_NUM_THREADS", "2")
    x = LAYOUTS[layout](np.ones((200, 100, 100), dtype))
    assert extra_bytes(lambda: vjp(j0)(x, 2.0)) < 2_000_000


def test_interleaved_out_is_not_taken_for_an_overlap():
    pairs = np.ones((2_000_000, 2), "float32")
    assert extra_bytes(lambda: j0(pairs[:, 0], out=pairs[:, 1])[:0]) < 4_000_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2])
def test_broadcast_arrays_are_read_without_a_warning(rows):
    x, dy = np.broadcast_arrays(sample(3), sample((rows, 3)))
    assert_same_bits(j0(x), by_kernel("j0", "value", x))
    assert_same_bits(vjp(j0)(x, dy, out=np.empty_like(dy)), vjp(j0)(x, dy))


def test_memory_maps(tmp_path):
    x = sample(1000)
    x.tofile(tmp_path / "x")
    result = j0(np.memmap(tmp_path / "x", x.dtype, "r"))
    assert type(result) is np.ndarray
    assert_same_bits(result, j0(x))
    mapped = np.memmap(tmp_path / "x", x.dtype, "r+")
    j0(mapped, out=mapped).flush()
    assert_same_bits(np.fromfile(tmp_path / "x", x.dtype), result)


@pytest.mark.parametrize("x", [2, 2.5, True, np.float32(2), np.int8(2), np.array(2.5), [1, 2], ((1.5,), (2,)), []])
def test_scalars_and_lists_behave_as_in_numpy(x):
    dtype = "float32" if isinstance(x, np.float32) else "float64"
    result = j0(x)
    assert isinstance(result, np.ndarray if np.ndim(x) else np.generic)
    assert_same_bits(result, by_kernel("j0", "value", x, dtype=dtype))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", ">i4", "int64", "uint64"])
def test_integers_become_float64(dtype):
    x = np.arange(5).astype(dtype)
    assert_same_bits(j0(x), by_kernel("j0", "value", x, dtype="float64"))
    assert_same_bits(grad(tvmops.selu)(x), by_kernel("selu", "grad", x, dtype="float64"))
    assert tvmops.selu(x).dtype == (x.dtype.name if x.dtype.kind == "i" else "float64")


@pytest.mark.parametrize(
    ("x_type", "dy", "expected"),
    [
        ("float16", 0.1, "float16"),
        (BFLOAT16, 3, BFLOAT16),
        (BFLOAT16, np.ones(3, "float16"), "float32"),
        ("float32", True, "float32"),
        ("float32", 10**20, "float32"),
        ("float32", np.float64(0.1), "float64"),
        ("float32", [0.1, 0.2, 0.3], "float64"),
        ("float32", np.ones((2, 1), "float16"), "float32"),
        ("float16", np.ones((4, 2, 3), "float32"), "float32"),
        ("float32", np.arange(3), "float64"),
        ("int8", np.ones(3, "float16"), "float64"),
    ],
)
def test_dy_broadcasts_and_promotes_as_in_a_product(x_type, dy, expected):
    x = sample((2, 3), x_type)
    assert_same_bits(vjp(j0)(x, dy), by_kernel("j0", "vjp", x, dy, dtype=expected))


@pytest.mark.parametrize(
    ("x", "named"),
    [
        (np.ones(2, "complex64"), "complex64"),
        (1j, "complex128"),
        (["a"], "string"),
        (np.array([None]), "object"),
        (None, "object"),
        (np.ones(2, np.longdouble), "long double"),
        (np.ones(2, "m8[s]"), "timedelta64"),
        (np.ones(0, "complex128"), "complex128"),
    ],
)
def test_other_types_are_named(x, named):
    for call in (j0, grad(j0), lambda x: vjp(j0)(x, 1.0), lambda dy: vjp(j0)(1.0, dy)):
        with pytest.raises(TypeError, match=named):
            call(x)


@pytest.mark.parametrize(
    ("out", "error", "named"),
    [
        (np.zeros((2, 3)), TypeError, "out has type float64.*float32"),
        (np.zeros(6, "float32"), ValueError, r"out has shape \(6,\).*\(2, 3\)"),
        (read_only(np.zeros((2, 3), "float32")), ValueError, "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(6, "float32"), (2, 3), (0, 4)), ValueError, "overlaps itself"),
        (np.lib.stride_tricks.as_strided(np.zeros(6, "float32"), (2, 3), (4, 4)), ValueError, "overlaps itself"),
        ([[0.0] * 3] * 2, TypeError, "out must be a NumPy array.*list"),
    ],
)
def test_a_wrong_out_is_named_and_left_alone(out, error, named):
    with pytest.raises(error, match=named):
        j0(sample((2, 3)), out=out)
    assert not np.any(out)


def test_dy_of_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"dy has shape \(4,\)"):
        vjp(j0)(sample(3), sample(4))


def test_a_mask_is_kept_and_not_shared():
    x = np.ma.array(sample(3), mask=[0, 1, 0], fill_value=-1)
    result = j0(x)
    assert (result.mask.tolist(), result.fill_value) == ([False, True, False], -1)
    assert_same_bits(result.data, j0(x.data))
    result[0] = np.ma.masked
    assert not x.mask[0]
    assert j0([x, x]).mask.tolist() == [[False, True, False]] * 2
    assert j0(np.ma.masked) is np.ma.masked
    assert j0(np.ma.array([1, 2], mask=[1, 0])).filled(7).tolist() == [7, j0(2)]


def test_the_masks_of_x_and_dy_are_joined():
    x, dy = np.ma.array(sample(2), mask=[1, 0]), np.ma.array(sample((2, 1)), mask=[[0], [1]])
    assert vjp(j0)(x, dy).mask.tolist() == [[True, False], [True, True]]
    assert vjp(j0)(x.data, dy).mask.tolist() == [[False, False], [True, True]]


def test_a_mask_goes_to_out_or_is_refused():
    x, out = np.ma.array(sample(2), mask=[1, 0]), np.ma.array(sample(2), mask=[0, 1])
    assert j0(x, out=out).mask.tolist() == [True, False]
    assert j0(x, out=x).mask.tolist() == [True, False]
    assert j0(sample(2), out=out).mask.tolist() == [False, False]
    with pytest.raises(TypeError, match="mask would be lost"):
        j0(x, out=sample(2))


def test_a_subclass_keeps_its_type_and_attributes():
    class Labelled(np.ndarray):
        def __array_finalize__(self, source):
            self.label = getattr(source, "label", None)

    x = sample((2, 3)).view(Labelled)
    x.label = "radius"
    for result in (j0(x), vjp(j0)(sample(3), x), tvmops.tril(x)):
        assert (type(result), result.label) == (Labelled, "radius")


def test_a_subclass_with_its_own_arithmetic_is_refused():
    class Quantity(np.ndarray):
        def __array_ufunc__(self, *args, **kwargs):
            return NotImplemented

    with pytest.raises(TypeError, match=r"Quantity.*__array_ufunc__"):
        j0(sample(3).view(Quantity))
