"""A whole PE: the core, and the services that builtins and the SDK libraries ask of it by name."""

from __future__ import annotations

from f2wse.emulator.machine.core import Core
from f2wse.emulator.machine.descriptors import FabricOut, FifoBuffer
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.support import Entry


class Pe(Core):
    _counter_base = 0.0  # the cycle counter is this, plus the clock while it is enabled
    _counting = False
    work_at_unblock: tuple[int, Entry | None] | None = None  # to tell whether it went on working

    def x_coordinate(self) -> int:
        return self.x

    def y_coordinate(self) -> int:
        return self.y

    def check_assertion(self, holds: bool) -> None:
        if not holds:
            raise Fault("assertion failed")

    def unblock_commands(self) -> None:
        info = self.image.info
        if self.launched is None:
            self.events.hazards.report(
                "unblock", Fault("unblock_cmd_stream() is called with no launch to end")
            )
        elif not (info.host_inputs or info.host_outputs):
            for transfer in self.flying:
                site = transfer.plan.site
                message = (
                    f"unblock_cmd_stream() is called while the @{site.name} at {site.at} is in flight, "
                    "so the host may read unfinished data"
                )
                self.events.hazards.report("early", Fault(message))
        self.launched = None
        self.work_at_unblock = self.vector_ops + self.scalar_ops, self.latest

    # <time>

    def enable_counter(self, enabled: bool) -> None:
        self._counter_base += self.clock * (self._counting - enabled)
        self._counting = enabled

    def reset_counter(self) -> None:
        self._counter_base = -self.clock * self._counting

    def store_timestamp(self, address: int) -> None:
        cycles = round(self._counter_base + self.clock * self._counting)
        self.store_bytes(self.touch(address, 6, True), cycles.to_bytes(6, "little"))
        self.clock += self.timing.timestamp

    # FIFOs and queues

    def set_fifo_read_length(self, fifo: FifoBuffer, length: int) -> None:
        self.fifo_lengths[fifo, "read"] = length

    def set_fifo_write_length(self, fifo: FifoBuffer, length: int) -> None:
        self.fifo_lengths[fifo, "write"] = length

    def flush_queue(self, number: int) -> None:
        handler = self.entries.handlers.get(("empty_queue", number))
        if handler is None:
            raise Fault(f"@queue_flush needs an empty-queue handler for output queue {number}")
        queue = self.output_queue(FabricOut(number, None, 0))

        def on_empty() -> None:
            queue.on_empty = None
            self.call(handler, ())

        queue.on_empty = on_empty
        if not queue.count:
            on_empty()
