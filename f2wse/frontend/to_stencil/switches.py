"""Which tests become switches: the launcher compiles them in, and drops the arm that is not taken.

A new value means a new compile and a new load, so a test stays on the device unless that pays.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

from f2wse.fortran import tree
from f2wse.fortran.operations import conjuncts, negation
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.to_stencil import operators
from f2wse.frontend.to_stencil.access_paths import lineage
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Bound, Branch, CallOut, Load, Storage


class Switches:
    def __init__(self, block: Block, expander: Expander) -> None:
        self._tests = {test for test in expander.tests if not operators.is_for_the_device(test)}
        self._tests |= set(map(negation, self._tests))
        self._always = set(self._unconditional(block))
        self._graph = graph = expander.context.graph
        around = graph.runners(expander.statements[:1]) - {expander.statements[0]}
        self._loops = [graph.effects.of(s) for s in around if isinstance(s, tree.Do | tree.While)]
        self._has_callers = any(
            len(graph.callers.get(s.scope.unit, ())) > 1 for s in {*around, *expander.statements}
        )
        statements = list(loopir.walk(block))
        roots = (expr for statement in statements for expr in loopir.expressions(statement))
        choices = (node for root in roots for node in loopir.nodes(root) if _is_choice(node))
        chosen = {test for s in statements if isinstance(s, Branch) for test in self._of_branch(s)}
        for condition, *arms in map(tree.operands, choices):
            chosen.update(self._sparing(self._among(condition), arms))
        self._levels = expander.assumptions.level_tests & self._tests
        chosen |= self._levels
        self._chosen = chosen | set(map(negation, chosen))

    def of(self, condition: Expr) -> list[Expr]:
        """Its parts that are switches. A test that is one in any place is one in all."""
        parts = conjuncts(condition)
        if parts[1:] and self._levels.issuperset(parts):
            return [condition]  # so that its other arm has a switch too
        return [test for test in parts if test in self._chosen]

    def choose_in(self, expr: Expr) -> bool:
        return bool(self._chosen) and any(
            _is_choice(node) and self.of(tree.operands(node)[0]) for node in loopir.nodes(expr)
        )

    def _of_branch(self, branch: Branch) -> list[Expr]:
        tests = self._among(branch.condition)
        inside = list(loopir.walk([*branch.then, *branch.otherwise])) if tests else []
        if any(map(_stands_in, inside)):
            return tests
        works = any(isinstance(s, loopir.Vector | loopir.Swap | CallOut) for s in inside)
        steady = [test for test in tests if works and not _reads_real(test) and self._is_steady(test)]
        return steady + self._sparing(tests, (e for s in inside for e in loopir.expressions(s)))

    def _among(self, condition: Expr) -> list[Expr]:
        return [test for test in conjuncts(condition) if test in self._tests]

    def _is_steady(self, test: Expr) -> bool:
        """Whether it is likely to be the same in every visit."""
        paths = [storage.path for storage in _storages(test) if storage.path]
        if any(path[0].has("dummy") for path in paths):
            return not self._loops and not self._has_callers
        is_local = any(not path[0].is_static and path[0].scope.kind != "program" for path in paths)
        return not any(is_local or any(map(loop.may_write, paths)) for loop in self._loops)

    def _sparing(self, tests: list[Expr], exprs: Iterable[Expr]) -> list[Expr]:
        """The tests that pay because the region can do without a variable of these expressions."""
        spare = {storage for expr in exprs for storage in _storages(expr)} - self._always if tests else ()
        if any(map(self._is_often_missing, spare)):
            return tests
        dummies = (s for s in spare if s.rank and s.role == "host" and s.path and s.path[0].has("dummy"))
        pays = any(storage.may_be_missing for storage in spare) or any(dummies)
        return list(filter(self._is_steady, tests)) if pays else []

    def _is_often_missing(self, storage: Storage) -> bool:
        if not storage.may_be_missing:
            return False
        in_records = any(part.selection and not part.is_slice for part in lineage(storage))
        dynamic = {symbol for symbol in storage.path if symbol.has("allocatable", "pointer")}
        return in_records or storage.path[0].has("optional") or not dynamic <= self._allocated

    @cached_property
    def _allocated(self) -> set[tree.Symbol]:
        """What the program allocates under no test."""
        graph = self._graph
        found = (s for s in graph.positions if isinstance(s, tree.Allocate) and s.how != "deallocate")
        certain = (s for s in found if not any(isinstance(outer, tree.If) for outer in graph.enclosing(s)))
        return {item.last for statement in certain for item in statement.items}

    def _unconditional(self, block: Block) -> Iterator[Storage]:
        for statement in block:
            if not (isinstance(statement, Branch) and self._among(statement.condition)):
                for expr in loopir.expressions(statement):
                    yield from self._outside_choices(expr)
                for inner in loopir.blocks(statement):
                    yield from self._unconditional(inner)

    def _outside_choices(self, expr: Expr) -> Iterator[Storage]:
        if not isinstance(expr, Operation):
            yield from _storages(expr)
        elif expr.name != "select" or not self._among(expr.args[0]):
            for arg in expr.args:
                yield from self._outside_choices(arg)


def _is_choice(expr: Expr) -> bool:
    return isinstance(expr, Operation) and expr.name == "select"


def _storages(expr: Expr) -> Iterator[Storage]:
    return (node.storage.original for node in loopir.nodes(expr) if isinstance(node, Load | Bound))


def _reads_real(test: Expr) -> bool:
    return any(node.type.base == "real" for node in loopir.nodes(test))


def _stands_in(statement: loopir.Statement) -> bool:
    """The hooks of such a call-out enclose those of the other version, so only one may be in the region."""
    return isinstance(statement, CallOut) and statement.origin.is_host_version
