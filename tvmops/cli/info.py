"""Show the device, the module chosen for it and why, and where each schedule came from.

The exit status is 1 if one of the kernels asked about has no usable module.
"""

import argparse
from collections import defaultdict
from typing import Any

from .. import __version__
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..runtime.report import report
from ..tooling.output import print_json, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The shared options are all that it takes."""


def run(args: argparse.Namespace) -> int:
    kernels = catalogue(args.ops, args.dtypes)
    facts = {"version": __version__, **report(args.target, kernels)}
    if args.json:
        print_json(facts)
    else:
        print(_summary(facts))
        if rows := _schedule_rows(facts, kernels):
            print("\n" + table(rows, ["operators", "modes", "types", "module", "schedule"]))
    if facts["error"]:
        raise TvmopsError(facts["error"])
    return 0


def _summary(facts: dict[str, Any]) -> str:
    hardware = "; ".join(facts["hardware"]) or "no NVIDIA driver or GPU found"
    lines = [("tvmops", f"{facts['version']}, with apache-tvm-ffi {facts['ffi_version']} on {facts['machine']}")]
    lines.append(("device", hardware + (f"; threads: {facts['threads']}" if facts["device"] == "cpu" else "")))
    if facts["tuning_device"]:
        lines.append(("tuned as", facts["tuning_device"]))
    lines.append(("home", facts["home"] or "none; set TVMOPS_HOME to build, tune or jit"))
    for module in facts["modules"]:
        target = " ".join([module["target"], *module["architectures"]])
        lines.append(("module", f"{target}, {module['origin']}, {module['kernels']} kernels, in {module['folder']}"))
        lines.append(("  because", module["reason"]))
    for passed in facts["passed_over"]:
        lines.append(("passed over", f"{passed['folder'] or passed['target']}: {passed['reason']}"))
    return "\n".join(f"{label:12} {text}" for label, text in lines)


def _origin(schedule: dict[str, Any]) -> str:
    detail = schedule.get("reason") or f"{schedule.get('trials')} trials"
    return f"{schedule.get('origin')} ({detail})"


def _schedule_rows(facts: dict[str, Any], kernels: list[Kernel]) -> list[list[str]]:
    """A row for each set of kernels with one source, merged over types, then modes, then operators."""
    rows = []
    for kernel in kernels:
        entry = facts["kernels"][kernel.name]
        source = [f"{entry['target']}, {entry['module']}", _origin(entry["schedule"])] if entry else ["none", ""]
        rows.append([*kernel, *source])
    for column in (2, 1, 0):
        merged = defaultdict(list)
        for row in rows:
            merged[(*row[:column], *row[column + 1 :])].append(row[column])
        rows = [[*rest[:column], " ".join(names), *rest[column:]] for rest, names in merged.items()]
    return rows
