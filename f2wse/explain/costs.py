"""A region's figures, and the warnings that follow from them. docs/explain.md gives the model."""

import math
from collections.abc import Iterable, Iterator, Sequence

from f2wse.backend.linalg import describe, describe_matrices, most_entries
from f2wse.backend.plan import width
from f2wse.backend.target import PE_BYTES
from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic
from f2wse.driver.pipeline import Compiled, sizes_of
from f2wse.explain import machine
from f2wse.explain.machine import duration
from f2wse.explain.measure import Unmeasured, counted, finest_axes, has_coarse_grids, measure, on_a_wafer
from f2wse.explain.model import Budget, Fact, HostLoops, Measurement, RegionReport
from f2wse.explain.pauses import Frequency, frequencies
from f2wse.explain.precisions import other_precision
from f2wse.folder.options import Settings
from f2wse.folder.region import io_channels, target_for
from f2wse.host.exposure import evaluate
from f2wse.ir import nodes as ir
from f2wse.ir.library import library_calls
from f2wse.ir.matrices import is_dense_matrix, matrix_statements
from f2wse.ir.spelling import nominal_settings
from f2wse.ir.walk import blocks, statements, subexpressions
from f2wse.passes.cells import declarations
from f2wse.passes.steps import time_loop
from f2wse.passes.switches import without_dead

MOST_CALL_OUTS = 5  # that are listed one by one
CPU_BYTES_PER_SECOND = 10e9  # an assumption: one core, held back by memory
WORD = 4


def report(compiled: Compiled, settings: Settings, around: HostLoops) -> RegionReport:
    region = compiled.region
    costs = _Costs(compiled)
    if compiled.postponed:
        text = f"none, because at these sizes {compiled.postponed.reason}"
        return RegionReport(compiled, (*_nominal(region), ("figures", text)), (), None, costs.budget(around))
    if library_calls(region):
        sentences = describe(region, sizes_of(region), target_for(settings))
        facts = [
            ("PEs", _by(compiled.program.pes)),
            *_nominal(region),
            costs.memory(),
            *other_precision(compiled, settings, costs.per),
            *(("library", text) for text in sentences),
            costs.load(),
        ]
        return RegionReport(compiled, tuple(facts), tuple(costs.turns(around)), None, costs.budget(around))
    try:
        costs.measurement = measure(compiled, settings)
        timed = list(costs.timed())
    except Unmeasured as reason:
        timed = [("time", f"not modelled, because {reason}")]
        if cycles := counted(compiled):
            timed = [("time", f"{costs.time(cycles)} (by the backend's count, not emulated)")]
    facts = [
        costs.grid(),
        *_nominal(region),
        *costs.matrices(),
        costs.memory(),
        *timed,
        *other_precision(compiled, settings, costs.per),
        costs.load(),
        costs.copies(),
    ]
    facts += [*costs.call_outs(), costs.cpu()]
    warnings = (*costs.turns(around), *costs.overheads(around.outermost is not None))
    return RegionReport(
        compiled, tuple(facts), warnings, costs.measurement, _on_a_wafer(costs, settings).budget(around)
    )


def may_share(regions: Sequence[Compiled]) -> bool:
    """Whether they are likely to fit in one program. Its members have some code and some arrays in common."""
    programs = [compiled.program for compiled in regions]
    code = sorted(program.code_bytes for program in programs)
    needed = sum(code) - code[0] * (len(code) - 1) // 2 + max(program.pe_bytes for program in programs)
    return needed <= PE_BYTES and not any(
        library_calls(c.region) or matrix_statements(c.region) for c in regions
    )


def _on_a_wafer(costs: "_Costs", settings: Settings) -> "_Costs":
    """The verdict is for the wafer's placement, where the device's is one that suits the emulator."""
    try:
        compiled = on_a_wafer(costs.compiled, settings)
        if compiled is costs.compiled:
            return costs
    except Unmeasured:
        return costs
    other = _Costs(compiled)
    try:
        other.measurement = measure(compiled, settings)
    except Unmeasured:
        return other if counted(compiled) else costs
    return other


