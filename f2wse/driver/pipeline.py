"""Runs the front end and the backend. Nothing is written here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from f2wse.backend import Program, compile_region
from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, describe_bug
from f2wse.driver import makefile
from f2wse.driver.front_end import offload
from f2wse.driver.inputs import Inputs
from f2wse.driver.kernels import with_kernels
from f2wse.driver.result import Offload
from f2wse.folder.errors import file_error
from f2wse.folder.ledger import Files
from f2wse.folder.options import Options, Settings
from f2wse.folder.region import region_files, target_for
from f2wse.fortran.grammar import Memory, remembering
from f2wse.ir.nodes import Region, Source
from f2wse.ir.printer import format_region
from f2wse.ir.refusal import Refusal
from f2wse.ir.spelling import nominal_settings
from f2wse.ir.verify import verify
from f2wse.passes.aliases import has_aliases
from f2wse.passes.nominal import Constraints
from f2wse.precision.lowering import lowered
from f2wse.recursion import deep_recursion

_BY_SIZE = (Code.OUT_OF_BOUNDS, Code.DOES_NOT_FIT, Code.FAILED_CHECK, Code.DIFFERENT_BOUNDS, Code.BAD_SIZE)
_NO_PROGRAM = Program({}, (0, 0), 0, ())


@dataclass(frozen=True, slots=True)
class Compiled:
    region: Region  # as the device runs it
    original: Region  # in the source's kinds, as region.sir has it
    statements: tuple[Source, ...]
    program: Program
    files: Files  # of its folder
    postponed: Refusal | None = None  # why the program is empty, and there is no CSL until a run


@dataclass(frozen=True, slots=True)
class Product:
    front: Offload
    regions: tuple[Compiled, ...]
    notes: tuple[Diagnostic, ...]


def sizes_of(region: Region) -> dict[str, int]:
    return {size.name: size.value for size in region.sizes}


def produce(inputs: Inputs, options: Options, memory: Memory) -> Product:
    """Raises InputError."""
    settings = options.settings
    compiler = _Compiler(settings)
    with deep_recursion(), remembering(memory):
        front = offload(inputs.sources, options, compiler.vet)
        front = with_kernels(front, inputs.kernels, options, compiler.vet)
        regions = tuple(replace(compiler.compiled(o.region), statements=o.statements) for o in front.regions)
    if options.strict and not regions:
        reasons = "".join(f"\n  {diagnostic}" for diagnostic in front.declined)
        text = f"nothing was offloaded{reasons and ':'}{reasons}"
        raise file_error(inputs.paths[0], text, Code.NOTHING_OFFLOADED)
    notes = [note for compiled in regions for note in _notes(compiled, settings)]
    return Product(front, regions, (*inputs.warnings, *front.notes, *notes))


class _Compiler:
    """Remembers what it made when it vetted a region, so that each is compiled once."""

    def __init__(self, settings: Settings) -> None:
        self.target = target_for(settings)
        self.precision = settings.precision
        self.done: list[tuple[Region, Compiled]] = []

    def vet(self, region: Region) -> None:
        if region.name in (makefile.APP, makefile.SOURCES):
            raise Refusal(Code.RESERVED_NAME, f"the output folder has its own {region.name}", region.source)
        try:
            self.compiled(region)
        except Refusal:
            raise
        except Exception as error:  # the original loop is still a right answer
            raise Refusal(Code.INTERNAL_ERROR, describe_bug(error), region.source) from error

    def compiled(self, region: Region) -> Compiled:
        for known, compiled in self.done:
            if known is region or known == region:
                return compiled
        verify(region)
        self.done.append((region, self._first_that_compiles(region)))
        return self.done[-1][1]

    def _first_that_compiles(self, region: Region) -> Compiled:
        """Raises Refusal only if no run could do better. The launcher judges what rests on a guess."""
        if has_aliases(region):  # how its levels hang together shows only then
            unknown = Refusal(Code.ALIAS, "only a run shows which of its arrays are one", region.source)
            return _postponed(region, unknown)
        try:
            return self._compile(region)
        except Refusal as refusal:
            if refusal.code not in _BY_SIZE or all(size.known for size in region.sizes):
                raise
            first = last = refusal
        constraints = Constraints(region)
        may_differ = any(size.is_switch and not size.known for size in region.sizes)
        for small in (False, True):
            if (trial := constraints.solved(small)) is None:
                continue
            try:
                if trial != region:
                    return self._compile(trial)
            except Refusal as refusal:
                last = refusal
            if may_differ:  # a run may drop the arms that are in the way
                continue
            if last.code == Code.OUT_OF_BOUNDS and constraints.always_overruns:
                raise last
            if last.code == Code.DOES_NOT_FIT and small:
                raise first if first.code == last.code else last
        return _postponed(region, first)

    def _compile(self, region: Region) -> Compiled:
        sizes, on_device = sizes_of(region), lowered(region, self.precision)
        program = compile_region(on_device, sizes, self.target)
        files = region_files(on_device, sizes, self.target.arch, program) | _source_file(region)
        return Compiled(on_device, region, (), program, files)


def _source_file(region: Region) -> dict[str, bytes]:
    return {"region.sir": format_region(region).encode(errors="backslashreplace")}


def _postponed(region: Region, reason: Refusal) -> Compiled:
    return Compiled(region, region, (), _NO_PROGRAM, _source_file(region), reason)


def _notes(compiled: Compiled, settings: Settings) -> Iterator[Diagnostic]:
    region = compiled.region

    def note(text: str, code: Code) -> Diagnostic:
        return Diagnostic(region.source.file, region.source.line, "note", text, code)

    if compiled.postponed:
        yield note(f"offloaded as {region.name}", Code.OFFLOADED)
        text = "no nominal sizes were found that suit it, so its folder holds no CSL until a run compiles it"
        if compiled.postponed.code == Code.DOES_NOT_FIT:
            reason = compiled.postponed.reason
            text = f"it may fit with other settings, so its folder holds no CSL until a run: {reason}"
        if compiled.postponed.code == Code.ALIAS:
            text = f"{compiled.postponed.reason}, so its folder holds no CSL until then"
        yield note(text, Code.NOMINAL_SIZES)
        return
    width, height = compiled.program.pes
    yield note(f"offloaded as {region.name}, on {width}x{height} PEs", Code.OFFLOADED)
    if nominal := nominal_settings(region):
        listed = ", ".join(nominal[:6]) + (", ..." if nominal[6:] else "")
        text = f"its folder is for nominal sizes ({listed}); a run compiles it again for the real ones"
        yield note(text, Code.NOMINAL_SIZES)
    elif settings.device != "numpy":
        yield from (note(text, Code.PLACEMENT) for text in compiled.program.notes)
