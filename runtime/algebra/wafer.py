"""Drives a library region through SdkRuntime: sends what has changed, launches, and reads back.

operations.py says which elements meet, and packing.py which PE gets them. This file runs under
`cs_python`, so it uses only the standard library, NumPy and the SDK.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from f2wse.ir.library_support import Library as Operations
    from f2wse.ir.library_support import fetch, producers
    from f2wse.ir.reference_support import Fault
    from f2wse.runtime.algebra import packing
    from f2wse.runtime.algebra.packing import FIRST, Misfit, ProductLayout, SampleLayout, Shares
else:
    import packing
    from operations import Fault, Operations, fetch, producers
    from packing import FIRST, Misfit, ProductLayout, SampleLayout, Shares

__all__ = ["Fault", "Wafer"]

FORMAT = 1


def sliced(values: Any, first: int, width: int) -> Any:
    """`width` of its columns, the missing ones being zero."""
    part = values[:, first : first + width]
    return np.pad(part, [(0, 0), (0, width - part.shape[1])])


class Wafer(Operations):
    """`put` the inputs, `run`, and `get` the outputs. `manifest` is from region.json."""

    def __init__(self, runtime: Any, manifest: dict[str, Any]) -> None:
        try:
            from cerebras.sdk.runtime.sdkruntimepybind import MemcpyDataType, MemcpyOrder
        except ImportError:  # appliance mode has the client package alone
            from cerebras.appliance.pb.sdk.sdk_common_pb2 import MemcpyDataType, MemcpyOrder

        if manifest["format"] != FORMAT:
            raise ValueError(f"region.json has format {manifest['format']}, and this script reads {FORMAT}")
        super().__init__()
        self.runtime = runtime
        self.stages, self.in_pairs = manifest["library"], manifest["in_pairs"]
        self.pes = width, height = manifest["pes"][0], manifest["pes"][1]
        # As memcpy takes them: x, y, width and height.
        self.everywhere = 0, 0, width, height
        self.north_edge, self.east_edge = (0, 0, width, 1), (width - 1, 0, 1, height)
        self.centre = width // 2, height // 2, 1, 1  # which passes scalars on to the others
        self.data_types = {2: MemcpyDataType.MEMCPY_16BIT, 4: MemcpyDataType.MEMCPY_32BIT}
        self.options = {"streaming": False, "order": MemcpyOrder.ROW_MAJOR, "nonblock": False}
        self.launches = self.bytes_to_device = self.bytes_from_device = 0
        self.layouts: dict[int, Any] = {}
        self.held: dict[str, bytes] = {}  # what the device's arrays were last sent

    def perform(self) -> None:
        try:
            if self.stages[0]["kind"] == "sample":
                self._sample()
                return
            number = 0
            while number < len(self.stages):
                chain = self._chain(number)
                if chain:
                    self._products(chain)
                number += max(len(chain), 1)
        except Misfit as misfit:
            raise self.fault(str(misfit)) from None

    # Products and solves

    def _chain(self, first: int) -> dict[int, ProductLayout]:
        """The stages of one launch: each after the first multiplies the results of the one before."""
        chain: dict[int, ProductLayout] = {}
        written: set[str] = set()
        for number in range(first, len(self.stages)):
            if chain and (not self.stages[number]["follows"] or written & set(self.calls[number].needs)):
                break
            pattern, given = self.pattern(number), None
            if pattern and chain and not self._may_scale(number, pattern):
                given = self._handed_on(chain[number - 1], pattern, self.stages[number])
            if not pattern or (chain and not given):
                break
            known = self.layouts.get(number)
            if not known or known.pattern is not pattern or not _same(known.given, given):
                self.where = self.calls[number].where
                known = ProductLayout(pattern, self.stages[number], self.pes, self.in_pairs, given)
                self.layouts[number] = known
            chain[number] = known
            written.update(place.array for place in pattern.targets)
        return chain

    def _handed_on(self, before: ProductLayout, pattern: Any, stage: Any) -> Shares | None:
        """Where the columns lie, if they are all results that the stage before leaves on the wafer."""
        rows = producers(pattern.operands, before.pattern.targets[0], self.state)
        # A dense block would multiply an unused result by zero, and that may be infinite.
        unused = stage["kind"] == "dense" and len(rows) < len(before.rows.line)
        if unused or not len(rows) or (rows < 0).any():
            return None
        return Shares(before.rows.line[rows], before.rows.place[rows], before.rows.counts)

    def _may_scale(self, number: int, pattern: Any) -> bool:
        """Only the host can scale an operand, so a stage that may need this starts a launch."""
        return bool(self.calls[number].divides or (self._scaled(number, pattern)[1] != 1).any())

    def _scaled(self, number: int, pattern: Any) -> tuple[Any, Any]:
        with self.working_on(number):
            factors, scales = self.calls[number].scaled_factors(pattern, self.state)
        return factors, scales

    def _products(self, chain: dict[int, ProductLayout]) -> None:
        first, last = min(chain), max(chain)
        supplies, alikes, results, scales = {}, {}, {}, {}
        for number, layout in chain.items():
            call, pattern = self.calls[number], layout.pattern
            factors, scales[number] = self._scaled(number, pattern)
            values = layout.values(factors)
            with self.working_on(number):
                supplies[number], alikes[number] = call.supplies(pattern, self.state)
            for name, words in {
                **layout.arrays,
                "values": values,
                "steps": layout.steps(number < last),
            }.items():
                self._send(f"{name}_{number + 1}", words, self.everywhere)
            self._send(f"all_{number + 1}", self._words(np.array([alikes[number]])), self.centre)
            results[number] = [np.zeros(pattern.cells.shape, call.kind) for _ in pattern.targets]
            if number > first:
                self.held.pop(f"x_{number + 1}", None)
        head = chain[first]
        x = None
        if len(head.fed):
            x = (fetch(head.pattern.operands, self.state) / scales[first])[head.fed]
        for start in range(0, head.pattern.cells.shape[1], head.vectors):
            if x is not None:
                words = head.first_x.spread(self._words(sliced(x, start, head.vectors)))
                self._send(f"x_{first + 1}", np.pad(words, [(0, 0), (FIRST, 0)]), self.north_edge)
            for number, layout in chain.items():
                for n, values in enumerate(supplies[number]):
                    words = layout.rows.spread(self._words(sliced(values, start, layout.vectors)))
                    self._send(f"each_{number + 1}_{n}", words, self.east_edge)
            self._launch(first + 1, last + 1)
            for number, layout in chain.items():
                for n, whole in enumerate(results[number]):
                    part = whole[:, start : start + layout.vectors]
                    fetched = self._fetch(number, n, layout.rows, layout.vectors, self.east_edge)
                    part[...] = fetched[:, : part.shape[1]]
        for number, layout in chain.items():
            exact = self._with_all_digits(results[number], [*supplies[number], *alikes[number]])
            with self.working_on(number):
                self.calls[number].store(layout.pattern, exact, self.state)

    # Samples

    def _sample(self) -> None:
        (call,), (stage,), pattern = self.calls, self.stages, self.pattern(0)
        if not pattern:
            return
        if not pattern.depth:
            raise self.fault("the dot products are empty")
        if 0 not in self.layouts or self.layouts[0].pattern is not pattern:
            self.layouts[0] = SampleLayout(pattern, stage, self.pes, self.in_pairs)
        layout, depth = self.layouts[0], stage["width"]
        with self.working_on(0):
            each, alike = call.supplies(pattern, self.state)
            left, right = call.sides(pattern, self.state)
        arrays = {f"{name}_1": words for name, words in layout.arrays.items()}
        arrays.update((f"each_1_{n}", layout.slots.spread(self._words(own))) for n, own in enumerate(each))
        self._send("all_1", self._words(np.array([alike])), self.centre)
        for symbol, words in arrays.items():
            self._send(symbol, words, self.everywhere)
        starts = range(0, pattern.depth, depth)
        for number, start in enumerate(starts, 1):
            for_rows, for_columns = (self._words(sliced(side, start, depth)) for side in (left, right))
            self._send("left_1", layout.rows.spread(for_rows), self.east_edge)
            self._send("right_1", layout.columns.spread(for_columns), self.north_edge)
            self._launch(number == 1, number == len(starts))
        results = [self._fetch(0, n, layout.slots, 1, self.everywhere) for n in range(len(pattern.targets))]
        call.store(pattern, self._with_all_digits(results, [*each, *alike]), self.state)

    # Pairs

    def _words(self, values: Any) -> Any:
        return packing.as_words(values, self.in_pairs)

    def _with_all_digits(self, results: list[Any], supplied: list[Any]) -> list[Any]:
        """A result that is only a copy of what was supplied gets back the digits that a pair lacks."""
        for values in map(np.atleast_2d, supplied if self.in_pairs else ()):
            copy = packing.as_reals(self._words(values), self.in_pairs)
            results = [np.where((result == copy) & (copy != values), values, result) for result in results]
        return results

    # The device

    def _launch(self, *arguments: int) -> None:
        self.runtime.launch("run", *map(np.int16, arguments), nonblock=False)
        self.launches += 1
        flags = self._copy_out("flags", self.everywhere, 1, np.int32) if self.in_pairs else np.zeros(1)
        if (flags < 0).any():
            raise self.fault("this device does not compute as probe.csl expects")
        if flags.any():
            raise self.fault(packing.BEYOND_PAIRS)

    def _send(self, symbol: str, words: Any, pes: tuple[int, ...]) -> None:
        """`words` has a row for each of the PEs. What the device already holds is not sent again."""
        if not words.size or self.held.get(symbol) == words.tobytes():
            return
        self.held[symbol] = words.tobytes()
        data = words.ravel() if words.itemsize == 4 else words.astype(np.uint32).ravel()
        options = {**self.options, "data_type": self.data_types[words.itemsize]}
        self.runtime.memcpy_h2d(self.runtime.get_id(symbol), data, *pes, words.shape[1], **options)
        self.bytes_to_device += data.nbytes

    def _fetch(self, number: int, result: int, shares: Shares, reals: int, pes: tuple[int, ...]) -> Any:
        """The first result takes the place of the sums."""
        symbol = f"result_{number + 1}_{result}" if result else f"sums_{number + 1}"
        width = reals * (1 + self.in_pairs)
        held = self._copy_out(symbol, pes, int(shares.counts.max()) * width, np.float32)
        words = shares.collected(held, width)
        if self.in_pairs and not np.isfinite(words[:, 1::2]).all():
            raise self.fault(packing.BEYOND_PAIRS)
        return packing.as_reals(words, self.in_pairs)

    def _copy_out(self, symbol: str, pes: tuple[int, ...], count: int, kind: Any) -> Any:
        words = np.zeros(pes[2] * pes[3] * count, kind)
        options = {**self.options, "data_type": self.data_types[4]}
        self.runtime.memcpy_d2h(words, self.runtime.get_id(symbol), *pes, count, **options)
        self.bytes_from_device += words.nbytes
        return words


def _same(first: Shares | None, second: Shares | None) -> bool:
    if first is None or second is None:
        return first is second
    return all(map(np.array_equal, first, second))
