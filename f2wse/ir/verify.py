"""Checks the rules of `f2wse.ir.nodes` that hold whatever the sizes are."""

import re
from dataclasses import dataclass
from enum import IntEnum

from f2wse.ir import nodes as ir
from f2wse.ir.library_rules import broken_rules
from f2wse.ir.matrices import broken_matrix_rules
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.operators import OPERATORS, fits
from f2wse.ir.walk import constant_shape, expressions, names_in, parts_of, statements, subexpressions, writes

_NAME = re.compile(r"[a-z][a-z0-9_]*")


class InvalidRegion(ValueError):
    """A fault of whatever built the region, never of the user."""

    def __init__(self, reason: str, source: ir.Source) -> None:
        super().__init__(f"{source.file}:{source.line}: {reason}")
        self.reason = reason
        self.source = source


def verify(region: ir.Region) -> None:
    """Raises InvalidRegion at the first broken rule."""
    _Verifier(region).region()


class _Level(IntEnum):
    """The three kinds of expression. Each may use the leaves of those below it."""

    SIZE = 0
    SCALAR = 1
    POINT = 2


@dataclass(frozen=True, slots=True)
class _Shape:
    type: Type
    axes: tuple[int, ...]
    bounds: tuple[ir.Range, ...] | None  # None for a temporary


