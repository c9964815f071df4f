"""Drives one compiled region through SdkRuntime: lays arrays out over the PEs, launches, and reads back.

This file runs under `cs_python`, so it uses only the standard library, NumPy and the SDK.
"""

from __future__ import annotations

from typing import Any

import numpy as np

FORMAT = 1
VALUES: dict[str, Any] = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "bool": np.bool_}
STORED: dict[str, Any] = {"f32": np.float32, "f64": np.float32, "i32": np.int32, "bool": np.int32}
ROLES = ("y", "x", "z")  # the order of memcpy's ROW_MAJOR: rows of PEs, PEs, words
STAND_IN, STAND_INS = 2.0**128, 2**24  # whole multiples of the first, below the second, are stand-ins
HAS_LOST, HAS_UNDERFLOWED, HAS_OVERFLOWED = 1, 2, 4  # the flags of pair.csl
UNDERFLOW = "f2wse_underflow"  # `get` says whether a product of pairs has underflowed since the start


class Fault(Exception):
    """The device stopped because one of the region's checks failed, or it has lost a value."""


def to_words(values: Any, kind: str) -> Any:
    """With one more dimension, which has the high and the low word of an f64, or else the one word."""
    if kind != "f64":
        return np.asarray(values, STORED[kind])[..., None]
    with np.errstate(all="ignore"):
        values = np.asarray(values, np.float64)
        high = values.astype(np.float32)
        low = (values - high).astype(np.float32)
        # A low word that was rounded up to a tie may belong to the next high word.
        nearest = np.where((low == 0) | ~np.isfinite(high + low), high, high + low)
        low = np.where(np.isfinite(high), (high - nearest) + low, 0)
        multiple = np.clip(np.rint(np.abs(values) / STAND_IN), 1, STAND_INS - 1)
        low = np.where(np.isinf(high) & np.isfinite(values), np.sign(values) * (multiple - STAND_INS), low)
        return np.stack([nearest, np.where(np.abs(low) < 2.0**-126, 0, low)], -1).astype(np.float32)


def from_words(words: Any, kind: str) -> Any:
    """A lost pair, whose low word is not finite, becomes NaN."""
    if kind != "f64":
        return words[..., 0].astype(VALUES[kind])
    with np.errstate(all="ignore"):
        high, low = (words[..., part].astype(np.float64) for part in (0, 1))
        total = np.where(np.isinf(high), (np.sign(high) * STAND_INS + low) * STAND_IN, high + low)
        return np.where(low == 0, high, np.where(np.isfinite(low), total, np.nan))


def _width(kind: str) -> int:
    return 2 if kind == "f64" else 1


