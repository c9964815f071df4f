"""MATMUL, TRANSPOSE and vector subscripts in plain form."""

from dataclasses import replace

from f2wse.analysis.linear import minus
from f2wse.analysis.plain import Declined, Span, load
from f2wse.analysis.storages import along
from f2wse.analysis.values import Evaluator, Positions, Value
from f2wse.fortran import tree
from f2wse.fortran.operations import apply, convert, integer
from f2wse.fortran.tree import Designator, Expr, Intrinsic, Triplet


def evaluate(builder: Evaluator, call: Intrinsic) -> Value:
    if call.name == "transpose":
        assert call.args[0]
        matrix = builder.value(call.args[0])
        return Value(matrix.type, matrix.spans[::-1], lambda at: matrix.at(at[::-1]))
    left, right = (_factor(builder, arg) for arg in call.args if arg)
    reason = "the arguments of this MATMUL do not conform"
    builder.facts.require_equal(left.spans[-1].count, right.spans[0].count, reason, builder.origin)
    split = len(left.spans) - 1

    def element(outer: Positions) -> Expr:
        total = load(builder.temporary("matmul", call.type))
        builder.store(total, convert(integer(0), call.type))
        builder.known.pop(total.storage, None)

        def add(inner: Positions, _: object) -> None:
            term = apply("mul", left.at(outer[:split] + inner), right.at(inner + outer[split:]))
            builder.store(total, apply("add", total, term))

        builder.over(right.spans[:1], add, "matmul")
        return total

    return Value(call.type, left.spans[:-1] + right.spans[1:], element)


def _factor(builder: Evaluator, arg: Expr) -> Value:
    """Each element of a factor is used many times, so one that holds a product is computed beforehand."""
    value = builder.value(arg)
    if any(isinstance(part, Intrinsic) and part.name == "matmul" for part in tree.subexpressions(arg)):
        return builder.value_of(builder.materialise(value, "factor"))
    return value


def gathered(builder: Evaluator, designator: Designator) -> Value:
    """The value of an array with one vector subscript, such as `x(col(first:last), v)`."""
    *outer, last = designator.parts
    subscripts = list(last.subscripts or ())
    vectors = [(d, s) for d, s in enumerate(subscripts) if not isinstance(s, Triplet) and s.rank]
    if len(vectors) > 1:
        raise Declined("subscript", f"{last.symbol.name} has more than one vector subscript")
    ((dim, vector),) = vectors
    whole = builder.view(replace(designator, parts=(*outer, replace(last, subscripts=None))))
    subscripts[dim] = Triplet(None, None, None)
    view, choices = builder.section(whole, subscripts, last.symbol.name), builder.value(vector)
    place = sum(isinstance(subscript, Triplet) for subscript in subscripts[:dim])
    item = [number for number, item in enumerate(view.items) if isinstance(item, Span)][place]

    def element(at: Positions) -> Expr:
        chosen = along(view.spans[place], minus(choices.at(at[place : place + 1]), whole.lows[dim]))
        line = replace(view, items=(*view.items[:item], chosen, *view.items[item + 1 :]))
        return builder.element(line, at[:place] + at[place + 1 :])

    return Value(view.storage.type, (*view.spans[:place], *choices.spans, *view.spans[place + 1 :]), element)
