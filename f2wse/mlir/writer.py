"""Writes a region as a function of the stencil dialect.

Each statement becomes loads, one `stencil.apply` and a store. xDSL's direct lowering allows a field value
either loads or one store, so each of them has a `stencil.cast` of its own.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from io import StringIO
from itertools import count

from xdsl.printer import Printer

from f2wse.codes import Code
from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Expr, Intent, Source, Type
from f2wse.ir.operators import const, number, op, single
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import has_scaled_reads, names_in, reads, statements, subexpressions, writes
from f2wse.mlir import arithmetic
from f2wse.mlir.document import parse
from f2wse.passes.aliases import has_aliases
from f2wse.passes.cells import Cells, bounds_of, cells_of, contains, declarations, here, hull, volume
from f2wse.passes.pipeline import specialise
from f2wse.passes.view_expansion import expand_views

TYPES = {Type.REAL: "f32", Type.DOUBLE: "f64", Type.INT: "i32", Type.BOOL: "i1"}
STORED = {**TYPES, Type.BOOL: "i32"}  # as a Fortran logical is

_LACKING = {
    ir.Reduce: "reductions",
    ir.While: "loops that test a condition",
    ir.Exit: "exits from a loop",
    ir.CallOut: "statements that the host runs",
    ir.Bind: "a choice among so many arrays",
    ir.Product: "matrix products",
    ir.Sample: "matrix products",
    ir.Multiply: "matrix products",
    ir.Prepare: "index arrays",
}
_OPERATIONS = {
    kind: {operator: name for name, operator in table.items()}
    for kinds, table in (
        ((Type.REAL, Type.DOUBLE), arithmetic.ON_REALS),
        ((Type.INT,), arithmetic.ON_INTEGERS),
        ((Type.BOOL,), arithmetic.ON_LOGICALS),
    )
    for kind in kinds
}
_PREDICATES = {
    is_real: {operator: predicate for predicate, operator in table.items()}
    for is_real, table in ((True, arithmetic.OF_REALS), (False, arithmetic.OF_INTEGERS))
}


def write_region(region: ir.Region, sizes: Mapping[str, int]) -> str:
    """Raises Refusal if the dialect cannot express the region."""
    for statement in statements(region.body):
        if type(statement) in _LACKING and not isinstance(statement, ir.Bind):
            raise _lacks(_LACKING[type(statement)], statement.source)
        if isinstance(statement, ir.Apply) and has_scaled_reads([statement]):
            raise _lacks("grids of different spacing", statement.source)
    if has_aliases(region):
        raise _lacks("fields of which only a run shows whether they are one array", region.source)
    text = _Writer(expand_views(specialise(region, sizes))).function()
    printed = StringIO()
    Printer(stream=printed).print_op(next(iter(parse(text, region.name).module.ops)))
    return printed.getvalue()


def value_name(name: str) -> str:
    """xDSL takes a name such as `w_1` for the second `w`, and would print it under another."""
    return "%" + re.sub(r"_(?=\d+$)", ".", name)


def _lacks(what: str, source: Source) -> Refusal:
    return Refusal(Code.MLIR, f"the stencil dialect has no {what}", source)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class _Writer:
    def __init__(self, region: ir.Region) -> None:
        self.region = region
        self.source = region.source
        self.declared = declarations(region)
        self.lines: list[str] = []
        self.numbers = count()
        self.values: dict[str, str] = {}  # what each scalar and field is at this point
        self.types = {scalar.name: TYPES[scalar.type] for scalar in region.scalars}
        self.cells: Cells = {}  # of the statement at hand
        self.axes: Sequence[int] = ()  # of its target
        widest = max(region.fields, key=lambda field: len(field.axes))
        self.order = [*(axis for axis in range(region.rank) if axis not in widest.axes), *widest.axes[::-1]]
        self.touched = list(self.accesses())
        own = [bounds_of(field) for field in region.fields]
        self.grid = reduce(hull, [*own, *(cells for _, cells in self.touched)])
        # A field's lower bound becomes the offset of a subview, negated, and that must not be negative.
        self.shift = {a: max(cells[a][0] for cells in (*own, self.grid) if a in cells) for a in self.grid}

    def accesses(self) -> Iterator[tuple[str, Cells]]:
        for statement in statements(self.region.body):
            if isinstance(statement, ir.Apply) and self.enter(statement):
                yield statement.field, {axis: self.cells[axis] for axis in self.axes}
                for read in subexpressions(statement.value):
                    if isinstance(read, ir.Read):
                        yield read.field, self.reached(read)

    def enter(self, apply: ir.Apply) -> bool:
        """Whether the statement has any points."""
        self.source, cells = apply.source, cells_of(apply.box)
        if cells is None:
            raise _lacks("stores at a position that is known only at run time, as in a sweep", self.source)
        self.cells, self.axes = cells, self.ordered(apply.field)
        return volume(cells) > 0

    def ordered(self, name: str) -> list[int]:
        return sorted(self.declared[name].axes, key=self.order.index)

    def offsets(self, read: ir.Read) -> dict[int, int]:
        found = {}
        for axis, subscript in zip(self.declared[read.field].axes, read.subscripts, strict=True):
            match subscript, self.cells.get(axis) if axis in self.axes else None:
                case ir.Near(ir.Const(offset)), (_, _):
                    found[axis] = int(offset)
                case ir.At(ir.Const(position)), (low, high) if low == high:
                    found[axis] = int(position) - low
                case _:
                    what = f"access to {self.region.spelled(read.field)} other than at a fixed offset"
                    raise _lacks(what, self.source)
        return found

    def reached(self, read: ir.Read) -> Cells:
        return {a: (self.cells[a][0] + d, self.cells[a][1] + d) for a, d in self.offsets(read).items()}

    # Text

    def fresh(self) -> str:
        return f"%{next(self.numbers)}"

    def emit(self, text: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def ends(self, cells: Cells, axes: Sequence[int]) -> list[tuple[int, int]]:
        return [(cells[a][0] - self.shift[a], cells[a][1] + 1 - self.shift[a]) for a in axes]

    def field_type(self, name: str, cells: Cells) -> str:
        bounds = "".join(f"[{low},{high}]x" for low, high in self.ends(cells, self.ordered(name)))
        return f"!stencil.field<{bounds}{STORED[self.declared[name].type]}>"

    def temp_type(self, name: str) -> str:
        return f"!stencil.temp<{'?x' * len(self.declared[name].axes)}{STORED[self.declared[name].type]}>"

    def cast(self, name: str) -> str:
        return self.emit(f"stencil.cast {self.values[name]} : {self.types[name]} -> {self.types[name]}")

    # The function

    def function(self) -> str:
        region, arguments = self.region, []
        for scalar in region.scalars:
            name, own, kind = scalar.name, value_name(scalar.name), TYPES[scalar.type]
            if scalar.intent is Intent.IN:
                arguments.append(f"{own}: {kind}")
                self.values[name] = own
                continue
            arguments += [f"{own}: memref<{kind}>"] * (scalar.intent is not Intent.LOCAL)
            is_given = scalar.intent is Intent.INOUT
            first = f"memref.load {own}[] : memref<{kind}>" if is_given else None
            self.values[name] = self.emit(first) if first else self.constant(ir.Const(0, scalar.type))
        for field in (field for field in region.fields if field.intent is not Intent.LOCAL):
            if self.ordered(field.name) != list(field.axes[::-1]):
                raise _lacks(f"transposed fields, such as {region.spelled(field.name)}", region.source)
            self.values[field.name] = value_name(field.name)
            self.types[field.name] = self.field_type(field.name, bounds_of(field))
            arguments.append(f"{value_name(field.name)}: {self.types[field.name]}")
        used = reads(region.body) | writes(region.body)
        for name in sorted(self.declared.keys() & used - self.values.keys()):
            self.allocate(name)
        copies = {field: self.work_copy(field) for field in region.fields if self.needs_copy(field)}
        self.block(region.body)
        for field, original in copies.items():
            if field.intent is not Intent.IN:
                self.copy(original, field.name, bounds_of(field))
        for scalar in (s for s in region.scalars if s.intent in (Intent.OUT, Intent.INOUT)):
            value, kind = self.values[scalar.name], TYPES[scalar.type]
            self.lines.append(f"memref.store {value}, {value_name(scalar.name)}[] : memref<{kind}>")
        return "\n".join(
            [f"func.func @{region.name}({_listed(arguments)}) {{", *self.lines, "func.return", "}"]
        )

    def allocate(self, name: str) -> None:
        """All work arrays cover the whole grid, so that any two can be swapped. They come first."""
        self.types[name], self.values[name] = self.field_type(name, self.grid), value_name(f"work.{name}")
        self.lines.insert(0, f"{self.values[name]} = stencil.alloc : {self.types[name]}")

    def like(self, name: str) -> str:
        other = f"{name}.{next(self.numbers)}"
        self.declared[other] = self.declared[name]
        return other

    def needs_copy(self, field: ir.Field) -> bool:
        """If it is swapped, or if the arm of a selection that is not taken reads beyond it."""
        swaps = (s for s in statements(self.region.body) if isinstance(s, ir.Swap))
        beyond = (
            name
            for name, cells in self.touched
            if name == field.name and not contains(bounds_of(field), cells)
        )
        is_swapped = any(field.name in (swap.first, swap.second) for swap in swaps)
        return field.intent is not Intent.LOCAL and (is_swapped or any(beyond))

    def work_copy(self, field: ir.Field) -> str:
        """Gives the name by which the argument goes from now on."""
        name, original = field.name, self.like(field.name)
        self.values[original], self.types[original] = self.values[name], self.types[name]
        self.allocate(name)
        self.copy(name, original, bounds_of(field))
        return original

    # Statements

    def block(self, body: ir.Block) -> None:
        for statement in body:
            self.source = statement.source
            match statement:
                case ir.Temp():
                    pass
                case ir.Apply():
                    self.apply(statement)
                case ir.Assign(ir.Var(name), value):
                    self.values[name] = self.expr(value, {})
                case ir.Swap(first, second):
                    self.values[first], self.values[second] = self.values[second], self.values[first]
                case ir.Check(condition, reason):
                    text = "".join(c if (c.isalnum() and c.isascii()) or c in " ,()" else " " for c in reason)
                    self.lines.append(f'cf.assert {self.expr(condition, {})}, "{text}"')
                case ir.Loop():
                    self.loop(statement)
                case ir.If():
                    self.branch(statement)
                case _:
                    raise _lacks(_LACKING.get(type(statement), "tables"), self.source)

    def apply(self, apply: ir.Apply) -> None:
        if not self.enter(apply):
            return
        target, cells = apply.field, self.cells
        own = (r for r in subexpressions(apply.value) if isinstance(r, ir.Read) and r.field == target)
        shifted = [self.reached(read) for read in own if any(self.offsets(read).values())]
        if any(all(at[a][0] <= cells[a][1] and cells[a][0] <= at[a][1] for a in at) for at in shifted):
            # The lowering stores each point at once, where a later one must still read the old value.
            self.allocate(target := self.like(apply.field))
        self.compute(target, apply.value)
        if target != apply.field:
            self.copy(apply.field, target, cells)

    def copy(self, target: str, source: str, cells: Cells) -> None:
        self.cells, self.axes = cells, self.ordered(target)
        self.compute(target, here(source, self.declared[source].axes, self.declared[source]))

    def compute(self, target: str, value: Expr) -> None:
        operands, inner = [], {}
        for name in sorted(names_in(value) & self.values.keys()):
            operand, kind = self.values[name], self.types[name]
            if name in self.declared:
                loaded = self.temp_type(name)
                operand, kind = self.emit(f"stencil.load {self.cast(name)} : {kind} -> {loaded}"), loaded
            inner[name] = self.fresh()
            operands.append(f"{inner[name]} = {operand} : {kind}")
        # The lowering fails unless the target is cast before the statement that fills it.
        temp, field = self.temp_type(target), self.cast(target)
        result = self.emit(f"stencil.apply({_listed(operands)}) -> ({temp}) {{")
        outer, self.values = self.values, inner
        stored = op("select", value, const(1), const(0)) if value.type is Type.BOOL else value
        self.lines += [f"stencil.return {self.expr(stored, {})} : {TYPES[stored.type]}", "}"]
        self.values = outer
        lows, highs = zip(*self.ends(self.cells, self.axes), strict=True)
        place = f"{field}(<[{_listed(lows)}], [{_listed(highs)}]>)"
        self.lines.append(f"stencil.store {result} to {place} : {temp} to {self.types[target]}")

    def changed(self, body: ir.Block) -> list[str]:
        """The scalars that the statements set, and the fields that they swap."""
        swapped = (n for s in statements(body) if isinstance(s, ir.Swap) for n in (s.first, s.second))
        return sorted({*(writes(body) & self.values.keys() - self.declared.keys()), *swapped})

    def opened(self, names: Sequence[str], head: str) -> dict[str, str]:
        """Starts an operation that gives new values to these names."""
        results = {name: self.fresh() for name in names}
        types = f" -> ({_listed(self.types[name] for name in names)})" * bool(names)
        self.lines.append(f"{_listed(results.values())}{' = ' * bool(names)}{head}{types} {{")
        return results

    def yielded(self, names: Sequence[str]) -> str:
        values, types = (_listed(table[name] for name in names) for table in (self.values, self.types))
        return f"scf.yield {values} : {types}" if names else "scf.yield"

    def loop(self, loop: ir.Loop) -> None:
        """The dialect's loop counts the iterations from 0, since its step must be positive."""
        first, last, step = (self.fixed(limit) for limit in (loop.first, loop.last, loop.step))
        trips = self.fixed(op("max", op("div", op("add", op("sub", last, first), step), step), const(0)))
        zero, one = (self.emit(f"arith.constant {value} : index") for value in (0, 1))
        end = self.emit(f"arith.index_cast {self.expr(trips, {})} : i32 to index")
        names, index = self.changed(loop.body), self.fresh()
        inner = {name: self.fresh() for name in names}
        carried = f" iter_args({_listed(f'{inner[name]} = {self.values[name]}' for name in names)})" * bool(
            names
        )
        results = self.opened(names, f"scf.for {index} = {zero} to {end} step {one}{carried}")
        self.values |= inner

        def count_to(iteration: Expr) -> None:
            self.values[loop.counter] = self.expr(op("add", first, op("mul", iteration, step)), {})

        if loop.counter in reads(loop.body):
            self.values[index] = self.emit(f"arith.index_cast {index} : index to i32")
            count_to(ir.Var(index, Type.INT))
        self.block(loop.body)
        self.lines += [self.yielded(names), "}"]
        self.values |= results
        count_to(trips)

    def fixed(self, expr: Expr) -> Expr:
        """The value of this moment."""
        if isinstance(expr, ir.Const):
            return expr
        value = self.expr(expr, {})
        self.values[value] = value
        return ir.Var(value, expr.type)

    def branch(self, branch: ir.If) -> None:
        names, before = self.changed((branch,)), dict(self.values)
        if not self.declared.keys().isdisjoint(names):
            raise _lacks("swaps of fields under a condition", self.source)
        results = self.opened(names, f"scf.if {self.expr(branch.condition, {})}")
        for arm, end in ((branch.then, "} else {"), (branch.otherwise, "}")):
            self.block(arm)
            self.lines += [self.yielded(names), end]
            self.values |= before
        self.values |= results

    # Expressions

    def constant(self, constant: ir.Const) -> str:
        value = single(constant)
        text = f"{value:.17e}" if constant.type.is_real else str(int(value))
        return self.emit(f"arith.constant {text} : {TYPES[constant.type]}")

    def expr(self, expr: Expr, known: dict[Expr, str]) -> str:
        if expr not in known:
            known[expr] = self.evaluated(expr, known)
        return known[expr]

    def evaluated(self, expr: Expr, known: dict[Expr, str]) -> str:
        match expr:
            case ir.Const():
                return self.constant(expr)
            case ir.Var(name):
                return self.values[name]
            case ir.Coord(axis) if axis in self.axes:
                offsets = _listed(self.shift[a] for a in self.axes)
                index = self.emit(f"stencil.index {self.axes.index(axis)} <[{offsets}]>")
                return self.emit(f"arith.index_cast {index} : index to i32")
            case ir.Coord(axis):
                return self.constant(const(self.cells[axis][0]))
            case ir.Read(name):
                along = self.offsets(expr)
                offsets = _listed(along.get(axis, "_") for axis in self.axes)
                value = self.emit(f"stencil.access {self.values[name]}[{offsets}] : {self.temp_type(name)}")
                if expr.type is not Type.BOOL:
                    return value
                return self.emit(f"arith.cmpi ne, {value}, {self.expr(const(0), known)} : i32")
            case ir.Op() if simpler := _simpler(expr):
                return self.expr(simpler, known)
            case ir.Op():
                return self.operation(expr, [self.expr(argument, known) for argument in expr.args])
        raise _lacks("tables", self.source)

    def operation(self, expr: ir.Op, operands: list[str]) -> str:
        name, given = expr.name, expr.args[0].type
        kind, result = TYPES[given], TYPES[expr.type]
        if name in ("div", "mod") and given is Type.INT and not isinstance(expr.args[1], ir.Const):
            zero, one = map(self.constant, (const(0), const(1)))  # the IR's division never traps
            is_zero = self.emit(f"arith.cmpi eq, {operands[1]}, {zero} : i32")
            operands[1] = self.emit(f"arith.select {is_zero}, {one}, {operands[1]} : i32")
        if name == "select":
            return self.emit(f"arith.select {_listed(operands)} : {result}")
        if predicate := _PREDICATES[given.is_real].get(name):
            return self.emit(f"arith.cmp{'if'[given.is_real]} {predicate}, {_listed(operands)} : {kind}")
        if name in ("real", "double", "int"):
            from_real = {"real": "truncf", "double": "extf", "int": "fptosi"}[name]
            return self.emit(
                f"arith.{from_real if given.is_real else 'sitofp'} {operands[0]} : {kind} to {result}"
            )
        if name not in _OPERATIONS[given]:
            raise _lacks(f"{name} for {kind}", self.source)
        types = _listed(TYPES[argument.type] for argument in expr.args)
        return self.emit(f'"{_OPERATIONS[given][name]}"({_listed(operands)}) : ({types}) -> {result}')


def _simpler(expr: ir.Op) -> Expr | None:
    """An operator that `arith` and `math` lack, in terms of others."""
    match expr.name, expr.args:
        case "rounded", (x,):
            return x
        case "not", (x,):
            return op("eq", x, const(False))
        case "neg", (x,) if x.type is Type.INT:
            return op("sub", const(0), x)
        case "ifloor" | "iceil", (x,):
            return op("int", op(expr.name[1:], x))
        case "nint", (x,):
            return op("int", arithmetic.REPEATING["math.round"](x))
        case "modulo", (a, b) if a.type is Type.INT:
            rest, zero = op("mod", a, b), number(0, a.type)
            differs = op("and", op("ne", rest, zero), op("ne", op("lt", rest, zero), op("lt", b, zero)))
            return op("select", differs, op("add", rest, b), rest)
    return None
