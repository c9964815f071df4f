"""Moves exchanges up to share a round with earlier ones, so that a time step waits as seldom as it can."""

from collections.abc import Iterable, Mapping, Sequence

from f2wse.backend.allocate.layout import kernel_window, windows
from f2wse.backend.placement import Placement
from f2wse.backend.plan import (
    AllReduce,
    Array,
    Copy,
    Declare,
    Exchange,
    Kernel,
    Message,
    Partial,
    Step,
    Steps,
    Window,
)
from f2wse.ir.nodes import Assign, Read
from f2wse.ir.walk import names_in
from f2wse.passes.cells import Cells


class Rounds:
    def __init__(
        self, arrays: Mapping[str, Array], placement: Placement, views: Mapping[str, Sequence[str]]
    ) -> None:
        self.arrays = arrays
        self.placement = placement
        self.views = views  # with the fields that each can stand for

    def merged(self, steps: Iterable[Step], hoists: bool) -> Steps:
        """An exchange that `hoists` may pass other steps, though its target then lives longer."""
        result: list[Step] = []
        for step in steps:
            partner = self.partner(result, step, hoists) if isinstance(step, Exchange) else None
            if partner is None:
                result.append(step)
                continue
            first = result[partner]
            assert isinstance(first, Exchange) and isinstance(step, Exchange)
            labels = tuple(dict.fromkeys(first.labels + step.labels))
            result[partner] = Exchange(first.messages + step.messages, labels)
        return tuple(result)

    def partner(self, before: Sequence[Step], exchange: Exchange, hoists: bool) -> int | None:
        """The earliest round that the exchange can join."""
        found = None
        for index in reversed(range(len(before))):
            step = before[index]
            if isinstance(step, Exchange) and self.can_join(step, exchange):
                found = index
            if not (hoists or isinstance(step, Exchange | Copy)) or not self.can_pass(step, exchange):
                break
        return found

    def can_pass(self, step: Step, exchange: Exchange) -> bool:
        used = [window for message in exchange.messages for window in message.windows]
        weights = (weight for message in exchange.messages for _, weight in message.weights)
        match step:
            case Assign() | AllReduce() | Partial() if any(map(names_in, weights)):
                return False
            case Assign() | AllReduce():
                return True
            case Declare(array):
                return all(window.array != array for window in used)
            case Kernel() | Partial() | Copy() | Exchange():
                targets = [message.target for message in exchange.messages]
                return not (
                    self.overlap(self.written(step), used)
                    or self.overlap(windows(step, self.arrays, self.placement), targets)
                )
        return False

    def written(self, step: Kernel | Partial | Copy | Exchange) -> list[Window]:
        if isinstance(step, Copy):
            return [step.target]
        if isinstance(step, Exchange):
            return [message.target for message in step.messages]
        kernel = step if isinstance(step, Kernel) else step.kernel
        targets = (getattr(operation, "target", None) for operation in kernel.operations)
        return [
            kernel_window(target, kernel, self.arrays[target.field], self.placement)
            for target in targets
            if isinstance(target, Read)
        ]

    def can_join(self, first: Exchange, second: Exchange) -> bool:
        """Receives keep their order, but all sends are under way during all of them."""
        if first.is_relayed or second.is_relayed:
            return False
        pairs = [(a, b) for a in first.messages for b in second.messages]
        return not any(
            self.share_a_queue(a, b) or self.lands_on(a, b) or self.lands_on(b, a) for a, b in pairs
        )

    def share_a_queue(self, a: Message, b: Message) -> bool:
        one, other = ((self.placement.axes[each.axis].role, each.comes_from_higher) for each in (a, b))
        return one == other and (_meet(a.senders, b.senders) or _meet(a.receivers, b.receivers))

    def lands_on(self, a: Message, b: Message) -> bool:
        """Whether some PE would receive one message into what it is sending for the other."""
        return _meet(a.destinations, b.senders) and self.overlap([a.target], b.sent)

    def overlap(self, first: Iterable[Window], second: Sequence[Window]) -> bool:
        return any(
            set(self.views.get(a.array, [a.array])).intersection(self.views.get(b.array, [b.array]))
            and _meet(a.cells, b.cells)
            for a in first
            for b in second
        )


def _meet(a: Cells, b: Cells) -> bool:
    """An axis that is left out counts as covered."""
    return all(a[axis][0] <= b[axis][1] and b[axis][0] <= a[axis][1] for axis in a.keys() & b.keys())
