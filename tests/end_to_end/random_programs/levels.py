"""Grids of different spacing: restriction, prolongation and V-cycles, each in several styles."""

from dataclasses import dataclass
from functools import partial
from itertools import product

from end_to_end.random_programs.grid import FIELDS, INDICES, indented, shifted
from end_to_end.random_programs.procedures import LOCALS, Procedure, Procedures
from end_to_end.random_programs.statements import tagged

MOST_LEVELS = 4


@dataclass(frozen=True)
class Link:
    """Along one axis, the coarse points 1 to `last` each have `ratio` children, from `ratio*I + shift` on.

    The fine grid also has the point before all those, and the coarse one has the points 0 and `last + 1`.
    """

    ratio: int
    shift: int
    last: str

    def child(self, parent: str, number: int = 0) -> str:
        return shifted(parent if self.ratio == 1 else f"{self.ratio}*{parent}", self.shift + number)

    def children(self, number: int, separator: str) -> str:
        """The same child of every point, as a section or as the limits of a loop."""
        first = self.ratio + self.shift + number
        return separator.join([str(first), self.child(self.last, number), str(self.ratio)])

    @property
    def all_children(self) -> str:
        return f"{self.ratio + self.shift}, {self.child(self.last, self.ratio - 1)}"

    def parent(self, child: str) -> str:
        return f"({shifted(child, -self.shift)})/{self.ratio}"


def _at(name: str, subscripts) -> str:
    return f"{name}({', '.join(subscripts)})"


def _nest(limits, body: list[str]) -> list[str]:
    for index, own in zip(INDICES, limits, strict=False):
        body = [f"do {index} = {own}", *indented(body), "end do"]
    return body


