"""Inlining: binds dummies to their arguments, and gives locals their storage.

call clear(u(2:, j))     ->      u(2, j) = 0            where clear(a) does a(1) = 0
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from f2wse.analysis.effects import Effects
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import FALSE, constant
from f2wse.fortran.tree import Designator, Expr, Invocation, Scope, Symbol
from f2wse.frontend.build import intrinsics
from f2wse.frontend.build.expressions import Positions, Value, elementwise, scalar_value
from f2wse.frontend.build.sequences import Sequences
from f2wse.frontend.build.statuses import INQUIRIES
from f2wse.frontend.build.storage import ONE, check_symbol, whole_view
from f2wse.loopir.nodes import Declined, Frame, Storage, View, load

DEEPEST_CALL = 30

Actual = View | Value | Declined | None
Presence = dict[Symbol, Expr | Declined]


class Inliner(Sequences):
    @abstractmethod
    def procedure_body(self, procedure: Scope) -> None: ...

    @abstractmethod
    def may_recur(self, procedure: Scope) -> bool:
        """Whether `procedure_body` sees to it that calls of it within itself come to an end."""

    def intrinsic(self, call: tree.Intrinsic) -> Value:
        if call.name in INQUIRIES:
            return scalar_value(self.status(call.name, call.args[0]))
        return intrinsics.evaluate(self, call)

    def function(self, call: Invocation) -> Value:
        procedure = self._inlinable(call)
        actuals, presence = self._actuals(call)
        if "elemental" in procedure.attributes and call.rank:
            values = [self._as_value(actual) for actual in actuals if actual]

            def combine(*items: Expr) -> Expr:
                remaining = iter(items)
                elements = [a and scalar_value(next(remaining)) for a in actuals]
                with self._given(presence):
                    return self._result(procedure, elements).at(())

            return elementwise(combine, call.type, values)
        with self._given(presence):
            return self._result(procedure, actuals)

    @contextmanager
    def _given(self, presence: Presence) -> Iterator[None]:
        outer, self.presence = self.presence, {**self.presence, **presence}
        try:
            yield
        finally:
            self.presence = outer

    def _result(self, procedure: Scope, actuals: Sequence[Actual]) -> Value:
        assert procedure.result
        if procedure.result.has("pointer") and procedure.result.shape:
            # It is a variable, which a call may change, and a value could not stand for it.
            raise Declined(Code.ALIAS, f"the result of {procedure.name} is a pointer")
        caller = self.frame
        self.frame = self._inline(procedure, actuals, None)
        try:
            return self.value_of(self.named(procedure.result))
        finally:
            self.frame = caller

    def subroutine(self, statement: tree.Call) -> None:
        procedure = self._inlinable(statement.invocation)
        actuals, presence = self._actuals(statement.invocation)
        shaped = [a for a in actuals if isinstance(a, View | Value) and a.spans]
        if "elemental" not in procedure.attributes or not shaped:
            with self._given(presence):
                self._inline(procedure, actuals, statement)
            return

        def at(actual: Actual, positions: Positions) -> Actual:
            if isinstance(actual, View) and actual.spans:
                return View(actual.storage, self.element(actual, positions).subscripts, ())
            return scalar_value(actual.at(positions)) if isinstance(actual, Value) else actual

        def body(positions: Positions, _: object) -> None:
            elements = [at(actual, positions) for actual in actuals]
            with self._given(presence):
                self._inline(procedure, elements, None)

        self.over(shaped[0].spans, body, "call")

    def _inlinable(self, call: Invocation) -> Scope:
        procedure = call.procedure
        if procedure is None:
            what = f"the intrinsic {call.name} runs only on the host" if call.is_intrinsic else ""
            raise Declined(
                Code.CALL,
                what or f"the source of {call.name or 'what it calls'} is not given, or cannot be told",
            )
        units = {frame.unit for frame in self.frame.chain()}
        if (procedure in units and not self.may_recur(procedure)) or len(units) > DEEPEST_CALL:
            raise Declined(Code.CALL, f"{procedure.name} is recursive")
        if "entry" in procedure.attributes:
            raise Declined(Code.CALL, f"{procedure.name} has an ENTRY statement")
        return procedure

    def _actuals(self, call: Invocation) -> tuple[list[Actual], Presence]:
        assert call.procedure
        actuals: list[Actual] = []
        presence: Presence = {}
        for name, arg in zip(call.procedure.dummies, call.args, strict=True):
            dummy = call.procedure.names.get(name)
            if isinstance(dummy, Symbol) and dummy.has("optional"):
                presence[dummy] = self.supplies(arg, dummy)
                if presence[dummy] == FALSE:
                    actuals.append(None)
                    continue
            try:
                actuals.append(
                    self._actual(arg, dummy if isinstance(dummy, Symbol) else None) if arg else None
                )
            except Declined as problem:
                # It matters only if the device needs that dummy, or if evaluating it does something.
                if problem.loops or (
                    arg and any(isinstance(e, Invocation) for e in tree.subexpressions(arg))
                ):
                    raise
                if isinstance(arg, Designator):
                    reading = Effects(reads=frozenset([self.context.effects.path(arg)]))
                    (problem.stands_for,) = self.storages.translate(reading, self.frame).reads
                actuals.append(problem)
        return actuals, presence

    def _actual(self, arg: Expr, dummy: Symbol | None) -> Actual:
        if not isinstance(arg, Designator):
            return self.value(arg)
        if dummy and dummy.has("pointer") and arg.last.has("pointer"):
            return self.pointer(arg)
        view = self.held(self.view(arg), arg.last.name)
        *outer, last = arg.parts
        if dummy and dummy.shape and last.symbol.shape and not view.spans:
            return replace(view, array=self.view(replace(arg, parts=(*outer, tree.Part(last.symbol)))))
        return view

    def _as_value(self, actual: View | Value | Declined) -> Value:
        if isinstance(actual, Declined):
            raise actual
        return self.value_of(actual) if isinstance(actual, View) else actual

    def _inline(self, procedure: Scope, actuals: Sequence[Actual], statement: tree.Call | None) -> Frame:
        caller, frame = self.frame, Frame(procedure, self.frame, statement)
        self.storages.scopes[frame].add(procedure)
        pairs = [(procedure.names.get(n), a) for n, a in zip(procedure.dummies, actuals, strict=True)]
        dummies = {dummy: actual for dummy, actual in pairs if isinstance(dummy, Symbol)}
        for dummy, actual in dummies.items():
            if text := self._shortened(dummy, actual):
                dummies[dummy] = self._copy(dummy, text, frame)
            elif isinstance(actual, Value) or (isinstance(actual, View) and dummy.has("value")):
                value = self._as_value(actual)
                dummies[dummy] = (
                    _too_short(dummy) if _fixed_length(dummy) else self._copy(dummy, value, frame)
                )
        self.frame = frame
        try:
            # Scalars and assumed shapes first, since the bounds of the others may use them.
            for dummy in sorted(dummies, key=lambda d: (bool(d.shape), any(e.high for e in d.shape))):
                self.bindings[dummy] = self._binding(dummy, dummies[dummy])
            self.declare(procedure)
            self.procedure_body(procedure)
        finally:
            self.frame = caller
        return frame

    def _shortened(self, dummy: Symbol, actual: Actual) -> Value | None:
        """What a dummy of fixed length sees of a literal string, as the BLAS see 'N' of 'No transpose'."""
        length = _fixed_length(dummy)
        if not length or not isinstance(actual, View | Value) or actual.spans or dummy.shape:
            return None
        if isinstance(actual, View) and (actual.storage.role != "temporary" or actual.storage.rank):
            return None
        text = self._as_value(actual).at(())
        if not isinstance(text, tree.Literal) or not isinstance(text.value, str) or len(text.value) < length:
            return None
        return scalar_value(replace(text, value=text.value[:length]))

    def _copy(self, dummy: Symbol, value: Value, frame: Frame) -> View:
        if value.spans:
            return self.materialise(value, dummy.name, path=(dummy,), owner=frame)
        storage = Storage(dummy.name, value.type, path=(dummy,), owner=frame, loops=self.loops)
        self.store(load(storage), value.at(()))
        return whole_view(storage)

    def _binding(self, dummy: Symbol, actual: Actual) -> View | Declined | None:
        if actual and dummy.has("intent(out)"):
            is_finalised = self.context.effects.dispatch.finalisers(dummy.type)
            if dummy.has("allocatable", "pointer") or _resets(dummy.type) or is_finalised:
                raise Declined(Code.ALLOCATION, f"INTENT(OUT) resets {dummy.name} at each call")
        if not isinstance(actual, View):
            assert not isinstance(actual, Value)
            return actual
        try:
            check_symbol(dummy)
            type, wanted = actual.storage.type, dummy.type.derived
            is_selected = wanted and type.derived in list(wanted.lineage())  # by a SELECT TYPE on the way
            if dummy.type != type and not is_selected and not (dummy.has("class") and type.derived):
                reason = f"the dummy {dummy.name} is {dummy.type}, and its argument {type}"
                raise Declined(Code.TYPE, reason)
            if wanted and not dummy.has("class") and self.storages.dynamic_type(actual.storage) is not wanted:
                self.storages.narrowed.add(actual.storage)
            if dummy.type.base == "character" and not dummy.has("assumed length"):
                length, path = _fixed_length(dummy), actual.storage.path
                if not length or not path or length != _fixed_length(path[-1]):
                    raise _too_short(dummy)
            if dummy.has("allocatable", "pointer") or not (dummy.shape or actual.spans):
                return actual
            return self.reshaped(dummy, actual)
        except Declined as problem:
            problem.stands_for = actual.storage.path
            return problem

    def declare(self, scope: Scope) -> None:
        """Gives storage to the variables of a procedure or BLOCK that is being entered."""
        for symbol in [*scope.symbols(), *filter(None, [scope.result])]:
            if symbol.is_static or symbol.has("dummy", "parameter", "external", "intrinsic", "associate"):
                continue
            if not symbol.has("pointer") and self.context.effects.dispatch.finalisers(symbol.type):
                raise Declined(Code.CALL, f"{symbol.name} has a FINAL procedure")
            try:
                self.bindings[symbol] = self._declared(symbol)
            except Declined as problem:
                self.bindings[symbol] = problem
            if symbol.first_value:
                value = self.value(symbol.first_value)
                self.assign(self.named(symbol), value)

    def _declared(self, symbol: Symbol) -> View | None:
        if symbol.has("allocatable"):
            return None
        if symbol.has("pointer"):
            if not symbol.shape:
                raise Declined(Code.ALIAS, f"{symbol.name} is a local pointer to a scalar or record")
            ends = ((None, None),) * len(symbol.shape)
            return whole_view(replace(self.local(symbol, ()), ends=ends, moves=True))
        bounds = [(self.bound(e.low or ONE, symbol), self.bound(e.high or ONE, symbol)) for e in symbol.shape]
        return whole_view(self.local(symbol, tuple(bounds)))


def _fixed_length(symbol: Symbol) -> int | None:
    if symbol.type.base != "character" or symbol.has("assumed length", "allocatable", "pointer", "associate"):
        return None
    return constant(symbol.length) if symbol.length else 1


def _too_short(dummy: Symbol) -> Declined:
    return Declined(Code.TYPE, f"the string {dummy.name} may be shorter than its argument")


def _resets(type: tree.Type) -> bool:
    components = type.derived.components.values() if type.derived else ()
    return any(c.value or c.has("allocatable", "pointer") or _resets(c.type) for c in components)
