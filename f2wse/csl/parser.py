"""CSL text to syntax tree."""

import dataclasses
import functools
import math
import re
from typing import Any

import lark
from lark import Token

from f2wse.csl import syntax as s
from f2wse.csl.errors import CslError, Position, not_emulated
from f2wse.csl.types import MAX_INTEGER_BITS
from f2wse.grammar import load_parser

# The lexer reads a keyword as a name wherever only a name can stand, so declarations check for them.
_KEYWORDS = re.compile(
    "align|and|anytype|asm|break|comptime|const|continue|else|enum|export|extern|false|fn|for|if|inline"
    "|layout|linkname|linksection|noinline|or|packed|param|return|struct|switch|task|true|union|var"
    "|volatile|while"
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}


def parse(text: str, file: str) -> s.File:
    parser, builder = _parser()
    builder.file = file
    try:
        tree: Any = parser.parse(text)
    except lark.UnexpectedInput as error:
        raise _syntax_error(error, text, file) from None
    assert isinstance(tree, s.File)
    return tree


def _syntax_error(error: lark.UnexpectedInput, text: str, file: str) -> CslError:
    at = Position(file, max(error.line, 1))
    start = error.pos_in_stream or 0
    if "/*" in text[max(start - 1, 0) : start + 2]:
        return CslError("Unexpected character at this location: CSL has no block comments", at)
    if logic := re.search(r"&&|\|\|", text[text.rfind("\n", 0, start) + 1 : start + 2]):
        return CslError(f"syntax error: CSL has no '{logic[0]}'; write 'and' or 'or'", at)
    if isinstance(error, lark.UnexpectedToken):
        if error.token.type == "$END":
            return CslError("syntax error: unexpected end of file", at)
        hint = "; is a ';' missing?" if "SEMICOLON" in error.expected else ""
        return CslError(f"syntax error: unexpected '{error.token}'{hint}", at)
    return CslError(f"Unexpected character at this location: {text[start : start + 1]!r}", at)


@functools.cache
def _parser() -> tuple[lark.Lark, "_Builder"]:
    builder = _Builder()
    return load_parser("csl", transformer=builder, maybe_placeholders=True), builder


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) == 3 else _ESCAPES.get(code, code)

    return re.sub(r"\\(x[0-9a-fA-F]{2}|.)", character, text[1:-1])


