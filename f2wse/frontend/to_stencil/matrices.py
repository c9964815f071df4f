"""The leaves of `loopir.matrices` to the statements `Multiply` and `Prepare` of the stencil IR."""

from collections.abc import Callable, Iterator
from typing import Protocol

from f2wse.codes import Code
from f2wse.fortran.tree import Expr, Literal, Operation
from f2wse.frontend.to_stencil import operators
from f2wse.frontend.to_stencil.axes import Axes
from f2wse.frontend.to_stencil.interface import Interface
from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.matrices import Entries, Level, Matrix, Prepared, Unsolved, domain_expressions, furthest
from f2wse.loopir.nodes import Declined, Index, Load, Storage, Store, Vector, is_invariant

_KEPT_APART = ("add", "sub", "mul", "neg")  # so that `n` and `n + 1` are one size


class _Lowering(Protocol):
    interface: Interface
    axes: Axes
    reach: dict[Storage, list[Affine]]

    def size(self, expr: Expr) -> ir.Expr: ...


def host_expression(
    expr: Expr, interface: Interface, leaf: Callable[[Index | Load], ir.Expr], is_size: bool = False
) -> ir.Expr:
    """An expression that the host script evaluates. `leaf` lowers what differs among its points."""
    if isinstance(expr, Literal):
        return operators.literal(expr)
    is_kept_apart = isinstance(expr, Operation) and expr.name in _KEPT_APART and expr.type.base == "integer"
    if is_invariant(expr) and not is_kept_apart:
        return interface.value(expr, is_size)
    if isinstance(expr, Operation):
        return operators.operation(expr, [host_expression(a, interface, leaf, is_size) for a in expr.args])
    assert isinstance(expr, Index | Load), expr
    return leaf(expr)


class MatrixLowering:
    def __init__(self, lowering: _Lowering, new_integer: Callable[[str], ir.Var]) -> None:
        self.lowering = lowering
        self.interface = lowering.interface
        self.new_integer = new_integer
        self.counters: dict[Index, ir.Var] = {}
        self.levels: dict[Unsolved, ir.Var] = {}
        self.axis: int | None = None  # of the vectors

    def has_levels_left(self, solve: Unsolved) -> ir.Expr:
        return op("ne", self.levels[solve], const(0))

    def statements(self, statement: Store | Vector, leaf: Matrix | Prepared) -> Iterator[ir.Statement]:
        source, axes = self.interface.origin.source, self.lowering.axes
        vectors = [access.storage for access in loopir.accesses(statement.target, statement.value)]
        is_plain = all(v.rank == 1 and v not in axes.tables for v in vectors)
        if not (isinstance(statement, Vector) and is_plain):
            reason = "the vectors of this product do not lie on the grid"
            raise Declined(Code.AXES, reason, statement.origin)
        (ends,) = statement.ranges.values()
        names, rows = list(map(self.interface.use, vectors)), self.range(ends)
        entries = tuple(map(self.entries, leaf.entries))
        if isinstance(leaf, Prepared):
            yield ir.Prepare(names[0], rows, entries, source)
            return
        (axis,) = axes.of(vectors[0])
        if axes.rank > 2:
            raise Declined(Code.RANK, "a loop with matrix products can have only two axes", statement.origin)
        if self.axis not in (None, axis):
            raise Declined(
                Code.AXES, "the vectors of its products lie along different axes", statement.origin
            )
        self.axis, level = axis, None
        if leaf.solve and not leaf.resumes:
            self.levels[leaf.solve] = self.new_integer("level")
            yield ir.Assign(self.levels[leaf.solve], const(0), source)
        if leaf.solve:
            level = self.levels[leaf.solve].name
        yield ir.Multiply(
            names[0], rows, names[1], self.range(leaf.columns), entries, source, leaf.order, level
        )

    def range(self, ends: tuple[Expr, Expr]) -> ir.Range:
        return ir.Range(*(self.lowering.size(affine(end).expr) for end in ends))

    def entries(self, entries: Entries) -> ir.Entries:
        for access in entries.accesses:
            if end := furthest(access, entries.domain):
                self.lowering.reach.setdefault(access.storage, []).append(affine(end))
        # Only the loops of a dense matrix are compiled in; the length of a list of entries is not.
        places = (entries.row, entries.column or entries.row, *domain_expressions(entries.domain))
        is_sized = not loopir.accesses(*places)
        return ir.Entries(
            tuple(
                self.counter(c, is_sized) if isinstance(c, Level) else self.expr(c) for c in entries.domain
            ),
            self.expr(entries.row),
            self.expr(entries.column) if entries.column else None,
            self.expr(entries.value),
            tuple((self.expr(condition), reason) for condition, reason in entries.checks),
        )

    def counter(self, level: Level, is_sized: bool) -> ir.Counter:
        first, last = (self.expr(end, is_sized and is_invariant(end)) for end in (level.first, level.last))
        name = self.variable(level.index).name
        return ir.Counter(name, first, last, level.step, self.expr(level.until) if level.until else None)

    def variable(self, index: Index) -> ir.Var:
        if index not in self.counters:
            self.counters[index] = self.new_integer(index.name)
        return self.counters[index]

    def expr(self, expr: Expr, is_size: bool = False) -> ir.Expr:
        return host_expression(self.interface.resolved(expr), self.interface, self.leaf, is_size)

    def leaf(self, leaf: Index | Load) -> ir.Expr:
        if isinstance(leaf, Index):
            return self.variable(leaf)
        self.interface.share(leaf.storage)
        indices = tuple(map(self.expr, leaf.subscripts))
        return ir.Element(self.interface.use(leaf.storage), indices, operators.ir_type(leaf.type))
