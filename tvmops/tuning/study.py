"""Prints the tables of the tuning reference: shipped gains, the cost model against chance, and what a sample gains.

For the second, every point of a few kernels' spaces is measured once. Both searches then draw on those same figures,
so that they differ only in what they propose.
"""

import argparse
import itertools
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..abi.kernels import Kernel, catalogue
from ..benchmark.summary import family_of
from ..tooling.output import figure, table
from . import records, sizes, store
from .comparison import compare
from .history import History, distinct
from .records import Record, key_of
from .search import Search, Searcher
from .selection import select_kernels
from .space import space_on
from .tuner import tune

_STUDIED: dict[str, Any] = {"ops": "j0,i0e", "dtypes": "float32,float64", "modes": "value"}
_BUDGETS = (4, 8, 16)
_TRIALS_ON_A_SAMPLE = 12
_IMAGE_SIDE = 500


def gains(history: History) -> str:
    """Geometric means of the winners' speed-ups in their confirmations, by device, family and size."""
    speedups = defaultdict(list)
    for kernel, kind in itertools.product(distinct(catalogue()), ("cpu", "cuda")):
        for device, known in history.as_recorded(kernel, kind).items():
            for size, winner in records.winners(known).items():
                result = (winner.timings[size].speedup, kernel.name, winner.timings[size].is_default)
                speedups[device, family_of(kernel), sizes.NAMES.index(size)].append(result)
    tables = defaultdict(list)
    for (device, family, place), found in sorted(speedups.items()):
        mean, (best, name, _) = statistics.geometric_mean(speedup for speedup, *_ in found), max(found)
        unchanged = f"{sum(is_default for *_, is_default in found)} of {len(found)}"
        best_one = "" if all(is_default for *_, is_default in found) else f"{best:.2f}x ({name})"
        tables[device].append([family, sizes.NAMES[place], unchanged, f"{mean:.2f}x", best_one])
    headers = ["Kernels", "Size", "Default not beaten", "Geometric mean", "Best"]
    return "\n\n".join(f"{device}:\n\n{table(rows, headers)}" for device, rows in tables.items())


def _shares_found(measured: Sequence[Sequence[Record]], guided: bool, seed: int) -> list[float]:
    """For each budget, the best speed found as a share of the space's best, averaged over kernels and sizes."""
    searcher, shares = Searcher(seed, guided), defaultdict[int, list[float]](list)
    for trials in searcher.random.sample(measured, len(measured)):
        results = {key_of(trial.decisions): trial for trial in trials}
        kernel = trials[0].kernel
        search, tried = Search(searcher, space_on(Kernel(*kernel), trials[0].device)), list[Record]()
        for budget in _BUDGETS:
            search.tell(batch := [results[key_of(decisions)] for decisions in search.ask(budget - len(tried))])
            tried += batch
            shares[budget] += [_best(tried, size) / _best(trials, size) for size in search.space.shapes]
        search.train()
    return [statistics.mean(shares[budget]) for budget in _BUDGETS]


def _best(trials: Sequence[Record], size: str) -> float:
    return max([1.0, *(trial.timings[size].speedup for trial in trials if size in trial.timings)])


def model_against_chance(measured: Sequence[Sequence[Record]], seeds: int) -> str:
    rows = []
    for name, guided in (("cost model", True), ("random", False)):
        by_budget = zip(*(_shares_found(measured, guided, seed) for seed in range(seeds)), strict=True)
        cells = (f"{statistics.mean(shares):.1%} ± {statistics.stdev(shares):.1%}" for shares in by_budget)
        rows.append([name, *cells])
    default = statistics.mean(1 / _best(trials, size) for trials in measured for size in sizes.NAMES[:3])
    caption = (
        f"Best speed found, as a share of the best in the space: mean over {len(measured)} kernels and their sizes, "
        f"± the standard deviation over {seeds} seeds. The default schedule alone has {default:.1%}."
    )
    return f"{caption}\n\n{table(rows, ['Search', *(f'{budget} trials' for budget in _BUDGETS)])}"


def smooth_against_shuffled(target: str, scratch: Path) -> str:
    """Each kernel is tuned on both inputs, and both winners are then timed on each."""
    across = np.linspace(-30, 30, _IMAGE_SIDE) / np.sqrt(2)
    radii = np.hypot(*np.meshgrid(across, across)).ravel()
    inputs, rows = {"smooth": radii, "shuffled": np.random.default_rng(0).permutation(radii)}, []
    for name, sample in inputs.items():
        tune(target, trials=_TRIALS_ON_A_SAMPLE, sample=sample, logs=scratch / name, **_STUDIED)
    for name, sample in inputs.items():
        logs = [scratch / each for each in inputs]
        report = compare(target, sample=sample, logs=logs, elements=[radii.size], rounds=15, **_STUDIED)
        for kernel, found in itertools.groupby(report["results"], lambda row: row["kernel"]):
            by_name = {row["schedule"]: row for row in found}
            tuned = [by_name[f"log {path}"] for path in logs]
            cells = (f"{row['speedup']:.2f}x {key_of(row['differences'])}".strip() for row in tuned)
            rows.append([kernel, name, figure(by_name["default"]["seconds"] / radii.size * 1e9), *cells])
    return table(sorted(rows), ["Kernel", "Input", "Default, ns", *(f"Tuned on {name}" for name in inputs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    target = parser.parse_args().target
    print(gains(History(records.read(store.SHIPPED_LOGS).warn())) or "There are no shipped logs.", end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        result = tune(target, trials=10**6, search="random", logs=(logs := Path(scratch, "all")), **_STUDIED)
        history, device = History(records.read(logs).records), records.Device(**result["device"])
        measured = [records.trials(history.of(kernel, device)) for kernel in select_kernels(**_STUDIED)]
        print(model_against_chance(measured, seeds=6), end="\n\n")
        print(smooth_against_shuffled(target, Path(scratch)))


if __name__ == "__main__":
    main()
