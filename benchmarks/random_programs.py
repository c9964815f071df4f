"""Compares gfortran, NumPy and the emulator on many random stencil programs.

PYTHONPATH=tests .venv/bin/python benchmarks/random_programs.py --programs 1000 --seed 1
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from end_to_end.random_programs import Program, check, programs
from hypothesis import HealthCheck, Phase, given, seed, settings


def draw_programs(count: int, first_seed: int) -> list[Program]:
    """Distinct ones. Hypothesis varies an example several times over, so only every few are taken."""
    drawn: list[Program] = []

    @seed(first_seed)
    @settings(
        max_examples=5 * count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def collect(program: Program) -> None:
        drawn.append(program)

    collect()
    distinct = list({program.text: program for program in drawn}.values())
    return distinct[:: max(len(distinct) // count, 1)][:count]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, default=Path("build/mismatches"), help="where failing programs go"
    )
    args = parser.parse_args()
    totals: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for number, program in enumerate(draw_programs(args.programs, args.seed), 1):
            totals["programs"] += 1
            try:
                outcome = check(program, Path(folder))
                totals.update(
                    {
                        "whole time loop": int(outcome.whole),
                        "only a part": int(outcome.part and not outcome.whole),
                    }
                )
                reasons.update(set(outcome.reasons))
            except Exception as failure:
                totals["failures"] += 1
                args.keep.mkdir(parents=True, exist_ok=True)
                kept = args.keep / f"seed{args.seed}-{number}.f90"
                kept.write_text(repr(program))
                print(f"{kept}: {type(failure).__name__}: {str(failure).strip()[-400:]}", flush=True)
            if number % 50 == 0:
                print(f"{time.monotonic() - start:.0f} s: {dict(totals)}", flush=True)
    print(f"{totals['programs']} programs, {totals['failures']} failures, {time.monotonic() - start:.0f} s")
    print(f"Offloaded: the whole time loop in {totals['whole time loop']}, a part in {totals['only a part']}")
    print(f"Programs with a declined loop, by code: {dict(reasons.most_common())}")
    return 1 if totals["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
