"""Finds PE programs that would compile to the same code, so that it is checked and generated once.

The programs of a stencil differ in their routes and little else. Checking a program's functions depends only
on its tables of tasks and exports, and on the globals that are read meanwhile. If those are alike in a second
program, each read in turn, then so is the code.
"""

from __future__ import annotations

import dataclasses
import marshal
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from f2wse.csl import modules
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.errors import CslError
from f2wse.csl.scopes import Function, Module, Unit

_MADE_OF_FIELDS = (ir.Node, ir.Variable, Function, t.Array, t.Pointer, t.Signature, t.Struct)


class _Read(NamedTuple):
    module: int
    path: Path
    name: str
    outline: object


class Dependencies(NamedTuple):
    tables: object
    reads: tuple[_Read, ...]


class _Outliner:
    """Turns the values of one unit into data that can be compared with that of another."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._variables: dict[ir.Variable, int] = {}

    def tables(self) -> object:
        resources = self._unit.resources
        assert resources is not None
        tables = (resources.tasks, resources.handlers, resources.exports)
        return self.outline(tuple(tuple(table.items()) for table in tables))

    def outline(self, value: object) -> object:
        if isinstance(value, Module):
            return self._unit.modules.index(value), value.path
        if isinstance(value, ir.Variable):
            if value in self._variables:  # numbered, so that two pointers to one variable stay so
                return self._variables[value]
            self._variables[value] = len(self._variables)
        if isinstance(value, _MADE_OF_FIELDS):
            fields = dataclasses.fields(value)  # type: ignore[arg-type]
            return type(value), *[self.outline(getattr(value, field.name)) for field in fields]
        if isinstance(value, float | tuple):
            try:
                return marshal.dumps(value, 2)  # quick for a long array, and it tells 0.0 from -0.0
            except ValueError:
                assert isinstance(value, tuple)
                return tuple(map(self.outline, value))
        return value


def dependencies(unit: Unit, reads: Iterable[tuple[Module, str]]) -> Dependencies:
    outliner = _Outliner(unit)
    tables = outliner.tables()
    return Dependencies(
        tables,
        tuple(
            _Read(unit.modules.index(module), module.path, name, outliner.outline(module.globals[name]))
            for module, name in reads
        ),
    )


def holds_in(unit: Unit, needed: Dependencies) -> bool:
    outliner = _Outliner(unit)
    if outliner.tables() != needed.tables:
        return False
    for number, path, name, outline in needed.reads:
        if number >= len(unit.modules) or unit.modules[number].path != path:
            return False
        try:
            if outliner.outline(modules.find_global(unit.modules[number], name)) != outline:
                return False
        except CslError:  # it is met again, with its context, when this program is checked
            return False
    return True
