"""The order of the front end's stages, and the attempts that take statements through them to a region."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.frontend import pauses, stages
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.context import Context
from f2wse.frontend.history import Snapshot
from f2wse.frontend.linalg.joining import products
from f2wse.frontend.normalise.live_out import LiveOut
from f2wse.frontend.restarts import Decisions, GiveUp, Stop, settle
from f2wse.frontend.stages import AlongGrid, Draft
from f2wse.frontend.to_stencil.candidate import SMALLEST_GRID, Candidate
from f2wse.ir.walk import constant_shape, writes
from f2wse.loopir.nodes import Declined

Stage = Callable[[Draft], Draft | Stop | AlongGrid]
_BY_GRID = (Code.ALLOCATION, Code.BOUNDS, Code.SHAPE, Code.ALIAS)  # what a grid that may change causes


def order() -> dict[str, Stage]:
    """The stages that make loop IR, by the names that `--emit` takes. `stages.to_stencil` follows them."""
    return {
        # With calls inlined and array syntax written out, all that follows sees only loops and stores.
        "build": stages.build,
        # All that follows takes different storages for different memory.
        "overlays": stages.overlays,
        # The clock's own store may become dead, so this comes before liveness.
        "induction": stages.induction,
        # What index arrays hide is left to the host script, and the vectors become fields like any others.
        "products": products,
        # A stored subscript may be a multiple of its counter, but no fraction of it.
        "spacing": stages.spacing,
        # Subscripts must follow their counters before arrays are classified by them.
        "neighbour-lists": stages.neighbour_lists,
        # What nothing needs is no obstacle, and a dead pointer assignment adds no target.
        "dead-stores": stages.dead_stores,
        # From here on, each access names a whole array or a group of them.
        "pointers": stages.pointers,
        # Each component is a field of its own, and may be a work array where the others are not.
        "components": stages.components,
        # What one iteration hands to the next gets a place for each, which is then no dependence.
        "carried": stages.carried,
        # A private copy removes the dependences that only the reuse of an array causes.
        "privatise": stages.privatise,
        # The dependence test takes different selectors for different arrays, so equal ones need one name.
        "alias-versioning": stages.alias_versioning,
        # The arrays are final now: fields, tables and the loops over the grid can be told apart for good.
        "classify": stages.classify,
        # The stencil IR has statements over boxes, and sweeps where a dependence forbids one.
        "vectorise": stages.vectorise,
    }


STAGES = tuple(order())


def lift(
    context: Context, statements: tree.Block, as_time_loop: bool, may_join: bool = True
) -> Candidate | AlongGrid:
    """Only a time loop can turn out to run along the grid, or be joined by products. Raises Declined."""
    outcome, snapshots = _settled(context, statements, as_time_loop, Decisions())
    if isinstance(outcome, AlongGrid):
        return outcome
    for start in (s for s in _other_starts(context, statements, outcome) if may_join or not s.has_products):
        other, later = _settled(context, statements, as_time_loop, start)
        if isinstance(other, Candidate) and (isinstance(outcome, GiveUp) or _does_more(other, outcome)):
            outcome, snapshots = other, later
    if isinstance(outcome, GiveUp):
        context.snapshots[culprit(outcome.problem, statements)] = snapshots
        raise outcome.problem
    best = replace(outcome, lifted=replace(outcome.lifted, stages=snapshots))
    for propose in (pauses.less_feedback, pauses.fewer_operands) if best.lifted.pauses else ():
        if decisions := propose(context, best):
            other, later = _settled(context, statements, as_time_loop, decisions)
            if isinstance(other, Candidate) and pauses.is_better(other.lifted, best.lifted):
                best = replace(other, lifted=replace(other.lifted, stages=later))
    context.snapshots[statements[0]] = best.lifted.stages
    return best


def _does_more(other: Candidate, first: Candidate) -> bool:
    """Products take the grid for their vectors, so they must not push any loop over it off the device."""
    own, before = (set(each.lifted.carried_out) for each in (other, first))
    if not other.decisions.has_products:
        return len(own) > len(before)
    hosted, earlier = ({s for p in each.lifted.pauses for s in p.host.statements} for each in (other, first))
    spreads = hosted <= earlier and own >= before and _whole_vectors(other) < _whole_vectors(first)
    return hosted < earlier or own > before or spreads


def _whole_vectors(outcome: Candidate) -> set[str]:
    """Those that are long enough to be spread, and of which every PE computes every element."""
    region = outcome.lifted.region
    long = {table.name for table in region.tables if max(constant_shape(table) or (0,)) >= SMALLEST_GRID}
    return long & writes(region.body)


def _other_starts(
    context: Context, statements: tree.Block, outcome: Candidate | GiveUp
) -> Iterator[Decisions]:
    """Decisions that are worth a try from the beginning, since they may get more onto the device."""
    if outcome.decisions.is_one_line:
        yield Decisions(narrow_grid=True)
    if isinstance(outcome, GiveUp):
        problems = [outcome.problem]
    else:
        hosts = (pause.host for pause in outcome.lifted.pauses if not pause.host.origin.is_unusual)
        problems = [reason for host in hosts for reason in host.reasons]
    if any(problem.code in _BY_GRID for problem in problems) and context.default_effects(statements).decided:
        yield Decisions(fixed_grid=True)
    if outcome.decisions.sees_products and (
        isinstance(outcome, GiveUp) or problems or _whole_vectors(outcome)
    ):
        yield Decisions(has_products=True)


def culprit(problem: Declined, statements: tree.Block) -> tree.Statement:
    """The one of these statements in which the problem lies."""
    return list(problem.origin.chain())[-1].statement if problem.origin else statements[0]


def _settled(
    context: Context, statements: tree.Block, as_time_loop: bool, decisions: Decisions
) -> tuple[Candidate | GiveUp | AlongGrid, tuple[Snapshot, ...]]:
    """The outcome of the last attempt, and what each of its stages made."""
    snapshots: list[Snapshot] = []

    def attempt(decisions: Decisions) -> Candidate | Stop | AlongGrid:
        snapshots.clear()
        expander = Expander(context, decisions, statements)
        draft = Draft(expander, LiveOut(expander), as_time_loop)
        try:
            for name, stage in order().items():
                outcome = stage(draft)
                if not isinstance(outcome, Draft):
                    return outcome
                draft = outcome
                snapshots.append(Snapshot(name, draft.block))
            return stages.to_stencil(draft)
        except Declined as problem:
            return draft.blame([problem], draft.decisions)

    return settle(attempt, decisions), tuple(snapshots)
