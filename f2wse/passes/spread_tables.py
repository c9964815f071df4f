"""Lays long tables along the grid, for a region that does not fit while every PE holds them whole.

Such a table is usually a coordinate, of which the step only looks up a place. That then costs a reduction.

    table in x: f32[1:900]               field in x: f32[1:900, _]
    set at = 2.0 * x[i]         ->       set probe = -0.0
                                         reduce probe over [i, _] by add = x[$0]
                                         set at = 2.0 * probe
"""

from collections.abc import Iterator
from dataclasses import replace

from f2wse.ir import nodes as ir
from f2wse.ir.operators import number
from f2wse.ir.walk import expressions, map_blocks, names_in, rewrite, statements, subexpressions, writes
from f2wse.passes.cells import Cells, here, span_of, within

SHORTEST = 64  # elements; a shorter table takes less memory than the code of a probe


def spread_tables(region: ir.Region, grid: Cells) -> ir.Region:
    """The region has no sizes left."""
    others = (s for s in statements(region.body) if not _may_probe(s))
    kept = writes(region.body).union(*(names_in(expr) for s in others for expr in expressions(s)))
    fields = {t.name: field for t in region.tables if t.name not in kept and (field := _as_field(t, grid))}
    probes: list[ir.Scalar] = []

    def block(body: ir.Block) -> ir.Block:
        return tuple(new for statement in body for new in with_probes(statement))

    def with_probes(statement: ir.Statement) -> Iterator[ir.Statement]:
        before: list[ir.Statement] = []

        def probed(expr: ir.Expr) -> ir.Expr:
            if not isinstance(expr, ir.Element) or not (field := fields.get(expr.table)):
                return expr
            name, place = f"f2wse_probe_{len(probes)}", ir.Range(expr.indices[0], expr.indices[0])
            probes.append(ir.Scalar(name, field.type, ir.Intent.LOCAL))
            box = tuple(place if axis in field.axes else None for axis in range(region.rank))
            before.append(ir.Assign(ir.Var(name, field.type), number(-0.0, field.type), statement.source))
            before.append(ir.Reduce(name, "add", box, here(field.name, field.axes, field), statement.source))
            return ir.Var(name, field.type)

        if isinstance(statement, ir.Assign) and not names_in(statement.value).isdisjoint(fields):
            statement = replace(statement, value=rewrite(statement.value, probed))
        yield from (*before, map_blocks(statement, block))

    body = block(region.body)
    tables = tuple(table for table in region.tables if table.name not in fields)
    scalars = (*region.scalars, *probes)
    return replace(
        region, scalars=scalars, fields=(*region.fields, *fields.values()), tables=tables, body=body
    )


def _may_probe(statement: ir.Statement) -> bool:
    """A probe comes before its statement, so the statement must be sure to read the element."""
    if not isinstance(statement, ir.Assign) or not isinstance(statement.target, ir.Var):
        return False
    nodes = subexpressions(statement.value)
    return not any(isinstance(node, ir.Op) and node.name in ("select", "and", "or") for node in nodes)


def _as_field(table: ir.Table, grid: Cells) -> ir.Field | None:
    span = span_of(table.bounds[0])
    is_line = len(table.bounds) == 1 and table.window is None and table.type.is_real
    if not is_line or table.intent is not ir.Intent.IN or not span or span[1] - span[0] < SHORTEST:
        return None
    axes = [axis for axis, cells in grid.items() if within(span, cells)]
    return ir.Field(table.name, table.type, table.intent, (axes[0],), table.bounds) if axes else None
