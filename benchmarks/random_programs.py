"""Compares gfortran, NumPy and the emulator on many random stencil programs.

    PYTHONPATH=tests python benchmarks/random_programs.py --programs 2000 --seed 1 --jobs 2

A seed and a number name a program: `--seed 1 --first 417 --programs 1` runs number 417 again.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from multiprocessing import Process, Queue
from pathlib import Path

from end_to_end.random_programs.check import Outcome, check
from end_to_end.random_programs.program import Program, draw

Result = tuple[Program, Outcome | str]  # a failure is its description


def work(seed: int, numbers: "Queue[int | None]", results: "Queue[Result]") -> None:
    with tempfile.TemporaryDirectory() as name:
        for number in iter(numbers.get, None):
            program = draw(seed, number)
            try:
                results.put((program, check(program, Path(name))))
            except Exception as failure:
                results.put((program, f"{type(failure).__name__}: {str(failure).strip()[-600:]}"))


def run(seed: int, numbers: range, jobs: int) -> Iterator[Result]:
    """Hands out a number only when a worker is free, so that the run can end early."""
    tasks, results = Queue(), Queue()
    workers = [Process(target=work, args=(seed, tasks, results)) for _ in range(jobs)]
    for worker in workers:
        worker.start()
    waiting = 0
    try:
        for number in numbers:
            if waiting == jobs:
                waiting -= 1
                yield results.get()
            tasks.put(number)
            waiting += 1
        while waiting:
            waiting -= 1
            yield results.get()
    finally:
        for _ in workers:
            tasks.put(None)
        for _ in range(waiting):
            results.get()
        for worker in workers:
            worker.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=1, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=1, help="how many programs run at once")
    parser.add_argument("--stop", action="store_true", help="end at the first failure")
    parser.add_argument("--keep", type=Path, default=Path("build/failures"), help="where failing programs go")
    args = parser.parse_args()
    if args.programs < 1 or args.jobs < 1:
        parser.error("--programs and --jobs must be at least 1")
    drawn, offloaded, reasons = Counter(), Counter(), Counter()
    count, failures, close_calls, start = 0, 0, [], time.monotonic()
    with closing(run(args.seed, range(args.first, args.first + args.programs), args.jobs)) as results:
        for count, (program, outcome) in enumerate(results, 1):
            drawn.update({form for forms in program.forms.values() for form in forms} | {program.kinds.name})
            if isinstance(outcome, str):
                failures += 1
                args.keep.mkdir(parents=True, exist_ok=True)
                kept = args.keep / f"seed{args.seed}-{program.number}.f90"
                kept.write_text(program.text)
                print(f"{kept}: {outcome}", flush=True)
                if args.stop:
                    break
                continue
            offloaded.update(outcome.offloaded)
            reasons.update(outcome.reasons)
            close_calls += [program.number] * outcome.is_close_call
            if count % 100 == 0:
                print(f"{time.monotonic() - start:.0f} s: {count} programs, {failures} failures", flush=True)
    print(f"{count} programs, {failures} failures, {time.monotonic() - start:.0f} s")
    print(f"Undecided, since a value is within rounding of a threshold: {close_calls or 'none'}")
    print(f"Offloaded: the time loop of {offloaded['time loop']}, at least a part of {offloaded['a part']}")
    print(f"{'Form':36} {'Drawn':>6} {'Offloaded':>10}")
    for form in sorted(drawn.keys() - {"time loop"}, key=str.lower):
        print(f"{form:36} {drawn[form]:6} {offloaded[form]:10}")
    by_code = ", ".join(f"{code} {times}" for code, times in reasons.most_common())
    print(f"Programs that left something to the host, by code: {by_code}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
