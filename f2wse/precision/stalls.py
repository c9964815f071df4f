"""Ends a loop whose tolerance the device cannot reach, so that the host runs it.

A convergence test compares a *measure*, which comes from a reduction, with a limit. Once the measure is
rounding noise, it rises and falls without getting any lower. The device counts such turns.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import LARGEST_REAL, const, number, op
from f2wse.ir.walk import blocks, expressions, names_in, statements, subexpressions, writes
from f2wse.passes.cells import varies
from f2wse.precision.flow import TESTS, is_sweep, operand_names, outside_sweeps, reached
from f2wse.precision.formats import PAIRS
from f2wse.precision.instruments import Instruments, every, some

PATIENCE = 16  # turns, beside half as many as the iterations that led to the lowest measure
LONG_PATIENCE = 2048  # likewise, if the measure does not look like noise but nothing else can end the loop
NEAR = 2.0**12  # times a small limit: the device's noise is no more if that of real(8) is under the limit
SMALL_LIMIT = 2.0**-24
SAMPLED = 8  # a test at every point is measured in every so many iterations

Loop = ir.Loop | ir.While


class _Test(NamedTuple):
    measure: ir.Expr
    limit: ir.Expr


def watch_stalls(instruments: Instruments) -> None:
    for loop in outside_sweeps(instruments.region.body):
        if isinstance(loop, Loop) and loop.body and not is_sweep(loop):
            _Watch(instruments, loop).add()


def has_convergence_test(region: ir.Region) -> bool:
    instruments = Instruments(region, PAIRS)
    watch_stalls(instruments)
    return instruments.result() is not region


def _own(block: ir.Block) -> Iterator[ir.Statement]:
    """The statements that run at most once in an iteration."""
    for statement in block:
        yield statement
        for inner in () if isinstance(statement, Loop) else blocks(statement):
            yield from _own(inner)


def _operations(roots: Iterable[ir.Expr]) -> Iterator[ir.Op]:
    """Those that take reals of either kind."""
    nodes = (node for root in roots for node in subexpressions(root))
    return (node for node in nodes if isinstance(node, ir.Op) and node.args[0].type.is_real)


def _narrow(expr: ir.Expr) -> ir.Expr:
    return expr if expr.type is Type.REAL else op("real", expr)


def _is_a_size(expr: ir.Expr) -> bool:
    """Whether this may be the magnitude of a change or of a residual."""
    return any(node.name in ("abs", "sqrt", "hypot") or _is_square(node) for node in _operations([expr]))


def _is_square(node: ir.Op) -> bool:
    return node.name in ("powi", "pow") or (node.name == "mul" and all(map(varies, node.args)))


class _Watch:
    def __init__(self, instruments: Instruments, loop: Loop) -> None:
        self.instruments, self.flow, self.format = instruments, instruments.flow, instruments.format
        self.loop = loop
        self.inside = list(statements(loop.body))
        self.reductions = [s for s in self.inside if isinstance(s, ir.Reduce) and s.operator != "min"]
        self.temporaries = {s.name for s in self.inside if isinstance(s, ir.Temp)}
        self.reason = self.format.out_of_reach
        self.leaving: list[ir.If | ir.While] = [loop] if isinstance(loop, ir.While) else []
        self.leaving += [s for s in _own(loop.body) if isinstance(s, ir.If) and self.may_leave(s)]
        # The logicals and integers by which a test may end the loop.
        self.flags = {n for s in self.leaving for n in self.whole_names(s.condition)}
        stores = [(writes([s]), s) for s in self.inside if not isinstance(s, Loop)]
        while True:
            roots = (root for names, s in stores if names & self.flags for root in expressions(s))
            if (more := {name for root in roots for name in self.whole_names(root)}) <= self.flags:
                break
            self.flags |= more

    @staticmethod
    def whole_names(expr: ir.Expr) -> set[str]:
        leaves = (node for node in subexpressions(expr) if isinstance(node, ir.Var | ir.Read))
        return {n.name if isinstance(n, ir.Var) else n.field for n in leaves if not n.type.is_real}

    def may_leave(self, branch: ir.If) -> bool:
        """In a loop without a condition, a call-out may be a STOP."""
        is_endless = isinstance(self.loop, ir.While) and isinstance(self.loop.condition, ir.Const)
        own = {s.label for s in statements([branch]) if isinstance(s, Loop)}
        return any(
            (isinstance(s, ir.Exit) and s.label not in own) or (is_endless and isinstance(s, ir.CallOut))
            for s in statements([branch])
        )

    def add(self) -> None:
        loop, before = self.loop, self.instruments.before
        for test in self.scalar_tests(loop) if isinstance(loop, ir.While) else ():
            self.instruments.after[id(loop.body[-1])] += self.watching(test, loop.source)
        for statement in _own(loop.body):
            if statement not in self.leaving and not writes([statement]) & self.flags:
                continue
            if isinstance(statement, ir.If | ir.Assign):
                for test in self.scalar_tests(statement):
                    before[id(statement)] += self.watching(test, statement.source)
            elif isinstance(statement, ir.Apply | ir.Reduce):
                for test in self.point_tests(statement):
                    before[id(statement)] += self.sampling(test, statement)
            elif is_sweep(statement):
                self.through_sweep(statement)

    def comparisons(self, roots: Iterable[ir.Expr]) -> Iterator[ir.Op]:
        """Those of real(8), and those of a real(4) that is made of a changing field of real(8)."""
        fields = {field.name for field in self.flow.region.fields if field.type is Type.DOUBLE}
        for node in dict.fromkeys(node for node in _operations(roots) if node.name in TESTS):
            origins = reached(self.flow.sources, names_in(node))
            if node.args[0].type is Type.DOUBLE or origins & fields & self.flow.written:
                yield node

    def scalar_tests(self, statement: ir.Statement) -> Iterator[_Test]:
        for node in self.comparisons(expressions(statement)):
            if operand_names(node) & self.flow.accumulated:
                continue
            a, b = node.args
            if self.folded_into(a) and self.folded_into(b):
                yield _Test(op("max", a, b), op("min", a, b))
            elif self.folded_into(a) or self.folded_into(b):
                yield _Test(a, b) if self.folded_into(a) else _Test(b, a)

    def folded_into(self, expr: ir.Expr) -> list[ir.Reduce]:
        names = reached(self.flow.assigned_from, names_in(expr))
        return [reduction for reduction in self.reductions if reduction.scalar in names]

    def point_tests(self, statement: ir.Apply | ir.Reduce) -> Iterator[_Test]:
        """In a loop without a count, any test that can end it may be one of convergence."""
        for node in self.comparisons([statement.value]):
            if not varies(node):
                continue
            a, b = node.args
            sizes = [x for x in (a, b) if any(map(_is_a_size, [x, *self.definitions(names_in(x))]))]
            if sizes and varies(sizes[0]):
                yield _Test(a, b) if sizes[0] == a else _Test(b, a)
            elif isinstance(self.loop, ir.While) and varies(a) and varies(b):
                yield _Test(op("abs", op("sub", a, b)), number(0, Type.DOUBLE))
            elif isinstance(self.loop, ir.While):
                yield _Test(*(op("abs", side) for side in ((a, b) if varies(a) else (b, a))))

    def definitions(self, names: set[str]) -> list[ir.Expr]:
        stores = (s for s in self.inside if isinstance(s, ir.Apply | ir.Assign))
        return [store.value for store in stores if writes([store]) & names]

    def over_box(self, test: _Test, statement: ir.Apply | ir.Reduce) -> tuple[ir.Block, ir.Block, ir.Block]:
        """What comes before a test at every point, beside it, and after it."""
        at, sides = statement.source, [(self.instruments.scalar("largest"), side) for side in test]
        first = tuple(ir.Assign(largest, const(0.0), at) for largest, _ in sides)
        beside = tuple(
            ir.Reduce(largest.name, "max", statement.box, _narrow(side), at)
            if varies(side)
            else ir.Assign(largest, _narrow(side), at)
            for largest, side in sides
        )
        whole = _Test(*(op("double", largest) for largest, _ in sides))
        return first, beside, self.watching(whole, at, is_squared=not self.is_linear(test.measure))

    def sampling(self, test: _Test, statement: ir.Apply | ir.Reduce) -> ir.Block:
        at, turn = statement.source, self.instruments.scalar("turn", Type.INT)
        first, beside, after = self.over_box(test, statement)
        return (
            ir.If(op("eq", turn, const(0)), (*first, *beside, *after), (), at),
            ir.Assign(turn, op("mod", op("add", turn, const(1)), const(SAMPLED)), at),
        )

    def through_sweep(self, sweep: ir.Statement) -> None:
        """A sweep can take one more reduction, but no condition around that."""
        for statement in statements([sweep]):
            if isinstance(statement, ir.Apply | ir.Reduce) and writes([statement]) & self.flags:
                for test in self.point_tests(statement):
                    first, beside, after = self.over_box(test, statement)
                    is_outside = not names_in(test.limit) & writes([sweep]) and not varies(test.limit)
                    self.instruments.before[id(sweep)] += (*first, *beside[1:] * is_outside)
                    self.instruments.before[id(statement)] += beside[: 2 - is_outside]
                    self.instruments.after[id(sweep)] += after

    def is_linear(self, measure: ir.Expr) -> bool:
        values = [measure, *self.definitions(names_in(measure) & self.temporaries)]
        return not any(map(_is_square, _operations(values)))

    def is_squared(self, measure: ir.Expr) -> bool:
        """Errs towards True, which takes a measure for noise only much later."""
        scalars = [measure, *self.definitions(reached(self.flow.assigned_from, names_in(measure)))]
        values = [reduction.value for reduction in self.folded_into(measure)]
        values += self.definitions({name for value in values for name in names_in(value)} & self.temporaries)
        has_root = any(node.name == "sqrt" for node in _operations(scalars))
        return any(map(_is_square, _operations([*values, *scalars]))) and not has_root

    @property
    def is_open_ended(self) -> bool:
        """Whether nothing but convergence can end the loop."""
        nodes = (node for s in self.leaving for node in subexpressions(s.condition))
        tests = [node for node in nodes if isinstance(node, ir.Op) and node.name in TESTS]
        others = (t for t in tests if not self.folded_into(t) or operand_names(t) & self.flow.accumulated)
        return isinstance(self.loop, ir.While) and not any(others)

    def watching(self, test: _Test, at: ir.Source, is_squared: bool = False) -> ir.Block:
        """Every comparison is written so that a NaN counts as a stall."""
        new, bits = self.instruments.scalar, self.format.bits
        size, last, lowest, highest, peak = map(new, ("measure", "last", "lowest", "highest", "peak"))
        credit, left = new("credit", Type.INT), new("patience", Type.INT)
        is_stuck = new("stuck", Type.BOOL)
        limit = _narrow(test.limit)

        def store(target: ir.Var, value: ir.Expr) -> ir.Assign:
            return ir.Assign(target, value, at)

        def at_most(value: ir.Expr, factor: float, other: ir.Expr) -> ir.Expr:
            return op("not", op("gt", value, op("mul", const(factor), other)))

        self.instruments.before[id(self.loop)] += [
            store(lowest, const(LARGEST_REAL)),
            store(credit, const(2 * PATIENCE)),
            store(left, const(PATIENCE)),
            store(is_stuck, const(False)),
        ]
        # A cap on the iterations may end the loop before the patience does.
        self.instruments.after[id(self.loop)] += [ir.Check(op("not", is_stuck), self.reason, at)]
        deep = self.format.noise
        is_noise = some(
            at_most(size, deep, op("max", peak, const(1.0))),
            every(op("le", limit, const(SMALL_LIMIT)), at_most(size, NEAR, limit)),
            op("lt", left, const(-LONG_PATIENCE)) if self.is_open_ended else const(False),
        )
        has_stalled = every(op("not", op("le", size, limit)), is_noise)
        turn = (
            store(left, op("sub", left, const(1))),
            store(is_stuck, every(op("gt", size, limit), at_most(size, deep, peak))),
            ir.Check(op("not", every(op("lt", left, const(0)), has_stalled)), self.reason, at),
        )
        progress: ir.Block = (
            store(lowest, size),
            store(highest, size),
            store(is_stuck, const(False)),
            store(left, op("div", credit, const(2))),
        )
        if self.format.is_paired:  # luck may take the noise under the limit, but not when real(8) gets there
            power = 2 if is_squared or self.is_squared(test.measure) else 1
            is_hopeless = every(
                op("gt", size, number(0, Type.REAL)),
                at_most(size, deep**power, peak),
                at_most(op("abs", limit), 2.0 ** ((2 - bits) * power), peak),
            )
            progress += (ir.Check(op("not", is_hopeless), self.reason, at),)
        no_progress = ir.If(op("lt", size, last), (), turn, at)
        rising = ir.If(op("gt", size, highest), (store(highest, size),), (no_progress,), at)
        return (
            store(size, _narrow(test.measure)),
            store(peak, op("max", peak, size)),
            store(credit, op("add", op("min", credit, const(2**30)), const(1))),
            ir.If(op("lt", size, lowest), progress, (rising,), at),
            store(last, size),
        )
