"""Runs a layout loop for many values of its variable at once.

A wafer has 750,000 PEs but few kinds of PE. So the loop variable becomes a `Varying`, which holds all its
values, and the body runs once. Where the values would lead different ways, the run is dropped and repeated
for each group that agrees. A body that could tell this from a plain loop is run as a plain loop instead.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from f2wse.csl.errors import CslError
from f2wse.csl.typed import Variable

if TYPE_CHECKING:
    from f2wse.csl.scopes import Unit

MIN_ITERATIONS = 8  # fewer are as quick one by one


class Sequential(Exception):
    """The iterations depend on each other, or their order shows."""


class _Split(Exception):
    def __init__(self, keys: Sequence[object]) -> None:
        self.keys = keys


def _elementwise(
    function: Callable[[Any, Any], Any], reflected: bool = False
) -> Callable[[Varying, Any], Any]:
    def method(self: Varying, other: Any) -> Any:
        others = other.values if isinstance(other, Varying) else [other] * len(self.values)
        results = list(
            map(function, others, self.values) if reflected else map(function, self.values, others)
        )
        if results.count(results[0]) == len(results):
            return results[0]
        if isinstance(results[0], bool):
            raise _Split(results)
        return Varying(results)

    return method


class Varying:
    """An integer with one value for each iteration. Any use other than arithmetic splits the run."""

    __slots__ = ("values",)

    def __init__(self, values: list[int]) -> None:
        self.values = values

    def _split(self, *_: object) -> NoReturn:
        raise _Split(self.values)

    def __neg__(self) -> Varying:
        return Varying([-value for value in self.values])

    def __invert__(self) -> Varying:
        return Varying([~value for value in self.values])


for _name in ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift"):
    setattr(Varying, f"__{_name}__", _elementwise(getattr(operator, f"__{_name}__")))
    setattr(Varying, f"__r{_name}__", _elementwise(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Varying, f"__{_name}__", _elementwise(getattr(operator, _name)))
for _name in ("index", "int", "float", "bool", "hash", "abs", "format", "str"):
    setattr(Varying, f"__{_name}__", Varying._split)


@dataclass
class Sweep:
    """One run of a loop body for a group of iterations."""

    size: int
    locals: set[Variable] = field(default_factory=set)
    effects: list[Callable[[], None]] = field(default_factory=list)  # held back until all groups are done

    def spread(self, value: int | Varying) -> list[int]:
        return value.values if isinstance(value, Varying) else [value] * self.size


def require_sequence(unit: Unit) -> None:
    if unit.sweep:
        raise Sequential


def run(unit: Unit, values: Sequence[int], body: Callable[[Any], None]) -> bool:
    """False if the loop has to run one iteration at a time; nothing has been changed then."""
    if unit.sweep or not unit.in_layout_block or len(values) < MIN_ITERATIONS:
        return False
    effects = []
    groups = [list(values)]
    try:
        while groups:
            group = groups.pop()
            unit.sweep = Sweep(len(group))
            try:
                body(Varying(group) if len(group) > 1 else group[0])
            except _Split as split:
                parts: dict[object, list[int]] = {}
                for key, value in zip(split.keys, group, strict=True):
                    parts.setdefault(key, []).append(value)
                if len(parts) == 1:
                    return False
                groups += reversed(parts.values())
            else:
                effects += unit.sweep.effects
    except (Sequential, CslError):  # the plain loop finds the first mistake
        return False
    finally:
        unit.sweep = None
    for effect in effects:
        effect()
    return True
