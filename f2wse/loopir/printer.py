"""Loop IR as text that reads like Fortran. The same block always gives the same text.

real :: u(0:n + 1)  ! host
do step = 1, steps
  nest
    forall (i = 1:n) v(i) = u(i - 1) + u(i + 1)
  end nest
end do

Where different storages or nested counters have one name, the later ones get `#2`, `#3` and so on.
"""

from collections import Counter
from collections.abc import Iterator

from f2wse.fortran.operations import constant
from f2wse.fortran.printer import spell
from f2wse.fortran.tree import Expr
from f2wse.ir.spelling import subscripted
from f2wse.loopir import nodes as loopir
from f2wse.loopir.matrices import Matrix, Prepared, Unsolved
from f2wse.loopir.nodes import Block, Index, Span, Storage


def print_block(block: Block) -> str:
    """The declarations of all that the block names, and then its statements."""
    printer = _Printer()
    body = list(printer.block(block, 0))
    return "".join(f"{line}\n" for line in (*printer.declarations(), *body))


class _Printer:
    def __init__(self) -> None:
        self.storages: list[Storage] = []  # in order of appearance
        self.names: dict[Storage, str] = {}
        self.taken: Counter[str] = Counter()
        self.counters: dict[Index, str] = {}  # each with the name that it last had
        self.open: list[str] = []  # the stems of the counters around the current statement

    def storage(self, storage: Storage) -> str:
        if storage.original not in self.names:
            stem = storage.name.replace(" => ", "_")  # a tag, or a copy of one
            self.taken[stem] += 1
            self.names[storage.original] = _numbered(stem, self.taken[stem])
            self.storages.append(storage)
        return self.names[storage.original]

    def enter(self, index: Index) -> str:
        self.open.append(index.name)
        self.counters[index] = _numbered(index.name, self.open.count(index.name))
        return self.counters[index]

    def expr(self, expr: Expr) -> str:
        return spell(expr, self.leaf)

    def leaf(self, node: Expr) -> str:
        match node:
            case loopir.Load(storage=storage, subscripts=subscripts):
                name, items = self.storage(storage), [self.expr(item) for item in subscripts]
                if storage.members or storage.moves:  # the first subscript picks the array
                    name, items = f"{name}[{items[0]}]", items[1:]
                return f"{name}({', '.join(items)})" if items else name
            case loopir.Bound():
                return f"{'ubound' if node.upper else 'lbound'}({self.storage(node.storage)}, {node.dim + 1})"
            case loopir.Status():
                return f"{node.inquiry}({self.storage(node.storage)})"
            case loopir.IsOfType():
                test = "type_is" if node.is_exact else "class_is"
                return f"{test}({self.storage(node.storage)}, {node.derived.name})"
            case loopir.Address(view=view):
                return f"address({self.view(view)})" if view else "null()"
            case Matrix() | Prepared():
                arrays = (self.storage(access.storage) for each in node.entries for access in each.accesses)
                word = (
                    "prepared" if isinstance(node, Prepared) else "next_level" if node.resumes else "matrix"
                )
                return f"{word}({', '.join(dict.fromkeys(arrays))})"
            case Unsolved():
                return "has_levels_left()"
        assert isinstance(node, Index), node
        return self.counters.get(node, node.name)

    def view(self, view: loopir.View) -> str:
        items = (
            f"{self.expr(x.first)} for {self.expr(x.count)} by {self.expr(x.step)}"
            if isinstance(x, Span)
            else self.expr(x)
            for x in view.items
        )
        return subscripted(self.storage(view.storage), [] if view.whole else list(items))

    def block(self, block: Block, depth: int) -> Iterator[str]:
        for statement in block:
            around = len(self.open)
            yield from self.statement(statement, depth)
            del self.open[around:]

    def statement(self, statement: loopir.Statement, depth: int) -> Iterator[str]:
        margin = "  " * depth
        yield margin + self.first_line(statement)
        for number, inner in enumerate(loopir.blocks(statement)):
            if number and inner:
                yield f"{margin}else"
            yield from self.block(inner, depth + 1)
        if loopir.blocks(statement):
            kind = {loopir.Branch: "if", loopir.Nest: "nest"}.get(type(statement), "do")
            yield f"{margin}end {kind}"

    def first_line(self, statement: loopir.Statement) -> str:
        match statement:
            case loopir.Store(target=target, value=value, deferred=deferred):
                note = f"  ! reads first over {', '.join(map(self.expr, deferred))}" if deferred else ""
                return f"{self.expr(target)} = {self.expr(value)}{note}"
            case loopir.Vector(ranges=ranges, target=target, value=value, operator=operator):
                box = [
                    f"{self.enter(i)} = {self.expr(low)}:{self.expr(high)}"
                    for i, (low, high) in ranges.items()
                ]
                head = f"reduce {operator}" if operator else "forall"
                return f"{head} ({', '.join(box)}) {self.expr(target)} = {self.expr(value)}"
            case loopir.Loop(first=first, last=last, step=step):
                limits = ", ".join(
                    map(self.expr, (first, last) if constant(step) == 1 else (first, last, step))
                )
                return f"do {self.enter(statement.index)} = {limits}"
            case loopir.Repeat():
                return f"{self.enter(statement.index)}: do while ({self.expr(statement.condition)})"
            case loopir.Branch():
                return f"if ({self.expr(statement.condition)}) then"
            case loopir.Leave():
                return f"exit {self.expr(statement.loop)}"
            case loopir.Swap():
                return f"swap {self.storage(statement.first)}, {self.storage(statement.second)}"
            case loopir.CallOut():
                lines = ", ".join(str(each.line.first) for each in statement.statements)
                flags = "".join(f", may set {self.storage(flag)}" for _, flag in statement.jumps)
                return f"call out to line {lines}{flags}  ! {statement.reasons[0].reason}"
            case loopir.Nest():
                return "nest"

    def declarations(self) -> Iterator[str]:
        for storage in self.storages:  # which grows, since bounds and groups name further storages
            bounds = ", ".join(f"{self.expr(low)}:{self.expr(high)}" for low, high in storage.bounds)
            notes: list[str] = [
                storage.role,
                *["invariant"] * storage.invariant,
                *["first target"] * storage.is_handle,
            ]
            if storage.members:
                notes = [f"group of {', '.join(map(self.storage, storage.members))}"]
            if storage.loops:
                notes.append(f"private to {', '.join(map(self.expr, storage.loops))}")
            yield f"{storage.type} :: {self.storage(storage)}{bounds and f'({bounds})'}  ! {', '.join(notes)}"


def _numbered(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}#{number}"
