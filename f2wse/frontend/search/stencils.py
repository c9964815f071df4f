"""Which statements their author would call stencils. This decides what is said of a loop, and to whom."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from f2wse.analysis.effects import EffectTable
from f2wse.analysis.reachability import procedures_run_by
from f2wse.fortran import tree
from f2wse.fortran.tree import Designator, Expr, Scope, Statement, Symbol, Triplet
from f2wse.frontend.search.prefilter import may_be_time_loop, runs_over_grid


def stencils_in(statements: Iterable[Statement]) -> list[tree.Assignment]:
    """Those that stand inside these statements, without what they call."""
    return [s for s in tree.walk(statements) if isinstance(s, tree.Assignment) and _is_stencil(s)]


def runs_stencil(statements: Iterable[Statement]) -> bool:
    """Itself, or through calls."""
    statements = tuple(statements)
    return bool(stencils_in(statements)) or any(stencils_in(p.body) for p in procedures_run_by(statements))


def runs_along_grid(loop: Statement) -> bool:
    """Whether its counter picks the elements of the largest stencil in it, which a time loop's does not."""
    if not isinstance(loop, tree.Do):
        return isinstance(loop, tree.Concurrent)
    if not (stencils := stencils_in([loop])):
        return runs_over_grid(loop)
    arrays = max((list(_arrays(stencil)) for stencil in stencils), key=len)
    grids = [array for array in arrays if len(array.last.shape) > 1]
    return any(_uses(s, loop.counter.symbol) for array in grids for s in tree.operands(array))


def repeats_stencil(loop: Statement) -> bool:
    """Whether it applies a stencil to the same points again and again."""
    if not isinstance(loop, tree.Do | tree.While) or not runs_stencil([loop]):
        return False
    counter = {loop.counter.symbol} if isinstance(loop, tree.Do) else set()
    nodes = (n for s in tree.walk(loop.body) for e in tree.expressions(s) for n in tree.subexpressions(e))
    picks = (s for n in nodes if isinstance(n, Designator | tree.Invocation) for s in tree.operands(n))
    return not any(_uses(subscript, symbol) for subscript in picks for symbol in counter)


def has_time_loop(main: Scope, effects: EffectTable) -> bool:
    """Around a stencil, itself or through calls."""
    inside = (s for unit in (main, *procedures_run_by(main.body)) for s in tree.walk(unit.body))
    return any(may_be_time_loop(s, effects) and runs_stencil([s]) and not runs_along_grid(s) for s in inside)


@dataclass(frozen=True, slots=True)
class CarriedRead:
    statement: Statement
    array: str
    counter: str


def carried_read(loop: Statement) -> CarriedRead | None:
    """The first read of an array that the loop stores into at another offset from its counter."""
    if not isinstance(loop, tree.Do):
        return None
    counter = loop.counter.symbol
    stores = [statement for statement in tree.walk(loop.body) if isinstance(statement, tree.Assignment)]

    def levels(array: Designator) -> tuple[Expr, ...]:
        return tuple(subscript for subscript in tree.operands(array) if _uses(subscript, counter))

    written = {_name(s.target): levels(s.target) for s in stores if levels(s.target)}
    for statement in stores:
        for array in _arrays(statement):
            own, stored = levels(array), written.get(_name(array), ())
            is_near = own != stored and _terms(own) == _terms(stored)
            # Where `u(2*i)` is stored, `u(2*i - 1)` is no other iteration's.
            if is_near and array is not statement.target and not _is_multiple(own, counter):
                return CarriedRead(statement, _name(array), counter.name)
    return None


def _is_multiple(subscripts: Iterable[Expr], counter: Symbol) -> bool:
    terms = (term for term, _ in _terms(subscripts) if _uses(term, counter))
    return any(isinstance(term, tree.Operation) and term.name == "mul" for term in terms)


