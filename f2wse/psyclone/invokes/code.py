"""Writes an invoke as one subroutine over whole arrays, for the spaces and stencil depths of a call.

The front end then takes that like any other Fortran. Names and numbers follow from the order of use alone, so
invokes that do the same have the same text, and share their code on the device.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from f2wse.codes import Code
from f2wse.fortran.free_form import continued, indented
from f2wse.fortran.operations import constant, integer
from f2wse.fortran.tree import INTEGER, Type
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Load, Storage
from f2wse.psyclone.invokes.description import Formula, Invoke, Loop
from f2wse.psyclone.invokes.kernels import DATA, Kernel, variable_key
from f2wse.psyclone.invokes.meshes import Key, Shape, Space, known_layout
from f2wse.psyclone.kernel.arguments import Role, is_on_dofs
from f2wse.psyclone.kernel.function_spaces import is_unnamed
from f2wse.psyclone.names import Names
from f2wse.psyclone.rewrite.gathers import WRAPS
from f2wse.psyclone.rewrite.grid import EAST, NORTH, Case, Columns, length_name
from f2wse.psyclone.rewrite.grid_code import GridRoutine, Row

SUBROUTINE = "invoke"
GAVE_UP = "gave_up"  # a result that is not 0 if the original loops must run instead


@dataclass(frozen=True, slots=True)
class _End:
    """A bound. Sizes have names, since the front end would take a short constant extent for components."""

    offset: int
    size: str = ""

    def __add__(self, more: int) -> "_End":
        return _End(self.offset + more, self.size)

    def __str__(self) -> str:
        return self.size + f"{self.offset:+}" * bool(self.offset) if self.size else str(self.offset)


Bounds = tuple[tuple[_End, _End], ...]


@dataclass(frozen=True, slots=True)
class Form:
    """What the code needs to know of a field or an operator."""

    dtype: str
    spaces: tuple[Space, ...]
    first: int  # of the operands that are this very array
    matrices: int = 0  # of an operator in each cell

    @property
    def shapes(self) -> dict[Key, Shape]:
        if not self.matrices:
            return self.spaces[0].shapes
        rows, columns = (range(1, space.layout.ndf + 1) for space in self.spaces)
        shape = (self.matrices, *self.spaces[0].plane.extents)
        return {(row, column): shape for column in columns for row in rows}


@dataclass(frozen=True, slots=True)
class Setting:
    """All that the code of an invoke depends on."""

    forms: tuple[Form | None, ...]  # by operand
    dtypes: tuple[str, ...]  # likewise, for the scalars of formulas
    depths: tuple[int, ...]  # of the stencils, by loop


@dataclass(frozen=True, slots=True)
class Binding:
    """What a dummy stands for."""

    kind: Literal["array", "value", "low", "high", "order"]
    operand: int
    key: Key = (0, 0)  # of an array; for a bound, its dimension comes first


@dataclass(frozen=True, slots=True)
class InvokeCode:
    text: str
    sizes: Mapping[str, int]  # the dummies that have no binding
    bindings: Mapping[str, Binding]
    results: tuple[str, ...]  # the dummies of the reductions
    sources: Mapping[int, Source]  # the lines that stand for statements of kernels


def invoke_code(invoke: Invoke, setting: Setting, kernel: Callable[[str], Kernel]) -> InvokeCode:
    """Raises Refusal."""
    writer = _Writer(invoke, setting)
    for loop, depth in zip(invoke.loops, setting.depths, strict=True):
        if loop.kernel:
            _Call(writer, loop, kernel(loop.kernel), depth).write()
        for formula in loop.formulas:
            writer.formula(formula)
    return writer.code()


def _type(dtype: str) -> str:
    return f"{'real' if dtype[0] == 'f' else 'integer'}({dtype[1:]})"


def _dummy_type(type: Type) -> str:
    """As a rewritten kernel declares it."""
    return "logical" if type.base == "logical" else str(type)


def _spelt(bounds: Bounds) -> str:
    return f"({', '.join(f'{low}:{high}' for low, high in bounds)})"


class _Writer:
    def __init__(self, invoke: Invoke, setting: Setting) -> None:
        self.invoke, self.setting = invoke, setting
        self.sizes: dict[str, int] = {}
        self.bindings: dict[str, Binding] = {}
        self.declarations: dict[str, str] = {}  # of the dummies
        self.locals: list[str] = []
        self.statements: list[str] = []
        self.routines: list[Row] = []
        self.results: list[str] = []
        self.numbers: dict[tuple[str, object], int] = {}

    def form(self, operand: int) -> Form:
        form = self.setting.forms[operand]
        assert form
        return form

    def name(self, stem: str, thing: object = None) -> str:
        """A new one, unless the thing has one already."""
        count = sum(own == stem for own, _ in self.numbers) + 1
        return f"{stem}{self.numbers.setdefault((stem, object() if thing is None else thing), count)}"

    def dummy(self, name: str, binding: Binding, type: str, bounds: str = "") -> str:
        self.bindings[name] = binding
        intent = "inout" if binding.kind == "array" else "in"
        self.declarations[name] = f"{type}, intent({intent}) :: {name}{bounds}"
        return name

    def size(self, stem: str, thing: object, value: int) -> _End:
        """The kernels' routines see it too, so none of their own names may hide it."""
        self.sizes[name := self.name(f"f2wse_{stem}", thing)] = value
        self.declarations[name] = f"integer, intent(in) :: {name}"
        return _End(0, name)

    def extents(self, space: Space, shape: Shape) -> tuple[_End, ...]:
        """Those that differ by one from the mesh's are spelt so."""
        plane, length = space.plane, shape[0]
        layers = space.nlayers if length - space.nlayers in (0, 1) else length
        bases = zip(("nlayers", "nx", "ny"), (layers, plane, plane), (layers, *plane.extents), strict=True)
        return tuple(self.size(*base) + (own - base[2]) for base, own in zip(bases, shape, strict=True))

    def bounds(self, form: Form, key: Key) -> Bounds:
        length, nx, ny = self.extents(form.spaces[0], form.shapes[key])
        return (_End(0), length + -1), (_End(1), nx), (_End(1), ny)

    def array(self, operand: int, key: Key) -> str:
        form = self.form(operand)
        name = self.name("operator" if form.matrices else "field", form.first)
        name += "".join(f"_{number}" for number in key if number)
        binding = Binding("array", form.first, key)
        return self.dummy(name, binding, _type(form.dtype), _spelt(self.bounds(form, key)))

    def result(self, name: str, dtype: str) -> None:
        self.declarations[name] = f"{_type(dtype)}, intent(out) :: {name}"

    def formula(self, formula: Formula) -> None:
        fields = list(self.invoke.fields(formula.operands))
        if len({self.form(n).spaces for n in fields}) > 1:
            raise Refusal(
                Code.FUNCTION_SPACE, "the fields of a built-in are on different spaces", self.invoke.source
            )

        def text(operand: int, key: Key) -> str:
            if operand in fields:
                return self.array(operand, key)
            type = _type(self.setting.dtypes[operand])
            return self.dummy(self.name("scalar", operand), Binding("value", operand), type)

        terms = []
        for key in self.form(fields[0]).shapes:
            texts = {operand: text(operand, key) for operand in formula.operands}
            value = formula.value.format(*map(texts.get, range(len(self.invoke.operands))))
            if formula.target is not None:
                self.statements.append(f"{texts[formula.target]} = {value}")
            terms.append(f"{formula.reduction}({f'real({value}, 8)' if formula.is_double else value})")
        if formula.reduction:
            self.results.append(name := self.name("result"))
            dtypes = [self.setting.dtypes[n] or self.form(n).dtype for n in formula.operands]
            dtypes += ["f8"] * formula.is_double
            self.result(name, max(dtypes, key=lambda dtype: (dtype[0] == "f", dtype[1])))
            extreme = f"{formula.reduction[:3]}({', '.join(terms)})" if terms[1:] else terms[0]
            self.statements.append(f"{name} = {' + '.join(terms) if formula.reduction == 'sum' else extreme}")

    def code(self) -> InvokeCode:
        start = [f"{GAVE_UP} = 0"] * (GAVE_UP in self.declarations)
        declarations = sorted(self.declarations.values(), key=lambda text: text.endswith(")"))
        body = [*declarations, "block", *indented([*self.locals, *start, *self.statements]), "end block"]
        rows = [
            Row(f"subroutine {SUBROUTINE}({', '.join(self.declarations)})"),
            *map(Row, [*indented(["implicit none", *body]), "contains"]),
            *(Row(f"  {row.text}", row.source) for row in self.routines),
            Row("end subroutine"),
        ]
        lines = [(line, row.source) for row in rows for line in continued(row.text)]
        sources = {number: source for number, (_, source) in enumerate(lines, 1) if source}
        return InvokeCode(
            "".join(f"{line}\n" for line, _ in lines), self.sizes, self.bindings, tuple(self.results), sources
        )


