"""Checks the statements of a run-time function and turns them into the typed form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from f2wse.csl import comptime, conversions, expressions, modules, operators, places
from f2wse.csl import syntax as s
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.scopes import Scope

Statements = tuple[ir.Statement, ...]


class _Loop(NamedTuple):
    name: str | None
    label: object
    is_block: bool = False


def lower_body(body: s.Block, scope: Scope, routine: ir.Routine) -> list[ir.Statement]:
    statements = _Lowering(routine.result).lower(body, scope)
    if routine.result is not t.VOID and not _ends(statements):
        raise CslError(f"'{routine.name}' can end without returning a value", routine.at)
    return list(statements)


def _ends(statements: Sequence[ir.Statement]) -> bool:
    """Whether control cannot run past the last statement."""
    last = statements[-1] if statements else None
    if isinstance(last, ir.If):
        return _ends(last.then) and _ends(last.otherwise)
    if isinstance(last, ir.While):
        jumps = (node for node in ir.walk(*last.body) if isinstance(node, ir.Jump))
        return last.condition == ir.TRUE and not any(
            j.kind == "break" and j.label is last.label for j in jumps
        )
    return isinstance(last, ir.Return | ir.Jump)


def _mentions_comptime_variable(node: object, scope: Scope) -> bool:
    if isinstance(node, s.Name):
        variable = scope.find(node.name)
        return variable is not None and variable.known and variable.mutable
    children = vars(node).values() if isinstance(node, s.Node) else node if type(node) is tuple else ()
    return any(_mentions_comptime_variable(child, scope) for child in children)


class _Lowering:
    def __init__(self, result: t.Type) -> None:
        self._result = result
        self._loops: list[_Loop] = []

    def lower(self, node: s.Node | None, scope: Scope) -> Statements:
        if node is None:
            return ()
        try:
            return tuple(getattr(self, f"_{type(node).__name__.lower()}")(node, scope))
        except CslError as error:
            error.locate(node.at)
            raise

    def _inside(self, loop: _Loop, node: s.Node, scope: Scope) -> Statements:
        self._loops.append(loop)
        statements = self.lower(node, scope)
        self._loops.pop()
        return statements

    def _block(self, node: s.Block, scope: Scope) -> Iterator[ir.Statement]:
        if node.label:
            loop = _Loop(node.label, object(), is_block=True)
            yield _once(node.at, loop.label, self._inside(loop, s.Block(node.at, node.statements), scope))
            return
        inner = scope.nested()
        for statement in node.statements:
            lowered = self.lower(statement, inner)
            yield from lowered
            if _ends(lowered):  # what follows is dead, and may hold a failing @comptime_assert
                return

    def _comptimeblock(self, node: s.ComptimeBlock, scope: Scope) -> Iterator[ir.Statement]:
        result = comptime.run_block(node.body, scope.at_comptime())
        if result is not ir.NOTHING:
            yield ir.Return(node.at, conversions.coerce(result, self._result))

    def _variable(self, node: s.Variable, scope: Scope) -> Iterator[ir.Statement]:
        comptime.check_local(node)
        type_ = expressions.type_value(node.type, scope) if node.type else None
        if node.comptime:
            assert node.value or type_
            start = expressions.constant(node.value, scope, type_) if node.value else None
            start = start or ir.Const(type_ or t.VOID, places.zero(type_ or t.VOID))
            scope.bind(node.name, start, node.at, mutable=node.kind == "var")
            return
        value = expressions.value(node.value, scope, type_) if node.value else None
        if node.kind == "const" and isinstance(value, ir.Const):
            scope.bind(node.name, value, node.at)
            return
        type_ = value.type if value else type_
        assert type_ is not None
        if type_.comptime_only:
            raise CslError(f"'{node.name}' has the comptime-only type '{type_}' but is not known at comptime")
        variable = ir.Variable(node.name, type_, node.at, node.kind == "var", starts_unset=value is None)
        variable.align = modules.alignment(node, scope)
        yield ir.Assign(node.at, ir.Var(type_, scope.declare(variable)), value)

    def _assign(self, node: s.Assign, scope: Scope) -> Iterator[ir.Statement]:
        if comptime.is_discard(node):
            discarded = expressions.value(node.value, scope)
            if not isinstance(discarded, ir.Const):
                yield ir.Evaluate(node.at, discarded)
            return
        place = comptime.assigned_place(node, scope)
        root = ir.root_of(place)
        if isinstance(root, ir.Var) and root.variable.known:
            comptime.execute(node, scope.at_comptime())
            return
        value = expressions.value(node.value, scope)
        if node.op:
            if any(isinstance(part, ir.Call | ir.IndirectCall) for part in ir.walk(place)):
                pointer = places.address_of(place)  # the calls in the target run once
                saved = ir.Var(pointer.type, ir.Variable("target", pointer.type, node.at, False))
                yield ir.Assign(node.at, saved, pointer)
                place = ir.Target(place.type, saved)
            value = operators.binary(node.op, place, value)
        yield ir.Assign(node.at, place, conversions.coerce(value, place.type))

    def _evaluate(self, node: s.Evaluate, scope: Scope) -> Iterator[ir.Statement]:
        value = expressions.value(node.value, scope)
        if value.type in t.DSDS:
            scope.unit.settings.hazard(node.at, "the new DSD is dropped; the argument itself is not changed")
        if not isinstance(value, ir.Const):
            yield ir.Evaluate(node.at, value)

    def _return(self, node: s.Return, scope: Scope) -> Iterator[ir.Statement]:
        value = expressions.value(node.value, scope) if node.value else ir.NOTHING
        value = conversions.coerce(value, self._result)
        yield ir.Return(node.at, None if value == ir.NOTHING else value)

    def _jump(self, node: s.Jump, scope: Scope) -> Iterator[ir.Statement]:
        for loop in reversed(self._loops):
            named = node.label is not None and loop.name == node.label
            if (named and node.kind == "break") or (not loop.is_block and (named or node.label is None)):
                yield ir.Jump(node.at, node.kind, loop.label)
                return
        raise CslError(f"'{node.kind}' has no matching loop")

    def _if(self, node: s.If, scope: Scope) -> Iterator[ir.Statement]:
        condition = expressions.value(node.condition, scope, t.BOOL)
        if isinstance(condition, ir.Const):  # the other arm is not checked
            yield from self.lower(node.then if condition.value else node.otherwise, scope)
        else:
            yield ir.If(node.at, condition, self.lower(node.then, scope), self.lower(node.otherwise, scope))

    def _switch(self, node: s.Switch, scope: Scope) -> Iterator[ir.Statement]:
        subject = expressions.value(node.subject, scope)
        if isinstance(subject, ir.Const):
            yield from self.lower(expressions.taken_arm(subject, node.arms, scope), scope)
            return
        saved = ir.Var(subject.type, ir.Variable("subject", subject.type, node.at, False))
        yield ir.Assign(node.at, saved, subject)
        arms = expressions.switch_arms(subject.type, node.arms, scope)
        *tested, (_, chain) = [(cases, self.lower(body, scope)) for cases, body in arms]
        for cases, body in reversed(tested):
            chain = (ir.If(node.at, expressions.matches_any(saved, saved, cases), body, chain),)
        yield from chain

    def _while(self, node: s.While, scope: Scope) -> Iterator[ir.Statement]:
        condition = expressions.value(node.condition, scope, t.BOOL)
        if isinstance(condition, ir.Const) and _mentions_comptime_variable(node.condition, scope):
            yield from self._unroll(node, self._while_iterations(node, scope))
        elif condition != ir.FALSE:
            loop = _Loop(node.label, object())
            body = self._inside(loop, node.body, scope)
            yield ir.While(node.at, loop.label, condition, self.lower(node.step, scope), body)

    def _while_iterations(self, node: s.While, scope: Scope) -> Iterator[Scope]:
        while expressions.constant(node.condition, scope, t.BOOL).value:
            yield scope
            if node.step:
                comptime.execute(node.step, scope.at_comptime())

    def _unroll(self, node: s.While | s.For, iterations: Iterator[Scope]) -> Statements:
        """A loop over comptime-only values is repeated in the code."""
        loop = _Loop(node.label, object())
        statements: list[ir.Statement] = []
        for count, scope in enumerate(iterations):
            limit = scope.unit.settings.max_inlined_iterations
            if count == limit:
                raise CslError(f"exceeded the maximum of {limit} inlined iterations")
            statements += self._inside(loop, node.body, scope)
        jumps = [j for j in ir.walk(*statements) if isinstance(j, ir.Jump) and j.label is loop.label]
        if any(jump.kind == "continue" for jump in jumps):
            raise CslError("'continue' in an unrolled loop is not emulated")
        return (_once(node.at, loop.label, tuple(statements)),) if jumps else tuple(statements)

    def _for(self, node: s.For, scope: Scope) -> Iterator[ir.Statement]:
        source = expressions.reference(node.sequence, scope)
        sequence = places.read(source)
        if sequence.type is t.RANGE:
            bounds = sequence.value if isinstance(sequence, ir.Const) else ir.items_of(sequence)
            assert bounds is not None
            if not bounds[0].type.comptime_only:
                yield from self._range_loop(node, scope, *bounds)
                return
        if isinstance(sequence.type, t.Array) and not sequence.type.comptime_only:
            yield from self._array_loop(node, scope, places.as_place(source, node.at))
            return
        items = enumerate(comptime.elements(expressions.constant(node.sequence, scope)))
        yield from self._unroll(node, (comptime.iteration_scope(node, scope, item, i) for i, item in items))

    def _range_loop(
        self, node: s.For, scope: Scope, start: ir.Expr, stop: ir.Expr, step: ir.Expr
    ) -> Iterator[ir.Statement]:
        inner = scope.nested()
        variable = inner.declare(ir.Variable(node.name, start.type, node.at, False))
        count: Statements = ()
        if node.index_name:
            index = ir.Var(t.U16, inner.declare(ir.Variable(node.index_name, t.U16, node.at, False)))
            one = ir.Const(t.U16, 1)
            yield ir.Assign(node.at, index, ir.Const(t.U16, t.U16.high))  # wraps to 0
            count = (ir.Assign(node.at, index, ir.Binary(t.U16, "+", index, one)),)
        loop = _Loop(node.label, object())
        body = self._inside(loop, node.body, inner)
        yield ir.For(node.at, loop.label, variable, start, stop, step, count + body)

    def _array_loop(self, node: s.For, scope: Scope, array: ir.Place) -> Iterator[ir.Statement]:
        type_ = array.type
        assert isinstance(type_, t.Array)
        if len(type_.shape) != 1:
            raise CslError(f"'for' needs a one-dimensional array, got: '{type_}'")
        if isinstance(array, ir.Spill):
            yield ir.Assign(node.at, ir.Var(type_, array.variable), array.value)
            array = ir.Var(type_, array.variable)
        inner = scope.nested()
        item = ir.Var(type_.element, inner.declare(ir.Variable(node.name, type_.element, node.at, False)))
        index = inner.declare(ir.Variable(node.index_name or "_", t.U16, node.at, False))
        fetch = ir.Assign(node.at, item, ir.Element(type_.element, array, (ir.Var(t.U16, index),)))
        loop = _Loop(node.label, object())
        body = self._inside(loop, node.body, inner)
        start, stop, step = (ir.Const(t.U16, bound) for bound in (0, type_.count, 1))
        yield ir.For(node.at, loop.label, index, start, stop, step, (fetch, *body))


def _once(at: Position, label: object, body: Statements) -> ir.Statement:
    """A loop that runs once, so that `break` can leave it."""
    return ir.While(at, label, ir.TRUE, (), (*body, ir.Jump(at, "break", label)))
