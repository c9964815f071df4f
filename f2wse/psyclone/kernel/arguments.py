"""The arguments that PSyclone's PSy layer passes to a kernel, and the kernels that can be ported at all."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from f2wse.codes import Code
from f2wse.fortran.tree import UNKNOWN, Designator, Scope, Symbol, Type, subexpressions
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.kernel.function_spaces import REFINEMENT, Layout, layout_of, may_be_continuous, refined
from f2wse.psyclone.kernel.metadata import Entry, Metadata
from f2wse.psyclone.kernel.stencils import STENCILS


class Role(Enum):
    NLAYERS = "the number of layers"
    SCALAR = "a scalar"
    FIELD = "a field"
    TABLE = "an array that is the same for all columns"
    STENCIL_SIZE = "the size of a stencil"
    MAX_LENGTH = "the greatest length of a stencil's branch"
    STENCIL_MAP = "a stencil's dofmap"
    NDF = "a number of dofs per cell"
    UNDF = "a total number of dofs"
    MAP = "a dofmap"
    POINT = "an index of the point"
    CELL = "the number of the cell"
    NCELL_3D = "the number of an operator's local matrices"
    OPERATOR = "an operator"
    BASIS = "a table of basis functions"
    DIFF_BASIS = "a table of differential basis functions"
    COUNT = "a number of quadrature points, faces or edges"
    FIXED = "a number of faces or of fine cells"
    ADJACENT_FACES = "the adjacent faces"
    CELL_MAP = "a map from a coarse cell to its fine ones"
    NCELL_FINE = "the number of fine cells"
    FINE_MAP = "the whole dofmap of a fine mesh"


TABLES = (Role.TABLE, Role.BASIS, Role.DIFF_BASIS)

# A number; a space, for its number of dofs; or the label of a COUNT. An empty one stands for the components
# of a basis function.
Extent = int | str


@dataclass(frozen=True, slots=True)
class Argument:
    role: Role
    base: str = "integer"
    rank: int = 0
    space: str = ""
    stencil: str = ""
    written: bool = False
    from_space: str = ""  # of an operator
    extents: tuple[Extent, ...] = ()  # of a table that PSyclone passes
    label: str = ""  # of a COUNT: PSyclone's name for it, then the shape of its rule
    value: int = 0  # that a port assumes of a FIXED
    name: str = ""  # this and the type come from the kernel's dummy
    type: Type = UNKNOWN


_ON_DOFS = ("dof", "owned_dof")
_ON_COLUMNS = ("cell_column", "owned_cell_column", "halo_cell_column", "owned_and_halo_cell_column")
_GOCEAN_SCALARS = {
    **dict.fromkeys(("go_r_scalar", "go_grid_dx_const", "go_grid_dy_const"), "real"),
    **dict.fromkeys(("go_i_scalar", "go_grid_nx", "go_grid_ny", "go_grid_xstop", "go_grid_ystop"), "integer"),
    **{f"go_grid_{axis}_{end}_index": "integer" for axis in "xy" for end in ("min", "max")},
}

_FACES = {"horizontal_faces": 4, "vertical_faces": 2, "faces": 6}  # of a cube, in PSyclone's words
_RULES = {  # the counts of each rule, the last two extents of its basis functions, and those of its weights
    "gh_quadrature_xyoz": (("np_xy", "np_z"), ("np_xy", "np_z"), (("np_xy",), ("np_z",))),
    "gh_quadrature_face": (("nfaces", "np_xyz"), ("np_xyz", "nfaces"), (("np_xyz", "nfaces"),)),
    "gh_quadrature_edge": (("nedges", "np_xyz"), ("np_xyz", "nedges"), (("np_xyz", "nedges"),)),
}


def is_on_dofs(metadata: Metadata) -> bool:
    return metadata.operates_on in _ON_DOFS


def skips_owned_cells(metadata: Metadata) -> bool:
    return metadata.operates_on == "halo_cell_column"


def class_of(metadata: Metadata) -> str:
    """The first row of the table that fits."""
    entries = metadata.entries
    fields = [(entry, layout_of(entry.space)) for entry in entries if entry.form == "gh_field"]
    tests = {
        "GOcean point": metadata.api == "gocean",
        "dof": is_on_dofs(metadata),
        "domain": metadata.operates_on == "domain",
        "inter-grid": any(entry.mesh for entry in entries),
        "basis functions": bool(metadata.functions),
        "operator": any("operator" in entry.form for entry in entries),
        "writes shared dofs": any(e.is_written and layout and layout.shared for e, layout in fields),
        "other spaces": any(not layout or e.space in ("any_w2", "wchi") for e, layout in fields),
        "any space": any(may_be_continuous(entry.space) for entry, _ in fields),
    }
    shares = any(layout and layout.shared for _, layout in fields)
    column = "reads shared dofs" if shares else "discontinuous"
    column += ", stencil" if any(entry.stencil for entry in entries) else ""
    return next((name for name, fits in tests.items() if fits), column)


def arguments_of(metadata: Metadata) -> list[Argument]:
    """Raises Refusal for a kernel that is out of scope."""
    if metadata.api == "gocean":
        return [Argument(Role.POINT), Argument(Role.POINT), *map(_gocean_argument, metadata.entries)]
    if problem := next(_problems(metadata), None):
        raise Refusal(*problem, metadata.source)
    return list(_lfric_arguments(metadata))


def _problems(metadata: Metadata) -> Iterator[tuple[Code, str]]:
    if metadata.operates_on == "domain":
        yield Code.DOMAIN, "it operates on the whole domain, so it holds its own loop over cells"
    if metadata.operates_on not in (*_ON_DOFS, *_ON_COLUMNS):
        yield Code.METADATA, f"it operates on {metadata.operates_on}, which is not known"
    for entry in metadata.entries:
        if entry.form == "gh_columnwise_operator":
            yield Code.OPERATOR, "it takes a column-wise operator"
        if entry.form not in ("gh_field", "gh_scalar", "gh_operator"):
            yield Code.METADATA, f"an argument of the form {entry.form} is not supported"
        if entry.stencil not in ("", *STENCILS) or (entry.stencil and entry.mesh == "gh_fine"):
            yield (
                Code.STENCIL,
                f"the stencil {entry.stencil} is not supported{entry.mesh and ' on this mesh'}",
            )
        for space in filter(None, (entry.space, entry.from_space)):
            if not layout_of(space):
                yield Code.FUNCTION_SPACE, f"the function space {space} is not known"
    if not any(entry.space and entry.is_written for entry in metadata.entries):
        yield Code.METADATA, "its metadata has no field that it writes"
    for shape in sorted({*metadata.shapes} - {*_RULES, "gh_evaluator"}):
        yield Code.BASIS_FUNCTIONS, f"it needs basis functions of the shape {shape}, which is not known"
    normals = (name for name in metadata.reference_element if name.partition("normals_to_")[2] not in _FACES)
    for name in (*normals, *(name for name in metadata.mesh if name != "adjacent_face")):
        yield Code.MESH_PROPERTIES, f"it asks for the property {name}, which is not known"


def _gocean_argument(entry: Entry) -> Argument:
    if entry.form in _GOCEAN_SCALARS:
        return Argument(Role.SCALAR, _GOCEAN_SCALARS[entry.form])
    base = "integer" if entry.form == "go_grid_mask_t" else "real"
    return Argument(Role.FIELD, base, 2, written=entry.is_written)


def _lfric_arguments(metadata: Metadata) -> Iterator[Argument]:
    """In the order of PSyclone's `ArgOrdering.generate`."""
    entries, columns = metadata.entries, not is_on_dofs(metadata)
    if any(entry.from_space for entry in entries):
        yield Argument(Role.CELL)
    if columns:
        yield Argument(Role.NLAYERS)
    if any(entry.mesh for entry in entries):
        yield Argument(Role.CELL_MAP, rank=2)
        yield from [Argument(Role.FIXED, value=REFINEMENT)] * 2
        yield Argument(Role.NCELL_FINE)
    for entry in entries:
        yield from _of_entry(entry, columns)
    spaces = dict.fromkeys(space for entry in entries for space in (entry.space, entry.from_space) if space)
    for space in spaces if columns else ():
        yield from _of_space(metadata, space)
    if metadata.procedure == "enforce_operator_bc_code":  # PSyclone knows this kernel by its name
        yield _table((entries[0].space, 2), "integer")
    normals = [_FACES[name.partition("normals_to_")[2]] for name in metadata.reference_element]
    yield from (Argument(Role.FIXED, value=faces) for faces in dict.fromkeys(normals))
    yield from (_table((3, faces)) for faces in normals)
    if metadata.mesh:
        sides = _FACES["horizontal_faces"]
        yield from [Argument(Role.FIXED, value=sides)] * (sides not in normals)
        yield Argument(Role.ADJACENT_FACES, rank=1)
    for shape in filter(_RULES.__contains__, metadata.shapes):
        counts, _, weights = _RULES[shape]
        yield from (Argument(Role.COUNT, label=label) for label in _labels(counts, shape))
        yield from (_table(_labels(extents, shape)) for extents in weights)


