"""The stencil IR. A region is one device program over a grid of one to three axes.

Axes are numbered, not named: the backend decides which become x, y and z. A statement runs over a box
of points, and stores element (i, j) at point (i, j). Fields declare no spacing: the backend infers it
from the `Scaled` subscripts by which they read each other.

Three kinds of expression differ only in the leaves they may use:

- a *size expression* uses constants and sizes, so it is a constant once the sizes are known;
- a *scalar expression* may also use scalars and table elements, and is the same on every PE;
- a *point expression* may also use `Coord` and `Read`, and has a value at each point of a box.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from f2wse.diagnostics import Source as Source


class Type(StrEnum):
    REAL = "f32"
    DOUBLE = "f64"
    INT = "i32"
    BOOL = "bool"

    @property
    def is_real(self) -> bool:
        """Whether this is a real of either width."""
        return self in (Type.REAL, Type.DOUBLE)


class Intent(StrEnum):
    """Whether the host supplies a value at the start, and whether it takes one back at the end."""

    IN = "in"
    OUT = "out"  # the host supplies nothing, so the region must set all of it on every path
    INOUT = "inout"
    LOCAL = "local"


Number = bool | int | float


# Expressions


@dataclass(frozen=True, slots=True)
class Const:
    """A finite constant. An f32 may carry more digits than that holds: it is rounded where it is used."""

    value: Number
    type: Type

    def __eq__(self, other: object) -> bool:
        """Unlike Python's, this tells 0.0 from -0.0."""
        if not isinstance(other, Const) or (self.value, self.type) != (other.value, other.type):
            return False
        return self.value != 0 or math.copysign(1, self.value) == math.copysign(1, other.value)


@dataclass(frozen=True, slots=True)
class Var:
    """A size or a scalar."""

    name: str
    type: Type


@dataclass(frozen=True, slots=True)
class Coord:
    """The current point's coordinate along an axis."""

    axis: int
    type: Type = Type.INT


@dataclass(frozen=True, slots=True)
class Near:
    """The current point's coordinate plus a size expression, which may span the grid: `u(0) = u(n)`."""

    offset: Expr


@dataclass(frozen=True, slots=True)
class At:
    """One plane, given by a scalar expression, whatever the current point is."""

    position: Expr


@dataclass(frozen=True, slots=True)
class Scaled:
    """`(factor * coordinate + offset) / divisor`, rounded down: an element of a grid with another spacing.

    All three are size expressions. The factor and the divisor are at least 1.
    """

    factor: Expr
    offset: Expr
    divisor: Expr


Subscript = Near | At | Scaled


@dataclass(frozen=True, slots=True)
class Read:
    """An element of a field, with one subscript for each of the field's axes, in their order."""

    field: str
    subscripts: tuple[Subscript, ...]
    type: Type


@dataclass(frozen=True, slots=True)
class Element:
    """An element of a table. The indices are scalar expressions."""

    table: str
    indices: tuple[Expr, ...]
    type: Type


@dataclass(frozen=True, slots=True)
class Op:
    """An operator of `f2wse.ir.operators`. Nothing converts implicitly; build these with `operators.op`."""

    name: str
    args: tuple[Expr, ...]
    type: Type


Expr = Const | Var | Coord | Read | Element | Op


@dataclass(frozen=True, slots=True)
class Range:
    """From `low` to `high` inclusive; empty if high < low."""

    low: Expr
    high: Expr


Box = tuple[Range | None, ...]
"""For each axis of the region a range of scalar expressions, or None if the statement does not use it.

Prefer size expressions. A bound that uses a scalar is a plane (`low == high`) at a run-time position:
a point source, or the current level of a vertical sweep.
"""


# Declarations


@dataclass(frozen=True, slots=True)
class Size:
    """An integer that the host supplies and the backend compiles in. A new value means a new compile."""

    name: str
    value: int
    known: bool  # False if `value` is only a nominal one, for the translation that precedes any run
    is_switch: bool = False  # it is 0 or 1. What only an arm that it rules out names is dropped with that arm


@dataclass(frozen=True, slots=True)
class Scalar:
    """A value that is the same on every PE. A new value never means a new compile."""

    name: str
    type: Type
    intent: Intent
    example: Number | None = None  # a plausible input, for a region's stand-alone test


@dataclass(frozen=True, slots=True)
class Field:
    """A host array spread over the grid. Its dimension d runs along `axes[d]` over `bounds[d]`.

    Fields that have a list `apart` may be one array of the host's, unless one of them lists another. The
    launcher then makes them one field.
    """

    name: str
    type: Type
    intent: Intent
    axes: tuple[int, ...]
    bounds: tuple[Range, ...]  # size expressions
    apart: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Table:
    """A small array that every PE holds whole, or any array of a library region.

    In a *series*, dimension `window` is indexed by the step and may be of any length: the PEs hold a
    window of it, which the host script moves. Only that dimension's bounds may use scalars, ones that
    the region never sets, and one statement uses one index along it.
    """

    name: str
    type: Type
    intent: Intent
    bounds: tuple[Range, ...]  # size expressions
    window: int | None = None


