"""Turns logged call-outs into stores to two tables, and reads the clock for the timed ones.

    callout 7 reads (step) writes () logged      ->      set integers[used] = 7
                                                         set integers[used + 1] = step
                                                         set used = used + 2

The host empties the tables at every pause, and runtime/log.py replays them. Each loop that could fill them,
or go on for ever, begins with a test that pauses if they are full or their entries have waited long enough.
No call-out can run twice between two such tests, so room for one entry of each is enough.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Intent, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import constant_shape, map_blocks, statements
from f2wse.runtime import log

MOST_WORDS = 4096  # of both tables together, unless the least is more
FEWEST_STEPS = 12  # whose entries the smallest log holds, as long as that takes under the next figure
MODEST_WORDS = 384

# No more than these can the log's own integers be, so their sums need no care for overflow.
LARGEST = {
    **dict.fromkeys(log.USED.values(), 2**15),
    log.NOW[1]: 2**16 - 1,
    log.AGE: log.OLDEST + log.STEP_AGE,
}


class Logging(NamedTuple):
    region: ir.Region
    layout: dict[str, Any] | None  # for runtime/log.py; None if no call-out is logged or timed


def with_log(region: ir.Region, words: int = 0) -> Logging:
    """The tables get about `words` together, or the least that will do. The region has no sizes left."""
    call_outs = [s for s in statements(region.body) if isinstance(s, ir.CallOut)]
    if not any(call_out.logged or call_out.timed for call_out in call_outs):
        return Logging(region, None)
    return _Log(region, call_outs, min(words, MOST_WORDS)).logging()


def _integer(name: str) -> ir.Var:
    return ir.Var(name, Type.INT)


class _Log:
    def __init__(self, region: ir.Region, call_outs: list[ir.CallOut], words: int) -> None:
        self.region = region
        self.types = {scalar.name: scalar.type for scalar in region.scalars}
        self.tables = {table.name: table for table in region.tables}
        self.logged = [call_out for call_out in call_outs if call_out.logged]
        self.timed = [call_out.number for call_out in call_outs if call_out.timed]
        self.margins = Counter(word.type for call_out in self.logged for word in self.entry(call_out))
        step = max(1, self.margins.total() + self.margins[Type.DOUBLE])  # in words
        rounds = max(2, min(FEWEST_STEPS, MODEST_WORDS // step), words // step)
        self.lengths = {kind: rounds * margin for kind, margin in self.margins.items()}
        self.counts = [*(log.USED[kind] for kind in self.lengths), log.AGE, log.PATIENCE] * bool(self.logged)
        self.drain = max(call_out.number for call_out in call_outs) + 1

    def logging(self) -> Logging:
        region, at = self.region, self.region.source
        clocks = [*log.NOW, *log.START] * bool(self.timed)
        start: list[ir.Statement] = [
            ir.Assign(_integer(name), const(log.LEAST_PATIENCE * (name == log.PATIENCE)), at)
            for name in self.counts
        ]
        start += [ir.Clock(*log.START, at), ir.Clock(*log.NOW, at)] * bool(self.timed)
        scalars = (ir.Scalar(name, Type.INT, Intent.OUT) for name in (*self.counts, *clocks))
        tables = (
            ir.Table(log.WORDS[kind], kind, Intent.OUT, (ir.Range(const(0), const(length - 1)),))
            for kind, length in self.lengths.items()
        )
        layout = {
            "kinds": list(self.lengths),
            "entries": {str(c.number): [self.described(name) for name in c.reads] for c in self.logged},
            "timed": self.timed,
            "drain": self.drain,
        }
        lowered = replace(
            region,
            scalars=(*region.scalars, *scalars),
            tables=(*region.tables, *tables),
            body=(*start, *self.block(region.body, is_in_loop=False)),
        )
        return Logging(lowered, layout)

    def described(self, name: str) -> tuple[str, str, tuple[int, ...]]:
        if table := self.tables.get(name):
            return name, table.type, constant_shape(table) or ()
        return name, self.types[name], ()

    def operands(self, name: str) -> Iterator[ir.Expr]:
        if table := self.tables.get(name):
            offsets = product(*map(range, constant_shape(table) or ()))
            for offset in offsets:
                indices = (
                    op("add", span.low, const(n)) for span, n in zip(table.bounds, offset, strict=True)
                )
                yield ir.Element(name, tuple(indices), table.type)
        else:
            yield ir.Var(name, self.types[name])

    def entry(self, call_out: ir.CallOut) -> list[ir.Expr]:
        words: list[ir.Expr] = [const(call_out.number)]
        if call_out.timed:
            low, high = map(_integer, log.NOW)
            words = [op("add", op("mul", high, const(log.NUMBERS)), words[0]), low]
        for operand in (operand for name in call_out.reads for operand in self.operands(name)):
            words.append(op("select", operand, const(1), const(0)) if operand.type is Type.BOOL else operand)
        return words

    def block(self, body: ir.Block, is_in_loop: bool) -> ir.Block:
        return tuple(new for statement in body for new in self.statement(statement, is_in_loop))

    def statement(self, statement: ir.Statement, is_in_loop: bool) -> Iterator[ir.Statement]:
        match statement:
            case ir.CallOut():
                if statement.timed:
                    yield ir.Clock(*log.NOW, statement.source)
                yield from self.stores(statement) if statement.logged else [statement]
            case ir.Loop() | ir.While():
                body = self.block(statement.body, is_in_loop=True)
                # What follows a logged STOP may compute with nonsense, and never converge.
                may_last = isinstance(statement, ir.While) and self.logged
                if may_last or any(inner in self.logged for inner in statements(statement.body)):
                    body = (*self.test(1 if is_in_loop else log.STEP_AGE, statement.source), *body)
                yield replace(statement, body=body)
            case ir.If():
                yield map_blocks(statement, lambda arm: self.block(arm, is_in_loop))
            case _:
                yield statement

    def stores(self, call_out: ir.CallOut) -> Iterator[ir.Assign]:
        entry, at = self.entry(call_out), call_out.source
        for kind in self.lengths:
            used, words = _integer(log.USED[kind]), [word for word in entry if word.type is kind]
            for offset, word in enumerate(words):
                yield ir.Assign(
                    ir.Element(log.WORDS[kind], (op("add", used, const(offset)),), kind), word, at
                )
            if words:
                yield ir.Assign(used, op("add", used, const(len(words))), at)

    def test(self, ageing: int, at: ir.Source) -> ir.Block:
        age = _integer(log.AGE)
        reasons = [
            op("gt", _integer(log.USED[kind]), const(length - self.margins[kind]))
            for kind, length in self.lengths.items()
        ]
        has_entries = op("gt", _integer(log.USED[Type.INT]), const(0))
        reasons.append(op("and", has_entries, op("ge", age, _integer(log.PATIENCE))))
        drain = ir.CallOut(self.drain, (), tuple(self.counts), at)
        older = ir.Assign(age, op("add", age, const(ageing)), at)
        return (
            ir.If(reduce(lambda a, b: op("or", a, b), reasons), (drain,), (), at),
            ir.If(op("lt", age, const(log.OLDEST)), (older,), (), at),
        )
