"""Finds the storage behind each name, through dummies, components and subscripts."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from f2wse.analysis.effects import Effects, Path, Paths, dynamic_parts
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.commons import lies_alike
from f2wse.fortran.operations import apply, constant, convert, integer
from f2wse.fortran.tree import INTEGER, Expr, Scope, Symbol
from f2wse.frontend.build.first_assignments import Allocation
from f2wse.frontend.context import Context
from f2wse.ir.spelling import subscripted
from f2wse.loopir.affine import affine, count, plus
from f2wse.loopir.nodes import (
    Bounds,
    Declined,
    Frame,
    Origin,
    Overlay,
    Span,
    Storage,
    View,
    indices,
    is_invariant,
    show,
)
from f2wse.loopir.sequences import subscripts_at

ONE = integer(1)
LONGEST_LIST = 32

Ends = tuple[tuple[Expr, Expr | None], ...]  # bounds, of which the last may be an assumed size


def whole_view(storage: Storage) -> View:
    spans = tuple(Span(low, count(low, high, ONE), ONE) for low, high in storage.bounds)
    return View(storage, spans, tuple(low for low, _ in storage.bounds), whole=True)


def along(span: Span, distance: Expr) -> Expr:
    """The storage's subscript for the element that lies `distance` after the span's first."""
    return plus(span.first, apply("mul", convert(distance, INTEGER), span.step))


def last_of(span: Span) -> Expr:
    return along(span, plus(span.count, -1))


def ends_of(span: Span) -> tuple[Expr, Expr]:
    """The lower one first, also for a span that runs backwards."""
    ends, step = (span.first, last_of(span)), constant(span.step)
    if step is None:
        return apply("min", *ends), apply("max", *ends)
    return ends if step > 0 else (ends[1], ends[0])


def is_picked(storage: Storage) -> bool:
    """Whether it lies in a record or a plane whose subscript only the host knows."""
    is_own = any(item and constant(item) is None for item in storage.selection)
    return is_own or bool(storage.parent and is_picked(storage.parent))


def is_spread(records: Storage) -> bool:
    """An array of records that hold only scalars is as many arrays as there are components."""
    components = records.type.derived.components.values() if records.type.derived else ()
    return bool(records.rank) and not any(c.shape or c.has("pointer", "allocatable") for c in components)


def overlay_of(base: Storage, offset: Expr, ends: Ends, name: str = "") -> Storage:
    if not name and offset != integer(0):
        first = subscripts_at(base.bounds, offset) if is_invariant(offset) else ()
        name = f"{base.name}({', '.join(map(show, first))}:)" if first else ""
    invariant = base.invariant and is_invariant(offset)
    storage = Storage(
        name or base.name, base.type, ends, base.role, base.path, base.owner, invariant, base.loops
    )
    return replace(storage, overlay=Overlay(base, offset))


class Storages:
    """The storages of one attempt at a region."""

    def __init__(self, context: Context, varying: Paths, effects: Effects, site: Frame) -> None:
        self.context = context
        self.varying = varying  # integers that a procedure without source is taken to change
        self.effects = effects  # of the whole region
        self.site = site
        # What each name of an inlined call stands for. None is an absent or unallocated variable.
        self.bindings: dict[Frame, dict[Symbol, View | Declined | None]] = defaultdict(dict)
        # The scopes of each call whose variables begin and end inside the region.
        self.scopes: dict[Frame, set[Scope]] = defaultdict(set)
        self._roots: dict[Symbol, Storage] = {}
        self._components: dict[object, Storage] = {}
        self.may_overlay = False  # only if a later stage keeps overlays apart
        self._overlays: dict[object, Storage] = {}
        self.assignments: dict[
            Origin, tuple[Storage, Bounds]
        ] = {}  # that may allocate an array of the host's
        self.aliased: set[Path] = set()  # whose arrays may be one, as `g(n)%u` and `g(3)%u`
        self.shapes: dict[Storage, set[object]] = {}  # the leading extents that levels give each array
        self.narrowed: set[Storage] = set()  # records of which a dummy may see only the parent's part
        self.asked: set[Storage] = set()  # whether they are allocated
        self.allocations: dict[Storage, Allocation] = {}  # those that are sure to, if it is not allocated
        self.selected: dict[Storage, Symbol] = {}  # records, and their names in a SELECT TYPE around the site

    def is_invariant(self, path: Path) -> bool:
        """An unknown procedure rarely changes a size or a setting. `lent_sizes` sees that this is checked."""
        if self.effects.may_write(path) or path in self.varying:
            return False
        return _is_setting(path) or not self.effects.may_lend(path)

    def select(self, view: View, name: Symbol) -> View:
        """Notes that only this name shows the record's type. The innermost name shows most."""
        if not view.whole or view.storage.rank:
            raise Declined(Code.TYPE, f"{name.name} is one of an array of polymorphic records")
        if self.selected.setdefault(view.storage, name).scope in name.scope.outwards():
            self.selected[view.storage] = name
        return view

    def dynamic_type(self, record: Storage) -> tree.DerivedType | None:
        """If the source fixes it."""
        symbol = self.selected.get(record) or (record.path[-1] if record.path else None)
        return symbol.type.derived if symbol and not symbol.has("class") else None

    def can_overlay(self, storage: Storage) -> bool:
        """Whether its elements are numbers that follow each other in memory, as far as the source tells."""
        in_records = storage.parent and storage.parent.rank and not storage.selection
        is_plain = storage.type.base in ("integer", "real", "logical") and not (in_records or storage.tag)
        is_constant = any(symbol.has("parameter") for symbol in storage.path)
        return self.may_overlay and bool(storage.rank) and is_plain and not is_constant

    def overlay(self, base: Storage, offset: Expr, ends: Ends, name: str = "") -> Storage:
        key = (base, offset, ends)
        if key not in self._overlays:
            self._overlays[key] = overlay_of(base, offset, ends, name)
        return self._overlays[key]

    def variable(self, symbol: Symbol, evaluate: Callable[[Expr], Expr]) -> View:
        """In COMMON, it may be part of what another unit declares, or have other bounds there."""
        storage = self.root(symbol, evaluate)
        if not symbol.common or lies_alike(symbol, storage.path[0]):
            return whole_view(storage)
        assert storage.path[0].common
        offset = integer((symbol.common[1] - storage.path[0].common[1]) // symbol.type.kind)
        if not symbol.shape:
            return View(storage, tuple(subscripts_at(storage.bounds, offset)), ())
        if not self.can_overlay(storage):
            raise Declined(Code.ALIAS, f"COMMON /{symbol.common[0]}/ is laid out differently elsewhere")
        ends = tuple(
            (convert(e.low or ONE, INTEGER), e.high and convert(e.high, INTEGER)) for e in symbol.shape
        )
        return whole_view(self.overlay(storage, offset, ends, symbol.name))

    def root(self, symbol: Symbol, evaluate: Callable[[Expr], Expr]) -> Storage:
        """Of a variable that outlives the region. `evaluate` gives a declared bound in loop IR."""
        check_symbol(symbol)
        symbol = self.context.program.common.get(symbol, symbol)
        if symbol not in self._roots:
            storage = Storage(symbol.name, symbol.type, role="host", path=(symbol,))
            if symbol.has("parameter"):
                if not isinstance(symbol.value, tree.Constructor):
                    if (
                        symbol.shape
                        and symbol.scope.kind != "module"
                        and symbol.scope.unit is not self.site.unit
                    ):
                        raise Declined(Code.UNSUPPORTED, f"the value of {symbol.name} is not known")
                else:
                    storage = replace(storage, role="constant", elements=symbol.value)
            self._roots[symbol] = self._completed(storage, symbol, evaluate)
        return self._roots[symbol]

    def _completed(self, storage: Storage, symbol: Symbol, evaluate: Callable[[Expr], Expr]) -> Storage:
        ends: list[tuple[Expr | None, Expr | None]] = []
        for dim, extent in enumerate(symbol.shape):
            if symbol.has("allocatable", "pointer"):
                estimate = self.context.estimates.bounds(symbol)[dim][0]
                # The host checks this lower bound.
                ends.append((convert(estimate.value, INTEGER) if estimate.known else None, None))
                continue
            low = self._declared(extent.low or ONE, symbol, evaluate)
            high = extent.high and self._declared(extent.high, symbol, evaluate)
            ends.append(
                (low, plus(low, storage.elements.shape[dim] - 1) if low and storage.elements else high)
            )
        moves = symbol.has("pointer") and bool(symbol.shape) and storage.path in self.effects.reshapes
        return replace(storage, ends=tuple(ends), invariant=self.is_invariant(storage.path), moves=moves)

    def _declared(self, bound: Expr, symbol: Symbol, evaluate: Callable[[Expr], Expr]) -> Expr | None:
        """The bound as declared, if nothing has changed it since the procedure was entered."""
        if isinstance(bound, tree.Literal):
            return convert(bound, INTEGER)
        table = self.context.effects
        since, reads = table.of_block(symbol.scope.unit.body), table.of_values([bound]).reads
        changed = any(
            since.may_write(path) or (since.may_lend(path) and not path[0].has("intent(in)"))
            for path in reads
        )
        simple = all(
            isinstance(e, tree.Literal | tree.Operation | tree.Designator) for e in tree.subexpressions(bound)
        )
        if changed or not simple or symbol.scope is not self.site.unit:
            return None
        try:
            value = evaluate(bound)
        except Declined:
            return None
        return affine(value).expr if is_invariant(value) else None

    def component(
        self, view: View, symbol: Symbol, evaluate: Callable[[Expr], Expr], is_level: bool = False
    ) -> View:
        """With `is_level`, the record may be one that only the host can pick, such as `grid(levels)`."""
        check_symbol(symbol)
        parent = view.storage
        spread = is_spread(parent)
        selection: tuple[Expr | None, ...] = ()
        if parent.rank and not spread:
            selection = tuple(item for item in view.items if not isinstance(item, Span))
            is_fixed = (
                is_level and parent.role == "host" and all(is_invariant(item) for item in selection if item)
            )
            if view.spans or not (is_fixed or all(constant(item) is not None for item in selection)):
                problem = Declined(
                    Code.SUBSCRIPT, f"the subscripts of {parent.name}, an array of records, are not constants"
                )
                problem.loops = tuple(indices(*(item for item in selection if item)))
                problem.over_tiles = parent.rank == 1 and any(dynamic_parts(parent.path))
                raise problem
        key = (parent, symbol, selection)
        if key not in self._components:
            picks = [":"] * parent.rank if spread else [show(item) for item in selection if item]
            record = subscripted(parent.name, picks)
            name = f"{record}%{symbol.name}"
            child = Storage(name, symbol.type, (), parent.role, (*parent.path, symbol), parent.owner)
            child = replace(child, parent=parent, selection=selection, loops=parent.loops)
            if parent.role != "host" and (symbol.value or symbol.has("allocatable", "pointer")):
                raise Declined(
                    Code.UNSUPPORTED,
                    f"{parent.name} is a local record with initialised or dynamic components",
                )
            child = self._completed(child, symbol, evaluate)
            self._components[key] = replace(
                child,
                invariant=child.invariant and parent.role == "host",
                ends=parent.bounds if spread else child.ends,
            )
        child = self._components[key]
        if is_picked(child) and not child.type.derived:
            if child.moves or not (child.rank or child.invariant):
                reason = f"{child.name} changes, and may be the same as in a record that is picked otherwise"
                raise Declined(Code.ALIAS, reason)
            self.aliased.add(child.path)
        return replace(view, storage=child, whole=False) if spread else whole_view(child)

    def translate(self, effects: Effects, frame: Frame) -> Effects:
        """The effects of a statement of this frame, on what its dummies stand for."""
        frames = reversed(list(frame.chain()))  # the latest call of a recursive procedure counts
        bindings = {symbol: view for outer in frames for symbol, view in self.bindings[outer].items()}

        def moved(paths: Paths, entire: bool = False) -> Paths:
            result = set()
            for path in paths:
                view = bindings.get(path[0])
                if isinstance(view, Declined) and view.stands_for:
                    result |= set() if entire else {view.stands_for + path[1:]}
                elif not isinstance(view, View):
                    result.add(path)
                elif not entire or not (view.storage.rank or view.storage.selection):
                    result.add((view.storage.path or path[:1]) + path[1:])
            return frozenset(result)

        return replace(
            effects,
            reads=moved(effects.reads),
            writes=moved(effects.writes),
            kills=moved(effects.kills, entire=True),
            reshapes=moved(effects.reshapes),
            lent=moved(effects.lent),
        )


def _is_setting(path: Path) -> bool:
    """An integer, a logical, a string of fixed length, or a short list of integers such as neighbours."""
    symbol = path[-1]
    if symbol.type.base == "character":
        return not symbol.has("allocatable", "pointer") and not any(part.shape for part in path)
    lengths = [constant(extent.high) for extent in symbol.shape]
    is_short = not lengths or (len(lengths) == 1 and 0 < (lengths[0] or 0) <= LONGEST_LIST)
    return is_short and symbol.type.base in ("integer", "logical") and symbol.type.kind <= 8


def check_symbol(symbol: Symbol) -> None:
    if symbol.obstacle:
        code = Code.ALIAS if symbol.is_overlaid else Code.UNSUPPORTED
        raise Declined(code, f"{symbol.name} cannot move to the device, because {symbol.obstacle}")
    if symbol.type.base == "unknown":
        raise Declined(Code.TYPE, f"the type or kind of {symbol.name} is not known")
    if symbol.has("pointer") and not symbol.shape and not symbol.type.derived:
        raise Declined(Code.ALIAS, f"{symbol.name} is a pointer to a scalar")
