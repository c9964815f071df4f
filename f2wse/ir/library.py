"""Questions about library calls that the evaluator, the verifier and the backend share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from f2wse.ir.nodes import (
    Const,
    Counter,
    Domain,
    Element,
    Expr,
    LibraryCall,
    Op,
    Product,
    Region,
    Sample,
    Type,
    Var,
)
from f2wse.ir.operators import number, op
from f2wse.ir.walk import expressions, names_in, subexpressions


def library_calls(region: Region) -> tuple[LibraryCall, ...]:
    return tuple(statement for statement in region.body if isinstance(statement, Product | Sample))


def kernel_type(region: Region) -> Type:
    """In which all the calls of a library region compute: the widest that any of them uses."""
    nodes = (node for call in library_calls(region) for e in expressions(call) for node in subexpressions(e))
    return Type.DOUBLE if any(node.type is Type.DOUBLE for node in nodes) else Type.REAL


def with_sizes(region: Region, sizes: Mapping[str, int]) -> Region:
    return replace(region, sizes=tuple(replace(size, value=int(sizes[size.name])) for size in region.sizes))


def counters(domain: Iterable[Counter | Expr | None]) -> list[Counter]:
    return [clause for clause in domain if isinstance(clause, Counter)]


def domain_expressions(domain: Iterable[Counter | Expr | None]) -> Iterator[Expr]:
    for clause in domain:
        parts = (clause.first, clause.last, clause.until) if isinstance(clause, Counter) else (clause,)
        yield from filter(None, parts)


def elements(exprs: Iterable[Expr]) -> list[Element]:
    return [node for expr in exprs for node in subexpressions(expr) if isinstance(node, Element)]


def names_of(exprs: Iterable[Expr]) -> set[str]:
    return set().union(*map(names_in, exprs))


def cells_of(call: LibraryCall) -> Domain:
    """The points at which results are stored."""
    return call.domain if isinstance(call, Sample) else tuple(counters((call.rows, call.batch)))


def local_names(call: LibraryCall) -> set[str]:
    """The scalars to which the call itself gives values."""
    if isinstance(call, Sample):
        return {call.total, *(counter.name for counter in counters((*call.domain, call.inner)))}
    domains = [cells_of(call), *(terms.domain for terms in call.terms), *(pick.domain for pick in call.picks)]
    return {call.total, *(p.scalar for p in call.picks), *(c.name for d in domains for c in counters(d))}


def pattern_expressions(call: LibraryCall) -> list[Expr]:
    """Those that decide which elements meet, whatever their values are."""
    found = [
        *domain_expressions(cells_of(call)),
        *(i for result in call.results for i in result.target.indices),
    ]
    if isinstance(call, Sample):
        return [*found, *domain_expressions([call.inner]), *call.left.indices, *call.right.indices]
    for terms in call.terms:
        found += [*domain_expressions(terms.domain), terms.row, *terms.operand.indices]
    for pick in call.picks:
        found += [*domain_expressions(pick.domain), pick.row]
    return found


def host_expressions(call: LibraryCall) -> list[Expr]:
    """All that the host script must evaluate before a launch, but for the operands of the terms."""
    found = [*pattern_expressions(call), *(result.value for result in call.results)]
    if isinstance(call, Product):
        found += [*(terms.factor for terms in call.terms), *(pick.value for pick in call.picks)]
    return found


def is_dense(call: LibraryCall) -> bool:
    """Whether the loops alone show that every row meets every column."""
    if isinstance(call, Sample) or call.solve or len(call.terms) > 1:
        return False
    (terms,) = call.terms
    loops = counters(terms.domain)
    bounds = list(domain_expressions(loops))
    if len(loops) < len(terms.domain) or any(loop.until for loop in loops):
        return False
    names = {loop.name for loop in loops}
    if elements([*bounds, terms.row, *terms.operand.indices]) or names_of(bounds) & names:
        return False
    own = [loop for loop in loops if loop.name in names_in(terms.row)]
    if len(own) != 1 or own[0].name in names_in(terms.operand):
        return False
    # Rows that the terms pass over must not meet an infinite operand, so the two ranges have to agree.
    (loop,), rows = own, call.rows
    same = terms.row == Var(loop.name, Type.INT) and replace(loop, name=rows.name) == rows
    return same and len(loops) == 2


@dataclass(frozen=True, slots=True)
class Finish:
    """A call's results as formulas of `total`, `each_N` and `all_N`. All are reals of the kernels' type.

    The host script looks up `each[N]` for every cell and `alike[N]` once. It does integer arithmetic,
    which is on indices; the real arithmetic is left in `values`, for the device.
    """

    values: tuple[Expr, ...]
    each: tuple[Expr, ...]
    alike: tuple[Expr, ...]


TOTAL = "total"


def _as_real(expr: Expr, kind: Type) -> Expr:
    return expr if expr.type is kind else op("real" if kind is Type.REAL else "double", expr)


def finish_of(call: LibraryCall, kind: Type) -> Finish:
    varying = local_names(call)
    groups: dict[str, dict[Expr, Var]] = {"each": {}, "all": {}}

    def supplied(expr: Expr) -> Var:
        group, expr = "each" if names_in(expr) & varying else "all", _as_real(expr, kind)
        return groups[group].setdefault(expr, Var(f"{group}_{len(groups[group])}", kind))

    def split(expr: Expr) -> Expr:
        # The host script must see every f64, since pairs hold neither its range nor all its digits.
        if isinstance(expr, Const) and (expr.type is not Type.DOUBLE or not expr.value):
            return expr
        if isinstance(expr, Var) and expr.name == call.total:
            return _as_real(Var(TOTAL, kind), expr.type)
        on_reals = isinstance(expr, Op) and any(arg.type.is_real for arg in expr.args)
        if isinstance(expr, Op) and (on_reals or call.total in names_in(expr)):
            return op(expr.name, *map(split, expr.args))
        if expr.type is Type.BOOL:
            return op("ne", supplied(op("select", expr, number(1, kind), number(0, kind))), number(0, kind))
        return op("int", supplied(expr)) if expr.type is Type.INT else _as_real(supplied(expr), expr.type)

    values = tuple(_as_real(split(result.value), kind) for result in call.results)
    return Finish(values, tuple(groups["each"]), tuple(groups["all"]))
