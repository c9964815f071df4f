"""Which regions may follow each region, and how their sizes derive from the program's settings.

The launcher has to choose what to load before the later regions have told it their sizes. So each size is
traced back, through calls, assignments and ALLOCATE statements, to *settings*: variables that get their
values in some other way, such as by a READ. Nothing here has to be right, since a visit brings its own sizes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from f2wse.analysis.splicing import can_be_copied, why_not_spliced
from f2wse.fortran import tree
from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Designator, Expr, Intrinsic, Literal, Operation, Scope, Statement, Symbol
from f2wse.frontend.context import Context
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.loopir.nodes import Bound, Load, source_of

Prediction = int | str | tuple[Any, ...]  # as in folder/manifest.py
Shape = list[tuple[Prediction, Prediction]]

MOST_WAYS = 12  # by which a procedure is followed
MOST_STEPS = 2000  # of tracing one size


@dataclass(frozen=True, slots=True)
class Predictions:
    followers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sizes: Mapping[str, tuple[Mapping[str, Prediction], ...]] = field(default_factory=dict)  # for each way
    settings: tuple[tuple[Statement, Designator], ...] = ()  # where they get their values


@dataclass(frozen=True, slots=True)
class _Way:
    """The calls that lead to a procedure."""

    actuals: Mapping[Symbol, Expr] = field(default_factory=dict)
    units: tuple[Scope, ...] = ()


def predict(context: Context, regions: Sequence[Lifted]) -> Predictions:
    ways = _ways(context, regions)
    reached = [lifted for lifted in regions if ways[lifted.region.name]]
    if sum(len(own) for own in ways.values()) < 2:
        return Predictions()
    traces = {x.region.name: [_Trace(context, way) for way in ways[x.region.name]] for x in reached}
    sizes = {}
    for lifted in reached:
        found = [trace.sizes(lifted) for trace in traces[lifted.region.name]]
        sizes[lifted.region.name] = tuple(way for n, way in enumerate(found) if way not in found[:n])
    if sum(map(len, sizes.values())) < 2:
        return Predictions()
    may_follow = context.graph.may_follow
    followers = {
        x.region.name: tuple(y.region.name for y in reached if may_follow(x.statements, y.statements))
        for x in reached
    }
    settings = {symbol for own in traces.values() for trace in own for symbol in trace.settings}
    return Predictions(followers, sizes, tuple(_definitions(context, regions, settings)))


def _ways(context: Context, regions: Sequence[Lifted]) -> dict[str, list[_Way]]:
    """A region that only another one leads to does not run by itself."""
    firsts = {lifted.statements[0]: lifted.region.name for lifted in regions}
    inside = {statement for lifted in regions for statement in lifted.statements}
    leading = context.graph.runners(firsts)
    found: dict[str, list[_Way]] = defaultdict(list)
    entered: Counter[Scope] = Counter()

    def enter(unit: Scope, actuals: Mapping[Symbol, Expr], way: _Way) -> None:
        entered[unit] += 1
        if unit not in way.units and entered[unit] <= MOST_WAYS:
            visit(unit.body, _Way({**way.actuals, **actuals}, (*way.units, unit)))

    def visit(block: tree.Block, way: _Way) -> None:
        for statement in filter(leading.__contains__, block):
            if statement in firsts:
                found[firsts[statement]].append(way)
            if statement in inside:
                continue
            for call in tree.invocations(statement):
                if unit := call.procedure:
                    pairs = ((unit.names.get(n), a) for n, a in zip(unit.dummies, call.args, strict=True))
                    enter(unit, {dummy: a for dummy, a in pairs if a and isinstance(dummy, Symbol)}, way)
            for inner in tree.blocks(statement):
                visit(inner, way)

    for unit in context.entry_points:
        enter(unit, {}, _Way())
    return found


def _definitions(
    context: Context, regions: Sequence[Lifted], settings: set[Symbol]
) -> Iterator[tuple[Statement, Designator]]:
    """Those after which the host can note the value. A region's statements have code around them already."""
    inside = {source for lifted in regions for source in lifted.carried_out}
    taken = {s for x in regions for p in x.pauses for s in tree.walk(p.host.statements)}
    for statement in context.graph.positions:
        targets: Sequence[Expr | None] = ()
        match statement:
            case tree.Assignment():
                targets = [statement.target]
            case tree.HostOnly(verb="read"):
                targets = statement.writes
            case tree.Call(invocation=call) if call.procedure is None:
                targets = call.args
        own = [t for t in targets if isinstance(t, Designator) and t.last in settings]
        own = [target for target in own if _is_plain(target, statement.scope)]
        if not own or statement in taken or "statement" in statement.scope.unit.attributes:
            continue
        around = context.graph.enclosing(statement)
        is_repeated = any(isinstance(s, tree.Do | tree.Concurrent | tree.Where) for s in around)
        is_taken = source_of(statement.line) in inside
        if not (is_repeated or is_taken or why_not_spliced([statement])) and can_be_copied(statement):
            yield from ((statement, target) for target in own)


def _is_plain(variable: Designator, scope: Scope) -> bool:
    """Whether reading it again is sure to do no harm. A member of a namelist may have no name here."""
    if scope.lookup(variable.root.name) is not variable.root:
        return False
    is_bare = not any(
        p.subscripts or p.symbol.has("optional", "pointer", "allocatable") for p in variable.parts
    )
    return is_bare and not variable.rank and variable.type in (tree.INTEGER, tree.LOGICAL)


