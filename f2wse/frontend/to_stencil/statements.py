"""Loop IR, its nests vectorised, to the stencil IR."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from types import MappingProxyType

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import apply, both, conjuncts, constant, integer, negation
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.classify.arrays import Shapes
from f2wse.frontend.to_stencil import operators
from f2wse.frontend.to_stencil.axes import Axes
from f2wse.frontend.to_stencil.callout_plans import CallOutPlanner
from f2wse.frontend.to_stencil.interface import Interface
from f2wse.frontend.to_stencil.lifted_region import CallOutPlan
from f2wse.frontend.to_stencil.matrices import MatrixLowering
from f2wse.frontend.to_stencil.operators import ir_type
from f2wse.frontend.to_stencil.points import Run
from f2wse.frontend.to_stencil.switches import Switches
from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.matrices import Unsolved, leaf_of
from f2wse.loopir.nodes import Declined, Index, Load, Storage, Vector, is_invariant
from f2wse.loopir.scaled import scaled

EDGE = 4  # cells from an array's end, within which a plane is part of the grid's shape
_FOLDS: dict[str | None, ir.Reduction] = {"add": "add", "max": "max", "min": "min"}


class Lowering:
    def __init__(
        self, interface: Interface, shapes: Shapes, axes: Axes, pauses: CallOutPlanner, switches: Switches
    ) -> None:
        self.switches = switches
        self.interface = interface
        self.series = shapes.series
        self.axes = axes
        self.pauses = pauses
        self.out: list[ir.Statement] = []
        self.scratch: list[ir.Scalar] = []
        self.made_pauses: list[CallOutPlan] = []
        self.users: dict[Storage, loopir.Origin] = {}  # the first statement to use each scalar
        self.reach: dict[Storage, list[Affine]] = {}  # how far the last subscript surely goes
        self._loops: dict[Index, tuple[str, ir.Var | None, Storage | None]] = {}  # label, counter, variable
        self._views: dict[tuple[Storage, Expr], str] | None = None
        self._point: dict[Index, Run] | None = None  # the counters of the current vector statement
        self._matrices = MatrixLowering(self, self._new)

    @property
    def source(self) -> ir.Source:
        return self.interface.origin.source

    def block(self, block: loopir.Block, temporaries: Collection[Storage]) -> ir.Block:
        """Declares each of the temporaries in the innermost block that its values do not outlive."""
        uses = [set(loopir.used([statement]) if temporaries else ()) for statement in block]
        users = Counter(storage for own in uses for storage in own)
        pending = list(temporaries)
        with self._collecting() as result:
            for statement, own in zip(block, uses, strict=True):
                self.interface.origin = statement.origin
                mine, pending = [s for s in pending if s in own], [s for s in pending if s not in own]
                chosen = (
                    {s for access in _accesses([statement]) for s in access.storage.members} if mine else ()
                )
                inner = [s for s in mine if users[s] == 1 and _lives_inside(s, statement, chosen)]
                for storage in (storage for storage in mine if storage not in inner):
                    kind, name = ir_type(storage.type), self.interface.use(storage)
                    result.append(ir.Temp(name, kind, self.axes.of(storage), self.source))
                self._statement(statement, inner)
        return tuple(result)

    @contextmanager
    def _collecting(self) -> Iterator[list[ir.Statement]]:
        outer, self.out = self.out, []
        try:
            yield self.out
        finally:
            self.out = outer

    # Statements

    def _statement(self, statement: loopir.Statement, temporaries: Collection[Storage]) -> None:
        source = self.source
        match statement:
            case loopir.Nest(body=nest):
                self._binding(_accesses(nest), lambda: self.out.extend(self.block(nest, temporaries)), nest)
            case loopir.Store() | Vector() if leaf := leaf_of(statement):
                self.out.extend(self._matrices.statements(statement, leaf))
            case loopir.Store(target=target) if not self._is_field(target):
                place, value = self._steps_apart(target, statement.value)
                lowered = self._scalar(value), self._scalar(place)
                assert isinstance(lowered[1], ir.Var | ir.Element)
                self.out.append(ir.Assign(lowered[1], lowered[0], source))
            case loopir.Store() | Vector():
                self._binding(_accesses([statement]), partial(self._vector, _as_vector(statement)))
            case loopir.Branch():
                self._branch(statement, temporaries)
            case loopir.Loop(index=index, counter=variable):
                limit = self.size if index in self.axes.waves else self._scalar  # a PE's share is compiled in
                first, last, step = map(limit, self._steps_apart(*loopir.expressions(statement)))
                counter = (
                    ir.Var(self.interface.use(variable), ir.Type.INT) if variable else self._new(index.name)
                )
                self._loops[index] = (label := self.interface.fresh(f"loop_{index.name}")), counter, variable
                body = self.block(statement.body, temporaries)
                self.out.append(ir.Loop(label, counter.name, first, last, step, body, source))
                del self._loops[index]
            case loopir.Repeat():
                self._loops[statement.index] = (label := self.interface.fresh("repeat")), None, None
                condition = self._scalar(statement.condition)
                self.out.append(ir.While(label, condition, self.block(statement.body, temporaries), source))
            case loopir.Leave():
                self.out.append(ir.Exit(self._loops[statement.loop][0], source))
            case loopir.Swap(first=first_array, second=second_array):
                self.out.append(
                    ir.Swap(self.interface.use(first_array), self.interface.use(second_array), source)
                )
            case loopir.CallOut():
                pause = self.pauses.pause(
                    statement, self.interface, [entry[2] for entry in self._loops.values()]
                )
                self.made_pauses.append(pause)
                self.out.append(ir.CallOut(pause.number, pause.reads, pause.sent, source))

    def _branch(self, branch: loopir.Branch, temporaries: Collection[Storage]) -> None:
        source, tests = self.source, self.switches.of(branch.condition)
        condition, opposite = self._condition(branch.condition, tests, bool(branch.otherwise))
        with self.interface.under(tests):
            then = self.block(branch.then, temporaries)
        with self.interface.under(opposite):
            otherwise = self.block(branch.otherwise, temporaries)
        self.out.append(ir.If(condition, then, otherwise, source))

    def _condition(
        self, condition: Expr, tests: Sequence[Expr], has_other: bool, at_point: bool = False
    ) -> tuple[ir.Expr, list[Expr]]:
        """With the switches among its parts as sizes. Also gives those under which it is false."""
        own = [condition] if condition in tests else conjuncts(condition)
        rest = both(*(part for part in own if part not in tests)) if tests else condition
        parts = []
        for number, test in enumerate(tests):
            with self.interface.under(tests[:number]):
                parts.append(self.interface.switch(test))
        # What fetches an element for the test stands before the branch, and so under none of its switches.
        fetches = any(access.subscripts for access in loopir.accesses(rest)) and not at_point
        with self.interface.under(() if fetches else tests):
            parts.append(self._expr(rest) if at_point else self._scalar(*self._steps_apart(rest)))
        is_plain = has_other and len(tests) == 1 == len(own)
        return reduce(partial(op, "and"), parts), [negation(tests[0])] if is_plain else []

    def _choice(self, choice: Operation, tests: Sequence[Expr]) -> ir.Expr:
        condition, opposite = self._condition(choice.args[0], tests, has_other=True, at_point=True)
        with self.interface.under(tests):
            taken = self._expr(choice.args[1])
        with self.interface.under(opposite):
            return op("select", condition, taken, self._expr(choice.args[2]))

    def _new(self, stem: str, type: ir.Type = ir.Type.INT) -> ir.Var:
        self.scratch.append(ir.Scalar(self.interface.fresh(stem), type, ir.Intent.LOCAL))
        return ir.Var(self.scratch[-1].name, type)

    def _is_field(self, access: Load) -> bool:
        return bool(access.subscripts) and access.storage not in self.axes.tables

    def _steps_apart(self, *exprs: Expr) -> tuple[Expr, ...]:
        """A statement may use only one step of a series, so the others are read before it."""
        steps: dict[Storage, Expr] = {}
        for access in loopir.accesses(*exprs):
            if access.storage in self.series and access in loopir.accesses(*exprs):
                step = access.subscripts[self.series[access.storage]]
                if steps.setdefault(access.storage, step) != step:
                    copy = Storage(access.storage.name, access.type)
                    self.scratch.append(
                        ir.Scalar(self.interface.use(copy), ir_type(access.type), ir.Intent.LOCAL)
                    )
                    self._statement(loopir.Store(self.interface.origin, loopir.load(copy), access), ())
                    exprs = tuple(loopir.substitute(expr, access, loopir.load(copy)) for expr in exprs)
        return exprs

    def _binding(self, accesses: Sequence[Load], body: Callable[[], None], within: loopir.Block = ()) -> None:
        """Runs `body` with a view for each array that is chosen at run time."""
        chosen = [access for access in accesses if access.storage.members]
        moving = {access.storage for access in chosen if constant(access.subscripts[0]) is None}
        if self._views is not None or not moving:
            body()
            return
        source, views = self.source, {}
        for group, selector in (
            (a.storage, affine(a.subscripts[0]).expr) for a in chosen if a.storage in moving
        ):
            if {access.storage for access in loopir.accesses(selector)} & loopir.written(within):
                raise Declined(
                    Code.SUBSCRIPT,
                    f"which part of {group.name} is meant changes within the nest",
                    self.interface.origin,
                )
            if (group, selector) not in views:
                choices = tuple(map(self._shared_name, group.members))
                views[group, selector] = ir.View(
                    self.interface.fresh(f"{group.name}_view"), choices, self._scalar(selector)
                )
        self._views = {key: view.name for key, view in views.items()}
        with self._collecting() as inner:
            body()
        self._views = None
        self.out.append(ir.Bind(tuple(views.values()), tuple(inner), source))

    def _vector(self, statement: Vector) -> None:
        target, value = self._steps_apart(statement.target, statement.value)
        assert isinstance(target, Load)
        box: list[ir.Range | None] = [None] * self.axes.rank
        point = {index: Run(self.axes.along(statement, index)) for index in statement.ranges}
        for axis, subscript, ends in self._dims(target) if self._is_field(target) else ():
            form = affine(subscript)
            if index := next((index for index in form.indices if index in point), None):
                point[index] = Run(axis, form.without(index), form.terms[index])
            else:
                position = self._position(subscript, ends, bool(point))
                box[axis] = ir.Range(position, position)
        for index, run in point.items():
            box[run.axis] = ir.Range(*(self.size(run.position(end)) for end in statement.ranges[index]))
        for access in loopir.accesses(target, value):
            self._note_reach(access, statement)
            self._require_natural(access, statement)
        self._point = point
        lowered = self._expr(value)
        if visited := [run.is_visited(self.size) for run in point.values() if run.stride > 1]:
            lowered = op("select", reduce(partial(op, "and"), visited), lowered, self._expr(target))
        self._point = None
        if statement.operator:
            total = self.interface.use(target.storage)
            self.out.append(ir.Reduce(total, _FOLDS[statement.operator], tuple(box), lowered, self.source))
        else:
            self.out.append(ir.Apply(self._field(target), tuple(box), lowered, self.source))

    def _note_reach(self, access: Load, statement: Vector) -> None:
        if access.subscripts:
            form = scaled(access.subscripts[-1], statement.ranges)
            furthest = form.at(statement.ranges[form.index][1]) if form else affine(access.subscripts[-1])
            self.reach.setdefault(access.storage, []).append(furthest)

    def _require_natural(self, access: Load, statement: Vector) -> None:
        """The device rounds a subscript's quotient down, and Fortran rounds it towards zero."""
        for form in (scaled(subscript, statement.ranges) for subscript in access.subscripts):
            if form and form.divisor > 1:
                least = form.dividend(statement.ranges[form.index][0]).expr
                reason = f"a subscript of {loopir.show(access)} divides a negative number"
                natural = apply("ge", least, integer(0))
                self.interface.assumptions.require(natural, reason, statement.origin, Code.SUBSCRIPT)

    # Expressions

    def size(self, expr: Expr) -> ir.Expr:
        return self._expr(self.interface.resolved(expr), is_size=True)

    def steady(self, expr: Expr) -> ir.Expr:
        """Invariant, but not compiled in."""
        return self._expr(expr)

    def _scalar(self, expr: Expr) -> ir.Expr:
        """Emits the probes that it needs."""
        point, self._point = self._point, None
        lowered = self._expr(expr)
        self._point = point
        return lowered

    def _expr(self, expr: Expr, is_size: bool = False) -> ir.Expr:
        if isinstance(expr, tree.Literal):
            return operators.literal(expr)
        if isinstance(expr, Unsolved):
            return self._matrices.has_levels_left(expr)
        if isinstance(expr, Operation) and not is_size and (tests := self._switches_of(expr)):
            return self._choice(expr, tests)
        if is_invariant(expr) and not self._stays_in_region(expr, is_size):
            resolved = self.interface.resolved(expr)
            if resolved != expr:
                return self._expr(resolved, is_size)
            return self.interface.value(operators.without_traps(expr), is_size)
        if isinstance(expr, Operation):
            return operators.operation(expr, [self._expr(arg, is_size) for arg in expr.args])
        if isinstance(expr, Index):
            if self._point and expr in self._point:
                return self._point[expr].counter(self.size)
            counter = self._loops[expr][1]
            assert counter
            return counter
        assert isinstance(expr, Load), expr
        kind = ir_type(expr.type)
        if not expr.subscripts:
            return ir.Var(self._shared_name(expr.storage), kind)
        if not self._is_field(expr):
            return ir.Element(
                self._shared_name(expr.storage), tuple(map(self._scalar, expr.subscripts)), kind
            )
        if self._point is None:
            return self._probe(expr)
        return ir.Read(
            self._field(expr), tuple(self._subscript(s, ends) for _, s, ends in self._dims(expr)), kind
        )

    def _stays_in_region(self, expr: Expr, is_size: bool) -> bool:
        """Of an invariant expression. The host would evaluate both arms of a choice, even a missing one."""
        if _folds_with_sizes(expr) or operators.is_for_the_device(expr):
            return True
        is_plain = isinstance(expr, Operation) and operators.is_supported(expr) and not is_size
        is_missing = is_plain and any(a.storage.may_be_missing for a in loopir.loads(expr))
        return is_missing and self.switches.choose_in(expr)

    def _switches_of(self, choice: Operation) -> list[Expr]:
        """What fetches an element stands before the statement, and so outside the choice."""
        if choice.name != "select" or not operators.is_supported(choice):
            return []
        if is_invariant(choice) and not any(a.storage.may_be_missing for a in loopir.loads(choice)):
            return []
        fetches = any(access.subscripts for access in loopir.accesses(choice)) and self._point is None
        return [] if fetches else self.switches.of(choice.args[0])

    def _shared_name(self, storage: Storage) -> str:
        if storage.rank:
            self.interface.share(storage)
        else:
            self.users.setdefault(storage, self.interface.origin)
        return self.interface.use(storage)

    def _field(self, access: Load) -> str:
        storage = access.storage
        if not storage.members:
            return self._shared_name(storage)
        selector = affine(access.subscripts[0]).expr
        if self._views and (storage, selector) in self._views:
            return self._views[storage, selector]
        number = constant(selector)
        if number is None or not 0 <= number < len(storage.members):
            raise Declined(
                Code.OUT_OF_BOUNDS, f"{storage.name} has no such part or target", self.interface.origin
            )
        return self._shared_name(storage.members[number])

    def _dims(self, access: Load) -> Iterator[tuple[int, Expr, tuple[Expr, Expr]]]:
        skip = bool(access.storage.members)
        return zip(
            self.axes.of(access.storage), access.subscripts[skip:], access.storage.bounds[skip:], strict=True
        )

    def _subscript(self, subscript: Expr, ends: tuple[Expr, Expr]) -> ir.Subscript:
        point = self._point or {}
        if form := scaled(subscript, point):
            return point[form.index].subscript(form, self.size)
        return ir.At(self._position(subscript, ends, bool(point)))

    def _position(self, subscript: Expr, ends: tuple[Expr, Expr], is_wide: bool) -> ir.Expr:
        """A boundary plane is compiled in. A source may lie anywhere, without a new compile."""
        if is_wide and is_invariant(subscript):
            gaps = (self.interface.assumptions.likely((affine(subscript) - affine(end)).expr) for end in ends)
            if any(gap is not None and abs(gap) <= EDGE for gap in gaps):
                return self.size(subscript)
        return self._scalar(affine(subscript).expr)

    def _probe(self, access: Load) -> ir.Expr:
        kind = ir_type(access.type)
        found = self._new(f"{access.storage.name}_at", ir.Type.INT if kind is ir.Type.BOOL else kind)
        box: list[ir.Range | None] = [None] * self.axes.rank
        for axis, subscript, _ in self._dims(access):
            position = self._scalar(affine(subscript).expr)
            box[axis] = ir.Range(position, position)

        def fetch() -> None:
            value: ir.Expr = ir.Read(
                self._field(access), (ir.Near(const(0)),) * len(self.axes.of(access.storage)), kind
            )
            value = op("select", value, const(1), const(0)) if kind is ir.Type.BOOL else value
            self.out.append(ir.Assign(found, ir.Const(-0.0, kind) if kind.is_real else const(0), self.source))
            self.out.append(ir.Reduce(found.name, "add", tuple(box), value, self.source))

        self._binding([access], fetch)
        return op("ne", found, const(0)) if kind is ir.Type.BOOL else found


