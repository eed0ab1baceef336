"""Drawing the measurements. Needs matplotlib."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .summary import group_of
from .timing import COPY, OWN, SERIAL, Measurement

_COLOURS = {
    OWN: "#d55e00",
    SERIAL: "#f0b48a",
    COPY: "#999999",
    "NumPy": "#56b4e9",
    "SciPy": "#0072b2",
    "PyTorch": "#cc79a7",
    "JAX": "#009e73",
    "CuPy": "#e69f00",
}


def _nanoseconds(measurement: Measurement, name: str) -> float:
    return measurement.seconds.get(name, math.nan) * 1e9 / math.prod(measurement.case.shape)


def _draw_operators(axes: Any, members: Sequence[Measurement], names: Sequence[str]) -> None:
    """Dots and not bars, because a bar's length means nothing on a logarithmic scale."""
    places = range(len(members))
    for name in names:
        marker, size = ("_", 14) if name == COPY else ("o", 8 if name == OWN else 6)
        times = [_nanoseconds(member, name) for member in members]
        axes.plot(places, times, marker, markersize=size, color=_COLOURS[name], label=name)
    leads = [f"\n{member.lead:.1f}x" if member.lead else "" for member in members]
    axes.set_xticks(places, [member.case.kernel.op + lead for member, lead in zip(members, leads, strict=True)])
    axes.set_xlim(-0.5, len(members) - 0.5)
    axes.set_xlabel("operator, and lead over the fastest peer")


def _draw_sizes(axes: Any, members: Sequence[Measurement], names: Sequence[str]) -> None:
    members = sorted(members, key=lambda member: math.prod(member.case.shape))
    sizes = [math.prod(member.case.shape) for member in members]
    for name in names:
        axes.plot(sizes, [_nanoseconds(member, name) for member in members], ".-", color=_COLOURS[name], label=name)
    axes.set(xscale="log", xlabel="elements")


def draw(measurements: Sequence[Measurement], title: str, path: Path) -> None:
    """A panel for each kind of input. With three sizes or more, a panel for each operator, against size."""
    sweeps = len({math.prod(m.case.shape) for m in measurements if group_of(m).family != "triangle"}) >= 3
    panels = defaultdict(list)
    for measurement in measurements:
        group = group_of(measurement)
        fixed = measurement.case.kernel.op if sweeps else f"{group.shape} elements"
        words = [group.dtype, group.mode, fixed, group.distribution, group.layout]
        panels[", ".join(word for word in words if word not in ("value", "contiguous"))].append(measurement)

    columns = min(len(panels), 1 + math.isqrt(len(panels) // 3))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(9 * columns, 3.2 * rows + 0.6), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    for index, (heading, members) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, yscale="log", title=heading, ylabel="ns per element")
        names = [name for name in _COLOURS if any(name in member.seconds for member in members)]
        (_draw_sizes if sweeps else _draw_operators)(axes, members, names)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=110)
