"""Puts probes into the host's copy of a rewritten kernel, to measure what a sample exercises.

That a statement runs is not enough, since its result may be overwritten, clipped or lost in a larger term. So
a probe around a value can also falsify it, and the value counts only if the compared fields then change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal as OneOf

import numpy as np

from f2wse.fortran import tree
from f2wse.fortran.operations import COMPARISONS, convert, integer
from f2wse.fortran.source import Line
from f2wse.fortran.tree import DOUBLE, INTEGER, LOGICAL, REAL, Expr, Literal, Operation
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Branch, Load, Loop, Storage, Store, load
from f2wse.psyclone.check.influences import Influences
from f2wse.psyclone.rewrite.dead_code import FOLDED, gives_up
from f2wse.psyclone.rewrite.grid import Grid
from f2wse.psyclone.rewrite.partial_evaluation import is_uniform

NARROW = -1  # in place of a probe's number: the run computes with the device's accuracy

_CHOICES = ("min", "max", "select")
_SUMS = ("add", "sub")
_LARGEST = float(np.finfo(np.float32).max)
_MARK = load(Storage("f2wse_marked", LOGICAL))


@dataclass(slots=True)
class Goal:
    """Something that a sample may achieve. The copies of a statement share their goals."""

    how: OneOf["runs", "matters"]
    line: Line | None  # of the user's statement that stays unverified without it; None if it is only sought
    probes: set[int] = field(default_factory=set)  # any of them will do
    way: set[int] = field(default_factory=set)  # the probes that a run passes on its way there
    inputs: set[Storage] = field(default_factory=set)  # that decide whether it gets there


@dataclass(frozen=True, slots=True)
class _Place:
    way: frozenset[int] = frozenset()
    inputs: frozenset[Storage] = frozenset()


class Probes:
    """`bodies` stand in for those of the grid's nests. Probes are numbered from 1."""

    def __init__(self, grid: Grid, influences: Influences, narrows: bool) -> None:
        """With `narrows`, real(8) computes in 32 bits on the device. Otherwise the probes do the rounding."""
        self.grid, self.influences = grid, influences
        self.count = 0
        self._goals: dict[object, Goal] = {}
        self._loads = {access for accesses in grid.accesses().values() for access in accesses}
        in_32_bits = Operation("f2wse_is", (integer(NARROW),), LOGICAL)
        self.bodies: list[Block] = []
        for nest in grid.nests:
            body = self._block(nest.trace, _Place()) or nest.body
            if narrows:
                body = (Branch(nest.body[0].origin, in_32_bits, _narrowed(nest.body), body),)
            self.bodies.append(body)
        self.goals = list(self._goals.values())

    def _number(self) -> int:
        self.count += 1
        return self.count

    def _goal(self, key: object, goal: Goal, place: _Place) -> Goal:
        goal = self._goals.setdefault(key, goal)
        goal.way |= place.way
        goal.inputs |= place.inputs
        return goal

    def _block(self, body: Block, place: _Place) -> Block:
        if not body or gives_up(body[0], self.grid.give_up):
            return body
        mark = self._number()
        self._goal(mark, Goal("runs", None, {mark}), place)
        inside = replace(place, way=place.way | {mark})
        first = Store(body[0].origin, _MARK, Operation("f2wse_mark", (integer(mark),), LOGICAL))
        return (first, *(new for statement in body for new in self._statement(statement, mark, inside)))

    def _statement(self, statement: loopir.Statement, mark: int, place: _Place) -> Block:
        if isinstance(statement, Store):
            return self._store(statement, mark, place)
        place = replace(place, inputs=place.inputs | self.influences.inputs(*loopir.expressions(statement)))
        if isinstance(statement, Loop):
            return (replace(statement, body=self._block(statement.body, place)),)
        assert isinstance(statement, Branch)
        if any(a.storage.role == "host" and a not in self._loads for a in loopir.loads(statement.condition)):
            return ()  # nothing that the port computes depends on this test
        outcomes: list[tuple[int, int]] = []
        is_alarm = any(gives_up(arm[0], self.grid.give_up) for arm in loopir.blocks(statement) if arm)
        condition = statement.condition if is_alarm else self._test(statement.condition, outcomes, place)
        then, otherwise = (
            self._block(arm, replace(place, way=place.way | {pair[side] for pair in outcomes}))
            for side, arm in enumerate(loopir.blocks(statement))
        )
        return (Branch(statement.origin, condition, then, otherwise),)

    def _test(self, test: Expr, outcomes: list[tuple[int, int]], place: _Place) -> Expr:
        """Adds to `outcomes`, for each comparison, the probes that help to make `test` true, and false."""
        if isinstance(test, Operation) and test.name in ("and", "or", "not"):
            inner: list[tuple[int, int]] = []
            args = tuple(self._test(arg, inner, place) for arg in test.args)
            outcomes += ((b, a) if test.name == "not" else (a, b) for a, b in inner)
            return replace(test, args=args)
        if test.type != LOGICAL:
            return test
        outcomes.append((self._number(), self._number()))
        place = replace(place, inputs=place.inputs | self.influences.inputs(test))
        for number in outcomes[-1]:
            self._goal(number, Goal("runs", None, {number}), place)
        return Operation("f2wse_test", (integer(outcomes[-1][0]), test), LOGICAL)

    def _store(self, store: Store, mark: int, place: _Place) -> Block:
        source, target = store.origin.statement, store.target.storage
        if target is self.grid.give_up:
            return (store,)
        # The scalars that an array has become count as one, and so do the columns and the parts of a field.
        is_column = target.role == "host" and bool(self.grid.layouts)
        key = (source, "" if is_column else (target.parent or target).name)
        if isinstance(source, tree.Assignment | tree.PointerAssignment | tree.Jump):
            self._goal(key, Goal("runs", source.line), place).probes.add(mark)
        if target is FOLDED:
            return ()
        if target not in self.influences.reach_a_field:  # it only decides whether the host takes over
            return (store,)
        place = replace(place, inputs=place.inputs | self.influences.inputs(store.value))

        def probed(expr: Expr, path: tuple[int, ...], parent: str) -> Expr:
            if not isinstance(expr, Operation | Load):
                return expr
            if expr.type == LOGICAL and isinstance(expr, Operation) and expr.name in COMPARISONS:
                return self._test(expr, [], place)
            new = expr
            if isinstance(expr, Operation):
                args = (probed(arg, (*path, n), expr.name) for n, arg in enumerate(expr.args))
                new = replace(expr, args=tuple(args))
            is_term = parent in _SUMS and not (isinstance(expr, Operation) and expr.name in _SUMS)
            if not _can_be_spoilt(expr) or not (is_term or parent in ("", *_CHOICES)):
                return new
            is_required = not is_term and _computes(expr, root=not parent, by=source)
            goal = self._goal(
                (key, path, is_required), Goal("matters", source.line if is_required else None), place
            )
            goal.probes = goal.probes or {self._number()}
            return Operation("f2wse_probe", (integer(min(goal.probes)), new), expr.type)

        return (replace(store, value=probed(store.value, (), "")),)


