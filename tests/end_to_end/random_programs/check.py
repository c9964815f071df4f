"""Runs one random program under gfortran and on both devices."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import support
from end_to_end.random_programs.comparison import difference
from end_to_end.random_programs.program import Program, draw

import f2wse

NUDGE = 5e-6  # further than rounding usually moves a value
# The host may finish the work after these, but in a valid program they are faults of ours.
FAULTS = re.compile(r"Traceback|\[(internal-error|cslc-failed|device-failed|launcher-error|fault)\]")


@dataclass(frozen=True)
class Outcome:
    offloaded: frozenset[str]  # the forms that ran on the emulator, and "a part" if anything did
    reasons: frozenset[str]  # the codes of what was declined, or left to the host at run time
    is_close_call: bool  # the outputs differ, but a value is within rounding of a threshold


def check(program: Program, folder: Path) -> Outcome:
    """Raises AssertionError on a mismatch, a stop, a build failure or an internal error.

    Reusing the folder saves compiling the Fortran runtime again.
    """
    source, out = support.write(folder, program.text), folder / "out"
    expected = support.gfortran_output([source], folder)
    translation = f2wse.translate(
        source, out, arch=program.arch, fabric=program.fabric, precision=program.kinds.precision
    )
    reasons = {diagnostic.code for diagnostic in translation.declined}
    assert "internal-error" not in reasons, "\n".join(map(str, translation.declined))
    support.succeed(["make"], out)
    is_close_call = False
    for device in ("numpy", "emulator"):
        (out / "run.json").unlink(missing_ok=True)
        settings = {"F2WSE_DEVICE": device, "F2WSE_EMULATOR_SEED": str(program.schedule)}
        done = support.succeed([out / "app"], folder, **settings)
        assert not FAULTS.search(done.stderr), f"on {device}: {done.stderr}"
        reasons.update(re.findall(r"warning: .*\[([a-z-]+)\]$", done.stderr, re.M))
        if mismatch := difference(expected, done.stdout, program.scales, program.kinds.tolerance):
            is_close_call = _hangs_on_a_threshold(program, expected, folder / "nudged")
            assert is_close_call, f"on {device}: {mismatch}"
    return Outcome(_offloaded(program, out), frozenset(reasons), is_close_call)


def _hangs_on_a_threshold(program: Program, expected: str, folder: Path) -> bool:
    """Whether gfortran's own answer changes when the thresholds move by about a rounding error."""
    for nudge in (NUDGE, -NUDGE):
        source = support.write(folder, draw(program.seed, program.number, nudge).text)
        if difference(
            expected, support.gfortran_output([source], folder), program.scales, program.kinds.tolerance
        ):
            return True
    return False


def _offloaded(program: Program, out: Path) -> frozenset[str]:
    ran = support.Run([], out, "", "").launches if (out / "run.json").exists() else {}
    regions = [r for r in json.loads((out / "report.json").read_text())["regions"] if r["name"] in ran]
    lines = {statement["line"] for region in regions for statement in region["statements"]}
    forms = (form for line, own in program.forms.items() if line in lines for form in own)
    return frozenset([*forms, *["a part", program.kinds.name] * bool(regions)])