def marches(loop: Statement) -> bool:
    """Whether each iteration applies a stencil to what an earlier one has stored, as on `u(i, n + 1)`."""
    if not isinstance(loop, tree.Do) or not carried_read(loop):
        return False
    inner = _counters(loop.body)
    return any(
        _sections_differ(stencil) or any(_is_shifted(array, inner) for array in _arrays(stencil))
        for stencil in stencils_in(loop.body)
    )


def _terms(exprs: Iterable[Expr], sign: int = 1) -> set[tuple[Expr, int]]:
    """Their summands with signs, but for constants. Neighbours have the same, and mirror images do not."""
    found: set[tuple[Expr, int]] = set()
    for expr in exprs:
        match expr:
            case tree.Operation("add" | "copy", args):
                found |= _terms(args, sign)
            case tree.Operation("sub" | "neg", (*kept, taken)):
                found |= _terms(kept, sign) | _terms([taken], -sign)
            case tree.Literal():
                pass
            case _:
                found.add((expr, sign))
    return found


def _name(array: Designator) -> str:
    return "%".join(part.symbol.name for part in array.parts)


def _counters(block: tree.Block) -> set[Symbol]:
    inside = list(tree.walk(block))
    counters = {s.counter.symbol for s in inside if isinstance(s, tree.Do)}
    return counters | {c.symbol for s in inside if isinstance(s, tree.Concurrent) for c in s.counters}


def _is_stencil(statement: tree.Assignment) -> bool:
    nodes = tree.subexpressions(statement.value)
    if any(isinstance(node, tree.Intrinsic) and node.name in ("cshift", "eoshift") for node in nodes):
        return True
    is_negated = isinstance(statement.value, tree.Operation) and statement.value.name == "neg"
    copied = tree.operands(statement.value)[0] if is_negated else statement.value
    if isinstance(copied, Designator) and statement.target.parts[-1].subscripts:
        return False  # a copy, as into a halo
    counters, positions = _subscript_variables(statement.scope.unit)
    arrays = [a for a in _arrays(statement) if a.type.base != "integer" or len(a.last.shape) > 1]
    return _sections_differ(statement) or any(
        _is_shifted(array, counters) or any(_uses(s, p) for s in tree.operands(array) for p in positions)
        for array in arrays
        if array is not statement.target
    )


@lru_cache(maxsize=256)
def _subscript_variables(unit: Scope) -> tuple[frozenset[Symbol], frozenset[Symbol]]:
    """The counters of loops, and the integers that are computed from them, as in `east = i + 1`."""
    counters, inside = _counters(unit.body), tree.walk(unit.body)
    stores = (s for s in inside if isinstance(s, tree.Assignment) and s.target.type.base == "integer")
    positions = {
        s.target.root for s in stores if not s.target.root.shape and any(_uses(s.value, c) for c in counters)
    }
    return frozenset(counters), frozenset(positions - counters)


def _arrays(statement: tree.Assignment) -> Iterator[Designator]:
    for node in (node for expr in tree.expressions(statement) for node in tree.subexpressions(expr)):
        if isinstance(node, Designator) and any(part.subscripts for part in node.parts):
            yield node


def _uses(expr: Expr, symbol: Symbol) -> bool:
    return any(isinstance(node, Designator) and node.root is symbol for node in tree.subexpressions(expr))


def _is_shifted(array: Designator, counters: Iterable[Symbol]) -> bool:
    """Whether a subscript is more than a counter."""
    computed = [s for s in tree.operands(array) if not isinstance(s, Designator) or tree.operands(s)]
    return any(_uses(subscript, counter) for subscript in computed for counter in counters)


def _sections_differ(statement: tree.Assignment) -> bool:
    """Whether two ranges start at different places, other than by one being a whole dimension."""
    lows: dict[int, set[Expr]] = {}
    for array in _arrays(statement):
        ranges = [s for part in array.parts for s in part.subscripts or () if isinstance(s, Triplet)]
        for dim, span in enumerate(ranges):
            if span.low or span.high:
                lows.setdefault(dim, set()).add(span.low or tree.Literal(1, tree.INTEGER))
    return any(len(own) > 1 for own in lows.values())
