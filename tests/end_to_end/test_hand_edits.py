"""The program executes the CSL files in its folder, whoever wrote them."""

from pathlib import Path

import pytest
import support

SOURCE = """
    program edited
      real, allocatable :: u(:, :, :), v(:, :, :)
      integer :: n, i, step
      n = 5 + command_argument_count()
      allocate (u(12, 4, n), v(12, 4, n))
      u = reshape([(sin(1.0 * i * i), i = 1, size(u))], shape(u))
      v = u
      do step = 1, 2
        v(2:11, :, 2:n-1) = u(1:10, :, 2:n-1) + u(3:12, :, 2:n-1) + u(2:11, :, 1:n-2) ! hot
        u = v
      end do
      print '(6es15.6)', u
    end program
"""


@pytest.fixture
def run(tmp_path) -> support.Run:
    run = support.matches_gfortran(support.write(tmp_path, SOURCE), tmp_path, "--set", "n=5")
    run.assert_offloaded(launches=1)
    return run


def edit(run: support.Run, old: str, new: str) -> Path:
    (path,) = run.out.glob("*/pe.csl")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def test_changing_an_add_changes_what_the_program_prints(run, tmp_path):
    path = edit(run, "@fadds", "@fsubs")
    edited = support.succeed([run.out / "app"], tmp_path).stdout
    with pytest.raises(AssertionError, match="where gfortran has"):
        support.assert_same_output(run.expected, edited)

    test = support.f2wse("emulate", path.with_name("commands.sh"), cwd=tmp_path)
    assert test.returncode == 1 and "differs from the reference" in test.stdout

    again = support.f2wse("run", *run.sources, "-o", "out", "--set", "n=5", cwd=tmp_path)
    assert again.stdout == edited and "keeping the edits" in again.stderr

    edit(run, "@fsubs", "@fadds")
    assert support.succeed([run.out / "app"], tmp_path).stdout == run.stdout


def test_an_edit_is_never_bypassed_or_overwritten(run, tmp_path):
    path = edit(run, "@fadds", "@fsubs")
    for command in ([run.out / "app", "larger"], [*support.F2WSE, *run.sources, "-o", "out", "--set", "n=6"]):
        done = support.call(command, tmp_path)
        assert (done.returncode, done.stdout) == (1, "")
        assert "pe.csl" in done.stderr and "[hand-edit]" in done.stderr
    assert "@fsubs" in path.read_text()


def test_an_edit_that_does_not_compile_stops_the_program(run, tmp_path):
    edit(run, "@fadds", "@fadd")
    done = support.call([run.out / "app"], tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "pe.csl:" in done.stderr and "[cslc-failed]" in done.stderr


def test_other_sizes_get_a_subfolder_until_the_next_translation(run, tmp_path):
    expected = support.succeed([tmp_path / "plain" / "plain", "larger"], tmp_path).stdout
    assert not list(run.out.glob("*/variant-*"))
    for _ in range(2):
        support.assert_same_output(expected, support.succeed([run.out / "app", "larger"], tmp_path).stdout)
        run.assert_offloaded(launches=1)
    assert len(list(run.out.glob("*/variant-*/compiled-*"))) == 1
    support.succeed([*support.F2WSE, *run.sources, "-o", "out", "--set", "n=6"], tmp_path)
    assert not list(run.out.glob("*/variant-*")) and not list(run.out.glob("*/compiled-*"))
