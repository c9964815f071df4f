"""`f2wse check` passes what is right, fails what is wrong, and says why."""

import json
import re
from pathlib import Path

import pytest
import support

PLATE = """
    program plate
      implicit none
      integer, parameter :: wp = {kind}
      real(wp) :: u(0:11, 7), v(0:11, 7), kick
      integer :: i, j, step
      do j = 1, 7
        do i = 0, 11
          u(i, j) = {start}
        end do
      end do
      v = u
      do step = 1, {steps}
        do j = 2, 6
          do i = 1, 10
            v(i, j) = {update}
          end do
        end do
        u = v
        {inside}
      end do
      print *, 'finished', sum(u)
    end program
"""
AVERAGE = "0.2_wp * (u(i, j) + u(i-1, j) + u(i+1, j) + u(i, j-1) + u(i, j+1))"
IRREGULAR = "0.5 + 0.4 * sin(1.0 * i * i + j * (i + 2))"


def plate(folder: Path, kind=4, start=IRREGULAR, steps="4", update=AVERAGE, inside="") -> Path:
    return support.write(
        folder, PLATE.format(kind=kind, start=start, steps=steps, update=update, inside=inside)
    )


def check(source: Path, *options: str, stdin: str = ""):
    """Gives the process, and what check.json says of the first region."""
    device = () if "--device" in options else ("--device", "numpy")
    done = support.f2wse("check", source.name, *device, *options, cwd=source.parent, stdin=stdin)
    regions = json.loads((source.parent / "wse_out/check.json").read_text())["regions"]
    return done, regions[0] if regions else None


def test_a_right_translation_passes_and_an_edit_to_its_csl_is_found(tmp_path):
    source, options = plate(tmp_path, kind=8), ("--device", "emulator", "--precision", "single")
    done, region = check(source, *options)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert done.stdout.startswith(support.gfortran_output([source], tmp_path))
    assert 0 < region["variables"]["u"]["error"] < 1e-6
    assert re.search(r"^  u +\d\.\de-0\d +u\(\d+, \d\) at the end .* ok$", done.stdout, re.M), done.stdout
    assert check(source, *options, "--tolerance", "1e-12")[0].returncode == 1

    (csl,) = tmp_path.glob("wse_out/*/pe.csl")
    csl.write_text(csl.read_text().replace("@fadds", "@fsubs", 1))
    done, region = check(source, *options, "--steps", "2")
    assert done.returncode == 1 and "the CSL is at fault" in done.stderr and "[check-mismatch]" in done.stderr
    assert region["variables"]["u"]["cause"] == "device"


def test_a_fault_in_the_ir_is_found_at_its_element(tmp_path):
    source = plate(tmp_path, kind=8, steps="1", inside="u(7, 3) = 1.25 * u(7, 3)")
    assert check(source, "--precision", "single")[0].returncode == 0
    (sir,) = tmp_path.glob("wse_out/*/region.sir")
    sir.write_text(sir.read_text().replace("1.25", "1.26"))
    done, region = check(source, "--precision", "single")
    found = region["variables"]["u"]
    assert (done.returncode, found["cause"], found["index"]) == (1, "front-end", [7, 3])
    assert float(found["device"]) / float(found["original"]) == pytest.approx(1.26 / 1.25)
    assert "u(7, 3)" in done.stdout and "the translation is at fault" in done.stderr


def test_real_8_is_held_to_ten_digits_and_single_is_judged_beside_it(tmp_path):
    source = plate(tmp_path, kind=8, steps="1", inside="u(7, 3) = 1.25d0 * u(7, 3)")
    done, region = check(source, "--device", "emulator")
    assert "passed within 1e-10" in done.stdout and "--precision single would do" in done.stdout
    assert 0 < region["variables"]["u"]["error"] < 1e-13 < 1e-9 < region["single_error"] < 1e-6
    (sir,) = tmp_path.glob("wse_out/*/region.sir")
    sir.write_text(sir.read_text().replace("1.25", "1.25000001"))
    done, region = check(source, "--device", "emulator")
    assert (done.returncode, region["variables"]["u"]["cause"]) == (1, "front-end")


