"""Partial evaluation: puts the real sizes into a region, and folds what then is constant.

Branches that cannot be taken, checks that cannot fail and empty boxes go. With n = 9:

    if n > 4 { apply v over [2:n - 1] = u[$0-1] }    ->    apply v over [2:8] = u[$0-1]
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from f2wse.codes import Code
from f2wse.ir.nodes import (
    Apply,
    At,
    Bind,
    Block,
    Check,
    Const,
    Coord,
    Expr,
    Field,
    If,
    Multiply,
    Near,
    Prepare,
    Range,
    Read,
    Reduce,
    Region,
    Scaled,
    Statement,
    Subscript,
    Swap,
    Temp,
    Var,
)
from f2wse.ir.operators import const
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import map_blocks, map_expressions, parts_of, rewrite, statements, subexpressions
from f2wse.passes.cells import (
    declarations,
    integer,
    plus,
    scale_of,
    scaled,
    scaled_position,
    span_of,
    split_constant,
)
from f2wse.passes.switches import without_dead


def fix_sizes(region: Region, sizes: Mapping[str, int]) -> Region:
    """Raises Refusal if these sizes are sure to fail a check, or leave a bound undefined."""
    region = without_dead(region, sizes)
    region = _folded(region, {size.name: int(sizes[size.name]) for size in region.sizes})
    _refuse_certain_faults(region)
    return region


def _folded(region: Region, sizes: Mapping[str, int]) -> Region:
    declared = declarations(region)

    def fold(expr: Expr) -> Expr:
        return rewrite(expr, lambda e: const(sizes[e.name]) if isinstance(e, Var) and e.name in sizes else e)

    def bounds(ranges: tuple[Range, ...]) -> tuple[Range, ...]:
        return tuple(Range(fold(extent.low), fold(extent.high)) for extent in ranges)

    def block(body: Block) -> Block:
        folded = (map_blocks(map_expressions(statement, fold), block) for statement in body)
        return tuple(result for statement in folded for result in _simplified(statement, declared))

    fields = tuple(replace(field, bounds=bounds(field.bounds)) for field in region.fields)
    tables = tuple(replace(table, bounds=bounds(table.bounds)) for table in region.tables)
    return replace(region, sizes=(), fields=fields, tables=tables, body=block(region.body))


def _simplified(statement: Statement, declared: Mapping[str, Field | Temp]) -> Iterator[Statement]:
    match statement:
        case If(Const(value), then, otherwise):
            yield from then if value else otherwise
        case Check(Const(True)):
            pass
        case Apply(box=box) | Reduce(box=box):
            spans = [span_of(extent) for extent in box if extent]
            if all(span is None or span[0] <= span[1] for span in spans):
                yield _on_planes(statement, declared)
        case _:
            yield statement


def _on_planes(statement: Apply | Reduce, declared: Mapping[str, Field | Temp]) -> Apply | Reduce:
    """One spelling for planes: `Near` where the distance is known, and no box axis that the target lacks."""
    planes = {axis: e.low for axis, e in enumerate(statement.box) if e and e.low == e.high}
    dropped = planes.keys() - declared[statement.field].axes if isinstance(statement, Apply) else set()

    def respelt(axis: int, subscript: Subscript) -> Subscript:
        if isinstance(subscript, Scaled):
            if not _is_settled(subscript):
                return subscript
            subscript = scaled(*scale_of(subscript))
        if isinstance(subscript, Scaled) and axis in planes:
            subscript = At(scaled_position(subscript, planes[axis]))
        if axis in dropped:
            return (
                At(plus(planes[axis], integer(subscript.offset)))
                if isinstance(subscript, Near)
                else subscript
            )
        if axis in planes and isinstance(subscript, At):
            (base, start), (other, end) = split_constant(planes[axis]), split_constant(subscript.position)
            if base == other:
                return Near(const(end - start))
        return subscript

    def change(expr: Expr) -> Expr:
        if isinstance(expr, Coord):
            return planes.get(expr.axis, expr)
        if isinstance(expr, Read):
            return replace(expr, subscripts=tuple(map(respelt, declared[expr.field].axes, expr.subscripts)))
        return expr

    box = tuple(None if axis in dropped else extent for axis, extent in enumerate(statement.box))
    return replace(statement, box=box, value=rewrite(statement.value, change))


def _is_settled(subscript: Scaled) -> bool:
    is_known = all(isinstance(part, Const) for part in parts_of(subscript))
    return is_known and integer(subscript.factor) > 0 and integer(subscript.divisor) > 0


def _refuse_certain_faults(region: Region) -> None:
    for statement in region.body:
        if isinstance(statement, Check) and isinstance(statement.condition, Const):
            raise Refusal(Code.FAILED_CHECK, statement.reason, statement.source)
    # What is left unfolded of a size expression has overflowed or divided by zero.
    shapes = [
        (end, region.source) for field in region.fields for r in field.bounds for end in (r.low, r.high)
    ]
    declared = declarations(region)
    for statement in statements(region.body):
        if isinstance(statement, Apply | Reduce):
            wide = [extent for extent in statement.box if extent and extent.low != extent.high]
            shapes += [(end, statement.source) for extent in wide for end in (extent.low, extent.high)]
            reads = [node for node in subexpressions(statement.value) if isinstance(node, Read)]
            shapes += [
                (s.offset, statement.source) for r in reads for s in r.subscripts if isinstance(s, Near)
            ]
            if not all(_is_settled(s) for r in reads for s in r.subscripts if isinstance(s, Scaled)):
                reason = "these sizes give a subscript no positive stride"
                raise Refusal(Code.BAD_SIZE, reason, statement.source)
        elif isinstance(statement, Multiply | Prepare):
            spans = [statement.rows, *([statement.columns] if isinstance(statement, Multiply) else [])]
            shapes += [(end, statement.source) for span in spans for end in (span.low, span.high)]
        for group in _exchanged(statement):
            if len({getattr(declared[name], "bounds", None) for name in group}) > 1:
                names = " and ".join(map(region.spelled, group))
                reason = f"{names} take each other's place but have different bounds"
                raise Refusal(Code.DIFFERENT_BOUNDS, reason, statement.source)
    for expr, source in shapes:
        if not isinstance(expr, Const):
            raise Refusal(Code.BAD_SIZE, "a loop or array bound cannot be computed from these sizes", source)


def _exchanged(statement: Statement) -> list[tuple[str, ...]]:
    if isinstance(statement, Swap):
        return [(statement.first, statement.second)]
    return [view.choices for view in statement.views] if isinstance(statement, Bind) else []
