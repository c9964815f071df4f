"""The host's commands to the wafer. They are issued in order; streams then run beside later commands."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f2wse.emulator.machine.buffers import Buffer
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.services import Pe
from f2wse.emulator.machine.wafer import Wafer


class Command:
    """Also the handle that a non-blocking call returns."""

    waits_for_launch = True
    issued = False

    def issue(self) -> None:
        raise NotImplementedError

    def is_done(self) -> bool:
        return self.issued

    def describe(self) -> str:
        return "the host waits for every PE to call unblock_cmd_stream()"


class Launch(Command):
    def __init__(self, wafer: Wafer, name: str, arguments: Sequence[Any]) -> None:
        self._wafer = wafer
        self._name = name
        self._arguments = arguments
        self._ended = False

    def issue(self) -> None:
        self._wafer.launch(self._name, functools.cache(self._convert))

    def _convert(self, codes: str) -> list[Any]:
        """Each argument travels as one wavelet, so its bits count and not its value."""
        if len(codes) != len(self._arguments):
            raise Fault(f"'{self._name}' takes {len(codes)} argument(s), {len(self._arguments)} provided")
        values = []
        for number, (code, given) in enumerate(zip(codes, self._arguments, strict=True), 1):
            dtype = np.dtype(code)
            if not isinstance(given, np.generic) or given.itemsize > 4:
                if (dtype.kind == "f") != isinstance(given, float):
                    raise Fault(f"argument {number} of '{self._name}' must be a {dtype}, got: {given!r}")
                given = np.array(given).astype(dtype)[()]
            elif (dtype.kind == "f") != (given.dtype.kind == "f"):
                message = (
                    f"argument {number} of '{self._name}' is a {dtype}, but the host passes a {given.dtype}"
                )
                self._wafer.events.hazards.report("argument", Fault(message))
            value = np.frombuffer(given.tobytes().ljust(4, b"\0"), dtype)[0]
            values.append(value if dtype.kind == "f" else int(value))
        return values

    def is_done(self) -> bool:
        if not self._ended and self.issued and self._wafer.accepts_commands:
            self._ended = True
        return self._ended


class Copy(Command):
    """`data` is a view of the host's array as 32-bit words, with one row for each PE."""

    def __init__(
        self, name: str, pes: Sequence[Pe], data: Sequence[NDArray[np.uint32]], bits: int, to_device: bool
    ) -> None:
        self._name = name
        self._pes = pes
        self._data = data
        self._dtype = np.dtype(f"u{bits // 8}")
        self._to_device = to_device

    def issue(self) -> None:
        for pe, row in zip(self._pes, self._data, strict=True):
            symbol = pe.entries.symbols.get(self._name)
            if symbol is None:
                raise Fault(f"no symbol was exported with name '{self._name}'", pe.image.info.at, pe)
            address, size = symbol.address(), len(row) * self._dtype.itemsize
            try:
                owner = pe.image.map.owner(address)
                pe.touch(address, size, self._to_device)
            except Fault as fault:
                raise Fault(fault.message, symbol.at, pe) from None
            present = (owner.end - address) // self._dtype.itemsize
            if len(row) > present:
                message = (
                    f"a memcpy of {len(row)} elements is longer than '{owner.name}', which has {present} "
                    f"from where '{self._name}' points"
                )
                if self._to_device:
                    raise Fault(message, symbol.at, pe)
                pe.events.hazards.report("memcpy", Fault(message, symbol.at, pe))
            cells = np.frombuffer(pe.memory, self._dtype, min(len(row), present), address)
            if self._to_device:
                cells[:] = row
            else:
                row[: len(cells)], row[len(cells) :] = cells, 0


class _Source:
    """Feeds one PE from the host."""

    def __init__(self, port: Buffer, words: NDArray[np.uint32]) -> None:
        self._port = port
        self.words = words
        self.stalled = False

    def pump(self) -> None:
        port = self._port
        while len(self.words) and port.feeders[0] is self:
            count = min(len(self.words), port.room())
            if count <= 0:
                break
            words, self.words = self.words[:count], self.words[count:]
            port.push(words, port.events.now, port.events.now + count - 1, ())
        self.stalled = len(self.words) > 0
        if not self.stalled and self in port.feeders:
            port.feeders.remove(self)
            port.wake_feeders()


class StreamIn(Command):
    waits_for_launch = False

    def __init__(self, color: int, pes: Sequence[Pe], data: Sequence[NDArray[np.uint32]]) -> None:
        self._color = color
        self._pes = pes
        self._sources = [_Source(pe.port(color), row.copy()) for pe, row in zip(pes, data, strict=True)]

    def issue(self) -> None:
        for pe, source in zip(self._pes, self._sources, strict=True):
            port = pe.port(self._color)
            port.capacity = max(port.capacity, 1)
            port.feeders.append(source)
            pe.events.woken.append(source)

    def is_done(self) -> bool:
        return self.issued and not any(len(source.words) for source in self._sources)

    def describe(self) -> str:
        pe = next(
            (pe for pe, source in zip(self._pes, self._sources, strict=True) if len(source.words)), None
        )
        return f"the host waits to stream color {self._color} to {pe}" if self.issued else super().describe()


class StreamOut(Command):
    waits_for_launch = False

    def __init__(self, color: int, pes: Sequence[Pe], data: Sequence[NDArray[np.uint32]]) -> None:
        self._color = color
        self._missing = list(zip(pes, data, strict=True))  # the part of each row that is still to come

    def issue(self) -> None:
        pass

    def is_done(self) -> bool:
        if not self.issued:
            return False
        missing = []
        for pe, row in self._missing:
            buffer = pe.to_host[self._color]
            while len(row) and buffer.count:
                words = buffer.take(len(row))[0]
                row[: len(words)] = words.view(np.uint32)
                row = row[len(words) :]
            if len(row):
                missing.append((pe, row))
        self._missing = missing
        return not missing

    def describe(self) -> str:
        if not self.issued:
            return super().describe()
        pe, row = self._missing[0]
        return f"the host waits for {len(row)} more word(s) on color {self._color} from {pe}"


class CommandQueue:
    def __init__(self, wafer: Wafer) -> None:
        self._wafer = wafer
        self._open: list[Command] = []

    def submit(self, command: Command) -> None:
        self._open.append(command)
        self._advance()

    def _advance(self) -> None:
        """Does all that can be done without another call from the host."""
        wafer = self._wafer
        while True:
            wafer.run(self._head_is_done)
            done = [command for command in self._open if command.is_done()]
            self._open = [command for command in self._open if command not in done]
            if any(isinstance(command, Launch) for command in done):
                wafer.check_launch_ended()
            following = next((command for command in self._open if not command.issued), None)
            if following is None or (following.waits_for_launch and not wafer.accepts_commands):
                return
            following.issue()
            following.issued = True

    def _head_is_done(self) -> bool:
        return all(command.is_done() for command in self._open if command.issued)

    def wait(self, command: Command) -> None:
        """A launch may return while it still needs data that the host has yet to stream."""
        expects_stream = isinstance(command, Launch) and command.issued and self._wafer.is_streaming
        if command in self._open and not expects_stream:
            raise self._wafer.deadlock(command.describe())

    def is_done(self, command: Command) -> bool:
        return command not in self._open

    def wait_for_all(self) -> None:
        if self._open:
            raise self._wafer.deadlock(self._open[0].describe())
