"""The folder that `cslc` writes and the runtime reads. Nothing in it depends on where it lies.

out.json        what the SDK's own out.json tells a host script: the parameters and colours
emulator.json   the rectangle, the routes and the resources of each program
program_N.py    the code of each distinct program
"""

import base64
import json
import zlib
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from f2wse.csl.routes import ColorConfig, Filter, Route
from f2wse.emulator.environment import Arithmetic

FORMAT = 5
MANIFEST = "emulator.json"


class MemoryObject(NamedTuple):
    name: str
    start: int
    end: int
    align: int  # as declared, or 0
    writable: bool
    starts_unset: bool


class ProgramInfo(NamedTuple):
    """Pairs stand for mappings, since JSON has no integer keys."""

    at: str
    lines: list[str]  # the CSL position of each line of the Python module
    objects: list[MemoryObject]
    memory_bytes: int
    data_bytes: int
    reconfigures: bool  # whether it can change its routes at run time
    arithmetic: Arithmetic
    # The rest may differ between programs that share their code.
    activated: Sequence[int] = ()
    blocked: Sequence[tuple[int, bool]] = ()
    input_queues: Sequence[tuple[int, int]] = ()  # queue and colour
    output_queues: Sequence[tuple[int, int]] = ()
    host_inputs: Sequence[int] = ()
    host_outputs: Sequence[int] = ()


class Artifact(NamedTuple):
    arch: str
    width: int
    height: int
    offsets: tuple[int, int]
    names: list[str]  # exported; a symbol's id is its index
    tiles: "array[int]"  # for each PE, row by row, its program's number, from 1
    colors: dict[int, tuple["array[int]", list[ColorConfig]]]  # numbered likewise; 0 is no route
    programs: list[ProgramInfo]
    sources: list[str]


def write(artifact: Artifact, summary: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).unlink(missing_ok=True)  # written last, so half a folder is never run
    for stale in folder.glob("program_*.py"):
        stale.unlink()
    for number, source in enumerate(artifact.sources, 1):
        (folder / f"program_{number}.py").write_text(source, encoding="utf-8")
    (folder / "out.json").write_text(json.dumps(summary, indent=2) + "\n")
    manifest = artifact._asdict() | {
        "format": FORMAT,
        "tiles": _pack(artifact.tiles),
        "colors": [[color, _pack(cells), configs] for color, (cells, configs) in artifact.colors.items()],
        "sources": len(artifact.sources),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def read(folder: Path) -> Artifact:
    """Raises OSError or ValueError for a folder that this version of `cslc` did not write."""
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    if manifest.pop("format", None) != FORMAT:
        raise ValueError("it was compiled by another version of the emulator")
    programs = [ProgramInfo(*fields) for fields in manifest["programs"]]
    return Artifact(**manifest)._replace(
        tiles=_unpack(manifest["tiles"]),
        colors={
            color: (_unpack(cells), [_config(ColorConfig(*fields)) for fields in configs])
            for color, cells, configs in manifest["colors"]
        },
        programs=[
            p._replace(
                objects=[MemoryObject(*fields) for fields in p.objects], arithmetic=Arithmetic(*p.arithmetic)
            )
            for p in programs
        ],
        sources=[
            (folder / f"program_{number + 1}.py").read_text(encoding="utf-8")
            for number in range(manifest["sources"])
        ],
    )


def _config(raw: Any) -> ColorConfig:
    config: ColorConfig = raw._replace(
        routes=Route(*raw.routes),
        switches=tuple(position and Route(*position) for position in raw.switches),
        filter=raw.filter and Filter(*raw.filter),
    )
    return config


def _pack(cells: "array[int]") -> str:
    return base64.b64encode(zlib.compress(cells.tobytes())).decode()


def _unpack(text: str) -> "array[int]":
    return array("I", zlib.decompress(base64.b64decode(text)))
