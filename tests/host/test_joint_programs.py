"""Regions that share a device program, and fields that stay there. The oracle is each region on its own."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from backend.driver import play
from backend.harness import assert_same, irregular_inputs, region_of, script_for
from backend.random_regions import random_case

from f2wse.folder.errors import DeviceFault
from f2wse.folder.manifest import Manifest, Outlook
from f2wse.folder.options import Settings
from f2wse.host.devices import Devices
from f2wse.ir.reference import load_reference
from f2wse.passes.joining import move_steps
from f2wse.passes.pipeline import specialise

FIELDS = "field inout u: f32[1:n, 1:5] field inout v: f32[1:n, 1:5]"
RELAX = f"""size n = 9 nominal scalar in steps: i32 example 3 scalar local step: i32 {FIELDS}
    field in w: f32[1:n, 1:5]
    loop time: step = 1, steps {{
      apply v over [2:n - 1, 1:5] = w[$0, $1] * (u[$0-1, $1] + u[$0+1, $1])
      apply u over [1:n, 1:5] = v[$0, $1]
    }}"""
MIX = f"size n = 9 nominal {FIELDS} apply u over [1:n, 2:5] = 0.5 * u[$0, $1] + 0.25 * v[$0, $1-1]"
# It may read past the end where the mask says so, which a check of its inputs rules out.
MASKED = """field in mask: bool[1:7] field inout line: f32[1:7]
    apply line over [1:7] = select(mask[$0], line[$0+1], 1.0)"""


class Run:
    def __init__(self, folder, device, regions, sizes=None, fabric=(3, 2)):
        """All regions are expected to follow each other, with these predictions of their sizes."""
        self.regions = {name: replace(region, name=name) for name, region in regions.items()}
        outlooks = {name: Outlook(tuple(regions), ((sizes or {}).get(name, {}),)) for name in regions}
        settings = Settings(device=device, fabric=fabric)
        manifest = Manifest("", settings, {name: {} for name in regions}, outlooks)
        self.devices = Devices(folder, manifest, settings, print, print, self.regions.get)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.devices.close()
        self.devices.release()

    def total(self, figure):
        return sum(getattr(log, figure) for log in self.devices.logs.values())

    def visit(self, name, **given):
        region = self.regions[name]
        region = replace(
            region, sizes=tuple(replace(s, value=given.get(s.name, s.value)) for s in region.sizes)
        )
        script = script_for(region, [irregular_inputs(region, **given)])
        sizes = {size.name: size.value for size in region.sizes}
        seen = play(self.devices.load(region, sizes, sizes | given), DeviceFault, script)
        reference = load_reference(specialise(region, sizes))
        assert_same(play(reference.Reference(), reference.Fault, script), seen)
        return dict(seen)


def pair():
    return {"relax": region_of(2, RELAX), "mix": region_of(2, MIX)}


@pytest.mark.parametrize("device", ["numpy", "emulator"])
def test_one_load_serves_regions_that_take_turns_and_only_touched_fields_are_sent(tmp_path, device):
    regions = {**pair(), "masked": region_of(1, MASKED)}
    sizes = {"relax": {"n": ("add", "nx", 2)}, "mix": {"n": ("add", "nx", 2)}}
    with Run(tmp_path, device, regions, sizes) as run:
        state = run.visit("relax")
        field = 4 * state["u"].size

        def sent(name, **given):
            before = run.total("bytes_to_device")
            state.update(run.visit(name, **given))
            return (run.total("bytes_to_device") - before) // field

        assert sent("mix", **state) == 0
        assert sent("relax", **state) == 0  # an odd number of steps leaves the buffers exchanged
        assert sent("mix", u=state["v"], v=state["u"]) == 0
        assert sent("mix", u=state["v"], v=state["v"]) == 0
        state["u"][4, 2] = np.nextafter(state["u"][4, 2], np.float32(9))
        assert sent("mix", u=state["v"] + 1, v=state["u"]) >= 2
        assert sent("mix", u=state["v"], v=state["u"] + 1) >= 1
        assert "fault" in run.visit("masked", mask=np.arange(7) > 3)
        assert "fault" not in run.visit("masked", mask=np.arange(7) < 3)
        run.visit("masked", mask=np.arange(7) > 3)
        assert sent("relax", **state) == 0
        assert run.total("loads") == 1


def test_sizes_that_were_not_predicted_cost_one_load_each(tmp_path):
    with Run(tmp_path, "numpy", pair(), {"relax": {"n": "a"}, "mix": {"n": "b"}}) as run:
        for _ in range(3):
            run.visit("relax", n=9)
            run.visit("mix", n=6)
        assert run.total("loads") == 2


def test_a_setting_that_the_program_has_told_predicts_a_size(tmp_path):
    with Run(tmp_path, "numpy", pair(), {"relax": {"n": "a"}, "mix": {"n": ("div", "b", 2)}}) as run:
        run.devices.partners.tell("b", 13)
        run.visit("relax", n=9)
        run.visit("mix", n=6)
        assert run.total("loads") == 1


def test_a_partner_that_does_not_fit_is_left_out(tmp_path):
    with Run(tmp_path, "emulator", pair(), {"relax": {"n": 9}, "mix": {"n": 90_000}}) as run:
        run.visit("relax")
        assert run.devices.loaded.joint is None


def test_a_very_long_visit_gets_a_program_of_its_own(tmp_path):
    with Run(tmp_path, "numpy", pair(), {"relax": {"n": 9}, "mix": {"n": 9}}) as run:
        run.visit("mix")
        run.devices.load(run.regions["relax"], {"n": 9}, {"n": 9, "steps": 10**7})
        assert (run.devices.loaded.joint, run.total("loads")) == (None, 2)


@pytest.mark.parametrize("seed", range(1))
def test_random_regions_of_any_rank_share_a_program(tmp_path, seed):
    regions = {f"r{n}": random_case(3 * seed + n)[0] for n in range(3)}
    with Run(tmp_path, "emulator", regions, fabric=(4, 3)) as run:
        for name in random.Random(seed).sample([*regions] * 2, 6):
            run.visit(name)


def test_moves_bring_any_contents_anywhere():
    for origins in itertools.product("abcd", repeat=4):
        held, hand = {name: name for name in "abcd"}, None
        steps = move_steps(dict(zip("abcd", origins, strict=True)))
        for taken, filled in steps:
            before, hand = hand, held.get(taken, hand)
            held |= {filled: before} if filled else {}
        assert tuple(held.values()) == origins and len(steps) <= 8
