"""Loop rerolling: undoes the unrolling that old libraries, such as the reference BLAS, have done by hand.

do i = m, n, 2                               do i = m, m + 2*((n - m + 2)/2) - 1
  y(i) = y(i) + x(i)                  ->       y(i) = y(i) + x(i)
  y(i + 1) = y(i + 1) + x(i + 1)
"""

from collections.abc import Sequence
from dataclasses import replace

from f2wse.fortran.operations import apply, constant, integer
from f2wse.fortran.tree import Expr, Operation
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, count, plus
from f2wse.loopir.nodes import Block, Index, Load, Loop, Store, is_invariant

_Assignment = tuple[Expr, Expr]  # the target and the value


def rerolled(block: Block) -> Block:
    inner = (loopir.map_blocks(statement, rerolled) for statement in block)
    return tuple(_rerolled(statement) if isinstance(statement, Loop) else statement for statement in inner)


def _rerolled(loop: Loop) -> Loop:
    copies, stores = (
        constant(loop.step) or 0,
        [s for s in loop.body if isinstance(s, Store) and not s.deferred],
    )
    if (
        copies < 2
        or len(stores) < len(loop.body)
        or not (is_invariant(loop.first) and is_invariant(loop.last))
    ):
        return loop
    own: list[_Assignment] = [(store.target, store.value) for store in stores]
    own = _term_by_term(*own[0], copies) if len(own) == 1 else own
    first = own[: len(own) // copies]
    expected = [each for shift in range(copies) for each in _shifted(first, loop.index, shift)]
    if not first or expected != _shifted(own, loop.index, 0) or loop.counter in loopir.used(loop.body):
        return loop
    cells = apply("mul", integer(copies), count(loop.first, loop.last, loop.step))
    body = tuple(replace(store, value=value) for store, (_, value) in zip(stores, first, strict=False))
    return replace(loop, last=plus(plus(loop.first, cells), -1), step=integer(1), body=body)


def _term_by_term(target: Expr, value: Expr, terms: int) -> list[_Assignment]:
    """`s = s + a + b` as `s = s + a` and `s = s + b`, if it has so many terms and only adds them to s."""
    found: list[Expr] = []
    while isinstance(value, Operation) and value.name == "add" and len(found) < terms:
        value, term = value.args
        found.insert(0, term)
    assert isinstance(target, Load)
    if value != target or target.subscripts or target in loopir.loads(*found):
        return []
    return [(target, apply("add", target, term)) for term in found]


def _shifted(assignments: Sequence[_Assignment], index: Index, shift: int) -> list[_Assignment]:
    """With subscripts in one spelling."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.subscripts:
            return replace(node, subscripts=tuple(affine(item).expr for item in node.subscripts))
        return plus(node, shift) if node == index else node

    return [(loopir.rewrite(target, change), loopir.rewrite(value, change)) for target, value in assignments]
