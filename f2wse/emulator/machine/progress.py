"""Shows that a long run is alive. How long a launch will take is not known, so the bar only sweeps."""

import sys
import time

_QUIET_SECONDS = 2.0
_INTERVAL = 0.2
_WIDTH = 24


class Progress:
    def __init__(self, label: str) -> None:
        self._label = label
        self._enabled = sys.stderr.isatty()
        self._start = time.monotonic()
        self._due = self._start + _QUIET_SECONDS
        self._ticks = 0

    def update(self, cycles: float) -> None:
        if not self._enabled or (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        self._ticks += 1
        left = abs(self._ticks % (2 * _WIDTH) - _WIDTH)
        bar = f"{' ' * left}==={' ' * (_WIDTH - left)}"
        sys.stderr.write(f"\r{self._label} [{bar}] {cycles:,.0f} modelled cycles, {now - self._start:.0f} s")
        sys.stderr.flush()

    def clear(self) -> None:
        if self._ticks:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