def _labels(counts: Iterable[str], shape: str) -> tuple[str, ...]:
    return tuple(f"{count} {shape}" for count in counts)


def _table(extents: tuple[Extent, ...], base: str = "real") -> Argument:
    return Argument(Role.TABLE, base, len(extents), extents=extents)


def _of_entry(entry: Entry, columns: bool) -> Iterator[Argument]:
    base, space, shape = entry.data_type.removeprefix("gh_"), entry.space, entry.stencil
    if entry.form == "gh_scalar":
        yield Argument(Role.SCALAR, base)
    elif entry.from_space:
        yield Argument(Role.NCELL_3D)
        yield Argument(Role.OPERATOR, base, 3, space, written=entry.is_written, from_space=entry.from_space)
    else:
        field = Argument(Role.FIELD, base, int(columns), space, written=entry.is_written)
        yield from [field] * entry.components
    if shape:
        branched = shape == "cross2d"
        yield Argument(Role.STENCIL_SIZE, rank=int(branched), space=space, stencil=shape)
        if branched:
            yield Argument(Role.MAX_LENGTH, space=space, stencil=shape)
        yield Argument(Role.STENCIL_MAP, rank=2 + branched, space=space, stencil=shape)


def _of_space(metadata: Metadata, space: str) -> Iterator[Argument]:
    field = next((e for e in metadata.entries if e.form == "gh_field" and e.space == space), None)
    if not field or field.mesh != "gh_coarse":
        yield Argument(Role.NDF, space=space)
    if field:
        yield Argument(Role.UNDF, space=space)
        is_fine = field.mesh == "gh_fine"
        yield Argument(Role.FINE_MAP if is_fine else Role.MAP, rank=1 + is_fine, space=space)
    points = [_labels(_RULES[shape][1], shape) for shape in metadata.shapes if shape in _RULES]
    points += ((target,) for target in metadata.targets if "gh_evaluator" in metadata.shapes)
    for role, function in ((Role.BASIS, "gh_basis"), (Role.DIFF_BASIS, "gh_diff_basis")):
        for extents in points if (space, function) in metadata.functions else ():
            yield replace(_table(("", space, *extents)), role=role, space=space)
    if space == "any_space_1" and re.match(r"enforce_bc_(\d+_)?code", metadata.procedure):
        yield _table((space, 2), "integer")  # the boundary dofs. PSyclone knows this kernel by its name


