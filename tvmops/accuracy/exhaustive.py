"""The long check: one job for each operator and type, run in worker processes and saved so that it resumes."""

import json
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from ..abi.digests import digest, folder_digest
from ..abi.drafts import draft_of
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.manifest import home
from ..ops import OPERATORS
from ..runtime.modules import chosen_modules
from ..runtime.threads import set_num_threads
from ..scalar.formats import FLOATS, width
from ..tooling.libraries import carrier
from .results import Result
from .search import search
from .sweep import sweep


class Settings(NamedTuple):
    device: str
    samples: int  # in float64
    seed: int


def saved_at(kernel: Kernel, settings: Settings) -> Path:
    """Named for all that the result depends on, so that changing one kernel repeats the check of that one."""
    settings = settings if kernel.dtype == "float64" else settings._replace(samples=0, seed=0)
    facts = [repr(settings), folder_digest("accuracy")]
    for choice in map(chosen_modules, sorted({"cpu", settings.device})):
        module = choice.holder(kernel)
        if module is None:
            raise TvmopsError(choice.why_missing(kernel))
        facts.append(f"{module.manifest.target} {module.manifest.kernels[kernel.name]['content']}")
    return home() / "exhaustive" / f"{kernel.name}.{digest(*facts)}.json"


def covers(kernel: Kernel) -> bool:
    is_float = kernel.dtype in FLOATS and not kernel.signature.core_axes
    return is_float and kernel.mode != "vjp" and kernel.spec.one_variable is not None


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the workers too, and should end them quietly
    set_num_threads(1)


def _work(paths: dict[Kernel, Path], settings: Settings) -> list[Result]:
    """Kernels of one operator and type, which share their reference."""
    op, _, dtype = next(iter(paths))
    operator, library = OPERATORS[op].signature.spec(dtype).one_variable, carrier(settings.device)
    assert operator
    derivatives = [Result(*kernel).derivative for kernel in paths]
    if dtype == "float64":
        results = search(operator, library, settings.samples, settings.seed, derivatives)
    else:
        results = sweep(operator, dtype, library, derivatives=derivatives)
    for result, path in zip(results, paths.values(), strict=True):
        with draft_of(path) as draft:
            draft.write_text(json.dumps(vars(result)))
    return results


def check_all(kernels: Sequence[Kernel], settings: Settings, workers: int, resume: bool = True) -> Iterator[Result]:
    """Each kernel's result, as it comes."""
    jobs: dict[tuple[str, str], dict[Kernel, Path]] = {}
    # The long jobs go first, so that the workers finish together.
    for kernel in sorted(kernels, key=lambda kernel: -width(kernel.dtype)):
        path = saved_at(kernel, settings)
        if resume and path.exists():
            yield Result(**json.loads(path.read_bytes()))
        else:
            jobs.setdefault((kernel.op, kernel.dtype), {})[kernel] = path

    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        for done in as_completed([pool.submit(_work, paths, settings) for paths in jobs.values()]):
            yield from done.result()
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
