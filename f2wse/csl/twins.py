"""Finds PE programs that would compile to the same code, so that it is checked and generated once.

The programs of a stencil differ in their routes and little else. Checking a program's functions depends only
on its tables of tasks and exports, and on the globals that are read meanwhile. If those are alike in a second
program, each read in turn, then so is the code.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from f2wse.csl import modules
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.scopes import Function, Module, Unit

_PLAIN = frozenset({bool, int, str, type(None), t.Named, t.Int, t.Float, Position})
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
        if type(value) in _PLAIN:
            return value
        if isinstance(value, Module):
            return self._unit.modules.index(value), value.path
        if isinstance(value, ir.Variable):
            if value in self._variables:  # numbered, so that two pointers to one variable stay so
                return self._variables[value]
            self._variables[value] = len(self._variables)
        if isinstance(value, _MADE_OF_FIELDS):
            fields = value.__dataclass_fields__  # type: ignore[union-attr]
            return type(value), *[self.outline(getattr(value, name)) for name in fields]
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


class Candidate:
    """A program that may be the twin of earlier ones.

    Up to the first global that differs, they have all read the same ones, so each is outlined only once.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._outliner = _Outliner(unit)
        self._reads: list[_Read | None] = []

    @functools.cached_property
    def _tables(self) -> object:
        return self._outliner.tables()

    def meets(self, needed: Dependencies) -> bool:
        if self._tables != needed.tables:
            return False
        for position, read in enumerate(needed.reads):
            if position == len(self._reads):
                self._reads.append(self._repeat(read))
            if self._reads[position] != read:
                return False
        return True

    def _repeat(self, read: _Read) -> _Read | None:
        known = self._unit.modules
        if read.module >= len(known) or known[read.module].path != read.path:
            return None
        try:
            variable = modules.find_global(known[read.module], read.name)
        except CslError:  # it is met again, with its context, when this program is checked
            return None
        return read._replace(outline=self._outliner.outline(variable))
