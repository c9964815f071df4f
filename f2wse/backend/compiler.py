"""From a region and its sizes to the files of a device program."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from f2wse.backend.lower import lower
from f2wse.backend.memory import MOST_ARRAY_BYTES, WORD, Memory, allocate, table_shapes
from f2wse.backend.placement import Placement, placements, survey
from f2wse.backend.plan import Plan
from f2wse.backend.program_code import program_files
from f2wse.backend.target import PE_BYTES, Target
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.passes.rotate import rotate_copies
from f2wse.passes.specialise import specialise

RECURSION_LIMIT = 20_000  # a sum of n terms is a tree n deep


@dataclass(frozen=True, slots=True)
class Program:
    files: Mapping[str, str]
    pes: tuple[int, int]
    pe_bytes: int  # of arrays
    notes: tuple[str, ...]


def compile_region(region: Region, sizes: Mapping[str, int], target: Target) -> Program:
    """Raises Refusal if the region cannot run with these sizes."""
    with _deep_recursion():
        concrete = specialise(region, sizes)
        if target.optimise:
            concrete = rotate_copies(concrete)
        placement, plan, memory = _fit(concrete, target)
        files = program_files(concrete, plan, placement, memory, target.arch, sizes)
    notes = []
    if target.preferred and placement != next(placements(survey(concrete), replace(target, preferred=None))):
        wanted = next(placements(survey(concrete), replace(target, preferred=None))).pes
        if any(count > most for count, most in zip(wanted, target.preferred, strict=True)):
            notes.append(
                f"the emulator runs {_dimensions(placement.pes)} PEs with larger tiles in place of "
                f"{_dimensions(wanted)}; --fabric overrides this"
            )
    return Program(files, placement.pes, memory.array_bytes, tuple(notes))


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def _fit(region: Region, target: Target) -> tuple[Placement, Plan, Memory]:
    options = list(placements(survey(region), target))
    misfits: list[tuple[Placement, Memory]] = []
    for placement in options:
        if _field_bytes(region, placement) > MOST_ARRAY_BYTES:
            continue
        for frugal in (False, True):
            plan = lower(region, placement, frugal, target.optimise)
            memory = allocate(region, plan, placement)
            if memory.fits:
                return placement, plan, memory
        misfits.append((placement, memory))
    if not misfits:
        smallest = min(options, key=lambda placement: _field_bytes(region, placement))
        misfits.append((smallest, allocate(region, lower(region, smallest, True, target.optimise), smallest)))
    placement, memory = min(misfits, key=lambda misfit: misfit[1].array_bytes + misfit[1].code_bytes)
    raise Refusal("does-not-fit", _misfit(region, placement, memory), region.source)


def _field_bytes(region: Region, placement: Placement) -> int:
    return WORD * sum(placement.words(field.axes) for field in region.fields)


def _misfit(region: Region, placement: Placement, memory: Memory) -> str:
    room = min(MOST_ARRAY_BYTES, PE_BYTES - memory.code_bytes)
    cells = placement.words(tuple(range(region.rank)))
    names = [item.name for items in (region.fields, region.tables) for item in items]
    need = (
        f"{', '.join(names)} and their temporaries need {memory.array_bytes:,} bytes on each of "
        f"{_dimensions(placement.pes)} PEs, which have room for {max(room, 0):,} beside the code"
    )
    fixed = WORD * sum(map(math.prod, table_shapes(region).values()))
    most = cells * (room - fixed) // max(1, memory.array_bytes - fixed)
    if most < 1:
        return f"{need}; no grid is small enough, so split the loop or shrink its tables"
    return f"{need}; a PE can hold about {most:,} grid points of this loop, and would get {cells:,}"


def _dimensions(pes: tuple[int, int]) -> str:
    return f"{pes[0]}x{pes[1]}"
