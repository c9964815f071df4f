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


MIXED = """
    scalar local step: i32
    field inout a: f32[0:12, 1:6]
    field inout b: f32[0:12, 1:6]
    field inout n: i32[0:12, 1:6]
    field inout wet: bool[0:12, 1:6]
    field inout c: f32[1:3, 0:6] axes(1, 0)
    field inout m: i32[0:6, 1:3]
    field inout row: f32[0:6]
    loop time: step = 1, 3 {
      apply m over [0:6, 1:3] = n[2*$0, 2*$1] + select(wet[2*$0, 2*$1-1], $0, 7)
      bind new = (a, b)[modulo(step, 2)], old = (a, b)[1 - modulo(step, 2)] {
        temp t: f32 axes(0, 1)
        apply t over [1:6, 1:3] = old[2*$0-1, 2*$1] - 0.5 * old[2*$0, 2*$1-1]
        apply c over [2:6, 1:3] = t[$0, $1] + 0.25 * t[$0-1, $1] + 0.1 * real(m[$0, $1])
        apply new over [0:12, 1:6] = select(modulo($0, 2) == 0, 0.5 * c[($1+1)/2, $0/2], new[$0, $1])
        apply new over [1:11, 1:6] = select(modulo($0, 2) == 1, new[$0-1, $1] + row[$0/2], new[$0, $1])
      }
      apply n over [0:12, 1:6] = select(wet[$0, $1], m[$0/2, ($1+1)/2], n[$0, $1])
      apply row over [0:6, _] = 0.5 * a[2*$0, 5]
      swap a, b
    }
"""


def test_integers_logicals_views_and_lower_ranks_are_regrouped_too(tmp_path, monkeypatch):
    monkeypatch.setattr("f2wse.backend.spacing.tiles.estimate", lambda line, index, tile, _: tile)
    compare(region_of(2, MIXED), tmp_path, Target(fabric=(13, 2), roles=("x", "y")), by_cost=True)
    assert (tmp_path / "regroup.csl").exists()


# Between them, these seeds regroup and gather in 2D and 3D, beside waves and periodic edges.
SEEDS = [(1, False, False), (11, False, False), (7, True, False), (17, False, True), (20, True, True)]


@pytest.mark.parametrize("seed, is_double, is_bytecode", SEEDS)
def test_random_hierarchies_agree_with_the_evaluator(seed, is_double, is_bytecode, tmp_path, monkeypatch):
    monkeypatch.setattr("f2wse.backend.spacing.tiles.estimate", random_estimate(seed))
    if is_bytecode:
        as_bytecode(monkeypatch)
    region, target = random_case(seed, is_double)
    compare(region, tmp_path, target, seed=seed, by_cost=True)
    assert (tmp_path / "regroup.csl").exists()
