"""Bounds checking by range analysis: proves a subscript in bounds, checks it at run time, or refuses.

Fortran that reads outside an array often works by accident, from whatever lies next in memory. The
device cannot reproduce that, so such a loop has to stay on the host. With u over [1:9] and k unknown:

    apply v over [1:9] = u[k]    ->    check 1 <= k && k <= 9 else "..."
                                       apply v over [1:9] = u[k]
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from f2wse.codes import Code
from f2wse.ir.nodes import (
    MEMBER,
    Apply,
    Assign,
    At,
    Block,
    Box,
    Check,
    Const,
    Coord,
    Element,
    Exit,
    Expr,
    Field,
    If,
    Intent,
    Loop,
    Multiply,
    Op,
    Prepare,
    Range,
    Read,
    Reduce,
    Region,
    Scalar,
    Source,
    Statement,
    Type,
    Var,
    While,
)
from f2wse.ir.operators import const, op
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import map_blocks, map_expressions, names_in, reads, rewrite, subexpressions, writes
from f2wse.passes.cells import (
    Cells,
    Names,
    Span,
    border,
    bounds_of,
    box_of,
    declarations,
    here,
    integer,
    points_reading,
    span_of,
    split_constant,
    touched,
    varies,
    within,
)
from f2wse.passes.parity import is_false, limits_of
from f2wse.passes.unswept import Frame, unswept

WIDEST_OVERHANG = 16  # cells past an array's end that a guarded read may reach

# The signs of `a - b` for which each comparison holds.
_SIGNS = {"lt": (-1,), "le": (-1, 0), "eq": (0,), "ne": (-1, 1), "ge": (0, 1), "gt": (1,)}

Path = tuple[Expr, ...]  # the conditions under which a subexpression is used
Counters = Mapping[str, Span]


def guard_bounds(region: Region) -> Region:
    guard = _Guard(region)
    if all(scalar.name != MEMBER for scalar in region.scalars):
        body = guard.whole(region.body)
    else:  # the inputs of one member mean nothing when another runs
        body = tuple(map_blocks(statement, guard.whole) for statement in region.body)
    return replace(region, scalars=region.scalars + tuple(guard.scalars), body=body)


def counter_span(loop: Loop) -> Span | None:
    """The values that the counter can take inside the loop, if its bounds are constants."""
    ends = span_of(Range(loop.first, loop.last))
    if ends is None or not isinstance(loop.step, Const):
        return None
    return ends if integer(loop.step) > 0 else (ends[1], ends[0])


def reach(extent: Range, counters: Counters) -> Span | None:
    """The values that a range or plane can cover, if they are known before the run."""
    if span := span_of(extent):
        return span
    base, distance = split_constant(extent.low)
    if isinstance(base, Var) and base.name in counters:
        return counters[base.name][0] + distance, counters[base.name][1] + distance
    return None


def _narrowed(counters: Counters, condition: Expr, holds: bool) -> Counters:
    """The values that the counters can have where the condition holds, or where it fails."""
    match condition:
        case Op("not", (inner,)):
            return _narrowed(counters, inner, not holds)
        case Op("and" | "or" as name, (a, b)) if holds == (name == "and"):
            return _narrowed(_narrowed(counters, a, holds), b, holds)
        case Op(name, (a, b)) if name in _SIGNS and a.type is Type.INT:
            (left, first), (right, second) = split_constant(a), split_constant(b)
            counter, turn = (left, 1) if right is None else (right, -1)
            if None in (left, right) and isinstance(counter, Var) and counter.name in counters:
                (low, high), pivot = counters[counter.name], (second - first) * turn
                parts = {-1: (low, min(high, pivot - 1)), 0: (max(low, pivot), min(high, pivot))}
                parts[1] = max(low, pivot + 1), high
                kept = [
                    p for sign, p in parts.items() if (sign * turn in _SIGNS[name]) == holds and p[0] <= p[1]
                ]
                return {**counters, counter.name: (kept[0][0], kept[-1][1])} if kept else counters
    return counters


def _all(conditions: Path) -> Expr:
    result: Expr = const(True)
    for condition in conditions:
        result = op("and", result, condition)
    return result


class _Guard:
    def __init__(self, region: Region) -> None:
        self.rank = region.rank
        self.spelled = region.spelled
        self.declared = declarations(region)
        self.tables = {table.name: table for table in region.tables}
        self.names = Names(region)
        inputs = [item for items in (region.fields, region.scalars) for item in items]
        self.inputs = {item.name for item in inputs if item.intent in (Intent.IN, Intent.INOUT)}
        self.constant: set[str] = set()
        self.scalars: list[Scalar] = []
        self.first: list[Statement] = []  # checks that need only the region's inputs
        self.checks: list[Statement] = []  # for the statement at hand
        self.limits: dict[Coord | Var, tuple[float, float]] = {}  # of the counters of the loops around
        self.checked: set[tuple[object, ...]] = set()
        self.turn = 0  # counts the statements that have been at hand
        self.frames: tuple[Frame, ...] = ()
        self.swept: set[str] = set()  # what the sweeps change, if the checks at hand stand ahead of them

    def whole(self, body: Block) -> Block:
        """Of all that one start runs."""
        self.constant, self.first, self.checked = self.inputs - writes(body), [], set()
        guarded = self.block(body, {})
        return (*self.first, *guarded)

    def block(self, body: Block, counters: Counters) -> Block:
        return tuple(result for statement in body for result in self.guarded(statement, counters))

    def guarded(self, statement: Statement, counters: Counters) -> Iterator[Statement]:
        source = statement.source
        if isinstance(statement, While) and any(
            isinstance(node, Element) for node in subexpressions(statement.condition)
        ):
            # The test moves into the body, where its checks can run before it on every iteration.
            leave = If(op("not", statement.condition), (Exit(statement.label, source),), (), source)
            statement = replace(statement, condition=const(True), body=(leave, *statement.body))
        self.checks, self.turn = [], self.turn + 1
        current = statement
        if isinstance(statement, Apply):
            statement = self.in_sweeps(statement, counters) or self.store(statement, (), counters)
        elif not isinstance(statement, Multiply | Prepare):  # the host script checks their entries
            statement = map_expressions(statement, lambda expr: self.visit(expr, (), current, counters))
        if isinstance(statement, Assign) and isinstance(statement.target, Element):
            self.element(statement.target, (), statement, counters)
        elif isinstance(statement, Loop):
            if statement.step == const(0) or not isinstance(statement.step, Const):
                self.checks.append(
                    Check(op("ne", statement.step, const(0)), "the loop's step is zero", source)
                )
            if span := counter_span(statement):
                counters = {**counters, statement.counter: span}
        yield from dict.fromkeys(self.checks)
        is_switch = isinstance(statement, If) and names_in(statement.condition) <= self.constant
        guard, outer, frames = self.arm if is_switch else self.block, self.limits, self.frames
        frame = Frame(statement)
        if isinstance(statement, Loop):
            self.limits = {**outer, Var(statement.counter, Type.INT): limits_of(statement)}
        try:
            if isinstance(statement, If):
                self.frames = (*frames, Frame(statement, statement.condition))
                then = guard(statement.then, _narrowed(counters, statement.condition, holds=True))
                self.frames = (*frames, Frame(statement, op("not", statement.condition)))
                otherwise = guard(statement.otherwise, _narrowed(counters, statement.condition, holds=False))
                statement = replace(statement, then=then, otherwise=otherwise)
            else:
                self.frames = (*frames, frame)
                statement = map_blocks(statement, lambda body: guard(body, counters))
        finally:
            self.limits, self.frames = outer, frames
        yield from dict.fromkeys(frame.ahead)
        yield statement

    def store(self, store: Apply, path: Path, counters: Counters) -> Apply:
        guarded = map_expressions(store, lambda expr: self.visit(expr, path, store, counters))
        assert isinstance(guarded, Apply)
        self.read(here(store.field, self.declared[store.field].axes, store.value), path, guarded, counters)
        return guarded

    def in_sweeps(self, store: Apply, counters: Counters) -> Apply | None:
        """Checks all the iterations ahead of the sweeps, if it can, so that no PE need wait for a check."""
        whole = unswept(store, self.frames, counters, self.declared)
        if whole is None:
            return None
        try:
            self.store(whole.statement, whole.conditions, counters)
        except Refusal:
            return None
        finally:
            checks, self.checks, self.turn = self.checks, [], self.turn + 1
        changed = writes([whole.outermost.head])
        if reads(checks) & changed:
            return None
        whole.outermost.ahead.extend(checks)
        self.swept = changed
        try:
            return self.store(store, whole.conditions, counters)
        finally:
            self.swept = set()

    def arm(self, body: Block, counters: Counters) -> Block:
        """Of a test of inputs. Arrays often have the size that one arm needs, and not the other."""
        try:
            return self.block(body, counters)
        except Refusal as refusal:
            return (Check(const(False), refusal.reason, refusal.source),)

    def visit(self, expr: Expr, path: Path, statement: Statement, counters: Counters) -> Expr:
        def inner(part: Expr, *conditions: Expr) -> Expr:
            return self.visit(part, path + conditions, statement, counters)

        match expr:
            case Op("select", (condition, a, b)):
                condition = inner(condition)
                return op("select", condition, inner(a, condition), inner(b, op("not", condition)))
            case Op("and" | "or" as name, (a, b)):
                # Where the first operand decides, the second does not matter.
                a = inner(a)
                return op(name, a, inner(b, a if name == "and" else op("not", a)))
            case Op(name, args):
                return op(name, *map(inner, args))
            case Element():
                expr = replace(expr, indices=tuple(map(inner, expr.indices)))
                return self.element(expr, path, statement, counters)
            case Read():
                assert isinstance(statement, Apply | Reduce)
                subscripts = tuple(At(inner(s.position)) if isinstance(s, At) else s for s in expr.subscripts)
                return self.read(replace(expr, subscripts=subscripts), path, statement, counters)
        return expr

    def position(
        self, name: str, index: Expr, bounds: Range, path: Path, statement: Statement, counters: Counters
    ) -> Expr:
        """Checks one subscript. Both arms of a select are computed, so under one it is also clamped."""
        source = statement.source
        known, allowed = reach(Range(index, index), counters), span_of(bounds)
        if known and allowed and within(known, allowed):
            return index
        clamp = path or isinstance(index, Const)
        safe = op("min", op("max", index, bounds.low), bounds.high) if clamp else index
        if self.swept:  # like any read near the point, a sweep's may hang over the end
            return index if names_in(index) & self.swept else safe
        inside = op("and", op("le", bounds.low, index), op("le", index, bounds.high))
        used = _all(tuple(condition for condition in path if not varies(condition)))
        reason = f"a subscript of {self.spelled(name)} is outside its bounds"
        if allowed and allowed[0] > allowed[1]:
            raise Refusal(Code.OUT_OF_BOUNDS, reason, source)
        if any(map(varies, path)) and isinstance(statement, Apply | Reduce):
            unused = self.nowhere(name, _all(path), statement.box, source)
            self.checks.append(If(op("and", used, op("not", inside)), unused, (), source))
        else:
            self.checks.append(Check(op("or", op("not", used), inside), reason, source))
        return safe

    def element(self, element: Element, path: Path, statement: Statement, counters: Counters) -> Element:
        pairs = zip(element.indices, self.tables[element.table].bounds, strict=True)
        indices = (self.position(element.table, i, bounds, path, statement, counters) for i, bounds in pairs)
        return replace(element, indices=tuple(indices))

    def read(self, read: Read, path: Path, statement: Apply | Reduce, counters: Counters) -> Read:
        field = self.declared[read.field]
        if not isinstance(field, Field):
            return read
        subscripts = list(read.subscripts)
        allowed: dict[int, Span] = {}  # the box coordinates at which the read is in bounds
        reached: dict[int, Span] = {}
        for d, (axis, subscript) in enumerate(zip(field.axes, read.subscripts, strict=True)):
            extent = touched(subscript, statement.box[axis])
            if not isinstance(subscript, At) and (span := span_of(extent)):
                allowed[axis], reached[axis] = points_reading(subscript, bounds_of(field)[axis]), span
            elif not path and (span := span_of(extent)) and not within(span, bounds_of(field)[axis]):
                raise _outside(self.spelled(field.name), field, axis, span, statement.source)
            else:
                safe = self.position(field.name, extent.low, field.bounds[d], path, statement, counters)
                subscripts[d] = subscript if safe == extent.low else At(safe)
        spans = {axis: span for axis, e in enumerate(statement.box) if e and (span := span_of(e))}
        for axis, (low, high) in allowed.items():
            overhang = max(low - spans[axis][0], spans[axis][1] - high)
            if overhang > (WIDEST_OVERHANG if path else 0):
                raise _outside(self.spelled(field.name), field, axis, reached[axis], statement.source)
        for strip in border(spans, allowed):
            self.never_used(field.name, _all(path), strip, statement)
        return replace(read, subscripts=tuple(subscripts))

    def never_used(self, name: str, used: Expr, strip: Cells, statement: Apply | Reduce) -> None:
        """Makes sure that a read which the strip takes out of bounds is in an arm not taken there."""
        if self.swept or any(_false_along(used, axis, span) for axis, span in strip.items()):
            return
        if is_false(used, {**self.limits, **{Coord(axis): span for axis, span in strip.items()}}):
            return
        box = tuple(a or b for a, b in zip(box_of(strip, self.rank), statement.box, strict=True))
        inputs = names_in(used).union(*(names_in(extent.low) for extent in box if extent))
        once = inputs <= self.constant and not any(e and not span_of(e) for e in box)
        key = (used, box) if once else (used, box, self.turn)
        if key in self.checked:
            return
        self.checked.add(key)
        (self.first if once else self.checks).extend(self.nowhere(name, used, box, statement.source))

    def nowhere(self, name: str, used: Expr, box: Box, source: Source) -> Block:
        """Faults if the read is used anywhere in the box."""
        count = Var(self.names.fresh("outside"), Type.INT)
        self.scalars.append(Scalar(count.name, Type.INT, Intent.LOCAL))
        return (
            Assign(count, const(0), source),
            Reduce(count.name, "max", box, op("select", used, const(1), const(0)), source),
            Check(
                op("eq", count, const(0)),
                f"a subscript of {self.spelled(name)} is outside its bounds",
                source,
            ),
        )


def _false_along(condition: Expr, axis: int, span: Span) -> bool:
    def at(position: int) -> Expr:
        return rewrite(condition, lambda node: const(position) if node == Coord(axis) else node)

    return span[1] - span[0] < WIDEST_OVERHANG and all(
        at(p) == const(False) for p in range(span[0], span[1] + 1)
    )


def _outside(name: str, field: Field, axis: int, span: Span, source: Source) -> Refusal:
    low, high = bounds_of(field)[axis]
    reason = (
        f"subscript {field.axes.index(axis) + 1} of {name} runs over {span[0]}:{span[1]}, "
        f"outside its bounds {low}:{high}"
    )
    return Refusal(Code.OUT_OF_BOUNDS, reason, source)
