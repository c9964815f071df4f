"""Values between the host's kinds and the device's 32 bits, and where they lie in the host's memory."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from f2wse.host.protocol import Array, Layout
from f2wse.ir.nodes import Type

DEVICE_TYPES: dict[Type, Any] = {
    Type.REAL: np.float32,
    Type.DOUBLE: np.float64,
    Type.INT: np.int32,
    Type.BOOL: np.bool_,
}

_OVERLAP_EFFORT = 1_000_000  # candidate solutions; sections of one array need far fewer


def narrowed(value: Array, kind: Type) -> Array:
    with np.errstate(all="ignore"):
        return value.astype(DEVICE_TYPES[kind])


def widened(value: Array, layout: Layout, current: Array | None) -> Array:
    """In the host's kind. Where `value` is just `current` narrowed, an integer(8) keeps all its digits."""
    with np.errstate(all="ignore"):
        wide = value.astype(layout.dtype)
    if current is None or not layout.is_long:
        return wide
    return np.where(narrowed(current, Type.INT) == value, current, wide)


def overlap(first: Layout, second: Layout) -> bool:
    """Whether they share a byte. Interleaved sections do not."""
    if 0 in (*first.shape, *second.shape, first.address, second.address):
        return False
    try:
        return bool(np.shares_memory(_phantom(first), _phantom(second), max_work=_OVERLAP_EFFORT))  # type: ignore[call-overload,unused-ignore,arg-type]
    except np.exceptions.TooHardError:
        return True


def _phantom(layout: Layout) -> Array:
    """An array at an address of another process: good for geometry, and never to be read."""
    interface = {
        "version": 3,
        "typestr": layout.dtype.str,
        "shape": layout.shape,
        "strides": layout.strides,
        "data": (layout.address, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
