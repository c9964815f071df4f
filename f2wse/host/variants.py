"""Finds or makes the compiled program that runs a region with the sizes of this run."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from f2wse.backend import Program, compile_region
from f2wse.backend.target import Target
from f2wse.codes import Code
from f2wse.diagnostics import InputError, describe_bug
from f2wse.folder.errors import RunError
from f2wse.folder.ledger import (
    Files,
    Ledger,
    digest,
    digest_of,
    edited_files,
    locked,
    read_ledger,
    write_files,
    write_ledger,
)
from f2wse.folder.manifest import Manifest
from f2wse.folder.region import VARIANT_PREFIX, region_files, target_for
from f2wse.host.toolchain import Rejection, Toolchain
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.ir.spelling import setting_name
from f2wse.passes.joining import is_joint
from f2wse.passes.steps import is_limited

_NOT_RUN = (
    "region.sir",
    "reference.py",
    "self_test.py",
    "log.py",
    "commands.sh",
)  # by the launcher, from that folder
_SHRINKINGS = (7 / 8, 3 / 4, 1 / 2, 1 / 2)  # of the arrays' bytes, after each link that has failed


@dataclass(frozen=True, slots=True)
class DeviceProgram:
    """`Toolchain.start` takes the first two."""

    folder: Path
    command: list[str]
    notes: tuple[tuple[str, Code], ...]  # the text and the code of what the user has not been told yet
    is_edited: bool


def _own_ledger(output: Path, name: str) -> Ledger:
    prefix = f"{name}/"
    return {
        path.removeprefix(prefix): d for path, d in read_ledger(output).items() if path.startswith(prefix)
    }


def has_edited_code(output: Path, name: str) -> bool:
    return any(path not in _NOT_RUN for path in edited_files(output / name, _own_ledger(output, name)))


def device_program(
    output: Path, manifest: Manifest, toolchain: Toolchain, region: Region, sizes: Mapping[str, int]
) -> DeviceProgram:
    """Raises Refusal if the original loop must run, and RunError if that would bypass a hand edit."""
    try:
        return _Search(output, manifest, toolchain, region, sizes).program()
    except OSError as error:
        reason = f"its device program cannot be prepared: {error.strerror}: {error.filename or output}"
        raise Refusal(Code.OUTPUT_FOLDER, reason, region.source) from None


class _Search:
    def __init__(
        self, output: Path, manifest: Manifest, toolchain: Toolchain, region: Region, sizes: Mapping[str, int]
    ) -> None:
        self.manifest = manifest
        self.toolchain = toolchain
        self.region = region
        self.sizes = sizes
        self.own = output / region.name
        self.ledger = _own_ledger(output, region.name)
        self.edited = edited_files(self.own, self.ledger)
        self.edited_code = [name for name in self.edited if name not in _NOT_RUN]
        self.is_edited = bool(self.edited_code)  # or its variant is
        # A region that no nominal sizes suit has no program of its own.
        needed = {"region.json", *self.ledger}.difference(_NOT_RUN)
        self.is_whole = all((self.own / name).is_file() for name in needed)
        self.plans: dict[Target, tuple[Program, Files]] = {}
        self.notes: list[tuple[str, Code]] = []

    def program(self) -> DeviceProgram:
        """The best plan that links."""
        target, source = target_for(self.toolchain.settings), self.region.source
        shares = iter(_SHRINKINGS)
        while True:
            folder = self.folder(target)
            try:
                command = self.toolchain.compile(folder)
                return DeviceProgram(folder, command, tuple(self.notes), self.is_edited)
            except Rejection as rejection:
                if self.edited_code:
                    raise
                said = " ".join(_errors(rejection.output))
                if not rejection.is_too_large:
                    raise Refusal(Code.CSLC_FAILED, f"cslc failed on {folder}: {said}", source) from None
            failed = self.plan(target)[0].pe_bytes
            reason = f"its code did not link beside {failed:,} bytes of arrays on each PE ({said})"
            try:
                target = replace(target, array_bytes=int(failed * next(shares)))
                self.plan(target)
            except (StopIteration, Refusal):
                raise Refusal(Code.DOES_NOT_FIT, f"{reason}, and no smaller plan is left", source) from None
            self.notes = [(f"{reason}, so a smaller plan runs", Code.PLACEMENT)]

    def plan(self, target: Target) -> tuple[Program, Files]:
        if target not in self.plans:
            try:
                program = compile_region(self.region, self.sizes, target)
                self.plans[target] = program, region_files(self.region, self.sizes, target.arch, program)
            except (Refusal, MemoryError):
                raise
            except Exception as error:
                raise Refusal(Code.INTERNAL_ERROR, describe_bug(error), self.region.source) from error
        return self.plans[target]

    def folder(self, target: Target) -> Path:
        """One that the tools can write in. The translation's own is used if it holds the same code."""
        manifest, region = self.manifest, self.region
        has_sizes = self.sizes.items() <= manifest.regions[region.name].items()  # dead arms need none
        as_translated = has_sizes and target == target_for(manifest.settings) and not is_joint(region)
        if as_translated and self.is_whole and "region.sir" not in self.edited and not is_limited(region):
            return self.writable(self.own)
        program, files = self.plan(target)
        self.notes += [(text, Code.PLACEMENT) for text in program.notes]
        run = {name: data for name, data in files.items() if name not in _NOT_RUN}
        if self.is_whole and all(digest(data) in self.ledger.get(name, ()) for name, data in run.items()):
            return self.writable(self.own)
        if self.edited_code:
            raise RunError(Code.HAND_EDIT, self.bypassed())
        variant = self.own / f"{VARIANT_PREFIX}{digest_of(files)[:12]}"
        try:
            self.restore(variant, files)
        except (OSError, InputError):  # read-only or full, or something else is in the way
            variant = Path(tempfile.mkdtemp(dir=self.toolchain.scratch))
            write_files(variant, files)
        return self.writable(variant)

    def bypassed(self) -> str:
        given = (f"{setting_name(self.region.spelled(name))}={value}" for name, value in self.sizes.items())
        wanted = ", ".join(given) or f"the device {self.toolchain.settings.device}"
        return (
            f"{self.own / self.edited_code[0]} was edited by hand, but this run needs other code "
            f"(for {wanted}); undo the edit, or translate for this run's sizes with --set and make it there"
        )

    def restore(self, variant: Path, files: Files) -> None:
        """An edit of the CSL takes effect. A damaged file is set aside, and made again."""
        variant.mkdir(parents=True, exist_ok=True)
        with locked(variant):
            for name, data in files.items():
                path = variant / name
                if path.is_file() and _is_damaged(name, held := path.read_bytes(), data):
                    aside = path.replace(path.with_name(f"{name}.changed-{digest(held)[:8]}"))
                    self.notes.append(
                        (f"{path} was damaged, so it is made again; see {aside.name}", Code.HAND_EDIT)
                    )
                self.is_edited |= path.is_file() and path.read_bytes() != data
            write_ledger(variant, {name: [digest(data)] for name, data in files.items()})
            write_files(variant, files)

    def writable(self, folder: Path) -> Path:
        """The compiler writes in the folder, and so does the vendor's simulator."""
        if os.access(folder, os.W_OK):
            return folder
        copy = Path(tempfile.mkdtemp(dir=self.toolchain.scratch))
        for path in folder.rglob("*"):
            name = path.relative_to(folder)
            if path.is_file() and not name.parts[0].startswith(VARIANT_PREFIX):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy / name)
        return copy


def _is_damaged(name: str, held: bytes, written: bytes) -> bool:
    """A crash or a full disk cuts a file short, or leaves zeros in it. No editor does."""
    return held != written and (not name.endswith(".csl") or written.startswith(held) or b"\0" in held)


def _errors(output: str) -> list[str]:
    """The compiler's first few errors, or else its last words."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
