"""Geometric means and minima of the leads, over groups of like cases."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..abi.kernels import Kernel
from .timing import COPY, OWN, SERIAL, Measurement


class Group(NamedTuple):
    family: str
    mode: str
    dtype: str
    shape: str
    distribution: str
    layout: str


def family_of(kernel: Kernel) -> str:
    if kernel.signature.core_axes:
        return "triangle"
    if kernel.takes_order:
        return "any order"
    return "Bessel" if "Bessel" in kernel.operator.summary else "elementary"


def group_of(measurement: Measurement) -> Group:
    kernel, shape, distribution, layout = measurement.case
    return Group(family_of(kernel), kernel.mode, kernel.dtype, "x".join(map(str, shape)), distribution, layout)


def grouped(measurements: Sequence[Measurement]) -> dict[Group, list[Measurement]]:
    groups = defaultdict(list)
    for measurement in measurements:
        groups[group_of(measurement)].append(measurement)
    return groups


def _spread(ratios: dict[str, float | None], worst: Any = min) -> dict[str, Any] | None:
    known = {op: ratio for op, ratio in ratios.items() if ratio is not None}
    if not known:
        return None
    op = worst(known, key=known.get)
    return {"count": len(known), "mean": statistics.geometric_mean(known.values()), "worst": known[op], "worst_op": op}


def summarise(measurements: Sequence[Measurement]) -> list[dict[str, Any]]:
    """For each group: the lead over the fastest peer, SciPy, a copy and one thread; and backward over forward time."""
    own_seconds = {measurement.case: measurement.seconds[OWN] for measurement in measurements}

    def over_forward(measurement: Measurement) -> float | None:
        case = measurement.case
        forward = own_seconds.get(case._replace(kernel=case.kernel._replace(mode="value")))
        return own_seconds[case] / forward if forward and case.kernel.mode != "value" else None

    summaries = []
    for group, members in grouped(measurements).items():
        by_op = {member.case.kernel.op: member for member in members}
        ratios = {"lead": _spread({op: member.lead for op, member in by_op.items()})}
        for key, name in {"over_scipy": "SciPy", "over_copy": COPY, "over_one_thread": SERIAL}.items():
            ratios[key] = _spread({op: member.lead_over(name) for op, member in by_op.items()})
        ratios["time_over_forward"] = _spread({op: over_forward(member) for op, member in by_op.items()}, max)
        summaries.append(group._asdict() | ratios)
    return summaries
