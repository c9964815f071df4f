from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.operators import OPERATORS, const
from f2wse.ir.text import IRSyntaxError, format_region, parse_region
from f2wse.ir.verify import verify

EVERY_NODE = Path(__file__).with_name("every_node.sir").read_text()
HEAD = """stencil_ir 1 region r rank 2 {
  size n = 4  scalar in x: f32  scalar in k: i32  scalar in `true`: bool
  field inout u: f32[1:n, 1:n] axes(1, 0)
"""


def value_of(text: str) -> ir.Expr:
    return parse_region(f"{HEAD} apply u over [1:n, 1:n] = {text} }}").body[0].value


def test_every_node_prints_as_it_was_written():
    region = parse_region(EVERY_NODE)
    verify(region)
    assert format_region(region) == EVERY_NODE
    assert region.source == ir.Source('a "b".f90', 3)
    assert region.body[2].body[1].source == ir.Source("other.f90", 8)


def test_positions_default_to_the_text_itself():
    region = parse_region(f"{HEAD}\n set x = 1.0 }}", "test.sir")
    assert region.body[0].source == ir.Source("test.sir", 5)


def test_subscripts():
    n, k = ir.Var("n", Type.INT), ir.Var("k", Type.INT)
    assert value_of("u[$1 - 2, k]").subscripts == (ir.Near(const(-2)), ir.At(k))
    assert value_of("u[$1, $0 + n - 1]").subscripts[1] == ir.Near(ir.Op("sub", (n, const(1)), Type.INT))


def expressions(kind: Type, depth: int) -> st.SearchStrategy[ir.Expr]:
    numbers = {
        Type.REAL: st.floats(allow_nan=False, allow_infinity=False),
        Type.DOUBLE: st.floats(allow_nan=False, allow_infinity=False),
        Type.INT: st.integers(-(2**31), 2**31 - 1),
        Type.BOOL: st.booleans(),
    }
    leaves = numbers[kind].map(lambda value: ir.Const(value, kind))
    if name := {Type.REAL: "x", Type.INT: "k", Type.BOOL: "true"}.get(kind):
        leaves |= st.just(ir.Var(name, kind))
    if depth == 0:
        return leaves

    @st.composite
    def branch(draw):
        forms = [
            (name, args) for name, o in OPERATORS.items() for args, to in o.results.items() if to is kind
        ]
        name, types = draw(
            st.sampled_from(forms + [("read", (Type.INT, Type.INT))] * 6 * (kind is Type.REAL))
        )
        args = tuple(draw(expressions(argument, depth - 1)) for argument in types)
        if name == "read":
            return ir.Read("u", (ir.Near(args[0]), ir.At(args[1])), kind)
        return ir.Op(name, args, kind)

    return branch() | leaves


@given(expressions(Type.REAL, 4), st.text())
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
def test_any_expression_and_file_name_round_trip(value, file):
    plain = parse_region(HEAD + "}")
    statement = ir.Apply("u", (None, None), value, ir.Source(file, 7))
    region = ir.Region("r", 2, plain.sizes, plain.scalars, (), plain.fields, (statement,), plain.source)
    assert repr(parse_region(format_region(region))) == repr(region)  # repr tells -0.0 from 0.0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stencil_ir 2 anything", "region.sir:1: this is IR format 2"),
        (HEAD, "unexpected end of text"),
        (HEAD + "set x = ? }", "region.sir:4: unexpected '?'"),
        (HEAD + "set y = 1.0 }", "region.sir:4: y is not a size or a scalar"),
        (HEAD + "set x = x + k }", "add does not take (f32, i32)"),
        (HEAD + "set x = erf(x) }", "there is no operator erf"),
        (HEAD + "set x = u[$0, $1] }", "runs along $1, not $0"),
        (HEAD + "set x = u[$1] }", "u takes 2 subscripts"),
        (HEAD + "set x = " + "(" * 30_000 + "x" + ")" * 30_000 + "}", "nested too deeply"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_text_is_refused_with_its_line(text, message):
    with pytest.raises(IRSyntaxError) as error:
        parse_region(text)
    assert message in str(error.value)


@given(st.integers(0, len(EVERY_NODE)), st.integers(0, 12), st.text('01ax_$-+"\\[](){},:@. ', max_size=3))
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
def test_damaged_text_is_refused_or_round_trips(start, length, insert):
    try:
        region = parse_region(EVERY_NODE[:start] + insert + EVERY_NODE[start + length :])
        verify(region)
    except ValueError as error:
        assert type(error).__name__ in ("IRSyntaxError", "InvalidRegion")
    else:
        assert parse_region(format_region(region)) == region
