"""Which statements the host can run while the device waits, and what that makes it touch.

For a statement of an inlined procedure the host repeats the calls that lead there. Each procedure on the
way only does the next call, or the statement, and returns.
"""

from collections.abc import Sequence

from f2wse.analysis.effects import NOTHING, Effects, declared_bounds
from f2wse.analysis.splicing import can_be_copied
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.frontend.build.copy_in import copies_into
from f2wse.frontend.build.storage import Storages
from f2wse.frontend.context import Context
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, CallOut, Declined, Frame, Origin, Storage

EXPECTED = (
    Code.HOST_STATEMENT,
    Code.CALL,
    Code.DIRECTIVE,
)  # codes of call-outs that nobody would hope to avoid


def is_possible(context: Context, origin: Origin, site: tree.Scope) -> bool:
    statement, frame = origin.statement, origin.frame
    effects = context.effects.of(statement)
    if ("branch", None) in effects.escapes or statement.scope is not _base(frame, site):
        return False
    if any(path[0].has("intent(out)") for path in effects.writes) and frame.caller:
        return False  # the next visit would make it undefined again
    if any(_is_in_recursion(path[0], frame) for path in effects.writes | effects.lent | effects.reshapes):
        return False  # effects do not tell the locals of one call from those of another
    return can_be_copied(statement) and can_enter(context, frame, site)


def _is_in_recursion(symbol: tree.Symbol, frame: Frame) -> bool:
    """Whether the call is within a recursive one, and the variable may be a local of that."""
    units = [outer.unit for outer in frame.chain()]
    is_passed = symbol.has("dummy") and len(set(units)) < len(units)
    return is_passed or (not symbol.is_static and units.count(symbol.scope.unit) > 1)


def _base(frame: Frame, site: tree.Scope) -> tree.Scope:
    """The scope in which the frame's host code stands. It cannot see into a BLOCK or ASSOCIATE."""
    return frame.unit if frame.caller else site


def can_enter(context: Context, frame: Frame, site: tree.Scope) -> bool:
    """Whether repeating the calls that lead to the frame gives each dummy its first meaning."""
    for inner in frame.chain():
        if not inner.caller:
            return True
        call, unit = inner.call, inner.unit
        if call is None or call.scope is not _base(inner.caller, site) or unit.is_pure:
            return False
        if "elemental" in unit.attributes:
            return False
        if any(copy.dummy.has("intent(out)") for copy in copies_into(inner)):
            return False  # such a copy starts undefined, and overwrites the variable on return
        values = [value for value in (*call.invocation.args, *declared_bounds(unit)) if value]
        if any(isinstance(e, tree.Invocation) for value in values for e in tree.subexpressions(value)):
            return False
        changes, inside = context.effects.of(call), context.effects.of_block(unit.body)
        copied = [(symbol,) for symbol in unit.symbols() if symbol.has("value")]
        if any(map(changes.may_write, _evaluated(context, call).reads)):
            return False
        if any(map(inside.may_write, [*copied, *context.effects.of_values(declared_bounds(unit)).reads])):
            return False
    return True


def _evaluated(context: Context, call: tree.Call) -> Effects:
    """What the call statement itself reads. A variable is only pointed at."""
    args = [arg for arg in call.invocation.args if arg]
    assert call.invocation.procedure
    procedure = call.invocation.procedure
    copied = [
        arg
        for name, arg in zip(procedure.dummies, call.invocation.args, strict=True)
        if isinstance(dummy := procedure.names.get(name), tree.Symbol) and dummy.has("value")
    ]
    parts = [e for arg in args for e in (tree.operands(arg) if isinstance(arg, tree.Designator) else [arg])]
    return context.effects.of_values([*parts, *copied])


def visiting(context: Context, storages: Storages, frame: Frame) -> Effects:
    """What the host reads on its way into the frame."""
    total = NOTHING
    for inner in frame.chain():
        if inner.caller and inner.call:
            total |= storages.translate(_evaluated(context, inner.call), inner.caller)
            total |= storages.translate(context.effects.of_values(declared_bounds(inner.unit)), inner)
    return total


def refuse_idle(origin: Origin, block: Sequence[loopir.Statement]) -> None:
    """One pause is enough for a loop or call in which the device would only wait for the host."""
    statement, hosts = origin.statement, [s for s in loopir.walk(block) if isinstance(s, CallOut)]
    if not hosts or not isinstance(statement, tree.Do | tree.While | tree.Concurrent | tree.Call):
        return
    if isinstance(statement, tree.Call) and not any(isinstance(s, CallOut | loopir.Loop) for s in block):
        return  # the device decides whether there is anything to do
    loops = (s for s in loopir.walk(block) if isinstance(s, loopir.Loop))
    if (all(any(isinstance(s, CallOut) for s in loopir.walk(loop.body)) for loop in loops)) and (
        not any(isinstance(s, loopir.Swap) or _moves_pointer(s) for s in loopir.walk(block))
    ):
        raise gravest([host for host in hosts if host.origin.arms == origin.arms] or hosts)


def gravest(hosts: Sequence[CallOut]) -> Declined:
    """The reason that a user would least expect."""
    reasons = [reason for host in hosts for reason in host.reasons]
    return next((reason for reason in reasons if reason.code not in EXPECTED), reasons[0])


def _moves_pointer(statement: loopir.Statement) -> bool:
    return isinstance(statement, loopir.Store) and statement.target.storage.is_tag


def joined(block: Block) -> Block:
    """With one pause for neighbouring statements."""
    result: list[loopir.Statement] = []
    for statement in block:
        last = result[-1] if result else None
        if isinstance(statement, CallOut) and isinstance(last, CallOut) and _follows(statement, last):
            statements, effects = last.statements + statement.statements, last.effects.then(statement.effects)
            reasons, operands = last.reasons + statement.reasons, last.operands + statement.operands
            result[-1] = CallOut(last.origin, statements, effects, reasons, statement.jumps, operands)
        else:
            result.append(loopir.map_blocks(statement, joined))
    return tuple(result)


def _follows(second: CallOut, first: CallOut) -> bool:
    """Not as the copies of an unrolled loop do."""
    is_beside = second.origin.frame is first.origin.frame and second.origin.arms == first.origin.arms
    return is_beside and second.statements[0] not in first.statements


def is_visible(host: CallOut, storage: Storage) -> bool:
    """A local of one call is not the same local of another."""
    return bool(storage.path) and (storage.owner is None or host.origin.frame.is_within(storage.owner))


def may_read(host: CallOut, storage: Storage) -> bool:
    """Also if it may write only part of the storage, which then has to be current."""
    if not is_visible(host, storage) or storage.role == "temporary":
        return any(storage in operand.storages for operand in host.operands)
    if storage.is_tag:
        return host.effects.may_name(storage.path)
    partly = host.effects.may_write(storage.path) and storage.path not in host.effects.kills
    return partly or host.effects.may_read(storage.path)


def may_write(host: CallOut, storage: Storage) -> bool:
    if not is_visible(host, storage) or storage.role in ("temporary", "constant") or storage.is_tag:
        return False
    root = storage.path[0]
    if root.has("parameter") or (root.has("intent(in)") and not any(s.has("pointer") for s in storage.path)):
        return False
    return host.effects.may_write(storage.path) or host.effects.may_lend(storage.path)
