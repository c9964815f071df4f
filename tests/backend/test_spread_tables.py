"""A long table that keeps a region from fitting lies along the grid instead."""

import json

import pytest
from backend.harness import compare, region_of
from backend.random_regions import in_double

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.ir.refusal import Refusal

REGION = """
scalar local n: i32
scalar out at: f32
table in y: f32[-1:398]
field inout u: f32[1:2, -1:399]
loop steps: n = 1, 4 {{
  set at = {at}
  apply u over [1:2, -1:398] = 0.5 * u[$0, $1+1] + at
}}
"""
NARROW = Target(fabric=(1, 16), preferred=(1, 16), array_bytes=1600)


@pytest.mark.parametrize("change", [str, in_double])
def test_its_elements_are_probed(change, tmp_path):
    region = region_of(2, change(REGION.format(at="y[133 * n - 134] - 2.0 * y[200]")))
    compare(region, tmp_path, NARROW)
    assert "y" in json.loads((tmp_path / "region.json").read_text())["fields"]
    assert (
        "y" in json.loads(compile_region(region, {}, Target(fabric=(1, 16))).files["region.json"])["tables"]
    )


def test_an_element_that_a_test_keeps_in_bounds_is_not():
    region = region_of(2, REGION.format(at="select(n < 4, y[100 * n], 0.0)"))
    with pytest.raises(Refusal, match="shrink its tables"):
        compile_region(region, {}, NARROW)
