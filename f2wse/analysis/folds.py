"""Recognises the statements that fold values into a variable: sums, extremes and flags."""

from f2wse.analysis import plain
from f2wse.analysis.plain import Branch, Load, Store, is_fixed
from f2wse.fortran.operations import FALSE, TRUE, apply, convert, negation
from f2wse.fortran.tree import Expr, Operation

Fold = tuple[str, Expr, Expr]  # the operator, the value, and the condition under which it is folded in


def fold_of(target: Load, value: Expr) -> Fold | None:
    value = _bare(value)
    name = value.name if isinstance(value, Operation) else ""
    operator = "add" if name == "sub" else name
    if operator not in ("add", "max", "min", "and", "or"):
        return ("set", convert(value, target.type), TRUE) if is_fixed(value) else None
    rest = _without(target, value, operator)
    if rest is None or any(access.storage is target.storage for access in plain.loads(rest)):
        return None
    if operator in ("and", "or"):
        return ("set", TRUE, rest) if operator == "or" else ("set", FALSE, negation(rest))
    return (operator, convert(rest, target.type), TRUE) if rest.type.base == target.type.base else None


def _bare(expr: Expr) -> Expr:
    """The device has one kind of each type."""
    while isinstance(expr, Operation) and expr.name == "convert" and expr.args[0].type.base == expr.type.base:
        expr = expr.args[0]
    return expr


def _without(target: Load, expr: Expr, operator: str) -> Expr | None:
    """`rest`, if `expr` is `target operator rest`."""
    expr = _bare(expr)
    if not isinstance(expr, Operation) or expr.name not in (operator, "sub" if operator == "add" else ""):
        return None
    left, right = expr.args
    if _bare(left) == target:
        return apply("neg", right) if expr.name == "sub" else right
    if inner := _without(target, left, operator):
        return apply(expr.name, inner, right)
    if expr.name == "sub":
        return None
    if _bare(right) == target:
        return left
    inner = _without(target, right, operator)
    return inner and apply(operator, left, inner)


def as_extreme(branch: Branch) -> Store | None:
    """`if (x > top) top = x` as `top = max(top, x)`."""
    test = branch.condition
    store = branch.then[0] if len(branch.then) == 1 and not branch.otherwise else None
    if not (
        isinstance(store, Store) and isinstance(test, Operation) and test.name in ("lt", "le", "gt", "ge")
    ):
        return None
    sides = tuple(map(_bare, test.args))
    for order, greater in (
        ((_bare(store.value), store.target), "g"),
        ((store.target, _bare(store.value)), "l"),
    ):
        if sides == order and not store.deferred:
            name = "max" if test.name[0] == greater else "min"
            return Store(store.origin, store.target, apply(name, store.target, store.value))
    return None
