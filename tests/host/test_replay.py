"""Whenever the device cannot go on, the original loop takes over, and no call-out runs twice."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import support

from f2wse.host.journal import Change, Journal, Replay
from f2wse.ir.text import parse_region

HERE = Path(__file__).parent
PROGRAMS = pytest.mark.parametrize(
    "source", support.fortran_files(HERE / "replays"), ids=lambda path: path.stem
)


@PROGRAMS
def test_the_device_dies_in_any_launch(source, tmp_path):
    run = support.check_case(source, tmp_path, "--device", "numpy")
    run.assert_offloaded()
    support.succeed(["make", "FFLAGS=-O2 -fcheck=all"], run.out)
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, str(HERE / "failing_launcher.py")])} "$@"\n'
    )
    python.chmod(0o755)
    (launches,) = run.launches.values()
    for launch in sorted({2, 5, launches // 2, launches // 2 + 1, launches}):
        done = support.succeed(
            [run.out / "app"], tmp_path, F2WSE_PYTHON=str(python), FAILING_LAUNCH=str(launch)
        )
        assert "the test has pulled the plug [device-failed]" in done.stderr
        support.assert_same_output(run.expected, done.stdout)


@PROGRAMS
def test_a_check_follows_the_same_call_outs(source, tmp_path):
    done = support.f2wse("check", source, "--device", "numpy", "--precision", "single", cwd=tmp_path)
    assert done.returncode == 0 and "[not-checked]" not in done.stderr, done.stdout + done.stderr


PLATE = """
    module grid
      integer :: m = 5
      real, allocatable :: mask(:)
    end module
    program plate
      use grid
      implicit none
      real({kind}) :: u(12, 10), v(12, 10), x
      integer :: i, j, n
      character(40) :: tape(4) = ['1.0  ', '2.0  ', '1d200', '0.5  ']
      u = reshape([(mod(7*i*i + 3*i, 31)/31.0, i = 1, 120)], [12, 10])
      v = u
      x = 1
      allocate (mask(3), source=3.0)
      do n = 1, 4
        {statement}
        do j = 2, 9
          do i = 2, m
            v(i, j) = x*(u(i-1, j) + 0.3*u(i, j+1)) + mask(2)
          end do
        end do
        u = v
        print '(i3,es16.7e3)', n, u(3, 3)
      end do
      write (*, '(6es16.7e3)') u
    end program
"""
LIBRARY = """
    subroutine widen(n)
      use grid
      if (n == 2) m = m + 3
    end subroutine
    subroutine regrid(n)
      use grid
      if (n == 2) mask = [mask, 1.0]
    end subroutine
"""


def with_library(folder: Path, statement: str) -> tuple[Path, Path]:
    source = support.write(folder, PLATE.format(kind=4, statement=statement))
    library = support.write(folder, LIBRARY, "library.f90")
    support.succeed(["gfortran", "-c", source, library], folder)
    return source, library


def test_a_procedure_without_source_changes_a_size(tmp_path):
    source, library = with_library(tmp_path, "call widen(n)")
    done = support.succeed([*support.F2WSE, "run", source], tmp_path, LDLIBS="library.o")
    support.assert_same_output(support.gfortran_output([source, library], tmp_path), done.stdout)
    assert "m is compiled in, and the call at line 16 has changed it [guard]" in done.stderr
    (log,) = json.loads((tmp_path / "wse_out/run.json").read_text())["regions"]
    assert (log["launches"], log["fallbacks"]) == (2, 1)

    done = support.f2wse("check", source, "--device", "numpy", cwd=tmp_path, LDLIBS="library.o")
    assert done.returncode == 1 and "never ran to its end on the device: m is compiled in" in done.stderr


def test_a_procedure_without_source_allocates_an_array_anew(tmp_path):
    source, _ = with_library(tmp_path, "call regrid(n)")
    done = support.f2wse("run", source, "--device", "numpy", cwd=tmp_path, LDLIBS="library.o")
    assert done.returncode == 1 and "mask was allocated anew by the call at line 16" in done.stderr


def test_values_leave_single_precision_after_a_call_out(tmp_path):
    source = support.write(tmp_path, PLATE.format(kind=8, statement="read (tape(n), *) x"))
    run = support.matches_gfortran(source, tmp_path, "--precision", "single", "--device", "numpy")
    assert "starts again on the host" in run.stderr and "[overflow]" in run.stderr


LARGE = """
    program large
      real, allocatable :: u(:, :), v(:, :)
      read *, m
      allocate (u(m, m + 1), v(m, m + 1))
      u = spread([(mod(7*i*i, 13), i = 1, m)], 2, m + 1)
      do n = 1, 2
        v(2:m-1, 2:m) = 0.5*u(1:m-2, 2:m) + 0.4*u(2:m-1, 3:m+1)
        u(2:m-1, 2:m) = v(2:m-1, 2:m)
        print *, n, u(3, 3)
      end do
    end program
"""


def test_the_launcher_runs_out_of_memory(tmp_path):
    run = support.matches_gfortran(support.write(tmp_path, LARGE), tmp_path, "--device", "numpy", stdin="9")
    # The program needs 300 MB at most, and the launcher cannot even load NumPy in 40.
    for kilobytes, size, message in [(500_000, "5000", "[out-of-memory]"), (40_000, "9", "[launcher-error]")]:
        command = ["sh", "-c", f"ulimit -v {kilobytes}; exec out/app"]
        done = support.succeed(command, tmp_path, size, OPENBLAS_NUM_THREADS="1", **support.FRESH)
        support.assert_same_output(run.expected, done.stdout)
        assert message in done.stderr and "Traceback" not in done.stderr


SOLVER = parse_region("""stencil_ir 1 region solver rank 1 {
  scalar in far: bool
  scalar local step: i32
  loop time: step = 1, 3 {
    while solve: far { callout 1 reads () writes () }
    if far { callout 2 reads () writes () }
    callout 3 reads () writes ()
  }
}""")


@pytest.mark.parametrize(
    ("original", "entries"),
    [
        ([1, 1, 3, 1, 2, 3], [0, 1, 2, 3, 4, 5]),
        ([1, 3, 1, 2, 3], [0, 2, 3, 4, 5]),
        ([1, 1, 1, 3, 1, 1, 2, 3], [0, 1, None, 2, 3, None, 4, 5]),
        ([1, 1, 3, 1, 3], [0, 1, 2, 3, 5]),
        ([1, 1, 2, 3, 1, 2, 3], [0, 1, None, 2, 3, 4, 5]),
    ],
    ids=["the same way", "a pass less", "passes more", "a branch less", "a branch more"],
)
def test_rounding_takes_the_original_another_way(original, entries):
    journal = Journal()
    for index, number in enumerate([1, 1, 3, 1, 2, 3]):
        journal.save()
        journal.begin(number)
        journal.latest["x"] = Change(np.array(index))
    replay = Replay(journal, SOLVER)
    taken = [replay.take([number]) for number in original]
    assert [entry and int(entry[1]["x"].values) for entry in taken] == entries
    assert replay.has_caught_up
