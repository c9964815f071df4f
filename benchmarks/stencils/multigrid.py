"""What a V-cycle costs, against the smoothing that it does on its finest grid."""

from itertools import product
from pathlib import Path

from stencils.runs import Figures, emulated, on_all_cores, per_step, row, table

COARSEST = 7  # points a side, at most
MOST = 4  # times the smoothing, which a cycle may cost where the finest grid gives a PE work enough
# The points a side, the rectangle, and whether the limit holds.
CASES = ((193, "9x9", True), (129, "9x9", True), (257, "17x17", False), (129, "17x17", False))


def run(side: int, fabric: str, smooths_only: bool) -> Figures:
    def with_steps(steps: int) -> Figures:
        changes = {"n = 129": f"n = {side}", "steps = 2": f"steps = {steps}"}
        changes["smooths_only = .false."] = f"smooths_only = .{str(smooths_only).lower()}."
        return emulated(Path(__file__).with_name("v_cycle.f90"), "--fabric", fabric, changes=changes)

    return per_step(with_steps, (2, 3))


def report() -> None:
    cases = [(side, fabric, alone) for (side, fabric, _), alone in product(CASES, (False, True))]
    found = dict(on_all_cores(lambda case: run(*case), cases))
    heads = "Grid", "Levels", "`--fabric`", "Cycles, V-cycle", "Cycles, its four finest sweeps", "Ratio"
    table("A V(2,2)-cycle, on WSE-3", *heads)
    for side, fabric, is_limited in CASES:
        whole, smoothing = (round(found[side, fabric, alone]["cycles"]) for alone in (False, True))
        levels = 1 + ((side - 2) // (COARSEST - 1)).bit_length()
        row(f"{side} x {side}", levels, fabric, whole, smoothing, f"{whole / smoothing:.2f}")
        assert whole <= MOST * smoothing or not is_limited, "the coarse grids cost too much"
