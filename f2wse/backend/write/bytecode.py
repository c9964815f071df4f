"""Writes kernels, copies and rounds as bytecode, for a step whose straight code would not fit a PE.

Straight code has a DSD operation for each operation of the source, at about 60 bytes with its descriptors.
Here each kind of operation is written once, as a routine, and an instruction names it and its operands.
runtime/csl/interpreter.csl describes the format.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from f2wse.backend.allocate.code_size import DSD_OPERATION_BYTES, OPERATOR_BYTES
from f2wse.backend.plan import (
    Builtin,
    Copy,
    Declare,
    Exchange,
    Fold,
    Instruction,
    Kernel,
    Mapped,
    Message,
    Operation,
    Paired,
    Regroup,
    Step,
    Store,
    Window,
    width,
)
from f2wse.backend.write.bytecode_tables import Arms, Encoded, Name, Rows, Words, constant_array, encoded
from f2wse.backend.write.dsd_code import LARGEST_STRIDE, NO_SHIFT, Dimension, Index, flattened
from f2wse.backend.write.exchange_code import ExchangeCode
from f2wse.backend.write.kernel_code import KernelBody
from f2wse.backend.write.listing import Paragraph
from f2wse.backend.write.pair_code import strip_call
from f2wse.backend.write.scalar_code import bare, braced, indented, module, value_type, where
from f2wse.ir.nodes import Const, Expr, Read, Type, Var
from f2wse.ir.operators import number
from f2wse.passes.cells import Span

MOST_AXES = 3
PACKED = "-1"  # in place of the strides of a vector without gaps
RETURN, WAIT, GO_ON = Name("RETURN", 0), Name("WAIT", 1), Name("GO_ON", 2)  # why the interpreter stops


@dataclass(frozen=True, slots=True)
class _Side:
    """A box along one axis. Its values are known at compile time, but may differ among the PEs."""

    axis: int | None = None  # none for a side of one cell that only fills the place
    first: Index = NO_SHIFT
    count: int | str = 1
    most: int = 1


class _Operand(NamedTuple):
    array: str
    start: Index
    strides: Mapping[int, int] | None  # by axis; none if the cells follow each other without gaps


class _Instruction(NamedTuple):
    routine: Name
    vectors: Sequence[_Operand]
    scalars: Sequence[Name] = ()
    has_slots: bool = True  # if not, the routine itself sees to its vector


class _Body(KernelBody):
    """Has no function to keep values in, so it writes them out where they are used."""

    def constant(self, name: str, value: str) -> Index:
        return Index(0, ((value, 1),), is_comptime=False)

    def operand(self, read: Read) -> _Operand:
        if self.code.arrays[read.field].is_vector:
            return _Operand(read.field, self.offset(read), None)
        steps = {axis: loop.stride for axis, loop in zip(self.counts, self.loops(read), strict=True)}
        return _Operand(read.field, self.offset(read), {**self.code.dsds.strides(read.field), **steps})


def may_lie_in_bytecode(step: Step) -> bool:
    """If only as a call of its straight code."""
    return isinstance(step, Kernel | Copy | Exchange | Regroup | Declare)


def in_bytecode(step: Step) -> bool:
    """Whether the step needs no straight code. Scalar code, loops, turns and travelling sums do."""
    match step:
        case Kernel():
            has_loops = any(extent.most > 1 and extent.axis not in step.run for extent in step.extents)
            return not has_loops and not isinstance(step.operations[0], Store)
        case Copy():
            return _counts(step.source) == _counts(step.target)
        case Exchange():
            return step.turns == 1 and not any(m.combine or m.weights or m.terms for m in step.messages)
    return False


def _counts(window: Window) -> dict[int, int]:
    return {axis: last - first + 1 for axis, (first, last) in window.cells.items()}


class Bytecode:
    def __init__(self, exchanges: ExchangeCode) -> None:
        self.exchanges = exchanges
        self.kernels, self.dsds, self.size = exchanges.kernels, exchanges.dsds, exchanges.size
        self.scalar = self.kernels.scalar
        self.lines: list[Paragraph] = []
        self.words = Words()
        self.box: Name | None = None  # the one that holds at the end of the bytecode so far
        self.rank = 1
        self.slots = Counter({0: 1})  # the words of each operand's
        self.round_words = 0  # of the messages of one round, which take the same room in turn
        self.waits = False
        self.boxes, self.vectors, self.strides, self.conditions = Rows(), Rows(), Rows(), Rows()
        self.routines, self.tests, self.buffers = Arms(self.size), Arms(self.size), Arms(self.size)
        self.scalars = {kind: Arms(self.size) for kind in (Type.REAL, Type.DOUBLE, Type.INT)}
        self.arities: dict[Name, tuple[int, int, int]] = {}
        why = self.scalar.call("interpreter", "operand", ["0"])
        self.stop = self.routine("stop", [f"stop({why});", "return;"], 0, 0, 1)
        self.enter = self.routine("box", [], 0, 0, 1)

    @property
    def slots_words(self) -> int:
        return max(self.slots.total(), self.round_words)

    def stretch(self, steps: Sequence[Step], waits: bool) -> int:
        """Where its bytecode starts. One that `waits` ends by going to a piece, and any other returns."""
        start, self.box = self.words.count, None
        self.size.keep()
        parts: list[tuple[Paragraph, list[Encoded]]] = []  # each with its heading
        for step in steps:
            match step:
                case Kernel():
                    parts.append((Paragraph([f"// {where(step.source)}"], step.source), self.kernel(step)))
                case Copy():
                    parts.append((Paragraph([]), self.copy(step)))
                case Regroup():
                    parts.append((Paragraph([]), self.call(self.exchanges.regroup(step))))
                case Exchange():
                    parts.append((Paragraph([f"// {', '.join(step.labels)}"]), self.exchange(step)))
        parts.append((Paragraph([]), [encoded(self.stop, GO_ON if waits else RETURN)]))
        lines = iter(self.words.add([each for _, instructions in parts for each in instructions]))
        self.lines.append(Paragraph([f"// From word {start}"]))
        for heading, instructions in parts:
            own = filter(None, islice(lines, len(instructions)))
            self.lines.append(Paragraph([*heading.lines, *own], heading.origin))
        self.waits |= waits
        return start

    # Instructions

    def routine(self, stem: str, statements: Sequence[str], results: int, vectors: int, words: int) -> Name:
        name = self.routines.name(stem.upper().replace(".", "_"), *statements)
        self.arities[name] = results, vectors, words
        return name

    def call(self, function: str) -> list[Encoded]:
        """Of straight code, which knows by itself on which PEs it has work."""
        routine = self.routine("call", [f"{function}();"], 0, 0, 0)
        return self.in_box(self.condition({}), [], [_Instruction(routine, [])])

    def condition(self, pes: Mapping[int, Span], tests: Sequence[str] = ()) -> Name:
        """Its row has a test, and the first and last PE along each of x and y that has several."""
        placement = self.dsds.placement
        lines = {axis.role: (0, axis.pes - 1) for axis in placement.finest if not axis.is_local}
        lines |= {placement.axes[n].role: span for n, span in pes.items() if not placement.axes[n].is_local}
        test = self.tests.name("test", f"return {' and '.join(tests) or 'true'};")
        return self.conditions.name("when", test, *(end for role in sorted(lines) for end in lines[role]))

    def in_box(
        self, condition: Name, sides: Sequence[_Side], instructions: Sequence[_Instruction]
    ) -> list[Encoded]:
        """`sides` has the slowest first."""
        operands = [operand for each in instructions for operand in each.vectors]
        order = _fastest_first(sides, operands)
        self.rank = max(self.rank, len(order))
        order += [_Side()] * (MOST_AXES - len(order))
        box = self.boxes.name("box", condition, *(word for s in order for word in (s.first, s.count)))
        lines, self.box = [encoded(self.enter, box)] if box != self.box else [], box
        for each in instructions:
            for slot, operand in enumerate(each.vectors if each.has_slots else ()):
                self.slots |= Counter({slot: self.gathered_words(operand, order)})
            names = [self.vector(operand, order) for operand in each.vectors]
            lines.append(encoded(each.routine, *names, *each.scalars))
        return lines

    def gathered_words(self, operand: _Operand, sides: Sequence[_Side]) -> int:
        """The room that it needs in a slot, or 0 if a DSD can reach it where it is."""
        planes = width(self.dsds.arrays[operand.array].type)
        is_direct = planes == 1 and _is_one_run(operand, sides)
        return 0 if is_direct else planes * math.prod(side.most for side in sides)

    def vector(self, operand: _Operand, sides: Sequence[_Side]) -> Name:
        """Its entry leaves out where the box starts, so that it serves other boxes too."""
        start, strides, array = operand.start, PACKED, self.dsds.arrays[operand.array]
        if operand.strides is not None:
            steps = [_stride(operand, side) for side in sides]
            strides = str(self.strides.name("strides", array.plane * (array.type is Type.DOUBLE), *steps))
            for side, step in zip(sides, steps, strict=True):
                start += side.first * -step
        start, index = start.collected(), "index"
        if not start.is_comptime:
            self.size.add(4 * OPERATOR_BYTES * len(start.variables))
            start, index = Index(start.constant), f"index + {replace(start, constant=0)}"
        storage = self.dsds.storage(operand.array)
        element = f"&{storage}[{index}]"
        if not array.type.is_real:
            element = f"@ptrcast(*f32, {element})"
        self.size.add(OPERATOR_BYTES)
        buffer = self.buffers.name(f"in_{storage}", f"return {element};")
        return self.vectors.name(f"on_{storage}", buffer, start, strides)

    # Kernels

    def kernel(self, kernel: Kernel) -> list[Encoded]:
        if not in_bytecode(kernel):
            return self.call(self.kernels.kernel(kernel))
        return [line for case in self.cases(kernel) for line in self.lattice(kernel, *case)]

    def cases(self, kernel: Kernel) -> Iterator[tuple[list[str], dict[int, int]]]:
        """The tests and the parities of each lattice of points that the kernel visits."""
        if not kernel.colours:
            yield [], {}
        for colour in kernel.colours:
            for test, parities in self.kernels.lattices(colour):
                tests = [] if isinstance(colour.condition, Const) else [self.scalar(colour.condition)]
                yield tests + [test] * bool(test), parities

    def lattice(self, kernel: Kernel, tests: list[str], parities: Mapping[int, int]) -> list[Encoded]:
        body, sides = _Body(self.kernels, kernel, parities), []
        body.walk()
        for extent in kernel.extents:
            start = body.starts[extent.axis]
            first = start if start.is_comptime and extent.axis not in parities else Index()
            sides.append(_Side(extent.axis, first, body.counts.get(extent.axis, 1), extent.most))
        pes, guards = body.guards()
        condition = self.condition(pes, tests + guards)
        return self.in_box(condition, sides, [i for o in kernel.operations for i in self.operation(body, o)])

    def operation(self, body: _Body, operation: Operation) -> list[_Instruction]:
        match operation:
            case Builtin(_, target, (source,)) if target.type is Type.DOUBLE:  # a copy, or a clearing
                load = (
                    ("load", source) if isinstance(source, Read) else ("load_scalar", number(0, target.type))
                )
                return self.operation(body, Paired(target, (Instruction(load[0], load[1:]),), 0))
            case Paired():
                return self.in_strips([*operation.instructions, operation.ending], body.operand)
        return [self.instruction(body, operation)]

    def instruction(self, body: _Body, operation: Operation) -> _Instruction:
        """The routine is the operation's straight code, with whatever operands an instruction names."""
        reads: list[Read] = []
        values: list[Expr] = []

        def stand_in(operand: Expr) -> Expr:
            if isinstance(operand, Read):
                reads.append(operand)
                return Read(f"operand_{len(reads) - 1}", (), operand.type)
            if isinstance(operand, Const) and operand.type is Type.BOOL and _is_call(operation):
                return operand
            values.append(operand)
            return Var(str(len(values) - 1), operand.type)

        def text(operand: Expr) -> str:
            if isinstance(operand, Read):
                return operand.field
            assert isinstance(operand, Var)
            return self.fetched(operand.type, len(reads) + int(operand.name))

        general = with_operands(operation, stand_in)
        statements = body.preludes([general], f"{self.size.use('interpreter', 'length')}()")
        statements.append(body.operation(general, text))
        stem = operation.name if isinstance(operation, Builtin) else type(operation).__name__
        results = int(not isinstance(operation, Fold))
        routine = self.routine(stem, statements, results, len(reads), len(reads) + len(values))
        scalars = [self.value(value) for value in values]
        return _Instruction(routine, [body.operand(read) for read in reads], scalars)

    def value(self, expr: Expr) -> Name:
        text = self.scalar.coefficient(expr) or self.scalar.typed(expr)
        kind = _passed_as(expr.type)
        return self.scalars[kind].name(f"the_{kind}", f"return {bare(text)};")

    def fetched(self, kind: Type, place: int) -> str:
        """The scalar that this operand of an instruction names."""
        self.size.add(2 * OPERATOR_BYTES)
        return f"scalar_{_passed_as(kind)}({self.scalar.call('interpreter', 'operand', [str(place)])})"

    # Pairs

    def in_strips(
        self, instructions: Sequence[Instruction], operand: Callable[[Read], _Operand]
    ) -> list[_Instruction]:
        """The last instruction ends a strip, and goes back for the next."""

        def resized(function: str, argument: str) -> str:
            cells = self.scalar.call("interpreter", function, [argument])
            return f"{self.scalar.call('strip', 'resize', [cells])};"

        capacity = str(self.dsds.memory.registers.capacity)
        result = [_Instruction(self.routine("strips", [resized("begin_strips", capacity)], 0, 0, 0), [])]
        for place, each in enumerate(instructions, 1):
            reads = [o for o in each.operands if isinstance(o, Read)]
            values = [o for o in each.operands if not isinstance(o, Read | int | str)]
            statements = self.pair_move(each.name) if reads else [self.pair_call(each, values)]
            if place == len(instructions):
                statements.append(resized("end_strip", self.scalar.call("strip", "repeats", [])))
            routine = self.routine(f"pair_{each.name}", statements, 0, 0, len(reads) + len(values))
            result.append(_Instruction(routine, [*map(operand, reads)], [*map(self.value, values)], False))
        return result

    def pair_call(self, instruction: Instruction, values: Sequence[Expr]) -> str:
        places = iter(range(len(values)))
        return strip_call(instruction, self.size, lambda value: self.fetched(value.type, next(places)))

    def pair_move(self, name: str) -> list[str]:
        call, is_store = self.scalar.call, name.startswith("store")
        register = "operand" if name.startswith("fetch") else "accumulator"
        move = (
            f"{call('interpreter', 'move', [self.size.use('strip', register), str(not is_store).lower()])};"
        )
        if is_store:
            return [f"if ({call('strip', f'may_{name}', [])}) {{", move, "}"]
        return [move, f"{call('strip', 'negate_operand', [])};"] if name == "fetch_negated" else [move]

    # Copies and messages

    def window(self, window: Window) -> _Operand:
        strides, start = self.dsds.strides(window.array), self.dsds.origin(window.array)
        cells = sum(first * strides[axis] for axis, (first, _) in window.cells.items())
        return _Operand(window.array, start + Index(cells), strides)

    def sides(self, window: Window) -> list[_Side]:
        counts = _counts(window)
        order = self.dsds.placement.ordered(tuple(counts))
        return [_Side(axis, Index(window.cells[axis][0]), counts[axis], counts[axis]) for axis in order]

    def on_pes(self, pes: Mapping[int, Span], window: Window, *instructions: _Instruction) -> list[Encoded]:
        return self.in_box(self.condition(pes), self.sides(window), instructions)

    def copy(self, copy: Copy) -> list[Encoded]:
        if not in_bytecode(copy):
            return self.call(self.exchanges.copy(copy))
        if self.dsds.arrays[copy.source.array].type is Type.DOUBLE:
            ends = {"load": copy.source, "store": copy.target}
            moves = [Instruction(name, (Read(name, (), Type.DOUBLE),)) for name in ends]
            instructions = self.in_strips(moves, lambda read: self.window(ends[read.field]))
            return self.on_pes(copy.destinations, copy.target, *instructions)
        self.size.add(DSD_OPERATION_BYTES)
        routine = self.routine("mov32", ["@mov32(operand_0, operand_1);"], 1, 2, 2)
        windows = [self.window(copy.target), self.window(copy.source)]
        return self.on_pes(copy.destinations, copy.target, _Instruction(routine, windows))

    def exchange(self, exchange: Exchange) -> list[Encoded]:
        if not in_bytecode(exchange):
            function = self.exchanges.relay if exchange.is_relayed else self.exchanges.round
            lines = self.call(function(exchange))
        elif exchange.is_relayed:
            lines = [line for message in exchange.messages for line in self.relay(message)]
        else:
            lines = self.round(exchange)
        return lines if exchange.is_relayed else [*lines, encoded(self.stop, WAIT)]

    def round(self, exchange: Exchange) -> list[Encoded]:
        """What it sends is on its way until it ends, so those slots lie behind the one for receiving."""
        parts, lines = list(self.exchanges.parts(exchange)), []
        start = max(self.room(message.target) for message, _, _ in parts)
        for message, senders, _ in parts:
            lines += self.on_pes(senders, message.source, self.send("send_any", message, start))
            start += self.room(message.source)
        self.round_words = max(self.round_words, start)
        return lines + [line for m, _, pes in parts for line in self.on_pes(pes, m.target, self.receive(m))]

    def relay(self, message: Message) -> list[Encoded]:
        """For one destination in each line. The PEs between only ask how many words it has."""
        way, source = self.exchanges.way(message), message.source
        self.round_words = max(self.round_words, self.room(source), self.room(message.target))
        lines = self.on_pes(
            message.at(message.hops, message.hops), source, self.send("start_relay_any", message, 0)
        )
        if message.hops > 1:
            first = self.scalar.call("interpreter", "operand", ["0"])
            statements = [
                f"{self.scalar.call('interpreter', 'locate', [first])};",
                self.transfer("pass_on_any", way),
            ]
            passing = _Instruction(
                self.routine(f"pass_{way}", statements, 0, 0, 1), [self.window(source)], (), False
            )
            lines += self.on_pes(message.at(1, message.hops - 1), source, passing)
        return lines + self.on_pes(message.destinations, message.target, self.receive(message))

    def room(self, window: Window) -> int:
        operand = self.window(window)
        return self.gathered_words(operand, _fastest_first(self.sides(window), [operand]))

    def send(self, function: str, message: Message, slot: int) -> _Instruction:
        way, call = self.exchanges.way(message), partial(self.scalar.call, "interpreter")
        source = call("vector", ["0", call("operand", ["1"])])
        statements = [f"operand_0 = {source};", self.transfer(function, way, "operand_0")]
        routine = self.routine(f"{function.removesuffix('_any')}_{way}", statements, 0, 0, 2)
        return _Instruction(routine, [self.window(message.source)], [Name(str(slot), slot)], False)

    def receive(self, message: Message) -> _Instruction:
        way = self.exchanges.way(message)
        routine = self.routine(f"receive_{way}", [self.transfer("receive_any", way, "operand_0")], 1, 1, 1)
        return _Instruction(routine, [self.window(message.target)], has_slots=False)

    def transfer(self, function: str, way: str, *vectors: str) -> str:
        self.size.add(3 * OPERATOR_BYTES)
        words = f"{self.size.use('interpreter', 'words')}()"
        return (
            f"{self.size.use('halo', function, way)}({', '.join([f'halo.{way.upper()}', words, *vectors])});"
        )

    # The text

    def paragraphs(self) -> list[Paragraph]:
        """Each constant stands before its uses."""
        self.size.keep()
        size = self.size
        reasons = [f"const {name} = {name.number};" for name in (RETURN, WAIT, GO_ON)]
        arities = [f"{', '.join(map(str, arity))}, // {name}" for name, arity in self.arities.items()]
        functions = {
            "fn passes(number: i16) bool": self.tests,
            "fn address(number: i16, index: i16) *f32": self.buffers,
            **{f"fn scalar_{t}(number: i16) {value_type(t)}": arms for t, arms in self.scalars.items()},
        }
        head, end = constant_array("bytecode", "u16", self.words.count, [], size)
        arguments: dict[str, object] = {"rank": self.rank, "holds": "holds", "address": "address"}
        arguments |= {name: f"&{name}" for name in ("bytecode", "arities", "boxes", "strides")}
        arguments |= {"vectors": "&operands", "slot_words": self.slots_words}
        return [
            Paragraph(["// Bytecode, as interpreter.csl describes it.", *self.routines.numbers(), *reasons]),
            Paragraph(constant_array("arities", "i16", 3 * len(arities), arities, size)),
            *(Paragraph(arms.function(signature)) for signature, arms in functions.items() if arms.entries),
            *map(Paragraph, self.holds()),
            Paragraph(self.strides.lines("strides", 1 + self.rank, size)),
            Paragraph(self.vectors.lines("operands", 3, size)),
            Paragraph(self.boxes.lines("boxes", 1 + 2 * self.rank, size)),
            Paragraph(["const WIDE = 0xffff;", "const REPEAT = 0xff00;", head]),
            *(Paragraph(indented(each.lines), each.origin) for each in self.lines),
            Paragraph([end]),
            Paragraph(module("interpreter", "interpreter", **arguments)),
            *map(Paragraph, self.interpreter()),
        ]

    def holds(self) -> list[list[str]]:
        roles = sorted(axis.role for axis in self.dsds.placement.finest if not axis.is_local)
        words = 1 + 2 * len(roles)
        fields = [f"conditions[at + {place}]" for place in range(1, words)]
        parts = [self.scalar.call(f"{r}_axis", "is_among", fields[2 * n :][:2]) for n, r in enumerate(roles)]
        body = [
            f"const at = {words} * number;",
            f"return {' and '.join([*parts, 'passes(conditions[at])'])};",
        ]
        self.size.add(2 * OPERATOR_BYTES * words)
        self.size.keep(function := braced("fn holds(number: i16) bool", body))
        return [self.conditions.lines("conditions", words, self.size), function]

    def interpreter(self) -> list[list[str]]:
        call = partial(self.scalar.call, "interpreter")
        most = max(vectors for _, vectors, _ in self.arities.values())
        variables = [f"var operand_{n}: mem1d_dsd = interpreter.NO_VECTOR;" for n in range(most)]
        fetches: list[str] = []
        for n in reversed(range(most)):
            start = sum(self.slots[slot] for slot in range(n))
            fetches = braced(
                f"if (count > {n})",
                [f"operand_{n} = {call('vector', [str(n), str(start)])};", *fetches],
            )
        head = [
            f"const routine = {call('next', [])};",
            f"const count = {call('vector_operands', [])};",
            *fetches,
        ]
        reasons = []
        if self.waits:
            reasons += braced(f"if (why == {WAIT})", [f"{self.scalar.call('halo', 'wait', ['&interpret'])};"])
            reasons += braced(f"if (why == {GO_ON})", ["go_to(next_piece);"])
        run = braced("fn run(at: i16) void", [f"{call('start', ['at'])};", "interpret();"])
        stop = braced("fn stop(why: i16) void", reasons)

        def interpret(arms: list[str]) -> list[str]:
            loop = braced("while (true)", [*head, *braced("switch (routine)", [*arms, "else => {},"])])
            return braced("fn interpret() void", loop)

        self.size.keep([*variables, *run, *stop, *interpret([])])  # the arms are counted already
        return [variables, run, interpret(self.routines.lines()), stop]


