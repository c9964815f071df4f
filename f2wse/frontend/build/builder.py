"""The state of building loop IR, and constant propagation: a scalar whose value is known is not loaded.

m = n - 1                        m = n - 1
u(m + 1) = 0             ->      u(n) = 0
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from f2wse.analysis.effects import Effects
from f2wse.analysis.sealing import UNCHANGING
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import apply, both, conjuncts, constant, integer, negation
from f2wse.fortran.tree import INTEGER, Expr, Literal
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.storage import LONGEST_LIST, Storages
from f2wse.frontend.context import Context
from f2wse.frontend.restarts import Decisions, Restart
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine
from f2wse.loopir.nodes import (
    Address,
    Arm,
    Declined,
    Frame,
    Index,
    Load,
    Origin,
    Storage,
    is_invariant,
    load,
    loads,
    nodes,
)
from f2wse.loopir.sequences import base_of

LARGEST_KNOWN = 60  # nodes in an expression that stands in for a variable
LARGEST_SIZE = 300  # the same for the size of a level, which is worked out from those of all finer ones
LARGEST_SPELT = 20  # nodes in the size of a level, beyond which it gets a name
LONGEST_FORMULA = 60  # characters of that name
LONGEST_UNROLLED = 32
MOST_STATEMENTS = 20_000


class Unroll(Exception):
    """Unwinds the builder from the middle of an expression. `Expander.run` returns the restart."""

    def __init__(self, restart: Restart) -> None:
        super().__init__()
        self.restart = restart


class BeyondLevels(Exception):
    """Unwinds the builder to the innermost arm that settings decide. A guard then rules that arm out."""


class Builder:
    def __init__(self, context: Context, decisions: Decisions, statements: tree.Block) -> None:
        self.context = context
        self.decisions = decisions  # with the statements that this attempt has left to the host so far
        self.unrolled = decisions.unrolled  # as far as it applies to the current statement
        self.assumptions = Assumptions(context.estimates, context.grown)
        self.site = Frame(statements[0].scope.unit)
        default = context.default_effects(statements) if decisions.fixed_grid else None
        self.decided = default.decided if default else {}  # tests that `effects` take to have these values
        effects = default.of_region if default else context.effects.of_block(statements)
        effects = context.graph.with_aliases(effects, self.site.unit)
        self.storages = Storages(context, decisions.varying, effects, self.site)
        self.frame = self.site
        self.origin = Origin(statements[0], self.site, None)
        self.out: list[loopir.Statement] = []
        self.known: dict[Storage, Expr] = {}
        self.names: dict[Expr, str] = {}  # the variable that an expression was first assigned to
        self.loops: tuple[Index, ...] = ()
        self.settled: set[Storage] = set()  # temporaries that are assigned in one place only
        self.arms: tuple[Arm, ...] = ()
        self.tests: set[Expr] = set()  # the invariant conditions of all arms
        self.provisos: dict[Expr, str] = {}  # what guards require of the settings, and why
        self.doubts = 0  # how many of the branches around are decided on the device
        self.captured: dict[Storage, Expr] = {}  # what each of the settled temporaries holds
        self.changes: dict[Index, Effects] = {}  # the effects of each of the user's loops
        self.is_in_levels = False  # inside a copy of a loop over levels, or a recursive cycle
        self._formulas: dict[Expr, Expr] = {}
        self._lists: dict[Storage, dict[int | None, Storage]] = {}
        self._emitted = 0

    @property
    def bindings(self) -> dict[tree.Symbol, loopir.View | Declined | None]:
        """Those of the current frame."""
        return self.storages.bindings[self.frame]

    @property
    def has_levels(self) -> bool:
        """Whether the region seems to work on grids of different spacing."""
        return self.assumptions.has_levels

    def unroll_levels(self, exprs: Iterable[Expr]) -> None:
        """Abandons the attempt, if unrolling a loop over levels may make these invariant."""

    def unroll_for_extent(self, end: Expr) -> None:
        """The same, if this end of a loop or an array looks like the size of a level."""

    def unroll(self, loops: Iterable[Index], over_tiles: bool = False) -> None:
        """Abandons the attempt for one in which these loops are unrolled, unless that has been tried."""
        if restart := self.decisions.unroll(loops, over_tiles):
            raise Unroll(restart)

    def emit(self, statement: loopir.Statement) -> None:
        self._emitted += 1
        if self._emitted > MOST_STATEMENTS:
            raise Declined(Code.LIMIT, f"inlining and unrolling give over {MOST_STATEMENTS:,} statements")
        self.out.append(statement)

    @contextmanager
    def collecting(self, *loops: Index) -> Iterator[list[loopir.Statement]]:
        """Gathers what is emitted meanwhile, as the body of these loops."""
        outer, self.out, enclosing = self.out, [], self.loops
        self.loops += loops
        try:
            yield self.out
        finally:
            self.out, self.loops = outer, enclosing

    def index(self, name: str, *detail: object) -> Index:
        return loopir.new_index(name, (self.origin.key, *detail))

    def trips(self, index: Index, trips: Expr) -> int | None:
        """The number of copies to make, if the loop is to be unrolled."""
        number = self.assumptions.known(trips) if index.key in self.unrolled else None
        if number is None or number > LONGEST_UNROLLED:
            return None
        reason = f"the loop over {index.name} does not have the {number} iterations that it was unrolled for"
        self.assumptions.require(apply("eq", trips, Literal(number, INTEGER)), reason, self.origin)
        return max(number, 0)

    def foreseen(self, size: Expr) -> Expr:
        """Its value under a guard, if the source gives it."""
        if (value := self.assumptions.known(size)) is None:
            return size
        reason = "it has other levels than the source seems to give it"
        self.assumptions.require_equal(size, integer(value), reason, self.origin)
        return integer(value)

    def temporary(self, name: str, type: tree.Type, bounds: tuple[tuple[Expr, Expr], ...] = ()) -> Storage:
        return Storage(name, type, bounds, loops=self.loops)

    def read(self, storage: Storage) -> Expr:
        if len(storage.path) == 1 and storage.path[0].has(UNCHANGING) and storage.path[0].value:
            return storage.path[0].value
        return self.known.get(storage) or load(storage)

    def store(self, target: Load, value: Expr, deferred: tuple[Index, ...] = ()) -> None:
        self.emit(loopir.Store(self.origin, target, value, deferred))
        if not target.subscripts:
            self.learn(target.storage, value)
        elif elements := self._elements(base_of(target.storage)):
            number = None if target.storage.overlay else constant(target.subscripts[0])
            for element in [elements[number]] if number in elements else elements.values():
                self.known.pop(element, None)
            self.learn_element(target, value)

    def _elements(self, array: Storage) -> dict[int | None, Storage]:
        """A short local list, as of the fields to exchange, is followed as so many scalars."""
        if array not in self._lists:
            is_list = array.role == "local" and array.rank == 1 and array.type.base in ("integer", "logical")
            is_list = (
                is_list
                and not array.overlay
                and not any(s.has("target", "pointer", "allocatable") for s in array.path)
            )
            low, high = map(constant, array.bounds[0]) if is_list else (None, None)
            numbers = () if low is None or high is None else range(low, high + 1)
            self._lists[array] = {
                number: Storage(array.name, array.type, path=array.path, owner=array.owner, role="local")
                for number in (numbers if len(numbers) <= LONGEST_LIST else ())
            }
        return self._lists[array]

    def learn_element(self, target: Load, value: Expr) -> None:
        element = self._elements(target.storage).get(constant(target.subscripts[0]))
        if element and isinstance(value, Literal):
            self.known[element] = value

    def read_element(self, access: Load) -> Expr | None:
        element = self._elements(access.storage).get(constant(access.subscripts[0]))
        return self.known.get(element) if element else None

    def learn(self, storage: Storage, value: Expr) -> None:
        self.known.pop(storage, None)
        value = self._abridged(value) if self.has_levels else value
        lasts = is_invariant(value) or (self.is_steady(value) and storage.type.base != "real")
        is_size = self.has_levels and storage.type.base != "real" and is_invariant(value)
        if lasts and sum(1 for _ in nodes(value)) <= (LARGEST_SIZE if is_size else LARGEST_KNOWN):
            self.known[storage] = value
            self.names.setdefault(value, storage.name)

    def _abridged(self, value: Expr) -> Expr:
        """Each level's size and place follow from those of the last, so they would grow without end."""
        parts = list(nodes(value))
        if value.type != INTEGER or len(parts) <= LARGEST_SPELT or not all(map(_is_always_safe, parts)):
            return value
        if value not in self._formulas:
            text = loopir.show(value)  # a variable's name would pass for that variable, as with --set
            name = f"({text if len(text) <= LONGEST_FORMULA else f'{text[:LONGEST_FORMULA]}...'})"
            self._formulas[value] = load(Storage(name, INTEGER, invariant=True, formula=value))
        return self._formulas[value]

    def is_steady(self, value: Expr) -> bool:
        """Whether it keeps its value to the end of the current iteration of the loops around it."""
        return all(a.storage.invariant or a.storage in self.settled for a in loads(value))

    def capture(self, value: Expr, name: str) -> Expr:
        """The value as it is now, whatever is assigned later."""
        if self.is_steady(value):
            return value
        copy = self.temporary(name, value.type)
        self.settled.add(copy)
        self.captured[copy] = value
        self.emit(loopir.Store(self.origin, load(copy), value))
        return load(copy)

    def translated(self, effects: Effects) -> Effects:
        """The effects of statements in the current frame, under every name that the site has for them."""
        moved = self.storages.translate(effects, self.frame)
        resizes = self.storages.translate(Effects(reshapes=effects.resizes), self.frame).reshapes
        return self.context.graph.with_aliases(replace(moved, resizes=resizes), self.site.unit)

    def forget(self, effects: Effects) -> None:
        """`effects` are those of statements in the current frame."""
        effects = self.translated(effects)
        self.known = {
            storage: value
            for storage, value in self.known.items()
            if not storage.owner or self.frame.is_within(storage.owner)  # or its call has ended
            if not storage.path or not (_may_change(storage, effects) or may_be_lent(storage, effects))
        }

    def usual(self, expr: Expr) -> Expr:
        """An invariant expression with the program's default settings. It is a literal if they decide it."""

        def default(node: Expr) -> Expr:
            is_named = isinstance(node, Load) and node.storage.path
            return (
                isinstance(node, Load) and is_named and self.context.defaults.value(node.storage.path[-1])
            ) or node

        return loopir.rewrite(expr, default)

    def _arm(self, condition: Expr) -> Arm | None:
        tests = tuple(test for test in conjuncts(condition) if is_invariant(test))
        self.tests.update(tests)
        if self.is_in_levels:
            sizes = (test for test in tests if all(a.type.base == "integer" for a in loads(test)))
            self.assumptions.level_tests.update(sizes)
        usual = self.usual(both(*tests))
        return Arm(tests, bool(usual.value) if isinstance(usual, Literal) else None) if tests else None

    @contextmanager
    def inside(self, arm: Arm | None) -> Iterator[None]:
        arms, when = self.arms, self.assumptions.when
        if arm:
            self.arms, self.assumptions.when = (*arms, arm), when + arm.tests
        try:
            yield
        finally:
            self.arms, self.assumptions.when = arms, when

    def branch(
        self, condition: Expr, then: Callable[[], None], otherwise: Callable[[], None] | None = None
    ) -> None:
        if isinstance(condition, Literal):
            if taken := then if condition.value else otherwise:
                taken()
            return
        origin, before, is_varying = self.origin, self.known, not is_invariant(condition)
        blocks, states, arms = [], [], [self._arm(test) for test in (condition, negation(condition))]
        for build, arm, other in zip((then, otherwise), arms, reversed(arms), strict=True):
            self.known = dict(before)
            self.doubts += is_varying
            try:
                with self.collecting() as block, self.inside(arm):
                    if build:
                        build()
            except BeyondLevels as beyond:
                if not arm:
                    raise
                self.assumptions.require(negation(both(*arm.tests)), str(beyond), origin)
                arm.is_dead = True
            finally:
                self.doubts -= is_varying
            blocks.append(tuple(block))
            states.append(self.known)
            if arm and arm.is_dead and other:
                other.is_needed = True
        self.origin = origin
        for arm, kept, state in zip(arms, reversed(blocks), reversed(states), strict=True):
            if arm and arm.is_dead:
                self.out += kept
                self.known = state
                return
        self.known = {}
        for storage in (s for s in states[0] if s in states[1]):
            a, b = states[0][storage], states[1][storage]
            if a == b:
                self.known[storage] = a
            elif storage.type.base in ("integer", "logical") and not any(
                isinstance(x, Address) for x in (a, b)
            ):
                # A subscript that depends on a test, such as the upwind neighbour, stays visible this way.
                condition = self.capture(condition, "test")
                self.learn(storage, apply("select", condition, a, b))
        self.emit(loopir.Branch(origin, condition, *blocks))


