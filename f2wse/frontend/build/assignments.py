"""Scalarisation of assignments and WHERE, and the statements that move pointers or allocations.

where (u > 0) v = u      ->      do i = 1, n
                                   if (u(i) > 0) v(i) = u(i)
"""

from collections.abc import Sequence

from f2wse.analysis.reachability import procedures_run_by
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import both, integer, negation
from f2wse.fortran.tree import INTEGER, LOGICAL, Designator, Expr, Triplet
from f2wse.frontend.build.expressions import Value, elementwise
from f2wse.frontend.build.extremes import folds_line
from f2wse.frontend.build.jumps import Jumps
from f2wse.frontend.build.records import assign_record, require_alike
from f2wse.frontend.build.storage import ONE, whole_view
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import plus
from f2wse.loopir.nodes import Address, Declined, Index, Span, Storage, load


class Assignments(Jumps):
    def _assignment(
        self, statement: tree.Assignment, mask: Value | None = None, outer: tuple[Index, ...] = ()
    ) -> None:
        if not (mask or outer) and (self._record(statement) or folds_line(self, statement)):
            return
        target, value = statement.target, self.value(statement.value)
        resizes = (
            target.last.has("allocatable") and not target.parts[-1].subscripts and value.spans and not mask
        )
        if resizes:
            source = (
                self.view(statement.value).lows
                if isinstance(statement.value, Designator) and _is_whole_array(statement.value)
                else (ONE,) * len(value.spans)
            )
            bounds = [
                (low, plus(plus(low, span.count), -1)) for low, span in zip(source, value.spans, strict=True)
            ]
            if self._is_unallocated(target):
                self._give_bounds(target, bounds)
            elif (storage := self.view(target).storage).role == "host":
                self.storages.assignments[self.origin] = storage, tuple(bounds)
        view = self.view(target)
        if target.last.has("allocatable") and not target.last.shape and view.storage.role == "host":
            allocated = loopir.Status(LOGICAL, view.storage, "allocated")
            self.assumptions.require(
                allocated, f"the assignment to {target.last.name} allocates it", self.origin
            )
        for own, other in zip(view.spans, value.spans if resizes else (), strict=False):
            reason = f"the assignment to {target.last.name} changes its shape"
            self.assumptions.require_equal(own.count, other.count, reason, self.origin)
        self.assign(view, value, mask, outer)

    def _record(self, statement: tree.Assignment) -> bool:
        """Builds the statement, if it assigns one record to another."""
        target, source = statement.target, statement.value
        if not target.type.derived or not isinstance(source, Designator):
            return False
        own, other = (self.held(self.view(side), side.last.name) for side in (target, source))
        if target.last.has("allocatable") and not target.parts[-1].subscripts:
            require_alike(self, own, other)
        assign_record(self, own, other)
        return True

    def _where(self, statement: tree.Where, pending: Value | None) -> None:
        for branch in statement.branches:
            mask = pending
            if branch.condition:
                test = self.value(branch.condition)
                test = elementwise(both, LOGICAL, [pending, test]) if pending else test
                alone = len(statement.branches) == 1 and len(branch.body) == 1
                mask = test if alone else self.value_of(self.materialise(test, "mask"))
                rest = elementwise(negation, LOGICAL, [mask])
                pending = elementwise(both, LOGICAL, [pending, rest]) if pending else rest
            for inner in branch.body:
                with self._at(inner):
                    self.carried_out[inner.line] = None
                    if isinstance(inner, tree.Where):
                        self._where(inner, mask)
                    elif isinstance(inner, tree.Assignment):
                        self._assignment(inner, mask)
                    else:
                        raise Declined(Code.UNSUPPORTED, "this WHERE holds more than assignments")

    # Pointers and allocation

    def _pointer_assignment(self, statement: tree.PointerAssignment) -> None:
        tag = self.pointer(statement.target).storage.tag
        if tag is None:
            reason = f"{statement.target.last.name} is not a plain pointer to an array"
            raise Declined(Code.ALIAS, reason)
        value: Expr = Address(INTEGER, None)
        if statement.value:
            view = self.held(self.view(statement.value), statement.target.last.name)
            view = self.remapped(statement.target, view)
            first = view.items[0] if view.items else None
            entire = view.storage.tag and view.items[1:] == whole_view(view.storage).items
            entire = entire and view.lows == whole_view(view.storage).lows
            value = first if entire and first and not isinstance(first, Span) else Address(INTEGER, view)
        self.store(load(tag), value)

    def _is_unallocated(self, variable: Designator) -> bool:
        return len(variable.parts) == 1 and self.bindings.get(variable.root, False) is None

    def _give_bounds(self, variable: Designator, bounds: Sequence[tuple[Expr, Expr]] | None) -> None:
        """Only for a procedure's own arrays, and only on every path, so that bounds are always known."""
        symbol = variable.root
        statement = self.origin.statement
        own = (
            len(variable.parts) == 1
            and symbol.scope in self.storages.scopes[self.frame]
            and symbol.has("allocatable")
        )
        if not own or symbol.is_static or symbol.has("dummy") or symbol.type.derived:
            raise Declined(
                Code.ALLOCATION, f"{variable.last.name} is allocated or deallocated inside the loop"
            )
        position = self.context.graph.positions[statement]
        parent, block = position.parent, position.block
        on_every_path = not parent or (isinstance(parent, tree.Construct) and parent.inner is symbol.scope)
        runs_once = all(isinstance(outer, tree.If) for outer in self.context.graph.enclosing(statement))
        if not (on_every_path or _is_paired(block, symbol) or (runs_once and _is_confined(block, symbol))):
            raise Declined(
                Code.ALLOCATION, f"{symbol.name} is allocated or deallocated under a condition or in a loop"
            )
        for _, high in bounds or ():
            self.unroll_for_extent(high)
        held = tuple((self.capture(a, symbol.name), self.capture(b, symbol.name)) for a, b in bounds or ())
        self.bindings[symbol] = None if bounds is None else whole_view(self.local(symbol, held))

    def _allocate(self, statement: tree.Allocate) -> None:
        for item in statement.items:
            ends = [s for s in item.parts[-1].subscripts or () if isinstance(s, Triplet)]
            bounds = [(self.integer(s.low), self.integer(s.high)) for s in ends if s.low and s.high]
            if statement.source and not bounds:
                spans = self.value(statement.source).spans
                source = statement.source
                lows = self.view(source).lows if isinstance(source, Designator) else (ONE,) * len(spans)
                bounds = [
                    (low, plus(plus(low, span.count), -1)) for low, span in zip(lows, spans, strict=True)
                ]
            self._give_bounds(item, None if statement.how == "deallocate" else bounds)
            if statement.source and statement.how == "source":
                self.assign(self.named(item.root), self.value(statement.source))
        for status in statement.status:
            if status.type.base == "integer":
                self.assign(self.view(status), self.value(integer(0)))

    def _moves(self, moves: Sequence[tree.Call]) -> None:
        """MOVE_ALLOCs that hand arrays round and leave each allocated are exchanges of contents."""
        holds: dict[object, Storage | None] = {}
        arrays: dict[object, Storage] = {}
        problem = Declined(Code.ALLOCATION, "these MOVE_ALLOC calls do more than exchange whole arrays")
        for move in moves:
            source, target = (self._movable(arg, problem) for arg in move.invocation.args)
            if source not in holds and isinstance(source, Storage):
                holds[source] = arrays[source] = source
            if holds.get(target) or not holds.get(source):
                raise problem
            holds[target], holds[source] = holds[source], None
        for place, content in holds.items():
            if (place in arrays) != (content is not None):
                raise problem
            if (
                isinstance(place, Storage)
                and place not in arrays
                and self.context.graph.is_used_after(self.statements, place.path)
            ):
                raise problem
        now = list(arrays.values())
        for position, array in enumerate(arrays.values()):
            other = now.index(holds[array] or array)
            if other != position:
                self.emit(loopir.Swap(self.origin, array, list(arrays.values())[other]))
                now[position], now[other] = now[other], now[position]

    def _movable(self, arg: Expr | None, problem: Declined) -> Storage | tree.Symbol:
        if not isinstance(arg, Designator) or not arg.rank or arg.type.derived:
            raise problem
        if any(part.symbol.has("target") for part in arg.parts):
            raise Declined(
                Code.ALIAS, f"{arg.last.name} is a TARGET, so pointers may follow it when it is moved"
            )
        return arg.root if self._is_unallocated(arg) else self.view(arg).storage


def _is_whole_array(value: Designator) -> bool:
    """Only that hands its lower bounds on."""
    return bool(value.last.shape) and not value.parts[-1].subscripts


def _is_paired(block: tree.Block, symbol: tree.Symbol) -> bool:
    """Whether the block allocates the array and then frees it, so that nothing outside sees its bounds."""
    own = (s for s in block if isinstance(s, tree.Allocate) and any(x.root is symbol for x in s.items))
    return [statement.how == "deallocate" for statement in own] == [False, True]


def _is_confined(block: tree.Block, symbol: tree.Symbol) -> bool:
    """Whether no statement outside the block names the array, as when only the end of the call frees it."""
    unit, inside = symbol.scope.unit, set(tree.walk(block))
    everything = tree.walk(
        statement for own in (unit, *procedures_run_by(unit.body)) for statement in own.body
    )
    exprs = (
        expr for statement in everything if statement not in inside for expr in tree.expressions(statement)
    )
    nodes = (node for expr in exprs for node in tree.subexpressions(expr))
    return not any(isinstance(node, Designator) and node.root is symbol for node in nodes)
