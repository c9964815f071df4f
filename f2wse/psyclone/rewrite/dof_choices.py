"""Makes a copy of a kernel's statements for each dof, where only a run can tell which dof they work on."""

from collections.abc import Mapping

from f2wse.fortran.operations import apply, constant, integer, negation
from f2wse.fortran.tree import INTEGER, Expr
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import difference
from f2wse.loopir.nodes import Block, Branch, Load, Storage, Store
from f2wse.psyclone.kernel.arguments import Role
from f2wse.psyclone.rewrite.dofmaps import DOFMAPS, ONE, ZERO, ColumnBinder, require_plain
from f2wse.psyclone.rewrite.level_search import between
from f2wse.psyclone.rewrite.partial_evaluation import is_uniform


class ChoosesDof(Exception):
    """The attempt must start again, with a copy of what follows for each value of this subscript."""

    def __init__(self, df: Expr, ndf: int) -> None:
        super().__init__()
        self.df, self.ndf = df, ndf


class ChoosingBinder(ColumnBinder):
    def run_with(self, splits: Mapping[Expr, int]) -> Block:
        """`splits` has the subscripts that the data decide, each with its number of dofs."""
        self.splits = splits
        self.choices: dict[Expr, int] = {}  # their values in the current copy
        self.most_choices: dict[Storage, int] = {}  # by the variable that holds one
        self.checks: list[loopir.Statement] = []  # that are made once, before the body
        body = self.run()
        return (*self.checks, *body)

    def block(self, statements: Block) -> None:
        """Where the data choose a dof, as a face selector does, each choice gets its own copy of the rest."""
        for position, statement in enumerate(statements, 1):
            super().block((statement,))
            if (
                not isinstance(statement, Store)
                or statement.target.subscripts
                or statement.target in self.known
            ):
                continue
            for df in self.splits:
                if df == statement.target or (
                    df.type == statement.value.type and difference(df, statement.value) == 0
                ):
                    self._split(statement.target, df, statements[position:])
                    return

    def _split(self, variable: Load, df: Expr, rest: Block) -> None:
        """The builder may have put the variable's formula in its place, and then that is `df`."""
        origin, before, choices, ndf = self.origin, self.known, self.choices, self.splits[df]
        chosen = self.capture(variable, "chosen")
        self.most_choices[variable.storage] = ndf
        self.give_up_if(negation(between(ONE, chosen, integer(ndf))))
        for value in range(1, ndf + 1):
            self.known = {**before, variable: integer(value)}
            self.choices = {**choices, df: value} if df != variable else choices
            with self.collecting() as body:
                self.block(rest)
            self.emit(Branch(origin, apply("eq", chosen, integer(value)), tuple(body), ()))
        self.known, self.choices = before, choices
        self.forget(self.changed_by(rest))

    def value(self, expr: Expr) -> Expr:
        for df, value in self.choices.items() if expr.type == INTEGER else ():
            if (gap := difference(expr, df)) is not None:
                return integer(value + gap)
        argument = self.argument(expr.storage) if isinstance(expr, Load) else None
        if isinstance(expr, Load) and argument and argument.role in DOFMAPS:
            df, layout = expr.subscripts[0], self.grid.layouts[argument.space]
            is_fixed = all(a.storage.invariant for a in loopir.loads(df)) or (
                isinstance(df, Load) and not df.subscripts
            )
            if df not in self.splits and is_fixed and not layout.flexible and not is_uniform(self.value(df)):
                raise ChoosesDof(df, layout.ndf)
        return super().value(expr)

    def _loop(self, loop: loopir.Loop) -> None:
        """A loop over the last few dofs is unrolled too, even if only a run can tell where it starts."""
        end = self.argument(loop.last.storage) if isinstance(loop.last, Load) else None
        ndf = constant(self._ndf(end.space)) if end and end.role is Role.NDF and loop.step == ONE else None
        first = self.integer(loop.first) if ndf else ONE
        if not ndf or constant(first) is not None or loopir.indices(first) or not is_uniform(first):
            super()._loop(loop)
            return
        require_plain(first)
        with self.collecting() as check:
            self.give_up_if(apply("lt", first, ONE))
        self.checks += check
        for df in map(integer, range(1, ndf + 1)):
            self.counters[loop.index] = df
            self.forget(self.changed_by(loop.body))
            before = dict(self.known)
            with self.collecting() as body:
                self.block(loop.body)
            self.known = before
            self.emit(Branch(loop.origin, apply("le", first, df), tuple(body), ()))

    def _widest(self, index: loopir.Index, body: Block) -> tuple[Expr, Expr]:
        """A loop that chooses a dof in each pass goes through those of a cell at most."""
        choices = [self.most_choices[storage] for storage in self.most_choices.keys() & loopir.written(body)]
        subscripts = (item for access in loopir.all_accesses(body) for item in access.subscripts)
        if choices and index not in loopir.indices(*subscripts):
            return ZERO, integer(max(choices))
        return super()._widest(index, body)
