"""One call of a kernel as loop IR, with nothing left but stores, DO loops and branches.

The front end's own builder inlines the calls, and turns array syntax into loops and jumps into flags.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import FALSE, TRUE, apply, constant, integer, negation
from f2wse.fortran.tree import LOGICAL, Extent, Scope, Symbol
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.build.storage import whole_view
from f2wse.frontend.context import Context
from f2wse.frontend.restarts import Decisions, GiveUp, Stop, settle
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Block, Branch, Declined, Index, Loop, Origin, Storage, Store, load
from f2wse.psyclone.kernel.arguments import Argument
from f2wse.psyclone.rewrite.pointers import bounds_of, without_pointers
from f2wse.psyclone.rewrite.table_copies import without_copied_tables

ZERO = integer(0)


@dataclass(frozen=True, slots=True)
class Inlined:
    body: Block
    actuals: dict[Symbol, Argument]  # the variables that the call passes
    give_up: Storage  # a store to it means that the original loop must run instead
    origin: Origin
    obstacles: dict[Storage, Declined]  # a store to one stands for a statement that the device cannot run


def inline(context: Context, procedure: Scope, arguments: Sequence[Argument]) -> Inlined:
    """Raises Declined."""
    site = Scope("subroutine", "psy_layer", None, procedure.file, procedure.line)
    actuals = {
        Symbol(a.name, a.name, site, a.type, (Extent(None, None),) * a.rank, {"dummy"}): a for a in arguments
    }
    invocation = tree.Invocation(procedure.name, procedure, tuple(map(tree.whole, actuals)))
    call = tree.Call((procedure.line,), site, invocation)

    def attempt(decisions: Decisions) -> tuple[_Expander, Block] | Stop:
        expander = _Expander(context, decisions, call)
        body = expander.run()
        return body if isinstance(body, Stop) else (expander, body)

    outcome = settle(attempt, Decisions())
    if isinstance(outcome, GiveUp):
        raise outcome.problem
    expander, body = outcome
    checks = [
        _unless(fact.condition, fact.origin, expander.give_up)
        for fact in expander.assumptions.needed.values()
    ]
    tables = {symbol for symbol, argument in actuals.items() if argument.extents}
    body = without_copied_tables(_with_buffers((*checks, *without_pointers(body))), tables)
    return Inlined(body, actuals, expander.give_up, expander.origin, expander.obstacles)


class _Expander(Expander):
    """The host never steps in. What the device cannot do is either never reached, or ends the port."""

    def __init__(self, context: Context, decisions: Decisions, call: tree.Call) -> None:
        super().__init__(context, decisions, (call,))
        self.obstacles: dict[Storage, Declined] = {}
        self.give_up = Storage("give_up", LOGICAL)
        self.aimed: dict[Storage, Storage] = {}  # each pointer that has had a target, with its bounds
        self.started: dict[loopir.Load, Storage] = {}  # whether each extreme has met an element
        self.assumptions = _FactsInPlace(self)

    def _refuse_host_work(self, statement: tree.Statement) -> None:
        if _logs(statement):
            raise Declined(Code.HOST_STATEMENT, "it logs a message")
        super()._refuse_host_work(statement)

    def _inlinable(self, call: tree.Invocation) -> Scope:
        """A call that fits no procedure may still name one, as when two repositories are out of step."""
        found = None if call.procedure else self.origin.statement.scope.lookup(call.name)
        if isinstance(found, Scope) and "interface" not in found.attributes:
            where = f" of {found.parent.name}" if found.parent else ""
            counts = (
                f"passes {len(call.args)} arguments, and {call.name}{where} has {len(found.dummies)} dummies"
            )
            raise Declined(Code.CALL, f"the call does not fit its procedure: it {counts}")
        if isinstance(found, tree.Generic):
            raise Declined(
                Code.CALL, f"no procedure of the generic {call.name} fits the arguments of this call"
            )
        return super()._inlinable(call)

    def _loop(self, statement: tree.Do | tree.Concurrent, loop: Loop, body: Callable[[], None]) -> None:
        """The loop may yet be unrolled, once the dofmaps are known. So it is built as an unrolled one is.

        A jump out of it sets a flag, which makes the other iterations do nothing. Its counter is an ordinary
        variable.
        """
        assert loop.counter
        counter = load(loop.counter)
        if counter in loopir.loads(loop.first, loop.last, loop.step):
            raise Declined(Code.UNSUPPORTED, "the bounds of this loop use its own counter")

        def advance() -> None:
            self.emit(Store(loop.origin, counter, plus(loop.index, loop.step)))

        def iteration() -> None:
            body()
            self._unless_jumped(statement.body, advance)

        self.emit(Store(loop.origin, counter, loop.first))
        with self._landing(("exit", statement.line), statement.body):
            for flag in self._flags_set_by(statement.body):
                self.known.pop(flag, None)
            block = self._iteration(statement, loop, lambda: self._unless_jumped(statement.body, iteration))
        self.emit(replace(loop, counter=None, body=block))

    def _leave(self, loop: Index) -> None:
        """The jump's flag is enough."""

    def store(self, target: loopir.Load, value: tree.Expr, deferred: tuple[Index, ...] = ()) -> None:
        """A local pointer takes the bounds of its first target.

        MAXVAL and MINVAL start from NaN, which Fortran cannot spell. Here they start from the first element.
        """
        if target.storage.name in ("maxval", "minval") and not target.storage.path:
            value = self._without_nan(target, value)
        pointer = target.storage.parent
        view = value.view if isinstance(value, loopir.Address) else None
        if view and pointer and pointer.role != "host" and pointer not in self.aimed:
            self.aimed[pointer] = pointer.with_bounds(bounds_of(view))
        super().store(target, value, deferred)

    def _without_nan(self, total: loopir.Load, value: tree.Expr) -> tree.Expr:
        if isinstance(value, tree.Literal) and value.value != value.value:
            self.started[total] = self.temporary("started", LOGICAL)
            self.emit(Store(self.origin, load(self.started[total]), FALSE))
            return replace(value, value=0.0)
        if total in self.started and isinstance(value, tree.Operation) and value.args[0] == total:
            started, before = load(self.started[total]), load(self.temporary("was_started", LOGICAL))
            self.emit(Store(self.origin, before, started))
            self.emit(Store(self.origin, started, TRUE))
            return apply("select", before, value, value.args[1])
        return value

    def target(self, view: loopir.View) -> loopir.View:
        aimed = self.aimed.get(view.storage.original) if view.whole else None
        return super().target(whole_view(aimed) if aimed else view)

    def _nest(self, nest: tree.Do) -> None:
        """A kernel has no host to repeat a nest, and `_call_out` gives up instead."""
        self._do(nest, [nest.counter], partial(self.block, nest.body))

    def _call_out(self, statement: tree.Statement, reason: Declined, is_repeat: bool = False) -> None:
        if _logs(statement):
            self.emit(_unless(FALSE, self.origin, self.give_up))
        else:
            obstacle = Storage("obstacle", LOGICAL)
            self.obstacles[obstacle] = reason
            self.emit(Store(self.origin, load(obstacle), TRUE))


