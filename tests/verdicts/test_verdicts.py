"""No loop stays on the host without a verdict, and each verdict is the true one."""

import re
from pathlib import Path

import pytest
import support

from f2wse.fortran.program import read_program
from f2wse.frontend.context import Context
from f2wse.frontend.search.regions import find_regions

LOOPS = Path(__file__).with_name("loops.f90")
SPARE = """
    subroutine spare(u)
      real :: u(12, 9)
      do n = 1, 3
        u(2:, :) = u(:11, :) + u(2:, :)
      end do
    end subroutine
"""


def search(path: Path):
    return find_regions(Context(read_program([path], [], []), False, {}), lambda region: None)


def on_device(found) -> set[int]:
    return {source.line for lifted in found.regions for source in lifted.carried_out}


def unjudged(path: Path, found) -> list[int]:
    """From the text alone: the lines of DO statements with no verdict on them or on a loop around them."""
    judged = {message.line for message in (*found.declined, *found.skipped)}
    around, missing = [], []
    for number, row in enumerate(path.read_text("latin-1").lower().split("\n"), 1):
        if re.match(r"\s*(\w+\s*:\s*)?do\b(?!\s*\d)", row):
            around.append(number)
            missing += [number] * (number not in on_device(found) and judged.isdisjoint(around))
        elif re.match(r"\s*end\s*do\b", row):
            around.pop()
    return missing


@pytest.fixture(scope="module")
def found():
    return search(LOOPS)


def test_each_loop_has_the_verdict_of_its_mark(found):
    told = {message.line for message in (*found.declined, *found.notes)}
    verdicts = [(m.line, m.code + " told" * (m.line in told)) for m in (*found.declined, *found.skipped)]
    marks = dict(enumerate((row.partition("  ! ")[2] for row in LOOPS.read_text().split("\n")), 1))
    assert sorted(verdicts) == [(line, mark) for line, mark in marks.items() if mark not in ("", "offloaded")]
    assert {line for line, mark in marks.items() if mark == "offloaded"} <= on_device(found)
    assert not unjudged(LOOPS, found)


def test_many_call_outs_share_one_note(found):
    (note,) = (note for note in found.notes if note.code == "call-out")
    rows = LOOPS.read_text().split("\n")
    lines = re.search(r"5 statements from its log, at lines ([\d, ]+):", note.text)[1].split(", ")
    assert all(re.search("print|write|cpu_time", rows[int(line) - 1]) for line in lines) and len(lines) == 5


@pytest.mark.parametrize(
    "case", sorted(support.ROOT.glob("tests/end_to_end/cases/traps/*.f90")), ids=lambda p: p.stem
)
def test_no_loop_of_the_traps_is_left_without_a_verdict(case):
    assert not unjudged(case, search(case))


@pytest.mark.parametrize(
    ("rest", "is_offloaded"),
    [
        ("", True),  # a library
        ("program main\nend\n", False),
        ("program main\ncall elsewhere\nend\n", True),
        ("program main\ncall spare(1, 2)\nend\n", True),
        ("subroutine other\ncall elsewhere\nend\nprogram main\nend\n", False),
    ],
)
def test_a_procedure_moves_only_if_something_may_call_it(rest, is_offloaded, tmp_path):
    found = search(support.write(tmp_path, SPARE + rest))
    assert (len(found.regions), found.declined) == (is_offloaded, [])


@pytest.mark.parametrize(
    ("work", "regions"), [("", ["spare"]), ("u(2:, :) = u(:11, :) + u(2:, :)", ["main"])]
)
def test_a_library_that_a_whole_program_calls_uses_none_of_its_modules(work, regions, tmp_path):
    text = f"""
        module kernels
        contains{SPARE}
        end module
        program main
          real :: u(12, 9)
          call library(u)
          do n = 1, 3
            {work}
          end do
          print *, u
        end program
    """
    found = search(support.write(tmp_path, text))
    assert [lifted.statements[0].scope.unit.name for lifted in found.regions] == regions


def test_a_note_lists_only_the_first_lines_of_many(tmp_path):
    prints = "".join(f"print *, n + {k}\n" for k in range(40))
    text = SPARE.replace("end do", prints + "end do")
    (note,) = search(support.write(tmp_path, text)).notes
    assert "40 statements" in note.text and "17, 18, 19 and 25 more:" in note.text
