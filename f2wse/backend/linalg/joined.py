"""Compiles a region that has fields and matrices.

The vectors lie along x, and the region gets one more axis for the rows of PEs. No field has that axis, so
each row holds all the vectors and repeats the work on them. Only the matrices are shared out among the rows.
What is left for the stencils' backend is then a region like any other, in which `Multiply` is one step.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING

from f2wse.backend.allocate.memory import WORD
from f2wse.backend.linalg.capacities import TIGHT_NOTE
from f2wse.backend.linalg.demands import most_entries
from f2wse.backend.linalg.rectangles import MatrixSize, Room, Work, rectangles
from f2wse.backend.placement import survey
from f2wse.backend.plan import width
from f2wse.backend.target import Role, Target
from f2wse.codes import Code
from f2wse.ir import nodes as ir
from f2wse.ir.matrices import is_dense_matrix, matrix_name, matrix_statements, prepared_fields
from f2wse.ir.nodes import Intent, Multiply, Packed, Prepare, Region, Type
from f2wse.ir.operators import const
from f2wse.ir.reference import matrices_source
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import has_scaled_reads, map_blocks, map_expressions, reads, rewrite, statements, writes
from f2wse.passes.cells import declarations, integer, range_of
from f2wse.passes.partial_evaluation import fix_sizes
from f2wse.passes.pipeline import specialise

if TYPE_CHECKING:
    from f2wse.backend.compiler import Program

ROW_OF_PES = "f2wse_row_of_pes"
SCRATCH_VECTORS = 4  # that the temporaries of a solver usually share
SMALL = 8_192  # bytes, which are given to the matrices without trying less first

Compile = Callable[[Region, Mapping[str, int], Target], "Program"]


def compile_joined(
    region: Region, sizes: Mapping[str, int], target: Target, compile_fields: Compile
) -> Program:
    """Raises Refusal."""
    sized = fix_sizes(region, sizes)
    if has_scaled_reads(sized.body):
        raise Refusal(Code.SUBSCRIPT, "it has matrix products, and grids of different spacing", region.source)
    joined = _Joined(sized)
    if not joined.multiplies:  # they stood in dead arms
        return joined.with_scripts(compile_fields(joined.inputs_only, sizes, target), Room(0, 0))
    work, refusal = joined.work(), None
    for pes in rectangles(work, target):
        own = replace(target, fabric=pes, preferred=None, roles=joined.roles)

        def compiled(room: Room, own: Target = own) -> Program:
            return joined.with_scripts(compile_fields(joined.on_rows(own.limit[1], room), sizes, own), room)

        usual, worst = (work.room(pes, is_worst) for is_worst in (False, True))
        is_exact = all(matrix.is_dense for matrix in work.matrices)
        room = worst if worst.bytes <= SMALL or is_exact else usual
        if work.bytes(pes) > target.array_bytes * 3 // 4 and not is_exact:
            room = usual.within(SMALL)  # arrays are often declared far larger than their use
        try:
            program = compiled(room)
        except Refusal as problem:
            if problem.code != Code.DOES_NOT_FIT:
                raise
            refusal = problem
            continue
        limit = room.bytes + target.room_beside(program.code_bytes) - program.pe_bytes
        extra = Room(worst.reals - usual.reals, worst.indices - usual.indices)
        most = usual.within(limit)
        if most == usual and extra.bytes:
            extra = extra.within(limit - usual.bytes)
            most = Room(usual.reals + extra.reals, usual.indices + extra.indices)
        if most.bytes > room.bytes and room != worst:
            with suppress(Refusal):
                program, room = compiled(most), most
        return replace(program, notes=program.notes + (TIGHT_NOTE,) * (room.bytes < usual.bytes))
    assert refusal
    raise refusal


def _packed(body: ir.Block, place: Callable[[Multiply], Packed | None]) -> ir.Block:
    """Without the entries, which only the host script needs."""
    return tuple(
        replace(s, entries=(), packed=place(s))
        if isinstance(s, Multiply)
        else map_blocks(s, lambda inner: _packed(inner, place))
        for s in body
    )


class _Joined:
    """The region has no sizes."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.declared = declarations(region)
        self.multiplies = [s for s in matrix_statements(region) if isinstance(s, Multiply)]
        self.axis = self.declared[self.multiplies[0].total].axes[0] if self.multiplies else 0
        self.matrices = {
            matrix_name(s): s for s in self.multiplies
        }  # the PEs hold one copy of each, in this order
        self.prepared = prepared_fields(region)
        self.entry_names = reads(matrix_statements(region))
        self.inputs_only = self._inputs_only()

    @property
    def roles(self) -> tuple[Role, ...]:
        own: list[Role] = ["x" if axis == self.axis else "z" for axis in range(self.region.rank)]
        return (*own, "y")

    def _inputs_only(self) -> Region:
        """Prepared fields have become inputs, and what only the host script reads is gone."""
        region, first = self.region, {s.field: same[0].field for same in self.prepared.values() for s in same}

        def renamed(expr: ir.Expr) -> ir.Expr:
            return (
                replace(expr, field=first.get(expr.field, expr.field)) if isinstance(expr, ir.Read) else expr
            )

        def block(body: ir.Block) -> ir.Block:
            kept = (
                s
                for s in body
                if not isinstance(s, Prepare) and not (isinstance(s, ir.Temp) and s.name in first)
            )
            return tuple(map_blocks(map_expressions(s, lambda e: rewrite(e, renamed)), block) for s in kept)

        body = block(region.body)
        bare = _packed(body, lambda _: None)
        inputs = {table.name for table in region.tables if table.intent is Intent.IN}
        host_only = (self.entry_names | inputs) - reads(bare) - writes(bare)
        fields = (
            ir.Field(s.field, self.declared[s.field].type, Intent.IN, self.declared[s.field].axes, (s.rows,))
            for s, *_ in self.prepared.values()
        )
        return replace(
            region,
            scalars=tuple(s for s in region.scalars if s.name not in host_only or s.intent is Intent.IN),
            tables=tuple(table for table in region.tables if table.name not in host_only),
            fields=(*(field for field in region.fields if field.name not in host_only), *fields),
            body=body,
        )

    def work(self) -> Work:
        region = specialise(
            replace(self.inputs_only, body=_packed(self.inputs_only.body, lambda _: None)), {}
        )
        lengths = {axis: high - low + 1 for axis, (low, high) in survey(region).cells.items()}
        sizes = list(self._sizes())
        others = (
            width(f.type) * math.prod(lengths[a] for a in f.axes if a != self.axis)
            for f in region.fields
            if self.axis in f.axes
        )
        inside = list(statements(region.body))
        return Work(
            lengths[self.axis],
            WORD * (sum(others) + SCRATCH_VECTORS * max(size.words for size in sizes)),
            sum(isinstance(s, ir.Apply | ir.Reduce) for s in inside),
            sum(isinstance(s, ir.Reduce) for s in inside),
            sizes,
        )

    def _sizes(self) -> Iterator[MatrixSize]:
        for key, statement in self.matrices.items():
            rows = max(1, integer(statement.rows.high) - integer(statement.rows.low) + 1)
            uses = sum(matrix_name(other) == key for other in self.multiplies)
            entries, is_solve = most_entries(self.region, {}, statement), bool(statement.order)
            yield MatrixSize(
                entries,
                rows,
                is_dense_matrix(statement),
                is_solve,
                uses // (1 + is_solve) or 1,
                self._words(statement),
            )

    def _words(self, statement: Multiply) -> int:
        return width(self.declared[statement.total].type)

    def on_rows(self, height: int, room: Room) -> Region:
        region = self.inputs_only

        def block(body: ir.Block) -> ir.Block:
            return tuple(
                replace(s, box=(*s.box, None))
                if isinstance(s, ir.Apply | ir.Reduce)
                else map_blocks(s, block)
                for s in body
            )

        # A store along the new axis gives the grid its height.
        rows = range_of((1, height))
        mark = ir.Apply(ROW_OF_PES, (*[None] * region.rank, rows), const(0), region.source)
        names = list(self.matrices)

        def place(product: Multiply) -> Packed:
            return Packed(
                names.index(matrix_name(product)), is_dense_matrix(product), room.reals, room.indices
            )

        return replace(
            region,
            rank=region.rank + 1,
            fields=(*region.fields, ir.Field(ROW_OF_PES, Type.INT, Intent.LOCAL, (region.rank,), (rows,))),
            body=(mark, *block(_packed(region.body, place))),
            spellings=(*region.spellings, (ROW_OF_PES, "the matrices")),
        )

    def with_scripts(self, program: Program, room: Room) -> Program:
        region, device = self.region, self.inputs_only
        on_device = {item.name for items in (device.scalars, device.tables, device.fields) for item in items}
        given = [
            i.name
            for items in (region.scalars, region.tables, region.fields)
            for i in items
            if i.intent is Intent.IN
        ]
        inputs = sorted(self.entry_names.intersection(given))
        manifest = json.loads(program.files["region.json"])
        manifest["matrices"] = {
            "axis": self.axis,
            "forms": {
                name: {"is_dense": is_dense_matrix(product), "in_pairs": self._words(product) > 1}
                for name, product in self.matrices.items()
            },
            "prepared": {name: same[0].field for name, same in self.prepared.items()},
            "inputs": inputs,
            "host_only": [name for name in given if name not in on_device],
            "room": {"reals": room.reals, "indices": room.indices},
        }
        scripts = {"wafer.py": "matrices.py", "blocks.py": "blocks.py", "packing.py": "packing.py"}
        texts = {
            **program.files,
            **{
                n: files("f2wse.runtime.algebra").joinpath(s).read_text(encoding="utf-8")
                for n, s in scripts.items()
            },
            "fields.py": program.files["wafer.py"],
            "operations.py": matrices_source(region, inputs),
            "region.json": json.dumps(manifest, indent=1) + "\n",
        }
        return replace(program, files=texts)
