"""Builds the user's own program with optimisation, and times it."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from f2wse.codes import Code
from f2wse.driver.makefile import given_flags
from f2wse.driver.result import Offload
from f2wse.folder.errors import file_error
from f2wse.folder.options import Options
from f2wse.fortran.command import command_in, split_variable

OPTIMISATION = "-O2"


def time_original(front: Offload, options: Options, arguments: Sequence[str]) -> float:
    """Seconds of one whole run, in the working folder and on our stdin. Raises InputError."""
    if not front.has_main:
        raise file_error("f2wse", "there is nothing to time: the files hold no main program", Code.NO_MAIN)
    if any(file.is_generated for file in front.files):
        raise file_error("f2wse", "there is nothing to time: a kernel has no original Fortran", Code.NO_MAIN)
    with tempfile.TemporaryDirectory(prefix="f2wse-") as folder:
        program = _built(front, options, Path(folder))
        start, before = time.perf_counter(), os.times()
        status = subprocess.run([program, *arguments], stdout=subprocess.DEVNULL, check=False).returncode
        elapsed, after = time.perf_counter() - start, os.times()
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        raise file_error(
            "f2wse", f"the original program {how}, so its time says nothing", Code.PROGRAM_FAILED
        )
    # On a busy machine the clock runs on without the program. With threads, CPU time passes faster than it.
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return min(elapsed, used or elapsed)


def _built(front: Offload, options: Options, folder: Path) -> Path:
    """Module files and objects go to the folder."""
    try:
        compiler = list(command_in(os.environ).program or ("gfortran",))
        libraries = split_variable("LDLIBS", os.environ)
    except ValueError as error:
        raise file_error("f2wse", str(error), Code.BUILD_FAILED) from None
    lenient = ["-std=legacy", "-ffree-line-length-none"] * ("gfortran" in compiler[-1])
    common = [*lenient, *given_flags(options), *options.dialect.fflags, OPTIMISATION]
    objects = [str(folder / f"{number}.o") for number in range(len(front.files))]
    for file, target in zip(front.files, objects, strict=True):
        source = file.path.absolute()
        flags = [f"-I{source.parent}", *options.dialect.language(source)]
        _call([*compiler, *common, *flags, "-c", str(source), "-o", target], folder)
    _call([*compiler, *options.dialect.fflags, *objects, *libraries, "-o", str(folder / "original")], None)
    return folder / "original"


def _call(command: list[str], folder: Path | None) -> None:
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        text = f"cannot run {command[0]}: {error.strerror}; install gfortran, or set FC"
        raise file_error("f2wse", text, Code.MISSING_TOOL) from None
    if done.returncode:
        sys.stderr.write(done.stderr.decode(errors="replace"))
        raise file_error("f2wse", f"the original did not build: {shlex.join(command)}", Code.BUILD_FAILED)
