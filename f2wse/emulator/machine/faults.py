"""Run-time faults, and hazards: things that the hardware tolerates but that are nearly always mistakes."""

import sys
from collections.abc import Callable, Sequence


class Fault(RuntimeError):
    """Code that knows neither the CSL position nor the PE leaves them to the event loop."""

    def __init__(
        self, message: str, at: str | None = None, pe: object = None, details: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.pe = str(pe) if pe else None
        self.details = details

    def describe(self, level: str) -> str:
        pe = f"{self.pe}: " if self.pe else ""
        return "\n".join([f"{self.at or 'cs_python'}: {level}: {pe}{self.message}", *self.details])

    def __str__(self) -> str:
        return self.describe("error")


class Hazards:
    """Strict runs stop at a hazard. Others warn, once for each place and kind."""

    def __init__(self, strict: bool, locate: Callable[[Fault], Fault]) -> None:
        self._locate = locate
        self._strict = strict
        self._reported: set[tuple[str | None, str]] = set()

    def report(self, kind: str, hazard: Fault) -> None:
        if self._strict:
            raise hazard
        hazard = self._locate(hazard)
        if (hazard.at, kind) not in self._reported:
            self._reported.add((hazard.at, kind))
            print(hazard.describe("warning"), file=sys.stderr)
