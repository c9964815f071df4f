"""Looks through a program for the runs of statements that are library regions."""

from collections.abc import Callable, Collection, Iterable, Iterator

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.tree import Block, Scope, Statement
from f2wse.frontend.context import Context
from f2wse.frontend.linalg.recognise import Recognition
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.ir.library import library_calls
from f2wse.ir.matrices import matrix_statements
from f2wse.ir.nodes import Product
from f2wse.loopir.nodes import Declined

MOST_STATEMENTS = 80  # in one nest, with what it calls
MOST_IN_CALL = 200  # the same for a call; the reference gemm has four products, and checks its arguments
LOOK_AHEAD = 4  # statements that may have to join a run together, such as a zeroing and its product
FEWEST_TERMS = 65  # a product of 4 x 4 matrices is arithmetic at a point, not work for a wafer

_UNCONDITIONAL = tree.Do | tree.Concurrent | tree.Assignment | tree.Where | tree.Call | tree.Construct


class Idioms:
    """`obstacle` says why a run of statements cannot be a region where it stands, if it cannot."""

    def __init__(self, context: Context, obstacle: Callable[[Block], str | None]) -> None:
        self.context = context
        self.obstacle = obstacle
        self.regions: list[Lifted] = []
        self.near_misses: dict[Statement, Declined] = {}
        self._recognitions: dict[Block, Recognition] = {}
        self._entered: dict[Scope, bool] = {}
        self._taken: Collection[Statement] = ()

    def search(self, taken: Collection[Statement] = ()) -> None:
        """Sets `regions` and `near_misses`, from all that the program reaches outside what is `taken`."""
        self.regions, self.near_misses, self._entered, self._taken = [], {}, {}, taken
        for unit in self.context.entry_points if self.context.seeks_linear_algebra else ():
            self._enter(unit)

    def run_in(self, statements: Iterable[Statement]) -> bool:
        """Whether one of the regions found is among these, or inside them and under no condition."""
        own = {statement for lifted in self.regions for statement in lifted.statements}
        return any(
            statement in own
            for statement in _reached(statements, through=(tree.Do, tree.While, tree.Construct))
        )

    def hold_up(self, lifted: Lifted) -> bool:
        """Whether a time loop would pause in every step while the host did one of them."""
        for host in (pause.host for pause in lifted.pauses):
            around = [origin.statement for origin in host.origin.chain()][1:]
            is_inside = any(statement in idiom.statements for idiom in self.regions for statement in around)
            if (is_inside or self.run_in(host.statements)) and not any(
                isinstance(s, tree.If) for s in around
            ):
                return True
        return False

    def beside_iterations(self, regions: Iterable[Lifted], host_loops: Iterable[Statement]) -> list[Block]:
        """Products with one vector, such as a first residual, in a program whose iteration has its own.

        Those that one of the `host_loops` repeats without that iteration are worth their load.
        """
        iterations = {lifted.statements[0] for lifted in regions if matrix_statements(lifted.region)}
        bodies = [set(_reached([loop])) - {loop} for loop in host_loops] if iterations else []
        repeated = set().union(*(body for body in bodies if iterations.isdisjoint(body)))
        return [
            lifted.statements
            for lifted in (self.regions if iterations else ())
            if repeated.isdisjoint(lifted.statements)
            and all(isinstance(call, Product) and not call.batch for call in library_calls(lifted.region))
        ]

    # Each of these tells whether it has found anything, near misses included.

    def _enter(self, unit: Scope) -> bool:
        if unit not in self._entered:
            self._entered[unit] = False
            self._entered[unit] = self._block(unit.body)
        return self._entered[unit]

    def _block(self, block: Block) -> bool:
        found, free, position = False, 0, 0
        while position < len(block):
            statement = block[position]
            position += 1
            if not self._is_open(statement):
                found |= statement in self._taken
                continue
            core = self._recognition((statement,)) if _may_be_product(statement) else None
            if core and core.lifted and not self.obstacle((statement,)):
                first, end = self._widest(block, free, position - 1)
                whole = self._recognition(block[first:end])
                is_forced = self.context.directives.get(block[first]) == "offload"
                if whole.lifted and (is_forced or whole.terms is None or whole.terms >= FEWEST_TERMS):
                    self.regions.append(whole.lifted)
                    found, free, position = True, end, end
            else:
                found |= self._inside(statement, core)
        return found

    def _inside(self, statement: Statement, core: Recognition | None) -> bool:
        """A loop is a near miss only if no loop inside it is a better one."""
        callees = [call.procedure for call in tree.invocations(statement) if call.procedure]
        bodies = () if isinstance(statement, tree.Where | tree.Concurrent) else tree.blocks(statement)
        if any([*map(self._enter, callees), *map(self._block, bodies)]):
            return True
        obstacle = core and core.lifted and self.obstacle((statement,))
        problem = Declined(Code.SPLICE, obstacle) if obstacle else core and core.near_miss
        if problem:
            self.near_misses[statement] = problem
        return bool(problem)

    # Runs

    def _is_open(self, statement: Statement) -> bool:
        return statement not in self._taken and self.context.directives.get(statement) != "host"

    def _recognition(self, run: Block) -> Recognition:
        if run not in self._recognitions:
            self._recognitions[run] = Recognition(self.context, run)
        return self._recognitions[run]

    def _widest(self, block: Block, free: int, position: int) -> tuple[int, int]:
        """Takes in what zeroes the result, what finishes it, and further products."""

        def holds(first: int, end: int) -> bool:
            run = block[first:end]
            usable = all(self._is_open(statement) and _is_unconditional(statement) for statement in run)
            return usable and not self.obstacle(run) and bool(self._recognition(run).lifted)

        first, end = position, position + 1
        while first > free and _has_arrays(block[first - 1]) and holds(first - 1, end):
            first -= 1
        while True:
            longer = range(end + 1, min(end + LOOK_AHEAD, len(block)) + 1)
            further = next((n for n in longer if _has_arrays(block[n - 1]) and holds(first, n)), None)
            if further is None:
                return first, end
            end = further


