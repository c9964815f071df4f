"""The lark grammars, and one way to load them."""

import hashlib
import os
from pathlib import Path
from typing import Any

import lark


def load_parser(name: str, **options: Any) -> lark.Lark:
    """An LALR parser for `<name>.lark`. Building the tables takes a second, so they are cached per user."""
    text = Path(__file__).with_name(f"{name}.lark").read_text(encoding="utf-8")
    plain = sorted((key, repr(value)) for key, value in options.items() if key != "transformer")
    key = hashlib.sha256(repr((text, plain, lark.__version__)).encode()).hexdigest()[:16]
    folder = cache_folder()
    if folder is None:
        return lark.Lark(text, parser="lalr", **options)
    cache = folder / f"{name}-{key}.tables"
    if cache.exists():
        return lark.Lark(text, parser="lalr", cache=str(cache), **options)
    # Written under another name first, so that a second process never reads half a file.
    draft = cache.with_suffix(f".{os.getpid()}")
    parser = lark.Lark(text, parser="lalr", cache=str(draft), **options)
    if draft.exists():
        draft.replace(cache)
    return parser


def cache_folder() -> Path | None:
    """None unless the folder is the user's alone: what is found there is unpickled."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "f2wse"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if private and os.access(folder, os.W_OK) else None
