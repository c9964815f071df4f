"""Lowers a specialised region to a plan for one placement."""

from collections.abc import Iterator, Mapping
from functools import partial

from f2wse.backend.allocate.layout import trimmed, with_ghost_cells
from f2wse.backend.choose.cost import cycles_of
from f2wse.backend.exchange.bundles import Bundles
from f2wse.backend.exchange.neighbours import neighbour_uses
from f2wse.backend.exchange.rounds import Rounds
from f2wse.backend.exchange.wraps import rings
from f2wse.backend.lower.chunks import Chunker
from f2wse.backend.lower.colouring import Coloured, colouring
from f2wse.backend.lower.formulas import Formulas
from f2wse.backend.lower.intergrid import Intergrid
from f2wse.backend.lower.line_folds import line_fold, lower_line_fold
from f2wse.backend.lower.periodic import join_periodic_edges
from f2wse.backend.lower.scopes import Scopes
from f2wse.backend.lower.staging import in_place, staged
from f2wse.backend.lower.sweeps import on_registers
from f2wse.backend.lower.trips import Trip, Trips
from f2wse.backend.lower.wave_steps import dead_after, lower_wave
from f2wse.backend.lower.waves import Waves
from f2wse.backend.lower.workspace import Style, Workspace
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Declare, Nested, Page, Plan, Step, Steps
from f2wse.backend.spacing.separation import joins_grids
from f2wse.backend.spacing.subscripts import followed
from f2wse.codes import Code
from f2wse.ir.nodes import (
    Apply,
    Assign,
    Bind,
    Block,
    Check,
    Element,
    Expr,
    If,
    LibraryCall,
    Loop,
    Prepare,
    Range,
    Read,
    Reduce,
    Region,
    Statement,
    Swap,
    Temp,
    While,
)
from f2wse.ir.operators import const, op
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import blocks, expressions, names_in, statements, subexpressions, writes
from f2wse.passes.bounds import counter_span, reach
from f2wse.passes.cells import Span, cells_of, declarations, here, touched
from f2wse.passes.view_expansion import view_checks


def lower(region: Region, placement: Placement, style: Style) -> Plan:
    region = join_periodic_edges(region, rings(placement))
    region = in_place(region)
    region = region if style.frugal or style.compact else staged(region, placement)
    lowering = _Lowering(region, placement, style)
    lowering.block(region.body, {})
    work, steps = lowering.work, lowering.in_rounds(lowering.scopes.steps)
    arrays = with_ghost_cells(region, steps, work.arrays, placement)
    plan = Plan(steps, arrays, work.coordinates, work.known.pes)
    return trimmed(region, plan, placement) if style.frugal and not style.chunk else plan


