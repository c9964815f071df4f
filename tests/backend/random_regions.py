"""Seeded random regions that use every node of the IR, stay in bounds, and keep their values small."""

import random
import re
from itertools import pairwise

from backend.harness import region_of

from f2wse.backend.target import Target


def in_double(text):
    """The same region in f64."""
    text = re.sub(r"(\d\.\d+)(?:e([-+]?\d+))?", lambda number: f"{number[1]}d{number[2] or 0}", text)
    return text.replace("f32", "f64").replace("real(", "double(")


def in_both_kinds(text):
    """In f64, but for the field d."""
    text = re.sub(r"\bd\[(.*?)\]", r"double(d[\1])", in_double(text))
    return re.sub(r"(apply d .*? = )(.*)", r"\1real(\2)", text).replace("inout d: f64", "inout d: f32")


def random_case(seed, change=str):
    """A region and a target for it."""
    rng = random.Random(seed)
    writer = _Writer(rng)
    fabric = rng.choice(
        [None, None, (3, 2), (2, 3), (1, 1), (4, 1), (5, 4), (rng.randint(1, 8), rng.randint(1, 8))]
    )
    return region_of(writer.rank, change(writer.region())), Target(rng.choice(["wse2", "wse3"]), fabric)


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.rank = rng.choice([1, 2, 2, 3, 3, 3])
        longest = {1: 150, 2: 36, 3: 8}[self.rank]
        self.grid = [(low := rng.randint(-2, 2), low + rng.randint(4, longest)) for _ in range(self.rank)]
        full = tuple(rng.sample(range(self.rank), self.rank))
        self.fields = dict.fromkeys("abc", ("f32", full))
        self.fields |= {"d": ("f32", self.some_axes()), "n": ("i32", self.some_axes()), "m": ("bool", full)}
        self.column = rng.randrange(self.rank)
        self.count = 0

    def some_axes(self):
        return tuple(self.rng.sample(range(self.rank), self.rng.randint(1, self.rank)))

    def region(self):
        lines = [f"scalar in steps: i32 example {self.rng.randint(0, 4)}", "scalar in alpha: f32"]
        lines += [
            f"scalar in at{a}: i32 example {self.rng.randint(*span)}" for a, span in enumerate(self.grid)
        ]
        lines += [
            "scalar out step: i32",
            "scalar local k: i32",
            "scalar inout total: f32",
            "scalar inout tally: i32",
        ]
        lines += ["table in w: f32[-1:2]", "table inout trace: f32[1:steps, 1:2] window 0"]
        for name, (kind, axes) in self.fields.items():
            bounds = ", ".join("{}:{}".format(*self.grid[axis]) for axis in axes)
            lines.append(f"field inout {name}: {kind}[{bounds}] axes({', '.join(map(str, axes))})")
        return "\n".join([*lines, "loop time: step = 1, steps {", *self.block(self.rng.randint(2, 6)), "}"])

    def block(self, length):
        kinds = [self.apply] * 5 + [self.stencil] * 4 + [self.rotation] * 2
        kinds += [
            self.reduce,
            self.sweep,
            self.temporary,
            self.branch,
            self.bind,
            self.scalar_work,
            self.point,
        ]
        return [line for _ in range(length) for line in self.rng.choice(kinds)()]

    def box(self, axes, thin=0.15):
        box = {}
        for axis in axes:
            low, high = self.grid[axis]
            margin = min(self.rng.choice([0, 1, 1, 2, 3]), (high - low) // 2)
            plane = self.rng.choice([low, high, self.rng.randint(low, high)])
            box[axis] = (plane, plane) if self.rng.random() < thin else (low + margin, high - margin)
        return box

    def over(self, box):
        spans = [box.get(axis, "_") for axis in range(self.rank)]
        return "over [" + ", ".join(s if isinstance(s, str) else f"{s[0]}:{s[1]}" for s in spans) + "]"

    def read(self, name, box, star=False):
        subscripts = []
        arm = self.rng.choice(self.fields[name][1])
        for axis in self.fields[name][1]:
            low, high = self.grid[axis]
            span = box.get(axis)
            if span is None or (not star and self.rng.random() < 0.05):
                subscripts.append(self.rng.choice([str(self.rng.randint(low, high)), f"at{axis}"]))
                continue
            room = {"k": (-1, 1), f"at{axis}": (0, 0)}.get(span) or (low - span[0], high - span[1])
            offset = (
                self.rng.randint(*room) if axis == arm or self.rng.random() < (0.1 if star else 0.3) else 0
            )
            subscripts.append(f"${axis}{offset:+}")
        return f"{name}[{', '.join(subscripts)}]"

    def names(self, kind):
        return [name for name, (own, _) in self.fields.items() if own == kind]

    def real(self, box, depth=3):
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            leaves = [self.read(rng.choice(self.names("f32")), box)] * 8
            return rng.choice([*leaves, "alpha", "0.3", "w[1]", "w[mod(step, 3)]", "trace[step, 2]"])
        a, b = self.real(box, depth - 1), self.real(box, depth - 1)
        forms = [
            f"({a} + {b}) * 0.5",
            f"0.4 * ({a}) - 0.6 * ({b})",
            f"({a} - {b}) / 2.0",
            f"({a}) * ({b})",
        ] * 2
        forms += [
            f"alpha * ({a})",
            f"max({a}, {b})",
            f"min({a}, {b})",
            f"-abs({a})",
            f"({a}) / (2.0 + abs({b}))",
        ]
        forms += [f"select({self.logical(box)}, {a}, {b})", f"powi({a}, 3)", f"tanh({a})"]
        forms += [f"real({self.integer(box)}) * 0.1 * ({a})"]
        return rng.choice(forms)

    def integer(self, box):
        value, axis = self.read("n", box), self.rng.choice(list(box))
        return self.rng.choice(
            [value, f"mod({value} + ${axis}, 4)", f"{value} / 2", f"modulo(${axis} - step, 3)"]
        )

    def logical(self, box):
        mask = self.read("m", box)
        return self.rng.choice([mask, f"!{mask} || {self.integer(box)} > 0", f"{self.integer(box)} == 1"])

    def apply(self, box=None, name=None):
        name = name or self.rng.choice(list(self.fields))
        kind, axes = self.fields[name]
        box = {**self.box(axes), **(box or {})}
        value = {"f32": self.real, "i32": self.integer, "bool": self.logical}[kind](box)
        return [f"apply {name} {self.over(box)} = {value}"]

    def stencil(self, target=None, origin=None, box=None):
        rng = self.rng
        target, origin = target or rng.choice("abc"), origin or rng.choice("abcd")
        box = box or self.box(range(self.rank), thin=0.05)
        count = rng.randint(2, 12)
        weights = rng.choice([["1.0"], ["1.0", "-1.0"], ["0.3", "0.7"], ["w[0]", "-2.0", "alpha"]])
        terms = [f"{rng.choice(weights)} * {self.read(origin, box, star=True)}" for _ in range(count)]
        return [f"apply {target} {self.over(box)} = ({' + '.join(terms)}) / {2.0 * count}"]

    def rotation(self):
        order = self.rng.sample("abc", 3)[: self.rng.randint(2, 3)]
        whole, here = dict(enumerate(self.grid)), ", ".join(f"${axis}" for axis in self.fields["a"][1])
        copies = [f"apply {u} {self.over(whole)} = {v}[{here}]" for u, v in pairwise(order)]
        middle = self.rng.choice([[], [], self.scalar_work(), self.point()])
        return [
            *self.stencil(order[-1], order[-2]),
            *middle,
            *copies,
            *self.rng.choice([[], self.scalar_work()]),
        ]

    def reduce(self):
        box = self.box(self.some_axes())
        how = self.rng.choice(["add", "max", "min"])
        if self.rng.random() < 0.3:
            return [f"reduce tally {self.over(box)} by {how} = {self.integer(box)}"]
        value = f"({self.real(box, 2)}) * {0.002 if how == 'add' else 1.0}"
        return [f"reduce total {self.over(box)} by {how} = {value}", "set trace[step, 1] = total"]

    def sweep(self):
        low, high = self.grid[self.column]
        ends = self.rng.choice([f"{low + 1}, {high - 1}", f"{high - 1}, {low + 1}, -1"])
        self.count += 1
        body = [line for _ in range(2) for line in self.apply({self.column: "k"})]
        return [f"loop sweep{self.count}: k = {ends} {{", *body, "}"]

    def point(self):
        return self.apply({axis: f"at{axis}" for axis in range(self.rank)}, self.rng.choice("abc"))

    def temporary(self):
        self.count += 1
        name, axes = f"t{self.count}", self.some_axes()
        whole = {axis: self.grid[axis] for axis in axes}
        lines = [f"temp {name}: f32 axes({', '.join(map(str, axes))})"]
        lines.append(f"apply {name} {self.over(whole)} = {self.real(whole)}")
        self.fields[name] = "f32", axes
        lines += (
            self.rng.choice([[], self.apply(name="a")]) + self.stencil(origin=name) + self.apply(name="b")
        )
        del self.fields[name]
        return lines

    def branch(self):
        return [
            "if mod(step, 2) == 0 {",
            *self.block(1),
            "} else {",
            *self.block(self.rng.randint(0, 1)),
            "}",
        ]

    def bind(self):
        self.count += 1
        new, old = f"new{self.count}", f"old{self.count}"
        outer = self.fields
        self.fields = {name: outer[name] for name in outer if name not in "ab"} | {
            new: outer["a"],
            old: outer["a"],
        }
        body = self.stencil(new, old) + self.apply(name=new)
        self.fields = outer
        return [f"bind {new} = (a, b)[mod(step, 2)], {old} = (a, b)[1 - mod(step, 2)] {{", *body, "}"]

    def scalar_work(self):
        self.count += 1
        name = self.rng.choice("abd")
        written = self.rng.choice([name, "total", ""])
        return self.rng.choice(
            [
                ["swap a, c"],
                ["if step == 3 {", "exit time", "}"],
                ["set total = total * alpha + w[2]"],
                [f"callout {self.count} reads ({name}, total) writes ({written})"],
            ]
        )
