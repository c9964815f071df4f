"""Single precision: f64 becomes f32."""

import math
from dataclasses import replace
from typing import TypeVar

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import LARGEST_REAL, SMALLEST_REAL, fits
from f2wse.ir.walk import map_blocks, map_expressions

_Typed = TypeVar("_Typed", ir.Scalar, ir.Table, ir.Field, ir.Temp, ir.Var, ir.Element, ir.Read, ir.Op)


def narrowed(region: ir.Region) -> ir.Region:
    scalars = (s if fits(s.example or 0, Type.REAL) else replace(s, example=None) for s in region.scalars)
    return replace(
        region,
        scalars=tuple(map(_retyped, scalars)),
        tables=tuple(map(_retyped, region.tables)),
        fields=tuple(map(_retyped, region.fields)),
        body=_block(region.body),
    )


def _retyped(item: _Typed) -> _Typed:
    return replace(item, type=Type.REAL) if item.type is Type.DOUBLE else item


def _block(block: ir.Block) -> ir.Block:
    return tuple(_statement(map_blocks(map_expressions(s, _expr), _block)) for s in block)


def _statement(statement: ir.Statement) -> ir.Statement:
    match statement:
        case ir.Temp():
            return _retyped(statement)
        case ir.Assign(target):
            return replace(statement, target=replace(target, type=_expr(target).type))
        case ir.Product(results=results) | ir.Sample(results=results):
            return replace(statement, results=tuple(replace(r, target=_retyped(r.target)) for r in results))
    return statement


def _expr(expr: ir.Expr) -> ir.Expr:
    match expr:
        case ir.Const(value, Type.DOUBLE):
            size = min(max(abs(value), SMALLEST_REAL), LARGEST_REAL) if value else 0.0
            return ir.Const(math.copysign(size, value), Type.REAL)
        case ir.Op("real" | "double", (argument,)):
            inner = _expr(argument)
            return inner if inner.type is Type.REAL else ir.Op("real", (inner,), Type.REAL)
        case ir.Op():
            return _retyped(replace(expr, args=tuple(map(_expr, expr.args))))
        case ir.Element():
            return _retyped(replace(expr, indices=tuple(map(_expr, expr.indices))))
        case ir.Read():
            places = (ir.At(_expr(s.position)) if isinstance(s, ir.At) else s for s in expr.subscripts)
            return _retyped(replace(expr, subscripts=tuple(places)))
        case ir.Var():
            return _retyped(expr)
    return expr
