"""LFRic algorithms, built with the Makefile of the docs. The oracle is PSyclone with gfortran."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, succeed, with_f2wse_on_path, write

from f2wse.psyclone.sources.module_manager import LFRIC_MACROS, stand_ins

MODEL = Path(__file__).with_name("model")
FFLAGS = "-Ilfric -ffree-line-length-none"
FIELD_BYTES = 8 * 30 * 4  # of theta


@dataclass
class Run:
    stderr: str
    invokes: list[dict]

    def __getitem__(self, figure):
        return sum(invoke[figure] for invoke in self.invokes)


def numbers(text):
    return np.array(
        [
            float(word)
            for word in re.findall(r"-?\d\.\d+(?:E[-+]\d+)?", re.sub(r"(\d)([-+]\d{3})", r"\1E\2", text))
        ]
    )


@dataclass
class Model:
    folder: Path
    notes: str

    def run(self, scenario, edges, steps=1, depth=1, device="numpy", **env):
        arguments = [scenario, edges, f"{steps} {depth}"]
        expected = succeed(["../plain/model", *arguments], self.folder).stdout
        done = succeed(["./model", *arguments], self.folder, F2WSE_DEVICE=device, **env)
        assert re.findall("[a-z]+", done.stdout) == re.findall("[a-z]+", expected)
        np.testing.assert_allclose(numbers(done.stdout), numbers(expected), rtol=1e-11)
        return Run(done.stderr, json.loads((self.folder / "ports/run.json").read_text())["regions"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = Path(shutil.copytree(MODEL, tmp_path_factory.mktemp("algorithms") / "plain"))
    lfric, macros = folder / "lfric", [f"-D{macro}" for macro in LFRIC_MACROS]
    sources = [*sorted(stand_ins("lfric").values()), "infrastructure.f90"]
    succeed(["gfortran", *FFLAGS.split()[1:], *macros, "-c", *sources], lfric)
    succeed(["ar", "rc", "liblfric.a", *lfric.glob("*.o")], lfric)
    psyclone = [Path(sys.executable).with_name("psyclone"), "-api", "lfric", "-d", "source"]
    succeed([*psyclone, "-oalg", "alg.f90", "-opsy", "psy.f90", "source/heat_alg_mod.x90"], folder)
    modules = sorted((folder / "source").glob("*_mod.f90"))
    command = ["gfortran", *FFLAGS.split(), *modules, "psy.f90", "alg.f90", "source/model.f90"]
    succeed([*command, "-Llfric", "-llfric", "-o", "model"], folder)
    return folder


def make(folder, *variables):
    command = ["make", "FC=gfortran", f"FFLAGS={FFLAGS}", "LFRIC=lfric", *variables]
    return succeed(command, folder, PATH=with_f2wse_on_path())


def build(plain, name, flags):
    folder = plain.with_name(name)
    for part in ("lfric", "source"):
        shutil.copytree(plain / part, folder / part)
    (makefile,) = re.findall(r"```make\n(.*?)```", (ROOT / "docs/lfric-algorithms.md").read_text(), re.S)
    (folder / "Makefile").write_text(makefile)
    return Model(folder, make(folder, f"PORT_FLAGS={flags}").stderr)


@pytest.fixture(scope="module")
def model(plain):
    return build(plain, "distributed", "")


def test_the_notes_say_where_each_invoke_runs_and_make_has_then_nothing_to_do(model):
    assert "source/heat_alg_mod.x90:16: note: offloaded as heat_alg_invoke_spread [offloaded]" in model.notes
    assert re.search(r"heat_alg_mod.x90:43: note: invoke_5 stays on the host: .*random_number", model.notes)
    assert "up to date" in make(model.folder).stdout


@pytest.mark.parametrize(("scenario", "launches"), [("heat", 2), ("solve", 4)])
def test_one_load_serves_all_invokes_and_no_field_crosses_between_iterations(model, scenario, launches):
    run = model.run(scenario, "pp", steps=20)
    assert (run["loads"], run["fallbacks"], run.stderr) == (1, 0, "")
    assert 20 * launches <= run["launches"] <= 20 * launches + 2
    faces, matrix = 8 * 30 * 10 * (scenario == "solve"), 8 * 90 * 36 * (scenario == "solve")
    assert run["bytes_from_device"] <= FIELD_BYTES + faces + 20 * 20  # and the scalars of each step
    assert run["bytes_to_device"] < FIELD_BYTES + 2 * faces + matrix + 20 * FIELD_BYTES / 2


def test_without_distributed_memory_on_a_closed_mesh_on_the_emulator(plain):
    run = build(plain, "serial", "-nodm").run("heat", "cc", steps=2, device="emulator")
    assert (run["loads"], run["launches"], run["fallbacks"]) == (1, 4, 0)


def test_shared_faces_count_once_on_a_mesh_with_closed_edges(model):
    run = model.run("solve", "pc", steps=2)
    assert (run["loads"], run["fallbacks"]) == (1, 0)


def test_the_host_may_touch_a_field_in_any_way(model):
    run = model.run("touch", "cp")
    assert run["fallbacks"] == 1 and "a kernel logs a message" in run.stderr
    assert model.run("large", "pp")["fallbacks"] == 0


def test_a_mesh_that_is_no_plane_leaves_only_the_stencil_to_the_host(model):
    run = model.run("heat", "sp", steps=2)
    assert (run["launches"], run["fallbacks"]) == (2, 2)
    assert run.stderr == (
        "source/heat_alg_mod.x90:16: warning: heat_alg_invoke_spread runs on the host: "
        "a kernel has a stencil, and the cells do not form a rectangle on a plane [mesh]\n"
    )


def test_values_beyond_the_range_of_the_device_are_worked_out_on_the_host(model):
    assert "has left the range" in model.run("range", "sc", device="emulator").stderr


def test_fields_outlive_the_device(model, tmp_path):
    launcher = ROOT / "tests/host/failing_launcher.py"
    python = write(tmp_path, f'#!/bin/sh\nexec "{sys.executable}" "{launcher}" "$@"\n', "python")
    python.chmod(0o755)
    run = model.run("heat", "sc", steps=4, F2WSE_PYTHON=str(python), FAILING_LAUNCH="3")
    assert "pulled the plug" in run.stderr
