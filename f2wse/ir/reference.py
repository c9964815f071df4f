"""The IR's evaluator, as a generator of NumPy code.

The device `numpy` executes the generated module, and each region's folder carries it as reference.py.
"""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib.resources import files
from types import ModuleType

from f2wse.ir import nodes as ir
from f2wse.ir.library import kernel_type, library_calls
from f2wse.ir.library_code import call_lines, example_lines, matrix_lines
from f2wse.ir.matrices import matrix_name, matrix_statements
from f2wse.ir.nodes import Type
from f2wse.ir.numpy_code import ATOM, KINDS, NumpyCode, indented, variable
from f2wse.ir.walk import statements, subexpressions, writes

_CODE = NumpyCode()


def reference_source(region: ir.Region) -> str:
    """A module that needs only NumPy. It defines `Fault`, and the device `Reference`."""
    call_outs = {s.number: s.reads for s in statements(region.body) if isinstance(s, ir.CallOut)}
    examples = {scalar.name: scalar.example for scalar in region.scalars if scalar.example is not None}
    lines = [
        f'"""Region {region.name} in NumPy, written by f2wse. The program is in Reference, at the end."""',
        _support("reference_support"),
        "",
        f"EXAMPLES = {examples!r}  # plausible inputs",
        f"CALL_OUTS = {call_outs!r}  # what the host reads at each",
        "",
        "",
    ]
    device = _device(region, "Reference")
    if library_calls(region) or matrix_statements(region):
        names = ["library_support", *["matrix_support"] * bool(matrix_statements(region)), "library_examples"]
        device = [
            *map(_support, names),
            "",
            *device,
            "",
            "",
            *_inputs(region),
            "",
            "",
            *example_lines(region),
        ]
    return "\n".join([*lines, *device]) + "\n"


def operations_source(region: ir.Region) -> str:
    """What the host script of a library region builds on: the reference, without its test's inputs."""
    lines = [
        f'"""The operations of region {region.name}, written by f2wse. wafer.py performs them."""',
        _support("reference_support"),
        _support("library_support"),
        "",
    ]
    return "\n".join([*lines, *_device(region, "Operations")]) + "\n"


def matrices_source(region: ir.Region, inputs: Collection[str]) -> str:
    """What the host script of a region with matrices builds on. It takes only their entries' `inputs`."""
    bare = replace(
        region,
        scalars=tuple(scalar for scalar in region.scalars if scalar.name in inputs),
        tables=tuple(table for table in region.tables if table.name in inputs),
        fields=tuple(field for field in region.fields if field.name in inputs),
    )
    lines = [
        f'"""The matrices of region {region.name}, written by f2wse. wafer.py deals them out."""',
        *map(_support, ("reference_support", "library_support", "matrix_support")),
        "",
        "class Operations(Matrices):",
        *indented([*_matrices(region), *_only_declarations(bare)]),
    ]
    return "\n".join(lines) + "\n"


def _only_declarations(region: ir.Region) -> list[str]:
    return ["def program(self, s):", *indented([*_declarations(region), "yield from ()"])]


def _inputs(region: ir.Region) -> list[str]:
    """A device that does nothing, for which the index arrays can be made up."""
    return ["class Inputs(Reference):", *indented(_only_declarations(region))]


def _matrices(region: ir.Region) -> list[str]:
    distinct = {matrix_name(statement): statement for statement in reversed(matrix_statements(region))}
    listed = (line for statement in reversed(distinct.values()) for line in matrix_lines(statement))
    return ["matrices = {", *indented(listed), "}", ""]


def _support(module: str) -> str:
    """Later parts of a module take from the first what they would otherwise import."""
    text = files(__package__).joinpath(f"{module}.py").read_text(encoding="utf-8").split('"""', 2)[2]
    return text if module == "reference_support" else text[text.index("\n# ") :]


def _device(region: ir.Region, name: str) -> list[str]:
    calls = library_calls(region)
    program = [*_declarations(region), *_block(tuple(s for s in region.body if s not in calls[1:]), None)]
    if not any(isinstance(statement, ir.CallOut) for statement in statements(region.body)):
        program.append("yield from ()  # no call-outs")
    body = ["def program(self, s):", *indented(program)]
    if calls:
        listed = (line for call in calls for line in call_lines(call, kernel_type(region)))
        body = ["calls = (", *indented(listed), ")", "", *body]
    elif matrix_statements(region):
        return [f"class {name}(Matrices):", *indented([*_matrices(region), *body])]
    return [f"class {name}({'Library' if calls else 'Device'}):", *indented(body)]


def load_reference(region: ir.Region) -> ModuleType:
    """The module of `reference_source`, executed."""
    return _executed(reference_source(region), region)


def load_matrices(region: ir.Region, inputs: Collection[str]) -> ModuleType:
    """The module of `matrices_source`, executed."""
    return _executed(matrices_source(region, inputs), region)


def _executed(source: str, region: ir.Region) -> ModuleType:
    module = ModuleType(f"f2wse_reference_{region.name}")
    sys.modules[module.__name__] = module  # typing.NamedTuple looks its module up
    try:
        exec(compile(source, f"<reference of {region.name}>", "exec"), module.__dict__)
    finally:
        del sys.modules[module.__name__]
    return module


