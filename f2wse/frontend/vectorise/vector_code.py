"""Vector code generation for one guarded store that no longer depends on itself.

A guard on a counter narrows its range, and any other becomes a mask.

    v(i) = u(i) where i > 1 and mask(i)      ->      forall (i = 2:n) v(i) = merge(u(i), v(i), mask(i))
"""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from types import MappingProxyType

from f2wse.fortran.operations import TRUE, apply, both, integer
from f2wse.fortran.tree import INTEGER, Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.vectorise import reductions
from f2wse.frontend.vectorise.scalar_expansion import zero
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.guarded_stores import GuardedStore, Interval, narrowed
from f2wse.loopir.nodes import Branch, Index, Load, Origin, Storage, Store, Vector, is_invariant, load
from f2wse.loopir.scaled import floor_quotient

Ranges = Mapping[Index, tuple[Expr, Expr]]


def statements_for(
    store: GuardedStore,
    free: Collection[Index],
    assumptions: Assumptions,
    own: Collection[Storage],
    outer: tuple[Index, ...],
) -> loopir.Block:
    intervals, guards = narrowed(store, free)
    if store.target.storage not in own and any(loopir.indices(guard) & intervals.keys() for guard in guards):
        _clip(intervals, store.target, assumptions)
    target, value = store.target, store.value
    ends: dict[Index, tuple[Expr, Expr]] = {}
    for index, interval in intervals.items():
        if pinned := interval.only:
            guards = [*_inside(pinned, interval), *(_at(guard, index, pinned) for guard in guards)]
            place, value = _at(target, index, pinned), _at(value, index, pinned)
            assert isinstance(place, Load)
            target = place
        elif index in loopir.indices(target, value, *guards) or store.operator == "add":
            ends[index] = _extreme("max", interval.lows), _extreme("min", interval.highs)
        else:
            guards = [
                *(test for low in interval.lows for test in _inside(low, Interval((), interval.highs))),
                *guards,
            ]
    ranges = MappingProxyType(ends)
    varying = [guard for guard in guards if loopir.indices(guard) & ranges.keys() or _reads_array(guard)]
    mask, origin = both(*varying), store.origin
    if store.operator and ranges.keys() - loopir.indices(target):
        body = tuple(_reduction(origin, ranges, target, store.operator, value, mask, outer))
    else:
        if store.operator and store.operator != "set":
            value = reductions.folded(store.operator, target, value)
        value = apply("select", mask, value, zero(target.type) if store.defines else target)
        body = (Vector(origin, ranges, target, value) if ranges else Store(origin, target, value),)
    uniform = both(*(guard for guard in guards if guard not in varying))
    return body if uniform == TRUE else (Branch(origin, uniform, body, ()),)


def _reads_array(expr: Expr) -> bool:
    return any(access.subscripts for access in loopir.accesses(expr))


def _at(expr: Expr, index: Index, position: Affine) -> Expr:
    def tidy(node: Expr) -> Expr:
        if isinstance(node, Load) and node.subscripts:
            return load(node.storage, *(affine(subscript).expr for subscript in node.subscripts))
        return position.expr if node == index else node

    return loopir.rewrite(expr, tidy)


def _extreme(name: str, ends: tuple[Affine, ...]) -> Expr:
    return reduce(lambda a, b: apply(name, a, b), (end.expr for end in ends))


def _inside(position: Affine, interval: Interval) -> Iterator[Expr]:
    for low, high in [*((low, position) for low in interval.lows), *((position, x) for x in interval.highs)]:
        gap = (high - low).value
        if gap is None or gap < 0:
            yield apply("le", low.expr, high.expr)


def _clip(intervals: dict[Index, Interval], target: Load, assumptions: Assumptions) -> None:
    """A mask may be all that keeps a store within its array, but the statement covers a whole box."""
    for subscript, (low, high) in zip(target.subscripts, target.storage.bounds, strict=True):
        form = affine(subscript)
        for index in (
            index for index in form.indices if index in intervals and is_invariant(low) and is_invariant(high)
        ):
            offset, factor = form.without(index), form.terms[index]
            first = affine(floor_quotient(affine(low) - offset + factor - 1, factor))
            last = affine(floor_quotient(affine(high) - offset, factor))
            if not any(assumptions.follows(own - first) for own in intervals[index].lows):
                intervals[index] &= Interval(lows=(first,))
            if assumptions.estimate(high) and not any(
                assumptions.follows(last - own) for own in intervals[index].highs
            ):
                intervals[index] &= Interval(highs=(last,))


def _reduction(
    origin: Origin,
    ranges: Ranges,
    target: Load,
    operator: str,
    value: Expr,
    mask: Expr,
    outer: tuple[Index, ...],
) -> Iterator[loopir.Statement]:
    if operator == "set":
        found = load(Storage("found", INTEGER, loops=outer))
        yield Store(origin, found, integer(0))
        yield Vector(origin, ranges, found, apply("select", mask, integer(1), integer(0)), "max")
        yield Branch(origin, apply("gt", found, integer(0)), (Store(origin, target, value),), ())
        return
    total = load(Storage(target.storage.name, target.type, loops=outer)) if target.subscripts else target
    if total is not target:
        yield Store(origin, total, target)
    value = apply("select", mask, value, reductions.neutral(operator, total))
    yield from reductions.reduction(origin, ranges, total, value, operator)
    if total is not target:
        yield Store(origin, target, total)
