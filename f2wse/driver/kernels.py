"""From .mlir and .sir files to regions, each file with a Fortran module that calls them."""

import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, InputError
from f2wse.driver.inputs import KernelFile
from f2wse.driver.result import HostFile, Offload, Offloaded
from f2wse.folder.errors import file_error
from f2wse.folder.options import Options
from f2wse.ir.kernel import Kernel
from f2wse.ir.nodes import Field, Intent, Region, Scalar, Source, Table
from f2wse.ir.refusal import Refusal
from f2wse.ir.verify import InvalidRegion, verify
from f2wse.ir.walk import statements
from f2wse.splice.procedures import module, procedure


def require_xdsl(path: Path) -> None:
    """xDSL is an optional extra, and takes a second to load."""
    if importlib.util.find_spec("xdsl") is None:
        text = "MLIR needs xDSL; in f2wse's own folder, run: pip install '.[mlir]'"
        raise file_error(path, text, Code.MISSING_TOOL)


def with_kernels(
    front: Offload, files: Sequence[KernelFile], options: Options, vet: Callable[[Region], None]
) -> Offload:
    """A kernel that the device cannot take is an error, since nothing else was asked for."""
    regions, notes, modules = list(front.regions), list(front.notes), []
    for file in files:
        procedures = {}
        for kernel in _read(file, options.sizes):
            region = kernel.region
            if any(region.name == other.region.name for other in regions):
                raise _error(
                    region.source, f"two regions are named {region.name}; rename one", Code.DUPLICATE
                )
            try:
                vet(region)
            except Refusal as refusal:
                raise _error(refusal.source, refusal.reason, refusal.code) from None
            try:
                procedures[region.name] = procedure(kernel, options.checked)
            except Refusal as refusal:
                text = f"{region.name} gets no Fortran procedure: {refusal.reason}"
                notes.append(Diagnostic(refusal.source.file, refusal.source.line, "note", text, refusal.code))
            lines = dict.fromkeys(statement.source for statement in statements(region.body))
            regions.append(Offloaded(region, tuple(lines)))
        code = module(module_name(file.path), procedures).encode()
        modules.append(HostFile(file.path.with_name(f"{file.path.name}.f90"), code, (), is_generated=True))
    paths = tuple(file.path for file in modules)
    hosts = (replace(file, needs=(*file.needs, *paths)) for file in front.files)
    return replace(front, regions=tuple(regions), notes=tuple(notes), files=(*modules, *hosts))


def module_name(path: Path) -> str:
    return "wse_" + re.sub(r"[^a-z0-9_]", "_", path.stem.lower())[:50]


def _read(file: KernelFile, sizes: Mapping[str, int]) -> list[Kernel]:
    if file.path.suffix.lower() == ".mlir":
        require_xdsl(file.path)
        from f2wse.mlir.reader import read_kernels

        return read_kernels(file.text, str(file.path))
    from f2wse.ir.text import IRSyntaxError, parse_region  # which loads lark, as Fortran need not

    try:
        region = parse_region(file.text, str(file.path))
        verify(region)
    except (IRSyntaxError, InvalidRegion) as error:
        raise _error(error.source, error.reason, Code.BAD_IR) from None
    # The sizes that the file leaves open stay arguments, whatever values the folder is compiled for.
    given = (s if s.known else replace(s, value=sizes.get(s.name, s.value)) for s in region.sizes)
    region = replace(region, sizes=tuple(given))
    items: list[Scalar | Table | Field] = [*region.scalars, *region.tables, *region.fields]
    shared = (item.name for item in items if item.intent is not Intent.LOCAL)
    return [Kernel(region, (*(size.name for size in region.sizes if not size.known), *shared))]


def _error(source: Source, text: str, code: Code) -> InputError:
    return InputError(Diagnostic(source.file, source.line, "error", text, code))
