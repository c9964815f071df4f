"""Writes the IR's text form."""

import json
from collections.abc import Iterable, Iterator, Mapping

from f2wse.ir import nodes as ir
from f2wse.ir.walk import statements

FORMAT = 1

# operator: (symbol, precedence)
INFIX = {
    "or": ("||", 1),
    "and": ("&&", 2),
    "lt": ("<", 3),
    "le": ("<=", 3),
    "gt": (">", 3),
    "ge": (">=", 3),
    "eq": ("==", 3),
    "ne": ("!=", 3),
    "add": ("+", 4),
    "sub": ("-", 4),
    "mul": ("*", 5),
    "div": ("/", 5),
}
_COMPARISON, _PRODUCT, _PREFIX = 3, 5, 6

Axes = Mapping[str, tuple[int, ...]]


def format_region(region: ir.Region) -> str:
    axes = {field.name: field.axes for field in region.fields}
    for statement in statements(region.body):
        if isinstance(statement, ir.Temp):
            axes[statement.name] = statement.axes
        elif isinstance(statement, ir.Bind):
            axes |= {view.name: axes.get(view.choices[0], ()) for view in statement.views if view.choices}
    printer = _Printer(axes, region.source.file)
    where = f"@{json.dumps(region.source.file)}:{region.source.line}"
    declarations = list(printer.declarations(region))
    body = [*declarations, *([""] if declarations else []), *printer.block(region.body)]
    header = f"region {_name(region.name)} rank {region.rank} {where} {{"
    return "\n".join([f"stencil_ir {FORMAT}", header, *_indented(body), "}", ""])


def format_expr(expr: ir.Expr, axes: Axes | None = None) -> str:
    """`axes` gives each field's axes; without it, dimension d is taken to run along axis d."""
    return _Printer(axes or {}, "").expr(expr)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (line and f"  {line}" for line in lines)


def _name(name: str) -> str:
    return f"`{name}`" if name in ("true", "false") else name


def _names(names: Iterable[str]) -> str:
    return f"({', '.join(map(_name, names))})"


def _axes(axes: tuple[int, ...]) -> str:
    return f"axes({', '.join(map(str, axes))})"


def _number(value: ir.Number, kind: ir.Type) -> str:
    if kind is ir.Type.BOOL:
        return "true" if value else "false"
    if kind is ir.Type.DOUBLE:
        digits, _, exponent = repr(float(value)).partition("e")
        return f"{digits}d{int(exponent or 0)}"
    return repr(float(value)) if kind is ir.Type.REAL else str(int(value))


