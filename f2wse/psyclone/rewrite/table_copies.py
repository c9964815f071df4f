"""Reads a table in place of a local copy of it, which would be an array of too many dimensions on each PE.

Kernels make such copies to change the precision of basis functions:

    narrow = real(basis, r_solver)
    x = narrow(1, df, qp1, qp2)      becomes      x = real(basis(1, df, qp1, qp2), r_solver)
"""

from collections import Counter
from collections.abc import Collection

from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Expr, Symbol
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, minus
from f2wse.loopir.nodes import Block, Index, Load, Loop, Storage, Store

_Copy = tuple[Store, list[Index]]  # with the counter that each subscript of the target follows


def without_copied_tables(body: Block, tables: Collection[Symbol]) -> Block:
    stores = Counter(s.target.storage for s in loopir.walk(body) if isinstance(s, Store))
    copies: dict[Storage, _Copy] = {}

    def original(node: Expr) -> Expr:
        if not isinstance(node, Load) or node.storage not in copies:
            return node
        store, counters = copies[node.storage]
        triples = zip(counters, node.subscripts, store.target.subscripts, strict=True)
        values: dict[Expr, Expr] = {c: minus(wanted, minus(stored, c)) for c, wanted, stored in triples}
        return loopir.rewrite(store.value, lambda leaf: values.get(leaf, leaf))

    result: list[loopir.Statement] = []
    for statement in body:
        copy = _copy(statement, tables)
        if copy and stores[copy[0].target.storage] == 1:
            copies[copy[0].target.storage] = copy
        else:
            result += loopir.rewrite_block((statement,), original) if copies else [statement]
    return tuple(result)


def _copy(statement: loopir.Statement, tables: Collection[Symbol]) -> _Copy | None:
    """Reading an element that the loops leave out is an error, so their bounds do not matter."""
    counters = set()
    while isinstance(statement, Loop) and len(statement.body) == 1 and constant(statement.step) == 1:
        counters.add(statement.index)
        statement = statement.body[0]
    if not counters or not isinstance(statement, Store) or statement.target.storage.role != "local":
        return None
    sources = [access.storage for access in loopir.loads(statement.value)]
    if not sources or not all(s.role == "host" and (s.path[0] in tables or not s.rank) for s in sources):
        return None
    terms = [affine(item).terms for item in statement.target.subscripts]
    order = [index for own in terms for index in counters if own == {index: 1}]
    return (statement, order) if len(order) == len(terms) == len(counters) == len(set(order)) else None
