"""The CUDA module's machine code, and the counting of it."""

import functools
import json
from collections import defaultdict

import numpy as np
import pytest
from kernel_hosts import module_of

import tvmops
from tvmops.abi.kernels import catalogue
from tvmops.cli import main
from tvmops.sass.counts import count
from tvmops.sass.listing import Function, images_of, parse_instructions
from tvmops.sass.paths import common_path, is_wide
from tvmops.sass.report import static_counts
from tvmops.sass.stages import arguments_for, launches_of
from tvmops.sass.trace import trace
from tvmops.scalar.formats import width

# The usual shape of a kernel. A star marks the common path.
LISTING = """
* S2R R0, SR_TID.X
* @P0 BRA 0xd0
* LDG.E.128 R4, desc[UR4][R2.64]
* @P0 BRA P1, 0x60
  MOV R8, 0x60
  CALL.REL.NOINC 0x100
* @!P2 BRA 0x90
* DFMA R4, R4, R4, R6
* BRA 0xa0
* F2F.F32.F64 R4, R4
* DADD R6, R4, R6
* @!P0 STG.E.128 desc[UR4][R2.64], R4
  @!P0 EXIT
  LDG.E.64 R4, desc[UR4][R2.64]
  STG.E.64 desc[UR4][R2.64], R4
  EXIT
  DMUL R4, R4, R4
  RET.REL.NODEC R8 0x0
"""


# A sort, with two elements and one to a round. The digits say how often each instruction runs.
SORTING = """
1 @P0 BRA 0x30
0 LDG.E.64 R4, desc[UR4][R2.64]
0 BRA 0x40
1 LDG.E.128 R4, desc[UR4][R2.64]
1 VOTE.ANY R0, PT, P1
3 LDS.64 R4, [R1]
3 @P1 BRA 0xa0
2 DFMA R4, R4, R4, R6
2 DFMA R4, R4, R4, R6
2 BRA 0xb0
1 DADD R4, R4, R6
3 STS.64 [R1], R4
3 @!P2 BRA 0xf0
0 FLO.U32.SH R8, R8
0 @P2 BRA 0xd0
3 @P3 BRA 0x50
1 LDS.64 R4, [R8]
1 LDS.64 R6, [R9]
1 STG.E.128 desc[UR4][R2.64], R4
0 EXIT
"""


def parsed(listing):
    lines = listing.strip("\n").splitlines()
    return parse_instructions(
        "".join(f"   /*{16 * place:04x}*/   {line[2:]} ;  /* 0x0 */\n" for place, line in enumerate(lines))
    )


def counted(listing, local_bytes=0):
    return count(Function(32, local_bytes, parsed(listing)), ["float64"])


def test_a_sort_counts_a_round_of_the_costlier_side_for_each_element_and_one_of_the_cheaper():
    path, instructions = common_path(parsed(SORTING)), parsed(SORTING)
    assert [path.count(each) for each in instructions] == [int(line[0]) for line in SORTING.strip().splitlines()]


def test_a_loop_is_followed_as_often_as_the_arguments_say_and_not_at_all_if_the_data_decide():
    loop = parsed("""
  MOV R2, c[0x0][0x210]
  MOV R3, c[0x0][0x214]
  IADD3 R2, P0, R2, -0x1, RZ
  IADD3.X R3, R3, -0x1, RZ, P0, !PT
  ISETP.GT.U32.AND P0, PT, R2, -0x3, PT
  ISETP.GT.AND.EX P0, PT, R3, RZ, PT, P0
  @P0 BRA 0x20
  EXIT
""")
    assert len(trace(loop, {"c[0x0][0x210]": 2, "c[0x0][0x214]": 1})) == 2 + 5 * 5 + 1
    assert trace(loop, {"c[0x0][0x210]": 2}) is None


def test_both_sides_of_a_branch_count_but_neither_slow_calls_nor_the_scalar_path():
    counts = counted(LISTING)
    assert (counts.instructions, counts.fp64_instructions) == (LISTING.count("*") / 2, 3 / 2)
    assert counts.predicted_microseconds == pytest.approx(358, abs=0.5)  # a copy's
    assert counts.share_of_budget == pytest.approx(5 * 2.33 / 358, rel=0.01)
    assert counts.problems == []


def test_spills_and_lost_wide_accesses_are_problems():
    assert counted(LISTING, local_bytes=8).problems == ["spills"]
    assert counted(LISTING.replace("LDG.E.128", "LDG.E.64")).problems == ["narrow accesses"]
    assert counted(LISTING.replace("STG.E.128", "STG.E.64")).problems == ["no 128-bit store"]


