"""Reads the IR's text form. It folds nothing, and leaves all but names and types to the verifier."""

import functools
import json
import re
from dataclasses import replace
from typing import Any

import lark

from f2wse.grammar import load_parser
from f2wse.ir import nodes as ir
from f2wse.ir.operators import OPERATORS, const
from f2wse.ir.printer import FORMAT, INFIX

_BY_SYMBOL = {symbol: name for name, (symbol, _) in INFIX.items()}

Tree = lark.Tree[Any]


class IRSyntaxError(ValueError):
    def __init__(self, file: str, line: int, reason: str) -> None:
        super().__init__(f"{file}:{line}: {reason}")
        self.reason = reason
        self.source = ir.Source(file, line)


def parse_region(text: str, file: str = "region.sir") -> ir.Region:
    """A statement without a position gets its own line in `text`, which is taken to be `file`."""
    version = re.match(r"(?:\s|#[^\n]*\n)*stencil_ir\s+([0-9]{1,9})\b", text)
    if version and int(version[1]) != FORMAT:
        raise IRSyntaxError(file, 1, f"this is IR format {version[1]}, and f2wse reads format {FORMAT}")
    try:
        return _Reader(file).region(_parser().parse(text))
    except lark.UnexpectedToken as error:
        found = "end of text" if error.token.type == "$END" else repr(str(error.token))
        raise IRSyntaxError(file, error.line, f"unexpected {found}") from None
    except lark.UnexpectedCharacters as error:
        raise IRSyntaxError(file, error.line, f"unexpected {error.char!r}") from None
    except RecursionError:
        raise IRSyntaxError(file, 1, "the text is nested too deeply") from None


@functools.cache
def _parser() -> lark.Lark:
    return load_parser("stencil_ir", propagate_positions=True, maybe_placeholders=True)


def _name(tree: Tree) -> str:
    return str(tree.children[0]).strip("`")


def _names(tree: Any) -> tuple[str, ...]:
    return tuple(map(_name, tree.children))


def _axes(tree: Any) -> tuple[int, ...]:
    return tuple(map(int, tree.children))


def _literal(token: lark.Token) -> ir.Number:
    if token.type in ("TRUE", "FALSE"):
        return token.type == "TRUE"
    return int(token) if token.type == "INT" else float(token.replace("d", "e"))


def _number(tree: Any) -> ir.Number:
    minus, token = tree.children
    return -_literal(token) if minus else _literal(token)


