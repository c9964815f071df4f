"""Single precision: fields of f64 become f32, and so do the scalars that merely serve them.

Times, clocks and accumulated scalars stay f64, and so does all that is computed from them without a field:

    set t = t + dt                                    set t = t + double(dt)
    apply u over [1:n] = u[$0] * sin(w * t)     ->    apply u over [1:n] = u[$0] * real(sin(w * t))
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from f2wse.ir import nodes as ir
from f2wse.ir.library import library_calls
from f2wse.ir.nodes import Type
from f2wse.ir.operators import LARGEST_REAL, TINY_REAL, const, fits, op
from f2wse.ir.walk import expressions, map_blocks, map_expressions, names_in, operands, statements, writes
from f2wse.passes.cells import Names, varies
from f2wse.precision.flow import TESTS, Flow, doubles_of, is_sweep, operations, outside_sweeps

_DECISIONS = (*TESTS, "int", "ifloor", "iceil", "floor", "ceil", "nint", "mod", "modulo")
_ARITHMETIC = ("add", "sub", "mul", "div")

_Typed = TypeVar("_Typed", ir.Scalar, ir.Table, ir.Field, ir.Temp, ir.Var, ir.Element, ir.Read, ir.Op)


def narrowed(region: ir.Region) -> ir.Region:
    return _Narrowing(region).region()


def _retyped(item: _Typed) -> _Typed:
    return replace(item, type=Type.REAL) if item.type is Type.DOUBLE else item


def _scalar_parts(expr: ir.Expr) -> Iterator[ir.Expr]:
    """The largest ones."""
    if not varies(expr):
        yield expr
        return
    for operand in operands(expr):
        yield from _scalar_parts(operand)


def _clocks(flow: Flow) -> set[str]:
    """The changing scalars and tables that keep their digits."""
    region = flow.region
    small = doubles_of(region) - {field.name for field in region.fields}
    from_fields = flow.assigned_after({reduction.scalar for reduction in flow.reductions})
    assigned = writes(s for s in outside_sweeps(region.body) if isinstance(s, ir.Assign))
    from_host = {s.name for s in region.scalars if s.name in flow.changing - flow.written}
    own = ((assigned | from_host) - from_fields) | flow.accumulated
    return flow.assigned_after(own & small) & small


def timing_counts(flow: Flow) -> set[str]:
    """The integers that serve as clocks, since a time such as `n*dt` is tested or truncated."""
    others = _clocks(flow) | flow.assigned_after({reduction.scalar for reduction in flow.reductions})
    roots = (root for s in flow.statements if not isinstance(s, ir.Check) for root in expressions(s))
    found: set[str] = set()
    for node in operations(roots):
        if node.name in _DECISIONS and not varies(node) and not names_in(node) & others:
            sums = (part for part in operations(node.args) if part.name in _ARITHMETIC)
            found.update(name for part in sums for name in names_in(part) & flow.counts)
    return found


class _Narrowing:
    def __init__(self, region: ir.Region) -> None:
        self.source, self.names, flow = region, Names(region), Flow(region)
        self.clocks = set() if library_calls(region) else _clocks(flow)
        self.wide = set(self.clocks)  # with the inputs that meet them
        self.clocks |= set() if library_calls(region) else timing_counts(flow)
        inputs = doubles_of(region) - flow.written - {field.name for field in region.fields}
        for statement in flow.statements if self.clocks else ():
            is_wide = isinstance(statement, ir.Assign) and bool(writes([statement]) & self.clocks)
            for names in (names_in(part) for root in expressions(statement) for part in _scalar_parts(root)):
                if is_wide or names & self.clocks:
                    self.wide |= names & inputs
        self.parts: dict[str, str] = {}  # for a wide scalar, the f32 that its reductions go into
        self.diverted: set[str] = set()  # those for which that is under way

    def region(self) -> ir.Region:
        region, body = self.source, self.block(self.source.body)
        scalars = (s if fits(s.example or 0, Type.REAL) else replace(s, example=None) for s in region.scalars)
        parts = (ir.Scalar(name, Type.REAL, ir.Intent.LOCAL) for name in self.parts.values())
        return replace(
            region,
            scalars=(*(s if s.name in self.wide else _retyped(s) for s in scalars), *parts),
            tables=tuple(table if table.name in self.wide else _retyped(table) for table in region.tables),
            fields=tuple(map(_retyped, region.fields)),
            body=body,
        )

    def block(self, block: ir.Block) -> ir.Block:
        return tuple(new for statement in block for new in self.with_parts(statement))

    def with_parts(self, statement: ir.Statement) -> Iterator[ir.Statement]:
        """A reduction, or a whole sweep of them, runs in f32. Its result then joins the wide scalar."""
        inner = (
            list(statements([statement])) if isinstance(statement, ir.Reduce) or is_sweep(statement) else []
        )
        folds = {(s.scalar, s.operator) for s in inner if isinstance(s, ir.Reduce) and s.scalar in self.wide}
        if not isinstance(statement, ir.Reduce):
            used = {name for s in inner for root in expressions(s) for name in names_in(root)}
            used |= writes(s for s in inner if isinstance(s, ir.Assign))
            folds = {(name, how) for name, how in folds if name not in used}
        totals = dict(sorted(fold for fold in folds if fold[0] not in self.diverted))
        totals = {name: how for name, how in totals.items() if sum(name == fold[0] for fold in folds) == 1}
        for name, how in totals.items():
            if name not in self.parts:
                self.parts[name] = self.names.fresh(f"{name}_part")
            first = const(0.0) if how == "add" else op("real", ir.Var(name, Type.DOUBLE))
            yield ir.Assign(ir.Var(self.parts[name], Type.REAL), first, statement.source)
        self.diverted |= totals.keys()
        yield self.statement(statement)
        self.diverted -= totals.keys()
        for name, how in totals.items():
            total, part = ir.Var(name, Type.DOUBLE), op("double", ir.Var(self.parts[name], Type.REAL))
            yield ir.Assign(total, op(how, total, part), statement.source)

    def statement(self, statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Assign) and writes([statement]) & self.wide:
            return map_expressions(statement, self.in_f64)
        statement = map_blocks(map_expressions(statement, self.in_f32), self.block)
        match statement:
            case ir.Temp():
                return _retyped(statement)
            case ir.Assign(ir.Var() | ir.Element() as target):
                kind = Type.REAL if target.type.is_real else target.type
                return replace(statement, target=replace(target, type=kind))
            case ir.Reduce(scalar) if scalar in self.diverted:
                return replace(statement, scalar=self.parts[scalar])
            case ir.Product(results=results) | ir.Sample(results=results):
                return replace(
                    statement, results=tuple(replace(r, target=_retyped(r.target)) for r in results)
                )
        return statement

    def in_f64(self, expr: ir.Expr) -> ir.Expr:
        """Of a scalar expression."""
        match expr:
            case ir.Var(name, Type.DOUBLE) | ir.Element(name, _, Type.DOUBLE) if name not in self.wide:
                return op("double", self.in_f32(expr, is_whole=False))
            case ir.Element():
                return replace(expr, indices=tuple(map(self.in_f32, expr.indices)))
            case ir.Op():
                return replace(expr, args=tuple(map(self.in_f64, expr.args)))
        return expr

    def in_f32(self, expr: ir.Expr, is_whole: bool = True) -> ir.Expr:
        """Without `is_whole`, this node is narrow whatever stands below it."""
        if is_whole and self.clocks and not varies(expr):
            own = (
                expr.name if isinstance(expr, ir.Var) else expr.table if isinstance(expr, ir.Element) else ""
            )
            if own in self.wide or names_in(expr) & self.clocks:
                wide = self.in_f64(expr)
                return op("real", wide) if wide.type is Type.DOUBLE else wide
        match expr:
            case ir.Const(value, Type.DOUBLE):
                size = min(max(abs(value), TINY_REAL), LARGEST_REAL) if value else 0.0
                return ir.Const(math.copysign(size, value), Type.REAL)
            case ir.Op("real" | "double", (argument,)):
                inner = self.in_f32(argument)
                return inner if inner.type is Type.REAL else ir.Op("real", (inner,), Type.REAL)
            case ir.Op():
                return _retyped(replace(expr, args=tuple(map(self.in_f32, expr.args))))
            case ir.Element():
                return _retyped(replace(expr, indices=tuple(map(self.in_f32, expr.indices))))
            case ir.Read():
                places = (
                    ir.At(self.in_f32(s.position)) if isinstance(s, ir.At) else s for s in expr.subscripts
                )
                return _retyped(replace(expr, subscripts=tuple(places)))
            case ir.Var():
                return _retyped(expr)
        return expr
