"""Library calls as Python text: instances of the classes in `library_support`."""

from collections.abc import Iterable, Iterator

from f2wse.ir import nodes as ir
from f2wse.ir.library import (
    finish_of,
    host_expressions,
    local_names,
    names_of,
    pattern_expressions,
)
from f2wse.ir.numpy_code import NumpyCode, indented, variable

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
    yield "EXAMPLES = Examples(EXAMPLES)"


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
