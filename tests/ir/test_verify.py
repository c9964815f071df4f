from dataclasses import replace

import pytest

from f2wse.ir import nodes as ir
from f2wse.ir.text import parse_region
from f2wse.ir.verify import InvalidRegion, verify

DECLARATIONS = """
  size n = 4
  scalar in k: i32  scalar local i: i32  scalar local x: f32  scalar local done: bool
  table in series: f32[1:k] window 0
  field inout u: f32[1:n, 1:n]  field inout v: f32[1:n, 1:n]  field inout row: f32[1:n] axes(1)
"""


def region(text: str) -> ir.Region:
    return parse_region(f"stencil_ir 1 region r rank 2 {{ {DECLARATIONS} {text} }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scalar in u: f32", "u is declared twice"),
        ("temp t: f32 axes(0) temp t: f32 axes(0)", "t is declared twice"),
        ("field in w: f32[1:k]", "a size expression cannot use k"),
        ("field in w: f32[1:n] axes(2)", "distinct axes"),
        ("field in w: f32[1:n, 1:n] axes(0)", "bounds for each axis"),
        ("table in w: f32[1:k]", "a size expression cannot use k"),
        ("table in w: f32[1:n] window 1", "no dimension 1"),
        ("set k = 1", "not a fixed scalar input"),
        ("set x = series[i] + series[i + 1]", "two steps of the series"),
        ("set series[i] = series[1]", "two steps of the series"),
        ("set n = 1", "n is not a scalar"),
        ("set x = 1", "found i32 where f32 is needed"),
        ("set x = 1e39", "not a finite f32"),
        ("set i = 2147483648", "not a finite i32"),
        ("set x = u[1, 1]", "a scalar expression cannot use u"),
        ("set i = $0", "cannot use a coordinate"),
        ("apply u over [1:n] = 0.0", "one entry for each axis"),
        ("apply u over [1:n, _] = 0.0", "no range along axis 1"),
        ("apply u over [1:k, 1:n] = 0.0", "must be a plane"),
        ("apply u over [1:n, 1:n] = v[$0+k, $1]", "a size expression cannot use k"),
        ("apply u over [1:n, 1:n] = series[$0]", "cannot use a coordinate"),
        ("apply u over [1:n, 1:n] = real($2)", "no axis 2"),
        ("apply row over [1:n, 1:n] = u[$0, $1]", "row lacks axis 0"),
        ("reduce x over [_, 1:n] by add = u[$0, $1]", "no range along axis 0"),
        ("reduce done over [1, 1] by max = true", "real or integer"),
        ("if done { temp t: f32 axes(0) } apply t over [1, _] = 0.0", "t is not a field that can be named"),
        ("swap u, row", "differ in type, axes or bounds"),
        ("bind w = (u, row)[i] { }", "differ in type, axes or bounds"),
        ("bind w = (u, v)[i] { apply u over [1, 1] = 0.0 }", "u is not a field that can be named"),
        ("bind w = (u, v)[i] { callout 1 reads () writes () }", "holds a call-out"),
        ("loop a: i = 1, n { set i = 2 }", "sets its counter"),
        ("loop a: x = 1, n { }", "not an integer"),
        ("while a: done { while a: done { } }", "has the label a too"),
        ("while a: done { } exit a", "no enclosing loop"),
        ('check x else "no"', "found f32 where bool is needed"),
        ("callout 0 reads () writes ()", "numbered from 1"),
        ("temp t: f32 axes(0) callout 1 reads (t) writes ()", "cannot name t"),
        ("scalar out y: f32  if done { set y = 1.0 }", "y is not set on every path"),
        ("scalar out y: f32  loop a: i = 1, k { set y = 1.0 }", "y is not set on every path"),
        ("scalar out y: f32  while a: true { if done { exit a } set y = 1.0 }", "y is not set on every path"),
    ],
)
def test_a_broken_rule_is_named(text, message):
    with pytest.raises(InvalidRegion, match=message):
        verify(region(text))


def test_outputs_set_on_both_branches_are_valid():
    verify(region("scalar out y: f32  if done { set y = 1.0 } else { loop a: i = 1, n { set y = 2.0 } }"))


def test_what_the_text_form_cannot_say():
    valid = region("set x = 1.0")
    statement = valid.body[0]
    for broken, message in [
        (replace(valid, name="Region"), "not a valid name"),
        (replace(valid, rank=4), "one to three axes"),
        (replace(valid, body=(replace(statement, value=ir.Var("k", ir.Type.REAL)),)), "k is i32, not f32"),
        (replace(valid, body=(replace(statement, value=ir.Op("add", (), ir.Type.REAL)),)), "does not take"),
    ]:
        with pytest.raises(InvalidRegion, match=message):
            verify(broken)
