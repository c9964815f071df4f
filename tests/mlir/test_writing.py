"""`explain --emit mlir`, taken by the commands of docs/mlir.md to the CPU and to PTX."""

import re
import shutil

import numpy as np
import pytest
from backend.harness import irregular_inputs, region_of
from support import (
    CASES,
    F2WSE,
    ROOT,
    SAMPLES,
    assert_same_output,
    gfortran_output,
    succeed,
    with_f2wse_on_path,
)

import f2wse
from f2wse.ir.nodes import Intent
from f2wse.ir.reference import load_reference
from f2wse.ir.refusal import Refusal
from f2wse.ir.text import parse_region
from f2wse.mlir.reader import read_kernels
from f2wse.mlir.writer import write_region
from f2wse.passes.pipeline import specialise

PROGRAMS = {path.stem: [path] for path in sorted(CASES.glob("paper/*"))}
PROGRAMS |= {
    name: [CASES / f"models/{name}.f90"] for name in ("hdiff_flux_limiter", "shallow_water_staggered")
}
PROGRAMS["horizontal_diffusion"] = [SAMPLES / "horizontal_diffusion.f90"]
EXPORT, TO_CPU, TO_PTX = re.findall(
    r"```sh\n((?:f2wse explain|xdsl-opt).*?)```", (ROOT / "docs/mlir.md").read_text(), re.S
)

needs_mlir = pytest.mark.skipif(not all(map(shutil.which, ("mlir-opt-19", "llc-19"))), reason="needs MLIR")
pytestmark = pytest.mark.xdist_group("mlir export")


def shell(commands, folder):
    succeed(["bash", "-eo", "pipefail", "-c", commands], folder, PATH=with_f2wse_on_path())


def exported(region):
    return write_region(region, {size.name: size.value for size in region.sizes})


@pytest.fixture(scope="module")
def translations(tmp_path_factory):
    """For each program its output folder, its region, and that region's export."""
    found = {}
    for name, sources in PROGRAMS.items():
        folder = f2wse.translate(sources, tmp_path_factory.mktemp(name) / "out", fflags=[]).folder
        (text,) = (path.read_text() for path in folder.glob("*/region.sir"))
        found[name] = folder, parse_region(text), exported(parse_region(text))
    return found


@pytest.fixture(scope="module")
def compiled(translations, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpu")
    (folder / "model.mlir").write_text("\n".join(text for _, _, text in translations.values()))
    shell(TO_CPU, folder)
    return folder / "model.o"


def calling(host, region, text):
    """The spliced source, with a call of the compiled function in place of the device."""
    actuals = dict(re.findall(r"call f2wse_put\('(\w+)', (.*)\)", host))
    dummies = re.findall(r"%(\w+): (\w?)", text.partition("\n")[0].replace(".", "_"))
    arguments = (f"%val({actuals[name]})" if kind in ("f", "i") else actuals[name] for name, kind in dummies)
    host = re.sub(r"(\w+) = f2wse_run\(\)", rf"\1 = 0; call {region.name}({', '.join(arguments)})", host)
    return re.sub(r"(?m)^( *use f2wse_.*|.*call f2wse_.*|.*f2wse_wanted.*)$", "", host)


@needs_mlir
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_export_gives_gfortrans_results_on_the_cpu(name, translations, compiled, tmp_path):
    folder, region, text = translations[name]
    (source,) = PROGRAMS[name]
    host = (folder / "host" / source.name).read_text()
    (tmp_path / source.name).write_text(calling(host, region, text))
    succeed(["gfortran", "-fno-underscoring", "-ffree-line-length-none", source.name, compiled], tmp_path)
    assert_same_output(gfortran_output([source], tmp_path), succeed(["./a.out"], tmp_path).stdout)


def assert_comes_back(region, text):
    (kernel,) = read_kernels(text, "export.mlir")
    inputs, results = irregular_inputs(region), []
    inputs |= {field.name: 1 + np.abs(inputs[field.name]) for field in region.fields if field.type.is_real}
    sizes = {size.name: size.value for size in region.sizes}
    given = [item for item in (*region.scalars, *region.fields) if item.intent is not Intent.LOCAL]
    for each, names in (
        (specialise(region, sizes), [i.name for i in given]),
        (kernel.region, kernel.arguments),
    ):
        device = load_reference(each).Reference()
        for item, name in zip(given, names, strict=True):
            device.put(name, inputs.get(item.name, 0))
        assert device.run() == 0
        results.append(
            [device.get(n) for item, n in zip(given, names, strict=True) if item.intent is not Intent.IN]
        )
    for before, after in zip(*results, strict=True):
        assert np.isfinite(before).all()
        np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_export_comes_back_with_the_same_results(name, translations):
    assert_comes_back(*translations[name][1:])


def test_swaps_masks_counters_and_guarded_reads_come_back():
    body = """
    scalar in steps: i32 example 7
    scalar out n: i32
    scalar inout total: f32
    field inout u: f32[3:9, 2:6]
    field inout v: f32[3:9, 2:6]
    field in wet: bool[3:9, 2:6]
    field inout k: i32[3:9] axes(0)
    loop time: n = steps, 1, -3 {
      apply v over [3:9, 2:6] = select($0 > 3 && wet[$0, $1], u[$0-1, $1], u[$0, $1] * real(n + $1))
      apply k over [4:9, _] = modulo(k[$0-1] - $0, 4) + nint(total) / (1 + abs(k[$0]))
      if mod(n, 2) == 0 { set total = total + 1.5 } else { apply v over [3, 2:6] = v[9, $1] }
      swap u, v
    }
    """
    region = region_of(2, body)
    assert_comes_back(region, exported(region))


def test_a_sweep_is_not_expressed():
    body = "scalar local k: i32\nfield inout u: f32[1:4, 1:5]\n"
    body += "loop up: k = 2, 5 { apply u over [1:4, k] = u[$0, k - 1] }"
    with pytest.raises(Refusal, match="known only at run time"):
        exported(region_of(2, body))


@pytest.mark.parametrize(
    ("mark", "read", "reason"),
    [("", "v[2*$0]", "grids of different spacing"), (" alias", "v[$0]", "whether they are one array")],
)
def test_levels_are_not_expressed(mark, read, reason):
    body = f"field inout u: f32[1:4]{mark}\nfield in v: f32[1:8]{mark}\napply u over [1:4] = {read}"
    with pytest.raises(Refusal, match=reason):
        exported(region_of(1, body))


def test_explain_says_why_a_region_is_not_expressed(tmp_path):
    text = succeed(
        [*F2WSE, "explain", CASES / "models/jacobi3d_converge.f90", "--emit", "mlir"], tmp_path
    ).stdout
    assert all(line.startswith("//") for line in text.splitlines())
    assert re.search(r"Not expressed: .*f90:\d+: the stencil dialect has no", text)


@needs_mlir
def test_the_manual_takes_a_program_to_ptx(tmp_path):
    for source in SAMPLES.glob("shallow_water/*.f90"):
        shutil.copy(source, tmp_path)
    shell(EXPORT + TO_PTX, tmp_path)
    ptx = (tmp_path / "model.gpu.mlir").read_text()
    assert ptx.count(".visible .entry") == (tmp_path / "model.mlir").read_text().count("stencil.apply") > 0
    assert "ld.global.f32" in ptx and "@malloc" not in ptx
