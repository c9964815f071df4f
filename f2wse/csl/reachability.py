"""The code and data that a PE program really uses. Like the linker, this drops the rest."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from f2wse.csl import calls
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.scopes import Function

# No figure is published for the size of compiled code; these are our estimates.
_BYTES_PER_OPERATION = 40
_BYTES_PER_STATEMENT = 8


def holds_references(type_: t.Type) -> bool:
    if isinstance(type_, t.Array):
        return holds_references(type_.element)
    if isinstance(type_, t.Struct):
        return any(map(holds_references, type_.types))
    return isinstance(type_, t.Pointer) or type_ in t.DSDS or type_ is t.FIFO


class Reachable:
    """Dicts serve as ordered sets, so that the result is the same on every run."""

    def __init__(self, entries: Iterable[ir.Routine], exported: Iterable[ir.Variable]) -> None:
        self.routines: dict[ir.Routine, list[ir.Node]] = {}  # each with all its nodes
        self.variables: dict[ir.Variable, None] = {}
        self.addressed: set[ir.Variable] = set()
        self.pointed_at: dict[Function, ir.Routine] = {}
        self._pending = list(entries)
        for variable in exported:
            self._variable(variable)
            if not isinstance(variable.type, t.Pointer):
                self.addressed.add(variable)
        while self._pending:
            self._routine(self._pending.pop())

    def in_memory(self, variable: ir.Variable) -> bool:
        return variable in self.addressed or t.is_aggregate(variable.type)

    @functools.cached_property
    def data_bytes(self) -> int:
        return sum(v.type.size or 0 for v in self.variables if v.is_global or self.in_memory(v))

    @functools.cached_property
    def code_bytes(self) -> int:
        nodes = [node for nodes in self.routines.values() for node in nodes]
        operations = sum(isinstance(node, ir.Operation | ir.Map) for node in nodes)
        statements = sum(isinstance(node, ir.Statement) for node in nodes)
        return operations * _BYTES_PER_OPERATION + (statements - operations) * _BYTES_PER_STATEMENT

    def _routine(self, routine: ir.Routine) -> None:
        if routine in self.routines:
            return
        nodes = self.routines[routine] = list(ir.walk(*routine.body))
        for parameter in routine.parameters:
            self._variable(parameter)
        for node in nodes:
            if isinstance(node, ir.Const):
                self._constant(node.type, node.value)
            elif isinstance(node, ir.Var | ir.Spill | ir.For):
                self._variable(node.variable)
            elif isinstance(node, ir.Call | ir.Map):
                self._pending.append(node.routine)
            elif isinstance(node, ir.AddressOf):
                root = ir.root_of(node.place)
                if isinstance(root, ir.Var | ir.Spill):
                    self.addressed.add(root.variable)

    def _variable(self, variable: ir.Variable) -> None:
        if variable not in self.variables:
            self.variables[variable] = None
            self._constant(variable.type, variable.value)

    def _constant(self, type_: t.Type, value: Any) -> None:
        if value is None or not holds_references(type_):
            return
        if isinstance(value, ir.Address):
            self.addressed.add(value.variable)
            self._variable(value.variable)
        elif isinstance(value, Function):
            self.pointed_at[value] = calls.routine_of(value)
            self._pending.append(self.pointed_at[value])
        else:
            parts = (
                value.arguments if isinstance(value, ir.Intrinsic) else ir.items_of(ir.Const(type_, value))
            )
            for part in parts or ():
                assert isinstance(part, ir.Const)
                self._constant(part.type, part.value)
