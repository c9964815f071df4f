"""Lowers a statement that joins grids of different spacing, such as a restriction or a prolongation.

Each of its phases is a kernel over the coarsest of the grids, whose DSDs step through the finer ones. A
target that is not aligned with that grid is regrouped, and goes back only when something else needs it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from f2wse.backend.exchange.neighbours import Uses, across
from f2wse.backend.exchange.regrouping import Moves, bring_back, moves_for, regrouped
from f2wse.backend.lower.formulas import Formulas
from f2wse.backend.spacing.inference import reads_in
from f2wse.backend.spacing.phases import Phase, Phases, unstrided
from f2wse.backend.spacing.separation import joins_grids
from f2wse.backend.spacing.subscripts import Strided, scaled_subscripts
from f2wse.ir.nodes import Apply, Expr, Near, Read, Region, Statement, Temp
from f2wse.ir.walk import names_in, rewrite, statements
from f2wse.passes.cells import integer


@dataclass(frozen=True, slots=True)
class _Away:
    """An array whose latest values are in a regrouped copy."""

    field: str
    moves: Moves
    copy: str


class Intergrid:
    def __init__(self, formulas: Formulas, region: Region, aliased: Collection[str]) -> None:
        """`aliased` has the arrays that may also be reached under another name."""
        self.formulas = formulas
        self.work = work = formulas.work
        self.aliased = aliased
        self.away: _Away | None = None
        axes = {name: array.axes for name, array in work.arrays.items()}
        phases = Phases(work.placement.spacings, [axis.low for axis in work.placement.axes], axes)
        stores = (s for s in statements(region.body) if isinstance(s, Apply) and joins_grids(s))
        self.phases = {store: list(phases.of(store)) for store in stores}
        self.accesses: dict[str, list[Read]] = defaultdict(list)  # by all the phases
        for read in (read for own in self.phases.values() for phase in own for read in phase.reads):
            self.accesses[read.field].append(read)

    def settle(self, statement: Statement | None) -> None:
        """Brings an array back, unless it can stay away during the statement that comes next."""
        if self.away and not (statement and self.can_wait(self.away, statement)):
            bring_back(self.away.copy, self.away.field, self.away.moves, self.work)
            self.away = None

    def can_wait(self, away: _Away, statement: Statement) -> bool:
        if not isinstance(statement, Apply):
            return isinstance(statement, Temp)
        if statement.field != away.field:
            return not (away.field in names_in(statement.value) or away.field in self.aliased)
        phases = self.phases.get(statement)
        return (
            phases is not None
            and all(moves_for(each.target, self.work) == away.moves for each in phases)
            and _reads_itself_in_step(statement)
        )

    def store(self, store: Apply) -> None:
        work, phases = self.work, self.phases[store]
        if not phases:
            return
        is_overwritten = not _reads_itself_in_step(store) or _overwrites_input(phases)
        self.announce(phases)
        if moves := moves_for(phases[0].target, work):
            phases = self.in_copy(phases, store.field, moves)
        if not scaled_subscripts(phases[0].target):
            (phase,) = phases
            self.formulas.store(store.field, phase.box, phase.value)
            return
        values = [self.formulas.lowered(phase.value, phase.box) for phase in phases]
        if is_overwritten:
            axes, stem = work.axes_of(phases[0].target), f"new_{store.field}"
            values = [work.stored(value, p.box, axes, stem) for value, p in zip(values, phases, strict=True)]
        for phase, value in zip(phases, values, strict=True):
            work.scopes.steps.append(work.kernel(phase.target, phase.box, value))

    def announce(self, phases: list[Phase]) -> None:
        """Tells the exchange of all the neighbours that any phase reads, so that one fetch serves them."""
        uses: dict[str, Uses] = {}
        for field in dict.fromkeys(read.field for phase in phases for read in phase.reads):
            axes, own = self.work.arrays[field].axes, self.accesses[field]
            offsets = (across(unstrided(read), axes, self.work.placement) for read in own)
            uses[field] = Counter(filter(None, offsets)) | Counter(self.work.uses.get(field))
        self.work.uses = {**self.work.uses, **uses}

    def in_copy(self, phases: list[Phase], field: str, moves: Moves) -> list[Phase]:
        if not self.away or self.away.field != field:
            self.settle(None)
            self.away = _Away(field, moves, regrouped(field, moves, self.work))
        copy = self.away.copy

        def moved(read: Expr) -> Expr:
            is_own = isinstance(read, Read) and read.field == field and moves_for(read, self.work) == moves
            return replace(read, field=copy) if isinstance(read, Read) and is_own else read

        return [Phase(p.box, replace(p.target, field=copy), rewrite(p.value, moved)) for p in phases]


def _reads_itself_in_step(store: Apply) -> bool:
    """Whether it reads its target only at fixed distances from the point."""
    own = (read for read in reads_in(store) if read.field == store.field)
    return all(isinstance(subscript, Near) for read in own for subscript in read.subscripts)


def _overwrites_input(phases: list[Phase]) -> bool:
    """Whether a phase may read, at another point, a cell that any of them stores."""

    def lattice(read: Read) -> tuple[int, ...]:
        return tuple(integer(s.offset) % integer(s.factor) for s in read.subscripts if isinstance(s, Strided))

    stored = {lattice(phase.target) for phase in phases}
    return any(
        read.field == phase.target.field and read != phase.target and lattice(read) in stored
        for phase in phases
        for read in phase.reads
    )
