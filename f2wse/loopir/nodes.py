"""Loop IR: a candidate region with its calls inlined and its array syntax turned into loops.

Expressions are the tree's literals and operations over the leaves defined here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import count
from typing import Literal as OneOf

from f2wse.analysis.effects import Effects, Path
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import make
from f2wse.fortran.printer import spell
from f2wse.fortran.source import Line
from f2wse.fortran.tree import INTEGER, Expr, Leaf, Operation, Scope, Symbol, Type
from f2wse.ir.nodes import Source
from f2wse.ir.spelling import subscripted
from f2wse.loopir.arms import Arm as Arm
from f2wse.loopir.arms import Key as Key
from f2wse.loopir.arms import When as When


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One inlined call, or the procedure in which the region stands."""

    unit: Scope
    caller: Frame | None = None
    call: tree.Call | None = None  # None also for a function

    def chain(self) -> Iterator[Frame]:
        yield self
        if self.caller:
            yield from self.caller.chain()

    def is_within(self, other: Frame) -> bool:
        frame: Frame | None = self
        while frame and frame is not other:
            frame = frame.caller
        return frame is other


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """A statement as it is reached: inside these constructs, through these calls."""

    statement: tree.Statement
    frame: Frame
    outer: Origin | None
    arms: tuple[Arm, ...] = ()  # from the outermost in

    @property
    def when(self) -> When:
        return tuple(test for arm in self.arms for test in arm.tests)

    @property
    def is_unusual(self) -> bool:
        """Whether the program's default settings rule the statement out."""
        return any(arm.is_usual is False for arm in self.arms)

    @property
    def is_host_version(self) -> bool:
        return bool(self.arms) and self.arms[-1].is_host_version

    def chain(self) -> Iterator[Origin]:
        yield self
        if self.outer:
            yield from self.outer.chain()

    @property
    def key(self) -> Key:
        """The same in every attempt at a region."""
        return tuple(origin.statement for origin in self.chain())

    @property
    def source(self) -> Source:
        return source_of(self.statement.line)


def source_of(line: Line) -> Source:
    return Source(line.file, line.first)


class Declined(Exception):
    """A statement cannot go to the device. `reason` is a clause for a Fortran programmer."""

    def __init__(self, code: Code, reason: str, origin: Origin | None = None, hint: str = "") -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.hint = hint  # an option of `translate` that would help
        self.origin = origin
        self.nest: Origin | None = None  # what must go to the host, if that is more than the statement
        self.loops: tuple[Index, ...] = ()  # those that it may help to unroll
        self.over_tiles = False  # whether they choose among records that own arrays
        self.stands_for: Path = ()  # as the binding of a dummy: the variable that was passed

    @property
    def source(self) -> Source | None:
        return self.origin.source if self.origin else None


Bounds = tuple[tuple[Expr, Expr], ...]


@dataclass(frozen=True, slots=True)
class Overlay:
    """Where an array lies in the memory of another, which has other bounds."""

    base: Storage  # which is no overlay itself
    offset: Expr  # how many of its elements come first