class _Call:
    """One loop over a kernel. Its routine's arrays are declared anew, with the bounds of the actual ones."""

    def __init__(self, writer: _Writer, loop: Loop, kernel: Kernel, depth: int) -> None:
        self.writer, self.loop, self.kernel, self.depth = writer, loop, kernel, depth
        data = [
            n for n, a in zip(loop.actuals, kernel.arguments, strict=True) if a.role in DATA and n is not None
        ]
        self.procedure = kernel.procedure([writer.form(operand).dtype for operand in data])
        pairs = zip(kernel.signatures[self.procedure], loop.actuals, strict=True)
        self.operands = {argument: operand for argument, operand in pairs if operand is not None}
        self.forms = {a: writer.form(operand) for a, operand in self.operands.items() if a.role in DATA}
        self.first = data[0]
        self.space = writer.form(self.first).spaces[0]

    def _refusal(self, code: Code, problem: str) -> Refusal:
        return Refusal(code, f"{self.kernel.metadata.procedure} {problem}", self.writer.invoke.source)

    def write(self) -> None:
        firsts = [form.first for form in self.forms.values()]
        if any(a.written and firsts.count(form.first) > 1 for a, form in self.forms.items()):
            raise self._refusal(Code.OVERLAP, "is given a field that it writes twice")
        if is_on_dofs(self.kernel.metadata):
            if len({form.spaces for form in self.forms.values()}) > 1:
                raise self._refusal(Code.FUNCTION_SPACE, "is given fields on different spaces")
            routine = self.kernel.routine(self.procedure, Case())
            for key, shape in self.space.shapes.items():
                extents = self.writer.extents(self.space, shape)
                self._call(routine, dict(zip((length_name("", 1), "nx", "ny"), extents, strict=True)), key)
            return
        spaces, plane = self._spaces(), self.space.plane
        if (1, True) in zip(plane.extents, plane.wraps, strict=True):
            raise self._refusal(Code.MESH, "is given a mesh whose cells are their own neighbours")
        unnamed = {name: space.name for name, space in spaces.items() if is_unnamed(name)}
        routine = self.kernel.routine(self.procedure, Case(unnamed, self.depth or None, not all(plane.wraps)))
        for name, space in spaces.items():
            if routine.grid.layouts[name] != space.layout:
                raise self._refusal(
                    Code.FUNCTION_SPACE, f"does not suit a field on {space.name} as its {name}"
                )
        for argument, form in self.forms.items():
            if form.matrices not in (0, self.space.nlayers + routine.grid.rows.get(argument, 0)):
                raise self._refusal(Code.OPERATOR, f"expects another number of layers in {argument.name}")
        self._call(routine, self._sizes(spaces))

    def _sizes(self, spaces: Mapping[str, Space]) -> dict[str, _End]:
        plane = self.space.plane
        extents = self.writer.extents(self.space, (self.space.nlayers, *plane.extents))
        sizes = dict(zip(("nlayers", "nx", "ny"), extents, strict=True))
        for name, sides, wraps in zip(
            WRAPS, (("west", "east"), ("south", "north")), plane.wraps, strict=True
        ):
            rim = self.writer.size("depth", self.depth, self.depth) if self.depth and not wraps else _End(0)
            sizes |= {name: _End(int(wraps))} | dict.fromkeys(sides, rim)
        for name, space in spaces.items():
            for column in space.layout.columns:
                shape = space.shapes[space.layout.owner(column)[0], 0]
                sizes[length_name(name, column)] = self.writer.extents(space, shape)[0]
        return sizes

    def _spaces(self) -> dict[str, Space]:
        """By their names in the metadata. A kernel has one dofmap for each."""
        spaces: dict[str, Space] = {}
        for argument, form in sorted(self.forms.items(), key=lambda item: item[0].role is Role.OPERATOR):
            for name, space in zip((argument.space, argument.from_space), form.spaces, strict=False):
                known = spaces.setdefault(name, space)
                if space.plane != self.space.plane or (known != space and not form.matrices):
                    raise self._refusal(Code.FUNCTION_SPACE, f"is given different spaces as its {name}")
                if known.layout != space.layout or not (
                    is_unnamed(name) or known_layout(name) == space.layout
                ):
                    raise self._refusal(
                        Code.FUNCTION_SPACE, f"is given a field on {space.name} as its {name}"
                    )
        return spaces

    def _call(self, routine: GridRoutine, sizes: Mapping[str, _End], key: Key | None = None) -> None:
        """`key` tells which array of its fields a kernel on dofs is to work on."""
        writer, grid, accesses = self.writer, routine.grid, routine.grid.accesses()
        actuals = {
            storage: str(sizes[name]) for name, storage in grid.sizes.items() if storage in routine.dummies
        }
        for argument, storage in grid.scalars.items():
            if argument.role is Role.NLAYERS:
                actuals[storage] = str(sizes["nlayers"])
            elif storage in routine.dummies:
                actuals[storage] = self._value(self.operands[argument], storage, {})
        for operand, storage in self._tables(routine, actuals):
            actuals[storage] = self._value(operand, storage, actuals)
        bounds: dict[Storage, Bounds] = {}
        for columns, array in grid.arrays.items():
            if array in routine.dummies:
                actuals[array], bounds[array] = self._array(columns, key, accesses[array])
        if grid.order and grid.order in routine.dummies:
            bounds[grid.order] = tuple((_End(0), sizes[extent] + 1) for extent in ("nx", "ny"))
            name, binding = writer.name("order", self.space.plane), Binding("order", self.first)
            actuals[grid.order] = writer.dummy(name, binding, "integer", _spelt(bounds[grid.order]))
        after = []
        if grid.give_up in routine.dummies:
            flags = actuals[grid.give_up] = writer.name("flags")
            writer.locals.append(f"integer :: {flags}({sizes['nx']}, {sizes['ny']})")
            writer.result(GAVE_UP, "i4")
            writer.statements.append(f"{flags} = 0")
            after.append(f"{GAVE_UP} = max({GAVE_UP}, maxval({flags}))")
        name = writer.name("f2wse_kernel")
        writer.statements += [
            f"call {name}({', '.join(actuals[dummy] for dummy in routine.dummies)})",
            *after,
        ]
        rows = _subroutine(name, routine, bounds)
        writer.routines += (Row(row.text, row.source and self.kernel.place(row.source)) for row in rows)

    def _value(self, operand: int, storage: Storage, actuals: Mapping[Storage, str]) -> str:
        names = Names()
        names.given |= {dummy: f"({actual})" for dummy, actual in actuals.items()}
        shape = ", ".join(f"{names.expr(low)}:{names.expr(high)}" for low, high in storage.bounds)
        name = self.writer.name("table" if shape else "scalar")
        return self.writer.dummy(
            name, Binding("value", operand), _dummy_type(storage.type), shape and f"({shape})"
        )

    def _tables(self, routine: GridRoutine, actuals: dict[Storage, str]) -> Iterator[tuple[int, Storage]]:
        """With the variables of modules. `actuals` gains the bounds that only their operands tell."""
        grid, variables = routine.grid, dict(self.loop.variables)
        by_name = {argument.name: operand for argument, operand in self.operands.items()}
        yield from ((self.operands[a], table) for a, table in grid.tables.items() if table in routine.dummies)
        for theirs, ours in grid.variables.items():
            root = theirs.path[0]
            operand = by_name[root.name] if root.has("dummy") else variables.get(variable_key(theirs))
            ends = [(dim, end, side) for dim, pair in enumerate(ours.bounds) for side, end in enumerate(pair)]
            asked = [(d, end.storage, side) for d, end, side in ends if isinstance(end, Load)]
            if routine.dummies.keys().isdisjoint([ours, *(storage for _, storage, _ in asked)]):
                continue
            if operand is None:
                raise self._refusal(Code.HIDDEN, f"uses {theirs.name}, which the PSy layer cannot pass")
            for dim, storage, side in asked:
                binding = Binding("high" if side else "low", operand, (dim, 0))
                actuals[storage] = self.writer.dummy(self.writer.name("bound"), binding, str(INTEGER))
            if ours in routine.dummies:
                yield operand, ours

    def _array(self, columns: Columns, key: Key | None, accesses: Sequence[Load]) -> tuple[str, Bounds]:
        """One that is read across a periodic edge is passed as a copy, with the images of its far side."""
        form, writer = self.forms[columns.field], self.writer
        if not (key or form.matrices or columns.space == columns.field.space):
            raise self._refusal(
                Code.DOFMAP, f"indexes {columns.field.name} through the dofmap of another space"
            )
        key = key or (columns.entry, columns.source)
        name, own = writer.array(self.operands[columns.field], key), writer.bounds(form, key)
        reaches = (
            _reach(accesses, axis) if wraps else (0, 0) for axis, wraps in enumerate(self.space.plane.wraps)
        )
        bounds = own[0], *((low + a, high + b) for (low, high), (a, b) in zip(own[1:], reaches, strict=True))
        if bounds == own:
            return name, own
        copy = writer.name("wrapped")
        writer.locals.append(f"{_type(form.dtype)} :: {copy}{_spelt(bounds)}")
        writer.statements += [f"{copy}{_spelt(own)} = {name}", *_images(copy, own, bounds)]
        return copy, bounds


