"""Holds a random program's output against gfortran's. The first word of a line says what it holds."""

import math
from collections.abc import Mapping


def difference(expected: str, actual: str, scales: Mapping[str, float], tolerance: float) -> str | None:
    """The first that rounding does not explain.

    NaN and infinities must stand in the same places. A line without a scale must be the same text, so there
    the sign of each zero counts too.
    """
    want, got = ([line.split() for line in text.splitlines()] for text in (expected, actual))
    if [(row[:1], len(row)) for row in want] != [(row[:1], len(row)) for row in got]:
        return "the output has another shape"
    for (name, *own), (_, *other) in zip(want, got, strict=True):
        for position, (a, b) in enumerate(zip(own, other, strict=True), 1):
            if a != b and not (name in scales and _is_close(float(a), float(b), tolerance * scales[name])):
                return f"element {position} of {name} is {b}, where gfortran has {a}"
    return None


def _is_close(a: float, b: float, limit: float) -> bool:
    return math.isfinite(a) and math.isfinite(b) and abs(a - b) <= limit
