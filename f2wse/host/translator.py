"""From Fortran files to the output folder."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.resources import files as resources
from pathlib import Path

from f2wse.backend import Program, compile_region
from f2wse.diagnostics import Diagnostic
from f2wse.host import makefile, manifest, run_log
from f2wse.host.errors import describe_bug, file_error
from f2wse.host.folder import (
    LEDGER,
    Files,
    as_json,
    changed_files,
    digest_of,
    locked,
    read_ledger,
    write_files,
)
from f2wse.host.fortran_module import host_module, open_procedure
from f2wse.host.options import Options, Settings, Translation
from f2wse.host.region_folder import region_files, remove_caches, target_for
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.ir.verify import verify
from f2wse.splice import FrontOptions, Offload, offload

_INCLUDE = re.compile(rb"include", re.IGNORECASE)


def translate_files(paths: Sequence[Path], folder: Path, options: Options) -> Translation:
    settings = options.settings
    _refuse_equal_names(paths)
    compiler = _Compiler(settings)
    front = FrontOptions(options.include_dirs, options.defines, settings.single_precision, options.sizes)
    result = offload(paths, front, compiler.vet)
    if options.strict and not result.regions:
        reasons = "".join(f"\n  {diagnostic}" for diagnostic in result.declined)
        raise file_error(paths[0], f"nothing was offloaded{reasons and ':'}{reasons}", "nothing-offloaded")

    regions = [offloaded.region for offloaded in result.regions]
    files = {f"{makefile.SOURCES}/{file.path.name}": file.text for file in result.files}
    notes = list(result.notes)
    for region in regions:
        program, own = compiler.compiled(region)
        files |= {f"{region.name}/{name}": data for name, data in own.items()}
        notes += _notes(region, program, settings)
    files |= _host_files(files, result, folder, options)
    names = tuple(region.name for region in regions)
    for name in _write(folder, files, names, paths):
        notes.append(Diagnostic(str(folder / name), 0, "note", "keeping the edits made by hand", "hand-edit"))
    return Translation(folder, names, result.declined, tuple(notes), result.has_main)


def _sizes(region: Region) -> dict[str, int]:
    return {size.name: size.value for size in region.sizes}


class _Compiler:
    """Remembers what it made when it vetted a region, so that each is compiled once."""

    def __init__(self, settings: Settings) -> None:
        self.target = target_for(settings)
        self.done: list[tuple[Region, Program, Files]] = []

    def vet(self, region: Region) -> None:
        if region.name in (makefile.APP, makefile.SOURCES):
            raise Refusal("reserved-name", f"the output folder has its own {region.name}", region.source)
        try:
            self.compiled(region)
        except Refusal:
            raise
        except Exception as error:  # the original loop is still a right answer
            raise Refusal("internal-error", describe_bug(error), region.source) from error

    def compiled(self, region: Region) -> tuple[Program, Files]:
        for known, program, files in self.done:
            if known == region:
                return program, files
        verify(region)
        program = compile_region(region, _sizes(region), self.target)
        self.done.append((region, program, region_files(region, _sizes(region), self.target.arch, program)))
        return self.done[-1][1:]


def _refuse_equal_names(paths: Sequence[Path]) -> None:
    first: dict[str, Path] = {}
    for path in paths:
        other = first.setdefault(path.name, path)
        if other.resolve() != path.resolve():
            text = f"{other} has the same name, and their copies would share a folder; rename one"
            raise file_error(path, text, "same-name")


def _notes(region: Region, program: Program, settings: Settings) -> Iterator[Diagnostic]:
    def note(text: str, code: str) -> Diagnostic:
        return Diagnostic(region.source.file, region.source.line, "note", text, code)

    width, height = program.pes
    yield note(f"offloaded as {region.name}, on {width}x{height} PEs", "offloaded")
    if nominal := [f"{size.name}={size.value}" for size in region.sizes if not size.known]:
        listed = ", ".join(nominal[:6]) + (", ..." if nominal[6:] else "")
        text = f"its folder is for nominal sizes ({listed}); a run compiles it again for the real ones"
        yield note(text, "nominal-sizes")
    elif settings.device != "numpy":
        yield from (note(text, "placement") for text in program.notes)


def _host_files(files: Files, result: Offload, folder: Path, options: Options) -> Files:
    """Everything but the sources and the regions, which are in `files`."""
    regions = [offloaded.region for offloaded in result.regions]
    coupled = (name for name in files if name.startswith(f"{makefile.SOURCES}/") or name.endswith(".sir"))
    stamp = digest_of({name: files[name] for name in coupled})[:16]
    report = {
        "format": 1,
        "regions": [
            {"name": o.region.name, **asdict(o.region.source), "statements": list(map(asdict, o.statements))}
            for o in result.regions
        ],
        "declined": [
            {"file": d.file, "line": d.line, "code": d.code, "reason": d.text} for d in result.declined
        ],
    }
    link = resources("f2wse.runtime").joinpath("fortran/f2wse_link.f90").read_bytes()
    opener = open_procedure(sys.executable, str(folder.resolve()), stamp)
    return {
        "Makefile": os.fsencode(makefile.makefile(result.files, result.has_main, options)),
        "report.json": as_json(report),
        manifest.NAME: manifest.Manifest(
            stamp, options.settings, {r.name: _sizes(r) for r in regions}
        ).encode(),
        f"{makefile.RUNTIME}/f2wse_link.f90": link,
        f"{makefile.RUNTIME}/f2wse_host.f90": host_module().encode(),
        f"{makefile.RUNTIME}/f2wse_open.f90": opener.encode(),
    }


def _write(folder: Path, files: Files, regions: Sequence[str], inputs: Sequence[Path]) -> list[str]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            _refuse_foreign_products(folder)
            ledger = read_ledger(folder)
            changed = {name.partition("/")[0] for name in changed_files(ledger, files)}
            kept = write_files(folder, files, units=regions, inputs=inputs)
            for name in changed:
                if f"{name}/region.sir" in ledger and (folder / name).is_dir():
                    remove_caches(folder / name)
                    if not any((folder / name).iterdir()):
                        (folder / name).rmdir()
            # The Makefile does not know which files are included, so it must not trust its objects.
            if any(_INCLUDE.search(files[name]) for name in files if name.startswith(f"{makefile.SOURCES}/")):
                (folder / makefile.SETTINGS).unlink(missing_ok=True)
            return kept
    except OSError as error:
        raise file_error(
            error.filename or folder, f"cannot write here: {error.strerror}", "output-folder"
        ) from None


def _refuse_foreign_products(folder: Path) -> None:
    """The build and the run will write these, so in a folder that is new to f2wse they must be free."""
    if not (folder / LEDGER).exists():
        for name in (makefile.APP, makefile.OBJECTS, run_log.NAME):
            if os.path.lexists(folder / name):
                text = "something that f2wse did not write is in the way; move it, or choose another folder"
                raise file_error(folder / name, text, "output-folder")
