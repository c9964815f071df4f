"""The IR's evaluator, as a generator of NumPy code.

The device `numpy` executes the generated module, and each region's folder carries it as reference.py.
"""

import sys
from collections.abc import Iterable, Iterator
from importlib.resources import files
from types import ModuleType

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.reference_support import attribute
from f2wse.ir.walk import statements, subexpressions, writes

_KINDS = {Type.REAL: "f32", Type.INT: "i32", Type.BOOL: "boolean"}

# Python's precedence, loosest first.
_CHOICE, _OR, _AND, _NOT, _COMPARE, _BIT_OR, _BIT_AND, _SUM, _PRODUCT, _SIGN, _ATOM = range(11)

_INFIX = {
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "lt": ("<", _COMPARE),
    "le": ("<=", _COMPARE),
    "gt": (">", _COMPARE),
    "ge": (">=", _COMPARE),
    "eq": ("==", _COMPARE),
    "ne": ("!=", _COMPARE),
    "and": ("&", _BIT_AND),
    "or": ("|", _BIT_OR),
}
_FUNCTIONS = {
    "mod": "np.fmod",
    "modulo": "np.mod",
    "min": "np.minimum",
    "max": "np.maximum",
    "sign": "np.copysign",
    "pow": "np.power",
    "powi": "real_power",
    "not": "np.logical_not",
    "select": "np.where",
    "abs": "abs",
    **{name: f"np.{name}" for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "floor", "ceil")},
}
_INTEGER_FUNCTIONS = {"div": "divide", "sign": "sign", "powi": "integer_power"}


def reference_source(region: ir.Region) -> str:
    """A module that needs only NumPy. It defines `Fault`, and the device `Reference`."""
    support = files(__package__).joinpath("reference_support.py").read_text(encoding="utf-8")
    _, _, support = support.split('"""', 2)
    program = [*_declarations(region), *_block(region.body, None)]
    call_outs = {s.number: s.reads for s in statements(region.body) if isinstance(s, ir.CallOut)}
    examples = {scalar.name: scalar.example for scalar in region.scalars if scalar.example is not None}
    if not call_outs:
        program.append("yield from ()  # no call-outs")
    lines = [
        f'"""Region {region.name} in NumPy, written by f2wse. The program is in Reference, at the end."""',
        support,
        "",
        f"EXAMPLES = {examples!r}  # plausible inputs",
        f"CALL_OUTS = {call_outs!r}  # what the host reads at each",
        "",
        "",
        "class Reference(Device):",
        "    def program(self, s):",
        *_indented(_indented(program)),
    ]
    return "\n".join(lines) + "\n"


def load_reference(region: ir.Region) -> ModuleType:
    """The module of `reference_source`, executed."""
    module = ModuleType(f"f2wse_reference_{region.name}")
    sys.modules[module.__name__] = module  # typing.NamedTuple looks its module up
    try:
        exec(compile(reference_source(region), f"<reference of {region.name}>", "exec"), module.__dict__)
    finally:
        del sys.modules[module.__name__]
    return module


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (line and f"    {line}" for line in lines)


def _name(name: str) -> str:
    return f"s.{attribute(name)}"


def _where(source: ir.Source) -> str:
    return f"self.where = {f'{source.file}:{source.line}'!a}"


def _spans(spans: ir.Box) -> str:
    return ", ".join("None" if span is None else f"({_exprs((span.low, span.high))})" for span in spans)


def _declarations(region: ir.Region) -> Iterator[str]:
    def head(item: ir.Scalar | ir.Table | ir.Field) -> str:
        return f"{item.name!r}, {_KINDS[item.type]}, {item.intent.value!r}"

    yield _where(region.source)
    for size in region.sizes:
        yield f"{_name(size.name)} = self.size({size.name!r}, {size.value})"
    for scalar in region.scalars:
        yield f"{_name(scalar.name)} = self.initial({head(scalar)})"
    for table in region.tables:
        yield f"{_name(table.name)} = self.table({head(table)}, [{_spans(table.bounds)}])"
    for field in region.fields:
        yield f"{_name(field.name)} = self.field({head(field)}, [{_spans(field.bounds)}], axes={field.axes})"
    yield ""


def _block(block: ir.Block, innermost: str | None) -> Iterator[str]:
    """`innermost` is the label of the loop that `break` would leave."""
    if not block:
        yield "pass"
    for statement in block:
        if not isinstance(statement, ir.Temp | ir.Swap | ir.Exit):
            yield _where(statement.source)
        yield from _statement(statement, innermost)


