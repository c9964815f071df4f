"""An open boundary that a mask locates works in place, and yet is no recurrence. The host checks the mask.

if (mask(i) < 0) u(i) = u(i + 1)             both as vector statements, provided that no point
if (mask(i + 1) < 0) u(i) = u(i - 1)   ->    which they store into is read by a later one
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from f2wse.analysis.effects import Path
from f2wse.fortran.operations import COMPARISONS, apply, both, conjuncts, constant
from f2wse.fortran.tree import LOGICAL, Expr, Operation
from f2wse.frontend.vectorise.dependence import Edge
from f2wse.frontend.vectorise.if_conversion import IfConverter
from f2wse.frontend.vectorise.scalar_expansion import may_trap
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, plus
from f2wse.loopir.guarded_stores import GuardedStore
from f2wse.loopir.nodes import Bound, Index, Load, Nowhere, Storage, is_invariant


class LocatedEdges:
    def __init__(self, nest: IfConverter, stores: Sequence[GuardedStore]) -> None:
        self.assumptions = nest.assumptions
        self._definitions = {store.target: store.value for store in stores if store.defines}
        self._region = nest.live.block
        self._arrays: set[Storage] | None = None

    def without_flow(self, edges: list[Edge]) -> list[Edge]:
        """Those that remain under the guards, which this adds. The first call has all edges of the nest."""
        if self._arrays is None:
            self._arrays = set(self._with_two_sides(edges))
        return [edge for edge in edges if not self._is_ruled_out(edge)]

    def _with_two_sides(self, edges: list[Edge]) -> Iterator[Storage]:
        """Under one mask a point takes from the neighbour ahead, and under another from the one behind.

        A recurrence under a mask does not look so, and the guard would only send it to the host.
        """
        carried = [e for e in edges if e.carrier and e.source.is_write != e.sink.is_write]

        @cache
        def mask(store: GuardedStore) -> frozenset[Expr]:
            return frozenset(test for test in self._mask(store) if loopir.accesses(test))

        # A long nest has many thousands of edges, so each is looked at once.
        sides: dict[Storage, set[frozenset[Expr]]] = defaultdict(set)
        ahead: dict[tuple[Storage, object], set[frozenset[Expr]]] = defaultdict(set)
        for edge in carried:
            storage = edge.sink.element.storage
            sides[storage].add(mask(edge.source.store if edge.source.is_write else edge.sink.store))
            if edge.sink.is_write:
                ahead[storage, edge.carrier].add(mask(edge.source.store))
        for flow in (edge for edge in carried if edge.source.is_write):
            storage, behind = flow.sink.element.storage, mask(flow.sink.store)
            others = ahead[storage, flow.carrier] & sides[storage] - {behind, frozenset()}
            if behind and behind in sides[storage] and others:
                yield storage

    def _is_ruled_out(self, edge: Edge) -> bool:
        writer, reader, storage = edge.source, edge.sink, edge.sink.element.storage
        if not edge.carrier or storage not in (self._arrays or ()) or not writer.is_write or reader.is_write:
            return False
        levels = reader.store.levels
        shifts = _shifts(reader.element, writer.element)
        if shifts is None or levels != writer.store.levels or shifts.keys() != {x.index for x in levels}:
            return False
        reads, writes = self._mask(reader.store), self._mask(writer.store)
        ends = [end for level in levels for end in level.ends]
        if not (loopir.accesses(*reads) and loopir.accesses(*writes) and all(map(self._suits_host, ends))):
            return False
        if not all(level.on_grid and is_invariant(end) for level in levels for end in level.ends):
            return False
        for level in (level for level in levels if constant(shifts[level.index]) != 0):
            writes += (apply("le", level.ends[0], level.index), apply("le", level.index, level.ends[1]))

        def at_writer(node: Expr) -> Expr:
            return plus(node, shifts[node]) if isinstance(node, Index) else node

        meets = loopir.rewrite(both(*reads, *(loopir.rewrite(test, at_writer) for test in writes)), _clamped)
        check = Nowhere(LOGICAL, tuple((level.index, *level.ends) for level in levels), meets)
        reason = f"the mask lets {loopir.show(reader.element)} be read after the same loop has stored it"
        self.assumptions.require_for(check, reason, reader.store.origin)
        return True

    def _mask(self, store: GuardedStore) -> list[Expr]:
        """What the host can tell of the points at which the store matters."""
        own = {level.index for level in store.levels}
        tests = (test for guard in store.guards + store.matters for test in conjuncts(self._inlined(guard)))
        return [
            test for test in dict.fromkeys(tests) if loopir.indices(test) <= own and self._suits_host(test)
        ]

    def _suits_host(self, expr: Expr) -> bool:
        """Whether the host can evaluate it at any point before the region starts, without a fault."""
        for node in loopir.nodes(expr):
            if isinstance(node, Load | Bound) and node.storage.tag:
                return False
            if isinstance(node, Load):
                highs = (high for _, high in node.storage.bounds)
                if not self._is_fixed(node.storage) or any(
                    isinstance(x, Bound) and x.is_unknown for x in highs
                ):
                    return False
            if isinstance(node, Operation) and not is_invariant(node):
                computes = node.name not in COMPARISONS and node.type.base == "real"
                if computes or may_trap(node):
                    return False
        return True

    def _is_fixed(self, storage: Storage) -> bool:
        """A call-out that could reach a mask only by a way round is then checked not to change it."""
        if storage.invariant or storage.role != "host" or storage.members or not storage.rank:
            return storage.invariant
        written, named = self._changes
        aliases = (own for own in written if self.assumptions.has_levels and own.path == storage.path)
        return storage not in written and storage.path not in named and not any(aliases)

    @cached_property
    def _changes(self) -> tuple[set[Storage], set[Path]]:
        hosts = (s for s in loopir.walk(self._region) if isinstance(s, loopir.CallOut))
        return loopir.written(self._region), {path for host in hosts for path in host.effects.writes}

    def _inlined(self, expr: Expr) -> Expr:
        def change(node: Expr) -> Expr:
            is_defined = isinstance(node, Load) and node in self._definitions
            return self._inlined(self._definitions[node]) if isinstance(node, Load) and is_defined else node

        return loopir.rewrite(expr, change)


def _shifts(read: Load, write: Load) -> dict[Index, Expr] | None:
    """From the iteration that reads an element to the one that writes it."""
    found: dict[Index, Expr] = {}
    for ours, theirs in zip(map(affine, read.subscripts), map(affine, write.subscripts), strict=True):
        gap = ours - theirs
        if not is_invariant(gap.expr) or (not ours.indices and gap.value != 0):
            return None
        for index in ours.indices:
            if ours.terms[index] != 1 or index in found or not is_invariant(ours.without(index).expr):
                return None
            found[index] = gap.expr
    return found


def _clamped(node: Expr) -> Expr:
    """The source reads no mask outside its bounds, so there the other tests decide."""
    if not isinstance(node, Load) or is_invariant(node):
        return node
    pairs = zip(node.subscripts, node.storage.bounds, strict=True)
    return loopir.load(node.storage, *(apply("max", low, apply("min", x, high)) for x, (low, high) in pairs))
