"""Lets a loop between two grids count the points of the coarser one, so that no store divides its counter.

    do i = 1, n, 2                           do i = 1, (n + 1)/2
      coarse((i + 1)/2) = fine(i)    ->        coarse(i) = fine(2*i - 1)

A loop with a step of one needs a copy of its body for each remainder, which build/counters.py makes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import lcm

from f2wse.fortran.operations import apply, constant, convert, integer
from f2wse.fortran.tree import Expr, Literal, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine, count, minus, plus
from f2wse.loopir.extremes import extreme
from f2wse.loopir.guarded_stores import Level
from f2wse.loopir.nodes import (
    Block,
    Branch,
    CallOut,
    Index,
    Load,
    Loop,
    Origin,
    Store,
    is_invariant,
    load,
)
from f2wse.loopir.scaled import divisor_of, exact_quotient, scaled

MOST_PHASES = 4
_REMAINDERS = ("mod", "modulo")


class Spacing:
    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.phases: dict[Index, int] = {}  # the loops that need copies of their bodies, and how many

    def block(self, block: Block, levels: tuple[Level, ...] = (), is_on: bool = False) -> Block:
        """`is_on` says that a loop around it divides its counter, and so that divisions are worth a look."""
        result: list[loopir.Statement] = []
        for statement in block:
            if isinstance(statement, Loop):
                result += self._loop(statement, levels, is_on)
                continue
            if is_on:
                bare = loopir.map_blocks(statement, lambda _: ())
                change = partial(self._simpler, levels=levels, origin=statement.origin)
                (bare,) = loopir.rewrite_block((bare,), change)
                statement = loopir.with_blocks(bare, loopir.blocks(statement))
            if is_on and isinstance(statement, Branch) and isinstance(statement.condition, Literal):
                taken = statement.then if statement.condition.value else statement.otherwise
                result += self.block(taken, levels, is_on)
            else:
                result.append(loopir.map_blocks(statement, partial(self.block, levels=levels, is_on=is_on)))
        return tuple(result)

    def _loop(self, loop: Loop, levels: tuple[Level, ...], is_on: bool) -> Block:
        divides = any(_divisors(loop))
        after: Block = ()
        if divides and abs(constant(loop.step) or 1) > 1 and _is_plain(loop):
            loop, after = _with_unit_step(loop)
        level = Level(loop.origin, loop.index, loop.first, loop.last, loop.step, True)
        loop = replace(loop, body=self.block(loop.body, (*levels, level), is_on or divides))
        phases = lcm(*_divisors(loop)) if divides and constant(loop.step) == 1 else 1
        if 1 < phases <= MOST_PHASES and not self._is_direct(loop):
            self.phases[loop.index] = phases
        return (loop, *after)

    def _simpler(self, node: Expr, levels: tuple[Level, ...], origin: Origin) -> Expr:
        """`(2*i + 1)/2` is `i`, unless it is negative: Fortran rounds towards zero."""
        if isinstance(node, Load) and node.subscripts:
            return load(node.storage, *(affine(subscript).expr for subscript in node.subscripts))
        if not isinstance(node, Operation) or not loopir.indices(node):
            return node
        divisor = 2 if _is_parity(node) else divisor_of(node, ("div", *_REMAINDERS))
        amount = affine(node.args[0]) if divisor else Affine({})
        if not divisor:
            return node
        if not (quotient := exact_quotient(amount, divisor)):
            return self._with_offset_apart(node, amount, divisor, levels, origin)
        rest = amount.constant % divisor
        if rest and node.name in ("div", "mod") and not self._is_natural(amount, levels, origin):
            return node
        return convert(quotient.expr if node.name == "div" else integer(rest), node.type)

    def _with_offset_apart(
        self, node: Operation, amount: Affine, divisor: int, levels: tuple[Level, ...], origin: Origin
    ) -> Expr:
        """`(2*i + first)/2` is `i + first/2`."""
        offset = Affine({term: n for term, n in amount.terms.items() if is_invariant(term)}, amount.constant)
        quotient = exact_quotient(amount - offset, divisor)
        if node.name != "div" or not quotient:
            return node
        if not all(self._is_natural(part, levels, origin) for part in (offset, amount)):
            return node
        return convert(plus(quotient.expr, apply("div", offset.expr, integer(divisor))), node.type)

    def _is_natural(self, amount: Affine, levels: tuple[Level, ...], origin: Origin) -> bool:
        least = extreme(amount.expr, False, levels)
        reason = "a subscript divides a negative number"
        return least is not None and self.assumptions.assume(affine(least), origin, reason)

    def _is_direct(self, loop: Loop) -> bool:
        """Whether it only reads at `(i + 1)/2` and the like, and does so at all of its points."""
        for statement in loopir.walk(loop.body):
            exprs = loopir.expressions(statement)
            if isinstance(statement, Store) and any(_divisions(statement.target, loop.index)):
                return False
            for node in (node for expr in exprs for node in loopir.nodes(expr)):
                if (_is_parity(node) or divisor_of(node, _REMAINDERS)) and loop.index in loopir.indices(node):
                    return False
            for subscript in (s for access in loopir.accesses(*exprs) for s in access.subscripts):
                if any(_divisions(subscript, loop.index)):
                    form = scaled(subscript, [loop.index])
                    if not form or not self.assumptions.is_likely(form.dividend(loop.first)):
                        return False
        return True


def _is_parity(node: Expr) -> bool:
    return isinstance(node, Operation) and node.name == "iand" and constant(node.args[1]) == 1


def _divisions(expr: Expr, index: Index) -> Iterator[int]:
    nodes = loopir.nodes(expr)
    return (divisor for node in nodes if (divisor := divisor_of(node)) and index in loopir.indices(node))


def _divisors(loop: Loop) -> Iterator[int]:
    """Those by which subscripts divide the loop's counter."""
    for access in loopir.all_accesses(loop.body):
        for subscript in access.subscripts:
            yield from _divisions(subscript, loop.index)


def _is_plain(loop: Loop) -> bool:
    """Whether nothing sees the variable while the loop runs."""
    return (
        is_invariant(loop.first)
        and is_invariant(loop.last)
        and not any(isinstance(statement, CallOut | loopir.Leave) for statement in loopir.walk(loop.body))
        and loop.counter not in loopir.used(loop.body)
    )


def _with_unit_step(loop: Loop) -> tuple[Loop, Block]:
    """The iterations keep their order. Also gives what sets the user's variable afterwards."""
    step = constant(loop.step) or 1
    sign, start = (1 if step > 0 else -1), -(-(constant(loop.first) or 0) // abs(step))
    old = plus(loop.first, apply("mul", integer(abs(step)), minus(loop.index, integer(start))))
    length = affine(loop.last) * sign - affine(loop.first) * sign + abs(step)
    exact = None if length.constant % step else exact_quotient(length, abs(step))
    trips = exact.expr if exact else count(loop.first, loop.last, loop.step)
    body = loopir.rewrite_block(loop.body, lambda node: old if node == loop.index else node)
    last = ((affine(trips) - 1) * sign + start).expr
    new = Loop(loop.origin, loop.index, None, integer(start), last, integer(sign), body)
    if not loop.counter:
        return new, ()
    final = plus(loop.first, apply("mul", apply("max", trips, integer(0)), loop.step))
    return new, (Store(loop.origin, load(loop.counter), convert(final, loop.counter.type)),)
