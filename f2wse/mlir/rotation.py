"""The fields that an `scf.for` rotates.

In MLIR the names move and each buffer stays where it is. The IR's `swap` moves the contents. So a scalar
for each field says whose contents it holds, and more swaps put them back once the buffers' own names matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from f2wse.ir.nodes import Assign, Field, If, Source, Statement, Swap, Var
from f2wse.ir.operators import const, op


def permuted(names: Sequence[str], wanted: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Exchanges after which each of `names` holds what its partner in `wanted` held."""
    held = list(names)
    for place, contents in enumerate(wanted):
        if (other := held.index(contents)) != place:
            held[place], held[other] = held[other], held[place]
            yield names[place], names[other]


def exchange(first: str, second: str, holds: Mapping[str, Var], source: Source) -> tuple[Statement, ...]:
    one, other = holds[first], holds[second]
    return (
        Swap(first, second, source),
        Assign(one, op("add", one, other), source),
        Assign(other, op("sub", one, other), source),
        Assign(one, op("sub", one, other), source),
    )


def numbered(holds: Mapping[str, Var], source: Source) -> Iterator[Statement]:
    return (Assign(scalar, const(number), source) for number, scalar in enumerate(holds.values()))


def put_back(fields: Sequence[Field], holds: Mapping[str, Var], source: Source) -> Iterator[Statement]:
    for first, second in combinations(fields, 2):
        if (first.type, first.axes, first.bounds) == (second.type, second.axes, second.bounds):
            is_there = op("eq", holds[second.name], const(list(holds).index(first.name)))
            yield If(is_there, exchange(first.name, second.name, holds, source), (), source)
