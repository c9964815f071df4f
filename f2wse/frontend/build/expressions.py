"""Scalarisation of expressions. An array's value is a function from positions to elements.

v(2:n) = u(:n - 1)       ->      do i = 2, n
                                   v(i) = u(i - 1)
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from f2wse.analysis.effects import Path
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.expressions import constant_element
from f2wse.fortran.operations import apply, constant, convert, integer, make
from f2wse.fortran.tree import INTEGER, Designator, Expr, Triplet
from f2wse.frontend.build.builder import BeyondLevels, Builder, tidy
from f2wse.frontend.build.selectors import variable_of
from f2wse.frontend.build.storage import LONGEST_LIST, ONE, along, check_symbol, ends_of, is_spread, last_of
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count, minus, plus
from f2wse.loopir.nodes import Address, Declined, Index, Load, Span, Storage, View, load, loads
from f2wse.loopir.sequences import base_of


@dataclass(frozen=True, slots=True)
class Position:
    """`distance / stride` elements after the first. Kept apart so that equal strides cancel."""

    distance: Expr
    stride: Expr = ONE

    @property
    def number(self) -> Expr:
        return apply("div", self.distance, self.stride)

    def within(self, span: Span) -> Expr:
        if span.step == self.stride:
            return plus(span.first, self.distance)
        own, other = constant(self.stride), constant(span.step)
        if own and other and other % own == 0:
            return plus(span.first, apply("mul", self.distance, integer(other // own)))
        return along(span, self.number)


Positions = tuple[Position, ...]


@dataclass(frozen=True, slots=True)
class Value:
    """A scalar has no spans. An array's give its shape, and the coordinates that suit it best."""

    type: tree.Type
    spans: tuple[Span, ...]
    element: Callable[[Positions], Expr]  # may emit statements that compute it

    def at(self, positions: Positions) -> Expr:
        return self.element(positions if self.spans else ())


def scalar_value(expr: Expr) -> Value:
    return Value(expr.type, (), lambda _: expr)


