"""Reads the metadata that PSyclone takes from a type that extends `kernel_type`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from f2wse.codes import Code
from f2wse.fortran.text import NAME, bracketed, masked, split
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.sources.module_manager import Api
from f2wse.psyclone.sources.modules import Module, Part

_EXTENDS = re.compile(r"extends\s*\(\s*kernel_type\s*\)")


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of `meta_args`, in PSyclone's words and in lower case."""

    form: str  # gh_field, gh_scalar, gh_operator, ...; for GOcean, the point type or grid property
    access: str
    data_type: str = ""
    space: str = ""
    components: int = 1
    stencil: str = ""
    mesh: str = ""  # gh_fine or gh_coarse, in an inter-grid kernel
    from_space: str = ""  # of an operator, which maps it to `space`

    @property
    def is_written(self) -> bool:
        return self.access not in ("gh_read", "go_read")


@dataclass(frozen=True, slots=True)
class Metadata:
    name: str
    module: str
    source: Source
    api: Api
    entries: tuple[Entry, ...]
    operates_on: str
    procedure: str  # a subroutine or a generic interface
    functions: frozenset[tuple[str, str]] = frozenset()  # each space with gh_basis or gh_diff_basis
    shapes: tuple[str, ...] = ()  # the quadrature rules, and gh_evaluator
    targets: tuple[str, ...] = ()  # the spaces at whose dofs an evaluator gives the functions
    reference_element: tuple[str, ...] = ()  # the properties that it asks for
    mesh: tuple[str, ...] = ()  # likewise


def kernel_types(module: Module) -> list[Part]:
    types = (part for part in module.parts if part.kind == "type definition")
    return [part for part in types if _EXTENDS.search(masked(part.statements[0].text))]


def read_metadata(module: Module, definition: Part) -> Metadata:
    """Raises Refusal."""
    header = definition.statements[0].line
    source = Source(header.file, header.first)
    values, bound = {}, []
    for statement in definition.statements[1:]:
        text = re.sub(r"\s", "", masked(statement.text))
        if statement.kind == "procedure":
            bound.append(re.split("::|=>", text)[-1])
        elif statement.kind == "declaration":
            for entity in split(split(text, "::")[-1]):
                target, _, value = entity.partition("=")
                values[target.partition("(")[0]] = value
    items = _constructors(values.get("meta_args", ""))
    kinds = {item.partition("(")[0] for item in items}
    if kinds not in ({"arg_type"}, {"go_arg"}):
        raise Refusal(Code.METADATA, "its meta_args is not a list of arg_type or of go_arg", source)
    api: Api = "lfric" if kinds == {"arg_type"} else "gocean"
    read = _lfric_entry if api == "lfric" else _gocean_entry
    try:
        entries = tuple(read(split(bracketed(item)[0])) for item in items)
    except ValueError:
        raise Refusal(Code.METADATA, "an item of its meta_args is malformed", source) from None
    operates_on = values.get("operates_on") or values.get("iterates_over")
    if not operates_on:
        raise Refusal(Code.METADATA, "its metadata does not say what it operates on", source)
    # Without a binding, PSyclone takes the module's only generic interface.
    procedures = bound or [name for part in module.parts if part.is_generic for name in part.declares]
    if len(procedures) != 1 or not re.fullmatch(NAME, procedures[0]):
        raise Refusal(
            Code.METADATA, "its metadata does not lead to one procedure or generic interface", source
        )
    (name,) = definition.declares
    metadata = Metadata(name, module.name, source, api, entries, operates_on, procedures[0])
    try:
        return _with_extras(metadata, values)
    except ValueError:
        raise Refusal(
            Code.METADATA, "its metadata for basis functions or the mesh is malformed", source
        ) from None


def _with_extras(metadata: Metadata, values: Mapping[str, str]) -> Metadata:
    def listed(name: str) -> list[str]:
        return [item for item in _constructors(values.get(name, "")) if item]

    def properties(name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(bracketed(item)[0] for item in listed(name)))

    rows = (split(bracketed(item)[0]) for item in listed("meta_funcs"))
    targets = listed("gh_evaluator_targets") or [e.space for e in metadata.entries if e.is_written]
    return replace(
        metadata,
        functions=frozenset((space, function) for space, *functions in rows for function in functions),
        shapes=tuple(listed("gh_shape")),
        targets=tuple(dict.fromkeys(targets)),
        reference_element=properties("meta_reference_element"),
        mesh=properties("meta_mesh"),
    )


def _constructors(value: str) -> list[str]:
    listed = re.fullmatch(r"\(/(.*)/\)|\[(.*)\]", value)
    return split(listed[1] or listed[2] or "") if listed else split(value)


def _lfric_entry(words: Sequence[str]) -> Entry:
    first, data_type, access, *rest = words
    form, _, components = first.partition("*")
    stencils = [bracketed(word)[0] for word in rest if word.startswith("stencil(")]
    if form == "gh_field" and not rest:
        raise ValueError(form)
    known = (word.startswith(("stencil(", "mesh_arg=")) for word in rest[1:])
    if form == "gh_field" and not all(known):
        raise ValueError(form)
    if form == "gh_operator" and len(rest) != 2:
        raise ValueError(form)
    mesh = "".join(word.partition("=")[2] for word in rest if word.startswith("mesh_arg="))
    space, from_space = rest[0] if rest else "", rest[1] if form == "gh_operator" else ""
    return Entry(form, access, data_type, space, int(components or 1), "".join(stencils), mesh, from_space)


def _gocean_entry(words: Sequence[str]) -> Entry:
    """A declared stencil is passed over: many kernels read neighbours without one."""
    access, form, *_ = words
    return Entry(form, access)
