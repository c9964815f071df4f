"""The launcher's end of the pipes from the Fortran program. runtime/fortran/f2wse_link.f90 is the other."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from f2wse.codes import Code
from f2wse.folder.errors import RunError
from f2wse.ir.nodes import Type

VERSION = 3

# Replies. From 0 up they say yes, or give the number of a call-out.
ON_HOST = -1  # to a run: the original loop is to run
FOLLOWING = -2  # to a run: likewise, and its hooks are to show `f2wse check` what it does
REWINDING = -3  # to a run: likewise, once the program has taken back the first values of its variables
NOT_NOW = -1  # to a hook
UNHOOKED = -4  # to a hook: no more of them are wanted
_PEEK, _POKE = -5, -6  # the launcher reads or writes the program's memory, and then replies again
STOP = -7  # ends the program

_HEADER = struct.Struct("=15q")
_TYPES = {ord("f"): Type.REAL, ord("i"): Type.INT, ord("b"): Type.BOOL}

Array = NDArray[Any]


class Action(IntEnum):
    OPEN = 1
    PUT = 2
    GET = 3
    RUN = 4
    DECLINE = 5
    CLOSE = 6
    QUIT = 7
    MEET = 8
    RESUME = 9
    STEP = 10
    LOCATE = 11
    ADDRESS = 12
    ENTER = 13
    LEAVE = 14
    SKIP = 15


@dataclass(frozen=True, slots=True)
class Layout:
    """A scalar or an array section in the program's memory."""

    type: Type
    item_bytes: int
    shape: tuple[int, ...]
    address: int  # 0 if it has none of its own
    strides: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        """Logicals travel as integers."""
        return np.dtype(f"{'f' if self.type is Type.REAL else 'i'}{self.item_bytes}")

    @property
    def is_long(self) -> bool:
        """Whether it is an integer(8), of which the device holds only half."""
        return self.type is Type.INT and self.item_bytes == 8


@dataclass(frozen=True, slots=True)
class Request:
    action: Action
    text: str
    layout: Layout | None  # for PUT, GET and ADDRESS
    value: Array | None  # for PUT


class Link:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self.requests = requests
        self.replies = replies

    def receive(self) -> Request:
        """Raises EOFError if the program has died."""
        version, code, length, kind, item_bytes, rank, address, *rest = _HEADER.unpack(
            self._read(_HEADER.size)
        )
        if version != VERSION:
            reason = "the program is from another version of f2wse; translate again, and build it anew"
            raise RunError(Code.STALE_PROGRAM, reason)
        action, text = Action(code), self._read(length).decode(errors="replace")
        if action not in (Action.PUT, Action.GET, Action.ADDRESS):
            return Request(action, text, None, None)
        if text.startswith("~"):  # the compiler's temporary copy
            text, address = text[1:], 0
        layout = Layout(_TYPES[kind], item_bytes, tuple(rest[:rank]), address, tuple(rest[4 : 4 + rank]))
        return Request(action, text, layout, self._read_array(layout) if action is Action.PUT else None)

    def reply(self, number: int, *parts: Array) -> None:
        self.replies.write(struct.pack("=q", number))
        for part in parts:
            self.replies.write(part.tobytes(order="F"))
        self.replies.flush()

    def peek(self, layout: Layout) -> Array:
        """While the program waits for a reply."""
        self.reply(_PEEK, _place(layout))
        return self._read_array(layout)

    def poke(self, layout: Layout, value: Array) -> None:
        """While the program waits for a reply."""
        assert (value.shape, value.dtype) == (layout.shape, layout.dtype)
        self.reply(_POKE, _place(layout), value)

    def _read_array(self, layout: Layout) -> Array:
        data = self._read(layout.item_bytes * math.prod(layout.shape))
        return np.frombuffer(data, layout.dtype).reshape(layout.shape, order="F")

    def _read(self, count: int) -> bytes:
        data = self.requests.read(count)
        if len(data) < count:
            raise EOFError
        return data


def _place(layout: Layout) -> Array:
    unused = 4 - len(layout.shape)
    head = (0, layout.item_bytes, len(layout.shape), layout.address)
    return np.array([*head, *layout.shape, *[1] * unused, *layout.strides, *[0] * unused], np.int64)
