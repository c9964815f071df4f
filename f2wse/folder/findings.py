"""What a check is asked for and what it has found: the two ends of check.json."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from f2wse.folder.ledger import as_json

VARIABLE = "F2WSE_CHECK"  # holds the request, for the launcher
FORMAT = 1

TOLERANCE, DOUBLE_TOLERANCE = 1e-4, 1e-10  # by default, for 7 and for 14 digits

# "precision" is rounding on the device. The next two are faults: before the IR, and after it.
Cause = Literal["precision", "front-end", "device", "unknown"]


@dataclass(frozen=True, slots=True)
class CheckRequest:
    tolerance: float | None
    steps: int | None
    result: str  # the file for the findings

    @property
    def single_tolerance(self) -> float:
        return TOLERANCE if self.tolerance is None else self.tolerance

    @property
    def double_tolerance(self) -> float:
        return DOUBLE_TOLERANCE if self.tolerance is None else self.tolerance

    def encode(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True, slots=True)
class Difference:
    """The largest in one variable. Values are text, because JSON has no NaN."""

    name: str
    error: float | None  # relative to the variable's largest magnitude; None if there is no such measure
    index: tuple[int, ...]
    original: str
    device: str
    when: str
    cause: Cause | None  # None within the tolerance
    cancelled: bool = False  # the error is relative to the largest array instead
    spelling: str = ""  # the variable as the user writes it
    tolerance: float = 0.0  # that it was held to

    @property
    def severity(self) -> tuple[int, float]:
        kind = 0 if self.cause is None else 1 if self.cause == "precision" else 2
        return kind, float("inf") if self.error is None else self.error


@dataclass(slots=True)
class RegionFindings:
    name: str
    file: str
    line: int
    visits: int = 0  # that were checked
    finished: int = 0  # of those, how many to their end
    steps: int = 0  # counted only under a limit
    variables: dict[str, Difference] = field(default_factory=dict)
    parting: Difference | None = None  # where the device took another way than the original
    unfinished: str | None = None  # why the device did not finish a visit, the first time
    branches_on_reals: bool = False
    single_error: float | None = None  # the largest that single precision would give, at most 1
    blind_spots: dict[str, bool] = field(
        default_factory=dict
    )  # for each mistake, whether it would still pass

    def note(self, found: Difference) -> None:
        earlier = self.variables.get(found.name)
        if earlier is None or found.severity > earlier.severity:
            self.variables[found.name] = found

    @property
    def failures(self) -> list[Difference]:
        return [found for found in (*self.variables.values(), self.parting) if found and found.cause]


@dataclass(slots=True)
class Findings:
    device: str
    tolerance: float
    regions: list[RegionFindings]
    stopped: bool = False  # the program was ended, because the limit on steps was reached

    def encode(self) -> bytes:
        return as_json({"format": FORMAT, **asdict(self)})


def decode(data: bytes) -> Findings:
    def difference(stored: dict[str, Any]) -> Difference:
        return Difference(**{**stored, "index": tuple(stored["index"])})

    stored = json.loads(data)
    regions = []
    for region in stored["regions"]:
        region["variables"] = {name: difference(found) for name, found in region["variables"].items()}
        region["parting"] = region["parting"] and difference(region["parting"])
        regions.append(RegionFindings(**region))
    return Findings(stored["device"], stored["tolerance"], regions, stored["stopped"])
