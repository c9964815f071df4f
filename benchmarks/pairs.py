"""Measures the error and the modelled cycles of each operation on pairs, for docs/precision.md."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from backend import pair_cases as cases

from f2wse.backend.target import Target

CELLS = 256


def worst_errors(group: list[cases.Case], count: int) -> dict[str, float]:
    """With the emulator's usual arithmetic, and with fusion off and subnormal numbers flushed."""
    tried = [*cases.trials(group, *cases.ordinary_arguments(count))]
    tried += (trial for trial in cases.moderate_trials(count) if trial[0] in group)
    worst = dict.fromkeys((case.formula for case in group), 0.0)
    for arithmetic in ("unfused,flush", ""):
        os.environ["F2WSE_EMULATOR_ARITHMETIC"] = arithmetic
        with tempfile.TemporaryDirectory() as folder:
            results = cases.on_device([(case.formula, x, y) for case, x, y in tried], Path(folder))
        for (case, x, y), (found, _) in zip(tried, results, strict=True):
            worst[case.formula] = max(worst[case.formula], cases.errors(case, x, y, found).max())
    return worst


def cycles(formula: str) -> float:
    """Of a whole launch that applies the formula once on one PE, for each cell."""
    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, CELLS))
    with tempfile.TemporaryDirectory() as folder:
        cases.on_device([(formula, x, y)], Path(folder), Target(fabric=(1, 1)))
        return json.loads((Path(folder) / "stats.json").read_text())["cycles"] / CELLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="arguments of each of five kinds")
    count = parser.parse_args().count
    print("| Formula | Worst relative error | Cycles for a cell |\n| --- | --: | --: |")
    for group in (cases.OPERATIONS, cases.FUNCTIONS[:8], cases.FUNCTIONS[8:]):
        for formula, error in worst_errors(group, count).items():
            print(f"| `{formula}` | {error:.1e} | {cycles(formula):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
