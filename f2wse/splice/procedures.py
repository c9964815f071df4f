"""The Fortran module through which a program calls the kernels of one .mlir or .sir file."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce

from f2wse.ir import nodes as ir
from f2wse.ir.kernel import Kernel
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.operators import op
from f2wse.ir.walk import names_in, statements, writes
from f2wse.passes.cells import declarations
from f2wse.passes.view_expansion import expand_views
from f2wse.splice.hooks import ON_HOST
from f2wse.splice.loops import FUNCTIONS, ONE, TYPES, Loops, counter, indented, variable

SECONDS = "seconds"
_WIDTH = 110

Item = ir.Scalar | ir.Table | ir.Field


def module(name: str, procedures: dict[str, list[str]]) -> str:
    lines = [
        "use, intrinsic :: iso_c_binding",
        "use f2wse_host",
        "implicit none",
        "private",
        *(f"public :: {procedure}" for procedure in procedures),
        f"integer(c_int32_t) :: {ONE} = 1",
    ]
    bodies = (line for part in (*procedures.values(), FUNCTIONS) for line in ("", *indented(part)))
    text = [
        "! Written by f2wse.",
        f"module {name}",
        *indented(lines),
        "contains",
        *bodies,
        f"end module {name}",
    ]
    return "".join(f"{_continued(line)}\n" for line in text)


def _continued(line: str) -> str:
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    pieces = textwrap.wrap(
        line, _WIDTH, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )
    return " &\n".join(pieces)


def procedure(kernel: Kernel, checked: bool) -> list[str]:
    """`checked` adds the hook of `f2wse check`. Raises Refusal if the host could not run the region."""
    region = expand_views(kernel.region)
    loops = Loops(region, declarations(region))
    items: list[Item] = [*region.scalars, *region.tables, *region.fields]
    temps = [statement for statement in statements(region.body) if isinstance(statement, ir.Temp)]
    work = {field.name: field.bounds for field in region.fields if field.intent is Intent.LOCAL}
    inputs = [size.name for size in region.sizes] + [
        i.name for i in items if i.intent in (Intent.IN, Intent.INOUT)
    ]
    results = [item.name for item in items if item.intent in (Intent.OUT, Intent.INOUT)]
    timers = [f"{SECONDS}{number}" for number, name in enumerate(kernel.arguments, 1) if name is None]
    dummies = [variable(name) if name else f"{SECONDS}{n}" for n, name in enumerate(kernel.arguments, 1)]

    def calls(action: str, names: Iterable[str]) -> Iterator[str]:
        return indented(f"call f2wse_{action}('{name}', {variable(name)})" for name in names)

    def ends(bounds: Sequence[ir.Range]) -> str:
        return ", ".join(f"{loops.expr(span.low)}:{loops.expr(span.high)}" for span in bounds)

    def declaration(item: Item) -> str:
        name, kind = variable(item.name), TYPES[item.type]
        if isinstance(item, ir.Field) and item.name in work:
            return f"{kind}, allocatable :: {name}({', '.join(':' * len(item.axes))})"
        intent = "" if item.intent is Intent.LOCAL else f", intent({item.intent})"
        if item.intent is Intent.IN and item.name in changed:
            intent = ", value" if isinstance(item, ir.Scalar) else ", intent(inout)"
        return f"{kind}{intent} :: {name}" + ("" if isinstance(item, ir.Scalar) else f"({ends(item.bounds)})")

    changed = writes(region.body)
    sizes = (
        f"{TYPES[Type.INT]}, parameter :: {variable(size.name)} = {size.value}"
        if size.known
        else f"{TYPES[Type.INT]}, intent(in) :: {variable(size.name)}"
        for size in region.sizes
    )
    shapes = {name: ends(bounds) for name, bounds in work.items()}
    shapes |= {temp.name: ", ".join(_extent(region, axis, loops) for axis in temp.axes) for temp in temps}
    meeting = [f"if (f2wse_meet('{region.name}', '')) then", *calls("put", results), "end if"] * checked
    on_host = [
        *(f"allocate ({variable(name)}({shape}))" for name, shape in shapes.items()),
        *loops.block(region.body),
        f"if (status < {ON_HOST}) then",
        *indented([*meeting, "call f2wse_close()"]),
        "end if",
    ]
    body = [
        *sizes,
        *map(declaration, items),
        *(f"real(c_double), intent(out) :: {name}" for name in timers),
        *dict.fromkeys(
            f"{TYPES[temp.type]}, allocatable :: {variable(temp.name)}({', '.join(':' * len(temp.axes))})"
            for temp in temps
        ),
        f"integer(c_int32_t) :: status, {', '.join(map(counter, range(region.rank)))}",
        *["integer(c_int64_t) :: began, ended, rate", "call system_clock(began, rate)"] * bool(timers),
        f"call f2wse_open('{region.name}')",
        "if (f2wse_wanted()) then",
        *calls("put", inputs),
        "end if",
        "status = f2wse_run()",
        "if (status == 0) then",
        *calls("get", results),
        "end if",
        f"if (status >= {ON_HOST}) call f2wse_close()",
        "if (status < 0) then  ! the host takes over",
        *indented(on_host),
        "end if",
        *["call system_clock(ended)"] * bool(timers),
        *(f"{name} = real(ended - began, c_double) / rate" for name in timers),
    ]
    return [
        f"subroutine {region.name}({', '.join(dummies)})",
        *indented(body),
        f"end subroutine {region.name}",
    ]


def _extent(region: ir.Region, axis: int, loops: Loops) -> str:
    """Along an axis, a temporary covers every field and every box that the sizes fix."""
    sizes = {size.name for size in region.sizes}
    spans = [field.bounds[field.axes.index(axis)] for field in region.fields if axis in field.axes]
    boxes = (statement.box[axis] for statement in statements(region.body) if isinstance(statement, ir.Apply))
    spans += [span for span in boxes if span and names_in(span.low) | names_in(span.high) <= sizes]

    def extreme(name: str, ends: Iterable[ir.Expr]) -> str:
        return loops.expr(reduce(partial(op, name), dict.fromkeys(ends)))

    return f"{extreme('min', (span.low for span in spans))}:{extreme('max', (span.high for span in spans))}"
