"""A fake NVIDIA driver, which every test sees in place of the machine's own. `driver.cc` says what it checks."""

import contextlib
import ctypes
import importlib.metadata
import json
import os
import shlex
import subprocess
from ctypes import c_int, c_void_p
from pathlib import Path
from typing import NamedTuple

from tvmops.abi.digests import digest
from tvmops.abi.manifest import home
from tvmops.compiler.cuda.nvrtc import PRELUDE
from tvmops.runtime import driver
from tvmops.runtime.driver import ask, call

HERE = Path(__file__).parent
CUDA = Path(importlib.metadata.distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13"))


def install(environment):
    """In this process, and through the environment in those that it starts."""
    objects = (home() / "objects" / "cuda").resolve()
    shim = digest([path.read_bytes() for path in (HERE / "device.h", HERE / "entry.h", HERE / "compile", PRELUDE)])
    settings = {"OBJECTS": str(objects), "DIGEST": shim[:8], "COMPILE": shlex.join(["sh", str(HERE / "compile")])}
    key = digest(settings, [(HERE / name).read_bytes() for name in ("driver.cc", "images.h", "threads.h")])
    library = objects.parent / f"fake-driver-{key}" / driver.LIBRARY
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        draft = library.with_name(str(os.getpid()))
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", f"-I{CUDA / 'include'}"]
        options += [f"-D{name}={json.dumps(value)}" for name, value in settings.items()]
        subprocess.run(["g++", *options, HERE / "driver.cc", "-o", draft, "-ldl"], check=True)
        draft.replace(library)
    environment.setenv("LD_LIBRARY_PATH", str(library.parent), prepend=os.pathsep)
    environment.setenv("PATH", str(HERE / "bin"), prepend=os.pathsep)
    ctypes.CDLL(str(library))  # whoever asks for its name now gets this one


class Launch(NamedTuple):
    kernel: str
    image: str
    device: int
    stream: int


class Log:
    """Of the driver's calls, once FAKE_LOG names the path."""

    def __init__(self, path):
        self.path = path
        self.clear()

    def clear(self):
        self.path.write_text("")

    @property
    def calls(self):
        return [line for line in self.path.read_text().splitlines() if line.startswith("cu")]

    @property
    def launches(self):
        lines = (line.split() for line in self.path.read_text().splitlines() if line.startswith("launch"))
        return [Launch(kernel, image, int(device), int(stream)) for _, kernel, image, device, stream in lines]


@contextlib.contextmanager
def context(device=0):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", ask(c_void_p, "cuDevicePrimaryCtxRetain", ask(c_int, "cuDeviceGet", device)))
    try:
        yield
    finally:
        ask(c_void_p, "cuCtxPopCurrent_v2")


def new_stream(device=0):
    with context(device):
        return ask(c_void_p, "cuStreamCreate", 0).value


@contextlib.contextmanager
def capture(stream):
    """Gives a function that replays what was captured."""
    graph, stream = c_void_p(), c_void_p(stream)

    def replay():
        with context():
            call("cuGraphLaunch", ask(c_void_p, "cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)

    with context():
        call("cuStreamBeginCapture_v2", stream, 0)
        try:
            yield replay
        finally:
            call("cuStreamEndCapture", stream, ctypes.byref(graph))
