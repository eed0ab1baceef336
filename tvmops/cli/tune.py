"""Search for faster schedules on this device with MetaSchedule; later calls use the winners.

Records and rebuilt modules go to TVMOPS_HOME, and a run that was cut off resumes. For a machine with no compiler,
--pack a kit here, --run it there, and --import its results. All but --run need the extra tvmops[compiler].
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

from .. import tuning
from ..abi.errors import TvmopsError
from ..abi.kernels import MODES
from ..tooling.output import print_json, table
from ._functions import add_tuning_options, function_and_example
from ._options import count, names_from

_SELECTION = ("target", "ops", "dtypes", "modes")
_ACTIONS = {
    "pack": ("pack_kit", (*_SELECTION, "sample", "trials", "isa", "seed", "device")),
    "run_kit": ("run_kit", ("results", "timeout")),
    "imports": ("import_logs", ()),
    "export": ("export_logs", _SELECTION),
    "reset": ("reset", _SELECTION),
    "status": ("status", _SELECTION),
    None: ("tune", (*_SELECTION, "sample", "trials", "isa", "seed", "search", "timeout", "fleet", "device", "logs")),
    "function": ("tune", ("target", "dtypes", "sample", "trials", "isa", "seed", "search", "timeout", "logs")),
}
"""The function of `tvmops.tuning` that each option stands for, and the other options that it takes."""


def _fleet(text: str) -> Any:
    address, _, key = text.partition("/")
    host, _, port = address.rpartition(":")
    if not (host and key and port.isdecimal() and 0 < int(port) < 65536):
        raise argparse.ArgumentTypeError(f"expected HOST:PORT/KEY, such as 127.0.0.1:9190/h100, not {text!r}")
    return tuning.Fleet(host.strip("[]"), int(port), key)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_tuning_options(parser)
    add("--modes", type=names_from(MODES), metavar="A,B", help=f"only these, of {', '.join(MODES)} (default: all)")
    add("--trials", type=count, metavar="N", help="for each kernel, with those on record (default: 64; a kit: 12 new)")
    add("--search", choices=("model", "random"), help="whether XGBoost's model guides the search (default: model)")
    add("--seed", type=int, help="of the search (default: 0)")
    add("--timeout", type=float, metavar="SECONDS", help="after which a candidate counts as hanging (default: 60)")
    add("--logs", type=Path, metavar="FOLDER", help="record there instead of in TVMOPS_HOME, and build nothing")
    add("--fleet", type=_fleet, metavar="HOST:PORT/KEY", help="measure on the servers of an RPC tracker")
    add("--device", metavar="NAME", help="of a fleet's CPU, or the one that a kit is for, as `tvmops info` gives it")
    add("--results", type=Path, metavar="FILE", help="for --run; by default the kit's name, ending in .jsonl")
    add = parser.add_argument_group("instead of tuning").add_mutually_exclusive_group().add_argument
    add("--pack", type=Path, metavar="KIT", help="write one file of candidates for another machine")
    add("--run", type=Path, metavar="KIT", dest="run_kit", help="time a kit's candidates on this machine")
    add("--import", type=Path, metavar="FILE", dest="imports", nargs="+", help="add results or logs, and build")
    add("--export", type=Path, metavar="FILE", help="write your records to one file")
    add("--reset", action="store_true", help="go back to the shipped or default schedules")
    add("--status", action="store_true", help="list the records, those that are stale, and damaged lines")


def _tuning_table(result: dict[str, Any]) -> str:
    from ..tuning.records import key_of

    rows = [
        [name, size, str(kernel["trials"]), f"{kernel['speedup'][size]:.2f}x", key_of(decisions)]
        for name, kernel in result["kernels"].items()
        for size, decisions in kernel["decisions"].items()
    ]
    lines = [table(rows, ["Kernel", "Size", "Trials", "Over the default", "Schedule"])] if rows else []
    return "\n".join(lines + _early_ends(result))


def _early_ends(result: dict[str, Any]) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in result.get("ended_early", {}).items():
        by_reason[reason].append(name)
    return [f"Fewer trials, since {reason}: {', '.join(names)}" for reason, names in by_reason.items()]


def _status_table(result: dict[str, Any]) -> str:
    rows = [
        [
            log["origin"],
            _words(log["device"]),
            *(str(log[key]) for key in ("kernels", "trials", "failed")),
            "; ".join(f"{number}: {reason}" for reason, number in log["stale"].items()),
        ]
        for log in result["logs"]
    ]
    lines = [table(rows, ["Logs", "Device", "Kernels", "Trials", "Failed", "Stale records"]) if rows else "No records."]
    return "\n".join(lines + [f"damaged: {line}" for line in result["damage"]])


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(value.values())
    return "; ".join(map(_words, value)) or "none" if isinstance(value, list) else str(value)


def run(args: argparse.Namespace) -> int:
    action = next((name for name in _ACTIONS if name and getattr(args, name)), None)
    function, accepted = _ACTIONS[action]
    if args.function and action != "function":
        raise TvmopsError("--function has no meaning for this action: see --help")
    given = {name: getattr(args, name) for _, names in _ACTIONS.values() for name in names}
    options = {name: value for name, value in given.items() if value is not None}
    if action in ("run_kit", "imports"):
        options.pop("target", None)  # the file says
    if unused := [f"--{name}" for name in options if name not in accepted]:
        raise TvmopsError(f"{', '.join(unused)} has no meaning for this action: see --help")
    files = getattr(args, action) if action else []
    paths = files if isinstance(files, list) else [files] * isinstance(files, Path)
    call = getattr(tuning, function)
    result = call(*function_and_example(args), *paths, **options)

    if args.json:
        print_json(result)
    elif action == "status":
        print(_status_table(result))
    else:
        if function == "tune":
            print(_tuning_table(result), end="\n\n")
            del result["kernels"]
        elif lines := _early_ends(result):
            print(*lines, sep="\n", end="\n\n")
        for name, value in result.items():
            if value is not None and name not in ("ended_early", "warnings"):  # both are printed already
                print(f"{name.replace('_', ' '):16} {_words(value)}")
    return 0
