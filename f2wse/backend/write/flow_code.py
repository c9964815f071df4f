"""Turns a plan's control flow into callback-driven CSL.

A task must end before the next can run. So the plan is cut at each exchange and pause, and each piece
becomes a function that starts the slow thing, names the piece to call back, and returns. Loops and branches
that never wait stay as they are, inside a piece.

A swap of buffers moves nothing at run time. What follows it is written once for each arrangement of the
buffers that can arise, so that every DSD is a constant.
"""

import re
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from f2wse.backend.lower.sweeps import is_stepped
from f2wse.backend.plan import (
    AllReduce,
    Broadcast,
    Chunks,
    Copy,
    Declare,
    Exchange,
    Kernel,
    LineReduce,
    Nested,
    Page,
    Partial,
    Regroup,
    Step,
    Steps,
    Wave,
    all_steps,
)
from f2wse.backend.write.bytecode import Bytecode, in_bytecode, may_lie_in_bytecode
from f2wse.backend.write.collective_code import CollectiveCode
from f2wse.backend.write.exchange_code import ExchangeCode
from f2wse.backend.write.kernel_code import KernelCode
from f2wse.backend.write.listing import Task, Wait
from f2wse.backend.write.matrix_code import multiply
from f2wse.backend.write.scalar_code import bare, braced, stored_type, where
from f2wse.backend.write.sweep_code import sweep
from f2wse.backend.write.wave_code import wave
from f2wse.ir.nodes import (
    Assign,
    Bind,
    CallOut,
    Check,
    Clock,
    Const,
    Element,
    Exit,
    Expr,
    If,
    Loop,
    Multiply,
    Region,
    Source,
    Swap,
    Type,
    Var,
    While,
)
from f2wse.ir.operators import const, op
from f2wse.passes.cells import integer

MOST_ARRANGEMENTS = 12
DEEPEST_CALL = 16  # of one piece from another; any further jump goes through a task, which empties the stack

Rest = Callable[[], None]  # writes all that comes after some place in the plan


class TooManyArrangements(Exception):
    pass


