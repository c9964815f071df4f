"""Resolves the dofmap indexing of an LFRic kernel to a level, and the offset of a cell.

An entry of a dofmap is taken as the start of a column plus a level. Columns are numbered, and a variable that
holds such an address gets a twin for the number, so partial evaluation finds which column a subscript means.
The number of a cell is an address of the same kind, and so is the row at which its local matrices start.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import (
    COMPARISONS,
    FALSE,
    TRUE,
    apply,
    both,
    constant,
    convert,
    integer,
    negation,
)
from f2wse.fortran.tree import INTEGER, Expr, Leaf, Operation
from f2wse.frontend.build.expressions import chosen
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, difference, minus, plus
from f2wse.loopir.nodes import Block, Branch, Declined, Load, Storage, Store, load
from f2wse.psyclone.kernel.arguments import TABLES, Argument, Role
from f2wse.psyclone.kernel.function_spaces import FINE_CELLS, REFINEMENT, fine_entry
from f2wse.psyclone.kernel.stencils import Offset, Room, branches, shortened
from f2wse.psyclone.rewrite.binding import Binder
from f2wse.psyclone.rewrite.grid import EAST, NORTH, ROWS, Columns, Grid
from f2wse.psyclone.rewrite.inline import Inlined
from f2wse.psyclone.rewrite.level_search import LevelSearch, between
from f2wse.psyclone.rewrite.partial_evaluation import is_private

ZERO, ONE = integer(0), integer(1)


@dataclass(frozen=True, slots=True)
class Start(Leaf):
    """Where the column with this number starts in its field."""

    number: Expr


@dataclass(frozen=True, slots=True)
class Total(Leaf):
    """The length of a whole field, which no PE knows."""


@dataclass(frozen=True, slots=True)
class Place:
    space: str
    entry: int
    offset: Offset = (0, 0)


# In place of a space: the cell's own number less one, and the numbers of its fine cells. The entry of a place
# in ROWS tells how many more rows than layers a cell has.
_CELL, _FINE = Place("cell", 0), "fine cell"
DOFMAPS = (Role.MAP, Role.STENCIL_MAP, Role.FINE_MAP)
_ADJACENT_FACES = (3, 4, 1, 2)


class TooFewDofs(Declined):
    """A space that was taken for one column is indexed as far as `least`."""

    def __init__(self, dofmap: Argument, least: int) -> None:
        super().__init__(Code.FUNCTION_SPACE, f"it indexes {dofmap.name} as if a cell had several columns")
        self.space, self.least = dofmap.space, least


class HoldsAddress(Exception):
    """The attempt must start again, knowing that this variable needs a twin."""

    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self.storage = storage


class NeedsNdf(Exception):
    """The kernel must be rewritten once for each number of dofs that this space may have."""

    def __init__(self, space: str) -> None:
        super().__init__()
        self.space = space


def _is_symbolic(expr: Expr) -> bool:
    return any(isinstance(node, Start | Total) for node in loopir.nodes(expr))


def _address(number: Expr, level: Expr) -> Expr:
    return level if number == ZERO else plus(Start(INTEGER, number), level)


def _taken_apart(value: Expr) -> tuple[Expr, Expr]:
    """The number of the column, which is 0 for a plain integer, and the level."""
    terms = affine(value)
    start = next(
        (term for term, factor in terms.terms.items() if isinstance(term, Start) and factor == 1), None
    )
    level = (terms.without(start) if start else terms).expr
    require_plain(level)
    return (start.number if start else ZERO), level


def require_plain(*values: Expr) -> None:
    for node in (node for value in values for node in loopir.nodes(value)):
        if isinstance(node, Total):
            raise Declined(Code.WHOLE_FIELD, "it works on a whole field, and not on one column")
        if isinstance(node, Start):
            raise Declined(Code.DOFMAP, "it uses the number of a dof or a cell as more than a subscript")


class ColumnBinder(Binder, LevelSearch):
    """For the cells that have this `room` to the edges."""

    def __init__(
        self,
        inlined: Inlined,
        grid: Grid,
        room: Room,
        ndfs: Mapping[str, int],
        twins: dict[Storage, Storage],
    ) -> None:
        super().__init__(inlined, grid)
        self.room, self.ndfs, self.twins = room, ndfs, twins
        self.places: list[Place] = []
        self.overreaches = False  # it names a cell that the stencil does not hold
        arguments = inlined.actuals.values()
        self.nlayers = grid.scalar(next(a for a in arguments if a.role is Role.NLAYERS))
        for argument in (a for a in arguments if a.role in DOFMAPS):
            for entry, cells in product(grid.layouts[argument.space].columns, self._cells(argument)):
                self.places += (Place(argument.space, entry, cell) for cell in cells)
        self.places = list(dict.fromkeys(self.places))

    def _number(self, place: Place) -> Expr:
        if place not in self.places:
            self.places.append(place)
        return integer(self.places.index(place) + 1)

    # The arguments

    def _cells(self, argument: Argument) -> list[list[Offset]]:
        return shortened(argument.stencil, self.grid.depth, self.room) if argument.stencil else [[(0, 0)]]

    def _ndf(self, space: str) -> Expr:
        return integer(self.ndfs[space]) if space in self.ndfs else self.grid.ndf(space)

    def extent(self, argument: Argument, dim: int) -> Expr:
        match argument.role, dim:
            case (Role.FIELD | Role.OPERATOR, 0) | (Role.FINE_MAP, 1):
                return Total(INTEGER)
            case Role.OPERATOR, _:
                return self._ndf(argument.space if dim == 1 else argument.from_space)
            case Role.CELL_MAP, _:
                return integer(REFINEMENT)
            case (Role.STENCIL_SIZE | Role.ADJACENT_FACES, _) | (Role.STENCIL_MAP, 2):
                return integer(4)
            case Role.STENCIL_MAP, 1:
                return integer(len(branches(argument.stencil, self.grid.depth)[0]))
        if argument.role not in TABLES:
            return self._ndf(argument.space)
        if (extent := argument.extents[dim]) in self.grid.layouts:
            return self._ndf(str(extent))
        return self.grid.extents(argument, self.inlined.actuals.values())[dim]

    def load_argument(self, argument: Argument, subscripts: tuple[Expr, ...]) -> Expr:
        match argument.role:
            case Role.FIELD | Role.OPERATOR:
                return self._load_field(argument, subscripts)
            case Role.NDF:
                return self._ndf(argument.space)
            case Role.UNDF | Role.NCELL_3D | Role.NCELL_FINE:
                return Total(INTEGER)
            case Role.FIXED:
                return integer(argument.value)
            case Role.MAX_LENGTH:
                return integer(self.grid.depth + 1)
            case Role.STENCIL_SIZE:
                sizes = [integer(len(cells)) for cells in self._cells(argument)]
                return self._choose(subscripts[0], sizes) if subscripts else sizes[0]
            case Role.MAP | Role.STENCIL_MAP:
                return self._entry(argument, *subscripts)
            case Role.FINE_MAP:
                return self._fine_entry(argument, *subscripts)
            case Role.CELL:
                return _address(self._number(_CELL), ONE)
            case Role.CELL_MAP:
                cells = [self._number(Place(_FINE, cell)) for cell in range(FINE_CELLS)]
                rows = [
                    self._choose(subscripts[0], cells[n:][:REFINEMENT])
                    for n in range(0, FINE_CELLS, REFINEMENT)
                ]
                return _address(self._choose(subscripts[1], rows), ZERO)
            case Role.ADJACENT_FACES:
                west, south, east, north = _ADJACENT_FACES
                is_closed = self.grid.depth and not self.room.south  # where LFRic's formula gives 0 for 4
                faces = (west, 0 if is_closed else south, east, north)
                return self._choose(subscripts[0], list(map(integer, faces)))
        if argument.role in TABLES:
            require_plain(*subscripts)
            return self.read(load(self.grid.table(argument, self.inlined.actuals.values()), *subscripts))
        return super().load_argument(argument, subscripts)

    def _choose(self, subscript: Expr, items: Sequence[Expr]) -> Expr:
        require_plain(subscript)
        subscript = self.capture(subscript, "position")
        self.give_up_if(negation(between(ONE, subscript, integer(len(items)))))
        return chosen(plus(subscript, -1), items)

    def _dof(self, dofmap: Argument, df: Expr) -> Expr:
        """The first subscript of a dofmap, once it is sure to be in bounds."""
        require_plain(df)
        space, layout = dofmap.space, self.grid.layouts[dofmap.space]
        if layout.flexible and space not in self.ndfs and constant(df) is None:
            raise NeedsNdf(space)
        if layout.flexible and (least := constant(df) or 3) > 2:
            raise TooFewDofs(dofmap, least)
        df = self.capture(df, "position")
        if layout.flexible and df != ONE:
            self.give_up_if(apply("lt", self._ndf(space), df))
        self._require_dof(df, layout.ndf)
        return df

    def _require_dof(self, df: Expr, ndf: int) -> None:
        self.give_up_if(negation(between(ONE, df, integer(ndf))))
        self.grid.lacks_dofs |= (constant(df) or 0) > ndf

    def _fine_entry(self, dofmap: Argument, df: Expr, cell: Expr) -> Expr:
        df, layout = self._dof(dofmap, df), self.grid.layouts[dofmap.space]
        number, level = _taken_apart(self.capture(cell, "cell"))
        if number == ZERO or level != ZERO:
            raise Declined(Code.DOFMAP, f"it indexes {dofmap.name} without the cell map")
        tests = [self._is(number, Place(_FINE, fine)) for fine in range(FINE_CELLS)]
        self.give_up_if(both(*map(negation, tests)))

        def number_of(df: int) -> Expr:
            columns = (layout.dofs[fine_entry(df, fine) - 1][0] for fine in range(FINE_CELLS))
            result, *others = (self._number(Place(dofmap.space, column)) for column in columns)
            for test, other in zip(tests[1:], others, strict=True):
                result = apply("select", test, other, result)
            return result

        numbers = [number_of(n + 1) for n in range(layout.ndf)]
        heights = [integer(height) for _, height in layout.dofs[::FINE_CELLS]]
        return _address(chosen(plus(df, -1), numbers), chosen(plus(df, -1), heights))

    def _is(self, number: Expr, place: Place) -> Expr:
        return apply("eq", number, self._number(place))

    def _entry(self, argument: Argument, df: Expr, position: Expr = ONE, branch: Expr = ONE) -> Expr:
        require_plain(position, branch)
        space, layout, lists = argument.space, self.grid.layouts[argument.space], self._cells(argument)
        df = self._dof(argument, df)
        position, branch = (self.capture(item, "position") for item in (position, branch))
        missing = negation(between(ONE, position, self._choose(branch, [integer(len(c)) for c in lists])))
        self.give_up_if(missing)
        self.overreaches |= missing == TRUE

        def number(entry: int, cells: list[Offset]) -> Expr:
            numbers = [self._number(Place(space, entry, cell)) for cell in cells]
            return chosen(plus(position, -1), numbers)

        numbers = [chosen(plus(branch, -1), [number(e, cells) for cells in lists]) for e, _ in layout.dofs]
        heights = [integer(height) for _, height in layout.dofs]
        return _address(chosen(plus(df, -1), numbers), chosen(plus(df, -1), heights))

    # Addresses

    def operation(self, name: str, args: tuple[Expr, ...], type: tree.Type) -> Expr:
        if not any(map(_is_symbolic, args)):
            return super().operation(name, args, type)
        if name == "mul" and (row := self._row(*args) or self._row(*reversed(args))):
            return row
        if name in ("add", "sub", "neg", "mul", "convert") and type.base == "integer":
            return affine(Operation(name, args, type)).expr
        if name in COMPARISONS and (gap := (affine(args[0]) - affine(args[1])).value) is not None:
            return apply(name, integer(gap), ZERO)
        if name == "select":
            (a, level_a), (b, level_b) = map(_taken_apart, args[1:])
            return _address(apply(name, args[0], a, b), apply(name, args[0], level_a, level_b))
        if name in ("min", "max", *COMPARISONS):
            (a, level_a), (b, level_b) = map(_taken_apart, args)
            if a == b:
                levels = super().operation(name, (level_a, level_b), type)
                return levels if name in COMPARISONS else _address(a, levels)
            if name in ("eq", "ne") and (same := self._coincide(a, b, level_a, level_b)) is not None:
                return same if name == "eq" else negation(same)
        require_plain(*args)
        raise AssertionError(name)

    def _coincide(self, a: Expr, b: Expr, *levels: Expr) -> Expr | None:
        """Whether two entries of dofmaps are equal, which is how kernels find the way a neighbour faces."""
        places = [self.places[n - 1] for n in (constant(a), constant(b)) if n]
        spaces = {place.space for place in places}
        if len(places) < 2 or len(spaces) > 1 or any(constant(level) not in (0, 1) for level in levels):
            return None
        layout = self.grid.layouts.get(places[0].space)
        if not layout or not layout.shared or all(place.offset != (0, 0) for place in places):
            return None
        self.grid.compared |= spaces
        owners = ((*layout.owner(place.entry), place.offset) for place in places)
        first, second = ((entry, dx + x, dy + y) for entry, (dx, dy), (x, y) in owners)
        return apply("eq", *levels) if first == second else FALSE

    def _row(self, cell: Expr, rows: Expr) -> Expr | None:
        """The address that a product such as `(cell - 1) * nlayers` gives."""
        cells, extra = (
            affine(cell) - affine(_address(self._number(_CELL), ZERO)),
            difference(rows, self.nlayers),
        )
        if cells.value is None or extra is None:
            return None
        return _address(self._number(Place(ROWS, extra)), (affine(rows) * cells.value).expr)

    def load(self, storage: Storage, subscripts: tuple[Expr, ...]) -> Expr:
        value = super().load(storage, subscripts)
        return (
            _address(super().load(self.twins[storage], subscripts), value) if storage in self.twins else value
        )

    def local(self, storage: Storage, subscripts: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """A copy of a section of a field has the section's addresses for its bounds."""
        if any(map(_is_symbolic, subscripts)) and is_private(storage):
            starts = (_address(_taken_apart(self.integer(low))[0], ZERO) for low, _ in storage.bounds)
            subscripts = tuple(map(minus, subscripts, starts))
        require_plain(*subscripts)
        return subscripts

    def store(self, storage: Storage, subscripts: tuple[Expr, ...], value: Expr) -> None:
        if not is_private(storage):
            require_plain(value)
            super().store(storage, subscripts, value)
            return
        number, level = _taken_apart(value) if _is_symbolic(value) else (ZERO, value)
        if storage in self.twins:
            number, level = self.capture(number, "column"), self.capture(level, "level")
            super().store(self.twins[storage], subscripts, number)
        elif number != ZERO:
            raise HoldsAddress(storage)
        super().store(storage, subscripts, convert(level, storage.type))

    def changed_by(self, body: Block) -> set[Storage]:
        written = loopir.written(body)
        stores = (Store(self.origin, load(twin), ZERO) for own, twin in self.twins.items() if own in written)
        return super().changed_by((*body, *stores))

    def counted(
        self, index: loopir.Index, first: Expr, last: Expr, step: Expr, body: Callable[[Expr], Block]
    ) -> None:
        """A loop over addresses, as in `f(map(1):map(1) + n)`, runs over their levels."""
        (number, low), (other, high) = _taken_apart(first), _taken_apart(last)
        require_plain(step, *([first, last] if number != other else []))
        held = self.capture(number, "column")
        super().counted(index, low, high, step, lambda level: body(_address(held, level)))

    def capture(self, value: Expr, name: str) -> Expr:
        if _is_symbolic(value):
            number, level = _taken_apart(value)
            return _address(super().capture(number, "column"), super().capture(level, name))
        return super().capture(value, name)

    # Fields

    def _elements(self, field: Argument, subscripts: tuple[Expr, ...]) -> Iterator[tuple[Expr, Place, Load]]:
        """Each element that the subscripts may mean, with the condition under which they do."""
        number, level = _taken_apart(subscripts[0])
        space = ROWS if field.role is Role.OPERATOR else field.space
        if constant(number) == 0:
            raise Declined(Code.DOFMAP, f"it indexes {field.name} without a dofmap or the cell's number")
        numbers = _outcomes(number)
        if numbers is None:
            numbers = {n for n, place in enumerate(self.places, 1) if place.space == space}
        if constant(number) is None:
            number, level = self.capture(number, "column"), self.capture(level, "level")
        tests = {n: apply("eq", number, integer(n)) for n in sorted(numbers - {0})}
        if _outcomes(number) != set(tests):
            self.give_up_if(both(*map(negation, tests.values())))
        for n, test in tests.items():
            place = self.places[n - 1]
            if place.space not in ((ROWS,) if space == ROWS else self.grid.layouts):
                raise Declined(Code.DOFMAP, f"it indexes {field.name} with a number of another kind")
            if space == ROWS:
                for there, element in self._matrix_elements(field, place.entry, level, *subscripts[1:]):
                    yield both(test, there), place, element
                continue
            array = self.grid.array(Columns(field, place.space, place.entry))
            yield test, place, load(array, level, plus(EAST, place.offset[0]), plus(NORTH, place.offset[1]))

    def _matrix_elements(
        self, operator: Argument, extra: int, row: Expr, *dofs: Expr
    ) -> Iterator[tuple[Expr, Load]]:
        if self.grid.rows.setdefault(operator, extra) != extra:
            raise Declined(Code.DOFMAP, f"it takes {operator.name} to have different numbers of layers")
        require_plain(*dofs)
        choices = []
        for df, space in zip(dofs, (operator.space, operator.from_space), strict=True):
            if (ndf := constant(self._ndf(space))) is None:
                raise NeedsNdf(space)
            held = self.capture(df, "position")
            self._require_dof(held, ndf)
            choices.append([(n, apply("eq", held, integer(n))) for n in range(1, ndf + 1)])
        for (to, first), (source, second) in product(*([c for c in own if c[1] != FALSE] for own in choices)):
            array = self.grid.array(Columns(operator, ROWS, to, source), plus(self.nlayers, extra))
            yield both(first, second), load(array, plus(row, -1), EAST, NORTH)

    def _load_field(self, field: Argument, subscripts: tuple[Expr, ...]) -> Expr:
        elements = list(self._elements(field, subscripts))
        if len(elements) == 1:
            return self.read(elements[0][2])
        result = load(Storage(f"{field.name}_there", field.type))
        self.emit(Store(self.origin, result, convert(ZERO, field.type)))
        for test, _, element in elements:
            with self.collecting() as body:
                self.emit(Store(self.origin, result, self.read(element)))
            self.emit(Branch(self.origin, test, tuple(body), ()))
        return result

    def store_field(self, field: Argument, subscripts: tuple[Expr, ...], value: Expr) -> None:
        elements = list(self._elements(field, subscripts))
        if elements and all(place.offset != (0, 0) for _, place, _ in elements):
            raise Declined(Code.DEPENDENCE, f"it sets {field.name} in another cell")
        value = value if len(elements) == 1 else self.capture(value, "new")
        for test, place, element in elements:
            with self.collecting() as body:
                if place.offset == (0, 0):
                    self.write(element, value)
                else:
                    self.give_up_if(TRUE)
            self.when(test, *body)


def _outcomes(number: Expr) -> set[int] | None:
    """The values of a choice between constants."""
    if isinstance(number, Operation) and number.name == "select":
        a, b = map(_outcomes, number.args[1:])
        return a | b if a and b else None
    value = constant(number)
    return None if value is None else {value}