# Statements


@dataclass(frozen=True, slots=True)
class Temp:
    """Declares a field without bounds or host array, undefined until written, to the end of this block."""

    name: str
    type: Type
    axes: tuple[int, ...]
    source: Source


@dataclass(frozen=True, slots=True)
class Apply:
    """At every point of the box, `field = value`. All reads see the values from before the statement.

    The box has a range for each axis of the field and for each that `value` uses through `Coord`,
    `Near` or `Scaled`. Along an axis that the field lacks it is a plane. A conditional store is a `select`
    whose other arm reads the field itself, and so is a store to every second or third point.
    """

    field: str
    box: Box
    value: Expr
    source: Source


Reduction = Literal["add", "max", "min"]


@dataclass(frozen=True, slots=True)
class Reduce:
    """Folds `value` at every point of the box into a real or integer scalar, starting from what it holds.

    A sum over a box of one point, into zero, is a probe.
    """

    scalar: str
    operator: Reduction
    box: Box
    value: Expr
    source: Source


@dataclass(frozen=True, slots=True)
class Assign:
    """Sets a scalar or a table element to a scalar expression."""

    target: Var | Element
    value: Expr
    source: Source


@dataclass(frozen=True, slots=True)
class Swap:
    """Exchanges the contents of two fields of the same type, axes and bounds, without copying."""

    first: str
    second: str
    source: Source


@dataclass(frozen=True, slots=True)
class View:
    """`name` stands for `choices[index]`, counted from 0. The choices agree in type, axes and bounds."""

    name: str
    choices: tuple[str, ...]
    index: Expr


@dataclass(frozen=True, slots=True)
class Bind:
    """Runs `body` with fields chosen at run time: time-level indices and pointers.

    The indices are evaluated on entry. The body names the views and never their choices, and holds no
    call-out. The region faults if an index is out of range, or if a view that the body writes stands
    for the same field as another view.
    """

    views: tuple[View, ...]
    body: Block
    source: Source


@dataclass(frozen=True, slots=True)
class Loop:
    """Fortran's DO: the bounds are evaluated once, and the counter ends one step past its last value.

    The body does not set the counter. A loop whose counter is a plane of its boxes is a vertical sweep.
    """

    label: str
    counter: str
    first: Expr
    last: Expr
    step: Expr
    body: Block
    source: Source


@dataclass(frozen=True, slots=True)
class While:
    label: str
    condition: Expr
    body: Block
    source: Source


