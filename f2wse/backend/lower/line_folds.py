"""Lowers a reduction along one axis of the PEs, such as `sum(u, dim=1)`, to one trip for the whole result.

It arrives as a loop that folds one plane after another into an array that lacks the axis. Taken as it
stands, each iteration would broadcast its plane.
"""

from dataclasses import dataclass, replace

from f2wse.backend.lower.formulas import Formulas
from f2wse.backend.lower.workspace import Workspace
from f2wse.backend.plan import LineReduce
from f2wse.backend.spacing.subscripts import scaled_subscripts
from f2wse.ir.nodes import (
    Apply,
    Assign,
    At,
    Box,
    Coord,
    Element,
    Expr,
    Loop,
    Near,
    Op,
    Read,
    Reduction,
    Type,
    Var,
)
from f2wse.ir.operators import const, number, op
from f2wse.ir.walk import names_in, rewrite, subexpressions
from f2wse.passes.bounds import counter_span
from f2wse.passes.cells import Span, box_of, cells_of, integer, range_of, split_constant

NAN, MINUS_INFINITY = (op("div", const(dividend), const(0.0)) for dividend in (0.0, -1.0))


def _neutral(operator: Reduction, kind: Type) -> Expr:
    return number(-0.0, kind) if operator == "add" else op("div", number(0, kind), number(0, kind))


@dataclass(frozen=True, slots=True)
class LineFold:
    """Folds `value` along `axis` into the target of `statement`, over its box."""

    loop: Loop
    statement: Apply
    axis: int
    span: Span
    operator: Reduction
    value: Expr


def line_fold(loop: Loop, work: Workspace) -> LineFold | None:
    """The loop as a fold of reals along an axis that has several PEs, if it is one."""
    span = counter_span(loop)
    if not span or span[0] > span[1] or abs(integer(loop.step)) != 1:
        return None
    match loop.body:
        case (Apply(field, box, value) as statement,) if value.type.is_real and cells_of(box):
            fold = _without(value, work.at_point(field))
        case _:
            return None
    if not fold or field in names_in(fold[1]) or scaled_subscripts(value):
        return None
    for axis in (a for a, along in enumerate(work.placement.axes) if not box[a] and not along.is_local):
        if found := _along(fold[1], Var(loop.counter, Type.INT), axis, work):
            return LineFold(loop, statement, axis, span, fold[0], found)
    return None


def _without(expr: Expr, total: Read) -> tuple[Reduction, Expr] | None:
    """The operator and the rest, if `expr` folds something into `total`."""
    match expr:
        case Op("add" | "max" | "min" as name, (a, b)) if total in (a, b):
            return name, b if a == total else a
        case Op("sub", (a, b)) if a == total:
            return "add", op("neg", b)
        case Op("add" | "sub" as name, (a, b)) if (inner := _without(a, total)) and inner[0] == "add":
            return "add", op(name, inner[1], b)
        case Op("select", (mask, a, b)) if b == total and (inner := _without(a, total)):
            return inner[0], op("select", mask, inner[1], _neutral(inner[0], total.type))
    return None


def _along(value: Expr, counter: Var, axis: int, work: Workspace) -> Expr | None:
    """The value at a point that moves along the axis, if the counter picks only planes of that axis."""

    def respelt(node: Expr) -> Expr:
        if not isinstance(node, Read):
            return node
        subscripts = list(node.subscripts)
        for index, (own, subscript) in enumerate(zip(work.arrays[node.field].axes, subscripts, strict=True)):
            if own == axis and isinstance(subscript, At):
                base, distance = split_constant(subscript.position)
                subscripts[index] = Near(const(distance)) if base == counter else subscript
        return replace(node, subscripts=tuple(subscripts))

    moving = rewrite(value, respelt)
    for node in subexpressions(moving):
        # A plane at any other run-time position needs the checks that only a statement of its own gets.
        if isinstance(node, Read) and any(
            isinstance(s, At) and names_in(s.position) for s in node.subscripts
        ):
            return None
        if isinstance(node, Element) and counter in subexpressions(node):
            return None
    if moving == value:
        return None
    return rewrite(moving, lambda node: Coord(axis) if node == counter else node)


def lower_line_fold(fold: LineFold, formulas: Formulas) -> None:
    work, field, box = formulas.work, fold.statement.field, fold.statement.box
    steps, axes = work.scopes.steps, work.arrays[field].axes
    grid = {axis: (work.placement.axes[axis].low, work.placement.axes[axis].high) for axis in axes}
    whole = box_of(grid, work.rank)
    planes: Box = (*box[: fold.axis], range_of(fold.span), *box[fold.axis + 1 :])
    value = formulas.lowered(fold.value, planes)
    own = work.stored(_neutral(fold.operator, value.type), whole, axes, f"partial_{field}")
    steps.append(work.kernel(own, planes, op(fold.operator, own, value)))
    result: Expr = own
    if own.type is Type.DOUBLE:
        arrived = work.temporary(f"arrived_{field}", own.type, axes)
        kernel = work.kernel(own, whole, op(fold.operator, own, arrived))
        steps.append(LineReduce(own.field, fold.axis, fold.operator, arrived.field, kernel))
    elif fold.operator == "add":
        steps.append(LineReduce(own.field, fold.axis, "add"))
    else:
        # As in partials.csl: a minimum is negated, and a NaN travels as minus infinity beside a flag.
        def signed(expr: Expr) -> Expr:
            return op("neg", expr) if fold.operator == "min" else expr

        is_number = op("eq", own, own)
        peak = work.stored(op("select", is_number, signed(own), MINUS_INFINITY), whole, axes, f"peak_{field}")
        found = work.stored(op("select", is_number, const(1.0), const(0.0)), whole, axes, f"found_{field}")
        steps += [LineReduce(read.field, fold.axis, "max") for read in (peak, found)]
        result = op("select", op("gt", found, const(0.0)), signed(peak), NAN)
    target, loop = work.at_point(field), fold.loop
    work.write(target, box, op(fold.operator, target, result))
    after = const(integer(loop.last) + integer(loop.step))
    steps.append(Assign(Var(loop.counter, Type.INT), after, loop.source))
