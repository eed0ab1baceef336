"""`python -m tvmops.api.reference` writes the two files that list the operators. Run it after changing the registry."""

import math
import textwrap
from pathlib import Path

from ..abi.digests import PACKAGE
from ..abi.kernels import dtypes_of
from ..ops import OPERATORS
from ..ops.signature import Overload, Signature
from ..ops.spec import Spec
from ..scalar.formats import COMPLEX, FLOATS
from .docstrings import parameters_of

_NOTICE = "Written by `python -m tvmops.api.reference` from the registry in tvmops/ops. Do not edit."
_INTRODUCTION = """\
Arrays broadcast together, and promote as in a product. A Python number takes the precision of the arrays beside it.
Integers and booleans that an operator does not keep become the default float type. An order that is outside its range
raises `ValueError` if it is a Python number, and gives NaN in an array. NaN gives NaN, in derivatives too.

Each table has a row for each precompiled kernel, with its largest error. `grad` and `grad2` are the first and second
derivatives in the last array, `grad_order` is that in the order, and `grad_imag` that in the imaginary part. `vjp` is
dy times `grad`. Other derivatives are compiled at their first use."""


def files() -> dict[Path, str]:
    """What each should hold."""
    return {PACKAGE / "api" / "public.pyi": stub(), PACKAGE.parent / "docs" / "reference" / "operators.md": page()}


def stub() -> str:
    lines = [f"# {_NOTICE}", "# fmt: off", "# ruff: noqa", "from typing import Any, SupportsIndex", ""]
    for name, operator in sorted(OPERATORS.items()):
        count = len(operator.signature.results)
        returns = "Any" if count == 1 else f"tuple[{', '.join(['Any'] * count)}]"
        text = textwrap.fill(" ".join([operator.summary, *_facts(name)]), 110, subsequent_indent="    ")
        lines += [f"def {name}({', '.join(map(_annotated, parameters_of(name, 'value')))}) -> {returns}:"]
        lines += [f'    """{text}"""']
    return "\n".join(lines) + "\n"


def _annotated(parameter: str) -> str:
    name, _, default = parameter.partition("=")
    kind = {"0": "SupportsIndex", "False": "bool"}.get(default, "Any")
    return name if name == "*" else f"{name}: {kind}" + f" = {default}" * bool(default)


def _facts(name: str) -> list[str]:
    signature = OPERATORS[name].signature
    facts = [f"The order is {signature.orders}."] * bool(signature.orders)
    if len(signature.results) > 1:
        facts += [f"It returns ({', '.join(result.name for result in signature.results)})."]
    facts += [f"The result is always {kind}." for kind in {result.kind for result in signature.results} - {"like"}]
    return [*facts, f"Types kept: {', '.join(signature.dtypes)}."]


def page() -> str:
    lines = ["# Operators", "", f"<!-- {_NOTICE} -->", "", _INTRODUCTION, ""]
    lines += [textwrap.fill(" ".join(f"[`{name}`](#{name})" for name in sorted(OPERATORS)), 120)]
    for name, operator in sorted(OPERATORS.items()):
        signature = operator.signature
        call = f"`{name}({', '.join(parameters_of(name, 'value'))})`"
        text = " ".join([operator.summary, *_facts(name), *_domain(signature)])
        lines += ["", f"## {name}", "", call, "", textwrap.fill(text, 120)]
        for overload, dtypes in ((signature.real, FLOATS), (signature.complex, COMPLEX)):
            lines += _kernels(name, overload, dtypes) if overload else []
    return "\n".join(lines) + "\n"


def _domain(signature: Signature) -> list[str]:
    spec, x = signature.real.spec, signature.arrays[-1].name
    if spec and (entry := spec.one_variable):
        negative = {"even": "It is even.", "odd": "It is odd.", "undefined": f"It is NaN for {x} < 0."}
        lowest = f"It is NaN for {x} < {entry.lowest:g}." if math.isfinite(entry.lowest) else ""
        value, slope, limit = (f"{y:g}".replace("nan", "NaN") for y in (*entry.at_zero[:2], entry.at_infinity[0]))
        limits = f"At 0 it is {value}, and its derivative {slope}. At infinity it is {limit}."
        return [*filter(None, [negative.get(entry.symmetry, lowest)]), limits]
    if spec and any(map(math.isfinite, spec.domain)):
        return [f"The bounds hold for {x} from {spec.domain[0]:g} to {spec.domain[1]:g}."]
    return []


def _kernels(name: str, overload: Overload, dtypes: tuple[str, ...]) -> list[str]:
    """A table of the modes and their bounds, and then what its units mean."""
    modes = OPERATORS[name].signature.modes(dtypes[-1])
    if (spec := overload.spec) is None:
        return ["", f"Precompiled: {', '.join(modes)}."]
    rows, notes = [["", *dtypes], ["---"] * (1 + len(dtypes))], dict[str, None]()
    for mode, multi_index in modes.items():
        if mode != "vjp":
            kept, times = dtypes_of(name, mode), sum(multi_index)
            label = "grad, vjp" if mode == "grad" and "vjp" in modes else mode
            rows.append([label, *(_bound(spec, dtype, times) if dtype in kept else "" for dtype in dtypes)])
            notes |= dict.fromkeys(line for line in spec.notes(dtypes, times)[1:] if not line.startswith(" "))
    table = [f"| {' | '.join(row)} |" for row in rows]
    return ["", *table, *(["", textwrap.fill(" ".join(notes), 120)] if notes else [])]


def _bound(spec: Spec, dtype: str, times: int) -> str:
    bound = spec.bound(dtype, times)
    return f"{bound.ulps:g}{' local' * bound.local} {spec.unit(dtype, times)}"


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
