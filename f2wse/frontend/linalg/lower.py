"""Recognised calls to a library region of the IR."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from f2wse.codes import Code
from f2wse.fortran.operations import apply
from f2wse.fortran.tree import Expr
from f2wse.frontend.build.statements import Expander
from f2wse.frontend.linalg.cells import Result
from f2wse.frontend.linalg.products import Product
from f2wse.frontend.linalg.samples import Sample
from f2wse.frontend.linalg.sums import is_indirect
from f2wse.frontend.linalg.updates import Update
from f2wse.frontend.to_stencil.interface import Interface
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.frontend.to_stencil.matrices import host_expression
from f2wse.frontend.to_stencil.operators import ir_type
from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Intent
from f2wse.ir.walk import writes
from f2wse.loopir import nodes as loopir
from f2wse.loopir.matrices import Domain, Level, domain_expressions, furthest
from f2wse.loopir.nodes import Bound, Declined, Index, Load, Storage, is_invariant

Call = Product | Sample


def lowered(
    expander: Expander, calls: Sequence[Call], updates: Sequence[Update], finals: Mapping[Storage, Expr]
) -> Lifted:
    """`finals` are the scalars that are needed afterwards, with their values. Raises Declined."""
    interface = Interface(expander)
    start, lowering = interface.origin, _Lowering(interface)
    for storage in (a.storage for update in updates for a in update.accesses if a.storage.role == "host"):
        interface.name(storage)  # so that the user's arrays keep their names
    body: list[ir.Statement] = []
    for call in calls:
        interface.origin = call.origin
        body.append(lowering.product(call) if isinstance(call, Product) else lowering.sample(call))
    results = []
    for scalar, value in finals.items():
        interface.share(scalar)
        results.append(ir.Scalar(interface.name(scalar), ir_type(scalar.type), Intent.OUT))
        body.append(ir.Assign(ir.Var(results[-1].name, results[-1].type), lowering.expr(value), start.source))
    written = writes(body)
    tables = [
        lowering.table(array, interface.name(array) in written, updates) for array in list(lowering.arrays)
    ]
    interface.add_facts()
    scalars = (*interface.declared_inputs(), *results, *lowering.locals.values())
    name = expander.context.region_name(expander.statements[0])
    region = ir.Region(
        name, 1, interface.declared_sizes(), scalars, tuple(tables), (), tuple(body), start.source
    )
    return interface.lifted(region)


class _Lowering:
    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.arrays: dict[Storage, loopir.Origin] = {}  # with the first call that uses each
        self.locals: dict[Index | Storage, ir.Scalar] = {}

    def product(self, call: Product) -> ir.Product:
        terms = []
        for own in call.terms:
            # Only the loops of a dense matrix are compiled in; the length of a list of entries is not.
            is_sized = not is_indirect(own.row, *own.operand.subscripts, *domain_expressions(own.domain))
            parts = self.expr(own.row), self.expr(own.factor), self.element(own.operand)
            terms.append(ir.Terms(self.domain(own.domain, is_sized), *parts))
        picks = (
            ir.Pick(
                self.local(pick.scalar).name,
                self.domain(pick.domain),
                self.expr(pick.row),
                self.expr(pick.value),
            )
            for pick in call.picks
        )
        return ir.Product(
            self.counter(call.rows, is_sized=True),
            self.counter(call.batch, is_sized=True) if call.batch else None,
            self.local(call.total).name,
            tuple(terms),
            tuple(picks),
            self.results(call.results),
            call.solve,
            call.origin.source,
        )

    def sample(self, call: Sample) -> ir.Sample:
        head = self.domain(call.domain), self.counter(call.inner, is_sized=True), self.local(call.total).name
        sides = self.element(call.left), self.element(call.right)
        return ir.Sample(*head, *sides, self.results(call.results), call.origin.source)

    def results(self, results: Sequence[Result]) -> tuple[ir.Result, ...]:
        return tuple(ir.Result(self.element(result.target), self.expr(result.value)) for result in results)

    def counter(self, level: Level, is_sized: bool) -> ir.Counter:
        first, last = (self.expr(end, is_sized and is_invariant(end)) for end in (level.first, level.last))
        return ir.Counter(
            self.local(level.index).name,
            first,
            last,
            level.step,
            self.expr(level.until) if level.until else None,
        )

    def domain(self, domain: Domain, is_sized: bool = False) -> ir.Domain:
        return tuple(self.counter(c, is_sized) if isinstance(c, Level) else self.expr(c) for c in domain)

    def local(self, leaf: Index | Load) -> ir.Var:
        key = leaf if isinstance(leaf, Index) else leaf.storage
        if key not in self.locals:
            self.locals[key] = ir.Scalar(self.interface.fresh(key.name), ir_type(leaf.type), Intent.LOCAL)
        return ir.Var(self.locals[key].name, self.locals[key].type)

    def element(self, access: Load) -> ir.Element:
        self.arrays.setdefault(access.storage, self.interface.origin)
        indices = tuple(map(self.expr, access.subscripts))
        return ir.Element(self.interface.name(access.storage), indices, ir_type(access.type))

    def expr(self, expr: Expr, is_size: bool = False) -> ir.Expr:
        return host_expression(expr, self.interface, self.leaf, is_size)

    def leaf(self, leaf: Index | Load) -> ir.Expr:
        return self.element(leaf) if isinstance(leaf, Load) and leaf.subscripts else self.local(leaf)

    def table(self, array: Storage, is_written: bool, updates: Sequence[Update]) -> ir.Table:
        origin = self.interface.origin = self.arrays[array]
        if not all(is_invariant(end) for ends in array.bounds for end in ends):
            raise Declined(
                Code.BOUNDS, f"the bounds of {array.name} are not known when the loop starts", origin
            )
        passed = array.bounds
        low, high = passed[-1]
        if isinstance(high, Bound) and high.is_unknown:
            ends = list(dict.fromkeys(_reaches(array, updates)))
            if not ends:
                raise Declined(
                    Code.BOUNDS, f"{array.name} has an assumed size; declare its last bound", origin
                )
            passed = (*passed[:-1], (low, reduce(lambda a, b: apply("max", a, b), ends)))
            self.interface.passed[array] = passed
        intent = Intent.LOCAL
        if array.role in ("host", "constant"):
            intent = Intent.INOUT if is_written else Intent.IN
            self.interface.share(array)
        bounds = tuple(ir.Range(*(self.expr(end, is_size=True) for end in ends)) for ends in passed)
        return ir.Table(self.interface.name(array), ir_type(array.type), intent, bounds)


def _reaches(array: Storage, updates: Sequence[Update]) -> Iterator[Expr]:
    """Last subscripts that the loops get to. The array is passed that far, and going further is a fault."""
    for update in updates:
        for access in (access for access in update.accesses if access.storage is array):
            if end := furthest(access, update.domain):
                yield end
