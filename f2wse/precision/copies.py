"""Which real(8) values meet without arithmetic, by being copied or compared."""

from dataclasses import dataclass, field

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.walk import expressions, operands, writes
from f2wse.precision.flow import TESTS, Flow, doubles_of, is_probe

_KEEPING = ("neg", "abs", "min", "max", "rounded")  # the result's magnitude is that of an operand


@dataclass(eq=False, slots=True)
class Circle:
    """Variables and constants among which a value can travel unchanged."""

    names: set[str] = field(default_factory=set)
    constants: set[float] = field(default_factory=set)  # their magnitudes
    is_computed: bool = False  # some value of it is the result of arithmetic, or comes from a call-out
    is_operand: bool = False  # of arithmetic

    @property
    def is_closed(self) -> bool:
        """Whether only the order of its values matters."""
        return not (self.is_computed or self.is_operand)


def circles(flow: Flow) -> dict[str, Circle]:
    """For each declared name of type f64."""
    finder = _Finder()
    for statement in flow.statements:
        finder.statement(statement)
    for call_out in flow.call_outs:
        for name in call_out.writes:
            finder.of(name).is_computed = True
    return {name: finder.of(name) for name in doubles_of(flow.region)}


class _Finder:
    def __init__(self) -> None:
        self.found: dict[str, Circle] = {}

    def of(self, name: str) -> Circle:
        return self.found.setdefault(name, Circle({name}))

    def joined(self, *parts: Circle | str) -> Circle:
        """A part may be out of date, so it is looked up again by its names."""
        given = [part for part in parts if isinstance(part, Circle)]
        names = {p for p in parts if isinstance(p, str)} | {n for c in given for n in list(c.names)[:1]}
        whole, *others = sorted({*map(self.of, names), *given}, key=lambda circle: -len(circle.names))
        for other in others:
            whole.names |= other.names
            whole.constants |= other.constants
            whole.is_computed |= other.is_computed
            whole.is_operand |= other.is_operand
        self.found |= dict.fromkeys(whole.names, whole)
        return whole

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Apply(value=value) | ir.Assign(value=value) | ir.Reduce(value=value) if (
                value.type is Type.DOUBLE
            ):
                circle = self.joined(self.value(value), *writes([statement]))
                if isinstance(statement, ir.Reduce) and statement.operator == "add":
                    circle.is_computed |= not is_probe(statement)
            case ir.Swap(first, second):
                self.joined(first, second)
            case ir.Bind(views):
                for view in views:
                    self.joined(view.name, *view.choices)
            case _:
                for name in writes([statement]) if not hasattr(statement, "body") else ():
                    self.of(name).is_computed |= not isinstance(statement, ir.If)
                if isinstance(statement, ir.Multiply):
                    self.of(statement.operand).is_operand = True
                for root in expressions(statement):
                    self.operand(root)

    def value(self, expr: ir.Expr) -> Circle:
        """Of an expression of type f64."""
        match expr:
            case ir.Const(value):
                return Circle(constants={abs(float(value))})
            case ir.Var(name) | ir.Read(name) | ir.Element(name):
                return self.of(name)
            case ir.Op("select", (condition, a, b)):
                self.operand(condition)
                return self.joined(self.value(a), self.value(b))
            case ir.Op("sign", (size, side)):
                self.value(side)
                return self.value(size)
            case ir.Op(name, args) if name in _KEEPING:
                return self.joined(*map(self.value, args))
        for operand in operands(expr):
            self.operand(operand)
        return Circle(is_computed=True)

    def operand(self, expr: ir.Expr) -> None:
        if expr.type is Type.DOUBLE:
            self.joined(self.value(expr)).is_operand = True
        elif isinstance(expr, ir.Op) and expr.name in TESTS and expr.args[0].type is Type.DOUBLE:
            self.joined(*map(self.value, expr.args))
        else:
            for operand in operands(expr):
                self.operand(operand)
