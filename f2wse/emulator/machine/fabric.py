"""Routers, and the paths that colours take through them.

A router whose route for a colour can never change, with one input and one output, needs no object: its
delay and its buffer are added to the next stop. Only multicasts, switches and filters get a `Router`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from f2wse.csl.chips import DIRECTIONS, EAST, NORTH, RAMP, SOUTH, WEST
from f2wse.csl.routes import ColorConfig, Route
from f2wse.emulator.artifact import Artifact
from f2wse.emulator.cycles import Timing
from f2wse.emulator.machine.buffers import (
    ADVANCE,
    NOP,
    RESET,
    TEARDOWN,
    UNLIMITED,
    Buffer,
    Command,
    Commands,
    DeadEnd,
    Words,
)
from f2wse.emulator.machine.events import Events
from f2wse.emulator.machine.faults import Fault

if TYPE_CHECKING:
    from f2wse.emulator.machine.core import Core

# Words that a router holds for each colour and input. The real depth is not published; the least that can
# work hides the fewest deadlocks.
ROUTER_DEPTH = 1
_STEPS = {WEST: (-1, 0, EAST), EAST: (1, 0, WEST), SOUTH: (0, 1, NORTH), NORTH: (0, -1, SOUTH)}
_NO_ROUTE = ColorConfig(Route(0, 0))


class Fabric:
    def __init__(self, artifact: Artifact, events: Events, timing: Timing) -> None:
        self.artifact = artifact
        self.events = events
        self.timing = timing
        self.cores: list[Core] = []
        self.has_logged = False  # whether a PE has started this run's sim.log
        self.routers: dict[tuple[int, int], Router] = {}
        self._stops: dict[tuple[int, int, int, int], Buffer] = {}

    def config(self, cell: int, color: int) -> ColorConfig:
        cells, configs = self.artifact.colors.get(color, ((), ()))
        return configs[cells[cell] - 1] if cells and cells[cell] else _NO_ROUTE

    def router(self, core: Core, color: int) -> Router:
        key = core.cell, color
        if key not in self.routers:
            self.routers[key] = Router(self, core, color, self.config(*key))
        return self.routers[key]

    def stop(self, x: int, y: int, color: int, side: int) -> Buffer:
        """The first buffer that a wavelet meets after it enters the router at (x, y) from that side."""
        key = x, y, color, side
        if key not in self._stops:
            self._stops[key] = self._follow(x, y, color, side)
        return self._stops[key]

    def _follow(self, x: int, y: int, color: int, side: int) -> Buffer:
        width, height = self.artifact.width, self.artifact.height
        delay = self.timing.ramp if side == RAMP else self.timing.hop
        held = ROUTER_DEPTH
        while 0 <= x < width and 0 <= y < height:
            core = self.cores[y * width + x]
            config = self.config(core.cell, color)
            swaps = config.swap_x if side in (WEST, EAST) else config.swap_y and side != RAMP
            rx, tx = config.routes
            plain = config == ColorConfig(config.routes) and not core.image.info.reconfigures
            if swaps or not plain or rx.bit_count() > 1 or (tx.bit_count() > 1 and rx == 1 << side):
                return self.router(core, color ^ swaps).inlet(side, held, delay)
            if rx != 1 << side or not tx:
                why = f"accepts it only from {_names(rx)}" if rx and tx else "has no route for it"
                message = f"a wavelet of color {color} reaches {core} from {DIRECTIONS[side]}, which {why}"
                return DeadEnd(self.events, message, 0)
            if tx == 1 << RAMP:
                port = core.port(color)
                port.capacity += held
                port.delay = delay + self.timing.ramp
                return port
            dx, dy, side = _STEPS[tx.bit_length() - 1]
            x, y, delay, held = x + dx, y + dy, delay + self.timing.hop, held + ROUTER_DEPTH
        return DeadEnd(
            self.events, f"a wavelet of color {color} is routed off the rectangle, to ({x}, {y})", 0
        )

    def neighbour(self, core: Core, direction: int) -> Core | None:
        dx, dy, _ = _STEPS[direction]
        x, y, width = core.x + dx, core.y + dy, self.artifact.width
        return self.cores[y * width + x] if 0 <= x < width and 0 <= y < self.artifact.height else None

    def next_stop(self, core: Core, color: int, direction: int) -> Buffer:
        if direction == RAMP:
            port = core.port(color)
            port.delay = self.timing.ramp
            return port
        dx, dy, side = _STEPS[direction]
        return self.stop(core.x + dx, core.y + dy, color, side)


def _names(mask: int) -> str:
    return " and ".join(name for bit, name in enumerate(DIRECTIONS) if mask >> bit & 1) or "nowhere"


class Router:
    """One colour in one router."""

    def __init__(self, fabric: Fabric, core: Core, color: int, config: ColorConfig) -> None:
        self.fabric = fabric
        self.core = core
        self.color = color
        self.config = config
        self.position = config.start_position
        self.torn_down = config.teardown
        self.counter = config.filter.init_counter if config.filter else 0
        self.inlets: dict[int, Inlet] = {}
        self.last_side: int | None = None
        self.busy_until = 0.0
        self.route = Route(0, 0)
        self._targets: list[Buffer] | None = None
        self.refresh()

    def inlet(self, side: int, capacity: int, delay: float) -> Inlet:
        if side not in self.inlets:
            self.inlets[side] = Inlet(self, side, capacity, delay)
        return self.inlets[side]

    def reconfigure(self, **changes: Any) -> None:
        self.config = self.config._replace(**changes)
        self.refresh()

    def refresh(self) -> None:
        """After any change of state. Each switch position changes the route that the one before left."""
        rx, tx = self.config.routes
        for change in self.config.switches[: self.position]:
            if change:
                rx, tx = change.rx or rx, change.tx or tx
        self.route = Route(0, 0) if self.torn_down else Route(rx, tx)
        self._targets = None
        self.fabric.events.woken.extend(self.inlets.values())

    def targets(self) -> list[Buffer]:
        """In the order of the directions, so the core is last."""
        if self._targets is None:
            directions = [direction for direction in range(len(DIRECTIONS)) if self.route.tx >> direction & 1]
            self._targets = [self.fabric.next_stop(self.core, self.color, d) for d in directions]
        return self._targets

    def _next_position(self) -> int:
        switches = self.config.switches
        later = (n for n in range(self.position + 1, len(switches) + 1) if switches[n - 1])
        return next(later, 0 if self.config.ring_mode else self.position)

    def obey(self, opcode: int) -> None:
        if opcode == NOP:
            return
        if opcode == TEARDOWN:
            self.torn_down = True
            self.core.tear_down(self.color)
        else:
            self.position = 0 if opcode == RESET else self._next_position()
        self.refresh()

    def onward(self, commands: Commands) -> Commands:
        """The commands that the next router sees. An advance that moves no switch does not count as one."""
        mode, opcode = self.config.pop_mode, commands[0].opcode
        advances = opcode == ADVANCE and self._next_position() != self.position
        pops = (
            mode == "always_pop"
            or (mode != "no_pop" and advances)
            or (mode == "pop_on_advance_nop" and opcode == NOP)
        )
        return (*commands[1:], Command(NOP, commands[-1].hidden)) if pops else commands

    def filtered(self, words: Words, commands: Commands) -> Words:
        """The wavelets that the filter lets through to the core."""
        rule = self.config.filter
        assert rule is not None
        if rule.kind == "range":
            index = words.view(np.uint32) >> 16
            passes = (rule.min_idx <= index) & (index <= rule.max_idx)
        elif rule.kind == "counter":
            counted = int(rule.count_control if commands else rule.count_data)
            counters = (self.counter + counted * np.arange(len(words) + 1)) % (rule.limit1 + 1)
            self.counter = int(counters[-1])
            passes = counters[:-1] <= rule.max_counter
        else:
            raise Fault(f"the filter kind '{rule.kind}' is not emulated")
        return words if commands and not rule.filter_control else words[passes]

    def check_alone(self, side: int, first: float, last: float) -> None:
        """A WSE-2 route may have several inputs, but what happens when two are used together is undefined."""
        other, self.last_side = self.last_side, side
        if other not in (None, side):
            sides = _names(1 << side | 1 << (other or 0))
            if first <= self.busy_until or any(i.count for i in self.inlets.values() if i.side != side):
                raise Fault(f"color {self.color} enters {self.core} from {sides} at the same time")
            message = f"color {self.color} enters {self.core} from {sides}; nothing in the router orders them"
            self.fabric.events.hazards.report("inputs", Fault(message))
        self.busy_until = last


class Inlet(Buffer):
    """One input of a `Router`. Wavelets wait here while the route does not accept this side."""

    __slots__ = ("_busy", "router", "side", "stalled")

    def __init__(self, router: Router, side: int, capacity: int, delay: float) -> None:
        name = f"the router of {router.core}, color {router.color} from {DIRECTIONS[side]}"
        super().__init__(router.fabric.events, name, capacity, delay)
        self.router = router
        self.side = side
        self.stalled = False
        self._busy = False  # routes can form a ring

    def _onward_room(self, hidden: bool = False) -> int:
        rx, tx = self.router.route
        if self._busy or not (tx and rx >> self.side & 1):
            return 0
        self._busy = True
        targets = self.router.targets()
        room = UNLIMITED
        for target in targets[:-1] if hidden and tx >> RAMP else targets:
            if self not in target.feeders:
                target.feeders.append(self)
            room = min(room, target.room())
        self._busy = False
        return max(room, 0)

    def room(self) -> int:
        self.stalled = True  # so that more room further on reaches our own feeders
        return self.capacity - self.count + (0 if self.count else self._onward_room())

    def push(self, words: Words, first: float, last: float, commands: Commands) -> float:
        overfull = self.count + len(words) > self.capacity
        super().push(words, first, last, commands)
        accepted = self._drain()
        return max(last, accepted - self.capacity - self.delay) if overfull else last

    def _drain(self) -> float:
        router, now, accepted = self.router, self.events.now, 0.0
        self.stalled = True
        while self.runs:
            commands = self.runs[0][3]
            room = self._onward_room(bool(commands) and commands[0].hidden)
            if not room:
                break
            words, first, last, _ = self.take(room)
            if first < now:
                first, last = now, max(last, now + len(words) - 1)
            if router.route.rx.bit_count() > 1:
                router.check_alone(self.side, first, last)
            *links, final = router.targets()
            onward = router.onward(commands) if commands else commands
            self._busy = True
            for link in links:
                accepted = max(accepted, link.push(words, first, last, onward))
            if not router.route.tx >> RAMP:
                accepted = max(accepted, final.push(words, first, last, onward))
            elif len(kept := router.filtered(words, commands) if router.config.filter else words):
                accepted = max(accepted, final.push(kept, first, last, commands))
            self._busy = False
            if commands:
                router.obey(commands[0].opcode)
        return accepted

    def pump(self) -> None:
        self._drain()
        self.wake_feeders()
