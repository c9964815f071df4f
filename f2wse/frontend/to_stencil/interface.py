"""Names what passes between host and device, and gathers the guards under which the host may touch it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from f2wse.codes import Code
from f2wse.fortran.operations import FALSE, TRUE, apply, both, constant, integer, negation
from f2wse.fortran.tree import INTEGER, LOGICAL, Expr, Literal, Operation
from f2wse.frontend.build.first_assignments import Allocation
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.build.storage import is_picked
from f2wse.frontend.to_stencil.access_paths import AccessPaths, lineage
from f2wse.frontend.to_stencil.ieee import refuse_environment
from f2wse.frontend.to_stencil.lifted_region import CallOutPlan, Guard, Lifted
from f2wse.frontend.to_stencil.operators import ir_type, without_traps
from f2wse.ir import nodes as ir
from f2wse.ir.operators import LARGEST_INT, const, fits, op
from f2wse.ir.spelling import identifier
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import (
    Bound,
    Bounds,
    Declined,
    IsOfType,
    Load,
    Nowhere,
    Origin,
    Overlay,
    Status,
    Storage,
    When,
    load,
    show,
    source_of,
)
from f2wse.loopir.sequences import end_of, size

LONGEST_SWITCH = 32  # characters of a name


class Interface:
    """`origin` is the statement that gets the blame for what cannot be reached."""

    def __init__(self, expander: Expander, bounds: Mapping[Expr, Expr] | None = None) -> None:
        """`bounds` gives what stands for the bounds that cannot be asked for."""
        self.expander = expander
        self.assumptions = expander.assumptions
        self.bounds = bounds or {}
        self.access_paths = AccessPaths(expander.context, expander.storages, expander.statements[0].scope)
        self.origin: Origin = Origin(expander.statements[0], expander.site, None)
        self.values: dict[Expr, str] = {}
        self.sizes: set[str] = set()  # among the names of values
        self.names: dict[Storage, str] = {}
        self.passed: dict[Storage, Bounds] = {}  # how far each array of assumed size is passed
        self.switches: dict[str, Expr] = {}  # among the sizes, with their conditions
        self.when: When = ()  # the switches around the current statement
        self.guards: dict[tuple[When, Expr], str] = {}
        self._used: dict[Storage, dict[When, None]] = defaultdict(dict)  # where the device uses each
        self._needed: dict[str | Storage, dict[When, None]] = defaultdict(dict)  # where the host passes each
        self._taken = {"true", "false"}
        self.allocations: dict[Storage, Allocation] = {}

    def fresh(self, stem: str) -> str:
        stem = identifier(stem)
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def resolved(self, expr: Expr) -> Expr:
        return loopir.rewrite(expr, lambda node: self.bounds.get(node, node)) if self.bounds else expr

    def value(self, expr: Expr, is_size: bool = False) -> ir.Var:
        """Of an invariant expression, which the host evaluates."""
        if expr not in self.values or not self._is_needed(self.values[expr]):
            self._make_safe(expr)
            if expr not in self.values:
                self.values[expr] = self.fresh(self._stem(expr))
            self._needed[self.values[expr]][self.when] = None
        if is_size:
            self.sizes.add(self.values[expr])
        return ir.Var(self.values[expr], ir_type(expr.type))

    def switch(self, test: Expr) -> ir.Expr:
        """An invariant condition that the launcher compiles in."""
        if isinstance(test, Operation) and test.name in ("not", "ne") and test.args[0].type.base != "real":
            opposite = negation(test)
            if not (isinstance(opposite, Operation) and opposite.name in ("not", "ne")):
                return op("not", self.switch(opposite))
        test = without_traps(self.resolved(test))
        number = self.value(Operation("select", (test, integer(1), integer(0)), INTEGER), is_size=True)
        self.switches[number.name] = test
        return op("ne", number, const(0))

    @contextmanager
    def under(self, tests: Iterable[Expr]) -> Iterator[None]:
        """What is asked for meanwhile is guarded and passed only if these hold too."""
        outer = self.when
        try:
            for test in (without_traps(self.resolved(test)) for test in tests):
                if test not in self.when:
                    self._make_safe(test)
                    self.when += (test,)
            yield
        finally:
            self.when = outer

    @contextmanager
    def at(self, when: When) -> Iterator[None]:
        """Goes back to a path that `under` has made."""
        outer, self.when = self.when, when
        try:
            yield
        finally:
            self.when = outer

    def _is_needed(self, item: str | Storage) -> bool:
        return any(self.when[:depth] in self._needed.get(item, ()) for depth in range(len(self.when) + 1))

    def use(self, storage: Storage) -> str:
        """The name of a storage that the current statement needs."""
        self._used[storage][self.when] = None
        return self.name(storage)

    def uses(self, storage: Storage) -> tuple[When, ...]:
        return _shortest(self._used[storage]) or ((),)

    def _stem(self, expr: Expr) -> str:
        match expr:
            case Operation("select", (test, Literal(1), Literal(0))) if expr not in self.expander.names:
                return stem if (stem := _test_stem(test))[:1].isalpha() else "setting"
            case Load(storage=storage, subscripts=subscripts) if not storage.formula:
                numbers = (
                    str(constant(item)).replace("-", "m") for item in subscripts if constant(item) is not None
                )
                return "_".join([storage.name, *numbers])
            case Bound():
                return f"{expr.storage.name}_{'high' if expr.upper else 'low'}{expr.dim + 1}"
            case Status():
                return f"{expr.storage.name}_{expr.inquiry}"
        return self.expander.names.get(expr) or ("factor" if expr.type.base == "real" else "setting")

    def name(self, storage: Storage) -> str:
        if storage not in self.names:
            self.names[storage] = self.fresh(storage.name)
        return self.names[storage]

    def share(self, storage: Storage) -> None:
        """The host will pass the storage, or for a tag, move the pointer."""
        if storage.is_tag and storage.parent:
            self._reach(storage.parent, exists=False)
            if storage.role == "host" and self.access_paths.found[storage.parent].kind == "entry":
                raise Declined(
                    Code.HIDDEN, f"{storage.parent.name} is a saved pointer that moves", self.origin
                )
        else:
            self._reach(storage)

    # Guards

    def _guard(self, condition: Expr, reason: str) -> None:
        if condition == FALSE:
            raise Declined(Code.OUT_OF_BOUNDS, reason, self.origin)
        if condition != TRUE and not self._is_guarded(condition):
            self._make_safe(condition)
            self.guards[self.when, condition] = reason

    def _is_guarded(self, condition: Expr) -> bool:
        return any((self.when[:depth], condition) in self.guards for depth in range(len(self.when) + 1))

    def _make_safe(self, expr: Expr) -> None:
        """The region may not have needed the value, so evaluating it must not be able to crash."""
        for node in reversed(list(loopir.nodes(expr))):
            match node:
                case Load(storage=storage, subscripts=subscripts):
                    self._reach(storage)
                    self._make_safe_at(storage, subscripts)
                case IsOfType():
                    self._reach(node.storage)
                    self.access_paths.name_type(node.derived)
                case Nowhere():
                    self._make_safe_everywhere(node)
                case Bound() if node.is_unknown:
                    reason = f"{node.storage.name} has an assumed size; declare its last bound"
                    raise Declined(Code.BOUNDS, reason, self.origin)
                case Bound():
                    self._reach(node.storage)
                case Status():
                    self._reach(node.storage, exists=False)
                    if node.inquiry != "present" and node.storage.path[-1].has("optional"):
                        self._guard(replace(node, inquiry="present"), f"{node.storage.name} is not present")
                case Operation("div" | "mod" | "modulo", (_, divisor)) if node.type.base == "integer":
                    self._guard(
                        apply("ne", divisor, integer(0)), f"{show(divisor)} is zero, and it is a divisor"
                    )

    def _make_safe_at(self, storage: Storage, subscripts: Sequence[Expr]) -> None:
        for item, (low, high) in zip(subscripts, storage.bounds, strict=bool(subscripts)):
            is_open = isinstance(high, Bound) and high.is_unknown
            inside = both(apply("le", low, item), TRUE if is_open else apply("le", item, high))
            self._guard(inside, f"a subscript of {storage.name} is outside its bounds")

    def _make_safe_everywhere(self, test: Nowhere) -> None:
        """Its subscripts are clamped to their bounds."""
        pending = [test.condition, *(end for _, low, high in test.ranges for end in (low, high))]
        while pending:
            if loopir.is_invariant(node := pending.pop()):
                self._make_safe(node)
            elif isinstance(node, Load):
                self._reach(node.storage)
                pending += node.subscripts
            elif isinstance(node, Operation):
                pending += node.args

    def _reach(self, storage: Storage, exists: bool = True) -> None:
        storage = storage.original
        if storage.formula and not self._is_needed(storage):
            self._needed[storage][()] = None
            with self.at(()):  # the site works it out whatever the switches are
                for part in loopir.loads(storage.formula):
                    if part.storage.formula:
                        self._reach(part.storage)
                    else:
                        self.value(part, is_size=True)
        if storage.role != "host" or self._is_needed(storage):
            return
        if storage.is_slice and storage.parent:
            self._needed[storage][self.when] = None
            self._reach(storage.parent)
            for item in filter(None, storage.selection):
                self._make_safe(item)
            return
        if storage in self.expander.storages.selected:
            if not exists:
                raise Declined(
                    Code.ALLOCATION, f"{storage.name} is the selector of a SELECT TYPE", self.origin
                )
            return
        if storage.overlay:
            # The site aims its pointer whatever the switches are, unless it is one of several levels.
            with self.at(self.when if self.assumptions.level_tests else ()):
                self._reach_overlay(storage, storage.overlay)
            return
        try:
            access = self.access_paths.find(storage, self.origin.frame)
        except Declined as problem:
            problem.origin = self.origin
            raise
        if outer := access.record if access.is_pointer else storage.parent:
            self._reach(outer)
            if is_picked(storage) and outer is storage.parent:
                self._make_safe_at(outer, [item for item in storage.selection if item])
            if access.cast and access.record is outer:
                test = IsOfType(LOGICAL, outer, access.cast, casts=True)
                self._guard(test, f"{outer.name} is not of the type {access.cast.name}")
        if not exists:
            return
        self._needed[storage][self.when] = None
        symbol = storage.path[-1]
        if not access.is_pointer and (allocation := self.expander.storages.allocations.get(storage)):
            for expr in (allocation.condition, *(end for ends in allocation.bounds for end in ends)):
                self._make_safe(expr)
            self.allocations[storage] = allocation
        hidden = [part.path[-1] for part in lineage(storage)] if access.is_pointer else []
        for attribute, inquiry in (
            ("optional", "present"),
            ("allocatable", "allocated"),
            ("pointer", "associated"),
        ):
            if symbol.has(attribute) or (attribute != "optional" and any(s.has(attribute) for s in hidden)):
                self.guards[self.when, Status(LOGICAL, storage, inquiry)] = f"{storage.name} is not {inquiry}"
        for dim, (low, _) in enumerate(storage.bounds if symbol.has("allocatable", "pointer") else ()):
            if isinstance(low, Literal):
                reason = f"dimension {dim + 1} of {storage.name} does not start at {low.value}"
                self._guard(apply("eq", Bound(INTEGER, storage, dim, upper=False), low), reason)

    def _reach_overlay(self, storage: Storage, overlay: Overlay) -> None:
        """The site aims a pointer at it, which must stay inside the base."""
        base, symbol = overlay.base, overlay.base.path[-1]
        self._reach(base)
        self._needed[storage][self.when] = None
        if not (
            symbol.has("allocatable", "contiguous") or symbol.shape[0].high or symbol.shape[0].assumed_size
        ):
            self._guard(Operation("is_contiguous", (load(base),), LOGICAL), f"{base.name} is not contiguous")
        inside = [apply("le", integer(0), overlay.offset), *(apply("le", *ends) for ends in storage.bounds)]
        if not symbol.shape[-1].assumed_size:
            inside.append(apply("le", end_of(storage), size(base.bounds)))
        for condition in inside:
            self._guard(condition, f"an array that is seen in {base.name} does not lie inside it")

    def add_facts(self) -> None:
        for fact in self.assumptions.needed.values():
            self.origin, condition = fact.origin, self.resolved(fact.condition)
            where = fact.origin.source
            is_local = not fact.is_derived or any(map(self._is_optional, loopir.nodes(condition)))
            with self.under(fact.when if is_local else self.assumptions.level_of(fact.when)):
                self._guard(condition, f"{fact.reason} (line {where.line}: {show(condition)} is false)")

    def _is_optional(self, node: Expr) -> bool:
        """Whether only arms of switches need the variable. A fact about it then serves only those."""
        return isinstance(node, Load | Bound) and () not in self._needed.get(node.storage.original, [()])

    # Declarations

    def declared_sizes(self) -> tuple[ir.Size, ...]:
        found = []
        for expr, name in self.values.items():
            if name in self.sizes and name not in self.switches:
                estimate = self.assumptions.estimate(expr)
                value = constant(estimate.value) if estimate else None
                usable = value is not None and abs(value) <= LARGEST_INT
                found.append(
                    ir.Size(
                        name,
                        value if value is not None and usable else 1,
                        bool(estimate and estimate.known and usable),
                    )
                )
        for name, test in self.switches.items():
            usual, estimate = self.expander.usual(test), self.assumptions.estimate(test)
            guess = usual if isinstance(usual, Literal) else estimate.value if estimate else FALSE
            is_known = bool(estimate and estimate.known and estimate.value == usual)
            found.append(ir.Size(name, int(guess.value), is_known, is_switch=True))
        return tuple(found)

    def declared_inputs(self) -> tuple[ir.Scalar, ...]:
        own = ((expr, name) for expr, name in self.values.items() if name not in self.sizes)
        return tuple(ir.Scalar(name, ir_type(e.type), ir.Intent.IN, self.example(e)) for e, name in own)

    def example(self, expr: Expr) -> ir.Number | None:
        estimate = self.assumptions.estimate(expr)
        if estimate is None or estimate.value.type.base != expr.type.base:
            return None
        value, base = estimate.value.value, expr.type.base
        number = float(value) if base == "real" else int(value) if base == "integer" else bool(value)
        return number if base == "logical" or fits(number, ir_type(expr.type)) else None

    def lifted(
        self,
        region: ir.Region,
        pauses: Iterable[CallOutPlan] = (),
        targets: Mapping[Storage, tuple[Storage, ...]] | None = None,
    ) -> Lifted:
        """After `add_facts`, and after `share` for each storage of the host's that the region declares."""
        expander, pauses = self.expander, tuple(pauses)
        whole = Origin(expander.statements[0], expander.site, None)
        refuse_environment(expander.context.graph, expander.statements, whole)
        hosts = (reason for pause in pauses for reason in pause.host.reasons)
        return Lifted(
            region,
            expander.statements,
            tuple(dict.fromkeys(map(source_of, [*expander.carried_out, *expander.dead]))),
            tuple(Guard(condition, reason, when) for (when, condition), reason in self.guards.items()),
            {name: expr for expr, name in self.values.items()},
            {name: storage.original for storage, name in self.names.items()},
            {**{storage.original: storage.bounds for storage in self.names}, **self.passed},
            self.access_paths.found,
            pauses,
            targets or {},
            tuple(expander.ways_out),
            tuple(dict.fromkeys(hosts)),
            conditional={item: _shortest(own) for item, own in self._needed.items() if () not in own},
            provisos={show(condition): reason for condition, reason in expander.provisos.items()},
            allocations=self.allocations,
        )


def _shortest(paths: Collection[When]) -> tuple[When, ...]:
    return tuple(path for path in paths if not any(path[:depth] in paths for depth in range(len(path))))


def _test_stem(test: Expr) -> str:
    """Such as `ranks_eq_1`."""
    if isinstance(test, Operation) and len(test.args) == 2:
        return f"_{test.name}_".join(map(_test_stem, test.args))[:LONGEST_SWITCH]
    return identifier(show(test)).strip("_")