def _where(source: ir.Source) -> str:
    return f"self.where = {f'{source.file}:{source.line}'!a}"


def _spans(spans: ir.Box) -> str:
    return ", ".join("None" if span is None else f"({_CODE.exprs((span.low, span.high))})" for span in spans)


def _declarations(region: ir.Region) -> Iterator[str]:
    def head(item: ir.Scalar | ir.Table | ir.Field) -> str:
        return f"{item.name!r}, {KINDS[item.type]}, {item.intent.value!r}"

    yield _where(region.source)
    for size in region.sizes:
        yield f"{variable(size.name)} = self.size({size.name!r}, {size.value})"
    for scalar in region.scalars:
        yield f"{variable(scalar.name)} = self.initial({head(scalar)})"
    for table in region.tables:
        yield f"{variable(table.name)} = self.table({head(table)}, [{_spans(table.bounds)}])"
    for field in region.fields:
        shape = f"[{_spans(field.bounds)}], axes={field.axes}"
        yield f"{variable(field.name)} = self.field({head(field)}, {shape})"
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
            yield f"{variable(name)} = Temporary({name!r}, {KINDS[kind]}, axes={axes})"
        case ir.Apply(field, box, value):
            yield _over(box, value)
            yield f"    {variable(field)}[box] = {_CODE.expr(value)}"
        case ir.Reduce(scalar, operator, box, value):
            total, points = variable(scalar), f"box.points({_CODE.typed(value)})"
            yield _over(box, value)
            yield f"    {total} = fold({operator!r}, {total}, {points})"
        case ir.Assign(ir.Var(name, kind), value):
            text = (
                _CODE.typed(value) if isinstance(value, ir.Const) else f"{KINDS[kind]}({_CODE.expr(value)})"
            )
            yield f"{variable(name)} = {text}"
        case ir.Assign(target, value):
            yield f"{_CODE.expr(target)} = {_CODE.expr(value)}"
        case ir.Swap(first, second):
            yield f"swap({variable(first)}, {variable(second)})"
        case ir.Bind():
            yield from _bind(statement, innermost)
        case ir.Loop() | ir.While():
            yield from _loop(statement)
        case ir.If(condition, then, otherwise):
            yield f"if {_CODE.expr(condition)}:"
            yield from indented(_block(then, innermost))
            if otherwise:
                yield "else:"
                yield from indented(_block(otherwise, innermost))
        case ir.Exit(label):
            yield "break" if label == innermost else f"raise Leave({label!r})"
        case ir.Check(condition, reason):
            yield f"if not {_CODE.expr(condition, ATOM)}:"
            yield f"    raise self.fault({reason!a})"
        case ir.CallOut(number):
            yield f"yield {number}"
        case ir.Clock(low, high):
            yield f"{variable(low)}, {variable(high)} = cycles()"
        case ir.Product() | ir.Sample():
            yield "self.perform()  # all the calls"
        case ir.Prepare(field):
            yield f"self.prepare({matrix_name(statement)!r}, {variable(field)})"
        case ir.Multiply(total=total, operand=operand, level=level):
            call = f"self.multiply({matrix_name(statement)!r}, {variable(total)}, {variable(operand)}"
            yield f"{variable(level)} = {call}, {variable(level)})" if level else f"{call})"


def _over(box: ir.Box, value: ir.Expr) -> str:
    """That a guarded read is never used where it is out of bounds is for `passes.bounds` to ensure."""
    guarded = any(
        isinstance(node, ir.Op) and node.name in ("select", "and", "or") for node in subexpressions(value)
    )
    return f"if box := Box({_spans(box)}{', guarded=True' * guarded}):"


def _bind(bind: ir.Bind, innermost: str | None) -> Iterator[str]:
    for view in bind.views:
        choices = ", ".join(map(variable, view.choices))
        yield f"{variable(view.name)} = choose({_CODE.expr(view.index)}, {choices})"
    written = writes(bind.body)
    for n, view in enumerate(bind.views):
        for other in bind.views[:n]:
            if {view.name, other.name} & written and set(view.choices) & set(other.choices):
                yield f"if {variable(view.name)} is {variable(other.name)}:"
                yield "    raise self.fault('one array is written under one name and used under another')"
    yield from _block(bind.body, innermost)


def _loop(loop: ir.Loop | ir.While) -> Iterator[str]:
    body = list(_block(loop.body, loop.label))
    if isinstance(loop, ir.Loop):
        limits = [loop.first, loop.last] + [loop.step] * (loop.step != ir.Const(1, Type.INT))
        head = f"for _ in self.do({loop.counter!r}, {_CODE.exprs(limits)}):"
    else:
        head = f"while {_CODE.expr(loop.condition)}:"
        body.append(_where(loop.source))
    lines = [head, *indented(body)]
    inner_loops = (s for s in statements(loop.body) if isinstance(s, ir.Loop | ir.While))
    if any(isinstance(s, ir.Exit) and s.label == loop.label for s in statements(inner_loops)):
        lines = [f"with labelled({loop.label!r}):", *indented(lines)]
    yield from lines
