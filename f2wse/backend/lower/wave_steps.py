"""Lowers a wave to steps: loops over a PE's own planes, with handovers around them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from f2wse.backend.lower.formulas import Formulas
from f2wse.backend.lower.handovers import Handovers, stored_by
from f2wse.backend.lower.loop_nests import extent_of
from f2wse.backend.lower.waves import Choice, Part, Point, Sweep, parts
from f2wse.backend.plan import Broadcast, Declare, Nested, Step, Steps, Walk, Wave
from f2wse.ir.nodes import Assign, Block, Coord, Expr, Loop, Range, Read, Temp, Type, Var
from f2wse.ir.operators import const
from f2wse.ir.walk import blocks, reads, rewrite
from f2wse.passes.cells import integer, range_of, span_of

LINE = Var("%line", Type.INT)  # stands for the plane of a loop over lines, which has no counter


def dead_after(body: Block) -> dict[int, set[str]]:
    """For the `id` of each loop, the temporaries of its own block that nothing reads after it."""
    found: dict[int, set[str]] = {}
    later: set[str] = set()
    own = {statement.name for statement in body if isinstance(statement, Temp)}
    for statement in reversed(body):
        if isinstance(statement, Loop):
            found[id(statement)] = own - later
        later |= reads([statement]) if own else set()
        for block in blocks(statement):
            found |= dead_after(block)
    return found


def lower_wave(
    root: Sweep, formulas: Formulas, dead: Mapping[int, set[str]], cycles: Callable[[Steps], float]
) -> None:
    """Lines that do not depend on each other make one vector, or follow each other down the pipeline.

    The first is less work, and the second keeps more PEs busy, so `cycles` chooses.
    """
    lowering = _Lowering(root, formulas, dead)
    lines = lowering.independent_axes()
    ways = [(lowering.wave(lines[:count]),) for count in range(len(lines) + 1)]
    loop = root.loop
    after = Assign(Var(loop.counter, Type.INT), const(integer(loop.last) + root.direction), loop.source)
    formulas.work.scopes.steps.extend([*lowering.handovers.old_values(), *min(ways, key=cycles)])
    formulas.work.scopes.steps.extend([*lowering.to_whole_lines(), after])


class _Lowering:
    def __init__(self, root: Sweep, formulas: Formulas, dead: Mapping[int, set[str]]) -> None:
        self.root = root
        self.dead = dead
        self.work = formulas.work
        self.handovers = Handovers(root, self.work)
        self.points = [part for part, _ in parts((root,)) if isinstance(part, Point)]
        self.values = {point: self.local_value(point, formulas) for point in self.points}
        self.lines: list[int] = []  # the axes that are walked one line at a time

    def local_value(self, point: Point, formulas: Formulas) -> Expr:
        """What the wave leaves alone is fetched ahead of it. What it stores is read from ghost cells."""

        def local(node: Expr) -> Expr:
            if isinstance(node, Read) and node.field in self.handovers.looks:
                return point.reads[node]
            if isinstance(node, Read | Coord):
                near = point.reads[node] if isinstance(node, Read) else node
                return formulas.fetcher.localised(near, point.hull)
            return node

        store = point.statement
        self.work.source = store.source
        return rewrite(formulas.arranged(store.value, store.box, self.work.style.exact), local)

    def independent_axes(self) -> list[int]:
        """Those along which all statements have one range, and no point needs another. Slowest first."""
        swept = {part.axis for part, _ in parts((self.root,)) if isinstance(part, Sweep)}
        looks = [look for own in self.handovers.looks.values() for look in own]
        return [
            axis
            for axis in self.work.placement.ordered(tuple(range(self.work.rank)))
            if axis not in swept
            and (extent := self.points[0].hull[axis])
            and span_of(extent)
            and all(point.hull[axis] == extent for point in self.points)
            and not any(look.offsets[axis] for look in looks)
        ]

    def wave(self, lines: list[int]) -> Nested:
        self.lines = lines
        steps = tuple(self.sweep(self.root, frozenset(lines)))
        for axis in reversed(lines):
            extent = self.points[0].hull[axis]
            assert extent
            steps = (Nested(self.walk(axis, extent, 1), (steps,)),)
        steps += tuple(self.final_values(self.root, frozenset()))
        return Nested(Wave(self.points[-1].statement.field, self.root.loop.source), (steps,))

    def walk(self, axis: int, positions: Range, direction: int) -> Walk:
        extent = extent_of(axis, positions, self.work.placement, pad=False)
        return Walk(extent, direction, self.work.known.admit(extent))

    def block(self, body: tuple[Part, ...], swept: frozenset[int]) -> Iterator[Step]:
        for part in body:
            match part:
                case Temp(name):
                    yield Declare(name)
                case Choice(test, arms):
                    yield Nested(test, tuple(tuple(self.block(arm, swept)) for arm in arms))
                case Sweep():
                    yield from self.sweep(part, swept)
                    yield from self.final_values(part, swept)
                case Point():
                    yield from self.kernels(part)
                    yield from self.handovers.after(part, swept)

    def sweep(self, sweep: Sweep, swept: frozenset[int]) -> Iterator[Step]:
        walk = self.walk(sweep.axis, range_of(sweep.span), sweep.direction)
        pairs = self.handovers.onwards(sweep, swept)
        yield from (receive for receive, _ in pairs)
        yield Nested(
            replace(walk, counter=sweep.loop.counter, offset=sweep.offset),
            (tuple(self.block(sweep.body, swept | {sweep.axis})),),
        )
        yield from (send for _, send in pairs)
        yield from self.handovers.after(sweep, swept)

    def final_values(self, sweep: Sweep, swept: frozenset[int]) -> Iterator[Step]:
        """An array that has travelled with the sweep goes back, since every PE of a line holds it."""
        for array in self.handovers.carried(sweep):
            if array not in self.dead[id(sweep.loop)]:
                yield from self.handovers.whole(array, sweep, -sweep.direction, swept)

    def to_whole_lines(self) -> Iterator[Broadcast]:
        """What has travelled with a sweep over a coarse grid is also held by the PEs beyond that grid."""
        placement = self.work.placement
        for sweep in (part for part, _ in parts((self.root,)) if isinstance(part, Sweep)):
            axis = placement.axes[sweep.axis]
            for array in self.handovers.carried(sweep) if axis.pes < placement.line(sweep.axis) else ():
                if array in stored_by(self.root) and array not in self.dead[id(sweep.loop)]:
                    yield Broadcast(array, sweep.axis, const(axis.low))

    def kernels(self, point: Point) -> list[Step]:
        work, store = self.work, point.statement
        box = tuple(Range(LINE, LINE) if a in self.lines else extent for a, extent in enumerate(store.box))
        work.source = store.source
        with work.scopes.nested(set(), repeats=False) as steps:
            work.write(work.at_point(store.field), box, self.values[point])
        return steps