@dataclass(frozen=True, slots=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block
    source: Source


@dataclass(frozen=True, slots=True)
class Exit:
    """Leaves the enclosing loop that has this label."""

    label: str
    source: Source


@dataclass(frozen=True, slots=True)
class Check:
    """Faults unless the scalar condition holds. `reason` says what is wrong when it does not.

    The host then takes over with the original loop.
    """

    condition: Expr
    reason: str
    source: Source


@dataclass(frozen=True, slots=True)
class CallOut:
    """Pauses. The host fetches `reads`, runs its statements number `number` (from 1), and sends `writes`.

    Both name whole scalars, tables and fields, never temporaries. What the host writes only in part is
    in `reads` too.

    One that is `logged` means the same, but the device only notes its operands and goes on. It writes
    nothing, and reads scalars and tables with constant bounds. The statements of one that is `timed` may
    read a clock, so the host is also told when the device came to it.

    One that `repeats` a nest stands under a test of that nest's flag, although the source comes to the nest
    every time. So it reads the scalar `OCCASION`, which counts all such tests of the region.
    """

    number: int
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    source: Source
    logged: bool = False
    timed: bool = False
    repeats: bool = False


OCCASION = "f2wse_occasion"
MEMBER = "f2wse_member"  # in a region that `f2wse.passes.joining` has made of several: the one to run


@dataclass(frozen=True, slots=True)
class Clock:
    """Sets two integer scalars to the low 32 and the high 16 bits of the PE's count of cycles.

    These differ from PE to PE, so they may decide nothing. Only `f2wse.passes.log` makes this statement.
    """

    low: str
    high: str
    source: Source


# Library calls. A region that has one is a *library region*: checks, then library calls, then
# assignments to scalars. It has no fields, and each call spreads its tables over the PEs in its own way.


@dataclass(frozen=True, slots=True)
class Counter:
    """A local integer scalar runs from `first` to `last`, or to just before `until` first holds."""

    name: str
    first: Expr
    last: Expr
    step: int = 1
    until: Expr | None = None


Domain = tuple[Counter | Expr, ...]
"""The points of a loop nest: counters and conditions, outermost first. Each may use earlier counters."""


@dataclass(frozen=True, slots=True)
class Terms:
    """At each point, `factor * operand` is added to the total of `row`, a value of the rows' counter.

    Only `operand` may use the batch counter, and only in summands of its indices that use no other counter.
    """

    domain: Domain
    row: Expr
    factor: Expr
    operand: Element


@dataclass(frozen=True, slots=True)
class Pick:
    """Gives a local scalar a value for each row, such as its diagonal entry. The last point to do so wins."""

    scalar: str
    domain: Domain
    row: Expr
    value: Expr


@dataclass(frozen=True, slots=True)
class Result:
    target: Element
    value: Expr


@dataclass(frozen=True, slots=True)
class Product:
    """A matrix times one vector, or times one for each value of `batch`.

    For each row the terms are summed into the local scalar `total`, in any order, and the results are
    stored. All reads see the values from before the statement, except in a `solve`: there the rows take
    their turns, and an operand sees what the first result of an earlier row has stored.

    It faults if a subscript or a term's row is out of range, if two rows store to one element, if a row
    lacks a picked value, or if a term of a solve needs the result of its own row or a later one.
    """

    rows: Counter
    batch: Counter | None
    total: str
    terms: tuple[Terms, ...]  # their operands are of one table
    picks: tuple[Pick, ...]
    results: tuple[Result, ...]  # each to a table of its own
    solve: bool
    source: Source


@dataclass(frozen=True, slots=True)
class Sample:
    """Some entries of a dense product: at each point, `total` is the sum of `left * right` along `inner`.

    The two use `inner` as an operand of `Terms` uses the batch counter. Results are as in a `Product`.
    """

    domain: Domain
    inner: Counter
    total: str
    left: Element
    right: Element
    results: tuple[Result, ...]
    source: Source


LibraryCall = Product | Sample


# Matrices among fields. These statements may stand anywhere in a region that has fields.


@dataclass(frozen=True, slots=True)
class Entries:
    """One entry of a matrix for each point of the domain. The host script lists them before the launch.

    So they use only inputs that the region never sets, and name any array, even a field, by `Element`.
    The region faults if a subscript, a row or a column is out of range, or if a check fails at some point.
    """

    domain: Domain
    row: Expr
    column: Expr | None  # None in a `Prepare`
    value: Expr
    checks: tuple[tuple[Expr, str], ...] = ()  # each with what is wrong if it fails


@dataclass(frozen=True, slots=True)
class Packed:
    """What the backend puts in place of a product's entries: where the PEs will find them."""

    number: int  # among the region's matrices
    is_dense: bool
    reals: int  # the room on each PE, for all the matrices together
    indices: int


@dataclass(frozen=True, slots=True)
class Multiply:
    """Sets each row of `total` to the sum, in any order, of its entries times `operand` at their columns.

    Both are temporaries along one axis, and the ranges are size expressions. In a *solve* the rows have an
    `order`, 1 or -1, and the entries have levels: 0 unless the column comes before the row, and else one
    more than the highest level in the row of that column. The statement then takes only the entries of the
    level that the scalar `level` holds, and moves that on to the next, or to 0 after the last.
    """

    total: str
    rows: Range
    operand: str
    columns: Range
    entries: tuple[Entries, ...]
    source: Source
    order: int = 0
    level: str | None = None
    packed: Packed | None = None


@dataclass(frozen=True, slots=True)
class Prepare:
    """Sets each row of a temporary along one axis to its last entry, and faults if a row has none."""

    field: str
    rows: Range
    entries: tuple[Entries, ...]
    source: Source


Statement = (
    Temp
    | Apply
    | Reduce
    | Assign
    | Swap
    | Bind
    | Loop
    | While
    | If
    | Exit
    | Check
    | CallOut
    | Clock
    | LibraryCall
    | Multiply
    | Prepare
)
Block = tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Region:
    """Names and labels match `[a-z][a-z0-9_]*`. No two declarations, temporaries or views share a name."""

    name: str
    rank: int
    sizes: tuple[Size, ...]
    scalars: tuple[Scalar, ...]
    tables: tuple[Table, ...]
    fields: tuple[Field, ...]
    body: Block
    source: Source
    spellings: tuple[tuple[str, str], ...] = ()  # names that the user writes otherwise, and how

    def spelled(self, name: str) -> str:
        """The name as the user knows it, such as `s%v` for `s_v`. Every message uses this."""
        return next((text for own, text in self.spellings if own == name), name)
