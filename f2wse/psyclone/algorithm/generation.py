"""Runs PSyclone on an algorithm file."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from f2wse.codes import Code
from f2wse.folder.errors import file_error
from f2wse.psyclone.sources.file_index import FileIndex, FileInfo


def generate(algorithm: FileInfo, index: FileIndex, distributed: bool, folder: Path) -> tuple[Path, Path]:
    """Gives the algorithm as Fortran, and its PSy layer, in this new folder. Raises InputError."""
    command = shutil.which(
        "psyclone", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )
    if not command:
        raise file_error(
            algorithm.path, "cannot find psyclone; install PSyclone 3.4 or later", Code.MISSING_TOOL
        )
    # PSyclone finds a kernel by its file's name, and refuses a folder that has two of that name.
    modules = folder / "modules"
    modules.mkdir(parents=True)
    for name in algorithm.uses:
        if (info := index.find(name, algorithm.path)) and info.has_kernel:
            (modules / f"{name}{'.F90' if info.path.suffix.isupper() else '.f90'}").symlink_to(
                info.path.resolve()
            )
    fortran, layer = folder / f"{algorithm.path.stem}.f90", folder / f"{algorithm.path.stem}_psy.f90"
    options = ["-api", "lfric", "-dm" if distributed else "-nodm", "-l", "output", "-d", str(modules)]
    outputs = ["-oalg", str(fortran), "-opsy", str(layer)]
    done = subprocess.run(
        [command, *options, *outputs, str(algorithm.path.absolute())],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode or not fortran.exists():
        said = (done.stderr.strip() or done.stdout.strip()).replace(str(modules), "the folders given")
        said = said.rpartition("\n")[2] if "Traceback" in said else re.sub(r"\s+", " ", said)
        raise file_error(algorithm.path, f"PSyclone has refused it: {said[:600]}", Code.ALGORITHM)
    return fortran, layer
