"""Joins regions into one, so that they share a device program. A scalar says which of them a start runs.

    apply v over [2:8] = u[$0-1]                  if f2wse_member == 1 { apply v over [2:8] = u[$0-1] }
    apply u over [1:9] = 0.5 * v[$0]       ->     if f2wse_member == 2 { apply u over [1:9] = 0.5 * v[$0] }

Members share the fields that they spell and declare alike. That is only a guess at which arrays are the same.
No result rests on it, since the launcher knows what each field holds, and sends or moves what is lacking.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import MEMBER, Intent, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import map_blocks, statements
from f2wse.passes.bounds import counter_span, reach
from f2wse.passes.cells import Cells, Names, bounds_of, box_of, contains, declarations, here, hull, volume

# Before its member, a start can move contents between fields that are declared alike. Each step of a move
# takes up the field that one table numbers, and puts what the step before took up into that of the other.
STEPS, TAKEN, FILLED = "f2wse_move_steps", "f2wse_taken", "f2wse_filled"
_STEP = "f2wse_move_step"
_MARGIN = (
    4  # cells around the statements' boxes. A larger array is not on the device whole, so it cannot move
)

_NO_NAMES = ("operator", "reason", "label")  # the attributes of nodes that hold other text

Node = TypeVar("Node")


@dataclass(frozen=True, slots=True)
class Part:
    """A member's place in the joint region."""

    number: int
    names: Mapping[str, str]  # what its own are called there
    offset: int  # of the numbers of its call-outs


@dataclass(frozen=True, slots=True)
class Joint:
    region: ir.Region
    parts: tuple[Part, ...]
    families: tuple[tuple[str, ...], ...]  # of fields, among which contents can move

    @property
    def movable(self) -> list[str]:
        """The tables of a move count these from 1."""
        return [name for family in self.families for name in family]


def join(regions: Sequence[ir.Region], frugal: bool = False) -> Joint:
    """Of regions that have no sizes left. A `frugal` one has as few fields as will do, and no moves."""
    joiner = _Joiner(regions, frugal)
    parts = tuple(joiner.add(number, region) for number, region in enumerate(regions, 1))
    families = () if frugal else _families(joiner.whole)
    return Joint(_with_moves(joiner.whole, families), parts, families)


def join_with_pool(regions: Sequence[ir.Region], spares: int) -> Joint:
    """A frugal one with moves, and with spare fields of each form for what the members do not use."""
    joiner = _Joiner(regions, frugal=True)
    parts = tuple(joiner.add(number, region) for number, region in enumerate(regions, 1))
    forms = dict.fromkeys(_form(field) for field in _movable(joiner.whole))
    more = (replace(form, name=joiner.names.fresh("spare")) for form in forms for _ in range(spares))
    whole = replace(joiner.whole, fields=(*joiner.whole.fields, *more))
    families = _families(whole)
    return Joint(_with_moves(whole, families), parts, families)


def is_joint(region: ir.Region) -> bool:
    return any(scalar.name == MEMBER for scalar in region.scalars)


def _form(field: ir.Field) -> ir.Field:
    """Equal for fields that can take each other's contents."""
    return replace(field, name="", intent=Intent.INOUT, apart=None)


class _Joiner:
    def __init__(self, regions: Sequence[ir.Region], frugal: bool) -> None:
        first, rank = regions[0], max(region.rank for region in regions)
        chooser = ir.Scalar(MEMBER, Type.INT, Intent.IN, example=1)
        self.whole = ir.Region(first.name, rank, (), (chooser,), (), (), (), first.source)
        self.frugal = frugal
        self.names = Names(self.whole)
        self.names.taken |= {STEPS, TAKEN, FILLED, _STEP}
        self.shared: dict[tuple[ir.Field, str], list[str]] = defaultdict(list)
        self.call_outs = 0

    def add(self, number: int, region: ir.Region) -> Part:
        whole, names = self.whole, {ir.OCCASION: ir.OCCASION}  # the launcher knows that one by its name
        for field in region.fields:
            alike = self.shared[_form(field), "" if self.frugal else region.spelled(field.name)]
            if all(name in names.values() for name in alike):
                alike.append(self.names.fresh(field.name))
            names[field.name] = next(name for name in alike if name not in names.values())
        others: list[ir.Scalar | ir.Table] = [*region.scalars, *region.tables]
        for name in (*(item.name for item in others), *declarations(region)):
            names[name] = names.get(name) or self.names.fresh(name)
        part = Part(number, names, self.call_outs)
        own = (s.number for s in statements(region.body) if isinstance(s, ir.CallOut))
        self.call_outs += max(own, default=0)
        is_chosen = op("eq", ir.Var(MEMBER, Type.INT), const(number))
        arm = ir.If(is_chosen, self._block(_renamed(region.body, names), part), (), region.source)
        spellings = ((names[name], text) for name, text in region.spellings if name in names)
        self.whole = replace(
            whole,
            scalars=_merged(whole.scalars, _renamed(region.scalars, names)),
            tables=_merged(whole.tables, _renamed(region.tables, names)),
            fields=_merged(whole.fields, [replace(_form(f), name=names[f.name]) for f in region.fields]),
            body=(*whole.body, arm),
            spellings=tuple(dict([*spellings, *whole.spellings]).items()),
        )
        return part

    def _block(self, block: ir.Block, part: Part) -> ir.Block:
        return tuple(self._statement(statement, part) for statement in block)

    def _statement(self, statement: ir.Statement, part: Part) -> ir.Statement:
        match statement:
            case ir.Apply(box=box) | ir.Reduce(box=box):
                return replace(statement, box=box + (None,) * (self.whole.rank - len(box)))
            case ir.CallOut():
                return replace(statement, number=statement.number + part.offset)
        return map_blocks(statement, lambda block: self._block(block, part))


