"""The checked form of run-time code: every node has a type, and all comptime work is done.

The value of a `Const` is plain immutable data: a number or bool; a `Type`; a string; a tuple of such values
for an array (flattened) or a struct; an int for an enum or an id; an `Address`; a `Function` or `Module`; or,
for a DSD, the `Intrinsic` that builds it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, dataclass_transform

from f2wse.csl import types as t
from f2wse.csl.errors import Position


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    type: t.Type
    at: Position
    mutable: bool
    value: Any = None  # the current value if `known`, else the initial value of a global, if it has one
    known: bool = False  # a constant or a comptime variable
    is_global: bool = False
    align: int = 0
    starts_unset: bool = False  # a local declared with no value


class Address(NamedTuple):
    """A variable or a part of one. Each step of the path is a flat array index or a field number."""

    variable: Variable
    path: tuple[int, ...] = ()

    def offset(self) -> int:
        offset, type_ = 0, self.variable.type
        for step in self.path:
            if isinstance(type_, t.Array):
                offset, type_ = offset + step * t.size_of(type_.element), type_.element
            else:
                assert isinstance(type_, t.Struct)
                offset, type_ = offset + type_.offsets[step], type_.types[step]
        return offset


@dataclass(eq=False)
class Routine:
    """A function or task, specialised for its comptime arguments."""

    name: str
    at: Position
    parameters: tuple[Variable, ...]
    result: t.Type
    body: list[Statement] = field(default_factory=list)


@dataclass_transform(frozen_default=True)
class Node:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False)(cls)


class Expr(Node):
    type: t.Type


class Const(Expr):
    value: Any


class Place(Expr):
    """Something that has an address. Used as a value, it is read."""


class Var(Place):
    variable: Variable


class Element(Place):
    array: Place
    indices: tuple[Expr, ...]


class Field(Place):
    struct: Place
    number: int


class Target(Place):
    """`pointer.*`, or `pointer[index]`."""

    pointer: Expr
    index: Expr | None = None


class Spill(Place):
    """Stores a value in a temporary, so that it has an address or can be used twice."""

    variable: Variable
    value: Expr


class AddressOf(Expr):
    place: Place


class Unary(Expr):
    op: str
    operand: Expr


class Binary(Expr):
    op: str
    left: Expr
    right: Expr


class Convert(Expr):
    operand: Expr
    bitwise: bool = False


class Select(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


class Aggregate(Expr):
    items: tuple[Expr, ...]


class Call(Expr):
    routine: Routine
    arguments: tuple[Expr, ...]


class IndirectCall(Expr):
    pointer: Expr
    arguments: tuple[Expr, ...]


class Intrinsic(Expr):
    """A service of the machine or of a library, by name."""

    name: str
    arguments: tuple[Expr, ...]


class Options(Node):
    """The settings of a DSD operation or of a DSR. An action is `activate` or `unblock` with a task id."""

    is_async: bool = False
    action: str | None = None
    task: Expr | None = None
    microthread: int | None = None
    index: Expr | None = None
    on_control: str | None = None
    control_task: Expr | None = None
    save_address: bool = False


class Operation(Expr):
    """A DSD builtin. The destination is the first operand."""

    name: str
    operands: tuple[Expr, ...]
    options: Options
    at: Position


class LoadRegister(Expr):
    register: Expr
    descriptor: Expr
    options: Options


class Map(Expr):
    routine: Routine
    inputs: tuple[Expr, ...]
    output: Expr | None
    at: Position


class Statement(Node):
    at: Position


class Assign(Statement):
    place: Place
    value: Expr | None  # None leaves a new variable unset


class Evaluate(Statement):
    value: Expr


class If(Statement):
    condition: Expr
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


class While(Statement):
    label: object
    condition: Expr
    step: tuple[Statement, ...]
    body: tuple[Statement, ...]


class For(Statement):
    label: object
    variable: Variable
    start: Expr
    stop: Expr
    step: Expr
    body: tuple[Statement, ...]


class Jump(Statement):
    kind: str  # break or continue
    label: object


class Return(Statement):
    value: Expr | None


NOTHING = Const(t.VOID, None)
TRUE, FALSE = Const(t.BOOL, True), Const(t.BOOL, False)


def walk(*roots: Node) -> Iterator[Node]:
    """The nodes at and below the roots, in no particular order. Calls and constants are not entered."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if type(node) is Const:
            continue
        for child in vars(node).values():
            if isinstance(child, Node):
                pending.append(child)
            elif type(child) is tuple:
                pending.extend(child)


def root_of(place: Place) -> Place:
    """The variable, temporary or pointer target that a place is part of."""
    while isinstance(place, Element | Field):
        place = place.array if isinstance(place, Element) else place.struct
    return place


def items_of(value: Expr) -> tuple[Expr, ...] | None:
    """The parts of an array or struct that is a constant or a literal."""
    if isinstance(value, Aggregate):
        return value.items
    if isinstance(value, Const) and isinstance(value.type, t.Struct):
        return tuple(map(Const, value.type.types, value.value))
    if isinstance(value, Const) and isinstance(value.type, t.Array):
        return tuple(Const(value.type.element, item) for item in value.value)
    return None


def aggregate(type_: t.Type, items: tuple[Expr, ...]) -> Expr:
    values = [item.value for item in items if isinstance(item, Const)]
    return Const(type_, tuple(values)) if len(values) == len(items) else Aggregate(type_, items)
