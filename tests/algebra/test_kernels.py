"""Each kernel's CSL on the emulator against SciPy, over random patterns."""

import numpy as np
import pytest
import scipy.sparse
from algebra.kernels import DENSE, SDDMM, SPMM, SPMV, assert_close, csr_inputs, loaded, region_of, solve
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve_triangular

from f2wse.backend.target import Target

# One program serves all the patterns of a test, so these also show that a new pattern needs no compile.
M, N, ROOM = 37, 45, 600
TARGETS = [Target("wse3", (4, 4)), Target("wse2", (3, 2)), Target("wse3", (1, 3))]
on_each_target = pytest.mark.parametrize(
    "target", TARGETS, ids=lambda t: f"{t.arch}-{t.fabric[0]}x{t.fabric[1]}"
)
many_patterns = settings(max_examples=12, deadline=None, derandomize=True, database=None)


@st.composite
def entries(draw, rows, columns):
    """Unsorted, with repeats and empty rows; sometimes banded, or with one full row or column."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([250, 60, 400, 3, 0]))
    row, column = random.integers(0, rows, count), random.integers(0, columns, count)
    if draw(st.booleans()):
        column = (row + random.integers(-2, 3, count)) % columns
    if draw(st.booleans()):
        row, column = np.append(row, [rows - 2] * columns), np.append(column, range(columns))
    if draw(st.booleans()):
        row, column = np.append(row, range(rows)), np.append(column, [1] * rows)
    return random, row.astype(int), column.astype(int), random.uniform(-1, 1, len(row)).astype(np.float32)


def untidy_csr(random, row, column, values, shape):
    order = np.lexsort((random.random(len(row)), row))
    pointers = np.append(0, np.cumsum(np.bincount(row, minlength=shape[0])))
    return scipy.sparse.csr_array((values[order], column[order], pointers), shape)


def inputs_of(matrix, **others):
    """The arrays have room to spare, which holds garbage."""
    inputs = csr_inputs(matrix)
    spare = ROOM - inputs["nnz"]
    arrays = {
        "col": np.append(inputs["col"], [-7] * spare),
        "val": np.append(inputs["val"], [np.nan] * spare),
    }
    return inputs | arrays | {"nnz": ROOM} | others


@on_each_target
@pytest.mark.parametrize("vectors", [(), (5,)], ids=["spmv", "spmm"])
def test_sparse_products(tmp_path, target, vectors):
    sizes = {"m": M, "n": N, "nnz": ROOM, "nv": 5}
    with loaded(region_of(SPMM if vectors else SPMV), sizes, tmp_path, target, seed=1) as device:

        @many_patterns
        @given(entries(M, N))
        def check(drawn):
            matrix, x = untidy_csr(*drawn, (M, N)), drawn[0].uniform(-1, 1, (N, *vectors))
            y = device(inputs_of(matrix, nv=5, x=x, y=np.full((M, *vectors), np.nan)), "y")
            assert_close(y, matrix @ x)

        check()


@pytest.mark.parametrize(
    ("target", "lower", "vectors"),
    [(TARGETS[0], True, 1), (TARGETS[0], False, 3), (TARGETS[1], False, 1), (TARGETS[2], True, 3)],
)
def test_triangular_solves(tmp_path, target, lower, vectors):
    sizes = {"m": M, "n": M, "nnz": ROOM, "nv": vectors}
    with loaded(region_of(solve(lower)), sizes, tmp_path, target, seed=2) as device:

        @many_patterns
        @given(entries(M, M))
        def check(drawn):
            random, row, column, values = drawn
            kept = row > column if lower else row < column
            diagonal = 1 + np.bincount(row[kept], np.abs(values[kept]), M).astype(np.float32)
            parts = [
                np.append(a[kept], b) for a, b in ((row, range(M)), (column, range(M)), (values, diagonal))
            ]
            matrix, b = untidy_csr(random, *parts, (M, M)), random.uniform(-1, 1, (M, vectors))
            y = device(inputs_of(matrix, nv=vectors, x=b, y=np.full_like(b, np.nan)), "y")
            assert_close(y, spsolve_triangular(scipy.sparse.csr_array(matrix.toarray()), b, lower=lower))

        check()


@on_each_target
def test_sampled_products(tmp_path, target):
    sizes = {"m": M, "n": N, "nnz": ROOM, "nv": 6}
    with loaded(region_of(SDDMM), sizes, tmp_path, target, seed=3) as device:

        @many_patterns
        @given(entries(M, N))
        def check(drawn):
            matrix = untidy_csr(*drawn, (M, N))
            u, v = drawn[0].uniform(-1, 1, (M, 6)), drawn[0].uniform(-1, 1, (6, N))
            y = device(inputs_of(matrix, nv=6, x=u, z=v, y=np.full(ROOM, 9.0)), "y")
            sampled = matrix.tocoo()
            assert_close(y[: matrix.nnz], sampled.data * (u @ v)[sampled.row, sampled.col])
            assert (y[matrix.nnz :] == 9.0).all()

        check()


@pytest.mark.parametrize(
    ("target", "m", "n", "vectors"),
    [(TARGETS[0], 33, 47, 1), (TARGETS[1], 70, 9, 3), (TARGETS[2], 5, 19, 21), (Target(), 1, 1, 1)],
)
def test_dense_products(tmp_path, target, m, n, vectors):
    random = np.random.default_rng(m)
    a, x, b = (random.uniform(-1, 1, shape) for shape in ((m, n), (n, vectors), m))
    inputs = {"m": m, "n": n, "nv": vectors, "a": a, "x": x, "b": b, "y": np.zeros((m, vectors))}
    with loaded(region_of(DENSE), inputs, tmp_path, target) as device:
        assert_close(device(inputs, "y"), a @ x + b[:, None])


def random_matrix(rows, columns, density, seed=0):
    return scipy.sparse.random_array(
        (rows, columns), density=density, format="csr", dtype=np.float32, rng=seed
    )


def test_vectors_that_do_not_fit_together_take_several_launches(tmp_path):
    matrix, x = random_matrix(60, 70, 0.02), np.random.default_rng(0).uniform(-1, 1, (70, 401))
    inputs = csr_inputs(matrix) | {"nv": 401, "x": x, "y": np.zeros((60, 401))}
    with loaded(region_of(SPMM), inputs, tmp_path, Target(fabric=(2, 2))) as device:
        assert_close(device(inputs, "y"), matrix @ x)
        assert device.wafer.launches > 1


def test_dot_products_that_are_too_deep_take_several_launches(tmp_path):
    matrix, random = random_matrix(60, 70, 0.01), np.random.default_rng(0)
    u, v, sampled = random.uniform(-1, 1, (60, 401)), random.uniform(-1, 1, (401, 70)), matrix.tocoo()
    inputs = csr_inputs(matrix) | {"nv": 401, "x": u, "z": v, "y": np.zeros(matrix.nnz)}
    with loaded(region_of(SDDMM), inputs, tmp_path, Target(fabric=(2, 2))) as device:
        for _ in range(2):  # the second run must not add to the first
            assert_close(device(inputs, "y"), sampled.data * (u @ v)[sampled.row, sampled.col])
        assert device.wafer.launches > 2
