"""Python for the body of one routine."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.errors import Position
from f2wse.emulator.codegen.context import Context
from f2wse.emulator.codegen.vectorise import vectorise
from f2wse.emulator.codegen.vectors import VectorExpressions

_MIN_SERIES = 2
_MAX_INLINED = 20  # nodes of a routine that is written out at its calls


class Line(NamedTuple):
    text: str
    at: Position


class _Loop(NamedTuple):
    label: object
    step: tuple[ir.Statement, ...]
    escapes: set[tuple[str, int]]  # jumps from inside it to outer loops: their kind and that loop's depth


class RoutineWriter:
    def __init__(self, context: Context, routine: ir.Routine) -> None:
        self._context = context
        self._routine = routine
        self._expressions = VectorExpressions(context)
        self._lines: list[Line] = []
        self._indent = 1
        self._at = routine.at
        self._loops: list[_Loop] = []
        self._inlined: dict[int, ir.Routine] = {}  # by the identity of the call

    def write(self) -> list[Line]:
        context, routine = self._context, self._routine
        names = [context.names[parameter] for parameter in routine.parameters]
        with self._suite(f"def {context.routines[routine]}({', '.join(names)}):"):
            nodes = list(context.reachable.routines[routine])
            calls = (n.value for n in nodes if isinstance(n, ir.Evaluate) and isinstance(n.value, ir.Call))
            self._inlined = {id(call): call.routine for call in calls if self._can_inline(call)}
            for callee in set(self._inlined.values()):
                nodes += context.reachable.routines[callee]
            targets = (
                n.place.variable for n in nodes if isinstance(n, ir.Assign) and isinstance(n.place, ir.Var)
            )
            shared = sorted({context.names[v] for v in targets if v.is_global and v not in context.addresses})
            if shared:
                self._emit(f"nonlocal {', '.join(shared)}")
            if any(isinstance(node, ir.Jump) for node in nodes):
                self._emit("jump = None")
            for parameter in routine.parameters:
                self._spill(parameter)
            self._block(routine.body)
        return list(self._with_series())

    def _with_series(self) -> Iterator[Line]:
        """Successive operations on memory become one call, which the machine can look up as a whole."""
        plain = self._expressions.plain

        def indent_if_plain(line: Line) -> str | None:
            code = line.text.lstrip()
            return line.text.removesuffix(code) if code in plain else None

        for indent, group in itertools.groupby(self._lines, indent_if_plain):
            lines = list(group)
            if indent is None or len(lines) < _MIN_SERIES:
                yield from lines
            else:
                code = self._expressions.series([plain[line.text.lstrip()] for line in lines])
                yield Line(indent + code, lines[0].at)

    # Output. Costs are gathered, and written out only before code that branches or can see the clock.

    def _emit(self, text: str) -> None:
        self._lines.append(Line("    " * self._indent + text, self._at))

    def _charge(self) -> None:
        expressions = self._expressions
        if expressions.cycles:
            self._emit(f"pe.clock += {expressions.cycles!r}")
        if expressions.float_ops:
            self._emit(f"pe.scalar_ops += {expressions.float_ops}")
        expressions.cycles, expressions.float_ops = 0.0, 0

    @contextmanager
    def _suite(self, header: str) -> Iterator[None]:
        self._emit(header)
        self._indent += 1
        count = len(self._lines)
        yield
        self._charge()
        if len(self._lines) == count:
            self._emit("pass")
        self._indent -= 1

    def _simple(self, text: str, source: ir.Expr) -> None:
        effects = (ir.Call, ir.IndirectCall, ir.Intrinsic, ir.Operation)
        if any(isinstance(node, effects) and node.type not in t.DSDS for node in ir.walk(source)):
            self._charge()
        self._emit(text)

    def _spill(self, variable: ir.Variable) -> None:
        """Python binds parameters and loop variables by name; some of them live in memory."""
        if variable in self._context.addresses:
            self._emit(
                self._expressions.store(ir.Var(variable.type, variable), self._context.names[variable])
            )

    # Statements

    def _block(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            self._at = statement.at
            getattr(self, f"_{type(statement).__name__.lower()}")(statement)

    def _assign(self, node: ir.Assign) -> None:
        expressions = self._expressions
        if node.value is not None:
            self._simple(expressions.store(node.place, expressions.value(node.value)), node.value)
        elif expressions.in_register(node.place):
            self._emit(expressions.store(node.place, "None"))
        else:
            self._emit(f"pe.mark_unset({expressions.address(node.place)}, {node.place.type.size})")

    def _evaluate(self, node: ir.Evaluate) -> None:
        if isinstance(node.value, ir.Map):
            self._map(node.value)
        elif isinstance(node.value, ir.Call) and id(node.value) in self._inlined:
            self._inline(node.value)
        else:
            self._simple(self._expressions.value(node.value), node.value)

    def _can_inline(self, call: ir.Call) -> bool:
        """A library routine keeps its frame, so that a fault in it is reported at the user's line."""
        routine, context = call.routine, self._context
        nodes = context.reachable.routines.get(routine)
        return (
            nodes is not None
            and len(nodes) <= _MAX_INLINED
            and routine is not self._routine
            and not routine.at.file.startswith("<")
            and all(isinstance(argument, ir.Const) for argument in call.arguments)
            and not any(parameter in context.addresses for parameter in routine.parameters)
            and not any(isinstance(node, ir.Return | ir.While | ir.For | ir.Map) for node in nodes)
        )

    def _inline(self, call: ir.Call) -> None:
        """Saves Python a frame, and fixes the keys of DSD operations. The modelled cost is the call's."""
        expressions, inlined = self._expressions, self._inlined
        pairs = zip(call.routine.parameters, call.arguments, strict=True)
        expressions.arguments = {name: value for name, value in pairs if isinstance(value, ir.Const)}
        self._inlined = {}
        self._charge()
        self._block(call.routine.body)
        self._charge()
        expressions.arguments, self._inlined = {}, inlined

    def _return(self, node: ir.Return) -> None:
        value = self._expressions.value(node.value) if node.value else ""
        self._charge()
        self._emit(f"return {value}")

    def _if(self, node: ir.If) -> None:
        expressions = self._expressions
        keyword, owed = "if", (0.0, 0)
        while True:  # a chain of `else if` stays flat, since Python limits nesting
            self._at = node.at
            condition = expressions.value(node.condition)
            expressions.cycles += expressions.timing.branch * (keyword == "if")
            if keyword == "if":
                self._charge()
            owed = expressions.cycles, expressions.float_ops
            with self._suite(f"{keyword} {condition}:"):
                self._block(node.then)
            expressions.cycles, expressions.float_ops = owed
            if len(node.otherwise) != 1 or not isinstance(node.otherwise[0], ir.If):
                break
            keyword, node = "elif", node.otherwise[0]
        if node.otherwise or any(owed):
            with self._suite("else:"):
                self._block(node.otherwise)

    def _while(self, node: ir.While) -> None:
        self._charge()
        condition = self._expressions.value(node.condition)
        with self._loop(f"while {condition}:", node.label, node.step):
            self._block(node.body)
            self._block(node.step)

    def _for(self, node: ir.For) -> None:
        bounds = self._expressions.values((node.start, node.stop, node.step))
        self._charge()
        function = "range" if isinstance(node.step, ir.Const) else "checked_range"
        known = [bound.value for bound in (node.start, node.stop, node.step) if isinstance(bound, ir.Const)]
        unrolled = len(known) == 3 and not range(*known)[self._context.timing.unrolled_trips :]
        header = f"for {self._context.names[node.variable]} in {function}({bounds}):"
        with self._loop(header, node.label, (), unrolled):
            self._spill(node.variable)
            self._block(node.body)

    @contextmanager
    def _loop(
        self, header: str, label: object, step: tuple[ir.Statement, ...], unrolled: bool = False
    ) -> Iterator[None]:
        loop = _Loop(label, step, set())
        self._loops.append(loop)
        with self._suite(header):
            self._expressions.cycles += 0 if unrolled else self._expressions.timing.loop
            yield
        self._loops.pop()
        for kind, depth in sorted(loop.escapes):
            with self._suite(f"if jump == {(kind, depth)!r}:"):
                self._emit("jump = None")
                self._leave(kind, depth)

    def _jump(self, node: ir.Jump) -> None:
        self._leave(node.kind, [loop.label for loop in self._loops].index(node.label))

    def _leave(self, kind: str, depth: int) -> None:
        """Python has no labels, so a jump to an outer loop sets `jump` and breaks out one loop at a time."""
        if depth < len(self._loops) - 1:
            self._loops[-1].escapes.add((kind, depth))
            self._emit(f"jump = {(kind, depth)!r}")
            kind = "break"
        elif kind == "continue":
            self._block(self._loops[depth].step)
        self._charge()
        self._emit(kind)

    def _map(self, node: ir.Map) -> None:
        expressions, routine = self._expressions, node.routine
        streams = [
            (x, p.type) for x, p in zip(node.inputs, routine.parameters, strict=True) if x.type in t.DSDS
        ]
        output = node.output
        to_stream = output is not None and output.type in t.DSDS
        dsds = [expressions.value(output) if output and to_stream else "None"]
        dsds += [expressions.value(operand) for operand, _ in streams]
        fixed = all(isinstance(x, ir.Const) for x in (*node.inputs, output) if x and x.type in t.DSDS)
        types = (str(routine.result), *(str(type_) for _, type_ in streams))
        site = self._context.hoist(f"Site('map', {str(node.at)!r}, {types!r})")
        key = self._save(expressions.key(site, dsds, fixed))
        scalars = [None if x.type in t.DSDS else self._save(expressions.value(x)) for x in node.inputs]
        pointer = self._save(expressions.value(output)) if output and not to_stream else None
        expressions.cycles += expressions.timing.map_start
        self._charge()
        in_memory = all(operand.type in t.MEMORY_DSDS for operand, _ in streams)
        suitable = output is not None and output.type in t.MEMORY_DSDS and in_memory
        whole = vectorise(self._context, routine, [name is None for name in scalars]) if suitable else None
        if whole is None:
            self._map_loop(node, key, scalars, pointer)
            return
        function = expressions.temporary()
        arrays = [name for name, scalar in zip(whole.parameters, scalars, strict=True) if not scalar]
        given = [f"{name}={scalar}" for name, scalar in zip(whole.parameters, scalars, strict=True) if scalar]
        with self._suite(f"def {function}({', '.join(arrays + given)}):"):
            for line in whole.lines:
                self._emit(line)
        cost = f"{whole.cycles + expressions.timing.scalar * (len(streams) + 1):g}, {max(whole.float_ops, 1)}"
        with self._suite(f"if not pe.map_at_once({key}, {function}, {whole.reads!r}, {cost}):"):
            self._map_loop(node, key, scalars, pointer)

    def _save(self, code: str) -> str:
        name = self._expressions.temporary()
        self._emit(f"{name} = {code}")
        return name

    def _map_loop(self, node: ir.Map, key: str, scalars: list[str | None], pointer: str | None) -> None:
        """Each step of the loop gets an index into memory, or a one-word key, for each DSD."""
        context, expressions, routine = self._context, self._expressions, node.routine
        steps, arguments = [expressions.temporary()], []
        for operand, parameter, scalar in zip(node.inputs, routine.parameters, scalars, strict=True):
            if scalar:
                arguments.append(scalar)
                continue
            steps.append(expressions.temporary())
            from_memory = f"{context.view(parameter.type)}[{steps[-1]}]"
            arguments.append(
                f"(yield from pe.receive({steps[-1]}))" if operand.type is t.FABIN else from_memory
            )
        result = expressions.call(routine, ", ".join(arguments))
        has_float_ops = any(
            isinstance(part, ir.Binary | ir.Unary | ir.Call) and isinstance(part.type, t.Float)
            for part in context.reachable.routines[routine]
        )
        if pointer:
            size = t.size_of(routine.result)
            self._emit(f"{pointer} = pe.touch(locate({pointer}, 0, {size}, {size}), {size}, True) // {size}")
        self._emit(f"for {', '.join(steps)}, in pe.map_steps({key}, {int(not has_float_ops)}):")
        if routine in context.with_operations:  # this loop uses memory without asking first
            result = f"({result}, pe.catch_up())[0]"
        if node.output is None:
            self._emit(f"    {result}")
        elif node.output.type is t.FABOUT:
            self._emit(f"    yield start({steps[0]}, {routine.result}({result}), 0)")
        else:
            self._emit(f"    {context.view(routine.result)}[{pointer or steps[0]}] = {result}")
