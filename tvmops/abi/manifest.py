"""What the compiler tells the runtime about a built module, and where modules are kept.

A module is a folder named after its target, which holds `manifest.json` and the library that it names.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .digests import PACKAGE
from .drafts import draft_of
from .errors import NoHomeError
from .forks import fork_waits

FORMAT = 1
FILE_NAME = "manifest.json"
SHIPPED_MODULES = PACKAGE / "_modules"


def home() -> Path:
    """The folder for all that a user builds or tunes. A process may have none, and still run what is shipped."""
    try:
        if chosen := os.environ.get("TVMOPS_HOME"):
            return Path(chosen).expanduser().absolute()
        with fork_waits():
            import platformdirs

        return platformdirs.user_cache_path("tvmops").expanduser()  # older releases leave ~ where there is no home
    except (RuntimeError, OSError) as error:
        raise NoHomeError(f"there is no folder to keep files in ({error}): set TVMOPS_HOME to a full path") from error


def user_modules() -> Path:
    return home() / "modules"


@dataclass(frozen=True)
class Manifest:
    format: int
    target: str
    machine: str
    """The CPU family of the library's host code."""
    source_digest: str
    ffi_version: str
    """The apache-tvm-ffi that it was built against."""
    library: str
    library_digest: str
    architectures: list[str]
    """For CUDA, the GPUs with machine code. Later ones compile the PTX that comes with it."""
    kernels: dict[str, dict[str, Any]]
    """By kernel name: its "symbol" in the library, its "content" digest, and its "schedule" with an "origin".

    "tuned", if present, lists a further "symbol" and "schedule" for each "device" with winners, by precedence.
    "slow_divider", if present, replaces the default's symbol on a CPU whose divisions and roots are slow.
    "single_lane", if present, is the symbol of a version for one element.
    """

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Raises OSError if it is missing, and ValueError or TypeError if it is damaged."""
        return cls(**json.loads((folder / FILE_NAME).read_bytes()))

    def write(self, folder: Path) -> None:
        with draft_of(folder / FILE_NAME) as draft:
            draft.write_text(json.dumps(asdict(self), indent=1))