@dataclass(frozen=True, eq=False, repr=False)
class Storage:
    """A scalar or an array: the host's, a local of an inlined procedure, or a temporary."""

    name: str  # as the user writes it, such as `s%q(:, :, 3)`; generated code needs its `identifier`
    type: Type
    ends: tuple[tuple[Expr | None, Expr | None], ...] = ()  # None where only LBOUND or UBOUND can tell
    role: OneOf["host", "local", "temporary", "constant"] = "temporary"
    path: Path = ()
    owner: Frame | None = None  # of a local
    invariant: bool = False  # the region never changes it
    loops: tuple[Index, ...] = ()  # it starts afresh in each iteration of these
    parent: Storage | None = None  # of a component, a slice or a tag
    selection: tuple[Expr | None, ...] = ()  # the subscripts that pick it out of its parent; None for `:`
    is_slice: bool = False
    is_handle: bool = False  # it is the target that the pointer `path` has when the region starts
    moves: bool = False  # it is a pointer that the region gives other targets
    is_tag: bool = False
    members: tuple[Storage, ...] = ()  # of a group, whose first subscript picks one of them, from 0
    elements: tree.Constructor | None = None  # of a constant
    stands_for: Storage | None = None  # the same variable, before `with_bounds`
    overlay: Overlay | None = None  # it shares its base's path, and has no parent
    formula: Expr | None = (
        None  # of an invariant temporary, which only stands for that; the host evaluates it
    )

    def __repr__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.ends)

    # A bound and a tag refer back to their storage, so they are derived from it.

    @cached_property
    def bounds(self) -> Bounds:
        return tuple(
            (low or Bound(INTEGER, self, dim, upper=False), high or Bound(INTEGER, self, dim, upper=True))
            for dim, (low, high) in enumerate(self.ends)
        )

    @cached_property
    def tag(self) -> Storage | None:
        """Of a pointer that moves: the integer that tells its current target."""
        if not self.moves:
            return None
        if self.stands_for:
            return self.stands_for.tag
        name = f"{self.name} => target"
        return Storage(
            name, INTEGER, (), self.role, self.path, self.owner, loops=self.loops, parent=self, is_tag=True
        )

    @property
    def may_be_missing(self) -> bool:
        """Whether the host's variable may be absent, unallocated or null."""
        return self.role == "host" and any(s.has("optional", "allocatable", "pointer") for s in self.path)

    @property
    def original(self) -> Storage:
        """The storage by which the host knows the variable."""
        return self.stands_for or self

    def with_bounds(self, bounds: Bounds) -> Storage:
        """The same variable, with its bounds spelt otherwise."""
        return self if bounds == self.bounds else replace(self, ends=bounds, stands_for=self.original)


# Leaves


@dataclass(frozen=True, slots=True)
class Load(Leaf):
    storage: Storage
    subscripts: tuple[Expr, ...] = ()


@dataclass(frozen=True, slots=True)
class Bound(Leaf):
    """LBOUND or UBOUND of a host array when the region starts."""

    storage: Storage
    dim: int
    upper: bool

    @property
    def is_unknown(self) -> bool:
        """Whether it is the `*` of an assumed size."""
        shape = self.storage.path[-1].shape
        is_assumed = self.dim < len(shape) and shape[self.dim].assumed_size
        return self.upper and (is_assumed or self.storage.overlay is not None)


@dataclass(frozen=True, slots=True)
class Status(Leaf):
    """PRESENT, ALLOCATED or ASSOCIATED of a host variable when the region starts."""

    storage: Storage
    inquiry: str


@dataclass(frozen=True, slots=True)
class Index(Leaf):
    """The counter of one loop. `new_index` makes it."""

    number: int
    name: str = field(compare=False)
    key: tuple[object, ...] = field(compare=False, repr=False)  # the same in every attempt

    @property
    def is_implied(self) -> bool:
        """Whether it stands for array syntax, so that the user would not know its name."""
        return not any(isinstance(part, Symbol) for part in self.key)


_numbers = count()


def new_index(name: str, key: tuple[object, ...] = ()) -> Index:
    """A counter that no other loop has. Later ones have larger numbers, and no output shows a number."""
    return Index(INTEGER, next(_numbers), name, key)


@dataclass(frozen=True, slots=True)
class IsOfType(Leaf):
    """Whether a record of the host's has this dynamic type or, unless `is_exact`, one that extends it."""

    storage: Storage
    derived: tree.DerivedType
    is_exact: bool = False
    casts: bool = False  # as a guard, it makes the type's components available at the site


@dataclass(frozen=True, slots=True)
class Nowhere(Leaf):
    """Whether the condition, on invariant arrays, fails at every point of a box. Only a guard uses it."""

    ranges: tuple[tuple[Index, Expr, Expr], ...]  # from the outermost
    condition: Expr


@dataclass(frozen=True, slots=True)
class Address(Leaf):
    """What a pointer's tag holds until targets are numbered. No view means null."""

    view: View | None


@dataclass(frozen=True, slots=True)
class Span:
    first: Expr
    count: Expr  # may be negative
    step: Expr


@dataclass(frozen=True, slots=True)
class View:
    """Part of a storage as a name sees it: one item for each of the storage's dimensions."""

    storage: Storage
    items: tuple[Expr | Span, ...]
    lows: tuple[Expr, ...]  # for each span, the subscript by which the name calls its first element
    whole: bool = False
    array: View | None = None  # of an element that is passed to an array dummy: the array that it is one of

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(item for item in self.items if isinstance(item, Span))


def load(storage: Storage, *subscripts: Expr) -> Load:
    return Load(storage.type, storage, subscripts)


