"""Library calls as Python text: instances of the classes in `library_support`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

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
from f2wse.ir.matrices import entry_expressions, matrix_name, matrix_statements
from f2wse.ir.numpy_code import KINDS, NumpyCode, indented, variable
from f2wse.ir.operators import const, op
from f2wse.ir.walk import expressions, names_in, rewrite, subexpressions

_CODE = NumpyCode(scalars_vary=True)
_SIDES = {"lt": -1, "gt": 1, "eq": 0, "ne": 0}  # of the diagonal, on which a test puts its first argument


def call_lines(call: ir.LibraryCall, kind: ir.Type) -> list[str]:
    finish = finish_of(call, kind)

    def inputs(exprs: Iterable[ir.Expr]) -> list[str]:
        return sorted(names_of(exprs) - local_names(call))

    arguments = [
        f"where={f'{call.source.file}:{call.source.line}'!a},",
        f"kind={KINDS[kind]},",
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
    nodes = (node for terms in call.terms for node in subexpressions(terms.factor))
    divides = any(isinstance(n, ir.Op) and n.name == "div" and n.type.is_real for n in nodes)
    arguments.append(f"divides={divides},")
    return ["Product(", *indented(arguments), "),"]


# Inputs for the folder's own test


@dataclass(frozen=True, slots=True)
class _Role:
    """What an integer input is for, and the values that keep subscripts within their bounds."""

    leaf: ir.Var | ir.Element
    kind: str
    span: ir.Range
    starts: str = ""


def example_lines(region: ir.Region) -> Iterator[str]:
    """Wraps EXAMPLES so that it also makes up the index arrays."""
    roles: dict[str, str] = {}
    found = [role for call in library_calls(region) for role in _call_roles(call, region)]
    for role in found + [role for each in matrix_statements(region) for role in _matrix_roles(each, region)]:
        name = role.leaf.table if isinstance(role.leaf, ir.Element) else role.leaf.name
        roles.setdefault(name, f"{name!r}: Role({role.kind!r}, {_ends(role.span)}, {role.starts!r}),")
    triangles = [text for call in library_calls(region) for text in _triangles(call)]
    triangles += _matrix_triangles([entries for s in matrix_statements(region) for entries in s.entries])
    parts = ["Inputs,", "EXAMPLES,", "{", *indented(roles.values()), "},", f"{_listed(triangles)},"]
    yield from ("EXAMPLES = Examples(", *indented(parts), ")")


def _split(expr: ir.Expr) -> tuple[ir.Expr, int]:
    """As something plus a constant."""
    match expr:
        case ir.Op("add" | "sub" as name, (rest, ir.Const(value))):
            leaf, offset = _split(rest)
            return leaf, offset + int(value if name == "add" else -value)
    return expr, 0


def _lowered(span: ir.Range, by: int) -> ir.Range:
    return ir.Range(op("sub", span.low, const(by)), op("sub", span.high, const(by)))


def _subscripts(exprs: Iterable[ir.Expr], region: ir.Region) -> list[tuple[ir.Expr, ir.Range]]:
    arrays: list[ir.Table | ir.Field] = [*region.tables, *region.fields]
    bounds = {array.name: array.bounds for array in arrays}
    return [pair for e in elements(exprs) for pair in zip(e.indices, bounds[e.table], strict=True)]


def _call_roles(call: ir.LibraryCall, region: ir.Region) -> Iterator[_Role]:
    targets = [result.target for result in call.results]
    uses = _subscripts([*expressions(call), *targets], region)
    if isinstance(call, ir.Sample):
        return _roles(uses, [call.domain], (), region)
    rows = ir.Range(*(call.rows.first, call.rows.last)[:: 1 if call.rows.step > 0 else -1])
    stored = {_split(index)[0] for target in targets for index in target.indices}
    return _roles([(t.row, rows) for t in call.terms] + uses, [t.domain for t in call.terms], stored, region)


def _matrix_roles(statement: ir.Multiply | ir.Prepare, region: ir.Region) -> Iterator[_Role]:
    uses = [(entries.row, statement.rows) for entries in statement.entries]
    if isinstance(statement, ir.Multiply):
        uses += [(entries.column or entries.row, statement.columns) for entries in statement.entries]
    uses += _subscripts((e for entries in statement.entries for e in entry_expressions(entries)), region)
    return _roles(uses, [entries.domain for entries in statement.entries], (), region)


def _roles(
    uses: list[tuple[ir.Expr, ir.Range]],
    domains: list[ir.Domain],
    stored: Collection[ir.Expr],
    region: ir.Region,
) -> Iterator[_Role]:
    """`uses` has each subscript with its bounds. Those that are `stored` into must all differ."""
    inputs = {scalar.name for scalar in region.scalars if scalar.intent is ir.Intent.IN}
    spans = {
        leaf: _lowered(span, offset) for index, span in reversed(uses) for leaf, offset in [_split(index)]
    }
    for counter in (counter for domain in domains for counter in counters(domain)):
        span = spans.get(ir.Var(counter.name, ir.Type.INT))
        (first, before), (last, after) = map(
            _split, (counter.first, counter.last)[:: 1 if counter.step > 0 else -1]
        )
        if span and isinstance(first, ir.Element) and isinstance(last, ir.Element):
            # Row i ends where row i + 1 starts, and any other array points into the row.
            if first.indices == last.indices:
                yield from (
                    _Role(first, "starts", _lowered(span, before)),
                    _Role(last, "within", span, first.table),
                )
            else:
                yield from (
                    _Role(last, "starts", _lowered(span, after + 1)),
                    _Role(first, "within", span, last.table),
                )
        elif span and (isinstance(last, ir.Element) or (isinstance(last, ir.Var) and last.name in inputs)):
            yield _Role(last, "length", _lowered(span, after))
    for leaf, span in spans.items():
        if isinstance(leaf, ir.Element):
            yield _Role(leaf, "order" if leaf in stored else "index", span)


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
                leaf, offset = _split(indirect)
                if isinstance(leaf, ir.Element) and not elements([direct]):
                    loops = tuple(replace(counter, until=None) for counter in counters(terms.domain))
                    parts = _domain(loops), _place(leaf), _function(op("sub", direct, const(offset)))
                    sign = direction if call.rows.step > 0 else -direction
                    yield f"Triangle({', '.join(parts)}, {sign}, {loops != terms.domain})"


def _matrix_triangles(every: list[ir.Entries]) -> Iterator[str]:
    """For each index array whose entries must lie on one side of the diagonal, or one of them on it."""
    found: dict[str, tuple[str, dict[str, int]]] = {}
    for entries in every:
        wanted = [clause for clause in entries.domain if isinstance(clause, ir.Op) and clause.name == "eq"]
        tests = [*(wanted if entries.column is None else ()), *(test for test, _ in entries.checks)]
        for test in (test for test in tests if isinstance(test, ir.Op) and test.name in _SIDES):
            for (indirect, direct), turn in ((test.args, 1), (test.args[::-1], -1)):
                leaf, offset = _split(indirect)
                if isinstance(leaf, ir.Element) and leaf.type is ir.Type.INT and not elements([direct]):
                    loops = tuple(replace(counter, until=None) for counter in counters(entries.domain))
                    parts = _domain(loops), _place(leaf), _function(op("sub", direct, const(offset)))
                    found.setdefault(leaf.table, (", ".join(parts), {}))[1][test.name] = (
                        turn * _SIDES[test.name]
                    )
    for text, sides in found.values():
        yield f"Triangle({text}, {next(filter(None, sides.values()), -1)}, {'eq' in sides})"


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


# Matrices among fields


def matrix_lines(statement: ir.Multiply | ir.Prepare) -> list[str]:
    """An item of a dictionary, whose value is a `matrix_support.Matrix`."""
    columns, order = (statement.columns, statement.order) if isinstance(statement, ir.Multiply) else (None, 0)
    where = f"{statement.source.file}:{statement.source.line}"
    lines = [f"{where!a},", f"{_ends(statement.rows)},", f"{columns and _ends(columns)},", f"{order},", "["]
    for entries in statement.entries:
        checks = _listed(f"({_function(condition)}, {reason!a})" for condition, reason in entries.checks)
        column = entries.column and _function(entries.column)
        parts = _domain(entries.domain), _function(entries.row), column, _function(entries.value), checks
        lines += indented(["Entries(", *indented(f"{part}," for part in parts), "),"])
    return [f"{matrix_name(statement)!r}: Matrix(", *indented([*lines, "],"]), "),"]


def _ends(span: ir.Range) -> str:
    return f"lambda s: ({_CODE.exprs((span.low, span.high))})"