class _Unknown(Exception):
    pass


class _Trace:
    """Follows values back along one way to a region."""

    def __init__(self, context: Context, way: _Way) -> None:
        self.definitions = context.estimates.definitions
        self.actuals = way.actuals
        self.settings: set[Symbol] = set()
        self.open: list[Symbol] = []  # whose definitions are being followed
        self.steps = 0

    def sizes(self, lifted: Lifted) -> dict[str, Prediction]:
        found: dict[str, Prediction] = {}
        for size in lifted.region.sizes:
            self.steps, self.open = 0, []
            try:
                traced = size.value if size.known else self.value(lifted.values[size.name])
            except _Unknown:
                traced = lifted.region.spelled(size.name)  # another region may spell one alike
            found[size.name] = (
                ("default", traced, size.value) if size.is_switch and not size.known else traced
            )
        return found

    def value(self, expr: Expr | None) -> Prediction:
        self.steps += 1
        if (
            expr is None
            or expr.rank
            or expr.type.base not in ("integer", "logical")
            or self.steps > MOST_STEPS
        ):
            raise _Unknown
        match expr:
            case Literal():
                return int(expr.value)
            case Operation("copy" | "convert", (inner,)):
                return self.value(inner)
            case Operation():
                return (expr.name, *map(self.value, expr.args))
            case Designator() if not expr.parts[-1].subscripts:
                return self._variable(self.definitions.key(expr))
            case Load(storage=storage, subscripts=()) if storage.path and not storage.is_slice:
                return self._variable(storage.path[-1])
            case Bound(storage=storage) if storage.path:
                return _dimension(self._shape(storage.path[-1]), expr.dim)[expr.upper]
            case Intrinsic("size" | "lbound" | "ubound" as name, (array, dim, _)) if array:
                if dim is None and array.rank > 1:
                    raise _Unknown
                low, high = _dimension(self._shape_of(array), (constant(dim) or 1) - 1)
                return _count(low, high) if name == "size" else (low, high)[name == "ubound"]
        raise _Unknown

    def _sources(self, symbol: Symbol, known: Sequence[Any]) -> list[Any]:
        """A value that a procedure only hands back to where it came from is none."""
        if symbol in self.actuals and symbol not in self.open and not symbol.has("intent(out)"):
            return [self.actuals[symbol]]
        is_back = (isinstance(s, Designator) and self.definitions.key(s) in self.open for s in known)
        return list(dict.fromkeys(s for s, back in zip(known, is_back, strict=True) if not back))

    def _variable(self, symbol: Symbol) -> Prediction:
        if symbol in self.open:
            raise _Unknown
        sources = self._sources(symbol, self.definitions.values.get(symbol) or [symbol.value])
        depth = len(self.open)
        self.open.append(symbol)
        try:
            first, *others = dict.fromkeys(map(self.value, sources or [None]))
            if not others:
                return first
        except _Unknown:
            pass
        finally:
            del self.open[depth:]
        self.settings.add(symbol)
        return symbol.name

    def _shape(self, symbol: Symbol) -> Shape:
        if symbol in self.open:
            raise _Unknown
        if all(extent.high for extent in symbol.shape):
            return [(self.value(e.low) if e.low else 1, self.value(e.high)) for e in symbol.shape]
        source = next(iter(self._sources(symbol, self.definitions.shapes.get(symbol, []))), None)
        if source is None:
            raise _Unknown
        self.open.append(symbol)
        try:
            is_listed = isinstance(source, tuple)
            shape = (
                [(self.value(a), self.value(b)) for a, b in source] if is_listed else self._shape_of(source)
            )
        finally:
            self.open.pop()
        if symbol.has("allocatable", "pointer"):
            return shape
        lows = (self.value(extent.low) if extent.low else 1 for extent in symbol.shape)
        return [
            (low, ("add", _count(*ends), ("sub", low, 1))) for low, ends in zip(lows, shape, strict=False)
        ]

    def _shape_of(self, array: Expr) -> Shape:
        if not isinstance(array, Designator):
            inner = next((e for e in tree.operands(array) if e.rank == array.rank), None)
            if inner is None:
                raise _Unknown
            return [(1, _count(*ends)) for ends in self._shape_of(inner)]
        shape, subscripts = self._shape(self.definitions.key(array)), array.parts[-1].subscripts
        if not subscripts:
            return shape
        section: Shape = []
        for (low, high), item in zip(shape, subscripts, strict=False):
            if isinstance(item, tree.Triplet):
                first, last = (
                    self.value(item.low) if item.low else low,
                    self.value(item.high) if item.high else high,
                )
                step = self.value(item.step) if item.step else 1
                section.append(
                    (1, ("add", ("div", ("sub", last, first), step), 1) if step != 1 else _count(first, last))
                )
        return section


def _dimension(shape: Shape, number: int) -> tuple[Prediction, Prediction]:
    if not 0 <= number < len(shape):
        raise _Unknown
    return shape[number]


def _count(low: Prediction, high: Prediction) -> Prediction:
    return high if low == 1 else ("add", ("sub", high, low), 1)
