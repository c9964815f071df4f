"""The rectangle of PEs that one compiled program occupies, and the loop that runs it."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from f2wse.csl.chips import CHIPS
from f2wse.emulator.artifact import Artifact
from f2wse.emulator.cycles import TIMINGS
from f2wse.emulator.machine import diagnosis
from f2wse.emulator.machine.events import Events
from f2wse.emulator.machine.fabric import Fabric
from f2wse.emulator.machine.faults import Fault, Hazards
from f2wse.emulator.machine.image import load_images
from f2wse.emulator.machine.progress import Progress
from f2wse.emulator.machine.services import Pe
from f2wse.emulator.machine.timeline import WatchedPe

MAX_PES = 200 * 200  # beyond this the emulator would exhaust the host's memory
_BATCH = 2000  # events between two looks at the progress bar
# A program may keep itself busy for ever. The host is served once it has run this long past the request.
_GRACE_CYCLES = 2_000_000


def _locate_on_stack(hazard: Fault) -> Fault:
    return diagnosis.locate(hazard, reversed(list(traceback.walk_stack(sys._getframe()))))


@contextmanager
def _without_collector() -> Iterator[None]:
    """The machine makes no garbage cycles, and scanning its many objects would cost more than the run."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Wafer:
    def __init__(
        self, artifact: Artifact, seed: str | None, strict: bool, watched: tuple[int, int] | None
    ) -> None:
        if len(artifact.tiles) > MAX_PES:
            raise Fault(
                f"{artifact.width} x {artifact.height} PEs are too many to emulate; the most is {MAX_PES}"
            )
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))  # a chain of relays is one call stack
        self.artifact = artifact
        timing = TIMINGS[artifact.arch]
        self.events = Events(seed, Hazards(strict, _locate_on_stack))
        self.fabric = Fabric(artifact, self.events, timing)
        with _without_collector():
            images = load_images(artifact, timing, self.events.hazards)
            self.pes: list[Pe] = []
            for cell, number in enumerate(artifact.tiles):
                y, x = divmod(cell, artifact.width)
                kind = WatchedPe if (x, y) == watched else Pe
                self.pes.append(kind(x, y, images[number - 1], self.fabric, CHIPS[artifact.arch]))
        self.fabric.cores += self.pes
        self.is_streaming = any(info.host_inputs or info.host_outputs for info in artifact.programs)
        self.launches = 0
        self.cycles = 0.0

    def start(self) -> None:
        for pe in self.pes:
            pe.poll_at(0.0)

    def launch(self, name: str, arguments: Callable[[str], Sequence[Any]]) -> None:
        """`arguments` converts the host's values for the given parameter codes."""
        self.launches += 1
        for router in self.fabric.routers.values():
            router.last_side = None
        for pe in self.pes:
            entry = pe.entries.functions.get(name)
            if entry is None:
                raise Fault(f"Cannot find exported function with name '{name}'", pe.image.info.at, pe)
            pe.launched, pe.work_at_unblock = entry, None
            pe.merged.clear()
            pe.clock = max(pe.clock, self.events.now + pe.x * pe.timing.hop)  # commands enter from the west
            pe.call(entry, arguments(entry.codes))

    @property
    def accepts_commands(self) -> bool:
        return not any(pe.launched for pe in self.pes)

    def run(self, served: Callable[[], bool]) -> None:
        """Runs until nothing is left to do, or until well after the host's request is served."""
        events = self.events
        if events.idle:
            return
        start, deadline = events.now, None
        progress = Progress(f"emulating {self.artifact.width} x {self.artifact.height} PEs")
        try:
            with _without_collector(), np.errstate(all="ignore"):
                while not events.idle and (deadline is None or events.now < deadline):
                    events.run(max(_BATCH, len(self.pes)))
                    progress.update(events.now - start)
                    if deadline is None and served():
                        deadline = events.now + _GRACE_CYCLES
                for pe in self.pes:
                    pe.catch_up()
        except Fault as fault:
            raise diagnosis.locate(fault, traceback.walk_tb(fault.__traceback__)) from None
        except RecursionError as error:
            overflow = Fault("stack overflow: functions call each other without end")
            raise diagnosis.locate(overflow, traceback.walk_tb(error.__traceback__)) from None
        finally:
            progress.clear()
        if events.idle:
            events.now = max(events.now, *(pe.clock for pe in self.pes))
        self.cycles += events.now - start

    def check_launch_ended(self) -> None:
        """With streaming, work rightly goes on between launches."""
        if self.is_streaming:
            return
        if hazard := diagnosis.leftovers(self.pes, self.fabric):
            self.events.hazards.report("leftovers", hazard)
        if hazard := diagnosis.late_work(self.pes):
            self.events.hazards.report("late", hazard)

    def deadlock(self, waiting_for: str) -> Fault:
        return diagnosis.deadlock(self.pes, self.fabric, waiting_for)

    def traces(self) -> dict[tuple[int, int, str], list[Any]]:
        x, y = self.artifact.offsets
        return {(x + pe.x, y + pe.y, key): items for pe in self.pes for key, items in pe.traces.items()}

    def statistics(self) -> dict[str, Any]:
        busiest = max(self.pes, key=lambda pe: pe.vector_ops + pe.scalar_ops)
        watched = next((pe for pe in self.pes if isinstance(pe, WatchedPe)), None)
        return {
            "format": 1,
            "pes": [self.artifact.width, self.artifact.height],
            "pe_bytes": max(info.data_bytes for info in self.artifact.programs),
            "cycles": round(self.cycles),
            "element_ops": busiest.vector_ops + busiest.scalar_ops,
            "scalar_ops": busiest.scalar_ops,
            "scalar_cycles": round(max(pe.scalar_cycles for pe in self.pes)),
            "wavelets": max(pe.wavelets_sent for pe in self.pes),
            "launches": self.launches,
            **({"timeline": watched.timeline()} if watched else {}),
        }
