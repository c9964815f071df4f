"""What a translation depends on. Finding that out takes only the source reader, which is quick."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic
from f2wse.folder.errors import file_error
from f2wse.folder.ledger import digest
from f2wse.folder.options import Options
from f2wse.fortran.dialect import FIXED_SUFFIXES, FREE_SUFFIXES
from f2wse.fortran.source import SourceFile, read_bytes, read_source

_CPP_LINE = re.compile(rb"^#\s*(?:if|include|define)", re.MULTILINE)
_MODULE = re.compile(r"(use|module)\s*(?:,\s*non_intrinsic\s*)?(?:::\s*)?([a-z]\w*)\s*(?:,|$)", re.I)
KERNEL_SUFFIXES = (".mlir", ".sir")


@dataclass(frozen=True, slots=True)
class KernelFile:
    path: Path
    text: str


@dataclass(frozen=True, slots=True)
class Inputs:
    files: tuple[SourceFile, ...]
    others: tuple[Path, ...]  # included files, and the module files of modules whose source is not given
    digest: str  # of the files and of all that they include
    others_digest: str
    warnings: tuple[Diagnostic, ...]
    kernels: tuple[KernelFile, ...] = ()

    @property
    def sources(self) -> list[Path]:
        return [file.path for file in self.files]

    @property
    def paths(self) -> list[Path]:
        return [*self.sources, *(kernel.path for kernel in self.kernels), *self.others]


def read_inputs(paths: Sequence[Path], options: Options) -> Inputs:
    """Raises InputError. A file that is named twice counts once."""
    dialect, layout = options.dialect, options.dialect.meaning.layout
    paths = _distinct(paths)
    fortran = [path for path in paths if path.suffix.lower() not in KERNEL_SUFFIXES]
    files = tuple(read_source(path, options.include_dirs, options.defines, dialect) for path in fortran)
    kernels = tuple(
        KernelFile(path, read_bytes(path).decode("utf-8-sig", errors="replace"))
        for path in paths
        if path not in fortran
    )
    for file in files:
        if not layout.form and file.path.suffix.lower() not in (*FIXED_SUFFIXES, *FREE_SUFFIXES):
            text = "the suffix is not Fortran's; if the file is, give --free-form or --fixed-form"
            raise file_error(file.path, text, Code.FILE)
    included = [path for file in files for path in file.includes]
    modules = _module_files(files, (*options.include_dirs, *layout.include_dirs))
    others = tuple(dict.fromkeys([*included, *modules]))
    others_digest = digest(repr([digest(path.read_bytes()) for path in others]).encode())
    read = [(digest(file.data), file.lines, file.directives) for file in files]
    whole = digest(ascii([*read, *(kernel.text for kernel in kernels)]).encode())
    unprocessed = [file for file in files if layout.cpp is None and not dialect.is_preprocessed(file.path)]
    return Inputs(files, others, whole, others_digest, tuple(_ignored_cpp(unprocessed)), kernels)


def _distinct(paths: Sequence[Path]) -> list[Path]:
    first: dict[str, Path] = {}
    for path in paths:
        other = first.setdefault(path.name, path)
        if os.path.realpath(other) != os.path.realpath(path):
            text = f"{other} has the same name, and their copies would share a folder; rename one"
            raise file_error(path, text, Code.SAME_NAME)
    return list(first.values())


def _module_files(files: Sequence[SourceFile], include_dirs: Sequence[Path]) -> Iterator[Path]:
    named = [
        (file, found[1].lower(), found[2].lower())
        for file in files
        for line in file.lines
        if (found := _MODULE.match(line.text))
    ]
    defined = {name for _, keyword, name in named if keyword == "module"}
    for file, _, name in named:
        if name not in defined:
            places = (folder / f"{name}.mod" for folder in (file.path.parent, *include_dirs))
            yield from [path for path in places if os.path.isfile(path) and os.access(path, os.R_OK)][:1]


def _ignored_cpp(files: Sequence[SourceFile]) -> Iterator[Diagnostic]:
    for file in files:
        if found := _CPP_LINE.search(file.data):
            line = file.data.count(b"\n", 0, found.start()) + 1
            text = "with this suffix the file is not preprocessed; give --cpp if its # lines should count"
            yield Diagnostic(str(file.path), line, "warning", text, Code.CPP_IGNORED)
