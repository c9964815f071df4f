"""A group of updates as a matrix product or a triangular solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NoReturn

from f2wse.codes import Code
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.linalg.cells import Cells, Result, overwrites, same_range
from f2wse.frontend.linalg.groups import Group, shared_indices
from f2wse.frontend.linalg.sums import in_order, is_indirect, renamed, sign_of
from f2wse.frontend.linalg.terms import Term
from f2wse.frontend.linalg.updates import Update
from f2wse.loopir.affine import Affine, affine, minus, plus
from f2wse.loopir.matrices import Domain, Level, domain_expressions, levels
from f2wse.loopir.nodes import (
    Declined,
    Index,
    Load,
    Origin,
    Storage,
    indices,
    load,
    new_index,
    nodes,
    substitute,
)


@dataclass(frozen=True, slots=True)
class Terms:
    domain: Domain
    row: Expr
    factor: Expr
    operand: Load


@dataclass(frozen=True, slots=True)
class Pick:
    scalar: Load
    domain: Domain
    row: Expr
    value: Expr


@dataclass(frozen=True, slots=True)
class Product:
    """As the IR's, in loop IR."""

    rows: Level
    batch: Level | None
    total: Load
    terms: tuple[Terms, ...]
    picks: tuple[Pick, ...]
    results: tuple[Result, ...]
    solve: bool
    origin: Origin


def product_of(
    group: Group,
    terms: Sequence[Term],
    assumptions: Assumptions,
    wanted: set[Storage],
    handed_on: Storage | None,
) -> Product:
    """Later groups read the arrays in `wanted`, and the next multiplies `handed_on`. Raises Declined."""
    return _Builder(group, terms, assumptions).product(wanted, handed_on)


@lru_cache(maxsize=256)
def _row_counter(outermost: Index) -> Index:
    """The products that come of one nest share it."""
    return new_index("row")