class Wafer:
    """`put` the inputs, `run` until it returns 0, `get` the outputs. `manifest` is from region.json."""

    def __init__(self, runtime: Any, manifest: dict[str, Any]) -> None:
        try:
            from cerebras.sdk.runtime.sdkruntimepybind import MemcpyDataType, MemcpyOrder
        except ImportError:  # appliance mode has the client package alone
            from cerebras.appliance.pb.sdk.sdk_common_pb2 import MemcpyDataType, MemcpyOrder

        if manifest["format"] != FORMAT:
            raise ValueError(f"region.json has format {manifest['format']}, and this script reads {FORMAT}")
        self.runtime = runtime
        self.manifest = manifest
        width, height = manifest["pes"]
        self.centre = width // 2, height // 2, 1, 1  # as memcpy takes them: x, y, width and height
        self.options = {
            "streaming": False,
            "data_type": MemcpyDataType.MEMCPY_32BIT,
            "order": MemcpyOrder.ROW_MAJOR,
            "nonblock": False,
        }
        self.launches = self.bytes_to_device = self.bytes_from_device = 0
        self.paused = False
        self.flags = 0  # of all PEs, since the start
        self.pending: dict[str, Any] = {}
        self.words = {kind: np.zeros(count, STORED[kind]) for kind, count in manifest["words"].items()}
        self.changed: set[str] = set()  # the kinds of words that the device has yet to get
        # The device holds only the cells that the region touches, and a window of each series. The
        # rest waits here: a field's under the name of its buffer, since the rest moves with it in a swap.
        self.kept: dict[str, Any] = {}

    def put(self, name: str, value: Any) -> None:
        if name not in self.manifest["sizes"]:
            self.pending[name] = np.array(value)

    def get(self, name: str) -> Any:
        if name == UNDERFLOW:
            return np.bool_(self.flags & HAS_UNDERFLOWED)
        if name in self.pending:
            return self.pending[name]
        if name in self.manifest["fields"]:
            return self._fetch_field(name)
        if name in self.manifest["tables"]:
            return self._fetch_table(name)
        return self._word(f"s_{name}")

    def first_words(self, table: str, count: int) -> Any:
        """The first elements that the device holds of a table, in one dimension."""
        kind = self.manifest["tables"][table]["type"]
        if not count:
            return np.zeros(0, VALUES[kind])
        words = self._fetch(f"t_{table}", 1, 1, count * _width(kind), STORED[kind])
        return self._values(words.reshape(count, -1), kind)

    def run(self) -> int:
        """Starts or resumes. Returns 0 at the end, or the number of the call-out that the device waits at."""
        if not self.paused:
            self._reset()
        for name, value in self.pending.items():
            if name in self.manifest["fields"]:
                self._send_field(name, value)
            elif name in self.manifest["tables"]:
                self.kept[f"t_{name}"] = value
                self._send_table(name)
            else:
                self._set_word(f"s_{name}", value)
        self.pending = {}
        while True:
            stop = self._launch()
            self.paused = stop["kind"] in ("call-out", "page")
            if "flags" in self.manifest:
                self._take_flags(stop["kind"] == "finished")
            if stop["kind"] == "fault":
                raise Fault(stop["reason"])
            if stop["kind"] != "page":
                return int(stop.get("number", 0))
            self._move_window(stop["table"], int(self._word("wanted")))

    @property
    def homes(self) -> dict[str, str]:
        """A start keeps the fields that are not put. It knows a swapped one by the name of its buffer."""
        swapped = self.manifest["swapped"]
        return {name: swapped[self._word(f"at_{name}")] for name in swapped}

    def _reset(self) -> None:
        for name in self.manifest["tables"]:
            self.kept.pop(f"t_{name}", None)
        self.flags = 0
        for words in self.words.values():
            words[:] = 0
        for number, name in enumerate(self.manifest["swapped"]):
            self._set_word(f"at_{name}", number)
        self.changed = set(self.words)

    def _launch(self) -> Any:
        used = {kind: words for kind, words in self.words.items() if words.size}
        for kind in sorted(self.changed & used.keys()):
            self._copy(f"host_{kind}", used[kind], self.centre)
        self.changed = set()
        self.runtime.launch("proceed" if self.paused else "start", nonblock=False)
        self.launches += 1
        for kind, words in used.items():
            words[:] = self._fetch(f"host_{kind}", 1, 1, words.size, words.dtype)
        return self.manifest["stops"][self._word("status")]

    def _take_flags(self, has_finished: bool) -> None:
        width, height = self.manifest["pes"]
        flags = self._fetch(self.manifest["flags"], width, height, 1, np.int32)
        self.flags |= int(np.bitwise_or.reduce(flags))
        self._stop_if(bool(self.flags & HAS_LOST))
        if has_finished and self.flags & HAS_OVERFLOWED:  # a field may be fetched too late for a fault
            for name in self.manifest["fields"]:
                self._fetch_field(name)

    def _values(self, words: Any, kind: str) -> Any:
        self._stop_if(kind == "f64" and not np.isfinite(words[..., 1]).all())
        return from_words(words, kind)

    def _stop_if(self, has_lost: bool) -> None:
        if has_lost:
            self.paused = False
            raise Fault("a real(8) value has left the range of the device")

    # Scalars

    def _slot(self, variable: str) -> tuple[Any, str]:
        """A view of its words, and its type."""
        slot = self.manifest["slots"][variable]
        words = self.words["f32" if STORED[slot["type"]] is np.float32 else "i32"]
        return words[slot["index"] :][: _width(slot["type"])], slot["type"]

    def _word(self, variable: str) -> Any:
        return self._values(*self._slot(variable))[()]

    def _set_word(self, variable: str, value: Any) -> None:
        words, kind = self._slot(variable)
        words[:] = to_words(value, kind)
        self.changed.add("f32" if words.dtype == np.float32 else "i32")

    # Fields

    def _buffer(self, name: str) -> Any:
        swapped = self.manifest["swapped"]
        return self.manifest["fields"][swapped[self._word(f"at_{name}")] if name in swapped else name][
            "symbol"
        ]

    def _geometry(self, name: str) -> tuple[list[int], dict[str, tuple[int, int]], Any, Any]:
        """The field's dimensions in ROLES order; PEs and tile for each role; and the cells that host and
        device share, as slices of the host's array, so reordered, and of the grid padded to whole tiles."""
        field = self.manifest["fields"][name]
        axes = [self.manifest["axes"][number] for number in field["axes"]]
        order = sorted(range(len(axes)), key=lambda d: ROLES.index(axes[d]["role"]))
        tiling = dict.fromkeys(ROLES, (1, 1))
        on_host, on_grid = [], dict.fromkeys(ROLES, slice(None))
        for d in order:
            axis, (low, high) = axes[d], field["bounds"][d]
            first = max(low, axis["low"])
            count = max(0, min(high, axis["high"]) - first + 1)
            tiling[axis["role"]] = (axis["high"] - axis["low"]) // axis["tile"] + 1, axis["tile"]
            on_host.append(slice(first - low, first - low + count))
            on_grid[axis["role"]] = slice(first - axis["low"], first - axis["low"] + count)
        return order, tiling, tuple(on_host), tuple(on_grid.values())

    def _places(self, name: str) -> Any:
        """Where each cell's words lie among the field's, by y, x, z and word. The rest are ghosts."""
        field = self.manifest["fields"][name]
        places = np.full((1, 1, 1), field["start"])
        for number, stride in zip(field["axes"], field["strides"]):  # noqa: B905, for the SDK's older Python
            axis = self.manifest["axes"][number]
            shape = [axis["tile"] if role == axis["role"] else 1 for role in ROLES]
            places = places + stride * np.arange(axis["tile"]).reshape(shape)
        return places[..., None] + field.get("plane", 0) * np.arange(_width(field["type"]))

    def _send_field(self, name: str, value: Any) -> None:
        order, tiling, on_host, on_grid = self._geometry(name)
        self.kept[self._buffer(name)] = value
        (rows, ty), (columns, tx), (_, tz) = tiling.values()
        field = self.manifest["fields"][name]
        grid = np.zeros((rows * ty, columns * tx, tz), VALUES[field["type"]])
        grid[on_grid] = value.transpose(order)[on_host].reshape(grid[on_grid].shape)
        cells = grid.reshape(rows, ty, columns, tx, tz).transpose(0, 2, 1, 3, 4)
        tiles = np.zeros((rows, columns, field["words"]), STORED[field["type"]])
        tiles[:, :, self._places(name)] = to_words(cells, field["type"])
        self._send(self._buffer(name), tiles)

    def _fetch_field(self, name: str) -> Any:
        field = self.manifest["fields"][name]
        order, tiling, on_host, on_grid = self._geometry(name)
        (rows, ty), (columns, tx), (_, tz) = tiling.values()
        tiles = self._fetch(self._buffer(name), columns, rows, field["words"], STORED[field["type"]])
        tiles = self._values(tiles.reshape(rows, columns, -1)[:, :, self._places(name)], field["type"])
        grid = tiles.transpose(0, 2, 1, 3, 4).reshape(rows * ty, columns * tx, tz)
        value = np.zeros([max(0, high - low + 1) for low, high in field["bounds"]], VALUES[field["type"]])
        value[...] = self.kept.get(self._buffer(name), 0)
        shared = value.transpose(order)[on_host]
        shared[...] = grid[on_grid].reshape(shared.shape)
        return value

    # Tables

    def _window(self, name: str, whole: Any) -> tuple[Any, Any]:
        """The part of a table that the device holds, as slices of the whole and of the device's array."""
        table = self.manifest["tables"][name]
        starts = [int(self._word(f"window_{name}")) if d == table["window"] else 0 for d in range(whole.ndim)]
        counts = [max(0, min(table["shape"][d], whole.shape[d] - start)) for d, start in enumerate(starts)]
        in_whole = tuple(slice(start, start + counts[d]) for d, start in enumerate(starts))
        return in_whole, tuple(slice(count) for count in counts)

    def _send_table(self, name: str) -> None:
        table, whole = self.manifest["tables"][name], self.kept[f"t_{name}"]
        in_whole, on_device = self._window(name, whole)
        values = np.zeros(table["shape"], VALUES[table["type"]])
        values[on_device] = whole[in_whole]
        if whole[in_whole].size:
            self._send(f"t_{name}", to_words(values[on_device[0]], table["type"]).reshape(1, 1, -1))

    def _fetch_table(self, name: str) -> Any:
        table = self.manifest["tables"][name]
        if f"t_{name}" not in self.kept:
            shape = list(table["shape"])
            if table["window"] is not None:
                shape[table["window"]] = max(0, int(self._word(f"length_{name}")))
            self.kept[f"t_{name}"] = np.zeros(shape, VALUES[table["type"]])
        whole = self.kept[f"t_{name}"]
        in_whole, on_device = self._window(name, whole)
        if whole[in_whole].size:
            shape = [on_device[0].stop, *table["shape"][1:]]
            whole[in_whole] = self.first_words(name, int(np.prod(shape))).reshape(shape)[on_device]
        return whole.copy()

    def _move_window(self, name: str, wanted: int) -> None:
        """Keeps a little of the other side, for a step that also looks at its neighbours."""
        table = self.manifest["tables"][name]
        size = table["shape"][table["window"]]
        self._fetch_table(name)
        forwards = wanted > self._word(f"window_{name}")
        self._set_word(f"window_{name}", max(0, wanted - (size // 8 if forwards else size - 1 - size // 8)))
        self._send_table(name)

    # Copies

    def _send(self, symbol: str, tiles: Any) -> None:
        """What all PEs share goes to the one in the middle, which passes it on at the next launch.

        A field that lacks just one of the x and y axes is repeated along that one, and so is one that is
        gathered along it. A coarse grid may lie on the first PEs alone.
        """
        (width, height), (rows, columns, _) = self.manifest["pes"], tiles.shape
        pes = 0, 0, columns if columns > 1 else width, rows if rows > 1 else height
        if symbol in self.manifest["common"]:
            pes = self.centre
            self.words["i32"][self.manifest["common"][symbol]] = tiles.size
            self.changed.add("i32")
        self._copy(symbol, np.broadcast_to(tiles, (pes[3], pes[2], tiles.shape[2])).flatten(), pes)

    def _copy(self, symbol: str, words: Any, pes: tuple[int, ...]) -> None:
        count = words.size // (pes[2] * pes[3])
        self.runtime.memcpy_h2d(self.runtime.get_id(symbol), words, *pes, count, **self.options)
        self.bytes_to_device += words.nbytes

    def _fetch(self, symbol: str, width: int, height: int, count: int, kind: Any) -> Any:
        words = np.zeros(width * height * count, kind)
        self.runtime.memcpy_d2h(
            words, self.runtime.get_id(symbol), 0, 0, width, height, count, **self.options
        )
        self.bytes_from_device += words.nbytes
        return words