@dataclass(slots=True)
class Piece:
    number: int
    purpose: str  # a template, in which {names} and {place} stand for the next two fields
    names: tuple[str, ...]
    source: Source | None
    depth: int = 0  # the most pieces that can lie below it on the stack, once the first has jumped to it
    lines: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    exits: list[tuple[str, Wait]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"piece_{self.number}"

    def starts(self, spelled: Callable[[str], str] = str) -> str:
        place = where(self.source) if self.source else ""
        return self.purpose.format(names=", ".join(map(spelled, self.names)), place=place)

    def task(self, region: Region) -> Task:
        exits = sorted(dict.fromkeys(self.exits), key=lambda way: way[1] != "jump")
        return Task(self.name, self.starts(region.spelled), tuple(dict.fromkeys(self.calls)), tuple(exits))


def waits(step: Step) -> bool:
    heads = (inner.head if isinstance(inner, Nested) else inner for inner in all_steps((step,)))
    return any(
        isinstance(head, Page | CallOut | Chunks) or (isinstance(head, Exchange) and not head.is_relayed)
        for head in heads
    )


class FlowCode:
    def __init__(self, kernels: KernelCode, steps: Steps, has_bytecode: bool) -> None:
        self.kernels = kernels
        self.exchanges = ExchangeCode(kernels)
        self.bytecode = Bytecode(self.exchanges) if has_bytecode else None
        self.dsds = kernels.dsds
        self.scalar = kernels.scalar
        self.axes = kernels.placement.axes
        self.collectives = CollectiveCode(kernels, self.call, self.kernel)
        self.pieces: list[Piece] = []
        self.stops: list[dict[str, str | int]] = [{"kind": "finished"}]  # what each status tells the host
        self.variables: dict[Hashable, str] = {}  # integers that loops need, by what they are for
        self.exits: dict[str, Callable[[], list[str]]] = {}  # how to leave each enclosing loop
        self.joins: dict[Hashable, Piece] = {}  # where paths meet, for each arrangement
        self.arrangements: set[tuple[str, ...]] = set()
        self.reached: set[str] = set()  # the pieces that some jump leads to
        self.unwritten: deque[Rest] = deque()
        self.resume(self.new_piece("the start"))
        self.emit(steps, lambda: self.lines.append(self.pause(kind="finished")))
        while self.unwritten:
            self.unwritten.popleft()()
        for piece in self.pieces[1:] if has_bytecode else ():
            self.bypass(piece)

    def bypass(self, piece: Piece) -> None:
        """Jump threading, which saves the code of a piece that only leads to another."""
        if len(piece.lines) != 1 or [wait for _, wait in piece.exits] != ["jump"]:
            return
        (jump,), ((target, _),) = piece.lines, piece.exits
        changes = {f"{piece.name}();": jump}
        changes |= {
            form.format(piece.name): form.format(target) for form in ("go_to(&{});", "next_piece = &{};")
        }
        names_it = re.compile(rf"\b{piece.name}\b").search
        users = [other for other in self.pieces if any(map(names_it, other.lines))]
        uses = (line.strip() for user in users for line in filter(names_it, user.lines))
        if (
            jump in (f"{target}();", f"go_to(&{target});")
            and piece not in users
            and changes.keys() >= set(uses)
        ):
            self.pieces.remove(piece)
            for user in users:
                user.lines[:] = [x.replace(x.strip(), changes.get(x.strip(), x.strip())) for x in user.lines]
                user.exits[:] = [(target if name == piece.name else name, wait) for name, wait in user.exits]

    def new_piece(self, purpose: str, *names: str, source: Source | None = None) -> Piece:
        self.pieces.append(Piece(len(self.pieces), purpose, names, source))
        return self.pieces[-1]

    def resume(self, piece: Piece) -> None:
        """What follows goes into this piece."""
        self.piece, self.lines = piece, piece.lines

    def call(self, function: str, arguments: str = "") -> str:
        self.piece.calls.append(function)
        module, _, name = function.rpartition(".")
        if module:
            self.kernels.size.use(module, name)
        return f"{function}({arguments});"

    def join(self, place: Hashable, rest: Rest, purpose: str, source: Source) -> Piece:
        """The piece that does `rest` with the buffers as they are now. It is written later, and only once."""
        arrangement, exits, chunk_axis = dict(self.dsds.arrangement), dict(self.exits), self.dsds.chunk_axis
        self.arrangements.add(tuple(arrangement.values()))
        if len(self.arrangements) > MOST_ARRANGEMENTS:
            raise TooManyArrangements
        key = place, purpose, tuple(arrangement.values())

        def write() -> None:
            self.dsds.arrangement, self.exits, self.dsds.chunk_axis = arrangement, exits, chunk_axis
            self.resume(self.joins[key])
            rest()

        if key not in self.joins:
            self.joins[key] = self.new_piece(purpose, source=source)
            self.unwritten.append(write)
        return self.joins[key]

    def go_to(self, piece: Piece) -> str:
        """A plain call must lead to a greater depth, so that calls can neither recur nor pile up."""
        self.piece.exits.append((piece.name, "jump"))
        if piece.name not in self.reached and self.piece.depth < DEEPEST_CALL:
            piece.depth = self.piece.depth + 1
        self.reached.add(piece.name)
        return f"{piece.name}();" if self.piece.depth < piece.depth else f"go_to(&{piece.name});"

    def callback(self, piece: Piece, wait: Wait = "fabric") -> str:
        self.piece.exits.append((piece.name, wait))
        return f"&{piece.name}"

    def next_piece(self, piece: Piece) -> str:
        return f"next_piece = {self.callback(piece, 'host')};"

    def enter(self, piece: Piece) -> None:
        self.lines.append(self.go_to(piece))
        self.resume(piece)

    def status(self, **stop: str | int) -> int:
        if stop not in self.stops:
            self.stops.append(stop)
        return self.stops.index(stop)

    def pause(self, **stop: str | int) -> str:
        return self.call("pause", str(self.status(**stop)))

    def inline(self, steps: Steps) -> list[str]:
        """For steps that never wait."""
        outer, self.lines = self.lines, []
        self.emit(steps, lambda: None)
        inner, self.lines = self.lines, outer
        return inner

    def test(self, condition: Expr) -> str:
        return bare(self.scalar(condition))

    def emit(self, steps: Steps, rest: Rest, start: int = 0) -> None:
        end = start  # of the latest stretch of bytecode
        for index, step in enumerate(steps[start:], start):
            self.kernels.size.keep()  # what the pieces hold is never dropped
            if index >= end and self.bytecode:
                end = index + self.stretch(
                    self.bytecode, tuple(takewhile(may_lie_in_bytecode, steps[index:]))
                )
            if index < end:
                continue
            if isinstance(step, Nested) and self.is_cut(step):
                self.cut(step, partial(self.emit, steps, rest, index + 1))
                return
            self.step(step)
            if isinstance(step, Exit):
                return
        rest()

    def stretch(self, bytecode: Bytecode, steps: Steps) -> int:
        """Writes the steps as bytecode, if any of them gains by it. Gives how many it has written."""
        if not any(map(in_bytecode, steps)):
            return 0
        rounds = [step for step in steps if isinstance(step, Exchange) and waits(step)]
        run = self.call("run", str(bytecode.stretch(steps, waits=bool(rounds))))
        if rounds:
            after = self.new_piece("the neighbours' {names} has arrived", *rounds[-1].labels)
            self.lines += [f"next_piece = {self.callback(after)};", run]
            self.resume(after)
        else:
            self.lines.append(run)
        return len(steps)

    def kernel(self, kernel: Kernel) -> list[str]:
        return self.inline((kernel,))

    def is_cut(self, step: Nested) -> bool:
        swaps = bool(self.dsds.arrangement) and any(isinstance(s, Swap) for s in all_steps((step,)))
        return swaps or waits(step)

    def step(self, step: Step) -> None:
        match step:
            case Declare():
                pass
            case Kernel():
                self.lines.append(self.call(self.kernels.kernel(step)))
            case Exchange():
                self.exchange(step)
            case Copy():
                self.lines.append(self.call(self.exchanges.copy(step)))
            case Regroup():
                self.lines.append(self.call(self.exchanges.regroup(step)))
            case Partial() | AllReduce() | Broadcast() | LineReduce():
                self.lines += self.collectives(step)
            case Multiply():
                self.lines.append(self.call(multiply(self.collectives, step)))
            case Assign(Element() as target, value):
                self.lines.append(self.scalar.store(self.scalar.element(target), self.scalar(value)))
            case Assign(target, value):
                self.lines.append(f"{self.scalar(target)} = {self.test(value)};")
            case Swap(first, second):
                self.swap(first, second)
            case Check(condition, reason, source):
                stop = self.pause(kind="fault", reason=f"{source.file}:{source.line}: {reason}")
                self.lines += braced(f"if ({self.test(op('not', condition))})", [stop, "return;"])
            case CallOut(number=number, source=source):
                after = self.new_piece("the host has run {place}", source=source)
                self.lines += [self.next_piece(after), self.pause(kind="call-out", number=number)]
                self.resume(after)
            case Clock(low, high):
                self.lines += [
                    f"s_{low} = {self.call('clock.read')}",
                    f"s_{high} = {self.call('clock.high')}",
                ]
            case Page():
                self.page(step)
            case Exit(label):
                self.lines += self.exits[label]()
            case Nested(Wave() as head, (body,)):
                self.lines.append(self.call(wave(self.kernels, head, body)))
            case Nested(Loop() as levels) if is_stepped(step, self.dsds.arrays, self.dsds.placement):
                end = self.test(op("add", levels.last, levels.step))
                self.lines += [self.call(sweep(self.kernels, step)), f"s_{levels.counter} = {end};"]
            case Nested(Loop() | While() as loop, (body,)):
                self.inline_loop(step, loop, body)
            case Nested(If(condition), (then, otherwise)):
                self.lines += braced(f"if ({self.test(condition)})", self.inline(then))
                if otherwise:
                    self.lines[-1:] = braced("} else", self.inline(otherwise))
            case Nested(Bind() as bind, (body,)):
                self.choose(bind)
                self.emit(body, lambda: None)

    def cut(self, step: Nested, rest: Rest) -> None:
        """Writes a statement that spans several pieces, and all that follows it."""
        match step:
            case Nested(Loop() | While() as loop, (body,)):
                self.loop(step, loop, body, rest)
            case Nested(If() as branch, (then, otherwise)):
                after = partial(self.join, id(step), rest, "after the test at {place}", branch.source)
                finish = partial(self.jump, after)
                other = partial(self.join, id(step), partial(self.emit, otherwise, finish))
                skip = other("the test at {place} failed", branch.source) if otherwise else after()
                self.lines += braced(
                    f"if ({self.test(op('not', branch.condition))})", [self.go_to(skip), "return;"]
                )
                self.emit(then, finish)
            case Nested(Bind() as bind, (body,)):
                self.choose(bind)
                self.emit(body, rest)
            case Nested(Chunks() as chunks, (body,)):
                done = self.join(id(step), rest, "after the last chunk of {place}", chunks.source)
                each = self.new_piece("each chunk of {place}", source=chunks.source)
                arguments = f"{chunks.count}, {chunks.size}, {self.callback(each, 'jump')}, &{done.name}"
                self.lines.append(self.call("halo.in_chunks", arguments))
                self.resume(each)
                self.dsds.chunk_axis = chunks.axis
                self.emit(body, lambda: self.lines.append(self.call("halo.end_chunk")))
                self.piece.exits += [(each.name, "jump"), (done.name, "jump")]

    def jump(self, target: Callable[[], Piece]) -> None:
        self.lines.append(self.go_to(target()))

    def swap(self, first: str, second: str) -> None:
        places = self.dsds.arrangement
        if places:
            places[first], places[second] = places[second], places[first]
            self.lines += [f"at_{n} = {self.dsds.memory.swapped.index(places[n])};" for n in (first, second)]
        else:
            kind = stored_type(self.kernels.arrays[first].type)
            self.lines.append(f"swap_{kind}(&f_{first}, &f_{second}, &at_{first}, &at_{second});")

    def choose(self, bind: Bind) -> None:
        for view in bind.views:
            for number, choice in enumerate(view.choices):
                line = f"f_{view.name} = {self.dsds.address(choice)};"
                self.lines += braced(f"if ({self.test(op('eq', view.index, const(number)))})", [line])

    def inline_loop(self, step: Nested, loop: Loop | While, body: Steps) -> None:
        condition, advance = self.start_loop(step, loop)
        outer, label = self.exits, f"loop_{len(self.exits)}"
        self.exits = {**outer, loop.label: lambda: [f"break :{label};"]}
        left = any(isinstance(inner, Exit) and inner.label == loop.label for inner in all_steps(body))
        self.lines += braced(
            f"{f'{label}: ' if left else ''}while ({condition})", self.inline(body) + advance
        )
        self.exits = outer

    def loop(self, step: Nested, loop: Loop | While, body: Steps, rest: Rest) -> None:
        condition, advance = self.start_loop(step, loop)
        outer = self.exits

        def after() -> None:
            self.exits = outer
            rest()

        def leave() -> list[str]:
            return [
                self.go_to(self.join(id(step), after, "after the loop at {place}", loop.source)),
                "return;",
            ]

        def iteration() -> None:
            self.exits = {**outer, loop.label: leave}
            if condition != "true":
                self.lines += braced(f"if (!({condition}))", leave())
            self.emit(body, lambda: self.lines.extend([*advance, self.go_to(top())]))

        top = partial(self.join, id(step), iteration, "the top of the loop at {place}", loop.source)
        self.jump(top)

    def start_loop(self, step: Nested, loop: Loop | While) -> tuple[str, list[str]]:
        """Gives the loop's test, and what ends each iteration."""
        if isinstance(loop, While):
            return self.test(loop.condition), []

        def once(expr: Expr, stem: str) -> str:
            if isinstance(expr, Const):
                return self.test(expr)
            name = self.variables.setdefault((id(step), stem), f"{stem}_{len(self.variables)}")
            self.lines.append(f"{name} = {self.test(expr)};")
            return name

        counter = self.scalar(Var(loop.counter, Type.INT))
        last, stride = once(loop.last, "last"), once(loop.step, "step")
        self.lines.append(f"{counter} = {self.test(loop.first)};")
        if isinstance(loop.step, Const):
            condition = f"{counter} {'<=' if integer(loop.step) > 0 else '>='} {last}"
        else:
            condition = f"if ({stride} > 0) {counter} <= {last} else {counter} >= {last}"
        return condition, [f"{counter} += {stride};"]

    def page(self, page: Page) -> None:
        window = self.scalar.tables[page.table].window
        assert window is not None
        start, size = f"window_{page.table}", self.scalar.shapes[page.table][window]
        piece = self.new_piece("the window of {names} holds the step", page.table)
        self.lines.append(f"wanted = {self.test(self.scalar.from_first(page.table, window, page.index))};")
        stop = [self.next_piece(piece), self.pause(kind="page", table=page.table), "return;"]
        self.lines += braced(f"if (wanted < {start} or wanted >= {start} + {size})", stop)
        self.enter(piece)

    def exchange(self, step: Exchange) -> None:
        if step.is_relayed:
            self.lines.append(self.call(self.exchanges.relay(step)))
            return
        self.lines.append(self.call(self.exchanges.round(step)))
        after = self.new_piece("the neighbours' {names} has arrived", *step.labels)
        self.lines.append(self.call("halo.wait", self.callback(after)))
        self.resume(after)