class _Lowering:
    def __init__(self, region: Region, placement: Placement, style: Style) -> None:
        self.placement = placement
        self.frugal = style.frugal
        self.scopes = Scopes()
        self.work = Workspace(region, placement, self.scopes, style)
        self.formulas = Formulas(self.work, region)
        self.trips = Trips(placement)
        self.declared = declarations(region)
        self.spelled = region.spelled
        self.series = {table.name: table.window for table in region.tables if table.window is not None}
        # These count as always changing: a read must follow its index's check and its window's move.
        roots = (root for statement in statements(region.body) for root in expressions(statement))
        elements = (node for root in roots for node in subexpressions(root) if isinstance(node, Element))
        self.indexed = {e.table for e in elements if any(map(names_in, e.indices))} | self.series.keys()
        self.views = {
            v.name: v.choices for s in statements(region.body) if isinstance(s, Bind) for v in s.views
        }
        self.uses = neighbour_uses(region, placement)
        self.coloured = {} if style.chunk or style.exact else colouring(region, placement)
        self.rounds = Rounds(self.work.arrays, placement, self.views)
        self.bundles = Bundles(self.work, self.rounds)
        self.waves, self.dead = Waves(region, placement, style.has_ghosts), dead_after(region.body)
        self.cycles = partial(cycles_of, region, self.work.arrays, placement)
        self.chunker = Chunker(self.formulas, self.rounds)
        self.intergrid = Intergrid(self.formulas, region, set(self.views).union(*self.views.values()))

    def in_rounds(self, steps: list[Step]) -> Steps:
        return self.rounds.merged(
            steps if self.frugal else self.bundles.packed(steps), hoists=not self.frugal
        )

    def block(self, body: Block, counters: Mapping[str, Span]) -> None:
        for statement in self.trips.grouped(body):
            self.intergrid.settle(None if isinstance(statement, Trip) else statement)
            if isinstance(statement, Trip):
                self.scopes.steps.append(self.trips.all_reduce(statement))
                continue
            self.work.source, self.work.uses = statement.source, self.uses.get(id(statement), {})
            self.scopes.steps.extend(dict.fromkeys(self.pages(statement)))
            self.statement(statement, counters)
            self.scopes.forget(self.changes(statement))
            if self.frugal:
                self.scopes.forget_local()
        self.intergrid.settle(None)

    def changes(self, statement: Statement) -> set[str]:
        inside = list(statements([statement]))
        declared = {s.name for s in inside if isinstance(s, Temp)}
        declared.update(view.name for s in inside if isinstance(s, Bind) for view in s.views)
        return writes([statement]) | declared | self.indexed

    def pages(self, statement: Statement) -> Iterator[Page]:
        roots = expressions(statement) + ([statement.target] if isinstance(statement, Assign) else [])
        for node in (node for root in roots for node in reversed(list(subexpressions(root)))):
            if isinstance(node, Element) and node.table in self.series:
                yield Page(node.table, node.indices[self.series[node.table]])

    def statement(self, statement: Statement, counters: Mapping[str, Span]) -> None:
        steps = self.scopes.steps
        match statement:
            case Temp(name):
                steps.append(Declare(name))
            case Apply() if joins_grids(statement):
                steps.extend(dict.fromkeys(self.on_grid(statement, counters)))
                self.intergrid.store(statement)
            case Apply(field) if part := self.coloured.get(id(statement)):
                value = self.formulas.lowered(part.value, part.box)
                steps.append(self.work.kernel(self.work.at_point(field), part.box, value, part.colours))
            case Apply(field, box, value):
                steps.extend(dict.fromkeys(self.on_grid(statement, counters)))
                self.chunker.store(field, box, value)
            case Reduce(_, operator, box, value):
                steps.extend(dict.fromkeys(self.on_grid(statement, counters)))
                part = self.coloured.get(id(statement), Coloured(box, value, ()))
                folded = self.trips.as_real(part.value)
                kernel = self.work.kernel(
                    operator, part.box, self.chunker.lowered(folded, part.box), part.colours
                )
                steps.append(self.trips.partial(statement, kernel, folded.type))
            case Swap(first, second) if {first, second} & self.views.keys():
                raise Refusal(
                    Code.SWAPPED_VIEW, "it swaps arrays that are chosen at run time", statement.source
                )
            case Loop() if fold := line_fold(statement, self.work):
                self.work.source = fold.statement.source
                lower_line_fold(fold, self.formulas)
            case Loop() if (sweep := self.waves.of(statement)) and not self.needs_checks(statement, counters):
                steps.extend(dict.fromkeys(p for s in statements(statement.body) for p in self.pages(s)))
                lower_wave(sweep, self.formulas, self.dead, self.cycles)
            case Loop() | While() | If() | Bind():
                if isinstance(statement, Bind):
                    steps.extend(view_checks(statement, self.spelled))
                if isinstance(statement, Loop) and (span := counter_span(statement)):
                    counters = {**counters, statement.counter: span}
                inner = tuple(self.nested(statement, body, counters) for body in blocks(statement))
                steps.append(on_registers(Nested(statement, inner), self.work))
            case _:
                assert not isinstance(statement, LibraryCall | Prepare), "backend.linalg sees to those"
                steps.append(statement)

    def nested(self, statement: Statement, body: Block, counters: Mapping[str, Span]) -> Steps:
        # Even a frugal plan fetches ahead of a sweep, which would otherwise fetch again at every level.
        boxes = [s.box for s in statements(body) if isinstance(s, Apply | Reduce)]
        sweeps = all(cells_of(box) is None for box in boxes)
        repeats = isinstance(statement, Loop | While) and (sweeps or not self.frugal)
        with self.scopes.nested(self.changes(statement), repeats) as steps:
            self.block(body, counters)
        return self.in_rounds(steps)

    def needs_checks(self, statement: Statement, counters: Mapping[str, Span]) -> bool:
        """A fault stops all PEs together, and so cannot happen in a wave."""
        if isinstance(statement, Apply):
            return any(self.on_grid(statement, counters))
        if isinstance(statement, Loop) and (span := counter_span(statement)):
            counters = {**counters, statement.counter: span}
        return any(self.needs_checks(inner, counters) for body in blocks(statement) for inner in body)

    def on_grid(self, statement: Apply | Reduce, counters: Mapping[str, Span]) -> Iterator[Check]:
        """A temporary has no bounds to check, but a plane of it must still lie on the grid."""
        reads = [node for node in subexpressions(statement.value) if isinstance(node, Read)]
        if isinstance(statement, Apply):
            reads.append(here(statement.field, self.declared[statement.field].axes, statement.value))
        planes: list[tuple[int, Range]] = []
        for read in reads:
            if isinstance(temporary := self.declared[read.field], Temp):
                pairs = zip(temporary.axes, read.subscripts, strict=True)
                planes += [(axis, touched(s, statement.box[followed(s, axis)])) for axis, s in pairs]
        if not any(isinstance(self.declared[read.field], Temp) for read in reads) and reads:
            return
        planes += [(axis, extent) for axis, extent in enumerate(statement.box) if extent]
        for number, plane in planes:
            if reach(plane, counters) is None:
                axis = self.placement.axes[number]
                reason = "a subscript lies outside all the arrays of the loop"
                yield Check(_between(plane.low, axis.low, axis.high), reason, statement.source)


def _between(value: Expr, low: int, high: int) -> Expr:
    return op("and", op("le", const(low), value), op("le", value, const(high)))
