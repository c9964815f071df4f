"""The routine that replaces the PSy layer's loop: where the device runs it, and where it falls back."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support import environment

from f2wse.kernels.arguments import Role
from f2wse.kernels.driver_code import read_results, write_sample
from f2wse.kernels.meshes import planar_mesh
from f2wse.kernels.verdicts import TOLERANCE, Trial, largest_difference

BODY = """\
do k = 0, nlayers - 1
      if (b(map(1) + k) > 100) stop 'too large'
      do df = 1, cells
        a(map(1) + k) = a(map(1) + k) + df * b(smap(1, df) + k)
      end do
    end do"""


@pytest.fixture(scope="module")
def bench(porting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replacement")
    bench = porting.bench(porting.kernel(folder, "blur", BODY, stencil="cross"))
    bench.build()
    return bench


def sample_on(bench, mesh):
    return next(bench.sampler.draw(0, mesh))


def run(bench, sample, mode):
    write_sample(bench.folder / "sample", sample)
    command = ["./on-device", mode, "sample", "results"]
    return subprocess.run(
        command, cwd=bench.folder, env=environment(), capture_output=True, text=True, check=False
    )


def held_against_the_original(bench, sample):
    """Gives how often it fell back, and what it said."""
    results = []
    for mode in ("original", "ported"):
        done = run(bench, sample, mode)
        assert done.returncode == 0, done.stderr
        results.append(read_results(bench.folder / "results", sample, bench.fields))
    (expected, _), (actual, fallbacks) = results
    trial = Trial(sample, expected)
    assert trial.variety > 20
    assert largest_difference(trial, actual).error <= TOLERANCE
    return fallbacks, done.stderr


def with_role(sample, role, change):
    changed = {key: change(v.copy()) for key, v in sample.values.items() if getattr(key, "role", 0) is role}
    return replace(sample, values=sample.values | changed)


@pytest.mark.parametrize(
    "mesh",
    [planar_mesh(5, 4, (True, False)), planar_mesh(4, 5, (False, False), halo=1)],
    ids=["channel", "partition"],
)
def test_the_device_takes_other_rectangles(bench, mesh):
    assert held_against_the_original(bench, sample_on(bench, mesh)) == (0, "")


def with_a_hole():
    mesh = planar_mesh(5, 4, (False, False))
    return replace(
        mesh, cell_next=np.where(mesh.cell_next == mesh.places.index((2, 2)) + 1, 0, mesh.cell_next)
    )


@pytest.mark.parametrize(
    ("mesh", "reason"),
    [(planar_mesh(2, 6, (True, True)), "narrower than the stencil"), (with_a_hole(), "not form a rectangle")],
    ids=["narrow", "hole"],
)
def test_another_mesh_stays_on_the_host(bench, mesh, reason):
    fallbacks, said = held_against_the_original(bench, sample_on(bench, mesh))
    assert fallbacks == 1
    assert "blur_code runs on the host" in said
    assert reason in said


def test_a_stencil_that_is_turned_in_one_cell_stays_on_the_host(bench):
    """As at the seam of a cubed sphere."""

    def turned(dofmap):
        dofmap[:, 1:, 7] = np.roll(dofmap[:, 1:, 7], 1, axis=1)
        return dofmap

    sample = with_role(sample_on(bench, planar_mesh(5, 4, (True, True))), Role.STENCIL_MAP, turned)
    fallbacks, said = held_against_the_original(bench, sample)
    assert fallbacks == 1
    assert "a stencil does not have the shape" in said


def test_the_original_runs_if_a_column_would_stop(bench):
    sample = with_role(
        sample_on(bench, planar_mesh(5, 4, (True, True))), Role.FIELD, lambda field: field * 70
    )
    assert "STOP too large" in run(bench, sample, "ported").stderr
