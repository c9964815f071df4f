"""Whatever becomes of a region.sir, the parser and the verifier either accept it or say what is wrong."""

import os
import re
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from f2wse.ir.text import IRSyntaxError, format_region, parse_region
from f2wse.ir.verify import InvalidRegion, verify

TEXTS = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.sir"))]
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.$`]+|[<>=!&|]+|\S')
TOKENS = sorted({token for text in TEXTS for token in TOKEN.findall(text)})
ODD = [
    "",
    "9" * 5000,
    "4294967296",
    "1e999",
    "$9",
    "$" + "9" * 5000,
    '"\\ud800"',
    '"\\x"',
    "`",
    "\0",
    "\u00b2",
]
HEAD = "stencil_ir 1 region r rank 1 { scalar inout x: f32 "


def kind(token: str) -> tuple[bool, ...]:
    return token[0].isdigit(), token[0].isalpha(), token[0] == "$", token[0] in "+-*/<>=&|"


@st.composite
def damaged(draw) -> str:
    """Most changes put a token of the same kind, so that the text gets past the grammar."""
    text = draw(st.sampled_from(TEXTS))
    for _ in range(draw(st.integers(1, 2))):
        old = draw(st.sampled_from([found for found in TOKEN.finditer(text) if any(kind(found[0]))]))
        alike = [token for token in TOKENS if kind(token) == kind(old[0])]
        new = draw(st.sampled_from(draw(st.sampled_from([alike, alike, alike, alike, TOKENS, ODD]))))
        text = text[: old.start()] + new + text[old.end() :]
    return text


def test_the_texts_are_valid_before_they_are_damaged():
    for text in TEXTS:
        verify(parse_region(text))


@settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 200)), deadline=None, derandomize=True, database=None
)
@given(damaged() | st.text())
@example(f"{HEAD} set x = {'(' * 5000}x{')' * 5000} }}")
@example(f"{HEAD} set x = x{' + x' * 5000} }}")
@example(f"{HEAD} {'if true { ' * 3000}{'}' * 3000} }}")
@example(f"{HEAD} set x = real({'9' * 5000}) }}")
@example(f"stencil_ir 1 region r rank {'9' * 5000} {{ }}")
def test_any_text_is_a_region_or_an_error(text):
    try:
        region = parse_region(text)
        verify(region)
    except (IRSyntaxError, InvalidRegion) as error:
        assert str(error)
        return
    assert parse_region(format_region(region)) == region
