"""One work array that every level sees in its own shape becomes a temporary for each use.

call smooth(u1, work, n1)                call smooth(u1, work_1, n1)
call smooth(u2, work, n2)      ->        call smooth(u2, work_2, n2)

Each use must write all that it reads, and nothing else may need what the array holds.
"""

from contextlib import nullcontext
from dataclasses import dataclass

from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build import callouts
from f2wse.frontend.classify.privatise import is_covered
from f2wse.frontend.normalise.live_out import LiveOut
from f2wse.frontend.overlays.places import arrays_of, require_room, shifted
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Address, Block, CallOut, Index, Load, Loop, Repeat, Storage, Store, Swap, load
from f2wse.loopir.sequences import base_of, offset_of


class _Entangled(Exception):
    """A value may pass from one shape to another."""


@dataclass(frozen=True, slots=True)
class _Use:
    """Statements in a row that see the array as `shape`, if at all."""

    shape: Storage
    statements: Block


def with_scratch_apart(block: Block, live_out: LiveOut, assumptions: Assumptions) -> Block:
    shapes: dict[Storage, set[Storage]] = {}
    for storage in arrays_of(block, with_targets=True):
        shapes.setdefault(base_of(storage), set()).add(storage)
    for base, own in shapes.items():
        is_shared = len(own) > 1 and len(set(map(offset_of, own))) == 1
        is_closed = all(not storage.overlay or storage.ends[-1][1] for storage in own)
        if is_shared and is_closed and base not in live_out and not _is_exposed(block, base):
            with assumptions.tentatively() as keep:
                try:
                    block = _Splitter(own, assumptions).block(block, ())
                except _Entangled:
                    continue
                keep()
    return block


def _is_exposed(block: Block, base: Storage) -> bool:
    """Whether the host, a pointer or a swap may get at it."""
    for statement in loopir.walk(block):
        match statement:
            case CallOut() if callouts.may_read(statement, base) or callouts.may_write(statement, base):
                return True
            case Store(value=Address(view=view)) if view and base_of(view.storage) is base:
                return True
            case Swap(first=first, second=second) if base in (first, second):
                return True
    return bool(base.parent)


class _Splitter:
    def __init__(self, shapes: set[Storage], assumptions: Assumptions) -> None:
        self.shapes = shapes
        self.assumptions = assumptions

    def block(self, block: Block, loops: tuple[Index, ...]) -> Block:
        result: list[loopir.Statement] = []
        uses: list[_Use] = []
        for statement in block:
            own = self.shapes & loopir.mentioned(statement)
            if len(own) > 1:
                result += [*self._apart(uses, loops), self._inside(statement, loops)]
                uses = []
            elif uses and own <= {uses[-1].shape}:
                uses[-1] = _Use(uses[-1].shape, (*uses[-1].statements, statement))
            elif own:
                uses.append(_Use(own.pop(), (statement,)))
            else:
                result.append(statement)
        return (*result, *self._apart(uses, loops))

    def _inside(self, statement: loopir.Statement, loops: tuple[Index, ...]) -> loopir.Statement:
        if not self.shapes.isdisjoint(loopir.used([loopir.map_blocks(statement, lambda _: ())])):
            raise _Entangled
        inner = (*loops, statement.index) if isinstance(statement, Loop | Repeat) else loops
        return loopir.map_blocks(statement, lambda body: self.block(body, inner))

    def _apart(self, uses: list[_Use], loops: tuple[Index, ...]) -> Block:
        """A use that reads first belongs to the one before, whose shape it only spells otherwise."""
        done: Block = ()
        while uses:
            use = uses.pop()
            shape = use.shape
            if self._is_covered(use):
                copy = Storage(base_of(shape).name, shape.type, shape.bounds, "temporary", loops=loops)
                done = _seen_as(use, copy) + done
                continue
            if not uses or uses[-1].shape.rank != shape.rank:
                raise _Entangled
            earlier = uses.pop()
            reason = f"a value passes through {base_of(shape).name} from one shape to another"
            require_room(shape, earlier.shape, reason, self.assumptions, use.statements[0].origin)
            uses.append(_Use(earlier.shape, earlier.statements + _seen_as(use, earlier.shape)))
        return done

    def _is_covered(self, use: _Use) -> bool:
        """Even an unlikely guard is better than a loop that is sure to stay on the host."""
        for mood in (nullcontext, self.assumptions.hopefully):
            with self.assumptions.tentatively() as keep, mood():
                if is_covered(use.statements, use.shape, self.assumptions):
                    keep()
                    return True
        return False


def _seen_as(use: _Use, other: Storage) -> Block:
    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.storage is use.shape:
            return load(other, *shifted(node.subscripts, use.shape, other))
        return node

    return loopir.rewrite_block(use.statements, change)
