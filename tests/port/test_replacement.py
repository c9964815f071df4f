"""The routine that replaces the PSy layer's loop: where the device runs it, and where it falls back."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support import environment, write

from f2wse.psyclone.check.comparison import SINGLE, Trial, largest_difference
from f2wse.psyclone.check.driver_code import read_results, write_sample
from f2wse.psyclone.check.meshes import Mesh, planar_mesh, stencil_dofmap
from f2wse.psyclone.check.samples import NLAYERS
from f2wse.psyclone.kernel.arguments import Role
from f2wse.psyclone.sources.file_index import scan
from f2wse.psyclone.sources.module_manager import stand_ins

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
    assert largest_difference(trial, actual).error <= SINGLE.tolerance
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


def cubed_sphere(n):
    """Cells lie on the faces of a cube, at odd coordinates. East leads round the equator on four of them."""
    x, y, z = np.eye(3, dtype=int)
    panels = [(x, y, z), (y, -x, z), (-x, -y, z), (-y, x, z), (z, x, y), (-z, y, x)]  # outwards, east, north
    steps = range(1 - n, n, 2)
    cells = [(n * out + i * e + j * up, out, e, up) for out, e, up in panels for j in steps for i in steps]
    numbers = {tuple(place): number for number, (place, *_) in enumerate(cells, 1)}
    table = [
        [numbers.get(tuple(place + 2 * way)) or numbers[tuple(place + way - out)] for way in (-e, -up, e, up)]
        for place, out, e, up in cells
    ]
    return Mesh(
        tuple((number, 0) for number in range(len(cells))), len(cells), (0, 0), np.array(table, "i4").T
    )


@pytest.mark.parametrize(
    ("mesh", "reason"),
    [
        (planar_mesh(2, 6, (True, True)), "narrower than the stencil"),
        (with_a_hole(), "not form a rectangle"),
        (cubed_sphere(2), "not form a rectangle"),
    ],
    ids=["narrow", "hole", "sphere"],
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


def at_depth(bench, mesh, depth):
    sample = sample_on(bench, mesh)
    (cells_map,) = (v for key, v in sample.values.items() if getattr(key, "role", 0) is Role.MAP)
    sizes, dofmap = stencil_dofmap(mesh, cells_map, "cross", depth)
    return with_role(
        with_role(sample, Role.STENCIL_SIZE, lambda _: sizes), Role.STENCIL_MAP, lambda _: dofmap
    )


def test_each_call_gets_the_region_for_its_depth(porting, tmp_path):
    body = "do df = 1, cells\n a(map(1)) = a(map(1)) + df * b(smap(1, df))\n end do"
    bench = porting.bench(porting.kernel(tmp_path, "k", body, stencil="cross"), depths=(1, 2))
    bench.build()
    mesh = planar_mesh(8, 7, (True, False))

    results = [held_against_the_original(bench, at_depth(bench, mesh, depth)) for depth in (1, 2, 3)]

    assert [fallbacks for fallbacks, _ in results] == [0, 0, 1]
    assert "ported only for a stencil depth of 1 or 2" in results[2][1]


@pytest.mark.parametrize(("stencil", "value"), [("", "b(map(1) + k)"), ("cross", "b(smap(1, cells) + k)")])
def test_a_halo_kernel_leaves_the_owned_cells_alone(porting, tmp_path, stencil, value):
    body = f"do k = 0, nlayers - 1\n a(map(1) + k) = a(map(1) + k) + {value}\n end do"
    bench = porting.bench(
        porting.kernel(tmp_path, "k", body, stencil=stencil, operates_on="halo_cell_column")
    )
    bench.build()
    partition = planar_mesh(3, 2, (False, False), halo=1)
    sample = sample_on(bench, replace(partition, ncells=len(partition.places)))
    sample.values["first_cell"] = np.array(partition.ncells + 1, np.int32)

    assert held_against_the_original(bench, sample) == (0, "")
    field = bench.fields[0]
    changed = read_results(bench.folder / "results", sample, bench.fields)[0][field] != sample.values[field]
    assert changed.reshape(20, -1).all(axis=1).tolist() == [False] * 6 + [True] * 14


def test_what_the_device_cannot_be_given_stays_on_the_host(porting, tmp_path):
    """A read that strays into the next column, and a constant that differs from the stand-in's."""
    body = (
        "do k = 0, nlayers - 1\n if (b(map(1) + k) > 0) a(map(1) + k) = b(map(1) + k + 1) * real(pi)\n end do"
    )
    bench = porting.bench(porting.kernel(tmp_path, "k", body, uses="use constants_mod, only: pi"))
    bench.build()
    sample = sample_on(bench, planar_mesh(4, 3, (False, False)))
    source = sample.values[bench.fields[1]]
    source[-1] = -1
    assert held_against_the_original(bench, sample)[0] == 1
    source[NLAYERS - 1 :: NLAYERS] = -1
    assert held_against_the_original(bench, sample) == (0, "")

    write(
        tmp_path, stand_ins("lfric")["constants_mod"].read_text().replace("acos(-1.0_r_def)", "3"), "own.F90"
    )
    bench.manager.index = scan([tmp_path / "own.F90"], ())
    bench.build()
    fallbacks, said = held_against_the_original(bench, sample)
    assert fallbacks == 1
    assert "pi is not as assumed" in said
