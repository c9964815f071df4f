"""Runs the front end and the backend. Nothing is written here."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from f2wse.backend import Program, compile_region
from f2wse.diagnostics import Diagnostic, describe_bug
from f2wse.fortran.grammar import Memory, remembering
from f2wse.host import makefile
from f2wse.host.errors import file_error
from f2wse.host.folder import Files
from f2wse.host.inputs import Inputs
from f2wse.host.options import Options, Settings
from f2wse.host.region_folder import region_files, target_for
from f2wse.ir.nodes import Region, Source
from f2wse.ir.refusal import Refusal
from f2wse.ir.verify import verify
from f2wse.splice import FrontOptions, Offload, offload

RECURSION_LIMIT = 20_000  # a sum of n terms is a tree n deep
_CUTS = (8, 12, 14)  # off each nominal size, which is about 16


@dataclass(frozen=True, slots=True)
class Compiled:
    region: Region
    statements: tuple[Source, ...]
    program: Program
    files: Files  # of its folder


@dataclass(frozen=True, slots=True)
class Product:
    front: Offload
    regions: tuple[Compiled, ...]
    notes: tuple[Diagnostic, ...]


def sizes_of(region: Region) -> dict[str, int]:
    return {size.name: size.value for size in region.sizes}


@contextmanager
def deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def produce(inputs: Inputs, options: Options, memory: Memory) -> Product:
    """Raises InputError."""
    settings = options.settings
    compiler = _Compiler(settings)
    choices = FrontOptions(
        options.include_dirs,
        options.defines,
        settings.single_precision,
        options.sizes,
        options.dialect,
        options.checked,
        options.nominal,
    )
    with deep_recursion(), remembering(memory):
        front = offload(inputs.sources, choices, compiler.vet)
        regions = tuple(replace(compiler.compiled(o.region), statements=o.statements) for o in front.regions)
    if options.strict and not regions:
        reasons = "".join(f"\n  {diagnostic}" for diagnostic in front.declined)
        text = f"nothing was offloaded{reasons and ':'}{reasons}"
        raise file_error(inputs.sources[0], text, "nothing-offloaded")
    notes = [note for compiled in regions for note in _notes(compiled, settings)]
    return Product(front, regions, (*inputs.warnings, *front.notes, *notes))


class _Compiler:
    """Remembers what it made when it vetted a region, so that each is compiled once."""

    def __init__(self, settings: Settings) -> None:
        self.target = target_for(settings)
        self.done: list[tuple[Region, Compiled]] = []

    def vet(self, region: Region) -> None:
        if region.name in (makefile.APP, makefile.SOURCES):
            raise Refusal("reserved-name", f"the output folder has its own {region.name}", region.source)
        try:
            self.compiled(region)
        except Refusal:
            raise
        except Exception as error:  # the original loop is still a right answer
            raise Refusal("internal-error", describe_bug(error), region.source) from error

    def compiled(self, region: Region) -> Compiled:
        for known, compiled in self.done:
            if known is region or known == region:
                return compiled
        verify(region)
        self.done.append((region, self._first_that_compiles(region)))
        return self.done[-1][1]

    def _first_that_compiles(self, region: Region) -> Compiled:
        """A made-up size may be more than an array of fixed size allows. That says nothing about a run."""
        refusals = []
        for trial in _with_smaller_sizes(region):
            sizes = sizes_of(trial)
            try:
                program = compile_region(trial, sizes, self.target)
                return Compiled(trial, (), program, region_files(trial, sizes, self.target.arch, program))
            except Refusal as refusal:
                refusals.append(refusal)
                if refusal.code != "out-of-bounds":
                    break
        raise refusals[0]


def _with_smaller_sizes(region: Region) -> Iterator[Region]:
    yield region
    for cut in _CUTS if not all(size.known for size in region.sizes) else ():
        sizes = (s if s.known or s.value <= cut else replace(s, value=s.value - cut) for s in region.sizes)
        yield replace(region, sizes=tuple(sizes))


def _notes(compiled: Compiled, settings: Settings) -> Iterator[Diagnostic]:
    region = compiled.region

    def note(text: str, code: str) -> Diagnostic:
        return Diagnostic(region.source.file, region.source.line, "note", text, code)

    width, height = compiled.program.pes
    yield note(f"offloaded as {region.name}, on {width}x{height} PEs", "offloaded")
    if nominal := [f"{size.name}={size.value}" for size in region.sizes if not size.known]:
        listed = ", ".join(nominal[:6]) + (", ..." if nominal[6:] else "")
        text = f"its folder is for nominal sizes ({listed}); a run compiles it again for the real ones"
        yield note(text, "nominal-sizes")
    elif settings.device != "numpy":
        yield from (note(text, "placement") for text in compiled.program.notes)
