"""Puts the emulated `cslc` and `cs_python` on a PATH. Cheap to import: no NumPy and no parser."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from f2wse.emulator.environment import STRICT

# -P keeps the working directory, where the user's files are, out of the module search path.
_LAUNCHER = '#!/bin/sh\nexec {python} -P -m f2wse.emulator.{tool} "$@"\n'


@contextmanager
def emulated_tools(strict: bool = True) -> Iterator[dict[str, str]]:
    """A copy of the environment in which the two commands are ours.

    `strict` turns hazards into errors, unless the user's environment says otherwise.
    """
    with tempfile.TemporaryDirectory(prefix="f2wse-tools-") as folder:
        for tool in ("cslc", "cs_python"):
            launcher = Path(folder, tool)
            launcher.write_text(_LAUNCHER.format(python=shlex.quote(sys.executable), tool=tool))
            launcher.chmod(0o755)
        environment = dict(os.environ)
        environment["PATH"] = os.pathsep.join([folder, environment.get("PATH", os.defpath)])
        environment.setdefault(STRICT, str(int(strict)))
        yield environment


def run_script(script: Path, args: Sequence[str]) -> int:
    """Runs a shell script in the current directory. Hazards only warn, since the CSL may be anyone's."""
    if not script.is_file():
        print(f"{script}: error: no such file", file=sys.stderr)
        return 1
    with emulated_tools(strict=False) as environment:
        status = subprocess.run(["bash", "--", str(script), *args], env=environment, check=False).returncode
    return status if status >= 0 else 128 - status
