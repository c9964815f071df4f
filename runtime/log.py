"""Replays a device's log, so that a logged call-out looks to the host like one at which the device waits.

f2wse/passes/log.py makes the device's side, and the layout that log.json holds. This file runs under
`cs_python`, so it uses only the standard library and NumPy. A translation needs its names but never loads
NumPy, which is why the methods import that.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

# The names that the log adds to a region.
WORDS = {"i32": "f2wse_log_integers", "f32": "f2wse_log_reals", "f64": "f2wse_log_doubles"}
USED = {"i32": "f2wse_integers_used", "f32": "f2wse_reals_used", "f64": "f2wse_doubles_used"}
AGE, PATIENCE = "f2wse_log_age", "f2wse_log_patience"
NOW, START = ("f2wse_clock_low", "f2wse_clock_high"), ("f2wse_start_low", "f2wse_start_high")

CYCLES = "f2wse_cycles"  # what `get` gives at a timed call-out: the count since the region started
CYCLES_PER_SECOND = 850e6  # at which the SDK's benchmarks convert them
NUMBERS = 2**15  # an entry's first word is its call-out's number, plus this times the clock's high part

STEP_AGE = 128  # what a step adds to the age. An iteration of an inner loop adds 1
LEAST_PATIENCE, OLDEST = 16 * STEP_AGE, 2**30
SECONDS = 1.0  # that output should wait at most, unless the least patience takes longer

VALUES = {"f32": "float32", "f64": "float64", "i32": "int32", "bool": "bool"}

Stop = Any  # a call-out's number or 0, and the values that the log holds for it


class Log:
    """A device around a device. After a fault the entries are dropped, since the host then runs them."""

    def __init__(self, device: Any, layout: dict[str, Any]) -> None:
        self.device = device
        self.layout = layout
        self.stops: deque[Stop] = deque()
        self.values: dict[str, Any] = {}  # of the call-out that is under way
        self.is_running = False
        self.seconds = 0.0  # that the device has run since its log was last emptied
        self.reading = self.cycles = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.device, name)

    def get(self, name: str) -> Any:
        return self.values[name] if name in self.values else self.device.get(name)

    def run(self) -> int:
        self.values = {}
        while not self.stops:
            self._advance()
        number, self.values = self.stops.popleft()
        return int(number)

    def _advance(self) -> None:
        is_start, self.is_running = not self.is_running, False
        began = time.monotonic()
        number = self.device.run()
        self.seconds = time.monotonic() - began + self.seconds * (not is_start)
        if is_start and self.layout["timed"]:
            self._count(*map(self.device.get, START))
            self.cycles = 0
        if self.layout["entries"] and self.device.get(USED["i32"]):
            self.stops.extend(self._entries())
            if number:
                self._empty()
        self.is_running = bool(number)  # unless the log has held a lost value
        if number in self.layout["timed"]:
            self.stops.append((number, {CYCLES: self._count(*map(self.device.get, NOW))}))
        elif number != self.layout["drain"]:
            self.stops.append((number, {}))

    def _entries(self) -> Iterator[Stop]:
        import numpy as np

        words = {
            kind: iter(self.device.first_words(WORDS[kind], int(self.device.get(USED[kind]))))
            for kind in self.layout["kinds"]
        }
        for header in words["i32"]:
            high, number = divmod(int(header), NUMBERS)
            values: dict[str, Any] = {}
            if number in self.layout["timed"]:
                values[CYCLES] = self._count(next(words["i32"]), high)
            for name, kind, shape in self.layout["entries"][str(number)]:
                own = words["i32" if kind == "bool" else kind]
                items = [next(own) for _ in range(int(np.prod(shape)))]
                values[name] = np.array(items, VALUES[kind]).reshape(shape)[()]
            yield number, values

    def _count(self, low: Any, high: Any) -> int:
        """The counter wraps after some days."""
        before, self.reading = self.reading, int(high) << 32 | int(low) % 2**32
        self.cycles += (self.reading - before) % 2**48
        return self.cycles

    def _empty(self) -> None:
        """All PEs must pause together, so they count steps, and only the host watches the time."""
        import numpy as np

        patience = int(self.device.get(AGE)) * SECONDS / max(self.seconds, 1e-6)
        self.device.put(PATIENCE, np.int32(min(max(patience, LEAST_PATIENCE), OLDEST)))
        for name in (AGE, *(USED[kind] for kind in self.layout["kinds"])):
            self.device.put(name, np.int32(0))
        self.seconds = 0.0
