"""The stage `products`: products and solves with a fixed matrix join the time loop around them.

    do k = 1, entries                                   do i = 1, n
      y(row(k)) = y(row(k)) + a(k)*x(column(k))    ->     product(i) = A*x(i)
                                                        do i = 1, n
                                                          y(i) = y(i) + product(i)

The vectors are then fields like any others. rows.py does the same for a loop that has more than its sums.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from f2wse.fortran.operations import constant, convert, integer, negation
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.linalg.entries import (
    POSITION,
    at_position,
    is_known,
    is_matrix,
    may_meet,
    no_product,
    varying_places,
)
from f2wse.frontend.linalg.rows import Rows, columns_of, scatter, scattered
from f2wse.frontend.linalg.strides import with_closed_positions
from f2wse.frontend.linalg.sums import increments, is_indirect
from f2wse.frontend.linalg.updates import updates_of
from f2wse.frontend.linalg.vectors import Uses, Vectors, uses_of
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.frontend.restarts import GiveUp, Stop
from f2wse.frontend.stages import Draft
from f2wse.frontend.to_stencil.operators import obstacles
from f2wse.loopir import nodes as loopir
from f2wse.loopir.matrices import Domain, Entries, Level, Matrix, domain_expressions
from f2wse.loopir.nodes import Block, Branch, Declined, Index, Load, Loop, Repeat, Store, indices, load, loads


def products(draft: Draft) -> Draft | Stop:
    """An ordinary attempt only notes that there may be some. pipeline.py decides whether to take them."""
    decisions = draft.decisions
    if draft.is_time_loop and not (decisions.has_products or decisions.sees_products):
        inner = (s for root in draft.block for body in loopir.blocks(root) for s in loopir.walk(body))
        draft.expander.decisions = replace(decisions, sees_products=any(map(_may_be_product, inner)))
    if not decisions.has_products:
        return draft
    search = _Search(draft)
    block = search.roots(search.live.block)
    if not search.has_found:
        return GiveUp(no_product(), decisions)
    search.looks_up = True
    return draft.then(search.roots(block))


def _may_be_product(loop: loopir.Statement) -> bool:
    """A quick look, which spares most loops their analysis."""
    if not _is_regular(loop):
        return False
    inside = list(loopir.walk([loop]))
    sums = [s for s in inside if isinstance(s, Store) and increments(s.target, s.value)]
    accesses = loopir.all_accesses((loop,)) if sums else []
    is_nest = any(isinstance(s, Loop) for s in inside[1:])
    return any(
        is_indirect(*a.subscripts) or (is_nest and a.storage.invariant and len(indices(a)) > 1)
        for a in accesses
    ) and not any(a.storage.moves or a.storage.members for a in accesses)


def _is_regular(loop: loopir.Statement) -> bool:
    return isinstance(loop, Loop) and constant(loop.step) in (1, -1) and is_known((), loop.first, loop.last)


class _Search:
    def __init__(self, draft: Draft) -> None:
        self.assumptions = draft.assumptions
        self.takes_doubles = draft.expander.context.takes_doubles
        block = tuple(
            loopir.map_blocks(root, partial(with_closed_positions, starts_region=False))
            for root in draft.block
        )
        self.live = Liveness(block, draft.live_out.scalars(block))
        self.uses: Uses = defaultdict(list)
        for dim, end in uses_of(self.live.block):
            self.uses[dim].append(end)
        self.has_found = False
        self.looks_up = False  # it is the second round, for what other loops read through index arrays

    def roots(self, block: Block) -> Block:
        return tuple(self.inside(statement, ()) for statement in block)

    def inside(self, statement: loopir.Statement, loops: tuple[Index, ...]) -> loopir.Statement:
        own = (*loops, statement.index) if isinstance(statement, Loop | Repeat) else loops
        return loopir.map_blocks(statement, lambda body: tuple(new for s in body for new in self.one(s, own)))

    def one(self, statement: loopir.Statement, loops: tuple[Index, ...]) -> Block:
        vectors = Vectors(statement.origin, loops, self.uses)
        if isinstance(statement, Loop) and self.looks_up:
            if _is_regular(statement) and self.is_computable(statement):
                with suppress(Declined):
                    return _Lookups(statement, vectors).rewritten()
        elif isinstance(statement, Loop) and _may_be_product(statement):
            for way in (self.whole, self.by_rows) if self.is_computable(statement) else ():
                with suppress(Declined):
                    block = way(statement, vectors)
                    self.has_found = True
                    return block
        return (self.inside(statement, loops),)

    def is_computable(self, loop: Loop) -> bool:
        """No later stage looks into the entries."""
        return not any(problem for s in loopir.walk([loop]) for problem in obstacles(s, self.takes_doubles))

    def by_rows(self, loop: Loop, vectors: Vectors) -> Block:
        return Rows(loop, vectors, self.live.after, self.assumptions).rewritten()

    def whole(self, loop: Loop, vectors: Vectors) -> Block:
        """A nest that does nothing but add terms to vectors."""
        adds = updates_of((loop,), (), self.assumptions, has_steady_scalars=True).updates
        written = loopir.written([loop])
        if written & self.live.after[loop.index]:
            raise no_product()
        counters = {index for add in adds for index in add.indices}
        for add in adds:
            used = indices(add.target, add.value, *domain_expressions(add.domain))
            reads = loads(add.value)
            if add.kind != "add" or add.target.storage not in written or set(add.indices) - used:
                raise no_product(add)
            if any(may_meet(other.target, access, counters) for other in adds for access in reads):
                raise no_product(add)
        groups: dict[tuple[Load, Expr], list[Entries]] = defaultdict(list)
        for target, term in scattered(adds):
            groups[target, term.operand].append(term.entries)
        if not any(is_matrix(each) for entries in groups.values() for each in entries):
            raise no_product()
        block: list[loopir.Statement] = []
        for (target, formula), entries in groups.items():
            rows = vectors.span(target, [(e.row, e.domain) for e in entries])
            operand, fill = vectors.filled("operand", formula, columns_of(vectors, formula, entries, rows))
            block += [fill, *scatter(vectors, target, tuple(entries), operand)]
        return tuple(block)


class _Lookups:
    """What a plain loop reads through index arrays: a diagonal, say, or a vector in another order."""

    def __init__(self, loop: Loop, vectors: Vectors) -> None:
        self.loop, self.vectors = loop, vectors
        self.level = Level(loop.index, loop.first, loop.last, constant(loop.step) or 1).upwards
        self.rows = self.level.first, self.level.last
        self.before: list[loopir.Statement] = []
        self.found: dict[tuple[Load, Domain], Load] = {}

    def rewritten(self) -> Block:
        body = self.block(self.loop.body, (self.level,))
        return (*self.before, replace(self.loop, body=body))

    def block(self, block: Block, domain: Domain) -> Block:
        result: list[loopir.Statement] = []
        for statement in block:
            if isinstance(statement, Store):
                result.append(replace(statement, value=self.expr(statement.value, domain)))
            elif isinstance(statement, Branch):
                test = statement.condition
                tests = [(test,), (negation(test),)] if is_known([self.loop.index], test) else [(), ()]
                arms = (
                    self.block(b, domain + t) for b, t in zip(loopir.blocks(statement), tests, strict=True)
                )
                result.append(Branch(statement.origin, self.expr(test, domain), *arms))
            else:
                raise no_product()
        return tuple(result)

    def expr(self, expr: Expr, domain: Domain) -> Expr:
        if isinstance(expr, Operation):
            return replace(expr, args=tuple(self.expr(arg, domain) for arg in expr.args))
        index = self.loop.index
        if not isinstance(expr, Load) or not any(index in indices(a) for a in loads(*expr.subscripts)):
            return expr
        if (expr, domain) not in self.found:
            way = self.prepared if is_known([index], expr) else self.permuted
            self.found[expr, domain] = load(way(expr, domain), index)
        return self.found[expr, domain]

    def prepared(self, access: Load, domain: Domain) -> loopir.Storage:
        if not access.type.is_number:
            raise no_product()
        others = Entries(domain[:1], self.loop.index, None, convert(integer(0), access.type))
        entries = [others] * bool(domain[1:]) + [Entries(domain, self.loop.index, None, access)]
        vector, fill = self.vectors.prepared(access.storage.name, entries, self.rows)
        self.before.append(fill)
        return vector

    def permuted(self, access: Load, domain: Domain) -> loopir.Storage:
        index, written = self.loop.index, loopir.written([self.loop])
        column = next(varying_places(access, [index]), None)
        formula = column and at_position(access, column, [index])
        is_steady = written.isdisjoint(inner.storage for inner in loads(access))
        if not (
            column and formula and is_known([index], column) and is_steady and access.type.base == "real"
        ):
            raise no_product()
        assert POSITION in indices(formula)
        entries = (Entries(domain, index, column, convert(integer(1), access.type)),)
        columns = columns_of(self.vectors, formula, entries, self.rows)
        operand, fill = self.vectors.filled("operand", formula, columns)
        total, product = self.vectors.product(Matrix(access.type, entries, columns), operand, self.rows)
        self.before += [fill, product]
        return total
