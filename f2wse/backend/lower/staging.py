"""Rewrites a region's sweeps along z to suit the memory of a PE.

Registers can step only through whole tiles that lie end to end (see sweeps.py). So an array with ghost
cells, or a box that leaves out a border, is swept in a copy. And since an elimination keeps many columns
alive at once, a temporary takes over the array of one that it uses up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from f2wse.backend.allocate.layout import interchangeable
from f2wse.backend.arithmetic.quotients import reciprocal
from f2wse.backend.arithmetic.vectorise import has_builtin
from f2wse.backend.exchange.neighbours import across
from f2wse.backend.lower.sweeps import (
    CENTRE,
    FEWEST_LEVELS,
    MOST_OPERATIONS,
    column_of,
    level_offset,
    levels_of,
)
from f2wse.backend.placement import Placement
from f2wse.backend.spacing.separation import joins_grids
from f2wse.ir.nodes import (
    Apply,
    At,
    Block,
    Const,
    Coord,
    Expr,
    Loop,
    Op,
    Read,
    Reduce,
    Region,
    Statement,
    Subscript,
    Temp,
    Type,
)
from f2wse.ir.walk import (
    map_blocks,
    map_expressions,
    reads,
    rewrite,
    statements,
    subexpressions,
    writes,
)
from f2wse.passes.bounds import counter_span, reach
from f2wse.passes.cells import (
    Cells,
    Names,
    Span,
    box_of,
    cells_of,
    contains,
    declarations,
    here,
    touched,
    varies,
)

Operand = tuple[str, tuple[Subscript | None, ...]]  # an array and its subscripts, but for that along z


def in_place(region: Region) -> Region:
    """In `b(k) = f(a(k))`, the temporaries a and b become one, if that is the last use of a."""
    fixed = set().union(*interchangeable(region))

    def block(body: Block) -> Block:
        body = tuple(map_blocks(statement, block) for statement in body)
        temporaries = {s.name: s for s in body if isinstance(s, Temp) and s.name not in fixed}
        for index in range(len(body)):
            while pair := next(_successions(body, index, temporaries), None):
                first, second = sorted(pair, key=body.index)
                body = tuple(_renamed(statement, second, first) for statement in body)
        return body

    return replace(region, body=block(region.body))


def _used(body: Block) -> set[str]:
    return reads(body) | writes(body)


def _successions(body: Block, index: int, temporaries: Mapping[str, Temp]) -> Iterator[tuple[Temp, Temp]]:
    """Pairs of which the sweep at this index stores each cell of one as it reads that of the other."""
    before, loop, after = body[:index], body[index], body[index + 1 :]
    if not isinstance(loop, Loop) or not levels_of(loop):
        return
    for number, store in enumerate(loop.body):
        if not isinstance(store, Apply) or (new := temporaries.get(store.field)) is None:
            continue
        others = loop.body[:number] + loop.body[number + 1 :]
        is_swept = any(
            e and a in new.axes and level_offset(e.low, loop) is not None for a, e in enumerate(store.box)
        )
        if not is_swept or new.name in writes(others) or joins_grids(store):
            continue
        sources = [node for node in subexpressions(store.value) if isinstance(node, Read)]
        for old in (temporaries[read.field] for read in sources if read.field in temporaries):
            own = (zip(old.axes, read.subscripts, strict=True) for read in sources if read.field == old.name)
            if (
                old.name not in _used((*others, *after)) | {new.name}
                and (old.type, set(old.axes)) == (new.type, set(new.axes))
                and all(touched(s, store.box[axis]) == store.box[axis] for pairs in own for axis, s in pairs)
                and _lie_apart(before, old, new)
            ):
                yield old, new


def _lie_apart(body: Block, first: Temp, second: Temp) -> bool:
    """Whether the block stores no cell in both."""

    def boxes(temporary: Temp) -> list[Cells]:
        stores = (s for s in statements(body) if isinstance(s, Apply) and s.field == temporary.name)
        return [cells_of(store.box) or {} for store in stores]

    return all(
        any(a[axis][1] < b[axis][0] or b[axis][1] < a[axis][0] for axis in first.axes if a and b)
        for a in boxes(first)
        for b in boxes(second)
    )


def _renamed(statement: Statement, old: Temp, new: Temp) -> Statement:
    def read(node: Expr) -> Expr:
        if not isinstance(node, Read) or node.field != old.name:
            return node
        return Read(new.name, tuple(node.subscripts[old.axes.index(axis)] for axis in new.axes), node.type)

    if isinstance(statement, Apply) and statement.field == old.name:
        statement = replace(statement, field=new.name)
    statement = map_expressions(statement, lambda expr: rewrite(expr, read))
    return map_blocks(statement, lambda body: tuple(_renamed(inner, old, new) for inner in body))


def staged(region: Region, placement: Placement) -> Region:
    """With the sweeps moved into copies, where only that keeps them from being stepped."""
    column = column_of(placement)
    if column is None or all(axis.tile == 1 for axis in placement.axes if axis.role != "z"):
        return region
    return replace(region, body=_Stager(region, placement, column).block(region.body))


class _Stager:
    def __init__(self, region: Region, placement: Placement, column: int) -> None:
        self.column = column
        self.placement = placement
        self.rank = region.rank
        self.names = Names(region)
        self.declared = declarations(region)
        stores = [s for s in statements(region.body) if isinstance(s, Apply | Reduce)]
        self.stores = [s for s in stores if isinstance(s, Apply)]
        nodes = (node for s in stores for node in subexpressions(s.value) if isinstance(node, Read))
        self.ghosted = {n.field for n in nodes if across(n, self.declared[n.field].axes, placement)}
        groups = interchangeable(region)
        self.ghosted.update(*[group for group in groups if group & self.ghosted])
        self.temporaries = {s.name for s in statements(region.body) if isinstance(s, Temp)}.difference(
            *groups
        )

    def block(self, body: Block) -> Block:
        return tuple(new for statement in body for new in self.statement(statement))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Loop) and (plane := self.plane(statement)):
            yield from self.sweep(statement, plane)
        else:
            yield map_blocks(statement, self.block)

    def cells(self, store: Apply) -> Cells | None:
        """Of its box, but for z."""
        return cells_of(tuple(None if axis == self.column else e for axis, e in enumerate(store.box)))

    def operand(self, read: Read) -> Operand:
        pairs = zip(self.declared[read.field].axes, read.subscripts, strict=True)
        return read.field, tuple(None if axis == self.column else subscript for axis, subscript in pairs)

    def accesses(self, loop: Loop) -> Iterator[tuple[Read, Span | None, bool]]:
        """Each with the levels that it touches, if they are known, and whether it stores."""
        span = counter_span(loop)
        assert span
        for store in (s for s in loop.body if isinstance(s, Apply)):
            target = here(store.field, self.declared[store.field].axes, store.value)
            for read in (target, *(n for n in subexpressions(store.value) if isinstance(n, Read))):
                along = dict(zip(self.declared[read.field].axes, read.subscripts, strict=True)).get(
                    self.column
                )
                levels = (
                    reach(touched(along, store.box[self.column]), {loop.counter: span}) if along else None
                )
                yield read, levels, read is target

    def plane(self, loop: Loop) -> Cells | None:
        """The columns that the loop sweeps, if it is a sweep that would be stepped on whole tiles."""
        stores = [s for s in loop.body if isinstance(s, Apply)]
        if (
            levels_of(loop) < FEWEST_LEVELS
            or not stores
            or not all(isinstance(s, Apply | Temp) for s in loop.body)
        ):
            return None
        plane, changing = self.cells(stores[0]), writes(loop.body)
        operators = {
            n for s in stores for n in subexpressions(s.value) if isinstance(n, Op | Coord) and varies(n)
        }
        if (
            not plane
            or len(plane) < self.rank - 1
            or len(operators) > MOST_OPERATIONS
            or not all(map(_is_builtin, operators))
        ):
            return None
        for store in stores:
            level = store.box[self.column]
            if self.cells(store) != plane or store.value.type is not Type.REAL or joins_grids(store):
                return None
            if level and level_offset(level.low, loop) is None:
                return None
        for read, levels, _ in self.accesses(loop):
            others = [subscript for subscript in self.operand(read)[1] if subscript]
            if (self.column in self.declared[read.field].axes) != bool(levels):
                return None
            if any(isinstance(s, At) for s in others) or (read.field in changing and set(others) != {CENTRE}):
                return None
        return plane

    def needs_copy(self, operand: Operand, plane: Cells, is_stored: bool) -> bool:
        name, others = operand[0], [subscript for subscript in operand[1] if subscript]
        if name in self.ghosted or others != [CENTRE] * len(plane):
            return True
        if not is_stored or plane == self.whole(plane):
            return False
        # Nothing minds what a temporary holds in cells that no statement stores.
        boxes = (self.cells(store) for store in self.stores if store.field == name)
        return name not in self.temporaries or not all(box and contains(plane, box) for box in boxes)

    def whole(self, plane: Cells) -> Cells:
        return {axis: (self.placement.axes[axis].low, self.placement.axes[axis].high) for axis in plane}

    def sweep(self, loop: Loop, plane: Cells) -> Iterator[Statement]:
        accesses = list(self.accesses(loop))
        private = {s.name for s in loop.body if isinstance(s, Temp)}
        copies: dict[Operand, Temp] = {}
        back: list[Apply] = []
        for operand in dict.fromkeys(self.operand(read) for read, _, _ in accesses):
            own = [(levels, stores) for read, levels, stores in accesses if self.operand(read) == operand]
            name, subscripts = operand
            if name in private or not self.needs_copy(operand, plane, any(stores for _, stores in own)):
                continue
            axes = tuple(sorted({*plane, *self.declared[name].axes}))
            copy = copies[operand] = Temp(self.names.fresh(f"swept_{name}"), Type.REAL, axes, loop.source)
            original = Read(name, tuple(s or CENTRE for s in subscripts), Type.REAL)
            yield copy
            yield Apply(
                copy.name,
                box_of(self.hull(plane, [levels for levels, _ in own]), self.rank),
                original,
                loop.source,
            )
            if stored := [levels for levels, stores in own if stores]:
                box = box_of(self.hull(plane, stored), self.rank)
                back.append(Apply(name, box, here(copy.name, axes, copy), loop.source))

        def in_copy(node: Expr) -> Expr:
            if not isinstance(node, Read) or (copy := copies.get(self.operand(node))) is None:
                return node
            level = dict(zip(self.declared[node.field].axes, node.subscripts, strict=True)).get(self.column)
            return Read(
                copy.name,
                tuple(level if level and a == self.column else CENTRE for a in copy.axes),
                node.type,
            )

        def widened(store: Apply) -> Apply:
            target = in_copy(here(store.field, self.declared[store.field].axes, store.value))
            assert isinstance(target, Read)
            whole = box_of(self.whole(plane), self.rank)
            box = tuple(new or old for new, old in zip(whole, store.box, strict=True))
            return Apply(target.field, box, rewrite(store.value, in_copy), store.source)

        yield replace(loop, body=tuple(widened(s) if isinstance(s, Apply) else s for s in loop.body))
        yield from back

    def hull(self, plane: Cells, levels: list[Span | None]) -> Cells:
        ends = [end for span in levels if span for end in span]
        return {**plane, self.column: (min(ends), max(ends))} if ends else plane


def _is_builtin(expr: Expr) -> bool:
    match expr:
        case Op("div", (_, Const() as divisor), Type.REAL):
            return reciprocal(divisor) is not None
    return has_builtin(expr)
