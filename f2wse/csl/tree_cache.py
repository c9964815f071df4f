"""Keeps syntax trees from run to run, since nearly every program imports the same libraries."""

import contextlib
import functools
import hashlib
import pickle
from pathlib import Path

from f2wse import grammar
from f2wse.csl import errors, parser, syntax

_SLOTS = 1024  # a tree takes the place of another with the same slot, so the cache stays small


@functools.lru_cache(maxsize=64)  # a process that checks many programs meets the same libraries in each
def parse(text: str, file: str) -> syntax.File:
    folder = grammar.cache_folder()
    if folder is None:
        return parser.parse(text, file)
    key = hashlib.sha256(_parser_digest() + ascii((file, text)).encode()).digest()
    slot = folder / f"csl-{int.from_bytes(key) % _SLOTS}.tree"
    with contextlib.suppress(OSError):
        stored = slot.read_bytes()
        check, data = stored[: len(key)], stored[len(key) :]
        if check == hashlib.sha256(key + data).digest():
            tree: syntax.File = pickle.loads(data)
            return tree
    tree = parser.parse(text, file)
    with contextlib.suppress(OSError, RecursionError):
        data = pickle.dumps(tree)
        slot.write_bytes(hashlib.sha256(key + data).digest() + data)  # half a file fails the check
    return tree


@functools.cache
def _parser_digest() -> bytes:
    """Changes with the files that decide what a tree looks like."""
    paths = [Path(str(module.__file__)) for module in (errors, parser, syntax)]
    paths.append(Path(grammar.__file__).with_name("csl.lark"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()
