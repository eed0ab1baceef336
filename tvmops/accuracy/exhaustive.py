"""The long check: one job for each operator and type, run in worker processes and saved so that it resumes."""

import hashlib
import json
import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from ..benchmark.libraries import carrier
from ..kernels import Kernel
from ..manifest import PACKAGE, home
from ..ops import OPERATORS, Elementwise
from ..runtime.errors import TvmopsError
from ..runtime.modules import chosen_modules
from ..runtime.threads import set_num_threads
from ..scalar.formats import FLOATS, width
from .results import Result
from .search import search
from .sweep import sweep


class Job(NamedTuple):
    op: str
    dtype: str
    device: str
    samples: int  # in float64
    seed: int

    def saved_at(self) -> Path:
        """Named for all that the results depend on, so that changing one kernel repeats one job."""
        settings = self if self.dtype == "float64" else self._replace(samples=0, seed=0)
        facts = [repr(settings).encode(), *map(Path.read_bytes, sorted(PACKAGE.glob("accuracy/*.py")))]
        for choice in map(chosen_modules, sorted({"cpu", self.device})):
            for kernel in (Kernel(self.op, mode, self.dtype) for mode in ("value", "grad")):
                module = choice.holder(kernel)
                if module is None:
                    raise TvmopsError(choice.why_missing(kernel))
                facts.append(f"{module.manifest.target} {module.manifest.kernels[kernel.name]['content']}".encode())
        digest = hashlib.sha256(b"".join(facts)).hexdigest()[:16]
        return home() / "exhaustive" / f"{self.op}.{self.dtype}.{digest}.json"


def covers(kernel: Kernel) -> bool:
    return isinstance(kernel.operator, Elementwise) and kernel.dtype in FLOATS and kernel.mode != "vjp"


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the workers too, and should end them quietly
    set_num_threads(1)


def _work(job: Job, path: Path) -> list[Result]:
    operator, library = OPERATORS[job.op], carrier(job.device)
    assert isinstance(operator, Elementwise)
    if job.dtype == "float64":
        results = search(operator, library, job.samples, job.seed)
    else:
        results = sweep(operator, job.dtype, library)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps([vars(result) for result in results]))
    draft.replace(path)
    return results


def run_jobs(jobs: Sequence[Job], workers: int, resume: bool = True) -> Iterator[list[Result]]:
    """Each job's results, as they come."""
    paths = {job: job.saved_at() for job in jobs}
    waiting = []
    for job, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if resume and path.exists():
            yield [Result(**fields) for fields in json.loads(path.read_bytes())]
        else:
            waiting.append(job)

    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        # The long jobs go first, so that the workers finish together.
        waiting.sort(key=lambda job: -width(job.dtype))
        for done in as_completed([pool.submit(_work, job, paths[job]) for job in waiting]):
            yield done.result()
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
