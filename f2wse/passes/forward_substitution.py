"""Forward substitution of temporaries into their readers, then elimination of the dead ones.

A formula that the source splits over several lines is then seen whole.

    apply t over [1:9] = u[$0] * w[$0]
    apply v over [2:9] = t[$0] + 1.0      ->    apply v over [2:9] = u[$0] * w[$0] + 1.0
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from f2wse.ir.nodes import (
    Apply,
    At,
    Bind,
    Block,
    Coord,
    Expr,
    Field,
    Multiply,
    Near,
    Op,
    Prepare,
    Read,
    Reduce,
    Region,
    Statement,
    Subscript,
    Swap,
    Temp,
)
from f2wse.ir.walk import map_blocks, names_in, rewrite, statements, subexpressions, writes
from f2wse.passes.cells import declarations, integer, plus, scale_of, scaled, span_of, touched, within

LARGEST_FORMULA = 600  # nodes; keeps later recursion shallow
LARGEST_REPEATED = 40  # nodes of a formula that reads no field, which is cheaper to repeat than to store


def substitute_temporaries(region: Region, kept: Collection[str] = ()) -> Region:
    declared = declarations(region)
    uses: Counter[str] = Counter()
    stores: Counter[str] = Counter()
    for statement in statements(region.body):
        if isinstance(statement, Apply | Reduce):
            uses.update(node.field for node in subexpressions(statement.value) if isinstance(node, Read))
        stores.update(_stored(statement))
    single = {name for name, item in declared.items() if isinstance(item, Temp) and stores[name] == 1}

    def block(body: Block) -> Block:
        own = single & {statement.name for statement in body if isinstance(statement, Temp)}
        known: dict[str, tuple[Apply, set[str]]] = {}  # definitions that still hold, with what they read
        result: list[Statement] = []
        for statement in body:
            statement = map_blocks(statement, block)
            if isinstance(statement, Apply | Reduce) and known:
                statement = _substituted(statement, {n: d for n, (d, _) in known.items()}, uses, declared)
            changed = writes([statement])
            known = {name: entry for name, entry in known.items() if not entry[1] & changed}
            if isinstance(statement, Apply) and statement.field in own and statement.field not in kept:
                inputs = names_in(statement.value).union(*(names_in(e.low) for e in statement.box if e))
                if statement.field not in inputs:
                    known[statement.field] = statement, inputs
            result.append(statement)
        return tuple(result)

    return replace(region, body=_without_dead(block(region.body)))


def _stored(statement: Statement) -> list[str]:
    """All but a store count twice, so that what they name is never taken for a single definition."""
    match statement:
        case Apply():
            return [statement.field]
        case Swap():
            return [statement.first, statement.second] * 2
        case Bind():
            return [choice for view in statement.views for choice in view.choices] * 2
        case Multiply():
            return [statement.total, statement.operand] * 2
        case Prepare():
            return [statement.field] * 2
    return []


def _substituted(
    reader: Apply | Reduce,
    known: Mapping[str, Apply],
    uses: Counter[str],
    declared: Mapping[str, Field | Temp],
) -> Apply | Reduce:
    room = LARGEST_FORMULA - sum(1 for _ in subexpressions(reader.value))

    def change(read: Expr) -> Expr:
        nonlocal room
        if not isinstance(read, Read) or read.field not in known:
            return read
        definition, offsets = known[read.field], {}
        for axis, subscript in zip(declared[read.field].axes, read.subscripts, strict=True):
            wanted, defined = touched(subscript, reader.box[axis]), definition.box[axis]
            assert defined is not None
            inner, outer = span_of(wanted), span_of(defined)
            if not isinstance(subscript, Near) or not (
                wanted == defined or (inner and outer and within(inner, outer))
            ):
                return read
            offsets[axis] = integer(subscript.offset)
        nodes = list(subexpressions(definition.value))
        fields = [node.field for node in nodes if isinstance(node, Read)]
        cheap = not isinstance(definition.value, Op) or (not fields and len(nodes) <= LARGEST_REPEATED)
        # A reader over more axes than the temporary would compute each value many times.
        alone = uses[read.field] == 1 and not any(offsets.values())
        alone = alone and all(
            axis in offsets or not e or e.low == e.high for axis, e in enumerate(reader.box)
        )
        if not (cheap or alone) or len(nodes) > room:
            return read
        room -= len(nodes)
        uses[read.field] -= 1
        if uses[read.field]:
            uses.update(fields)
        return shifted(definition.value, offsets, declared)

    return replace(reader, value=rewrite(reader.value, change))


def shifted(expr: Expr, offsets: Mapping[int, int], declared: Mapping[str, Field | Temp]) -> Expr:
    """The value of `expr` at the point that lies `offsets` away."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Coord):
            return plus(node, offsets.get(node.axis, 0))
        if not isinstance(node, Read):
            return node
        return replace(node, subscripts=tuple(map(moved, declared[node.field].axes, node.subscripts)))

    def moved(axis: int, subscript: Subscript) -> Subscript:
        if isinstance(subscript, At):
            return subscript
        factor, offset, divisor = scale_of(subscript)
        return scaled(factor, offset + factor * offsets.get(axis, 0), divisor)

    return rewrite(expr, change) if any(offsets.values()) else expr


def _without_dead(body: Block) -> Block:
    temporaries = {statement.name for statement in statements(body) if isinstance(statement, Temp)}
    inputs: dict[str, set[str]] = {name: set() for name in temporaries}
    pending: list[str] = []
    for statement in statements(body):
        if isinstance(statement, Apply) and statement.field in temporaries:
            inputs[statement.field] |= names_in(statement.value)
        elif isinstance(statement, Apply | Reduce):
            pending += names_in(statement.value)
        else:
            pending += _stored(statement)
    while pending:
        pending += inputs.pop(pending.pop(), ())

    def block(inner: Block) -> Block:
        named = (
            (s.name if isinstance(s, Temp) else s.field if isinstance(s, Apply) else "", s) for s in inner
        )
        return tuple(map_blocks(statement, block) for name, statement in named if name not in inputs)

    return block(body)
