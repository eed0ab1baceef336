"""Draws a comparison: each schedule's speed at each size, and the course of tuning. Needs matplotlib."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .sizes import EXAMPLE, NAMES

Row = dict[str, Any]
_MOST_LABELLED = 30  # bars


def _plain(label: str) -> str:
    """Names come from files, and matplotlib would read dollars as mathematics."""
    return label.replace("$", r"\$")


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def _series(row: Row) -> str:
    recorded = f", as recorded on {row['recorded_on']}" if row["recorded_on"] else ""
    return _plain(row["schedule"] + recorded + (f" (stale: {row['stale']})" if row["stale"] else ""))


def _series_of_curve(curve: Row, here: str | None) -> str:
    """The same name as the bars from its log have."""
    is_recorded = curve["device"] != here or curve["stale"]
    return _series(curve | {"recorded_on": curve["device"] if is_recorded else None})


def _draw_speeds(axes: Any, rows: list[Row], colours: dict[str, str]) -> list[Patch]:
    """Bars, since equal lines would hide each other. Returns the legend's entries."""
    groups, legend = _distinct((row["size"], tuple(row["shape"])) for row in rows), {}
    members = [[row for row in rows if (row["size"], tuple(row["shape"])) == group] for group in groups]
    width = 0.8 / max(3, *map(len, members))
    for centre, group in enumerate(members):
        for place, row in enumerate(group):
            speed, name = row["gigabytes_per_second"], _series(row)
            style: Row = {"facecolor": colours.setdefault(name, f"C{len(colours)}"), "edgecolor": "white"}
            style |= {"hatch": "//" if row["recorded_on"] else None, "alpha": 0.5 if row["stale"] else 1}
            errors = [[abs(speed * row["seconds"] / seconds - speed)] for seconds in reversed(row["quartiles"])]
            bar = axes.bar(centre + (place - (len(group) - 1) / 2) * width, speed, width, yerr=errors, **style)
            if len(rows) <= _MOST_LABELLED:
                label = f"{row['speedup']:.2f}x" + ", noisy" * row["noisy"] + ", launches" * row["times_launches"]
                axes.bar_label(bar, [label], fontsize="x-small", padding=2, rotation=90 * (len(rows) > 9))
            legend[name] = Patch(label=name, **style)
    axes.set_xticks(range(len(groups)), [f"{size}\n{'x'.join(map(str, shape))}" for size, shape in groups])
    axes.margins(y=0.25)
    axes.set(ylabel="GB/s: median and quartiles", xlim=(-0.6, len(groups) - 0.4), ylim=(0, None))
    axes.set_title("Speed, and the speed-up over the default", fontsize="medium")
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)
    return list(legend.values())


def _draw_curves(axes: Any, curves: list[Row], colours: dict[str, str]) -> None:
    """The curves of one size. A later line is thinner, so that it leaves an equal one in sight."""
    for place, curve in enumerate(curves):
        colour, last = colours[curve["series"]], len(curve["trials"]) + 0.4 + place / 5
        timed = [(number, speedup) for number, speedup in enumerate(curve["trials"], 1) if speedup]
        axes.plot([n + place / 8 for n, _ in timed], [speedup for _, speedup in timed], ".", color=colour, alpha=0.5)
        steps = [0, curve["winning_trial"], last], [1, curve["speedup"], curve["speedup"]]
        axes.step(*steps, where="post", color=colour, linewidth=1.5 + 2 * (len(curves) - 1 - place))
        axes.errorbar(last, curve["speedup"], curve["spread"], fmt="D", color=colour, markersize=4, capsize=3)
    axes.margins(y=0.15)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.9), max(high, 1.1))  # or a percent of noise would fill the panel
    axes.set_ylabel(f"{curves[0]['size']}\n{', '.join(format(each['speedup'], '.2f') + 'x' for each in curves)}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.25)


def _draw_kernel(figure: Any, rows: list[Row], curves: list[Row], here: str | None) -> None:
    sizes = [size for size in (*NAMES, EXAMPLE) if any(curve["size"] == size for curve in curves)]
    grid, colours = figure.add_gridspec(len(sizes) or 1, 2 if sizes else 1), dict[str, str]()
    legend: list[Any] = _draw_speeds(figure.add_subplot(grid[:, 0]), rows, colours)
    curves = [curve | {"series": _series_of_curve(curve, here)} for curve in curves]
    for name in _distinct(curve["series"] for curve in curves if curve["series"] not in colours):
        legend.append(Line2D([], [], color=colours.setdefault(name, f"C{len(colours)}"), label=name))
    panels: list[Any] = []
    for place, size in enumerate(sizes):
        panels.append(figure.add_subplot(grid[place, 1], sharex=panels[0] if panels else None))
        _draw_curves(panels[-1], [curve for curve in curves if curve["size"] == size], colours)
        panels[-1].tick_params(labelbottom=size == sizes[-1])
    if panels:
        panels[0].set_title(
            "Speed-up in each trial (dots), and as fresh timings confirmed it (line)", fontsize="medium"
        )
        panels[-1].set_xlabel("trials")
    figure.suptitle(_plain(rows[0]["kernel"]), fontweight="bold")
    figure.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False, fontsize="small")


def draw(report: dict[str, Any], path: Path) -> None:
    """A row of panels for each kernel."""
    kernels = _distinct(row["kernel"] for row in report["results"])
    here = report["device"] and ", ".join(report["device"].values())
    figure = Figure(figsize=(12, 5 * len(kernels) + 0.4), layout="constrained")
    figure.suptitle(_plain(here or "as recorded"))
    for kernel, part in zip(kernels, figure.subfigures(len(kernels), squeeze=False).flat, strict=True):
        rows, curves = ([each for each in report[key] if each["kernel"] == kernel] for key in ("results", "curves"))
        _draw_kernel(part, rows, curves, here)
    figure.savefig(path, dpi=110)
