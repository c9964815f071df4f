"""Formulas in pairs, with arguments over their whole range and references for their results.

Every argument is a value that a pair holds exactly. NumPy's f64 is then within 3e-16 of the exact result.
"""

import itertools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from backend.harness import emulate, region_of

from f2wse.backend.target import Target
from f2wse.runtime.wafer import UNDERFLOW, from_words, to_words

SMALLEST, LARGEST = 2.0**-80, 2.0**127
ARITHMETIC, FUNCTION = 1e-13, 1e-12


def held(values):
    return from_words(to_words(values, "f64"), "f64")


class Case(NamedTuple):
    formula: str  # of the fields x and y, and the scalar s
    reference: Callable  # of x and y; s stands for y
    limit: float
    largest: float = math.inf  # of x


def to_integer(rounding):
    return lambda x, _: np.where(np.abs(x) < 2**31 - 1, rounding(x) + 0.0, np.nan)


def nearest(x):
    return np.sign(x) * np.floor(np.abs(x) + 0.5)


def extreme(is_better):
    return lambda x, y: np.where(np.isnan(x) | is_better(y, x), y, x)


OPERATIONS = [
    Case("x + y", np.add, ARITHMETIC),
    Case("x - y", np.subtract, ARITHMETIC),
    Case("x * y", np.multiply, ARITHMETIC),
    Case("x / y", np.divide, ARITHMETIC),
    Case("x * x", lambda x, _: x * x, ARITHMETIC),
    Case("(x + 1.0d0) * 0.25d0", lambda x, _: (x + 1) / 4, ARITHMETIC),
    Case("x * s", np.multiply, ARITHMETIC),
    Case("x / s", np.divide, ARITHMETIC),
    Case("x * 0.25d0", lambda x, _: x / 4, ARITHMETIC),
    Case("x * 3.0d0", lambda x, _: x * 3, ARITHMETIC),
    Case("x / 10.0d0", lambda x, _: x / 10, ARITHMETIC),
    Case("abs(x) + abs(y) + abs(x)", lambda x, y: abs(x) + abs(y) + abs(x), ARITHMETIC),
    Case("sqrt(x)", lambda x, _: np.sqrt(x), ARITHMETIC),
]
EXACT = [
    Case("-abs(x)", lambda x, _: -abs(x), 0),
    Case("sign(x, y)", lambda x, y: np.where(np.isnan(y), np.nan, np.copysign(x, y)), 0),
    Case("max(x, y)", extreme(np.greater), 0),
    Case("min(x, y)", extreme(np.less), 0),
    Case("select(x < y, x, y)", lambda x, y: np.where(x < y, x, y), 0),
    Case("select(x >= y || y == 2.0d0, 1.0d0, 2.0d0)", lambda x, y: 2.0 - ((x >= y) | (y == 2)), 0),
    Case("select(x != y && !(x > y), 1.0d0, 2.0d0)", lambda x, y: 2.0 - ((x != y) & ~(x > y)), 0),
    Case("floor(x)", lambda x, _: np.floor(x), 0),
    Case("ceil(x)", lambda x, _: np.ceil(x), 0),
    Case("double(real(x))", lambda x, _: x.astype(np.float32).astype(np.float64), 0),
    *(
        Case(f"double({name}(x))", to_integer(rounding), 0, 2**31 - 1)
        for name, rounding in {"int": np.trunc, "ifloor": np.floor, "iceil": np.ceil, "nint": nearest}.items()
    ),
]
_UNARY = {"exp": np.exp, "log": np.log, "log10": np.log10, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh}
_UNARY |= {"asin": np.arcsin, "acos": np.arccos}
_BINARY = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot}
FUNCTIONS = [
    *(Case(f"{name}(x)", lambda x, _, f=f: f(x), FUNCTION) for name, f in _UNARY.items()),
    *(Case(f"{f.__name__}(x)", lambda x, _, f=f: f(x), FUNCTION, 2**22) for f in (np.sin, np.cos, np.tan)),
    *(Case(f"{name}(x, y)", f, FUNCTION) for name, f in _BINARY.items()),
    Case("mod(x, y)", np.fmod, FUNCTION, 2**47),
    Case("modulo(x, y)", np.mod, FUNCTION, 2**47),
    Case(
        "powi(x, ifloor(min(max(y, -99.0d0), 99.0d0)))", lambda x, y: x ** np.floor(y.clip(-99, 99)), FUNCTION
    ),
]

_ENDS = [SMALLEST, LARGEST, 1e-19, 1.8e19, 1.1e36]
_HARD = [1 + 2.0**-46, 1 - 2.0**-46, 0.5, 1.0, 2.0, 3.0, 2.5 - 2.0**-40, 2**24 + 1, 2**31 - 1.75, 88.72, 55.4]
_HARD += [math.pi / 2, math.pi, 710.0, 1e6 * math.pi, 2**0.5, 0.25]
_SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan]


