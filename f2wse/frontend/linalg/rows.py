"""Takes the sums out of a loop over the rows or columns of a matrix. What is left is an ordinary loop.

    do i = 1, n                                   do i = 1, n
      s = 0                                         product(i) = A*p(i)
      do k = first(i), first(i + 1) - 1    ->     do i = 1, n
        s = s + a(k)*p(column(k))                   s = 0
      pq = pq + p(i)*s                              s = s + product(i)
                                                    pq = pq + p(i)*s

If the loop stores the vector that its sums read, it is a *solve*. A copy of the loop that stores nothing
else then runs after each level of the matrix, and the loop itself once all the sums are complete.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from f2wse.fortran.operations import apply, both, constant, convert, integer, negation
from f2wse.fortran.tree import LOGICAL, Expr, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.linalg.entries import (
    POSITION,
    Split,
    at_position,
    is_finite,
    is_known,
    is_matrix,
    may_meet,
    no_product,
    split,
    varying_places,
)
from f2wse.frontend.linalg.sums import increments, renamed
from f2wse.frontend.linalg.updates import Update, updates_of
from f2wse.frontend.linalg.vectors import Span, Vectors, hull
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, minus, plus
from f2wse.loopir.matrices import Entries, Matrix, Unsolved, domain_expressions
from f2wse.loopir.nodes import Block, Branch, Index, Load, Loop, Storage, Store, indices, load, loads


@dataclass(frozen=True, slots=True)
class _Sum:
    """Terms with one operand, which go to the row's own element or are scattered over a vector."""

    entries: tuple[Entries, ...]
    operand: Expr  # a formula of `POSITION`
    vector: Storage  # the totals, which the loop reads, or else the operand, if the loop fills that
    target: Load | None = None  # of scattered terms, as a formula of `POSITION`

    def checked(self, relation: str, reason: str) -> tuple[Entries, ...]:
        """Each entry's row must stand in this relation to its column."""
        return tuple(
            replace(e, checks=(*e.checks, (apply(relation, e.row, e.column or e.row), reason)))
            for e in self.entries
        )


def scattered(
    adds: Sequence[Update], shared: tuple[Index, Expr] | None = None
) -> Iterator[tuple[Load, Split]]:
    """Each term with the element that it goes to, as a formula of `POSITION`."""
    for add in adds:
        row = next(varying_places(add.target, add.indices), None)
        target = row and at_position(add.target, row, add.indices)
        if not row or not isinstance(target, Load):
            raise no_product(add)
        is_shared = shared and not any(varying_places(add.value, set(add.indices) - {shared[0]}))
        yield target, split(add, row, shared if is_shared and not is_known(add.indices, add.value) else None)


def scatter(vectors: Vectors, target: Load, entries: tuple[Entries, ...], operand: Storage) -> Block:
    rows = vectors.span(target, [(e.row, e.domain) for e in entries])
    total, product = vectors.product(Matrix(operand.type, entries, operand.bounds[0]), operand, rows)
    return product, vectors.fill(target, apply("add", target, load(total, POSITION)), rows)


def columns_of(vectors: Vectors, operand: Expr, entries: Sequence[Entries], rows: Span) -> Span:
    if POSITION not in indices(operand) and all(e.column == e.row for e in entries):
        return rows
    return vectors.span(operand, [(e.column or e.row, e.domain) for e in entries])


