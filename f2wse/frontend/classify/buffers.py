"""Array expansion, for a buffer that only hands each iteration's values to the next.

do j = 1, m                      copy(:, 0) = behind
  here = u(:, j)                 do j = 1, m
  u(:, j) = f(behind)      ->      here = u(:, j)
  behind = here                    u(:, j) = f(copy(:, j - 1))
                                   copy(:, j) = here

That is how old codes sweep in place, and use one cell's flux again for the next. The buffer may be a scalar.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from f2wse.analysis.effects import Path
from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Expr
from f2wse.frontend.build.storage import ONE
from f2wse.frontend.classify.arrays import Shapes
from f2wse.frontend.classify.privatise import Accesses, box_of, is_covered, is_inside
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, count, plus
from f2wse.loopir.nodes import Block, Bounds, Branch, Index, Load, Loop, Storage, Store, is_invariant, load


class Buffers:
    def __init__(
        self, whole: Block, shapes: Shapes, is_needed: Callable[[Storage], bool], aliased: Collection[Path]
    ) -> None:
        """`is_needed` says whether the host may use a variable's value."""
        self.whole = whole
        self.shapes = shapes
        self.assumptions = shapes.assumptions
        self.is_needed = is_needed
        self.aliased = aliased

    def expanded(self, block: Block, outer: tuple[Index, ...] = ()) -> Block:
        result: list[loopir.Statement] = []
        for position, statement in enumerate(block):
            inner = (*outer, statement.index) if isinstance(statement, Loop | loopir.Repeat) else outer
            after: list[loopir.Statement] = []
            while isinstance(statement, Loop) and (found := next(self._buffers(statement), None)):
                before, statement, last = self._expand(statement, *found, outer)
                result.append(before)
                if not self._is_dead(found[0], block, position, tuple(result)):
                    after.append(last)
            result += (loopir.map_blocks(statement, partial(self.expanded, outer=inner)), *after)
        return tuple(result)

    def _buffers(self, loop: Loop) -> Iterator[tuple[Storage, Bounds]]:
        """Each with the elements that every iteration sets."""
        inside = list(loopir.walk(loop.body))
        limits = (loop.first, loop.last)
        if loop.index not in self.shapes.grid_loops or constant(loop.step) not in (1, -1):
            return
        if not all(isinstance(s, Store | Loop | Branch) for s in inside) or not all(
            map(is_invariant, limits)
        ):
            return
        stores = [s for s in inside if isinstance(s, Store)]
        for store in (s for s in stores if loop.index not in loopir.indices(s.target)):
            storage = store.target.storage
            is_plain = not (storage.members or storage.is_slice or storage.is_handle)
            is_plain = is_plain and not (storage.rank and storage.path in self.aliased)
            is_plain = is_plain and storage.type.base == "real" and loop.index not in storage.loops
            is_plain = is_plain and (not storage.rank or storage in self.shapes.fields)
            if not is_plain or loop.index in store.deferred or not _is_handed_on(store, stores):
                continue
            if not _has_recurrence(loop, stores) and (box := self._box(loop, storage)) is not None:
                yield storage, box

    def _box(self, loop: Loop, storage: Storage) -> Bounds | None:
        found = Accesses(loop.body, storage)
        if len(found.writes) != 1 or all(read.order > found.writes[0].order for read in found.reads):
            return None
        write = found.writes[0]
        own, box = loopir.indices(write.access), box_of(write, must=True)
        if box is None or not all(isinstance(inner, Loop) and inner.index in own for inner in write.around):
            return None
        if not all(is_invariant(end.expr) for ends in box for end in ends):
            return None
        for read in found.reads:
            if write.around and read.around[:1] == write.around[:1] and read.access != write.access:
                return None  # some of its elements are new by then, and others not
            needed = box_of(read)
            if needed is None or not is_inside(needed, [box], self.assumptions, read.origin):
                return None
        if not self.assumptions.assume(affine(count(loop.first, loop.last, loop.step)) - 1, loop.origin):
            return None
        return tuple((low.expr, high.expr) for low, high in box)

    def _expand(
        self, loop: Loop, storage: Storage, box: Bounds, outer: tuple[Index, ...]
    ) -> tuple[loopir.Statement, Loop, loopir.Statement]:
        """The loop, with what fills the copy's first plane and what takes the buffer from its last."""
        step = constant(loop.step) or 1
        start = plus(loop.first, -step)
        planes = (start, loop.last) if step > 0 else (loop.last, start)
        copy = Storage(storage.name, storage.type, (*box, planes), loops=outer)
        plane: Expr = plus(loop.index, -step)

        def change(node: Expr) -> Expr:
            is_own = isinstance(node, Load) and node.storage is storage
            return load(copy, *node.subscripts, plane) if isinstance(node, Load) and is_own else node

        def rewritten(body: Block) -> Block:
            nonlocal plane
            result = []
            for statement in body:
                if isinstance(statement, Store) and statement.target.storage is storage:
                    plane = loop.index  # its value does not read the buffer
                (bare,) = loopir.rewrite_block((loopir.map_blocks(statement, lambda _: ()),), change)
                result.append(loopir.with_blocks(bare, [rewritten(b) for b in loopir.blocks(statement)]))
            return tuple(result)

        def copying(at: Expr, inwards: bool) -> loopir.Statement:
            point = [
                loopir.new_index("ijk"[dim], (loop.origin.key, storage.name, dim)) for dim in range(len(box))
            ]
            pair = load(copy, *point, at), load(storage, *point)
            statement: loopir.Statement = Store(loop.origin, *(pair if inwards else (pair[1], pair[0])))
            for index, (low, high) in zip(point, box, strict=True):
                statement = Loop(loop.origin, index, None, low, high, ONE, (statement,))
            return statement

        return copying(start, True), replace(loop, body=rewritten(loop.body)), copying(loop.last, False)

    def _is_dead(self, storage: Storage, block: Block, position: int, before: Block) -> bool:
        """Whether the array is set afresh before each run of the loop, and used nowhere else."""

        def uses(statements: Block) -> int:
            return sum(access.storage is storage for access in loopir.all_accesses(statements))

        if not storage.rank or self.is_needed(storage) or uses(self.whole) != uses(block[: position + 1]):
            return False
        return is_covered(before, storage, self.assumptions)


def _is_handed_on(store: Store, stores: list[Store]) -> bool:
    """Whether its value comes from arrays, and not from what the buffer held."""
    storage = store.target.storage
    tainted, from_arrays = {storage}, set[Storage]()
    for other in stores[: stores.index(store) + 1]:
        read = loopir.reads(other)
        if other is store:
            has_data = any(access.subscripts or access.storage in from_arrays for access in read)
            return has_data and tainted.isdisjoint(access.storage for access in read)
        if not tainted.isdisjoint(access.storage for access in read):
            tainted.add(other.target.storage)
        if any(access.subscripts or access.storage in from_arrays for access in read):
            from_arrays.add(other.target.storage)
    return False


def _has_recurrence(loop: Loop, stores: list[Store]) -> bool:
    """Then the loop is a sweep in any case, and a copy for each iteration would only cost memory."""
    step = constant(loop.step) or 1
    targets = [store.target for store in stores]
    return any(
        loop.index in loopir.indices(ours) and ((affine(ours) - affine(theirs)).value or 0) * step > 0
        for store in stores
        for read in loopir.reads(store)
        for target in targets
        if read.storage is target.storage
        for ours, theirs in zip(target.subscripts, read.subscripts, strict=True)
    )
