"""What `explain` says of linear algebra: what was recognised, how it lies, and whether it will pay."""

import math
from collections.abc import Iterator, Mapping

from f2wse.backend.linalg.capacities import Layout, Stage
from f2wse.backend.linalg.code import TITLES
from f2wse.backend.linalg.compiler import layout_for
from f2wse.backend.linalg.demands import most_entries
from f2wse.backend.target import Target
from f2wse.ir.matrices import is_dense_matrix, matrix_statements
from f2wse.ir.nodes import Multiply, Region
from f2wse.passes.cells import integer
from f2wse.passes.partial_evaluation import fix_sizes

# Shah, Di and Becchi, arXiv:2604.27985.
PUBLISHED = "published SpMM results are about 100 times a CPU at 90% sparsity, and slower than it past 99%"
LOSING_DENSITY = 0.01

TRANSACTION_SECONDS = 200e-6  # benchmarks/bandwidth-test of the SDK's examples
TRANSACTIONS = 3  # the vectors in, the launch, the results out
HOST_TERMS_PER_SECOND = 1e9  # an assumption, on the slow side for one core


def describe(region: Region, sizes: Mapping[str, int], target: Target) -> list[str]:
    """Sentences. Raises Refusal as compiling would."""
    layout = layout_for(region, sizes, target)
    return [*(text for stage in layout.stages for text in _stage(stage)), _overhead(layout)]


def describe_matrices(region: Region, sizes: Mapping[str, int]) -> list[str]:
    """A sentence for each product that has joined the region's loop."""
    sized = fix_sizes(region, sizes) if matrix_statements(region) else region
    products = (statement for statement in matrix_statements(sized) if isinstance(statement, Multiply))
    return list(dict.fromkeys(_joined(product, most_entries(sized, {}, product)) for product in products))


def _joined(product: Multiply, entries: int) -> str:
    rows, columns = (integer(span.high) - integer(span.low) + 1 for span in (product.rows, product.columns))
    kind = "solve" if product.order else "dense" if is_dense_matrix(product) else "sparse"
    text = f"Line {product.source.line} is {TITLES[kind]}: {rows:,} rows, {columns:,} columns"
    text += f" and at most {entries:,} entries" * (kind != "dense")
    return f"{text}." + " Its levels run one after the other." * bool(product.order)


def _stage(stage: Stage) -> Iterator[str]:
    demand = stage.demand
    exact = demand.kind == "dense"
    text = f"Line {demand.call.source.line} is {TITLES[demand.kind]}: {demand.rows:,} rows, "
    text += (
        f"{demand.columns:,} columns"
        if exact
        else f"at most {demand.columns:,} columns and {demand.entries:,} entries"
    )
    if demand.kind == "sample":
        text += f", each a sum of {demand.vectors:,} terms"
    elif demand.vectors > 1:
        text += f", times {demand.vectors:,} vectors"
    text += ", taking the results before it straight from the wafer" * demand.follows
    room = f"{stage.rows:,} rows, {stage.columns:,} columns" + (
        "" if exact else f" and {stage.entries:,} entries"
    )
    yield f"{text}. A PE has room for {room}."
    density = demand.entries / (demand.rows * demand.columns)
    if not exact and density < LOSING_DENSITY:
        sparsity = math.floor(1e4 * (1 - density)) / 100
        yield f"The wafer would probably lose: the matrix is at least {sparsity:g}% sparse, and {PUBLISHED}."
    elif not exact:
        fewest = math.ceil(LOSING_DENSITY * demand.rows * demand.columns)
        yield f"The wafer would probably lose with under {fewest:,} entries: {PUBLISHED}."
    if demand.kind == "solve":
        yield "The levels of a solve run one after the other, so it needs many rows in each level to gain."


def _overhead(layout: Layout) -> str:
    terms = sum(stage.demand.entries * stage.demand.vectors for stage in layout.stages)
    launches = sum(math.ceil(s.demand.vectors / s.width) for s in layout.stages if not s.demand.follows)
    copies, host = launches * TRANSACTIONS * TRANSACTION_SECONDS, terms / HOST_TERMS_PER_SECOND
    verdict = (
        "The wafer would lose on copies alone" if copies > host else "The work outweighs the wait for copies"
    )
    return (
        f"{verdict}: each visit waits about {1e3 * copies:.3g} ms for them, and a host that does "
        f"10^9 multiply-adds a second needs at most {1e3 * host:.3g} ms (both estimates)."
    )
