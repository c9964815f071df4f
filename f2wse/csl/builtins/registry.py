"""The table of builtins, and the view of its arguments that each one gets."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from f2wse.csl import conversions, expressions
from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.errors import CslError
from f2wse.csl.resources import Resources
from f2wse.csl.scopes import Scope
from f2wse.csl.typed import Const, Expr, items_of


class Arguments:
    """Arguments are evaluated on request, since the builtin decides which must be comptime."""

    def __init__(self, node: s.Builtin, scope: Scope) -> None:
        self.name = node.name
        self.nodes = node.arguments
        self.at = node.at
        self.scope = scope
        self.settings = scope.unit.settings
        self.chip = self.settings.chip

    def __len__(self) -> int:
        return len(self.nodes)

    def value(self, number: int, type_: t.Type | None = None) -> Expr:
        return expressions.value(self.nodes[number], self.scope, type_)

    def constant(self, number: int, type_: t.Type | None = None) -> Const:
        return expressions.constant(self.nodes[number], self.scope, type_)

    def integer(self, number: int) -> int:
        return int(self.constant(number, t.COMPTIME_INT).value)

    def string(self, number: int) -> str:
        return str(self.constant(number, t.STRING).value)

    def type(self, number: int) -> t.Type:
        return expressions.type_value(self.nodes[number], self.scope)

    def resources(self) -> Resources:
        resources = self.scope.unit.resources
        if resources is None:
            raise CslError(f"@{self.name} is allowed only in a PE program")
        return resources

    def comptime_resources(self) -> Resources:
        if not (self.scope.comptime and self.scope.unit.in_comptime_block):
            raise CslError(f"@{self.name} is allowed only in a top-level comptime block")
        return self.resources()

    def require_run_time(self) -> None:
        if self.scope.comptime:
            raise CslError(f"@{self.name} is not allowed at comptime")


Check = Callable[[Arguments], Expr]


class Builtin(NamedTuple):
    check: Check
    counts: tuple[int, ...]  # empty if the builtin counts its arguments itself
    private: bool  # for our library files only


BUILTINS: dict[str, Builtin] = {}


def builtin(names: str, *counts: int, private: bool = False) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        BUILTINS.update(dict.fromkeys(names.split(), Builtin(check, counts, private)))
        return check

    return register


class Fields:
    """The fields of a struct of settings."""

    def __init__(self, value: Expr, what: str, allowed: Collection[str] | None = None) -> None:
        items = items_of(value)
        if not isinstance(value.type, t.Struct) or items is None or len(items) != len(value.type.names):
            raise CslError(f"expected a struct with named fields as the {what}, got: '{value.type}'")
        self.items = dict(zip(value.type.names, items, strict=True))
        self._what = what
        for name in self.items:
            if allowed is not None and name not in allowed:
                raise CslError(f"unknown field '{name}' in the {what}")

    def __contains__(self, name: str) -> bool:
        return name in self.items

    def value(self, name: str, type_: t.Type | None = None, default: Any = None) -> Expr:
        if name in self.items:
            return conversions.coerce(self.items[name], type_ or t.ANYTYPE)
        if default is None or type_ is None:
            raise CslError(f"missing field '{name}' in the {self._what}")
        return Const(type_, default)

    def known(self, name: str, type_: t.Type, default: Any = None) -> Any:
        if name not in self.items:
            return default
        value = self.value(name, type_)
        if not isinstance(value, Const):
            raise CslError(f"{self._what} must be comptime: '{name}'")
        return value.value

    def constants(self) -> dict[str, Const]:
        return {name: Const(item.type, self.known(name, item.type)) for name, item in self.items.items()}
