"""Takes loop nests apart into updates of arrays, one statement each, with no scalar left between them.

A scalar that is set and used in one iteration gives way to its value. One that a loop sums into, or sets
for later, becomes an array over the loops around. Whether the updates may be separated is not judged here.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal as OneOf

from f2wse.codes import Code
from f2wse.fortran.operations import apply, constant, convert, integer, negation
from f2wse.fortran.tree import Expr, Literal
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.linalg.sums import increments, own_dimension, renamed
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count, plus
from f2wse.loopir.matrices import Domain, Level, domain_expressions, levels
from f2wse.loopir.nodes import (
    Branch,
    Declined,
    Index,
    Leave,
    Load,
    Loop,
    Origin,
    Storage,
    Store,
    load,
    loads,
    nodes,
)

LARGEST_VALUE = 2000  # nodes

Kind = OneOf["set", "add", "pick"]


@dataclass(frozen=True, slots=True, eq=False)
class Update:
    """A `set` may run once for each element. An `add` is one term of a sum. Of `pick`s the last counts."""

    kind: Kind
    nest: int  # which of the outermost statements it is in
    domain: Domain
    target: Load
    value: Expr
    origin: Origin
    deferred: tuple[Index, ...] = ()
    is_start: bool = False  # of an array that stands for a scalar, which therefore has no earlier value

    @property
    def indices(self) -> list[Index]:
        return [level.index for level in levels(self.domain)]

    @property
    def accesses(self) -> list[Load]:
        return [a for a in loads(self.target, self.value, *domain_expressions(self.domain)) if a.subscripts]


@dataclass(frozen=True, slots=True)
class Updates:
    updates: tuple[Update, ...]
    expanded: Mapping[Storage, Storage]  # the arrays that stand for scalars, and those scalars
    finals: dict[Storage, Expr]  # the values of the scalars that are needed afterwards


def updates_of(
    block: loopir.Block,
    needed: Collection[Storage],
    assumptions: Assumptions,
    has_steady_scalars: bool = False,
) -> Updates:
    """`block` has no dead stores, given that the `needed` scalars are used after it. Raises Declined.

    With `has_steady_scalars` it may read scalars that only the time loop around it changes.
    """
    reader = _Reader(needed, assumptions, loopir.written(block) if has_steady_scalars else None)
    for reader.nest, statement in enumerate(block):
        reader.statement(statement)
    for scalar in needed:
        if scalar not in reader.values or not reader.is_lasting(reader.values[scalar]):
            reason = f"the last value of {scalar.name} is used later, and a library kernel does not keep it"
            raise Declined(Code.RECURRENCE, reason)
    finals = {scalar: reader.values[scalar] for scalar in needed}
    return Updates(_merged(reader.updates, set(reader.expanded)), reader.expanded, finals)


class _Reader:
    def __init__(
        self, needed: Collection[Storage], assumptions: Assumptions, changed: set[Storage] | None
    ) -> None:
        self.needed = needed
        self.changed = changed
        self.assumptions = assumptions
        self.nest = 0
        self.domain: Domain = ()
        self.updates: list[Update] = []
        self.values: dict[Storage, Expr] = {}
        self.gathering: dict[Storage, tuple[Kind, Load]] = {}
        self.expanded: dict[Storage, Storage] = {}
        self.lasting: set[Storage] = set()  # those of them that are there for their last element
        # Values read before a loop that then changes their array. Only a solve's guard makes them safe.
        self.doubtful: set[Storage] = set()

    def emit(self, kind: Kind, target: Load, value: Expr, source: loopir.Statement) -> None:
        deferred, is_start = (source.deferred, False) if isinstance(source, Store) else ((), True)
        update = Update(kind, self.nest, self.domain, target, value, source.origin, deferred, is_start)
        self.updates.append(update)

    def value(self, expr: Expr, origin: Origin, in_term: bool = False) -> Expr:
        def change(node: Expr) -> Expr:
            if not isinstance(node, Load) or node.subscripts or node.storage.invariant:
                return node
            if self.changed is not None and node.storage not in self.changed:
                return node
            if node.storage not in self.values or (node.storage in self.doubtful and not in_term):
                reason = f"{node.storage.name} carries a value from one iteration, or one loop, to the next"
                raise Declined(Code.RECURRENCE, reason, origin)
            return self.values[node.storage]

        result = renamed(loopir.rewrite(expr, change), {})
        if sum(1 for _ in nodes(result)) > LARGEST_VALUE:
            raise Declined(Code.LIMIT, "this formula is too long for a library kernel", origin)
        return result

    def statement(self, statement: loopir.Statement) -> None:
        match statement:
            case Store(target=target) if not target.subscripts:
                self.scalar_store(statement)
            case Store():
                self.array_store(statement)
            case Loop():
                self.loop(statement)
            case Branch():
                self.branch(statement)
            case _:
                raise Declined(
                    Code.UNSUPPORTED, "a library kernel cannot carry out this statement", statement.origin
                )

    def scalar_store(self, store: Store) -> None:
        scalar = store.target.storage
        if scalar not in self.gathering:
            self.values[scalar] = self.value(store.value, store.origin)
            self.doubtful.discard(scalar)
            return
        kind, target = self.gathering[scalar]
        for term in (kind == "add" and increments(store.target, store.value)) or [store.value]:
            self.emit(kind, target, self.value(term, store.origin), store)

    def array_store(self, store: Store) -> None:
        target, value = (
            self.value(store.target, store.origin),
            self.value(store.value, store.origin, in_term=True),
        )
        assert isinstance(target, Load)
        terms = increments(target, value)
        repeated = any(own_dimension(target, level.index) is None for level in levels(self.domain))
        # An array assignment whose elements coincide is no sum: only one of its stores would count.
        repeated &= all(own_dimension(target, index) is not None for index in store.deferred)
        if terms and repeated and not any(access.storage in self.expanded for access in loads(value)):
            for term in terms:
                self.emit("add", target, term, store)
            self.doubtful |= self.readers({target.storage})
            return
        self.emit("set", target, self.value(store.value, store.origin), store)
        copies = [scalar for scalar, held in self.values.items() if held == value]
        self.forget(self.readers({target.storage}))
        # After `x(j) = t`, a solve by columns multiplies by t and means x(j).
        if _arrays(value) and not _arrays(value) & self.expanded.keys() and target.type.base == "real":
            self.values.update(dict.fromkeys(copies, target))

    def readers(self, arrays: set[Storage]) -> set[Storage]:
        return {scalar for scalar, value in self.values.items() if _arrays(value) & arrays}

    def forget(self, scalars: set[Storage]) -> None:
        self.values = {scalar: value for scalar, value in self.values.items() if scalar not in scalars}
        self.doubtful -= scalars

    # Loops

    def loop(self, loop: Loop) -> None:
        step, origin = constant(loop.step), loop.origin
        if not step:
            raise Declined(
                Code.UNSUPPORTED, f"the step of the loop over {loop.index.name} is not a constant", origin
            )
        level = Level(loop.index, self.value(loop.first, origin), self.value(loop.last, origin), step)
        changed = loopir.written([loop])
        self.require_steady(level.expressions, changed, origin)
        scalars = [s for s in loopir.used([loop]) if s in changed and not s.rank and s not in self.gathering]
        kinds = {scalar: _gathering_kind(scalar, loop) for scalar in scalars}
        gathered = {scalar: (kind, self.expand(scalar, kind, loop)) for scalar, kind in kinds.items() if kind}
        self.forget(changed)
        self.doubtful |= self.readers(changed)
        self.gathering |= gathered
        outer = self.domain
        level = self.body(loop, level)
        lasts = {scalar: self.last_value(scalar, loop) for scalar in scalars if scalar in self.needed}
        self.domain = outer
        self.forget(changed | self.readers(changed))
        self.values |= {scalar: value for scalar, value in lasts.items() if value}
        for scalar, (_, element) in gathered.items():
            del self.gathering[scalar]
            self.values[scalar] = element
        if loop.counter and not level.until:
            trips = apply("max", count(level.first, level.last, loop.step), integer(0))
            end = plus(level.first, apply("mul", trips, loop.step))
            self.values[loop.counter] = convert(end, loop.counter.type)

    def last_value(self, scalar: Storage, loop: Loop) -> Expr | None:
        """What the loop's last iteration leaves in it. If the device computes that, it keeps them all."""
        value, level = self.values.get(scalar), levels(self.domain)[-1]
        is_regular = all(isinstance(clause, Level) and clause.is_invariant for clause in self.domain)
        if value is None or scalar in self.doubtful or not is_regular or abs(level.step) != 1:
            return None
        if not self.is_lasting(value):
            element = self.element_for(scalar)
            self.emit("set", element, value, loop)
            self.lasting.add(element.storage)
            value = element
        runs = apply("le", level.upwards.first, level.upwards.last)
        self.assumptions.require(runs, f"the loop is empty, so it does not set {scalar.name}", loop.origin)
        return loopir.substitute(value, level.index, level.last)

    def is_lasting(self, value: Expr) -> bool:
        return all(access.storage.invariant or access.storage in self.lasting for access in loads(value))

    def body(self, loop: Loop, level: Level) -> Level:
        """An EXIT that comes before any update just shortens the loop."""
        outer, start = self.domain, len(self.updates)
        self.domain += (level,)
        for statement in loop.body:
            if not (
                isinstance(statement, Branch) and self.is_exit(statement, loop) and len(self.updates) == start
            ):
                self.statement(statement)
                continue
            until = self.value(statement.condition, statement.origin)
            if statement.then[:-1]:  # what it picks is from the first match, so the last of the reversed loop
                self.domain = (*outer, Level(level.index, level.last, level.first, -level.step), until)
                for pick in statement.then[:-1]:
                    self.statement(pick)
            level = replace(level, until=apply("or", level.until, until) if level.until else until)
            self.domain = (*outer, level)
        return level

    def is_exit(self, branch: Branch, loop: Loop) -> bool:
        *picks, last = branch.then or (None,)
        level = self.domain[-1]
        assert isinstance(level, Level)
        kinds = [
            self.gathering.get(s.target.storage, ("",))[0] if isinstance(s, Store) else "" for s in picks
        ]
        can_pick = not picks or (set(kinds) == {"pick"} and abs(level.step) == 1 and not level.until)
        return isinstance(last, Leave) and last.loop == loop.index and not branch.otherwise and can_pick

    def require_steady(self, tests: tuple[Expr, ...], changed: set[Storage], origin: Origin) -> None:
        for array in _arrays(*tests) & changed:
            raise Declined(Code.RECURRENCE, f"{array.name} steers statements that change it", origin)

    def expand(self, scalar: Storage, kind: Kind, loop: Loop) -> Load:
        """The array element that stands for the scalar from here on, with the value that it has now."""
        around = levels(self.domain)
        if not around:
            reason = f"{scalar.name} carries a value from one iteration to the next"
            raise Declined(Code.RECURRENCE, reason, loop.origin)
        start = self.value(load(scalar), loop.origin) if kind == "add" or scalar in self.values else None
        last = self.updates[-1] if self.updates else None
        if kind == "add" and last and last.kind == kind and last.target == start:
            alone = list(self.values.values()).count(start) == 1 == len(self.readers({last.target.storage}))
            if alone and last.target.storage in self.expanded and len(last.target.subscripts) == len(around):
                return last.target  # a second loop goes on with the same sum
        element = self.element_for(scalar)
        if start:
            self.emit("set" if kind == "add" else "pick", element, start, loop)
        return element

    def element_for(self, scalar: Storage) -> Load:
        around = [level.upwards for level in levels(self.domain)]
        ends = ((level.first, level.last)[:: 1 if level.step > 0 else -1] for level in around)
        array = Storage(scalar.name, scalar.type, tuple((low, high) for low, high in ends))
        self.expanded[array] = scalar
        return load(array, *(level.index for level in around))

    # Branches

    def settles(self, branch: Branch, condition: Expr) -> bool:
        """Follows one arm under a guard, if settings choose among whole products, or lead to an error."""
        merits = [_merit(arm) for arm in loopir.blocks(branch)]
        if not any(merits) or not loopir.is_invariant(condition):
            return False
        holds = merits[0] >= merits[1]
        if merits[0] == merits[1] and (estimate := self.assumptions.estimate(condition)) and estimate.known:
            holds = bool(estimate.value.value)
        reason = "its arguments choose another arm than the one with the usual product"
        self.assumptions.require(condition if holds else negation(condition), reason, branch.origin)
        for statement in branch.then if holds else branch.otherwise:
            self.statement(statement)
        return True

    def branch(self, branch: Branch) -> None:
        condition = self.value(branch.condition, branch.origin)
        if not self.domain and self.changed is None and self.settles(branch, condition):
            return
        stores = [
            s for s in (*branch.then, *branch.otherwise) if isinstance(s, Store) and s.target.subscripts
        ]
        one_each = (
            len(stores) == len(branch.then) + len(branch.otherwise)
            and max(map(len, loopir.blocks(branch))) == 1
        )
        if (
            one_each
            and stores[0].target == stores[-1].target
            and stores[0].target.storage in _arrays(condition)
        ):
            arms = [
                arm[0].value if arm and isinstance(arm[0], Store) else stores[0].target
                for arm in loopir.blocks(branch)
            ]
            self.array_store(replace(stores[0], value=apply("select", branch.condition, *arms)))
            return
        self.require_steady((condition,), loopir.written([branch]), branch.origin)
        outer, before, doubtful, after = self.domain, self.values, self.doubtful, []
        for test, block in zip((condition, negation(condition)), loopir.blocks(branch), strict=True):
            self.domain, self.values, self.doubtful = (*outer, test), dict(before), set(doubtful)
            for statement in block:
                self.statement(statement)
            after.append((self.values, self.doubtful))
        (then, first), (otherwise, second) = after
        self.domain, self.doubtful = outer, first | second
        self.values = {
            s: apply("select", condition, v, otherwise[s]) for s, v in then.items() if s in otherwise
        }


