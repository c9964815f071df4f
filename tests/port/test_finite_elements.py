"""Shared dofs, operators, basis functions and two meshes, against gfortran and against PSyclone."""

import re
import shutil
from pathlib import Path

import pytest
from port.test_against_psyclone import actuals, metadata_in, procedures_in, psyclone
from support import write

from f2wse.ir.refusal import Refusal
from f2wse.psyclone.check.bench import Mismatch
from f2wse.psyclone.kernel.arguments import Role, bind
from f2wse.psyclone.kernel.guesses import guesses

KERNELS = Path(__file__).with_name("kernels")


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("f2wse.psyclone.check.bench.ENOUGH_DRAWS", 2)
    monkeypatch.setattr("f2wse.psyclone.check.bench.SEEKING_DRAWS", 2)
    monkeypatch.setattr("f2wse.psyclone.check.bench.MOST_DRAWS", 10)


# The cells on the two sides of a face disagree, so only the order of the original loop gives its results.
FACES = """\
do k = 0, nlayers - 1
      a(map(1) + k) = a(map(1) + k) + b(map(2) + k)
      a(map(3) + k) = b(map(4) + k) * a(map(3) + k)
      if (b(map(1) + k) > b(map(3) + k)) a(map(3) + k) = b(map(2) + k) / 3
      df = merge(2, 4, b(map(1) + k) > b(map(2) + k))
      a(map(df) + k) = b(map(df) + k) + b(map(1) + k)
    end do"""


def test_faces_are_added_to_scaled_and_set_in_the_order_of_the_loop(porting, tmp_path):
    bench = porting.bench(porting.kernel(tmp_path, "k", FACES, space="w2h"))
    assert bench.verify().meshes == ("closed", "periodic")


def test_corners_are_gathered_on_the_emulator(porting, tmp_path):
    body = "do df = nlayers - 7, ndf\n a(map(df) + 1) = a(map(df) + 1) + df * b(map(1) + 2)\n end do"
    bench = porting.bench(porting.kernel(tmp_path, "k", body, space="w0"), device="emulator")
    assert bench.verify().meshes == ("closed", "periodic")


def test_a_neighbours_face_is_found_by_its_dof(porting, tmp_path):
    body = "do df = 1, ndf\n if (smap(df, min(cells, 2)) == map(1)) a(map(2)) = df * b(map(1))\n end do"
    assert porting.bench(porting.kernel(tmp_path, "k", body, space="w1", stencil="cross")).verify().trials


def test_a_result_that_depends_on_what_a_neighbour_has_written_is_declined(porting, tmp_path):
    path = porting.kernel(tmp_path, "k", "a(map(1)) = max(a(map(1)), b(map(3)))", space="w2")
    with pytest.raises(Refusal, match="the cells beside it may have changed"):
        porting.bench(path)


@pytest.mark.parametrize(
    ("name", "right", "wrong"), [("weak_form", b" / 2.0d0", b" / 2.00001d0"), ("refine", b"$1-1", b"$1+1")]
)
def test_kernels_are_verified_and_can_fail(porting, tmp_path, name, right, wrong):
    bench = porting.bench(Path(shutil.copy(KERNELS / f"{name}_kernel_mod.f90", tmp_path)), precision="double")
    assert bench.verify().trials

    (region,) = (name for name in bench.port.files if name.endswith("region.sir"))
    bench.port.files[region] = bench.port.files[region].replace(right, wrong)
    with pytest.raises(Mismatch):
        bench.verify()


ALGORITHM = """\
subroutine step(op, theta, wind, fine, coarse, faces, volume)
  use field_mod, only: field_type
  use operator_mod, only: operator_type
  use quadrature_face_mod, only: quadrature_face_type
  use quadrature_xyoz_mod, only: quadrature_xyoz_type
  use weak_form_kernel_mod, only: weak_form_kernel_type
  use refine_kernel_mod, only: refine_kernel_type
  type(operator_type) :: op
  type(field_type) :: theta, wind, fine, coarse
  type(quadrature_face_type) :: faces
  type(quadrature_xyoz_type) :: volume
  call invoke(weak_form_kernel_type(op, theta, wind, faces, volume))
  call invoke(refine_kernel_type(fine, coarse))
end subroutine
"""
ROLES = {  # by the names in PSyclone's call
    r"cell_map_.*": Role.CELL_MAP,
    r"cell": Role.CELL,
    r"nlayers_.*": Role.NLAYERS,
    r".*%ncell_3d": Role.NCELL_3D,
    r".*_local_stencil": Role.OPERATOR,
    r".*_data": Role.FIELD,
    r"ndf_.*": Role.NDF,
    r"undf_.*": Role.UNDF,
    r"map_.*\(:,cell\)": Role.MAP,
    r"map_.*": Role.FINE_MAP,
    r"basis_.*": Role.BASIS,
    r"diff_basis_.*": Role.DIFF_BASIS,
    r"nfaces_re.*|ncpc_.*": Role.FIXED,
    r"ncell_.*": Role.NCELL_FINE,
    r"adjacent_face.*": Role.ADJACENT_FACES,
    r"np_.*|nfaces_.*": Role.COUNT,
    r"weights_.*|out_normals_.*": Role.TABLE,
}


def test_arguments_are_those_of_the_psy_layer(tmp_path):
    paths = [Path(shutil.copy(path, tmp_path)) for path in sorted(KERNELS.glob("*.f90"))]
    layer = psyclone("lfric", write(tmp_path, ALGORITHM, "step.x90"), tmp_path)[0].read_text()
    for path in paths:
        (metadata,) = metadata_in(path)
        arguments, theirs = (
            bind(metadata, procedures_in(path, "lfric")[0]),
            actuals(layer, metadata.procedure),
        )

        roles = [next(role for pattern, role in ROLES.items() if re.fullmatch(pattern, a)) for a in theirs]
        assert [argument.role for argument in arguments] == roles
        for argument, name in zip(arguments, theirs, strict=True):
            if argument.role is Role.COUNT:
                assert name.startswith(argument.label.split()[0] + "_")
            if argument.role in (Role.BASIS, Role.DIFF_BASIS):
                rule = {"nfaces": "_faces", "np_z": "_volume", "w3": "_on_w3"}[
                    argument.extents[-1].split()[0]
                ]
                assert name.endswith(rule)


def test_given_spaces_take_the_place_of_guesses():
    path = KERNELS / "weak_form_kernel_mod.f90"
    (metadata,), (procedure,) = metadata_in(path), procedures_in(path, "lfric")
    arguments, given = bind(metadata, procedure), [{"any_space_1": "w1"}, {"any_space_2": "w0"}]
    assert guesses(metadata, procedure, arguments, ()) == [{"any_space_1": "w2"}]
    assert guesses(metadata, procedure, arguments, given) == given[:1]
