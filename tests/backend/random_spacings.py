"""Random regions on several grids of different spacing, with all that a multigrid code does on each."""

import math
import random
import re
from itertools import product

from backend.harness import region_of

from f2wse.backend.target import Target


def random_estimate(seed):
    """In place of `tiles.estimate`, which would gather most grids as small as these."""

    def estimate(line, index, tile, _):
        is_gathered = tile >= line.levels[index].cells
        return random.Random(f"{seed} {line} {index} {tile}").random() + 0.6 * is_gathered + 0.05 * tile

    return estimate


class Hierarchy:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.rank = rank = pick.choice([1, 2, 2, 2, 3])
        count = pick.choice([2, 3, 3, 4] if rank < 3 else [2, 2, 3])
        choices = [2, 2, 2, 2, 2, 3, 4, 1] if rank < 3 and count < 4 else [2, 2, 2, 2, 2, 3, 1]
        self.ratios = [[pick.choice(choices) for _ in range(rank)] for _ in range(count - 1)]
        sizes, self.bounds = [pick.randint(3, 4) for _ in range(rank)], []
        for ratios in [*self.ratios[::-1], [1] * rank]:
            lows = [pick.choice([0, 1, 1, 1, -3]) for _ in range(rank)]
            self.bounds.insert(0, [(low, low + size - 1) for low, size in zip(lows, sizes, strict=True)])
            # Cell-centred, vertex-centred, or with a border on every grid.
            pairs = zip(ratios, sizes, strict=True)
            sizes = [max(r * (size - pick.randint(0, 2)) + pick.randint(0, 2), 3) for r, size in pairs]
        self.count = self.names = count

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def field(self, grid):
        return f"{self.random.choice('uf')}{grid}"

    def box(self, spans):
        return f"[{', '.join(s if isinstance(s, str) else f'{s[0]}:{s[1]}' for s in spans)}]"

    def near(self, name, offsets=None):
        return f"{name}[{', '.join(f'${a}{d:+}' for a, d in enumerate(offsets or [0] * self.rank))}]"

    def store(self, name, spans, value):
        return f"apply {name} over {self.box(spans)} = {value}"

    def inner(self, grid):
        return [(low + 1, high - 1) for low, high in self.bounds[grid]]

    def weighted(self, reads):
        return " + ".join(f"{self.random.uniform(-1, 1) / len(reads):.3f} * {read}" for read in reads)

    def neighbours(self, name):
        offsets = [[self.random.randint(-1, 1) for _ in range(self.rank)] for _ in range(4)]
        return self.weighted([self.near(name, each) for each in offsets])

    # On one grid

    def jacobi(self, grid):
        return self.store(self.field(grid), self.inner(grid), self.neighbours(self.field(grid)))

    def red_black(self, grid):
        name, total = self.field(grid), " + ".join(f"${axis}" for axis in range(self.rank))
        star = [[d * (a == axis) for a in range(self.rank)] for axis in range(self.rank) for d in (-1, 1)]
        value = self.weighted([self.near(name, each) for each in star])
        test = f"modulo({total} + k0, 2) == 0"
        store = f"apply {name} over {self.box(self.inner(grid))} = select({test}, {value}, {self.near(name)})"
        return f"loop {self.fresh('colours')}: k0 = 0, 1 {{ {store} }}"

    def sweep(self, grid):
        name, spans = self.field(grid), self.inner(grid)
        swept = self.random.sample(range(self.rank), self.random.randint(1, min(2, self.rank)))

        def read(axis, step):
            parts = (f"{f'k{a}' if a in swept else f'${a}'}{step * (a == axis):+}" for a in range(self.rank))
            return f"{name}[{', '.join(parts)}]"

        value = self.weighted([read(axis, step) for axis in range(self.rank) for step in (-1, 1)])
        text = self.store(name, [f"k{a}" if a in swept else s for a, s in enumerate(spans)], value)
        for axis in swept:
            low, high = spans[axis]
            limits = self.random.choice([f"{low}, {high}", f"{high}, {low}, -1"])
            text = f"loop {self.fresh('sweep')}: k{axis} = {limits} {{ {text} }}"
        return text

    def edges(self, grid):
        """Copies that make the border periodic."""
        name, lines = self.field(grid), []
        for axis, (low, high) in enumerate(self.bounds[grid]):
            for plane, sign in ((low, 1), (high, -1)):
                spans = [(plane, plane) if a == axis else s for a, s in enumerate(self.bounds[grid])]
                offsets = [sign * (high - low - 1) * (a == axis) for a in range(self.rank)]
                lines.append(f"apply {name} over {self.box(spans)} = {self.near(name, offsets)}")
        return "\n".join(lines)

    def ring(self, grid):
        """A formula that wraps, written out for both edges."""
        axis = self.random.randrange(self.rank)
        (low, high), lines = self.bounds[grid][axis], []
        period = high - low + 1
        for span, back, ahead in (
            ((low + 1, high - 1), -1, 1),
            ((low, low), period - 1, 1),
            ((high, high), -1, 1 - period),
        ):
            a, b = (self.near(f"u{grid}", [d * (n == axis) for n in range(self.rank)]) for d in (back, ahead))
            spans = [span if n == axis else s for n, s in enumerate(self.bounds[grid])]
            lines.append(
                self.store(f"f{grid}", spans, f"0.25 * {a} + 0.5 * {b} + 0.125 * {self.near(f'u{grid}')}")
            )
        return "\n".join(lines)

    def reduction(self, grid):
        read, box = (
            self.near(self.field(grid)),
            self.box(self.random.choice([self.inner(grid), self.bounds[grid]])),
        )
        return self.random.choice(
            [
                f"reduce total over {box} by add = 0.01 * {read}",
                f"reduce total over {box} by max = {read} + 1.0",
                f"reduce count over {box} by add = $0 + 1",
                f"reduce count over {box} by add = select({read} > -9.0, $0, 0)",
            ]
        )

    def line_sum(self, grid):
        if self.rank == 1:
            return self.reduction(grid)
        (low, high), rest = self.bounds[grid][0], self.bounds[grid][1:]
        name, others = self.fresh("line"), ", ".join(f"${axis}" for axis in range(1, self.rank))
        box, own = self.box(["_", *rest]), f"{name}[{others}]"
        return f"""temp {name}: f32 axes({others.replace("$", "")})
            apply {name} over {box} = 0.0
            loop {self.fresh("fold")}: k0 = {low}, {high} {{
                apply {name} over {box} = {own} {self.random.choice(["+", "* 0.5 +"])} u{grid}[k0, {others}]
            }}
            apply f{grid} over {self.box(self.bounds[grid])} = 0.05 * {own}"""

    def other(self, grid):
        point = [str(self.random.randint(*span)) for span in self.bounds[grid]]
        return self.random.choice(
            [
                f"swap u{grid}, f{grid}",
                f"callout {grid + 1} reads (u{grid}) writes (u{grid})",
                f"apply u{grid} over {self.box([f'{self.bounds[grid][0][0]} + step', *point[1:]])} = 0.5",
                self.store("f0", self.inner(0), f"0.5 * ({self.near('f0')} + u{grid}[{', '.join(point)}])"),
            ]
        )

    # Between grids

    def scaled(self, grid, source, count):
        """Some reads of the source from points of the grid, and the box in which all are in bounds."""
        between = self.ratios[min(grid, source) : max(grid, source)]
        ratios = [math.prod(each) for each in zip(*between, strict=True)]
        scales = [(ratio, 1) if source < grid else (1, ratio) for ratio in ratios]
        spans, reads, name = list(self.bounds[grid]), [], self.field(source)
        for _ in range(count):
            parts = []
            for axis, (factor, divisor) in enumerate(scales):
                (low, high), (first, last) = self.bounds[source][axis], spans[axis]
                offset = (
                    low * divisor
                    - factor * self.bounds[grid][axis][0]
                    + self.random.randint(-1, ratios[axis])
                )
                inside = [
                    x for x in range(first, last + 1) if low <= (factor * x + offset) // divisor <= high
                ]
                spans[axis] = (inside[0], inside[-1]) if inside else (1, 0)
                parts.append(f"({factor}*${axis}{offset:+})/{divisor}")
            reads.append(f"{name}[{', '.join(parts)}]")
        return spans, self.weighted(reads), ratios

    def transfer(self, grid, source):
        spans, value, _ = self.scaled(grid, source, self.random.randint(1, 4))
        name, axis = self.field(grid), self.random.randrange(self.rank)
        low, high = spans[axis]
        match self.random.randrange(9):
            case 0:
                return f"reduce total over {self.box(spans)} by add = 0.01 * ({value})"
            case 1 if low <= high:
                spans[axis] = (self.random.choice([low, high]),) * 2
            case 2:
                spans[axis] = "k0"
                store = self.store(name, spans, value)
                return f"loop {self.fresh('planes')}: k0 = {low}, {high} {{ {store} }}"
            case 3:
                spans = [
                    (max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(spans, self.inner(grid), strict=True)
                ]
                value += f" + 0.5 * ({self.neighbours(self.field(grid))}) + 0.01 * real(${axis})"
        return f"apply {name} over {self.box(spans)} = {value}"

    def strided(self, grid):
        """A prolongation with a statement for each kind of point."""
        name, lines = self.field(grid), []
        kinds = list(product(*map(range, self.ratios[grid])))
        for kind in self.random.sample(kinds, min(len(kinds), 3)):
            spans, value, ratios = self.scaled(grid, grid + 1, self.random.randint(1, 2))
            remainder = self.random.choice(["mod", "modulo"])
            test = " && ".join(f"{remainder}(${a} + 1, {ratios[a]}) == {rest}" for a, rest in enumerate(kind))
            if self.random.random() < 0.2:
                spans = [
                    (max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(spans, self.inner(grid), strict=True)
                ]
                value += f" + {self.neighbours(name)}"
            own = self.near(name)
            lines.append(
                f"apply {name} over {self.box(spans)} = select({test}, 0.5 * {own} + {value}, {own})"
            )
        return "\n".join(lines)

    def shared_work(self, grid):
        """Reads two grids side by side, so that their subscripts contradict each other."""
        spans = [
            (max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(*self.bounds[grid : grid + 2], strict=True)
        ]
        return f"apply u{grid} over {self.box(spans)} = {self.near(f'f{grid + 1}')}"

    def work(self, grid):
        forms = [self.jacobi, self.red_black, self.sweep, self.edges, self.ring]
        forms += [self.reduction, self.line_sum, self.other]
        return [form(grid) for form in self.random.sample(forms, 2)]

    def region(self, is_double):
        pick, last, body = self.random, self.count - 1, []
        for grid in range(last):
            body += [*self.work(grid), self.transfer(grid + 1, grid)]
        body += self.work(last)
        for grid in reversed(range(last)):
            body += [self.strided(grid) if pick.random() < 0.6 else self.transfer(grid, grid + 1)]
            body += self.work(grid)[:1]
        if pick.random() < 0.2:
            body.append(self.transfer(*pick.sample(range(self.count), 2)))
        if pick.random() < 0.1:
            body.append(self.shared_work(pick.randrange(last)))
        head = ["scalar inout total: f32", "scalar inout count: i32"]
        head += [f"scalar local {name}: i32" for name in ("step", "k0", "k1", "k2")]
        head += [
            f"field inout {n}{g}: f32{self.box(self.bounds[g])}" for g in range(self.count) for n in "uf"
        ]
        text = "\n".join([*head, "loop time: step = 1, 2 {", *body, "}"])
        if is_double:
            text = re.sub(r"\d\.\d+", r"\g<0>d0", text).replace("f32", "f64").replace("real(", "double(")
        return region_of(self.rank, text)


def random_case(seed, is_double=False):
    hierarchy = Hierarchy(seed)
    region, pick = hierarchy.region(is_double), hierarchy.random
    lengths = [pick.randint(5, 11), pick.randint(1, 5)]
    fabric = (pick.randint(2, 24), 1) if hierarchy.rank == 1 else tuple(pick.sample(lengths, 2))
    roles = tuple(
        pick.sample(
            "xyz"[: max(hierarchy.rank, pick.randint(0, 3)) if hierarchy.rank > 1 else 1], hierarchy.rank
        )
    )
    return region, Target(pick.choice(["wse2", "wse3"]), fabric, optimise=pick.random() < 0.85, roles=roles)
