"""Reads the versions of other packages, without the time that `packaging` takes to import."""

import re


def release(version: str) -> tuple[int, ...]:
    """Its first three numbers: (2, 10, 0) for 2.10.0a0+cpu."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])
