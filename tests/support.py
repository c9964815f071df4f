"""Runs Fortran programs under `f2wse run` and holds their output against gfortran's.

run = matches_gfortran(write(tmp_path, SOURCE), tmp_path, "--device", "numpy")
run.assert_offloaded()   # every line marked `! hot` ran on the device
"""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from dataclasses import dataclass
from pathlib import Path

from fork_server import forking_python

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests" / "end_to_end" / "cases"
SAMPLES = ROOT / "fortran_samples"
F2WSE = [sys.executable, "-m", "f2wse.cli.main"]
FRESH = {"F2WSE_PYTHON": ""}
_READ_AT_START = ("F2WSE_PYTHON", "PYTHON", "LANG", "LC_", "HOME", "XDG_")

TOLERANCE = 1e-4  # of the largest real printed nearby
NEARBY = 3  # lines on either side
SECONDS = 300  # for one command; only a hang takes this long


def write(folder: Path, text: str, name: str = "program.f90") -> Path:
    """Free-form text may be indented as a whole."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if path.suffix.lower() == ".f" else textwrap.dedent(text).lstrip("\n"))
    return path


def environment(**changes: str) -> dict[str, str]:
    """Without the settings of whoever runs the tests, and with f2wse's own faults raised."""
    theirs = ("F2WSE_", "FC", "FFLAGS", "LDLIBS", "MAKEFLAGS", "MFLAGS", "CMADDR", "COLUMNS")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return {**clean, "F2WSE_DEBUG": "1", **changes}


def call(command, cwd: Path, stdin: str = "", **env: str) -> subprocess.CompletedProcess[str]:
    """f2wse starts as a fork, which is faster. `**FRESH`, or a variable of Python's, starts it anew."""
    words = [str(word) for word in command]
    if not any(name.startswith(_READ_AT_START) for name in env):
        env["F2WSE_PYTHON"] = forking_python()
        if words[: len(F2WSE)] == F2WSE:
            words[0] = forking_python()
    return subprocess.run(
        words,
        cwd=cwd,
        input=stdin,
        env=environment(**env),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=SECONDS,
        check=False,
    )


def succeed(command, cwd: Path, stdin: str = "", **env: str) -> subprocess.CompletedProcess[str]:
    done = call(command, cwd, stdin, **env)
    assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout[-2000:]}\n{done.stderr}"
    return done


def f2wse(*arguments, cwd: Path, stdin: str = "", **env: str) -> subprocess.CompletedProcess[str]:
    return call([*F2WSE, *arguments], cwd, stdin, **env)