def loads_for_each_store(kernel):
    if kernel.signature.core_axes:
        return int(kernel.mode in ("value", "vjp"))
    return sum(map(width, kernel.input_dtypes)) / sum(map(width, kernel.result_dtypes))


@functools.cache
def counts_of_all(architecture):
    module_of("cuda")
    return static_counts(catalogue(), architecture)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_no_kernel_spills_or_loses_a_wide_access(architecture):
    counted = counts_of_all(architecture)
    found = [(kernel, counts) for kernel, (_, by_size) in counted.items() for counts in by_size]
    assert [(kernel.name, counts.problems) for kernel, counts in found if counts.problems] == []
    loads = {(kernel, counts.wide_loads / counts.wide_stores) for kernel, counts in found if counts.in_vectors}
    assert loads == {(kernel, loads_for_each_store(kernel)) for kernel, counts in found if counts.in_vectors}
    assert all(counts.fp64_instructions > 100 for _, counts in found if not counts.in_vectors)


def test_every_kernel_has_ptx_for_later_gpus():
    library, manifest = module_of("cuda")
    for name in {f"{manifest.kernels[kernel.name]['symbol']}_kernel" for kernel in catalogue()}:
        images = images_of(library, name)
        assert list(images) == ["sm_90", "sm_80", "compute_75"]
        assert f".entry {name}(".encode() in images["compute_75"]


def test_the_command_labels_its_figures(capsys):
    module_of("cuda")
    assert main(["sass", "--ops", "i0e", "--dtypes", "float64", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["kind"] == "static counts, not timings"
    assert [result["mode"] for result in document["results"]] == ["value", "vjp", "grad", "grad2"]
    assert all(0 < result["fp64_instructions"] < result["instructions"] for result in document["results"])
    assert all(result["predicted_microseconds"] > 350 for result in document["results"])  # a copy's time

    assert main(["sass", "--ops", "i0e"]) == 0
    assert "The times are predictions for an H100" in capsys.readouterr().out

    assert main(["sass", "--arch", "sm_75"]) == 1
    assert "is built for sm_80, sm_90, not for sm_75" in capsys.readouterr().err


def test_the_twelve_are_predicted_to_keep_up_with_memory():
    twelve = [f"{kind}{order}" for kind in "jyik" for order in "01"] + ["i0e", "i1e", "k0e", "k1e"]
    shares = defaultdict(list)
    for kernel in catalogue(twelve):
        shares[kernel.mode, kernel.dtype].append(min(1 / counts_of_all("sm_90")[kernel].by_size[-1].share_of_budget, 1))
    least = {"float16": 0.88, "bfloat16": 0.88, "float32": 0.92, "float64": 0.78}
    assert [key for key, found in shares.items() if np.mean(found) < least[key[1]]] == []


def windowed(x, row):
    return tvmops.k0(x) * row


def row_means(x):
    return tvmops.mean(tvmops.i0e(x), -1)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize(("function", "wide_loads"), [(windowed, 2), (row_means, 1)])
def test_the_thread_that_is_followed_moves_its_share_of_the_arrays(function, wide_loads, architecture):
    x = np.broadcast_to(np.float32(1), (8192, 8192))
    graph, operands, _ = arguments_for(function, [x, x[0]][:wide_loads], "float32")
    ((_, elements, _, (sweep, *merges)),) = launches_of(graph, operands, architecture)
    path = trace(sweep.function.instructions, sweep.known)
    assert sum(is_wide(each, "LDG") for each in path) * 4 * sweep.threads == elements * wide_loads
    assert all(trace(each.function.instructions, each.known) for each in merges)


def test_the_command_predicts_a_function(capsys, tmp_path):
    (path := tmp_path / "model.py").write_text(
        "import tvmops\nlight = tvmops.jit(lambda x, y: x * y + 1)\nheavy = tvmops.jit(lambda x: tvmops.y0(x) * x)\n"
        "looping = tvmops.jit(lambda x: tvmops.jn(5, x) * x)\nsingle = tvmops.grad(tvmops.y0)\n"
    )

    def predicted(name):
        assert main(["sass", "--function", f"{path}:{name}", "--json"]) == 0  # so it does not spill
        (stage,) = json.loads(capsys.readouterr().out)["results"]
        return stage["predicted_microseconds"]

    assert predicted("light") == pytest.approx(3 * 4 * 2**26 / 3e6)
    assert 190 < predicted("heavy") < 350  # y0 alone took 241 on an H100
    assert predicted("looping") is None
    assert main(["sass", "--function", f"{path}:single"]) == 1
    assert "choose those with --ops" in capsys.readouterr().err