class _Builder:
    def __init__(self, group: Group, terms: Sequence[Term], assumptions: Assumptions) -> None:
        self.group, self.terms, self.assumptions = group, terms, assumptions
        first = terms[0]
        self.origin, self.nest = first.add.origin, first.add.nest
        self.batch = first.batch and first.batch.upwards
        self.operand = first.operand.storage
        self.sets = [update for update in group.updates if update.kind == "set"]
        self.rows = self.row_loop()
        self.is_gather = self.rows is not None
        self.row = self.rows.index if self.rows else _row_counter(first.add.indices[0])
        self.term_rows: list[Expr] = []
        counters = [self.row, self.batch.index] if self.batch else [self.row]
        self.cells = Cells(group, counters, self.element(), assumptions)
        self.cells.names |= self.batch_names()
        # As in `y(i) = y(i) + s`. An earlier loop may have given these their first values.
        self.finished = [
            u.target for u in group.after if u.nest == self.nest and set(u.indices) == set(counters)
        ]
        self.cells.elements = {target.storage: target for target in self.finished} | self.cells.elements

    def decline(self, reason: str, origin: Origin | None = None) -> NoReturn:
        raise Declined(Code.UNSUPPORTED, reason, origin or self.origin)

    # The rows

    def row_loop(self) -> Level | None:
        """The loop whose counter alone says where all the terms go. Without one they are scattered."""
        first = self.terms[0]
        loops = [level for level in levels(first.domain) if level.index in indices(first.add.target)]
        merges = any(
            isinstance(n, Operation) and n.name in ("div", "mod", "modulo") for n in nodes(first.add.target)
        )
        direct = not merges and not is_indirect(*first.add.target.subscripts)
        alike = all(term.add.target == first.add.target for term in self.terms)
        return loops[0] if len(loops) == 1 and loops[0].is_invariant and direct and alike else None

    def batch_names(self) -> dict[Index, Expr]:
        names: dict[Index, Expr] = {}
        for term in self.terms:
            if term.batch and self.batch:
                if not same_range(term.batch, self.batch, self.assumptions, self.origin):
                    self.decline("these terms are for different numbers of vectors")
                names[term.batch.index] = self.batch.index
        return names

    def element(self) -> Load:
        """What the terms add to, in terms of the row and the vector."""
        if self.is_gather:
            self.term_rows = [self.row] * len(self.terms)
            return self.terms[0].add.target
        found = set()
        for term in self.terms:
            target, own = (
                renamed(term.add.target, self.batch_names()),
                {level.index for level in levels(term.domain)},
            )
            assert isinstance(target, Load)
            dims = [dim for dim, subscript in enumerate(target.subscripts) if indices(subscript) & own]
            if len(dims) > 1:
                self.decline(f"more than one subscript of {target.storage.name} counts the rows")
            whole = affine(target.subscripts[dims[0]])
            row = Affine({part: n for part, n in whole.terms.items() if indices(part) & own})
            self.term_rows.append(row.expr)
            subscripts = list(target.subscripts)
            subscripts[dims[0]] = in_order((whole - row + affine(self.row)).expr)
            found.add(load(target.storage, *subscripts))
        if len(found) > 1:
            self.decline("these terms go to different parts of an array")
        return found.pop()

    def whole_extent(self) -> Level:
        """The rows that scattered terms can reach."""
        element = self.cells.elements[self.group.adds[0].target.storage]
        dim = next(dim for dim, subscript in enumerate(element.subscripts) if self.row in indices(subscript))
        offset = minus(element.subscripts[dim], self.row)
        if indices(offset):
            self.decline(f"it cannot be told where each vector of {element.storage.name} ends")
        low, high = (minus(end, offset) for end in element.storage.bounds[dim])
        return Level(self.row, low, high, 1)

    # Statements around the sum

    def align(self, update: Update) -> None:
        """Finds which of its loops counts rows and which vectors, and that they cover just the cells."""
        names, loops = self.cells.names, levels(update.domain)
        for level in loops:
            if level.index not in names:
                names[level.index] = self.name_for(level.index, update.accesses, update.origin)
        meant = [affine(names[level.index]).indices[0] for level in loops]
        if len(meant) != len(self.cells.counters) or set(meant) != set(self.cells.counters):
            self.decline("this statement does not run once for each element of the product", update.origin)
        for level, counter in zip(loops, meant, strict=True):
            shift = minus(names[level.index], counter)
            own = replace(
                level, index=counter, first=minus(level.first, shift), last=minus(level.last, shift)
            )
            if counter == self.row and self.rows is None:
                self.rows = own.upwards
                self.require_plausible(self.rows, update)
            other = self.rows if counter == self.row else self.batch
            if (
                not own.is_invariant
                or not other
                or not same_range(own, other, self.assumptions, update.origin)
            ):
                self.decline("this statement covers other elements than the product", update.origin)

    def require_plausible(self, rows: Level, update: Update) -> None:
        """That scattered terms stay within these rows is checked at run time, so it had better be likely."""
        element = self.cells.elements[self.group.adds[0].target.storage]
        is_flat = any(len(indices(subscript)) > 1 for subscript in element.subscripts)
        if update.nest != self.nest and not is_flat:
            gap = self.assumptions.likely(minus(rows.first, self.whole_extent().first))
            if rows.step != 1 or gap is None or gap > 0:
                self.decline("this statement covers other elements than the product", update.origin)

    def name_for(self, index: Index, accesses: list[Load], origin: Origin) -> Expr:
        """From an array that the cell has an element of. A wrong guess shows when elements are compared."""
        known = (access for access in accesses if access.storage in self.cells.elements)
        for access in known:
            element = self.cells.elements[access.storage]
            for subscript, model in zip(access.subscripts, element.subscripts, strict=True):
                own, other = affine(subscript), affine(model)
                alike = [c for c in other.indices if in_order(substitute(subscript, index, c)) == model]
                if alike and index in own.terms:
                    return alike[0]
                counters = [counter for counter in other.indices if other.terms[counter] == 1]
                if own.terms.get(index) == 1 and counters:
                    return plus(counters[0], minus(_steady(other), _steady(own)))
                if self.batch and index in indices(subscript) and self.batch.index in indices(model):
                    return self.batch.index  # as in c(i + (v - 1)*n)
        raise Declined(Code.UNSUPPORTED, "this statement has no part in the product", origin)

    def picks(self) -> list[Pick]:
        picks = []
        for update in (update for update in self.group.updates if update.kind == "pick"):
            array = update.target.storage
            if not self.is_gather or not self.row in indices(update.target) <= set(self.cells.counters):
                self.decline(f"{array.name} is not set once for each row", update.origin)
            domain = tuple(
                c
                for c in update.domain
                if not (self.batch and isinstance(c, Level) and c.index == self.batch.index)
            )
            parts = [update.value, *domain_expressions(domain)]
            if self.batch and self.batch.index in indices(*parts):
                self.decline(f"{array.name} is not set once for each row", update.origin)
            self.cells.require_unchanged(parts, update.origin)
            scalar = self.cells.picked.setdefault(array, load(Storage(array.name, array.type)))
            picks.append(Pick(scalar, domain, self.row, update.value))
        return picks

    # Solves

    def is_solve(self) -> bool:
        """Whether the terms may read what the group has written. An array assignment reads all first."""
        for update in self.group.updates:
            waits = update in self.group.after and set(update.indices) <= set(update.deferred)
            meets = (self.cells.may_meet(update.target, term.operand, self.origin) for term in self.terms)
            if update.nest <= self.nest and not waits and any(meets):
                return True
        return False

    def sweep(self) -> Level:
        """The loop that takes the rows in turn. In a solve by columns, this gives its counter a name."""
        outermost = {levels(term.domain)[0] for term in self.terms}
        later = [u for u in self.group.after if u.target.storage is self.operand and u.nest > self.nest]
        sweep = outermost.pop()
        if (
            outermost
            or later
            or not sweep.is_invariant
            or any(sweep.index in u.deferred for u in self.group.updates)
        ):
            overwrites(self.operand, self.origin)
        if self.is_gather and sweep.index == self.row:
            return sweep
        own = [update for update in self.sets if update.nest == self.nest]
        if (
            self.is_gather
            or abs(sweep.step) != 1
            or any(u in self.group.after or sweep.index not in u.indices for u in own)
        ):
            overwrites(self.operand, self.origin)
        solved = [*(access for update in own for access in update.accesses), self.terms[0].operand]
        direct = [a for a in solved if sweep.index in indices(a) and not is_indirect(*a.subscripts)]
        if not any(access.storage in self.cells.elements for access in direct):
            overwrites(self.operand, self.origin)
        self.cells.names[sweep.index] = self.name_for(sweep.index, direct, self.origin)
        return sweep

    def require_substitution(self, sweep: Level) -> None:
        """The terms are taken from a right-hand side. By columns, each multiplies the element just solved."""
        solved = self.cells.elements[self.operand]
        for term in self.terms:
            by_columns = sweep.index != self.row
            if by_columns and renamed(term.operand, self.cells.names) != solved:
                overwrites(self.operand, self.origin)
            sign = sign_of(term.operand, term.add.value) * sign_of(
                self.cells.total, self.cells.values[self.operand]
            )
            if sign >= 0:
                overwrites(self.operand, self.origin)

    # The whole

    def product(self, wanted: set[Storage], handed_on: Storage | None) -> Product:
        group, cells = self.group, self.cells
        sweep = self.sweep() if self.is_solve() else None
        picks = self.picks()
        by_columns = sweep is not None and sweep.index != self.row
        before = [u for u in group.before if u.kind == "set" and not (by_columns and u.nest == self.nest)]
        for update in self.sets:
            self.require_related(update, sweep)
        for update in before:
            self.store(update)
        cells.add(cells.total)
        for update in self.sets:
            if update not in before:
                self.store(update)
        rows = self.rows or self.whole_extent()
        if sweep:
            self.require_substitution(sweep)
        if by_columns and sweep and sweep.step < 0:
            rows = Level(rows.index, rows.last, rows.first, -1)
        terms = tuple(self.ordered(term, row) for term, row in zip(self.terms, self.term_rows, strict=True))
        first = self.operand if sweep else handed_on if handed_on in cells.values else None
        results = cells.results(wanted, first)
        if not any(cells.total in nodes(result.value) for result in results):
            self.decline("nothing uses this sum")
        rows = rows if sweep else rows.upwards
        return Product(rows, self.batch, cells.total, terms, tuple(picks), results, bool(sweep), self.origin)

    def require_related(self, update: Update, sweep: Level | None) -> None:
        """In a loop that it shares with the terms, each iteration has to keep to its own cell."""
        array = update.target.storage
        for add in self.group.adds:
            if not all(index in self.cells.names for index in shared_indices(update, add)):
                raise Declined(
                    Code.RECURRENCE, f"{array.name} is set while terms are being added", update.origin
                )
        if update.nest < self.nest and array not in (
            self.group.adds[0].target.storage,
            sweep and self.operand,
            *(target.storage for target in self.finished),
        ):
            self.decline("this statement has no part in the product", update.origin)
        if update.nest != self.nest and _counts(update.value):
            self.decline("this statement sets up data", update.origin)

    def store(self, update: Update) -> None:
        self.align(update)
        self.cells.store(update, [clause for clause in update.domain if not isinstance(clause, Level)])

    def ordered(self, term: Term, row: Expr) -> Terms:
        """A sum's loops may run either way, and upwards they compare with the rows."""
        domain = tuple(clause.upwards if isinstance(clause, Level) else clause for clause in term.domain)
        operand = renamed(term.operand, self.batch_names())
        assert isinstance(operand, Load)
        self.cells.require_unchanged(
            [row, term.factor, *operand.subscripts, *domain_expressions(domain)], self.origin
        )
        return Terms(domain, row, term.factor, operand)


def _steady(subscript: Affine) -> Expr:
    return Affine(
        {term: n for term, n in subscript.terms.items() if not indices(term)}, subscript.constant
    ).expr


def _counts(value: Expr) -> bool:
    """Whether it computes with a counter, and does not just look things up with it."""
    return isinstance(value, Index) or (isinstance(value, Operation) and any(map(_counts, value.args)))