class Transfers(Procedures):
    """`factor` follows each read of the other grid, and evens their magnitudes out."""

    def restriction(self, fine: str, coarse: str, links: list[Link], factor: str = "") -> list[str]:
        axes = list(zip(INDICES, links, strict=False))
        picks = [[self.integer(-1, link.ratio - 1) for link in links] for _ in range(self.pick(1, 2, 4))]

        def store(target: str, place) -> list[str]:
            reads = [_at(fine, (place(*axis, n) for axis, n in zip(axes, own, strict=True))) for own in picks]
            value = f"({' + '.join(reads)}){factor} / {len(reads)}"
            return [tagged(f"{target} = {value}", {"restriction"})]

        parents = _at(coarse, (link.parent(index) for index, link in axes))
        firsts = [link.children(0, ", ") for link in links]
        match self.pick("coarse loops", "coarse loops", "sections", "fine loops", "sums", "second counter"):
            case "coarse loops":
                body = store(_at(coarse, INDICES[: self.rank]), lambda index, link, n: link.child(index, n))
                return _nest((f"1, {link.last}" for link in links), body)
            case "sections":
                target = _at(coarse, (f"1:{link.last}" for link in links))
                return store(target, lambda _, link, n: link.children(n, ":"))
            case "fine loops":
                return _nest(firsts, store(parents, lambda index, _, n: shifted(index, n)))
            case "sums":
                share = f"{_at(fine, INDICES[: self.rank])}{factor} / {3**self.rank}"
                body = [tagged(f"{parents} = {parents} + {share}", {"restriction"})]
                return [f"{coarse} = 0", *_nest((link.all_children for link in links), body)]
        target = _at(coarse, ["stage", *(link.parent(index) for index, link in axes[1:])])
        row = _nest(firsts[:1], ["stage = stage + 1", *store(target, lambda index, _, n: shifted(index, n))])
        for (index, _), limits in zip(axes[1:], firsts[1:], strict=True):
            row = [f"do {index} = {limits}", *indented(["stage = 0"] * (index == "j") + row), "end do"]
        return ["stage = 0"] * (self.rank == 1) + row

    def prolongation(self, coarse: str, fine: str, links: list[Link], factor: str = "") -> list[str]:
        axes = list(zip(INDICES, links, strict=False))
        numbers = self.shuffled(list(product(*(range(link.ratio) for link in links))))[:4]

        def store(target: str, place) -> str:
            sides = [[self.integer(-1, 1) for _ in links] for _ in range(self.pick(1, 2))]
            reads = [_at(coarse, (place(*a, n) for a, n in zip(axes, own, strict=True))) for own in sides]
            value = f"0.5 * {target} + 0.25 * ({' + '.join(reads)}){factor}"
            return tagged(f"{target} = {value}", {"prolongation"})

        def children(own, place) -> str:
            return _at(fine, (place(*axis, n) for axis, n in zip(axes, own, strict=True)))

        def from_parent() -> str:
            return store(_at(fine, INDICES[: self.rank]), lambda i, link, n: shifted(link.parent(i), n))

        everywhere = [link.all_children for link in links]
        match self.pick("coarse loops", "coarse loops", "sections", "fine loops", "remainders"):
            case "coarse loops":
                targets = (children(own, lambda index, link, n: link.child(index, n)) for own in numbers)
                body = [store(target, lambda index, _, n: shifted(index, n)) for target in targets]
                return _nest((f"1, {link.last}" for link in links), body)
            case "sections":
                targets = (children(own, lambda _, link, n: link.children(n, ":")) for own in numbers)
                return [store(x, lambda _, link, n: f"{1 + n}:{shifted(link.last, n)}") for x in targets]
            case "fine loops":
                return _nest(everywhere, [from_parent()])
        index, link = self.pick(*axes)
        test = f"if ({self.pick('mod', 'modulo')}({index}, {link.ratio}) == 0) then"
        return _nest(everywhere, [test, f"  {from_parent()}", "else", f"  {from_parent()}", "end if"])

    def two_grids(self) -> list[str]:
        """A coarse grid over part of a field, or all of it."""
        field, coarse = self.pick(*FIELDS), self.fresh("coarse")
        links = []
        for low, extent in zip(self.lows, self.extents, strict=True):
            ratio, skipped = self.pick(2, 2, 2, 2, 3, 1), self.integer(0, 1)
            last = (extent - 1 - skipped) // ratio
            links.append(Link(ratio, low + 1 + skipped - ratio, str(last)))
        self.around.declarations.append(f"real :: {_at(coarse, (f'0:{x.last} + 1' for x in links))}")
        self.around.before.append(f"{coarse} = reshape(noise(81, size({coarse})), shape({coarse}))")
        self.around.after.append(f"print reals, 'scalars', {coarse}")
        exponent = self.exponents[field]
        down = self.restriction(field, coarse, links, f" * 1e{-exponent}" * bool(exponent))
        up = self.prolongation(coarse, field, links, f" * 1e{exponent}" * bool(exponent))
        return self.pick([*down, *up], [*down, *up], [*up, *down], down, up)


class Levels(Transfers):
    """Each level has the points 0 to `n + 1`. The next has `n/2`, whether they are vertices or cells."""

    def calls(self) -> list:
        return [*super().calls(), *[partial(self.afresh, self.two_grids), self.v_cycle] * 2]

    def v_cycle(self) -> list[str]:
        shift = self.pick(0, -1)  # vertices, or cells
        kept = self.pick(None, None, *self.axes[1:])  # an axis that is not coarsened
        links = [Link(1, 0, f"m{a}") if a == kept else Link(2, shift, f"m{a}") for a in self.axes]
        levels = self.integer(2, MOST_LEVELS + 1 - self.rank)
        sizes = [self.integer(1, 3 if self.rank < 3 else 2) for _ in self.axes]
        for _ in range(levels - 1):
            sizes = [n if a == kept else 2 * n + 1 + shift for a, n in enumerate(sizes)]
        cycle = _Cycle(self, self.fresh("mg"), links, sizes, levels)
        return self.pick(cycle.in_records, cycle.in_pool, cycle.recursive)()


