"""`--check` verifies the samples, and can fail."""

import pytest
from support import SAMPLES, succeed

from f2wse.psyclone.check.bench import Imprecise, Mismatch, Unverified
from f2wse.psyclone.sources.module_manager import LFRIC_MACROS, stand_ins

LEVELS = "do k = 0, nlayers - 1\n {}\n end do"


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("f2wse.psyclone.check.bench.ENOUGH_DRAWS", 6)
    monkeypatch.setattr("f2wse.psyclone.check.bench.MOST_DRAWS", 10)


def test_the_samples_are_verified(checked_samples):
    kernels = checked_samples.kernels
    assert checked_samples.status == 0
    assert {name: k["reason"] for name, k in kernels.items() if k["status"] != "verified" or k["code"]} == {}
    assert len(kernels) == 5
    assert kernels["upwind"]["meshes"] == ["closed", "periodic"]


def test_the_ports_of_a_folder_compile_together(checked_samples, tmp_path):
    """In the order that the manual gives, and in standard Fortran."""
    runtime = [f"f2wse_{name}.f90" for name in ("link", "host", "open", "shared", "mesh")]
    assert sorted(runtime) == sorted(path.name for path in (checked_samples.out / "host-runtime").iterdir())
    own = stand_ins("lfric")
    sources = [own[f"{name}_mod"] for name in ("constants", "argument", "kernel", "fs_continuity")]
    sources += (checked_samples.out / "host-runtime" / name for name in runtime)
    for name in ("relax", "implicit_mixing"):
        sources.append(SAMPLES / "psyclone" / "lfric" / f"{name}_kernel_mod.f90")
        sources += sorted((checked_samples.out / "host").glob(f"{name}_*"))
    succeed(
        ["gfortran", "-std=f2018", "-fsyntax-only", *(f"-D{macro}" for macro in LFRIC_MACROS), *sources],
        tmp_path,
    )


def test_a_wrong_region_is_a_mismatch_on_the_emulator(porting, tmp_path):
    statement = "a(map(1) + k) = 2.5 * b(map(1) + k)"
    path = porting.kernel(tmp_path, "k", LEVELS.format(statement))
    bench = porting.bench(path, device="emulator")
    assert bench.verify().trials

    (name,) = (name for name in bench.port.files if name.endswith("region.sir"))
    bench.port.files[name] = bench.port.files[name].replace(b"2.5", b"2.501")
    with pytest.raises(Mismatch, match="where gfortran gives"):
        bench.verify()


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("a(map(1) + k) = sqrt(-1 - abs(b(map(1) + k)))", "NaN"),
        ("if (b(map(1) + k) > 1e30) a(map(1) + k) = 1", "changes nothing"),
    ],
)
def test_nan_and_unwritten_fields_verify_nothing(porting, tmp_path, statement, reason):
    with pytest.raises(Unverified, match=reason):
        porting.bench(porting.kernel(tmp_path, "k", LEVELS.format(statement))).verify()


def test_cancellation_is_told_from_a_mismatch(porting, tmp_path):
    path = porting.kernel(tmp_path, "k", LEVELS.format("a(map(1) + k) = (1d5 + b(map(1) + k)) - 1d5"))
    path.write_text(path.read_text().replace("real,", "real(8),").replace("gh_real(8)", "gh_real"))
    with pytest.raises(Imprecise):
        porting.bench(path, precision="single").verify()


IDIOMS = {
    "levels that the data pick": LEVELS.format(
        "a(map(1) + k) = b(map(1) + modulo(k + nint(4 * b(map(1) + k)), nlayers))"
    ),
    "extremes": """a(map(1)) = maxval(b(map(1):map(1) + nlayers - 1)) + norm2(b(map(1):map(1) + 2))
        a(map(1) + 1) = min(minval(b(map(1):map(1) + 3), b(map(1):map(1) + 3) > 1), 9.0)""",
    "a product that overwrites its factor": """block
        real :: m(2, 2)
        m = reshape([b(map(1)), b(map(1) + 1), 2.0, b(map(1) + 2)], [2, 2])
        a(map(1):map(1) + 1) = matmul(m, a(map(1):map(1) + 1))
        end block""",
    "an extreme of integers": "a(map(1)) = maxval(merge(7, 2, b(map(1):map(1) + nlayers - 1) > a(map(1))))",
    "jumps out of loops, and the counters that they leave": """levels: do k = 0, nlayers - 1
          do df = 1, 3
            if (b(map(1) + k) > 0.9 * df * a(map(1) + k)) cycle
            if (b(map(1) + k) > 0.5 * a(map(1) + k)) exit
            if (k == 1 .and. df == 2) cycle levels
            if (k > 4) exit levels
            if (k == 3 .and. a(map(1)) > b(map(1))) return
          end do
          a(map(1) + k) = a(map(1) + k) + df
        end do levels
        a(map(1)) = a(map(1)) * k""",
    "logicals of another kind": """block
        logical(1) :: high(nlayers), first
        high = b(map(1):map(1) + nlayers - 1) > a(map(1))
        first = high(1) .or. a(map(1) + 1) > 1
        a(map(1):map(1) + nlayers - 1) = merge(2.0, 3.0, merge(high, .true._1, first))
        end block""",
    "a product that is longer than a line": "associate (v => b(map(1)) / (1 + b(map(1))**2) + 1)\n"
    f"a(map(1)) = {'*'.join('v' * 40)} &\n * {'/'.join('v' * 40)}\n end associate",
    "a pointer that a test aims": """block
        real, target :: halved(nlayers), squared(nlayers)
        real, pointer :: p(:)
        halved = b(map(1):map(1) + nlayers - 1) / 2
        squared = halved**2
        p => halved
        if (a(map(1)) > 1) p => squared
        a(map(1):map(1) + nlayers - 1) = p(nlayers:1:-1) + p(2)
        end block""",
}


@pytest.mark.parametrize("body", IDIOMS.values(), ids=IDIOMS)
def test_idioms(porting, tmp_path, body):
    assert porting.bench(porting.kernel(tmp_path, "k", body)).verify().trials


def test_any_space_is_ported_for_one_dof_and_for_two(porting, tmp_path):
    """With one, the code for two would leave the column."""
    body = LEVELS.format("do df = 1, ndf\n a(map(df) + k) = a(map(df) + k) + b(map(df) + k)\n end do")
    bench = porting.bench(porting.kernel(tmp_path, "k", body, space="any_space_1"))
    assert bench.verify().trials > 1
