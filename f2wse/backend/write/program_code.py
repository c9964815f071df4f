"""Puts the generated parts together as layout.csl and pe.csl, with the library files that they import."""

import json
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.allocate.library_size import library_tally
from f2wse.backend.allocate.memory import WORD, Buffer, Memory, table_words
from f2wse.backend.arithmetic.vectorise import longest_routine
from f2wse.backend.placement import Axis, Placement
from f2wse.backend.plan import Chunks, Exchange, Handover, Nested, Plan, Regroup, all_steps
from f2wse.backend.write.dsd_code import DsdCode, variable
from f2wse.backend.write.exchange_code import WAYS
from f2wse.backend.write.flow_code import FlowCode
from f2wse.backend.write.interface import PAIR_FLAGS, Interface
from f2wse.backend.write.kernel_code import KernelCode
from f2wse.backend.write.listing import Listing, Paragraph, joined
from f2wse.backend.write.matrix_code import MATRIX_LIBRARIES, matrix_imports, pool_declarations
from f2wse.backend.write.scalar_code import (
    ScalarCode,
    bare,
    braced,
    indented,
    module,
    stored_type,
    value_type,
    where,
    zero,
)
from f2wse.backend.write.spread_code import multicast_routes, spread_calls, spread_import
from f2wse.ir.matrices import packed_products
from f2wse.ir.nodes import Bind, Clock, Region, Source, Type
from f2wse.ir.walk import statements

Lines = list[str]

FLAGS = {
    "x_odd": "x % 2 == 1",
    "y_odd": "y % 2 == 1",
    "has_west": "x > 0",
    "has_east": "x + 1 < width",
    "has_north": "y > 0",
    "has_south": "y + 1 < height",
}
DISPATCH_TASK = 18
PAIR_LIBRARIES = ("pair", "strip", "elementary", "strip_functions", "pair_partials")


class Written(NamedTuple):
    files: dict[str, str]
    listing: Listing
    code_bytes: int  # the allowance for all but the arrays
    slot_bytes: int  # of the arrays in which an interpreter gathers operands


def program_files(
    region: Region,
    plan: Plan,
    placement: Placement,
    memory: Memory,
    arch: str,
    sizes: Mapping[str, int],
    follows_swaps: bool,
    has_bytecode: bool,
) -> Written:
    """Code that `follows_swaps` is faster and longer. It may raise TooManyArrangements."""
    program = _Program(region, plan, placement, memory, follows_swaps, has_bytecode)
    pe, origins = program.pe()
    listing = Listing(tuple(piece.task(region) for piece in program.flow.pieces), origins, program.arrays())
    runtime, instances = files("f2wse.runtime"), program.libraries()
    sources = {name: runtime.joinpath(f"csl/{name}.csl").read_text(encoding="utf-8") for name in instances}
    calls = (call._replace(module=_library_of(call.module)) for call in program.size.calls)
    tally = library_tally(sources, instances, calls, depth=longest_routine(plan).bit_length())
    texts = {
        "layout.csl": program.layout(),
        "pe.csl": pe,
        **{f"{name}.csl": source for name, source in sources.items()},
        "wafer.py": runtime.joinpath("wafer.py").read_text(encoding="utf-8"),
        "region.json": json.dumps(program.interface.manifest(arch, sizes, program.flow.stops), indent=1)
        + "\n",
    }
    slot_bytes = WORD * program.bytecode.slots_words if program.bytecode else 0
    return Written(texts, listing, tally.plus(program.size.tally).allowance, slot_bytes)


def _library_of(module: str) -> str:
    """A module is named for its file, with the axis before it if there is one for each."""
    return next((word for word in module.split("_")[1:2] if module[:2] in ("x_", "y_")), module)


def _text(*paragraphs: Lines) -> str:
    return joined(map(Paragraph, paragraphs))[0]


