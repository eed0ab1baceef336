"""What the tests of tuning share. Made-up records exist only in scratch folders."""

import json
import sys

import pytest
import tvm
from programs import ROOT, run_python

from tvmops.abi.kernels import Kernel
from tvmops.abi.manifest import home
from tvmops.tuning import records, sizes, store
from tvmops.tuning.records import Device, Record, Timing
from tvmops.tuning.selection import local_device, select_target
from tvmops.tuning.space import kernel_content, space_on

SQRT, TRIL = Kernel("sqrt", "value", "float32"), Kernel("tril", "value", "int64")
TARGET = select_target("cpu")
HERE, ELSEWHERE = local_device(TARGET), Device("Another CPU (family 1, model 2)", TARGET.name)
FAKE_GPU = Device("Fake GPU 0 (sm_89)", "cuda")
SPACE = space_on(SQRT, HERE)
OTHERS = [point for point in SPACE.points if point != SPACE.default]
ONLY_SQRT = {"ops": "sqrt", "dtypes": "float32", "modes": "value"}
SQRT_OPTIONS = ["--ops", "sqrt", "--dtypes", "float32", "--modes", "value"]
COMPILER = ("tvm", "xgboost", "filelock", "flint", "scipy", "psutil")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """An empty TVMOPS_HOME; and in this process no shipped logs, and arrays that are quick to time."""
    objects, folder = home() / "objects", tmp_path / "home"
    folder.mkdir()
    (folder / "objects").symlink_to(objects)
    monkeypatch.setenv("TVMOPS_HOME", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(store, "SHIPPED_LOGS", tmp_path / "shipped")
    monkeypatch.setitem(sizes.BYTES, "cpu", sizes.BYTES["cpu"]._replace(memory=sizes.BYTES["cpu"].cache_below))
    monkeypatch.setitem(sizes.BYTES, "cuda", sizes.BYTES["cuda"]._replace(small=8000, cache=40_000, memory=80_000))
    monkeypatch.chdir(tmp_path)
    return folder


def made_up(kind, decisions, speedups, device=HERE, kernel=SQRT, **changes):
    space = space_on(kernel, device)
    timings = {
        size: Timing(space.shapes[size], [1e-3 / speedup] * 3, [1e-3] * 3, space.defaults[size])
        for size, speedup in speedups.items()
    }
    record = Record(kind, device, kernel, kernel_content(kernel), tvm.__version__, 1000.0, decisions, timings)
    return record._replace(**changes)


def won(decisions, **changes):
    """The records of a run in which one schedule won at every size."""
    speedups = dict.fromkeys(sizes.NAMES[:3], 1.25)
    winners = [made_up("winner", decisions, {size: 1.25}, **changes) for size in speedups]
    return [made_up("trial", decisions, speedups, **changes), *winners]


def written(path, members):
    records.append(path, members)
    return path


def user_records():
    log = records.read(store.user_logs())
    assert log.damage == []
    return log.records


def command_line(*arguments, hidden=()):
    """The command in a fresh process, in which `hidden` packages cannot be imported."""
    start = f"import sys; sys.modules.update(dict.fromkeys({('torch', *hidden)}))"
    return [sys.executable, "-c", f"{start}; from tvmops.cli import main; sys.exit(main())", *map(str, arguments)]


def next_process_schedule():
    """What `info` says of sqrt in a process without the compiler, where the kernel must also be right."""
    program = f"""
import sys
sys.modules.update(dict.fromkeys({("torch", *COMPILER)}))
import numpy as np, tvmops
from tvmops.cli import main
for count in (5, 50_001, 2_000_003):
    x = np.arange(count, dtype="float32")
    tvmops.set_num_threads(1)
    assert np.array_equal(tvmops.sqrt(x), np.sqrt(x))
main(["info", "--json", "--ops", "sqrt"])
"""
    entry = json.loads(run_python("-c", program).stdout)["kernels"][SQRT.name]
    return entry["schedule"] | {"module": entry["module"]}