def nodes(expr: Expr) -> Iterator[Expr]:
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Operation | Load):
            stack.extend(reversed(node.args if isinstance(node, Operation) else node.subscripts))


def loads(*exprs: Expr) -> list[Load]:
    return [node for expr in exprs for node in nodes(expr) if isinstance(node, Load)]


def accesses(*exprs: Expr) -> list[Load]:
    """The loads that the device has to make, since the host cannot make them beforehand."""
    return [access for access in loads(*exprs) if not access.storage.invariant or not is_invariant(access)]


def indices(*exprs: Expr) -> set[Index]:
    return {node for expr in exprs for node in nodes(expr) if isinstance(node, Index)}


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every node, leaves first, and folds on the way up."""
    if isinstance(expr, Operation):
        expr = make(expr.name, tuple(rewrite(arg, change) for arg in expr.args), expr.type)
    elif isinstance(expr, Load) and expr.subscripts:
        expr = Load(expr.type, expr.storage, tuple(rewrite(item, change) for item in expr.subscripts))
    return change(expr)


def substitute(expr: Expr, old: Expr, new: Expr) -> Expr:
    return rewrite(expr, lambda node: new if node == old else node)


def is_invariant(expr: Expr) -> bool:
    """Whether the host can tell its value before the region starts."""
    return not any(
        isinstance(node, Index | Address) or (isinstance(node, Load) and not node.storage.invariant)
        for node in nodes(expr)
    )


def show(expr: Expr) -> str:
    """For messages."""

    def leaf(node: Expr) -> str:
        match node:
            case Load(storage=storage, subscripts=subscripts):
                return subscripted(storage.name, list(map(show, subscripts[bool(storage.members) :])))
            case Bound():
                return f"{'ubound' if node.upper else 'lbound'}({node.storage.name}, {node.dim + 1})"
            case IsOfType():
                return f"{node.storage.name} is {node.derived.name}"
            case Nowhere():
                return "the test of the mask"
            case Status():
                return f"{node.inquiry}({node.storage.name})"
        return node.name if isinstance(node, Index) else "a pointer"

    return spell(expr, leaf)


# Statements


@dataclass(frozen=True, slots=True, eq=False)
class Store:
    origin: Origin
    target: Load
    value: Expr
    deferred: tuple[Index, ...] = ()  # array syntax: these loops finish all their reads before any store


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    origin: Origin
    index: Index
    counter: Storage | None  # the user's variable
    first: Expr
    last: Expr
    step: Expr
    body: Block


@dataclass(frozen=True, slots=True, eq=False)
class Repeat:
    origin: Origin
    index: Index  # only names the loop
    condition: Expr
    body: Block


@dataclass(frozen=True, slots=True, eq=False)
class Branch:
    origin: Origin
    condition: Expr
    then: Block
    otherwise: Block


@dataclass(frozen=True, slots=True, eq=False)
class Leave:
    origin: Origin
    loop: Index


@dataclass(frozen=True, slots=True, eq=False)
class Swap:
    origin: Origin
    first: Storage
    second: Storage


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """An item of an output list that the device has worked out, into a temporary for each element."""

    statement: tree.Statement
    item: tree.Item
    storages: tuple[Storage, ...]


@dataclass(frozen=True, slots=True, eq=False)
class CallOut:
    """Neighbouring statements that the host runs, while the device waits or from its log."""

    origin: Origin  # of the first
    statements: tuple[tree.Statement, ...]
    effects: Effects  # with dummies replaced by what they stand for
    reasons: tuple[Declined, ...]  # one for each statement
    jumps: tuple[tuple[tree.Jump, Storage], ...] = ()  # out of them; the host only sets these flags
    operands: tuple[Operand, ...] = ()
    unused: frozenset[Path] = frozenset()  # scalars that it may set, and the device does not read afterwards
    is_repeat: bool = False  # it is a nest that the device has run too, and in which it has met an event


@dataclass(frozen=True, slots=True, eq=False)
class Vector:
    """A store at every point of the ranges at once, or with an `operator`, a fold into the target."""

    origin: Origin
    ranges: Mapping[Index, tuple[Expr, Expr]]  # a read-only view
    target: Load
    value: Expr
    operator: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Nest:
    """What a loop over the grid has become: vector statements, and sweeps around them."""

    origin: Origin
    body: Block


Statement = Store | Loop | Repeat | Branch | Leave | Swap | CallOut | Vector | Nest
Block = tuple[Statement, ...]


def blocks(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, Branch):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop | Repeat | Nest) else ()


def with_blocks(statement: Statement, new: Iterable[Block]) -> Statement:
    """In the order of `blocks`."""
    remaining = iter(new)
    return map_blocks(statement, lambda _: next(remaining))


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    if isinstance(statement, Branch):
        return replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    if isinstance(statement, Loop | Repeat | Nest):
        return replace(statement, body=change(statement.body))
    return statement


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from walk(inner)


def expressions(statement: Statement) -> tuple[Expr, ...]:
    """Those of the statement itself. A store's target comes first."""
    match statement:
        case Store() | Vector():
            return statement.target, statement.value
        case Loop():
            return statement.first, statement.last, statement.step
        case Repeat() | Branch():
            return (statement.condition,)
    return ()


