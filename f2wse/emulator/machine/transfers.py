"""DSD operations with a fabric or FIFO operand, which advance as words arrive and room appears."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from f2wse.emulator.machine.buffers import OutputQueue, Port, Words, decode_commands
from f2wse.emulator.machine.descriptors import FabricIn, FabricOut, FifoBuffer, Register
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.kernels import copy
from f2wse.emulator.machine.memory import Access
from f2wse.emulator.machine.plans import FOREVER, Plan, independent_length

if TYPE_CHECKING:
    from f2wse.emulator.machine.core import Core

_MAX_STEP = 1 << 14


class Transfer:
    __slots__ = (
        *("_busy", "_done", "_index", "_scalar", "core", "left", "microthread", "plan", "result"),
        *("registers", "sink", "sources", "stalled", "time"),
    )

    def __init__(self, core: Core, plan: Plan, scalar: Any, index: int) -> None:
        """Issues the operation: it takes its queues and its microthread now, and starts at `time`."""
        self.core = core
        self.plan = plan
        self.left = plan.count
        self.time = core.clock  # when the latest element was handled
        self.stalled = False
        self.result: Any = True  # for a task that waits; a word if the operation has no destination
        self._busy = True  # also guards against a route that leads back here
        self._done = 0
        self.registers: tuple[Register, ...] = ()
        self._scalar = scalar
        self._index = index
        self.sources: list[Port] = []
        self.sink: OutputQueue | Port | None = None
        queue = None
        for operand in plan.operands[1:]:
            kind = type(operand)
            if kind is FabricIn:
                assert isinstance(operand, FabricIn)
                queue = operand.queue if queue is None else queue
                self.sources.append(core.input_port(operand))
            elif kind is FifoBuffer:
                assert isinstance(operand, FifoBuffer)
                self.sources.append(core.fifo(operand))
                self.left = core.fifo_lengths.pop((operand, "read"), self.left)
        target = plan.operands[0]
        if type(target) is FabricOut:
            queue = target.queue
            sink = self.sink = core.output_queue(target)
            if sink.claimant:
                raise self._clash(sink.name, sink.claimant)
            sink.claimant = self
            sink.target = core.route(target, sink)
        elif type(target) is FifoBuffer:
            self.sink = core.fifo(target)
            self.sink.feeders[:] = [self]
            self.left = core.fifo_lengths.pop((target, "write"), self.left)
        for port in self.sources:
            if port.claimant:
                raise self._clash(port.name, port.claimant)
            port.claimant = self
        settings = plan.site.settings
        self.microthread = None
        if settings.is_async:
            self.microthread = queue if settings.microthread is None else settings.microthread
            for other in core.flying:
                if other.microthread == self.microthread is not None:
                    raise self._clash(f"microthread {self.microthread}", other)

    def _clash(self, resource: str, other: Transfer) -> Fault:
        site = other.plan.site
        return Fault(f"{resource} is still in use by the @{site.name} at {site.at}")

    def begin(self) -> None:
        self._busy = False
        for port in self.sources:
            port.consumer, port.idle = self, False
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
                self._stall()
                return max(room, 0)
        return count

    def _stall(self) -> None:
        self.stalled = True
        if type(self.sink) is OutputQueue:
            self.sink.stalled = True

    def pump(self) -> None:
        if self._busy or not self.left:
            return
        self._busy = True
        sources, sink, plan = self.sources, self.sink, self.plan
        try:
            while self.left:
                count = self.left
                for port in sources:
                    if not port.runs:
                        count = 0
                    elif len(port.runs[0][0]) < count:
                        count = len(port.runs[0][0])
                if count and sink is not None:
                    room = sink.room()
                    if room < count:
                        self._stall()
                        # A plain send that cannot end yet waits whole, unless a part would set off work.
                        whole = not sources and type(sink) is OutputQueue and sink.target.idle
                        count = 0 if whole else room
                if count <= 0:
                    break
                if plan.site.settings.on_control and self._meets_control():
                    break
                self._advance(count)
        except Fault as fault:
            fault.at, fault.pe = fault.at or plan.site.at, fault.pe or str(self.core)
            raise
        self._busy = False
        if not self.left:
            self._retire()
        elif not plan.site.settings.is_async and self._stops_at_fifo():
            self.result, self.left = False, 0
            self._retire()
        for port in sources:
            port.wake_feeders()

    def _stops_at_fifo(self) -> bool:
        """A synchronous operation does not wait for a FIFO. It ends, and the FIFO's task is armed."""
        for number, operand in enumerate(self.plan.operands):
            if isinstance(operand, FifoBuffer):
                fifo = self.core.fifo(operand)
                if fifo.count == (0 if number else fifo.capacity):
                    if self.left < FOREVER // 2:
                        self.core.fifo_lengths[operand, "read" if number else "write"] = self.left
                    fifo.armed = operand.push_task if number else operand.pop_task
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
        core, plan = self.core, self.plan
        operands, dtypes, views = plan.operands, plan.dtypes, core.views
        target = operands[0]
        if plan.in_order:
            assert isinstance(target, Access)
            step = independent_length(target)
            count = min(count, step - self._done % step)
        elif type(target) is FabricOut and target.control:
            count = 1
        count = min(count, _MAX_STEP)
        start = 0 if plan.count == FOREVER else self._done
        part = slice(start, start + count)
        whole = count == plan.count
        first = last = max(self.time, core.events.now)
        inputs = []
        taken = 0
        for number in range(1, len(operands)):
            operand = operands[number]
            if type(operand) is Access:
                view = views[operand]
                if view.ndim > 1:
                    view = view.reshape(-1)[part]
                elif not whole:
                    view = view[part]
                inputs.append(view)
            elif operand is None:
                inputs.append(self._scalar)
            else:
                words, arrives, ends, _ = self.sources[taken].take(count)
                taken += 1
                first, last = max(first, arrives), max(last, ends)
                inputs.append(words if words.dtype is dtypes[number] else _as_elements(words, dtypes[number]))
        self._done += count
        self.left -= count
        self.time = end = core.use_datapath(first, last, count, plan.rate)
        if type(target) is Access:
            view = views[target]
            if view.ndim == 1:
                plan.kernel(*inputs, view if whole else view[part])
                return
            if whole and plan.kernel is copy and inputs[0].ndim:
                view[...] = inputs[0].reshape(view.shape)
                return
        result = np.empty(count, dtypes[0])
        plan.kernel(*inputs, result)
        if type(target) is Access:
            views[target].flat[part] = result
        elif self.sink is None:
            self.result = result[0] if result.dtype.kind == "f" else int(result[0])
        else:
            if result.itemsize == 2:
                index = self._index if type(target) is FabricOut and target.indexed else 0
                result = result.view(np.uint16).astype(np.uint32) | index << 16
            control = type(target) is FabricOut and target.control
            commands = decode_commands(int(result.view(np.uint32)[0])) if control else ()
            self.time = self.sink.push(result, first + plan.rate, end, commands)

    def _retire(self) -> None:
        """All elements have been handled. The core learns of it a little later."""
        for port in self.sources:
            port.consumer, port.idle = None, port.notify is None
        self.core.events.at(self.time + self.core.timing.transfer_end, self._finish)

    def _finish(self) -> None:
        core, settings = self.core, self.plan.site.settings
        for port in self.sources:
            port.claimant = None
        if type(self.sink) is OutputQueue:
            self.sink.claimant = None
        core.flying.remove(self)
        if not settings.is_async:
            core.resume(self.result)
            return
        action, task = settings.action, settings.task
        if self.result is False and settings.on_control != "terminate":
            action, task = settings.on_control, settings.control_task
        if task is not None:
            if action == "activate":
                core.activate(task)
            else:
                core.unblock(task)
        core.poll()

    def describe(self) -> str:
        plan = self.plan
        total = "an endless stream" if plan.count == FOREVER else str(plan.count)
        for port in self.sources:
            if not port.count:
                return f"@{plan.site.name} waits for words on {port.name}; it has {self._done} of {total}"
        sink = self.sink
        assert sink is not None
        towards = f" towards {sink.target.name}" if isinstance(sink, OutputQueue) else ""
        return (
            f"@{plan.site.name} waits for room in {sink.name}{towards}; it has sent {self._done} of {total}"
        )


def _as_elements(words: Words, dtype: np.dtype[Any]) -> Words:
    """A 16-bit element lies in the low half of its wavelet."""
    if dtype.itemsize == 2:
        words = words.view(np.uint32).astype(np.uint16)
    return words.view(dtype)
