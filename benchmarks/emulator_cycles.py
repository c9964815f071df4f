"""Prints the cycle model's figure beside each published measurement, as the table in docs/cycle-model.md."""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from emulator.measurements import ROWS, heat_step


def main() -> None:
    cells: dict[tuple[str, bool], dict[str, str]] = {}
    errors: dict[bool, list[float]] = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        for row in ROWS:
            modelled = row.model(Path(folder))
            error = modelled / row.published - 1
            errors[row.fitted].append(abs(error))
            text = f"{row.published:,g} | {modelled:,.0f} | {error:+.0%}"
            cells.setdefault((row.name, row.fitted), {})[row.arch] = text
        unplaced = [heat_step(Path(folder), "wse3", n, placed=False) for n in (4, 16, 64)]
    for fitted, title in ((True, "Used in the fit"), (False, "Held out")):
        print(f"| {title} | WSE-2 | modelled | error | WSE-3 | modelled | error |\n|---|{'--:|' * 6}")
        for (name, kind), chips in cells.items():
            if kind == fitted:
                print(f"| {name} | {chips.get('wse2', '| |')} | {chips['wse3']} |")
        own = errors[fitted]
        print(f"\n{len(own)} figures, mean error {statistics.mean(own):.1%}, largest {max(own):.1%}\n")
    print("Heat step on WSE-3 with unknown banks, n = 4, 16, 64:", ", ".join(f"{c:.0f}" for c in unplaced))


if __name__ == "__main__":
    main()