class _Builder(lark.Transformer[Token, Any]):
    """One method for each grammar rule, called as the rule is reduced."""

    file = ""

    def _at(self, token: Token) -> Position:
        return Position(self.file, token.line or 1)

    def _declared(self, token: Token) -> str:
        if _KEYWORDS.fullmatch(token):
            raise CslError(f"syntax error: '{token}' is a keyword and cannot be a name", self._at(token))
        return str(token)

    def _sequence(self, children: list[Any]) -> tuple[Any, ...]:
        return tuple(children)

    def _first(self, children: list[Any]) -> Any:
        return children[0]

    attributes = attribute = parameters = parameter_types = arguments = _sequence
    cases = names = items = item = _sequence
    operator = assign_op = _first

    def start(self, children: list[Any]) -> s.File:
        return s.File(Position(self.file, 1), tuple(children))

    def variable(self, children: list[Any]) -> s.Node:
        linkage, kind, name, type_, attributes, value = children
        align = next((value for key, value in attributes if key == "align"), None)
        linkage = linkage and str(linkage)
        return s.Variable(self._at(name), str(kind), self._declared(name), type_, value, align, linkage)

    def comptime_variable(self, children: list[Any]) -> s.Node:
        variable: s.Variable = children[1]
        return dataclasses.replace(variable, comptime=True)

    def function(self, children: list[Any]) -> s.Node:
        _, inline, kind, name, parameters, _, result, *rest = children
        body = rest[0] if rest else None
        at = self._at(name)
        return s.Function(
            at, self._declared(name), parameters, result, body, kind == "task", inline == "inline"
        )

    def parameter(self, children: list[Any]) -> s.Node:
        comptime, name, type_ = children
        return s.Parameter(self._at(name), self._declared(name), type_, comptime is not None)

    def comptime_block(self, children: list[Any]) -> s.Node:
        return s.ComptimeBlock(self._at(children[0]), children[1])

    def layout_block(self, children: list[Any]) -> s.Node:
        return s.LayoutBlock(self._at(children[0]), children[1])

    def block(self, children: list[Any]) -> s.Node:
        return s.Block(self._at(children[0]), tuple(children[1:]))

    def labelled(self, children: list[Any]) -> s.Node:
        statement: s.Block | s.While | s.For = children[1]
        return dataclasses.replace(statement, label=str(children[0]))

    def _if(self, children: list[Any]) -> s.Node:
        keyword, condition, then, *rest = children
        return s.If(self._at(keyword), condition, then, rest[0] if rest else None)

    def _while(self, children: list[Any]) -> s.Node:
        inline, keyword, condition, step, body = children
        if inline:
            raise CslError("syntax error: CSL has no 'inline while'", self._at(inline))
        return s.While(self._at(keyword), condition, step, body)

    def _for(self, children: list[Any]) -> s.Node:
        inline, keyword, sequence, name, index, body = children
        if inline:
            raise CslError("syntax error: CSL has no 'inline for'", self._at(inline))
        return s.For(self._at(keyword), sequence, self._declared(name), index and self._declared(index), body)

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data in ("if", "while", "for"):  # rules named like Python keywords
            return getattr(self, f"_{data}")(children)
        return lark.Tree(data, children)

    def switch(self, children: list[Any]) -> s.Node:
        return s.Switch(self._at(children[0]), children[1], tuple(children[2:]))

    def choice(self, children: list[Any]) -> s.Node:
        return s.Choice(self._at(children[0]), children[1], tuple(children[2:]))

    def arm(self, children: list[Any]) -> s.Node:
        return s.Arm(children[1].at, children[0], children[1])

    def evaluate(self, children: list[Any]) -> s.Node:
        return s.Evaluate(children[0].at, children[0])

    def assign(self, children: list[Any]) -> s.Node:
        target, op, value = children
        return s.Assign(target.at, target, op[:-1] or None, value)

    def return_(self, children: list[Any]) -> s.Node:
        return s.Return(self._at(children[0]), children[1])

    def jump(self, children: list[Any]) -> s.Node:
        keyword, label = children
        return s.Jump(self._at(keyword), str(keyword), label and str(label))

    def conditional(self, children: list[Any]) -> s.Node:
        return s.Conditional(self._at(children[0]), *children[1:])

    def comptime(self, children: list[Any]) -> s.Node:
        return s.Comptime(self._at(children[0]), children[1])

    def tensor_access(self, children: list[Any]) -> s.Node:
        names, extents, element = children
        return s.TensorAccess(self._at(names[0]), tuple(map(str, names)), extents, element)

    def void(self, children: list[Any]) -> s.Node:
        return s.Literal(self._at(children[0]), None)

    def binary(self, children: list[Any]) -> s.Node:
        left, op, right = children
        return s.Binary(self._at(op), str(op), left, right)

    def unary(self, children: list[Any]) -> s.Node:
        return s.Unary(self._at(children[0]), str(children[0]), children[1])

    def _compound(self, at: Position, type_: s.Node | None, items: tuple[tuple[Any, ...], ...]) -> s.Node:
        names = tuple(str(item[0]) for item in items if len(item) == 2)
        if names and len(names) != len(items):
            raise CslError("a literal cannot mix named and positional items", at)
        if len(set(names)) != len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise CslError(f"duplicate field '{twice}'", at)
        return s.Compound(at, type_, names, tuple(item[-1] for item in items))

    def typed_literal(self, children: list[Any]) -> s.Node:
        return self._compound(children[0].at, children[0], children[1])

    def anonymous_literal(self, children: list[Any]) -> s.Node:
        return self._compound(self._at(children[0]), None, children[1])

    def pointer_type(self, children: list[Any]) -> s.Node:
        return s.PointerType(children[1].at, children[1], False, children[0] is not None)

    def many_pointer_type(self, children: list[Any]) -> s.Node:
        return s.PointerType(children[1].at, children[1], True, children[0] is not None)

    def array_type(self, children: list[Any]) -> s.Node:
        return s.ArrayType(children[1].at, children[0], children[1])

    def function_type(self, children: list[Any]) -> s.Node:
        kind, parameters, result = children
        return s.FunctionType(self._at(kind), parameters, result, kind == "task")

    def parameter_type(self, children: list[Any]) -> Any:
        return children[1]

    def struct_type(self, children: list[Any]) -> s.Node:
        packed, kind, *fields = children
        return s.StructType(self._at(kind), f"packed {kind}" if packed else str(kind), tuple(fields))

    def enum_type(self, children: list[Any]) -> s.Node:
        return s.EnumType(self._at(children[0]), children[1], tuple(children[2:]))

    def member(self, children: list[Any]) -> s.Node:
        return s.Field(self._at(children[0]), str(children[0]), children[1], children[2])

    def enumerator(self, children: list[Any]) -> s.Node:
        return s.Field(self._at(children[0]), str(children[0]), None, children[1])

    def call(self, children: list[Any]) -> s.Node:
        return s.Call(children[0].at, *children)

    def index(self, children: list[Any]) -> s.Node:
        return s.Index(children[0].at, *children)

    def member_access(self, children: list[Any]) -> s.Node:
        return s.Member(self._at(children[1]), children[0], str(children[1]))

    def dereference(self, children: list[Any]) -> s.Node:
        return s.Dereference(children[0].at, children[0])

    def name(self, children: list[Any]) -> s.Node:
        return s.Name(self._at(children[0]), str(children[0]))

    def integer(self, children: list[Any]) -> s.Node:
        digits = children[0].replace("_", "")
        if 4 * len(digits) > MAX_INTEGER_BITS:
            raise not_emulated(f"an integer of {len(digits)} digits", self._at(children[0]))
        return s.Literal(self._at(children[0]), int(digits, 10 if digits.isdigit() else 0))

    def real(self, children: list[Any]) -> s.Node:
        digits = children[0].replace("_", "")
        try:
            value = float.fromhex(digits) if "x" in digits else float(digits)
        except OverflowError:
            value = math.inf
        if math.isinf(value):
            raise CslError("this float literal is too large", self._at(children[0]))
        return s.Literal(self._at(children[0]), value)

    def string(self, children: list[Any]) -> s.Node:
        return s.Literal(self._at(children[0]), _unescape(children[0]))

    def character(self, children: list[Any]) -> s.Node:
        return s.Literal(self._at(children[0]), ord(_unescape(children[0])))

    def boolean(self, children: list[Any]) -> s.Node:
        return s.Literal(self._at(children[0]), children[0] == "true")

    def builtin(self, children: list[Any]) -> s.Node:
        return s.Builtin(self._at(children[0]), children[0][1:], children[1])
