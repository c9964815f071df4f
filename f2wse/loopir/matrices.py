"""Leaves for what the host script works out from index arrays, and the loop nests that they describe.

To the other stages, `total(i) = A*x(i)` is a formula at each point. It is alone in its loop, and both its
arrays are temporaries that no other loop shares with it, so nothing that they do can go wrong by that.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from f2wse.fortran.operations import apply
from f2wse.fortran.tree import Expr, Leaf, Operation
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine
from f2wse.loopir.nodes import Block, Index, Load, Storage, Store, Vector, is_invariant


@dataclass(frozen=True, slots=True)
class Level:
    """One loop. It ends early where `until` first holds."""

    index: Index
    first: Expr
    last: Expr
    step: int
    until: Expr | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.first, self.last, self.until) if self.until else (self.first, self.last)

    @property
    def is_invariant(self) -> bool:
        return not self.until and is_invariant(self.first) and is_invariant(self.last)

    @property
    def upwards(self) -> "Level":
        return Level(self.index, self.last, self.first, 1) if self.step == -1 and not self.until else self


Domain = tuple[Level | Expr, ...]  # loops and conditions, outermost first


def levels(domain: Domain) -> list[Level]:
    return [clause for clause in domain if isinstance(clause, Level)]


def domain_expressions(domain: Domain) -> list[Expr]:
    return [e for clause in domain for e in (clause.expressions if isinstance(clause, Level) else (clause,))]


def furthest(access: Load, domain: Domain) -> Expr | None:
    """The highest last subscript that the loops get to, if the host can tell it beforehand."""
    end = access.subscripts[-1]
    if any(map(loopir.indices, loopir.loads(end))):
        return None
    for level in reversed([level.upwards for level in levels(domain)]):
        if level.index not in loopir.indices(end) or level.step != 1 or level.until:
            continue
        first, last = (loopir.substitute(end, level.index, x) for x in (level.first, level.last))
        rises = affine(end).terms.get(level.index, 0) > 0 or level.index in loopir.indices(*loopir.loads(end))
        end = last if rises else apply("max", first, last)
    return affine(end).expr if is_invariant(end) else None


@dataclass(frozen=True, slots=True)
class Entries:
    """As the stencil IR's."""

    domain: Domain
    row: Expr
    column: Expr | None
    value: Expr
    checks: tuple[tuple[Expr, str], ...] = ()

    @property
    def accesses(self) -> list[Load]:
        own = [self.row, self.column or self.row, self.value, *(condition for condition, _ in self.checks)]
        return loopir.accesses(*own, *domain_expressions(self.domain))


@dataclass(frozen=True, slots=True)
class Unsolved(Leaf):
    """Whether the solve with this number has levels left."""

    number: int


@dataclass(frozen=True, slots=True)
class Matrix(Leaf):
    """The left side of a product whose right side is an element of a vector. Its loop runs over the rows."""

    entries: tuple[Entries, ...]
    columns: tuple[Expr, Expr]
    order: int = 0  # as in the stencil IR
    solve: Unsolved | None = None
    resumes: bool = False  # it stands for the solve's next level, and not for its first


@dataclass(frozen=True, slots=True)
class Prepared(Leaf):
    """The whole value of a store in a loop over rows: the last of the entries in that row."""

    entries: tuple[Entries, ...]


def leaf_of(statement: Store | Vector) -> Matrix | Prepared | None:
    match statement.value:
        case (Prepared() as leaf) | Operation("mul", (Matrix() as leaf, _)):
            return leaf
    return None


def matrix_arrays(block: Block) -> Iterator[Storage]:
    """The arrays that the entries read."""
    for expr in (expr for statement in loopir.walk(block) for expr in loopir.expressions(statement)):
        for leaf in (node for node in loopir.nodes(expr) if isinstance(node, Matrix | Prepared)):
            yield from (access.storage for entries in leaf.entries for access in entries.accesses)
