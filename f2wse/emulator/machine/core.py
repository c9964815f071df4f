"""The half of a PE that deals with the world: its tasks, its queues and the operations on them."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from f2wse.csl.chips import COLORS, RAMP, TASKS, Chip
from f2wse.emulator.machine.buffers import UNLIMITED, Buffer, Fifo, OutputQueue, Port
from f2wse.emulator.machine.datapath import Datapath
from f2wse.emulator.machine.descriptors import (
    FabricIn,
    FabricOut,
    FifoBuffer,
    Key,
    Register,
    Settings,
    shift_dsd,
)
from f2wse.emulator.machine.fabric import Fabric
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.image import Image
from f2wse.emulator.machine.plans import Plan
from f2wse.emulator.machine.support import Entry
from f2wse.emulator.machine.transfers import Transfer, Wiring

_NEVER = float("inf")
_MAX_TRANSFERS = 4096
_ENDED = object()
_NO_TASK = 31  # in a control wavelet that is meant for the routers alone


class Core(Datapath):
    __slots__ = (
        *("_next_poll", "_registers", "_routes", "_task_switch", "_turn", "activated", "blocked", "calls"),
        *("cell", "chip", "entries", "events", "fabric", "fifo_lengths", "fifos", "input_colors", "latest"),
        *("launched", "links", "listening", "merged", "output_colors", "output_queues", "ports", "suspended"),
        *("tasks", "to_host", "transfer_end", "transfers", "x", "y"),
    )

    def __init__(self, x: int, y: int, image: Image, fabric: Fabric, chip: Chip) -> None:
        super().__init__(image, fabric.timing)
        info = image.info
        self.x, self.y, self.cell = x, y, y * fabric.artifact.width + x
        self.chip = chip
        self.fabric = fabric
        self.transfer_end, self._task_switch = self.timing.transfer_end, self.timing.task_switch
        self.events = fabric.events
        self.input_colors = dict(info.input_queues)
        self.output_colors = dict(info.output_queues)
        self.ports: dict[int, Port] = {}  # by colour
        self.output_queues: dict[int | None, OutputQueue] = {}
        self.to_host = {c: Buffer(self.events, f"the host's color {c}", UNLIMITED) for c in info.host_outputs}
        self.links: dict[int, Buffer] = {}  # by colour; they bypass the routers
        self.fifos: dict[FifoBuffer, Fifo] = {}
        self.fifo_lengths: dict[tuple[FifoBuffer, str], int] = {}
        self.transfers: dict[Key, Transfer] = {}  # valid until a queue gets another colour
        self._routes: dict[tuple[int | None, int], Buffer] = {}
        self._registers: dict[Register, tuple[Any, Settings]] = {}

        # Bit masks over the task table.
        self.activated = sum(1 << slot for slot in info.activated)
        self.blocked = sum(1 << slot for slot, blocked in info.blocked if blocked)
        self.merged: set[int] = set()  # tasks that were activated again before they ran
        self.calls: deque[tuple[Entry, Sequence[Any]]] = deque()  # launches and handlers
        self.listening: list[Port] = []  # where wavelets can start tasks
        self.suspended: Generator[Any, Any, Any] | None = None  # a task inside a synchronous operation
        self.launched: Entry | None = None  # until it unblocks the command stream
        self.latest: Entry | None = None
        self._next_poll = _NEVER
        self._turn = 0  # the slot that is asked first

        self.entries = image.build(self)
        self.tasks = self.entries.tasks
        unblocked = [slot for slot, blocked in info.blocked if not blocked]
        for slot in (*(slot for slot, task in self.tasks.items() if task.kind == "data"), *unblocked):
            self._listen(slot)

    def __str__(self) -> str:
        return f"PE ({self.x}, {self.y})"

    # Queues

    def port(self, color: int) -> Port:
        port = self.ports.get(color)
        if port is None:
            queue = next((queue for queue, bound in self.input_colors.items() if bound == color), None)
            if queue is None:  # WSE-2 picks a queue itself for a data task
                name, depth = f"color {color}", 0 if self.chip.is_wse3 else min(self.chip.input_depths)
            else:
                name, depth = f"input queue {queue} (color {color})", self.chip.input_depths[queue]
            port = self.ports[color] = Port(self.events, f"{name} of {self}", depth)
            if not self.chip.is_wse3 and color in self.tasks:  # binding a local task unblocks the slot too
                self._listen(color)
        return port

    def input_port(self, dsd: FabricIn) -> Port:
        color = dsd.color if dsd.queue is None else self.input_colors.get(dsd.queue)
        if color is None:
            raise Fault(f"input queue {dsd.queue} is not initialized, so no data would ever arrive")
        if dsd.color not in (None, color):
            raise Fault(
                f"input queue {dsd.queue} is used for color {dsd.color} but is bound to color {color}"
            )
        return self.ports.get(color) or self.port(color)

    def output_queue(self, dsd: FabricOut) -> OutputQueue:
        queue = self.output_queues.get(dsd.queue)
        if queue is None:
            depths = self.chip.output_depths
            depth = min(depths) if dsd.queue is None else depths[dsd.queue]
            name = "the output queue" if dsd.queue is None else f"output queue {dsd.queue}"
            queue = self.output_queues[dsd.queue] = OutputQueue(self.events, name, depth)
        return queue

    def route(self, dsd: FabricOut, queue: OutputQueue) -> Buffer:
        color = self.output_colors.get(dsd.queue or 0) if self.chip.is_wse3 else dsd.color
        if color is None:
            raise Fault(f"output queue {dsd.queue} is not initialized, so no data would ever leave")
        if self.chip.is_wse3 and dsd.color not in (None, color):
            raise Fault(
                f"output queue {dsd.queue} is used for color {dsd.color} but is bound to color {color}"
            )
        target = self._routes.get((dsd.queue, color))
        if target is None:
            target = (
                self.to_host.get(color)
                or self.links.get(color)
                or self.fabric.stop(self.x, self.y, color, RAMP)
            )
            target.feeders.append(queue)
            self._routes[dsd.queue, color] = target
        return target

    def fifo(self, buffer: FifoBuffer) -> Fifo:
        if buffer not in self.fifos:
            name = f"the FIFO on '{self.image.map.owner(buffer.address).name}'"
            self.fifos[buffer] = Fifo(self.events, name, buffer.size // buffer.element_size, self._fifo_event)
        return self.fifos[buffer]

    def _fifo_event(self, slot: int) -> None:
        self.activate(slot)
        self.poll_at(self.events.now)

    # Operations on the fabric

    def start(self, key: Key, scalar: Any, index: int) -> None:
        """A task that started a synchronous operation yields next, and is resumed when that ends."""
        (self.transfers.get(key) or self._prepare(key)).issue(scalar, index)

    def _prepare(self, key: Key) -> Transfer:
        plan = self.plans[key]
        wiring = self._wire(plan)
        transfer = Transfer(self, plan, wiring)
        if len(self.transfers) > _MAX_TRANSFERS:
            self.forget_transfers()
        if not isinstance(wiring.sink, Fifo):  # nothing claims that, so it may be in flight twice
            self.transfers[key] = transfer
        return transfer

    def forget_transfers(self) -> None:
        for transfer in self.transfers.values():
            transfer.safe_beside = None  # they refer to each other, and no collector runs
        self.transfers.clear()

    def _wire(self, plan: Plan) -> Wiring:
        target, *operands = plan.operands
        inputs = [operand for operand in operands if isinstance(operand, FabricIn | FifoBuffer)]
        sources = tuple(self.input_port(x) if isinstance(x, FabricIn) else self.fifo(x) for x in inputs)
        queues = [operand.queue for operand in plan.operands if isinstance(operand, FabricIn | FabricOut)]
        settings = plan.site.settings
        microthread = settings.microthread
        if microthread is None and settings.is_async and queues:
            microthread = queues[0]
        if isinstance(target, FabricOut):
            queue = self.output_queue(target)
            return Wiring(sources, queue, self.route(target, queue), microthread)
        return Wiring(
            sources, self.fifo(target) if isinstance(target, FifoBuffer) else None, None, microthread
        )

    def receive(self, key: Key) -> Generator[None, Any, Any]:
        self.start(key, None, 0)
        return (yield)

    def load_register(self, register: Register, dsd: Any, settings: Settings) -> None:
        for transfer in self.flying:
            if register in transfer.registers:
                site = transfer.plan.site
                raise Fault(f"{register} is loaded while the @{site.name} at {site.at} is still using it")
        self._registers[register] = dsd, settings

    def run_with_registers(self, key: tuple[Any, ...], scalar: Any, index: int) -> Generator[None, Any, Any]:
        site, *dsds = key
        used = {number: dsd for number, dsd in enumerate(dsds) if type(dsd) is Register}
        for number, register in used.items():
            if register not in self._registers:
                raise Fault(f"{register} is used before it is loaded")
            dsds[number], settings = self._registers[register]
            self.load_register(register, dsds[number], settings)  # checks that it is free
            if settings.is_async and not (site.settings.is_async and settings.task is None):
                microthread = (
                    site.settings.microthread if settings.microthread is None else settings.microthread
                )
                site = site.with_settings(settings._replace(microthread=microthread))
        key = (site, *dsds)
        plan = self.plans[key]
        for number, register in used.items():
            dsd, settings = self._registers[register]
            if settings.save_address and type(dsd) is tuple:
                self._registers[register] = (
                    shift_dsd(dsd, plan.count * dsd[2], plan.dtypes[number].itemsize),
                    settings,
                )
        if all(dsd is None or type(dsd) is tuple for dsd in dsds):
            saved = self.timing.operation_start - self.timing.register_operation_start
            self.clock -= saved
            self.scalar_cycles += saved  # `run` takes a whole start from them
            self.run(key, scalar)
            if site.settings.task is not None:
                (self.activate if site.settings.action == "activate" else self.unblock)(site.settings.task)
            return None
        self.clock += self.timing.register_operation_start - self.timing.transfer_start
        self.start(key, scalar, index)
        self.flying[-1].registers = tuple(used.values())
        return None if site.settings.is_async else (yield)

    # Tasks

    def activate(self, slot: int) -> None:
        if self.activated >> slot & 1:
            self.merged.add(slot)
        self.activated |= 1 << slot

    def block(self, slot: int) -> None:
        self.blocked |= 1 << slot

    def unblock(self, slot: int) -> None:
        self.blocked &= ~(1 << slot)
        if slot not in self.tasks:
            self._listen(slot)

    def complete(self, action: str | None, slot: int | None) -> None:
        """An asynchronous operation has ended."""
        if slot is not None:
            if action == "activate":
                self.activate(slot)
            else:
                self.unblock(slot)
        # Mostly the core is still busy, and will look at its tasks as soon as it is free.
        if self.suspended is None and (self.clock <= self.events.now or self.clock < self._next_poll):
            self._poll(self._next_poll)

    def _listen(self, slot: int) -> None:
        """A channel has the slot of its queue on WSE-3, and that of its colour on WSE-2."""
        color = self.input_colors.get(slot) if self.chip.is_wse3 else slot
        if color is not None and color < COLORS and not self.port(color).notify:
            port = self.port(color)
            port.slot, port.notify = slot, self.poll_at
            port.wake_feeders()
            self.listening.append(port)

    def tear_down(self, color: int) -> None:
        handler = self.entries.handlers.get(("teardown", color))
        if handler:
            self.call(handler, ())

    def call(self, entry: Entry, arguments: Sequence[Any]) -> None:
        self.calls.append((entry, arguments))
        self.poll_at(self.events.now)

    def poll_at(self, time: float) -> None:
        if time < self.clock:
            time = self.clock
        if time < self._next_poll:
            self._next_poll = time
            self.events.at(time, self._poll)

    def _poll(self, next_poll: float = _NEVER) -> None:
        """Starts a task if the core is free and one is ready. The task runs to its end at once.

        `next_poll` is the time of a poll that is still to come, if this is not that one.
        """
        self._next_poll = next_poll
        if self.suspended is not None:
            return
        ready, events = self.activated & ~self.blocked, self.events
        if self.clock > events.now:
            if ready or self.calls or self.listening:
                self.poll_at(self.clock)
            return
        if self.calls or self.listening or events.random:
            slot = self._choose(ready, events.now)
            if slot is None:
                return
        elif ready:
            later = ready >> self._turn << self._turn or ready
            slot = (later & -later).bit_length() - 1
        else:
            return
        self.activated ^= 1 << slot
        self._turn = slot + 1
        task = self.tasks.get(slot)
        if task is None or task.kind != "local":
            at = self.latest.at if self.latest else self.image.info.at
            raise Fault(f"task ID {slot} is activated, but no local task is bound to it", at, self)
        self._execute(task, ())

    def _choose(self, ready: int, now: float) -> int | None:
        """Gives the slot of a local task to start, or starts another kind of task itself.

        The hardware's order among ready tasks is not published. Nominally, the slots take turns.
        """
        choices: list[tuple[int, Port | None]] = [(-1, None)] if self.calls else []
        choices += [(slot, None) for slot in range(ready.bit_length()) if ready >> slot & 1]
        for port in self.listening:
            if port.runs and not port.claimant and not self.blocked >> port.slot & 1:
                if port.runs[0][1] <= now:
                    choices.append((port.slot, port))
                else:
                    self.poll_at(port.runs[0][1])
        if not choices:
            return None
        shuffle = self.events.random
        turn = self._turn
        slot, source = (
            shuffle.choice(choices) if shuffle else min(choices, key=lambda c: (c[0] - turn) % TASKS)
        )
        if source:
            self._deliver(source)
        elif slot < 0:
            self._execute(*self.calls.popleft())
        else:
            return slot
        return None

    def _deliver(self, port: Port) -> None:
        words, _, _, commands = port.take(1)
        port.wake_feeders()
        self._turn = port.slot + 1
        word = int(words.view(np.uint32)[0])
        slot = word >> 16 & 63 if commands else port.slot
        task = self.tasks.get(slot)
        if commands and task is None and slot == _NO_TASK:
            self.poll_at(self.clock)
            return
        if task is None or task.kind != ("control" if commands else "data"):
            what = f"control task {slot}" if commands else "a data task"
            raise Fault(
                f"a wavelet on {port.name} asks for {what}, which is not bound", self.image.info.at, self
            )
        data = (word & 0xFFFF if commands else word).to_bytes(4, "little")
        arguments, offset = [], 0
        for code in task.codes:
            value = np.frombuffer(data, code, 1, offset)[0]
            arguments.append(value if code in "ef" else int(value))
            offset += value.itemsize
        self._execute(task, arguments)

    def _execute(self, entry: Entry, arguments: Sequence[Any]) -> None:
        self.latest = entry
        events = self.events
        self.clock = start = events.now + self._task_switch
        if entry.waits:
            task = self.suspended = entry.function(*arguments) if arguments else entry.function()
            has_ended = next(task, _ENDED) is _ENDED  # most do not wait this time; an exception costs more
            clock = self.clock
            self.scalar_cycles += clock - start
            if has_ended:
                self.suspended = None
                if clock < self._next_poll:
                    self._next_poll = clock
                    events.at(clock, self._poll)
            return
        entry.function(*arguments)
        self.scalar_cycles += self.clock - events.now
        if self.activated & ~self.blocked or self.calls or self.listening:
            self.poll_at(self.clock)

    def resume(self, result: Any) -> None:
        assert self.suspended is not None
        start = self.clock
        if start < self.events.now:
            start = self.clock = self.events.now
        try:
            self.suspended.send(result)
        except StopIteration:
            self.suspended = None
            self.poll_at(self.clock)
        self.scalar_cycles += self.clock - start
