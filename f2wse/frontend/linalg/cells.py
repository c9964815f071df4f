"""The elements that a library call stores, one for each *cell*, and their values as formulas of the total."""

from dataclasses import dataclass
from typing import NoReturn

from f2wse.codes import Code
from f2wse.fortran.operations import apply, both, integer
from f2wse.fortran.tree import Expr, Literal
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.linalg.groups import Group
from f2wse.frontend.linalg.sums import renamed
from f2wse.frontend.linalg.updates import Update
from f2wse.loopir.affine import affine
from f2wse.loopir.matrices import Level
from f2wse.loopir.nodes import (
    Declined,
    Index,
    Load,
    Origin,
    Storage,
    indices,
    is_invariant,
    load,
    loads,
    rewrite,
)


@dataclass(frozen=True, slots=True)
class Result:
    target: Load
    value: Expr


def overwrites(array: Storage, origin: Origin) -> NoReturn:
    raise Declined(
        Code.OVERWRITES_INPUT, f"this product overwrites {array.name}, which is its own input", origin
    )


def same_range(a: Level, b: Level, assumptions: Assumptions, origin: Origin) -> bool:
    """Bounds that are spelt differently, and are likely to agree, are checked when the region starts."""
    a, b = a.upwards, b.upwards
    ends = [(a.first, b.first), (a.last, b.last)]
    gaps = [affine(own) - affine(other) for own, other in ends]
    likely = a.is_invariant and b.is_invariant and all(assumptions.likely(gap.expr) == 0 for gap in gaps)
    if (a.step, a.until) != (b.step, b.until) or not (likely or all(gap.value == 0 for gap in gaps)):
        return False
    for own, other in ends:
        assumptions.require_equal(
            own, other, "the loops that make up this product have different lengths", origin
        )
    return True


class Cells:
    """Follows a group's updates through one cell. Each array that they write has one element there."""

    def __init__(self, group: Group, counters: list[Index], element: Load, assumptions: Assumptions) -> None:
        """`element` is the one that the terms add to."""
        self.group = group
        self.assumptions = assumptions
        self.counters = counters
        self.total = load(Storage("total", element.type))
        self.elements = {element.storage: element}
        self.names: dict[Index, Expr] = {
            counter: counter for counter in counters
        }  # for other loops' counters
        self.picked: dict[Storage, Load] = {}
        self.values: dict[Storage, Expr] = {}

    def here(self, expr: Expr, origin: Origin) -> Expr:
        """Its value in this cell, after the updates so far."""

        def change(node: Expr) -> Expr:
            if not isinstance(node, Load) or not self.is_written(node, origin):
                return node
            if node.storage in self.picked:
                return self.picked[node.storage]
            if node != self.elements.setdefault(node.storage, node):
                overwrites(node.storage, origin)
            return self.values.get(node.storage, node)

        return rewrite(renamed(expr, self.names), change)

    def store(self, update: Update, conditions: list[Expr]) -> None:
        target, origin = renamed(update.target, self.names), update.origin
        assert isinstance(target, Load)
        self.require_unchanged(list(target.subscripts), origin)
        if target.type.base != "real" or not indices(target):
            raise Declined(
                Code.UNSUPPORTED, f"{target.storage.name} is not a real result of this product", origin
            )
        old, value = self.here(target, origin), self.here(update.value, origin)
        if conditions and not update.is_start:
            value = apply("select", self.here(both(*conditions), origin), value, old)
        self.values[target.storage] = value

    def add(self, total: Expr) -> None:
        array = self.group.adds[0].target.storage
        start = self.values.get(array, self.elements[array])
        self.values[array] = total if start == Literal(0.0, start.type) else apply("add", start, total)

    def require_unchanged(self, exprs: list[Expr], origin: Origin) -> None:
        """For what the host script evaluates before the call."""
        for access in loads(*exprs):
            if self.is_written(access, origin):
                overwrites(access.storage, origin)

    def is_written(self, access: Load, origin: Origin) -> bool:
        return any(self.may_meet(update.target, access, origin) for update in self.group.updates)

    def may_meet(self, a: Load, b: Load, origin: Origin) -> bool:
        """`v(:, j + 1)` and `v(:, j)` do not, and `v(:, new)` and `v(:, old)` are checked not to."""
        if a.storage is not b.storage:
            return False
        for own, other in zip(a.subscripts, b.subscripts, strict=True):
            gap = affine(own) - affine(other)
            if is_invariant(own) and is_invariant(other) and gap.value != 0:
                reason = f"this product overwrites {a.storage.name}, which is its own input"
                self.assumptions.require(apply("ne", gap.expr, integer(0)), reason, origin)
                return False
        return True

    def results(self, wanted: set[Storage], first: Storage | None) -> tuple[Result, ...]:
        """Of the host's arrays, and of others that are `wanted`."""
        arrays = [array for array in self.values if array.role == "host" or array in wanted or array is first]
        arrays.sort(key=lambda array: array is not first)
        return tuple(Result(self.elements[array], self.values[array]) for array in arrays)
