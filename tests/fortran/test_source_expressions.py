"""Large expressions are read in pieces. fparser, given the whole, is the oracle."""

import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from f2wse.fortran import grammar
from f2wse.fortran.grammar import Memory, Node, Unreadable, parse, parse_in_pieces, parse_whole, remembering

# fparser picks among these by the look of the arguments, and f2wse treats them alike.
ALIKE = {
    "Structure_Constructor": "Part_Ref",
    "Function_Reference": "Part_Ref",
    "Type_Name": "Name",
    "Component_Spec_List": "Section_Subscript_List",
    "Actual_Arg_Spec_List": "Section_Subscript_List",
    "Component_Spec": "Actual_Arg_Spec",
}
LEAVES = st.sampled_from(["a", "e", "x1e", "n%m", "2", "1.", "1.5e-3", "1D+2", ".5_dp", "'+)'", ".true."])


def chains(operands, operators, prefixes=("",)):
    pairs = st.lists(st.tuples(st.sampled_from(operators), operands).map("".join), max_size=2)
    return st.tuples(st.sampled_from(prefixes), operands, pairs.map("".join)).map("".join)


def compound(inner):
    forms = [
        "({})",
        "g({})",
        "u(i, ({}):n)",
        "f(k={})",
        "p%q(({}))%r",
        "[1, {}]",
        "[real(dp) :: {}]",
        "(/ {}, 2 /)",
        "[({}, i=1,3)]",
    ]
    primary = LEAVES | st.builds(str.format, st.sampled_from(forms), inner)
    sums = chains(chains(primary, ["*", " / ", "**"]), [" + ", "-"], ("", "", "-", "+ "))
    comparison = st.tuples(sums, st.sampled_from([" < ", "==", " /= ", " .ge. ", " // "]), sums).map("".join)
    negated = st.tuples(st.sampled_from(["", ".not. "]), comparison | primary).map("".join)
    return sums | chains(negated, [" .and. ", " .OR. ", " .neqv. "])


def shape(item):
    if isinstance(item, Node) and item.rule == "Parenthesis":
        return shape(item.items[1])  # fparser sometimes adds a pair around a text that occurs twice
    if isinstance(item, Node) and item.rule in ("Data_Ref", "Proc_Component_Ref"):
        parts = [shape(part) for part in item.items if part != "%"]
        return "%", [step for part in parts for step in (part[1] if part[0] == "%" else [part])]
    if isinstance(item, Node):
        return ALIKE.get(item.rule, item.rule), shape(item.items)
    return tuple(map(shape, item)) if isinstance(item, tuple) else item


@settings(max_examples=100, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(compound(chains(LEAVES, ["+", "*"]) | st.just("g(h(a) - 1)")).filter(lambda text: len(text) < 250))
def test_pieces_give_the_tree_of_the_whole(text):
    expected = parse_whole("Assignment_Stmt", f"v(m(i)) = {text}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grammar, "_SMALL_LENGTH", 0)
        assert shape(parse_in_pieces("Assignment_Stmt", f"v(m(i)) = {text}")) == shape(expected)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a*-b(i)/c", "(a * (- b i)) / c"),
        ("a**-b**2*c", "(a ** (- (b ** 2))) * c"),
        ("g(a/+b)", "g (a / (+ b))"),
    ],
)
def test_a_sign_after_an_operator_binds_as_in_gfortran(text, meaning):
    def bracketed(item) -> str:
        if not isinstance(item, Node):
            return item or ""
        inner = " ".join(map(bracketed, item.items)).strip()
        return f"({inner})" if item.rule.endswith(("Expr", "Operand")) else inner

    assert bracketed(parse("Expr", text)) in (meaning, f"({meaning})")


def test_what_would_take_fparser_years_is_read():
    node = parse("Expr", "g(1.0, " * 60 + "a" + ")" * 60)
    for _ in range(60):
        node = node.items[1].items[1]
    assert node == Node("Name", ("a",))


def test_a_long_sum_groups_from_the_left():
    node = parse("Expr", " - ".join(f"w * u(i + {n})" for n in range(900)))
    for n in range(899, 0, -1):
        node, symbol, last = node.items
        assert (symbol, str(last)) == ("-", f"w * u i + {n}")


@pytest.mark.parametrize("ending", [" +", " * * b", " (", ")", " b", " .and."])
def test_a_large_malformed_expression_is_unreadable(ending):
    with pytest.raises(Unreadable):
        parse("Expr", " + ".join(["g(h(k(a)))"] * 20) + ending)


def test_remembered_answers_spare_fparser(monkeypatch):
    first, text = Memory({}), "u(i - 1, :) * (a + 2.0_dp)"
    with remembering(first):
        expected = parse("Expr", text)
    monkeypatch.delattr(grammar, "_ask_fparser")
    with remembering(Memory(json.loads(json.dumps(first.used)))):
        assert parse("Expr", text) == expected
