"""A few steps of a region on patches of its grid, in two *twins*: one exact, and one with the device's range.

Both have all the digits of real(8), so they differ only by underflow and overflow. Each patch is periodic, a
sweep takes two turns over all its planes, and nothing leaves a loop early. So the values mean little, but
their magnitudes are those of the real run. The first dimension of every value is for the twins.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from f2wse.host.doubles.patches import Patches, magnitude_of, sizes_of
from f2wse.host.exposure import Span, evaluate
from f2wse.host.protocol import Array
from f2wse.host.values import DEVICE_TYPES
from f2wse.ir import nodes as ir
from f2wse.ir import reference_support
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.numpy_code import NumpyCode
from f2wse.ir.operators import LARGEST_REAL, TINY_REAL, const, number, op
from f2wse.ir.walk import names_in, reads, rewrite, writes
from f2wse.passes.cells import declarations, here
from f2wse.precision.flow import TESTS, Flow, is_probe, is_sweep
from f2wse.precision.formats import Format

STEPS, INNER_TURNS = 3, 2
OPEN_STEPS = 10**6  # are assumed of a loop that the data ends

_COPYING = ("neg", "abs", "min", "max", "sign", "select", "rounded")


@cache
def _function(name: str, kinds: tuple[Type, ...], result: Type) -> Callable[..., Any]:
    """The evaluator's own form of an operator."""
    names = [f"a{number}" for number in range(len(kinds))]
    operation = ir.Op(name, tuple(map(ir.Var, names, kinds)), result)
    compiled = eval(f"lambda s: {NumpyCode(scalars_vary=True).expr(operation)}", vars(reference_support))
    return lambda *args: compiled(SimpleNamespace(**dict(zip(names, args, strict=True))))


def twins(values: Array, format: Format) -> Array:
    """Of an input. Pairs notice by themselves what is too large."""
    held = values
    if values.dtype == np.float64:
        sizes = np.clip(np.abs(values), TINY_REAL, np.inf if format.is_paired else LARGEST_REAL)
        held = np.where(np.isfinite(values) & (values != 0), np.copysign(sizes, values), values)
        if format.is_paired:  # a low word that would be subnormal is lost
            with np.errstate(all="ignore"):
                high = held.astype(np.float32)
                held = np.where(np.abs(held - high) < TINY_REAL, high, held)
    return np.stack([values, held])


def errors_in(value: Array, has_fill: bool = False) -> Array:
    """A code that stands for a value beyond the range is no error, if the codebook will restore it."""
    exact, held = value
    if value.dtype.kind != "f":
        return np.where(exact == held, 0.0, np.inf)
    stands_in = (np.abs(held) == LARGEST_REAL) & (np.abs(exact) > LARGEST_REAL) & has_fill
    stands_in |= (np.abs(held) == TINY_REAL) & (np.abs(exact) < TINY_REAL) & (exact != 0)
    distance = np.nan_to_num(np.abs(exact.astype(np.float64) - held), nan=np.inf, posinf=np.inf)
    return np.where(np.isfinite(exact) & ~stands_in, distance, 0.0)


