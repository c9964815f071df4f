"""layout.csl and pe.csl of a library region: its arrays, its formulas, and the order of its stages."""

from collections import Counter
from collections.abc import Iterator

from f2wse.backend.allocate.code_size import DSD_CHANGE_BYTES, DSD_OPERATION_BYTES
from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.allocate.memory import SUMS_IN_A_STRIP
from f2wse.backend.linalg.capacities import ITEM_BYTES, Array, Layout, Stage
from f2wse.backend.write.dsd_code import descriptor, moved, variable
from f2wse.backend.write.scalar_code import (
    Cell,
    ScalarCode,
    bare,
    braced,
    indented,
    module,
    value_type,
    where,
)
from f2wse.backend.write.spread_code import Spread, multicast_routes, spread_calls, spread_import
from f2wse.ir.library import TOTAL
from f2wse.ir.nodes import Expr, Region, Type, Var
from f2wse.ir.walk import names_in

Lines = list[str]

PLACE = {
    "x_odd": "x % 2 == 1",
    "has_west": "x > 0",
    "has_east": "x + 1 < width",
    "has_north": "y > 0",
    "has_south": "y + 1 < height",
}
TITLES = {
    "sparse": "a sparse product",
    "dense": "a dense product",
    "solve": "a triangular solve",
    "sample": "a sampled dense product",
}
OPERATION_CYCLES = 40  # about what it costs to make a descriptor and start an operation on it
LONGEST_STRIDE = 127
CHANNELS = 4  # that grid.csl imports
FLAGS = Array("flags", "i32", 1)  # those of pair.csl on this PE, or -1 if the probe has failed


def _text(*paragraphs: Lines) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


