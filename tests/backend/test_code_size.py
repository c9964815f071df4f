"""The allowance for code, and the refusals that rest on it."""

import pytest
from backend.harness import region_of
from backend.random_regions import random_case

from f2wse.backend import compile_region
from f2wse.backend.allocate.code_size import STACK_BYTES, Call
from f2wse.backend.allocate.library_size import library_tally
from f2wse.backend.target import Target
from f2wse.csl import chips
from f2wse.csl.compiler import compile_file
from f2wse.csl.scopes import Settings
from f2wse.csl.sources import Sources
from f2wse.ir.refusal import Refusal

LIBRARY = """
fn used(x: f32) f32 {
  return x;
}

fn root(x: f32) f32 {
  return math.sqrt_f32(used(x));
}

fn double(vector: anytype) void {
  @fadds(vector, vector, vector);
}
"""


def tally(*calls):
    return library_tally({"own": LIBRARY}, {}, [Call("own", *call) for call in calls])


def test_a_librarys_function_counts_only_if_it_is_reached():
    assert tally().code == 0 < tally(["used"]).code < tally(["root"]).code == tally(["root"], ["used"]).code
    assert (tally(["used"]).routines, tally(["root"]).routines) == (set(), {"sqrt_f32"})


def test_a_generic_function_counts_once_for_each_variant():
    assert tally(["double", "flat"], ["double", "nested"]).code == 2 * tally(["double", "flat"]).code
    assert tally(["used", "flat"], ["used", "nested"]) == tally(["used"])


@pytest.mark.parametrize("seed", range(4))
def test_the_allowance_covers_what_the_emulators_compiler_finds(seed, tmp_path):
    """That estimate shares no code with ours, and sees each generic function as often as it is compiled."""
    region, target = random_case(seed)
    program = compile_region(region, {size.name: size.value for size in region.sizes}, target)
    for name, text in program.files.items():
        (tmp_path / name).write_text(text)
    settings = Settings(chips.CHIPS[target.arch], Sources(), strict=True)
    found = max(
        pe.reachable.code_bytes for pe in compile_file(tmp_path / "layout.csl", {}, settings).programs
    )
    assert found <= program.code_bytes - STACK_BYTES - settings.chip.memcpy_bytes


def many_fields(count, statements, words):
    """The statements are scalar code, which bytecode does not shorten."""
    lines = ["scalar inout s: f32", *(f"field inout u{n}: f32[1:{words}]" for n in range(count))]
    lines += [f"set s = {' + '.join(f's * {n}.{k}' for k in range(1, 11))}" for n in range(statements)]
    lines += [f"apply u{n} over [1:{words}] = u{n}[$0] * u{(n + 1) % count}[$0] + s" for n in range(count)]
    return region_of(1, "\n".join(lines))


@pytest.mark.parametrize(
    ("statements", "words", "message"),
    [
        (
            500,
            4,
            r"^its code, with room for a stack, needs about [\d,]+ bytes, .* its arrays need [\d,]+ more",
        ),
        (300, 150, r"^its code, with room for a stack, takes about .*u3, 26 other arrays"),
        (1, 400, r"^u0, u1, u2, u3, 26 other arrays and their temporaries need .* [\d,]+ of code and stack"),
    ],
)
def test_a_misfit_gives_code_and_arrays_apart(statements, words, message):
    with pytest.raises(Refusal, match=message):
        compile_region(many_fields(30, statements, words), {}, Target(fabric=(1, 1)))
