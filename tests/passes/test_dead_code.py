from backend.harness import region_of

from f2wse.passes.dead_code import drop_dead_code

LIVE = """
scalar out last: i32
scalar local scale: f32
field inout u: f32[1:9]
set scale = 2.0
apply u over [1:9] = scale * u[$0]
loop counted: last = 1, 3 {
}
"""
DEAD = """
scalar local i: i32
scalar local offset: i32
table local wanted: i32[1:4]
table local offsets: i32[1:4]
set offset = 0
loop packing: i = 1, 4 {
  set wanted[i] = i
  if wanted[i] == 1 {
    set offsets[i] = offset
    set offset = offset + 5
  }
}
"""


def combined(first, second):
    lines = (first + second).splitlines()
    declarations = [line for line in lines if line.startswith(("scalar", "table", "field"))]
    return region_of(1, "\n".join(declarations + [line for line in lines if line not in declarations]))


def test_values_that_only_feed_each_other_are_dropped():
    pruned = drop_dead_code(combined(LIVE, DEAD))
    assert [scalar.name for scalar in pruned.scalars] == ["last", "scale"]
    assert (pruned.tables, len(pruned.body)) == ((), 3)


def test_all_stays_that_a_call_out_depends_on():
    region = combined(LIVE, DEAD + "callout 1 reads (offsets) writes ()")
    assert drop_dead_code(region) == region
