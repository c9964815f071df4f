"""Each stage of the front end as a function from draft to draft. pipeline.py has their order.

A stage may instead return a `Stop`. If it raises Declined, the fault lies with one statement, and a time
loop may still leave that statement to the host.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from f2wse.analysis.effects import Path
from f2wse.analysis.multigrid import has_transfer
from f2wse.codes import Code
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.first_assignments import certain_allocations
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.build.storage import is_picked
from f2wse.frontend.classify.arrays import Shapes
from f2wse.frontend.classify.buffers import Buffers
from f2wse.frontend.classify.components import split_components
from f2wse.frontend.classify.locations import with_locations_apart
from f2wse.frontend.classify.row_buffers import with_dense_buffers
from f2wse.frontend.classify.shared_scratch import with_scratch_apart
from f2wse.frontend.classify.tables import short_shifts, table_problems
from f2wse.frontend.classify.work_arrays import with_lasting_work_arrays, with_work_arrays
from f2wse.frontend.normalise.induction import close_calls, with_counted_clocks
from f2wse.frontend.normalise.live_out import LiveOut
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.frontend.normalise.neighbour_lists import with_lists_as_shifts
from f2wse.frontend.normalise.pointers import Pointers, group_pointers, with_swaps_alike
from f2wse.frontend.normalise.rerolling import rerolled
from f2wse.frontend.normalise.reversal import with_forward_subscripts
from f2wse.frontend.normalise.spacing import Spacing
from f2wse.frontend.overlays.linearised import with_vectors_as_grids
from f2wse.frontend.overlays.places import arrays_of
from f2wse.frontend.overlays.separate import separated
from f2wse.frontend.restarts import Decisions, GiveUp, Restart, Stop
from f2wse.frontend.to_stencil import operators
from f2wse.frontend.to_stencil.axes import Axes
from f2wse.frontend.to_stencil.callout_plans import CallOutPlanner
from f2wse.frontend.to_stencil.candidate import Candidate, candidate
from f2wse.frontend.to_stencil.region import lowered
from f2wse.frontend.vectorise.alias_versioning import with_one_name
from f2wse.frontend.vectorise.distribute import Sweep
from f2wse.frontend.vectorise.nests import Vectoriser, is_too_deep, remedy
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, count
from f2wse.loopir.matrices import matrix_arrays
from f2wse.loopir.nodes import Block, Declined, Index, Loop


@dataclass(frozen=True, slots=True)
class Draft:
    """One attempt at a region, between two stages."""

    expander: Expander
    live_out: LiveOut
    is_time_loop: bool
    block: Block = ()
    unpruned: Block = ()  # before `dead_stores`; it shows which pointers belong together
    pointers: Pointers | None = None  # from `pointers` on
    grid: tuple[Shapes, Liveness] | None = None  # from `classify` on; both describe the block as it was then
    sweeps: Mapping[Index, Sweep] = field(default_factory=dict)  # from `vectorise` on

    @property
    def decisions(self) -> Decisions:
        return self.expander.decisions

    @property
    def assumptions(self) -> Assumptions:
        return self.expander.assumptions

    def shapes(self, block: Block) -> Shapes:
        return Shapes(block, self.assumptions, self.is_time_loop)

    def then(self, outcome: Block | Stop) -> Draft | Stop:
        return outcome if isinstance(outcome, Stop) else replace(self, block=outcome)

    def blame(self, problems: Iterable[Declined], decisions: Decisions) -> Stop:
        """Only a time loop may pause while the host runs the statements at fault."""
        return decisions.host(problems) if self.is_time_loop else GiveUp(next(iter(problems)), decisions)


@dataclass(frozen=True, slots=True)
class AlongGrid:
    """The supposed time loop runs along an axis of the grid."""


def build(draft: Draft) -> Draft | Stop:
    storages = draft.expander.storages
    storages.may_overlay = True
    draft.assumptions.has_levels = has_transfer(draft.expander.statements)
    block = draft.expander.run()
    if not isinstance(block, Stop):
        found = certain_allocations(block, storages.assignments)
        storages.allocations = {storage: x for storage, x in found.items() if storage not in storages.asked}
    return draft.then(block)


def overlays(draft: Draft) -> Draft | Stop:
    block = with_vectors_as_grids(draft.block, draft.expander.storages, draft.assumptions)
    if draft.assumptions.has_levels:
        block = with_scratch_apart(block, draft.live_out, draft.assumptions)
    arrays, decisions = arrays_of(block, with_targets=True), draft.decisions
    bases = {storage.overlay.base for storage in arrays if storage.overlay}
    if pools := {base.path for base in bases if base.rank == 1 and base in arrays} - decisions.pools:
        return Restart("pools", replace(decisions, pools=decisions.pools | pools))
    return draft.then(separated(block, draft.expander.storages, draft.assumptions) if bases else block)


def induction(draft: Draft) -> Draft | Stop:
    try:
        block = with_counted_clocks(draft.block, draft.assumptions)
    except Declined as problem:  # a clock concerns the whole loop
        return GiveUp(problem, draft.decisions)
    if draft.is_time_loop:  # its own counter numbers the steps for the host
        block = tuple(loopir.map_blocks(statement, _with_plain_loops) for statement in block)
    else:
        block = _with_plain_loops(block)
    draft.assumptions.expect_loops(block)
    return draft.then(block)


def spacing(draft: Draft) -> Draft | Stop:
    if not draft.assumptions.has_levels:
        return draft
    loops, decisions = Spacing(draft.assumptions), draft.decisions
    if draft.is_time_loop:
        block = tuple(loopir.map_blocks(statement, loops.block) for statement in draft.block)
    else:
        block = loops.block(draft.block)
    phases: dict[object, int] = {index.key: number for index, number in loops.phases.items()}
    if not phases.keys() <= decisions.phases.keys():
        return Restart("phases", replace(decisions, phases=MappingProxyType({**phases, **decisions.phases})))
    draft.assumptions.expect_loops(block)
    return draft.then(block)


def neighbour_lists(draft: Draft) -> Draft | Stop:
    has_lists = draft.decisions.has_lists
    return draft.then(with_lists_as_shifts(draft.block, draft.assumptions)) if has_lists else draft


def dead_stores(draft: Draft) -> Draft:
    return replace(draft, block=_pruned(draft.block, draft.live_out), unpruned=draft.block)


def pointers(draft: Draft) -> Draft | Stop:
    """All that is left afterwards is needed, so an operation that the device lacks is now an obstacle."""
    found = group_pointers(draft.unpruned, draft.block, draft.assumptions, draft.expander.origin)
    block, doubles = _pruned(found.block, draft.live_out), draft.expander.context.takes_doubles
    problems = [problem for s in loopir.walk(block) for problem in operators.obstacles(s, doubles)]
    return _stop_for(problems, draft, draft.decisions) or replace(draft, block=block, pointers=found)


def components(draft: Draft) -> Draft | Stop:
    shapes = draft.shapes(draft.block)
    restart = draft.decisions.unroll(shapes.short_loops())
    splits_host_arrays = draft.expander.context.splits_host_arrays
    outcome = restart or split_components(draft.block, shapes, draft.decisions, splits_host_arrays)
    if draft.assumptions.has_levels and not isinstance(outcome, Stop):  # as `u(:, n)` and `u(:, 3)`
        planes = (s for s in loopir.used(outcome) if s.rank and s.is_slice and is_picked(s))
        aliased = draft.expander.storages.aliased
        aliased.update(plane.path for plane in planes)
        if problem := next(_elements_of_aliases(outcome, aliased), None):
            return GiveUp(problem, draft.decisions)
    return draft.then(outcome)


def _elements_of_aliases(block: Block, aliased: Collection[Path]) -> Iterator[Declined]:
    """The launcher sees which arrays are one, but not which scalars have been split from them."""
    for statement in loopir.walk(block):
        for storage in (access.storage for access in loopir.accesses(*loopir.expressions(statement))):
            if storage.is_slice and not storage.rank and storage.role == "host" and storage.path in aliased:
                reason = f"{storage.name} changes, and may belong to a level that has another name too"
                yield Declined(Code.ALIAS, reason, statement.origin)


def carried(draft: Draft) -> Draft | Stop:
    shapes, shared = draft.shapes(draft.block), CallOutPlanner(draft.block, draft.expander.storages).shared()
    block = with_locations_apart(draft.block, shapes)
    buffers = Buffers(
        block, shapes, lambda s: s in draft.live_out or s in shared, draft.expander.storages.aliased
    )
    return draft.then(buffers.expanded(block))


def privatise(draft: Draft) -> Draft | Stop:
    block = with_swaps_alike(draft.block, draft.assumptions)
    shared = CallOutPlanner(block, draft.expander.storages).shared()
    if draft.assumptions.has_levels:
        tied = shared.union(*((s.first, s.second) for s in loopir.walk(block) if isinstance(s, loopir.Swap)))
        tied.update(member for access in loopir.all_accesses(block) for member in access.storage.members)
        block = with_dense_buffers(block, lambda s: s in tied or s in draft.live_out, draft.assumptions)
    block = with_work_arrays(block, draft.shapes(block), draft.live_out, shared)
    if nests := draft.decisions.private:
        block = with_lasting_work_arrays(block, draft.shapes(block), nests)
    return draft.then(block)


def alias_versioning(draft: Draft) -> Draft | Stop:
    if not any(access.storage.members for access in loopir.all_accesses(draft.block)):
        return draft
    grid_loops = draft.shapes(draft.block).grid_loops
    return draft.then(with_one_name(draft.block, grid_loops, both_ways=not draft.decisions.unversioned))


def classify(draft: Draft) -> Draft | Stop | AlongGrid:
    grid_loops, decisions = draft.shapes(draft.block).grid_loops, draft.decisions

    def runs(loop: Loop) -> bool:
        iterations = affine(count(loop.first, loop.last, loop.step))
        return loop.index in grid_loops and draft.assumptions.assume(iterations - 1, loop.origin)

    live = Liveness(draft.block, draft.live_out.scalars(draft.block), runs=runs)
    shapes = draft.shapes(live.block)
    if shapes.root & shapes.grid_loops:
        return AlongGrid()
    for index in short_shifts(live.block, shapes):
        if restart := decisions.unroll([index]):
            return restart
    problems = list(table_problems(live.block, shapes, draft.is_time_loop))
    return _stop_for(problems, draft, decisions) or replace(draft, block=live.block, grid=(shapes, live))


def vectorise(draft: Draft) -> Draft | Stop:
    assert draft.grid
    (shapes, live), decisions = draft.grid, draft.decisions
    vectoriser = Vectoriser(shapes, live, decisions)
    block = vectoriser.run()
    if isinstance(block, Stop):
        return block
    problems = vectoriser.problems
    stop = remedy(problems, live.block, shapes, decisions) or _stop_for(problems, draft, decisions)
    return stop or replace(draft, block=block, sweeps=vectoriser.sweeps)


def to_stencil(draft: Draft) -> Candidate | Stop:
    assert draft.grid
    assert draft.pointers
    (shapes, live), decisions = draft.grid, draft.decisions
    axes = Axes(draft.block, {*shapes.by_storage, *matrix_arrays(draft.block)} - shapes.fields, draft.sweeps)
    if axes.problems and not decisions.crowded and is_too_deep(live.block, shapes):
        return Restart("crowded", replace(decisions, crowded=tuple(axes.problems)))
    if axes.problems and axes.rank == 1 and any(storage.is_slice for storage in shapes.fields):
        decisions = replace(decisions, is_one_line=True)
    if stop := remedy(axes.problems, live.block, shapes, decisions) or _stop_for(
        axes.problems, draft, decisions
    ):
        return stop
    lifted = lowered(draft.block, shapes, axes, live, draft.live_out, draft.pointers)
    if isinstance(lifted, Restart):
        return lifted
    lifted = replace(lifted, cautions=tuple(close_calls(live.block)))
    return candidate(lifted, draft.block, shapes, decisions)


def _with_plain_loops(block: Block) -> Block:
    return with_forward_subscripts(rerolled(block))


def _pruned(block: Block, live_out: LiveOut) -> Block:
    return Liveness(block, live_out.scalars(block)).block


def _stop_for(problems: list[Declined], draft: Draft, decisions: Decisions) -> Stop | None:
    """A subscript that is in the way may turn out to be a list of neighbours, so that is tried first."""
    if not decisions.has_lists and any(problem.code == Code.SUBSCRIPT for problem in problems):
        return Restart("has_lists", replace(decisions, has_lists=True))
    return draft.blame(problems, decisions) if problems else None
