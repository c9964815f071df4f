"""What became of each kernel, as port.json, port.csv and the closing tables."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Literal, get_args

from rich.table import Table
from rich.text import Text

from f2wse.codes import Code
from f2wse.folder.ledger import as_json
from f2wse.psyclone.psy_layer.replacement import listed

JSON_NAME, CSV_NAME = "port.json", "port.csv"
REASONS_SHOWN = 15

Status = Literal["verified", "ported", "declined", "mismatch"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    file: str
    line: int
    status: Status
    reason: str = ""  # for a kernel that is ported: what it lacks, or why it is not verified
    code: str = ""
    where: str = ""  # the line that the reason is about
    kind: str = "unreadable"  # its class
    routine: str = ""  # that replaces the loop
    regions: Sequence[str] = ()
    stencil_depth: int = 0  # the greatest of `stencil_depths`
    halo: int = 0
    closed_edges: bool = False
    trials: int = 0
    meshes: Sequence[str] = ()
    largest_error: float | None = None
    stencil_depths: Sequence[int] = ()  # a call with any other runs the original loop
    not_run: Sequence[str] = ()  # as FILE:LINE, the statements that keep it from being verified
    spaces: Sequence[str] = ()  # for each version, the actual ones that unnamed spaces were taken for
    # Of the largest of its device programs, as the folder holds them.
    layers: int | None = None
    pe_bytes: int | None = None
    cycles: int | None = None


def commonest_reasons(outcomes: Sequence[Outcome]) -> list[tuple[str, int, str]]:
    """Each code with its count and its commonest text."""
    texts: dict[str, Counter[str]] = {}
    for outcome in outcomes:
        if outcome.code:
            texts.setdefault(outcome.code, Counter())[outcome.reason] += 1
    rows = [(code, counts.total(), counts.most_common(1)[0][0]) for code, counts in texts.items()]
    return sorted(rows, key=lambda row: (-row[1], row[0]))


def json_report(outcomes: Sequence[Outcome]) -> bytes:
    counts = Counter(outcome.status for outcome in outcomes)
    reasons = [{"code": code, "kernels": n, "example": text} for code, n, text in commonest_reasons(outcomes)]
    totals = {status: counts[status] for status in STATUSES}
    return as_json(
        {"format": 1, "totals": totals, "reasons": reasons, "kernels": list(map(asdict, outcomes))}
    )


def csv_report(outcomes: Sequence[Outcome]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["format", *(field.name for field in fields(Outcome))])
    writer.writerows([1, *map(_cell, asdict(outcome).values())] for outcome in outcomes)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    value = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
    risky = isinstance(value, str) and (
        value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r")
    )
    return f"'{value}" if risky else value


def tables(outcomes: Sequence[Outcome]) -> list[Table]:
    classes = Table("class", box=None, pad_edge=False)
    for heading in ("kernels", *STATUSES):
        classes.add_column(heading, justify="right")
    kinds = Counter(outcome.kind for outcome in outcomes)
    for kind in (*(name for name, _ in kinds.most_common()), "all"):
        counts = Counter(outcome.status for outcome in outcomes if kind in (outcome.kind, "all"))
        classes.add_row(kind, str(counts.total()), *(str(counts[status]) for status in STATUSES))
    reasons = Table(box=None, pad_edge=False)
    reasons.add_column("kernels", justify="right")
    reasons.add_column("reason", no_wrap=True)
    reasons.add_column("for example")
    for code, count, text in commonest_reasons(outcomes)[:REASONS_SHOWN]:
        reasons.add_row(str(count), code, Text(printable(text)))
    return [classes, reasons] if reasons.rows else [classes]


def notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """What limits the verdict on each port."""
    for kernel in (outcome for outcome in outcomes if outcome.routine):
        start = f"{kernel.file}:{kernel.line}"
        if kernel.stencil_depths:
            text = f"is {kernel.status} only for a stencil depth of {listed(kernel.stencil_depths)}"
            yield f"{start}: note: {kernel.name} {text}; others need --stencil-depth [stencil]"
        if kernel.spaces:
            text = f"is {kernel.status} only for {' or '.join(kernel.spaces)}"
            yield f"{start}: note: {kernel.name} {text}; others need --spaces [function-space]"
        if kernel.code:
            severity = "warning" if kernel.code == Code.NOT_VERIFIED else "note"
            yield f"{kernel.where or start}: {severity}: {kernel.name}: {kernel.reason} [{kernel.code}]"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)
