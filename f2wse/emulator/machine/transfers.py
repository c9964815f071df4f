"""DSD operations with a fabric or FIFO operand, which advance as words arrive and room appears."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from f2wse.emulator.machine.buffers import Buffer, Commands, Fifo, OutputQueue, Port, Words, decode_commands
from f2wse.emulator.machine.descriptors import FabricOut, FifoBuffer, Register
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.memory import Access
from f2wse.emulator.machine.plain import receive_whole, send_whole
from f2wse.emulator.machine.plans import FOREVER, Plan, independent_length

if TYPE_CHECKING:
    from f2wse.emulator.machine.core import Core

_MAX_STEP = 1 << 14  # of an endless operation


class Wiring(NamedTuple):
    """What the operands of a plan mean on one PE."""

    sources: tuple[Port, ...]
    sink: OutputQueue | Fifo | None
    route: Buffer | None  # where an output queue leads
    microthread: int | None


class Transfer:
    """One operation of one PE. It can be issued again once it has finished."""

    __slots__ = (
        *("_action", "_busy", "_index", "_is_async", "_is_plain_send", "_route", "_scalar", "_task", "ahead"),
        *("core", "done", "is_plain_receive", "left", "microthread", "plan", "port", "queue", "registers"),
        *("result", "safe_beside", "sink", "sources", "stalled", "time", "view"),
    )
    view: Words  # the memory that a plain send reads, or that a plain receive writes
    queue: OutputQueue  # if it sends on the fabric
    port: Port  # that a plain send leads to, or that a plain receive takes from

    def __init__(self, core: Core, plan: Plan, wiring: Wiring) -> None:
        self.core = core
        self.plan = plan
        self.sources, self.sink, self._route, self.microthread = wiring
        self.stalled = False
        self.result: Any = True  # for a task that waits; a word if the operation has no destination
        self.registers: tuple[Register, ...] = ()
        settings = plan.site.settings
        self._is_async, self._action, self._task = settings.is_async, settings.action, settings.task
        # What was in flight when it last passed its checks. Beside the same it would pass them again.
        self.safe_beside: list[Transfer] | None = None
        self._is_plain_send = self.is_plain_receive = False
        if isinstance(self.sink, OutputQueue):
            self.queue = self.sink
        if _takes_short_cut(plan) and self.sink is None:
            self.is_plain_receive, self.port = True, self.sources[0]
            self.view = core.views[plan.operands[0]]  # type: ignore[index]
        elif _takes_short_cut(plan) and not self.sources and type(self._route) is Port:
            self._is_plain_send, self.port = True, self._route
            self.view = core.views[plan.operands[1]]  # type: ignore[index]

    def issue(self, scalar: Any, index: int) -> None:
        """It takes its queues and its microthread now, and begins once the core has set it up."""
        core, plan = self.core, self.plan
        if core.flying != self.safe_beside:
            self._check()
        core.flying.append(self)
        self.left = plan.count
        self.time = core.clock = core.clock + plan.start_cycles  # later, when the latest element was handled
        self._busy = True  # also guards against a route that leads back here
        self.done = 0
        self.ahead = 0  # elements that the wafer would have handled by now, while a send waits whole
        if self._is_plain_send:
            self.queue.claimant, self.queue.target = self, self.port
            core.events.at(self.time, self._begin_plain_send)
        elif self.is_plain_receive:
            port = self.port
            port.claimant = self
            # A receive with nothing to take yet cannot get ahead of its time, so it needs no event.
            if port.is_quiet() and not core.events.random:
                self._busy, port.consumer = False, self
            else:
                core.events.at(self.time, self._begin_plain_receive)
        else:
            self._scalar, self._index = scalar, index
            for port in self.sources:
                port.claimant = self
            if self._route is not None:
                self.queue.claimant, self.queue.target = self, self._route
            if core.fifos:
                self._take_fifo_lengths()
            if self.sink is not None or core.events.random or not self.sources[0].is_quiet():
                core.events.at(self.time, self._begin)
            else:
                self._begin()

    def _check(self) -> None:
        """Its memory, its queues and its microthread must be free."""
        core, plan, microthread = self.core, self.plan, self.microthread
        doubtful, clash = plan.may_read_unset, None
        for other in core.flying:
            if other.plan not in plan.safe_beside:
                doubtful = True
            if other.microthread == microthread:
                clash = other
        if doubtful:
            core.check(plan)
        for number, port in enumerate(self.sources):
            if port.claimant or port in self.sources[:number]:
                raise _clash(port.name, port.claimant or self)
        if self._route is not None and self.queue.claimant:
            raise _clash(self.queue.name, self.queue.claimant)
        if clash and microthread is not None:
            raise _clash(f"microthread {microthread}", clash)
        if not doubtful and (self._is_plain_send or self.is_plain_receive):
            self.safe_beside = core.flying.copy()

    def _take_fifo_lengths(self) -> None:
        for number, operand in enumerate(self.plan.operands):
            if isinstance(operand, FifoBuffer):
                self.left = self.core.fifo_lengths.pop((operand, "read" if number else "write"), self.left)
        if type(self.sink) is Fifo:
            self.sink.feeders[:] = [self]

    def _begin_plain_send(self) -> None:
        self._busy = False
        if not send_whole(self):
            self.step()

    def _begin_plain_receive(self) -> None:
        port = self.port
        self._busy, port.consumer = False, self
        if port.count:
            self.pump()
        elif len(port.feeders) == 1 and (feeder := port.feeders[0]).stalled:
            feeder.stalled = False
            feeder.pump()  # nothing else has been woken, so it would be next
        else:
            port.wake_feeders()

    def _begin(self) -> None:
        self._busy = False
        for port in self.sources:
            port.consumer = self
        if self.left:
            self.pump()
        else:
            self._retire()

    def demand(self) -> int:
        """How many words it could take from one of its sources right now."""
        if self._busy:
            return 0
        count = self.left
        if len(self.sources) > 1:
            count = min(count, max(port.count for port in self.sources))
        sink = self.sink
        if sink is not None:
            self._busy = True
            room = sink.room()
            self._busy = False
            if room < count:
                self._stall(room)
                return max(room, 0)
        return count

    def is_inert(self, count: int) -> bool:
        if self._busy or count >= self.left or len(self.sources) > 1 or self.plan.stops_at_control:
            return False
        self._busy = True
        inert = self.sink is None or self.sink.is_inert(count)
        self._busy = False
        return inert

    def _stall(self, room: int) -> None:
        self.stalled = True
        self.ahead = room
        if type(self.sink) is OutputQueue:
            self.sink.stalled = True

    def pump(self) -> None:
        if self._busy or not self.left:
            return
        if self._is_plain_send:
            if send_whole(self):
                return
        elif self.is_plain_receive:
            port = self.port
            if not port.count:
                port.wake_feeders()
                return
            if not self.done and len(port.runs[0][0]) == self.left:
                words, first, last, _ = port.runs.popleft()
                port.count -= self.left
                receive_whole(self, words, first, last, None)
                return
        self.step()

    def step(self) -> None:
        """Handles as many elements as there are words and room for."""
        self._busy = True
        sources, sink, plan = self.sources, self.sink, self.plan
        try:
            while count := self.left:
                for port in sources:
                    if not port.runs:
                        count = 0
                    elif len(port.runs[0][0]) < count:
                        count = len(port.runs[0][0])
                if count and sink is not None:
                    room = sink.room()
                    if room < count:
                        # A plain send that cannot end yet waits whole, unless a part would set off work.
                        waits_whole = not sources and not plan.marks_control and sink.is_inert(room)
                        self._stall(room if waits_whole else 0)
                        count = 0 if waits_whole else room
                if count <= 0 or (plan.stops_at_control and self._meets_control()):
                    break
                self._advance(count)
        except Fault as fault:
            fault.at, fault.pe = fault.at or plan.site.at, fault.pe or str(self.core)
            raise
        self._busy = False
        if not self.left or (self.core.fifos and self._stops_at_fifo()):
            self._retire()
        for port in sources:
            port.wake_feeders()

    def _stops_at_fifo(self) -> bool:
        """A synchronous operation does not wait for a FIFO. It ends, and the FIFO's task is armed."""
        for number, operand in enumerate(self.plan.operands):
            if isinstance(operand, FifoBuffer) and not self.plan.site.settings.is_async:
                fifo = self.core.fifo(operand)
                if fifo.count == (0 if number else fifo.capacity):
                    if self.left < FOREVER // 2:
                        self.core.fifo_lengths[operand, "read" if number else "write"] = self.left
                    fifo.armed = operand.push_task if number else operand.pop_task
                    self.left, self.result = 0, False
                    return True
        return False

    def _meets_control(self) -> bool:
        for port in self.sources:
            if port.runs[0][3]:
                port.take(1)
                self.left, self.result = 0, False
                return True
        return False

    def _advance(self, count: int) -> None:
        """Computes and passes on the next elements, which are known to be there and to have room."""
        core, plan, sink = self.core, self.plan, self.sink
        at_once = plan.transfer if count == plan.count else None
        if at_once is None:
            count = self._piece(count)
        first = core.events.now
        if self.ahead:
            # On the wafer, an operation that had to wait would have filled the buffers ahead of it meanwhile.
            first -= self.ahead + (sink.target.delay if type(sink) is OutputQueue else 0)
            self.ahead = 0
        if first < self.time:
            first = self.time
        last = first
        arrived = []
        for port in self.sources:
            words, arrives, ends, _ = port.take(count)
            arrived.append(words)
            if arrives > first:
                first = arrives
            if ends > last:
                last = ends
        self.time = end = core.book(plan, count, first, last)
        if core.backlog_objects & plan.objects:
            core.catch_up()
        commands: Commands = ()
        if at_once:
            result = at_once(core.views, *arrived)
        else:
            result, commands = self._compute(count, arrived)
        self.done += count
        self.left -= count
        if sink is not None:
            self.time = sink.push(result, first + 1, end, commands)

    def _piece(self, count: int) -> int:
        target = self.plan.operands[0]
        if type(target) is Access and self.plan.in_order:
            step = independent_length(target)
            return min(count, step - self.done % step)
        return 1 if self.plan.marks_control else min(count, _MAX_STEP)

    def _compute(self, count: int, arrived: list[Words]) -> tuple[Words, Commands]:
        """The general case: any operands, and any part of their elements."""
        plan, views = self.plan, self.core.views
        target, *sources = plan.operands
        start = 0 if plan.count == FOREVER else self.done
        part = slice(start, start + count)
        inputs = []
        for operand, dtype in zip(sources, plan.dtypes[1:], strict=True):
            if type(operand) is Access:
                view = views[operand]
                inputs.append(view[part] if view.ndim == 1 else view.flat[part])
            else:
                inputs.append(self._scalar if operand is None else _as_elements(arrived.pop(0), dtype))
        result = np.empty(count, plan.dtypes[0])
        plan.kernel(*inputs, result)
        if type(target) is Access:
            view = views[target]
            (view if view.ndim == 1 else view.flat)[part] = result
        elif target is None:
            self.result = result[0] if result.dtype.kind == "f" else int(result[0])
        else:
            if result.itemsize == 2:
                index = self._index if type(target) is FabricOut and target.indexed else 0
                result = result.view(np.uint16).astype(np.uint32) | index << 16
            if plan.marks_control:
                return result, decode_commands(int(result.view(np.uint32)[0]))
        return result, ()

    def _retire(self) -> None:
        """All elements have been handled. The core learns of it a little later, once it is free."""
        for port in self.sources:
            port.consumer = None
        core = self.core
        time = self.time + core.transfer_end
        core.events.at(time if time > core.clock else core.clock, self.finish)

    def finish(self) -> None:
        core, result = self.core, self.result
        for port in self.sources:
            port.claimant = None
        if self._route is not None:
            self.queue.claimant = None
        core.flying.remove(self)
        self.result = True
        settings = self.plan.site.settings
        if not self._is_async:
            core.resume(result)
        elif result is False and settings.on_control != "terminate":
            core.complete(settings.on_control, settings.control_task)
        else:
            core.complete(self._action, self._task)

    # The short cuts end here. They hold one queue, and no control wavelet stops them.

    def finish_plain_send(self) -> None:
        core = self.core
        self.queue.claimant = None
        core.flying.remove(self)
        if self._is_async:
            core.complete(self._action, self._task)
        else:
            core.resume(True)

    def finish_plain_receive(self) -> None:
        core = self.core
        self.port.claimant = None
        core.flying.remove(self)
        if self._is_async:
            core.complete(self._action, self._task)
        else:
            core.resume(True)

    def describe(self) -> str:
        plan = self.plan
        total = "an endless stream" if plan.count == FOREVER else str(plan.count)
        for port in self.sources:
            if not port.count:
                return f"@{plan.site.name} waits for words on {port.name}; it has {self.done} of {total}"
        sink = self.sink
        assert sink is not None
        towards = f" towards {sink.target.name}" if isinstance(sink, OutputQueue) else ""
        return f"@{plan.site.name} waits for room in {sink.name}{towards}; it has sent {self.done} of {total}"


def _takes_short_cut(plan: Plan) -> bool:
    return plan.transfer is not None and plan.count > 0 and not plan.stops_at_control


def _clash(resource: str, other: Transfer) -> Fault:
    site = other.plan.site
    return Fault(f"{resource} is still in use by the @{site.name} at {site.at}")


def _as_elements(words: Words, dtype: np.dtype[Any]) -> Words:
    """A 16-bit element lies in the low half of its wavelet."""
    if dtype.itemsize == 2:
        words = words.view(np.uint32).astype(np.uint16)
    return words.view(dtype)
