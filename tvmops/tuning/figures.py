"""The rows and curves of a comparison, from timings just made or from a log's records."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from . import migration, records
from .fused_space import Space
from .history import in_todays_space, why_stale
from .records import NOISY, Decisions, Record, Timing, key_of, quartiles, relative_spread


def differences(decisions: Decisions | None, default: Decisions) -> Decisions | None:
    return decisions and {name: value for name, value in decisions.items() if default.get(name) != value}


def row_of(space: Space, schedule: str, timing: Timing) -> dict[str, Any]:
    low, middle, high = quartiles(timing.seconds)
    return {
        "kernel": space.name,
        "schedule": schedule,
        "size": space.size_class(timing.shape),
        "shape": timing.shape,
        "seconds": middle,
        "spread": (high - low) / 2,
        "quartiles": [low, high],
        "gigabytes_per_second": space.traffic(timing.shape) / middle / 1e9,
        "speedup": statistics.median(timing.default_seconds) / middle,
        "share_of_copy": None,
        "noisy": timing.noise > NOISY,
        "recorded_on": None,
        "stale": None,
        "times_launches": False,
    }


def recorded_rows(space: Space, name: str, known: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """The winner at each size, for one device of one log."""
    for size, winner in sorted(records.winners(known).items(), key=lambda pair: list(space.shapes).index(pair[0])):
        timing = winner.timings[size]
        default = space.on(winner.device).default_beside(winner, timing)
        yield row_of(space, name, timing) | {
            "speedup": timing.speedup,  # as tuning reported it
            "differences": {} if timing.is_default else differences(winner.decisions, default),
            "recorded_on": str(winner.device),
            "stale": why_stale(winner),
            "times_launches": migration.timed_launches(winner.device.target, timing),
        }


def _speedup_spread(timing: Timing) -> float:
    if timing.is_default:
        return 0.0
    return timing.speedup * math.hypot(relative_spread(timing.seconds), relative_spread(timing.default_seconds))


def curves(space: Space, name: str, known: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """For each size, the speed-up of every trial in turn, and that of the confirmation, which alone counts."""
    for size, winner in records.winners(known).items():
        stale, timing = why_stale(winner), winner.timings[size]
        alike = (each for each in known if (each.content, each.sample) == (winner.content, winner.sample))
        tried = records.trials(each for each in alike if stale or not why_stale(each))
        places = {key_of(in_todays_space(trial).decisions): place for place, trial in enumerate(tried, 1)}
        yield {
            "kernel": space.name,
            "schedule": name,
            "device": str(winner.device),
            "stale": stale,
            "size": size,
            "trials": [trial.timings[size].speedup if size in trial.timings else None for trial in tried],
            "winning_trial": 0 if timing.is_default else places.get(key_of(in_todays_space(winner).decisions), 0),
            "speedup": timing.speedup,
            "spread": _speedup_spread(timing),
        }
