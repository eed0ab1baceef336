"""Every kernel gives the same bits on every target, wherever its arrays lie and whatever the thread's float mode."""

import json
import os
import platform
import re
import sys

import numpy as np
import pytest
from kernel_calls import AT_THE_FENCE, KernelCall, calls_of
from kernel_hosts import OLDEST_CPUS, cpu_runner, cuda_runner, emulator, module_of
from programs import ROOT, required, run

import tvmops
from tvmops.abi.kernels import Kernel, catalogue
from tvmops.abi.targets import TARGETS
from tvmops.ops import OPERATORS

CPU_TARGETS = [name for name, target in TARGETS.items() if target.machine in (platform.machine(), "aarch64")]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this CPU lacks x86-64")
# Nehalem has no AVX at all, but NumPy cannot be imported on it while its OpenBLAS is held to a later processor.
WITHOUT_AVX2 = "IvyBridge" if "OPENBLAS_CORETYPE" in os.environ else "Nehalem"
J0 = Kernel("j0", "value", "float32")


def clear_of_the_fence(calls):
    """qemu's x86 masked loads fault on lanes that are masked off, which no real processor does."""
    return [call for call in calls if AT_THE_FENCE not in call.offsets]


@pytest.mark.parametrize("target", [*CPU_TARGETS, "cuda"])
@pytest.mark.parametrize("op", OPERATORS)
def test_every_target_gives_the_same_bits(op, target):
    runner = cuda_runner() if target == "cuda" else cpu_runner(target)
    calls = [call for kernel in catalogue([op]) for call in calls_of(kernel, TARGETS[target].device)]
    if target == "avx2" and len(runner.command) > 1:
        calls = clear_of_the_fence(calls)
    faults = runner.faults(calls)
    assert not faults, "\n".join(faults)


@on_x86
@pytest.mark.parametrize("target", ["x86-64", "avx2"])
def test_a_module_runs_on_the_oldest_processor_that_it_is_chosen_for(target):
    runner, calls = cpu_runner(target, OLDEST_CPUS[target]), []
    for kernel in catalogue():
        calls += [call for call in clear_of_the_fence(calls_of(kernel, "cpu")) if 200 < call.expected[0].size <= 300][
            :1
        ]
    assert {call.kernel for call in calls} == set(catalogue())
    assert runner.faults(calls) == []


@on_x86
@pytest.mark.parametrize(("cpu", "target"), [(WITHOUT_AVX2, "x86-64"), ("Haswell", "avx2")])
def test_the_runtime_chooses_what_the_processor_runs(cpu, target):
    x = np.linspace(-40, 40, 101)
    program = f"""
import json, sys
sys.modules["torch"] = None
import tvmops
from tvmops.runtime.modules import chosen_modules
print(json.dumps([tvmops.j0({x.tolist()}).tolist(), chosen_modules("cpu").modules[0].manifest.target]))
"""
    done = run(*emulator("x86_64", cpu), sys.executable, "-c", program, PYTHONPATH=ROOT)
    assert json.loads(done.stdout) == [tvmops.j0(x).tolist(), target]


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_cpu_module_imports_no_mathematics(target):
    table = run(required("readelf"), "--wide", "--dynamic", "--dyn-syms", module_of(target)[0]).stdout
    assert "libm.so" not in table
    imported = set(re.findall(r"GLOBAL +DEFAULT +UND (\w+)", table))
    for_xla = {"malloc", "free", "sched_yield"}  # its handler shares a call among threads
    assert {name for name in imported if not name.startswith("TVMFFI")} <= {"memcpy", "memmove", "memset", *for_xla}


def j0_call(**settings):
    x = np.linspace(1, 9, 64, dtype=np.float32)
    return KernelCall(J0, [x], [tvmops.j0(x)], **settings)


def test_one_wrong_bit_is_found():
    call = j0_call()
    call.expected[0].view(np.uint32)[17] ^= 1
    fault, *_ = cpu_runner(CPU_TARGETS[-1]).faults([call])
    assert "1 differ. Element 17" in fault


@on_x86
def test_the_emulated_baseline_really_lacks_avx():
    (fault,) = cpu_runner("avx2", OLDEST_CPUS["x86-64"]).faults([j0_call()])
    assert "SIGILL" in fault


def test_a_misaligned_cuda_access_is_caught():
    fault, *_ = cuda_runner().faults([j0_call(offsets=(1, 0, 0))])
    assert re.search("SIGILL|SIGTRAP", fault)