def _can_be_spoilt(expr: Expr) -> bool:
    return expr.type in (REAL, DOUBLE) or (expr.type == INTEGER and not is_uniform(expr))


def _computes(expr: Expr, root: bool, by: tree.Statement) -> bool:
    """Whether it is more than a copy. Of integers the rewriting makes many, so only the user's count."""
    if expr.type == INTEGER and not (root and isinstance(by, tree.Assignment) and by.target.type == INTEGER):
        return False
    return any(node.name not in ("convert", "select") for node in _operations(expr) if node.type.is_number)


def _operations(expr: Expr) -> Iterator[Operation]:
    """Without those in subscripts."""
    if isinstance(expr, Operation):
        yield expr
        for arg in expr.args:
            yield from _operations(arg)


def _narrowed(body: Block) -> Block:
    """The body as it is when real(8) computes in 32 bits."""

    def narrow(expr: Expr) -> Expr:
        type = REAL if expr.type == DOUBLE else expr.type
        if isinstance(expr, Operation):
            return Operation(expr.name, tuple(map(narrow, expr.args)), type)
        if isinstance(expr, Literal) and type == REAL:
            return Literal(float(np.float32(np.clip(float(expr.value), -_LARGEST, _LARGEST))), type)
        return convert(expr, type)

    def statement(old: loopir.Statement) -> loopir.Statement:
        if isinstance(old, Store):
            return replace(old, value=narrow(old.value))
        new = loopir.map_blocks(old, _narrowed)
        return replace(new, condition=narrow(new.condition)) if isinstance(new, Branch) else new

    return tuple(map(statement, body))
