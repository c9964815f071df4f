"""Binds a kernel's arguments to the grid, for those without a dofmap: GOcean's, and those on dofs."""

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import integer
from f2wse.fortran.tree import Expr
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import plus
from f2wse.loopir.nodes import Block, Bound, Declined, Storage, load
from f2wse.psyclone.kernel.arguments import Argument, Role
from f2wse.psyclone.rewrite.grid import EAST, NORTH, Columns, Grid
from f2wse.psyclone.rewrite.inline import Inlined
from f2wse.psyclone.rewrite.level_search import LevelSearch
from f2wse.psyclone.rewrite.partial_evaluation import PartialEvaluator


class Binder(PartialEvaluator):
    """What all kinds of kernel share: scalars, and the variables of modules."""

    def __init__(self, inlined: Inlined, grid: Grid) -> None:
        super().__init__(inlined)
        self.grid = grid

    def run(self) -> Block:
        self.block(self.inlined.body)
        return tuple(self.out)

    def argument(self, storage: Storage) -> Argument | None:
        """A table that the metadata omits is treated as the arrays of modules are."""
        argument = self.inlined.actuals.get(storage.path[0]) if storage.role == "host" else None
        return argument if argument and (argument.extents or argument.role is not Role.TABLE) else None

    def value(self, expr: Expr) -> Expr:
        if isinstance(expr, Bound):
            argument = self.argument(expr.storage)
            return self.extent(argument, expr.dim) if argument else self.grid.bound(expr)
        return super().value(expr)

    def extent(self, argument: Argument, dim: int) -> Expr:
        return self.grid.size(("nx", "ny")[dim])

    def load(self, storage: Storage, subscripts: tuple[Expr, ...]) -> Expr:
        if argument := self.argument(storage):
            return self.load_argument(argument, subscripts)
        if storage.role == "host":
            root = storage.path[0]
            # A procedure's variable that is initialised and never set is a constant.
            start = root.value if storage.invariant and root.scope.kind != "module" else None
            if isinstance(start, tree.Literal):
                return start
            if isinstance(start, tree.Constructor):
                storage = self.grid.constant(storage, start)
            else:
                storage = self.grid.variable(storage)
        return super().load(storage, subscripts)

    def load_argument(self, argument: Argument, subscripts: tuple[Expr, ...]) -> Expr:
        return (
            self.element(argument, subscripts) if argument.role is Role.FIELD else self.grid.scalar(argument)
        )

    def store(self, storage: Storage, subscripts: tuple[Expr, ...], value: Expr) -> None:
        argument = self.argument(storage)
        if not argument or argument.role not in (Role.FIELD, Role.OPERATOR):
            super().store(storage, subscripts, value)
        elif not argument.written:
            raise Declined(Code.METADATA, f"it sets {argument.name}, which its metadata says it only reads")
        else:
            self.store_field(argument, subscripts, value)

    def store_field(self, field: Argument, subscripts: tuple[Expr, ...], value: Expr) -> None:
        self.write(self.element(field, subscripts), value)

    def element(self, field: Argument, subscripts: tuple[Expr, ...]) -> loopir.Load:
        raise NotImplementedError


class PointBinder(Binder):
    """A GOcean kernel indexes the grid itself."""

    def load_argument(self, argument: Argument, subscripts: tuple[Expr, ...]) -> Expr:
        if argument.role is Role.POINT:
            return EAST if argument == next(iter(self.inlined.actuals.values())) else NORTH
        return super().load_argument(argument, subscripts)

    def element(self, field: Argument, subscripts: tuple[Expr, ...]) -> loopir.Load:
        return load(self.grid.array(Columns(field)), *subscripts)


class DofBinder(Binder, LevelSearch):
    """The host deals the dofs out as columns of equal length."""

    def run(self) -> Block:
        self.level, self.nlayers = self.new_index("k"), self.grid.length("", 1)
        body = super().run()
        top = plus(self.nlayers, -1)
        return (loopir.Loop(self.inlined.origin, self.level, None, integer(0), top, integer(1), body),)

    def element(self, field: Argument, subscripts: tuple[Expr, ...]) -> loopir.Load:
        return load(self.grid.array(Columns(field)), self.level, EAST, NORTH)