class LibraryCode:
    def __init__(self, region: Region, layout: Layout) -> None:
        self.region = region
        self.layout = layout
        self.stages = dict(enumerate(layout.stages, 1))
        self.arrays = [array for number, stage in self.stages.items() for array in stage.arrays(number)]
        self.arrays += [FLAGS] * layout.in_pairs
        self.is_sample = layout.stages[0].demand.kind == "sample"
        self.scalar = ScalarCode(region, {})
        self.size = self.scalar.size
        scalars = [array for array in self.arrays if array.name.startswith("all_") and layout.pes != (1, 1)]
        self.inputs = [Spread(array.name, array.type, str(array.length)) for array in scalars]

    def heading(self) -> Lines:
        width, height = self.layout.pes
        return [
            f"// {self.region.name}: translated by f2wse from {where(self.region.source)}.",
            "//",
            f"// {width} x {height} PEs. Only capacities are fixed: the host deals out the matrix.",
        ]

    def layout_file(self) -> str:
        width, height = self.layout.pes
        arguments = [".memcpy_params = memcpy.get_params(x),", *(f".{k} = {v}," for k, v in PLACE.items())]
        arguments.append(f".side = {'side' if self.layout.turns else 0},")
        place = ['@set_tile_code(x, y, "pe.csl", .{', *indented(arguments), "});"]
        place += multicast_routes(self.layout.pes) * bool(self.inputs)
        side = ["const side: i16 = if (x < y) -1 else if (x > y) 1 else 0;"] * self.layout.turns
        tiles = braced("for (@range(i16, width)) |x|", braced("for (@range(i16, height)) |y|", side + place))
        names = [f'@export_name("{array.name}", [*]{array.type}, true);' for array in self.arrays]
        names.append('@export_name("run", fn(i16, i16) void);')
        return _text(
            self.heading(),
            [f"const width: i16 = {width};", f"const height: i16 = {height};"],
            ['const memcpy = @import_module("<memcpy/get_params>", .{ .width = width, .height = height });'],
            braced("layout", ["@set_rectangle(width, height);", *tiles, "", *names]),
        )

    def pe_file(self) -> str:
        exports = [f'@export_symbol({array.name}_address, "{array.name}");' for array in self.arrays]
        control = self.sample_control() if self.is_sample else self.product_control()
        code = [
            *(lines for number, stage in self.stages.items() for lines in self.stage(number, stage)),
            [_declaration(FLAGS)] * self.layout.in_pairs,
            *control,
            ["// What the host reads and writes."]
            + [f"var {a.name}_address: [*]{a.type} = &{a.name};" for a in self.arrays],
        ]
        self.size.keep(line for lines in code for line in lines)
        if self.inputs:
            self.size.use("spread", "copy")
        parameters = ["param memcpy_params;", *(f"param {flag}: bool;" for flag in PLACE), "param side: i16;"]
        exported = braced("comptime", [*exports, "@export_symbol(run);"])
        return _text(self.heading(), parameters, self.imports(), *code, exported)

    def libraries(self) -> Counter[str]:
        """How many times each is imported, once `pe_file` has been written."""
        called = {call.module for call in self.size.calls} - {"math"}
        called |= {"pair", "strip", "pair_sums"} if self.layout.in_pairs else set()
        return Counter({**dict.fromkeys(sorted(called), 1), "grid": 1, "channel": CHANNELS})

    def imports(self) -> Lines:
        lines = ['const sys = @import_module("<memcpy/memcpy>", memcpy_params);']
        for name in filter(self.size.uses, ("math", "arithmetic", "sparse", "dense")):
            lines.append(f'const {name} = @import_module("{"<math>" if name == "math" else f"{name}.csl"}");')
        if self.layout.in_pairs:
            lines += [f'const {name} = @import_module("{name}.csl");' for name in ("pair", "probe")]
            lines += module("elementary", "elementary", pair="pair") * self.size.uses("elementary")
            lines += module("strip", "strip", pair="pair", capacity=SUMS_IN_A_STRIP, slots=0)
            lines += module("pair_sums", "pair_sums", pair="pair", strip="strip")
            lines += module("pair_kernels", "pair_kernels", pair="pair", pair_sums="pair_sums")
        lines += spread_import(self.layout.pes) if self.inputs else []
        place = {flag: flag for flag in (*PLACE, "side")}
        if self.is_sample:
            return lines + module("samples", "samples", **place, on_done="slice_done")
        callbacks = {"multiply": "multiply", "finish": "finish", "on_done": "stage_done"}
        return lines + module(
            "products",
            "products",
            **place,
            turns=str(self.layout.turns).lower(),
            **callbacks,
            arrived_words=self.layout.arrived_words,
            pair_sums="pair_sums" if self.layout.in_pairs else '@import_module("<empty>")',
        )

    # Stages

    def stage(self, number: int, stage: Stage) -> Iterator[Lines]:
        demand = stage.demand
        room = f"{stage.rows} rows, {stage.columns} columns"
        room += "" if demand.kind == "dense" else f", {stage.entries} entries"
        room += f"; a row or column has {stage.width} reals" * (stage.width > 1)
        title = f"// Stage {number}: {TITLES[demand.kind]} at {where(demand.call.source)}."
        yield [title, f"// Room for {room}.", *map(_declaration, stage.arrays(number))]
        sums, kind = f"sums_{number}", value_type(demand.type)
        uses: dict[str, list[str]] = {}  # for each formula its arrays, of which the last takes its value
        # The first result overwrites the sums, so it comes last.
        for n, value in reversed(list(enumerate(demand.finish.values))):
            if n or value != Var(TOTAL, demand.type):
                each = sorted(name for name in names_in(value) if name.startswith("each"))
                formula = f"formula_{number}_{n}"
                head = f"fn {formula}({', '.join(f'{name}: {kind}' for name in (TOTAL, *each))}) {kind}"
                yield braced(head, [f"return {self.formula(number, value)};"])
                arrays = [sums, *(name.replace("_", f"_{number}_") for name in each)]
                uses[formula] = [*arrays, f"result_{number}_{n}" if n else sums]
        body = (self.pair_by_pair if self.layout.in_pairs else self.mapped)(uses) if uses else []
        yield braced(
            f"fn finish_{number}(first: i16, words: u16) void", body or ["// The sums are the results."]
        )

    def mapped(self, uses: dict[str, list[str]]) -> Lines:
        names = dict.fromkeys(name for arrays in uses.values() for name in arrays)
        self.size.add(DSD_OPERATION_BYTES * len(uses) + DSD_CHANGE_BYTES * len(names))
        views = {name: moved(descriptor(f"&{name}", "words"), variable("first"), "f32") for name in names}
        return [
            *(f"const v_{name} = {view};" for name, view in views.items()),
            *(f"@map({formula}, {', '.join(f'v_{name}' for name in own)});" for formula, own in uses.items()),
        ]

    def pair_by_pair(self, uses: dict[str, list[str]]) -> Lines:
        body = []
        for formula, (*sources, target) in uses.items():
            value = f"{formula}({', '.join(self.scalar.load(_pair(name, 'at')) for name in sources)})"
            body.append(self.scalar.store(_pair(target, "at"), value))
        return braced("for (@range(i16, first, first + @as(i16, words), 2)) |at|", body)

    def formula(self, number: int, value: Expr) -> str:
        def leaves(expr: Expr) -> str | None:
            if not isinstance(expr, Var):
                return None
            kind, _, index = expr.name.partition("_")
            if kind == "all" and self.layout.in_pairs:
                return self.scalar.load(_pair(f"all_{number}", str(2 * int(index))))
            return f"all_{number}[{index}]" if kind == "all" else expr.name

        return bare(self.scalar(value, leaves))

    def routine(self, library: str, name: str) -> str:
        return self.size.use("pair_kernels" if self.layout.in_pairs else library, name)

    def kernel(self, number: int, stage: Stage) -> str:
        common = f"&sums_{number}, &x_{number}, &values_{number}"
        if stage.demand.kind == "dense":
            rows, width = stage.rows, stage.width
            # A strided operation takes about three cycles for each word.
            by_columns = width * (OPERATION_CYCLES + 3 * rows) < rows * (OPERATION_CYCLES + width)
            name = (
                "by_columns"
                if width == 1 or (by_columns and stage.sums // rows <= LONGEST_STRIDE)
                else "by_vectors"
            )
            return f"{self.routine('dense', name)}({common}, {rows}, count, {stage.pitch}, {width});"
        common += f", &rows_{number}, &columns_{number}, first, count"
        if stage.width == 1:
            return f"{self.routine('sparse', 'times_vector')}({common});"
        return f"{self.routine('sparse', 'times_vectors')}({common}, {stage.width});"

    # Control

    def for_stage(self, statements: dict[int, str]) -> Lines:
        if len(statements) == 1:
            return list(statements.values())
        return braced(
            "switch (stage)", [*(f"{n} => {{ {text} }}," for n, text in statements.items()), "else => {},"]
        )

    def ending(self) -> Lines:
        if not self.layout.in_pairs:
            return ["sys.unblock_cmd_stream();"]
        use = self.size.use
        flags = f"if ({use('probe', 'integer_operations')}()) {use('pair', 'take_flags')}() else -1"
        return [
            f"{use('strip', 'report_underflow')}();",
            f"{FLAGS.name}[0] = {flags};",
            "sys.unblock_cmd_stream();",
        ]

    def product_control(self) -> list[Lines]:
        stages = self.stages
        kernels = {number: self.kernel(number, stage) for number, stage in stages.items()}
        start = self.size.use("products", "begin")
        begins = {n: f"{start}(&steps_{n}, &x_{n}, &sums_{n});" for n in stages}
        done = [*braced("if (stage == last_stage)", [*self.ending(), "return;"]), "stage += 1;"]
        begin = [*spread_calls(self.inputs), "begin_stage();"]
        return [
            ["var stage: i16 = 0;", "var last_stage: i16 = 0;"],
            braced("fn multiply(first: i16, count: u16) void", self.for_stage(kernels)),
            braced(
                "fn finish(first: i16, words: u16) void",
                self.for_stage({n: f"finish_{n}(first, words);" for n in stages}),
            ),
            braced("fn begin_stage() void", self.for_stage(begins)),
            braced("fn stage_done() void", [*done, "begin_stage();"]),
            [
                "// Each of these stages after the first takes its x from the one before.",
                *braced(
                    "fn run(first: i16, last: i16) void",
                    ["stage = first;", "last_stage = last;", *begin],
                ),
            ],
        ]

    def sample_control(self) -> list[Lines]:
        words = "2 * counts_1[0]" if self.layout.in_pairs else "counts_1[0]"
        finish = braced("if (is_last_slice and counts_1[0] > 0)", [f"finish_1(0, @as(u16, {words}));"])
        arrays = "&sums_1, &left_1, &right_1, &rows_1, &columns_1"
        dot, spread = self.routine("samples", "dot_products"), self.size.use("samples", "spread")
        multiply = f"{dot}({arrays}, counts_1[0], {self.stages[1].width}, is_first_slice);"
        run = ["is_first_slice = first != 0;", "is_last_slice = last != 0;"]
        begin = [*spread_calls(self.inputs), f"{spread}(&left_1, counts_1[1], &right_1, counts_1[2]);"]
        return [
            ["var is_first_slice: bool = true;", "var is_last_slice: bool = true;"],
            braced("fn slice_done() void", [multiply, *finish, *self.ending()]),
            braced("fn run(first: i16, last: i16) void", run + begin),
        ]


def _pair(array: str, at: str) -> Cell:
    return Cell(Type.DOUBLE, array, f"&{array}", at, 1)


def _declaration(array: Array) -> str:
    kind = f"[{array.length}]{array.type}"
    if array.name.startswith(("sums", "x", "values")):  # the sources of multiply-adds
        return f"var {array.name}: {kind} align({BANK_PERIOD * ITEM_BYTES['f32']}) = @zeros({kind});"
    return f"var {array.name} = @zeros({kind});"