class _Program:
    def __init__(
        self,
        region: Region,
        plan: Plan,
        placement: Placement,
        memory: Memory,
        follows_swaps: bool,
        has_bytecode: bool,
    ) -> None:
        self.region = region
        self.plan = plan
        self.placement = placement
        self.memory = memory
        self.scalar = ScalarCode(region, memory.table_shapes)
        self.size = self.scalar.size
        self.kernels = KernelCode(DsdCode(plan, placement, memory, follows_swaps, self.size), self.scalar)
        self.flow = FlowCode(self.kernels, plan.steps, has_bytecode)
        self.bytecode = self.flow.bytecode if self.flow.bytecode and self.flow.bytecode.lines else None
        self.dsds = DsdCode(
            plan, placement, memory, follows_swaps, self.size
        )  # with the buffers as they start
        self.pointers = () if follows_swaps else memory.swapped
        self.interface = Interface(region, self.dsds, self.scalar)
        steps = list(all_steps(plan.steps))
        heads = (step.head if isinstance(step, Nested) else step for step in steps)
        self.has_halo = any(isinstance(head, Exchange | Handover | Chunks | Regroup) for head in heads)
        self.has_clock = any(isinstance(step, Clock) for step in steps)
        self.collectives = self.flow.collectives
        self.spread = sorted(
            (axis for axis in placement.finest if not axis.is_local), key=lambda axis: axis.role
        )
        self.inputs = self.interface.spreads()
        self.has_routes = bool(self.has_halo or self.collectives.lines)
        self.has_multicast = bool(self.inputs or self.collectives.lines)
        self.flags = {
            k: v for k, v in FLAGS.items() if self.has_routes or k in self.kernels.shares.parameters
        }

    def heading(self) -> Lines:
        width, height = self.placement.pes
        lines = [f"// {self.region.name}: translated by f2wse from {where(self.region.source)}.", "//"]
        lines.append(f"// {width} x {height} PEs. The grid's axes:")
        used = {number for array in self.plan.arrays.values() for number in array.axes}
        for number, axis in sorted(enumerate(self.placement.axes), key=lambda pair: pair[1].role):
            is_short = 1 < axis.pes < self.placement.line(number)
            tile = f"{axis.tile} on each {f'of the first {axis.pes} PEs' if is_short else 'PE'}"
            if number in used or number < len(self.placement.finest):
                lines.append(
                    f"//   {self.placement.name(number)}: positions {axis.low} to {axis.high}, {tile}"
                )
        return lines

    def axis_modules(self) -> dict[str, Axis]:
        """Those of the finest grid also say where a PE lies. Any other is there only if the code uses it."""
        numbers = sorted(self.kernels.shares.modules.union(range(len(self.placement.finest))))
        axes = {f"{self.placement.name(number)}_axis": self.placement.axes[number] for number in numbers}
        return {name: axes[name] for name in sorted(axes) if not axes[name].is_local}

    def known(self) -> dict[str, str]:
        """For each axis across the PEs, the parameter `known` of axis.csl."""
        return {
            role: f"if ({' or '.join(f'{role} == {pe}' for pe in sorted(pes))}) {role} else -1"
            for role, pes in sorted(self.plan.known.items())
        }

    def layout(self) -> str:
        width, height = self.placement.pes
        arguments = [
            ".memcpy_params = memcpy.get_params(x),",
            *(f".{k} = {v}," for k, v in self.flags.items()),
            *(f".{role}_known = {value}," for role, value in self.known().items()),
        ]
        place = ['@set_tile_code(x, y, "pe.csl", .{', *indented(arguments), "});"]
        place += multicast_routes(self.placement.pes) * self.has_multicast
        tiles = braced("for (@range(i16, width)) |x|", braced("for (@range(i16, height)) |y|", place))
        names = [
            f'@export_name("{name}", [*]{kind}, true);' for name, kind in self.interface.exports().items()
        ]
        names += [f'@export_name("{name}", fn() void);' for name in ("start", "proceed")]
        return _text(
            self.heading(),
            [f"const width: i16 = {width};", f"const height: i16 = {height};"],
            ['const memcpy = @import_module("<memcpy/get_params>", .{ .width = width, .height = height });'],
            braced("layout", ["@set_rectangle(width, height);", *tiles, "", *names]),
        )

    def pe(self) -> tuple[str, dict[int, Source]]:
        pieces = [
            Paragraph([f"// Runs at: {p.starts()}.", *braced(f"fn {p.name}() void", p.lines)], p.source)
            for p in self.flow.pieces
        ]
        bytecode = self.bytecode.paragraphs() if self.bytecode else []
        control, data = self.control(), self.data()
        for lines in (*(piece.lines for piece in pieces), *control, *data):
            self.size.keep(line for line in lines if not line.startswith("//"))
        code = [*self.kernels.functions, *bytecode, *pieces, *map(Paragraph, control)]
        parameters = ["param memcpy_params;", *(f"param {flag}: bool;" for flag in self.flags)]
        parameters += [f"param {role}_known: i16;" for role in self.known()]
        declarations = map(Paragraph, [parameters, self.imports(), *data])
        return joined([Paragraph(self.heading(), self.region.source), *declarations, *code])

    def arrays(self) -> dict[str, str]:
        names = [field.name for field in self.region.fields]
        fields = {
            own: name for name in names for own in (self.memory.home[name].name, self.dsds.storage(name))
        }
        return fields | {f"t_{table.name}": table.name for table in self.region.tables}

    def libraries(self) -> Counter[str]:
        """How many times each is imported."""
        has_vectors, lines = self.size.uses("vectors"), self.collectives.line_modules()
        counts = {
            "routes": self.has_routes,
            "halo": self.has_halo,
            "line": len(lines),
            "partials": bool(lines),
        }
        counts |= {
            "axis": len({call.module for call in self.size.calls if _library_of(call.module) == "axis"}),
            "spread": self.has_multicast,
            "vectors": has_vectors,
        }
        counts["arithmetic"] = self.size.uses("arithmetic") + has_vectors
        counts |= {"clock": self.has_clock, "probe": self.size.uses("probe")}
        counts["regroup"] = self.size.uses("regroup")
        counts["interpreter"] = bool(self.bytecode)
        counts |= {name: self.size.uses(name) for name in PAIR_LIBRARIES} | {"pair": self.has_pairs}
        counts |= {name: self.size.uses(name) for name in MATRIX_LIBRARIES}
        return +Counter(counts)

    @property
    def has_pairs(self) -> bool:
        return any(map(self.size.uses, PAIR_LIBRARIES)) or any(
            s.type is Type.DOUBLE for s in self.region.scalars
        )

    def imports(self) -> Lines:
        lines = ['const sys = @import_module("<memcpy/memcpy>", memcpy_params);']
        for name, file in (("coordinates", "<layout>"), ("math", "<math>"), ("arithmetic", "arithmetic.csl")):
            if self.size.uses(name):
                lines.append(f'const {name} = @import_module("{file}");')
        lines += ['const clock = @import_module("clock.csl");'] * self.has_clock
        lines += ['const probe = @import_module("probe.csl");'] * self.size.uses("probe")
        lines += ['const pair = @import_module("pair.csl");'] * self.has_pairs
        lines += module("elementary", "elementary", pair="pair") * self.size.uses("elementary")
        lines += module("strip", "strip", pair="pair", **self.memory.registers._asdict()) * self.size.uses(
            "strip"
        )
        if self.size.uses("strip_functions"):
            lines += module(
                "strip_functions", "strip_functions", pair="pair", elementary="elementary", strip="strip"
            )
        lines += ['const regroup = @import_module("regroup.csl");'] * self.size.uses("regroup")
        lines += matrix_imports(self.size.uses("matrix_pairs")) * self.size.uses("matrices")
        for name, axis in self.axis_modules().items():
            sizes = {"lowest": axis.low, "cells": axis.tile, "count": axis.pes}
            lines += module(name, "axis", **sizes, known=f"{axis.role}_known")
        if capacity := longest_routine(self.plan):
            lines += module("vectors", "vectors", capacity=capacity)
        if self.has_multicast:
            lines += spread_import(self.placement.pes)
        if self.has_routes:
            exchanges = (step for step in all_steps(self.plan.steps) if isinstance(step, Exchange))
            rings = {self.placement.axes[m.axis].role for step in exchanges for m in step.messages if m.wraps}
            wraps = {f"{role}_wraps": str(role in rings).lower() for role in "xy"}
            lines += module("routes", "routes", **{flag: flag for flag in self.flags}, **wraps)
        if self.has_halo:
            lines += module("halo", "halo", **{way: f"routes.{way}" for way in WAYS.values()})
        return lines + self.collectives.imports()

    def data(self) -> list[Lines]:
        region, memory, exports = self.region, self.memory, self.interface.exports()

        def array(name: str, words: int, kind: str) -> str:
            return f"var {name} = @zeros([{words}]{kind});"

        def aligned(buffer: Buffer) -> str:
            kind = f"[{buffer.words}]{stored_type(buffer.type)}"
            return f"var {buffer.name}: {kind} align({BANK_PERIOD * WORD}) = @zeros({kind});"

        def pointer(name: str, home: str) -> str:
            buffer = memory.home[home]
            return f"var f_{name}: [*]{stored_type(buffer.type)} = &{buffer.name};"

        views = [view for s in statements(region.body) if isinstance(s, Bind) for view in s.views]
        pointers = [pointer(name, name) for name in self.pointers] + [
            pointer(v.name, v.choices[0]) for v in views
        ]
        words = table_words(region)
        tables = [array(f"t_{t.name}", words[t.name], stored_type(t.type)) for t in region.tables]
        types = {f"s_{scalar.name}": scalar.type for scalar in region.scalars}
        types |= {name: expr.type for expr, name in self.scalar.coefficients.items()}
        scalars = [f"var {name}: {value_type(kind)} = {zero(kind)};" for name, kind in types.items()]
        scalars += self.collectives.variables()
        counters = [f"var {name}: i32 = 0;" for name in self.flow.variables.values()]
        parts = self.kernels.shares.declarations() + self.flow.exchanges.declarations()
        parts += self.kernels.registers.values()
        shared = [f"var {name}: i32 = 0;" for name in self.interface.slots if not name.startswith("s_")]
        shared += [
            array(n, 1 if n == PAIR_FLAGS else self.interface.count(kind), kind)
            for n, kind in exports.items()
            if n.startswith("host_")
        ]
        shared += [f"var {name}_address: [*]{kind} = &{name};" for name, kind in exports.items()]
        return [
            ["// Each field's tile, and scratch that temporaries share."]
            + [aligned(buffer) for buffer in memory.buffers],
            ["// Fields that change buffers instead of being copied.", *pointers] * bool(pointers),
            ["// Tables, which every PE holds whole.", *tables] * bool(tables),
            *(pool_declarations(packed) for _, packed in packed_products(region)[:1]),
            ["// Scalars, the same on every PE.", *scalars, *counters, "var next_piece: *const fn() void;"],
            ["// This PE's part in each box and exchange.", *parts] * bool(parts),
            ["// What the host reads and writes.", *shared],
            [f"const dispatch_id: local_task_id = @get_local_task_id({DISPATCH_TASK});"],
        ]

    def control(self) -> list[Lines]:
        exports = [f'@export_symbol({name}_address, "{name}");' for name in self.interface.exports()]
        exports += ["@export_symbol(start);", "@export_symbol(proceed);"]
        report = ["status = why;", *self.interface.stores(), "sys.unblock_cmd_stream();"]
        return [
            *self.swaps(),
            braced("task dispatch() void", ["next_piece();"]),
            braced(
                "fn go_to(piece: *const fn() void) void", ["next_piece = piece;", "@activate(dispatch_id);"]
            ),
            [
                "// Hands control to the host. region.json lists what each reason means; 0 is the end.",
                *braced("fn pause(why: i32) void", report),
            ],
            *self.entries(),
            braced("comptime", ["@bind_local_task(dispatch, dispatch_id);", *exports]),
        ]

    def entries(self) -> list[Lines]:
        """`start` and `proceed`, which the host launches."""
        if self.inputs:
            self.size.use("spread", "copy")
        afresh = braced("if (is_afresh)", [*self.probes(), *self.preparations(), "next_piece = &piece_0;"])
        enter = [*spread_calls(self.inputs), *self.interface.loads(), *afresh, "go_to(next_piece);"]
        return [
            braced("fn enter(is_afresh: bool) void", enter),
            braced("fn start() void", ["enter(true);"]),
            braced("fn proceed() void", ["enter(false);"]),
        ]

    def probes(self) -> Lines:
        """All PEs get the same answer, so all of them stop or none does."""
        if self.size.uses("vectors"):
            self.size.use("probe", "integer_operations")
        if self.interface.has_flags:
            self.size.use("probe", "rounding")
        names = sorted(call.function for call in self.size.calls if call.module == "probe")
        if not names:
            return []
        source = self.region.source
        reason = f"{source.file}:{source.line}: this device does not compute as probe.csl expects"
        passed = " and ".join(f"probe.{name}()" for name in names)
        status = self.flow.status(kind="fault", reason=reason)
        return braced(f"if (!({passed}))", [f"pause({status});", "return;"])

    def swaps(self) -> list[Lines]:
        body = ["const buffer = a.*;", "a.* = b.*;", "b.* = buffer;"]
        body += ["const number = a_at.*;", "a_at.* = b_at.*;", "b_at.* = number;"]
        return [
            [
                "// The numbers tell the host which buffer holds which field.",
                *braced(f"fn swap_{kind}(a: *[*]{kind}, b: *[*]{kind}, a_at: *i32, b_at: *i32) void", body),
            ]
            for kind in sorted({stored_type(self.memory.home[name].type) for name in self.pointers})
        ]

    def preparations(self) -> Lines:
        call, roles = self.scalar.call, [axis.role for axis in self.spread]
        coordinates = {role: call("coordinates", f"get_{role}_coord", []) for role in roles}
        lines = [f"{call('clock', 'start', [])};"] if self.has_clock else []
        lines += self.kernels.shares.preparations() + self.flow.exchanges.preparations()
        lines += [f"f_{name} = &{self.memory.home[name].name};" for name in self.pointers]
        lines += [f"at_{name} = {number};" for number, name in enumerate(self.memory.swapped)]
        for name, number in self.plan.coordinates.items():
            axis = self.placement.axes[number]
            position = (
                f"@as(i32, cell) + {axis.low}"
                if axis.is_local
                else call(self.kernels.shares.module(number), "position", ["cell"])
            )
            lines += braced(
                f"for (@range(i16, {axis.tile})) |cell|",
                [f"{self.dsds.storage(name)}[{variable('cell') + self.dsds.origin(name)}] = {position};"],
            )
        lines += [f"{name} = {bare(self.scalar(expr))};" for expr, name in self.scalar.coefficients.items()]
        asked = {f"{role}_axis" for role in roles} | {each.module for each in self.size.calls}
        modules = ((name, axis) for name, axis in self.axis_modules().items() if name in asked)
        places = [f"{call(name, 'place', [coordinates[axis.role]])};" for name, axis in modules]
        return places + lines + self.interface.lengths
