"""Fields that hold a time for each cell, such as an age, a countdown or the time of the last event.

apply left over [1:n] = select(v[$0] > 30.0d0, rest, max(left[$0] - dt, 0.0d0))
"""

from collections.abc import Iterator

from f2wse.ir import nodes as ir
from f2wse.ir.walk import blocks, names_in, writes
from f2wse.passes.cells import here, varies
from f2wse.precision.flow import Flow, reached


def arms(expr: ir.Expr) -> Iterator[ir.Expr]:
    """The values that it chooses among."""
    if isinstance(expr, ir.Op) and expr.name in ("select", "min", "max"):
        for arg in expr.args[expr.name == "select" :]:
            yield from arms(arg)
    else:
        yield expr


def step_of(arm: ir.Expr) -> ir.Expr | None:
    """The scalar that is added to a field's value, or taken from it."""
    if not isinstance(arm, ir.Op) or arm.name not in ("add", "sub"):
        return None
    steps = [arg for arg in arm.args if not varies(arg)]
    return steps[0] if len(steps) == 1 else None


def timers(flow: Flow) -> set[str]:
    """Those whose cells are only set to scalars or moved on by them. Data may decide when."""
    fields = {field.name: field for field in flow.region.fields if field.type is not ir.Type.BOOL}

    def keeps_time(arm: ir.Expr, field: ir.Field) -> bool:
        own = here(field.name, field.axes, field)
        scalar = step_of(arm) if isinstance(arm, ir.Op) and own in arm.args else arm
        if scalar is None or varies(scalar):
            return arm == own
        return reached(flow.sources, names_in(scalar)).isdisjoint(fields)

    found = fields.keys() & flow.written
    for statement in (*flow.statements, *flow.call_outs):
        if isinstance(statement, ir.Apply) and statement.field in found:
            if not all(keeps_time(arm, fields[statement.field]) for arm in arms(statement.value)):
                found.remove(statement.field)
        elif isinstance(statement, ir.Bind) or not blocks(statement):
            found -= writes([statement])
    return found
