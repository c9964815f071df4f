"""Grids of different spacing."""

import json

import pytest
from backend.harness import as_bytecode, compare, region_of
from backend.random_spacings import random_case, random_estimate

from f2wse.backend import compile_region
from f2wse.backend.target import Target


def v_cycle(side, grids):
    """One sweep down and one up on each grid, with half weighting and bilinear interpolation."""
    head, down, up = ["scalar local step: i32"], [], []
    for level in range(grids):
        u, f, coarser, n = f"u{level}", f"f{level}", (side - 1 >> level + 1) + 1, (side - 1 >> level) + 1
        head += [f"field inout {name}: f32[1:{n}, 1:{n}]" for name in (u, f)]
        star = f"{u}[$0-1, $1] + {u}[$0+1, $1] + {u}[$0, $1-1] + {u}[$0, $1+1]"
        sweep = f"apply {u} over [2:{n - 1}, 2:{n - 1}] = 0.2 * ({star} + {f}[$0, $1])"
        down.append(sweep)
        if level + 1 < grids:
            near = [f"{u}[2*$0{i - 1:+}, 2*$1{j - 1:+}]" for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1))]
            inner, e = f"[2:{coarser - 1}, 2:{coarser - 1}]", f"u{level + 1}"
            down.append(f"apply f{level + 1} over {inner} = 0.125 * ({' + '.join(near)})")
            corners = " + ".join(f"{e}[($0+{i})/2, ($1+{j})/2]" for i in (1, 2) for j in (1, 2))
            up[:0] = [f"apply {u} over [1:{n}, 1:{n}] = {u}[$0, $1] + 0.25 * ({corners})", sweep]
    return region_of(2, "\n".join([*head, "loop time: step = 1, 2 {", *down, *up, "}"]))


def along_x(program):
    """For each grid, from the finest: its tile, and the PEs that it lies on."""
    manifest = json.loads(program.files["region.json"])
    axes = [manifest["axes"][field["axes"][0]] for name, field in manifest["fields"].items() if "u" in name]
    return [(axis["tile"], (axis["high"] - axis["low"]) // axis["tile"] + 1) for axis in axes]


def test_tiles_shrink_with_their_grids_so_that_transfers_are_local():
    program = compile_region(v_cycle(65, 4), {}, Target(fabric=(9, 9), roles=("x", "y")))
    assert along_x(program) == [(8, 9), (4, 9), (2, 9), (1, 9)]
    assert not {"regroup.csl", "line.csl"} & program.files.keys()
    assert "relay" not in program.files["pe.csl"]


def test_coarser_grids_lie_on_fewer_pes_and_the_coarsest_is_gathered():
    program = compile_region(v_cycle(1025, 10), {}, Target(roles=("x", "y")))
    pes = [count for _, count in along_x(program)]
    assert pes == sorted(pes, reverse=True) and len(set(pes)) > 2
    assert pes[0] > 100 and pes[-1] == 1
    assert not program.notes


def test_a_v_cycle_takes_about_the_cycles_that_the_backend_counts(tmp_path):
    region, target = v_cycle(17, 4), Target(fabric=(9, 3), roles=("x", "y"))
    program = compile_region(region, {}, target)
    assert "regroup.csl" in program.files
    assert program.cost.total == pytest.approx(
        compare(region, tmp_path, target, by_cost=True)["cycles"], rel=0.3
    )


# Between them, these seeds regroup and gather in 2D and 3D, beside waves and periodic edges.
SEEDS = [(0, False, False), (5, False, False), (7, True, False), (17, False, True), (8, True, True)]


@pytest.mark.parametrize("seed, is_double, is_bytecode", SEEDS)
def test_random_hierarchies_agree_with_the_evaluator(seed, is_double, is_bytecode, tmp_path, monkeypatch):
    monkeypatch.setattr("f2wse.backend.spacing.tiles.estimate", random_estimate(seed))
    if is_bytecode:
        as_bytecode(monkeypatch)
    region, target = random_case(seed, is_double)
    compare(region, tmp_path, target, seed=seed)
    assert (tmp_path / "regroup.csl").exists()
