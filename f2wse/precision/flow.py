"""Where the values of a region come from, and where they go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.walk import blocks, expressions, names_in, reads, statements, subexpressions, writes
from f2wse.passes.switches import own_work

TESTS = ("lt", "le", "gt", "ge", "eq", "ne")

Graph = dict[str, set[str]]


def is_probe(reduction: ir.Reduce) -> bool:
    return all(extent.low == extent.high for extent in reduction.box if extent)


def is_sweep(statement: ir.Statement) -> bool:
    """Whether this is a loop along the grid, which the backend may run as a whole."""
    if not isinstance(statement, ir.Loop):
        return False
    boxes = [s.box for s in statements(statement.body) if isinstance(s, ir.Apply | ir.Reduce)]
    along: dict[int, list[bool]] = defaultdict(
        list
    )  # for each axis, whether each box is at the counter there
    for axis, extent in (pair for box in boxes for pair in enumerate(box)):
        along[axis] += [statement.counter in names_in(extent.low)] if extent else []
    return any(found and all(found) for found in along.values())


def outside_sweeps(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        for inner in () if is_sweep(statement) else blocks(statement):
            yield from outside_sweeps(inner)


def operations(roots: Iterable[ir.Expr]) -> Iterator[ir.Op]:
    """Those that take f64."""
    nodes = (node for root in roots for node in subexpressions(root))
    return (node for node in nodes if isinstance(node, ir.Op) and node.args[0].type is Type.DOUBLE)


def operand_names(expr: ir.Expr) -> set[str]:
    """The names in it, without those that are only subscripts."""
    match expr:
        case ir.Var(name) | ir.Read(name) | ir.Element(name):
            return {name}
    return {name for arg in expr.args for name in operand_names(arg)} if isinstance(expr, ir.Op) else set()


def doubles_of(region: ir.Region) -> set[str]:
    """The declared names of type f64."""
    items: list[ir.Scalar | ir.Table | ir.Field] = [*region.scalars, *region.tables, *region.fields]
    return {item.name for item in items if item.type is Type.DOUBLE}


def has_doubles(region: ir.Region) -> bool:
    roots = (root for statement in statements(region.body) for root in expressions(statement))
    nodes = (node for root in roots for node in subexpressions(root))
    return bool(doubles_of(region)) or any(node.type is Type.DOUBLE for node in nodes)


def reached(graph: Graph, names: Iterable[str]) -> set[str]:
    """The names, and all that the graph leads to from them."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += graph.get(name, ())
    return found


class Flow:
    def __init__(self, region: ir.Region) -> None:
        self.region = region
        self.statements = list(statements(own_work(region.body)))
        self.written = writes(own_work(region.body))
        self.changing = writes(region.body)  # also by call-outs
        self.call_outs = [s for s in statements(region.body) if isinstance(s, ir.CallOut)]
        self.reductions = [s for s in self.statements if isinstance(s, ir.Reduce)]

    @cached_property
    def sources(self) -> Graph:
        """For each name, those that its stores use."""
        graph: Graph = defaultdict(set)
        for statement in self.statements:
            if isinstance(statement, ir.Bind):
                for view in statement.views:
                    graph[view.name].update(view.choices)
                    for choice in view.choices:
                        graph[choice].add(view.name)
            elif not blocks(statement):
                for name in writes([statement]):
                    graph[name] |= reads([statement])
        return dict(graph)

    @cached_property
    def assigned_from(self) -> Graph:
        """The same by scalar assignments alone."""
        graph: Graph = defaultdict(set)
        for statement in self.statements:
            if isinstance(statement, ir.Assign):
                graph[writes([statement]).pop()] |= names_in(statement.value)
        return dict(graph)

    def assigned_after(self, names: set[str]) -> set[str]:
        """These names, and those that scalar assignments make of them."""
        return names | {name for name in self.assigned_from if reached(self.assigned_from, [name]) & names}

    @cached_property
    def counts(self) -> set[str]:
        """The integer scalars that change, other than along the grid."""
        whole = {scalar.name for scalar in self.region.scalars if scalar.type is Type.INT} & self.changing
        return whole - {s.counter for s in self.statements if isinstance(s, ir.Loop) and is_sweep(s)}

    @cached_property
    def accurate(self) -> set[str]:
        """The declared names of type f64 into which no rounding of f32 goes."""
        rounded = set()
        for statement in (statement for statement in self.statements if not blocks(statement)):
            nodes = [node for root in expressions(statement) for node in subexpressions(root)]
            is_sum = isinstance(statement, ir.Reduce) and statement.value.type is Type.REAL
            is_sum |= isinstance(statement, ir.Multiply) and any(node.type is Type.REAL for node in nodes)
            if is_sum or any(isinstance(node, ir.Op) and node.type is Type.REAL for node in nodes):
                rounded |= writes([statement])
        return {name for name in doubles_of(self.region) if not reached(self.sources, [name]) & rounded}

    @cached_property
    def accumulated(self) -> set[str]:
        """The scalars and tables that build on their values of an earlier step, or of an earlier visit."""
        found = set()

        def walk(block: ir.Block, fresh: set[str]) -> None:
            for statement in block:
                if isinstance(statement, ir.Assign):
                    (name,) = writes([statement])
                    if name not in reached(self.assigned_from, names_in(statement.value)):
                        fresh.add(name)
                    elif name not in fresh:
                        found.add(name)
                elif isinstance(statement, ir.Reduce) and statement.operator == "add":
                    found.update({statement.scalar} - fresh)
                starts_anew = isinstance(statement, ir.Loop | ir.While) and not is_sweep(statement)
                for inner in blocks(statement):
                    walk(inner, set() if starts_anew else set(fresh))

        walk(self.region.body, set())
        return found
