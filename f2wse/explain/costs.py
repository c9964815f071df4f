"""A region's figures, and the warnings that follow from them. docs/explain.md gives the model."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from f2wse.backend.memory import code_bytes
from f2wse.backend.target import PE_BYTES
from f2wse.diagnostics import Diagnostic
from f2wse.explain.measure import Unmeasured, measure
from f2wse.explain.model import Measurement, RegionReport
from f2wse.host.exposure import evaluate
from f2wse.host.options import Settings
from f2wse.host.pipeline import Compiled, sizes_of
from f2wse.host.region_folder import target_for
from f2wse.ir import nodes as ir
from f2wse.ir.library import library_calls
from f2wse.ir.walk import blocks, statements, subexpressions
from f2wse.passes.steps import time_loop

# The first three are from the SDK's benchmark `bandwidth-test`. f2wse compiles with one channel.
CLOCK = 850e6
COPY_BYTES_PER_SECOND = 7e9 / 8
COPY_SECONDS = 200e-6
CPU_BYTES_PER_SECOND = 10e9  # an assumption: one core, held back by memory
WORD = 4

Fact = tuple[str, str]


def report(
    compiled: Compiled, settings: Settings, host_loops: Mapping[ir.Source, Sequence[str]]
) -> RegionReport:
    """`host_loops` are those on the host that run this region, each with all the regions that it runs."""
    region = compiled.region
    costs = _Costs(compiled)
    if library_calls(region):
        from f2wse.backend.algebra import describe

        sentences = describe(region, sizes_of(region), target_for(settings))
        facts = [
            ("PEs", _by(compiled.program.pes)),
            costs.memory(),
            *(("library", text) for text in sentences),
        ]
        return RegionReport(compiled, tuple(facts), tuple(costs.turns(host_loops)), None)
    try:
        costs.measurement = measure(compiled, settings)
        timed = list(costs.timed())
    except Unmeasured as reason:
        timed = [("time", f"not modelled, because {reason}")]
    facts = [costs.grid(), costs.memory(), *timed, costs.copies(), *costs.call_outs(), costs.cpu()]
    warnings = (*costs.turns(host_loops), *costs.overheads(bool(host_loops)))
    return RegionReport(compiled, tuple(facts), warnings, costs.measurement)


def duration(seconds: float) -> str:
    unit, scale = next(((u, s) for u, s in (("s", 1.0), ("ms", 1e-3)) if seconds >= s), ("us", 1e-6))
    return f"{seconds / scale:,.0f} {unit}" if seconds >= 100 * scale else f"{seconds / scale:.3g} {unit}"


def _by(extents: Iterable[int]) -> str:
    return "x".join(map(str, extents))


class _Costs:
    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.region = region = compiled.region
        self.measurement: Measurement | None = None
        self.sizes = sizes_of(region)
        examples = {s.name: int(s.example) for s in region.scalars if s.type is ir.Type.INT and s.example}
        self.integers = {**examples, **self.sizes}
        self.loop = time_loop(region)
        self.per = "a step" if self.loop else "a visit"
        self.steps = self._trips(self.loop) if self.loop else 1
        self.arrays: dict[str, ir.Table | ir.Field] = {
            array.name: array for arrays in (region.fields, region.tables) for array in arrays
        }
        self.sent = self._with_intent(ir.Intent.IN)
        self.fetched = self._with_intent(ir.Intent.OUT)

    def _with_intent(self, intent: ir.Intent) -> list[str]:
        return [name for name, array in self.arrays.items() if array.intent in (intent, ir.Intent.INOUT)]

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
        return WORD * sum(self._cells(self.arrays[name].bounds) for name in names if name in self.arrays)

    def _copy_seconds(self, names: Sequence[str]) -> float:
        """Each array is one copy, and the scalars are another."""
        copies = 1 + sum(name in self.arrays for name in names)
        return copies * COPY_SECONDS + self._bytes(names) / COPY_BYTES_PER_SECOND

    def _words_touched(self, block: ir.Block) -> int:
        """A CPU streams each array of a statement through its cache once."""
        total = 0
        for statement in block:
            if isinstance(statement, ir.Apply | ir.Reduce):
                read = {node.field for node in subexpressions(statement.value) if isinstance(node, ir.Read)}
                total += self._cells(statement.box) * (len(read) + isinstance(statement, ir.Apply))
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
        axes = json.loads(self.compiled.files["region.json"])["axes"]
        cells, tile = _by(a["high"] - a["low"] + 1 for a in axes), _by(a["tile"] for a in axes)
        nominal = "" if all(size.known for size in self.region.sizes) else "; nominal sizes, see --set"
        return "PEs", f"{_by(self.compiled.program.pes)}, each with {tile} of {cells} points{nominal}"

    def memory(self) -> Fact:
        arrays, code = self.compiled.program.pe_bytes, code_bytes(self.compiled.program.files)
        share = f"{(arrays + code) / PE_BYTES:.0%} of a PE's {PE_BYTES // 1024} KB"
        return "memory", f"{arrays:,} bytes of arrays and about {code:,} of code: {share}"

    def timed(self) -> Iterator[Fact]:
        measured = self.measurement
        assert measured
        yield "halo traffic", f"the busiest PE sends {WORD * measured.wavelets:,} bytes {self.per}"
        seconds = measured.cycles / CLOCK
        text = f"{measured.cycles:,} modelled cycles {self.per}: {duration(seconds)} at {CLOCK / 1e6:.0f} MHz"
        if self.loop and self.steps is not None:
            text += f", and {duration(self.steps * seconds)} for {self.steps:,} steps"
        yield (
            "time",
            text + (f" (on {_by(measured.pes)} of the PEs)" * (measured.pes != self.compiled.program.pes)),
        )

    def copies(self) -> Fact:
        seconds = self._copy_seconds(self.sent) + self._copy_seconds(self.fetched)
        inward, outward = (
            f"{self._bytes(names):,} bytes {way}" + f" ({', '.join(names)})" * bool(names)
            for names, way in ((self.sent, "in"), (self.fetched, "out"))
        )
        return "host copies", f"{inward} and {outward}: about {duration(seconds)} a visit"

    def cpu(self) -> Fact:
        speed = f"{CPU_BYTES_PER_SECOND / 1e9:.0f} GB/s"
        return "on a CPU", f"roughly {duration(self.cpu_seconds)} {self.per}, if one core moves {speed}"

    def _pauses(self) -> Iterator[tuple[ir.CallOut, float | None, float]]:
        """Each call-out, how often it comes in a step, and its seconds."""
        for statement in statements(self.region.body):
            if isinstance(statement, ir.CallOut):
                rate = self.measurement.pauses.get(statement.number) if self.measurement else None
                yield statement, rate, self._copy_seconds([*statement.reads, *statement.writes])

    def call_outs(self) -> Iterator[Fact]:
        for call_out, rate, seconds in self._pauses():
            moved = self._bytes([*call_out.reads, *call_out.writes])
            place = f"{call_out.source.file}:{call_out.source.line}"
            yield (
                "call-out",
                f"{place}, {self._often(rate)}: {moved:,} bytes and about {duration(seconds)} each",
            )

    def _often(self, rate: float | None) -> str:
        if not rate:
            return "rarely, or as the data decides"
        if rate < 0.7:
            return f"about every {1 / rate:,.0f} steps"
        return f"once {self.per}" if rate < 1.5 else f"{rate:.0f} times {self.per}"

    def _warning(self, text: str, code: str, source: ir.Source | None = None) -> Diagnostic:
        source = source or self.region.source
        return Diagnostic(source.file, source.line, "warning", text, code)

    def turns(self, host_loops: Mapping[ir.Source, Sequence[str]]) -> Iterator[Diagnostic]:
        for loop, names in host_loops.items():
            if others := [name for name in names if name != self.region.name]:
                text = (
                    f"this takes turns with {', '.join(others)} in the host's loop at "
                    f"{loop.file}:{loop.line}, and the wafer is loaded anew at every turn; "
                    "offload that loop whole, or keep all but one of them on the host"
                )
                yield self._warning(text, "takes-turns")
                return

    def overheads(self, repeated: bool) -> Iterator[Diagnostic]:
        """The most that offloading can save is the time on a CPU. Costs of half of that are warned of."""
        seconds = self._bytes([*self.sent, *self.fetched]) / COPY_BYTES_PER_SECOND
        if repeated:  # otherwise the fixed cost of a copy is too small to notice
            seconds = self._copy_seconds(self.sent) + self._copy_seconds(self.fetched)
        if self.steps is not None and seconds > self.steps * self.cpu_seconds / 2:
            advice = "offload the loop around it" if repeated or not self.loop else "it needs more steps"
            text = (
                f"copying the arrays takes {'about' if repeated else 'at least'} {duration(seconds)} "
                "at each visit, and the work "
                f"would take a CPU roughly {duration(self.steps * self.cpu_seconds)}; to gain, {advice}"
            )
            yield self._warning(text, "copy-cost")
        pauses = [(call_out, rate * seconds) for call_out, rate, seconds in self._pauses() if rate]
        if (total := sum(seconds for _, seconds in pauses)) > self.cpu_seconds / 2:
            text = (
                f"call-outs cost about {duration(total)} {self.per}, and the work would take a CPU roughly "
                f"{duration(self.cpu_seconds)}; run this one less often, or move it out of the loop"
            )
            yield self._warning(text, "call-out-cost", max(pauses, key=lambda pause: pause[1])[0].source)
