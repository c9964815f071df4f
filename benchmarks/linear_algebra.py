"""Modelled cycles and PE memory of the linear algebra kernels, on the emulator.

    python benchmarks/linear_algebra.py [--arch wse2]

Every result is compared with SciPy's before its figures are printed. The exit status is 1 if SpMV or SpMM
scales worse than it should.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve_triangular

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from algebra import kernels
from backend import harness as stencils

from f2wse.backend.target import Target

VECTORS = 8
LEAST_SPEED_UP = 2.5  # from 4x4 PEs to 8x8

LAPLACIAN = """size n = {n}
field in u: f32[0:n + 1, 0:n + 1]
field inout v: f32[0:n + 1, 0:n + 1]
apply v over [1:n, 1:n] = 4.0 * u[$0, $1] - u[$0-1, $1] - u[$0+1, $1] - u[$0, $1-1] - u[$0, $1+1]"""


def random_matrix(n: int, sparsity: float):
    return scipy.sparse.random_array((n, n), density=1 - sparsity, format="csr", dtype=np.float32, rng=n)


def problem(kernel: str, matrix):
    """The region's text, its inputs, and SciPy's answer."""
    m, n = matrix.shape
    x = np.random.default_rng(0).uniform(-1, 1, (n, VECTORS))
    inputs = kernels.csr_inputs(matrix) | {"nv": VECTORS}
    match kernel:
        case "SpMV":
            return kernels.SPMV, inputs | {"x": x[:, 0]}, matrix @ x[:, 0]
        case "SpMM":
            return kernels.SPMM, inputs | {"x": x}, matrix @ x
        case "SDDMM":
            sampled = matrix.tocoo()
            return (
                kernels.SDDMM,
                inputs | {"x": x, "z": x.T},
                sampled.data * (x @ x.T)[sampled.row, sampled.col],
            )
        case "solve":
            lower = scipy.sparse.tril(matrix, -1)
            lower = (lower + scipy.sparse.diags_array(1 + lower.sum(axis=1))).tocsr()
            inputs = kernels.csr_inputs(lower) | {"nv": 1, "x": x[:, :1]}
            return kernels.solve(lower=True), inputs, spsolve_triangular(lower, x[:, :1])
    inputs |= {"nnz": m * n, "nv": 1, "a": matrix.toarray(), "x": x[:, :1], "b": np.ones(m)}
    return kernels.DENSE, inputs, matrix @ x[:, :1] + 1


def measure(kernel: str, matrix, target: Target) -> dict:
    text, inputs, expected = problem(kernel, matrix)
    with tempfile.TemporaryDirectory() as folder:
        with kernels.loaded(kernels.region_of(text), inputs, Path(folder), target) as device:
            kernels.assert_close(device(inputs | {"y": np.zeros_like(expected)}, "y"), expected)
        pes = "x".join(map(str, device.wafer.pes))
        return device.figures | {"entries": inputs["nnz"], "PEs": pes, "launches": device.wafer.launches}


def table(title: str, *heads: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n|{' --- |' * len(heads)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(f'{c:,}' if isinstance(c, int) else str(c) for c in cells)} |", flush=True)


def sizes_and_sparsities(arch: str) -> None:
    heads = "Kernel", "Rows", "Sparsity", "Entries", "PEs", "Cycles", "Bytes on a PE"
    table(f"Random square matrices; SpMM has {VECTORS} vectors, and SDDMM a depth of {VECTORS}", *heads)
    points = [(256, 0.9), (1024, 0.9), (1024, 0.99), (1024, 0.999), (4096, 0.999)]
    cases = [(kernel, *point) for kernel in ("SpMV", "SpMM", "SDDMM", "solve") for point in points]
    for kernel, n, sparsity in [*cases, ("dense", 256, 0.0), ("dense", 512, 0.0)]:
        f = measure(kernel, random_matrix(n, sparsity), Target(arch, (8, 8)))
        row(kernel, n, f"{100 * sparsity:g}%", f["entries"], f["PEs"], int(f["cycles"]), f["pe_bytes"])


def laplacian(arch: str) -> None:
    table("A 5-point Laplacian", "Grid", "Form", "PEs", "Cycles", "Bytes on a PE")
    for n in (32, 64, 128):
        line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
        target = Target(arch, (8, 8) if n > 32 else (4, 4))
        as_csr = measure("SpMV", scipy.sparse.kronsum(line, line, format="csr"), target)
        with tempfile.TemporaryDirectory() as folder:
            as_stencil = stencils.compare(stencils.region_of(2, LAPLACIAN.format(n=n)), Path(folder), target)
        as_stencil["PEs"] = "x".join(map(str, as_stencil["pes"]))
        for form, f in (("CSR", as_csr), ("stencil", as_stencil)):
            row(f"{n} x {n}", form, f["PEs"], int(f["cycles"]), f["pe_bytes"])


def scaling(arch: str) -> bool:
    heads = "Kernel", "Rows", "Entries", "Bytes on a PE of 4x4", "Cycles on 4x4", "Cycles on 8x8", "Speed-up"
    table("Matrices that fill 4x4 PEs", *heads)
    good = True
    for kernel, n, count in (("SpMV", 1024, 62_000), ("SpMV", 8192, 36_000), ("SpMM", 1024, 36_000)):
        matrix = random_matrix(n, 1 - count / n**2)
        small, large = (measure(kernel, matrix, Target(arch, (side, side))) for side in (4, 8))
        assert small["launches"] == 1, "a matrix that overfills 4x4 PEs would flatter the larger grid"
        speed_up = small["cycles"] / large["cycles"]
        cycles = int(small["cycles"]), int(large["cycles"])
        row(kernel, n, small["entries"], small["pe_bytes"], *cycles, f"{speed_up:.2f}")
        good &= speed_up >= LEAST_SPEED_UP
    return good


def jacobi_cycles(matrix, kind: str, steps: int, target: Target) -> tuple[str, int]:
    """The PEs, and the cycles of the whole launch."""
    b, e = np.ones(matrix.shape[0]), 1 + matrix.sum(axis=1).astype(float)
    inputs, expected = kernels.csr_inputs(matrix) | {"steps": steps, "x": b, "b": b, "e": e}, b
    for _ in range(steps):
        expected = (b - matrix @ expected) / e
    region = kernels.region_of(kernels.repeated(kernels.SPARSE_ENTRIES).replace("f32", kind))
    with tempfile.TemporaryDirectory() as folder:
        with kernels.loaded(region, inputs, Path(folder), target) as device:
            kernels.assert_close(device(inputs, "x"), expected)
        return "x".join(map(str, device.wafer.manifest["pes"])), int(device.figures["cycles"])


def iterations(arch: str) -> None:
    table("A step of Jacobi's method, inside its loop", "Rows", "Entries", "Type", "PEs", "Cycles a step")
    for n, sparsity in ((256, 0.9), (1024, 0.99)):
        matrix = random_matrix(n, sparsity)
        for kind in ("f32", "f64"):
            (pes, one), (_, two) = (jacobi_cycles(matrix, kind, k, Target(arch, (8, 8))) for k in (1, 2))
            row(n, matrix.nnz, kind, pes, two - one)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--arch", choices=("wse2", "wse3"), default="wse3")
    arch = parser.parse_args().arch
    print(f"Linear algebra on the emulated {arch}. Cycles are modelled, and leave out the host's copies.")
    sizes_and_sparsities(arch)
    laplacian(arch)
    iterations(arch)
    return 0 if scaling(arch) else 1


if __name__ == "__main__":
    sys.exit(main())
