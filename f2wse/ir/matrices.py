"""Questions about the statements that bring a matrix into a region with fields, and their rules."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

from f2wse.ir import nodes as ir
from f2wse.ir.library import counters, domain_expressions, elements, names_of
from f2wse.ir.nodes import Entries, Intent, Multiply, Prepare, Type
from f2wse.ir.walk import map_entries, names_in, statements, subexpressions, writes


def matrix_statements(region: ir.Region) -> list[Multiply | Prepare]:
    return [s for s in statements(region.body) if isinstance(s, Multiply | Prepare)]


def entry_expressions(entries: Entries) -> list[ir.Expr]:
    own = (entries.row, entries.column, entries.value, *(test for test, _ in entries.checks))
    return [*domain_expressions(entries.domain), *filter(None, own)]


def packed_products(region: ir.Region) -> list[tuple[Multiply, ir.Packed]]:
    return [(s, s.packed) for s in statements(region.body) if isinstance(s, Multiply) and s.packed]


def prepared_fields(region: ir.Region) -> dict[str, list[Prepare]]:
    """The statements that give the same values, together."""
    found: dict[str, list[Prepare]] = {}
    for statement in matrix_statements(region):
        if isinstance(statement, Prepare):
            found.setdefault(matrix_name(statement), []).append(statement)
    return found


def matrix_name(statement: Multiply | Prepare) -> str:
    """Equal for equal entries, whatever their counters are called."""
    shape = (statement.columns, statement.order) if isinstance(statement, Multiply) else None
    key = statement.rows, shape, tuple(map(_anonymous, statement.entries))
    return sha256(repr(key).encode()).hexdigest()[:12]


def _anonymous(entries: Entries) -> Entries:
    names = {counter.name: f"${number}" for number, counter in enumerate(counters(entries.domain))}

    def change(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Op):
            return replace(expr, args=tuple(map(change, expr.args)))
        if isinstance(expr, ir.Element):
            return replace(expr, indices=tuple(map(change, expr.indices)))
        return replace(expr, name=names.get(expr.name, expr.name)) if isinstance(expr, ir.Var) else expr

    renamed = map_entries(entries, change)
    domain = (replace(c, name=names[c.name]) if isinstance(c, ir.Counter) else c for c in renamed.domain)
    return replace(renamed, domain=tuple(domain))


def is_dense_matrix(statement: Multiply) -> bool:
    """Whether the loops alone show that every row meets every column, once."""
    if statement.order or len(statement.entries) > 1:
        return False
    (entries,) = statement.entries
    loops = counters(entries.domain)
    names = {loop.name for loop in loops}
    if len(loops) != 2 or len(entries.domain) != 2 or names_of(domain_expressions(loops)) & names:
        return False
    if elements(domain_expressions(loops)) or any(loop.until or abs(loop.step) != 1 for loop in loops):
        return False
    return {_counter_of(entries.row), _counter_of(entries.column)} == names


def _counter_of(index: ir.Expr | None) -> str | None:
    """Of an index that is a counter plus a constant."""
    match index:
        case ir.Op("add" | "sub", (ir.Var(name), ir.Const())) | ir.Var(name):
            return name
    return None


def broken_matrix_rules(region: ir.Region) -> Iterator[tuple[str, ir.Source]]:
    """The verifier has checked the ranges, the fields and the level."""
    written = writes(region.body)
    arrays: list[ir.Table | ir.Field] = [*region.tables, *region.fields]
    fixed = {a.name: a for a in arrays if a.intent is Intent.IN and a.name not in written}
    known = {size.name for size in region.sizes} | fixed.keys()
    known |= {s.name for s in region.scalars if s.intent is Intent.IN and s.name not in written}
    local = {s.name for s in region.scalars if (s.intent, s.type) == (Intent.LOCAL, Type.INT)}
    for statement in matrix_statements(region):
        for entries in statement.entries:
            loops, exprs = counters(entries.domain), entry_expressions(entries)
            own = {loop.name for loop in loops}
            if not loops or len(own) < len(loops) or own - local or not all(loop.step for loop in loops):
                yield "entries have one or more counters, all different local integers", statement.source
            for name in sorted(set().union(*map(names_in, exprs)) - known - own):
                yield f"an entry uses {name}, which is not a fixed input", statement.source
            if any(isinstance(n, ir.Coord | ir.Read) for expr in exprs for n in subexpressions(expr)):
                yield "an entry uses a point of the grid", statement.source
            for element in elements(exprs):
                if element.table in fixed and len(element.indices) != len(fixed[element.table].bounds):
                    yield f"{element.table} has another number of dimensions", statement.source
            if (entries.column is None) != isinstance(statement, Prepare):
                yield "the entries of a matrix have a column, and no others do", statement.source
            if any(index.type is not Type.INT for index in filter(None, (entries.row, entries.column))):
                yield "a row or column is an integer", statement.source