class Evaluator(Builder, ABC):
    @abstractmethod
    def function(self, call: tree.Invocation) -> Value: ...

    @abstractmethod
    def intrinsic(self, call: tree.Intrinsic) -> Value: ...

    def scalar(self, expr: Expr) -> Expr:
        value = self.value(expr)
        if value.spans:
            raise Declined(Code.SUBSCRIPT, "a subscript is itself an array")
        return value.at(())

    def integer(self, expr: Expr) -> Expr:
        return tidy(self.scalar(expr))

    def value(self, expr: Expr) -> Value:
        match expr:
            case tree.Literal():
                return scalar_value(expr)
            case Designator() if any(
                not isinstance(s, Triplet) and s.rank for s in expr.parts[-1].subscripts or ()
            ):
                return self._gathered(expr)
            case Designator():
                return self.value_of(self.view(expr))
            case tree.Operation("copy", (inner,)):
                return self.value(inner)
            case tree.Operation(name, args, type):
                return elementwise(
                    lambda *items: make(name, items, type), type, [self.value(arg) for arg in args]
                )
            case tree.Constructor():
                return self._constructed(expr)
            case tree.Intrinsic():
                return self.intrinsic(expr)
            case tree.Invocation():
                return self.function(expr)
        assert isinstance(expr, tree.Opaque)
        for part in expr.parts:  # a variable of unknown type makes a better message
            if isinstance(part, Designator | tree.Opaque) or (
                isinstance(part, tree.Invocation) and not part.procedure
            ):
                self.value(part)
        raise Declined(Code.UNSUPPORTED, f"the device cannot evaluate {expr.what}")

    def _gathered(self, designator: Designator) -> Value:
        """The value of an array with one vector subscript, such as `x(col(first:last), v)`."""
        *outer, last = designator.parts
        subscripts = list(last.subscripts or ())
        vectors = [(d, s) for d, s in enumerate(subscripts) if not isinstance(s, Triplet) and s.rank]
        if len(vectors) > 1:
            raise Declined(Code.SUBSCRIPT, f"{last.symbol.name} has more than one vector subscript")
        ((dim, vector),) = vectors
        whole = self.view(replace(designator, parts=(*outer, replace(last, subscripts=None))))
        subscripts[dim] = Triplet(None, None, None)
        view, choices = self.section(whole, subscripts, last.symbol.name), self.value(vector)
        place = sum(isinstance(subscript, Triplet) for subscript in subscripts[:dim])
        item = [number for number, item in enumerate(view.items) if isinstance(item, Span)][place]

        def element(at: Positions) -> Expr:
            chosen = along(view.spans[place], minus(choices.at(at[place : place + 1]), whole.lows[dim]))
            line = replace(view, items=(*view.items[:item], chosen, *view.items[item + 1 :]))
            return self.element(line, at[:place] + at[place + 1 :])

        return Value(
            view.storage.type, (*view.spans[:place], *choices.spans, *view.spans[place + 1 :]), element
        )

    def _constructed(self, array: tree.Constructor) -> Value:
        items = [self.scalar(item) for item in array.items]

        def element(positions: Positions) -> Expr:
            number: Expr = integer(0)
            for position, extent in reversed(list(zip(positions, array.shape, strict=True))):
                number = plus(apply("mul", number, integer(extent)), position.number)
            return chosen(number, items)

        return Value(array.type, tuple(Span(ONE, integer(extent), ONE) for extent in array.shape), element)

    def value_of(self, view: View) -> Value:
        storage = view.storage
        if storage.type.base not in ("integer", "real", "logical", "character"):
            what = "a whole record" if storage.type.derived else storage.type.base
            raise Declined(Code.TYPE, f"{storage.name} is {what}, which the device cannot hold")

        def element(positions: Positions) -> Expr:
            access = self.element(view, positions)
            if storage.elements:
                known = constant_element(storage.path[-1], [constant(item) for item in access.subscripts])
                return known or access
            if not access.subscripts:
                return self.read(storage)
            return self.read_element(access) or self._listed(access)

        return Value(storage.type, view.spans, element) if view.spans else scalar_value(element(()))

    def _listed(self, access: Load) -> Expr:
        """An integer that the source lists is compiled in, under a guard."""
        storage = access.storage
        is_list = storage.rank == 1 and storage.type == INTEGER and not storage.overlay
        if storage.invariant and storage.role == "host" and is_list:
            position = constant(minus(access.subscripts[0], storage.bounds[0][0]))
            listed = (
                None
                if position is None
                else self.context.estimates.definitions.entry(storage.path[-1], position)
            )
            if listed is not None:
                reason = f"{storage.name} does not hold the values that the source lists"
                self.assumptions.require(apply("eq", access, integer(listed)), reason, self.origin)
                return integer(listed)
        return access

    def element(self, view: View, positions: Positions) -> Load:
        remaining = iter(positions)
        subscripts = [next(remaining).within(item) if isinstance(item, Span) else item for item in view.items]
        return load(view.storage, *subscripts)

    # Designators

    def view(self, designator: Designator) -> View:
        view = self.named(designator.root)
        for position, part in enumerate(designator.parts):
            if position:
                view = self.component(view, part.symbol)
            if part.symbol.has("pointer", "allocatable"):
                view = self.target(view)
            if part.subscripts is not None:
                view = self.section(view, part.subscripts, part.symbol.name)
        return view

    def component(self, record: View, symbol: tree.Symbol) -> View:
        if not self.has_levels or record.spans or not record.items or is_spread(record.storage):
            return self.storages.component(record, symbol, self.scalar)
        picks = [item for item in record.items if not isinstance(item, Span)]
        self.unroll_levels(picks)
        record = replace(record, items=tuple(map(self.foreseen, picks)))
        return self.storages.component(record, symbol, self.scalar, is_level=True)

    def _stay_inside(self, subscript: Expr, low: Expr, span: Span) -> None:
        """A list of levels bounds their number."""
        position = constant(minus(subscript, low))
        if position is None or not self.arms or (length := self.assumptions.known(span.count)) is None:
            return
        if position < 0 or position >= length > 1:  # `a(1)` is the old `a(*)`
            raise BeyondLevels("it has more levels than its arrays have room for")

    def named(self, symbol: tree.Symbol) -> View:
        for frame in self.frame.chain():
            if symbol in self.storages.bindings[frame]:
                found = self.storages.bindings[frame][symbol]
                if isinstance(found, Declined):
                    raise Declined(found.code, found.reason)
                if found is None:
                    raise Declined(
                        Code.UNSUPPORTED, f"{symbol.name} is used where it is absent or not allocated"
                    )
                return found
            if (
                symbol.scope in self.storages.scopes[frame]
                and not symbol.is_static
                and not symbol.has("parameter")
            ):
                raise Declined(Code.UNSUPPORTED, f"{symbol.name} is used before it is defined")
        *_, outermost = self.origin.chain()
        if symbol.has("associate") and (selector := variable_of(self.context, symbol, outermost.statement)):
            check_symbol(symbol)
            view = self.view(selector)
            is_guarded = symbol.type != selector.type or symbol.has("class") != selector.last.has("class")
            return self.storages.select(view, symbol) if is_guarded else view
        return self.storages.variable(symbol, self.scalar)

    def target(self, view: View) -> View:
        """What a pointer that the region moves is pointing to. Its tag becomes the first subscript."""
        storage = view.storage
        if not storage.tag or not view.whole:
            return view
        now = self.read(storage.tag)
        if isinstance(now, Address):
            if now.view is None:
                raise Declined(Code.ALIAS, f"{storage.name} is used while it is null")
            return now.view
        return View(storage, (self.capture(now, storage.tag.name), *view.items), view.lows)

    def section(self, view: View, subscripts: Sequence[Expr | Triplet], name: str) -> View:
        if len(subscripts) != len(view.spans):
            raise Declined(Code.UNSUPPORTED, f"the device cannot take a substring of {name}")
        items: list[Expr | Span] = []
        pairs = iter(zip(subscripts, view.lows, strict=True))
        for item in view.items:
            if not isinstance(item, Span):
                items.append(item)
                continue
            subscript, low = next(pairs)
            if not isinstance(subscript, Triplet):
                position = self.integer(subscript)
                if self.is_in_levels and (view.storage.rank == 1 or item is view.items[-1]):
                    self._stay_inside(position, low, item)
                items.append(along(item, minus(position, low)))
                continue
            first = self.integer(subscript.low) if subscript.low else low
            last = self.integer(subscript.high) if subscript.high else plus(plus(low, item.count), -1)
            step = self.integer(subscript.step) if subscript.step else ONE
            self.unroll_for_extent(last)
            stride = tidy(apply("mul", step, item.step))
            items.append(Span(along(item, minus(first, low)), count(first, last, step), stride))
        return View(view.storage, tuple(items), (ONE,) * sum(isinstance(item, Span) for item in items))

    def held(self, view: View, name: str) -> View:
        """The same elements, even after the variables in its subscripts change."""

        def hold(item: Expr | Span) -> Expr | Span:
            if isinstance(item, Span):
                return Span(
                    *(self.capture(part, f"{name}_at") for part in (item.first, item.count, item.step))
                )
            return self.capture(item, f"{name}_at")

        return replace(view, items=tuple(map(hold, view.items)))

    # Loops over arrays

    def over(
        self, spans: Sequence[Span], body: Callable[[Positions, tuple[Index, ...]], None], use: str
    ) -> None:
        """Emits `body` inside a loop for each span, the last outermost. It gets the loops that remain."""
        loops = [self.index("ijk"[dim] if dim < 3 else f"i{dim + 1}", use, dim) for dim in range(len(spans))]
        copies = [self.trips(loop, span.count) for loop, span in zip(loops, spans, strict=True)]
        kept = [dim for dim, number in enumerate(copies) if number is None]
        for numbers in product(*(range(1 if number is None else number) for number in copies)):
            fresh = {dim: self.index(loops[dim].name, use, dim) for dim in kept}
            positions = tuple(
                Position(minus(fresh[dim], span.first), span.step)
                if dim in fresh
                else Position(integer(numbers[dim]))
                for dim, span in enumerate(spans)
            )
            remaining = tuple(reversed(fresh.values()))
            before = dict(self.known)
            with self.collecting(*remaining) as block:
                body(positions, remaining)
            if remaining:
                self.known = {s: value for s, value in before.items() if self.known.get(s) == value}
            for dim, index in fresh.items():
                span = spans[dim]
                block = [
                    loopir.Loop(self.origin, index, None, span.first, last_of(span), span.step, tuple(block))
                ]
            self.out += block

    def assign(
        self, target: View, value: Value, mask: Value | None = None, outer: tuple[Index, ...] = ()
    ) -> None:
        """`outer` are the loops of a FORALL around the assignment."""
        type = target.storage.type
        if type.base not in ("integer", "real", "logical") or (type.is_number != value.type.is_number):
            what = "a whole record" if type.derived else f"of type {type.base}"
            raise Declined(Code.TYPE, f"{target.storage.name} is {what}, which the device cannot assign")
        if value.spans and len(value.spans) != len(target.spans):
            raise Declined(Code.SHAPE, "the two sides of this assignment differ in rank")
        unrolled = any((self.origin.key, "store", dim) in self.unrolled for dim in range(len(target.spans)))
        if unrolled and self._may_read(value, target):
            # The copies run one after the other, so a later one would see what an earlier one stored.
            value = self.value_of(
                self.materialise(replace(value, spans=target.spans, element=value.at), "new", mask)
            )
        self._fill(target, value, mask, outer)
        if len(target.spans) == 1 and not value.spans and not mask:
            length, filling = constant(target.spans[0].count) or 0, convert(value.at(()), type)
            for number in range(length if length <= LONGEST_LIST else 0):
                self.learn_element(self.element(target, (Position(integer(number)),)), filling)

    def _fill(self, target: View, value: Value, mask: Value | None, outer: tuple[Index, ...]) -> None:
        def body(positions: Positions, loops: tuple[Index, ...]) -> None:
            def store() -> None:
                element = convert(value.at(positions), target.storage.type)
                self.store(self.element(target, positions), element, outer + loops)

            self.branch(mask.at(positions) if mask else tree.Literal(True, tree.LOGICAL), store)

        self.over(target.spans, body, "store")

    def _may_read(self, value: Value, target: View) -> bool:
        """Whether an element's value may use another element of the target."""
        positions = tuple(Position(self.index("trial")) for _ in target.spans)
        before = dict(self.known)
        with self.collecting() as block:
            accesses = loads(value.at(positions))
        self.known = before
        accesses += [access for statement in loopir.walk(block) for access in loopir.reads(statement)]
        own = self.element(target, positions)
        return any(
            a != own
            and (
                base_of(a.storage) is base_of(own.storage)
                or a.storage.tag
                or own.storage.tag
                or a.storage.path == own.storage.path in self.storages.aliased
            )
            for a in accesses
        )

    def materialise(
        self,
        value: Value,
        name: str,
        mask: Value | None = None,
        path: Path = (),
        owner: loopir.Frame | None = None,
    ) -> View:
        """A temporary that holds the value. With a `path` and an `owner`, it is that dummy's copy."""
        spans = tuple(Span(*(self.capture(e, name) for e in (s.first, s.count, s.step))) for s in value.spans)
        bounds = tuple(map(ends_of, spans))
        storage = Storage(name, value.type, bounds, path=path, owner=owner, loops=self.loops)
        view = View(storage, spans, (ONE,) * len(spans))
        self._fill(view, value, mask, ())
        return view

    def local(self, symbol: tree.Symbol, bounds: tuple[tuple[Expr, Expr], ...]) -> Storage:
        check_symbol(symbol)
        return Storage(symbol.name, symbol.type, bounds, "local", (symbol,), self.frame, loops=self.loops)


def elementwise(combine: Callable[..., Expr], type: tree.Type, args: Sequence[Value]) -> Value:
    spans = next((arg.spans for arg in args if arg.spans), ())
    if any(arg.spans and len(arg.spans) != len(spans) for arg in args):
        raise Declined(Code.SHAPE, "arrays of different rank are combined")
    if not spans:
        return scalar_value(combine(*(arg.at(()) for arg in args)))
    return Value(type, spans, lambda positions: combine(*(arg.at(positions) for arg in args)))


def chosen(number: Expr, items: Sequence[Expr]) -> Expr:
    """`items[number]`."""
    result = items[-1]
    for position in reversed(range(len(items) - 1)):
        result = apply(
            "select", apply("eq", convert(number, INTEGER), integer(position)), items[position], result
        )
    return result
