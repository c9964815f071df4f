"""The CSL syntax tree. Types are expressions, as they are in the language."""

from __future__ import annotations

from dataclasses import dataclass
from typing import dataclass_transform

from f2wse.csl.errors import Position


@dataclass_transform(frozen_default=True, eq_default=False)
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Node(_Frozen):
    at: Position


class Name(Node):
    name: str


class Literal(Node):
    value: bool | int | float | str | None  # None is the void value, `{}`


class Unary(Node):
    op: str
    operand: Node


class Binary(Node):
    op: str
    left: Node
    right: Node


class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node | None


class Arm(Node):
    cases: tuple[Node, ...]  # empty for `else`
    body: Node


class Choice(Node):
    """`switch` as an expression."""

    subject: Node
    arms: tuple[Arm, ...]


class Comptime(Node):
    operand: Node


class TensorAccess(Node):
    names: tuple[str, ...]
    extents: tuple[Node, ...]
    element: Node


class Compound(Node):
    """`T{...}` or `.{...}`. Positional items have no names."""

    type: Node | None
    names: tuple[str, ...]
    items: tuple[Node, ...]


class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]


class Builtin(Node):
    name: str
    arguments: tuple[Node, ...]


class Index(Node):
    base: Node
    indices: tuple[Node, ...]


class Member(Node):
    base: Node
    name: str


class Dereference(Node):
    pointer: Node


class PointerType(Node):
    target: Node
    many: bool
    const: bool


class ArrayType(Node):
    shape: tuple[Node, ...]
    element: Node


class FunctionType(Node):
    parameters: tuple[Node, ...]
    result: Node
    is_task: bool


class Field(Node):
    """A member of a struct, or of an enum, where it has no type."""

    name: str
    type: Node | None
    value: Node | None


class StructType(Node):
    kind: str  # struct, union, or either with `packed` in front
    fields: tuple[Field, ...]


class EnumType(Node):
    base: Node
    fields: tuple[Field, ...]


class Block(Node):
    statements: tuple[Node, ...]
    label: str | None = None


class Variable(Node):
    kind: str  # const, var or param
    name: str
    type: Node | None
    value: Node | None
    align: Node | None
    linkage: str | None
    comptime: bool = False


class Parameter(Node):
    name: str
    type: Node
    comptime: bool


class Function(Node):
    name: str
    parameters: tuple[Parameter, ...]
    result: Node
    body: Block | None
    is_task: bool
    inline: bool


class ComptimeBlock(Node):
    body: Block


class LayoutBlock(Node):
    body: Block


class Evaluate(Node):
    value: Node


class Assign(Node):
    target: Node
    op: str | None  # the operator of a compound assignment
    value: Node


class Return(Node):
    value: Node | None


class Jump(Node):
    kind: str  # break or continue
    label: str | None


class If(Node):
    condition: Node
    then: Node
    otherwise: Node | None


class While(Node):
    condition: Node
    step: Node | None
    body: Node
    label: str | None = None


class For(Node):
    sequence: Node
    name: str
    index_name: str | None
    body: Node
    label: str | None = None


class Switch(Node):
    subject: Node
    arms: tuple[Arm, ...]


class File(Node):
    items: tuple[Node, ...]
