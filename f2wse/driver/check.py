"""Runs a program under a check, and words what was found."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic
from f2wse.driver.build import build, program_environment
from f2wse.folder.findings import VARIABLE, CheckRequest, Difference, Findings, RegionFindings, decode
from f2wse.folder.ledger import replace_file
from f2wse.folder.options import Settings, Translation
from f2wse.folder.run_log import CHECK_NAME
from f2wse.ir.spelling import subscripted

_VERDICTS = {
    None: "ok",
    "precision": "PRECISION",
    "front-end": "FAULT",
    "device": "FAULT",
    "unknown": "DIFFERS",
}
_CAUSES = {
    "precision": "the device's rounding explains this, and the translation is not at fault; "
    "accept it with --tolerance, or keep the loop on the host with `!$f2wse host`",
    "front-end": "rounding does not explain this: the translation is at fault, since region.sir in 64 bits "
    "differs from the original too; please report it",
    "device": "rounding does not explain this: the CSL is at fault, since region.sir agrees with the "
    "original; unless you have edited it, please report it",
    "unknown": "rounding alone changes the way through this loop, so the cause cannot be told; "
    "try fewer steps with --steps",
}


def check_program(
    translation: Translation,
    settings: Settings,
    arguments: Sequence[str],
    tolerance: float | None,
    steps: int | None,
) -> bool:
    """Prints the table on stdout, after the program's own output, and messages on stderr."""
    app = build(translation)
    with tempfile.NamedTemporaryFile(prefix="f2wse-") as result:
        request = CheckRequest(tolerance, steps, result.name)
        findings = Findings(settings.device, request.single_tolerance, [])
        status = _run([str(app), *arguments], {**program_environment(settings), VARIABLE: request.encode()})
        if data := result.read():
            findings = decode(data)
    replace_file(translation.folder / CHECK_NAME, findings.encode())
    for region in (region for region in findings.regions if region.visits):
        print("", *_table(region), *_single(region, findings.tolerance), sep="\n", flush=True)
    messages = list(_messages(findings, translation, status))
    for message in messages:
        print(message, file=sys.stderr)
    passed = not any(message.level == "error" for message in messages)
    extent = f", which ended the program after {_count(steps, 'step')}" if steps and findings.stopped else ""
    verdict = f"passed within {_tolerances(findings)}" if passed else "FAILED"
    print(f"\nThe check on the device {findings.device}{extent}{extent and ','} {verdict}.")
    return passed


def _run(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as program:
        try:
            return program.wait()
        finally:
            program.terminate()


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _element(found: Difference) -> str:
    return subscripted(found.spelling, found.index)


def _error(found: Difference) -> str:
    return "-" if found.error is None else f"{found.error:.1e}" if found.error else "0"


def _table(region: RegionFindings) -> Iterator[str]:
    steps = f", {_count(region.steps, 'step')}" if region.steps else ""
    yield f"{region.file}:{region.line}: region {region.name}, {_count(region.visits, 'visit')}{steps}"
    rows = [("variable", "error", "where", "original", "device", "verdict")]
    for found in region.variables.values():
        detail = (f"{_element(found)} {found.when}", found.original, found.device)
        verdict = _VERDICTS[found.cause] + " (against the largest array)" * found.cancelled
        rows.append((found.spelling, _error(found), *(("", "", "") if found.error == 0 else detail), verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if region.variables else ():
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _tolerances(findings: Findings) -> str:
    used = {found.tolerance for region in findings.regions for found in region.variables.values()} - {0.0}
    widest, *others = sorted(used or {findings.tolerance}, reverse=True)
    return f"{widest:g}" + "".join(f", and {other:g} in real(8)" for other in others)


def _single(region: RegionFindings, tolerance: float) -> Iterator[str]:
    if (error := region.single_error) is not None:
        verdict = "would do" if error <= tolerance else "would not do"
        how = f"errors of up to {error:.1e}" if error < 1 else "other results altogether"
        yield f"  --precision single {verdict} on this input: it gives {how}"


def _messages(findings: Findings, translation: Translation, status: int) -> Iterator[Diagnostic]:
    for region in findings.regions:
        if region.failures:
            yield _failure(region)
        elif region.unfinished or not region.visits:
            yield _unfinished(region)
        elif region.variables and (
            blind := [mistake for mistake, is_so in region.blind_spots.items() if is_so]
        ):
            text = (
                f"this input is too bland to prove {region.name} right: a translation that {blind[0]} "
                "would pass too; try irregular data or more steps"
            )
            yield Diagnostic(region.file, region.line, "warning", text, Code.BLAND_INPUT)
    checked = {region.name for region in findings.regions if region.variables or region.parting}
    failed = {region.name for region in findings.regions if region.unfinished or not region.visits}
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        yield Diagnostic("f2wse", 0, "error", f"the program {how}", Code.PROGRAM_FAILED)
    elif not checked:
        text = "nothing was compared, because no region gave results on the device"
        yield Diagnostic("f2wse", 0, "error", text, Code.NOT_CHECKED)
    elif missed := [name for name in translation.regions if name not in checked | failed]:
        text = f"not checked, because this run got no results from them on the device: {', '.join(missed)}"
        yield Diagnostic("f2wse", 0, "warning", text, Code.NOT_CHECKED)


def _unfinished(region: RegionFindings) -> Diagnostic:
    """One that has sometimes run to its end may meet, say, a grid that is too small at other times."""
    cause = f": {region.unfinished}" if region.unfinished else ""
    if region.finished:
        text = f"some visits of {region.name} were not checked, because they ran on the host{cause}"
        return Diagnostic(region.file, region.line, "warning", text, Code.NOT_CHECKED)
    how = "never ran to its end" if region.visits else "never ran"
    text = f"{region.name} was reached, but {how} on the device{cause}"
    return Diagnostic(region.file, region.line, "error", text, Code.NOT_CHECKED)


def _failure(region: RegionFindings) -> Diagnostic:
    worst = max(region.failures, key=lambda found: found.severity)
    if worst is region.parting:
        what = f"the original comes to {worst.original} where the device comes to {worst.device}{worst.when}"
    else:
        what = f"{_element(worst)} is {worst.device} on the device and {worst.original} in the original"
    text = f"{what}; {_CAUSES[worst.cause or 'unknown']}"
    if worst.cause == "precision":
        return Diagnostic(region.file, region.line, "error", text, Code.CHECK_PRECISION)
    if worst.cause == "device" and region.branches_on_reals:
        text += (
            " (first try -O0: the loop compares reals, and a close comparison may have fallen the other way)"
        )
    return Diagnostic(region.file, region.line, "error", text, Code.CHECK_MISMATCH)
