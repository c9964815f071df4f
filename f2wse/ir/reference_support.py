"""What every generated NumPy reference starts with: the text below this docstring is copied into it.

So it imports nothing of f2wse, and must run on the SDK container's Python and NumPy, which may be old.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from keyword import iskeyword
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

f32, f64, i32, boolean = np.float32, np.float64, np.int32, np.bool_


class Fault(Exception):
    """The region cannot go on. The text starts with `file:line: `."""


class Leave(Exception):
    """Leaves the loop with this label."""


@contextmanager
def labelled(label: str) -> Iterator[None]:
    try:
        yield
    except Leave as leave:
        if leave.args[0] != label:
            raise


def attribute(name: str) -> str:
    """IR names are lower case, so a capital keeps `lambda` apart from Python's and from all others."""
    return name.capitalize() if iskeyword(name) else name


def undefined(shape: Any, kind: Any) -> Any:
    """Values that show up in the results if anything uses them."""
    return np.full(shape, {f32: np.nan, f64: np.nan, i32: -(2**30) - 12345, boolean: True}[kind], kind)


def cycles() -> tuple[Any, Any]:
    """The time that has really passed, as a PE's counter would show it at 850 MHz."""
    count = time.perf_counter_ns() * 85 // 100
    return np.uint32(count % 2**32).astype(i32), i32(count // 2**32 % 2**16)


# Operators whose Fortran meaning is not NumPy's


def convert(value: Any, kind: Any) -> Any:
    return np.asarray(value).astype(kind)[()]


def divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def sign(a: Any, b: Any) -> Any:
    return np.where(b < 0, -abs(a), abs(a))[()]


def larger(a: Any, b: Any) -> Any:
    return np.where((b > a) | (a != a), b, a).astype(np.result_type(a, b))[()]


def smaller(a: Any, b: Any) -> Any:
    return np.where((b < a) | (a != a), b, a).astype(np.result_type(a, b))[()]


def in_double(function: Any, *arguments: Any) -> Any:
    """NumPy's own functions on f32 are less accurate, and differ from one processor to another."""
    return convert(function(*(convert(argument, f64) for argument in arguments)), arguments[0].dtype)


def power(base: Any, exponent: Any) -> Any:
    """By squaring, in gfortran's order."""
    kind = np.asarray(base).dtype.type
    result, square, left = kind(1), base, abs(np.asarray(exponent, np.int64))
    while left.any():
        result, square, left = np.where(left & 1, result * square, result), square * square, left >> 1
    inverse = kind(1) / result if kind in (f32, f64) else np.where(abs(base) == 1, result, i32(0))
    return convert(np.where(exponent < 0, inverse, result), kind)


# Out of range, the conversions give what gfortran's code does on x86-64.


def truncated(a: Any) -> Any:
    return convert(np.where(abs(a) < 2.0**31, a, -(2.0**31)), i32)


def ifloor(a: Any) -> Any:
    return truncated(a) - convert(~(convert(truncated(a), a.dtype) <= a), i32)


def iceil(a: Any) -> Any:
    return truncated(a) + convert(~(convert(truncated(a), a.dtype) >= a), i32)


def nint(a: Any) -> Any:
    wide = convert(np.where(abs(a) < 2.0**62, a, 0), f64)
    # Adding a whole half would round the number just below it up.
    return convert(convert(wide + np.copysign(0.49999999999999994, wide), np.int64), i32)


def fold(operator: str, total: Any, values: Any) -> Any:
    """A reduction, element by element as a Fortran loop does it. The first of two zeros wins."""
    items = np.append(total, values.flatten("F"))
    if operator == "add":
        return np.cumsum(items, dtype=items.dtype)[-1]
    best = (np.fmax if operator == "max" else np.fmin).reduce(items)
    return items[np.argmax(items == best)]


# Arrays


class At(NamedTuple):
    """A subscript that names one plane. A plain integer is an offset from the current point."""

    position: Any


class Scaled(NamedTuple):
    """A subscript of a grid with another spacing."""

    factor: Any
    offset: Any
    divisor: Any

    def positions(self, low: int, high: int) -> Any:
        if self.factor < 1 or self.divisor < 1:
            raise IndexError("a subscript is multiplied or divided by a number less than 1")
        return (int(self.factor) * np.arange(low, high + 1) + int(self.offset)) // int(self.divisor)


class Box:
    """The points of a statement: for each axis (low, high), or None. Values broadcast over it.

    A `guarded` statement has a condition, and may read past a field's end in an arm that is not taken.
    """

    def __init__(self, *spans: tuple[Any, Any] | None, guarded: bool = False) -> None:
        self.guarded = guarded
        self.spans = [(0, 0) if span is None else (int(span[0]), int(span[1])) for span in spans]
        self.shape = tuple(max(high - low + 1, 0) for low, high in self.spans)

    def __bool__(self) -> bool:
        return all(self.shape)

    def coordinate(self, axis: int) -> Any:
        low, high = self.spans[axis]
        shape = [-1 if other == axis else 1 for other in range(len(self.spans))]
        return np.arange(low, high + 1, dtype=i32).reshape(shape)

    def points(self, value: Any) -> Any:
        return np.broadcast_to(value, self.shape)


class Array:
    def __init__(self, name: str, data: Any, lows: list[int]) -> None:
        self.name, self.data, self.lows = name, data, lows

    def part(self, spans: list[tuple[int, int]]) -> Any:
        index = []
        for dimension, (first, last) in enumerate(spans):
            low = self.lows[dimension]
            high = low + self.data.shape[dimension] - 1
            if first < low or last > high:
                raise IndexError(
                    f"subscript {dimension + 1} of {self.name} is {first if first < low else last}, "
                    f"outside its bounds {low}:{high}"
                )
            index.append(slice(first - low, last - low + 1))
        return self.data[tuple(index)]


class Table(Array):
    def __getitem__(self, indices: Any) -> Any:
        return self.element(indices).flat[0]

    def __setitem__(self, indices: Any, value: Any) -> None:
        self.element(indices)[...] = value

    def element(self, indices: Any) -> Any:
        return self.part([(int(i), int(i)) for i in (indices if isinstance(indices, tuple) else (indices,))])


class Field(Array):
    """`u[box, 0, -1]` reads at an offset from each point of the box, and `u[box] = ...` stores."""

    def __init__(self, name: str, data: Any, lows: list[int], axes: tuple[int, ...]) -> None:
        super().__init__(name, data, lows)
        self.axes = axes

    def __getitem__(self, key: tuple[Any, ...]) -> Any:
        box, *subscripts = key
        spans, padding, picks = [], [], {}
        for dimension, subscript in enumerate(subscripts):
            if isinstance(subscript, At):
                first = last = int(subscript.position)
            elif isinstance(subscript, Scaled):
                positions = subscript.positions(*box.spans[self.axes[dimension]])
                first, last = int(positions[0]), int(positions[-1])
                picks[dimension] = positions - first
            else:
                first, last = (end + int(subscript) for end in box.spans[self.axes[dimension]])
            before, after = self.overhang(dimension, first, last) if box.guarded else (0, 0)
            spans.append((first + before, last - after))
            padding.append((before, after))
        values = self.padded(spans, padding) if any(map(any, padding)) else self.part(spans)
        for dimension, indices in picks.items():
            values = values.take(indices, dimension)
        return self.along_axes(values, box)

    def padded(self, spans: list[tuple[int, int]], padding: list[tuple[int, int]]) -> Any:
        inside = tuple(slice(pad[0], pad[0] + spans[d][1] - spans[d][0] + 1) for d, pad in enumerate(padding))
        values = undefined([inside[d].stop + pad[1] for d, pad in enumerate(padding)], self.data.dtype.type)
        if values[inside].size:
            values[inside] = self.part(spans)
        return values

    def __setitem__(self, box: Box, value: Any) -> None:
        # The copy lets every read see the values from before the statement.
        self.along_axes(self.part([box.spans[axis] for axis in self.axes]), box)[...] = np.array(value)

    def overhang(self, dimension: int, first: int, last: int) -> tuple[int, int]:
        """How many of these subscripts lie below the bounds, and how many above."""
        low, count = self.lows[dimension], last - first + 1
        high = low + self.data.shape[dimension] - 1
        return min(max(low - first, 0), count), min(max(last - high, 0), count)

    def along_axes(self, values: Any, box: Box) -> Any:
        """A view with one dimension for each axis of the box, in their order."""
        in_order = values.transpose(np.argsort(self.axes))
        return in_order[tuple(slice(None) if axis in self.axes else None for axis in range(len(box.spans)))]


class Temporary(Field):
    """A field without bounds: it grows to hold whatever is touched."""

    def __init__(self, name: str, kind: Any, axes: tuple[int, ...]) -> None:
        super().__init__(name, undefined([0] * len(axes), kind), [0] * len(axes), axes)

    def overhang(self, dimension: int, first: int, last: int) -> tuple[int, int]:
        return 0, 0

    def part(self, spans: list[tuple[int, int]]) -> Any:
        old = self.data
        held = [(low, low + old.shape[d] - 1) for d, low in enumerate(self.lows)] if old.size else spans
        # Growing by at least its length keeps a vertical sweep from copying it at every level.
        wanted = [
            (
                low if spans[d][0] >= low else spans[d][0] - old.shape[d],
                high if spans[d][1] <= high else spans[d][1] + old.shape[d],
            )
            for d, (low, high) in enumerate(held)
        ]
        if wanted != held or not old.size:
            self.data = undefined([high - low + 1 for low, high in wanted], old.dtype.type)
            self.lows = [low for low, _ in wanted]
            if old.size:
                super().part(held)[...] = old
        return super().part(spans)


def swap(first: Field, second: Field) -> None:
    first.data, second.data = second.data, first.data
    first.lows, second.lows = second.lows, first.lows


def choose(index: Any, *choices: Field) -> Field:
    if not 0 <= index < len(choices):
        raise IndexError(f"an index selects none of {', '.join(choice.name for choice in choices)}")
    return choices[int(index)]


class Device:
    """Put the sizes and inputs, then call run() until it gives 0, then get the outputs."""

    def __init__(self, keeps_fields: bool = False) -> None:
        """One that `keeps_fields` needs no inputs, like a wafer: a field then stays as it was."""
        self.keeps_fields = keeps_fields
        self.state = SimpleNamespace()
        self.inputs: dict[str, Any] = {}
        self.paused: Iterator[int] | None = None
        self.where = ""  # `file:line` of the statement under way

    def program(self, s: Any) -> Iterator[int]:
        """Yields the number of each call-out."""
        raise NotImplementedError

    def put(self, name: str, value: Any) -> None:
        if self.paused is None:
            self.inputs[name] = np.array(value)
            return
        held = getattr(self.state, attribute(name))
        if isinstance(held, Array):
            held.data[...] = value
        else:
            setattr(self.state, attribute(name), convert(value, held.dtype))

    def get(self, name: str) -> Any:
        held = getattr(self.state, attribute(name))
        return held.data.copy() if isinstance(held, Array) else held

    def run(self) -> int:
        """Starts or resumes. Gives 0 when finished, else the number of the call-out it has paused at."""
        running, self.paused = self.paused or self.program(self.state), None
        try:
            with np.errstate(all="ignore"):
                number = next(running, 0)
        except IndexError as error:
            raise self.fault(str(error)) from None
        finally:
            self.inputs = {}
        self.paused = running if number else None
        return number

    def fault(self, reason: str) -> Fault:
        return Fault(f"{self.where}: {reason}")

    def initial(self, name: str, kind: Any, intent: str, bounds: Any = ()) -> Any:
        shape = tuple(max(int(high) - int(low) + 1, 0) for low, high in bounds)
        if intent not in ("in", "inout"):
            return undefined(shape, kind)[()]
        if name not in self.inputs and self.keeps_fields:
            held = getattr(self.state, attribute(name), None)
            return held.data if isinstance(held, Field) else np.zeros(shape, kind)[()]
        if name not in self.inputs:
            raise ValueError(f"the input {name} was not put")
        if self.inputs[name].shape != shape:
            raise ValueError(f"{name} has the shape {self.inputs[name].shape}, not {shape}")
        return convert(self.inputs[name], kind)

    def size(self, name: str, default: int) -> Any:
        return i32(self.inputs.get(name, default))

    def table(self, name: str, kind: Any, intent: str, bounds: Any) -> Table:
        return Table(name, self.initial(name, kind, intent, bounds), [int(low) for low, _ in bounds])

    def field(self, name: str, kind: Any, intent: str, bounds: Any, axes: tuple[int, ...]) -> Field:
        return Field(name, self.initial(name, kind, intent, bounds), [int(low) for low, _ in bounds], axes)

    def do(self, counter: str, first: Any, last: Any, step: Any = 1) -> Iterator[None]:
        """Fortran's DO: unless it is left early, the counter ends one step past its last value."""
        first, last, step = int(first), int(last), int(step)
        if step == 0:
            raise self.fault("the loop's step is zero")
        trips = max((last - first + step) // step, 0)
        for trip in range(trips):
            setattr(self.state, attribute(counter), i32(first + trip * step))
            yield
        setattr(self.state, attribute(counter), convert(first + trips * step, i32))
