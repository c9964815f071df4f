"""What statements and procedures may read and write, whether or not the device could run them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

from f2wse.fortran import tree
from f2wse.fortran.program import Program
from f2wse.fortran.source import Line
from f2wse.fortran.tree import Designator, Expr, Intrinsic, Invocation, Scope, Statement, Symbol

Path = tuple[Symbol, ...]  # a variable and its components, without subscripts
Paths = frozenset[Path]
Escape = tuple[str, Line | None]  # as in a Jump, or ("branch", None) for any other GO TO

_INQUIRIES = ("size", "lbound", "ubound", "shape", "present", "allocated")


@dataclass(frozen=True, slots=True)
class Effects:
    reads: Paths = frozenset()  # values from before that may be used
    writes: Paths = frozenset()
    kills: Paths = frozenset()  # always overwritten whole
    reshapes: Paths = frozenset()  # allocated, deallocated or pointed elsewhere
    lent: Paths = frozenset()  # handed to an unknown procedure, which may or may not write them
    escapes: frozenset[Escape] = frozenset()
    unknown: bool = False  # an unknown procedure runs, which reaches all static variables and targets
    recursive: bool = False  # the analysis gave up, so anything may be touched

    def __or__(self, other: "Effects") -> "Effects":
        """One or the other."""
        return Effects(
            self.reads | other.reads,
            self.writes | other.writes,
            self.kills & other.kills,
            self.reshapes | other.reshapes,
            self.lent | other.lent,
            self.escapes | other.escapes,
            self.unknown or other.unknown,
            self.recursive or other.recursive,
        )

    def then(self, other: "Effects") -> "Effects":
        skips = any(kind in ("skip", "branch") for kind, _ in self.escapes)
        merged = self | (other if skips else replace(other, reads=other.reads - self.kills))
        return replace(merged, kills=self.kills if self.escapes else self.kills | other.kills)

    def may_read(self, path: Path) -> bool:
        return self.may_lend(path) or any(may_alias(path, other) for other in self.reads)

    def may_name(self, path: Path) -> bool:
        """Whether it may use this very variable, or a record that holds it."""
        return self.may_lend(path) or any(path[: len(other)] == other[: len(path)] for other in self.reads)

    def may_write(self, path: Path) -> bool:
        """By a statement that is known."""
        return any(may_alias(path, other) for other in self.writes) or self.may_reshape(path)

    def may_reshape(self, path: Path) -> bool:
        return any(path[: len(other)] == other for other in self.reshapes)

    def may_lend(self, path: Path) -> bool:
        in_reach = (path[0].is_static and path[0].scope.kind != "program") or path[0].has("common")
        if self.recursive or (self.unknown and (in_reach or is_target(path))):
            return not path[0].has("parameter")
        return any(may_alias(path, other) for other in self.lent)


NOTHING = Effects()


def is_indirect(path: Path) -> bool:
    return any(symbol.has("pointer") for symbol in path)


def is_target(path: Path) -> bool:
    return any(symbol.has("pointer", "target") for symbol in path)


def may_alias(a: Path, b: Path) -> bool:
    if a[: len(b)] == b[: len(a)]:
        return True
    if not (is_target(a) and is_target(b) and (is_indirect(a) or is_indirect(b))):
        return False
    if a[-1] is b[-1] or {a[-1].type.base, b[-1].type.base} & {"derived", "unknown"}:
        return True
    return a[-1].type == b[-1].type and any(
        one[-1].has("pointer") and (not one[-1].shape or any(symbol.shape for symbol in other))
        for one, other in ((a, b), (b, a))
    )


def _is_whole(designator: Designator) -> bool:
    """Whether it is all that its path stands for."""
    is_cut = any(part.symbol.type.base == "unknown" for part in designator.parts[1:])
    return not is_cut and not any(part.subscripts for part in designator.parts)


class EffectTable:
    """The effects of a program's statements, each worked out once."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._statements: dict[Statement, Effects] = {}
        self._summaries: dict[Scope, Effects] = {}
        self._handed_out = [unit for unit in program.units if "handed out" in unit.attributes]

    def path(self, designator: Designator) -> Path:
        """It ends before a component that is not known, such as the parent of an extended type."""
        root, *parts = (part.symbol for part in designator.parts)
        components = list(takewhile(lambda symbol: symbol.type.base != "unknown", parts))
        if root.has("associate") and isinstance(root.value, Designator):
            return (*self.path(root.value), *components)
        return (self.program.common.get(root, root), *components)

    def of_block(self, block: Iterable[Statement]) -> Effects:
        block = tuple(block)
        total = NOTHING
        for statement in block:
            total = total.then(self.of(statement))
        landed = {("skip", statement.line) for statement in block}
        return replace(total, escapes=total.escapes - landed)

    def of(self, statement: Statement) -> Effects:
        if statement not in self._statements:
            found = self._statement(statement)
            own = {(kind, statement.line) for kind in ("exit", "cycle")}
            self._statements[statement] = replace(found, escapes=found.escapes - own)
        return self._statements[statement]

    def of_values(self, values: Iterable[Expr | None]) -> Effects:
        total = NOTHING
        for value in values:
            total |= self._value(value) if value else NOTHING
        return total

    def _value(self, expr: Expr) -> Effects:
        match expr:
            case Designator():
                return self.of_values(tree.operands(expr)) | Effects(reads=frozenset([self.path(expr)]))
            case Intrinsic(name, (Designator() as array, *others)) if name in _INQUIRIES:
                if not is_indirect(self.path(array)):
                    return self.of_values([*tree.operands(array), *others])
            case Invocation():
                return replace(self._call(expr), kills=frozenset())
        return self.of_values(tree.operands(expr))

    def _store(self, target: Designator, certain: bool) -> Effects:
        path = frozenset([self.path(target)])
        indirect = is_indirect(self.path(target))
        entire = certain and not indirect and not target.root.has("associate")
        entire = entire and _is_whole(target)
        reads = self.of_values(tree.operands(target)) | Effects(reads=path if indirect else frozenset())
        return reads.then(Effects(writes=path, kills=path if entire else frozenset()))

    def _reshape(self, target: Designator) -> Effects:
        return self.of_values(tree.operands(target)) | Effects(reshapes=frozenset([self.path(target)]))

    def _statement(self, statement: Statement) -> Effects:
        match statement:
            case tree.Assignment(target=target, value=value):
                found = self._value(value).then(self._store(target, certain=True))
                if derived := target.type.derived:
                    holds = any(
                        c.has("allocatable", "pointer") or c.type.derived for c in derived.components.values()
                    )
                    found |= replace(self._reshape(target), unknown=derived.has_final) if holds else found
                return found
            case tree.PointerAssignment(target=target, value=value):
                found = self.of_values([value]) | self._reshape(target)
                if value and not is_indirect(self.path(value)):  # it may be written through the pointer
                    found |= self._store(value, certain=False)
                return replace(found, kills=frozenset([self.path(target)] if not target.parts[1:] else []))
            case tree.Call(invocation=invocation):
                return self._call(invocation)
            case tree.If(branches=branches):
                ways = [self.of_block(branch.body) for branch in branches]
                total = ways[0] if branches and branches[-1].condition is None else NOTHING
                for way in ways:
                    total |= way
                return self.of_values(tree.expressions(statement)).then(total)
            case tree.Do(counter=counter, body=body):
                start = self._store(tree.whole(counter.symbol), certain=True)
                return (
                    self.of_values(tree.expressions(statement))
                    .then(start)
                    .then(self.of_block(body) | NOTHING)
                )
            case tree.Construct(inner=inner, body=body):
                bounds = self.of_values([*tree.expressions(statement), *declared_bounds(inner)])
                return bounds.then(self.of_block(body))
            case tree.Jump(kind=kind, construct=construct):
                return Effects(escapes=frozenset([(kind, construct)]))
            case tree.Allocate():
                total = self.of_values([statement.source])
                for item in statement.items:
                    total |= self._reshape(item)
                    if statement.how == "deallocate" and is_indirect(self.path(item)):
                        total |= self._value(item)
                for status in statement.status:
                    total |= self._store(status, certain=False)
                return total
            case tree.HostOnly():
                return self._host_only(statement)
        total = self.of_values(tree.expressions(statement))
        for block in tree.blocks(statement):
            total |= self.of_block(block)
        return total

    def _host_only(self, statement: tree.HostOnly) -> Effects:
        total = self.of_values(statement.reads)
        for target in statement.writes:
            total |= self._store(target, certain=False)
        for block in statement.bodies:
            total |= self.of_block(block)
        counters = frozenset(self.path(tree.whole(symbol)) for symbol in statement.counters)
        escapes = total.escapes | ({("branch", None)} if statement.labels != () else set())
        return replace(total, writes=total.writes | counters, escapes=escapes)

    def _call(self, call: Invocation) -> Effects:
        variables = [
            arg for arg in call.args if isinstance(arg, Designator) and not arg.root.has("parameter")
        ]
        if call.procedure is None:
            total = self.of_values(call.args)
            paths = frozenset(map(self.path, variables))
            if not call.is_intrinsic:
                for procedure in self._handed_out:  # it may be one of these, or call one
                    total |= self.summary(procedure)
                return total | Effects(lent=paths, unknown=True)
            return total | Effects(writes=paths, reshapes=paths if call.name == "move_alloc" else frozenset())
        summary = self.summary(call.procedure)
        actuals: dict[Symbol, Designator | None] = {}
        before = NOTHING
        for name, actual in zip(call.procedure.dummies, call.args, strict=True):
            dummy = call.procedure.names.get(name)
            shared = (
                isinstance(dummy, Symbol)
                and not dummy.has("value", "external", "foreign")
                and not dummy.obstacle
            )
            if isinstance(dummy, Symbol):
                actuals[dummy] = actual if shared and isinstance(actual, Designator) else None
            if shared and isinstance(actual, Designator) and not is_indirect(self.path(actual)):
                before |= self.of_values(tree.operands(actual))
            else:
                before |= self.of_values([actual])
                if (
                    isinstance(actual, Designator)
                    and not shared
                    and not (isinstance(dummy, Symbol) and dummy.has("value"))
                ):
                    before |= Effects(lent=frozenset([self.path(actual)]))

        def translated(paths: Paths, entire: bool = False) -> Paths:
            result = set()
            for path in paths:
                actual = actuals.get(path[0])
                if path[0] not in actuals:
                    result.add(path)
                elif actual and not (entire and (actual.rank or not _is_whole(actual))):
                    result.add(self.path(actual) + path[1:])
            return frozenset(result)

        after = replace(
            summary,
            reads=translated(summary.reads),
            writes=translated(summary.writes),
            kills=frozenset(path for path in translated(summary.kills, entire=True) if not is_indirect(path)),
            reshapes=translated(summary.reshapes),
            lent=translated(summary.lent),
        )
        return before.then(after)

    def summary(self, procedure: Scope) -> Effects:
        """What a call does to the dummies, and to all else that outlives it."""
        if procedure not in self._summaries:
            self._summaries[procedure] = Effects(unknown=True, recursive=True)
            total = self.of_values(declared_bounds(procedure)).then(self.of_block(procedure.body))
            emptied = [
                (symbol,)
                for symbol in procedure.symbols()
                if symbol.has("intent(out)") and (symbol.has("allocatable", "pointer") or symbol.type.derived)
            ]

            def lasting(paths: Paths, through_pointers: bool = True) -> Paths:
                return frozenset(
                    path
                    for path in paths
                    if path[0].scope.unit is not procedure
                    or path[0].is_static
                    or path[0].has("dummy")
                    or (through_pointers and is_indirect(path))
                )

            self._summaries[procedure] = replace(
                total,
                reads=lasting(total.reads),
                writes=lasting(total.writes),
                kills=lasting(total.kills, through_pointers=False),
                reshapes=lasting(total.reshapes | frozenset(emptied), through_pointers=False),
                lent=lasting(total.lent),
                escapes=frozenset(),
            )
        return self._summaries[procedure]


def declared_bounds(scope: Scope) -> list[Expr | None]:
    return [end for symbol in scope.symbols() for extent in symbol.shape for end in (extent.low, extent.high)]
