"""Matrices among fields: the CSL on the emulator and the IR's evaluator, against plain loops."""

import numpy as np
import pytest
import scipy.sparse
from algebra.kernels import DENSE_ENTRIES, ROWS, SPARSE_ENTRIES, assert_close, loaded, region_of, repeated
from algebra.test_kernels import ROOM, M, N, entries, inputs_of, many_patterns, untidy_csr
from hypothesis import given

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.ir.reference import load_reference
from f2wse.ir.text import format_region, parse_region


def problem(matrix, random):
    m, n = matrix.shape
    vectors = {"x": random.uniform(-1, 1, max(m, n)), "b": random.uniform(-1, 1, m)}
    return inputs_of(matrix, a=matrix.toarray(), e=1 + abs(matrix).sum(axis=1), steps=2, **vectors)


def stepped(inputs, order):
    a, x = inputs["a"], inputs["x"].copy()
    for _ in range(inputs["steps"]):
        seen = x if order else x.copy()
        for i in range(inputs["m"])[:: order or 1]:
            x[i] = (inputs["b"][i] - a[i] @ seen[: inputs["n"]]) / inputs["e"][i]
    return x


def evaluated(region, inputs):
    reference = load_reference(region).Reference()
    for name, value in inputs.items():
        reference.put(name, value)
    assert reference.run() == 0
    return reference.get("x")


@pytest.mark.parametrize(
    ("target", "order", "shape"),
    [
        (Target("wse3", (4, 3)), 0, (M, N)),
        (Target("wse2", (3, 2)), 1, (M, N)),
        (Target("wse3", (1, 3)), -1, (M, M)),
    ],
)
def test_products_and_solves_in_a_loop(tmp_path, target, order, shape):
    region, sizes = region_of(repeated(SPARSE_ENTRIES, order)), {"m": shape[0], "n": shape[1], "nnz": ROOM}
    with loaded(region, sizes, tmp_path, target, seed=1) as device:

        @many_patterns
        @given(entries(*shape))
        def check(drawn):
            inputs = problem(untidy_csr(*drawn, shape), drawn[0])
            assert_close(device(inputs, "x"), stepped(inputs, order))
            assert_close(evaluated(region, inputs), stepped(inputs, order))

        check()


def test_a_dense_matrix_in_a_loop_is_sent_once(tmp_path):
    random = np.random.default_rng(0)
    inputs = problem(scipy.sparse.csr_array(random.uniform(-1, 1, (25, 22))), random)
    with loaded(region_of(repeated(DENSE_ENTRIES)), inputs, tmp_path, Target(fabric=(3, 2))) as device:
        assert_close(device(inputs, "x"), stepped(inputs, 0))
        first = device.wafer.bytes_to_device
        assert_close(device(inputs | {"steps": 3}, "x"), stepped(inputs | {"steps": 3}, 0))
        assert device.wafer.bytes_to_device - first <= first - 4 * 25 * 22
        assert device.wafer.launches == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"entry val[k] at i, col[k] + 1 {ROWS}", "an entry is in column 5, and the columns are 0 to 4"),
        (f'{SPARSE_ENTRIES} check col[k] < 3 else "it is too far"', "it is too far, in row 3"),
        (f"entry val[k + {ROOM}] at i, i {ROWS}", "subscript 1 of val is 600"),
    ],
)
def test_bad_entries_fault_on_both_devices(tmp_path, text, reason):
    region = region_of(repeated(text))
    assert parse_region(format_region(region)) == region
    inputs = problem(scipy.sparse.eye_array(5, format="csr"), np.random.default_rng(0))
    with pytest.raises(Exception, match=rf"^test.sir:\d+: {reason}"):
        evaluated(region, inputs)
    with (
        loaded(region, inputs, tmp_path, Target(fabric=(1, 1))) as device,
        pytest.raises(device.Fault, match=rf"^test.sir:\d+: {reason}"),
    ):
        device(inputs, "x")


def test_oversized_arrays_are_judged_by_their_contents(tmp_path):
    def padded(density):
        matrix = scipy.sparse.random_array((200, 200), density=density, format="csr", rng=0)
        spare = {"col": np.resize(matrix.indices, 10**5), "val": np.resize(matrix.data, 10**5), "nnz": 10**5}
        vectors = {name: np.ones(200) for name in "xbe"}
        return {
            "m": 200,
            "n": 200,
            "ptr": matrix.indptr,
            "a": matrix.toarray(),
            "steps": 1,
            **spare,
            **vectors,
        }

    with loaded(region_of(repeated(SPARSE_ENTRIES)), padded(0.1), tmp_path, Target(fabric=(2, 1))) as device:
        with pytest.raises(device.Fault, match="the matrix does not fit"):
            device(padded(0.5), "x")
        assert_close(device(padded(0.1), "x"), stepped(padded(0.1), 0))


def test_a_large_matrix_takes_rows_of_pes_too():
    sizes = {"m": 10**5, "n": 10**5, "nnz": 5 * 10**7}
    assert min(compile_region(region_of(repeated(SPARSE_ENTRIES)), sizes, Target()).pes) > 100