class Rows:
    def __init__(
        self,
        loop: Loop,
        vectors: Vectors,
        after: Mapping[Index, Collection[Storage]],
        assumptions: Assumptions,
    ) -> None:
        """`after` has the scalars that are needed after each loop."""
        self.loop, self.vectors, self.after, self.assumptions = loop, vectors, after, assumptions
        self.step = constant(loop.step) or 0
        self.written = loopir.written([loop])
        self.counters = {s.index for s in loopir.walk([loop]) if isinstance(s, Loop)}
        # Row i lies where the loop stores its results, so that they need not be shifted.
        places = (p for s in self.stores([loop]) for p in varying_places(s.target, [loop.index]))
        shifts = (minus(place, loop.index) for place in places)
        shift = next((shift for shift in shifts if is_known((), shift)), integer(0))
        self.row = plus(loop.index, shift)
        low, high = (loop.first, loop.last)[:: self.step or 1]
        self.rows = plus(low, shift), plus(high, shift)
        self.before: list[loopir.Statement] = []
        self.sums: list[_Sum] = []

    @staticmethod
    def stores(block: Sequence[loopir.Statement]) -> list[Store]:
        return [s for s in loopir.walk(block) if isinstance(s, Store)]

    def rewritten(self) -> Block:
        """Raises Declined."""
        body = self.without_sums(self.loop.body, (), {}, is_certain=True)
        if not any(is_matrix(entries) for each in self.sums for entries in each.entries):
            raise no_product()
        # An operand is zero in an iteration that does not come to its terms.
        zeros = (
            Store(self.loop.origin, load(s.vector, self.row), convert(integer(0), s.vector.type))
            for s in self.sums
            if s.target and not any(isinstance(x, Store) and x.target.storage is s.vector for x in body)
        )
        rest = replace(
            self.loop, body=(*(z for z in zeros if z.target.storage in loopir.written(body)), *body)
        )
        solves = [each for each in self.sums if self.is_solve(each, rest)]
        if solves[1:]:
            raise no_product()
        early = [s for each in self.sums if each not in solves and not each.target for s in self.gather(each)]
        late: list[loopir.Statement] = []
        for each in (each for each in self.sums if each not in solves and each.target):
            early += self.operand_first(each, rest)
            late += scatter(
                self.vectors, each.target or load(each.vector), self.late(each, rest), each.vector
            )
        middle = [
            s for each in solves for s in (self.by_columns if each.target else self.by_rows)(each, rest)
        ]
        return (*self.before, *early, *middle, rest, *late)

    # Finding the sums

    def without_sums(
        self, block: Block, tests: tuple[Expr, ...], known: dict[Storage, Expr], is_certain: bool
    ) -> Block:
        """`tests` are the known conditions around the block, and it `is_certain` if there are no others."""

        def resolved(expr: Expr) -> Expr:
            return loopir.rewrite(expr, lambda e: known.get(e.storage, e) if isinstance(e, Load) else e)

        result: list[loopir.Statement] = []
        for statement in block:
            if isinstance(statement, Loop):
                result += self.inner(statement, tests, known, is_certain)
            elif isinstance(statement, Branch):
                condition = resolved(statement.condition)
                is_plain = is_known([self.loop.index], condition)
                arms = (
                    self.without_sums(arm, tests + (test,) * is_plain, dict(known), is_certain and is_plain)
                    for arm, test in zip(
                        loopir.blocks(statement), (condition, negation(condition)), strict=True
                    )
                )
                result.append(loopir.with_blocks(statement, list(arms)))
            elif isinstance(statement, Store):
                result.append(statement)
            else:
                raise no_product()
            value = resolved(statement.value) if isinstance(statement, Store) else None
            for storage in loopir.written([statement]):
                known.pop(storage, None)
            if isinstance(statement, Store) and not statement.target.subscripts and value:
                known.update({statement.target.storage: value} if is_known([self.loop.index], value) else {})
        return tuple(result)

    def inner(
        self, loop: Loop, tests: tuple[Expr, ...], known: Mapping[Storage, Expr], is_certain: bool
    ) -> Iterator[Store]:
        """What takes the place of an inner loop."""
        origin, written = loop.origin, loopir.written([loop])
        results = [s for s in loopir.used([loop]) if s in written and s in self.after[loop.index]]
        summed = {s.target.storage for s in self.stores([loop]) if increments(s.target, s.value)}
        starts = {**known, **{s: convert(integer(0), s.type) for s in results if s in summed}}
        body: Block = (*(Store(origin, load(s), value) for s, value in starts.items()), loop)
        # Something must read each result, or it would seem to gather over the rows too.
        sinks = {Storage(s.name, s.type, (self.rows,)): s for s in results}
        body += tuple(Store(origin, load(sink, self.row), load(s)) for sink, s in sinks.items())
        for test in reversed(tests):
            body = (Branch(origin, test, body, ()),)
        nest = replace(self.loop, counter=None, body=body)
        found = updates_of((nest,), (), self.assumptions, has_steady_scalars=True)
        own: dict[Load, list[Update]] = defaultdict(list)
        others = []
        for update in (u for u in found.updates if u.target.storage not in sinks):
            if update.kind == "set" and update.is_start:
                continue
            scalar = found.expanded.get(update.target.storage)
            reads = {access.storage for access in loads(update.value)}
            if update.kind == "set" or (scalar and scalar not in results) or reads & found.expanded.keys():
                raise no_product(update)
            if scalar or not indices(update.target) & self.counters - {self.loop.index}:
                own[load(scalar) if scalar else update.target].append(update)
            else:
                others.append(update)
        if set(results) - {target.storage for target in own}:
            raise no_product()
        for target, updates in own.items():
            yield from self.for_row(target, updates, origin, tests)
        yield from self.for_others(others, [*own, *(update.target for update in others)], origin, is_certain)

    def for_row(
        self, target: Load, updates: Sequence[Update], origin: loopir.Origin, tests: tuple[Expr, ...]
    ) -> Iterator[Store]:
        if updates[0].kind == "pick":
            picks = [Entries(update.domain, self.row, None, update.value) for update in updates]
            are_known = (is_known(u.indices, u.value, *domain_expressions(u.domain)) for u in updates)
            if not all(are_known) or not target.type.is_number:
                raise no_product(updates[0])
            if tests:  # the rows that they rule out need some value too
                others = picks[0].domain[0], negation(both(*tests))
                picks.append(Entries(others, self.row, None, convert(integer(0), target.type)))
            vector, fill = self.vectors.prepared(target.storage.name, picks, self.rows)
            self.before.append(fill)
            yield Store(origin, target, load(vector, self.row))
            return
        by_operand: dict[Expr, list[Entries]] = defaultdict(list)
        for term in (split(update, self.row) for update in updates):
            by_operand[term.operand].append(term.entries)
        for operand, entries in by_operand.items():
            total = self.vectors.new("product", operand.type, self.rows)
            self.sums.append(_Sum(tuple(entries), operand, total))
            added = convert(apply("add", target, load(total, self.row)), target.type)
            yield Store(origin, target, added)

    def for_others(
        self, adds: Sequence[Update], targets: Sequence[Load], origin: loopir.Origin, is_certain: bool
    ) -> Iterator[Store]:
        """An operand that is the same for all the terms of an iteration is noted where they stood."""
        groups: dict[tuple[Load, Expr], list[Entries]] = defaultdict(list)
        for target, term in scattered(adds, (self.loop.index, self.row)):
            groups[target, term.operand].append(term.entries)
        for (target, operand), entries in groups.items():
            if POSITION in indices(operand) or is_known((), operand):
                if not is_certain:
                    raise no_product()
                rows = self.vectors.span(target, [(e.row, e.domain) for e in entries])
                vector = self.vectors.new(
                    "operand", operand.type, columns_of(self.vectors, operand, entries, rows)
                )
                self.sums.append(_Sum(tuple(entries), operand, vector, target))
                continue
            own = (t for t in targets if not indices(t) & self.counters - {self.loop.index})
            if any(may_meet(t, access, self.counters) for t in own for access in loads(operand)):
                raise no_product()
            if not is_certain:
                reason = "an entry that the loop may pass over is not finite"
                entries = [replace(e, checks=(*e.checks, (is_finite(e.value), reason))) for e in entries]
            vector = self.vectors.new("operand", operand.type, self.rows)
            self.sums.append(_Sum(tuple(entries), load(vector, POSITION), vector, target))
            yield Store(origin, load(vector, self.row), operand)

    # What may run before the loop, and what after it

    def meeting(self, expr: Expr, accesses: Sequence[Load]) -> list[Load]:
        moving = {*self.counters, POSITION}
        return [a for a in accesses if any(may_meet(a, own, moving) for own in loads(expr))]

    def is_solve(self, each: _Sum, rest: Loop) -> bool:
        scatters = [other.target for other in self.sums if other.target]
        stores = self.stores([rest])
        if each.vector not in {access.storage for access in loads(each.operand)}:
            scalars = {access.storage for access in loads(each.operand) if not access.subscripts}
            if scalars & self.written or self.meeting(each.operand, scatters):
                raise no_product()
        if not each.target:
            early = [s.target for s in stores if self.loop.index not in s.deferred]
            return bool(self.meeting(each.operand, early))
        return not self.only_adds(each.target, rest) and not self.starts_afresh(each.target, rest)

    def only_adds(self, target: Load, rest: Loop) -> bool:
        stores = [s for s in self.stores([rest]) if self.meeting(target, [s.target])]
        accesses = self.meeting(target, loopir.all_accesses((rest,)))
        return len(accesses) == 2 * len(stores) and all(increments(s.target, s.value) for s in stores)

    def starts_afresh(self, target: Load, rest: Loop) -> bool:
        """Whether each iteration sets its own element before it reads that."""
        first = next(s for s in rest.body if self.meeting(target, loopir.all_accesses((s,))))
        return isinstance(first, Store) and not self.meeting(target, loopir.reads(first))

    def own_element(self, formula: Expr, rest: Loop) -> None:
        """The loop must touch the formula's arrays only at its own row."""
        own = loads(renamed(formula, {POSITION: self.row}))
        changing = [access for access in loopir.all_accesses((rest,)) if access.storage in self.written]
        if any(renamed(access, {}) not in own for access in self.meeting(formula, changing)):
            raise no_product()

    def late(self, each: _Sum, rest: Loop) -> tuple[Entries, ...]:
        """The entries of a sum whose terms are added after the loop."""
        assert each.target
        if self.only_adds(each.target, rest):
            return each.entries
        self.own_element(each.target, rest)
        reason = "a term goes to an element that the loop has yet to set"
        relation = "lt" if self.step > 0 else "gt"
        return tuple(
            replace(e, checks=(*e.checks, (apply(relation, e.row, self.row), reason))) for e in each.entries
        )

    def operand_first(self, each: _Sum, rest: Loop) -> Block:
        if each.vector in loopir.written([rest]):
            return ()
        if self.meeting(each.operand, [s.target for s in self.stores([rest])]):
            raise no_product()
        return (self.vectors.fill(load(each.vector, POSITION), each.operand, each.vector.bounds[0]),)

    def gather(self, each: _Sum) -> Block:
        columns = columns_of(self.vectors, each.operand, each.entries, self.rows)
        operand, fill = self.vectors.filled("operand", each.operand, columns)
        return fill, self.multiply(Matrix(operand.type, each.entries, columns), operand, each.vector)

    def multiply(self, matrix: Matrix, operand: Storage, total: Storage) -> Loop:
        product = Operation("mul", (matrix, load(operand, POSITION)), matrix.type)
        return self.vectors.fill(load(total, POSITION), product, total.bounds[0])

    # Solves

    def by_rows(self, each: _Sum, rest: Loop) -> Block:
        """Columns that are not yet solved give their old values, as in Gauss-Seidel."""
        self.own_element(each.operand, rest)
        entries, stores = each.entries, self.stores([rest])
        adding = next(n for n, store in enumerate(stores) if each.vector in loopir.used([store]))
        if self.meeting(each.operand, [store.target for store in stores[: adding + 1]]):
            entries = each.checked("ne", "a term needs the unfinished result of its own row")
        columns = hull([columns_of(self.vectors, each.operand, entries, self.rows), self.rows])
        work, fill = self.vectors.filled("solved", each.operand, columns)
        matrix = Matrix(work.type, entries, columns, self.step, Unsolved(LOGICAL, self.loop.index.number))
        result = Store(rest.origin, load(work, self.row), renamed(each.operand, {POSITION: self.row}))
        solved = self.slice(replace(rest, body=(*rest.body, result)), work)
        first = self.multiply(matrix, work, each.vector)
        return fill, first, self.vectors.later_levels(matrix, work, each.vector, solved)

    def by_columns(self, each: _Sum, rest: Loop) -> Block:
        assert each.target
        work, others = each.vector, [s.target for s in self.sums if s.target and s is not each]
        if work not in loopir.written([rest]) or self.meeting(each.target, others):
            raise no_product()
        self.own_element(each.target, rest)
        entries = each.checked("gt" if self.step > 0 else "lt", "the matrix is not triangular")
        rows = hull([self.vectors.span(each.target, [(e.row, e.domain) for e in entries]), self.rows])
        matrix = Matrix(work.type, entries, self.rows, self.step, Unsolved(LOGICAL, self.loop.index.number))
        total = self.vectors.new("product", work.type, rows)
        complete = convert(apply("add", each.target, load(total, POSITION)), each.target.type)
        element, value = (renamed(expr, {POSITION: self.row}) for expr in (each.target, complete))
        assert isinstance(element, Load)
        solved = self.slice(replace(rest, body=(Store(rest.origin, element, value), *rest.body)), work)
        return (
            self.vectors.fill(load(work, POSITION), convert(integer(0), work.type), self.rows),
            self.multiply(matrix, work, total),
            self.vectors.later_levels(matrix, work, total, solved),
            self.vectors.fill(each.target, complete, rows),
        )

    def slice(self, loop: Loop, work: Storage) -> Loop:
        """A copy that stores only in `work`. All else that the loop stores goes to scalars of its own."""
        index = loopir.new_index(loop.index.name, (loop.index.key, "solved"))
        body = loopir.rewrite_block(loop.body, lambda node: index if node == loop.index else node)
        body = loopir.rewrite_block(body, lambda node: renamed(node, {}) if isinstance(node, Load) else node)
        targets = list(dict.fromkeys(s.target for s in self.stores(body) if s.target.storage is not work))
        for access in loopir.all_accesses(body):
            if any(access != target and may_meet(access, target, [index]) for target in targets):
                raise no_product()
        if any(t.subscripts and all(affine(s).terms.get(index) != 1 for s in t.subscripts) for t in targets):
            raise no_product()
        copies: dict[Expr, Load] = {t: load(Storage(t.storage.name, t.type)) for t in targets}
        starts = (Store(loop.origin, copies[t], t) for t in targets if t.subscripts)
        body = _plain(loopir.rewrite_block(body, lambda node: copies.get(node, node)))
        live = Liveness((*starts, *body), (), with_host=False)
        if live.at_start & {copy.storage for copy in copies.values()}:
            raise no_product()
        return replace(loop, index=index, counter=None, body=live.block)


def _plain(block: Block) -> Block:
    return tuple(
        replace(s, deferred=()) if isinstance(s, Store) else loopir.map_blocks(s, _plain) for s in block
    )
