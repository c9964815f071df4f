"""What a PSy layer has passed. fortran/f2wse_invoke.f90 writes the table that this reads."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from f2wse.host.protocol import Array, Layout, Link
from f2wse.ir.nodes import Type
from f2wse.psyclone.invokes.meshes import Unsuitable

ON_BOTH, ON_DEVICE = 1, 2  # what the program is to assume of a block from now on
STATE = 6  # the column of the table in which the launcher says that
WIDTH = 15

_TYPES = {ord("f"): Type.REAL, ord("i"): Type.INT, ord("b"): Type.BOOL}


@dataclass(frozen=True, slots=True)
class Passed:
    """A scalar, or an array in one piece of the program's memory."""

    layout: Layout  # a scalar has its bits in place of an address
    lows: tuple[int, ...]
    block: int  # the start of the allocation in which it lies, or 0 if that cannot be watched
    is_whole: bool  # whether it fills that

    @property
    def scalar(self) -> Array:
        bits = np.array([self.layout.address], np.int64)
        return np.asarray(bits.view(self.layout.dtype)[0])

    @property
    def flat(self) -> Layout:
        own = self.layout
        return Layout(own.type, own.item_bytes, (math.prod(own.shape),), own.address, (own.item_bytes,))


def read_table(words: Array) -> Iterator[Passed | None]:
    """None stands for what is not allocated, or cannot be passed."""
    for kind, size, rank, address, block, is_whole, _, *rest in words.reshape(-1, WIDTH).tolist():
        shape, lows = tuple(rest[:rank]), tuple(rest[4 : 4 + rank])
        strides = tuple(size * math.prod(shape[:dim]) for dim in range(rank))
        layout = Layout(_TYPES.get(kind, Type.INT), size, shape, address, strides)
        yield Passed(layout, lows, block, bool(is_whole)) if kind else None


@dataclass(frozen=True, eq=False)
class Table:
    """The values of an array that the device never changes, such as a dofmap."""

    values: Array

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Equal for equal values."""
        return self.values.shape, hashlib.sha256(self.values.tobytes()).digest()


class Tables:
    """Reads each from the program only once, for as long as that leaves it alone."""

    def __init__(self, link: Link, is_stale: Callable[[int], bool]) -> None:
        """`is_stale` tells whether only the device has the values of a block."""
        self.link, self.is_stale = link, is_stale
        self.known: dict[int, dict[Layout, Table]] = {}  # by block

    def read(self, passed: Passed) -> Table:
        if not passed.layout.shape:
            return Table(passed.scalar)
        if self.is_stale(passed.block):
            raise Unsuitable("a kernel takes the data of a field as a table")
        own: dict[Layout, Table] = self.known.setdefault(passed.block, {}) if passed.block else {}
        if passed.layout not in own:
            own[passed.layout] = Table(self.link.peek(passed.layout))
        return own[passed.layout]
