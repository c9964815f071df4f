"""Adds checks, and the scalars that they need, to a region."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import const, number, op
from f2wse.ir.walk import map_blocks
from f2wse.passes.cells import Names
from f2wse.precision.flow import Flow
from f2wse.precision.formats import Format

_Places = defaultdict[int, list[ir.Statement]]  # by a statement's identity, since two may be equal


def every(*tests: ir.Expr) -> ir.Expr:
    return reduce(lambda a, b: op("and", a, b), (const(True), *tests))


def some(*tests: ir.Expr) -> ir.Expr:
    return reduce(lambda a, b: op("or", a, b), (const(False), *tests))


class Instruments:
    def __init__(self, region: ir.Region, format: Format) -> None:
        self.region = region
        self.format = format
        self.flow = Flow(region)
        self.before: _Places = defaultdict(list)
        self.after: _Places = defaultdict(list)
        self._names = Names(region)
        self._scalars: list[ir.Scalar] = []

    def scalar(self, stem: str, kind: Type = Type.REAL) -> ir.Var:
        """It is zero when the region starts."""
        self._scalars.append(ir.Scalar(self._names.fresh(f"f2wse_{stem}"), kind, ir.Intent.LOCAL))
        return ir.Var(self._scalars[-1].name, kind)

    def result(self) -> ir.Region:
        region = self.region
        if not any((*self.before.values(), *self.after.values())):
            return region
        start = (ir.Assign(ir.Var(s.name, s.type), number(0, s.type), region.source) for s in self._scalars)
        body = (*start, *self._block(region.body))
        return replace(region, scalars=(*region.scalars, *self._scalars), body=body)

    def _block(self, block: Iterable[ir.Statement]) -> ir.Block:
        return tuple(
            new
            for statement in block
            for new in (
                *self.before.get(id(statement), ()),
                map_blocks(statement, self._block),
                *self.after.get(id(statement), ()),
            )
        )