class Rehearsal:
    def __init__(
        self,
        flow: Flow,
        format: Format,
        patches: Patches,
        integers: Mapping[str, int],
        bounds: Mapping[str, tuple[Span, ...]],
        is_late: bool,
        visits_all_arms: bool = True,
    ) -> None:
        """A late one takes the last steps of each loop. The caller fills in `values`."""
        self.flow, self.region, self.format, self.patches = flow, flow.region, format, patches
        self.integers = {name: value for name, value in integers.items() if name not in flow.changing}
        self.bounds = bounds
        self.is_late = is_late
        self.visits_all_arms = visits_all_arms
        self.declared = declarations(self.region)
        self.from_fields = flow.assigned_after({reduction.scalar for reduction in flow.reductions})
        self.values: dict[str, Array] = {}
        self.filled: Collection[str] = ()  # the names whose circles have a value beyond the range
        self.views: dict[str, str] = {}
        self.sweeps: list[str] = []  # the counters of those under way
        self.turns = 1  # that the loops under way really take, together
        self.depth = 0
        self.is_last_step = False
        self.visited: set[int] = set()  # the arms
        # What it finds
        self.errors: dict[str, float] = defaultdict(float)  # in what the host is given
        self.magnitudes: dict[str, float] = defaultdict(float)  # of the same
        self.parting: ir.Source | None = None  # a test on which the twins disagree
        self.has_overflowed = False
        self.most_turns = 1
        self.history: list[dict[str, Array]] = []  # the fields at the start and after each step

    def run(self) -> "Rehearsal":
        region = self.region
        items: list[ir.Scalar | ir.Table | ir.Field] = [*region.scalars, *region.tables, *region.fields]
        with np.errstate(all="ignore"):
            self.remember()
            self.block(region.body)
            self.show([item.name for item in items if item.intent in (Intent.OUT, Intent.INOUT)])
            if len(self.history) == 1:
                self.remember()
        return self

    def remember(self) -> None:
        names = (field.name for field in self.region.fields if field.type is Type.DOUBLE)
        self.history.append({name: self.values[name] for name in names if name in self.values})

    def show(self, names: tuple[str, ...] | list[str]) -> None:
        for name in (name for name in names if name in self.values):
            value = self.values[name]
            self.errors[name] = max(
                self.errors[name], float(errors_in(value, name in self.filled).max(initial=0.0))
            )
            self.magnitudes[name] = max(self.magnitudes[name], float(sizes_of(value[0]).max(initial=0.0)))

    # Expressions

    def uniform(self, value: Any, kind: Type) -> Array:
        one = np.full([1] * len(self.patches.shape), value, DEVICE_TYPES[kind])
        return twins(one, self.format)

    def integer(self, expr: ir.Expr) -> int:
        return int(self.value(expr, ())[0].flat[0])

    def value(self, expr: ir.Expr, box: ir.Box) -> Array:
        match expr:
            case ir.Const(value, kind):
                return self.uniform(value, kind)
            case ir.Var(name, kind):
                return self.values[name] if name in self.values else self.uniform(1, kind)
            case ir.Coord(axis):
                return np.stack([self.patches.coordinates(axis)] * 2)
            case ir.Element(name, _, kind):
                if name not in self.values or not self.values[name].size:
                    return self.uniform(1, kind)
                return np.reshape(self.values[name][self.index(expr)], (2, *[1] * len(self.patches.shape)))
            case ir.Read():
                return self.read(expr, box)
        args = [self.value(arg, box) for arg in expr.args]
        function = _function(expr.name, tuple(arg.type for arg in expr.args), expr.type)
        result = np.array(function(*args), DEVICE_TYPES[expr.type])
        if expr.type is Type.DOUBLE and expr.name not in _COPYING:
            self.confine(result, may_shrink=expr.name not in ("add", "sub"))
        if not self.format.is_paired and expr.name not in (*_COPYING, *TESTS):
            self.has_overflowed |= any(np.any(np.abs(arg[1]) == LARGEST_REAL) for arg in args)
        return result

    def confine(self, result: Array, may_shrink: bool) -> None:
        held, sizes = result[1], np.abs(result[1])
        if may_shrink and (is_small := sizes < (2.0**-76 if self.format.is_paired else TINY_REAL)).any():
            held[is_small] = np.trunc(held[is_small] / TINY_REAL / 2) * TINY_REAL * 2
        if not self.format.is_paired and (is_large := (sizes > LARGEST_REAL) & np.isfinite(sizes)).any():
            held[is_large] *= np.inf
            self.has_overflowed = True

    def index(self, element: ir.Element) -> tuple[Any, ...]:
        spans = zip(element.indices, self.bounds[element.table], strict=True)
        return slice(None), *(min(max(self.integer(i), low), high) - low for i, (low, high) in spans)

    def read(self, read: ir.Read, box: ir.Box) -> Array:
        name = self.views.get(read.field, read.field)
        if name not in self.values:
            return self.uniform(0, read.type)
        value = self.values[name]
        for axis, subscript in zip(self.declared[name].axes, read.subscripts, strict=True):
            extent, offset = box[axis], 0
            if isinstance(subscript, ir.Near):
                offset = self.integer(subscript.offset)
            elif isinstance(subscript, ir.At) and extent and extent.low == extent.high:
                offset = self.integer(subscript.position) - self.integer(extent.low)
            value = np.roll(value, -offset, 2 + axis) if offset else value
        return value

    def inside(self, box: ir.Box) -> Array:
        """The cells of the box. One that misses every patch, as a point source may, goes to the first."""
        mask, moved = np.ones(self.patches.shape, bool), np.zeros(self.patches.shape, bool)
        moved[0] = True
        for axis, extent in enumerate(box):
            if extent and names_in(extent.low).isdisjoint(self.sweeps):
                low, high, at = (
                    self.integer(extent.low),
                    self.integer(extent.high),
                    self.patches.coordinates(axis),
                )
                mask &= (low <= at) & (at <= high)
                moved &= at - at[0].min() <= high - low
        return mask if mask.any() else moved

    # Statements

    def block(self, block: ir.Block) -> None:
        for statement in block:
            match statement:
                case ir.Temp(name):
                    self.values.pop(name, None)
                case ir.Apply():
                    self.apply(statement)
                case ir.Reduce():
                    self.reduce(statement)
                case ir.Prepare(field):
                    self.store_everywhere(field, self.typical_entry(statement, self.declared[field].type))
                case ir.Multiply(total, _, operand):
                    vector = here(operand, self.declared[operand].axes, self.declared[operand])
                    self.store_everywhere(
                        total, op("mul", self.typical_entry(statement, vector.type), vector)
                    )
                case ir.Assign(ir.Var(name), value):
                    self.values[name] = self.value(value, ())
                case ir.Assign(ir.Element(name, _, kind) as target, value):
                    shape = [2, *(max(high - low + 1, 1) for low, high in self.bounds[name])]
                    table = (
                        self.values[name].copy()
                        if name in self.values
                        else np.zeros(shape, DEVICE_TYPES[kind])
                    )
                    if table.size:
                        table[self.index(target)] = self.value(value, ()).ravel()
                    self.values[name] = table
                case ir.Swap(first, second):
                    pairs = ((first, second), (second, first))
                    self.values |= {name: self.values[other] for name, other in pairs if other in self.values}
                case ir.Bind(views, body):
                    self.views |= {v.name: v.choices[self.integer(v.index) % len(v.choices)] for v in views}
                    self.block(body)
                case ir.Loop() | ir.While():
                    self.loop(statement)
                case ir.If():
                    self.branch(statement)
                case ir.CallOut():
                    self.show(statement.reads)

    def typical_entry(self, statement: ir.Multiply | ir.Prepare, kind: Type) -> ir.Expr:
        """A matrix is taken for a multiple of the identity, as large as its largest entries."""

        def typical(node: ir.Expr) -> ir.Expr:
            if not isinstance(node, ir.Element) or node.table not in self.values:
                return node
            size = magnitude_of(self.values[node.table][0]) if node.type.is_real else 1
            return const(True) if node.type is Type.BOOL else number(size, node.type)

        values = (rewrite(entries.value, typical) for entries in statement.entries)
        conversion = {Type.REAL: "real", Type.DOUBLE: "double", Type.INT: "int"}[kind]
        sizes = (op("abs", value if value.type is kind else op(conversion, value)) for value in values)
        return reduce(partial(op, "max"), sizes)

    def store_everywhere(self, name: str, value: ir.Expr) -> None:
        self.values[name] = np.broadcast_to(
            self.value(value, (None,) * self.region.rank), (2, *self.patches.shape)
        )

    def apply(self, statement: ir.Apply) -> None:
        """A first store fills all cells, so that the edges of a patch have something to read."""
        name = self.views.get(statement.field, statement.field)
        value = self.value(statement.value, statement.box)
        value = np.broadcast_to(value, (2, *self.patches.shape))
        if name in self.values:
            own = tuple(
                extent if a in self.declared[name].axes else None for a, extent in enumerate(statement.box)
            )
            value = np.where(self.inside(own), value, self.values[name])
        self.values[name] = value

    def reduce(self, statement: ir.Reduce) -> None:
        """A sum is scaled up to the whole box. A probe stands for its field, so it takes the largest."""
        kind, operator = statement.value.type, statement.operator
        value = np.broadcast_to(self.value(statement.value, statement.box), (2, *self.patches.shape))
        is_one = is_probe(statement) and not self.sweeps and kind.is_real
        items = value[:, (is_one | self.inside(statement.box)) & np.isfinite(value[0])]
        if not items.size:
            return
        if is_one:
            found = items[:, np.abs(items[0]).argmax()]
        elif operator == "add":
            ends = ((self.integer(e.low), self.integer(e.high)) for e in statement.box if e)
            scale = math.prod(high - low + 1 for low, high in ends) / items.shape[1]
            found = items.sum(axis=1) * (scale if kind.is_real else 1)
        else:
            found = (np.fmax if operator == "max" else np.fmin).reduce(items, axis=1)
        total = self.value(ir.Var(statement.scalar, kind), ())
        result = np.array(
            _function(operator, (kind, kind), kind)(total, found.reshape(total.shape)), total.dtype
        )
        if kind is Type.DOUBLE and operator == "add" and not is_one:
            self.confine(result, may_shrink=False)
        self.values[statement.scalar] = result

    def holds(self, statement: ir.If | ir.While) -> bool:
        exact, held = self.value(statement.condition, ()).ravel()
        if exact != held:
            self.parting = self.parting or statement.source
        return bool(exact)

    def branch(self, branch: ir.If) -> None:
        """The last step takes the arms that belong to other times."""
        arm, other = (branch.then, branch.otherwise)[:: 1 if self.holds(branch) else -1]
        names = names_in(branch.condition)
        is_timed = names & self.flow.changing and not names & self.from_fields
        if (
            self.visits_all_arms
            and self.is_last_step
            and is_timed
            and other
            and id(other) not in self.visited
        ):
            arm = other
        self.visited.add(id(arm))
        self.block(arm)

    def loop(self, loop: ir.Loop | ir.While) -> None:
        counts = range(OPEN_STEPS)
        if isinstance(loop, ir.Loop):
            first, last, step = map(self.integer, (loop.first, loop.last, loop.step))
            counts = range(first, last + (1 if step > 0 else -1), step or 1)
            if evaluate(loop.last, self.integers) is None and not counts:  # a bound that the host will set
                counts = range(first, first + 1)
        sweeps = [loop.counter] if isinstance(loop, ir.Loop) and is_sweep(loop) else []
        is_outer = not (self.depth or sweeps) and bool(
            writes(loop.body) & reads(loop.body) & self.declared.keys()
        )
        most = STEPS if is_outer else INNER_TURNS if self.depth < 3 else 1
        taken = counts[-most:] if self.is_late else counts[:most]
        outer = self.turns, self.depth, self.sweeps
        self.turns, self.depth, self.sweeps = self.turns * len(counts), self.depth + 1, self.sweeps + sweeps
        self.most_turns = max(self.most_turns, self.turns)
        for count in taken:
            if isinstance(loop, ir.Loop):
                self.values[loop.counter] = self.uniform(count, Type.INT)
            else:
                self.holds(loop)
            self.is_last_step = count == taken[-1] if is_outer else self.is_last_step
            self.block(loop.body)
            if is_outer:
                self.remember()
        self.turns, self.depth, self.sweeps = outer
