"""The batch: what it reports, what it survives, and what it does not do twice."""

import csv
import json
import multiprocessing
import zipfile

import pytest
from support import write

from f2wse.folder.options import Options
from f2wse.psyclone.batch.run import CACHE, port_all
from f2wse.psyclone.porter import Choices

LEVELS = "do k = 0, nlayers - 1\n a(map(1) + k) = {}\n end do"
DOUBLE = LEVELS.format("2 * b(map(1) + k)")
SQUARED = LEVELS.format("a(map(1) + k)**2")
FACTOR = "module factor_mod\n real, parameter :: factor = {}\nend module\n"


def batch(folder, progress=lambda done, total: None):
    return port_all([folder / "in"], folder / "out", Choices(Options()), 1, False, progress)


@pytest.fixture(scope="module")
def mixed(porting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    porting.kernel(folder, "good", DOUBLE)
    porting.kernel(folder, "faces", SQUARED, space="w2")
    porting.kernel(folder, "sides", SQUARED, space="w2h")
    porting.kernel(folder, "direct", "a(3) = 1")
    porting.kernel(folder, "wide", LEVELS.format("real(sqrt(dble(b(map(1) + k))))"))
    porting.kernel(folder, "lacking", "a(map(1)) = pi", uses="use absent_mod, only: pi")
    porting.kernel(folder, "broken", "a(map(1) = ")
    (folder / "noise.f90").write_bytes(bytes(range(256)))
    return porting.run(folder, ".", "-j", "1", "--precision", "host")


def test_bad_files_do_not_stop_the_batch(mixed):
    assert mixed.status == 0
    assert {name: (kernel["status"], kernel["code"]) for name, kernel in mixed.kernels.items()} == {
        "good": ("ported", ""),
        "faces": ("declined", "shared-dofs"),
        "sides": ("declined", "shared-dofs"),
        "direct": ("declined", "dofmap"),
        "wide": ("declined", "precision"),
        "lacking": ("declined", "missing-module"),
        "broken": ("declined", "syntax"),
        "noise": ("declined", "file"),
    }
    assert "noise.f90: warning: " in mixed.stderr
    assert [path.name for path in mixed.out.glob("*/layout.csl")] == ["layout.csl"]


def test_a_reason_points_into_the_users_file(mixed, porting):
    assert mixed.kernels["direct"]["where"] == f"direct_kernel_mod.f90:{porting.body_line}"
    assert mixed.kernels["wide"]["where"] == f"wide_kernel_mod.f90:{porting.body_line + 1}"


def test_the_table_json_and_csv_agree(mixed):
    report = json.loads((mixed.out / "port.json").read_text())
    rows = list(csv.DictReader((mixed.out / "port.csv").read_text().splitlines()))

    assert (report["format"], {row["format"] for row in rows}) == (1, {"1"})
    assert report["totals"] == {"verified": 0, "ported": 1, "declined": 7, "mismatch": 0}
    assert (report["reasons"][0]["code"], report["reasons"][0]["kernels"]) == ("shared-dofs", 2)
    keys = ("name", "status", "code", "reason", "kind")
    assert [[row[key] for key in keys] for row in rows] == [
        [k[key] for key in keys] for k in report["kernels"]
    ]
    lines = [line.split() for line in mixed.stdout.splitlines()]
    assert ["all", "8", "0", "1", "7", "0"] in lines
    assert lines[lines.index(["kernels", "reason", "for", "example"]) + 1][:2] == ["2", "shared-dofs"]


def test_it_resumes_and_then_redoes_only_what_has_changed(porting, tmp_path):
    porting.kernel(tmp_path / "in", "plain", DOUBLE)
    porting.kernel(tmp_path / "in", "scaled", LEVELS.format("factor"), uses="use factor_mod")
    write(tmp_path / "in", FACTOR.format(1.5), "factor_mod.f90")
    rewritten = tmp_path / "out" / "rewritten" / "scaled_grid_mod.f90"

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        batch(tmp_path, interrupt)
    assert not (tmp_path / "out" / "port.json").exists()
    resumed = batch(tmp_path)
    assert (resumed.unchanged, [outcome.status for outcome in resumed.outcomes]) == (1, ["ported"] * 2)
    assert batch(tmp_path).unchanged == 2
    assert "= 1.5" in rewritten.read_text()

    write(tmp_path / "in", FACTOR.format(2.5), "factor_mod.f90")
    assert batch(tmp_path).unchanged == 1
    assert "= 2.5" in rewritten.read_text()

    (tmp_path / "in" / "scaled_kernel_mod.f90").unlink()
    assert (batch(tmp_path).unchanged, rewritten.exists()) == (1, False)


def test_damaged_results_and_other_formats_are_made_again(porting, tmp_path):
    for name in ("first", "second", "third"):
        porting.kernel(tmp_path / "in", name, DOUBLE, space="w2")
    before = batch(tmp_path)
    damaged, newer, _ = (tmp_path / "out" / CACHE).glob("*.zip")
    damaged.write_bytes(damaged.read_bytes()[:50])
    with zipfile.ZipFile(newer) as archive:
        index = json.loads(archive.read("result.json"))
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("result.json", json.dumps({**index, "format": index["format"] + 1}))

    after = batch(tmp_path)

    assert (after.unchanged, after.outcomes) == (1, before.outcomes)


def test_the_batch_outlives_a_worker(porting, tmp_path):
    porting.kernel(tmp_path / "in", "first", SQUARED, space="w2")
    porting.kernel(tmp_path / "in", "second", DOUBLE)
    others, killed = set(multiprocessing.active_children()), []

    def kill(done, total):
        for worker in set(multiprocessing.active_children()) - others if done == 1 else ():
            worker.kill()
            killed.append(worker)

    assert [outcome.status for outcome in batch(tmp_path, kill).outcomes] == ["declined", "ported"]
    assert killed


MODULES = """\
module tools_mod
  real, allocatable, private :: gain
contains
  subroutine scale(x)
    x = gain * x
  end subroutine
end module
"""


def test_reasons_are_the_true_ones(porting, tmp_path):
    write(tmp_path, MODULES, "tools_mod.f90")
    write(tmp_path / "one", FACTOR.format(1.5), "factor_mod.f90")
    write(tmp_path / "other", FACTOR.format(2.5), "factor_mod.f90")
    porting.kernel(tmp_path, "stale", "call scale(a(map(1)), 2.0)", uses="use tools_mod")
    porting.kernel(tmp_path, "hidden", "call scale(a(map(1)))", uses="use tools_mod")
    porting.kernel(tmp_path, "twins", "a(map(1)) = factor", uses="use factor_mod")
    porting.kernel(tmp_path, "far", "a(map(1)) = b(smap(1, 7))", stencil="cross")

    ported = porting.run(tmp_path, ".", "-j", "1", "--stencil-depth", "1", "--stencil-depth", "2")

    reasons = {name: kernel["reason"] for name, kernel in ported.kernels.items()}
    assert "passes 2 arguments, and scale of tools_mod has 1" in reasons["stale"]
    assert "cannot reach gain" in reasons["hidden"]
    assert "define factor_mod differently" in reasons["twins"]
    assert "far_wse stays on the host at a stencil depth of 1" in reasons["far"]
    assert ported.kernels["far"]["stencil_depths"] == [2]
    assert "far_kernel_type is ported only for a stencil depth of 2" in ported.stderr


def test_a_missing_module_is_blamed_only_for_what_it_would_declare(porting, tmp_path):
    uses = "use first_mod, only: size_of; use second_mod, only: wp, depth, tidy"
    unreached = "if (.false.) k = size_of + wp + depth\n"
    bodies = {
        "value": "a(map(1)) = depth",
        "call": "call tidy(a(map(1)))",
        "kind": "a(map(1)) = 1.5_wp",
        "extent": "block\n real :: w(depth)\n w = 1\n a(map(1)) = sum(w)\n end block",
        "constant": "block\n real, parameter :: half = depth / 2.0\n a(map(1)) = half\n end block",
        "other": "call random_number(a(map(1)))",
    }
    for name, body in bodies.items():
        porting.kernel(tmp_path / "in", name, unreached + body, uses=uses)

    found = {outcome.name.removesuffix("_kernel_type"): outcome for outcome in batch(tmp_path).outcomes}

    assert found.pop("other").code == "call"
    assert {name: outcome.reason for name, outcome in found.items()} == dict.fromkeys(
        found, "it needs the module second_mod, whose source is not given"
    )


def test_set_refuses_a_name_that_no_kernel_has(porting, tmp_path):
    porting.kernel(tmp_path, "k", DOUBLE)
    ported = porting.run(tmp_path, ".", "-j", "1", "--set", "nlayers=70", "--set", "lenght_w3=70")
    assert ported.status != 0
    assert "--set lenght_w3: no kernel has an integer of this name; did you mean length_w3?" in ported.stderr


def test_the_compilers_flags_are_followed(porting, tmp_path):
    body = "a(map(1)) = b(map(1)) * FACTOR\n !$ a(map(1)) = a(map(1)) + 0.75"
    path = porting.kernel(tmp_path, "k", body)
    path.rename(path.with_suffix(".F90"))
    options = (".", "-j", "1", "--device", "numpy")

    ported = porting.run(tmp_path, *options, "--check", FFLAGS="-O2 -DFACTOR=2.5 -fopenmp")

    assert ported.kernels["k"]["status"] == "verified"
    rewritten = (ported.out / "rewritten" / "k_grid_mod.f90").read_text()
    assert ")*2.5" in rewritten
    assert "+ 0.75" in rewritten
    trapping = porting.run(tmp_path, *options, FFLAGS="-DFACTOR=2.5 -ffpe-trap=invalid").kernels["k"]
    assert (trapping["status"], "-ffpe-trap=invalid" in trapping["reason"]) == ("declined", True)
