"""Object files, kept in TVMOPS_HOME under the digest of all that went into them."""

import functools
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi

from ..abi.digests import digest, source_digest
from ..abi.drafts import draft_of
from ..abi.manifest import home
from ..abi.targets import Target
from .cuda import nvrtc
from .cuda.assembly import write_object
from .lower import Unscheduled, build_module, cuda_parts
from .object_code import object_code


def content_of(function: Any) -> str:
    """A digest of a function's loops and formulas, coefficients included."""
    if isinstance(function, Unscheduled):
        return function.content
    return digest(function.script(extra_config={"script.use_pep695": False}))  # or it depends on Python's version


@functools.cache
def _compiler_digest() -> str:
    return digest(source_digest(), tvm.__version__, tvm_ffi.__version__)


def object_path(target: Target, *contents: object) -> Path:
    """Where the cache keeps what this compiler makes of the contents."""
    return home() / "objects" / target.name / f"{digest(*contents, _compiler_digest())}.o"


@dataclass(frozen=True)
class Unit:
    """Scheduled functions, by symbol, that are compiled together."""

    target: Target
    functions: dict[str, Any]
    architectures: tuple[str, ...] = ()
    """For CUDA, those that get machine code, and perhaps `targets.PTX`."""

    @functools.cached_property
    def path(self) -> Path:
        contents = sorted((symbol, content_of(function)) for symbol, function in self.functions.items())
        tools = (self.architectures, nvrtc.require(), platform.machine()) if self.target.device == "cuda" else ()
        return object_path(self.target, contents, tools)

    def compile(self) -> Path:
        """The object file, made if it is not there yet."""
        if not self.path.exists():
            with draft_of(self.path) as draft:
                if self.target.device == "cuda":
                    write_object(cuda_parts(self.functions), self.architectures, draft, self.path.parent)
                else:
                    draft.write_bytes(object_code(build_module(self.functions, self.target)))
        return self.path
