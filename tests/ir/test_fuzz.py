"""Whatever becomes of a region.sir, the parser and the verifier either accept it or say what is wrong."""

import os
import re
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from f2wse.ir.text import IRSyntaxError, format_region, parse_region
from f2wse.ir.verify import InvalidRegion, verify

TEXTS = [
    re.findall(r'"(?:[^"\\]|\\.)*"|[\w.$]+|\n|\S', p.read_text()) for p in Path(__file__).parent.glob("*.sir")
]
ODD = [
    "9" * 5000,
    "4294967296",
    "1e999",
    "-",
    "$9",
    "$" + "9" * 5000,
    '"\\ud800"',
    '"\\x"',
    "`",
    "\0",
    "\u00b2",
    "(",
]
TOKENS = st.sampled_from(sorted({token for text in TEXTS for token in text})) | st.sampled_from(ODD)
HEAD = "stencil_ir 1 region r rank 1 { scalar inout x: f32 "


@st.composite
def damaged(draw) -> str:
    tokens = list(draw(st.sampled_from(TEXTS)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(tokens) - 1))
        alike = [
            t
            for t in tokens
            if (t[0].isdigit(), t[0].isalpha()) == (tokens[at][0].isdigit(), tokens[at][0].isalpha())
        ]
        tokens[at : at + draw(st.sampled_from([1, 1, 1, 0, 5]))] = draw(
            st.lists(st.sampled_from(alike) | TOKENS, min_size=1, max_size=2)
        )
    return re.sub(r"([<>=!&|]) ([=&|])", r"\1\2", " ".join(tokens))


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
