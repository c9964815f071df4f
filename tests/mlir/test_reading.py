"""MLIR and .sir files as input. The oracle is NumPy, written from the dialect's meaning."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import F2WSE, SAMPLES, environment, f2wse, gfortran_output, succeed, write

from f2wse.diagnostics import InputError
from f2wse.ir.reference import load_reference
from f2wse.mlir.reader import read_kernels

WAVES = Path(__file__).with_name("waves.mlir")
DRIVER = """
program main
  use wse_waves
  real :: old(8, 9), now(8, 9), new(8, 9), speed(5), factor
  read *, old, now, new, speed, steps
  call waves(old, now, new, speed, int(steps), 0.5, factor)
  print *, old, now, new, factor
end program
"""


def waves(buffers, speed, steps, gain):
    """Element [i, j] of a field is its point (i - 1, j - 2)."""
    p, q, r = buffers
    first = q.copy()
    for t in range(steps):
        d = q[1:, 2:7] - q[:-1, 2:7]
        slope = np.where(d > 0, np.sqrt(np.abs(d)), d)
        r[1:5, 2:7] = (slope[1:5] * speed + p[1:5, 0:5]) * gain
        r[5:8, 2:7] = np.maximum(first[5:8, 3:8] / (np.arange(5) + 2 + t), first[5:8, 3:8])
        p, q, r, gain = q, r, p, gain * 0.75
    buffers[0][1:3, 2:7] = -q[1:3, 2:7]
    return gain


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waves")
    write(folder, DRIVER)
    (folder / "waves.mlir").write_bytes(b"\xef\xbb\xbf" + WAVES.read_bytes().replace(b"\n", b"\r\n"))
    succeed([*F2WSE, "program.f90", "waves.mlir", "-o", "out", "--fabric", "3x2"], folder)
    succeed(["make", "-C", "out"], folder)
    return folder


@pytest.mark.xdist_group("mlir")
@pytest.mark.parametrize(("device", "steps"), [("emulator", 4), ("host", 5), ("numpy", 0), ("numpy", 2)])
def test_a_program_calls_a_kernel(built, device, steps):
    random = np.random.default_rng(steps)
    buffers, speed = random.uniform(-1, 1, (3, 9, 8)), random.uniform(0, 1, 5)
    numbers = " ".join(map(str, [*buffers.flat, *speed, steps]))
    printed = succeed(["out/app"], built, numbers, F2WSE_DEVICE=device).stdout
    factor = waves(buffers, speed, steps, 0.5)
    np.testing.assert_allclose(np.float64(printed.split()), [*buffers.flat, factor], atol=1e-5)
    (log,) = json.loads((built / "out/run.json").read_text())["regions"]
    assert (log["launches"], log["fallbacks"]) == ((0, 1) if device == "host" else (1, 0))


def test_explain_and_check_take_a_kernel(tmp_path):
    assert "region waves" in succeed([*F2WSE, "explain", WAVES, "--emit", "analysis"], tmp_path).stdout
    command = [*F2WSE, "check", write(tmp_path, DRIVER), WAVES, "--device", "numpy"]
    numbers = " ".join(map(str, [*np.random.default_rng(0).uniform(0, 1, 221), 3]))
    report = succeed(command, tmp_path, numbers).stdout
    assert "region waves, 1 visit" in report and "passed" in report


def test_a_region_file_is_input_too(tmp_path):
    work = """
    subroutine relax(u, w, nx, ny, most, change)
      real :: u(0:nx, ny), w(nx), v(0:nx, ny)
      do n = 1, most
        v = u
        u(1:nx - 1, :) = 0.5*(v(0:nx - 2, :) + v(2:nx, :))
        do j = 2, ny
          u(1:, j) = u(1:, j) - 0.1*w*u(1:, j - 1)
        end do
        change = maxval(abs(u - v))
        if (change < 0.05) exit
      end do
    end subroutine
    """
    main = "program main\n{}\nreal :: u(0:6, 4), w(6)\nu = reshape(sin(1.0*[(i*i, i = 1, 28)]), [7, 4])\n"
    main += "w = cos(u(1:, 1))\nchange = 0\ncall {}\nprint *, u, change\nend program\n"
    succeed([*F2WSE, write(tmp_path, work, "relax.f90"), "-o", "first"], tmp_path)
    (region,) = tmp_path.glob("first/*/region.sir")
    call = f"{region.parent.name}(nx_=6, ny_=4, most_=40, setting_=.false., change_=change, u_=u, w_=w)"
    write(tmp_path, main.format("use wse_region", call), "main.f90")
    plain = write(tmp_path, main.format("", "relax(u, w, 6, 4, 40, change)"), "plain.f90")
    expected = np.float64(gfortran_output([tmp_path / "relax.f90", plain], tmp_path).split())
    printed = succeed([*F2WSE, "run", "main.f90", region, "--device", "numpy"], tmp_path).stdout
    for text in (printed, succeed(["wse_out/app"], tmp_path, F2WSE_DEVICE="host").stdout):
        np.testing.assert_allclose(np.float64(text.split()), expected, atol=1e-5)


def one_apply(*lines, kind="f32"):
    field, temp = f"!stencil.field<[0,6]x{kind}>", f"!stencil.temp<?x{kind}>"
    return "\n".join(
        [
            f"func.func @kernel(%x: {field}, %y: {field}, %z: {field}) {{",
            f"%xs = stencil.load %x : {field} -> {temp}",
            f"%ys = stencil.load %y : {field} -> {temp}",
            f"%zs = stencil.apply(%p = %xs : {temp}, %q = %ys : {temp}) -> ({temp}) {{",
            f"%a = stencil.access %p[0] : {temp}",
            f"%b = stencil.access %q[0] : {temp}",
            *lines,
            f"stencil.return %r : {kind}",
            "}",
            f"stencil.store %zs to %z(<[0], [6]>) : {temp} to {field}",
            "func.return",
            "}",
        ]
    )


A, B = (
    np.float64([2.5, -0.49999999999999994, np.nan, 3, -7.5, 1]),
    np.float64([2.5, 2, 1, np.nan, -8, np.inf]),
)
EITHER = np.isnan(A + B)
ORDERED = {"eq": A == B, "ne": (A < B) | (A > B), "lt": A < B, "le": A <= B, "gt": A > B, "ge": A >= B}
COMPARISONS = {"ord": ~EITHER, "uno": EITHER, **{f"o{name}": holds for name, holds in ORDERED.items()}}
COMPARISONS |= {f"u{name}": holds | EITHER for name, holds in ORDERED.items()}
MEANINGS = {
    **{
        f"%c = arith.cmpf {name}, %a, %b : f64\n%r = arith.uitofp %c : i1 to f64": holds
        for name, holds in COMPARISONS.items()
    },
    "%r = arith.minimumf %a, %b : f64": np.minimum(A, B),
    "%r = arith.maxnumf %a, %b : f64": np.fmax(A, B),
    "%r = math.round %a : f64": [3, 0, np.nan, 3, -8, 1],
    "%r = math.trunc %a : f64": np.trunc(A),
    "%r = math.atan %b : f64": np.arctan(B),
    "%r = math.exp2 %a : f64": np.exp2(A),
    "%c = arith.constant 0xFFF0000000000000 : f64\n%r = arith.maxnumf %c, %a : f64": np.fmax(A, -np.inf),
    "%c = arith.truncf %a : f64 to f32\n%r = arith.extf %c : f32 to f64": np.float32(A),
}


@pytest.mark.parametrize("text", MEANINGS)
def test_the_meaning_of_an_operation(text):
    (kernel,) = read_kernels(one_apply(text, kind="f64"), "kernel.mlir")
    device = load_reference(kernel.region).Reference()
    for name, value in zip("xyz", (A, B, A), strict=True):
        device.put(name, value)
    device.run()
    np.testing.assert_allclose(device.get("z"), np.float64(MEANINGS[text]), rtol=1e-15)


WIDE = "%i = stencil.index 0 <[0]>\n%k = arith.constant 1000000000 : index\n%m = arith.muli %i, %k : index\n"
REFUSED = {
    "%r = math.erf %a : f32": ":7: error: math.erf is not supported",
    "%h = arith.truncf %a : f32 to f16\n%r = arith.extf %h : f16 to f32": ":7: error: arith.truncf",
    "%r = arith.addf %a, %nothing : f32": ":7: error: this is not valid MLIR",
    "%r = made.up %a : f32": ":7: error: this is not valid MLIR: Operation made.up",
    "%r = stencil.access %p[0, 0] : !stencil.temp<?xf32>": ":7: error: this is not valid MLIR",
    WIDE + "%r = arith.negf %a : f32": ":9: error: arith.muli gives an index that may need more",
}


@pytest.mark.parametrize("text", REFUSED)
def test_anything_else_is_refused_by_name_and_line(text):
    with pytest.raises(InputError) as caught:
        read_kernels(one_apply(text), "kernel.mlir")
    assert f"kernel.mlir{REFUSED[text]}" in str(caught.value)


def test_a_read_beyond_a_field_is_an_error(tmp_path):
    source = write(tmp_path, one_apply("%r = stencil.access %p[1] : !stencil.temp<?xf32>"), "kernel.mlir")
    done = f2wse(source, cwd=tmp_path)
    assert done.returncode == 1 and "kernel.mlir:" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "wse_out").exists()


def test_xdsl_is_needed_only_for_mlir(tmp_path):
    script = "import sys; sys.modules['xdsl'] = None; from f2wse.cli.main import main; main()"

    def without_xdsl(source):
        command = [sys.executable, "-c", script, source]
        return subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)

    assert without_xdsl(SAMPLES / "jacobi3d.f90").returncode == 0
    assert "pip install '.[mlir]'" in without_xdsl(WAVES).stderr
