"""Names: scopes, module instances, and the state shared by one evaluation of a file and its imports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.chips import DIRECTIONS, Chip
from f2wse.csl.errors import CslError, Position
from f2wse.csl.sources import Sources
from f2wse.csl.sweeps import Sweep
from f2wse.csl.typed import Const, Routine, Variable

if TYPE_CHECKING:
    from f2wse.csl.layout import Layout
    from f2wse.csl.resources import Resources


@dataclass(frozen=True)
class Settings:
    """What the command line decides."""

    chip: Chip
    sources: Sources
    max_inlined_iterations: int = 50
    strict: bool = False  # refuse what `cslc` accepts but the documentation forbids
    warnings: dict[tuple[Position, str], None] = field(default_factory=dict)

    def warn(self, at: Position, message: str) -> None:
        self.warnings[at, message] = None

    def contested(self, at: Position, resource: str) -> None:
        if self.strict:
            raise CslError(f"memcpy may use {resource}", at)

    def hazard(self, at: Position, message: str) -> None:
        if self.strict:
            raise CslError(message, at)
        self.warn(at, message)


@dataclass(eq=False)
class Unit:
    """The layout, or one PE program, with all the modules that it imports."""

    settings: Settings
    layout: Layout
    resources: Resources | None  # None while the layout is evaluated
    in_layout_block: bool = False
    in_comptime_block: bool = False  # a top-level one
    sweep: Sweep | None = None
    modules: list[Module] = field(default_factory=list)
    routines: dict[Any, Routine] = field(default_factory=dict)
    reads: dict[tuple[Module, str], None] = field(default_factory=dict)  # of globals, in order
    depth: int = 0  # of comptime calls


@dataclass(eq=False)
class Module:
    """One import of a file. Its globals are evaluated on first use, so their order is free."""

    unit: Unit
    path: Path
    tree: s.File
    arguments: dict[str, Const]
    declarations: dict[str, s.Variable | s.Function] = field(default_factory=dict)
    globals: dict[str, Variable] = field(default_factory=dict)
    unfinished: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Function:
    tree: s.Function
    module: Module


class Scope:
    """The local names of a block. `comptime` says whether its code is executed or compiled."""

    __slots__ = ("comptime", "module", "names", "parent", "unit")

    def __init__(self, module: Module, comptime: bool, parent: Scope | None = None) -> None:
        self.module = module
        self.unit = module.unit
        self.comptime = comptime
        self.parent = parent
        self.names: dict[str, Variable] = {}

    def nested(self) -> Scope:
        return Scope(self.module, self.comptime, self)

    def at_comptime(self) -> Scope:
        return self if self.comptime else Scope(self.module, True, self)

    def find(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope.parent
        return None

    def declare(self, variable: Variable) -> Variable:
        """A local may reuse the name of a global, but not of another local."""
        if variable.name == "_":
            return variable
        check_not_predeclared(variable.name, variable.at)
        if self.find(variable.name):
            raise CslError(f"declaration shadows another symbol: '{variable.name}'", variable.at)
        self.names[variable.name] = variable
        return variable

    def bind(self, name: str, value: Const, at: Position, mutable: bool = False) -> Variable:
        return self.declare(Variable(name, value.type, at, mutable, value.value, known=True))


def check_not_predeclared(name: str, at: Position) -> None:
    if t.predeclared(name) or name in t.UNEMULATED_TYPES or name in DIRECTIONS:
        raise CslError(f"declaration shadows builtin type: '{name}'", at)
