"""Makes a region of each function of the stencil dialect."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from xdsl.dialects import builtin, cf, func, llvm, memref, scf, stencil
from xdsl.ir import Block, Operation, SSAValue
from xdsl.transforms.shape_inference import infer_shapes

from f2wse.ir import nodes as ir
from f2wse.ir.kernel import Kernel
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import writes
from f2wse.mlir import rotation
from f2wse.mlir.axes import axes_in, rank_of
from f2wse.mlir.document import Document, parse
from f2wse.mlir.scalars import TYPES, WIDE, ScalarReader, identifier
from f2wse.passes.cells import Cells, box_of

LARGEST_ARGUMENT = 2**29  # of a wide integer, which leaves room for a few sums of them
TIMERS = ("timer_start", "timer_end")  # Devito and xDSL put calls of these around a function's body


def read_kernels(text: str, file: str) -> list[Kernel]:
    """Raises InputError."""
    document = parse(text, file)
    for operation in document.module.walk():
        _vet(document, operation)
    functions = [f for f in document.module.walk() if isinstance(f, func.FuncOp) and not f.is_declaration]
    if not functions:
        raise document.refusal(document.module, "has no function with a body")
    with warnings.catch_warnings(action="ignore"):  # xDSL warns of its own use of an old constructor
        infer_shapes(document.module)
    return [_Function(document, function).kernel() for function in functions]


def _vet(document: Document, operation: Operation) -> None:
    """Refuses what shape inference must not meet."""
    match operation:
        case _ if isinstance(operation.parent_op(), builtin.ModuleOp):
            if not isinstance(operation, func.FuncOp | builtin.ModuleOp):
                raise document.refusal(operation, "is not supported outside a function")
        case stencil.ApplyOp() if operation.dest or any(map(_is_field, operation.args)):
            raise document.refusal(operation, "is not supported on fields; give it before stencil-bufferize")
        case stencil.BufferOp() if _is_field(operation.res):
            raise document.refusal(operation, "is not supported on fields; give it before stencil-bufferize")
        case stencil.ReturnOp() if operation.unroll:
            raise document.refusal(operation, "is not supported with unroll; give it before stencil-unroll")
        case stencil.DynAccessOp():
            raise document.refusal(operation, "is not supported")
    if any(len(region.blocks) > 1 for region in operation.regions):
        raise document.refusal(operation, "is not supported with several blocks")


def _is_field(value: SSAValue) -> bool:
    return isinstance(value.type, stencil.FieldType)


def _uncast(value: SSAValue) -> SSAValue:
    return _uncast(value.owner.field) if isinstance(value.owner, stencil.CastOp) else value


def _casts(value: SSAValue) -> Iterator[SSAValue]:
    yield value
    yield from (use.operation.result for use in value.uses if isinstance(use.operation, stencil.CastOp))


def _is_timer(value: SSAValue) -> bool:
    return isinstance(value.owner, func.CallOp) and value.owner.callee.root_reference.data in TIMERS


def _meet(first: Cells, second: Cells) -> Cells:
    return {a: (max(first[a][0], second[a][0]), min(first[a][1], second[a][1])) for a in first}


class _Function(ScalarReader):
    def __init__(self, document: Document, function: func.FuncOp) -> None:
        axes = axes_in(document, function)
        if not axes:
            raise document.refusal(function, f"@{function.sym_name.data} has no stencil.field")
        super().__init__(document, axes)
        self.function = function
        self.fields: dict[str, ir.Field] = {}
        self.buffers: dict[SSAValue, str] = {}  # the arguments and allocations
        self.carried: dict[SSAValue, str] = {}  # the fields that loops pass on
        self.moved: set[str] = set()  # fields that may hold the contents of others
        self.moved_outside: set[str] = set()  # those of them that an outer block will put back
        self.holds: dict[str, ir.Var] = {}
        self.defined: dict[str, Cells] = {}  # for a combination that has only one side
        self.cells: dict[SSAValue, ir.Var] = {}  # arguments that are memrefs of one number

    def kernel(self) -> Kernel:
        function, source = self.function, self.document.source(self.function)
        arguments = [self.argument(argument) for argument in function.args]

        def results(values: Sequence[SSAValue], last: Operation) -> None:
            for value in values:
                expr = self.value(value, last)
                arguments.append(self.assign(self.scalar("result", expr.type, Intent.OUT), expr, last).name)

        body = (*self.statements, *self.block(function.body.block, results))
        body = (*rotation.numbered(self.holds, source), *body)
        written = writes(body)
        fields = (
            replace(f, intent=Intent.INOUT) if f.intent is Intent.IN and f.name in written else f
            for f in self.fields.values()
        )
        name = identifier(function.sym_name.data, "kernel")
        region = ir.Region(name, self.rank, (), tuple(self.scalars), (), tuple(fields), body, source)
        return Kernel(region, tuple(arguments))

    def argument(self, value: SSAValue) -> str | None:
        function, hint = self.function, value.name_hint or "argument"
        if _is_field(value):
            return self.declare(value, hint, Intent.IN, function)
        if isinstance(value.type, llvm.LLVMPointerType):
            return None
        kind = value.type
        if isinstance(kind, builtin.MemRefType) and not kind.get_shape() and kind.element_type in TYPES:
            self.cells[value] = self.scalar(hint, TYPES[kind.element_type], Intent.INOUT)
            return self.cells[value].name
        scalar = self.scalar(hint, self.type_of(value.type, function), Intent.IN)
        if value.type in WIDE:
            ends = op("le", const(-LARGEST_ARGUMENT), scalar), op("le", scalar, const(LARGEST_ARGUMENT))
            reason = f"{scalar.name} lies beyond {LARGEST_ARGUMENT}"
            self.statements.append(ir.Check(op("and", *ends), reason, self.document.source(function)))
        self.define(value, scalar, function, LARGEST_ARGUMENT)
        return scalar.name

    def declare(self, value: SSAValue, hint: str | None, intent: Intent, operation: Operation) -> str:
        shapes = [cells for cast in _casts(value) if (cells := self.cells_of(cast))]
        if not shapes or any(cells != shapes[0] for cells in shapes):
            raise self.document.refusal(
                operation, f"needs one set of bounds for %{hint}; give a stencil.cast"
            )
        axes = self.axes[value][::-1]
        bounds = tuple(ir.Range(*map(const, shapes[0][axis])) for axis in axes)
        name = self.buffers[value] = self.name(hint, "field")
        self.fields[name] = ir.Field(name, self.element(value, operation), intent, axes, bounds)
        return name

    def cells_of(self, value: SSAValue, bounds: object = None) -> Cells | None:
        """Nothing for a value without bounds, which after shape inference is one that nothing needs."""
        assert isinstance(value.type, stencil.StencilType)
        bounds = bounds or value.type.bounds
        if not isinstance(bounds, stencil.StencilBoundsAttr):
            return None
        return {
            a: (low, high - 1) for a, low, high in zip(self.axes[value], bounds.lb, bounds.ub, strict=True)
        }

    # Blocks

    def block(self, block: Block, finish: Callable[[Sequence[SSAValue], Operation], None]) -> ir.Block:
        """`finish` gets what the block yields."""
        outer = self.statements, self.moved_outside
        self.statements, self.moved_outside = [], set(self.moved)
        *operations, last = block.ops
        for operation in operations:
            self.operation(operation)
        finish(last.operands, last)
        self.put_back(last)
        body = tuple(self.statements)
        self.statements, self.moved_outside = outer
        return body

    def operation(self, operation: Operation) -> None:
        source = self.document.source(operation)
        match operation:
            case stencil.CastOp():
                pass
            case stencil.AllocOp():
                self.declare(operation.field, operation.field.name_hint or "work", Intent.LOCAL, operation)
            case stencil.LoadOp():
                self.load(operation)
            case stencil.ApplyOp():
                self.apply(operation)
            case stencil.BufferOp():
                if self.cells_of(operation.res):
                    self.arrays[operation.res] = self.array(operation.temp, operation)
            case stencil.CombineOp():
                self.combine(operation)
            case stencil.StoreOp():
                target, cells = (
                    self.field(operation.field, operation),
                    self.cells_of(operation.field, operation.bounds),
                )
                assert cells
                self.copy(target, operation.temp, cells, operation)
            case scf.ForOp():
                self.loop(operation)
            case scf.IfOp():
                self.branch(operation)
            case cf.AssertOp():
                self.statements.append(
                    ir.Check(self.value(operation.arg, operation), operation.msg.data, source)
                )
            case memref.LoadOp() if operation.memref in self.cells:
                cell = self.cells[operation.memref]
                self.values[operation.res] = self.assign(self.scalar(cell.name, cell.type), cell, operation)
            case memref.StoreOp() if operation.memref in self.cells:
                self.assign(self.cells[operation.memref], self.value(operation.value, operation), operation)
            case func.CallOp() if operation.res and all(
                map(_is_timer, (*operation.res, *operation.arguments))
            ):
                pass
            case llvm.StoreOp() if _is_timer(operation.value):
                pass
            case _:
                self.pure(operation)

    # Fields and temporaries

    def field(self, value: SSAValue, user: Operation) -> str:
        value = _uncast(value)
        if self.buffers.get(value) in self.moved:
            self.put_back(user)
        name = (
            self.carried.get(value) if self.buffers.get(value) in (None, *self.moved) else self.buffers[value]
        )
        if name is None:
            raise self.document.refusal(user, "uses a field by two names, of which a loop rotates one")
        return name

    def copy(self, target: str, value: SSAValue, cells: Cells, user: Operation) -> None:
        read = self.read(value, [0] * rank_of(value), user)
        box = box_of(_meet(cells, self.defined.get(read.field, cells)), self.rank)
        self.statements.append(ir.Apply(target, box, read, self.document.source(user)))

    def holder(self, value: SSAValue, operation: Operation) -> str:
        return self.temporary(value.name_hint, self.element(value, operation), self.axes[value], operation)

    def load(self, load: stencil.LoadOp) -> None:
        """The loaded values are those of this moment, so they are copied if the field may change too soon."""
        if (cells := self.cells_of(load.res)) is None or not load.res.uses:
            return
        self.arrays[load.res] = self.field(load.field, load)
        assert load.parent
        users = {load.parent.find_ancestor_op_in_block(use.operation) for use in load.res.uses}
        operation: Operation = load
        while users and operation.next_op:
            operation = operation.next_op
            users.discard(operation)
            inner = operation.walk() if users or operation.regions else ()
            if any(self.may_change(each, load.field) for each in inner):
                copy = self.holder(load.res, load)
                self.copy(copy, load.res, cells, load)
                self.arrays[load.res] = copy
                return

    @staticmethod
    def may_change(operation: Operation, field: SSAValue) -> bool:
        if isinstance(operation, stencil.StoreOp):
            return _uncast(operation.field) is _uncast(field)
        return isinstance(operation, scf.ForOp) and any(map(_is_field, operation.iter_args))

    def apply(self, apply: stencil.ApplyOp) -> None:
        if (cells := self.cells_of(apply.res[0])) is None:
            return
        for operand, argument in zip(apply.args, apply.region.block.args, strict=True):
            if not rank_of(operand):
                self.define(argument, self.value(operand, apply), apply, self.magnitude(operand))
            elif argument.uses:
                self.arrays[argument] = self.array(operand, apply)
        self.box, self.box_axes = box_of(cells, self.rank), self.axes[apply.res[0]]
        for result, value in zip(apply.res, self.pure_block(apply.region.block), strict=True):
            name = self.arrays[result] = self.holder(result, apply)
            self.statements.append(
                ir.Apply(name, self.box, self.value(value, apply), self.document.source(apply))
            )
        self.box = ()

    def combine(self, combine: stencil.CombineOp) -> None:
        index, dimension = combine.index.value.data, combine.dim.value.data
        counts = len(combine.lower), len(combine.lower) + len(combine.lowerext) + len(combine.upperext)
        if counts != (len(combine.upper), len(combine.results)):
            raise self.document.refusal(combine, "has more operands on one side, or too few results")
        sides: list[tuple[SSAValue | None, SSAValue | None]] = [
            *zip(combine.lower, combine.upper, strict=True)
        ]
        sides += [(lower, None) for lower in combine.lowerext] + [(None, upper) for upper in combine.upperext]
        for result, (lower, upper) in zip(combine.results, sides, strict=True):
            if (cells := self.cells_of(result)) is None:
                continue
            name = self.arrays[result] = self.holder(result, combine)
            axis = self.axes[result][dimension]
            low, high = cells[axis]
            for value, span in ((lower, (low, min(index - 1, high))), (upper, (max(index, low), high))):
                if value is not None:
                    self.copy(name, value, {**cells, axis: span}, combine)
                    if lower is None or upper is None:
                        self.defined[name] = {**cells, axis: span}

    # Control flow

    def outcome(self, value: SSAValue, operation: Operation) -> ir.Var:
        """A scalar for a value that a loop or a branch passes on."""
        scalar = self.scalar(value.name_hint, self.type_of(value.type, operation))
        self.define(value, scalar, operation)
        return scalar

    def branch(self, branch: scf.IfOp) -> None:
        condition = self.value(branch.cond, branch)
        results = [self.outcome(result, branch) for result in branch.results]

        def finish(values: Sequence[SSAValue], last: Operation) -> None:
            for result, value in zip(results, values, strict=True):
                self.assign(result, self.value(value, last), last)

        then, otherwise = (self.block(r.block, finish) if r.blocks else () for r in branch.regions)
        self.statements.append(ir.If(condition, then, otherwise, self.document.source(branch)))

    def loop(self, loop: scf.ForOp) -> None:
        block, source = loop.body.block, self.document.source(loop)
        assert block.last_op
        first, end, step = (self.value(limit, loop) for limit in (loop.lb, loop.ub, loop.step))
        counter = self.scalar(block.args[0].name_hint or "step", self.type_of(loop.lb.type, loop))
        self.define(block.args[0], counter, loop, max(map(self.magnitude, (loop.lb, loop.ub))))
        scalars: dict[int, ir.Var] = {}
        fields: dict[int, str] = {}
        for place, (value, argument) in enumerate(zip(loop.iter_args, block.args[1:], strict=True)):
            if _is_field(value):
                fields[place] = self.field(value, loop)
            else:
                scalars[place] = self.assign(self.outcome(argument, loop), self.value(value, loop), loop)
        names = list(fields.values())
        self.start_rotation(loop, names)
        self.carried |= {block.args[place + 1]: name for place, name in fields.items()}

        def finish(values: Sequence[SSAValue], last: Operation) -> None:
            wanted = [self.field(values[place], last) for place in fields]
            if sorted(wanted) != sorted(names):
                raise self.document.refusal(last, "must give back each field that its loop carries, once")
            for pair in rotation.permuted(names, wanted):
                self.statements += rotation.exchange(*pair, self.holds, source)
            # All the new values are taken before any old one is replaced.
            new = [
                self.assign(self.scalar(s.name, s.type), self.value(values[p], last), last)
                for p, s in scalars.items()
            ]
            for scalar, value in zip(scalars.values(), new, strict=True):
                self.assign(scalar, value, last)

        body = self.block(block, finish)
        last = op("sub", end, const(1))
        self.statements.append(ir.Loop(f"loop_{counter.name}", counter.name, first, last, step, body, source))
        self.carried |= {loop.res[place]: name for place, name in fields.items()}
        self.values |= {loop.res[place]: scalar for place, scalar in scalars.items()}
        if names and not any(_is_field(value) and value.uses for value in loop.res):
            self.put_back(loop)

    def start_rotation(self, loop: scf.ForOp, names: Sequence[str]) -> None:
        """A field that an outer loop carries must come from this very block, or it would differ each time."""
        owners = (_uncast(value) for value in loop.iter_args if _is_field(value))
        blocks = {
            v.owner if isinstance(v.owner, Block) else v.owner.parent for v in owners if v in self.carried
        }
        is_mixed = 0 < len(self.moved_outside.intersection(names)) < len(names)
        if len(set(names)) < len(names) or blocks - {loop.parent} or is_mixed:
            raise self.document.refusal(loop, "carries a field that also goes by another name")
        self.forget(set(names))
        self.moved.update(names)
        for name in names:
            if name not in self.holds:
                self.holds[name] = self.scalar(f"in_{name}", Type.INT)

    def put_back(self, operation: Operation) -> None:
        names = self.moved - self.moved_outside
        fields = [field for field in self.fields.values() if field.name in names]
        self.statements += rotation.put_back(fields, self.holds, self.document.source(operation))
        self.moved -= names
        self.forget(names)

    def forget(self, names: set[str]) -> None:
        self.carried = {value: name for value, name in self.carried.items() if name not in names}
        self.arrays = {value: name for value, name in self.arrays.items() if name not in names}