Declared = TypeVar("Declared", ir.Scalar, ir.Table, ir.Field)


def _merged(known: tuple[Declared, ...], more: Sequence[Declared]) -> tuple[Declared, ...]:
    """No output is set on every path any more."""
    taken = {item.name for item in known}
    return known + tuple(
        replace(item, intent=Intent.INOUT) if item.intent is Intent.OUT else item
        for item in more
        if item.name not in taken
    )


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    def visit(item: Any) -> Any:
        if type(item) is str:
            return names.get(item, item)
        if type(item) is tuple:
            return tuple(map(visit, item))
        if isinstance(item, ir.Op):
            return replace(item, args=visit(item.args))
        if not is_dataclass(item) or isinstance(item, ir.Source | ir.Const | type):
            return item
        own = (attribute.name for attribute in fields(item) if attribute.name not in _NO_NAMES)
        return replace(item, **{name: visit(getattr(item, name)) for name in own})

    result: Node = visit(node)
    return result


# Moves


def _movable(region: ir.Region) -> list[ir.Field]:
    everything = list(statements(region.body))
    counters = {s.counter: span for s in everything if isinstance(s, ir.Loop) and (span := counter_span(s))}
    cells: Cells = {}
    for box in (s.box for s in everything if isinstance(s, ir.Apply | ir.Reduce)):
        spans = ((axis, reach(extent, counters)) for axis, extent in enumerate(box) if extent)
        cells = hull(cells, {axis: (s[0] - _MARGIN, s[1] + _MARGIN) for axis, s in spans if s})
    return [
        field for field in region.fields if volume(bounds_of(field)) and contains(cells, bounds_of(field))
    ]


def _families(region: ir.Region) -> tuple[tuple[str, ...], ...]:
    alike: dict[ir.Field, list[str]] = defaultdict(list)
    for field in _movable(region):
        alike[_form(field)].append(field.name)
    return tuple(tuple(family) for family in alike.values() if family[1:])


def _with_moves(region: ir.Region, families: Sequence[Sequence[str]]) -> ir.Region:
    if not families:
        return region
    names, at, declared = Names(region), region.source, {field.name: field for field in region.fields}
    numbers = {name: n for n, name in enumerate((name for family in families for name in family), 1)}

    def entry(table: str) -> ir.Element:
        return ir.Element(table, (ir.Var(_STEP, Type.INT),), Type.INT)

    def steps(family: Sequence[str]) -> Iterator[ir.Statement]:
        like = declared[family[0]]
        hand, before = names.fresh("f2wse_in_hand"), names.fresh("f2wse_before")

        def copy(target: str, origin: str) -> ir.Apply:
            return ir.Apply(target, box_of(bounds_of(like), region.rank), here(origin, like.axes, like), at)

        def if_listed(table: str, name: str, store: ir.Apply) -> ir.If:
            return ir.If(op("eq", entry(table), const(numbers[name])), (store,), (), at)

        def is_own(table: str) -> ir.Expr:
            low, high = (const(numbers[family[end]]) for end in (0, -1))
            return op("and", op("le", low, entry(table)), op("le", entry(table), high))

        body: ir.Block = (
            ir.Temp(before, like.type, like.axes, at),
            copy(before, hand),
            *(if_listed(TAKEN, name, copy(hand, name)) for name in family),
            *(if_listed(FILLED, name, copy(name, before)) for name in family),
        )
        is_due = op("le", ir.Var(_STEP, Type.INT), ir.Var(STEPS, Type.INT))
        yield ir.Temp(hand, like.type, like.axes, at)
        yield ir.Apply(hand, box_of(bounds_of(like), region.rank), here(like.name, like.axes, like), at)
        leave = ir.If(op("not", is_due), (ir.Exit("moves", at),), (), at)
        step = ir.If(op("or", is_own(TAKEN), is_own(FILLED)), body, (), at)
        yield ir.Loop("moves", _STEP, const(1), const(2 * len(numbers)), const(1), (leave, step), at)

    has_moves = op("gt", ir.Var(STEPS, Type.INT), const(0))
    moves = ir.If(has_moves, tuple(step for family in families for step in steps(family)), (), at)
    scalars = ir.Scalar(STEPS, Type.INT, Intent.IN, example=0), ir.Scalar(_STEP, Type.INT, Intent.LOCAL)
    bounds = (ir.Range(const(1), const(2 * len(numbers))),)
    tables = (ir.Table(name, Type.INT, Intent.IN, bounds) for name in (TAKEN, FILLED))
    return replace(
        region,
        scalars=(*region.scalars, *scalars),
        tables=(*region.tables, *tables),
        body=(moves, *region.body),
    )


def move_steps(wanted: Mapping[str, str]) -> list[tuple[str | None, str | None]]:
    """What each step takes and fills, so that every key ends with what its value holds now."""
    left = {target: origin for target, origin in wanted.items() if target != origin}
    steps: list[tuple[str | None, str | None]] = []
    while left:
        if free := next((target for target in left if target not in left.values()), None):
            filled = steps.pop()[1] if steps else None  # the last step has taken nothing yet
            steps += [(left.pop(free), filled), (None, free)]
            continue
        # Only cycles are left. Each field of one is taken up in the step that fills it.
        takers = {origin: target for target, origin in left.items()}
        first = next(iter(left))
        steps.append((first, None))
        name = takers[first]
        while name != first:
            steps.append((name, name))
            del left[name]
            name = takers[name]
        steps.append((None, first))
        del left[first]
    return steps
