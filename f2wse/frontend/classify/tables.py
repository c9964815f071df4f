"""Tables are the arrays that do not lie on the grid, so that every PE holds all of one. Not all can be."""

from collections.abc import Iterator

from f2wse.codes import Code
from f2wse.frontend.classify.arrays import Shapes
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Declined, Index, Loop, Store


def table_problems(block: Block, shapes: Shapes, is_time_loop: bool) -> Iterator[Declined]:
    for statement in loopir.walk(block):
        if isinstance(statement, loopir.Swap) and statement.first not in shapes.fields:
            yield Declined(
                Code.ALLOCATION, f"{statement.first.name} is moved, and is no field", statement.origin
            )
    for use in shapes.uses:
        storage, origin = use.storage, use.statement.origin
        if storage in shapes.fields:
            continue
        window = shapes.series.get(storage)
        is_sure = storage.members or shapes.least_size(storage, window) > shapes.largest_table
        # A guess may cost a pause, but not a nest. The launcher sees whether the table fits.
        is_cheap = is_time_loop and shapes.grid_loops.isdisjoint(loop.index for loop in use.loops)
        if is_sure or (is_cheap and shapes.likely_size(storage, window) > shapes.largest_table):
            how = "is" if is_sure else "may be"
            reason = f"{storage.name} does not lie on the grid, and {how} too large for every PE to hold"
            yield Declined(Code.TABLE, reason, origin)
    for _, store in _shifts(block, shapes):
        yield Declined(
            Code.TABLE, f"this shifts {store.target.storage.name}, which is no field", store.origin
        )


def short_shifts(block: Block, shapes: Shapes) -> Iterator[Index]:
    """The loops that shift a table and can be unrolled, which mends that."""
    return (index for index, _ in _shifts(block, shapes) if shapes.trips(index) is not None)


def _shifts(block: Block, shapes: Shapes) -> Iterator[tuple[Index, Store]]:
    """Array syntax reads before it writes, which a sequential loop does not."""
    for loop in (s for s in loopir.walk(block) if isinstance(s, Loop) and s.index not in shapes.grid_loops):
        inside = list(loopir.walk(loop.body))
        for store in (s for s in inside if isinstance(s, Store) and loop.index in s.deferred):
            reads = (access for statement in inside for access in loopir.reads(statement))
            if any(access.storage is store.target.storage and access != store.target for access in reads):
                yield loop.index, store
