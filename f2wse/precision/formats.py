"""The two forms that a real(8) can take on the device."""

from dataclasses import dataclass

from f2wse.ir.operators import LARGEST_REAL


@dataclass(frozen=True, slots=True)
class Format:
    name: str  # for messages
    bits: int
    largest: float  # of the codes. Beyond the range of f32, a pair can only be copied and compared

    @property
    def is_paired(self) -> bool:
        return self.bits > 24

    @property
    def tolerance(self) -> float:
        """The most that underflow may add to a result's error, relative to its largest magnitude."""
        return 2.0 ** -(self.bits * 4 // 5)

    @property
    def floor(self) -> float:
        """A result that is smaller throughout has lost more than that."""
        return 2.0**-126 / self.tolerance


PAIRS = Format("double precision", 48, (2**24 - 1) * 2.0**128)
SINGLES = Format("single precision", 24, LARGEST_REAL)
FORMATS = {"double": PAIRS, "single": SINGLES}
