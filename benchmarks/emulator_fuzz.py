"""Feeds random CSL to the checker and the emulator, and prints an example of each kind of crash."""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from csl.fuzzing import outcome, program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    outcomes: Counter[str] = Counter()
    seen = set()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seed, options.seed + options.programs):
            try:
                outcomes[outcome(Path(folder), seed)] += 1
            except Exception as error:
                outcomes["crashed"] += 1
                frames = traceback.extract_tb(error.__traceback__)[-3:]
                where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
                if where not in seen:
                    seen.add(where)
                    print(f"seed {seed}: {where}: {error!r:.150}\n    {program(seed)[0]:.300}", flush=True)
    print(dict(outcomes))
    return 1 if seen else 0


if __name__ == "__main__":
    sys.exit(main())