def ordinary_arguments(count, seed=0):
    """Five kinds of so many each, and then the edges."""
    random = np.random.default_rng(seed)

    def spread(low, high):
        return random.choice([-1, 1], (2, count)) * 2 ** random.uniform(low, high, (2, count))

    near = spread(-70, 126)[0]
    base = np.exp(random.normal(size=count) * 10 ** random.uniform(-9, 1, count))
    edges = np.array(_ENDS + _HARD)
    parts = (
        spread(-80, 127),
        spread(-6, 7),
        random.uniform(-1, 1, (2, count)),
        (near, near * (1 + spread(-46, -1)[0]) * random.choice([-1, 1], count)),  # sums that cancel
        (base, random.uniform(-55, 88, count) / np.log(base)),  # powers that span the range
        (np.r_[edges, -edges, edges], np.r_[edges, edges[::-1], np.roll(-edges, 1)]),
    )
    return held(np.concatenate([np.asarray(part) for part in parts], axis=1))


def moderate_trials(count):
    """Arguments that all take the way of strip_functions.csl, up to its limits."""
    random = np.random.default_rng(0)
    small = random.choice([-1, 1], count) * 2 ** random.uniform(-79, 0, count)
    wide, angles = (
        2 ** random.uniform(-79, 79, count),
        np.r_[random.uniform(-799, 799, count), small, -0.0, 0.0],
    )
    angles = np.r_[angles, random.integers(-500, 500, count) * math.pi / 2]
    bases = np.r_[wide, 1 + small / 2, 1.0]
    arguments = {
        "exp(x)": np.r_[random.uniform(-54.9, 54.9, count), small, 0.0],
        **dict.fromkeys(("sin(x)", "cos(x)"), angles),
        **dict.fromkeys(("log(x)", "pow(x, y)"), bases),
    }
    for case in FUNCTIONS:
        if case.formula in arguments:
            x = held(arguments[case.formula])
            most = 39.9 / (np.abs(np.rint(np.log2(np.abs(x) + SMALLEST))) + 0.5)
            yield case, x, held(random.uniform(-1, 1, len(x)) * most)


def special_arguments():
    others = [1.0, -1.0, 0.5, -3.0, 2.0]
    pairs = itertools.product(_SPECIAL + others, repeat=2)
    return np.transpose([pair for pair in pairs if not set(pair) <= set(others)])


@np.errstate(all="ignore")
def in_range(case, x, y):
    """The arguments, with ones in the place of those whose result the device does not promise."""
    size = np.abs(case.reference(x, y))
    is_ordinary = np.isfinite(x) & np.isfinite(y) & (x != 0) & (y != 0)
    is_outside = is_ordinary & np.isinf(size)  # even for an f64
    is_outside |= (size > 0) & (size < SMALLEST) | (size > LARGEST) & (size < math.inf)
    is_outside |= np.isfinite(x) & (np.abs(x) >= case.largest)
    is_outside |= np.isnan(size) & (case.limit == 0) & (np.isnan(y) | ("double" in case.formula))
    is_outside |= np.isnan(y) & case.formula.startswith("powi")
    return np.where(is_outside, 1.0, x), np.where(is_outside, 1.0, y)


def formula_region(formulas, size):
    lines = ["scalar in which: i32", "scalar in s: f64"]
    lines += [
        f"field {intent} {name}: f64[1:{size}]" for intent, name in (("in", "x"), ("in", "y"), ("out", "r"))
    ]
    lines.append(f"apply r over [1:{size}] = 0.0d0")
    for number, formula in enumerate(formulas):
        value = re.sub(r"\b([xy])\b", r"\1[$0]", formula)
        lines += [f"if which == {number} {{", f"apply r over [1:{size}] = {value}", "}"]
    return region_of(1, "\n".join(lines))


def on_device(runs, folder, target=None):
    """A run is a formula, x and y. Gives for each its results and underflow, or its fault and None."""
    size = max(len(x) for _, x, _ in runs)
    formulas = list(dict.fromkeys(formula for formula, _, _ in runs))
    inputs = [
        {"which": np.int32(formulas.index(formula)), "s": np.float64(y[0])}
        | {"x": np.resize(np.float64(x), size), "y": np.resize(np.float64(y), size)}
        for formula, x, y in runs
    ]
    script = {"runs": inputs, "outputs": ["r", UNDERFLOW], "call_outs": {}}
    target = target or Target(fabric=(size // 250 + 1, 1))
    seen = iter(emulate(formula_region(formulas, size), folder, target, script))
    return [
        (value, None) if name == "fault" else (value[: len(x)], bool(next(seen)[1]))
        for (name, value), (_, x, _) in zip(seen, runs, strict=True)
    ]


def trials(cases, x, y):
    for case in cases:
        if not re.search(r"\bs\b", case.formula):
            yield case, *in_range(case, x, y)
            continue
        for scalar in y[:: max(1, len(y) // 12)]:
            own, scalars = in_range(case, x, np.full_like(y, scalar))
            if (kept := scalars.view(np.int64) == scalar.view(np.int64)).any():
                yield case, own[kept], scalars[kept]


@np.errstate(all="ignore")
def errors(case, x, y, found):
    """Relative ones. They are infinite for a wrong sign of zero, NaN or infinity."""
    want = case.reference(x, y)
    is_same = np.where(np.isnan(want), np.isnan(found), found == want)
    if not case.formula.startswith(("max", "min")):  # of two zeros, these give either
        is_same &= np.isnan(want) | (np.signbit(found) == np.signbit(want))
    return np.where(is_same, 0, np.nan_to_num(np.abs(found / want - 1), nan=np.inf, posinf=np.inf))
