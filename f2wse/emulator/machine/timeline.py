"""A PE that records what it does and when. Only one is watched, so the others pay nothing for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from f2wse.emulator.machine.descriptors import Key, SeriesKey
from f2wse.emulator.machine.plans import Plan
from f2wse.emulator.machine.services import Pe
from f2wse.emulator.machine.support import Entry

MAX_SPANS = 2000


@dataclass(slots=True)
class _Span:
    start: float
    end: float
    lane: str
    at: str
    what: str


class WatchedPe(Pe):
    """On the lane `main`, the span of a task holds those of its synchronous operations."""

    def __init__(self, *arguments: Any) -> None:
        self._spans: list[_Span] = []
        self._task: _Span | None = None
        self._in_flight: dict[Plan, _Span] = {}
        super().__init__(*arguments)

    def timeline(self) -> list[tuple[int, int, str, str, str]]:
        return [(round(s.start), round(s.end), s.lane, s.at, s.what) for s in self._spans]

    def _record(self, start: float, lane: str, at: str, what: str) -> _Span:
        span = _Span(start, max(start, self.clock), lane, at, what)
        if len(self._spans) < MAX_SPANS:
            self._spans.append(span)
        return span

    def _execute(self, entry: Entry, arguments: Sequence[Any]) -> None:
        task = self._task = self._record(self.events.now, "main", entry.at, entry.name)
        super()._execute(entry, arguments)
        task.end = self.clock

    def resume(self, result: Any) -> None:
        super().resume(result)
        if self._task:
            self._task.end = self.clock

    def run(self, key: Key, scalar: Any) -> None:
        super().run(key, scalar)
        plan = self.plans[key]
        self._record(self.clock - plan.cycles, "main", plan.site.at, f"@{plan.site.name}")

    def run_series(self, key: SeriesKey, scalars: tuple[Any, ...]) -> None:
        self.run_singly(key, scalars)

    def map_at_once(self, key: Key, *arguments: Any) -> bool:
        start = self.clock
        done = super().map_at_once(key, *arguments)
        if done:
            self._record(start, "main", self.plans[key].site.at, "@map")
        return done

    def start(self, key: Key, scalar: Any, index: int) -> None:
        """The span runs from here to the last element, so it includes any wait for the neighbours."""
        transfer = self.transfers.get(key) or self._prepare(key)
        plan, microthread = transfer.plan, transfer.microthread
        lane = "main" if microthread is None else f"microthread {microthread}"
        self._in_flight[plan] = self._record(self.clock, lane, plan.site.at, f"@{plan.site.name}")
        transfer.issue(scalar, index)

    def book(self, plan: Plan, count: int, first: float, last: float) -> float:
        end = self._in_flight[plan].end = super().book(plan, count, first, last)
        return end
