"""The rules of library regions, for the verifier, which has checked names and types of expressions."""

from collections.abc import Iterable, Iterator

from f2wse.ir import nodes as ir
from f2wse.ir.library import cells_of, counters, domain_expressions, library_calls, local_names, names_of
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.walk import names_in, statements

_ORDER: dict[type, int] = {ir.Check: 0, ir.Product: 1, ir.Sample: 1, ir.Assign: 2}


def broken_rules(region: ir.Region) -> Iterator[tuple[str, ir.Source]]:
    everywhere = [s for s in statements(region.body) if isinstance(s, ir.Product | ir.Sample)]
    if not everywhere:
        return
    places = [_ORDER.get(type(statement), -1) for statement in region.body]
    if -1 in places or places != sorted(places):
        yield "a library region holds checks, then library calls, then assignments", region.source
    if region.fields or any(table.window is not None for table in region.tables):
        yield "a library region has no fields and no series", region.source
    if len(everywhere) > 1 and any(isinstance(call, ir.Sample) for call in everywhere):
        yield "a sample is the only library call of its region", region.source
    for call in library_calls(region):
        yield from ((reason, call.source) for reason in _Rules(region, call).broken())


class _Rules:
    def __init__(self, region: ir.Region, call: ir.LibraryCall) -> None:
        self.call = call
        self.sizes = {size.name for size in region.sizes}
        self.locals = {scalar.name: scalar.type for scalar in region.scalars if scalar.intent is Intent.LOCAL}

    def broken(self) -> Iterator[str]:
        call = self.call
        for name in sorted(local_names(call) - self.locals.keys()):
            yield f"{name} is not a local scalar"
        if not self.locals.get(call.total, Type.INT).is_real:
            yield f"the total {call.total} is not real"
        yield from self.product(call) if isinstance(call, ir.Product) else self.sample(call)
        tables = [result.target.table for result in call.results]
        if not tables or len(set(tables)) < len(tables):
            yield "a library call stores one or more results, each to a table of its own"
        picked = [pick.scalar for pick in call.picks] if isinstance(call, ir.Product) else []
        for result in call.results:
            yield from self.real(result.target)
            yield from self.typed(result.target.type, result.value)
            yield from self.scoped([result.target], cells_of(call))
            yield from self.scoped([result.value], cells_of(call), call.total, *picked)

    def product(self, call: ir.Product) -> Iterator[str]:
        for counter in counters((call.rows, call.batch)):
            yield from self.sized(counter)
        if len({terms.operand.table for terms in call.terms}) != 1:
            yield "a product has terms, and their operands are of one table"
        elif call.solve and call.results and call.results[0].target.table != call.terms[0].operand.table:
            yield "the first result of a solve is what its terms read"
        for terms in call.terms:
            yield from self.domain(terms.domain)
            yield from self.typed(Type.INT, terms.row)
            yield from self.real(terms.factor)
            yield from self.scoped([terms.row, terms.factor], terms.domain)
            yield from self.operand(terms.operand, terms.domain, call.batch)
        for pick in call.picks:
            yield from self.domain(pick.domain)
            yield from self.typed(Type.INT, pick.row)
            yield from self.typed(self.locals.get(pick.scalar), pick.value)
            yield from self.scoped([pick.row, pick.value], pick.domain)

    def sample(self, call: ir.Sample) -> Iterator[str]:
        yield from self.domain(call.domain)
        yield from self.sized(call.inner)
        for operand in (call.left, call.right):
            yield from self.operand(operand, call.domain, call.inner)

    def domain(self, domain: ir.Domain) -> Iterator[str]:
        names = [counter.name for counter in counters(domain)]
        if not names or len(set(names)) < len(names):
            yield "a domain has one or more counters, all different"
        for position, clause in enumerate(domain):
            if not isinstance(clause, ir.Counter):
                yield from self.typed(Type.BOOL, clause)
                yield from self.scoped([clause], domain[:position])
                continue
            if not clause.step or self.locals.get(clause.name) is not Type.INT:
                yield f"the counter {clause.name} is not an integer that moves"
            yield from self.typed(Type.INT, clause.first, clause.last)
            yield from self.scoped([clause.first, clause.last], domain[:position])
            if clause.until:
                yield from self.typed(Type.BOOL, clause.until)
                yield from self.scoped([clause.until], domain[: position + 1])

    def sized(self, counter: ir.Counter) -> Iterator[str]:
        yield from self.domain((counter,))
        if counter.until or not names_of(domain_expressions([counter])) <= self.sizes:
            yield f"the sizes do not fix the range of {counter.name}"

    def operand(self, operand: ir.Element, domain: ir.Domain, along: ir.Counter | None) -> Iterator[str]:
        yield from self.real(operand)
        yield from self.scoped([operand], (*domain, *counters([along])))
        others = {counter.name for counter in counters(domain)}
        if along and along.name in others:
            yield f"{along.name} counts twice"
        for summand in (part for index in operand.indices for part in _summands(index)):
            if along and along.name in names_in(summand) and names_in(summand) & others:
                yield f"an index of {operand.table} mixes {along.name} with another counter"

    def typed(self, kind: Type | None, *exprs: ir.Expr) -> Iterator[str]:
        yield from (f"found {expr.type} where {kind} is needed" for expr in exprs if expr.type is not kind)

    def real(self, expr: ir.Expr) -> Iterator[str]:
        yield from () if expr.type.is_real else self.typed(Type.REAL, expr)

    def scoped(self, exprs: Iterable[ir.Expr], domain: ir.Domain, *others: str) -> Iterator[str]:
        known = {*others, *(counter.name for counter in counters(domain))}
        for name in sorted((names_of(exprs) & self.locals.keys()) - known):
            yield f"{name} has no value where it is used"


def _summands(index: ir.Expr) -> Iterator[ir.Expr]:
    if isinstance(index, ir.Op) and index.name in ("add", "sub", "neg"):
        for arg in index.args:
            yield from _summands(arg)
    else:
        yield index
