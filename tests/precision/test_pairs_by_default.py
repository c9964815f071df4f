"""A program in real(8) on the emulator, with no option, and with subnormal numbers flushed."""

import re
from pathlib import Path

import numpy as np
import support

SOURCE = Path(__file__).with_name("double.f90")


def test_each_loop_has_the_original_answer_on_the_device_or_on_the_host(tmp_path):
    expected = support.gfortran_output([SOURCE], tmp_path)
    settings = {"F2WSE_EMULATOR_ARITHMETIC": "unfused,flush", "F2WSE_IGNORE_TAILS": "1"}
    done = support.succeed([*support.F2WSE, "run", SOURCE], tmp_path, **settings)
    for want, got in zip(expected.splitlines(), done.stdout.splitlines(), strict=True):
        if "E" in want:
            own, other = (np.array(line.split(), float) for line in (want, got))
            assert np.abs(own - other).max() < 1e-13 * np.abs(own).max()
        else:
            assert got == want
    rows = enumerate(SOURCE.read_text().splitlines(), 1)
    marked = {f"double_{n}": found[1] for n, row in rows if (found := re.search(r"do .*! ([\w-]+):", row))}
    handed = dict(re.findall(r"(double_\d+) runs on the host.*\[([\w-]+)\]", done.stderr))
    ran = support.Run([], tmp_path / "wse_out", "", "").launches
    assert dict.fromkeys(ran, "device") | handed == marked


def test_a_kernel_in_f64_follows_the_option(tmp_path):
    kernel = "stencil_ir 1 region third rank 1 { field inout u: f64[1:4] apply u over [1:4] = u[$0] / 3.0d0 }"
    main = "use wse_k\nreal(8) :: u(4) = 1\ncall third(u)\nprint '(f18.16)', u(2)\nend\n"
    files = [support.write(tmp_path, kernel, "k.sir"), support.write(tmp_path, main)]
    for precision, launches, digits in (
        ("single", 1, "0.3333333432674408"),
        ("host", 0, "0.3333333333333333"),
    ):
        done = support.f2wse("run", *files, "--device", "numpy", "--precision", precision, cwd=tmp_path)
        (log,) = support.Run([], tmp_path / "wse_out", "", "").log["regions"]
        assert (done.stdout.strip(), log["launches"]) == (digits, launches)


TAILS = """
    program tails
      real(8) :: u(24, 3), v(24, 3)
      u = 0
      u(1, :) = [1d0, 0.7d0, 1.3d0]
      v = u
      do n = 1, 20
        u(2:, :) = u(2:, :) + 1d-3*(u(:23, :) - u(2:, :))
      end do
      print '(3es25.16e3)', transpose(u)
      do n = 1, 20
        v(2:, :) = v(2:, :) + 1d-3*(v(:23, :) - v(2:, :))  ! hot
      end do
      write (*, '(3f20.14)') transpose(v)
    end program
"""


def test_a_tail_is_left_to_the_host_where_its_digits_are_printed(tmp_path):
    run = support.matches_gfortran(support.write(tmp_path, TAILS), tmp_path, "--fabric", "2x1")
    run.assert_offloaded()
    assert run.stdout.splitlines()[:24] == run.expected.splitlines()[:24]
    assert "are written at" in run.stderr and "program.f90:10" in run.stderr
    assert "E-060" in run.stdout
    assert "E-060" not in support.succeed([run.out / "app"], tmp_path, F2WSE_IGNORE_TAILS="1").stdout


def test_a_factor_whose_low_word_is_lost_does_not_cost_digits(tmp_path):
    program = """
        real(8) :: u(6), s
        read *, u, s
        do n = 1, 2
          u(2:) = (u(2:) + u(:5))*1d30*s*1d5
        end do
        print '(6es21.12)', u
        end
    """
    run = support.matches_gfortran(support.write(tmp_path, program), tmp_path, stdin="1 3 2 7 5 4 1.1d-35")
    assert run.stdout == run.expected and "[underflow]" in run.stderr
