"""The event queue. Times are modelled cycles."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import Protocol

from f2wse.emulator.machine.faults import Hazards

Action = Callable[[], None]


class Feeder(Protocol):
    """Something that pushes wavelets, and can be held up by a full buffer."""

    stalled: bool

    def pump(self) -> None: ...


class Events:
    """Many PEs act at the same times, so the heap holds each time once. Its actions keep their order."""

    __slots__ = ("_actions", "_due", "_time", "_times", "hazards", "now", "random", "woken")

    def __init__(self, seed: str | None, hazards: Hazards) -> None:
        self.now = 0.0
        self.woken: deque[Feeder] = deque()  # pumped before time moves on; a list keeps the stack flat
        self.random = None if seed is None else random.Random(seed)
        self.hazards = hazards
        self._times: list[float] = []
        self._due: dict[float, list[Action]] = {}
        self._time = 0.0  # of the events that are being handled
        self._actions: Iterator[Action] = iter(())  # the rest of them

    def at(self, time: float, action: Action) -> None:
        if self.random is not None:  # mostly short delays, and now and then one that outlasts an exchange
            time = max(time, self.now) + self.random.random() ** 4 * 400
        actions = self._due.get(time)
        if actions is not None:
            actions.append(action)
            return
        self._due[time] = [action]
        heappush(self._times, time)
        if time < self._time:  # a transfer that had to wait can end in the past, and that comes first
            self._put_back(list(self._actions))

    def _put_back(self, actions: list[Action]) -> None:
        if actions:
            if self._time not in self._due:
                heappush(self._times, self._time)
            self._due[self._time] = actions + self._due.get(self._time, [])

    def run(self, count: int) -> None:
        """Handles at least that many events, or all if there are fewer."""
        times, due, woken = self._times, self._due, self.woken
        while woken:
            woken.popleft().pump()
        while times and count > 0:
            time = self._time = heappop(times)
            if time > self.now:
                self.now = time
            actions = due.pop(time)
            count -= len(actions)
            self._actions = rest = iter(actions)
            for action in rest:
                action()
                while woken:
                    woken.popleft().pump()

    @property
    def idle(self) -> bool:
        return not self._times and not self.woken
