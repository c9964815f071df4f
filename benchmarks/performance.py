"""Prints the tables of docs/performance.md. Every run is compared with gfortran before it is counted."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from stencils import kernels, multigrid, programs, recurrences, translation


def main() -> None:
    parts = {
        "programs": programs.report,
        "projections": programs.projections,
        "explain": programs.estimates,
        "kernels": lambda: kernels.report(args.plot),
        "scaling": kernels.scaling,
        "recurrences": recurrences.report,
        "multigrid": multigrid.report,
        "translation": translation.report,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="just this part; may be repeated")
    parser.add_argument("--plot", type=Path, help="write the roofline to this SVG file")
    args = parser.parse_args()
    print("All cycles are modelled, by the emulator.")
    for name in args.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
