"""A run of statements as a library region, or why it is none."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from f2wse.analysis.effects import is_target
from f2wse.codes import Code
from f2wse.diagnostics import describe_bug
from f2wse.fortran import tree
from f2wse.fortran.operations import integer
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.context import Context
from f2wse.frontend.history import Snapshot
from f2wse.frontend.linalg.groups import groups_of
from f2wse.frontend.linalg.lower import Call, lowered
from f2wse.frontend.linalg.products import product_of
from f2wse.frontend.linalg.samples import sample_of
from f2wse.frontend.linalg.strides import with_closed_positions
from f2wse.frontend.linalg.sums import factors, increments, is_indirect, is_shifted
from f2wse.frontend.linalg.terms import Term, terms_of
from f2wse.frontend.linalg.updates import Update, Updates, updates_of
from f2wse.frontend.linalg.work_arrays import widened
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.frontend.restarts import Decisions, Stop
from f2wse.frontend.to_stencil import operators
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count
from f2wse.loopir.matrices import levels
from f2wse.loopir.nodes import Declined, Index, Load, Storage, indices

# Reasons that are worth telling even for loops that may never have been meant as a dense product.
_TELLING = (Code.RECURRENCE, Code.OVERWRITES_INPUT, Code.PRECISION, Code.BOUNDS)


class Recognition:
    """Either `lifted` is set, or `near_miss`, or the statements do not look like linear algebra."""

    def __init__(self, context: Context, statements: tree.Block) -> None:
        self.context = context
        self.statements = statements
        self.lifted: Lifted | None = None
        self.near_miss: Declined | None = None
        self.terms: int | None = None  # how many multiply-adds there are, if the source tells
        block: loopir.Block = ()
        try:
            expander = Expander(context, Decisions(), statements)
            built = expander.run()
            if not isinstance(built, Stop):  # a library kernel neither unrolls nor calls out
                block = with_closed_positions(built, starts_region=True)
                self.lifted = replace(self._lift(expander, block), stages=(Snapshot("build", block),))
        except Declined as problem:
            looks = set(_looks(block, ()))
            self.near_miss = problem if "sparse" in looks or (looks and problem.code in _TELLING) else None
        except Exception as error:  # the original loop is still a right answer
            self.near_miss = Declined(Code.INTERNAL_ERROR, describe_bug(error))

    def _is_needed_after(self, storage: Storage) -> bool:
        if storage.role != "host":
            return False
        return is_target(storage.path) or self.context.graph.is_used_after(self.statements, storage.path)

    def _lift(self, expander: Expander, block: loopir.Block) -> Lifted:
        if expander.ways_out or any(storage.tag or storage.is_tag for storage in loopir.used(block)):
            raise Declined(Code.UNSUPPORTED, "a library kernel can neither jump nor move pointers")
        written = loopir.written(block)
        needed = [s for s in loopir.used(block) if s in written and not s.rank and self._is_needed_after(s)]
        block = widened(Liveness(block, needed).block, self._is_needed_after)
        found = updates_of(block, needed, expander.assumptions)
        calls = _calls(found, expander.assumptions)
        if not calls:
            raise Declined(Code.UNSUPPORTED, "there is no sum here")
        for statement in loopir.walk(block):
            for problem in operators.obstacles(statement, self.context.takes_doubles):
                raise problem
        counts = [
            _iterations(update, expander.assumptions) for update in found.updates if update.kind == "add"
        ]
        self.terms = None if None in counts else sum(filter(None, counts))
        return lowered(expander, calls, found.updates, found.finals)


def _calls(found: Updates, assumptions: Assumptions) -> list[Call]:
    """From the last to the first, since each is laid out to suit the one that takes its results."""
    groups = groups_of(found.updates)
    if len(groups) == 1 and (sample := sample_of(groups[0], assumptions)):
        return [sample]
    calls: list[Call] = []
    wanted = {access.storage for access in loopir.loads(*found.finals.values())}
    following: Term | None = None
    for number, group in reversed(list(enumerate(groups))):
        earlier = groups[number - 1].written if number else set()
        targets = [update.target for update in group.updates if update.target.storage not in found.expanded]
        terms = terms_of(group.adds, earlier, _usual_batches(targets, following))
        handed_on = following.operand.storage if following else None
        calls.insert(0, product_of(group, terms, assumptions, wanted, handed_on))
        wanted = wanted | {access.storage for update in group.updates for access in update.accesses}
        following = terms[0]
    return calls


def _usual_batches(targets: list[Load], following: Term | None) -> set[Index]:
    """Either side of a dense product could be the vectors. The columns are, unless the next one differs."""
    if following and following.batch:
        operand, batch = following.operand, following.batch.index
        dims = [dim for dim, subscript in enumerate(operand.subscripts) if batch in indices(subscript)]
        if chained := [t.subscripts[dims[0]] for t in targets if t.storage is operand.storage]:
            return indices(*chained)
    return indices(*(target.subscripts[-1] for target in targets))


def _iterations(update: Update, assumptions: Assumptions) -> int | None:
    loops = levels(update.domain)
    trips = [assumptions.known(count(level.first, level.last, integer(level.step))) for level in loops]
    return None if None in trips else prod(filter(None, trips))


def _looks(block: loopir.Block, loops: tuple[loopir.Loop, ...]) -> Iterator[str]:
    """For each statement that has the shape of a product's term, "sparse" or "dense"."""
    for statement in block:
        inner = (*loops, statement) if isinstance(statement, loopir.Loop) else loops
        for body in loopir.blocks(statement):
            yield from _looks(body, inner)
        if not isinstance(statement, loopir.Store) or not loops:
            continue
        target = statement.target
        scatters = is_indirect(*target.subscripts)
        if not (scatters or (loops[1:] and any(array.rank for array in loopir.written(loops[:1])))):
            continue
        counters = {loop.index for loop in loops}
        lookups = {
            s.target
            for s in loopir.walk(loops[0].body)
            if isinstance(s, loopir.Store) and is_indirect(s.value)
        }
        for term in increments(target, statement.value) or ():
            arrays = [a for a in loopir.loads(term) if a.subscripts and a.type.base == "real"]
            gathers = any(
                is_indirect(*a.subscripts) or lookups & set(loopir.loads(*a.subscripts)) for a in arrays
            )
            sides = list(factors(term))
            if len(arrays) > 1 and (gathers or scatters):
                yield "sparse"
            elif len(sides) == 2 and indices(target) != counters and indices(sides[0]) != indices(sides[1]):
                yield from ["dense"] * all(side.storage.rank <= 2 and not is_shifted(side) for side in sides)
