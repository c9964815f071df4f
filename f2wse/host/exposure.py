"""Which elements of an input a region may use before it has overwritten them.

Work arrays and their borders often hold garbage. A value that does not fit 32 bits matters only here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.matrices import matrix_statements
from f2wse.ir.operators import const, op
from f2wse.ir.reference import load_matrices
from f2wse.ir.reference_support import attribute
from f2wse.ir.walk import blocks, expressions, reads, rewrite, subexpressions, writes

Span = tuple[int, int]

LONGEST_SWEEP = 500


def evaluate(expr: ir.Expr, known: Mapping[str, int]) -> int | None:
    """The value of an integer expression, if these integers decide it."""
    folded = rewrite(expr, lambda e: const(known[e.name]) if isinstance(e, ir.Var) and e.name in known else e)
    return int(folded.value) if isinstance(folded, ir.Const) else None


def exposed(
    region: ir.Region,
    name: str,
    bounds: tuple[Span, ...],
    sizes: Mapping[str, int],
    *,
    at_start: bool,
    inputs: Mapping[str, Array] | None = None,
) -> Array:
    """A mask over the input. It errs towards True. At a call-out, every element that is ever read counts.

    Beside the sizes, `sizes` may hold the values that integer scalars have when the region starts.
    With the `inputs`, the room that is left in the arrays of a matrix does not count.
    """
    walker = _Walker(region, name, bounds, sizes, at_start)
    if inputs is not None and (listed := _listed(region, name, inputs)) is not None:
        walker.mask, walker.knows_matrices = listed, True
    walker.block(region.body)
    return walker.mask


class _Watched(np.ndarray):
    """Notes which of its elements are looked up."""

    used: Array

    def take(self, addresses: Any) -> Any:  # type: ignore[override]
        self.used.flat[np.ravel(addresses)] = True
        return np.asarray(self).take(addresses)


def _listed(region: ir.Region, name: str, inputs: Mapping[str, Array]) -> Array | None:
    """The elements of a table that the entries of matrices are made from, if they can be listed."""
    if name not in reads(matrix_statements(region)) or all(table.name != name for table in region.tables):
        return None
    module = load_matrices(region, inputs)
    operations = module.Operations()
    for given, value in inputs.items():
        operations.put(given, value)
    try:
        with np.errstate(all="ignore"):
            operations.run()
            table = getattr(operations.state, attribute(name))
            table.data = table.data.view(_Watched)
            table.data.used = np.zeros(table.data.shape, bool)
            for matrix in operations.matrices.values():
                matrix.listed(operations.state)
    except (module.Fault, module.Obstacle):
        return None
    return np.asarray(table.data.used)


def is_overwritten(region: ir.Region, field: ir.Field, sizes: Mapping[str, int]) -> bool:
    """Whether the region surely sets all of it, and uses nothing that it held. It errs towards False."""
    lows, highs = ([evaluate(getattr(r, end), sizes) for r in field.bounds] for end in ("low", "high"))
    bounds = tuple(
        (low, high) for low, high in zip(lows, highs, strict=True) if low is not None and high is not None
    )
    if len(bounds) < len(field.bounds):
        return False
    walker = _Walker(region, field.name, bounds, sizes, at_start=True)
    walker.follows_sweeps = True
    walker.block(region.body)
    return bool(walker.written.all() and not walker.mask.any())


class _Walker:
    """Follows the integers that it can, since they tell which array a view stands for in the first step."""

    def __init__(
        self, region: ir.Region, name: str, bounds: tuple[Span, ...], sizes: Mapping[str, int], at_start: bool
    ) -> None:
        self.name, self.bounds, self.at_start = name, bounds, at_start
        self.axes = next((field.axes for field in region.fields if field.name == name), ())
        self.mask = np.zeros([max(high - low + 1, 0) for low, high in bounds], bool)
        self.written = np.zeros_like(self.mask)  # what is surely overwritten by now
        self.known = dict(sizes)
        self.knows_matrices = False  # the mask has what their entries read
        self.follows_sweeps = False  # through each of their iterations
        self.names = {name: True}  # with the views that may stand for it, and whether they surely do

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.read(statement)
            if self.at_start and (covered := self.certain_write(statement)) is not None:
                self.written[covered] = True
            match statement:
                case ir.Bind(views, body):
                    for view in (view for view in views if self.name in view.choices):
                        self.bind(view)
                    self.block(body)
                case ir.If():
                    self.branch(statement)
                case ir.Loop() if self.follows_sweeps and (counts := self.sweep(statement)):
                    for self.known[statement.counter] in counts:
                        self.block(statement.body)
                    self.forget(statement)
                case ir.Loop() | ir.While():
                    self.loop(statement)
                case ir.Assign(ir.Var(name, ir.Type.INT), value) if (
                    number := evaluate(value, self.known)
                ) is not None:
                    self.known[name] = number
                case _:
                    self.forget(statement)

    def sweep(self, loop: ir.Loop) -> range | None:
        """The values of its counter, if they are few and known, and it holds only stores."""
        first, last, step = (evaluate(end, self.known) for end in (loop.first, loop.last, loop.step))
        if first is None or last is None or not step or abs(last - first) > LONGEST_SWEEP:
            return None
        is_plain = all(isinstance(s, ir.Apply | ir.Assign | ir.Temp) for s in loop.body)
        return range(first, last + (1 if step > 0 else -1), step) if is_plain else None

    def forget(self, statement: ir.Statement) -> None:
        changed = writes([statement])
        self.known = {name: value for name, value in self.known.items() if name not in changed}

    def bind(self, view: ir.View) -> None:
        index = evaluate(view.index, self.known)
        self.names.pop(view.name, None)
        if index is None or self.name in view.choices[index : index + 1]:
            self.names[view.name] = index is not None

    def branch(self, branch: ir.If) -> None:
        test = evaluate(branch.condition, self.known)
        written, known, ends = self.written, self.known, []
        for arm in blocks(branch) if test is None else [branch.then if test else branch.otherwise]:
            self.written, self.known = written.copy(), dict(known)
            self.block(arm)
            ends.append((self.written, self.known))
        self.written = np.asarray(ends[0][0] & ends[-1][0])
        self.known = dict(ends[0][1].items() & ends[-1][1].items())

    def loop(self, loop: ir.Loop | ir.While) -> None:
        """The first iteration with what is known before it, and then one that stands for all the others."""
        before = self.written.copy()
        if isinstance(loop, ir.Loop):
            first = evaluate(loop.first, self.known)
            self.known.pop(loop.counter, None)
            self.known |= {} if first is None else {loop.counter: first}
        for _ in range(2):
            self.block(loop.body)
            self.forget(loop)
            self.read(loop)
        self.written = before  # it may have no iteration, or be left early

    def read(self, statement: ir.Statement) -> None:
        for index in self.reads(statement):
            self.mask[index] |= ~self.written[index]

    def reads(self, statement: ir.Statement) -> list[tuple[slice, ...]]:
        whole = self.index([None] * len(self.bounds))
        found = []
        match statement:
            case ir.Multiply() | ir.Prepare() if self.knows_matrices:
                return []
            case ir.Swap(first, second) if self.names.keys() & {first, second}:
                found.append(whole)
            case ir.Reduce(scalar) if scalar == self.name:
                found.append(whole)
        for node in (node for expr in expressions(statement) for node in subexpressions(expr)):
            match node:
                case ir.Var(self.name):
                    found.append(whole)
                case ir.Element(self.name, indices):
                    found.append(self.index([self.span(ir.Range(index, index)) for index in indices]))
                case ir.Read(name, subscripts) if name in self.names:
                    assert isinstance(statement, ir.Apply | ir.Reduce)
                    pairs = zip(self.axes, subscripts, strict=True)
                    found.append(self.index([self.reach(s, statement.box[axis]) for axis, s in pairs]))
        return found

    def certain_write(self, statement: ir.Statement) -> tuple[slice, ...] | None:
        match statement:
            case ir.Assign(ir.Var(self.name)) | ir.Loop(counter=self.name):
                return ()
            case ir.Assign(ir.Element(self.name, indices)):
                spans = [self.span(ir.Range(index, index)) for index in indices]
            case ir.Apply(name, box) if self.names.get(name):
                spans = [self.span(box[axis]) for axis in self.axes]
            case _:
                return None
        return None if None in spans else self.index(spans)

    def reach(self, subscript: ir.Subscript, extent: ir.Range | None) -> Span | None:
        if isinstance(subscript, ir.At):
            return self.span(ir.Range(subscript.position, subscript.position))
        if isinstance(subscript, ir.Scaled):
            return None
        assert extent is not None
        return self.span(ir.Range(*(op("add", end, subscript.offset) for end in (extent.low, extent.high))))

    def span(self, extent: ir.Range | None) -> Span | None:
        """None unless the known integers decide it."""
        low, high = (
            (evaluate(end, self.known) for end in (extent.low, extent.high)) if extent else (None, None)
        )
        return None if low is None or high is None else (low, high)

    def index(self, spans: list[Span | None]) -> tuple[slice, ...]:
        return tuple(
            slice(None) if span is None else slice(max(span[0] - low, 0), max(span[1] - low + 1, 0))
            for span, (low, _) in zip(spans, self.bounds, strict=True)
        )