def _nominal(region: ir.Region) -> Iterator[Fact]:
    if settings := nominal_settings(region):
        yield "nominal sizes", f"{', '.join(settings)}; give the real ones with --set"


def _by(extents: Iterable[int]) -> str:
    return "x".join(map(str, extents))


class _Costs:
    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.region = region = compiled.region
        self.measurement: Measurement | None = None
        self.sizes = sizes_of(region)
        self.channels = io_channels(compiled.program.pes)
        examples = {s.name: int(s.example) for s in region.scalars if s.type is ir.Type.INT and s.example}
        self.integers = {**examples, **self.sizes}
        self.loop = time_loop(region)
        self.per = "a step" if self.loop else "a visit"
        self.steps = self._trips(self.loop) if self.loop else 1
        self.arrays: dict[str, ir.Table | ir.Field] = {
            array.name: array for arrays in (region.fields, region.tables) for array in arrays
        }
        self.widths = {name: width(item.type) for name, item in declarations(compiled.original).items()}
        self.sent = self._with_intent(ir.Intent.IN)
        self.fetched = self._with_intent(ir.Intent.OUT)

    def _with_intent(self, intent: ir.Intent) -> list[str]:
        """Of the arrays that the nominal switches leave."""
        live = without_dead(self.region, self.sizes)
        arrays: list[ir.Table | ir.Field] = [*live.fields, *live.tables]
        return [array.name for array in arrays if array.intent in (intent, ir.Intent.INOUT)]

    def _trips(self, loop: ir.Loop | ir.While, guess: bool = False) -> int | None:
        """None unless the source decides it."""
        if isinstance(loop, ir.While):
            return None
        known = self.integers if guess else {s.name: s.value for s in self.region.sizes if s.known}
        first, last, step = (evaluate(limit, known) for limit in (loop.first, loop.last, loop.step))
        return None if first is None or last is None or not step else max((last - first + step) // step, 0)

    def _cells(self, ranges: Iterable[ir.Range | None]) -> int:
        ends = ((evaluate(r.low, self.integers), evaluate(r.high, self.integers)) for r in ranges if r)
        return math.prod(1 if low is None or high is None else max(high - low + 1, 0) for low, high in ends)

    def _bytes(self, names: Iterable[str]) -> int:
        arrays = (self.arrays[name] for name in names if name in self.arrays)
        return WORD * sum(self._cells(array.bounds) * width(array.type) for array in arrays)

    def _exchange_seconds(self, names: Sequence[str]) -> float:
        """A launch with its scalars, and a copy for each array."""
        fixed = machine.CALL_SECONDS + machine.COPY_SECONDS * sum(name in self.arrays for name in names)
        return fixed + self._bytes(names) / machine.bytes_per_second(self.channels)

    def _words_touched(self, block: ir.Block) -> int:
        """A CPU streams each array of a statement through its cache once."""
        total = 0
        for statement in block:
            if isinstance(statement, ir.Apply | ir.Reduce):
                read = {node.field for node in subexpressions(statement.value) if isinstance(node, ir.Read)}
                stored = [statement.field] if isinstance(statement, ir.Apply) else []
                total += self._cells(statement.box) * sum(
                    self.widths.get(name, 1) for name in (*read, *stored)
                )
            elif isinstance(statement, ir.Multiply):  # a sparse entry has a value, a column and an operand
                entries = most_entries(self.region, self.sizes, statement)
                total += entries * (1 if is_dense_matrix(statement) else 3)
            inner = max(map(self._words_touched, blocks(statement)), default=0)
            total += inner * (
                (self._trips(statement, guess=True) or 1) if isinstance(statement, ir.Loop) else 1
            )
        return total

    @property
    def cpu_seconds(self) -> float:
        return (
            WORD
            * self._words_touched(self.loop.body if self.loop else self.region.body)
            / CPU_BYTES_PER_SECOND
        )

    def grid(self) -> Fact:
        axes, coarse = finest_axes(self.compiled), ", and coarser grids" * has_coarse_grids(self.compiled)
        cells, tile = _by(a["high"] - a["low"] + 1 for a in axes), _by(a["tile"] for a in axes)
        return "PEs", f"{_by(self.compiled.program.pes)}, each with {tile} of {cells} points{coarse}"

    def matrices(self) -> Iterator[Fact]:
        return (("matrix", text) for text in describe_matrices(self.region, self.sizes))

    def memory(self) -> Fact:
        arrays, code = self.compiled.program.pe_bytes, self.compiled.program.code_bytes
        share = f"{(arrays + code) / PE_BYTES:.0%} of a PE's {PE_BYTES // 1024} KB"
        return "memory", f"{arrays:,} bytes of arrays and about {code:,} of code and stack: {share}"

    def timed(self) -> Iterator[Fact]:
        measured = self.measurement
        assert measured
        yield "halo traffic", f"the busiest PE sends {WORD * measured.wavelets:,} bytes {self.per}"
        is_scaled = measured.pes != self.compiled.program.pes
        yield "time", self.time(measured.cycles) + f" (scaled up from {_by(measured.pes)} PEs)" * is_scaled

    def time(self, cycles: int) -> str:
        seconds = cycles / machine.CLOCK
        clock = f"{machine.CLOCK / 1e6:.0f} MHz"
        text = f"{cycles:,} modelled cycles {self.per}: {duration(seconds)} at {clock}"
        if self.loop and self.steps is not None:
            text += f", and {duration(self.steps * seconds)} for {self.steps:,} steps"
        return text

    def copies(self) -> Fact:
        seconds = self._exchange_seconds([*self.sent, *self.fetched])
        inward, outward = (
            f"{self._bytes(names):,} bytes {way}"
            + f" ({', '.join(map(self.region.spelled, names))})" * bool(names)
            for names, way in ((self.sent, "in"), (self.fetched, "out"))
        )
        channels = f"{self.channels} I/O channel{'s' * (self.channels > 1)}"
        return "host copies", f"{inward} and {outward}: about {duration(seconds)} a visit, on {channels}"

    def cpu(self) -> Fact:
        speed = f"{CPU_BYTES_PER_SECOND / 1e9:.0f} GB/s"
        return "on a CPU", f"roughly {duration(self.cpu_seconds)} {self.per}, if one core moves {speed}"

    def load(self) -> Fact:
        pes = math.prod(self.compiled.program.pes)
        seconds = duration(machine.load_seconds(pes))
        if pes < machine.SMALLEST_LOAD_PES:
            return "load", f"not measured for so few PEs; {machine.SMALLEST_LOAD_PES:,} take {seconds}"
        return "load", f"about {seconds} each time that the wafer takes this program"

    def _call_out_seconds(self, call_out: ir.CallOut) -> float:
        if call_out.logged:
            return machine.REQUEST_SECONDS * (1 + len(call_out.reads) + call_out.timed)
        return self._exchange_seconds([*call_out.reads, *call_out.writes])

    def _pauses(self) -> list[tuple[Frequency, float]]:
        """Each call-out and its seconds, those that cost most in a step first."""
        found = frequencies(self.region, self.measurement.pauses if self.measurement else {})
        timed = ((often, self._call_out_seconds(often.call_out)) for often in found)
        return sorted(timed, key=lambda pause: -pause[0].rate * pause[1])

    def call_outs(self) -> Iterator[Fact]:
        pauses = self._pauses()
        listed = pauses if len(pauses) <= MOST_CALL_OUTS + 1 else pauses[:MOST_CALL_OUTS]
        for often, seconds in sorted(listed, key=lambda pause: pause[0].call_out.number):
            call_out = often.call_out
            moved = self._bytes([*call_out.reads, *call_out.writes])
            place = f"{call_out.source.file}:{call_out.source.line}"
            cost = f"a pause, {moved:,} bytes and about {duration(seconds)} each"
            if call_out.logged:
                cost = f"logged without a pause, and about {duration(seconds)} each on the host"
            yield "call-out", f"{place}, {often.text}: {cost}"
        if rest := pauses[len(listed) :]:
            every = sum(often.rate >= 1 for often, _ in rest)
            pausing = sum(not often.call_out.logged for often, _ in rest)
            yield "call-out", f"{len(rest)} more, of which {every} come in every step and {pausing} pause"

    def _warning(self, text: str, code: Code, source: ir.Source | None = None) -> Diagnostic:
        source = source or self.region.source
        return Diagnostic(source.file, source.line, "warning", text, code)

    def budget(self, around: HostLoops) -> Budget:
        measured, pauses = self.measurement, self._pauses()
        loop = self.loop
        may_end = loop and any(
            isinstance(s, ir.Exit) and s.label == loop.label for s in statements(loop.body)
        )
        likely = self._trips(loop, guess=True) if loop else 1
        return Budget(
            name=self.region.name,
            source=self.region.source,
            pes=self.compiled.program.pes,
            pe_bytes=self.compiled.program.pe_bytes,
            has_loop=loop is not None,
            steps=None if may_end else self.steps,
            likely_steps=(likely or 1) * around.repeats,
            cycles=measured.cycles if measured else counted(self.compiled),
            distance=self.compiled.program.cost.distance,
            copies=self._exchange_seconds([*self.sent, *self.fetched]) * around.repeats,
            pauses=sum(often.rate * seconds for often, seconds in pauses),
            dearest_pause=pauses[0][0].call_out.source if pauses else None,
            cpu=self.cpu_seconds,
            host_loop=around.outermost,
            visits=around.passes,
            takes_turns=around.rivals is not None,
        )

    def turns(self, around: HostLoops) -> Iterator[Diagnostic]:
        if around.rivals:
            loop, others = around.rivals
            text = (
                f"this takes turns with {', '.join(others)} in the host's loop at {loop.file}:{loop.line}, "
                "and the wafer is loaded anew at every turn, which takes a minute or more; "
                "offload that loop whole, or keep all but one of them on the host"
            )
            yield self._warning(text, Code.TAKES_TURNS)

    def overheads(self, repeated: bool) -> Iterator[Diagnostic]:
        """The most that offloading can save is the time on a CPU. Costs of half of that are warned of."""
        seconds = self._bytes([*self.sent, *self.fetched]) / machine.bytes_per_second(self.channels)
        if repeated:  # otherwise the fixed cost of a copy is too small to notice
            seconds = self._exchange_seconds([*self.sent, *self.fetched])
        if self.steps is not None and seconds > self.steps * self.cpu_seconds / 2:
            advice = "offload the loop around it" if repeated or not self.loop else "it needs more steps"
            text = (
                f"copying the arrays takes {'about' if repeated else 'at least'} {duration(seconds)} "
                "at each visit, and the work "
                f"would take a CPU roughly {duration(self.steps * self.cpu_seconds)}; to gain, {advice}"
            )
            yield self._warning(text, Code.COPY_COST)
        pauses = [(often.call_out, often.rate * seconds) for often, seconds in self._pauses()]
        if (total := sum(seconds for _, seconds in pauses)) > self.cpu_seconds / 2:
            text = (
                f"call-outs cost about {duration(total)} {self.per}, and the work would take a CPU roughly "
                f"{duration(self.cpu_seconds)}; run this one less often, or move it out of the loop"
            )
            yield self._warning(text, Code.CALL_OUT_COST, max(pauses, key=lambda pause: pause[1])[0].source)
