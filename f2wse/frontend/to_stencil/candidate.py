"""Profitability: what the search needs to know to tell whether a region is worth having."""

from dataclasses import dataclass

from f2wse.fortran import tree
from f2wse.frontend.classify.arrays import Shapes
from f2wse.frontend.restarts import Decisions
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine
from f2wse.loopir.nodes import Block, Index, Store, Vector
from f2wse.loopir.scaled import changes_spacing

SMALLEST_GRID = 10  # points; fewer are a handful of variables


@dataclass(frozen=True, slots=True)
class Candidate:
    lifted: Lifted
    reads_neighbour: bool
    computes: bool  # on a grid, from what a grid holds
    decisions: Decisions  # that led to it


def candidate(lifted: Lifted, block: Block, shapes: Shapes, decisions: Decisions) -> Candidate:
    """`block` is vectorised."""
    vectors = [s for s in loopir.walk(block) if isinstance(s, Vector)]
    is_large = any(not shapes.is_smaller(storage, SMALLEST_GRID) for storage in shapes.fields)
    stores = (s for s in loopir.walk(block) if isinstance(s, Store))
    wavefronts = [s for s in stores if len(loopir.indices(s.target).intersection(shapes.grid_loops)) > 1]
    working: list[Store | Vector] = [*vectors, *wavefronts]
    reads = (access for statement in working for access in loopir.reads(statement))
    computes = is_large and any(access.storage in shapes.fields for access in reads)
    return Candidate(lifted, any(map(_reads_neighbour, vectors)) or _shifts(vectors), computes, decisions)


def _reads_neighbour(statement: Vector) -> bool:
    """A copy does not count, even between different positions."""
    offsets: dict[Index, set[object]] = {}
    for access in loopir.accesses(statement.target, statement.value):
        if any(map(changes_spacing, access.subscripts)) and isinstance(statement.value, tree.Operation):
            return True
        for form in map(affine, access.subscripts):
            for index in (index for index in form.indices if index in statement.ranges):
                offsets.setdefault(index, set()).add(form.without(index).expr)
    return isinstance(statement.value, tree.Operation) and any(len(own) > 1 for own in offsets.values())


def _shifts(vectors: list[Vector]) -> bool:
    """Whether a neighbour is read through a temporary, as a periodic one is."""
    copies = (s for s in vectors if isinstance(s.value, loopir.Load) and s.target.storage.role == "temporary")
    return any(
        isinstance(s.value, loopir.Load) and set(s.value.subscripts) - set(s.target.subscripts)
        for s in copies
    )
