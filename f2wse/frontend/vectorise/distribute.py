"""Loop distribution, after Allen and Kennedy. Each cycle of dependences keeps one sequential loop, a sweep.

    do j = 2, m
      do i = 1, n                          forall (j = 2:m, i = 1:n) v(i, j) = w(i, j)
        v(i, j) = w(i, j)          ->      do j = 2, m
        u(i, j) = u(i, j - 1)                forall (i = 1:n) u(i, j) = u(i, j - 1)

Node splitting breaks a cycle that only overwriting closes, and array contraction shrinks the temporaries.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise

from f2wse.codes import Code
from f2wse.fortran.tree import Expr
from f2wse.frontend.classify.components import MOST_AXES
from f2wse.frontend.vectorise.dependence import Dependences, Edge
from f2wse.frontend.vectorise.if_conversion import IfConverter
from f2wse.frontend.vectorise.last_value import in_last_iteration
from f2wse.frontend.vectorise.located_edges import LocatedEdges
from f2wse.frontend.vectorise.vector_code import statements_for
from f2wse.loopir import nodes as loopir
from f2wse.loopir.guarded_stores import GuardedStore, Level, narrowed
from f2wse.loopir.nodes import Declined, Index, Load, Origin, Storage, load, show
from f2wse.loopir.scaled import scaled


@dataclass(frozen=True, slots=True)
class Sweep:
    """Why a loop over the grid runs sequentially."""

    code: Code
    reason: str
    origin: Origin


class Distributor:
    def __init__(self, nest: IfConverter, sweeps: dict[Index, Sweep], crowded: Sequence[Declined]) -> None:
        self.crowded = crowded
        self.nest = nest
        self.assumptions = nest.assumptions
        self.sweeps = sweeps

    def run(self, converted: list[GuardedStore]) -> loopir.Nest:
        stores = in_last_iteration(converted, self.nest.own)
        self.located = LocatedEdges(self.nest, stores)
        free = frozenset(level.index for store in stores for level in store.levels)
        body = self._contracted(tuple(self._ordered(stores, free, assume=False)))
        return loopir.Nest(self.nest.nest.origin, body)

    def _edges(self, stores: Sequence[GuardedStore], free: frozenset[Index], assume: bool) -> list[Edge]:
        with nullcontext() if assume else self.assumptions.proved_only():
            return self.located.without_flow(Dependences(stores, free, self.assumptions).edges())

    def _ordered(
        self, stores: Sequence[GuardedStore], free: frozenset[Index], assume: bool
    ) -> Iterator[loopir.Statement]:
        edges = self._edges(stores, free, assume)
        surplus = self._surplus(stores, free)
        tied = [[store for store in stores if level in store.levels] for level in surplus]
        for group in strong_components(stores, edges, tied):
            inner = [edge for edge in edges if edge.source.store in group and edge.sink.store in group]
            forced = [
                (level.index, Sweep(self.crowded[0].code, self.crowded[0].reason, level.origin))
                for level in surplus
                if all(level in store.levels for store in group)
            ] or [found for store in group for found in self._forced(store, free)]
            is_free = all(edge.is_harmless for edge in inner)
            if is_free and not forced:
                forced = list(self._overwriting(group[0], free))
            if is_free and not forced:
                yield from statements_for(group[0], free, self.assumptions, self.nest.own, self.nest.outer)
            elif not assume and self._assuming_helps(group, free, inner):
                yield from self._ordered(group, free, assume=True)
            elif not self._is_wavefront(group, free, inner) and (
                copied := self._with_early_copy(group, inner)
            ):
                yield from self._ordered(copied, free, assume)
            else:
                yield self._sweep(group, free, inner, dict(forced), assume)

    def _surplus(self, stores: Sequence[GuardedStore], free: frozenset[Index]) -> list[Level]:
        """The loops along a column that hold another, for which no axis is left."""
        nests = (
            [x for x in store.levels if x.on_grid and x.index in free] for store in stores if self.crowded
        )
        return list(dict.fromkeys(levels[MOST_AXES - 1] for levels in nests if len(levels) > MOST_AXES))

    def _assuming_helps(
        self, group: Sequence[GuardedStore], free: frozenset[Index], edges: list[Edge]
    ) -> bool:
        with self.assumptions.tentatively():
            fewer = self._edges(group, free, assume=True)
        return sum(not edge.is_harmless for edge in fewer) < sum(not edge.is_harmless for edge in edges)

    def _forced(self, store: GuardedStore, free: frozenset[Index]) -> Iterator[tuple[Index, Sweep]]:
        """The loops that no vector statement could stand for."""
        for level in store.levels:
            if level.index in free and not level.on_grid:
                reason = f"the loop over {level.index.name} does not run along the grid"
                yield level.index, Sweep(Code.SUBSCRIPT, reason, level.origin)
        for access in (store.target, *store.reads()):
            on_grid = access.storage in self.nest.shapes.fields or access.storage in self.nest.own
            seen: set[Index] = set()
            for subscript in access.subscripts:
                form, own = scaled(subscript, free), loopir.indices(subscript) & free
                simple = not own or bool(form and (form.divisor == 1 or access != store.target))
                if not (on_grid and simple) or own & seen:
                    reason = _misplaced(access, own, simple, on_grid)
                    yield from ((index, Sweep(Code.SUBSCRIPT, reason, store.origin)) for index in own)
                seen |= own
        kept = loopir.indices(store.target) & free
        if store.operator and sum(level.index in free - kept for level in store.levels) > 1:
            reason = f"{show(store.target)} sums over two of the grid's axes"
            yield from ((index, Sweep(Code.RECURRENCE, reason, store.origin)) for index in kept)
        elif store.operator and kept:  # only a fold into one element is a reduction
            used = loopir.indices(store.value, *store.guards) if store.operator != "add" else free
            for level in (x for x in store.levels if x.index in (free - kept) & used):
                reason = (
                    f"the iterations of the loop over {level.index.name} all store into {show(store.target)}"
                )
                if level.index.is_implied:
                    reason = f"{store.target.storage.name} is taken over one line of the grid at a time"
                yield level.index, Sweep(Code.RECURRENCE, reason, store.origin)

    def _overwriting(self, store: GuardedStore, free: frozenset[Index]) -> Iterator[tuple[Index, Sweep]]:
        """A loop of at most one iteration has no dependence, but a statement cannot range over it either."""
        ranges, guards = narrowed(store, free)
        lost = (
            set() if store.operator else loopir.indices(store.value, *guards) - loopir.indices(store.target)
        )
        for index in (index for index in ranges if index in lost and ranges[index].only is None):
            if index in self.nest.shapes.loops and self.nest.shapes.trips(index) in (0, 1):
                self.nest.short_loops.append(index)
            yield (
                index,
                Sweep(Code.RECURRENCE, _order_matters(store.target.storage.name, index.name), store.origin),
            )

    def _is_wavefront(self, group: Sequence[GuardedStore], free: frozenset[Index], edges: list[Edge]) -> bool:
        """Whether two loops must be swept in any case, so that copies of old values would only take room."""
        carriers = {edge.carrier for edge in edges if edge.carrier and _is_flow(edge)}
        swept = {level.index for level in group[0].levels if level.on_grid} - free
        return bool(carriers) and len(carriers | swept) > 1 and not any(edge.at_once for edge in edges)

    def _with_early_copy(self, group: Sequence[GuardedStore], edges: list[Edge]) -> list[GuardedStore] | None:
        """Reading old values ahead of everything else breaks a cycle that only their overwriting closes."""
        fed = [edge.sink for edge in edges if edge.source.is_write]
        for edge in edges:
            read = edge.source
            if read.is_write or read in fed or edge.is_harmless or read.element.storage in self.nest.own:
                continue
            if (read.store.value != read.element or read.store.target.storage not in self.nest.own) and (
                read.element.subscripts and read.element not in loopir.loads(*read.store.target.subscripts)
            ):
                position = group.index(read.store)
                return [
                    *group[:position],
                    *self.nest.copy_early(read.store, read.element),
                    *group[position + 1 :],
                ]
        return None

    def _sweep(
        self,
        group: Sequence[GuardedStore],
        free: frozenset[Index],
        edges: list[Edge],
        forced: dict[Index, Sweep],
        assume: bool,
    ) -> loopir.Loop:
        shared = [x for x in group[0].levels if x.index in free and all(x in store.levels for store in group)]
        carrying = {edge.carrier: edge for edge in sorted(edges, key=_is_flow) if not edge.is_harmless}
        legal = [level for level in shared if _may_go_outside(level, edges)]
        if not legal:
            reason = f"the elements of {group[0].target.storage.name} cannot be computed in any regular order"
            raise Declined(Code.RECURRENCE, reason, group[0].origin)
        level = min(legal, key=lambda level: (level.index not in forced, level.index not in carrying))
        body = tuple(self._ordered(group, free - {level.index}, assume))
        loop = loopir.Loop(level.origin, level.index, None, level.first, level.last, level.step, body)
        if level.on_grid:
            edge = carrying.get(level.index) or next(iter(carrying.values()), None)
            cause = forced.get(level.index) or (edge and _recurrence(edge))
            self.sweeps[loop.index] = cause or next(iter(forced.values()))
        return loop

    def _contracted(self, block: loopir.Block) -> loopir.Block:
        """A temporary that lives within one iteration of a sweep needs no dimension for it."""
        uses: dict[Storage, list[tuple[Load, tuple[loopir.Loop, ...]]]] = {}

        def visit(body: loopir.Block, loops: tuple[loopir.Loop, ...]) -> None:
            for statement in body:
                for access in loopir.accesses(*loopir.expressions(statement)):
                    if access.storage in self.nest.own:
                        uses.setdefault(access.storage, []).append((access, loops))
                for inner in loopir.blocks(statement):
                    visit(inner, (*loops, statement) if isinstance(statement, loopir.Loop) else loops)

        visit(block, ())
        kept: dict[Storage, list[int]] = {}
        smaller: dict[Storage, Storage] = {}
        for storage, own in uses.items():
            around = {loop.index for loop in own[0][1] if all(loop in loops for _, loops in own)}
            same = [{access.subscripts[dim] for access, _ in own} for dim in range(storage.rank)]
            dropped = {dim: x for dim, (x, *others) in enumerate(same) if not others and x in around}
            if len(dropped) == storage.rank > 1 and all(index in self.sweeps for index in dropped.values()):
                dropped.popitem()  # all PEs share a scalar, but in a wavefront each is at a point of its own
            kept[storage] = [dim for dim in range(storage.rank) if dim not in dropped]
            loops = (*storage.loops, *(index for index in dropped.values() if isinstance(index, Index)))
            ends = tuple(storage.bounds[dim] for dim in kept[storage])
            smaller[storage] = replace(storage, ends=ends, loops=loops) if dropped else storage

        def change(node: Expr) -> Expr:
            if isinstance(node, Load) and node.storage in kept:
                return load(smaller[node.storage], *(node.subscripts[dim] for dim in kept[node.storage]))
            return node

        return loopir.rewrite_block(block, change)


def _misplaced(access: Load, counters: set[Index], is_simple: bool, on_grid: bool) -> str:
    name = access.storage.name
    if is_simple and not on_grid:
        return f"{name} does not lie on the loop's grid, as when one of its dimensions counts the steps"
    if is_simple:
        return f"one loop counter runs along two dimensions of {name}"
    if any(index.is_implied for index in counters):
        return f"the section of {name} is reversed or has an uneven stride, so it lies beside no other"
    return f"a subscript of {show(access)} is not one loop counter plus a fixed offset"


def _is_flow(edge: Edge) -> bool:
    return edge.source.is_write and not edge.sink.is_write


def _may_go_outside(level: Level, edges: list[Edge]) -> bool:
    return not any(level.index in edge.at_once or -1 in edge.signs.get(level.index, ()) for edge in edges)


def _recurrence(edge: Edge) -> Sweep:
    sink, name = edge.sink, edge.carrier.name if edge.carrier else ""
    storage = sink.element.storage
    what = show(sink.element) if storage.path else storage.name
    if _is_flow(edge):
        reason = (
            f"{what} uses what an earlier iteration of the loop over {name} has stored, a true dependence"
        )
    else:
        reason = _order_matters(what, name)
    return Sweep(Code.RECURRENCE, reason, sink.store.origin)


def _order_matters(what: str, counter: str) -> str:
    return f"the iterations of the loop over {counter} all store into {what}, so their order matters"


def strong_components(
    stores: Sequence[GuardedStore], edges: list[Edge], tied: list[list[GuardedStore]]
) -> Iterator[list[GuardedStore]]:
    """The strongly connected components, in an order that the edges allow and is closest to the source's."""
    number = {store: position for position, store in enumerate(stores)}
    reach = [1 << position for position in range(len(stores))]
    pairs = [(edge.source.store, edge.sink.store) for edge in edges]
    pairs += (pair for ring in tied for pair in pairwise([*ring, ring[0]]))
    links = sorted({(number[source], number[sink]) for source, sink in pairs}, reverse=True)
    changed = True
    while changed:
        changed = False
        for source, sink in links:
            changed |= bool(reach[sink] & ~reach[source])
            reach[source] |= reach[sink]
    groups: dict[int, list[int]] = {}  # members of one cycle reach the same stores
    for position, reached in enumerate(reach):
        groups.setdefault(reached, []).append(position)
    sorter: TopologicalSorter[int] = TopologicalSorter({group[0]: [] for group in groups.values()})
    for source, sink in links:
        if reach[source] != reach[sink]:
            sorter.add(groups[reach[sink]][0], groups[reach[source]][0])
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for first in sorter.get_ready():
            heappush(ready, first)
        first = heappop(ready)
        yield [stores[position] for position in groups[reach[first]]]
        sorter.done(first)
