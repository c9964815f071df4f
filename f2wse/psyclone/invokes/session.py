"""Runs the invokes of one program, and keeps track of where each field's values are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from f2wse.codes import Code
from f2wse.folder.errors import DeviceFault, DeviceLost
from f2wse.host.devices import Devices
from f2wse.host.guards import Warn
from f2wse.host.partners import Member
from f2wse.host.protocol import Array, Link
from f2wse.host.residence import Contents
from f2wse.host.values import DEVICE_TYPES, narrowed
from f2wse.host.visit import refusal_for
from f2wse.ir.nodes import Field, Scalar, Table
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.invokes.binding import Call, Findings
from f2wse.psyclone.invokes.code import GAVE_UP, Binding, InvokeCode
from f2wse.psyclone.invokes.description import Invoke
from f2wse.psyclone.invokes.library import Library
from f2wse.psyclone.invokes.meshes import Mesh, Unsuitable
from f2wse.psyclone.invokes.operands import ON_BOTH, ON_DEVICE, Passed, Tables
from f2wse.psyclone.invokes.outlook import Outlook
from f2wse.psyclone.invokes.residents import (
    MOST_HISTORY_BYTES,
    Part,
    Resident,
    Step,
    is_in_range,
    scale_of,
    work_out,
)

# The device's values stand if they are this near to the host's, relative to the largest. By their bytes.
_TOLERANCES = {4: 1e-3, 8: 1e-9}


class Session:
    def __init__(self, outlook: Outlook, library: Library, devices: Devices, link: Link, warn: Warn) -> None:
        self.outlook, self.library, self.devices, self.link, self.warn = outlook, library, devices, link, warn
        self.tables = Tables(link, self._is_stale)
        self.findings = Findings()
        self.residents: dict[int, Resident] = {}  # by the block that each fills
        self.orders: dict[Mesh, Part] = {}
        self.invoke = outlook.latest

    def release(self, blocks: Iterable[int]) -> None:
        """The program has written or freed these."""
        for block in blocks:
            self.residents.pop(block, None)
            self.tables.known.pop(block, None)

    def fetch(self, block: int) -> Array:
        resident = self.residents[block]
        self._bring(list(resident.parts.values()), resident.dtype)
        resident.is_on_host = True
        return resident.gathered()

    def run(self, invoke: Invoke, rows: Sequence[Passed | None]) -> list[float] | None:
        """Gives the reductions, or None if the original loops must run. Then no field has changed."""
        self.invoke = invoke
        try:
            call = Call(invoke, rows, self.tables, self.findings, self.library.kernel)
            return self._run(call)
        except Unsuitable as problem:
            self._fall_back("runs", Refusal(Code.MESH, str(problem), invoke.source))
        except Exception as error:
            if isinstance(error, EOFError | BrokenPipeError):
                raise
            self._fall_back("runs", refusal_for(error, invoke.source))
        return None

    def state_of(self, passed: Passed) -> int:
        """What the program is to assume of its block after a launch."""
        if self._is_stale(passed.block):
            return ON_DEVICE
        return ON_BOTH if passed.block in self.residents or passed.block in self.tables.known else 0

    def _is_stale(self, block: int) -> bool:
        return block in self.residents and not self.residents[block].is_on_host

    def _fall_back(self, verb: str, refusal: Refusal) -> None:
        self.devices.logs[self.invoke.name].fallbacks += 1
        self.warn(refusal.source, f"{self.invoke.name} {verb} on the host: {refusal.reason}", refusal.code)

    # One launch

    def _run(self, call: Call) -> list[float]:
        invoke = call.invoke
        code, translation = self.library.version(invoke, call.setting)
        given = {
            name: value for name, b in code.bindings.items() if (value := self._value(call, b)) is not None
        }
        values = translation.values(given | {name: np.asarray(size) for name, size in code.sizes.items()})
        sizes = {
            size.name: int(values[size.name]) for size in translation.region.sizes if size.name in values
        }
        program, member = self.library.program(translation, sizes)
        scalars = (
            (operand, passed) for operand, passed in zip(invoke.operands, call.passed, strict=True) if passed
        )
        integers = {
            o.text: int(p.scalar) for o, p in scalars if not p.layout.shape and not p.layout.type.is_real
        }
        self.outlook.meet(invoke, call.setting, integers)

        bindings = {name: code.bindings.get(dummy) for name, dummy in translation.dummies.items()}
        arrays = {
            name: b for name, b in bindings.items() if b and b.kind == "array" and name in program.items
        }
        residents = self._residents(call, arrays, program.inputs)
        inputs = {}
        for name in program.inputs:
            if binding := arrays.get(name):
                inputs[name] = residents[binding.operand].parts[binding.key]
            elif (binding := bindings.get(name)) and binding.kind == "order":
                mesh = call.placements[binding.operand].mesh
                inputs[name] = self.orders.setdefault(mesh, Part(mesh.order))
            else:
                inputs[name] = Part(values[name])
        step = Step(program, inputs)
        written = {name: binding for name, binding in arrays.items() if name in program.outputs}
        old = [part for b in written.values() if (part := residents[b.operand].parts.get(b.key))]
        outputs = {name: Part(step=step, name=name) for name in program.outputs}
        results = {dummy: outputs[name] for name, dummy in translation.dummies.items() if name in outputs}
        try:
            self._launch(member, step, outputs, old)
            reductions = self._reductions(code, results)
        except Exception:
            self._take_back(old)
            raise
        for name, binding in written.items():
            residents[binding.operand].parts[binding.key] = outputs[name]
        for position in {binding.operand for binding in written.values()}:
            self._store(call.operand(position), residents[position], step.history_bytes > MOST_HISTORY_BYTES)
        return reductions

    def _value(self, call: Call, binding: Binding) -> Array | None:
        passed = call.passed[binding.operand]
        if not passed or binding.kind in ("array", "order"):
            return None
        if binding.kind == "value":
            return self.tables.read(passed).values
        dim = binding.key[0]
        return np.asarray(passed.lows[dim] + (passed.layout.shape[dim] - 1) * (binding.kind == "high"))

    def _residents(
        self, call: Call, arrays: Mapping[str, Binding], inputs: Sequence[str]
    ) -> dict[int, Resident]:
        """By operand. The program's values are read unless they are known, or will all be overwritten."""
        residents = {}
        for position in dict.fromkeys(binding.operand for binding in arrays.values()):
            passed, placement = call.operand(position), call.placements[position]
            resident = Resident(placement, passed.layout.dtype, {})
            known = self.residents.get(passed.block) if passed.is_whole else None
            overwritten = {
                b.key for name, b in arrays.items() if b.operand == position and name not in inputs
            }
            if known and (known.placement, known.dtype) == (placement, resident.dtype):
                resident = known
            elif known and not known.is_on_host:
                raise Unsuitable("an array is now seen on another function space")
            elif overwritten != placement.places.keys():
                resident.spread(self.link.peek(passed.flat))
                if passed.is_whole:
                    self.residents[passed.block] = resident
            residents[position] = resident
        return residents

    def _launch(self, member: Member, step: Step, outputs: Mapping[str, Part], old: Sequence[Part]) -> None:
        """`old` are the parts that it overwrites."""
        region, devices = member.region, self.devices
        items: list[Scalar | Table | Field] = [*region.scalars, *region.tables, *region.fields]
        types, fields = {item.name: item.type for item in items}, {field.name for field in region.fields}
        for name, part in step.inputs.items():
            if part.contents is None:
                assert part.known is not None
                part.contents = Contents(narrowed(part.known, types[name]))
        devices.kept = {part.contents for part in self._parts() if part.contents}
        try:
            device = devices.load_member(member, devices.logs[self.invoke.name])
            device.kept = devices.kept - {part.contents for part in old}
            for name, part in step.inputs.items():
                assert part.contents
                device.put(name, part.contents if name in fields else part.contents.array)
            device.run()
            for name, part in outputs.items():
                part.contents = (
                    device.result(name) if name in fields else Contents(np.asarray(device.get(name)))
                )
        except DeviceLost as loss:
            self._lose(loss)
            raise

    def _reductions(self, code: InvokeCode, results: Mapping[str, Part]) -> list[float]:
        if (flag := results.get(GAVE_UP)) and flag.contents and flag.contents.array:
            reason = "a kernel logs a message, stops, or reads outside its column or stencil"
            raise Refusal(Code.MESH, reason, self.invoke.source)
        parts = [results[name] for name in code.results]
        for kind, dtype in DEVICE_TYPES.items():
            self._bring(
                [p for p in parts if p.step and p.step.program.items[p.name].type is kind], np.dtype(dtype)
            )
        return [float(part.known) for part in parts if part.known is not None]

    def _store(self, passed: Passed, resident: Resident, is_overdue: bool) -> None:
        """What the program cannot watch is written back at once."""
        self.tables.known.pop(passed.block, None)
        if is_overdue or not passed.is_whole:
            self._bring(list(resident.parts.values()), resident.dtype)
        if passed.is_whole:
            self.residents[passed.block], resident.is_on_host = resident, False
        else:
            self.residents.pop(passed.block, None)
            self.link.poke(passed.flat, resident.gathered())

    # From the device to the host

    def _parts(self) -> list[Part]:
        own = (part for resident in self.residents.values() for part in resident.parts.values())
        return [*own, *self.orders.values()]

    def _bring(self, parts: Sequence[Part], dtype: np.dtype[Any]) -> None:
        """Makes their values known. The host works out those that may have left the device's range."""
        parts = [part for part in parts if part.known is None]
        contents = [part.contents for part in parts if part.contents]
        try:
            if self.devices.loaded:
                self.devices.loaded.fetch(contents)
        except DeviceLost as loss:
            self._lose(loss)
            self._fall_back("is repeated", refusal_for(loss, self.invoke.source))
        except DeviceFault as fault:
            self._fall_back("is repeated", refusal_for(fault, self.invoke.source))
        values = [each.array for each in contents if each.array is not None]
        is_doubtful, is_double = any(part.is_doubtful for part in parts), dtype == np.float64
        if len(values) < len(parts):
            self._take_back([*parts, *self._parts()])
        elif parts and not self.library.is_exact and (is_doubtful or (is_double and not is_in_range(values))):
            work_out(parts)
            if not all(_agree(value, part.known) for value, part in zip(values, parts, strict=True)):
                reason = "a value has left the range of the device's reals"
                self._fall_back(
                    "and the invokes before it are repeated",
                    Refusal(Code.OVERFLOW, reason, self.invoke.source),
                )
                self._take_back([*parts, *self._parts()])
        else:
            for value, part in zip(values, parts, strict=True):
                part.settle(value.astype(dtype))

    def _lose(self, loss: DeviceLost) -> None:
        self.devices.lose(refusal_for(loss, self.invoke.source))
        self._take_back(self._parts())

    def _take_back(self, parts: Sequence[Part]) -> None:
        """The device's values of these are lost, or cannot be trusted."""
        work_out(parts)
        for part in parts:
            part.contents = None


def _agree(value: Array, exact: Array | None) -> bool:
    assert exact is not None
    margin = _TOLERANCES[value.itemsize] * scale_of([exact[np.isfinite(exact)]])
    with np.errstate(all="ignore"):
        return bool(np.allclose(value, exact, rtol=0, atol=margin, equal_nan=True))