def _statement(statement: ir.Statement, innermost: str | None) -> Iterator[str]:
    match statement:
        case ir.Temp(name, kind, axes):
            yield f"{_name(name)} = Temporary({name!r}, {_KINDS[kind]}, axes={axes})"
        case ir.Apply(field, box, value):
            yield _over(box, value)
            yield f"    {_name(field)}[box] = {_expr(value)}"
        case ir.Reduce(scalar, operator, box, value):
            total, points = _name(scalar), f"box.points({_typed(value)})"
            yield _over(box, value)
            if operator == "add":
                yield f"    {total} = {total} + {points}.flatten().sum(dtype={_KINDS[value.type]})"
            else:
                yield f"    {total} = {_FUNCTIONS[operator]}({total}, {points}.{operator}())"
        case ir.Assign(ir.Var(name, kind), value):
            text = _typed(value) if isinstance(value, ir.Const) else f"{_KINDS[kind]}({_expr(value)})"
            yield f"{_name(name)} = {text}"
        case ir.Assign(target, value):
            yield f"{_expr(target)} = {_expr(value)}"
        case ir.Swap(first, second):
            yield f"swap({_name(first)}, {_name(second)})"
        case ir.Bind():
            yield from _bind(statement, innermost)
        case ir.Loop() | ir.While():
            yield from _loop(statement)
        case ir.If(condition, then, otherwise):
            yield f"if {_expr(condition)}:"
            yield from _indented(_block(then, innermost))
            if otherwise:
                yield "else:"
                yield from _indented(_block(otherwise, innermost))
        case ir.Exit(label):
            yield "break" if label == innermost else f"raise Leave({label!r})"
        case ir.Check(condition, reason):
            yield f"if not {_expr(condition, _ATOM)}:"
            yield f"    raise self.fault({reason!a})"
        case ir.CallOut(number):
            yield f"yield {number}"


def _over(box: ir.Box, value: ir.Expr) -> str:
    """That a guarded read is never used where it is out of bounds is for `passes.specialise` to ensure."""
    guarded = any(
        isinstance(node, ir.Op) and node.name in ("select", "and", "or") for node in subexpressions(value)
    )
    return f"if box := Box({_spans(box)}{', guarded=True' * guarded}):"


def _bind(bind: ir.Bind, innermost: str | None) -> Iterator[str]:
    for view in bind.views:
        yield f"{_name(view.name)} = choose({_expr(view.index)}, {', '.join(map(_name, view.choices))})"
    written = writes(bind.body)
    for n, view in enumerate(bind.views):
        for other in bind.views[:n]:
            if {view.name, other.name} & written and set(view.choices) & set(other.choices):
                yield f"if {_name(view.name)} is {_name(other.name)}:"
                yield f"    raise self.fault('{other.name} and {view.name} are the same array')"
    yield from _block(bind.body, innermost)


def _loop(loop: ir.Loop | ir.While) -> Iterator[str]:
    body = list(_block(loop.body, loop.label))
    if isinstance(loop, ir.Loop):
        limits = [loop.first, loop.last] + [loop.step] * (loop.step != ir.Const(1, Type.INT))
        head = f"for _ in self.do({loop.counter!r}, {_exprs(limits)}):"
    else:
        head = f"while {_expr(loop.condition)}:"
        body.append(_where(loop.source))
    lines = [head, *_indented(body)]
    inner_loops = (s for s in statements(loop.body) if isinstance(s, ir.Loop | ir.While))
    if any(isinstance(s, ir.Exit) and s.label == loop.label for s in statements(inner_loops)):
        lines = [f"with labelled({loop.label!r}):", *_indented(lines)]
    yield from lines


def _exprs(exprs: Iterable[ir.Expr]) -> str:
    return ", ".join(map(_expr, exprs))


def _typed(expr: ir.Expr, context: int = _CHOICE) -> str:
    """For places where no other operand makes a Python integer an i32."""
    if isinstance(expr, ir.Const) and expr.type is Type.INT:
        return f"i32({expr.value})"
    return _expr(expr, context)


def _is_uniform(expr: ir.Expr) -> bool:
    return not any(isinstance(node, ir.Coord | ir.Read) for node in subexpressions(expr))


def _expr(expr: ir.Expr, context: int = _CHOICE) -> str:
    match expr:
        case ir.Const(value, Type.INT):
            return str(value)
        case ir.Const(value, kind):
            return f"{_KINDS[kind]}({value!r})"
        case ir.Var(name):
            return _name(name)
        case ir.Coord(axis):
            return f"box.coordinate({axis})"
        case ir.Element(table, indices):
            return f"{_name(table)}[{_exprs(indices)}]"
        case ir.Read(field, subscripts):
            parts = (
                _expr(s.offset) if isinstance(s, ir.Near) else f"At({_expr(s.position)})" for s in subscripts
            )
            return f"{_name(field)}[box, {', '.join(parts)}]"
        case ir.Op():
            text, precedence = _operation(expr)
            return f"({text})" if precedence < context else text


def _operation(expr: ir.Op) -> tuple[str, int]:
    name, args = expr.name, expr.args
    write = _typed if name == "select" or all(isinstance(arg, ir.Const) for arg in args) else _expr
    if name == "select" and _is_uniform(args[0]):
        return f"{write(args[1], _OR)} if {write(args[0], _OR)} else {write(args[2], _OR)}", _CHOICE
    if name in ("and", "or") and _is_uniform(expr):
        precedence = _AND if name == "and" else _OR
        return f"{write(args[0], precedence)} {name} {write(args[1], precedence + 1)}", precedence
    if name == "neg":
        return f"-{write(args[0], _SIGN)}", _SIGN
    if name in ("real", "int"):
        return f"convert({write(args[0])}, {_KINDS[expr.type]})", _ATOM
    if expr.type is Type.INT and name in _INTEGER_FUNCTIONS:
        return f"{_INTEGER_FUNCTIONS[name]}({', '.join(map(_typed, args))})", _ATOM
    if name in _INFIX:
        symbol, precedence = _INFIX[name]
        left = write(args[0], precedence + (precedence == _COMPARE))
        return f"{left} {symbol} {write(args[1], precedence + 1)}", precedence
    return f"{_FUNCTIONS[name]}({', '.join(map(write, args))})", _ATOM
