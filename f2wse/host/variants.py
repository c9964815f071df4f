"""Finds or makes the folder whose CSL runs a region with the sizes of this run."""

from collections.abc import Mapping
from pathlib import Path

from f2wse.backend import compile_region
from f2wse.diagnostics import describe_bug
from f2wse.host.errors import RunError
from f2wse.host.folder import Ledger, digest, digest_of, edited_files, locked, read_ledger, write_files
from f2wse.host.manifest import Manifest
from f2wse.host.options import Settings
from f2wse.host.region_folder import VARIANT_PREFIX, region_files, target_for
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.passes.steps import is_limited

_NOT_RUN = ("region.sir", "reference.py", "self_test.py", "commands.sh")  # by the launcher, from that folder


def _own_ledger(output: Path, name: str) -> Ledger:
    prefix = f"{name}/"
    return {
        path.removeprefix(prefix): d for path, d in read_ledger(output).items() if path.startswith(prefix)
    }


def has_edited_code(output: Path, name: str) -> bool:
    return any(path not in _NOT_RUN for path in edited_files(output / name, _own_ledger(output, name)))


def folder_for(
    output: Path, manifest: Manifest, settings: Settings, region: Region, sizes: Mapping[str, int]
) -> tuple[Path, tuple[str, ...]]:
    """Also gives the backend's notes, if they are new. Raises Refusal if the backend does."""
    own, ledger = output / region.name, _own_ledger(output, region.name)
    edited = edited_files(own, ledger)
    target = target_for(settings)
    as_translated = sizes == manifest.regions[region.name] and target == target_for(manifest.settings)
    if as_translated and "region.sir" not in edited and not is_limited(region):
        return own, ()

    try:
        program = compile_region(region, sizes, target)
        files = region_files(region, sizes, target.arch, program)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal("internal-error", describe_bug(error), region.source) from error
    if all(digest(data) in ledger.get(name, ()) for name, data in files.items() if name not in _NOT_RUN):
        return own, program.notes
    if bypassed := [name for name in edited if name not in _NOT_RUN]:
        wanted = (
            ", ".join(f"{name}={value}" for name, value in sizes.items()) or f"the device {settings.device}"
        )
        reason = (
            f"{own / bypassed[0]} was edited by hand, but this run needs other code (for {wanted}); "
            "undo the edit, or translate for this run's sizes with --set and make it there"
        )
        raise RunError("hand-edit", reason)
    variant = own / f"{VARIANT_PREFIX}{digest_of(files)[:12]}"
    variant.mkdir(exist_ok=True)
    with locked(variant):
        write_files(variant, files)
    return variant, program.notes
