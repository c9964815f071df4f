"""Evaluations of the IR that run beside the device, and tell what a difference means.

The exact one computes in 64 bits. Two others show how far rounding can stray from it: one with the device's
digits, and one in which every result errs in the same direction. Each mutant has a mistake that the input
should expose. Under double precision, one more shows what single precision would give.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.operators import LARGEST_REAL, const
from f2wse.ir.reference import load_reference
from f2wse.ir.walk import expressions, map_blocks, map_expressions, rewrite, statements, subexpressions
from f2wse.passes.cells import declarations
from f2wse.precision.flow import has_doubles
from f2wse.precision.narrowing import narrowed

PAIR_BITS = 46  # that a formula in pairs gets right
_PATIENCE = 4  # times the exact evaluation's statements; the others may never converge
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne", "int", "floor", "ceil", "ifloor", "iceil", "nint")


class _Exhausted(Exception):
    pass


def _as_a_pair(value: Any) -> Any:
    if np.asarray(value).dtype != np.float64:
        return value
    fraction, exponent = np.frexp(value)
    return np.ldexp(np.rint(fraction * 2.0**PAIR_BITS), exponent - PAIR_BITS)


def within_f32(value: Array) -> Array:
    """What is too large has a stand-in under single precision."""
    if value.dtype != np.float64:
        return value
    return np.where(np.isfinite(value), np.clip(value, -LARGEST_REAL, LARGEST_REAL), value)


class Witness:
    def __init__(self, region: ir.Region, wide: bool, as_pairs: bool = False) -> None:
        module: Any = load_reference(region)
        self.held: Callable[[Any], Any] = _as_a_pair if as_pairs else lambda value: value
        store = module.Field.__setitem__
        module.Field.__setitem__ = lambda field, box, value: store(field, box, self.held(value))
        if wide:
            module.f32 = np.float64
        # The evaluator sets `where` before each statement.
        counted = type("Counted", (module.Reference,), {"where": property(lambda _: "", self._count)})
        self.statements = 0
        self.limit = float("inf")
        self.fault = module.Fault
        self.reference = counted()
        self.stop: int | None = None  # the call-out it waits at, or 0 at the end; None if it has failed

    def _count(self, _reference: object, _where: str) -> None:
        self.statements += 1
        if self.statements > self.limit:
            raise _Exhausted

    def put(self, name: str, value: Array) -> None:
        with np.errstate(all="ignore"):
            self.reference.put(name, self.held(value))

    def get(self, name: str) -> Array:
        return np.asarray(self.reference.get(name))

    def run(self) -> None:
        try:
            self.stop = self.reference.run()
        except (self.fault, _Exhausted):
            self.stop = None


class Witnesses:
    def __init__(self, region: ir.Region, mutants: Mapping[str, ir.Region], is_single: bool) -> None:
        """The region has the source's kinds."""
        bits = {ir.Type.REAL: 25, ir.Type.DOUBLE: 25 if is_single else PAIR_BITS}
        self.exact = Witness(region, wide=True)
        self.single = Witness(narrowed(region), wide=False) if has_doubles(region) else None
        own = self.single if is_single else None
        self.rounded = [
            own or Witness(region, wide=False, as_pairs=True),
            Witness(_changed(region, partial(_biased, bits=bits)), wide=True),
        ]
        self.mutants = {mistake: Witness(mutant, wide=True) for mistake, mutant in mutants.items()}

    @property
    def others(self) -> list[Witness]:
        return list(dict.fromkeys(filter(None, [*self.rounded, self.single, *self.mutants.values()])))

    def put(self, name: str, value: Array) -> None:
        for witness in (self.exact, *self.others):
            witness.put(name, within_f32(value) if witness is self.single else value)

    def run(self) -> None:
        self.exact.run()
        for witness in self.others:
            witness.limit = _PATIENCE * self.exact.statements + 1000
            witness.run()

    @property
    def stops(self) -> set[int | None]:
        """More than one if rounding alone changes the way through the region."""
        return {witness.stop for witness in (self.exact, *self.rounded)}


def mutants_of(region: ir.Region) -> dict[str, ir.Region]:
    """For each axis along which neighbours are read, a region that reads the point itself instead."""
    found = {}
    for axis in range(region.rank):
        field = max((f for f in region.fields if axis in f.axes), key=lambda f: len(f.axes), default=None)
        if field and (mutant := _centred(region, axis)):
            dimension = field.axes.index(axis) + 1
            found[f"ignored the neighbours along dimension {dimension} of {region.spelled(field.name)}"] = (
                mutant
            )
    return found


def _centred(region: ir.Region, axis: int) -> ir.Region | None:
    declared = declarations(region)

    def centred(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Read):
            return expr
        pairs = zip(declared[expr.field].axes, expr.subscripts, strict=True)
        subscripts = (ir.Near(const(0)) if a == axis and isinstance(s, ir.Near) else s for a, s in pairs)
        return replace(expr, subscripts=tuple(subscripts))

    if all(centred(node) == node for node in _nodes(region) if isinstance(node, ir.Read)):
        return None
    return _changed(region, lambda statement: map_expressions(statement, lambda expr: rewrite(expr, centred)))


def branches_on_reals(region: ir.Region) -> bool:
    return any(
        isinstance(expr, ir.Op) and expr.name in _COMPARISONS and expr.args[0].type.is_real
        for expr in _nodes(region)
    )


def _nodes(region: ir.Region) -> list[ir.Expr]:
    return [node for s in statements(region.body) for expr in expressions(s) for node in subexpressions(expr)]


def _changed(region: ir.Region, change: Callable[[ir.Statement], ir.Statement]) -> ir.Region:
    def block(body: ir.Block) -> ir.Block:
        return tuple(map_blocks(change(statement), block) for statement in body)

    return replace(region, body=block(region.body))


def _biased(statement: ir.Statement, bits: Mapping[ir.Type, int]) -> ir.Statement:
    """By half of the largest error in rounding."""
    if isinstance(statement, ir.Apply) and isinstance(value := statement.value, ir.Op) and value.type in bits:
        bias = ir.Const(1 + 2.0 ** -bits[value.type], value.type)
        return replace(statement, value=ir.Op("mul", (value, bias), value.type))
    return statement
