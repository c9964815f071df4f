"""The evaluator and the passes on subscripts of grids with another spacing."""

import numpy as np
import pytest
from backend.driver import play
from backend.harness import assert_same, irregular_inputs, region_of, script_for

from f2wse.ir.nodes import Temp
from f2wse.ir.reference import load_reference
from f2wse.ir.refusal import Refusal
from f2wse.ir.verify import verify
from f2wse.ir.walk import statements
from f2wse.passes.pipeline import final, run_passes, specialise

GRIDS = "field inout fine: f32[-4:9, 1:3]  field inout coarse: f32[-2:4, 1:3]"


def results(region):
    reference = load_reference(region)
    return play(reference.Reference(), reference.Fault, script_for(region, [irregular_inputs(region, 1)]))


def test_a_scaled_subscript_rounds_down():
    region = region_of(
        2,
        f"""{GRIDS}
        apply coarse over [-2:4, 1:3] = fine[2*$0+1, $1]
        apply fine over [-4:9, 1:3] = coarse[$0/2, ($1+2)/3]""",
    )
    fine = np.arange(42, dtype=np.float32).reshape(14, 3)
    device = load_reference(region).Reference()
    device.put("fine", fine)
    device.put("coarse", np.zeros((7, 3)))
    device.run()
    assert np.array_equal(device.get("coarse"), fine[1::2])
    assert np.array_equal(device.get("fine"), fine[1::2, [0, 0, 0]].repeat(2, axis=0))


def test_the_passes_keep_the_meaning():
    region = region_of(
        2,
        f"""{GRIDS}  scalar local k: i32
        temp t: f32 axes(0, 1)
        apply t over [-2:4, 1:3] = fine[2*$0, $1]
        apply coarse over [-1:3, 1:3] = t[$0+1, $1] - t[$0-1, $1]
        temp sum: f32 axes(0, 1)
        apply sum over [-4:9, 1:3] = fine[$0, $1] + coarse[$0/2, $1]
        apply coarse over [-2:5 - 1, 1:3] = select($0 < 4, sum[2*$0+1, $1] + fine[2*$0+2, $1], 1.0)
        loop planes: k = -3, 8 {{ apply fine over [k, 1:3] = coarse[($0-1)/2, (2*$1+1)/2] }}""",
    )
    after = final(run_passes(region, {}, optimise=True))
    verify(after)
    assert [s.name for s in statements(after.body) if isinstance(s, Temp)] == ["sum"]
    assert_same(results(region), results(after))


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("apply coarse over [-2:4, 1:3] = fine[2*$0+2, $1]", "runs over -2:10, outside its bounds -4:9"),
        ("apply fine over [-4:9, 1:3] = coarse[($0-1)/2, $1]", "runs over -3:4, outside its bounds -2:4"),
        ("apply fine over [-4:9, 1:3] = coarse[$0/0, $1]", "no positive stride"),
    ],
)
def test_what_cannot_be_read_is_refused(statement, reason):
    with pytest.raises(Refusal, match=reason):
        specialise(region_of(2, f"{GRIDS} {statement}"), {})
