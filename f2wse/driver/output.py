"""The files of the output folder, and how they replace those of an earlier translation."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from importlib.resources import files as resources
from pathlib import Path

from f2wse.codes import Code
from f2wse.driver import cache, makefile
from f2wse.driver.fortran_module import RANKS, host_module, open_procedure
from f2wse.driver.inputs import Inputs
from f2wse.driver.pipeline import Product, sizes_of
from f2wse.folder import manifest, run_log
from f2wse.folder.errors import file_error
from f2wse.folder.ledger import LEDGER, Files, as_json, changed_files, digest_of, read_ledger, write_files
from f2wse.folder.options import Options
from f2wse.folder.region import remove_caches
from f2wse.version import VERSION


def stamp_of(product: Product, inputs: Inputs) -> str:
    """What a built program and the folder must agree on. The hooks of `f2wse check` do not change it."""
    regions = {compiled.region.name: compiled.files["region.sir"] for compiled in product.regions}
    return digest_of({**regions, "": f"{VERSION} {inputs.digest}".encode()})[:16]


def runtime_files(folder: Path, stamp: str, shared: bytes, ranks: Iterable[int] = RANKS) -> Files:
    """The Fortran that spliced sources need, in an order in which it compiles."""
    return {
        "f2wse_link.f90": resources("f2wse.runtime").joinpath("fortran/f2wse_link.f90").read_bytes(),
        "f2wse_host.f90": host_module(ranks).encode(),
        "f2wse_open.f90": open_procedure(sys.executable, os.path.realpath(folder), stamp).encode(),
        "f2wse_shared.f90": shared,
    }


def output_files(product: Product, inputs: Inputs, folder: Path, options: Options) -> Files:
    front, stamp = product.front, stamp_of(product, inputs)
    sizes = {compiled.region.name: sizes_of(compiled.region) for compiled in product.regions}
    arrays = (
        array for c in product.regions for arrays in (c.region.fields, c.region.tables) for array in arrays
    )
    ranks = sorted({0, 1, *front.ranks, *(len(array.bounds) for array in arrays)})
    return {
        **{f"{makefile.SOURCES}/{file.path.name}": file.text for file in front.files},
        **{f"{c.region.name}/{name}": data for c in product.regions for name, data in c.files.items()},
        **{
            f"{makefile.RUNTIME}/{name}": data
            for name, data in runtime_files(folder, stamp, front.shared, ranks).items()
        },
        manifest.NAME: manifest.Manifest(
            stamp, options.settings, sizes, front.outlooks, front.magnified, front.printed, front.iterated
        ).encode(),
        "Makefile": os.fsencode(makefile.makefile(front.files, front.has_main, inputs, options)),
        makefile.FRAGMENT: os.fsencode(makefile.fragment(front.files, inputs)),
        "report.json": _report(product),
    }


def _report(product: Product) -> bytes:
    regions = [
        {"name": c.region.name, **asdict(c.region.source), "statements": list(map(asdict, c.statements))}
        for c in product.regions
    ]
    declined, left_alone = (
        [{"file": d.file, "line": d.line, "code": d.code, "reason": d.text} for d in loops]
        for loops in (product.front.declined, product.front.skipped)
    )
    return as_json({"format": 1, "regions": regions, "declined": declined, "left_alone": left_alone})


def write_output(folder: Path, files: Files, regions: Sequence[str], inputs: Inputs) -> list[str]:
    """Gives the hand edits that it has kept. The caller holds the folder's lock."""
    _refuse_foreign_products(folder)
    ledger = read_ledger(folder)
    changed = {name.partition("/")[0] for name in changed_files(ledger, files)}
    kept = write_files(folder, files, units=regions, inputs=inputs.paths)
    for name in changed:
        if f"{name}/region.sir" in ledger and (folder / name).is_dir():
            remove_caches(folder / name)
            if not any((folder / name).iterdir()):
                (folder / name).rmdir()
    return kept


def _refuse_foreign_products(folder: Path) -> None:
    """The build and the run will write these, so in a folder that is new to f2wse they must be free."""
    if not (folder / LEDGER).exists():
        for name in (makefile.APP, makefile.OBJECTS, run_log.NAME, run_log.CHECK_NAME, cache.NAME):
            if os.path.lexists(folder / name):
                text = "something that f2wse did not write is in the way; move it, or choose another folder"
                raise file_error(folder / name, text, Code.OUTPUT_FOLDER)
