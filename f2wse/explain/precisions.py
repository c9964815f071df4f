"""What a region of real(8) would cost in the precision that was not chosen."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from f2wse.backend import compile_region
from f2wse.driver.pipeline import Compiled, sizes_of
from f2wse.explain.measure import Unmeasured, counted, measure
from f2wse.explain.model import Fact
from f2wse.folder.options import Settings
from f2wse.folder.region import target_for
from f2wse.ir.library import library_calls
from f2wse.ir.refusal import Refusal
from f2wse.precision.flow import has_doubles
from f2wse.precision.lowering import lowered


def other_precision(compiled: Compiled, settings: Settings, per: str) -> Iterator[Fact]:
    """`per` says what the cycles are of."""
    if not has_doubles(compiled.original):
        return
    other = "single" if settings.precision == "double" else "double"
    region = lowered(compiled.original, other)
    try:
        program = compile_region(region, sizes_of(region), target_for(settings))
    except Refusal as refusal:
        yield f"in {other}", f"it would stay on the host: {refusal.reason}"
        return
    files = {"region.json": program.files["region.json"].encode()}
    twin, cycles = replace(compiled, region=region, program=program, files=files), None
    if not library_calls(region):
        cycles = counted(twin)
        with suppress(Unmeasured):
            cycles = measure(twin, settings).cycles
    pes = "x".join(map(str, program.pes)) + " PE" + "s" * (math.prod(program.pes) > 1)
    memory = f"{program.pe_bytes:,} bytes of arrays and about {program.code_bytes:,} of code and stack"
    yield f"in {other}", (f"{cycles:,} modelled cycles {per}, and " if cycles else "") + f"{memory}, on {pes}"
