"""The order of the passes. Whatever needs a region as the device runs it comes through here."""

from collections.abc import Mapping
from enum import StrEnum

from f2wse.ir.library import library_calls, with_sizes
from f2wse.ir.nodes import Region
from f2wse.passes.arms import join_arms
from f2wse.passes.bounds import guard_bounds
from f2wse.passes.buffer_rotation import rotate_copies
from f2wse.passes.code_motion import hoist_invariants
from f2wse.passes.dead_code import drop_dead_code
from f2wse.passes.forward_substitution import substitute_temporaries
from f2wse.passes.partial_evaluation import fix_sizes


class Pass(StrEnum):
    """The values are the names that `explain --emit` takes."""

    SIZES = "sizes"
    INLINE = "inline"
    BOUNDS = "bounds"
    ARMS = "arms"
    ROTATE = "rotate"
    HOIST = "hoist"


def run_passes(region: Region, sizes: Mapping[str, int], optimise: bool) -> dict[Pass, Region]:
    """The region after each pass that ran, in order. Raises Refusal if these sizes are sure to fail."""
    after: dict[Pass, Region] = {}
    # Every later pass compares boxes and bounds, which must be numbers by then.
    after[Pass.SIZES] = region = fix_sizes(region, sizes)
    # This brings a guarded read and its condition together, which the bounds checks need.
    after[Pass.INLINE] = region = substitute_temporaries(drop_dead_code(region))
    # The optimisations move statements, and may do so only once the checks stand before them.
    after[Pass.BOUNDS] = region = guard_bounds(region)
    if optimise:
        after[Pass.ARMS] = region = join_arms(region)
        after[Pass.ROTATE] = region = rotate_copies(region)
        # A hoisted temporary lives through the loop. This is last, so the backend can do without it.
        after[Pass.HOIST] = region = hoist_invariants(region)
    return after


def final(after: Mapping[Pass, Region]) -> Region:
    return next(reversed(list(after.values())))


def specialise(region: Region, sizes: Mapping[str, int]) -> Region:
    """The region with no sizes left and all its subscripts guarded, but not optimised. Raises Refusal."""
    if library_calls(region):  # their subscripts come from index arrays, and are checked at run time
        return with_sizes(region, sizes)
    return final(run_passes(region, sizes, optimise=False))
