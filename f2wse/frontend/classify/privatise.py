"""Array privatisation: a loop whose iterations write each element before they read it gets a copy for each.

do j = 1, m                      do j = 1, m
  flux(:) = u(:, j)      ->        flux(:) = u(:, j)        ! a new flux, private to j
  v(:, j) = flux(:)                v(:, j) = flux(:)
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count, dropwhile, takewhile

from f2wse.fortran.operations import conjuncts, constant, negation
from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.affine import count as trips
from f2wse.loopir.guarded_stores import Interval, cut_by
from f2wse.loopir.nodes import Block, Branch, Index, Leave, Load, Loop, Origin, Storage, Store, load

Box = list[tuple[Affine, Affine]]
Around = tuple[Loop | tuple[loopir.Statement, int], ...]  # loops, and the arms of other statements


@dataclass(frozen=True, slots=True)
class _Access:
    access: Load
    around: Around
    order: int
    origin: Origin
    deferred: tuple[Index, ...] = ()


def is_reused(block: Block, storage: Storage, grid_loops: set[Index]) -> bool:
    """Whether different iterations of a loop over the grid store into the same elements."""
    return any(
        isinstance(loop, Loop) and loop.index in grid_loops and loop.index not in loopir.indices(write.access)
        for write in Accesses(block, storage).writes
        for loop in write.around
    )


def privatise(
    block: Block, storage: Storage, grid_loops: set[Index], assumptions: Assumptions, keep: bool
) -> Block:
    """Gives the array a copy for each loop whose iterations do not share it.

    With `keep`, each store also goes to the array itself. Otherwise nothing else may need its values.
    """

    def is_own(body: Block, loop: Index | None) -> bool:
        """Only what a nest cannot do without is worth a check at run time."""
        if loop in storage.loops:
            return True
        with assumptions.tentatively() as commit, nullcontext() if needed else assumptions.proved_only():
            if covered := is_covered(body, storage, assumptions):
                commit()
        return covered

    def visit(body: Block, loops: tuple[Index, ...]) -> Block:
        users = [statement for statement in body if storage in loopir.mentioned(statement)]
        inner = [s for s in users if isinstance(s, Loop | loopir.Repeat) and not _in_header(s, storage)]
        if len(inner) == len(users) and all(is_own(s.body, s.index) for s in inner):
            own: dict[loopir.Statement, loopir.Statement] = {
                s: replace(s, body=visit(s.body, (*loops, s.index))) for s in inner
            }
            return tuple(own.get(statement, statement) for statement in body)
        if len(users) == 1 and isinstance(users[0], Branch) and not _in_header(users[0], storage):
            return tuple(
                loopir.map_blocks(s, lambda arm: visit(arm, loops)) if s is users[0] else s for s in body
            )
        fresh = tuple(dict.fromkeys((*storage.loops, *loops)))
        copy = Storage(storage.name, storage.type, storage.bounds, "temporary", loops=fresh)
        body = _with_copy(body, storage, copy)
        return _written_through(body, copy, storage) if keep else body

    needed = is_reused(block, storage, grid_loops)
    return visit(block, ()) if (storage.role != "host" and not keep) or is_own(block, None) else block


def _written_through(block: Block, copy: Storage, storage: Storage) -> Block:
    result: list[loopir.Statement] = []
    for statement in block:
        result.append(loopir.map_blocks(statement, lambda body: _written_through(body, copy, storage)))
        if isinstance(statement, Store) and statement.target.storage is copy:
            result.append(
                Store(statement.origin, load(storage, *statement.target.subscripts), statement.target)
            )
    return tuple(result)


def _with_copy(block: Block, storage: Storage, copy: Storage) -> Block:
    def change(node: Expr) -> Expr:
        return load(copy, *node.subscripts) if isinstance(node, Load) and node.storage is storage else node

    def changed(statement: loopir.Statement) -> loopir.Statement:
        if storage not in loopir.mentioned(statement):
            return statement
        if loopir.blocks(statement) and not _in_header(statement, storage):
            return loopir.map_blocks(statement, lambda body: tuple(map(changed, body)))
        return loopir.rewrite_block((statement,), change)[0]

    return tuple(map(changed, block))


def _in_header(statement: loopir.Statement, storage: Storage) -> bool:
    return any(access.storage is storage for access in loopir.reads(statement))


class Accesses:
    def __init__(self, block: Block, storage: Storage) -> None:
        self.storage = storage
        self.reads: list[_Access] = []
        self.writes: list[_Access] = []
        self._order = count()
        self._block(block, ())

    def _block(self, block: Block, around: Around) -> list[Load]:
        """Returns what it surely writes, outside loops."""
        certain: list[Load] = []
        for statement in (s for s in block if self.storage in loopir.mentioned(s)):
            origin, order = statement.origin, next(self._order)
            own = (access for access in loopir.reads(statement) if access.storage is self.storage)
            self.reads += (_Access(access, around, order, origin) for access in own)
            written: list[Load] = []
            if isinstance(statement, Store) and statement.target.storage is self.storage:
                written = [statement.target]
            elif isinstance(statement, Loop) and not any(
                isinstance(s, Leave) for s in loopir.walk([statement])
            ):
                self._block(statement.body, (*around, statement))
            else:
                # A loop that may be left counts only for what follows in the same iteration.
                arms = [
                    self._block(b, (*around, (statement, n))) for n, b in enumerate(loopir.blocks(statement))
                ]
                written = [target for target in arms[0] if target in arms[1]] if arms[1:] else []
            deferred = statement.deferred if isinstance(statement, Store) else ()
            self.writes += (
                _Access(target, around, next(self._order), origin, deferred) for target in written
            )
            certain += written
        return certain


def is_covered(block: Block, storage: Storage, assumptions: Assumptions) -> bool:
    found = Accesses(block, storage)
    for read in found.reads:
        earlier = [write for write in found.writes if _comes_first(write, read, assumptions)]
        if any(write.access == read.access and _is_same_iteration(write, read) for write in earlier):
            continue
        needed = box_of(read)
        boxes = [box for write in earlier if (box := box_of(write, must=True))]
        if needed is None or not is_inside(needed, boxes, assumptions, read.origin):
            return False
    return True


def _is_same_iteration(write: _Access, read: _Access) -> bool:
    return (
        write.order < read.order
        and read.around[: len(write.around)] == write.around
        and _is_steady(read.access)
    )


def _is_steady(access: Load) -> bool:
    return not loopir.accesses(*access.subscripts)


def _comes_first(write: _Access, read: _Access, assumptions: Assumptions) -> bool:
    """Whether the write surely runs, and reaches any element before the read does."""
    shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(write.around, read.around, strict=False)))
    for loop in write.around[len(shared) :]:
        if not isinstance(loop, Loop):
            return False
        if loop.index not in loopir.indices(write.access) and not assumptions.assume(
            affine(trips(loop.first, loop.last, loop.step)) - 1, write.origin
        ):
            return False
    order = 0
    for loop, _ in shared:
        index = loop.index if isinstance(loop, Loop) else getattr(loop[0], "index", None)
        pairs = zip(write.access.subscripts, read.access.subscripts, strict=True)
        gaps = [(affine(a) - affine(b)).value for a, b in pairs if index in loopir.indices(a, b)]
        if gaps[1:] or None in gaps:
            return False
        if gaps and gaps[0]:
            step = constant(loop.step) if isinstance(loop, Loop) else None
            if step not in (1, -1) or index in write.deferred or not _only_loops(write, loop):
                return False
            order = order or gaps[0] * (step or 1)
    return order > 0 or (order == 0 and write.order < read.order)


def _only_loops(write: _Access, loop: object) -> bool:
    """An earlier iteration need not have taken the same arm as this one."""
    return all(isinstance(inner, Loop) for inner in dropwhile(lambda outer: outer is not loop, write.around))


def box_of(item: _Access, must: bool = False) -> Box | None:
    """All that it may touch, or with `must`, only if it touches all of that."""
    loops = {loop.index: loop for loop in item.around if isinstance(loop, Loop)}
    left = {loop[0].index for loop in item.around if isinstance(loop, tuple) and isinstance(loop[0], Loop)}
    box, seen = [], set()
    for subscript in item.access.subscripts:
        low = high = form = affine(subscript)
        if own := loopir.indices(subscript) & loops.keys():
            index = own.pop()
            step = constant(loops[index].step)
            factor = form.terms.get(index, 0)
            if own or index in seen or factor < 1 or not step or (must and abs(step) * factor > 1):
                return None
            seen.add(index)
            first, last = (loops[index].first, loops[index].last)[:: 1 if step > 0 else -1]
            reach = Interval((affine(first),), (affine(last),))
            for test in () if must else _tests(item.around):
                if cut := cut_by(test, {index: reach}):
                    reach &= cut[1]
            low, high = (form.without(index) + end * factor for end in (reach.lows[0], reach.highs[0]))
        if loopir.accesses(low.expr, high.expr) or loopir.indices(low.expr, high.expr) & {*loops, *left}:
            return None
        box.append((low, high))
    return box


def _tests(around: Around) -> Iterator[Expr]:
    """What holds inside these arms."""
    for statement, arm in (place for place in around if isinstance(place, tuple)):
        if isinstance(statement, Branch):
            yield from conjuncts(negation(statement.condition) if arm else statement.condition)


def is_inside(needed: Box, boxes: list[Box], assumptions: Assumptions, origin: Origin) -> bool:
    """Cuts off the sides of `needed` that one of the boxes covers, until nothing is left."""

    def at_most(a: Affine, b: Affine) -> bool:
        return assumptions.assume(b - a, origin)

    for _ in boxes:
        for box in boxes:
            ends = [(at_most(b[0], n[0]), at_most(n[1], b[1])) for n, b in zip(needed, box, strict=True)]
            open_dims = [dim for dim, both in enumerate(ends) if not all(both)]
            if not open_dims:
                return True
            dim = open_dims[0]
            (low, high), (first, last) = needed[dim], box[dim]
            if not open_dims[1:] and ends[dim][0] and at_most(low, last):
                needed[dim] = last + 1, high
            elif not open_dims[1:] and ends[dim][1] and at_most(first, high):
                needed[dim] = low, first - 1
    return False
