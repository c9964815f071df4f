"""`cslc` and `cs_python`. The devices emulator and sdk differ only in the programs behind those names."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f2wse.codes import Code
from f2wse.folder.errors import RunError, file_error
from f2wse.folder.installation import installation
from f2wse.folder.ledger import as_json, digest, digest_of, locked, replace_file
from f2wse.folder.options import Settings
from f2wse.folder.region import COMPILED_PREFIX, VARIANT_PREFIX, cslc_options
from f2wse.folder.run_log import RegionLog
from f2wse.host.server import Server, kill_group

_RECORD = ".f2wse-complete"  # in a folder of cslc's: what it wrote there, or that the program was too large
_LINES_SHOWN = 30
_TOO_LARGE = "ran out of PE memory"  # the linker's words, whichever section overflows


class Rejection(RunError):
    """The compiler did not take a folder's CSL."""

    def __init__(self, folder: Path, output: str) -> None:
        shown = "\n".join(output.splitlines()[-_LINES_SHOWN:])
        super().__init__(Code.CSLC_FAILED, f"cslc rejected {folder}:\n{shown}")
        self.output = output
        self.is_too_large = _TOO_LARGE in output


@dataclass(frozen=True, slots=True)
class Toolchain:
    """Tools run in the region's folder, on relative paths, since the SDK's container sees nothing else."""

    settings: Settings
    environment: Mapping[str, str]
    identity: str  # changes with the compiler
    scratch: Path  # lasts for one run

    def compile(self, folder: Path) -> list[str]:
        """Compiles unless the same files were compiled before. Gives the command that serves the result.

        Raises Rejection, or OSError if the folder cannot be read or written.
        """
        settings = self.settings
        description = json.loads((folder / "region.json").read_bytes())
        options = cslc_options(description["arch"], description["pes"], settings.on_hardware)
        recipe = " ".join([self.identity, *options]).encode(errors="replace")
        name = COMPILED_PREFIX + digest_of({**_sources(folder), "": recipe})[:12]
        if settings.device == "sdk" and settings.appliance:
            script = [_appliance_python(), "run.py", "--name", name, "--appliance", settings.appliance]
            script += [f"--mgmt-namespace={settings.mgmt_namespace}"] * bool(settings.mgmt_namespace)
            script += ["--disable-version-check"] * settings.disable_version_check
            compiler, server = [*script, f"--cslc={' '.join(options)}", "--compile"], [*script, "--serve"]
        else:
            compiler = ["cslc", "layout.csl", *options, "-o", name]
            server = ["cs_python", "run.py", "--name", name, "--serve"]
            server += ["--cmaddr", str(settings.cmaddr)] * settings.on_hardware
        with locked(folder):
            record = _record(folder / name)
            if record is None:
                record = self._compile_afresh(compiler, folder, folder / name)
        if "rejected" in record:
            raise Rejection(folder, record["rejected"])
        return server

    def start(self, folder: Path, command: list[str], log: RegionLog) -> Server:
        width, height = json.loads((folder / "region.json").read_bytes())["pes"]
        if self.settings.device == "sdk":
            return Server(command, folder, self.environment, log, (width, height), None)
        statistics = Path(tempfile.mkdtemp(dir=self.scratch)) / "statistics.json"
        environment = {**self.environment, "F2WSE_EMULATOR_STATS": str(statistics)}
        return Server(command, folder, environment, log, (width, height), statistics)

    def _compile_afresh(self, command: list[str], folder: Path, output: Path) -> dict[str, Any]:
        """A failed link is recorded too, since it would fail again. Another failure may be a passing one."""
        if output.is_dir() and not output.is_symlink():
            shutil.rmtree(output)
        output.unlink(missing_ok=True)
        with subprocess.Popen(
            command,
            cwd=folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                said = process.communicate()[0].decode(errors="replace")
            except BaseException:
                kill_group(process)
                raise
        record: dict[str, Any]
        if process.returncode == 0:
            paths = (path for path in output.rglob("*") if path.is_file())
            record = {"files": {str(path.relative_to(output)): digest(path.read_bytes()) for path in paths}}
        elif _TOO_LARGE in said:
            record = {"files": {}, "rejected": said}
        elif process.returncode < 0:
            cause = ", perhaps for lack of memory" * (process.returncode == -signal.SIGKILL)
            raise Rejection(folder, f"{said}it was killed by signal {-process.returncode}{cause}")
        else:
            raise Rejection(folder, said or f"it ended with status {process.returncode}")
        replace_file(output / _RECORD, as_json(record))
        return record


def _record(output: Path) -> dict[str, Any] | None:
    """None unless the compiler has finished with the folder, and all that it wrote is as it left it."""
    try:
        record: dict[str, Any] = json.loads((output / _RECORD).read_bytes())
        intact = all(digest((output / name).read_bytes()) == held for name, held in record["files"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return record if intact and (record["files"] or isinstance(record.get("rejected"), str)) else None


def require_tools(settings: Settings) -> None:
    if advice := _missing_tool(settings):
        raise file_error("f2wse", advice, Code.MISSING_TOOL)


def _missing_tool(settings: Settings) -> str | None:
    """What to install before the device can be used, if anything."""
    if settings.device != "sdk":
        return None
    if settings.appliance:
        if "F2WSE_APPLIANCE_PYTHON" in os.environ or _has_module("cerebras.sdk.client"):
            return None
        return (
            "appliance mode needs the package cerebras-sdk; install f2wse with its extra `appliance`, "
            "or set F2WSE_APPLIANCE_PYTHON to a Python that has it"
        )
    if missing := [tool for tool in ("cslc", "cs_python") if shutil.which(tool) is None]:
        return (
            f"cannot find {' or '.join(missing)}; install the Cerebras SDK 2.10 and put its folder on PATH, "
            "or use the device emulator"
        )
    return None


@contextmanager
def find_toolchain(settings: Settings) -> Iterator[Toolchain]:
    require_tools(settings)
    with tempfile.TemporaryDirectory(prefix="f2wse-") as scratch:
        if settings.device == "sdk":
            compiler = None if settings.appliance else shutil.which("cslc")
            identity = (
                f"{os.path.realpath(compiler)} {os.stat(compiler).st_mtime_ns}" if compiler else "appliance"
            )
            # The tools run in another folder than the one that PATH may be relative to.
            path = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
            yield Toolchain(settings, {**os.environ, "PATH": path}, identity, Path(scratch))
            return
        from f2wse.emulator.environment import ARITHMETIC
        from f2wse.emulator.tools import emulated_tools

        with emulated_tools() as environment:
            identity = f"emulator {installation()} {environment.get(ARITHMETIC, '')}"
            yield Toolchain(settings, environment, identity, Path(scratch))


def _sources(folder: Path) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*.csl"))
    own = (
        p
        for p in paths
        if not p.parts[0].startswith((VARIANT_PREFIX, COMPILED_PREFIX)) and p.parts[0] != "out"
    )
    return {str(path): (folder / path).read_bytes() for path in own}


def _appliance_python() -> str:
    return os.environ.get("F2WSE_APPLIANCE_PYTHON") or sys.executable


def _has_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ImportError:
        return False
