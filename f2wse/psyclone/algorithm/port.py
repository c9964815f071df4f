"""Ports algorithm files, and writes the output folder."""

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files as resources
from pathlib import Path

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic
from f2wse.driver import makefile
from f2wse.driver.fortran_module import open_procedure
from f2wse.driver.inputs import Inputs
from f2wse.driver.output import write_output
from f2wse.folder import manifest
from f2wse.folder.errors import file_error
from f2wse.folder.ledger import Files, digest_of, locked, uninterrupted
from f2wse.fortran.dialect import Dialect
from f2wse.fortran.source import read_bytes, read_source
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.algorithm.callees import Callees
from f2wse.psyclone.algorithm.fragment import WATCH, fragment, in_order
from f2wse.psyclone.algorithm.generation import generate
from f2wse.psyclone.algorithm.kinds import Kinds
from f2wse.psyclone.algorithm.layer import Layer
from f2wse.psyclone.algorithm.loops import Callee, Routine
from f2wse.psyclone.invokes import description
from f2wse.psyclone.invokes.description import Invoke
from f2wse.psyclone.names import Names
from f2wse.psyclone.porter import Choices
from f2wse.psyclone.sources.file_index import FileInfo, file_info, scan
from f2wse.psyclone.sources.module_manager import ModuleManager, with_defaults
from f2wse.psyclone.sources.modules import Module, Part, read_use
from f2wse.psyclone.sources.namelists import read_namelists
from f2wse.recursion import deep_recursion

SUFFIX = ".x90"
_LAUNCHER = "f2wse.psyclone.invokes.launcher"
_INVOKE = re.compile(r"\bcall\s+invoke\s*\(", re.I)
_CONSTANT = re.compile(r"\bparameter\b[^:]*::\s*(\w+)\s*=\s*(\d+)(?:_\w+)?\s*$", re.I)


@dataclass(frozen=True, slots=True)
class Request:
    paths: Sequence[Path]  # algorithms, other files and folders
    layers: Sequence[Path]  # PSy layers that people have written
    distributed: bool  # PSyclone's distributed memory


@dataclass(frozen=True, slots=True)
class Ported:
    invokes: tuple[Invoke, ...]
    notes: tuple[Diagnostic, ...]


def is_algorithm(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def port_algorithms(request: Request, folder: Path, choices: Choices) -> Ported:
    """Raises InputError."""
    options = choices.options
    fflags = options.dialect.fflags
    include_dirs = (*options.include_dirs, *filter(Path.is_dir, options.dialect.meaning.layout.include_dirs))
    paths = [*request.paths, *request.layers]
    index = scan(paths, include_dirs)
    named = [file_info(path, include_dirs) for path in dict.fromkeys(paths) if not path.is_dir()]
    try:
        with tempfile.TemporaryDirectory(prefix="f2wse-") as scratch, deep_recursion():
            defines = with_defaults(options.defines, fflags)
            manager = ModuleManager(
                index, read_namelists(index.rose_files), include_dirs, defines, Path(scratch), fflags
            )
            porter = _Porter(manager, choices, named[0].path)
            for info in named:
                if is_algorithm(info.path):
                    porter.add_algorithm(info, request.distributed)
                elif info.path in request.layers:
                    porter.add_layer(info.path)
        used = in_order(named, index)
        sources = [info.path for info in used if _is_under(info.path, paths)]
        files = porter.files | porter.callees.files
        files[description.NAME] = description.encode(porter.invokes, choices.stencil_depths)
        files |= _runtime(folder, digest_of(files)[:16], porter.invokes, choices)
        files[makefile.FRAGMENT] = os.fsencode(fragment(sources, porter.written, sources))
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder), uninterrupted():
            kept = write_output(folder, files, (), Inputs((), tuple(sources), "", "", ()))
            (folder / makefile.FRAGMENT).touch()  # or make would port again and again
    except OSError as error:
        raise file_error(
            error.filename or folder, f"cannot write here: {error.strerror}", Code.OUTPUT_FOLDER
        ) from None
    edits = (
        Diagnostic(str(folder / name), 0, "note", "keeping the edits made by hand", Code.HAND_EDIT)
        for name in kept
    )
    return Ported(tuple(porter.invokes), (*porter.notes, *edits))


def _is_under(path: Path, roots: Sequence[Path]) -> bool:
    return any(path.resolve().is_relative_to(root.resolve()) for root in roots)


