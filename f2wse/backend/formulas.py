"""Lowers one formula: arranges its arithmetic, fetches what other PEs hold, and plans its kernel."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from f2wse.backend.kernels import plan_kernel
from f2wse.backend.linear import ONE, Term, assemble, grouped, separate_sums, terms_of
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Array, Broadcast, Kernel, Place
from f2wse.backend.scopes import Derived, Scopes
from f2wse.backend.transfers import shift, travelling_sum
from f2wse.backend.vectorise import DISCONTINUOUS, has_builtin
from f2wse.ir.nodes import At, Box, Const, Coord, Expr, Near, Op, Range, Read, Reduction, Region, Source, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import names_in, subexpressions
from f2wse.passes.cells import (
    Cells,
    Names,
    box_of,
    cells_of,
    declarations,
    hull,
    integer,
    moved,
    span_of,
    varies,
)

LONGEST_SUM = 15  # hops over which a lane can add terms
MOST_COPIES_HELD = 4  # shifted copies that a partial result may wait on; one exchange brings four
HIGHEST_EXPANDED_POWER = 32


class Formulas:
    def __init__(self, region: Region, placement: Placement, scopes: Scopes) -> None:
        self.rank = region.rank
        self.placement = placement
        self.scopes = scopes
        self.names = Names(region)
        self.arrays = {
            name: Array(item.type, item.axes, placement.words(item.axes))
            for name, item in declarations(region).items()
        }
        self.coordinates: dict[str, int] = {}
        self.inputs: dict[str, frozenset[str]] = {}  # of each derived array
        self.source: Source = region.source  # of the statement at hand

    def store(self, field: str, box: Box, value: Expr) -> None:
        target = self.at_point(field)
        value = self.lowered(value, box)
        if value == target:
            return
        if self.overwrites_input(target, box, value):
            value = self.stored(value, box, self.arrays[field].axes, f"new_{field}")
        self.scopes.steps.append(self.kernel(target, box, value))

    def lowered(self, value: Expr, box: Box) -> Expr:
        return self.localised(self.arranged(value, box, exact=False), box)

    def kernel(self, target: Read | Reduction, box: Box, value: Expr) -> Kernel:
        def scratch(kind: Type, words: int) -> Read:
            name = self.names.fresh("part")
            self.arrays[name] = Array(kind, (), words, is_vector=True)
            return self.at_point(name)

        return plan_kernel(target, box, value, self.source, self.placement, self.arrays, scratch)

    # Arrays

    def at_point(self, name: str) -> Read:
        return Read(name, (Near(const(0)),) * len(self.arrays[name].axes), self.arrays[name].type)

    def temporary(self, stem: str, kind: Type, axes: tuple[int, ...]) -> Read:
        name = self.names.fresh(stem)
        self.arrays[name] = Array(kind, axes, self.placement.words(axes))
        return self.at_point(name)

    def stored(self, value: Expr, box: Box, axes: tuple[int, ...], stem: str) -> Read:
        """A new array that holds a local formula on the box."""
        result = self.temporary(stem, value.type, axes)
        self.scopes.steps.append(self.kernel(result, box, value))
        return result

    def derived(self, key: Hashable, uses: set[str], cells: Cells, make: Callable[[], Read]) -> Read:
        """What `make` gives, made only if the last one is out of date, and outside the loops it can leave."""
        if found := self.scopes.find(key, cells):
            return found
        inputs = self.origins(uses)
        with self.scopes.earliest(inputs):
            read = make()
            self.inputs[read.field] = inputs
            self.scopes.remember(key, Derived(read, cells, inputs))
        return read

    def origins(self, uses: set[str]) -> frozenset[str]:
        """With those of derived arrays in their place. Any other array made here stays where it is used."""
        for name in uses - self.inputs.keys() - self.names.original:
            self.scopes.stack[-1].changes.add(name)
        return frozenset().union(*(self.inputs.get(name, {name}) for name in uses))

    def offsets(self, read: Read) -> dict[int, int]:
        pairs = zip(self.arrays[read.field].axes, read.subscripts, strict=True)
        return {axis: integer(subscript.offset) for axis, subscript in pairs if isinstance(subscript, Near)}

    def centred(self, read: Read, axis: int) -> Read:
        pairs = zip(self.arrays[read.field].axes, read.subscripts, strict=True)
        return replace(read, subscripts=tuple(Near(const(0)) if a == axis else s for a, s in pairs))

    def axes_of(self, expr: Expr) -> tuple[int, ...]:
        """The axes along which the expression varies."""
        axes = {node.axis for node in subexpressions(expr) if isinstance(node, Coord)}
        return tuple(
            sorted(axes.union(*(self.offsets(n) for n in subexpressions(expr) if isinstance(n, Read))))
        )

    def overwrites_input(self, target: Read, box: Box, value: Expr) -> bool:
        """Whether the formula reads, at another point, a cell that the kernel writes."""
        reads = {n for n in subexpressions(value) if isinstance(n, Read) and n.field == target.field} - {
            target
        }
        spans = {axis: span_of(extent) or (0, 0) for axis, extent in enumerate(box) if extent}
        return any(
            all(abs(offset) <= spans[axis][1] - spans[axis][0] for axis, offset in self.offsets(read).items())
            for read in reads
        )

    # Arithmetic

    def arranged(self, expr: Expr, box: Box, exact: bool) -> Expr:
        """An equal formula that costs less. An `exact` one rounds as the source does, too."""
        if exact or expr.type is not Type.REAL:
            return self.arranged_atom(expr, box, exact)
        terms = self.with_travelling_sums(terms_of(expr), box)
        return assemble([replace(term, atom=self.arranged_atom(term.atom, box, exact)) for term in terms])

    def arranged_atom(self, expr: Expr, box: Box, exact: bool) -> Expr:
        if not isinstance(expr, Op) or not varies(expr):
            return expr
        match expr:
            case Op("pow" | "powi", (base, Const(power)), Type.REAL) if _is_small_whole(power):
                return _power(self.arranged(base, box, exact), int(power))
            case Op("add" | "sub", _, Type.REAL) if not exact:
                return self.arranged(expr, box, exact)
        if self.is_worth_keeping(expr, box):
            return self.kept(expr, box, exact)
        return self.arranged_arguments(expr, box, exact)

    def arranged_arguments(self, expr: Op, box: Box, exact: bool) -> Expr:
        if expr.name == "div" and expr.type is Type.REAL and not exact:
            reciprocal = op("div", const(1.0), expr.args[1])
            if varies(reciprocal) and self.is_worth_keeping(reciprocal, box):
                return op(
                    "mul", self.arranged(expr.args[0], box, exact), self.kept(reciprocal, box, exact=True)
                )
        return op(
            expr.name, *(self.arranged(arg, box, exact or expr.name in DISCONTINUOUS) for arg in expr.args)
        )

    def is_worth_keeping(self, expr: Expr, box: Box) -> bool:
        """Whether this is slow real work that gives the same values on every pass of a loop."""
        if not isinstance(expr, Op) or expr.type is not Type.REAL or has_builtin(expr):
            return False
        if cells_of(box) is None or any(map(_needs_its_guards, subexpressions(expr))):
            return False
        return bool(self.axes_of(expr)) and self.scopes.is_invariant(self.origins(names_in(expr)))

    def kept(self, expr: Expr, box: Box, exact: bool) -> Read:
        assert isinstance(expr, Op)
        axes = self.axes_of(expr)
        cells = {axis: span for axis, span in (cells_of(box) or {}).items() if axis in axes}
        part = box_of(cells, self.rank)

        def make() -> Read:
            value = self.localised(self.arranged_arguments(expr, part, exact), part)
            return self.stored(value, part, axes, "kept")

        return self.derived((expr, exact), names_in(expr), cells, make)

    # Sums that travel: with one cell on each PE, a linear stencil is added up on its way through the fabric.

    def travels(self, term: Term) -> bool:
        offsets = self.offsets(term.atom) if isinstance(term.atom, Read) else {}
        return any(offset and self.is_streamed(axis) for axis, offset in offsets.items())

    def is_streamed(self, axis: int) -> bool:
        return self.placement.axes[axis].tile == 1 and not self.placement.axes[axis].is_local

    def may_join_sum(self, term: Term) -> bool:
        if not isinstance(term.atom, Read) or any(isinstance(s, At) for s in term.atom.subscripts):
            return False
        offsets = self.offsets(term.atom).items()
        return all(abs(offset) <= LONGEST_SUM for axis, offset in offsets if self.is_streamed(axis))

    def with_travelling_sums(self, terms: list[Term], box: Box) -> list[Term]:
        whole = cells_of(box)
        if whole is None:
            return terms
        for group in separate_sums(filter(self.may_join_sum, terms)):
            field = group[0].field
            remote = [term for term in group if self.travels(term)]
            if not remote or field is None:
                continue
            if all(term.scale == remote[0].scale for term in remote):
                group = [term for term in group if term.scale == remote[0].scale]
                scale, sign = remote[0].scale, 1 if any(term.multiple > 0 for term in remote) else -1
                inner = tuple(Term(ONE, term.multiple * sign, term.atom) for term in group)
            else:
                # The field's own value, unscaled, is usually far larger than the rest: it is added last.
                group = [term for term in group if term.scale != ONE or self.travels(term)]
                scale, sign, inner = ONE, 1, tuple(group)
            if len(group) > 1:
                total = Term(scale, sign, self.sum_of(field, inner, whole))
                terms = [total if term is group[0] else term for term in terms if term not in group[1:]]
        return terms

    def sum_of(self, field: str, terms: tuple[Term, ...], whole: Cells) -> Read:
        cells = {axis: whole[axis] for axis in self.arrays[field].axes}
        axes = [axis for axis in reversed(self.placement.ordered(tuple(cells))) if self.is_streamed(axis)]
        return self.derived(
            frozenset(terms),
            names_in(assemble(terms)),
            cells,
            lambda: self.summed(field, self.with_products(field, terms, cells), cells, axes)[0],
        )

    def with_products(self, field: str, terms: Sequence[Term], cells: Cells) -> list[Term]:
        """Multiplies the field once by each weight that a lone neighbour has, for all the terms with it."""

        def reads(term: Term) -> Read:
            assert isinstance(term.atom, Read)
            return term.atom

        def owner(term: Term) -> tuple[int, ...]:
            return tuple(d for axis, d in self.offsets(reads(term)).items() if self.is_streamed(axis))

        lone = [group[0] for group in grouped(terms, owner).values() if len(group) == 1]
        weights = {(term.scale, term.multiple) for term in lone if self.travels(term)} - {(ONE, 1)}
        result: list[Term] = []
        for (scale, multiple), group in grouped(terms, lambda term: (term.scale, term.multiple)).items():
            if (scale, multiple) in weights:
                needed: Cells = {}
                for term in group:
                    offsets = self.offsets(reads(term))
                    needed = hull(needed, {a: moved(cells, a, offsets[a])[a] for a in cells})
                value = assemble([Term(scale, multiple, self.at_point(field))])
                product = self.stored(
                    value, box_of(needed, self.rank), self.arrays[field].axes, f"scaled_{field}"
                )
                group = [Term(ONE, 1, replace(reads(term), field=product.field)) for term in group]
            result += group
        return result

    def summed(self, field: str, terms: Sequence[Term], cells: Cells, axes: list[int]) -> tuple[Read, bool]:
        """The sum as a local read, and whether its array is a new one that nothing else uses."""
        own_axes = self.arrays[field].axes
        if not axes:
            box = box_of(cells, self.rank)
            value = self.localised(assemble(terms), box)
            if isinstance(value, Read):
                return value, False
            return self.stored(value, box, own_axes, f"sum_{field}"), True
        axis, *inner = axes
        rows: dict[int, tuple[Term, ...]] = {}
        for term in terms:
            assert isinstance(term.atom, Read)
            distance = self.offsets(term.atom)[axis]
            rows[distance] = (*rows.get(distance, ()), replace(term, atom=self.centred(term.atom, axis)))
        if set(rows) == {0}:
            return self.summed(field, terms, cells, inner)
        needed: dict[tuple[Term, ...], Cells] = {}
        for distance, row in rows.items():
            needed[row] = hull(needed.get(row, {}), moved(cells, axis, distance))
        sums = {row: self.summed(field, row, where, inner) for row, where in needed.items()}
        in_place = 0 in rows and sums[rows[0]][1] and list(rows.values()).count(rows[0]) == 1
        total = sums[rows[0]][0] if in_place else self.temporary(f"sum_{field}", Type.REAL, own_axes)
        places = {distance: self.place(sums[row][0]) for distance, row in rows.items()}
        self.scopes.steps.append(travelling_sum(total.field, places, axis, cells, self.placement, field))
        return total, True

    def place(self, read: Read) -> Place:
        strides = self.placement.strides(self.arrays[read.field].axes)
        return Place(read.field, sum(offset * strides[axis] for axis, offset in self.offsets(read).items()))

    # Copies: any other read of another PE's cells is served by a shifted or broadcast array.

    def localised(self, expr: Expr, box: Box) -> Expr:
        match expr:
            case Coord(axis):
                return self.coordinate(axis)
            case Read():
                return self.local_read(expr, box)
            case Op(name, (left, right), Type.REAL) if left.type is Type.REAL and self.is_remote(right):
                remote = self.is_remote(left)
                left = self.localised(left, box)
                if remote and len(names_in(left) & self.inputs.keys()) >= MOST_COPIES_HELD:
                    axes = tuple(axis for axis, extent in enumerate(box) if extent)
                    left = self.stored(left, box, axes, "so_far")
                return op(name, left, self.localised(right, box))
            case Op(name, args):
                return op(name, *(self.localised(arg, box) for arg in args))
        return expr

    def is_remote(self, expr: Expr) -> bool:
        offsets = (self.offsets(node) for node in subexpressions(expr) if isinstance(node, Read))
        return any(
            d and not self.placement.axes[axis].is_local for each in offsets for axis, d in each.items()
        )

    def coordinate(self, axis: int) -> Read:
        if axis not in self.coordinates.values():
            read = self.temporary(f"position_{self.placement.axes[axis].role}", Type.INT, (axis,))
            self.coordinates[read.field] = axis
            self.inputs[read.field] = frozenset()
        return self.at_point(next(name for name, known in self.coordinates.items() if known == axis))

    def local_read(self, read: Read, box: Box) -> Read:
        axes = self.arrays[read.field].axes
        for axis in self.placement.ordered(axes):
            subscript = read.subscripts[axes.index(axis)]
            if self.placement.axes[axis].is_local or subscript == Near(const(0)):
                continue
            if isinstance(subscript, At):
                rest = tuple(s for a, s in zip(axes, read.subscripts, strict=True) if a != axis)
                plane = self.broadcast(read.field, axis, subscript.position)
                return self.local_read(replace(plane, subscripts=rest), box)
            centred = self.centred(read, axis)
            copy = self.shifted(read.field, axis, integer(subscript.offset), self.needed(centred, box))
            return self.local_read(replace(centred, field=copy.field), box)
        return read

    def needed(self, read: Read, box: Box) -> Cells:
        """The cells that the read touches. Most of an axis counts as all, so that other reads can share."""
        cells = {}
        offsets = self.offsets(read)
        for number in self.arrays[read.field].axes:
            axis, extent = self.placement.axes[number], box[number]
            span = span_of(extent) if extent and number in offsets else None
            if span and 2 * (span[1] - span[0]) < axis.high - axis.low:
                cells[number] = span[0] + offsets[number], span[1] + offsets[number]
            else:
                cells[number] = axis.low, axis.high
        return cells

    def shifted(self, field: str, number: int, distance: int, cells: Cells) -> Read:
        axis, array = self.placement.axes[number], self.arrays[field]
        low, high = cells[number]
        cells = {**cells, number: (max(low, axis.low - distance), min(high, axis.high - distance))}

        def make() -> Read:
            side = {"x": ("west", "east"), "y": ("north", "south")}[axis.role][distance > 0]
            copy = self.temporary(f"{field}_{side}", array.type, array.axes)
            self.scopes.steps.extend(shift(copy.field, field, number, distance, cells, self.placement, field))
            return copy

        return self.derived((field, number, distance), {field}, cells, make)

    def broadcast(self, field: str, number: int, position: Expr) -> Read:
        def make() -> Read:
            axes = tuple(axis for axis in self.arrays[field].axes if axis != number)
            whole = {axis: (self.placement.axes[axis].low, self.placement.axes[axis].high) for axis in axes}
            box = tuple(
                Range(position, position) if a == number else e
                for a, e in enumerate(box_of(whole, self.rank))
            )
            plane = self.stored(self.at_point(field), box, axes, f"{field}_plane")
            self.scopes.steps.append(Broadcast(plane.field, number, position))
            return plane

        if not isinstance(position, Const):
            return make()  # it has to follow the check of its position
        return self.derived((field, number, At(position)), {field}, {}, make)


def _needs_its_guards(expr: Expr) -> bool:
    """Whether computing this ahead of the conditions and checks around it could go wrong."""
    if isinstance(expr, Read):
        return any(isinstance(s, At) and not isinstance(s.position, Const) for s in expr.subscripts)
    return isinstance(expr, Op) and expr.type is Type.INT and expr.name in ("mul", "powi")


def _is_small_whole(power: float) -> bool:
    return power == int(power) and 0 < abs(power) <= HIGHEST_EXPANDED_POWER


def _power(base: Expr, exponent: int) -> Expr:
    if exponent < 0:
        return op("div", const(1.0), _power(base, -exponent))
    if exponent == 1:
        return base
    half = _power(base, exponent // 2)
    return op("mul", op("mul", half, half), base) if exponent % 2 else op("mul", half, half)