class _Reader:
    def __init__(self, file: str) -> None:
        self.text_file = file
        self.region_file = file
        self.variables: dict[str, ir.Type] = {}
        self.tables: dict[str, ir.Type] = {}
        self.fields: dict[str, tuple[ir.Type, tuple[int, ...]]] = {}

    def error(self, tree: Tree, reason: str) -> IRSyntaxError:
        return IRSyntaxError(self.text_file, tree.meta.line, reason)

    def region(self, tree: Any) -> ir.Region:
        _, name, rank, position, declarations, body = tree.children
        source = self.source(name, position)
        self.region_file = source.file
        sizes, switches, scalars, tables, fields, spellings = (
            [item.children for item in declarations.children if item.data == kind]
            for kind in ("size", "switch", "scalar", "table", "field", "spelling")
        )
        return ir.Region(
            _name(name),
            int(rank),
            (
                *(self.size(*parts) for parts in sizes),
                *(self.size(name, value, nominal, is_switch=True) for name, value, nominal in switches),
            ),
            tuple(self.scalar(*parts) for parts in scalars),
            tuple(self.table(*parts) for parts in tables),
            tuple(self.field(*parts) for parts in fields),
            self.block(body),
            source,
            tuple((_name(owner), self.string(owner, text)) for owner, text in spellings),
        )

    def size(self, name: Tree, value: Tree, nominal: str | None, is_switch: bool = False) -> ir.Size:
        number = _number(value)
        if type(number) is not int:
            raise self.error(name, "a size is an integer")
        self.variables[_name(name)] = ir.Type.INT
        return ir.Size(_name(name), number, nominal is None, is_switch)

    def scalar(self, intent: str, name: Tree, kind: str, example: Tree | None) -> ir.Scalar:
        self.variables[_name(name)] = ir.Type(kind)
        value = None if example is None else _number(example)
        return ir.Scalar(_name(name), ir.Type(kind), ir.Intent(intent), value)

    def table(self, intent: str, name: Tree, kind: str, bounds: Tree, window: str | None) -> ir.Table:
        self.tables[_name(name)] = ir.Type(kind)
        spans = tuple(map(self.span, bounds.children))
        dimension = None if window is None else int(window)
        return ir.Table(_name(name), ir.Type(kind), ir.Intent(intent), spans, dimension)

    def field(
        self, intent: str, name: Tree, kind: str, bounds: Tree, axes: Tree | None, apart: Tree | None
    ) -> ir.Field:
        spans = tuple(map(self.span, bounds.children))
        along = tuple(range(len(spans))) if axes is None else _axes(axes)
        self.fields[_name(name)] = ir.Type(kind), along
        others = None if apart is None else tuple(_name(other) for other in apart.children if other)
        return ir.Field(_name(name), ir.Type(kind), ir.Intent(intent), along, spans, others)

    def string(self, tree: Tree, token: str) -> str:
        try:
            return str(json.loads(token))
        except ValueError:
            raise self.error(tree, f"{token} is not a JSON string") from None

    def source(self, owner: Tree, position: Any) -> ir.Source:
        if position is None:
            return ir.Source(self.text_file, owner.meta.line)
        file, line = position.children
        return ir.Source(self.region_file if file is None else self.string(owner, file), int(line))

    def block(self, tree: Any) -> ir.Block:
        return () if tree is None else tuple(map(self.statement, tree.children))

    def statement(self, tree: Any) -> ir.Statement:
        position = next((c for c in tree.children if getattr(c, "data", None) == "source"), None)
        source = self.source(tree, position)
        match tree.data, tree.children:
            case "temp", (name, kind, axes, _):
                self.fields[_name(name)] = ir.Type(kind), _axes(axes)
                return ir.Temp(_name(name), ir.Type(kind), _axes(axes), source)
            case "apply", (name, box, value, _):
                return ir.Apply(_name(name), self.box(box), self.expr(value), source)
            case "reduce", (name, box, operator, value, _):
                return ir.Reduce(_name(name), operator.value, self.box(box), self.expr(value), source)
            case "assign", (name, indices, value, _):
                target = self.variable(name) if indices is None else self.element(name, indices)
                return ir.Assign(target, self.expr(value), source)
            case "swap", (first, second, _):
                return ir.Swap(_name(first), _name(second), source)
            case "bind", (views, _, body):
                return ir.Bind(tuple(map(self.view, views.children)), self.block(body), source)
            case "loop", (label, counter, first, last, step, _, body):
                limits = self.expr(first), self.expr(last), const(1) if step is None else self.expr(step)
                return ir.Loop(_name(label), _name(counter), *limits, self.block(body), source)
            case "repeat", (label, condition, _, body):
                return ir.While(_name(label), self.expr(condition), self.block(body), source)
            case "branch", (condition, _, then, otherwise):
                return ir.If(self.expr(condition), self.block(then), self.block(otherwise), source)
            case "leave", (label, _):
                return ir.Exit(_name(label), source)
            case "check", (condition, reason, _):
                return ir.Check(self.expr(condition), self.string(tree, reason), source)
            case "callout", (number, reads, writes, logged, timed, repeats, _):
                marks = logged is not None, timed is not None, repeats is not None
                return ir.CallOut(int(number), _names(reads), _names(writes), source, *marks)
            case "clock", (low, high, _):
                return ir.Clock(_name(low), _name(high), source)
            case "library_product", (kind, total, rows, batch, _, terms, picks, results):
                counters = self.counter(rows), None if batch is None else self.counter(batch)
                parts = tuple(map(self.terms, terms.children)), tuple(map(self.pick, picks.children))
                solve = kind == "solve"
                return ir.Product(*counters, _name(total), *parts, self.results(results), solve, source)
            case "sample", (total, left, right, inner, domain, _, results):
                head = self.domain(domain), self.counter(inner), _name(total)
                return ir.Sample(
                    *head, self.operand(left), self.operand(right), self.results(results), source
                )
            case "multiply", _:
                return self.multiply(tree, source)
            case "prepare", (field, _, listing):
                return ir.Prepare(*self.vector(field), self.listing(listing), source)
        raise AssertionError(tree.data)

    def multiply(self, tree: Any, source: ir.Source) -> ir.Multiply:
        total, operand, order, packed, _, listing = tree.children
        found = ir.Multiply(*self.vector(total), *self.vector(operand), self.listing(listing), source)
        if order is not None:
            found = replace(found, order=int(_number(order.children[0])), level=_name(order.children[1]))
        if packed is not None:
            number, storage, reals, indices = packed.children
            found = replace(
                found, packed=ir.Packed(int(number), storage == "dense", int(reals), int(indices))
            )
        return found

    def vector(self, tree: Any) -> tuple[str, ir.Range]:
        return _name(tree.children[0]), self.span(tree.children[1])

    def listing(self, tree: Any) -> tuple[ir.Entries, ...]:
        """Entries name a field as if it were a table."""
        fields, tables = self.fields, self.tables
        self.fields, self.tables = {}, tables | {name: kind for name, (kind, _) in fields.items()}
        found = tuple(map(self.entries, tree.children))
        self.fields, self.tables = fields, tables
        return found

    def entries(self, tree: Any) -> ir.Entries:
        value, row, column, domain, checks = tree.children
        pairs = zip(checks.children[::2], checks.children[1::2], strict=True)
        tests = tuple((self.expr(test), self.string(tree, reason)) for test, reason in pairs)
        place = self.expr(row), None if column is None else self.expr(column)
        return ir.Entries(self.domain(domain), *place, self.expr(value), tests)

    def counter(self, tree: Any) -> ir.Counter:
        name, first, last, step, until = tree.children
        stride = 1 if step is None else _number(step)
        if type(stride) is not int:
            raise self.error(tree, "a counter's step is an integer")
        end = None if until is None else self.expr(until)
        return ir.Counter(_name(name), self.expr(first), self.expr(last), stride, end)

    def domain(self, tree: Any) -> ir.Domain:
        return tuple(self.counter(c) if c.data == "range" else self.expr(c) for c in tree.children)

    def operand(self, tree: Tree) -> ir.Element:
        operand = self.expr(tree)
        if not isinstance(operand, ir.Element):
            raise self.error(tree, "an operand is an element of a table")
        return operand

    def terms(self, tree: Any) -> ir.Terms:
        factor, operand, row, domain = tree.children
        return ir.Terms(self.domain(domain), self.expr(row), self.expr(factor), self.operand(operand))

    def pick(self, tree: Any) -> ir.Pick:
        name, value, row, domain = tree.children
        return ir.Pick(_name(name), self.domain(domain), self.expr(row), self.expr(value))

    def results(self, tree: Any) -> tuple[ir.Result, ...]:
        parts = (result.children for result in tree.children)
        return tuple(
            ir.Result(self.element(name, indices), self.expr(value)) for name, indices, value in parts
        )

    def view(self, tree: Any) -> ir.View:
        name, choices, index = tree.children
        names = _names(choices)
        if not names or names[0] not in self.fields:
            raise self.error(tree, "a view chooses among fields")
        self.fields[_name(name)] = self.fields[names[0]]
        return ir.View(_name(name), names, self.expr(index))

    def box(self, tree: Any) -> ir.Box:
        return tuple(None if span.data == "unused" else self.span(span) for span in tree.children)

    def span(self, tree: Any) -> ir.Range:
        low, high = tree.children
        return ir.Range(self.expr(low), self.expr(low if high is None else high))

    def expr(self, tree: Any) -> ir.Expr:
        match tree.data, tree.children:
            case "literal", (token,):
                value = _literal(token)
                return ir.Const(value, ir.Type.DOUBLE) if token.type == "DOUBLE" else const(value)
            case "coord", (token,):
                return ir.Coord(int(token[1:]))
            case "variable", (name,):
                return self.variable(name)
            case "element", (name, subscripts):
                if _name(name) in self.fields:
                    return self.read(name, subscripts)
                return self.element(name, subscripts)
            case "group", (inner,):
                return self.expr(inner)
            case "call", (name, *args):
                return self.operation(tree, _name(name), *map(self.expr, args))
            case "infix", (left, symbol, right):
                return self.operation(tree, _BY_SYMBOL[symbol], self.expr(left), self.expr(right))
            case "prefix", (symbol, operand):
                if symbol == "-":
                    return self.negated(tree, self.expr(operand))
                return self.operation(tree, "not", self.expr(operand))
        raise AssertionError(tree.data)

    def negated(self, tree: Tree, operand: ir.Expr) -> ir.Expr:
        if isinstance(operand, ir.Const) and operand.type is not ir.Type.BOOL:
            return ir.Const(-operand.value, operand.type)
        return self.operation(tree, "neg", operand)

    def operation(self, tree: Tree, name: str, *args: ir.Expr) -> ir.Op:
        if name not in OPERATORS:
            raise self.error(tree, f"there is no operator {name}")
        result = OPERATORS[name].results.get(tuple(arg.type for arg in args))
        if result is None:
            raise self.error(tree, f"{name} does not take ({', '.join(arg.type for arg in args)})")
        return ir.Op(name, args, result)

    def variable(self, tree: Tree) -> ir.Var:
        name = _name(tree)
        if name not in self.variables:
            raise self.error(tree, f"{name} is not a size or a scalar")
        return ir.Var(name, self.variables[name])

    def element(self, tree: Tree, indices: Tree) -> ir.Element:
        name = _name(tree)
        if name not in self.tables:
            raise self.error(tree, f"{name} is not a table")
        return ir.Element(name, tuple(map(self.expr, indices.children)), self.tables[name])

    def read(self, tree: Tree, subscripts: Tree) -> ir.Read:
        name = _name(tree)
        kind, axes = self.fields[name]
        if len(subscripts.children) != len(axes):
            raise self.error(tree, f"{name} takes {len(axes)} subscripts")
        return ir.Read(name, tuple(map(self.subscript, subscripts.children, axes)), kind)

    def subscript(self, tree: Tree, axis: int) -> ir.Subscript:
        """A sum that starts with the axis's coordinate, perhaps scaled, moves with the point."""
        whole = first = self.expr(tree)
        factor = divisor = None
        if isinstance(first, ir.Op) and first.name == "div":
            first, divisor = first.args
        terms: list[tuple[str, ir.Expr]] = []
        while isinstance(first, ir.Op) and first.name in ("add", "sub"):
            terms.insert(0, (first.name, first.args[1]))
            first = first.args[0]
        if isinstance(first, ir.Op) and first.name == "mul":
            factor, first = first.args
        if not isinstance(first, ir.Coord):
            return ir.At(whole)
        if first.axis != axis:
            raise self.error(tree, f"this dimension runs along ${axis}, not ${first.axis}")
        sign, offset = terms[0] if terms else ("add", const(0))
        if sign == "sub":
            offset = self.negated(tree, offset)
        for sign, term in terms[1:]:
            offset = self.operation(tree, sign, offset, term)
        if factor or divisor:
            return ir.Scaled(factor or const(1), offset, divisor or const(1))
        return ir.Near(offset)
