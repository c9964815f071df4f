"""Drives a region that has fields and matrices. It is the wafer.py of such a folder.

operations.py lists each matrix's entries, blocks.py deals them out, and fields.py does all the rest. This
file runs under `cs_python`, so it uses only the standard library, NumPy and the SDK.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from f2wse.ir.matrix_support import Matrices as Operations
    from f2wse.ir.matrix_support import prepared_values
    from f2wse.ir.reference_support import Fault as Unfit
    from f2wse.runtime.algebra.blocks import Blocks
    from f2wse.runtime.algebra.packing import BEYOND_PAIRS, Misfit, is_beyond_pairs
    from f2wse.runtime.wafer import Fault
    from f2wse.runtime.wafer import Wafer as Fields
else:
    from blocks import Blocks
    from fields import Fault
    from fields import Wafer as Fields
    from operations import Fault as Unfit
    from operations import Operations, prepared_values
    from packing import BEYOND_PAIRS, Misfit, is_beyond_pairs

__all__ = ["Fault", "Wafer"]


class Wafer(Fields):
    def __init__(self, runtime: Any, manifest: dict[str, Any]) -> None:
        super().__init__(runtime, manifest)
        self.matrices = manifest["matrices"]
        self.inputs: dict[str, Any] = {}  # all that the entries depend on
        self.packed_from: dict[str, bytes] | None = None
        self.prepared: dict[str, Any] = {}
        self.held: dict[str, bytes] = {}  # what the device's arrays were last sent

    def put(self, name: str, value: Any) -> None:
        if name in self.matrices["inputs"]:
            self.inputs[name] = np.array(value)
        if name not in self.matrices["host_only"]:
            super().put(name, value)

    def run(self) -> int:
        if not self.paused:
            given = {name: value.tobytes() for name, value in self.inputs.items()}
            if given != self.packed_from:
                self.packed_from = None
                self._pack()
                self.packed_from = given
            for name, value in self.prepared.items():
                super().put(name, value)
        return super().run()

    def _pack(self) -> None:
        operations, lists = Operations(), []
        for name, value in self.inputs.items():
            operations.put(name, value)
        operations.run()
        try:
            with np.errstate(all="ignore"):
                for name, field in self.matrices["prepared"].items():
                    with operations.listing(name) as listed:
                        values = self.prepared[field] = prepared_values(listed)
                    if self.manifest["fields"][field]["type"] == "f64" and is_beyond_pairs(values).any():
                        raise Misfit(BEYOND_PAIRS)
                for name, form in self.matrices["forms"].items():
                    with operations.listing(name) as listed:
                        lists.append((listed, form))
                axis = self.manifest["axes"][self.matrices["axis"]]
                blocks = Blocks(lists, axis, self.manifest["pes"], self.matrices["room"]) if lists else None
                pools = {"reals": blocks.reals.words(), "indices": blocks.indices.words()} if blocks else {}
        except Unfit as unfit:
            self.pending = {}
            raise Fault(str(unfit)) from None
        except Misfit as misfit:
            self.pending = {}
            raise Fault(f"{operations.where}: {misfit}") from None
        for pool, words in pools.items():
            self._deal(f"matrix_{pool}", words)

    def _deal(self, pool: str, words: Any) -> None:
        if self.held.get(pool) == words.tobytes():
            return
        self.held[pool] = words.tobytes()
        options, data = dict(self.options), words.ravel()
        if words.itemsize == 2:
            options["data_type"], data = type(options["data_type"]).MEMCPY_16BIT, data.astype(np.uint32)
        symbol = self.runtime.get_id(pool)
        self.runtime.memcpy_h2d(symbol, data, 0, 0, *self.manifest["pes"], words.shape[1], **options)
        self.bytes_to_device += data.nbytes