def with_f2wse_on_path() -> str:
    """A value for PATH."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def snapshot(folder: Path) -> dict[Path, tuple[bytes, int]]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def gfortran_output(sources: list[Path], folder: Path, *flags: str, stdin: str = "") -> str:
    """What the unmodified program prints. Its own folder keeps its module files apart."""
    plain = folder / "plain"
    plain.mkdir(exist_ok=True)
    succeed(["gfortran", "-std=legacy", "-ffp-contract=off", *flags, *sources, "-o", "plain"], plain)
    return succeed([plain / "plain"], folder, stdin).stdout


def assert_same_output(expected: str, actual: str) -> None:
    """Text and integers must be equal. Reals may differ by rounding, measured against those around them."""
    want, got = ([line.split() for line in text.splitlines()] for text in (expected, actual))
    sizes = [[abs(_real(word) or 0.0) for word in row] for row in want]
    assert any(want), "gfortran's output is empty, so it proves nothing"
    assert all(math.isfinite(size) for row in sizes for size in row), "gfortran's output is not finite"
    assert [len(row) for row in got] == [len(row) for row in want], "the output has another shape"
    peaks = [max(row, default=0.0) for row in sizes]
    for n, (row, other) in enumerate(zip(want, got, strict=True)):
        limit = TOLERANCE * max(peaks[max(0, n - NEARBY) : n + NEARBY + 1])
        for a, b in zip(row, other, strict=True):
            x, y = _real(a), _real(b)
            close = a == b or (x is not None and y is not None and abs(x - y) <= limit)
            assert close, f"output line {n + 1} has {b}, where gfortran has {a}"


def _real(word: str) -> float | None:
    try:
        return None if re.fullmatch(r"[+-]?\d+", word) else float(word)
    except ValueError:
        return None


@dataclass(frozen=True)
class Run:
    sources: list[Path]
    out: Path
    stdout: str
    stderr: str
    expected: str = ""  # gfortran's output

    @property
    def report(self) -> dict:
        return json.loads((self.out / "report.json").read_text())

    @property
    def log(self) -> dict:
        return json.loads((self.out / "run.json").read_text())

    @property
    def declined(self) -> list[str]:
        """The codes."""
        return [entry["code"] for entry in self.report["declined"]]

    @property
    def launches(self) -> dict[str, int]:
        """Of the regions that ran on the device every time."""
        return {r["name"]: r["launches"] for r in self.log["regions"] if r["launches"] and not r["fallbacks"]}

    def assert_offloaded(self, launches: int | None = None) -> None:
        """A region ran on the device, as did every line marked `! hot`, in at most so many launches."""
        assert self.launches, f"nothing ran on the device:\n{self.stderr}"
        regions = (region for region in self.report["regions"] if region["name"] in self.launches)
        ran = {(Path(s["file"]).name, s["line"]) for region in regions for s in region["statements"]}
        hot = {
            (source.name, number)
            for source in self.sources
            for number, line in enumerate(source.read_text("latin-1").split("\n"), 1)
            if re.search(r"! hot\b", line)
        }
        assert hot <= ran, f"left on the host: {sorted(hot - ran)}\n{self.stderr}"
        assert launches is None or max(self.launches.values()) <= launches, self.launches


def matches_gfortran(
    sources: Path | list[Path], folder: Path, *options: str, stdin: str = "", **env: str
) -> Run:
    """`sources` are in an order in which gfortran compiles them. The output goes to `folder`/out."""
    sources = [sources] if isinstance(sources, Path) else sources
    shared = [option for option in options if option.startswith(("-D", "-I"))]
    expected = gfortran_output(sources, folder, *shared, *shlex.split(env.get("FFLAGS", "")), stdin=stdin)
    done = succeed([*F2WSE, "run", *sources, "-o", "out", *options], folder, stdin, **env)
    assert "[internal-error]" not in done.stderr, done.stderr
    assert_same_output(expected, done.stdout)
    return Run(sources, folder / "out", done.stdout, done.stderr, expected)


def fortran_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".f", ".f90"))


def samples() -> list[Path]:
    """Each is a whole program: a file, or a folder of files."""
    folders = (
        path for path in SAMPLES.iterdir() if path.is_dir() and path.name not in ("psyclone", "tutorial")
    )
    return fortran_files(SAMPLES) + sorted(folders)


def check_case(case: Path, folder: Path, *options: str, **env: str) -> Run:
    """Also holds a case to what its comments say: `! expect: offload`, `! launches: N` and `! loads: N`.

    `! flags: ...` gives options for f2wse, and `! fflags: ...` the compiler's flags for both builds.
    A case may be a folder, whose files compile in the order of their names.
    """
    sources = fortran_files(case) if case.is_dir() else [case]
    for data in case.glob("*.mtx"):
        shutil.copy(data, folder)
    text = "\n".join(source.read_text("latin-1") for source in sources)
    flags, limit = re.search(r"^! flags:(.*)$", text, re.M), re.search(r"^! launches: (\d+)", text, re.M)
    if fflags := re.search(r"^! fflags:(.*)$", text, re.M):
        env["FFLAGS"] = fflags[1].strip()
    run = matches_gfortran(sources, folder, *options, *shlex.split(flags[1] if flags else ""), **env)
    if "expect: offload" in text or case.is_relative_to(SAMPLES):
        run.assert_offloaded(int(limit[1]) if limit else None)
    if loads := re.search(r"^! loads: (\d+)", text, re.M):
        assert sum(region["loads"] for region in run.log["regions"]) <= int(loads[1])
    return run
