"""From an inlined kernel to its nests over the grid."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby, product
from math import isfinite
from typing import TypeVar

from f2wse.codes import Code
from f2wse.fortran.operations import TRUE, apply, both, integer
from f2wse.fortran.tree import INTEGER, Assignment, Expr, Literal, Statement
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Block, Declined, Storage, Store
from f2wse.psyclone.kernel.arguments import Role, layouts_of
from f2wse.psyclone.kernel.stencils import Room
from f2wse.psyclone.rewrite.accumulations import with_levels_apart, with_sums_joined
from f2wse.psyclone.rewrite.binding import DofBinder, PointBinder
from f2wse.psyclone.rewrite.dead_code import gives_up, traced, without_marks
from f2wse.psyclone.rewrite.dof_choices import ChoosesDof, ChoosingBinder
from f2wse.psyclone.rewrite.dofmaps import HoldsAddress, NeedsNdf, TooFewDofs
from f2wse.psyclone.rewrite.gathers import gather
from f2wse.psyclone.rewrite.grid import ONE, Case, Grid, Nest, halo_of
from f2wse.psyclone.rewrite.grid_code import fingerprint
from f2wse.psyclone.rewrite.inline import Inlined

DEEPEST_GUESSED_STENCIL = 3
MOST_VERSIONED_SPACES = 3
LARGEST_GRID = 1200  # statements in all nests; more take minutes to translate, and seldom fit a PE


def rewrite(inlined: Inlined, case: Case) -> Grid:
    """Raises Declined."""
    roles = {argument.role for argument in inlined.actuals.values()}
    if Role.NLAYERS in roles:
        rewriter = _ColumnRewriter(inlined, case)
        depth = (case.depth or rewriter.least_depth()) if Role.STENCIL_MAP in roles else 0
        grid = rewriter.grid(depth, case.closed_edges and depth > 0)
        reached = rewriter.reached
    else:
        grid = Grid(inlined.give_up, case=case)
        if Role.POINT in roles:
            east, north = ((grid.size(f"{axis}start"), grid.size(f"{axis}stop")) for axis in "xy")
        else:
            east, north = ((ONE, grid.size(name)) for name in ("nx", "ny"))
        binder = PointBinder if Role.POINT in roles else DofBinder
        trace = traced(binder(inlined, grid).run(), grid.give_up)
        grid.nests = [Nest(TRUE, east, north, without_marks(trace), trace)]
        reached = _assignments(trace, grid)
    _vet(grid, inlined)
    gather(grid, inlined.origin)
    grid.nests = [replace(nest, body=with_sums_joined(nest.body)) for nest in grid.nests]
    if (size := sum(1 for _ in loopir.walk(grid.statements))) > LARGEST_GRID:
        reason = f"its cases have {size:,} statements together, and the limit is {LARGEST_GRID:,}"
        raise Declined(Code.LIMIT, reason, inlined.origin)
    grid.left_out = tuple(statement.line for statement in _assignments(inlined.body, grid) - reached)
    return grid


def _assignments(body: Block, grid: Grid) -> set[Statement]:
    stores = (s for s in loopir.walk(body) if isinstance(s, Store) and not gives_up(s, grid.give_up))
    return {store.origin.statement for store in stores if isinstance(store.origin.statement, Assignment)}


def _vet(grid: Grid, inlined: Inlined) -> None:
    for statement in loopir.walk(grid.statements):
        nodes = (node for expr in loopir.expressions(statement) for node in loopir.nodes(expr))
        if any(
            isinstance(n, Literal) and isinstance(n.value, float) and not isfinite(n.value) for n in nodes
        ):
            raise Declined(
                Code.UNSUPPORTED,
                "it may use a constant or a first value that is not finite",
                statement.origin,
            )
    accesses, written = grid.accesses(), loopir.written(grid.statements)
    if not written & set(grid.arrays.values()):
        stop = next((s.origin for s in grid.statements if gives_up(s, grid.give_up)), None)
        if stop and grid.depth:
            raise Declined(
                Code.STENCIL, f"it logs a message, or needs a stencil deeper than {grid.depth}", stop
            )
        reason = "it always logs a message, or indexes past a dofmap's end" if stop else "it sets no field"
        raise Declined(Code.UNSUPPORTED, reason, stop or inlined.origin)
    for columns, array in grid.arrays.items():
        if array in written and columns.space:
            name = columns.field.name
            same = [(c, a) for c, a in grid.arrays.items() if c.field == columns.field and a in accesses]
            if any(halo_of(accesses[other]) for _, other in same):
                raise Declined(
                    Code.DEPENDENCE, f"it sets {name}, and reads it in other cells", inlined.origin
                )
            if any(other.space != columns.space for other, _ in same):
                raise Declined(
                    Code.DOFMAP, f"it sets {name} through the dofmaps of two spaces", inlined.origin
                )


class _ColumnRewriter:
    def __init__(self, inlined: Inlined, case: Case) -> None:
        self.inlined, self.case = inlined, case
        self.layouts = layouts_of(inlined.actuals.values(), case.spaces)
        self.twins: dict[Storage, Storage] = {}
        self.splits: dict[Expr, int] = {}
        self.versioned: list[str] = []
        self.overreaches = False
        self.reached: set[Statement] = set()  # by any nest of the latest grid

    def least_depth(self) -> int:
        for depth in range(1, DEEPEST_GUESSED_STENCIL + 1):
            self.overreaches = False
            try:
                grid = self.grid(depth, closed_edges=False)
            except TooFewDofs:
                raise
            except Declined:
                continue
            accesses = grid.accesses()
            if not self.overreaches and any(halo_of(accesses.get(a, [])) for a in grid.arrays.values()):
                return depth
        return 1

    def grid(self, depth: int, closed_edges: bool) -> Grid:
        while True:
            grid = Grid(self.inlined.give_up, [], self.case, self.layouts, depth, closed_edges)
            self.reached = set()
            try:
                for counts in product((1, 2), repeat=len(self.versioned)):
                    grid.nests += self._nests(grid, dict(zip(self.versioned, counts, strict=True)))
                return grid
            except HoldsAddress as found:
                own = found.storage
                self.twins[own] = Storage(f"{own.name}_column", INTEGER, own.bounds)
            except ChoosesDof as found:
                self.splits[found.df] = found.ndf
            except NeedsNdf as found:
                self.versioned.append(found.space)
                if len(self.versioned) > MOST_VERSIONED_SPACES:
                    reason = "it loops over the dofs of too many unnamed spaces"
                    raise Declined(Code.FUNCTION_SPACE, reason, self.inlined.origin) from None

    def _nests(self, grid: Grid, ndfs: Mapping[str, int]) -> Iterator[Nest]:
        """One for each rectangle of cells for which the body comes out the same."""
        condition = both(*(apply("eq", grid.ndf(space), integer(ndf)) for space, ndf in ndfs.items()))
        across, up = _bands(grid, "nx", "west", "east"), _bands(grid, "ny", "south", "north")
        bodies: dict[str, tuple[Block, Block]] = {}

        def shape(sides: tuple[int, int], ends: tuple[int, int]) -> str:
            binder = ChoosingBinder(self.inlined, grid, Room(*sides, *ends), ndfs, self.twins)
            trace = with_levels_apart(traced(binder.run_with(self.splits), grid.give_up))
            body = without_marks(trace)
            self.reached |= _assignments(trace, grid)
            self.overreaches |= binder.overreaches
            bodies[text := fingerprint(body, grid)] = body, trace
            return text

        rows = {ends: [shape(sides, ends) for sides in across] for ends in up}
        for row, north in _runs([rows[ends] for ends in up], list(up.values())):
            for text, east in _runs(row, list(across.values())):
                if bodies[text][0]:
                    yield Nest(condition, east, north, *bodies[text])


Range = tuple[Expr, Expr]
Item = TypeVar("Item")


def _bands(grid: Grid, extent: str, before: str, after: str) -> dict[tuple[int, int], Range]:
    """The cells along an axis, by their room to either end. The band at an edge is empty if that is open."""
    depth, last = grid.depth, grid.size(extent)
    if not grid.closed_edges:
        return {(depth, depth): (ONE, last)}

    def rim(side: str, cells: int) -> Expr:
        """The size named after a side is `depth` if it is closed, and else 0."""
        return grid.size(side) if cells == depth else apply("min", grid.size(side), integer(cells))

    cuts = [integer(0), *(rim(before, n) for n in range(1, depth + 1))]
    cuts += [*(minus(last, rim(after, n)) for n in range(depth, 0, -1)), last]
    rooms = [(n, depth) for n in range(depth)] + [(depth, n) for n in range(depth, -1, -1)]
    return {room: (plus(low, 1), high) for room, low, high in zip(rooms, cuts, cuts[1:], strict=False)}


def _runs(items: list[Item], ranges: list[Range]) -> Iterator[tuple[Item, Range]]:
    for item, group in groupby(zip(items, ranges, strict=True), key=lambda pair: pair[0]):
        run = [extent for _, extent in group]
        yield item, (run[0][0], run[-1][1])
