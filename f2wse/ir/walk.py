"""General ways to look through, and to rebuild, expressions and statements."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from f2wse.ir.nodes import (
    Apply,
    Assign,
    At,
    Bind,
    Block,
    Box,
    CallOut,
    Check,
    Clock,
    Const,
    Counter,
    Domain,
    Element,
    Entries,
    Expr,
    If,
    LibraryCall,
    Loop,
    Multiply,
    Near,
    Op,
    Pick,
    Prepare,
    Product,
    Range,
    Read,
    Reduce,
    Result,
    Sample,
    Scaled,
    Statement,
    Subscript,
    Swap,
    Table,
    Terms,
    Var,
    While,
)
from f2wse.ir.operators import op


def operands(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Op():
            return expr.args
        case Element():
            return expr.indices
        case Read():
            return tuple(part for subscript in expr.subscripts for part in parts_of(subscript))
    return ()


def parts_of(subscript: Subscript) -> tuple[Expr, ...]:
    if isinstance(subscript, Scaled):
        return subscript.factor, subscript.offset, subscript.divisor
    return (subscript.offset if isinstance(subscript, Near) else subscript.position,)


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """`expr` and all below it, left to right, parents first."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(operands(node)))


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every node, leaves first, and folds on the way up."""
    match expr:
        case Op():
            expr = op(expr.name, *(rewrite(arg, change) for arg in expr.args))
        case Element():
            expr = replace(expr, indices=tuple(rewrite(index, change) for index in expr.indices))
        case Read():
            expr = replace(expr, subscripts=tuple(_rewrite_subscript(s, change) for s in expr.subscripts))
    return change(expr)


def _rewrite_subscript(subscript: Subscript, change: Callable[[Expr], Expr]) -> Subscript:
    if isinstance(subscript, Near):
        return Near(rewrite(subscript.offset, change))
    if isinstance(subscript, Scaled):
        factor, offset, divisor = (rewrite(part, change) for part in parts_of(subscript))
        return replace(subscript, factor=factor, offset=offset, divisor=divisor)
    return At(rewrite(subscript.position, change))


def blocks(statement: Statement) -> tuple[Block, ...]:
    match statement:
        case Loop() | While() | Bind():
            return (statement.body,)
        case If():
            return (statement.then, statement.otherwise)
    return ()


def statements(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement in the block at any depth, in order, parents first."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def has_scaled_reads(block: Iterable[Statement]) -> bool:
    """Whether it works on grids of different spacing."""
    values = (statement.value for statement in statements(block) if isinstance(statement, Apply | Reduce))
    found = (node for value in values for node in subexpressions(value) if isinstance(node, Read))
    return any(isinstance(subscript, Scaled) for read in found for subscript in read.subscripts)


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    """The statement with `change` applied to the blocks directly inside it."""
    match statement:
        case Loop() | While() | Bind():
            return replace(statement, body=change(statement.body))
        case If():
            return replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    return statement


def map_box(box: Box, change: Callable[[Expr], Expr]) -> Box:
    return tuple(span and _map_range(span, change) for span in box)


def map_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """The statement with `change` applied to each expression it evaluates itself, not to inner blocks."""
    match statement:
        case Apply() | Reduce():
            return replace(statement, box=map_box(statement.box, change), value=change(statement.value))
        case Assign(Element() as target, value):
            target = replace(target, indices=tuple(map(change, target.indices)))
            return replace(statement, target=target, value=change(value))
        case Assign():
            return replace(statement, value=change(statement.value))
        case Bind():
            return replace(statement, views=tuple(replace(v, index=change(v.index)) for v in statement.views))
        case Loop(first=first, last=last, step=step):
            return replace(statement, first=change(first), last=change(last), step=change(step))
        case While() | If() | Check():
            return replace(statement, condition=change(statement.condition))
        case Product() | Sample():
            return _map_library_call(statement, change)
        case Multiply(rows=rows, entries=entries) | Prepare(rows=rows, entries=entries):
            own = tuple(map_entries(each, change) for each in entries)
            statement = replace(statement, rows=_map_range(rows, change), entries=own)
            if isinstance(statement, Multiply):
                return replace(statement, columns=_map_range(statement.columns, change))
    return statement


def _map_range(span: Range, change: Callable[[Expr], Expr]) -> Range:
    return Range(change(span.low), change(span.high))


def _map_counter(old: Counter, change: Callable[[Expr], Expr]) -> Counter:
    return replace(old, first=change(old.first), last=change(old.last), until=old.until and change(old.until))


def _map_domain(old: Domain, change: Callable[[Expr], Expr]) -> Domain:
    return tuple(_map_counter(each, change) if isinstance(each, Counter) else change(each) for each in old)


def map_entries(old: Entries, change: Callable[[Expr], Expr]) -> Entries:
    place = _map_domain(old.domain, change), change(old.row), old.column and change(old.column)
    return Entries(*place, change(old.value), tuple((change(test), reason) for test, reason in old.checks))


def _map_library_call(call: LibraryCall, change: Callable[[Expr], Expr]) -> LibraryCall:
    counter, domain = partial(_map_counter, change=change), partial(_map_domain, change=change)

    def element(old: Element) -> Element:
        new = change(old)
        assert isinstance(new, Element)
        return new

    results = tuple(
        Result(replace(r.target, indices=tuple(map(change, r.target.indices))), change(r.value))
        for r in call.results
    )
    if isinstance(call, Sample):
        left, right = element(call.left), element(call.right)
        return Sample(domain(call.domain), counter(call.inner), call.total, left, right, results, call.source)
    return replace(
        call,
        rows=counter(call.rows),
        batch=call.batch and counter(call.batch),
        terms=tuple(
            Terms(domain(t.domain), change(t.row), change(t.factor), element(t.operand)) for t in call.terms
        ),
        picks=tuple(Pick(p.scalar, domain(p.domain), change(p.row), change(p.value)) for p in call.picks),
        results=results,
    )


def expressions(statement: Statement) -> list[Expr]:
    """The expressions that the statement evaluates itself."""
    found: list[Expr] = []

    def note(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    map_expressions(statement, note)
    return found


def constant_shape(table: Table) -> tuple[int, ...] | None:
    """None for a series, or if a bound is no constant."""
    ends = [(span.low, span.high) for span in table.bounds]
    shape = tuple(
        max(int(high.value) - int(low.value) + 1, 0)
        for low, high in ends
        if isinstance(low, Const) and isinstance(high, Const)
    )
    return shape if table.window is None and len(shape) == len(ends) else None


def names_in(expr: Expr) -> set[str]:
    names = set()
    for node in subexpressions(expr):
        match node:
            case Var(name) | Read(name) | Element(name):
                names.add(name)
    return names


def reads(block: Iterable[Statement]) -> set[str]:
    """The names whose values the block may use. Using a view counts as using all its choices."""
    names: set[str] = set()
    for statement in statements(block):
        for expr in expressions(statement):
            names |= names_in(expr)
        match statement:
            case Reduce():
                names.add(statement.scalar)
            case Swap():
                names |= {statement.first, statement.second}
            case CallOut():
                names.update(statement.reads)
            case Multiply():
                names.update(filter(None, (statement.operand, statement.level)))
            case Bind():
                names.update(choice for view in statement.views for choice in view.choices)
    return names


def writes(block: Iterable[Statement]) -> set[str]:
    """The names whose values the block may change. Writing a view counts as writing all its choices."""
    names: set[str] = set()
    for statement in statements(block):
        match statement:
            case Apply(name) | Reduce(name) | Assign(Var(name) | Element(name)) | Loop(counter=name):
                names.add(name)
            case Swap():
                names |= {statement.first, statement.second}
            case CallOut():
                names.update(statement.writes)
            case Clock():
                names |= {statement.low, statement.high}
            case Multiply():
                names.update(filter(None, (statement.total, statement.level)))
            case Prepare():
                names.add(statement.field)
            case Product() | Sample():
                names.update(result.target.table for result in statement.results)
            case Bind():
                inner = writes(statement.body)
                names.update(c for view in statement.views if view.name in inner for c in view.choices)
    return names