def _is_always_safe(node: Expr) -> bool:
    """Whether the host can evaluate this part of an integer expression before any guard."""
    if isinstance(node, Load):
        storage = node.storage
        is_plain = not (node.subscripts or storage.parent or storage.may_be_missing)
        return storage.invariant and is_plain and node.type.base == "integer"
    if isinstance(node, tree.Operation):
        return node.name not in ("div", "mod", "modulo") or (constant(node.args[1]) or 0) > 0
    return isinstance(node, Literal) and node.type.base != "real"


def _may_change(storage: Storage, effects: Effects) -> bool:
    """A store through a pointer leaves it pointing where it did. One to a record that holds it need not."""
    if storage.is_tag and not storage.path[1:]:
        return effects.may_reshape(storage.path)
    return effects.may_write(storage.path)


def may_be_lent(storage: Storage, effects: Effects) -> bool:
    """Whether a procedure without source may change it. Fortran forbids that for a passed expression."""
    is_expression = storage.role == "temporary" and not storage.path[0].has("value")
    return not is_expression and effects.may_lend(storage.path)


def tidy(subscript: Expr) -> Expr:
    if subscript.type.base != "integer":
        raise Declined(Code.SUBSCRIPT, "a subscript is not an integer")
    return (
        subscript if constant(subscript) is not None and subscript.type == INTEGER else affine(subscript).expr
    )
