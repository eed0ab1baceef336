"""Every cache key is made here."""

import functools
import hashlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
GENERATOR = ("scalar", "ops", "abi", "graph", "te", "schedules", "compiler")
"""The folders that decide a kernel's code. An import contract keeps them from reading any other."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def folder_digest(name: str) -> str:
    """Of every file under one of the package's folders, but for Python's and editors' own."""
    files = sorted(path for path in (PACKAGE / name).rglob("[!.#]*.*[!~]") if "__pycache__" not in path.parts)
    return digest([(str(path.relative_to(PACKAGE)), file_digest(path)) for path in files])


@functools.cache
def source_digest() -> str:
    """Identifies the formulas and the compiler, so that nothing built from other sources is ever used."""
    return digest(*map(folder_digest, GENERATOR))
