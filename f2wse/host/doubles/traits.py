"""What is known of a region's real(8) values before any visit."""

from collections.abc import Mapping
from functools import cached_property

from f2wse.host.doubles.outlook import Outlook
from f2wse.host.doubles.progress import Progress, judging_call_outs
from f2wse.ir import nodes as ir
from f2wse.ir.library import library_calls
from f2wse.precision.copies import circles
from f2wse.precision.flow import Flow, doubles_of, is_probe, is_sweep, outside_sweeps, reached
from f2wse.precision.formats import PAIRS, SINGLES, Format
from f2wse.precision.narrowing import timing_counts
from f2wse.precision.stalls import has_convergence_test


class Traits:
    def __init__(
        self,
        source: ir.Region,
        on_device: ir.Region,
        format: Format,
        magnified: Mapping[str, str],
        printed: Mapping[str, str],
    ) -> None:
        """`source` has the kinds of the Fortran, and `on_device` is that region lowered."""
        self.region = source
        self.format = format
        self.magnified, self.printed = magnified, printed  # as in the manifest
        self.flow = Flow(source)
        self.is_library = bool(library_calls(source))
        paired = doubles_of(on_device)
        self.formats = {name: PAIRS if name in paired else SINGLES for name in doubles_of(source)}
        self.circles = circles(self.flow)
        self.progress = Progress(format)  # from visit to visit
        self.clear: dict[
            object, Outlook
        ] = {}  # the outlooks that found nothing, by the magnitudes of the state

    @cached_property
    def carried(self) -> list[str]:
        """The fields and scalars that the device changes, and that the host can fetch at any time."""
        items: list[ir.Field | ir.Scalar] = [*self.region.fields, *self.region.scalars]
        supplied = (item.name for item in items if item.intent in (ir.Intent.IN, ir.Intent.INOUT))
        return [name for name in supplied if name in self.flow.written]

    @cached_property
    def evolving(self) -> list[str]:
        """The fields of real(8) among those."""
        return [f.name for f in self.region.fields if f.name in self.carried and f.name in self.formats]

    @cached_property
    def running(self) -> list[str]:
        """The scalars of real(8) among those that build on their earlier values, as a product does."""
        return [name for name in self.carried if name in self.flow.accumulated and name in self.formats]

    def sources(self, name: str) -> set[str]:
        """All that goes into it, which includes itself only if it builds on its earlier values."""
        return reached(self.flow.sources, self.flow.sources.get(name, ()))

    @cached_property
    def probes(self) -> set[str]:
        """The scalars and tables that are made of single elements of fields."""
        own = (s for s in outside_sweeps(self.region.body) if not is_sweep(s))
        single = [s for s in own if isinstance(s, ir.Reduce) and is_probe(s)]
        others = {s.scalar for s in self.flow.reductions if s not in single}
        return self.flow.assigned_after({s.scalar for s in single}) - self.flow.assigned_after(others)

    @cached_property
    def timing(self) -> set[str]:
        return timing_counts(self.flow)

    @cached_property
    def norms(self) -> set[str]:
        """The scalars that each step makes anew of whole fields."""
        folded = {s.scalar for s in self.flow.reductions if not is_probe(s)}
        return self.flow.assigned_after(folded) - self.flow.accumulated

    @cached_property
    def judges(self) -> set[int]:
        return judging_call_outs(self.flow)

    @cached_property
    def converges(self) -> bool:
        return has_convergence_test(self.region)
