"""Dependence analysis with direction vectors: which store must run before which, and across which loop.

u(i, j) = u(i, j - 1)    ->      a flow dependence on itself, carried by j, with the same i
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import gcd

from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.guarded_stores import GuardedStore, Interval, congruences, narrowed, point
from f2wse.loopir.nodes import Index, Load, Storage
from f2wse.loopir.scaled import exact_quotient

# The direction vector: for each shared loop, outermost first, 1 if the sink's iteration is later.
Directions = dict[Index, frozenset[int]]
_SAME, _ANY = frozenset([0]), frozenset([-1, 0, 1])


@dataclass(frozen=True, slots=True)
class Access:
    store: GuardedStore
    element: Load
    is_write: bool
    shape: int  # the same for accesses that the test cannot tell apart


@dataclass(frozen=True, slots=True)
class Edge:
    source: Access
    sink: Access
    signs: Directions
    carrier: Index | None  # None within one iteration of all loops
    at_once: frozenset[Index]  # loops of array syntax, which may not run sequentially
    is_harmless: bool  # a vector statement keeps it by itself


def _key(amount: Affine) -> object:
    return frozenset(amount.terms.items()), amount.constant


def _pairs(accesses: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
    """Those with a write, each in the order of the stores."""
    writes = [position for position, access in enumerate(accesses) if access.is_write]
    for position, first in enumerate(accesses):
        later = range(position, len(accesses)) if first.is_write else writes[bisect_left(writes, position) :]
        yield from ((first, accesses[other]) for other in later)


class Dependences:
    """Loops that are not `free` run sequentially around the stores, so their counters are constants."""

    def __init__(
        self, stores: Sequence[GuardedStore], free: Collection[Index], assumptions: Assumptions
    ) -> None:
        self.stores = stores
        self.free = free
        self.assumptions = assumptions
        self.written = {store.target.storage for store in stores}
        self.ranges = {store: narrowed(store, free)[0] for store in stores}
        # Unrolled code repeats a few shapes of access very often, and the test looks at nothing else.
        self._shapes: dict[object, int] = {}
        self._known: dict[tuple[int, int], Directions | None] = {}

    def edges(self) -> list[Edge]:
        found: dict[Storage, list[Access]] = {}
        for store in self.stores:
            setting = self._setting(store)
            reads = ((element, False) for element in store.reads() if element.storage in self.written)
            for element, is_write in (*reads, (store.target, True)):
                key = (setting, bool(element.storage.members), element.subscripts)
                access = Access(store, element, is_write, self._shapes.setdefault(key, len(self._shapes)))
                found.setdefault(element.storage, []).append(access)
        self.assumptions.spend(sum(len(own) * sum(a.is_write for a in own) for own in found.values()))
        return [edge for own in found.values() for a, b in _pairs(own) for edge in self._between(a, b)]

    def _setting(self, store: GuardedStore) -> int:
        """A number for the store's loops and for what its guards say of their counters."""
        ends = [(*map(_key, own.lows), None, *map(_key, own.highs)) for own in self.ranges[store].values()]
        strides = [(_key(amount), modulus) for amount, modulus in congruences(store)]
        return self._shapes.setdefault((store.levels, *ends, *strides), len(self._shapes))

    def _between(self, a: Access, b: Access) -> Iterator[Edge]:
        """`a` does not stand after `b`."""
        if a.is_write and b.is_write and self._commute(a.store, b.store):
            return
        if (a.shape, b.shape) not in self._known:
            self._known[a.shape, b.shape] = self._signs(a, b)
        if (signs := self._known[a.shape, b.shape]) is None:
            return
        at_once = frozenset(i for i in b.store.deferred if not a.is_write and signs.get(i, _SAME) != _SAME)
        signs = signs | dict.fromkeys(at_once, _SAME)
        for source, sink, sign in ((a, b, 1), (b, a, -1))[: 1 if a is b else 2]:
            own = {index: frozenset(s * sign for s in possible) for index, possible in signs.items()}
            for index, possible in own.items():
                if 1 in possible:
                    harmless = source.store is sink.store and (
                        not source.is_write or (a is b and self.is_idle(a.store, index))
                    )
                    yield Edge(source, sink, {**own, index: frozenset([1])}, index, at_once, harmless)
                if 0 not in possible:
                    break
                own[index] = _SAME
            else:
                if sign > 0 and (a.store is not b.store or at_once):
                    yield Edge(source, sink, own, None, at_once, a.store is b.store)

    def _commute(self, first: GuardedStore, second: GuardedStore) -> bool:
        if not first.operator or first.operator != second.operator:
            return False
        if first.operator == "set" and first.value != second.value:
            return False
        if (
            first is not second
            and first.operator == "add"
            and self._is_apart(first)
            and self._is_apart(second)
        ):
            return True
        return not any(index in self.free for index in loopir.indices(first.target, second.target))

    def _is_apart(self, store: GuardedStore) -> bool:
        """Whether each iteration has an element of the target to itself."""
        return self.ranges[store].keys() <= loopir.indices(store.target)

    def is_idle(self, store: GuardedStore, index: Index) -> bool:
        """Whether every iteration does the same, so that one is enough."""
        rest = narrowed(store, self.free)[1]
        return store.operator != "add" and index not in loopir.indices(store.target, store.value, *rest)

    def _is_steady(self, expr: Expr) -> bool:
        varies = any(index in self.free for index in loopir.indices(expr))
        return not varies and not any(access.storage in self.written for access in loopir.accesses(expr))

    def _form(
        self, subscript: Expr, ranges: dict[Index, Interval]
    ) -> tuple[Index | None, int, Affine] | None:
        """A free counter and its factor, or None and 0, and what is added to that."""
        form = affine(subscript)
        index = next((index for index in form.indices if index in ranges and form.terms[index] > 0), None)
        offset = form.without(index) if index else form
        return (
            (index, form.terms[index] if index else 0, offset)
            if all(map(self._is_steady, offset.terms))
            else None
        )

    def _signs(self, a: Access, b: Access) -> Directions | None:
        """Of b's iteration less a's, where they touch the same element. None if they never do."""
        ours, theirs = dict(self.ranges[a.store]), dict(self.ranges[b.store])
        distances: dict[Index, Affine] = {}
        for dim, (first, second) in enumerate(zip(a.element.subscripts, b.element.subscripts, strict=True)):
            if not dim and a.element.storage.members:
                if (affine(first) - affine(second)).value != 0:
                    return None  # the device checks that they are different arrays
                continue
            forms = self._form(first, ours), self._form(second, theirs)
            if not forms[0] or not forms[1]:
                continue
            (own, factor, offset), (other, other_factor, other_offset) = forms[0], forms[1]
            gap, common = offset - other_offset, gcd(factor, other_factor)
            if common > 1 and exact_quotient(gap, common) and gap.constant % common:
                return None  # as the even elements miss the odd ones
            reach = ours[own] * factor + offset if own else point(offset)
            other_reach = theirs[other] * other_factor + other_offset if other else point(other_offset)
            if self._is_below(reach, other_reach, a, 1) or self._is_below(other_reach, reach, a, 1):
                return None
            if own and (own, factor) == (other, other_factor):
                distance = exact_quotient(gap, factor)
                if distance and (distances.setdefault(own, distance) - distance).value:
                    return None
                continue
            if own and factor == 1:
                ours[own] &= other_reach + offset * -1
            if other and other_factor == 1:
                theirs[other] &= reach + other_offset * -1
        if self._miss_by_stride(a.store, b.store, distances):
            return None
        signs: Directions = {}
        for level in (level for level in a.store.levels if level.index in ours and level.index in theirs):
            index = level.index
            possible = self._of_distance(distances[index], a) if index in distances else _ANY
            if possible != _SAME:
                possible &= self._of_ranges(ours[index], theirs[index], a)
            if not possible:
                return None
            turned = frozenset(sign * (level.direction or 0) for sign in possible)
            signs[index] = turned if level.direction or possible == _SAME else _ANY
        return signs

    def _is_below(self, first: Interval, second: Interval, at: Access, gap: int) -> bool:
        amounts = [low - high - gap for high in first.highs for low in second.lows]
        return any(
            self.assumptions.assume(amount, at.store.origin)
            for amount in sorted(amounts, key=lambda x: bool(x.terms))
        )

    def _of_distance(self, distance: Affine, at: Access) -> frozenset[int]:
        if distance.value == 0:
            return _SAME
        sure = [sign for sign in (1, -1) if self.assumptions.assume(distance * sign - 1, at.store.origin)]
        return frozenset(sure) or _ANY

    def _of_ranges(self, ours: Interval, theirs: Interval, at: Access) -> frozenset[int]:
        impossible = set()
        for sign, first, second in ((1, theirs, ours), (-1, ours, theirs)):
            if self._is_below(first, second, at, 1):
                impossible |= {sign, 0}
            elif self._is_below(first, second, at, 0):
                impossible.add(sign)
        return _ANY - impossible

    def _miss_by_stride(
        self, first: GuardedStore, second: GuardedStore, distances: dict[Index, Affine]
    ) -> bool:
        """As the red points miss their neighbours."""
        for ours, modulus in congruences(first):
            for theirs, other in congruences(second):
                gap, settled = ours - theirs, modulus == other
                for term, factor in theirs.terms.items():
                    distance = (
                        distances[term].value if isinstance(term, Index) and term in distances else None
                    )
                    settled &= factor % modulus == 0 or distance is not None or self._is_steady(term)
                    gap -= factor * (distance or 0)
                if (
                    settled
                    and not any(factor % modulus for factor in gap.terms.values())
                    and gap.constant % modulus
                ):
                    return True
        return False
