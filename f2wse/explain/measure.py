"""Runs the first steps of a region on the emulator, with made-up data."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.driver.pipeline import Compiled, sizes_of
from f2wse.emulator import artifact
from f2wse.emulator.environment import SEED, TIMELINE
from f2wse.explain.crop import Cut, cropped
from f2wse.explain.model import Measurement, Span
from f2wse.folder.errors import DeviceFault, RunError
from f2wse.folder.ledger import write_files
from f2wse.folder.options import Settings
from f2wse.folder.region import region_files, target_for
from f2wse.folder.run_log import RegionLog
from f2wse.host.devices import NumpyDevice
from f2wse.host.exposure import evaluate
from f2wse.host.residence import Device
from f2wse.host.toolchain import Toolchain, find_toolchain
from f2wse.host.values import DEVICE_TYPES
from f2wse.ir import nodes as ir
from f2wse.ir.matrices import is_dense_matrix, matrix_statements
from f2wse.ir.operators import const, op
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import has_scaled_reads, map_blocks, statements
from f2wse.passes.pipeline import specialise
from f2wse.passes.steps import STEPS_DONE, STEPS_LIMIT, limit_steps, time_loop

SAMPLED_STEPS = 1000  # for how often call-outs are reached
MOST_PES = 300  # that are emulated for a region which cannot be cropped


class Unmeasured(Exception):
    """Its text says why."""


def measure(compiled: Compiled, settings: Settings) -> Measurement:
    """A step costs what two cost more than one, which leaves out the work before the loop.

    What crosses the grid takes longer on all the PEs than on those emulated, by the backend's count.
    """
    if not all(isinstance(s, ir.Multiply) and is_dense_matrix(s) for s in matrix_statements(compiled.region)):
        raise Unmeasured(
            "it depends on the matrix's pattern; a run on the emulator puts its cycles in run.json"
        )
    try:
        region, fabric = _sample(compiled)
        roles = tuple(axis["role"] for axis in finest_axes(compiled))
        target = Target(settings.arch, fabric, optimise=settings.optimise, roles=roles)
        watched = (fabric[0] // 2, fabric[1] // 2)
        with find_toolchain(Settings(settings.arch)) as tools, tempfile.TemporaryDirectory() as scratch:
            chosen = {**tools.environment, SEED: "", TIMELINE: f"{watched[0]},{watched[1]}"}
            run = _Emulation(replace(tools, environment=chosen), Path(scratch), region, target, compiled)
            first = run.steps(1)
            step = first if time_loop(region) is None else _less(run.steps(2), first)
            memory = run.memory()
        cycles = step["cycles"] + round(compiled.program.cost.distance - run.distance)
        timeline = tuple(Span(*span) for span in first.get("timeline", ()))
        return Measurement(fabric, cycles, step["wavelets"], memory, watched, timeline, _pauses(region))
    except (DeviceFault, Refusal, RunError) as problem:
        raise Unmeasured(f"on made-up data it fails ({problem})") from None


def on_a_wafer(compiled: Compiled, settings: Settings) -> Compiled:
    """As the device sdk would run it. It is the same object if that makes no difference."""
    target, region = target_for(replace(settings, device="sdk")), compiled.region
    if target == target_for(settings):
        return compiled
    try:
        program = compile_region(region, sizes_of(region), target)
    except Refusal as refusal:
        raise Unmeasured(refusal.reason) from None
    if program.files == compiled.program.files:
        return compiled
    return replace(compiled, program=program, files={"region.json": program.files["region.json"].encode()})


def finest_axes(compiled: Compiled) -> list[dict[str, Any]]:
    """As region.json has them. Those of any coarser grids follow there."""
    return list(json.loads(compiled.files["region.json"])["axes"][: compiled.region.rank])


def has_coarse_grids(compiled: Compiled) -> bool:
    manifest = json.loads(compiled.files.get("region.json", b"{}"))
    return has_scaled_reads(compiled.region.body) and len(manifest.get("axes", ())) > compiled.region.rank


def counted(compiled: Compiled) -> int | None:
    """The backend's count of a step, for grids of several spacings. It knows only straight code."""
    is_counted = has_coarse_grids(compiled) and "interpreter.csl" not in compiled.program.files
    return round(compiled.program.cost.total) if is_counted else None


def _less(longer: Mapping[str, Any], shorter: Mapping[str, Any]) -> Mapping[str, Any]:
    """If the loop has ended by itself, its one step is all there is to go by."""
    if longer["steps"] == shorter["steps"]:
        return shorter
    return {name: longer[name] - shorter[name] for name in ("cycles", "wavelets")}


