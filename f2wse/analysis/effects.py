"""What statements and procedures may read and write, whether or not the device could run them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

from f2wse.analysis.c_timers import c_timers
from f2wse.analysis.dispatch import Dispatch
from f2wse.fortran import tree
from f2wse.fortran.commons import lies_alike
from f2wse.fortran.operations import REAL_FUNCTIONS
from f2wse.fortran.program import Program
from f2wse.fortran.source import Line
from f2wse.fortran.tree import Designator, Expr, Intrinsic, Invocation, Scope, Statement, Symbol

Path = tuple[Symbol, ...]  # a variable and its components, without subscripts
Paths = frozenset[Path]
Escape = tuple[str, Line | None]  # as in a Jump, or ("branch", None) for any other GO TO

MOST_ROUNDS = 6  # for the summary of a recursive procedure to settle
SEALED = "sealed"  # an attribute of the static variables that sealing.py finds out of reach

# The compiler's own procedures, and those of OpenMP and MPI that only give an answer.
_SELF_CONTAINED = ("ieee_", "omp_get_", "mpi_wtime", "mpi_wtick", "mpi_comm_size", "mpi_comm_rank")
_INQUIRIES = ("size", "lbound", "ubound", "shape", "present", "allocated")
# gfortran's functions that also write their arguments.
_WRITING = ("dtime", "etime", "getcwd", "hostnm", "stat")
# The commoner elemental functions. Each is opaque if it, or one of its arguments, is not modelled.
_ELEMENTAL = frozenset(REAL_FUNCTIONS).union(
    ("abs", "sign", "min", "max", "merge", "mod", "real", "int", "nint", "isnan"),
    ("bessel_j0", "bessel_j1", "erfc_scaled", "log_gamma", "nearest", "scale"),
)
# Calls that may allocate or point their arguments: statements that are not understood have no name.
_RESHAPING = ("", "move_alloc", "c_f_pointer")


@dataclass(frozen=True, slots=True)
class Effects:
    reads: Paths = frozenset()  # values from before that may be used
    writes: Paths = frozenset()
    kills: Paths = frozenset()  # always overwritten whole
    reshapes: Paths = frozenset()  # allocated, deallocated or pointed elsewhere
    lent: Paths = frozenset()  # handed to an unknown procedure, which may or may not write them
    escapes: frozenset[Escape] = frozenset()
    unknown: bool = False  # an unknown procedure runs, which reaches targets and most static variables
    recursive: bool = False  # the analysis gave up, so anything may be touched
    resizes: Paths = frozenset()  # reallocated by an assignment, unless the shapes happen to agree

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
            self.resizes | other.resizes,
        )

    def reallocating(self) -> "Effects":
        """As they are if no guard sees to it that the shapes of assignments agree."""
        return replace(self, reshapes=self.reshapes | self.resizes)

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
        return any(path[: len(other)] == other or _shares_component(path, other) for other in self.reshapes)

    def may_lend(self, path: Path) -> bool:
        in_reach = (path[0].is_static and path[0].scope.kind != "program") or path[0].has("common")
        in_reach = in_reach and not path[0].has(SEALED)
        if self.recursive or (self.unknown and (in_reach or is_target(path))):
            return not path[0].has("parameter")
        return self.is_given(path)

    def is_given(self, path: Path) -> bool:
        """Whether it may be an argument of an unknown procedure."""
        return any(may_alias(path, other) for other in self.lent)


NOTHING = Effects()


def is_indirect(path: Path) -> bool:
    return any(symbol.has("pointer") for symbol in path)


def is_target(path: Path) -> bool:
    return any(symbol.has("pointer", "target") for symbol in path)


@lru_cache(maxsize=500_000)
def may_alias(a: Path, b: Path) -> bool:
    if a[: len(b)] == b[: len(a)]:
        return True
    is_passed = a[0] is not b[0] and any(path[0].has("dummy") and path[0].has("target") for path in (a, b))
    if not (is_target(a) and is_target(b) and (is_passed or is_indirect(a) or is_indirect(b))):
        return False
    if a[-1] is b[-1] or {a[-1].type.base, b[-1].type.base} & {"derived", "unknown"}:
        return True
    if is_passed and a[-1].type == b[-1].type:
        return True  # a TARGET dummy may be used under its argument's name too
    return a[-1].type == b[-1].type and any(
        one[-1].has("pointer") and (not one[-1].shape or any(symbol.shape for symbol in other))
        for one, other in ((a, b), (b, a))
    )


def _shares_component(path: Path, other: Path) -> bool:
    """Whether the path goes through the component that `other` ends in, perhaps of the same record."""
    return other[-1] in path[1:] and may_alias(path[: path.index(other[-1], 1)], other[:-1])


def dynamic_parts(path: Path, type: tree.Type | None = None) -> Iterator[Path]:
    """The allocatable and pointer components of a record, at any depth. SELECT TYPE may give it a `type`."""
    derived = (type or path[-1].type).derived
    for component in derived.components.values() if derived else ():
        if component.has("allocatable", "pointer"):
            yield (*path, component)
        else:
            yield from dynamic_parts((*path, component))


def conforming(value: Expr) -> Iterator[Designator]:
    """The arrays in an expression that have its shape."""
    parts: Iterable[Expr] = ()
    match value:
        case Designator() if value.rank:
            yield value
        case Intrinsic("cshift" | "eoshift"):
            parts = tree.operands(value)[:1]
        case Invocation(procedure=Scope() as procedure) if "elemental" in procedure.attributes:
            parts = tree.operands(value)
        case tree.Opaque() if value.is_operator or value.intrinsic in _ELEMENTAL:
            parts = value.parts
        case tree.Operation():
            parts = value.args
    for part in parts:
        yield from conforming(part)


def _may_resize(target: Designator, value: Expr) -> bool:
    """Whether the assignment may allocate its target, or give it another shape, length or type."""
    last = target.parts[-1]
    if last.subscripts or not (last.symbol.has("allocatable") or last.symbol.type.base == "unknown"):
        return False
    if not target.rank or not (target.type.is_number or target.type.base == "logical"):
        return True
    is_unsure = any(
        isinstance(part, tree.Opaque) or part.type.base == "unknown" for part in tree.subexpressions(value)
    )
    return bool(value.rank or is_unsure) and target not in conforming(value)


class EffectTable:
    """The effects of a program's statements, each worked out once."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._known: dict[Statement | Scope, Effects] = {}
        self.dispatch = Dispatch(program)
        self._timers = c_timers(file.path for file in program.files)
        self._open: list[Scope] = []  # the procedures whose summaries are being worked out
        self._order: list[Statement | Scope] = []  # in which those became known
        self._so_far: dict[Scope, Effects] = {}  # what stands in for those of them that call themselves
        self._provisional: list[Statement | Scope] = []  # results that lack the effects of one of those

    def path(self, designator: Designator) -> Path:
        """It ends before a component that is not known, such as the parent of an extended type."""
        root, *parts = (part.symbol for part in designator.parts)
        components = list(takewhile(lambda symbol: symbol.type.base != "unknown", parts))
        if root.has("associate") and isinstance(root.value, Designator):
            return (*self.path(root.value), *components)
        return (self.program.common.get(root, root), *components)

    def _is_whole(self, designator: Designator) -> bool:
        """Whether it is all that its path stands for."""
        root = designator.root
        is_cut = any(part.symbol.type.base == "unknown" for part in designator.parts[1:])
        is_cut = is_cut or not lies_alike(root, self.program.common.get(root, root))
        is_cut = is_cut or root.has("associate")
        return not is_cut and not any(part.subscripts for part in designator.parts)

    def of_block(self, block: Iterable[Statement]) -> Effects:
        block = tuple(block)
        total = NOTHING
        for statement in block:
            total = total.then(self.of(statement))
        landed = {("skip", statement.line) for statement in block}
        return replace(total, escapes=total.escapes - landed)

    def of(self, statement: Statement) -> Effects:
        if statement not in self._known:
            found = self._statement(statement)
            own = {(kind, statement.line) for kind in ("exit", "cycle")}
            self._remember(statement, replace(found, escapes=found.escapes - own))
        return self._known[statement]

    def _remember(self, key: Statement | Scope, effects: Effects) -> None:
        self._known[key] = effects
        self._order.append(key)
        if self._provisional and effects.unknown:
            self._provisional.append(key)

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
                result = expr.procedure and expr.procedure.result
                # Such a reference is a variable, which may be passed on or read into.
                reached = frozenset([(result,)] if result and result.has("pointer") else [])
                return self._call(expr) | self._finalised(expr.type) | Effects(lent=reached)
            case tree.Opaque(parts=parts, is_operator=True) if self.dispatch.extensions:
                return self.of_values(parts) | self._any_of(self.dispatch.extensions, [])
            case tree.Opaque(parts=parts) if expr.intrinsic in _WRITING:
                return self.of_values(parts) | Effects(writes=frozenset(map(self.path, _variables(parts))))
        return self.of_values(tree.operands(expr))

    def _store(self, target: Designator, certain: bool) -> Effects:
        path = frozenset([self.path(target)])
        indirect = is_indirect(self.path(target))
        entire = certain and not indirect and self._is_whole(target)
        reads = self.of_values(tree.operands(target)) | Effects(reads=path if indirect else frozenset())
        return reads.then(Effects(writes=path, kills=path if entire else frozenset()))

    def _reshape(self, target: Designator) -> Effects:
        return self.of_values(tree.operands(target)) | Effects(reshapes=frozenset([self.path(target)]))

    def _statement(self, statement: Statement) -> Effects:
        match statement:
            case tree.Assignment(target=target, value=value):
                return self._assignment(target, value)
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
                own = (symbol.type for symbol in inner.symbols() if not symbol.has("associate"))
                return bounds.then(self.of_block(body)).then(self._finalised(*own))
            case tree.Jump(kind=kind, construct=construct):
                return Effects(escapes=frozenset([(kind, construct)]))
            case tree.Allocate():
                total = self.of_values([statement.source, statement.length])
                for item in statement.items:
                    total |= self._reshape(item)
                    if statement.how == "deallocate":
                        total |= self._finalised(item.type, variables=[item])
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
        if isinstance(statement, tree.Where):  # a masked assignment reallocates nothing
            values = (value for inner in tree.walk([statement]) for value in tree.expressions(inner))
            return replace(total, resizes=self.of_values(values).resizes)
        return total

    def _assignment(self, target: Designator, value: Expr) -> Effects:
        path = self.path(target)
        found = self._value(value).then(self._store(target, certain=True))
        resizes = frozenset([path] if _may_resize(target, value) else [])
        found = found.then(Effects(reshapes=frozenset(dynamic_parts(path, target.type)), resizes=resizes))
        return self._finalised(target.type, variables=[target]).then(found)

    def _host_only(self, statement: tree.HostOnly) -> Effects:
        total = self.of_values(statement.reads)
        for target in statement.writes:
            total |= self._store(target, certain=False)
        for block in statement.bodies:
            total |= self.of_block(block)
        counters = frozenset(self.path(tree.whole(symbol)) for symbol in statement.counters)
        escapes = total.escapes | ({("branch", None)} if statement.labels != () else set())
        return replace(total, writes=total.writes | counters, escapes=escapes)

    def _finalised(self, *types: tree.Type, variables: Iterable[Designator] = ()) -> Effects:
        """What FINAL procedures may do when variables of these types end."""
        procedures = [procedure for type in types for procedure in self.dispatch.finalisers(type)]
        return self._any_of(procedures, list(variables)) if procedures else NOTHING

    def _unresolved(self, call: Invocation) -> Effects:
        total, variables = self.of_values(call.args), _variables(call.args)
        if call.name in _RESHAPING:
            dynamic = (v for v in variables if v.last.has("allocatable", "pointer"))
            total |= Effects(reshapes=frozenset(map(self.path, dynamic)))
        if call.is_intrinsic:
            return total | Effects(writes=frozenset(map(self.path, variables)))
        if (
            call.name.startswith(_SELF_CONTAINED) or call.name in self._timers
        ):  # these reach only their arguments
            return total | Effects(lent=frozenset(map(self.path, variables)))
        if call.name == "assignment(=)" and variables and call.args[1]:  # it may be the intrinsic one
            total |= self._assignment(variables[0], call.args[1])
        return total | self._any_of(self.dispatch.candidates(call.name), variables)

    def _any_of(self, procedures: Iterable[Scope], variables: list[Designator]) -> Effects:
        """A call of one of these, or of an unknown procedure. Any variable may go to any dummy that fits."""
        total = Effects(lent=frozenset(map(self.path, variables)), unknown=True)

        def translated(paths: Paths, procedure: Scope) -> Paths:
            own = {path for path in paths if path[0].scope is procedure and path[0].has("dummy")}
            fitting = (self.path(v) + path[1:] for path in own for v in variables if _fits(v, path))
            return (paths - own).union(fitting)

        for procedure in procedures:
            summary = self._reentered(procedure) if procedure in self._open else self.summary(procedure)
            total |= replace(
                summary,
                reads=translated(summary.reads, procedure),
                writes=translated(summary.writes, procedure),
                reshapes=translated(summary.reshapes, procedure),
                resizes=translated(summary.resizes, procedure),
                lent=translated(summary.lent, procedure),
            )
        return total

    def _call(self, call: Invocation) -> Effects:
        if call.procedure is None:
            return self._unresolved(call)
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
                elif actual and not (entire and (actual.rank or not self._is_whole(actual))):
                    result.add(self.path(actual) + path[1:])
            return frozenset(result)

        after = replace(
            summary,
            reads=translated(summary.reads),
            writes=translated(summary.writes),
            kills=frozenset(path for path in translated(summary.kills, entire=True) if not is_indirect(path)),
            reshapes=translated(summary.reshapes),
            resizes=translated(summary.resizes),
            lent=translated(summary.lent),
        )
        return before.then(after)

    def summary(self, procedure: Scope) -> Effects:
        """What a call does to the dummies, and to all else that outlives it."""
        if procedure in self._open:
            return self._so_far.setdefault(procedure, NOTHING)
        if procedure not in self._known:
            self._open.append(procedure)
            found = self._fixed_point(procedure)
            self._open.pop()
            while self._provisional and not self._open:  # only the outermost has seen the whole cycle
                self._known.pop(self._provisional.pop(), None)
            self._remember(procedure, found)
        return self._known[procedure]

    def _fixed_point(self, procedure: Scope) -> Effects:
        """A recursive procedure's summary grows from nothing, until its own calls add no more to it."""
        before, rounds = len(self._order), 0
        while True:
            found = self._summarised(procedure)
            guess = self._so_far.pop(procedure, None)
            if guess is None or guess.recursive or guess == guess | _folded(found):
                return found
            while len(self._order) > before:  # they rest on the guess
                self._known.pop(self._order.pop(), None)
            rounds += 1
            gives_up = (
                replace(self._reentered(procedure), recursive=True) if rounds > MOST_ROUNDS else NOTHING
            )
            self._so_far[procedure] = guess | _folded(found) | gives_up

    def _reentered(self, procedure: Scope) -> Effects:
        """Stands in for a summary that is not finished."""
        self._provisional.append(procedure)
        dummies = [(s,) for s in procedure.symbols() if s.has("dummy") and not s.has("intent(in)")]
        return Effects(reshapes=frozenset(part for path in dummies for part in _dynamic(path)), unknown=True)

    def _summarised(self, procedure: Scope) -> Effects:
        symbols = procedure.symbols()
        emptied = [symbol for symbol in symbols if symbol.has("intent(out)")]
        ending = (s for s in symbols if not s.is_static and not s.has("dummy", "pointer", "parameter"))
        total = self._finalised(*(s.type for s in emptied), variables=map(tree.whole, emptied))
        total = total.then(self.of_values(declared_bounds(procedure))).then(self.of_block(procedure.body))
        total = total.then(self._finalised(*(symbol.type for symbol in ending)))
        reset = [(s,) for s in emptied if s.type.derived]
        reshapes = total.reshapes.union(*(_dynamic((symbol,)) for symbol in emptied))

        def lasting(paths: Paths, pointers: slice) -> Paths:
            """What a local reaches outlives the call if a pointer stands in this part of its path."""
            return frozenset(
                path
                for path in paths
                if path[0].scope.unit is not procedure
                or path[0].is_static
                or path[0].has("dummy")
                or is_indirect(path[pointers])
            )

        anywhere, before_last = slice(None), slice(-1)
        return replace(
            total,
            reads=lasting(total.reads, anywhere),
            writes=lasting(total.writes.union(reset), anywhere),
            kills=lasting(total.kills, slice(0)),
            reshapes=lasting(reshapes, before_last),
            resizes=lasting(total.resizes, before_last),
            lent=lasting(total.lent, anywhere),
            escapes=frozenset(),
        )


