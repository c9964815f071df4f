"""Hands over to the host if rounding decides a test of times or coordinates.

Unlike the values of a field, those often lie right on a threshold. Whether `3*0.1d0 <= 0.3d0` holds is a
matter of the 53rd bit, which the device lacks. The same goes for `int(t/dt)`.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import zip_longest

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import const, fits, number, op, single
from f2wse.ir.walk import expressions, names_in, statements, subexpressions, writes
from f2wse.passes.cells import varies
from f2wse.passes.steps import time_loop
from f2wse.precision.flow import TESTS, is_sweep, operations, outside_sweeps, reached
from f2wse.precision.formats import PAIRS
from f2wse.precision.instruments import Instruments, every, some
from f2wse.precision.timers import arms, step_of, timers

NEARNESS = 2.0**-40  # relative to the terms. A clock's rounding errors add up
NEARNESS_IN_STEPS = 2.0**-24  # a countdown keeps the errors of the large values that it began with
LARGE_MODULUS = 2.0**20  # as generators of random numbers have
REASON = "the last digits of real(8) decide a threshold or a remainder, and the device lacks those"

_ZERO = number(0, Type.DOUBLE)
_CUTS = ("int", "ifloor", "iceil", "floor", "ceil")
_COPYING = ("neg", "abs", "min", "max", "sign", "select", "rounded", *TESTS)
_RATIONAL = (*_COPYING, *_CUTS, "nint", "add", "sub", "mul", "powi", "mod", "modulo", "real", "sqrt")


def watch_ties(instruments: Instruments) -> None:
    ties = _Ties(instruments)
    for statement in outside_sweeps(instruments.region.body):
        found = ties.of(statement)
        checks: list[ir.Statement] = [_check(tie, statement) for tie in found if not varies(tie)]
        at_points = [tie for tie in found if varies(tie)]
        if at_points and isinstance(statement, ir.Apply | ir.Reduce):
            checks += ties.at_points(statement, at_points)
        instruments.before[id(statement)] += checks
        if isinstance(statement, ir.While) and statement.body:
            instruments.after[id(statement.body[-1])] += checks
        if isinstance(statement, ir.Loop) and is_sweep(statement) and instruments.format.is_paired:
            ties.through_sweep(statement)


def _check(tie: ir.Expr, statement: ir.Statement) -> ir.Check:
    return ir.Check(op("not", tie), REASON, statement.source)


def _is_short(value: float) -> bool:
    return not fits(value, Type.REAL) or single(const(float(value))) == value


def _box(statement: ir.Statement) -> ir.Box:
    return statement.box if isinstance(statement, ir.Apply | ir.Reduce) else ()


def _is_near(gap: ir.Expr, terms: Iterable[ir.Expr], nearness: float = NEARNESS) -> ir.Expr:
    sizes = [op("abs", op("real", term)) for term in terms if term != _ZERO]
    if not sizes:
        return const(False)
    return op("lt", op("abs", op("real", gap)), op("mul", const(nearness), reduce(partial(op, "add"), sizes)))


class _Ties:
    def __init__(self, instruments: Instruments) -> None:
        self.instruments, self.flow, region = instruments, instruments.flow, instruments.region
        self.timers = timers(self.flow)
        self.values: dict[str, list[ir.Expr]] = {}
        self.boxes: dict[ir.Expr, ir.Box] = {}  # over which each of those is stored
        for statement in self.flow.statements:
            if isinstance(statement, ir.Apply | ir.Assign):
                (name,) = writes([statement])
                values = list(arms(statement.value)) if name in self.timers else [statement.value]
                self.values.setdefault(name, []).extend(values)
                self.boxes |= dict.fromkeys(values, _box(statement))
        self.sources = self.flow.sources | {
            name: {used for value in self.values[name] for used in names_in(value)} for name in self.timers
        }
        has_axes = region.rank > 1 or time_loop(region)
        coordinates = {f.name for f in region.fields if len(f.axes) == 1 and has_axes} - self.flow.changing
        self.fields = {field.name for field in region.fields}
        self.data = {f.name for f in region.fields if f.type.is_real} - coordinates
        # The other data may be coordinates or times too.
        self.evolving = (self.data & self.flow.changing) - self.timers
        self.invariant = {i.name for items in (region.sizes, region.scalars) for i in items}
        self.invariant -= self.flow.changing
        roots = (root for statement in self.flow.statements for root in expressions(statement))
        self.alarms = dict.fromkeys(filter(None, map(self.alarm, operations(roots))))

    def of(self, statement: ir.Statement) -> list[ir.Expr]:
        """For each of its operations that may be too close to call, whether it is."""
        if isinstance(statement, ir.Multiply | ir.Prepare):  # the host script evaluates their entries
            return []
        nodes = dict.fromkeys(operations(expressions(statement)))
        found = [self.tie(n, _box(statement)) for n in nodes if self.is_round(n) and not self.alarm(n)]
        if isinstance(statement, ir.Apply):
            found += self.landings(statement)
        found = [tie for tie in found if self.instruments.format.is_paired or not varies(tie)]
        return [tie for tie in (*found, *map(self.loses_units, nodes)) if tie != const(False)]

    def loses_units(self, node: ir.Op) -> ir.Expr:
        """Whether a remainder, as by `mod(a, m)` or `a - m*aint(a/m)`, is of more digits than are held."""
        inner = node.args[0] if node.name in _CUTS else node
        inner = inner.args[0] if isinstance(inner, ir.Op) and inner.name == "abs" else inner
        divisions = ("div",) if node.name in _CUTS else ("mod", "modulo")
        if not isinstance(inner, ir.Op) or inner.name not in divisions or node.name == "abs":
            return const(False)
        dividend, modulus = inner.args
        if (
            not isinstance(modulus, ir.Const)
            or not LARGE_MODULUS <= modulus.value < 2**53
            or modulus.value % 1
        ):
            return const(False)
        bits = (self.instruments.format if varies(dividend) else PAIRS).bits
        return op("gt", op("abs", op("real", dividend)), const(2.0**bits))

    def origins(self, expr: ir.Expr) -> set[str]:
        return reached(self.sources, names_in(expr))

    def formulas(self, expr: ir.Expr) -> list[ir.Expr]:
        """The expression, and all that went into it."""
        return [expr, *(value for name in sorted(self.origins(expr)) for value in self.values.get(name, ()))]

    def is_clock(self, node: ir.Op) -> bool:
        """An adaptive one counts too, since its step is often held at a limit."""
        return not varies(node) and bool(names_in(node) & self.flow.accumulated & self.values.keys())

    def is_round(self, node: ir.Op) -> bool:
        if node.name not in (*TESTS, *_CUTS, "nint", "mod", "modulo"):
            return False
        return self.is_clock(node) or not self.origins(node) & self.evolving

    def alarm(self, node: ir.Op) -> tuple[str, ir.Expr] | None:
        """The timer and the fixed limit that this compares."""
        for timer, limit in (node.args, node.args[::-1]) if node.name in TESTS else ():
            is_fixed = not varies(limit) and names_in(limit) <= self.invariant
            if isinstance(timer, ir.Read) and timer.field in self.timers and is_fixed:
                return timer.field, limit
        return None

    def landings(self, store: ir.Apply) -> Iterator[ir.Expr]:
        """A timer may rest on its limit, so it is watched as it moves and not where it is tested."""
        for limit in (limit for name, limit in self.alarms if name == store.field):
            for arm in arms(store.value):
                if step := step_of(arm):
                    gap = op("sub", arm, limit)
                    is_near = some(_is_near(gap, [step], NEARNESS_IN_STEPS), _is_near(gap, [limit]))
                    yield every(self.is_inexact(gap, store.box), is_near)

    def tie(self, node: ir.Op, box: ir.Box) -> ir.Expr:
        if node.name in TESTS:
            a, b = node.args
            formulas = [*self.formulas(a), *self.formulas(b)]
            if all(each.name in _COPYING for each in operations(formulas)):
                return const(False)  # the launcher keeps the order of what is only copied
            terms = [*self.terms(a), *self.terms(b)]
            if self.origins(node) & self.data and not self.is_clock(node):
                # Data is often equal to its neighbour, so only the threshold gives the scale.
                terms = self.thresholds(node.args) or self.thresholds(terms)
        else:
            a = op("div", *node.args) if node.name in ("mod", "modulo") else node.args[0]
            half = number(0.5, Type.DOUBLE)
            b = op("add", op("floor", a), half) if node.name == "nint" else op("floor", op("add", a, half))
            terms = [a]
        gap = op("sub", a, b)
        is_near = _is_near(gap, terms)
        if self.is_made_from(a, b) or self.is_made_from(b, a):  # as by t = min(t + dt, t_end)
            is_near = op("and", is_near, op("gt", op("abs", op("real", gap)), const(0.0)))
        return every(self.is_inexact(node, box), is_near)

    def thresholds(self, parts: Iterable[ir.Expr]) -> list[ir.Expr]:
        return [part for part in parts if part != _ZERO and not self.origins(part) & self.data]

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
                yield from (expr, *(t for t in inner if not varies(t) and names_in(t) <= self.invariant))
            case _:
                yield expr

    def is_inexact(self, node: ir.Expr, box: ir.Box) -> ir.Expr:
        """Multiples of 0.25 meet their thresholds exactly, on the device as on the host."""
        doubtful: dict[ir.Expr, None] = {}
        for root in self.formulas(node):
            extents = zip_longest(self.boxes.get(root, ()), box)
            is_in_reach = all(own in (None, extent) for own, extent in extents)
            for part in (part for part in subexpressions(root) if part.type is Type.DOUBLE):
                if isinstance(part, ir.Var) and part.name not in self.values:
                    doubtful[part] = None
                elif self.may_be_long(part):
                    is_known = root is node or (is_in_reach and self.is_lasting(part))
                    is_irrational = isinstance(part, ir.Op) and part.name != "div"
                    if isinstance(part, ir.Const) or is_irrational or not is_known:
                        return const(True)
                    doubtful[part] = None
        return some(*(op("ne", op("double", op("real", part)), part) for part in doubtful))

    def is_lasting(self, part: ir.Expr) -> bool:
        """Whether a part of an earlier formula can be looked at again."""
        return names_in(part) <= self.invariant | self.timers | (self.fields - self.flow.changing)

    def may_be_long(self, node: ir.Expr) -> bool:
        """Whether it may have more than 24 bits, although its operands and the scalars have no more."""
        match node:
            case ir.Const(value):
                return not _is_short(value)
            case ir.Op("div", (_, ir.Const(value))):
                return abs(math.frexp(value)[0]) != 0.5
            case ir.Op(name):
                return name not in (*_RATIONAL, "double")
            case ir.Read(name) | ir.Element(name):
                return name not in self.values or name in self.timers
        return False

    def looking(self, flag: ir.Var, statement: ir.Apply | ir.Reduce, ties: list[ir.Expr]) -> ir.Reduce:
        marks = op("select", some(*ties), const(1.0), const(0.0))
        return ir.Reduce(flag.name, "max", statement.box, marks, statement.source)

    def at_points(self, statement: ir.Apply | ir.Reduce, ties: list[ir.Expr]) -> ir.Block:
        """If no step changes the tests, they are looked at once."""
        at, flag = statement.source, self.instruments.scalar("tie")
        looking = self.looking(flag, statement, ties)
        body: ir.Block = (looking, ir.Check(op("le", flag, const(0.0)), REASON, at))
        names = reached(self.flow.sources, (n for root in expressions(looking) for n in names_in(root)))
        once = {name for name, values in self.values.items() if len(values) == 1} - self.flow.accumulated
        if names & (self.flow.changing - (once - self.fields)):
            return body
        is_done = self.instruments.scalar("has_looked", Type.INT)
        return (ir.If(op("eq", is_done, const(0)), (*body, ir.Assign(is_done, const(1), at)), (), at),)

    def through_sweep(self, sweep: ir.Loop) -> None:
        """A sweep can take one more reduction, whose result is checked after it."""
        before, flag = self.instruments.before, None
        for statement in statements(sweep.body):
            ties = self.of(statement)
            if not isinstance(statement, ir.Apply | ir.Reduce):
                before[id(statement)] += [_check(tie, statement) for tie in ties]
            elif ties:
                flag = flag or self.instruments.scalar("tie")
                before[id(statement)].append(self.looking(flag, statement, ties))
        if flag:
            self.instruments.after[id(sweep)].append(_check(op("gt", flag, const(0.0)), sweep))
