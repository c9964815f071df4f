"""Which elements of an input a region may use before it has overwritten them.

Work arrays and their borders often hold garbage. A value that does not fit 32 bits matters only here.
"""

from collections.abc import Mapping

import numpy as np

from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.ir.walk import blocks, expressions, rewrite, subexpressions

Span = tuple[int, int]


def evaluate(expr: ir.Expr, known: Mapping[str, int]) -> int | None:
    """The value of an integer expression, if these integers decide it."""
    folded = rewrite(expr, lambda e: const(known[e.name]) if isinstance(e, ir.Var) and e.name in known else e)
    return int(folded.value) if isinstance(folded, ir.Const) else None


def exposed(
    region: ir.Region, name: str, bounds: tuple[Span, ...], sizes: Mapping[str, int], *, at_start: bool
) -> Array:
    """A mask over the input. It errs towards True. At a call-out, every element that is ever read counts."""
    walker = _Walker(region, name, bounds, sizes, at_start)
    walker.block(region.body, np.zeros_like(walker.mask))
    return walker.mask


class _Walker:
    def __init__(
        self, region: ir.Region, name: str, bounds: tuple[Span, ...], sizes: Mapping[str, int], at_start: bool
    ) -> None:
        self.name, self.bounds, self.sizes, self.at_start = name, bounds, sizes, at_start
        self.axes = next((field.axes for field in region.fields if field.name == name), ())
        self.mask = np.zeros([max(high - low + 1, 0) for low, high in bounds], bool)

    def block(self, block: ir.Block, written: Array) -> None:
        """`written` marks what is surely overwritten. An inner block may not run: it gets a copy."""
        for statement in block:
            for index in self.reads(statement):
                self.mask[index] |= ~written[index]
            if self.at_start and (covered := self.certain_write(statement)) is not None:
                written[covered] = True
            for inner in blocks(statement):
                self.block(inner, written.copy())

    def reads(self, statement: ir.Statement) -> list[tuple[slice, ...]]:
        whole = self.index([None] * len(self.bounds))
        found = []
        match statement:
            case ir.Swap(first, second) if self.name in (first, second):
                found.append(whole)
            case ir.Bind(views) if any(self.name in view.choices for view in views):
                found.append(whole)
            case ir.Reduce(scalar) if scalar == self.name:
                found.append(whole)
        for node in (node for expr in expressions(statement) for node in subexpressions(expr)):
            match node:
                case ir.Var(self.name):
                    found.append(whole)
                case ir.Element(self.name, indices):
                    found.append(self.index([self.span(ir.Range(index, index)) for index in indices]))
                case ir.Read(self.name, subscripts) if isinstance(statement, ir.Apply | ir.Reduce):
                    pairs = zip(self.axes, subscripts, strict=True)
                    found.append(self.index([self.reach(s, statement.box[axis]) for axis, s in pairs]))
        return found

    def certain_write(self, statement: ir.Statement) -> tuple[slice, ...] | None:
        match statement:
            case ir.Assign(ir.Var(self.name)) | ir.Loop(counter=self.name):
                return ()
            case ir.Assign(ir.Element(self.name, indices)):
                spans = [self.span(ir.Range(index, index)) for index in indices]
            case ir.Apply(self.name, box):
                spans = [self.span(box[axis]) for axis in self.axes]
            case _:
                return None
        return None if None in spans else self.index(spans)

    def reach(self, subscript: ir.Subscript, extent: ir.Range | None) -> Span | None:
        if isinstance(subscript, ir.At):
            return self.span(ir.Range(subscript.position, subscript.position))
        assert extent is not None
        return self.span(ir.Range(*(op("add", end, subscript.offset) for end in (extent.low, extent.high))))

    def span(self, extent: ir.Range | None) -> Span | None:
        """None unless the sizes decide it."""
        low, high = (
            (evaluate(end, self.sizes) for end in (extent.low, extent.high)) if extent else (None, None)
        )
        return None if low is None or high is None else (low, high)

    def index(self, spans: list[Span | None]) -> tuple[slice, ...]:
        return tuple(
            slice(None) if span is None else slice(max(span[0] - low, 0), max(span[1] - low + 1, 0))
            for span, (low, _) in zip(spans, self.bounds, strict=True)
        )
