"""The names that generated code uses, other than the methods of its PE."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from f2wse.emulator.machine import descriptors
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.rounding import FLUSHING_OPERATORS, flushing

TYPES: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "i16": np.int16,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
}

_WORD = memoryview(bytearray(8))


@dataclass(slots=True)
class Entry:
    """A task, a handler or an exported function. One that may wait for the fabric is a generator."""

    kind: str
    name: str
    at: str
    function: Callable[..., Any]
    codes: str  # a `struct` code for each parameter
    waits: bool


class Symbol(NamedTuple):
    at: str
    address: Callable[[], int]  # an exported pointer can change


class Entries(NamedTuple):
    tasks: dict[int, Entry]
    handlers: dict[tuple[str, int], Entry]
    functions: dict[str, Entry]
    symbols: dict[str, Symbol]


def cells(memory: memoryview, code: str) -> Any:
    """Memory as an array of one scalar type. Floats stay NumPy scalars; integers become Python's."""
    return np.frombuffer(memory, code) if code in "ef" else memory.cast(code)  # type: ignore[call-overload]


_CELLS = {code: cells(_WORD, code) for code in "efbBhHiIqQ"}


def out_of_bounds(index: int, extent: int, name: str) -> NoReturn:
    raise Fault(f"index {index} is outside '{name}', which has {extent} elements")


def overflow(value: int, type_name: str) -> NoReturn:
    raise Fault(f"integer overflow: {value} does not fit in '{type_name}'")


def unset(name: str) -> NoReturn:
    raise Fault(f"'{name}' is read before it is set")


def null_function(*_: object) -> NoReturn:
    raise Fault("call through a function pointer that was never set")


def quotient(left: int, right: int) -> int:
    if right == 0:
        raise Fault("integer division by zero")
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def remainder(left: int, right: int) -> int:
    return left % right if left >= 0 and right > 0 else left - right * quotient(left, right)


def truncate(value: Any, low: int, high: int, type_name: str) -> int:
    if not (math.isfinite(value) and low <= int(value) <= high):
        raise Fault(f"the float {value} does not fit in '{type_name}'")
    return int(value)


def reinterpret(value: Any, source: str, target: str) -> Any:
    _CELLS[source][0] = value
    return _CELLS[target][0]


def checked_range(start: int, stop: int, step: int) -> range:
    if step == 0:
        raise Fault("the step of @range is zero")
    return range(start, stop, step)


def _via_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rounds once, so that the result depends neither on the host's SIMD unit nor on the array's length."""
    return lambda x, *rest: function(np.float64(x), *map(np.float64, rest)).astype(x.dtype)


_MATH: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "max": np.maximum,
    "min": np.minimum,
    "sign": np.sign,
    "ceil": np.ceil,
    "floor": np.floor,
    "fscale": np.ldexp,
    "isNaN": np.isnan,
    "isInf": np.isinf,
    "isFinite": np.isfinite,
    "signbit": np.signbit,
    "sqrt": np.sqrt,
    "inv": np.reciprocal,
    "invsqrt": _via_double(lambda x: 1 / np.sqrt(x)),
    "sig": _via_double(lambda x: 1 / (1 + np.exp(-x))),
    "pow": _via_double(np.power),
    **{name: _via_double(getattr(np, name)) for name in ("exp", "log", "sin", "cos", "tanh")},
}


def namespace(flush: bool) -> dict[str, Any]:
    own = (Entry, Symbol, Entries, out_of_bounds, overflow, unset, null_function, quotient, remainder)
    others = (cells, truncate, reinterpret, checked_range, GeneratorType, struct.pack)
    arrays = (np.array, np.where, np.logical_and, np.logical_or, np.logical_not)
    return {
        **{name: value for name, value in vars(descriptors).items() if not name.startswith("_")},
        **{value.__name__: value for value in (*own, *others, *arrays)},
        **{f"math_{name}": flushing(f) if flush and name != "abs" else f for name, f in _MATH.items()},
        "flushing": FLUSHING_OPERATORS,
        **TYPES,
    }
