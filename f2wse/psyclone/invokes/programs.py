"""Takes the code of an invoke through the front end, and does for its region what spliced code would do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from f2wse.codes import Code
from f2wse.fortran.operations import constant
from f2wse.fortran.program import read_program
from f2wse.fortran.tree import Expr, Literal
from f2wse.frontend.build.callouts import gravest
from f2wse.frontend.context import Context
from f2wse.frontend.pipeline import lift
from f2wse.frontend.to_stencil.candidate import Candidate
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.host.exposure import is_overwritten
from f2wse.host.protocol import Array
from f2wse.host.values import narrowed
from f2wse.ir.nodes import Field, Intent, Region, Scalar, Source, Table
from f2wse.ir.reference import load_reference
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import writes
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Declined, Load, Storage, When
from f2wse.passes.pipeline import specialise
from f2wse.psyclone.invokes.code import GAVE_UP, SUBROUTINE, InvokeCode
from f2wse.psyclone.invokes.description import Invoke


@dataclass(frozen=True, eq=False)
class Program:
    """A region with its sizes, in the kinds of the source."""

    region: Region
    sizes: Mapping[str, int]

    @cached_property
    def items(self) -> dict[str, Scalar | Table | Field]:
        items: list[Scalar | Table | Field] = [*self.region.scalars, *self.region.tables, *self.region.fields]
        return {item.name: item for item in items}

    @cached_property
    def inputs(self) -> list[str]:
        return [name for name, item in self.items.items() if item.intent in (Intent.IN, Intent.INOUT)]

    @cached_property
    def outputs(self) -> list[str]:
        written = writes(self.region.body)
        return [
            name for name, item in self.items.items() if item.intent is not Intent.LOCAL and name in written
        ]

    @cached_property
    def _reference(self) -> ModuleType:
        return load_reference(specialise(self.region, self.sizes))

    def on_host(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        reference = self._reference.Reference()
        for name, value in inputs.items():
            reference.put(name, narrowed(value, self.items[name].type))
        reference.run()
        return {name: np.asarray(reference.get(name)) for name in self.outputs}


class Translation:
    def __init__(self, code: InvokeCode, invoke: Invoke, takes_doubles: bool, path: Path) -> None:
        """It writes the code to `path`. Raises Refusal or InputError."""
        self.source = invoke.source
        self.results = {*code.results, GAVE_UP}
        self.scalars_and_tables = {name for name, b in code.bindings.items() if b.kind == "value"}
        path.write_text(code.text)
        program = read_program([path], (), ())
        unit = next(unit for unit in program.units if unit.name == SUBROUTINE)
        context = Context(program, takes_doubles, {}, code.sizes)
        context.seeks_linear_algebra = context.splits_host_arrays = False
        try:
            candidate = lift(context, unit.body, as_time_loop=False)
            assert isinstance(candidate, Candidate)
            if candidate.lifted.pauses:
                raise gravest([pause.host for pause in candidate.lifted.pauses])
        except Declined as problem:
            source = code.sources.get(problem.source.line) if problem.source else None
            raise Refusal(problem.code, problem.reason, source or invoke.source) from None
        self.lifted: Lifted = candidate.lifted
        # The members of a joint program take their fields from one pool, in this order. So those of
        # operators come last, where other invokes leave them alone.
        fields = tuple(sorted(self.lifted.region.fields, key=lambda field: field.name))
        self.region = _placed(
            replace(self.lifted.region, name=invoke.name, fields=fields), code, invoke.source
        )
        self.dummies = {name: s.name for name, s in self.lifted.variables.items() if not s.elements}
        if any(storage.parent for storage in self.lifted.variables.values()):
            raise Refusal(Code.UNSUPPORTED, "the device would need only a section of a table", invoke.source)

    def values(self, given: Mapping[str, Array]) -> dict[str, Array]:
        """The region's sizes, scalars and tables, from the dummies that are no fields. Raises Refusal."""
        lifted = self.lifted
        for guard in lifted.guards:
            if self._holds(guard.when, given) and not self.evaluate(guard.condition, given):
                raise Refusal(Code.GUARD, guard.reason, self.source)
        values = {}
        for name, expr in lifted.values.items():
            if self._is_needed(name, given):
                values[name] = np.asarray(self.evaluate(expr, given))
        for name, storage in lifted.variables.items():
            is_passed = storage.name in given or storage.name in self.scalars_and_tables
            if storage.elements or (is_passed and self._is_needed(storage, given)):
                values[name] = self._array(storage, given)[0]
            elif storage.name in self.results:
                values[name] = np.asarray(0)
        return values

    def _is_needed(self, item: str | Storage, given: Mapping[str, Array]) -> bool:
        return any(self._holds(when, given) for when in self.lifted.conditional.get(item, [()]))

    def _holds(self, tests: When, given: Mapping[str, Array]) -> bool:
        return all(self.evaluate(test, given) for test in tests)

    def evaluate(self, expr: Expr, given: Mapping[str, Array]) -> Any:
        """Raises Refusal if Fortran's arithmetic gives no finite value, or a dummy is lacking."""

        def leaf(node: Expr) -> Expr:
            if not isinstance(node, Load):
                return node
            if node.storage.formula:
                return loopir.rewrite(node.storage.formula, leaf)
            value, lows = self._array(node.storage, given)
            places = [constant(item) for item in node.subscripts]
            index = tuple(place - low for place, low in zip(places, lows, strict=True) if place is not None)
            if len(index) < len(lows) or not all(
                0 <= n < size for n, size in zip(index, value.shape, strict=True)
            ):
                return node
            return Literal(
                bool(value[index]) if node.type.base == "logical" else value[index].item(), node.type
            )

        result = loopir.rewrite(expr, leaf)
        if not isinstance(result, Literal):
            reason = "a formula of its scalars has no finite value, or cannot be worked out beforehand"
            raise Refusal(Code.GUARD, reason, self.source)
        return result.value

    def _array(self, storage: Storage, given: Mapping[str, Array]) -> tuple[Array, list[int]]:
        """The value of a dummy or a constant, with its lower bounds."""
        if elements := storage.elements:
            value = np.reshape(
                [self.evaluate(item, given) for item in elements.items], elements.shape, order="F"
            )
        elif storage.name in given:
            value = given[storage.name]
        else:
            raise Refusal(Code.GUARD, "a variable that a kernel uses is not allocated", self.source)
        bounds = [[self.evaluate(end, given) for end in ends] for ends in storage.bounds]
        if value.shape != tuple(max(high - low + 1, 0) for low, high in bounds):
            raise Refusal(Code.SHAPE, "a table does not have the shape that its kernel expects", self.source)
        return value, [low for low, _ in bounds]


def with_results(region: Region, sizes: Mapping[str, int]) -> Region:
    """A field that it overwrites is no input, so an algorithm's new work field is never sent."""
    written = writes(region.body)
    fields = (
        replace(f, intent=Intent.OUT) if f.name in written and is_overwritten(region, f, sizes) else f
        for f in region.fields
    )
    return replace(region, fields=tuple(fields))


def _placed(region: Region, code: InvokeCode, invoke: Source) -> Region:
    """With positions in the user's files, and not in the code."""

    def visit(item: Any) -> Any:
        if isinstance(item, Source):
            return code.sources.get(item.line, invoke)
        if type(item) is tuple:
            return tuple(map(visit, item))
        if not hasattr(item, "source"):
            return item
        return replace(item, **{name: visit(getattr(item, name)) for name in item.__dataclass_fields__})

    placed: Region = visit(region)
    return placed