def all_accesses(block: Block) -> list[Load]:
    """Those of every statement, with the targets of stores."""
    return [access for statement in walk(block) for access in accesses(*expressions(statement))]


def reads(statement: Statement) -> list[Load]:
    found = accesses(*expressions(statement))
    return found[1:] if isinstance(statement, Store | Vector) else found


def written(block: Iterable[Statement]) -> set[Storage]:
    """What the device may write."""
    found: set[Storage] = set()
    for statement in walk(block):
        match statement:
            case Store() | Vector():
                found |= {statement.target.storage, *statement.target.storage.members}
            case Loop(counter=Storage() as counter):
                found.add(counter)
            case Swap():
                found |= {statement.first, statement.second}
    return found


def used(block: Iterable[Statement]) -> list[Storage]:
    """What the device reads or writes, in order of appearance."""
    found: list[Storage] = []
    for statement in walk(block):
        for access in accesses(*expressions(statement)):
            found += access.storage.members or [access.storage]
        if isinstance(statement, Swap):
            found += [statement.first, statement.second]
        elif isinstance(statement, Loop) and statement.counter:
            found.append(statement.counter)
    return list(dict.fromkeys(found))


@lru_cache(maxsize=100_000)
def mentioned(statement: Statement) -> frozenset[Storage]:
    """As `used`. Remembered, so that asking about each array in turn does not read all statements again."""
    inner = (mentioned(other) for block in blocks(statement) for other in block)
    return frozenset(used([map_blocks(statement, lambda _: ())])).union(*inner)


def with_storages(block: Block, new: Mapping[Storage, Storage]) -> Block:
    """Loads, stores and swaps use the new storages, also where those are members of a group."""
    if not new:
        return block
    accessed = (access.storage for statement in walk(block) for access in loads(*expressions(statement)))
    groups = {
        group: replace(group, members=tuple(new.get(member, member) for member in group.members))
        for group in accessed
        if not new.keys().isdisjoint(group.members)
    }
    every = {**new, **groups}

    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.storage in every:
            return load(every[node.storage], *node.subscripts)
        return node

    def swapping(body: Block) -> Block:
        return tuple(
            Swap(s.origin, new.get(s.first, s.first), new.get(s.second, s.second))
            if isinstance(s, Swap)
            else map_blocks(s, swapping)
            for s in body
        )

    return swapping(rewrite_block(block, change))


def rewrite_block(block: Block, change: Callable[[Expr], Expr]) -> Block:
    """Rewrites every expression, the targets of stores too."""

    def new(expr: Expr) -> Expr:
        return rewrite(expr, change)

    result: list[Statement] = []
    for statement in block:
        match statement:
            case Store() | Vector():
                target = new(statement.target)
                assert isinstance(target, Load)
                result.append(replace(statement, target=target, value=new(statement.value)))
            case Loop(first=first, last=last, step=step):
                body = rewrite_block(statement.body, change)
                result.append(replace(statement, first=new(first), last=new(last), step=new(step), body=body))
            case Repeat():
                body = rewrite_block(statement.body, change)
                result.append(replace(statement, condition=new(statement.condition), body=body))
            case Branch():
                then, otherwise = (rewrite_block(inner, change) for inner in blocks(statement))
                result.append(Branch(statement.origin, new(statement.condition), then, otherwise))
            case _:
                result.append(map_blocks(statement, lambda body: rewrite_block(body, change)))
    return tuple(result)
