"""Which divisions must be correctly rounded, which share a divisor, and which may become multiplications."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from f2wse.ir.nodes import Apply, Const, Expr, Op, Reduce, Region, Type
from f2wse.ir.operators import SMALLEST_REAL, const, single
from f2wse.ir.walk import expressions, names_in, statements, subexpressions, writes
from f2wse.passes.cells import varies

DIGITS = 24
_TRUNCATING = frozenset({"int", "ifloor", "iceil", "nint", "floor", "ceil", "mod", "modulo", "eq", "ne"})
# A last-place change in the argument of one of these can change its result by a whole step.
DISCONTINUOUS = _TRUNCATING | {"sign", "lt", "le", "gt", "ge"}


class Divisions:
    """A survey of a region's divisions."""

    def __init__(self, region: Region) -> None:
        stores = [s for s in statements(region.body) if isinstance(s, Apply | Reduce)]
        roots = [root for statement in statements(region.body) for root in expressions(statement)]
        truncated = set().union(*map(names_in, _uses(roots, _TRUNCATING)))
        stored = [store.value for store in stores if writes([store]) & truncated]
        # The quick division of pairs is exact for quotients of 24 bits, which will do for a test of order.
        self._deciding = {
            _operands(division)
            for kind, operators in ((Type.REAL, DISCONTINUOUS), (Type.DOUBLE, _TRUNCATING))
            for expr in (*_uses(roots, operators), *stored)
            for division in _divisions(expr, kind)
        }
        self._divisors = Counter(d for s in stores for d in {each.args[1] for each in _divisions(s.value)})

    def decides(self, division: Op) -> bool:
        """Whether a test reads it directly, or a truncation reads it or the array that holds it.

        That counts wherever these operands are divided, or `a/b == maxval(a/b)` might hold nowhere.
        """
        return _operands(division) in self._deciding

    def is_shared(self, divisor: Expr) -> bool:
        return self._divisors[divisor] > 1


def _uses(roots: Iterable[Expr], operators: frozenset[str]) -> Iterator[Op]:
    """The outermost uses of these operators."""
    pending = list(roots)
    while pending:
        if isinstance(node := pending.pop(), Op):
            if node.name in operators:
                yield node
            else:
                pending += node.args


def _divisions(expr: Expr, kind: Type = Type.REAL) -> Iterator[Op]:
    nodes = (node for node in subexpressions(expr) if isinstance(node, Op))
    return (node for node in nodes if (node.name, node.type) == ("div", kind) and varies(node))


def _operands(division: Op) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(names_in(arg)) for arg in division.args)


def is_power_of_two(constant: Const) -> bool:
    return abs(math.frexp(single(constant))[0]) == 0.5


def odd_part(constant: Const) -> int:
    """The binary digits of a real, without the zeros at their end."""
    digits = abs(single(constant).as_integer_ratio()[0])
    return digits // (digits & -digits or 1)


def reciprocal(divisor: Const) -> Const | None:
    """1 / divisor, if the product with it is the exact quotient wherever that is representable.

    That holds for 3, 10 and 100, but 41 * (1 / 41) is not 1.
    """
    value = float(single(divisor))
    if not SMALLEST_REAL <= abs(value) <= 1 / SMALLEST_REAL:
        return None
    if divisor.type is Type.DOUBLE:
        return Const(1 / value, Type.DOUBLE) if is_power_of_two(divisor) else None
    factor = const(single(const(1 / value)))
    # The dividend holds the digits of both quotient and divisor, which leaves the quotient few of them.
    # The factor's error counts most at a power of two, and just below one.
    most = 2**DIGITS // odd_part(divisor)
    hardest = (1, most - 1 | 1, 2 ** (most.bit_length() - 1) - 1)
    return factor if all(single(const(q * value * factor.value)) == q for q in hardest) else None
