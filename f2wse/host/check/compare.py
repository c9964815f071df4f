"""Measures a difference, and finds its cause."""

from collections.abc import Sequence

import numpy as np

from f2wse.folder.findings import Cause
from f2wse.host.protocol import Array

_MARGIN = 8  # how many times farther than the witnesses rounding may take a result


def gaps(first: Array, second: Array) -> Array:
    """For each element. Equal infinities and two NaNs agree; one alone is infinitely far off."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, apart)


def gap(first: Array, second: Array) -> float:
    return float(gaps(first, second).max(initial=0.0))


def magnitude(value: Array) -> float:
    sizes = np.abs(np.asarray(value, np.float64))
    return float(sizes.max(initial=0.0, where=np.isfinite(sizes)))


def relative(distance: float, scale: float) -> float:
    return distance and (distance / scale if scale else float("inf"))


def cause_of(original: Array, device: Array, exact: Array, rounded: Sequence[Array], epsilon: float) -> Cause:
    """A side that is farther from the exact evaluation than rounding can explain is at fault."""
    floor = epsilon * magnitude(exact) if exact.dtype.kind == "f" else 0.0
    noise = _MARGIN * max([floor, *(gap(value, exact) for value in rounded)])
    if gap(original, exact) > noise:
        return "front-end"
    return "device" if gap(device, exact) > noise else "precision"
