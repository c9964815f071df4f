"""CSL text for the rounds of the halo exchange, as calls of runtime/csl/halo.csl."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from f2wse.backend.allocate.code_size import DSD_OPERATION_BYTES, OPERATOR_BYTES
from f2wse.backend.plan import Copy, Exchange, Message, Regroup, Window
from f2wse.backend.write.kernel_code import KernelCode
from f2wse.backend.write.scalar_code import braced
from f2wse.ir.nodes import Expr, Type
from f2wse.passes.cells import Span

# Short messages all set out first, so that their times on the way overlap. Long ones go one after another,
# since a PE is busiest when it sends and receives at the same pace.
LONG_MESSAGE = 64  # words
WAYS = {
    ("x", False): "eastward",
    ("x", True): "westward",
    ("y", False): "southward",
    ("y", True): "northward",
}


class ExchangeCode:
    def __init__(self, kernels: KernelCode) -> None:
        self.kernels = kernels
        self.dsds, self.shares = kernels.dsds, kernels.shares
        self.size = kernels.size
        self.axes = kernels.placement.axes
        self.tables: dict[tuple[int, str, str | None], str] = {}  # of distances, by what fills them

    def copy(self, copy: Copy) -> str:
        """The name of the function that does it."""
        move = "fmovs" if self.dsds.arrays[copy.source.array].type is Type.REAL else "mov32"
        lines = [f"const source = {self.dsds.window(copy.source)};"]
        lines += [f"const target = {self.dsds.window(copy.target)};", f"@{move}(target, source);"]
        self.size.add(DSD_OPERATION_BYTES)
        body = self.shares.only_on(copy.destinations, lines)
        return self.kernels.function(f"shift_{copy.source.array}", "() void", body)

    def regroup(self, step: Regroup) -> str:
        """The name of the function that plays this PE's part. Pairs go in two halves."""
        old, new, dsds, use = self.axes[step.old], self.axes[step.new], self.dsds, self.size.use
        plane, array = dsds.strides(step.source)[step.old], dsds.arrays[step.source]
        arguments, own = (
            [str(plane * (min(old.high, new.high) - old.low + 1))],
            f"{use(f'{old.role}_axis', 'pe')}()",
        )
        for name, number in ((step.source, "0" if old.is_local else own), (step.target, own)):
            held = dsds.arrays[name]
            first = f"&{dsds.storage(name)}[{f'half * {held.plane}' if held.words > held.plane else 0}]"
            arguments += [first if held.type.is_real else f"@ptrcast(*f32, {first})", number, str(held.plane)]
        lines = [f"{self.kernels.scalar.call('regroup', 'begin', arguments)};"]
        if not old.is_local:
            way = f"halo.{WAYS[old.role, new.tile > old.tile].upper()}"
            lines.append(f"{use('regroup', 'inwards' if new.tile > old.tile else 'outwards', way)}({way});")
        if array.type is Type.DOUBLE:
            self.size.add(4 * OPERATOR_BYTES)
            lines = braced("for (@range(i16, 2)) |half|", lines)
        others = (axis for axis in array.axes if axis != step.old and not self.axes[axis].is_local)
        body = self.shares.only_on({axis: (0, self.axes[axis].pes - 1) for axis in others}, lines)
        return self.kernels.function(f"regroup_{self.kernels.placement.name(step.new)}", "() void", body)

    def round(self, exchange: Exchange) -> str:
        """The name of the function that starts this PE's sends and does its receives."""
        sends: list[str] = []
        is_long = all(self.dsds.count(message.target) >= LONG_MESSAGE for message in exchange.messages)
        receives = sends if is_long else []
        for message, senders, destinations in self.parts(exchange):
            sends += self.only_on(senders, self.call("send", message, None, source=message.source))
            receives += self.only_on(destinations, self.receive(message, dict(message.weights).get(1)))
        return self.kernels.function(
            f"exchange_{exchange.labels[0]}", "() void", sends + receives * (not is_long)
        )

    def parts(self, exchange: Exchange) -> Iterator[tuple[Message, Mapping[int, Span], Mapping[int, Span]]]:
        """Each message of a round, with the PEs that send it and those that receive it."""
        messages = list(exchange.messages)
        while messages:
            message = messages.pop(0)
            if messages and self.closes_ring(message, messages[0]):
                del messages[0]
                yield message, _across(message), _across(message)
            else:
                yield message, message.senders, message.destinations

    def only_on(self, pes: Mapping[int, Span], lines: list[str]) -> list[str]:
        """Always a block, since the lines declare names."""
        return braced(f"if ({self.shares.among(pes) or 'true'})", lines)

    def closes_ring(self, message: Message, wrap: Message) -> bool:
        """Whether the two together have every PE of a line do the same, so that one call serves."""
        (first, last), end = message.destinations[message.axis], self.axes[message.axis].pes - 1
        edge = {**message.destinations, message.axis: (0, 0) if first else (end, end)}
        alike = replace(message, reach=-message.reach * end, destinations=edge, wraps=True)
        return last - first + 1 == end and wrap == alike

    def relay(self, exchange: Exchange) -> str:
        """The name of the function that plays this PE's part in each turn of each message."""
        lines = []
        for message in exchange.messages:
            weights = dict(message.weights)
            start = self.call("start_relay", message, weights.get(message.hops), source=message.source)
            parts = [("distance == 0", self.receive(message, None)), (f"distance == {message.hops}", start)]
            for distance, term in message.terms:
                adding = self.call("pass_on_and_add", message, weights.get(distance), term=term)
                parts.append((f"distance == {distance}", adding))
            if len(message.terms) < message.hops - 1:
                parts.append(("distance > 0", self.call("pass_on", message, None)))
            body = [f"const distance = {self.table(message)}[turn];", *_chain(parts)]
            lines += braced(f"for (@range(i16, {message.turns})) |turn|", body)
        return self.kernels.function(f"relay_{exchange.labels[0]}", "() void", lines)

    def receive(self, message: Message, weight: Expr | None) -> list[str]:
        if message.combine is None:
            return self.call("receive", message, weight, target=message.target)
        function = f"receive_and_{message.combine.operator}"
        return self.call(function, message, weight, target=message.target, own=message.combine.own)

    def way(self, message: Message) -> str:
        return WAYS[self.axes[message.axis].role, message.comes_from_higher]

    def call(self, function: str, message: Message, weight: Expr | None, **windows: Window) -> list[str]:
        names: dict[str, str] = {}  # of the DSDs, by their text
        arguments = [f"halo.{self.way(message).upper()}", str(self.dsds.count(message.target))]
        dsds = [self.dsds.window(window) for window in windows.values()]
        arguments += map(names.setdefault, dsds, windows)
        if weight:
            function += "_scaled"
            arguments.append(self.kernels.scalar.coefficient(weight) or self.kernels.scalar.typed(weight))
        self.size.add(2 * OPERATOR_BYTES * (len(arguments) - 2))  # the first two are known at compile time
        variant = *arguments[:2], *(dsd in self.dsds.nests for dsd in dsds)
        call = f"{self.size.use('halo', function, variant)}({', '.join(arguments)});"
        return [*(f"const {name} = {dsd};" for dsd, name in names.items()), call]

    def table(self, message: Message) -> str:
        first, last = message.destinations[message.axis]
        own = self.size.use(f"{self.axes[message.axis].role}_axis", "pe")
        arguments = f"{own}(), {first}, {last}, {message.reach}"
        key = message.turns, arguments, self.shares.among(_across(message))
        return self.tables.setdefault(key, f"distances_{len(self.tables)}")

    def declarations(self) -> list[str]:
        return [f"var {name} = @constants([{turns}]i16, -1);" for (turns, _, _), name in self.tables.items()]

    def preparations(self) -> list[str]:
        lines = []
        for (turns, arguments, condition), name in self.tables.items():
            self.size.add(2 * turns)  # for the table
            call = [f"{self.kernels.scalar.call('halo', 'plan_turns', [f'&{name}', arguments])};"]
            lines += braced(f"if ({condition})", call) if condition else call
        return lines


def _across(message: Message) -> dict[int, Span]:
    """The rows or columns of PEs in which the message travels."""
    return {axis: span for axis, span in message.destinations.items() if axis != message.axis}


def _chain(arms: list[tuple[str, list[str]]]) -> list[str]:
    """`if`, `else if` and so on."""
    lines: list[str] = []
    for condition, body in arms:
        lines[-1:] = braced(f"{'} else ' * bool(lines)}if ({condition})", body)
    return lines
