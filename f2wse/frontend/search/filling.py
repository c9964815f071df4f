"""Tells a time loop from one that only fills arrays, such as a loop over the shapes of an initial state."""

from f2wse.ir import nodes as ir
from f2wse.ir.walk import statements, subexpressions, writes

_PLAIN = ir.Apply | ir.Assign | ir.Temp | ir.If | ir.Loop | ir.Check


def only_fills(region: ir.Region) -> bool:
    """Whether it stores nothing but scalars in its fields, at places that no stored value decides."""
    filled = writes(region.body) & {field.name for field in region.fields}
    for statement in statements(region.body):
        if not isinstance(statement, _PLAIN):
            return False
        if isinstance(statement, ir.Apply) and statement.field in filled:
            if not _is_fill(statement.value, statement.field, filled):
                return False
        elif isinstance(statement, ir.Apply) and _fields(statement.value) & filled:
            return False
    return bool(filled)


def _is_fill(value: ir.Expr, target: str, filled: set[str]) -> bool:
    """A conditional store reads its target, but only to keep it."""
    match value:
        case ir.Op("select", (condition, *arms)):
            return not _fields(condition) & filled and all(_is_fill(arm, target, filled) for arm in arms)
        case ir.Read(field, subscripts) if field == target:
            return all(subscript == ir.Near(ir.Const(0, ir.Type.INT)) for subscript in subscripts)
    return not _fields(value)


def _fields(value: ir.Expr) -> set[str]:
    return {node.field for node in subexpressions(value) if isinstance(node, ir.Read)}