class _Verifier:
    def __init__(self, region: ir.Region) -> None:
        self.whole = region
        self.source = region.source
        self.declared: set[str] = set()
        self.sizes = {size.name for size in region.sizes}
        self.scalars = {scalar.name: scalar for scalar in region.scalars}
        self.tables = {table.name: table for table in region.tables}
        self.visible = {field.name: _Shape(field.type, field.axes, field.bounds) for field in region.fields}
        self.shared = {*self.scalars, *self.tables, *self.visible}  # what a call-out may name
        self.labels: list[str] = []

    def require(self, condition: object, reason: str) -> None:
        if not condition:
            raise InvalidRegion(reason, self.source)

    # Declarations

    def region(self) -> None:
        region = self.whole
        self.name(region.name)
        self.require(1 <= region.rank <= 3, "a region has one to three axes")
        for size in region.sizes:
            self.declare(size.name)
            self.number(size.value, Type.INT)
        for scalar in region.scalars:
            self.declare(scalar.name)
            if scalar.example is not None:
                self.number(scalar.example, scalar.type)
        written = writes(region.body)
        for table in region.tables:
            self.table(table, written)
        for field in region.fields:
            self.declare(field.name)
            self.axes(field.name, field.axes)
            self.require(len(field.bounds) == len(field.axes), f"{field.name} needs bounds for each axis")
            for span in field.bounds:
                self.span(span, _Level.SIZE)
        self.block(region.body)
        for reason, source in (*broken_rules(region), *broken_matrix_rules(region)):
            raise InvalidRegion(reason, source)
        self.source = region.source
        self.outputs()

    def name(self, name: str) -> None:
        self.require(_NAME.fullmatch(name), f"{name!r} is not a valid name")

    def declare(self, name: str) -> None:
        self.name(name)
        self.require(name not in self.declared, f"{name} is declared twice")
        self.declared.add(name)

    def axes(self, name: str, axes: tuple[int, ...]) -> None:
        valid = axes and len(set(axes)) == len(axes) and set(axes) <= set(range(self.whole.rank))
        self.require(valid, f"{name} needs distinct axes of the region")

    def table(self, table: ir.Table, written: set[str]) -> None:
        self.declare(table.name)
        self.require(table.bounds, f"{table.name} has no dimension")
        has_window = table.window is None or 0 <= table.window < len(table.bounds)
        self.require(has_window, f"{table.name} has no dimension {table.window}")
        for dimension, span in enumerate(table.bounds):
            self.span(span, _Level.SCALAR if dimension == table.window else _Level.SIZE)
            for name in sorted((names_in(span.low) | names_in(span.high)) - self.sizes):
                supplied = name in self.scalars and self.scalars[name].intent in (Intent.IN, Intent.INOUT)
                fixed = supplied and name not in written
                self.require(fixed, f"{table.name}'s bounds use {name}, which is not a fixed scalar input")

    def outputs(self) -> None:
        """Whether the writes to an array cover it depends on the sizes, so that is not checked here."""
        region = self.whole
        certain = self.certain_writes(region.body)
        declarations: list[ir.Scalar | ir.Table | ir.Field] = [
            *region.scalars,
            *region.tables,
            *region.fields,
        ]
        for item in declarations:
            if item.intent is Intent.OUT:
                self.require(item.name in certain, f"the output {item.name} is not set on every path")

    def certain_writes(self, block: ir.Block) -> set[str]:
        names: set[str] = set()
        for statement in block:
            match statement:
                case ir.If(_, then, otherwise):
                    names |= self.certain_writes(then) & self.certain_writes(otherwise)
                case ir.Loop(_, counter, first, last, step, body):
                    names.add(counter)
                    if names_in(first) | names_in(last) | names_in(step) <= self.sizes:
                        names |= self.certain_writes(body)
                    else:  # an empty loop is how a series of no elements gets filled
                        names |= {n for n in self.certain_writes(body) if self.is_series(n)}
                case ir.While(_, condition, body):
                    if condition == ir.Const(True, Type.BOOL):
                        names |= self.certain_writes(body)
                case ir.Bind(_, body):
                    names |= self.certain_writes(body)
                case _:
                    names |= writes([statement])
            inside = list(statements([statement]))
            loops = {s.label for s in inside if isinstance(s, ir.Loop | ir.While)}
            if any(isinstance(s, ir.Exit) and s.label not in loops for s in inside):
                break
        return names

    def is_series(self, name: str) -> bool:
        return name in self.tables and self.tables[name].window is not None

    # Statements

    def block(self, block: ir.Block) -> None:
        outer = dict(self.visible)
        for statement in block:
            self.source = statement.source
            self.statement(statement)
            self.source = statement.source
            self.series(statement)
        self.visible = outer

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Temp(name, kind, axes):
                self.declare(name)
                self.axes(name, axes)
                self.visible[name] = _Shape(kind, axes, None)
            case ir.Apply(field, box, value):
                shape = self.field(field)
                self.expr(value, _Level.POINT, shape.type)
                self.box(box, {*shape.axes, *self.used_axes(value)})
                for axis, span in enumerate(box):
                    plane = span is None or span.low == span.high
                    self.require(plane or axis in shape.axes, f"{field} lacks axis {axis}, which is no plane")
            case ir.Reduce(scalar, operator, box, value):
                kind = self.scalar(scalar)
                self.require(kind is not Type.BOOL, "a reduction is real or integer")
                self.require(operator in ("add", "max", "min"), f"there is no reduction {operator}")
                self.expr(value, _Level.POINT, kind)
                self.box(box, self.used_axes(value))
            case ir.Assign(target, value):
                if isinstance(target, ir.Var):
                    self.scalar(target.name)
                self.expr(target, _Level.SCALAR, target.type)
                self.expr(value, _Level.SCALAR, target.type)
            case ir.Swap(first, second):
                self.require(first != second, f"{first} is swapped with itself")
                self.agree((first, second))
            case ir.Bind():
                self.bind(statement)
            case ir.Loop(label, counter, first, last, step, body):
                self.require(self.scalar(counter) is Type.INT, f"the counter {counter} is not an integer")
                self.require(counter not in writes(body), f"the loop's body sets its counter {counter}")
                for limit in (first, last, step):
                    self.expr(limit, _Level.SCALAR, Type.INT)
                self.loop(label, body)
            case ir.While(label, condition, body):
                self.expr(condition, _Level.SCALAR, Type.BOOL)
                self.loop(label, body)
            case ir.If(condition, then, otherwise):
                self.expr(condition, _Level.SCALAR, Type.BOOL)
                self.block(then)
                self.block(otherwise)
            case ir.Exit(label):
                self.require(label in self.labels, f"no enclosing loop has the label {label}")
            case ir.Check(condition):
                self.expr(condition, _Level.SCALAR, Type.BOOL)
            case ir.CallOut(number, reads, written):
                self.require(number >= 1, "call-outs are numbered from 1")
                for name in (*reads, *written):
                    self.require(name in self.shared, f"a call-out cannot name {name}")
                self.require(ir.OCCASION in reads or not statement.repeats, "a repeat must read its occasion")
                if statement.logged:
                    self.require(not written, "a logged call-out writes nothing")
                    for name in (name for name in reads if name not in self.scalars):
                        is_fixed = name in self.tables and constant_shape(self.tables[name]) is not None
                        self.require(is_fixed, f"a logged call-out cannot read {name}")
            case ir.Clock(low, high):
                self.require(self.scalar(low) is self.scalar(high) is Type.INT, "a clock gives two integers")
            case ir.Product() | ir.Sample():
                for expr in (*expressions(statement), *(result.target for result in statement.results)):
                    self.expr(expr, _Level.SCALAR, expr.type)
            case ir.Prepare(field, rows):
                self.vector(field, rows)
            case ir.Multiply(total, rows, operand, columns):
                shape = self.vector(total, rows)
                agree = shape == self.vector(operand, columns) and total != operand
                self.require(agree and shape.type.is_real, "a product takes two real vectors of one kind")
                self.require(statement.order in (-1, 0, 1), "the order of a solve is 1 or -1")
                has_level = statement.level is not None and self.scalar(statement.level) is Type.INT
                self.require(has_level == bool(statement.order), "a solve, and no product, has a level")

    def vector(self, name: str, span: ir.Range) -> _Shape:
        shape = self.field(name)
        self.require(shape.bounds is None and len(shape.axes) == 1, f"{name} is no temporary of one axis")
        self.span(span, _Level.SIZE)
        return shape

    def loop(self, label: str, body: ir.Block) -> None:
        self.name(label)
        self.require(label not in self.labels, f"an enclosing loop has the label {label} too")
        self.labels.append(label)
        self.block(body)
        self.labels.pop()

    def bind(self, bind: ir.Bind) -> None:
        self.require(bind.views, "a bind needs a view")
        pauses = any(isinstance(inner, ir.CallOut) for inner in statements(bind.body))
        self.require(not pauses, "a bind holds a call-out")
        views = {}
        for view in bind.views:
            self.declare(view.name)
            self.require(view.choices, f"{view.name} has no choices")
            self.expr(view.index, _Level.SCALAR, Type.INT)
            views[view.name] = self.agree(view.choices)
        outer = self.visible
        hidden = {choice for view in bind.views for choice in view.choices}
        self.visible = {name: shape for name, shape in outer.items() if name not in hidden} | views
        self.block(bind.body)
        self.visible = outer

    def agree(self, names: tuple[str, ...]) -> _Shape:
        shapes = {self.field(name) for name in names}
        self.require(len(shapes) == 1, f"{' and '.join(names)} differ in type, axes or bounds")
        return shapes.pop()

    def series(self, statement: ir.Statement) -> None:
        own = [] if isinstance(statement, ir.Multiply | ir.Prepare) else expressions(statement)
        if isinstance(statement, ir.Assign):
            own.append(statement.target)
        seen: dict[str, ir.Expr] = {}
        for node in (node for expr in own for node in subexpressions(expr)):
            if isinstance(node, ir.Element) and (window := self.tables[node.table].window) is not None:
                index = node.indices[window]
                same = seen.setdefault(node.table, index) == index
                self.require(same, f"one statement uses two steps of the series {node.table}")

    def box(self, box: ir.Box, needed: set[int]) -> None:
        self.require(len(box) == self.whole.rank, "a box has one entry for each axis of the region")
        for axis, span in enumerate(box):
            if span is None:
                self.require(axis not in needed, f"the box has no range along axis {axis}")
                continue
            self.span(span, _Level.SCALAR)
            fixed = names_in(span.low) | names_in(span.high) <= self.sizes
            self.require(fixed or span.low == span.high, "a range that uses a scalar must be a plane")

    def span(self, span: ir.Range, level: _Level) -> None:
        self.expr(span.low, level, Type.INT)
        self.expr(span.high, level, Type.INT)

    # Expressions

    def scalar(self, name: str) -> Type:
        self.require(name in self.scalars, f"{name} is not a scalar")
        return self.scalars[name].type

    def field(self, name: str) -> _Shape:
        self.require(name in self.visible, f"{name} is not a field that can be named here")
        return self.visible[name]

    def used_axes(self, value: ir.Expr) -> set[int]:
        used = set()
        for node in subexpressions(value):
            if isinstance(node, ir.Coord):
                used.add(node.axis)
            elif isinstance(node, ir.Read):
                pairs = zip(self.visible[node.field].axes, node.subscripts, strict=True)
                used |= {axis for axis, subscript in pairs if not isinstance(subscript, ir.At)}
        return used

    def number(self, value: ir.Number, kind: Type) -> None:
        if kind is Type.BOOL:
            is_valid = isinstance(value, bool)
        else:
            is_valid = (not isinstance(value, bool) if kind.is_real else type(value) is int) and fits(
                value, kind
            )
        self.require(is_valid, f"{value!r} is not a finite {kind}")

    def expr(self, expr: ir.Expr, level: _Level, kind: Type) -> None:
        self.require(expr.type is kind, f"found {expr.type} where {kind} is needed")
        pending = [expr]
        while pending:
            node = pending.pop()
            if isinstance(node, ir.Op):
                self.require(node.name in OPERATORS, f"there is no operator {node.name}")
                types = tuple(arg.type for arg in node.args)
                valid = OPERATORS[node.name].results.get(types) is node.type
                self.require(valid, f"{node.name} does not take ({', '.join(types)}) to {node.type}")
                pending.extend(node.args)
            else:
                self.leaf(node, level)

    def leaf(self, leaf: ir.Const | ir.Var | ir.Coord | ir.Read | ir.Element, level: _Level) -> None:
        def needs(lowest: _Level, what: str, kind: Type) -> None:
            self.require(level >= lowest, f"a {level.name.lower()} expression cannot use {what}")
            self.require(leaf.type is kind, f"{what} is {kind}, not {leaf.type}")

        match leaf:
            case ir.Const(value, kind):
                self.number(value, kind)
            case ir.Var(name) if name in self.sizes:
                needs(_Level.SIZE, name, Type.INT)
            case ir.Var(name):
                needs(_Level.SCALAR, name, self.scalar(name))
            case ir.Coord(axis):
                needs(_Level.POINT, "a coordinate", Type.INT)
                self.require(0 <= axis < self.whole.rank, f"the region has no axis {axis}")
            case ir.Element(name, indices):
                self.require(name in self.tables, f"{name} is not a table")
                table = self.tables[name]
                needs(_Level.SCALAR, name, table.type)
                self.require(len(indices) == len(table.bounds), f"{name} takes {len(table.bounds)} indices")
                for index in indices:
                    self.expr(index, _Level.SCALAR, Type.INT)
            case ir.Read(name, subscripts):
                shape = self.field(name)
                needs(_Level.POINT, name, shape.type)
                self.require(len(subscripts) == len(shape.axes), f"{name} takes {len(shape.axes)} subscripts")
                for subscript in subscripts:
                    allowed = _Level.SCALAR if isinstance(subscript, ir.At) else _Level.SIZE
                    for part in parts_of(subscript):
                        self.expr(part, allowed, Type.INT)
