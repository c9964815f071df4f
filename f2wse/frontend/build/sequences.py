"""Sequence association: a dummy or a pointer sees the elements of an array under bounds of its own.

call relax(pool(64), 9, 7)       ->      the dummy a(9, 7) is an overlay, 63 elements into pool
"""

from dataclasses import replace

from f2wse.codes import Code
from f2wse.fortran.operations import apply, both
from f2wse.fortran.tree import Designator, Expr, Symbol, Triplet
from f2wse.frontend.build.builder import Unroll
from f2wse.frontend.build.statuses import Statuses
from f2wse.frontend.build.storage import ONE, Ends, whole_view
from f2wse.frontend.restarts import Restart
from f2wse.loopir import sequences
from f2wse.loopir.affine import affine, count, difference, minus, plus
from f2wse.loopir.nodes import Declined, Span, Storage, View, indices, is_invariant

MOST_SPELLINGS = 2  # of one shape, such as `n` and `nx(1)`
LONGEST_WINDOW = 10  # elements; no more than these are a window that slides over a table


def _firsts(view: View) -> list[Expr]:
    return [item.first if isinstance(item, Span) else item for item in view.items]


class Sequences(Statuses):
    def bound(self, bound: Expr, symbol: Symbol) -> Expr:
        self.unroll_for_extent(value := self.integer(bound))
        return self.capture(value, f"{symbol.name}_bound")

    def reshaped(self, dummy: Symbol, actual: View) -> View:
        """What an array dummy sees of its argument. That is a section of it wherever the shapes allow."""
        lows = tuple(self.bound(extent.low or ONE, dummy) for extent in dummy.shape)
        mismatch = f"the dummy {dummy.name} has another shape than its argument {actual.storage.name}"
        if not any(extent.high or extent.assumed_size for extent in dummy.shape):
            if len(actual.spans) != len(lows):
                raise Declined(Code.SHAPE, mismatch)
            return View(actual.storage, actual.items, lows)
        highs = (extent.high and self.bound(extent.high, dummy) for extent in dummy.shape)
        ends = tuple(zip(lows, highs, strict=True))
        lengths = [high and count(low, high, ONE) for low, high in ends]
        section = actual if actual.spans else self._onwards(actual, len(ends), mismatch)
        is_level = self.is_in_levels and not actual.spans and self.storages.can_overlay(actual.storage)
        is_pool = (actual.storage.rank == 1 and is_level) or actual.storage.path in self.decisions.pools
        is_pool = (
            is_pool and not actual.storage.overlay and not indices(*_firsts(actual)) & set(self.loops[1:])
        )
        if (
            section is None
            or is_pool
            or self._moves_in_pool(actual, lengths)
            or not self._fits(lengths, section)
        ):
            if ends[-1] != (ONE, ONE):
                return self.overlaid(actual, ends, mismatch)
            view = self.overlaid(
                actual, (*ends[:-1], (ONE, None)), mismatch
            )  # `a(n, 1)` is the old `a(n, *)`
            return View(view.storage, (*view.items[:-1], Span(ONE, ONE, ONE)), lows)
        self._note_shape(actual.storage, tuple(lengths[:-1]))
        for length, span in zip(lengths[:-1], section.spans, strict=False):
            assert length
            self.assumptions.require_equal(length, span.count, mismatch, self.origin)
        for span, (low, _) in zip(
            () if actual.spans else section.spans[:-1], actual.storage.bounds, strict=False
        ):
            self.assumptions.require_equal(span.first, low, mismatch, self.origin)
        own = iter(lengths)
        items = (
            replace(item, count=next(own) or item.count) if isinstance(item, Span) else item
            for item in section.items
        )
        return View(actual.storage, tuple(items), lows)

    def _note_shape(self, array: Storage, leading: tuple[Expr | None, ...]) -> None:
        """Abandons the attempt if each level gives the array another shape, as it would a work array."""
        if not self.has_levels or array.parent or array.overlay or not self.storages.can_overlay(array):
            return
        shapes = self.storages.shapes.setdefault(array, set())
        shapes.add(leading)
        if len(shapes) > MOST_SPELLINGS and array.path and array.path not in (pools := self.decisions.pools):
            raise Unroll(Restart("pools", replace(self.decisions, pools=pools | {array.path})))

    def remapped(self, pointer: Designator, target: View) -> View:
        """What `p(0:, 0:) => a` or `p(1:n, 1:m) => pool` makes the pointer see."""
        ranges = [item for item in pointer.parts[-1].subscripts or () if isinstance(item, Triplet)]
        lows = tuple(self.bound(item.low or ONE, pointer.last) for item in ranges)
        if not any(item.high for item in ranges):
            return View(target.storage, target.items, lows) if lows else target
        highs = (item.high and self.bound(item.high, pointer.last) for item in ranges)
        reason = f"the pointer {pointer.last.name} has another shape than its target {target.storage.name}"
        return self.overlaid(target, tuple(zip(lows, highs, strict=True)), reason)

    def _onwards(self, element: View, rank: int, mismatch: str) -> View | None:
        """`call f(a(1, 1, k))` passes the elements from there on. None if they are no such section."""
        storage, items = element.storage, list(element.items)
        skipped = len(items) - storage.rank  # a pointer's tag
        if (array := element.array) and len(array.spans) == rank == 1:
            # The array may be a row, or a copy that the compiler has made of one.
            place, span = next((n, item) for n, item in enumerate(array.items) if isinstance(item, Span))
            start = items[place]
            assert not isinstance(start, Span)
            rest = minus(span.count, apply("div", minus(start, span.first), span.step))
            return replace(element, items=(*items[:place], Span(start, rest, span.step), *items[place + 1 :]))
        if array:
            self._require_contiguous(array, mismatch)
        if rank > storage.rank:
            return None
        for dim, (low, high) in enumerate(storage.bounds[:rank]):
            start = items[skipped + dim]
            assert not isinstance(start, Span)
            if dim < rank - 1 and difference(start, low):
                return None
            items[skipped + dim] = Span(start, count(start, high, ONE), ONE)
        return replace(element, items=tuple(items))

    def _moves_in_pool(self, actual: View, lengths: list[Expr | None]) -> bool:
        """Whether a 1D grid, a good part of its pool, lies at an offset that changes from step to step."""
        storage, firsts = actual.storage, _firsts(actual)
        if actual.spans or storage.rank != 1 or not self.storages.can_overlay(storage) or not lengths[0]:
            return False
        length, room = (self.assumptions.likely(n) or 0 for n in (lengths[0], sequences.size(storage.bounds)))
        is_moving = not is_invariant(firsts[0]) and not indices(*firsts)
        return is_moving and length > LONGEST_WINDOW and 8 * length >= room

    def _fits(self, lengths: list[Expr | None], section: View) -> bool:
        """False only if the source shows that the dummy's dimensions are not the section's."""
        if len(lengths) != len(section.spans):
            return False
        pairs = zip(lengths, section.spans, strict=True)
        *leading, last = (length and minus(length, span.count) for length, span in pairs)
        if any(gap and self.assumptions.settled(gap) for gap in leading):
            return False
        if last and len(lengths) < section.storage.rank and self.assumptions.is_likely(affine(last) - 1):
            return False  # it runs on into the next column or plane
        return not last or (affine(last).value or 0) <= 0

    def _require_contiguous(self, view: View, reason: str) -> None:
        """Whole dimensions, then one range, then single subscripts."""
        storage = view.storage
        items = view.items[len(view.items) - storage.rank :]
        last = max((dim for dim, item in enumerate(items) if isinstance(item, Span)), default=-1)
        for dim, item in enumerate(items[: last + 1]):
            if isinstance(item, Span):
                self.assumptions.require_equal(item.step, ONE, reason, self.origin)
            if dim < last:
                length = item.count if isinstance(item, Span) else ONE
                if self.assumptions.settled(minus(length, sequences.extents(storage.bounds)[dim])):
                    raise Declined(Code.SHAPE, reason)
                self.assumptions.require_equal(length, count(*storage.bounds[dim], ONE), reason, self.origin)

    def overlaid(self, view: View, ends: Ends, reason: str) -> View:
        """The elements from the view's first on, under these bounds. `reason` is for when that fails."""
        storage = view.storage
        if not self.storages.can_overlay(storage):
            raise Declined(Code.SHAPE, reason)
        self._require_contiguous(view.array or view, f"{reason}, which is not contiguous")
        offset = plus(sequences.offset_of(storage), sequences.position(storage.bounds, _firsts(view)))
        base, bounds = sequences.base_of(storage), [end for pair in ends for end in pair if end]
        self.unroll_levels([*bounds, *[offset] * bool(indices(offset))])
        if base.rank == 1:  # the outermost loop counts the steps
            self.unroll(index for index in self.loops[1:] if index in indices(offset, *bounds))
        if not all(map(is_invariant, bounds)) or indices(offset) & set(self.loops[1:]):
            raise Declined(Code.SHAPE, f"{reason}, and its place or its bounds vary inside the loop")
        self.assumptions.require(
            both(*(apply("le", low, high) for low, high in ends if high)),
            f"{reason}, and no elements",
            self.origin,
        )
        return whole_view(self.storages.overlay(base, offset, ends))