def test_the_loss_from_single_precision_is_no_fault(tmp_path):
    chaotic = f"3.9_wp * u(i, j) * (1 - u(i, j)) * 0.99_wp + 0.01_wp * {AVERAGE}"
    done, region = check(plate(tmp_path, kind=8, steps="30", update=chaotic), "--precision", "single")
    assert (done.returncode, region["variables"]["u"]["cause"]) == (1, "precision")
    assert "[check-precision]" in done.stderr and "[check-mismatch]" not in done.stderr
    done, _ = check(tmp_path / "program.f90")
    assert done.returncode == 0 and "--precision single would not do" in done.stdout


@pytest.mark.parametrize(
    ("start", "mistake"),
    [("2 * i + 3 * j", "dimension 1"), ("sin(1.0 * i * i)", "dimension 2")],
    ids=["a fixed point", "uniform along one axis"],
)
def test_bland_input_is_warned_of(start, mistake, tmp_path):
    steps = "4" if mistake == "dimension 1" else "1"  # before the fixed border makes the rows differ
    done, _ = check(plate(tmp_path, start=start, steps=steps))
    assert done.returncode == 0 and "[bland-input]" in done.stderr and mistake in done.stderr, done.stderr


def test_each_call_out_runs_once_and_the_device_gets_what_it_wrote(tmp_path):
    inside = "read *, kick\n u(3, 3) = u(3, 3) + kick\n if (mod(step, 2) == 0) print *, 'step', step, u(4, 3)"
    source, typed = plate(tmp_path, inside=inside), "1\n2\n3\n4\n"
    done, region = check(source, "--device", "emulator", stdin=typed)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(support.gfortran_output([source], tmp_path, stdin=typed) + "\n")
    assert region["variables"]["u"]["error"] < 1e-6


def test_steps_keeps_a_long_run_short(tmp_path):
    source = plate(tmp_path, kind=8, steps="2000000000", inside="print *, 'step', step")
    done, region = check(source, "--steps", "3", "--device", "emulator", "--precision", "single")
    assert done.returncode == 0 and "finished" not in done.stdout, done.stderr
    assert len(re.findall(r"^ step ", done.stdout, re.M)) == region["steps"] == 3
    assert "u(" in done.stdout and "after step 3" in done.stdout


def test_a_loop_that_ends_elsewhere_on_the_device_fails(tmp_path):
    source = plate(tmp_path, steps="9", inside="print *, step\n if (step == 7) exit")
    assert check(source)[0].returncode == 0
    (sir,) = tmp_path.glob("wse_out/*/region.sir")
    sir.write_text(sir.read_text().replace("== 7", "== 5"))
    done, region = check(source)
    assert (done.returncode, region["parting"]["device"]) == (1, "the end")
    assert "the original comes to line 19 where the device comes to the end" in done.stderr


@pytest.mark.parametrize(
    ("change", "code"),
    [({"kind": 8}, "[not-checked]"), ({"inside": "if (step == 2) error stop 3"}, "[program-failed]")],
)
def test_a_check_that_shows_nothing_does_not_pass(change, code, tmp_path):
    done, _ = check(plate(tmp_path, **change), "--precision", "host")
    assert done.returncode == 1 and code in done.stderr and "FAILED" in done.stdout


@pytest.mark.parametrize(
    "case",
    ["models/jacobi3d_converge.f90", "models/heat2d_pointer_swap.f90", "traps/shared_do_termination.f"],
)
def test_programs_of_other_shapes(case, tmp_path):
    done = support.f2wse(
        "check", support.CASES / case, "--device", "numpy", "--precision", "single", cwd=tmp_path
    )
    assert done.returncode == 0 and " ok" in done.stdout, done.stderr
