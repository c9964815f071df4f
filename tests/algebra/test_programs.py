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


def assert_twelve_digits(run: support.Run) -> None:
    expected, actual = ([float(word) for word in text.split()] for text in (run.expected, run.stdout))
    assert actual == pytest.approx(expected, rel=1e-12, abs=1e-12)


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


def test_iterative_methods_are_one_launch_each(tmp_path):
    run = support.check_case(Path(__file__).with_name("iterations.f90"), tmp_path, "--device", "numpy")
    assert len(run.launches) == 10


def test_calls_of_the_blas_join_the_loop_and_keep_twelve_digits(tmp_path):
    run = support.check_case(Path(__file__).with_name("blas.f90"), tmp_path, "--fabric", "2x2")
    assert len(run.launches) == 2 and " multiply " in (run.out / "blas_18" / "region.sir").read_text()
    assert_twelve_digits(run)


@pytest.mark.parametrize("left_out", ["_powers", r"_product|solve"], ids=["alone", "in a loop"])
def test_magnitudes_beyond_pairs_leave_the_work_to_the_host(left_out, tmp_path):
    text = re.sub(
        rf"call \w*({left_out})\(\)\s*call show\(y\)", "", Path(__file__).with_name("ranges.f90").read_text()
    )
    run = support.matches_gfortran(support.write(tmp_path, text), tmp_path, "--fabric", "2x1")
    assert_twelve_digits(run)
    assert len(run.log["regions"]) > 1 and all(0 < region["fallbacks"] < 8 for region in run.log["regions"])


def test_mlir_has_no_products(tmp_path):
    source = Path(__file__).parents[1] / "end_to_end" / "cases" / "whole" / "csr_conjugate_gradients.f90"
    done = support.succeed([*support.F2WSE, "explain", source, "--emit", "mlir"], tmp_path)
    assert "the stencil dialect has no matrix products" in done.stdout
