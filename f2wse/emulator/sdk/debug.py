"""The stand-in for `cerebras.sdk.debug.debug_util`."""

import os
from pathlib import Path
from typing import Any

from f2wse.emulator.machine.faults import Fault

# The traces of the latest run of each compiled folder in this process, by fabric coordinates and key.
TRACES: dict[Path, dict[tuple[int, int, str], list[Any]]] = {}


class debug_util:
    def __init__(self, name: str | os.PathLike[str], cmaddr: str | None = None) -> None:
        self._folder = Path(name).resolve()

    def read_trace(self, x: int, y: int, key: str) -> list[Any]:
        if self._folder not in TRACES:
            raise Fault("traces can be read only after this script has run and stopped the program")
        return TRACES[self._folder].get((x, y, key), [])

    def __getattr__(self, name: str) -> Any:
        raise Fault(f"debug_util.{name} is not emulated")
