"""Hands over to the host if rounding decides a test of times or coordinates.

Unlike the values of a field, those often lie right on a threshold. Whether `3*0.1d0 <= 0.3d0` holds is a
matter of the 53rd bit, which the device lacks. The same goes for `int(t/dt)`.
"""

from collections.abc import Iterator
from functools import reduce

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import const, fits, number, op, single
from f2wse.ir.walk import expressions, names_in, subexpressions, writes
from f2wse.passes.cells import varies
from f2wse.passes.steps import time_loop
from f2wse.precision.flow import TESTS, operations, outside_sweeps, reached
from f2wse.precision.instruments import Instruments, every, some

NEARNESS = 2.0**-40  # relative to the terms. A clock's rounding errors add up
REASON = (
    "a value lies so near to a threshold that the last digits of real(8) decide, and the device lacks those"
)

_CUTS = ("int", "ifloor", "iceil", "floor", "ceil")
_COPYING = ("neg", "abs", "min", "max", "sign", "select", "rounded", *TESTS)
_RATIONAL = (*_COPYING, *_CUTS, "nint", "add", "sub", "mul", "div", "powi", "mod", "modulo", "real", "sqrt")


def watch_ties(instruments: Instruments) -> None:
    ties = _Ties(instruments)
    for statement in outside_sweeps(instruments.region.body):
        if isinstance(statement, ir.Multiply | ir.Prepare):  # the host script evaluates their entries
            continue
        nodes = [node for node in dict.fromkeys(operations(expressions(statement))) if ties.is_round(node)]
        found = [(node, tie) for node in nodes if (tie := ties.tie(node)) != const(False)]
        checks: list[ir.Statement] = [
            ir.Check(op("not", tie), REASON, statement.source) for node, tie in found if not varies(node)
        ]
        at_points = [(node, tie) for node, tie in found if varies(node)]
        if at_points and isinstance(statement, ir.Apply | ir.Reduce) and instruments.format.is_paired:
            checks += ties.at_points(statement, at_points)
        instruments.before[id(statement)] += checks
        if isinstance(statement, ir.While) and statement.body:
            instruments.after[id(statement.body[-1])] += checks


def _is_short(value: float) -> bool:
    return not fits(value, Type.REAL) or single(const(float(value))) == value


