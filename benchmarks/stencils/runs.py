"""Runs a program on the emulator, holds it against gfortran, and prints tables."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import support

Figures = dict[str, int]


def emulated(case: Path, *options: str, changes: Mapping[str, str] | None = None) -> Figures:
    """The figures of run.json for the program's one region. `changes` are made in a copy of its text."""
    text = case.read_text()
    for old, new in (changes or {}).items():
        assert old in text, f"{case.name} has no {old!r}"
        text = text.replace(old, new)
    flags = re.search(r"^! flags:(.*)$", text, re.M)
    with tempfile.TemporaryDirectory() as name:
        source = Path(name, case.name)
        source.write_text(text)
        run = support.matches_gfortran(source, Path(name), *options, *(flags[1].split() if flags else ()))
        run.assert_offloaded()
        (region,) = run.log["regions"]
    return region


def per_step(case: Path, steps: tuple[int, int], *options: str) -> dict[str, float]:
    """The difference between two runs, which leaves out the start."""
    short, long = (emulated(case, *options, f"-DNSTEPS={count}") for count in steps)
    return long | {key: (long[key] - short[key]) / (steps[1] - steps[0]) for key in ("cycles", "element_ops")}


def table(title: str, *heads: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n|{' --- |' * len(heads)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(f'{c:,}' if isinstance(c, int) else str(c) for c in cells)} |", flush=True)
