"""Draws a comparison: speed against size, and the tuning curve. Needs matplotlib."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_STYLES = ("-", "--", ":", "-.")


def _plain(label: str) -> str:
    """Names come from files, and matplotlib would read dollars as mathematics."""
    return label.replace("$", r"\$")


def _draw_speeds(axes: Any, rows: list[dict[str, Any]]) -> None:
    lines = defaultdict(list)
    for row in rows:
        lines[row["schedule"], row["recorded_on"]].append(row)
    for (name, device), members in lines.items():
        narrow = [row for row in members if row["size"] == "narrow"]
        points = sorted((math.prod(row["shape"]), row["gigabytes_per_second"]) for row in members if row not in narrow)
        label = f"{name}, as recorded on {device}" if device else name
        (line,) = axes.plot(*np.reshape(points, (-1, 2)).T, "o--" if device else "o-", label=_plain(label))
        for row in narrow:
            axes.plot(math.prod(row["shape"]), row["gigabytes_per_second"], "x", color=line.get_color())
    crosses = " (x: narrow matrices)" * any(row["size"] == "narrow" for row in rows)
    axes.set(xscale="log", xlabel=f"elements{crosses}", ylabel="GB/s", ylim=(0, None))


def _draw_curves(axes: Any, curves: list[dict[str, Any]]) -> None:
    for place, curve in enumerate(curves):
        for (size, speedups), style in zip(curve["speedups"].items(), _STYLES, strict=False):
            best = np.maximum.accumulate([1, *(speedup or 0 for speedup in speedups)])
            label = _plain(f"{curve['schedule']}, {size}")
            axes.step(range(len(best)), best, where="post", linestyle=style, color=f"C{place}", label=label)
    if not curves:
        axes.text(0.5, 0.5, "not tuned on this device", ha="center", transform=axes.transAxes)
    axes.set(xlabel="trials", ylabel="best speed-up over the default")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def draw(report: dict[str, Any], path: Path) -> None:
    """A row of two panels for each kernel."""
    kernels = list(dict.fromkeys(row["kernel"] for row in report["results"]))
    figure = Figure(figsize=(12, 3.6 * len(kernels) + 0.4), layout="constrained")
    figure.suptitle(_plain(", ".join(report["device"].values())) if report["device"] else "as recorded")
    for kernel, panels in zip(kernels, figure.subplots(len(kernels), 2, squeeze=False), strict=True):
        _draw_speeds(panels[0], [row for row in report["results"] if row["kernel"] == kernel])
        _draw_curves(panels[1], [curve for curve in report["curves"] if curve["kernel"] == kernel])
        for axes in panels:
            axes.set_title(kernel)
            axes.grid(alpha=0.25)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)