class _Ties:
    def __init__(self, instruments: Instruments) -> None:
        self.instruments, self.flow, region = instruments, instruments.flow, instruments.region
        self.values: dict[str, list[ir.Expr]] = {}
        for statement in self.flow.statements:
            if isinstance(statement, ir.Apply | ir.Assign):
                self.values.setdefault(writes([statement]).pop(), []).append(statement.value)
        has_axes = region.rank > 1 or time_loop(region)
        coordinates = {f.name for f in region.fields if len(f.axes) == 1 and has_axes} - self.flow.changing
        self.data = {f.name for f in region.fields if f.type.is_real} - coordinates
        self.declared = {item.name for items in (region.sizes, region.scalars) for item in items}

    def origins(self, expr: ir.Expr) -> set[str]:
        return reached(self.flow.sources, names_in(expr))

    def formulas(self, expr: ir.Expr) -> list[ir.Expr]:
        """The expression, and all that went into it."""
        return [expr, *(value for name in sorted(self.origins(expr)) for value in self.values.get(name, ()))]

    def is_round(self, node: ir.Op) -> bool:
        """An adaptive clock counts too, since its step is often held at a limit."""
        if node.name not in (*TESTS, *_CUTS, "nint", "mod", "modulo"):
            return False
        is_clock = not varies(node) and names_in(node) & self.flow.accumulated & self.values.keys()
        return bool(is_clock) or not self.origins(node) & self.data

    def tie(self, node: ir.Op) -> ir.Expr:
        """Whether the operation is too close to call."""
        if node.name in TESTS:
            a, b = node.args
            formulas = [*self.formulas(a), *self.formulas(b)]
            if all(each.name in _COPYING for each in operations(formulas)):
                return const(False)  # the launcher keeps the order of what is only copied
            gap, terms = op("sub", a, b), [*self.terms(a), *self.terms(b)]
        else:
            a = op("div", *node.args) if node.name in ("mod", "modulo") else node.args[0]
            half = number(0.5, Type.DOUBLE)
            nearest = (
                op("add", op("floor", a), half) if node.name == "nint" else op("floor", op("add", a, half))
            )
            b, gap, terms = nearest, op("sub", a, nearest), [a]
        scale = reduce(lambda x, y: op("add", x, y), (op("abs", op("real", term)) for term in terms))
        distance = op("abs", op("real", gap))
        is_near = op("lt", distance, op("mul", const(NEARNESS), scale))
        if self.is_made_from(a, b) or self.is_made_from(b, a):  # as by t = min(t + dt, t_end)
            is_near = op("and", is_near, op("gt", distance, const(0.0)))
        return every(self.is_inexact(node), is_near)

    def is_made_from(self, value: ir.Expr, limit: ir.Expr) -> bool:
        stores = self.formulas(value)[1:]
        return isinstance(limit, ir.Var | ir.Const) and any(limit in subexpressions(each) for each in stores)

    def terms(self, expr: ir.Expr, depth: int = 2) -> Iterator[ir.Expr]:
        """Those whose rounding errors a sum may have been left with."""
        match expr:
            case ir.Op("add" | "sub" | "neg" | "abs", args):
                for arg in args:
                    yield from self.terms(arg, depth)
            case ir.Op("sin" | "cos" | "mod" | "modulo", (argument, *_)):
                yield argument
            case ir.Var(name) | ir.Read(name) if depth and len(self.values.get(name, ())) == 1:
                inner = self.terms(self.values[name][0], depth - 1)
                invariant = self.declared - self.flow.changing
                yield from (expr, *(t for t in inner if not varies(t) and names_in(t) <= invariant))
            case _:
                yield expr

    def is_inexact(self, node: ir.Op) -> ir.Expr:
        """Multiples of 0.25 meet their thresholds exactly, on the device as on the host."""
        formulas = self.formulas(node)
        leaves = dict.fromkeys(n for root in formulas for n in subexpressions(root) if n.type is Type.DOUBLE)
        if any(map(self.may_be_long, leaves)):
            return const(True)
        inputs = (leaf for leaf in leaves if isinstance(leaf, ir.Var) and leaf.name not in self.values)
        return some(*(op("ne", op("double", op("real", leaf)), leaf) for leaf in inputs))

    def may_be_long(self, node: ir.Expr) -> bool:
        """Whether it may have more than 24 bits, whatever the scalars hold."""
        match node:
            case ir.Const(value):
                return not _is_short(value)
            case ir.Op(name):
                return name not in (*_RATIONAL, "double")
            case ir.Read(name) | ir.Element(name):
                return name not in self.values
        return False

    def at_points(self, statement: ir.Apply | ir.Reduce, found: list[tuple[ir.Op, ir.Expr]]) -> ir.Block:
        """If no step changes the tests, they are looked at once."""
        at, flag = statement.source, self.instruments.scalar("tie")
        marks = op("select", some(*(tie for _, tie in found)), const(1.0), const(0.0))
        looking = ir.Reduce(flag.name, "max", statement.box, marks, at)
        body: ir.Block = (looking, ir.Check(op("le", flag, const(0.0)), REASON, at))
        names = reached(self.flow.sources, (n for root in expressions(looking) for n in names_in(root)))
        once = {name for name, values in self.values.items() if len(values) == 1} - self.flow.accumulated
        if names & (self.flow.changing - once):
            return body
        is_done = self.instruments.scalar("has_looked", Type.INT)
        return (ir.If(op("eq", is_done, const(0)), (*body, ir.Assign(is_done, const(1), at)), (), at),)
