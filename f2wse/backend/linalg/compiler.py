"""From a library region and its sizes to the files of a device program."""

import json
from collections.abc import Mapping
from importlib.resources import files

from f2wse.backend.allocate.library_size import library_tally
from f2wse.backend.linalg.capacities import TIGHT_NOTE, Layout, plan_layout
from f2wse.backend.linalg.code import LibraryCode
from f2wse.backend.linalg.demands import demands
from f2wse.backend.target import Target
from f2wse.codes import Code
from f2wse.ir.library import with_sizes
from f2wse.ir.nodes import Region
from f2wse.ir.reference import operations_source
from f2wse.ir.refusal import Refusal

FORMAT = 1
SHARED_LIBRARIES = (
    "arithmetic",
    "spread",
    "pair",
    "strip",
    "elementary",
    "pair_sums",
    "probe",
)  # with the stencils


def compile_library(
    region: Region, sizes: Mapping[str, int], target: Target
) -> tuple[dict[str, str], tuple[int, int], int, tuple[str, ...], int]:
    """The fields of a `Program`. No file holds a size, so sizes with the same capacities share them."""
    layout = layout_for(region, sizes, target)
    manifest = {
        "format": FORMAT,
        "name": region.name,
        "arch": target.arch,
        "pes": list(layout.pes),
        "in_pairs": layout.in_pairs,
        "library": [
            {
                "kind": stage.demand.kind,
                "follows": stage.demand.follows,
                **{
                    name: getattr(stage, name)
                    for name in ("rows", "columns", "entries", "steps", "width", "pitch")
                },
            }
            for stage in layout.stages
        ],
    }
    csl, code_bytes = _csl(region, layout)
    texts = {
        **csl,
        **{name: _runtime(f"algebra/{name}") for name in ("wafer.py", "packing.py")},
        "operations.py": operations_source(with_sizes(region, dict.fromkeys(sizes, 0))),
        "region.json": json.dumps(manifest, indent=1) + "\n",
    }
    return texts, layout.pes, layout.pe_bytes, (TIGHT_NOTE,) * layout.is_tight, code_bytes


def layout_for(region: Region, sizes: Mapping[str, int], target: Target) -> Layout:
    """Raises Refusal if no matrix of these sizes could fit."""
    wanted = demands(region, sizes)
    _, code_bytes = _csl(region, plan_layout(wanted, target, target.array_bytes))
    room = target.room_beside(code_bytes)
    layout = plan_layout(wanted, target, room)
    if layout.pe_bytes > room:
        shapes = " and ".join(f"{demand.rows:,} x {demand.columns:,}" for demand in wanted)
        reason = (
            f"the {shapes} matrix and its vectors need {layout.pe_bytes:,} bytes on each of "
            f"{layout.pes[0]}x{layout.pes[1]} PEs, which have room for {max(room, 0):,} beside the code"
        )
        raise Refusal(Code.DOES_NOT_FIT, reason, region.source)
    return layout


def _csl(region: Region, layout: Layout) -> tuple[dict[str, str], int]:
    """The files, and the bytes to leave for their code and its stack."""
    code = LibraryCode(region, layout)
    texts = {"layout.csl": code.layout_file(), "pe.csl": code.pe_file()}
    instances = code.libraries()
    sources = {
        name: _runtime(f"csl/{name}.csl" if name in SHARED_LIBRARIES else f"csl/algebra/{name}.csl")
        for name in instances
    }
    tally = library_tally(sources, instances, code.size.calls).plus(code.size.tally)
    return texts | {f"{name}.csl": source for name, source in sources.items()}, tally.allowance


def _runtime(path: str) -> str:
    return files("f2wse.runtime").joinpath(path).read_text(encoding="utf-8")
