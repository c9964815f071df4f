"""CSL types and their layout in memory. Scalar types are unique objects, so `is` compares them."""

from __future__ import annotations

import functools
import math
import re
import struct
from dataclasses import dataclass, field
from typing import Any

MAX_INTEGER_BITS = 10_000  # CSL sets no limit on a comptime_int, but the host's memory does


class Type:
    @property
    def size(self) -> int | None:
        """Bytes in memory, or None for a type that exists only at comptime."""
        return None

    @property
    def alignment(self) -> int:
        return min(self.size or 1, 8)

    @property
    def comptime_only(self) -> bool:
        return self.size is None


@dataclass(frozen=True, eq=False)
class Named(Type):
    name: str
    bytes: int | None = None

    @property
    def size(self) -> int | None:
        return self.bytes

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Int(Named):
    bits: int = 0
    signed: bool = False
    low: int = 0
    high: int = 0

    def wrap(self, value: int) -> int:
        return (value - self.low) % (1 << self.bits) + self.low


@dataclass(frozen=True, eq=False)
class Float(Named):
    code: str = "f"  # of the struct module

    def round(self, value: float) -> float:
        try:
            rounded: float = struct.unpack(self.code, struct.pack(self.code, value))[0]
        except OverflowError:
            return math.copysign(math.inf, value)
        return rounded


@dataclass(frozen=True)
class Array(Type):
    shape: tuple[int, ...]
    element: Type

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int | None:
        return None if self.element.size is None else self.count * self.element.size

    @property
    def alignment(self) -> int:
        return self.element.alignment

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.shape))}]{self.element}"


@dataclass(frozen=True)
class Pointer(Type):
    target: Type
    many: bool = False
    const: bool = False

    @property
    def size(self) -> int | None:
        return 2

    def __str__(self) -> str:
        return f"{'[*]' if self.many else '*'}{'const ' if self.const else ''}{self.target}"


@dataclass(frozen=True)
class Signature(Type):
    parameters: tuple[Type, ...]
    result: Type
    is_task: bool = False

    def __str__(self) -> str:
        return f"{'task' if self.is_task else 'fn'}({', '.join(map(str, self.parameters))}) {self.result}"


@dataclass(frozen=True)
class Struct(Type):
    """A tuple has no names. A declared struct has its definition as `tag`; a literal's type has none."""

    names: tuple[str, ...]
    types: tuple[Type, ...]
    tag: object = None
    defaults: tuple[Any, ...] = field(default=(), compare=False)

    @functools.cached_property
    def offsets(self) -> tuple[int, ...]:
        """Of each field, and then of the end."""
        offsets = []
        end = 0
        for type_ in self.types:
            offsets.append(align_up(end, type_.alignment))
            end = offsets[-1] + size_of(type_)
        return (*offsets, align_up(end, self.alignment))

    @property
    def size(self) -> int | None:
        return None if any(type_.comptime_only for type_ in self.types) else self.offsets[-1]

    @property
    def alignment(self) -> int:
        return max((type_.alignment for type_ in self.types), default=1)

    def __str__(self) -> str:
        names = [f"{name}: " for name in self.names] or [""] * len(self.types)
        return f"struct {{{', '.join(f'{n}{t}' for n, t in zip(names, self.types, strict=True))}}}"


@dataclass(frozen=True)
class Enum(Type):
    base: Int
    names: tuple[str, ...]
    values: tuple[int, ...]
    tag: object

    @property
    def size(self) -> int | None:
        return self.base.size

    def __str__(self) -> str:
        return f"enum({self.base}) {{{', '.join(self.names)}}}"


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def size_of(type_: Type) -> int:
    size = type_.size
    assert size is not None, type_
    return size


@functools.cache
def integer(bits: int, signed: bool) -> Int:
    size = next((size for size in (1, 2, 4, 8) if bits <= 8 * size), None)
    low = -(1 << bits >> 1) if signed else 0
    return Int(f"{'i' if signed else 'u'}{bits}", size, bits, signed, low, low + (1 << bits) - 1)


I8, I16, I32 = (integer(bits, True) for bits in (8, 16, 32))
U8, U16, U32 = (integer(bits, False) for bits in (8, 16, 32))
F16, F32 = Float("f16", 2, "e"), Float("f32", 4, "f")
BOOL, VOID = Named("bool", 2), Named("void", 0)
TYPE, ANYTYPE, ANYOPAQUE = Named("type"), Named("anytype"), Named("anyopaque")
COMPTIME_INT, COMPTIME_FLOAT = Named("comptime_int"), Named("comptime_float")
STRING, MODULE = Named("comptime_string"), Named("imported_module")
COLOR, DIRECTION = Named("color", 2), Named("direction", 2)
INPUT_QUEUE, OUTPUT_QUEUE, UT_ID = Named("input_queue"), Named("output_queue"), Named("ut_id")
LOCAL_TASK, DATA_TASK = Named("local_task_id", 2), Named("data_task_id", 2)
CONTROL_TASK = Named("control_task_id", 2)
MEM1D, MEM4D = Named("mem1d_dsd", 8), Named("mem4d_dsd", 16)
FABIN, FABOUT = Named("fabin_dsd", 8), Named("fabout_dsd", 8)
DSR_DEST, DSR_SRC0, DSR_SRC1 = Named("dsr_dest", 2), Named("dsr_src0", 2), Named("dsr_src1", 2)
FIFO, RANGE, TENSOR_ACCESS = Named("fifo_dsd"), Named("range"), Named("tensor access")

MEMORY_DSDS = (MEM1D, MEM4D)
DSDS = (MEM1D, MEM4D, FABIN, FABOUT)
DSRS = (DSR_DEST, DSR_SRC0, DSR_SRC1)
VECTORS = (*DSDS, *DSRS, FIFO)

_PREDECLARED: dict[str, Type] = {
    type_.name: type_
    for type_ in (
        *(F16, F32, BOOL, VOID, TYPE, ANYTYPE, ANYOPAQUE, COMPTIME_INT, COMPTIME_FLOAT, STRING, MODULE),
        *(COLOR, DIRECTION, INPUT_QUEUE, OUTPUT_QUEUE, UT_ID, LOCAL_TASK, DATA_TASK, CONTROL_TASK),
        *DSDS,
        *DSRS,
    )
}
UNEMULATED_TYPES = ("bf16", "cb16", "circbuf_dsd", "dsr_fifo_dest", "dsr_fifo_src1", "xdsr", "sr")


@functools.cache
def predeclared(name: str) -> Type | None:
    if re.fullmatch(r"[iu]\d{1,4}", name):
        return integer(int(name[1:]), name[0] == "i")
    return _PREDECLARED.get(name)


def is_integer(type_: Type) -> bool:
    return type_ is COMPTIME_INT or isinstance(type_, Int)


def is_float(type_: Type) -> bool:
    return type_ is COMPTIME_FLOAT or isinstance(type_, Float)


def is_aggregate(type_: Type) -> bool:
    return isinstance(type_, Array | Struct)