def _as_vector(store: loopir.Store | Vector) -> Vector:
    return (
        store
        if isinstance(store, Vector)
        else Vector(store.origin, MappingProxyType({}), store.target, store.value)
    )


def _accesses(block: Sequence[loopir.Statement]) -> list[Load]:
    return [
        access
        for statement in loopir.walk(block)
        for access in loopir.accesses(*loopir.expressions(statement))
    ]


def _lives_inside(storage: Storage, statement: loopir.Statement, chosen: Collection[Storage]) -> bool:
    if isinstance(statement, loopir.Loop | loopir.Repeat) and statement.index not in storage.loops:
        return False
    in_header = any(access.storage is storage for access in loopir.accesses(*loopir.expressions(statement)))
    arms = (any(storage in loopir.mentioned(inner) for inner in arm) for arm in loopir.blocks(statement))
    return not in_header and storage not in chosen and sum(arms) == 1


def _folds_with_sizes(expr: Expr) -> bool:
    """Arithmetic on integers stays in the region, where it becomes constant if they turn out to be sizes."""
    if not isinstance(expr, Operation) or not operators.is_supported(expr):
        return False
    narrow = all(item.type.base != "real" and item.type.kind <= 4 for item in (expr, *expr.args))
    return narrow and expr.args[0].type.base == "integer"