class _Printer:
    def __init__(self, axes: Axes, file: str) -> None:
        self.axes = axes
        self.file = file

    def declarations(self, region: ir.Region) -> Iterator[str]:
        for size in region.sizes:
            word = "switch" if size.is_switch else "size"
            yield f"{word} {_name(size.name)} = {size.value}{'' if size.known else ' nominal'}"
        for scalar in region.scalars:
            example = "" if scalar.example is None else f" example {_number(scalar.example, scalar.type)}"
            yield f"scalar {scalar.intent} {_name(scalar.name)}: {scalar.type}{example}"
        for table in region.tables:
            window = "" if table.window is None else f" window {table.window}"
            yield f"table {self.array(table)}{window}"
        for field in region.fields:
            plain = field.axes == tuple(range(len(field.bounds)))
            alias = "" if field.apart is None else " alias"
            alias += f" except ({', '.join(map(_name, field.apart))})" if field.apart else ""
            yield f"field {self.array(field)}{'' if plain else ' ' + _axes(field.axes)}{alias}"
        for name, text in region.spellings:
            yield f"spell {_name(name)} {json.dumps(text)}"

    def array(self, array: ir.Table | ir.Field) -> str:
        return f"{array.intent} {_name(array.name)}: {array.type}{self.box(array.bounds)}"

    def block(self, block: ir.Block) -> Iterator[str]:
        for statement in block:
            file, line = statement.source.file, statement.source.line
            where = f"@{line}" if file == self.file else f"@{json.dumps(file)}:{line}"
            head = f"{self.head(statement)}  {where}"
            match statement:
                case ir.Loop(body=body) | ir.While(body=body) | ir.Bind(body=body) | ir.If(then=body):
                    yield f"{head} {{"
                    yield from _indented(self.block(body))
                    if isinstance(statement, ir.If) and statement.otherwise:
                        yield "} else {"
                        yield from _indented(self.block(statement.otherwise))
                    yield "}"
                case ir.Product() | ir.Sample():
                    yield from (f"{head} {{", *_indented(self.parts(statement)), "}")
                case ir.Multiply(entries=entries) | ir.Prepare(entries=entries):
                    yield from (f"{head} {{", *_indented(map(self.entries, entries)), "}")
                case _:
                    yield head

    def head(self, statement: ir.Statement) -> str:
        match statement:
            case ir.Temp(name, kind, axes):
                return f"temp {_name(name)}: {kind} {_axes(axes)}"
            case ir.Apply(field, box, value):
                return f"apply {_name(field)} over {self.box(box)} = {self.expr(value)}"
            case ir.Reduce(scalar, operator, box, value):
                return f"reduce {_name(scalar)} over {self.box(box)} by {operator} = {self.expr(value)}"
            case ir.Assign(target, value):
                return f"set {self.expr(target)} = {self.expr(value)}"
            case ir.Swap(first, second):
                return f"swap {_name(first)}, {_name(second)}"
            case ir.Bind(views):
                parts = (f"{_name(v.name)} = {_names(v.choices)}[{self.expr(v.index)}]" for v in views)
                return f"bind {', '.join(parts)}"
            case ir.Loop(label, counter, first, last, step):
                limits = (first, last) if step == ir.Const(1, ir.Type.INT) else (first, last, step)
                return f"loop {_name(label)}: {_name(counter)} = {self.exprs(limits)}"
            case ir.While(label, condition):
                return f"while {_name(label)}: {self.expr(condition)}"
            case ir.If(condition):
                return f"if {self.expr(condition)}"
            case ir.Exit(label):
                return f"exit {_name(label)}"
            case ir.Check(condition, reason):
                return f"check {self.expr(condition)} else {json.dumps(reason)}"
            case ir.CallOut(number, reads, writes):
                marks = (
                    " logged" * statement.logged + " timed" * statement.timed + " repeats" * statement.repeats
                )
                return f"callout {number} reads {_names(reads)} writes {_names(writes)}{marks}"
            case ir.Clock(low, high):
                return f"clock {_name(low)}, {_name(high)}"
            case ir.Product(rows, batch, total):
                counters = " and ".join(self.counter(counter) for counter in (rows, batch) if counter)
                return f"{'solve' if statement.solve else 'product'} {_name(total)} for {counters}"
            case ir.Sample(domain, inner, total, left, right):
                term = f"{self.expr(left)} times {self.expr(right)}"
                return f"sample {_name(total)} = {term} along {self.counter(inner)}{self.domain(domain)}"
            case ir.Multiply(total, rows, operand, columns, order=order, level=level, packed=packed):
                text = f"multiply {_name(total)}{self.box((rows,))} = {_name(operand)}{self.box((columns,))}"
                text += f" order {order} level {_name(level)}" if level else ""
                if packed:
                    storage = "dense" if packed.is_dense else "sparse"
                    text += f" packed {packed.number} {storage} in {packed.reals}, {packed.indices}"
                return text
            case ir.Prepare(field, rows):
                return f"prepare {_name(field)}{self.box((rows,))}"

    def entries(self, entries: ir.Entries) -> str:
        place = self.exprs(filter(None, (entries.row, entries.column)))
        checks = (f" check {self.expr(test)} else {json.dumps(reason)}" for test, reason in entries.checks)
        return f"entry {self.expr(entries.value)} at {place}{self.domain(entries.domain)}{''.join(checks)}"

    def parts(self, call: ir.LibraryCall) -> Iterator[str]:
        if isinstance(call, ir.Product):
            for terms in call.terms:
                term = f"{self.expr(terms.factor)} times {self.expr(terms.operand)}"
                yield f"add {term} to {self.expr(terms.row)}{self.domain(terms.domain)}"
            for pick in call.picks:
                value = f"{self.expr(pick.value)} at {self.expr(pick.row)}"
                yield f"pick {_name(pick.scalar)} = {value}{self.domain(pick.domain)}"
        for result in call.results:
            yield f"store {self.expr(result.target)} = {self.expr(result.value)}"

    def counter(self, counter: ir.Counter) -> str:
        step = "" if counter.step == 1 else f", {counter.step}"
        until = f" until {self.expr(counter.until)}" if counter.until else ""
        return f"{_name(counter.name)} = {self.exprs((counter.first, counter.last))}{step}{until}"

    def domain(self, domain: ir.Domain) -> str:
        return "".join(
            f" for {self.counter(clause)}" if isinstance(clause, ir.Counter) else f" if {self.expr(clause)}"
            for clause in domain
        )

    def box(self, box: ir.Box) -> str:
        return f"[{', '.join(map(self.span, box))}]"

    def span(self, span: ir.Range | None) -> str:
        if span is None:
            return "_"
        low = self.expr(span.low)
        return low if span.low == span.high else f"{low}:{self.expr(span.high)}"

    def exprs(self, exprs: Iterable[ir.Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def expr(self, expr: ir.Expr, context: int = 0) -> str:
        """In brackets if it binds less tightly than `context`."""
        match expr:
            case ir.Const(value, kind):
                return _number(value, kind)
            case ir.Var(name):
                return _name(name)
            case ir.Coord(axis):
                return f"${axis}"
            case ir.Element(table, indices):
                return f"{_name(table)}[{self.exprs(indices)}]"
            case ir.Read(field, subscripts):
                axes = self.axes.get(field, ())
                if len(axes) != len(subscripts):
                    axes = tuple(range(len(subscripts)))
                return f"{_name(field)}[{', '.join(map(self.subscript, subscripts, axes))}]"
            case ir.Op(name, (left, right)) if name in INFIX:
                symbol, precedence = INFIX[name]
                first = self.expr(left, precedence + (precedence == _COMPARISON))
                text = f"{first} {symbol} {self.expr(right, precedence + 1)}"
                return f"({text})" if precedence < context else text
            case ir.Op("neg" | "not" as name, (operand,)) if not isinstance(operand, ir.Const):
                return ("-" if name == "neg" else "!") + self.expr(operand, _PREFIX)
            case ir.Op(name, args):
                return f"{name}({self.exprs(args)})"

    def subscript(self, subscript: ir.Subscript, axis: int) -> str:
        match subscript:
            case ir.At(position):
                return self.expr(position)
            case ir.Near(ir.Const(value)):
                return f"${axis}{int(value):+}" if value else f"${axis}"
            case ir.Near(ir.Op("neg", (distance,))) if not isinstance(distance, ir.Const):
                return f"${axis}-{self.expr(distance, _PRODUCT)}"
            case ir.Near(offset):
                return f"${axis}+{self.expr(offset, _PRODUCT)}"
            case ir.Scaled(factor, offset, divisor):
                one, text = ir.Const(1, ir.Type.INT), self.subscript(ir.Near(offset), axis)
                if factor != one or divisor == one:
                    text = f"{self.expr(factor, _PREFIX)}*{text}"
                if divisor == one:
                    return text
                return f"{text if text == f'${axis}' else f'({text})'}/{self.expr(divisor, _PREFIX)}"
