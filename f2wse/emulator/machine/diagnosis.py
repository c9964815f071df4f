"""Says what went wrong in CSL terms: where a fault arose, and who waits for what in a deadlock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import NamedTuple

from f2wse.emulator.machine.fabric import Fabric
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.image import POSITIONS
from f2wse.emulator.machine.services import Pe
from f2wse.emulator.machine.transfers import Transfer

_MAX_DETAILS = 24


class Finding(NamedTuple):
    at: str
    pe: Pe
    text: str


def locate(fault: Fault, frames: Iterable[tuple[FrameType, int]]) -> Fault:
    """Fills in the innermost position in user code, and the PE, from Python frames, outermost first."""
    at, pe = None, None
    for frame, line in frames:
        positions = frame.f_globals.get(POSITIONS)
        if positions and not (at and positions[line - 1].startswith("<")):
            at = positions[line - 1]
        owner = None if positions else frame.f_locals.get("self")
        owner = owner.core if isinstance(owner, Transfer) else owner
        if isinstance(owner, Pe) and pe is None:
            pe = owner
    if at and (fault.at is None or fault.at.startswith("<")):
        fault.at = at
    if pe:
        fault.at, fault.pe = fault.at or pe.image.info.at, fault.pe or str(pe)
    return fault


def _operations(pe: Pe) -> Iterator[Finding]:
    for transfer in pe.flying:
        holds = "" if transfer.plan.site.settings.is_async else "; it is synchronous, so no task can run"
        yield Finding(transfer.plan.site.at, pe, transfer.describe() + holds)


def _tasks(pe: Pe) -> Iterator[Finding]:
    for slot, task in pe.tasks.items():
        if pe.activated >> slot & 1:
            why = "is blocked" if pe.blocked >> slot & 1 else "cannot start"
            yield Finding(task.at, pe, f"task '{task.name}' is activated but {why}")
        if slot in pe.merged:
            text = f"task '{task.name}' was activated again before it ran; activations are not counted"
            yield Finding(task.at, pe, text)


def _wavelets(pe: Pe, fabric: Fabric) -> Iterator[Finding]:
    at = pe.latest.at if pe.latest else pe.image.info.at
    routers = (fabric.routers.get((pe.cell, color)) for color in fabric.artifact.colors)
    inlets = (
        [inlet for router in routers if router for inlet in router.inlets.values()] if fabric.routers else []
    )
    for buffer in (*pe.ports.values(), *pe.output_queues.values(), *inlets):
        if buffer.count:
            yield Finding(at, pe, f"{buffer.count} wavelet(s) wait in {buffer.name}")


def _report(headline: str, findings: Sequence[Finding]) -> Fault:
    details = [f"{at}: note: {pe}: {text}" for at, pe, text in findings[:_MAX_DETAILS]]
    if len(findings) > _MAX_DETAILS:
        details.append(f"... and {len(findings) - _MAX_DETAILS} more")
    return Fault(headline, findings[0].at, findings[0].pe, details)


def deadlock(pes: Sequence[Pe], fabric: Fabric, waiting_for: str) -> Fault:
    """PEs that are stuck with nothing in flight come first: the others usually wait for them."""
    causes, effects = [], []
    for pe in pes:
        findings = [*_operations(pe), *_tasks(pe), *_wavelets(pe, fabric)]
        if pe.launched and not pe.flying:
            latest = pe.latest or pe.launched
            text = (
                f"has nothing left to run, but never called unblock_cmd_stream() after '{pe.launched.name}'; "
                f"it last ran '{latest.name}'"
            )
            causes += [*findings, Finding(latest.at, pe, text)]
        else:
            effects += findings
    headline = f"deadlock (kernel stall): {waiting_for}"
    return _report(headline, causes + effects) if causes or effects else Fault(headline)


def leftovers(pes: Sequence[Pe], fabric: Fabric) -> Fault | None:
    findings = [finding for pe in pes for finding in (*_operations(pe), *_wavelets(pe, fabric))]
    return (
        _report("wavelets or operations are left over at the end of the launch", findings)
        if findings
        else None
    )


def late_work(pes: Sequence[Pe]) -> Fault | None:
    for pe in pes:
        if pe.latest and pe.work_at_unblock not in (None, (pe.vector_ops + pe.scalar_ops, pe.latest)):
            message = (
                f"'{pe.latest.name}' works on after unblock_cmd_stream(), so the host may read stale data"
            )
            return Fault(message, pe.latest.at, pe)
    return None
