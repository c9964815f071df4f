"""A nest as a list of guarded stores, each inside rectangular loops."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from f2wse.fortran.operations import COMPARISONS, constant
from f2wse.fortran.tree import Expr, Operation
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.nodes import Index, Load, Origin, is_invariant


@dataclass(frozen=True, slots=True, eq=False)
class Level:
    """A loop. One over the grid runs from `first` to `last` in steps of 1 or -1; guards do the rest."""

    origin: Origin
    index: Index
    first: Expr
    last: Expr
    step: Expr
    on_grid: bool

    @property
    def direction(self) -> int | None:
        step = constant(self.step)
        return None if step is None else 1 if step > 0 else -1

    @property
    def ends(self) -> tuple[Expr, Expr]:
        """The lower one first."""
        return (self.last, self.first) if self.direction == -1 else (self.first, self.last)


@dataclass(frozen=True, slots=True, eq=False)
class GuardedStore:
    origin: Origin
    levels: tuple[Level, ...]
    guards: tuple[Expr, ...]
    target: Load
    value: Expr
    deferred: tuple[Index, ...] = ()
    # How the value is folded into the target: "add", "max", "min", or "set" for one that never differs.
    operator: str | None = None
    defines: bool = False  # the target is a temporary that nobody reads where a guard fails
    matters: tuple[Expr, ...] = ()  # guards that it does without, since its value is unused where they fail

    def reads(self) -> list[Load]:
        """Without the target of a fold."""
        limits = (end for x in self.levels if not x.on_grid for end in (x.first, x.last, x.step))
        return list(
            dict.fromkeys(loopir.accesses(*self.guards, *self.target.subscripts, self.value, *limits))
        )


@dataclass(frozen=True, slots=True)
class Interval:
    """From the largest of `lows` to the smallest of `highs`."""

    lows: tuple[Affine, ...] = ()
    highs: tuple[Affine, ...] = ()

    @property
    def only(self) -> Affine | None:
        """The one value that it can hold, if there is no room for more."""
        return next((low for low in self.lows for high in self.highs if (high - low).value == 0), None)

    def __add__(self, offset: Affine) -> "Interval":
        return Interval(tuple(low + offset for low in self.lows), tuple(high + offset for high in self.highs))

    def __mul__(self, factor: int) -> "Interval":
        """The factor is positive."""
        return Interval(tuple(low * factor for low in self.lows), tuple(high * factor for high in self.highs))

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(_tightest(self.lows + other.lows, 1), _tightest(self.highs + other.highs, -1))


def _tightest(ends: tuple[Affine, ...], sign: int) -> tuple[Affine, ...]:
    best: dict[object, Affine] = {}
    for end in ends:
        key = frozenset(end.terms.items())
        if key not in best or sign * (end.constant - best[key].constant) > 0:
            best[key] = end
    return tuple(best.values())


def point(position: Affine) -> Interval:
    return Interval((position,), (position,))


def interval_of(level: Level) -> Interval:
    if level.direction is None:
        return Interval()
    low, high = level.ends
    return Interval((affine(low),), (affine(high),))


def narrowed(store: GuardedStore, free: Collection[Index]) -> tuple[dict[Index, Interval], list[Expr]]:
    """The ranges of the `free` counters as the guards cut them, and the guards that are left."""
    ranges = {level.index: interval_of(level) for level in store.levels if level.index in free}
    rest = []
    for guard in store.guards:
        if cut := cut_by(guard, ranges):
            ranges[cut[0]] &= cut[1]
        else:
            rest.append(guard)
    return ranges, rest


def is_empty(store: GuardedStore) -> bool:
    """Whether the guards leave one of its loops over the grid no iteration, whatever the sizes."""
    ranges = narrowed(store, [level.index for level in store.levels if level.on_grid])[0].values()
    return any(((high - low).value or 0) < 0 for own in ranges for low in own.lows for high in own.highs)


def cut_by(guard: Expr, ranges: dict[Index, Interval]) -> tuple[Index, Interval] | None:
    """The counter that the guard limits, and to what."""
    if not (
        isinstance(guard, Operation) and guard.name in COMPARISONS and guard.args[0].type.base == "integer"
    ):
        return None
    gap = affine(guard.args[0]) - affine(guard.args[1])
    index = next(iter(gap.indices), None)
    if (
        index is None
        or index not in ranges
        or abs(gap.terms[index]) != 1
        or not is_invariant(gap.without(index).expr)
    ):
        return None
    sign = gap.terms[index]
    limit = gap.without(index) * -sign
    if guard.name == "eq":
        return index, point(limit)
    if guard.name == "ne":
        if any((low - limit).value == 0 for low in ranges[index].lows):
            return index, Interval(lows=(limit + 1,))
        at_top = any((high - limit).value == 0 for high in ranges[index].highs)
        return (index, Interval(highs=(limit - 1,))) if at_top else None
    strict = guard.name in ("lt", "gt")
    if (guard.name in ("gt", "ge")) == (sign > 0):
        return index, Interval(lows=(limit + strict,))
    return index, Interval(highs=(limit - strict,))


def congruences(store: GuardedStore) -> Iterator[tuple[Affine, int]]:
    """Amounts that the guards make multiples of a number, such as `i + j` on the red points."""
    for guard in store.guards + store.matters:
        if (
            isinstance(guard, Operation)
            and guard.name in ("eq", "ne")
            and guard.args[0].type.base == "integer"
        ):
            gap = affine(guard.args[0]) - affine(guard.args[1])
            for modulus in {m for term in gap.terms if (m := _modulus(term))}:
                if guard.name == "eq":
                    yield _modulo(gap, modulus), modulus
                elif modulus == 2 and len(gap.terms) == 1 and gap.constant == 0:
                    yield _modulo(gap, modulus) + 1, modulus


def _modulus(term: Expr) -> int | None:
    if isinstance(term, Operation) and term.name in ("mod", "modulo"):
        return constant(term.args[1])
    return 2 if isinstance(term, Operation) and term.name == "iand" and constant(term.args[1]) == 1 else None


def _modulo(amount: Affine, modulus: int) -> Affine:
    """Something simpler that leaves the same remainder."""
    total = Affine({}, amount.constant)
    for term, factor in amount.terms.items():
        own = _modulus(term)
        if isinstance(term, Operation) and own and own % modulus == 0:
            total += _modulo(affine(term.args[0]), modulus) * factor
        else:
            total += Affine({term: factor})
    return total
