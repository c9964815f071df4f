"""Runs the region on seeded inputs, on the device and in reference.py, and compares the results.

No host is here to run a call-out's statements, so both sides compare what it would read, and resume.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from reference import CALL_OUTS, EXAMPLES, Fault, Reference

TOLERANCE = 1e-4  # of an array's largest magnitude
MOST_CALL_OUTS = 12
PASSED, FAILED, INCONCLUSIVE = 0, 1, 2

Values = dict[str, Any]
Trace = list[tuple[int, Values]]  # what each run() gave, and what could be read then


class Unsuitable(Exception):
    """These inputs could prove nothing."""


class Trial(Reference):  # type: ignore[misc]
    """The reference, making up each input as it is declared, and with a limit on its work."""

    def __init__(self, seed: int, integer: int, scale: float, statements: int, nudged: bool) -> None:
        self.budget = statements + 1
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.noise = np.random.default_rng(seed + 1)
        self.integer, self.scale, self.nudged = integer, scale, nudged
        self.supplied: Values = {}
        self.outputs: list[str] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "where":  # set before each statement
            self.budget -= 1
            if self.budget < 0:
                raise Unsuitable("it does not end soon enough; --statements raises the limit")
        super().__setattr__(name, value)

    def size(self, name: str, default: int) -> Any:
        self.supplied[name] = np.array(default, np.int32)  # a library program learns its sizes at each launch
        return super().size(name, default)

    def initial(self, name: str, kind: Any, intent: str, bounds: Any = ()) -> Any:
        if intent in ("in", "inout"):
            shape = tuple(max(int(high) - int(low) + 1, 0) for low, high in bounds)
            self.supplied[name] = self.inputs[name] = np.array(self.made_up(name, kind, shape), kind)
        if intent in ("out", "inout"):
            self.outputs.append(name)
        return super().initial(name, kind, intent, bounds)

    def made_up(self, name: str, kind: Any, shape: tuple[int, ...]) -> Any:
        if name in EXAMPLES:
            return EXAMPLES[name]
        if kind is np.bool_:
            return self.random.random(shape) < 0.7
        if kind is np.int32:
            return self.random.integers(0, 2, shape) + self.integer - 1 if shape else self.integer
        if not shape:
            return self.scale * self.random.uniform(0.5, 1.0)
        values = self.random.uniform(0.5, 1.0, shape)
        return values * (1 + 2e-7 * self.noise.uniform(-1, 1, shape)) if self.nudged else values

    def trace(self) -> Trace:
        """As far as the end, or a later call-out."""
        trace: Trace = []
        try:
            while len(trace) < MOST_CALL_OUTS and (not trace or trace[-1][0]):
                number = self.run()
                trace.append((number, {name: self.get(name) for name in CALL_OUTS.get(number, self.outputs)}))
        except (Fault, Unsuitable) as reason:
            if not trace:
                raise Unsuitable(str(reason)) from None
        return trace


def difference(expected: Any, actual: Any) -> float:
    """The largest, relative to the largest expected value. What the reference leaves undefined is skipped."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.shape != actual.shape:
        return float("inf")
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(expected, actual) else float("inf")
    defined = np.isfinite(expected)
    errors = np.abs(expected[defined].astype(float) - actual[defined])
    largest = np.nan_to_num(errors, nan=np.inf).max(initial=0.0)
    return float(largest / max(float(np.abs(expected[defined]).max(initial=0.0)), 1e-30))


def suitable_inputs(seed: int, statements: int) -> tuple[Values, Trace]:
    """Inputs on which the region ends, stays finite, and is not thrown by rounding."""
    first_reason = None
    for integer, scale in itertools.product((3, 2, 1), (0.1, 1e-3, 1.0, 1e3)):
        try:
            trial, nudged = (Trial(seed, integer, scale, statements, flag) for flag in (False, True))
            trace, other = trial.trace(), nudged.trace()
            values = [value for _, read in trace for value in read.values()]
            if not values:
                raise Unsuitable("it gives no result to compare")
            final = trace[-1][1].values() if trace[-1][0] == 0 else ()
            blown = any(np.isinf(v).any() or (np.size(v) and np.isnan(v).all()) for v in values if np.ndim(v))
            if blown or not all(np.isfinite(value).all() for value in final):
                raise Unsuitable("its results are not finite")
            if [number for number, _ in trace] != [number for number, _ in other] or any(
                difference(value, other[n][1][name]) > TOLERANCE / 10
                for n, (_, read) in enumerate(trace)
                for name, value in read.items()
            ):
                raise Unsuitable("rounding alone changes its results")
            return trial.supplied, trace
        except Unsuitable as reason:
            first_reason = first_reason or reason
    raise Unsuitable(first_reason)


def self_test(wafer: Any, seed: int, statements: int) -> tuple[int, str]:
    """Gives the exit status and the verdict."""
    from wafer import Fault as WaferFault

    try:
        inputs, trace = suitable_inputs(seed, statements)
    except Unsuitable as reason:
        return INCONCLUSIVE, f"INCONCLUSIVE: the program loads, but on made-up inputs {reason}"
    for name, value in inputs.items():
        wafer.put(name, value[()])
    worst = 0.0
    for expected_number, read in trace:
        try:
            number = wafer.run()
        except WaferFault as fault:
            return FAILED, f"FAILURE: only the device faults: {fault}"
        if number != expected_number:
            return FAILED, f"FAILURE: the device stops at {number}, and the reference at {expected_number}"
        for name, expected in read.items():
            error = difference(expected, wafer.get(name))
            if error > TOLERANCE:
                return (
                    FAILED,
                    f"FAILURE: {name} differs from the reference by {error:.3g} of its largest value",
                )
            worst = max(worst, error)
    extent = f"up to call-out {len(trace)}" if trace[-1][0] else "to the end"
    return PASSED, f"SUCCESS: the device matches the reference {extent}, within {worst:.3g}"
