"""Host code and regions written by hand, to test the host side without the front end."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import support

import f2wse
from f2wse.driver import pipeline
from f2wse.driver.result import HostFile, Offload, Offloaded
from f2wse.ir.text import parse_region

REGIONS = [
    """stencil_ir 1 region smooth rank 2 @"user.f90":10 {
      size n = 6 nominal
      size m = 3 nominal
      field in a: f32[1:n, 1:m]
      field inout b: f32[1:n, 1:m]
      apply b over [2:n - 1, 1:m] = a[$0-1, $1] + a[$0+1, $1] @11
    }""",
    """stencil_ir 1 region wide rank 2 @"user.f90":10 {
      size n = 6 nominal
      size m = 3 nominal
      field in a: f64[1:n, 1:m]
      field inout b: f64[1:n, 1:m]
      apply b over [2:n - 1, 1:m] = a[$0-1, $1] + a[$0+1, $1] @11
    }""",
    """stencil_ir 1 region kinds rank 1 @"user.f90":20 {
      scalar in shift: i32
      scalar inout flag: bool
      scalar inout total: i32
      table in block: i32[1:2, 1:2, 1:2, 1:2]
      field inout bytes: i32[1:4]
      field inout mask: bool[1:4]
      apply bytes over [1:4] = bytes[$0] + select(mask[$0], shift, block[2, 1, 1, 2]) @21
      apply mask over [1:4] = !mask[$0] @22
      set flag = !flag @23
      set total = 0 @24
      reduce total over [1:4] by add = bytes[$0] @25
    }""",
    """stencil_ir 1 region steps rank 2 @"user.f90":30 {
      scalar in count: i32
      scalar in failing: i32 example 0
      scalar local step: i32
      field inout u: f32[1:6, 1:3]
      while spin: failing < 0 @31 { apply u over [1:6, 1:3] = -u[$0, $1] @31 }
      loop time: step = 1, count @32 {
        apply u over [1:6, 1:3] = 2.0 * u[$0, $1] @33
        check step != failing else "the step is bad" @34
        callout 1 reads (step, u) writes (u) @35
      }
    }""",
]


@dataclass(frozen=True)
class App:
    folder: Path

    def run(self, scenario: str, device: str = "numpy", stdin: str = "", **env: str):
        return support.call(
            [self.folder / "app", scenario], self.folder.parent, stdin, F2WSE_DEVICE=device, **env
        )

    def log(self, region: str) -> dict:
        return next(
            r for r in json.loads((self.folder / "run.json").read_text())["regions"] if r["name"] == region
        )


@pytest.fixture(scope="session")
def built(tmp_path_factory) -> Path:
    source = Path(__file__).with_name("scenarios.f90")
    regions = tuple(Offloaded(parse_region(text), ()) for text in REGIONS)
    result = Offload(regions, (), (), (HostFile(source, source.read_bytes(), ()),), has_main=True)
    folder = tmp_path_factory.mktemp("built") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "offload", lambda *_: result)
        f2wse.translate(source, folder, precision="single")
    support.succeed(["make", "FFLAGS=-O2 -fcheck=all -std=f2018"], folder)
    return folder


@pytest.fixture
def app(built, tmp_path) -> App:
    """A copy, so every test also shows that a moved folder still works."""
    return App(Path(shutil.copytree(built, tmp_path / "moved 'out' $x")))
