"""How large a library call can be, judged from the sizes alone. The pattern is not known until it runs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from f2wse.codes import Code
from f2wse.ir.library import (
    Finish,
    counters,
    domain_expressions,
    elements,
    finish_of,
    is_dense,
    kernel_type,
    library_calls,
    names_of,
)
from f2wse.ir.matrices import entry_expressions
from f2wse.ir.nodes import (
    Const,
    Counter,
    Domain,
    Element,
    Expr,
    Field,
    LibraryCall,
    Multiply,
    Op,
    Product,
    Region,
    Sample,
    Table,
    Type,
    Var,
)
from f2wse.ir.operators import const
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import names_in, rewrite

Kind = Literal["sparse", "dense", "solve", "sample"]


@dataclass(frozen=True, slots=True)
class Demand:
    """Columns and entries are upper bounds, unless the matrix is dense; so are a sample's rows."""

    call: LibraryCall
    kind: Kind
    rows: int
    columns: int
    entries: int
    vectors: int  # of a sample, the length of its dot products
    follows: bool  # it may take the results of the call before it straight from the wafer
    finish: Finish
    type: Type  # in which it computes


def demands(region: Region, sizes: Mapping[str, int]) -> tuple[Demand, ...]:
    survey = _Survey(region, sizes)
    found: list[Demand] = []
    for call in library_calls(region):
        before = found[-1] if found else None
        found.append(survey.sample(call) if isinstance(call, Sample) else survey.product(call, before))
    return tuple(found)


def most_entries(region: Region, sizes: Mapping[str, int], statement: Multiply) -> int:
    survey = _Survey(region, sizes)
    full = math.prod(
        survey.sized(Counter("", span.low, span.high)) for span in (statement.rows, statement.columns)
    )
    return sum(survey.points(each.domain, entry_expressions(each)) or full for each in statement.entries)


class _Survey:
    def __init__(self, region: Region, sizes: Mapping[str, int]) -> None:
        self.region = region
        self.type = kernel_type(region)
        self.sizes = {size.name: int(sizes[size.name]) for size in region.sizes}
        arrays: list[Table | Field] = [*(t for t in region.tables if t.window is None), *region.fields]
        self.extents = {
            array.name: [self.sized(Counter(array.name, span.low, span.high)) for span in array.bounds]
            for array in arrays
        }

    def product(self, call: Product, before: Demand | None) -> Demand:
        rows, vectors = self.sized(call.rows), self.sized(call.batch) if call.batch else 1
        columns = max(self.distinct(terms.operand, terms.domain, call.batch) for terms in call.terms)
        counts = (self.points(t.domain, [t.row, t.factor, *t.operand.indices]) for t in call.terms)
        entries = min(rows * columns, sum(count or rows * columns for count in counts))
        kind: Kind = "solve" if call.solve else "dense" if is_dense(call) else "sparse"
        follows = bool(
            before
            and "solve" not in (before.kind, kind)
            and before.vectors == vectors
            and before.call.results[0].target.table == call.terms[0].operand.table
        )
        return Demand(
            call, kind, rows, columns, entries, vectors, follows, finish_of(call, self.type), self.type
        )

    def sample(self, call: Sample) -> Demand:
        rows, columns = (self.distinct(side, call.domain, call.inner) for side in (call.left, call.right))
        used = [*call.left.indices, *call.right.indices, *(result.target for result in call.results)]
        entries = self.points(call.domain, used) or rows * columns
        return Demand(
            call,
            "sample",
            rows,
            columns,
            entries,
            self.sized(call.inner),
            False,
            finish_of(call, self.type),
            self.type,
        )

    def trips(self, counter: Counter) -> int | None:
        """None unless the sizes fix it. An empty loop counts as one trip, since no array may be empty."""
        first, last = (
            rewrite(
                end, lambda e: const(self.sizes[e.name]) if isinstance(e, Var) and e.name in self.sizes else e
            )
            for end in (counter.first, counter.last)
        )
        if not isinstance(first, Const) or not isinstance(last, Const):
            return None
        return max(1, (int(last.value) - int(first.value) + counter.step) // counter.step)

    def sized(self, counter: Counter) -> int:
        count = self.trips(counter)
        if count is None:
            reason = "a loop or array bound cannot be computed from these sizes"
            raise Refusal(Code.BAD_SIZE, reason, self.region.source)
        return count

    def reach(self, element: Element, names: set[str]) -> int:
        """How many elements of its table these counters can choose among."""
        pairs = zip(element.indices, self.extents[element.table], strict=True)
        return math.prod(extent for index, extent in pairs if names_in(index) & names)

    def distinct(self, operand: Element, domain: Domain, along: Counter | None) -> int:
        """At most this many different vectors are read."""
        loops = [loop for loop in counters(domain) if loop.name in names_in(operand)]
        names = {loop.name for loop in loops}
        most = self.reach(operand, names)
        if along and any(names_in(i) & names and along.name in names_in(i) for i in operand.indices):
            most = math.ceil(most / self.sized(along))  # vectors one after the other in a flat array
        return min(most, math.prod(self.trips(loop) or most for loop in loops))

    def points(self, domain: Domain, used: Iterable[Expr]) -> int | None:
        """Where data set a loop's length, the arrays that its counter runs through set a limit."""
        loops = counters(domain)
        fixed = {loop.name: count for loop in loops if (count := self.trips(loop))}
        free = [loop for loop in loops if loop.name not in fixed]
        if not free:
            return math.prod(fixed.values())
        outer = names_of(domain_expressions(free))
        limits = []
        for element in elements([*used, *domain_expressions(domain)]):
            direct = {name for index in element.indices for name in _direct_names(index)}
            if free[-1].name in direct:
                repeats = math.prod(count for name, count in fixed.items() if name not in direct | outer)
                limits.append(self.reach(element, {loop.name for loop in loops}) * repeats)
        return min(limits, default=None)


def _direct_names(index: Expr) -> Iterator[str]:
    """Those that do not go through an index array."""
    if isinstance(index, Var):
        yield index.name
    elif isinstance(index, Op):
        for arg in index.args:
            yield from _direct_names(arg)