def _sample(compiled: Compiled) -> tuple[ir.Region, tuple[int, int]]:
    """The region on few enough PEs. There are enough for some to have all the neighbours of a wide star."""
    region = specialise(compiled.region, sizes_of(compiled.region))
    if has_coarse_grids(compiled):
        if math.prod(compiled.program.pes) > MOST_PES:
            raise Unmeasured("it is too large to emulate, and no part of it has the same coarse grids")
        return region, compiled.program.pes
    pes, cuts = dict(zip("xy", compiled.program.pes, strict=True)), {}
    for number, axis in enumerate(finest_axes(compiled)):
        kept = 12 if axis["tile"] < 4 else 6
        if pes.get(axis["role"], 0) > 2 * kept - 4:
            if matrix_statements(region):
                raise Unmeasured("it is too large to emulate, and a part of it would not hold the matrix")
            cells = kept * axis["tile"]
            cuts[number] = Cut(axis["low"] + cells // 2, axis["high"] - axis["low"] + 1 - cells)
            pes[axis["role"]] = kept
    return (cropped(region, cuts) if cuts else region), (pes["x"], pes["y"])


def _tiles(files: Mapping[str, bytes]) -> list[int]:
    return [axis["tile"] for axis in json.loads(files["region.json"])["axes"]]


class _Emulation:
    def __init__(
        self, tools: Toolchain, folder: Path, region: ir.Region, target: Target, whole: Compiled
    ) -> None:
        self.tools, self.folder, self.region = tools, folder, limit_steps(region)
        program = compile_region(self.region, {}, target)
        files = region_files(self.region, {}, target.arch, program)
        self.distance = program.cost.distance
        if _tiles(files) != _tiles(whole.files):
            raise Unmeasured("it is too large to emulate, and a part of it would get other tiles")
        write_files(folder, files)
        self.command = tools.compile(folder)

    def steps(self, most: int) -> dict[str, Any]:
        server = self.tools.start(self.folder, self.command, RegionLog(self.region.name))
        try:
            _, steps = _drive(server, self.region, most)
            server.close()
        finally:
            server.abandon()
        assert server.statistics
        figures: dict[str, Any] = json.loads(server.statistics.read_bytes())
        if not steps:
            raise Unmeasured("on made-up data its loop takes no step")
        return {**figures, "steps": steps}

    def memory(self) -> dict[str, int]:
        (compiled,) = self.folder.glob("compiled-*")
        fullest = max(artifact.read(compiled).programs, key=lambda program: program.data_bytes)
        sizes: Counter[str] = Counter()
        for item in fullest.objects:
            sizes[item.name] += item.end - item.start
        return dict(sizes)


def _drive(device: Device, region: ir.Region, most: int) -> tuple[Counter[int], int]:
    """Gives how often each call-out was reached, and the number of steps."""
    for name, value in _made_up(region, most).items():
        device.put(name, value)
    reached: Counter[int] = Counter()
    while number := device.run():
        reached[number] += 1
        if reached.total() > 100 * max(most, 10):
            raise DeviceFault("it waits for something that only the host's statements do")
    return reached, int(device.get(STEPS_DONE)) if time_loop(region) else 1


def _made_up(region: ir.Region, most: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    values: dict[str, Any] = {}
    for scalar in region.scalars:
        usual = 0.01 if scalar.type.is_real else 2
        values[scalar.name] = DEVICE_TYPES[scalar.type](usual if scalar.example is None else scalar.example)
    values[STEPS_LIMIT] = np.int32(most)
    integers = {name: int(value) for name, value in values.items() if value.dtype.kind == "i"}
    arrays: list[ir.Table | ir.Field] = [*region.tables, *region.fields]
    for array in arrays:
        ends = [(evaluate(r.low, integers) or 0, evaluate(r.high, integers) or 0) for r in array.bounds]
        drawn = random.uniform(0.5, 1.0, [max(high - low + 1, 0) for low, high in ends])
        values[array.name] = (drawn if array.type.is_real else np.ceil(drawn)).astype(
            DEVICE_TYPES[array.type]
        )
    items: list[ir.Scalar | ir.Table | ir.Field] = [*region.scalars, *arrays]
    return {item.name: values[item.name] for item in items if item.intent in (ir.Intent.IN, ir.Intent.INOUT)}


def _pauses(region: ir.Region) -> dict[int, float]:
    """Only the control flow is evaluated, which is quick. Nothing but the limit ends the time loop."""
    if not any(isinstance(statement, ir.CallOut) for statement in statements(region.body)):
        return {}
    outermost = time_loop(region)

    def control(body: ir.Block) -> Iterator[ir.Statement]:
        for statement in body:
            if isinstance(statement, ir.Apply | ir.Reduce | ir.Multiply | ir.Check | ir.Exit):
                continue
            inner = map_blocks(statement, lambda block: tuple(control(block)))
            if statement is outermost and isinstance(inner, ir.Loop) and not isinstance(inner.last, ir.Const):
                yield replace(inner, last=op("add", inner.first, op("mul", inner.step, const(SAMPLED_STEPS))))
            elif not isinstance(inner, ir.While):
                yield inner
            elif statement is outermost:
                yield replace(inner, condition=const(True))
            else:
                yield from inner.body

    limited = limit_steps(replace(region, body=tuple(control(region.body))))
    with suppress(DeviceFault):
        reached, steps = _drive(NumpyDevice(limited, RegionLog(region.name)), limited, SAMPLED_STEPS)
        return {number: count / max(steps, 1) for number, count in reached.items()}
    return {}