def _reached(statements: Iterable[Statement], through: tuple[type, ...] = (object,)) -> Iterator[Statement]:
    """With those inside constructs of these kinds, and those of the procedures that they call."""
    pending, seen = list(statements), set()
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, through):
            pending += [inner for block in tree.blocks(statement) for inner in block]
        for call in tree.invocations(statement):
            if call.procedure and call.procedure not in seen:
                seen.add(call.procedure)
                pending += call.procedure.body


def _is_unconditional(statement: Statement) -> bool:
    """Short, and neither a choice nor work for the host."""
    most = MOST_IN_CALL if isinstance(statement, tree.Call) else MOST_STATEMENTS
    is_long = any(number >= most for number, _ in enumerate(_reached([statement])))
    return isinstance(statement, _UNCONDITIONAL) and not is_long


def _has_arrays(statement: Statement) -> bool:
    assignments = (inner for inner in _reached([statement]) if isinstance(inner, tree.Assignment))
    return any(part.symbol.shape for assignment in assignments for part in assignment.target.parts)


def _is_stencil(assignment: tree.Assignment) -> bool:
    """Whether it reads one array at several points that are shifted along different dimensions."""
    shifts: dict[tree.Symbol, set[tuple[bool, ...]]] = {}
    for part in tree.subexpressions(assignment.value):
        if isinstance(part, tree.Designator):
            shifted = tuple(isinstance(item, tree.Operation) for item in part.parts[-1].subscripts or ())
            shifts.setdefault(part.last, set()).update([shifted] if any(shifted) else [])
    return any(len(own) > 1 for own in shifts.values())


def _may_be_product(statement: Statement) -> bool:
    """A quick look, which spares most statements their analysis."""
    if not _is_unconditional(statement):
        return False
    inner = list(_reached([statement]))
    loops = any(isinstance(each, tree.Do | tree.Concurrent) for each in inner)
    assignments = [each for each in inner if isinstance(each, tree.Assignment)]
    if any(map(_is_stencil, assignments)):
        return False
    for assignment in assignments:
        parts = list(tree.subexpressions(assignment.value))
        sums = any(isinstance(part, tree.Intrinsic) and part.name in ("matmul", "sum") for part in parts)
        if sums or (
            loops and any(isinstance(p, tree.Designator) and p.last is assignment.target.last for p in parts)
        ):
            return _has_arrays(statement)
    return False