def _reach(accesses: Iterable[Load], axis: int) -> tuple[int, int]:
    """The least and the greatest offset from a cell."""
    items = (loopir.substitute(a.subscripts[axis - 2], (EAST, NORTH)[axis], integer(0)) for a in accesses)
    offsets = [0, *(constant(item) or 0 for item in items)]
    return min(offsets), max(offsets)


def _images(name: str, own: Bounds, whole: Bounds) -> Iterator[str]:
    """Those to the south and north bring the corners with them."""
    for axis in (1, 2):
        (first, last), (low, high) = own[axis], whole[axis]
        before, after = first.offset - low.offset, high.offset - last.offset
        copies = [((low, first + -1), (last + (1 - before), last))] * bool(before)
        copies += [((last + 1, high), (first, first + (after - 1)))] * bool(after)
        for ends in copies:
            target, origin = (_spelt((*whole[:axis], each, *own[axis + 1 :])) for each in ends)
            yield f"{name}{target} = {name}{origin}"


def _subroutine(name: str, routine: GridRoutine, bounds: Mapping[Storage, Bounds]) -> Iterator[Row]:
    yield Row(f"subroutine {name}({', '.join(routine.dummies.values())})")
    given = {routine.dummies[storage]: _spelt(own) for storage, own in bounds.items()}
    for declaration in routine.declarations:
        attributes, _, entity = declaration.partition(" :: ")
        entity = re.sub(
            r"^(\w+)\(.*", lambda found: found[1] + given[found[1]] if found[1] in given else found[0], entity
        )
        if "intent" not in attributes or entity.partition("(")[0] in routine.dummies.values():
            yield Row(f"  {attributes} :: {entity}")
    yield from (Row(f"  {row.text}", row.source) for row in routine.loops)
    yield Row("end subroutine")