def _merit(arm: loopir.Block) -> int:
    """Positive if a loop in it adds terms, and else negative if it has work for the host."""
    inside = list(loopir.walk(arm))
    stores = (s for loop in inside if isinstance(loop, Loop) for s in loopir.walk(loop.body))
    if any(isinstance(store, Store) and increments(store.target, store.value) for store in stores):
        return 1
    return -any(isinstance(statement, loopir.CallOut) for statement in inside)


def _merged(updates: list[Update], expanded: set[Storage]) -> tuple[Update, ...]:
    """With a symmetric matrix, `y(i) = y(i) + s` stands beside other additions to y. Its terms join them."""
    for store in [update for update in updates if update.kind == "set"]:
        nest = [update for update in updates if update.nest == store.nest and update is not store]
        match increments(store.target, store.value):
            case [Load(storage=total)] if total in expanded and len(store.domain) == total.rank:
                array = store.target.storage
                kinds = {update.kind for update in nest if update.target.storage is array}
                others = [e for update in nest for e in (update.value, *domain_expressions(update.domain))]
                is_sum = all(update.kind != "pick" for update in nest if update.target.storage is total)
                if kinds == {"add"} and is_sum and not _arrays(*others) & {total, array}:
                    kept = (update for update in updates if update is not store)
                    updates = [new for update in kept for new in _redirected(update, total, store.target)]
    return tuple(updates)


def _redirected(update: Update, total: Storage, target: Load) -> list[Update]:
    if update.target.storage is not total:
        return [update]
    is_zero = update.value == Literal(0.0, total.type)
    return [] if is_zero else [replace(update, kind="add", target=target, is_start=False)]


def _arrays(*exprs: Expr) -> set[Storage]:
    return {access.storage for access in loads(*exprs) if access.subscripts}


def _gathering_kind(scalar: Storage, loop: Loop) -> Kind | None:
    inside = list(loopir.walk(loop.body))
    stores = [s for s in inside if isinstance(s, Store) and s.target.storage is scalar]
    reads = sum(access.storage is scalar for statement in inside for access in loopir.reads(statement))
    if not stores or any(isinstance(s, Loop) and s.counter is scalar for s in inside):
        return None
    if reads == len(stores) and all(increments(store.target, store.value) for store in stores):
        return "add"
    return None if reads else "pick"
