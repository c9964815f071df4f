"""Linear algebra as Fortran programs write it, against gfortran."""

import re
from pathlib import Path

import pytest
import support
from algebra import mutants

NEAR_MISSES = {
    "overwrites-input": "s = 0; {row}; s = s + val(k)*x(col(k)); end do; x(i) = s",
    "recurrence": "s = t; {row}; s = s + val(k)*x(col(k)); end do; y(i) = s; t = 0.5*s",
}


def program(body: str) -> str:
    lines = f"do i = 1, n; {body.format(row=mutants.CSR_LOOP)}; end do".split("; ")
    start = ["use operands", "real :: s, t", "t = 0.25", "call reset()"]
    return mutants.HEAD + "\n".join([*start, *lines, "call show(0)", "end", ""])


def test_the_spellings_of_different_authors(tmp_path):
    support.check_case(Path(__file__).with_name("spellings.f90"), tmp_path, "--device", "numpy")


def test_slips_in_idioms_never_give_wrong_results(tmp_path):
    count = 3 * len(mutants.NESTS)
    source = support.write(tmp_path, mutants.program(1, count))
    run = support.matches_gfortran(source, tmp_path, "--device", "numpy")
    offloaded = {re.match(r"mutant_\d+", name)[0] for name in run.launches}
    assert 0 < len(offloaded) < count


@pytest.mark.parametrize("code", NEAR_MISSES)
def test_near_misses_stay_on_the_host(code, tmp_path):
    run = support.matches_gfortran(support.write(tmp_path, program(NEAR_MISSES[code])), tmp_path)
    assert not run.launches and f"[{code}]" in run.stderr