def _runtime(folder: Path, stamp: str, invokes: Sequence[Invoke], choices: Choices) -> Files:
    own = resources("f2wse.psyclone") / "fortran"
    sources = {
        "f2wse_link.f90": (resources("f2wse.runtime") / "fortran/f2wse_link.f90").read_bytes(),
        "f2wse_open.f90": open_procedure(sys.executable, os.path.realpath(folder), stamp, _LAUNCHER).encode(),
        **{name: (own / name).read_bytes() for name in ("f2wse_invoke.f90", WATCH)},
    }
    regions: dict[str, dict[str, int]] = {invoke.name: {} for invoke in invokes}
    return {
        **{f"{makefile.RUNTIME}/{name}": data for name, data in sources.items()},
        manifest.NAME: manifest.Manifest(stamp, choices.options.settings, regions).encode(),
    }


class _Porter:
    def __init__(self, manager: ModuleManager, choices: Choices, near: Path) -> None:
        self.manager = manager
        self.callees = Callees(manager, choices)
        self.kinds = Kinds(manager, near)
        self.names = Names([makefile.SOURCES, description.KERNELS])
        self.files: dict[str, bytes] = {}
        self.written: dict[Path, list[str]] = {}  # the files that take the place of each source
        self.invokes: list[Invoke] = []
        self.notes: list[Diagnostic] = []

    def add_algorithm(self, info: FileInfo, distributed: bool) -> None:
        if info.path.suffix != SUFFIX:
            text = f"PSyclone does not preprocess; give the {SUFFIX} file that your build makes from this one"
            raise file_error(info.path, text, Code.ALGORITHM)
        scratch = Path(tempfile.mkdtemp(dir=self.manager.scratch), "psyclone")
        fortran, layer = generate(info, self.manager.index, distributed, scratch)
        lines = read_source(info.path, self.manager.include_dirs, (), Dialect(fflags=("-ffree-form",))).lines
        calls = [Source(str(info.path), line.first) for line in lines if _INVOKE.search(line.text)]
        constants = {
            found[1].lower(): int(found[2]) for line in lines if (found := _CONSTANT.search(line.text))
        }
        if layer.exists():
            self._write(
                info.path, layer.name, self._edited(layer, calls or [Source(str(info.path), 0)], constants)
            )
        self._write(info.path, fortran.name, fortran.read_bytes())

    def add_layer(self, path: Path) -> None:
        self._write(path, path.name, self._edited(path, (), {}))

    def _write(self, source: Path, name: str, data: bytes) -> None:
        name = f"{makefile.SOURCES}/{name}"
        if name in self.files:
            raise file_error(source, f"another file gives {name} too; rename one", Code.SAME_NAME)
        self.files[name] = data
        self.written.setdefault(source, []).append(name)

    def _edited(self, path: Path, calls: Sequence[Source], constants: dict[str, int]) -> bytes:
        """`calls` are where the algorithm has the invokes of a layer that PSyclone has written, in order."""
        layer = Layer(read_bytes(path).decode("latin-1"), self.callees.variables.get)
        for module in self.manager.modules_in(path):
            routines = (part for part in module.parts if part.kind == "subroutine")
            for number, part in enumerate(routines):
                header, (name,) = part.statements[0], part.declares
                source = calls[min(number, len(calls) - 1)] if calls else Source(str(path), header.line.first)
                callee = partial(self._callee, module, part, source)
                try:
                    launches = Routine(part, source, callee, self.kinds.dtype, constants).launches()
                except Refusal as refusal:
                    place = (
                        "" if refusal.source == source else f"at {refusal.source.seen_from(source.file)}, "
                    )
                    text = f"{name} stays on the host: {place}{refusal.reason}"
                    self.notes.append(Diagnostic(source.file, source.line, "note", text, refusal.code))
                    continue
                stem = f"{Path(source.file).stem.removesuffix('_mod')}_{name}".lower() if calls else name
                named = [(self.names.of(object(), stem), launch) for launch in launches]
                for own, launch in named:
                    self.invokes.append(
                        Invoke(own, source, tuple(launch.operands), tuple(launch.loops), bool(calls))
                    )
                    self.notes.append(
                        Diagnostic(source.file, source.line, "note", f"offloaded as {own}", Code.OFFLOADED)
                    )
                if named:
                    layer.add(header, named)
        return layer.text().encode("latin-1")

    def _callee(self, module: Module, routine: Part, source: Source, name: str) -> Callee:
        statements = [*routine.statements, *(part.statements[0] for part in module.parts)]
        for use in filter(None, map(read_use, statements)):
            if own := dict(use.pairs).get(name):
                return self.callees.find(use.module, own, source)
        raise Refusal(Code.CALL, f"it calls {name}, which is not a kernel", source)
