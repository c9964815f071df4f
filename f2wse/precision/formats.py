"""The two forms that a real(8) can take on the device."""

from dataclasses import dataclass
from typing import Any

from f2wse.ir.operators import LARGEST_REAL

STAND_IN = 2.0**128  # beyond the range, pairs hold its whole multiples


def stand_in(fraction: Any, exponent: Any) -> Any:
    """For a magnitude beyond the range as `frexp` splits it, or for an array of them. It keeps order."""
    return (2 + (2 * fraction + exponent - 129) * 2**14 // 1) * STAND_IN


@dataclass(frozen=True, slots=True)
class Format:
    name: str  # for messages
    bits: int
    largest: float  # of the codes. Beyond the range of f32, a pair can only be copied and compared

    @property
    def is_paired(self) -> bool:
        return self.bits > 24

    @property
    def out_of_reach(self) -> str:
        return f"its tolerance is finer than the device can reach in {self.name}"

    @property
    def noise(self) -> float:
        """A relative change that is smaller may be due to rounding alone."""
        return 2.0 ** -(self.bits * 3 // 4 if self.is_paired else 14)

    @property
    def tolerance(self) -> float:
        """The most that underflow may add to a result's error, relative to its largest magnitude."""
        return 2.0 ** -(self.bits * 4 // 5)

    @property
    def floor(self) -> float:
        """A result that is smaller throughout has lost more than that."""
        return 2.0**-126 / self.tolerance


PAIRS = Format("double precision", 48, (2**24 - 1) * STAND_IN)
SINGLES = Format("single precision", 24, LARGEST_REAL)
FORMATS = {"double": PAIRS, "single": SINGLES}
