"""Library calls as Python text: instances of the classes in `library_support`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from f2wse.ir import nodes as ir
from f2wse.ir.library import (
    counters,
    elements,
    finish_of,
    host_expressions,
    library_calls,
    local_names,
    names_of,
    pattern_expressions,
)
from f2wse.ir.numpy_code import NumpyCode, indented, variable
from f2wse.ir.operators import const, op
from f2wse.ir.walk import expressions, names_in, rewrite

_CODE = NumpyCode(scalars_vary=True)


def call_lines(call: ir.LibraryCall) -> list[str]:
    finish = finish_of(call)

    def inputs(exprs: Iterable[ir.Expr]) -> list[str]:
        return sorted(names_of(exprs) - local_names(call))

    arguments = [
        f"where={f'{call.source.file}:{call.source.line}'!a},",
        f"shaped_by={inputs(pattern_expressions(call))},",
        f"needs={inputs(host_expressions(call))},",
        f"targets={_listed(_place(result.target) for result in call.results)},",
        f"each={_listed(map(_function, finish.each))},",
        f"alike={_listed(map(_function, finish.alike))},",
        f"finish={_listed(map(_function, finish.values))},",
    ]
    if isinstance(call, ir.Sample):
        arguments += [
            f"domain={_domain(call.domain)},",
            f"inner={_counter(call.inner)},",
            f"left={_place(call.left)},",
            f"right={_place(call.right)},",
        ]
        return ["Sample(", *indented(arguments), "),"]
    arguments += [f"rows={_counter(call.rows)},", f"batch={call.batch and _counter(call.batch)},", "terms=["]
    for terms in call.terms:
        parts = _domain(terms.domain), _function(terms.row), _function(terms.factor), _place(terms.operand)
        arguments += indented(["Terms(", *indented(f"{part}," for part in parts), "),"])
    picks = (
        f"Pick({pick.scalar!r}, {_domain(pick.domain)}, {_function(pick.row)}, {_function(pick.value)})"
        for pick in call.picks
    )
    arguments += ["],", f"picks={_listed(picks)},", f"solve={call.solve},"]
    return ["Product(", *indented(arguments), "),"]


def example_lines(region: ir.Region) -> Iterator[str]:
    """Wraps EXAMPLES so that it also makes up the index arrays."""
    roles = (
        f"{name!r}: Role({kind!r}, lambda s: ({_CODE.exprs((span.low, span.high))})),"
        for name, (kind, span) in _roles(region).items()
    )
    triangles = (text for call in library_calls(region) for text in _triangles(call))
    parts = ["Reference,", "EXAMPLES,", "{", *indented(roles), "},", f"{_listed(triangles)},"]
    yield from ("EXAMPLES = Examples(", *indented(parts), ")")


def _leaf(expr: ir.Expr, names: set[str]) -> tuple[ir.Var | ir.Element, int] | None:
    """The expression as one of these scalars, or an element of a table, plus a constant."""
    match expr:
        case ir.Element() | ir.Var() if isinstance(expr, ir.Element) or expr.name in names:
            return expr, 0
        case ir.Op("add" | "sub" as name, (rest, ir.Const(value))) if found := _leaf(rest, names):
            return found[0], found[1] + int(value if name == "add" else -value)
    return None


def _roles(region: ir.Region) -> dict[str, tuple[str, ir.Range]]:
    """What each integer input is for, and the values that keep subscripts within bounds."""
    tables = {table.name: table for table in region.tables}
    inputs = {scalar.name for scalar in region.scalars if scalar.intent is ir.Intent.IN}
    roles: dict[str, tuple[str, ir.Range]] = {}

    def note(found: tuple[ir.Var | ir.Element, int], kind: str, span: ir.Range) -> None:
        name = found[0].table if isinstance(found[0], ir.Element) else found[0].name
        roles.setdefault(
            name, (kind, ir.Range(*(op("sub", e, const(found[1])) for e in (span.low, span.high))))
        )

    for call in library_calls(region):
        accesses = elements([*expressions(call), *(result.target for result in call.results)])
        uses = [pair for e in accesses for pair in zip(e.indices, tables[e.table].bounds, strict=True)]
        domains = [call.domain] if isinstance(call, ir.Sample) else [terms.domain for terms in call.terms]
        if isinstance(call, ir.Product):
            ends = (call.rows.first, call.rows.last)[:: 1 if call.rows.step > 0 else -1]
            uses = [(terms.row, ir.Range(*ends)) for terms in call.terms] + uses
        for counter in (counter for domain in domains for counter in counters(domain)):
            steps = [
                (found[1], span)
                for index, span in uses
                if (found := _leaf(index, {counter.name})) and isinstance(found[0], ir.Var)
            ]
            if not steps:
                continue
            span = ir.Range(
                *(op("sub", end, const(steps[0][0])) for end in (steps[0][1].low, steps[0][1].high))
            )
            first, last = (_leaf(end, inputs) for end in (counter.first, counter.last))
            if first and last and isinstance(first[0], ir.Element) and isinstance(last[0], ir.Element):
                # Row i ends where row i + 1 starts, and any other array points into the row.
                starts, other = (first, last) if first[0].indices == last[0].indices else (last, first)
                assert isinstance(starts[0], ir.Element)
                one_array = first[0].table == last[0].table
                note((starts[0], last[1] + 1 if one_array or starts is last else first[1]), "starts", span)
                note(other, starts[0].table, span)
            elif last:
                note(last, "length", span)
        for index, span in uses:
            if found := _leaf(index, set()):
                note(found, "index", span)
    return roles


def _triangles(call: ir.LibraryCall) -> Iterator[str]:
    if not isinstance(call, ir.Product) or not call.solve:
        return
    row = ir.Var(call.rows.name, ir.Type.INT)
    for terms in call.terms:
        for own, other in zip(call.results[0].target.indices, terms.operand.indices, strict=True):
            if call.rows.name not in names_in(own):
                continue
            written = _substituted(own, row, terms.row)
            for indirect, direct, direction in ((other, written, -1), (written, other, 1)):
                found = _leaf(indirect, set())
                if found and isinstance(found[0], ir.Element) and not elements([direct]):
                    loops = tuple(replace(counter, until=None) for counter in counters(terms.domain))
                    parts = _domain(loops), _place(found[0]), _function(op("sub", direct, const(found[1])))
                    sign = direction if call.rows.step > 0 else -direction
                    yield f"Triangle({', '.join(parts)}, {sign}, {loops != terms.domain})"


def _substituted(expr: ir.Expr, old: ir.Expr, new: ir.Expr) -> ir.Expr:
    return rewrite(expr, lambda node: new if node == old else node)


def _listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _function(expr: ir.Expr) -> str:
    return f"lambda s: {_CODE.typed(expr)}"


def _place(element: ir.Element) -> str:
    return f"lambda s: {variable(element.table)}.place({_CODE.exprs(element.indices)})"


def _counter(counter: ir.Counter) -> str:
    parts = [repr(counter.name), f"lambda s: ({_CODE.exprs((counter.first, counter.last))})"]
    parts += [f"step={counter.step}"] * (counter.step != 1)
    parts += [f"until={_function(counter.until)}"] if counter.until else []
    return f"Counter({', '.join(parts)})"


def _domain(domain: ir.Domain) -> str:
    return _listed(_counter(c) if isinstance(c, ir.Counter) else _function(c) for c in domain)
