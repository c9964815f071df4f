"""Loaded PE programs: what all the PEs that run one share."""

from collections import Counter
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from f2wse.emulator.artifact import Artifact, ProgramInfo
from f2wse.emulator.cycles import Timing
from f2wse.emulator.machine import support
from f2wse.emulator.machine.bank import Bank
from f2wse.emulator.machine.faults import Fault, Hazards
from f2wse.emulator.machine.memory import MemoryMap
from f2wse.emulator.machine.plans import Plans

# Generated frames carry this in their globals, so a traceback can be turned into CSL positions.
POSITIONS = "csl_positions"


def _compiled(source: str, info: ProgramInfo) -> CodeType:
    try:
        return compile(source, "<csl>", "exec")
    except (SyntaxError, MemoryError, RecursionError) as error:  # Python's limits, such as 20 nested loops
        line = getattr(error, "lineno", None)
        at = info.lines[line - 1] if line else info.at
        cause = "or memory ran out" if isinstance(error, MemoryError) else error
        raise Fault(f"code that is nested this deeply is not emulated ({cause})", at) from None


class Image(NamedTuple):
    """Programs that differ only in their queues and routes have all but `info` in common."""

    info: ProgramInfo
    hazards: Hazards
    map: MemoryMap
    plans: Plans
    build: Callable[[Any], support.Entries]
    bank: Bank


def load_images(artifact: Artifact, timing: Timing, hazards: Hazards) -> list[Image]:
    """One for each program."""
    pairs = zip(artifact.sources, artifact.programs, strict=True)
    codes = [(source, *info.objects, *info.lines) for source, info in pairs]
    rows: Counter[object] = Counter()
    for number, count in Counter(artifact.tiles).items():
        rows[codes[number - 1]] += count
    shared = {
        code: _load(str(code[0]), info, rows[code], timing, hazards)
        for code, info in dict(zip(codes, artifact.programs, strict=True)).items()
    }
    return [shared[code]._replace(info=info) for code, info in zip(codes, artifact.programs, strict=True)]


def _load(source: str, info: ProgramInfo, rows: int, timing: Timing, hazards: Hazards) -> Image:
    namespace: dict[str, Any] = support.namespace(info.arithmetic.flush) | {POSITIONS: info.lines}
    exec(_compiled(source, info), namespace)
    memory = bytearray(info.memory_bytes)
    for address, data in namespace["IMAGE"]:
        memory[address : address + len(data)] = data
    memory_map = MemoryMap(info)
    plans = Plans(memory_map, timing, hazards, info.arithmetic)
    return Image(info, hazards, memory_map, plans, namespace["build"], Bank(memory, rows))