def _folded(effects: Effects) -> Effects:
    """With `g%next%next%u` as `g%next%u`, which may be the same variable anyway if `next` is a pointer."""

    def short(path: Path) -> Path:
        for first, symbol in enumerate(path):
            if symbol.has("pointer") and symbol in path[first + 1 :]:
                return short(path[:first] + path[path.index(symbol, first + 1) :])
        return path

    names = ("reads", "writes", "reshapes", "lent", "resizes")
    reads, writes, reshapes, lent, resizes = (frozenset(map(short, getattr(effects, name))) for name in names)
    return replace(effects, reads=reads, writes=writes, reshapes=reshapes, lent=lent, resizes=resizes)


def _dynamic(path: Path) -> list[Path]:
    """The variable if it is allocatable or a pointer, and those of its components that are."""
    return [path] * path[-1].has("allocatable", "pointer") + list(dynamic_parts(path))


def _variables(args: Iterable[Expr | None]) -> list[Designator]:
    return [arg for arg in args if isinstance(arg, Designator) and not arg.root.has("parameter")]


def _fits(variable: Designator, path: Path) -> bool:
    """Whether passing the variable may give meaning to this path from a dummy, beyond lending it."""
    own, other = variable.type.derived, path[0].type.derived
    if own and other:
        return own in other.lineage() or other in own.lineage()
    is_dynamic = all(symbol.has("allocatable", "pointer") for symbol in (variable.last, path[0]))
    return is_dynamic and variable.type == path[0].type and variable.rank == len(path[0].shape)


def declared_bounds(scope: Scope) -> list[Expr | None]:
    """With the lengths of strings: all that is evaluated when the scope is entered."""
    ends = [end for symbol in scope.symbols() for extent in symbol.shape for end in (extent.low, extent.high)]
    return ends + [symbol.length for symbol in scope.symbols()]
