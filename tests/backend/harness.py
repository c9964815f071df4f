"""Runs a region's CSL on the emulator and holds it against the IR's NumPy evaluator."""

import json
import pickle
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
from backend.driver import play
from fork_server import forking_python

from f2wse.backend import compile_region, ladder
from f2wse.backend.placement import Placement
from f2wse.backend.target import Target
from f2wse.emulator.tools import emulated_tools
from f2wse.ir.nodes import CallOut, Intent, Type, Var
from f2wse.ir.operators import const
from f2wse.ir.reference import load_reference
from f2wse.ir.text import parse_region
from f2wse.ir.verify import verify
from f2wse.ir.walk import rewrite, statements

TOLERANCES = {"float32": 2e-5, "float64": 2e-13}  # of the largest value


def region_of(rank, text):
    region = parse_region(f"stencil_ir 1\nregion test rank {rank} {{\n{text}\n}}\n")
    verify(region)
    return region


def place(monkeypatch, *axes):
    """Leaves the compiler no other placement, for a test that needs these very tiles."""
    monkeypatch.setattr("f2wse.backend.ladder.placements", lambda *_: iter([Placement(axes)]))


def as_bytecode(monkeypatch):
    """Leaves the compiler no other rungs, however short the region is."""
    down = ladder._down
    monkeypatch.setattr(ladder, "cheapest", lambda *_: None)
    monkeypatch.setattr(ladder, "_down", lambda ways, *rest: down([w for w in ways if w[1].bytecode], *rest))


def irregular_inputs(region, seed=0, **given):
    random = np.random.default_rng(seed)

    def draw(kind, shape):
        if kind.is_real:
            return random.uniform(-1, 1, shape).astype(np.float32 if kind is Type.REAL else np.float64)
        return random.integers(-5, 6, shape, np.int32) if kind is Type.INT else random.random(shape) < 0.5

    inputs = {size.name: np.int32(size.value) for size in region.sizes}
    for scalar in region.scalars:
        if scalar.intent in (Intent.IN, Intent.INOUT):
            value = np.asarray(draw(scalar.type, ()))
            wanted = given.get(scalar.name, scalar.example)
            inputs[scalar.name] = value[()] if wanted is None else value.dtype.type(wanted)

    def number(expr):
        return rewrite(expr, lambda e: const(int(inputs[e.name])) if isinstance(e, Var) else e).value

    for array in (*region.tables, *region.fields):
        if array.intent in (Intent.IN, Intent.INOUT):
            shape = [number(extent.high) - number(extent.low) + 1 for extent in array.bounds]
            inputs[array.name] = given.get(array.name, draw(array.type, shape))
    return inputs


def script_for(region, runs):
    items = (*region.scalars, *region.tables, *region.fields)
    call_outs = [statement for statement in statements(region.body) if isinstance(statement, CallOut)]
    return {
        "runs": runs,
        "outputs": [item.name for item in items if item.intent in (Intent.OUT, Intent.INOUT)],
        "call_outs": {call_out.number: (call_out.reads, call_out.writes) for call_out in call_outs},
    }


def emulate(region, folder, target, script, seed=0, by_cost=False):
    """Returns what the host saw. Unless the cost is to choose, the tiles follow from the rectangle alone."""
    if not by_cost:
        target = replace(target, preferred=target.preferred or target.limit)
    program = compile_region(region, {size.name: size.value for size in region.sizes}, target)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in program.files.items():
        (folder / name).write_text(text)
    (folder / "script.pickle").write_bytes(pickle.dumps(script))
    width, height = program.pes
    options = f"--arch={target.arch} --fabric-dims={width + 7},{height + 2} --fabric-offsets=4,1 --memcpy"
    commands = (
        ["cslc", "layout.csl", *options.split(), "--channels=1", "-o", "out"],
        ["cs_python", str(Path(__file__).with_name("driver.py"))],
    )
    with emulated_tools() as environment:
        environment |= {"F2WSE_EMULATOR_STATS": str(folder / "stats.json"), "F2WSE_EMULATOR_SEED": str(seed)}
        for tool, *arguments in commands:
            command = [forking_python(), "-m", f"f2wse.emulator.{tool}", *arguments]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
    return pickle.loads((folder / "seen.pickle").read_bytes())


def compare(region, folder, target=None, runs=None, seed=0, by_cost=False):
    """Returns the emulator's figures, with what the host saw under "seen"."""
    script = script_for(region, runs or [irregular_inputs(region)])
    seen = emulate(region, folder, target or Target(), script, seed, by_cost)
    reference = load_reference(region)
    assert_same(play(reference.Reference(), reference.Fault, script), seen)
    return {**json.loads((folder / "stats.json").read_text()), "seen": dict(seen)}


def assert_same(expected, seen):
    assert [name for name, _ in seen] == [name for name, _ in expected], (seen[-1], expected[-1])
    for (name, want), (_, got) in zip(expected, seen, strict=True):
        if name == "fault":
            continue
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if want.dtype.kind == "f":
            assert np.isfinite(want).all(), f"{name} is not finite, so it proves nothing"
            limit = TOLERANCES[want.dtype.name] * max(1.0, float(np.abs(want).max(initial=0)))
            np.testing.assert_allclose(got, want, rtol=0, atol=limit, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)
