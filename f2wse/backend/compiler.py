"""From a region and its sizes to the files of a device program."""

import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from f2wse.backend.allocate.memory import WORD, field_words, table_words
from f2wse.backend.choose.cost import Cost, step_cost
from f2wse.backend.ladder import Attempt, attempts, unhoisted, with_longer_log
from f2wse.backend.linalg import compile_joined, compile_library
from f2wse.backend.placement import Grid, placements
from f2wse.backend.spacing.separation import separate
from f2wse.backend.target import PE_BYTES, Target
from f2wse.backend.write.listing import Listing
from f2wse.codes import Code
from f2wse.ir.library import library_calls
from f2wse.ir.matrices import matrix_statements
from f2wse.ir.nodes import Region, Type
from f2wse.ir.refusal import Refusal
from f2wse.passes.code_motion import hoist_invariants
from f2wse.passes.pipeline import Pass, final, run_passes
from f2wse.passes.spread_tables import spread_tables
from f2wse.recursion import deep_recursion

MOST_NAMES = 4  # of arrays in a message

_COMPACT_NOTE = "vector code would not fit beside the arrays, so the PEs run slower loops over single cells"
_BYTECODE_NOTE = "straight code would not fit beside the arrays, so the PEs run slower bytecode"
_SINGLE_HINT = "; with --precision single, both code and arrays are smaller"


@dataclass(frozen=True, slots=True)
class Program:
    files: Mapping[str, str]
    pes: tuple[int, int]
    pe_bytes: int  # of arrays
    notes: tuple[str, ...]
    code_bytes: int = 0  # the allowance for all else
    listing: Listing = field(default_factory=Listing)
    passes: Mapping[Pass, Region] = field(default_factory=dict)  # the region after each that was used
    cost: Cost = field(default_factory=Cost)  # of a step


def compile_region(region: Region, sizes: Mapping[str, int], target: Target) -> Program:
    """Raises Refusal if the region cannot run with these sizes."""
    if library_calls(region):
        return Program(*compile_library(region, sizes, target))
    if any(statement.entries for statement in matrix_statements(region)):
        return compile_joined(region, sizes, target, compile_region)
    with deep_recursion():
        written = run_passes(region, sizes, target.optimise)
        passes, grid = _separated(written)
        region = final(unhoisted(passes))
        misfits = []
        for attempt in attempts(passes, sizes, target, grid):
            if attempt.fits:
                attempt = with_longer_log(attempt, sizes, target)
                pes = attempt.placement.pes
                notes = _notes(grid, target, pes) + (_COMPACT_NOTE,) * attempt.style.compact
                notes += (_BYTECODE_NOTE,) * attempt.style.bytecode
                cost = step_cost(final(attempt.passes), attempt.plan, attempt.placement, target.arch)
                files, listing, code, _ = attempt.written
                files |= {"log.json": json.dumps(attempt.log) + "\n"} if attempt.log else {}
                used = {name: written[name] for name in attempt.passes}
                return Program(files, pes, attempt.needed, notes, code, listing, used, cost)
            misfits.append(attempt)
        spread = spread_tables(written[Pass.INLINE], {} if grid.spacings else grid.cells)
        if spread.tables != written[Pass.INLINE].tables:
            return compile_region(spread, sizes, target)
    nearest = min(misfits, key=lambda misfit: misfit.needed - misfit.room)
    has_pairs = any(array.type is Type.DOUBLE for array in region.fields)
    raise Refusal(Code.DOES_NOT_FIT, _misfit(region, nearest) + _SINGLE_HINT * has_pairs, region.source)


def _separated(passes: Mapping[Pass, Region]) -> tuple[Mapping[Pass, Region], Grid]:
    """With an axis for each spacing in the regions that the ladder uses."""
    *_, last = unhoisted(passes)
    region, grid = separate(passes[last])
    if not grid.spacings:
        return passes, grid
    hoisted = {Pass.HOIST: hoist_invariants(region)} if Pass.HOIST in passes else {}
    return {**passes, last: region, **hoisted}, grid


def _notes(grid: Grid, target: Target, pes: tuple[int, int]) -> tuple[str, ...]:
    """Only a grid that is too large for the preferred rectangle is worth a note."""
    wanted = next(placements(grid, replace(target, preferred=target.limit))).pes
    if not target.preferred or wanted == pes or all(map(operator.le, wanted, target.preferred)):
        return ()
    return (f"the emulator runs only {_dimensions(pes)} PEs, with larger tiles; --fabric overrides this",)


def _misfit(region: Region, attempt: Attempt) -> str:
    placement, code = attempt.placement, attempt.written.code_bytes
    if code >= PE_BYTES:
        return (
            f"its code, with room for a stack, needs about {code:,} bytes, and a PE has {PE_BYTES:,}; "
            f"its arrays need {attempt.needed:,} more on each of {_dimensions(placement.pes)} PEs; "
            "no grid is small enough, so split the loop"
        )
    tables = table_words(region)
    words = field_words(region, placement) | tables
    names = list(dict.fromkeys(map(region.spelled, sorted(words, key=lambda name: -words[name]))))
    if len(names) > MOST_NAMES + 1:
        names[MOST_NAMES:] = [f"{len(names) - MOST_NAMES} other arrays"]
    arrays = f"{', '.join(names)} and their temporaries need {attempt.needed:,} bytes"
    where = f"on each of {_dimensions(placement.pes)} PEs"
    if code > max(attempt.needed, PE_BYTES // 2):
        need = (
            f"its code, with room for a stack, takes about {code:,} of the {PE_BYTES:,} bytes {where}, "
            f"which leaves {attempt.room:,}, and {arrays}"
        )
    else:
        need = (
            f"{arrays} {where}, which have room for {attempt.room:,} beside about {code:,} of code and stack"
        )
    cells, fixed = placement.cells, WORD * sum(tables.values())
    most = cells * (attempt.room - fixed) // max(1, attempt.needed - fixed)
    if most < 1:
        return f"{need}; no grid is small enough, so split the loop{' or shrink its tables' * bool(tables)}"
    return f"{need}; a PE can hold about {most:,} grid points of this loop, and would get {cells:,}"


def _dimensions(pes: tuple[int, int]) -> str:
    return f"{pes[0]}x{pes[1]}"
