"""Runs each target's kernels on this machine: directly, under qemu, or through the fake driver."""

import functools
import io
import platform
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import tvm_ffi.libinfo
from programs import ROOT, required, run, run_python

from tvmops.abi.digests import source_digest
from tvmops.abi.manifest import SHIPPED_MODULES, Manifest, home
from tvmops.abi.targets import TARGETS
from tvmops.compiler.toolchain import linker
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import why_cannot_run

INCLUDES = [f"-I{tvm_ffi.libinfo.find_include_path()}", f"-I{tvm_ffi.libinfo.find_dlpack_include_path()}"]
# The least of qemu's processors that should run each target. It has none with AVX-512.
OLDEST_CPUS = {"x86-64": "qemu64,-sse3", "avx2": "Haswell", "aarch64": "cortex-a53"}


class Runner(NamedTuple):
    command: list
    """Ends with the driver."""
    library: Path
    manifest: Manifest

    def faults(self, calls):
        """What is wrong with these calls in each of their kernels' schedules, at most once for each."""
        work = [(symbol, call) for call in calls for symbol in symbols_of(self.manifest.kernels[call.kernel.name])]
        return list(self._faults_in(work))

    def _faults_in(self, work):
        request = b"".join(call.packed(symbol, TARGETS[self.manifest.target].device) for symbol, call in work)
        done = subprocess.run([*self.command, self.library], input=request, capture_output=True, timeout=900)
        outputs, faulty = io.BytesIO(done.stdout), set()
        for symbol, call in work:
            output = outputs.read(call.nbytes)
            if not output:
                ending = signal.Signals(-done.returncode).name if done.returncode < 0 else "stopped"
                yield f"{symbol}: {call}: {ending} {done.stderr.decode()[-500:]}"
                return
            if symbol not in faulty and (fault := call.fault_in(output)):
                faulty.add(symbol)
                yield f"{symbol}: {fault}"


def symbols_of(entry):
    """The default schedules', and then those of the tuned ones."""
    defaults = [entry["symbol"], entry.get("slow_divider", entry["symbol"])]
    return list(dict.fromkeys([*defaults, *(each["symbol"] for each in entry.get("tuned", []))]))


@functools.cache
def module_of(target):
    """The shipped module's folder and manifest. Another CPU family's is built, from the object cache."""
    root = SHIPPED_MODULES
    if TARGETS[target].machine not in (None, platform.machine()):
        required(f"{TARGETS[target].machine}-linux-gnu-gcc")
        root = home() / "foreign"
        run_python("-m", "tvmops", "build", "--isa", target, "--output", root)
    manifest = Manifest.read(root / target)
    assert manifest.source_digest == source_digest(), "the module is out of date: run `./run test`"
    return root / target / manifest.library, manifest


@functools.cache
def driver_for(machine):
    """Kept in the tests' scratch TVMOPS_HOME, like all that is made here."""
    driver, target = home() / f"driver-{machine}", next(each for each in TARGETS.values() if each.machine == machine)
    run(
        *linker(target),
        "-O2",
        "-rdynamic",
        *INCLUDES,
        ROOT / "tests" / "support" / "kernel_driver.c",
        "-o",
        driver,
        "-ldl",
    )
    return driver


def emulator(machine, cpu):
    libraries = [] if machine == platform.machine() else ["-L", f"/usr/{machine}-linux-gnu"]
    return [required(f"qemu-{machine}"), *libraries, "-cpu", cpu]


def cpu_runner(target, cpu=None):
    """Emulated if a processor is named, or if this one cannot run the target."""
    machine, lack = TARGETS[target].machine, why_cannot_run(TARGETS[target], this_host())
    if lack and target not in OLDEST_CPUS:
        pytest.skip(f"this CPU lacks {target}, and so does qemu")
    prefix = emulator(machine, cpu or OLDEST_CPUS[target]) if cpu or lack else []
    return Runner([*prefix, driver_for(machine)], *module_of(target))


def cuda_runner():
    return Runner([driver_for(platform.machine())], *module_of("cuda"))