def layouts_of(arguments: Iterable[Argument], actual: Mapping[str, str]) -> dict[str, Layout]:
    """`actual` names the spaces that unnamed ones stand for."""
    layouts = {}
    for argument in (a for a in arguments if a.role in (Role.NDF, Role.MAP, Role.FINE_MAP)):
        layout = layout_of(actual.get(argument.space, argument.space))
        assert layout
        layouts[argument.space] = refined(layout) if argument.role is Role.FINE_MAP else layout
    return layouts


def _with_tables(arguments: list[Argument], procedure: Scope) -> list[Argument]:
    """Metadata long had no word for a plain array, so hand-written PSy layers pass some that it omits.

    Such a dummy is read only, and no number of dofs or cells gives its size. If one is taken for the wrong
    thing, its subscripts do not fit, and the kernel is declined.
    """
    dummies = [procedure.names.get(name) for name in procedure.dummies]
    ends = zip(reversed(arguments), reversed(dummies), strict=False)
    counts = {dummy for argument, dummy in ends if argument.role in (Role.NDF, Role.UNDF, Role.COUNT)}
    result = list(arguments)
    for position, dummy in enumerate(dummies):
        if counts and len(result) < len(dummies) and isinstance(dummy, Symbol) and dummy.has("intent(in)"):
            sizes = [e for extent in dummy.shape if extent.high for e in subexpressions(extent.high)]
            counted = any(isinstance(e, Designator) and e.root in counts for e in sizes)
            if sizes and not counted and all(a.role is not Role.STENCIL_SIZE for a in result[position:][:1]):
                result.insert(position, Argument(Role.TABLE, dummy.type.base, len(dummy.shape)))
    ranks = [len(dummy.shape) if isinstance(dummy, Symbol) else None for dummy in dummies]
    return result if [argument.rank for argument in result] == ranks else arguments


def bind(metadata: Metadata, procedure: Scope) -> list[Argument]:
    """The arguments with the names and types of the procedure's dummies. Raises Refusal if they disagree."""
    arguments = _with_tables(arguments_of(metadata), procedure)
    source = replace(metadata.source, line=procedure.line.first)
    if len(arguments) != len(procedure.dummies):
        reason = (
            f"{procedure.name} has {len(procedure.dummies)} dummies, but its metadata gives {len(arguments)}"
        )
        raise Refusal(Code.SIGNATURE, reason, source)
    bound = []
    for argument, name in zip(arguments, procedure.dummies, strict=True):
        dummy = procedure.names.get(name)
        if not isinstance(dummy, Symbol) or dummy.type == UNKNOWN:
            raise Refusal(Code.TYPE, f"the type or kind of the dummy {name} is not known", source)
        # A field's metadata may name another type than its dummy, and the dummy is what counts.
        agrees = dummy.type.is_number if argument.role is Role.FIELD else dummy.type.base == argument.base
        if not agrees or len(dummy.shape) != argument.rank:
            reason = f"the dummy {name} is {dummy.type} of rank {len(dummy.shape)}, where the metadata gives "
            raise Refusal(Code.SIGNATURE, reason + argument.role.value, source)
        if dummy.has("pointer", "allocatable"):
            raise Refusal(Code.ALIAS, f"the dummy {name} is a pointer or allocatable", source)
        written = argument.written or dummy.has("intent(inout)", "intent(out)")
        bound.append(replace(argument, name=name, type=dummy.type, written=written))
    return bound
