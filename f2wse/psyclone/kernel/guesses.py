"""Guesses the actual function spaces of a kernel whose metadata leaves some to the caller.

A wrong guess costs only speed, since each call checks its dofmaps and runs the original loop if they differ.
"""

import re
from collections.abc import Iterator, Sequence

from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Scope, Symbol
from f2wse.psyclone.kernel.arguments import Argument, Role
from f2wse.psyclone.kernel.function_spaces import components, is_unnamed, layout_of, may_be_continuous
from f2wse.psyclone.kernel.metadata import Metadata

Spaces = dict[str, str]  # the actual one for each unnamed space. Any other is like W3 or Wtheta

_WORDS = {
    **{space: space for space in ("w0", "w1", "w2", "w2h", "w2v", "w2broken", "w3", "wtheta", "wchi")},
    **{"w2b": "w2broken", "w2hb": "w2hbroken", "wt": "wtheta", "wth": "wtheta", "chi": "wchi", "wx": "wchi"},
    **{"pid": "w3", "2d": "w3"},
}
_ONE_COLUMN = ("w3", "wtheta", "w2v")


def _named_in(*names: str) -> Iterator[str]:
    words = (word for name in names for word in re.split("_", name))
    return (_WORDS[word] for word in words if word in _WORDS)


def guesses(
    metadata: Metadata, procedure: Scope, arguments: Sequence[Argument], given: Sequence[Spaces]
) -> list[Spaces]:
    """One for each version that is worth a port. What the user has `given` takes the place of guesses."""
    unnamed = dict.fromkeys(s for a in arguments for s in (a.space, a.from_space) if is_unnamed(s))
    # The shapes of local matrices and of tables must be known, so no space may stay flexible beside them.
    is_exact = bool(metadata.functions) or any(argument.role is Role.OPERATOR for argument in arguments)
    spaces: Spaces = {}
    for space in unnamed:
        own = (a for a in arguments if a.space == space and a.role in (Role.NDF, Role.MAP, Role.FINE_MAP))
        named = next(_named_in(*(argument.name for argument in own)), None)
        if space == "any_w2":
            spaces[space] = named if named and named.startswith("w2") else "w2"
        elif is_exact:
            usual = ("w2", "wtheta") if may_be_continuous(space) else ("w3", "w2broken")
            options = [*filter(None, [named]), *usual]
            spaces[space] = next((o for o in options if _suits(o, space, procedure, arguments)), options[0])
        elif named and named not in _ONE_COLUMN:
            spaces[space] = named
    chosen = [spaces | {s: own[s] for s in unnamed if s in own} for own in given if own.keys() & unnamed]
    if chosen:
        return [own for number, own in enumerate(chosen) if own not in chosen[:number]]
    increments = (entry.space for entry in metadata.entries if entry.access in ("gh_inc", "gh_readinc"))
    faces = {space: "w2" for space in increments if space in unnamed and space not in spaces}
    return [spaces, spaces | faces] if faces else [spaces]


def alternatives(spaces: Spaces) -> Iterator[Spaces]:
    """For a kernel that tells spaces apart by their numbers of dofs."""
    for guess, other in (("w2", "w2v"), ("w2", "w2h"), ("w3", "wtheta")):
        if guess in spaces.values():
            yield {name: other if actual == guess else actual for name, actual in spaces.items()}


def _suits(actual: str, space: str, procedure: Scope, arguments: Sequence[Argument]) -> bool:
    """Whether its basis functions have as many components as the kernel declares."""
    for table in (a for a in arguments if a.space == space and a.role in (Role.BASIS, Role.DIFF_BASIS)):
        dummy = procedure.names[table.name]
        assert isinstance(dummy, Symbol)
        if constant(dummy.shape[0].high) not in (None, components(actual, table.role is Role.DIFF_BASIS)):
            return False
    return True


def with_more_dofs(metadata: Metadata, least: int) -> str | None:
    """A space for a dofmap that the body indexes this far."""
    options = (*_named_in(metadata.name), "w2", "w0", "w1")
    return next((space for space in options if (layout := layout_of(space)) and layout.ndf >= least), None)
