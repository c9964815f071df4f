"""Stored syntax trees stand only for the very text that they were parsed from."""

from f2wse.csl import parser, tree_cache

parse = tree_cache.parse.__wrapped__  # without the memory of this process


def value_of(text, file="a.csl"):
    (item,) = parse(text, file).items
    return item.value.value, item.at.file


def test_a_tree_is_parsed_once_unless_it_is_displaced_or_damaged(tmp_path, monkeypatch):
    parser.parse("", "warm.csl")  # or lark's tables would be built again
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tree_cache, "_SLOTS", 1)
    parsed, real = [], parser.parse
    monkeypatch.setattr(parser, "parse", lambda *arguments: parsed.append(arguments) or real(*arguments))
    assert value_of("const a = 1;") == value_of("const a = 1;") == (1, "a.csl") and len(parsed) == 1
    assert value_of("const a = 2;") == (2, "a.csl")
    assert value_of("const a = 2;", "b.csl") == (2, "b.csl")
    (slot,) = (tmp_path / "f2wse").glob("*.tree")
    slot.write_bytes(slot.read_bytes()[:-9])
    assert value_of("const a = 2;", "b.csl") == (2, "b.csl") and len(parsed) == 4