class _FactsInPlace(Assumptions):
    """What a statement relies on is tested where it stands, so that a branch not taken asks for nothing."""

    def __init__(self, expander: _Expander) -> None:
        super().__init__(expander.assumptions.estimates, expander.assumptions.grown)
        self.expander = expander

    def require(self, condition: tree.Expr, reason: str, origin: Origin, code: Code = Code.SHAPE) -> None:
        if condition == FALSE:
            raise Declined(code, reason, origin)
        self.expander.emit(_unless(condition, origin, self.expander.give_up))


def _unless(condition: tree.Expr, origin: Origin, give_up: Storage) -> Branch:
    return Branch(origin, negation(condition), (Store(origin, load(give_up), TRUE),), ())


def _logs(statement: tree.Statement) -> bool:
    if isinstance(statement, tree.Call):
        callee = statement.invocation.procedure
        return bool(callee and callee.parent and callee.parent.name == "log_mod")
    return isinstance(statement, tree.HostOnly) and (statement.stops or statement.verb in ("write", "print"))


def _with_buffers(block: Block) -> Block:
    result: list[loopir.Statement] = []
    for statement in block:
        buffered = _buffered(statement) if isinstance(statement, Loop) else ()
        result += buffered or [loopir.map_blocks(statement, _with_buffers)]
    return tuple(result)


def _buffered(loop: Loop) -> Block:
    """An array assignment that reads what it overwrites goes through a temporary."""
    inner = list(loopir.walk([loop]))
    store = next((s for s in inner if isinstance(s, Store) and loop.index in s.deferred), None)
    reads = (access for statement in inner for access in loopir.reads(statement))
    if not store or all(a == store.target or a.storage is not store.target.storage for a in reads):
        return ()
    loops = [s for s in inner if isinstance(s, Loop) and s.index in store.deferred]
    is_perfect = all(outer.body == (each,) for outer, each in pairwise(loops)) and loops[-1].body[-1] is store
    if not is_perfect or any(constant(each.step) not in (1, -1) for each in loops):
        raise Declined(Code.UNSUPPORTED, "this array assignment reads what it overwrites", loop.origin)
    bounds, subscripts = [], []
    for each in loops:
        low, high = (each.first, each.last)[:: constant(each.step)]
        shift = ZERO if constant(minus(high, low)) is None else low  # a short one can then become scalars
        bounds.append((minus(low, shift), minus(high, shift)))
        subscripts.append(minus(each.index, shift))
    buffer = load(Storage("new", store.target.type, tuple(bounds)), *subscripts)

    def nest(*body: loopir.Statement) -> loopir.Statement:
        for each in reversed(loops):
            body = (replace(each, body=body),)
        return body[0]

    before = loops[-1].body[:-1]  # such as the sum that MATMUL makes for each element
    return nest(*before, Store(loop.origin, buffer, store.value)), nest(
        Store(loop.origin, store.target, buffer)
    )
