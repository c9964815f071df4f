"""CSL text that tells a PE its share of a box, and whether it has one. None of it is worked out in a step."""

from collections.abc import Mapping

from f2wse.backend.allocate.code_size import OPERATOR_BYTES, CodeSize
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Extent
from f2wse.backend.write.dsd_code import Index, variable
from f2wse.backend.write.scalar_code import braced
from f2wse.passes.cells import Span, integer


class ShareCode:
    def __init__(self, placement: Placement, size: CodeSize) -> None:
        self.size = size
        self.placement, self.axes = placement, placement.axes
        self.shares: dict[str, str] = {}  # constants, with their values
        self.flags: dict[str, str] = {}  # variables that the start of the region sets, by their values
        self.parameters: set[str] = set()  # those of the PE that are used here
        self.modules: set[int] = set()  # the axes whose positions the code asks for

    def module(self, number: int) -> str:
        """The instance of axis.csl that knows the positions along an axis."""
        self.modules.add(number)
        return f"{self.placement.name(number)}_axis"

    def share(self, extent: Extent) -> str:
        """A constant that holds the first cell of this PE's share, and the number of its cells."""
        ends = integer(extent.low), integer(extent.high)
        name = f"{self.placement.name(extent.axis)}_{ends[0]}_to_{ends[1]}".replace("-", "minus_")
        self.shares[name] = f"{self.module(extent.axis)}.share({ends[0]}, {ends[1]})"
        return name

    def every_other(self, extent: Extent, parity: int) -> tuple[Index, int | str]:
        """The first cell of this PE's share whose position has that parity, and how many have it."""
        axis = self.axes[extent.axis]
        if extent.cells and (axis.is_local or axis.tile % 2 == 0):
            first = extent.cells[0] + (axis.low + extent.cells[0] + parity) % 2
            return Index(first), (extent.cells[1] - first) // 2 + 1
        whole = self.share(extent)
        name = f"{whole}_{('even', 'odd')[parity]}"
        self.shares[name] = (
            f"{self.module(extent.axis)}.every_other({whole}, {self.is_odd(extent.axis)}, {parity})"
        )
        return variable(f"{name}.first", is_comptime=True), f"{name}.count"

    def has_parity(self, number: int, parity: int) -> str:
        """The condition that the position of this PE's one cell has that parity."""
        return "!" * ((self.axes[number].low + parity) % 2 == 0) + self.is_odd(number)

    def is_odd(self, number: int) -> str:
        self.parameters.add(name := f"{self.axes[number].role}_odd")
        return name

    def among(self, pes: Mapping[int, Span]) -> str | None:
        """The condition that this PE is one of these, or None if all are. All hold a gathered axis."""
        tests, is_comptime = [], True
        spread = ((number, span) for number, span in pes.items() if not self.axes[number].is_local)
        for number, (first, last) in sorted(spread, key=lambda item: self.axes[item[0]].role):
            name, end = f"{self.axes[number].role}_axis", self.placement.line(number) - 1
            if first <= 1 and last >= end - 1:
                tests += [f"!{name}.is_first"] * (first > 0) + [f"!{name}.is_last"] * (last < end)
            elif first == last and first in (0, end):
                tests.append(f"{name}.is_last" if first else f"{name}.is_first")
            else:
                tests.append(f"{self.size.use(name, 'is_among')}({first}, {last})")
                is_comptime = False
        condition = " and ".join(tests)
        if is_comptime:
            return condition or None
        return self.flags.setdefault(condition, f"is_among_{len(self.flags)}")

    def only_on(self, pes: Mapping[int, Span], lines: list[str]) -> list[str]:
        condition = self.among(pes)
        return braced(f"if ({condition})", lines) if condition else lines

    def declarations(self) -> list[str]:
        lines = [f"const {name} = {value};" for name, value in self.shares.items()]
        return lines + [f"var {name}: bool = false;" for name in self.flags.values()]

    def preparations(self) -> list[str]:
        self.size.add(6 * OPERATOR_BYTES * len(self.flags))  # two calls at most, each with two arguments
        return [f"{name} = {condition};" for condition, name in self.flags.items()]
