"""The launcher's end of the pipes from the Fortran program. runtime/fortran/f2wse_link.f90 is the other."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from f2wse.host.errors import RunError
from f2wse.ir.nodes import Type

VERSION = 2
STOP = -3  # the reply that ends the program
REPORTED = 70  # the exit status which tells the program that the cause has been printed

_PEEK = -5  # the reply that asks for part of its memory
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


@dataclass(frozen=True, slots=True)
class Layout:
    """A scalar or an array section in the program's memory."""

    type: Type
    item_bytes: int
    shape: tuple[int, ...]
    address: int
    strides: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        """Logicals travel as integers."""
        return np.dtype(f"{'f' if self.type is Type.REAL else 'i'}{self.item_bytes}")


@dataclass(frozen=True, slots=True)
class Request:
    action: Action
    text: str
    layout: Layout | None  # for PUT, GET and ADDRESS
    value: Array | None  # for PUT, and for a GET into eight bytes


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
            raise RunError("stale-program", "the program is from another version of f2wse; translate again")
        action, text = Action(code), self._read(length).decode(errors="replace")
        if action not in (Action.PUT, Action.GET, Action.ADDRESS):
            return Request(action, text, None, None)
        layout = Layout(_TYPES[kind], item_bytes, tuple(rest[:rank]), address, tuple(rest[4 : 4 + rank]))
        if action is Action.ADDRESS or (action is Action.GET and item_bytes != 8):
            return Request(action, text, layout, None)
        return Request(action, text, layout, self._read_array(layout))

    def peek(self, layout: Layout) -> Array:
        """While the program waits in a hook for the reply."""
        unused = 4 - len(layout.shape)
        place = (0, layout.item_bytes, len(layout.shape), layout.address)
        self.reply(
            _PEEK, np.array([*place, *layout.shape, *[1] * unused, *layout.strides, *[0] * unused], np.int64)
        )
        return self._read_array(layout)

    def reply(self, number: int, value: Array | None = None) -> None:
        self.replies.write(struct.pack("=q", number))
        if value is not None:
            self.replies.write(value.tobytes(order="F"))
        self.replies.flush()

    def _read_array(self, layout: Layout) -> Array:
        data = self._read(layout.item_bytes * math.prod(layout.shape))
        return np.frombuffer(data, layout.dtype).reshape(layout.shape, order="F")

    def _read(self, count: int) -> bytes:
        data = self.requests.read(count)
        if len(data) < count:
            raise EOFError
        return data