def with_operands(operation: Operation, change: Callable[[Any], Any]) -> Operation:
    """The result is changed first."""
    match operation:
        case Builtin(name, target, sources):
            return Builtin(name, change(target), tuple(map(change, sources)))
        case Mapped(target, formula, inputs):
            return Mapped(change(target), formula, tuple((part, change(each)) for part, each in inputs))
    assert isinstance(operation, Fold)
    return replace(operation, source=change(operation.source))


def _passed_as(kind: Type) -> Type:
    return Type.INT if kind is Type.BOOL else kind


def _is_call(operation: Operation) -> bool:
    return isinstance(operation, Builtin) and "." in operation.name


def _fastest_first(sides: Sequence[_Side], operands: Sequence[_Operand]) -> list[_Side]:
    """Sides of one cell come last. Rows have a single cell where a mem1d_dsd cannot take the stride."""
    order = sorted(sides, key=lambda side: side.most > 1)[::-1]
    if order and all(_stride(each, order[0]) <= LARGEST_STRIDE for each in operands):
        return order
    return [_Side(), *order][:MOST_AXES]  # the axis along which arrays are stored is among the thin ones


def _stride(operand: _Operand, side: _Side) -> int:
    return 0 if side.axis is None else (operand.strides or {}).get(side.axis, 0)


def _is_one_run(operand: _Operand, sides: Sequence[_Side]) -> bool:
    """On every PE."""
    if operand.strides is None:
        return True
    loops = [Dimension("", s.count, _stride(operand, s)) for n, s in enumerate(sides) if s.most > 1 or not n]
    return flattened(loops[::-1]) is not None
