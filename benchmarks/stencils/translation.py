"""How much CPU time the command takes, start-up included, with nothing cached."""

import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import support

from stencils.kernels import KERNELS
from stencils.runs import row, table

FPARSER = (
    "import sys; from fparser.common.readfortran import FortranFileReader as Reader;"
    "from fparser.two.parser import ParserFactory; ParserFactory().create(std='f2008')(Reader(sys.argv[1]))"
)


def seconds(command: Callable[[str], Sequence[object]], runs: int) -> float:
    """The median. `command` takes an empty folder."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            before = os.times()
            support.succeed(command(folder), Path(folder), **support.FRESH)
            after = os.times()
            times.append(sum(after[2:4]) - sum(before[2:4]))  # the children's user and system time
    return statistics.median(times)


def translating(source: Path, *options: str, runs: int = 3) -> float:
    return seconds(lambda folder: [*support.F2WSE, source, "--strict", "-o", f"{folder}/out", *options], runs)


def part(n: int) -> str:
    """100 lines of a model: a time loop, and the bookkeeping around it. No two parts share a statement."""
    u, v, i, j, s = (f"{name}{n}" for name in "uvijs")
    bookkeeping = "".join(
        f"""  if ({s}({k}) > {n}.{k} * {u}({k}, 2)) then
    {s}({k}) = max({s}({k}) - {k}.5 * sqrt(abs({u}(2, {k}))), 0.{n})
  else
    write (*, '(a, i4, es12.4)') 'part {n}', {k}, {s}({k}) + {u}({k}, {k})
  end if
"""
        for k in range(1, 18)
    )
    return f"""subroutine part{n}({u}, {s})
  implicit none
  real, intent(inout) :: {u}(40, 30), {s}(17)
  real :: {v}(40, 30)
  integer :: {i}, {j}, step{n}
  {v} = {u}
  do step{n} = 1, {n + 1}
    do {j} = 2, 29
      do {i} = 2, 39
        {v}({i}, {j}) = 0.2 * ({u}({i}, {j}) + {u}({i}-1, {j}) + {u}({i}+1, {j}) + {u}({i}, {j}-1))
      end do
    end do
    {u} = {v}
  end do
{bookkeeping}end subroutine
"""


def report() -> None:
    table("CPU seconds to translate", "Kernel", "14 x 12 columns", "750 x 994 columns")
    for kernel in KERNELS:
        source = support.CASES / "paper" / f"{kernel.name}.F90"
        small = ("-DNX=14", "-DNY=12", f"-DNZ={kernel.height}")
        large = ("-DNX=750", "-DNY=994", f"-DNZ={kernel.height}", "--fabric", "750x994")
        row(kernel.name, *(f"{translating(source, *options):.2f}" for options in (small, large)))

    table(
        "CPU seconds for a program with a region in every 100 lines",
        "Lines",
        "f2wse",
        "fparser alone",
        "Ratio",
    )
    with tempfile.TemporaryDirectory() as folder:
        for parts in (10, 100):
            source = Path(folder, "model.f90")
            source.write_text("".join(map(part, range(parts))))
            ours = translating(source, runs=1)
            theirs = seconds(lambda _, source=source: [sys.executable, "-c", FPARSER, source], runs=1)
            row(len(source.read_text().splitlines()), f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
