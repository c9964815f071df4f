"""Which regions are put on the device together, so that one load serves them all."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from f2wse.folder.manifest import UNSET, Outlook, Prediction
from f2wse.ir.nodes import Region
from f2wse.passes.joining import Joint, join

Key = tuple[str, tuple[int, ...]]  # a region and its sizes

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "div": lambda a, b: int(a / b),
    "mod": lambda a, b: a - int(a / b) * b,
    "modulo": operator.mod,
    "pow": lambda a, b: int(float(a) ** b),
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "select": lambda condition, a, b: a if condition else b,
}


@dataclass(frozen=True, slots=True)
class Member:
    """A region with the sizes of a visit."""

    key: Key
    region: Region = field(compare=False)  # as its switches leave it
    sizes: Mapping[str, int] = field(compare=False)


def member_of(region: Region, sizes: Mapping[str, int]) -> Member:
    own = {size.name: sizes[size.name] for size in region.sizes}
    return Member((region.name, tuple(own.values())), region, own)


class Partners:
    """A wrong prediction only costs memory on the device, or the load that there would have been anyway."""

    def __init__(
        self, outlooks: Mapping[str, Outlook], live_part: Callable[[str, Mapping[str, int]], Region]
    ) -> None:
        """`live_part` gives what these values of its switches leave of a region."""
        self.outlooks = outlooks
        self.live_part = live_part
        self.known: dict[Prediction, int] = {}  # what the program has told, and what its visits have shown
        self.seen: dict[Member, None] = {}  # the latest last
        self.cycle: list[Member] = []  # the visits since the last one to the member that is now visited

    def tell(self, setting: str, value: int) -> None:
        if value != UNSET:
            self.known[setting] = value

    def visit(self, member: Member) -> None:
        order = list(self.seen)
        self.cycle = order[order.index(member) + 1 :] if member in self.seen else []
        is_new = self.seen.pop(member, True)
        self.seen[member] = None
        if is_new and (outlook := self.outlooks.get(member.region.name)):
            fitting = (way for way in outlook.sizes if self._agrees(way, member.sizes))
            for name, prediction in next(fitting, {}).items():
                if name in member.sizes:
                    self._learn(prediction, member.sizes[name])

    def groups(self, member: Member) -> Iterator[list[Member]]:
        """The others that might share its program, from the most wanted choice to the least."""
        name = member.region.name
        followers = self.outlooks[name].followers if name in self.outlooks else ()
        latest = {other.region.name: other for other in self.seen if other.region.name != name}
        met = [*self.cycle, *(latest[follower] for follower in followers if follower in latest)]
        predicted = [other for follower in followers for other in self._predicted(follower)]
        for group in (met + predicted, met, self.cycle):
            yield [other for other in dict.fromkeys(group) if other != member]

    def joints(self, group: Sequence[Member], fixed: Callable[[Member], Region | None]) -> Iterator[Joint]:
        """The ways to make one program of them, from the best to the smallest. `fixed` puts the sizes in."""
        if regions := [region for member in group if group[1:] and (region := fixed(member))]:
            yield (ample := join(regions))
            if (frugal := join(regions, frugal=True)) != ample:
                yield frugal

    def _predicted(self, name: str) -> Iterator[Member]:
        for way in self.outlooks[name].sizes:
            sizes = {size: value for size, p in way.items() if (value := self._value(p)) is not None}
            with suppress(KeyError):  # a size that matters is not known
                yield member_of(self.live_part(name, sizes), sizes)

    def _agrees(self, way: Mapping[str, Prediction], sizes: Mapping[str, int]) -> bool:
        settled = ((name, p) for name, p in way.items() if not _is_default(p))
        return all(self._value(p) in (None, sizes[name]) for name, p in settled if name in sizes)

    def _value(self, prediction: Prediction) -> int | None:
        if isinstance(prediction, int):
            return prediction
        if isinstance(prediction, str) or prediction in self.known:
            return self.known.get(prediction)
        name, *operands = prediction
        values = [self._value(operand) for operand in operands]
        if _is_default(prediction):
            return values[1] if values[0] is None else values[0]
        if None not in values:
            with suppress(ArithmeticError, LookupError, TypeError):
                result = int(_OPERATIONS[name](*values))
                return result if abs(result) < 2**31 else None
        return None

    def _learn(self, prediction: Prediction, value: int) -> None:
        """From `n + 2 = 10` it follows that n is 8."""
        if _is_default(prediction):
            self._learn(prediction[1], value)  # type: ignore[index]
        elif self._value(prediction) is None:
            self.known[prediction] = value
            if isinstance(prediction, tuple) and prediction[0] in ("add", "sub", "mul"):
                name, a, b = prediction
                for unknown, other in ((a, self._value(b)), (b, self._value(a))):
                    if other is None or (name == "mul" and not other):
                        continue
                    difference = value + other if unknown is a else other - value
                    solved = (
                        value - other if name == "add" else difference if name == "sub" else value // other
                    )
                    self._learn(unknown, solved)


def _is_default(prediction: Prediction) -> bool:
    return isinstance(prediction, tuple) and prediction[0] == "default"