class _Cycle:
    """The procedures of one V-cycle, and the three ways to keep its levels."""

    def __init__(self, writer: Levels, name: str, links: list[Link], sizes: list[int], levels: int) -> None:
        self.writer, self.around, self.name, self.links = writer, writer.around, name, links
        self.count = f"{name}_levels"
        self.sizes = [f"{name}_n{a}" for a in writer.axes]
        unknown = " + command_argument_count()" * (not writer.chance(3))
        self.around.declarations.append(f"integer :: {self.count}, {name}_l, {', '.join(self.sizes)}")
        self.around.before.append(f"{self.count} = {levels}{unknown}")
        self.around.before += [f"{own} = {n}{unknown}" for own, n in zip(self.sizes, sizes, strict=True)]
        self.fine, self.coarse = ([f"{stem}{a}" for a in writer.axes] for stem in "nm")
        self._kernels()

    def _kernels(self) -> None:
        writer, fine, coarse = self.writer, self.fine, self.coarse
        here = INDICES[: writer.rank]
        sides = [[shifted(i, writer.integer(-1, 1)) for i in here] for _ in range(2)]
        mean = f"0.5 * {_at('f', here)} + 0.25 * ({_at('u', sides[0])} - {_at('u', sides[1])})"
        inner = [f"1, {n}" for n in fine]
        update = f"{_at('u', here)} = 0.5 * ({_at('u', here)} + {_at('r', here)})"
        relax = _nest(inner, [tagged(f"{_at('r', here)} = {mean}", {"V-cycles"})]) + _nest(inner, [update])
        for kind, arrays, sizes, body in (
            ("relax", dict.fromkeys("ufr", fine), fine, relax),
            ("down", {"r": fine, "f": coarse}, fine + coarse, writer.restriction("r", "f", self.links)),
            ("up", {"u": fine, "e": coarse}, fine + coarse, writer.prolongation("e", "u", self.links)),
        ):
            declared = ", ".join(self._bounded(*item) for item in arrays.items())
            declarations = [*LOCALS, f"integer :: {', '.join(sizes)}", f"real :: {declared}"]
            heading = _at(f"{self.name}_{kind}", [*arrays, *sizes])
            self.around.procedures.append(Procedure(heading, declarations, body))

    def _bounded(self, name: str, sizes: list[str]) -> str:
        return _at(name, (f"0:{n} + 1" for n in sizes))

    def _call(self, kind: str, *arguments: str) -> str:
        return f"call {_at(f'{self.name}_{kind}', arguments)}"

    def _sizes_at(self, depth: str) -> list[str]:
        pairs = zip(self.sizes, self.links, strict=True)
        return [n if link.ratio == 1 else f"{n}/2**({depth})" for n, link in pairs]

    def _loops(self, array, sizes, first_values) -> list[str]:
        """`array` and `sizes` spell those of a level. Levels are numbered from either end."""
        level, count = f"{self.name}_l", self.count
        if self.writer.chance(2):
            depth, below, bottom = f"{level} - 1", f"{level} + 1", count
            down, up = f"1, {count} - 1", f"{count} - 1, 1, -1"
        else:
            depth, below, bottom = f"{count} - {level}", f"{level} - 1", "1"
            down, up = f"{count}, 2, -1", f"2, {count}"
        setup = first_values(level, self._sizes_at(depth))
        self.around.before += [f"do {level} = 1, {count}", *indented(setup), "end do"]

        def relax(own: str) -> str:
            return self._call("relax", *(array(x, own) for x in "ufr"), *sizes(own))

        both = [*sizes(level), *sizes(below)]
        return [
            f"do {level} = {down}",
            *indented([relax(level), self._call("down", array("r", level), array("f", below), *both)]),
            "end do",
            relax(bottom),
            f"do {level} = {up}",
            *indented([self._call("up", array("u", level), array("u", below), *both), relax(level)]),
            "end do",
        ]

    def in_records(self) -> list[str]:
        name, attribute = self.name, self.writer.pick("allocatable", "pointer")
        self.around.declarations += [
            f"type {name}_t",
            f"  integer :: {', '.join(self.fine)}",
            f"  real, {attribute} :: {', '.join(_at(x, ':' * self.writer.rank) for x in 'ufr')}",
            "end type",
            f"type({name}_t) :: {name}({MOST_LEVELS})",
        ]

        def first_values(level: str, sizes: list[str]) -> list[str]:
            lines = [f"{name}({level})%{own} = {n}" for own, n in zip(self.fine, sizes, strict=True)]
            for seed, own in enumerate((f"{name}({level})%{x}" for x in "ufr"), 82):
                lines.append(f"allocate ({self._bounded(own, sizes)})")
                lines.append(f"{own} = reshape(noise({seed}, size({own})), shape({own}))")
            return lines

        level = f"{name}_l"
        shown = f"  print reals, 'scalars', {name}({level})%u, {name}({level})%f"
        self.around.after += [f"do {level} = 1, {self.count}", shown, "end do"]
        self.writer.loop_forms.add("levels in records")
        return self._loops(
            lambda x, own: f"{name}({own})%{x}",
            lambda own: [f"{name}({own})%{n}" for n in self.fine],
            first_values,
        )

    def in_pool(self) -> list[str]:
        name, rank = self.name, self.writer.rank
        lists = ", ".join(f"{name}_{x}({MOST_LEVELS})" for x in [*"ufr", *self.coarse])
        self.around.declarations += [f"real :: {name}({(200, 1500, 1500)[rank - 1]})"]
        self.around.declarations.append(f"integer :: {name}_end, {lists}")
        self.around.before += [f"{name} = noise(85, size({name}))", f"{name}_end = 1"]
        self.around.after.append(f"print reals, 'scalars', {name}(:{name}_end)")

        def first_values(level: str, sizes: list[str]) -> list[str]:
            lines = [f"{name}_{own}({level}) = {n}" for own, n in zip(self.coarse, sizes, strict=True)]
            length = " * ".join(f"({name}_{own}({level}) + 2)" for own in self.coarse)
            for x in "ufr":
                lines += [f"{name}_{x}({level}) = {name}_end", f"{name}_end = {name}_end + {length}"]
            return lines

        self.writer.loop_forms.add("levels in a pool")
        return self._loops(
            lambda x, own: f"{name}({name}_{x}({own}))",
            lambda own: [f"{name}_{n}({own})" for n in self.coarse],
            first_values,
        )

    def recursive(self) -> list[str]:
        writer, name, fine = self.writer, self.name, self.fine
        halves = [n if link.ratio == 1 else f"{n}/2" for n, link in zip(fine, self.links, strict=True)]
        shapes = {"r": fine, "e": halves, "g": halves}
        work = ", ".join(self._bounded(*item) for item in shapes.items())
        deferred = [_at(x, ":" * writer.rank) for x in shapes]
        is_automatic = writer.chance(2)
        declarations = [
            f"integer :: depth, {', '.join(fine)}",
            f"real :: {self._bounded('u', fine)}, {self._bounded('f', fine)}",
            f"real :: {work}" if is_automatic else f"real, allocatable :: {', '.join(deferred)}",
        ]
        relax = self._call("relax", *"ufr", *fine)
        coarser = [
            "e = 0; g = 0",
            self._call("down", "r", "g", *fine, *halves),
            *[self._call("cycle", "e", "g", "depth + 1", *halves)] * writer.pick(1, 1, 2),
            self._call("up", "u", "e", *fine, *halves),
            relax,
        ]
        goes_on = writer.pick(f"depth < {self.count}", f"min({', '.join(fine)}, 9) > 2")
        body = [f"allocate ({work})"] * (not is_automatic) + ["r = 0", relax]
        body += writer.pick(
            [f"if ({goes_on}) then", *indented(coarser), "end if"], [f"if (.not. {goes_on}) return", *coarser]
        )
        heading = _at(f"{name}_cycle", ["u", "f", "depth", *fine])
        self.around.procedures.append(Procedure(heading, declarations, body, is_recursive=True))
        arrays = [f"{name}_u", f"{name}_f"]
        for seed, own in enumerate(arrays, 86):
            self.around.declarations.append(f"real, allocatable :: {_at(own, ':' * writer.rank)}")
            self.around.before.append(f"allocate ({self._bounded(own, self.sizes)})")
            self.around.before.append(f"{own} = reshape(noise({seed}, size({own})), shape({own}))")
        self.around.after.append(f"print reals, 'scalars', {name}_u")
        writer.loop_forms.add("recursive cycles")
        return [self._call("cycle", *arrays, "1", *self.sizes)]
