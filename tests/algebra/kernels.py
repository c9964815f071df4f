"""Library regions for SciPy's matrices, and a wafer that runs them on the emulator inside this process."""

import contextlib
import importlib
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from emulator.harness import compile_files, running, statistics

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.emulator.cs_python import install_sdk
from f2wse.ir.text import parse_region
from f2wse.ir.verify import verify

LOCALS = "scalar local s: f32  scalar local d: f32  " + "  ".join(f"scalar local {n}: i32" for n in "ijkv")
CSR = "size m = 0  size n = 0  size nnz = 0  table in ptr: i32[0:m]  table in col: i32[0:nnz - 1]"
CSR += "  table in val: f32[0:nnz - 1]"
ROWS = "for i = 0, m - 1 for k = ptr[i], ptr[i + 1] - 1"

SPMV = f"""{CSR}  table in x: f32[0:n - 1]  table inout y: f32[0:m - 1]
product s for i = 0, m - 1 {{
  add val[k] times x[col[k]] to i {ROWS}
  store y[i] = s
}}"""

SPMM = f"""{CSR}  size nv = 0  table in x: f32[0:n - 1, 1:nv]  table inout y: f32[0:m - 1, 1:nv]
product s for i = 0, m - 1 and v = 1, nv {{
  add val[k] times x[col[k], v] to i {ROWS}
  store y[i, v] = s
}}"""

SDDMM = f"""{CSR}  size nv = 0  table in x: f32[0:m - 1, 1:nv]  table in z: f32[1:nv, 0:n - 1]
table inout y: f32[0:nnz - 1]
sample s = x[i, v] times z[v, col[k]] along v = 1, nv {ROWS} {{
  store y[k] = val[k] * s
}}"""

DENSE = """size m = 0  size n = 0  size nv = 0
table in a: f32[1:m, 1:n]  table in x: f32[1:n, 1:nv]  table in b: f32[1:m]  table inout y: f32[1:m, 1:nv]
product s for i = 1, m and v = 1, nv {
  add a[i, j] times x[j, v] to i for j = 1, n for i = 1, m
  store y[i, v] = s + b[i]
}"""


def solve(lower: bool) -> str:
    return f"""{CSR}  size nv = 0  table in x: f32[0:m - 1, 1:nv]  table inout y: f32[0:m - 1, 1:nv]
    solve s for i = {"0, m - 1" if lower else "m - 1, 0, -1"} and v = 1, nv {{
      add val[k] times y[col[k], v] to i {ROWS} if col[k] != i
      pick d = val[k] at i {ROWS} if col[k] == i
      store y[i, v] = (x[i, v] - s) / d
    }}"""


def repeated(entries: str, order: int = 0) -> str:
    """Steps of `x = (b - A x) / e` on fields. With an order, each row sees the new values before it."""
    head = f"""{CSR}  table in a: f32[0:m - 1, 0:n - 1]  scalar in steps: i32  scalar local l: i32
    field inout x: f32[0:max(m, n) - 1]  field in b: f32[0:m - 1]  field in e: f32[0:m - 1]"""
    multiply = f"[0:m - 1] = w[0:n - 1] {f'order {order} level l' * bool(order)} {{ {entries} }}"
    result = "over [0:m - 1] = (b[$0] - t[$0]) / e[$0]"
    later = f"""while levels: l != 0 {{
      apply w {result}  temp u: f32 axes(0)  multiply u{multiply}  apply t over [0:m - 1] = t[$0] + u[$0]
    }}"""
    return f"""{head} loop time: v = 1, steps {{
      temp w: f32 axes(0)  apply w over [0:n - 1] = x[$0]
      temp t: f32 axes(0)  set l = 0  multiply t{multiply}
      {later * bool(order)}  apply x {result}
    }}"""


SPARSE_ENTRIES = f"entry val[k] at i, col[k] {ROWS}"
DENSE_ENTRIES = "entry a[i, j] at i, j for j = 0, n - 1 for i = 0, m - 1"


def region_of(text: str):
    scalars = LOCALS.replace("f32", "f64") if "f64" in text else LOCALS
    region = parse_region(f"stencil_ir 1\nregion test rank 1 {{\n{scalars}\n{text}\n}}\n", "test.sir")
    verify(region)
    return region


def csr_inputs(matrix) -> dict:
    """Keeps the order of the entries, and their repeats."""
    m, n = matrix.shape
    arrays = {"ptr": matrix.indptr, "col": matrix.indices, "val": matrix.data}
    return {"m": m, "n": n, "nnz": len(matrix.data), **arrays}


class Loaded:
    """A compiled region. `figures` are the emulator's, once it has stopped."""

    def __init__(self, module, wafer, pe_bytes: int) -> None:
        self.Fault, self.wafer, self.pe_bytes = module.Fault, wafer, pe_bytes
        self.figures: dict = {}

    def __call__(self, inputs: dict, *outputs: str):
        for name, value in inputs.items():
            self.wafer.put(name, value)
        assert self.wafer.run() == 0
        values = [self.wafer.get(name) for name in outputs]
        return values[0] if len(values) == 1 else values


@contextlib.contextmanager
def loaded(region, sizes: dict, folder: Path, target: Target, seed: int = 0):
    """`sizes` may hold other inputs too."""
    program = compile_region(region, {s.name: sizes[s.name] for s in region.sizes}, target)
    files, pe_bytes = program.files, program.pe_bytes
    folder.mkdir(parents=True, exist_ok=True)
    out = compile_files(folder, files, target.arch)
    before = set(sys.modules)
    try:
        install_sdk()
        with (
            mock.patch.object(sys, "path", [str(folder), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            module = importlib.import_module("wafer")
        with running(out, seed) as runtime:
            device = Loaded(module, module.Wafer(runtime, json.loads(files["region.json"])), pe_bytes)
            yield device
        device.figures = statistics(folder)
    finally:
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in ("cerebras", "wafer", "packing", "operations", "blocks", "fields"):
                del sys.modules[name]


def assert_close(actual, expected, scale=None) -> None:
    """To single precision, measured against the largest value."""
    assert actual.shape == expected.shape
    assert np.isfinite(expected).all()
    limit = 2e-5 * (np.abs(expected).max(initial=0) if scale is None else scale)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit)
