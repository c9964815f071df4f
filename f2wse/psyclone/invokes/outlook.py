"""Predicts the invokes that a run has not met yet, so that one load serves them all.

A field's space is likely to be one that a kernel's metadata gives a field of that name in the same file. If
none does, it may be any that the run has met or that a kernel names. A wrong guess costs only a load.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product

import numpy as np

from f2wse.diagnostics import InputError
from f2wse.frontend.union_find import Classes
from f2wse.host.partners import Member, Partners
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.passes.joining import Joint, join_with_pool
from f2wse.psyclone.invokes.code import Form, Setting
from f2wse.psyclone.invokes.description import Invoke
from f2wse.psyclone.invokes.kernels import DATA
from f2wse.psyclone.invokes.library import Library
from f2wse.psyclone.invokes.meshes import Space, natural_space
from f2wse.psyclone.kernel.arguments import Role, is_on_dofs
from f2wse.psyclone.kernel.function_spaces import is_unnamed

MOST_GUESSES = 4  # at the spaces of one invoke, and again at its switches
FEWEST_SPARES, MOST_SPARES = 16, 64  # arrays of each shape, if they fit

Slot = tuple[int, int]  # an operand, and which of its spaces


class Outlook(Partners):
    def __init__(self, invokes: Sequence[Invoke], library: Library, depths: Sequence[int]) -> None:
        """`depths` are those that the user expects of stencils."""
        super().__init__({}, lambda *_: NotImplemented)
        self.invokes, self.library, self.depths = invokes, library, dict.fromkeys(depths)
        self.spaces: dict[Space, None] = {}  # that the run has met, the latest last
        self.integers: dict[str, int] = {}  # the latest value of each operand, by its text
        self.latest = invokes[0]

    def meet(self, invoke: Invoke, setting: Setting, integers: Mapping[str, int]) -> None:
        self.latest = invoke
        for space in (space for form in reversed(setting.forms) if form for space in form.spaces):
            self.spaces[space] = self.spaces.pop(space, None)
        self.depths |= dict.fromkeys(filter(None, setting.depths))
        self.integers |= integers

    def groups(self, member: Member) -> Iterator[list[Member]]:
        predicted = list(self._members())
        near = [other for invoke, other in predicted if invoke.source.file == self.latest.source.file]
        everything = [*self.seen, *(other for _, other in predicted)]
        for group in (everything, [*self.seen, *near], [*self.cycle, *near], self.cycle):
            yield [other for other in dict.fromkeys(group) if other != member]

    def joints(self, group: Sequence[Member], fixed: Callable[[Member], Region | None]) -> Iterator[Joint]:
        """Even one invoke needs spare fields, since it may be given other fields each time."""
        named = {(i.source.file, o.text) for i in self.invokes for o in i.operands if o.spaces}
        most = min(max(2 * len(named), FEWEST_SPARES), MOST_SPARES)  # W2 has two arrays of one shape
        if regions := [region for member in group if (region := fixed(member))]:
            yield from (join_with_pool(regions, spares) for spares in (most, most // 3, 0))

    def _members(self) -> Iterator[tuple[Invoke, Member]]:
        generated = {o.dtype for i in self.invokes if i.is_generated for o in i.operands if o.spaces}
        usable, named = [], {}
        for invoke in self.invokes:  # a library of hand-written loops has them for all kinds
            if all(operand.dtype in generated - {""} for operand in invoke.operands if operand.spaces):
                with suppress(Refusal, InputError):
                    named[invoke.name] = self._classes(invoke)
                    usable.append(invoke)
        names = self._names_by_field(usable, named)
        latest = next(reversed(self.spaces))
        anywhere = dict.fromkeys(name for own in names.values() for name in own)
        others = [*reversed(self.spaces), *(natural_space(n, latest.plane, latest.nlayers) for n in anywhere)]
        for invoke in usable:
            choices = []
            for slots, name in named[invoke.name]:
                likely = [name] if name else names[self._field(invoke, slots[0])]
                spaces = [natural_space(n, latest.plane, latest.nlayers) for n in likely] or others
                possible = (s for s in dict.fromkeys(spaces) if s.plane.is_regular or not s.layout.shared)
                choices.append([(slots, space) for space in possible])
            for choice in islice(product(*choices), MOST_GUESSES):
                for setting in self._settings(invoke, {s: space for slots, space in choice for s in slots}):
                    with suppress(Refusal):
                        yield from ((invoke, member) for member in self._versions(invoke, setting))

    @staticmethod
    def _field(invoke: Invoke, slot: Slot) -> tuple[str, str]:
        return invoke.source.file, invoke.operands[slot[0]].spaces[slot[1]]

    def _classes(self, invoke: Invoke) -> list[tuple[list[Slot], str]]:
        """The slots that must have the same space, with its name if the metadata gives one."""
        ties: list[tuple[Slot, object]] = []
        for number, loop in enumerate(invoke.loops):
            for formula in loop.formulas:
                ties += (((n, 0), (number, "")) for n in invoke.fields(formula.operands))
            if kernel := loop.kernel and self.library.kernel(loop.kernel):
                for argument, n in zip(kernel.arguments, loop.actuals, strict=True):
                    for side, space in enumerate((argument.space, argument.from_space)):
                        if argument.role in DATA and space and n is not None:
                            is_local = is_unnamed(space) or is_on_dofs(kernel.metadata)
                            ties.append(((n, side), (number, space) if is_local else space))
        same: Classes[object] = Classes()
        for slot, tie in ties:
            same.join(("slot", slot), tie)
        classes: dict[object, list[Slot]] = defaultdict(list)
        for slot in dict(ties):
            classes[same.find(("slot", slot))].append(slot)
        names = {same.find(tie): tie for _, tie in ties if isinstance(tie, str)}
        return [(slots, names.get(root, "")) for root, slots in classes.items()]

    def _names_by_field(
        self, invokes: Sequence[Invoke], classes: Mapping[str, list[tuple[list[Slot], str]]]
    ) -> dict[tuple[str, str], list[str]]:
        same: Classes[tuple[str, str]] = Classes()
        found = [
            ([self._field(i, s) for s in slots], name) for i in invokes for slots, name in classes[i.name]
        ]
        for (first, *others), _ in found:
            for other in others:
                same.join(first, other)
        names: dict[tuple[str, str], list[str]] = defaultdict(list)
        for fields, name in found:
            names[same.find(fields[0])] += [name] if name else []
        return {field: names[same.find(field)] for fields, _ in found for field in fields}

    def _settings(self, invoke: Invoke, spaces: Mapping[Slot, Space]) -> Iterator[Setting]:
        forms = []
        for n, operand in enumerate(invoke.operands):
            own = tuple(spaces[n, side] for side in range(len(operand.spaces)))
            forms.append(Form(operand.dtype, own, n, own[0].nlayers if own[1:] else 0) if own else None)
        scalars = {n for loop in invoke.loops for formula in loop.formulas for n in formula.operands}
        dtypes = tuple(
            o.dtype if n in scalars and not o.spaces else "" for n, o in enumerate(invoke.operands)
        )
        given = []
        for loop in invoke.loops:
            pairs = (
                zip(self.library.kernel(loop.kernel).arguments, loop.actuals, strict=True)
                if loop.kernel
                else ()
            )
            stencils = (invoke.operands[n or 0].value for a, n in pairs if a.role is Role.STENCIL_MAP)
            given.append(next(stencils, 0))
        if any(own != 0 for own in given) and not all(space.plane.is_regular for space in spaces.values()):
            return
        for depth in (self.depths or [1]) if None in given else [0]:
            yield Setting(tuple(forms), dtypes, tuple(depth if own is None else own for own in given))

    def _versions(self, invoke: Invoke, setting: Setting) -> Iterator[Member]:
        """A switch that is not known is tried both ways."""
        code, translation = self.library.version(invoke, setting)
        given = {name: np.asarray(size) for name, size in code.sizes.items()}
        for name, binding in code.bindings.items():
            operand = invoke.operands[binding.operand]
            value = self.integers.get(operand.text, operand.value)
            if binding.kind == "value" and value is not None:
                given[name] = np.asarray(value)
        choices = {}
        for size in translation.region.sizes:
            try:
                choices[size.name] = [int(translation.evaluate(translation.lifted.values[size.name], given))]
            except Refusal:
                if not size.is_switch:
                    raise
                choices[size.name] = [0, 1]
        for values in islice(product(*choices.values()), MOST_GUESSES):
            yield self.library.program(translation, dict(zip(choices, values, strict=True)))[1]
