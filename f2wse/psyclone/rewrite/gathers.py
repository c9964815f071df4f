"""Turns stores to dofs that cells share into gathers, in which only the owner of a dof writes it.

Each cell first works on a *part* of its own, which starts from zero. For an increment to the east face:

    u_east(k, i, j) = u_east(k, i, j) + x      becomes      part(k, i, j) = part(k, i, j) + x
                                               and later    u(k, i, j) = u(k, i, j) + part(k, i - 1, j)

An assignment also *stamps* the element with the cell's place in the loop. The owner takes the part with the
latest stamp, and adds those of still later cells. So the result is that of the original loop, even where two
cells set a dof to different values. A cell that multiplies a dof, as by a mask, keeps a *factor* for all that
came before it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from f2wse.codes import Code
from f2wse.fortran.operations import TRUE, apply, convert, integer
from f2wse.fortran.tree import INTEGER, Expr, Operation, Type
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Block, Branch, Declined, Load, Loop, Origin, Storage, Store, load
from f2wse.psyclone.kernel.stencils import Offset
from f2wse.psyclone.rewrite.accumulations import is_increment, nothing
from f2wse.psyclone.rewrite.dead_code import without_marks
from f2wse.psyclone.rewrite.grid import EAST, NORTH, ONE, Columns, Grid, Nest

ZERO = integer(0)
WRAPS = ("wrap_x", "wrap_y")  # sizes: 1 if the mesh is periodic along the axis, and else 0


@dataclass(frozen=True, slots=True)
class _Part:
    values: Storage
    stamps: Storage | None  # 0 for an element that the cell has not set
    factors: Storage | None
    offset: Offset  # from the cell to the owner
    is_incremented: bool


def gather(grid: Grid, origin: Origin) -> None:
    """Raises Declined."""
    accesses, written = grid.accesses(), loopir.written(grid.statements)
    groups: dict[Columns, list[Columns]] = {}
    for columns, array in grid.arrays.items():
        layout = grid.layouts.get(columns.space)
        if array in accesses and layout and layout.is_shared(columns.entry):
            groups.setdefault(replace(columns, entry=layout.owner(columns.entry)[0]), []).append(columns)
    gathers = _Gathers(grid, origin)
    for owner, members in groups.items():
        if any(grid.arrays[member] in written for member in members):
            gathers.add(owner, members)
        elif grid.case.ring:
            gathers.read_from(owner, members)
    gathers.finish()


def _factor(store: Store) -> Expr | None:
    """If the store multiplies its target by something else."""
    value, target = store.value, store.target
    if isinstance(value, Operation) and value.name == "mul" and loopir.loads(value).count(target) == 1:
        return next((b for a, b in (value.args, value.args[::-1]) if a == target), None)
    return None


def _is_update(store: Store) -> bool:
    return is_increment(store) or _factor(store) is not None


def _other_reads(statement: loopir.Statement) -> list[Load]:
    """All but the old value in an update."""
    if not isinstance(statement, Store):
        return loopir.loads(*loopir.expressions(statement))
    reads = loopir.loads(statement.value)
    return [a for a in reads if a != statement.target] if _is_update(statement) else reads


class _Gathers:
    def __init__(self, grid: Grid, origin: Origin) -> None:
        self.grid, self.origin = grid, origin
        self.level = loopir.new_index("k")
        self.moved: dict[Storage, tuple[Storage, Offset]] = {}  # where the cells' loops now find an array
        self.stamps: dict[Storage, Storage] = {}
        self.factors: dict[Storage, Storage] = {}
        self.owners: dict[Storage, list[_Part]] = {}

    def _offset(self, member: Columns) -> Offset:
        return self.grid.layouts[member.space].owner(member.entry)[1]

    def read_from(self, owner: Columns, members: list[Columns]) -> None:
        for member in (member for member in members if member != owner):
            self.moved[self.grid.arrays.pop(member)] = self.grid.array(owner), self._offset(member)

    def add(self, owner: Columns, members: list[Columns]) -> None:
        grid = self.grid
        assigned, incremented, scaled = self._kinds(
            {grid.arrays[member] for member in members}, owner.field.name
        )
        whole = grid.array(owner)
        grid.owned.add(whole)
        parts = self.owners.setdefault(whole, [])
        if assigned or scaled:
            grid.order = grid.order or grid.plane("cell_order", INTEGER)
        for member in members:
            if member == owner and not (assigned or scaled):  # the owner's own increments need not wait
                continue
            array = whole if member == owner else grid.arrays.pop(member)
            values = self._part(f"{array.name}_part", array.type, whole)
            self.moved[array] = values, (0, 0)
            if array in assigned:
                self.stamps[array] = self._part(f"{array.name}_stamp", INTEGER, whole)
            if array in scaled:
                self.factors[array] = self._part(f"{array.name}_factor", array.type, whole)
            stamps, factors = self.stamps.get(array), self.factors.get(array)
            parts.append(_Part(values, stamps, factors, self._offset(member), array in incremented))

    def _part(self, name: str, type: Type, whole: Storage) -> Storage:
        self.grid.parts.append(self.grid.plane(name, type, whole.bounds[0]))
        return self.grid.parts[-1]

    def _kinds(self, arrays: set[Storage], name: str) -> tuple[set[Storage], ...]:
        """Those that are assigned, incremented, and multiplied."""
        assigned: set[Storage] = set()
        incremented: set[Storage] = set()
        scaled: set[Storage] = set()
        for statement in loopir.walk(self.grid.statements):
            if any(a.storage in arrays and a.storage not in assigned for a in _other_reads(statement)):
                reason = f"it reads dofs of {name} that the cells beside it may have changed by then"
                raise Declined(Code.SHARED_DOFS, reason, statement.origin)
            if isinstance(statement, Store) and statement.target.storage in arrays:
                kind = incremented if is_increment(statement) else scaled if _factor(statement) else assigned
                kind.add(statement.target.storage)
        return assigned, incremented, scaled

    def finish(self) -> None:
        if not self.moved:
            return
        grid = self.grid
        traces = (loopir.rewrite_block(self._stamped(nest.trace), self._moved) for nest in grid.nests)
        nests = [replace(n, body=without_marks(t), trace=t) for n, t in zip(grid.nests, traces, strict=True)]
        grid.nests = [*self._clearing(), *nests, *self._wrapping(), *self._gathering()]

    # The cells' own loops

    def _moved(self, node: Expr) -> Expr:
        if not isinstance(node, Load) or node.storage not in self.moved:
            return node
        (array, (dx, dy)), (level, east, north) = self.moved[node.storage], node.subscripts
        return load(array, level, plus(east, dx), plus(north, dy))

    def _stamped(self, body: Block) -> Block:
        """A cell may read only what it has set itself."""
        result: list[loopir.Statement] = []
        for statement in body:
            origin = statement.origin
            for access in dict.fromkeys(a for a in _other_reads(statement) if a.storage in self.stamps):
                is_unset = apply("eq", load(self.stamps[access.storage], *access.subscripts), ZERO)
                result.append(Branch(origin, is_unset, (Store(origin, load(self.grid.give_up), TRUE),), ()))
            result.append(loopir.map_blocks(statement, self._stamped))
            if not isinstance(statement, Store) or is_increment(statement):
                continue
            array, subscripts = statement.target.storage, statement.target.subscripts
            if factor := _factor(statement):
                if array in self.factors:
                    product = load(self.factors[array], *subscripts)
                    result.append(Store(origin, product, apply("mul", product, factor)))
            elif array in self.stamps:
                result.append(Store(origin, load(self.stamps[array], *subscripts), self._order((0, 0))))
        return tuple(result)

    def _order(self, offset: Offset) -> Load:
        assert self.grid.order
        return load(self.grid.order, plus(EAST, -offset[0]), plus(NORTH, -offset[1]))

    # The nests around them

    def _at(self, array: Storage, offset: Offset = (0, 0)) -> Load:
        return load(array, self.level, plus(EAST, -offset[0]), plus(NORTH, -offset[1]))

    def _over_levels(self, stores: list[tuple[Load, Expr]]) -> Block:
        loops: dict[tuple[Expr, Expr], list[Store]] = {}
        for target, value in stores:
            loops.setdefault(target.storage.bounds[0], []).append(Store(self.origin, target, value))
        return tuple(Loop(self.origin, self.level, None, *ends, ONE, tuple(s)) for ends, s in loops.items())

    def _clearing(self) -> Iterator[Nest]:
        east, north = ((ZERO, plus(self.grid.size(name), 1)) for name in ("nx", "ny"))
        ones = set(self.factors.values())
        starts = [
            (self._at(p), convert(ONE, p.type) if p in ones else nothing(p.type)) for p in self.grid.parts
        ]
        if body := self._over_levels(starts):
            yield Nest(TRUE, east, north, body, ())

    def _wrapping(self) -> Iterator[Nest]:
        """On a periodic mesh, the last cells lie before the first."""
        nx, ny = self.grid.size("nx"), self.grid.size("ny")
        boxes = ((ZERO, ZERO), (ONE, ny)), ((ZERO, nx), (ZERO, ZERO))
        for axis, last in enumerate(((nx, NORTH), (EAST, ny))):
            parts = (part for own in self.owners.values() for part in own if part.offset[axis])
            arrays = (array for part in parts for array in (part.values, part.stamps, part.factors) if array)
            if body := self._over_levels([(self._at(a), load(a, self.level, *last)) for a in arrays]):
                yield Nest(
                    apply("eq", self.grid.size(WRAPS[axis]), ONE), boxes[axis][0], boxes[axis][1], body, ()
                )

    def _gathering(self) -> Iterator[Nest]:
        """The dofs on a closed edge to the east or north have an owner beyond the last cell."""
        nests: dict[tuple[Expr, ...], list[tuple[Load, Expr]]] = {}
        for whole, parts in self.owners.items():
            ends = tuple(
                minus(plus(self.grid.size(name), 1), self.grid.size(WRAPS[axis]))
                if any(part.offset[axis] for part in parts)
                else self.grid.size(name)
                for axis, name in enumerate(("nx", "ny"))
            )
            if parts:
                nests.setdefault(ends, []).append((self._at(whole), self._gathered(whole, parts)))
        for (east, north), stores in nests.items():
            yield Nest(TRUE, (ONE, east), (ONE, north), self._over_levels(stores), ())

    def _gathered(self, whole: Storage, parts: list[_Part]) -> Expr:
        value: Expr = self._at(whole)
        latest: Expr | None = None
        for part in parts:
            if part.stamps:
                stamp = self._at(part.stamps, part.offset)
                value = apply(
                    "select", apply("gt", stamp, latest or ZERO), self._at(part.values, part.offset), value
                )
                latest = apply("max", latest, stamp) if latest else stamp

        def if_later(part: _Part, than: Expr | None, value: Expr, otherwise: Expr) -> Expr:
            return (
                apply("select", apply("gt", self._order(part.offset), than), value, otherwise)
                if than
                else value
            )

        def scaled(value: Expr, after: Expr | None, by: Iterable[_Part]) -> Expr:
            for part in by:
                if part.factors:
                    factor = self._at(part.factors, part.offset)
                    value = apply("mul", value, if_later(part, after, factor, convert(ONE, whole.type)))
            return value

        value = scaled(value, latest, parts)
        for part in (part for part in parts if part.is_incremented):
            term: Expr = self._at(part.values, part.offset)
            if others := [other for other in parts if other.factors and other is not part]:
                term = scaled(term, self._order(part.offset), others)
            value = apply("add", value, if_later(part, latest, term, nothing(whole.type)))
        return value
