"""CSL text for reductions and broadcasts. See line.csl and partials.csl."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from f2wse.backend.lower.trips import limb_bits
from f2wse.backend.plan import AllReduce, Broadcast, Kernel, LineReduce, Partial, Slot
from f2wse.backend.write.kernel_code import KernelCode
from f2wse.backend.write.scalar_code import bare, braced, module, value_type, zero
from f2wse.ir.nodes import Type, Var
from f2wse.ir.operators import number

DIRECTIONS = {"x": ("eastward", "westward"), "y": ("southward", "northward")}
# The vectors of partials.csl and pair_partials.csl, each with the call of line.csl that reduces it.
CALLS = {
    "sums": ("add", ["partials.v_sums"]),
    "peaks": ("max", ["partials.v_peaks"]),
    "integers": ("fold", ["partials.v_integers", "partials.v_arrived", "&partials.combine"]),
    "pairs": ("fold", ["pair_partials.v_own", "pair_partials.v_arrived", "&pair_partials.combine"]),
}


class CollectiveCode:
    """Writes the steps, and then knows what the libraries must be given."""

    def __init__(
        self, kernels: KernelCode, call: Callable[[str, str], str], run: Callable[[Kernel], list[str]]
    ) -> None:
        self.run = run  # writes what runs a kernel
        self.call = call  # writes a call, and notes it in the task graph
        self.kernels = kernels
        self.scalar = kernels.scalar
        self.use = kernels.size.use
        self.axes = kernels.placement.axes
        self.most: Counter[str] = Counter()  # the words of each vector that any trip uses
        self.lines: set[int] = set()  # the axes in use
        self.long_lines: dict[str, tuple[int, int]] = {}  # further imports of line.csl: the axis and words
        self.folded: set[Type] = set()

    def __call__(self, step: Partial | AllReduce | Broadcast | LineReduce) -> list[str]:
        match step:
            case Partial():
                return self.partial(step)
            case AllReduce():
                return self.trip(step)
            case LineReduce():
                return self.line_reduce(step)
        role, words = self.axes[step.axis].role, self.kernels.arrays[step.array].words
        self.lines.add(step.axis)
        owner = self.scalar.call(self.kernels.shares.module(step.axis), "owner", [self.scalar(step.position)])
        return [
            self.call(f"{role}_line.broadcast", f"{owner}, {self.kernels.dsds.words(step.array)}, {words}")
        ]

    def partial(self, step: Partial) -> list[str]:
        self.folded.add(step.folded)
        own = f"partial_{step.folded}"
        lines = [f"{own} = {self.start(step)};", *self.run(step.kernel)]
        if not (slot := step.slot):
            return [*lines, self.result(step, own, step.folded)]
        value = own if slot.type is step.folded else f"@as({slot.type}, {own})"
        put = self.scalar.call(_library(slot), f"put_{step.operator}_{slot.type}", [str(slot.first), value])
        return [*lines, f"{put};"]

    def start(self, step: Partial) -> str:
        """Every PE may start a maximum from the scalar, but a sum must count it once."""
        if step.operator == "add":  # 0.0 would turn a sum of -0.0 into 0.0
            return bare(self.scalar(number(-0.0, step.folded)))
        is_own_type = step.folded is step.type
        return self.scalar(Var(step.scalar, step.type)) if is_own_type else self.use("math", "NaN_f32")

    def result(self, step: Partial, value: str, kind: Type) -> str:
        scalar = self.scalar(Var(step.scalar, step.type))
        if kind is not step.type:
            value = f"@as({step.type}, {value})"
        if step.operator == "add" or kind is not step.type:
            value = self.scalar.fold(step.operator, step.type, scalar, value)
        return f"{scalar} = {value};"

    def trip(self, step: AllReduce) -> list[str]:
        """Over two axes, the rows are reduced first, and only the middle column takes part in the rest."""
        self.lines.update(step.axes)
        slots = [(each, each.slot) for each in step.partials if each.slot]
        used = Counter({slot.vector: slot.first + slot.words for _, slot in slots})
        self.most |= used
        vectors = [vector for vector in CALLS if vector in used]
        body: list[str] = []
        for role in sorted((self.axes[axis].role for axis in step.axes), reverse=True):
            call = partial(self.scalar.call, f"{role}_line")
            inner = braced(f"if ({call('is_centre', [])})", body) if body else []
            body = [f"{call(*CALLS[vector])};" for vector in vectors] + inner
            body += [f"{call('share', CALLS[vector][1][:1])};" for vector in vectors]
        for _, slot in slots:
            if CALLS[slot.vector][0] == "fold":
                self.use(_library(slot), "combine")
        lines = [self.call(self.kernels.function("reduce", "() void", body), "")]
        for each, slot in slots:
            value = self.scalar.call(_library(slot), f"get_{each.operator}_{slot.type}", [str(slot.first)])
            lines.append(self.result(each, value, slot.type))
        return lines

    def line_reduce(self, step: LineReduce) -> list[str]:
        array = self.kernels.arrays[step.array]
        line = f"{self.axes[step.axis].role}_line_of_{array.words}"
        self.lines.add(step.axis)
        self.long_lines[line] = step.axis, array.words
        body = [f"const own = {self.kernels.dsds.whole(step.array)};"]
        if step.arrived and step.kernel:
            body.append(f"const arrived = {self.kernels.dsds.whole(step.arrived)};")
            body.append(f"{self.use(line, 'fold')}(own, arrived, &{self.kernels.kernel(step.kernel)});")
        else:
            body.append(f"{self.use(line, step.operator)}(own);")
        body.append(f"{self.use(line, 'share')}(own);")
        return [self.call(self.kernels.function(f"reduce_{step.array}", "() void", body), "")]

    def line_modules(self) -> dict[str, tuple[int, int]]:
        """The axis and the words of each."""
        words = max([1, *self.most.values()])
        return {f"{self.axes[axis].role}_line": (axis, words) for axis in self.lines} | self.long_lines

    def imports(self) -> list[str]:
        if not self.lines:
            return []
        words = max([1, *self.most.values()])
        bits = limb_bits(self.kernels.placement)
        lines = module("partials", "partials", words=words, limb_bits=bits, extremes=self.most["integers"])
        if self.most["pairs"]:
            lines += module("pair_partials", "pair_partials", pair="pair", words=words)
        for name, (along, length) in sorted(self.line_modules().items()):
            axis = self.axes[along]
            forward, backward = DIRECTIONS[axis.role]
            lines += module(
                name,
                "line",
                forward=f"routes.{forward}",
                backward=f"routes.{backward}",
                multicast=f"spread.along_{axis.role}",
                is_x=str(axis.role == "x").lower(),
                count=self.kernels.placement.line(along),
                is_first=f"{axis.role}_axis.is_first",
                is_last=f"{axis.role}_axis.is_last",
                words=length,
            )
        return lines

    def variables(self) -> list[str]:
        return [f"var partial_{kind}: {value_type(kind)} = {zero(kind)};" for kind in sorted(self.folded)]


def _library(slot: Slot) -> str:
    return "pair_partials" if slot.type is Type.DOUBLE else "partials"
