import re
import subprocess
import sys

import numpy as np
import pytest
import support

from f2wse.ir.reference import load_reference, reference_source
from f2wse.ir.text import format_region, parse_region
from f2wse.ir.verify import verify

GRID = np.random.default_rng(1).random((5, 3)).astype(np.float32)
FIELDS = "field inout u: f32[0:4, 1:3]  field inout v: f32[0:4, 1:3]"


def device(text: str, rank: int = 2, **inputs):
    region = parse_region(f"stencil_ir 1 region r rank {rank} {{ {text} }}", "r.sir")
    verify(region)
    reference = load_reference(region).Reference()
    for name, value in inputs.items():
        reference.put(name, value)
    return reference


def finished(text: str, rank: int = 2, **inputs):
    reference = device(text, rank, **inputs)
    assert reference.run() == 0
    return reference


# The IR's spelling, then Fortran's. Each is evaluated on all pairs of some irregular operands.
REAL_OPERATORS = {
    "a - (b - a) / b * -a": "a - (b - a) / b * (-a)",
    "mod(a, b) + 10.0 * modulo(a, b)": "mod(a, b) + 10.0 * modulo(a, b)",
    "sign(a, b) + min(a, b) * max(a, b)": "sign(a, b) + min(a, b) * max(a, b)",
    "powi(a, j) + pow(abs(a), b)": "a**j + abs(a)**b",
    "sqrt(abs(a)) + exp(b) * log(abs(a))": "sqrt(abs(a)) + exp(b) * log(abs(a))",
    "sin(a) + 2.0 * cos(b) + 4.0 * tanh(a)": "sin(a) + 2.0 * cos(b) + 4.0 * tanh(a)",
    "floor(a) + 10.0 * ceil(b) + real(i)": "floor(a) + 10.0 * ceiling(b) + real(i)",
    "select(a < b && !(i >= j) || i == j, a, b)": "merge(a, b, a < b .and. .not. i >= j .or. i == j)",
}
INTEGER_OPERATORS = {
    "i / j + 100 * (-7 / 2)": "i / j + 100 * (-7 / 2)",
    "mod(i, j) + 100 * modulo(i, j)": "mod(i, j) + 100 * modulo(i, j)",
    "sign(i, j) + 100 * abs(j)": "sign(i, j) + 100 * abs(j)",
    "powi(i, j)": "i**j",
    "int(a * b)": "int(a * b)",
    "select((a <= b) != (i > j), 1, 2)": "merge(1, 2, (a <= b) .neqv. (i > j))",
}


def test_operators_have_fortrans_meaning(tmp_path):
    reals, integers = [-2.5, -0.75, 0.3, 1.0, 3.25, 2.0], [-7, -2, -1, 1, 3, 4]
    table = {**REAL_OPERATORS, **INTEGER_OPERATORS}
    prints = "\n".join(f"print *, {fortran}" for fortran in table.values())
    source = f"""real :: a(6, 6), b(6, 6); integer :: i(6, 6), j(6, 6)
        a = spread({reals}, 2, 6); b = transpose(a)
        i = spread({integers}, 2, 6); j = transpose(i)
        {prints}
        end"""
    expected = support.gfortran_output([support.write(tmp_path, source)], tmp_path).splitlines()
    a, i = np.repeat(np.float32(reals)[:, None], 6, 1), np.repeat(np.int32(integers)[:, None], 6, 1)
    inputs = {"a": a, "b": a.T, "i": i, "j": i.T}
    declarations = " ".join(f"field in {n}: {'f32' if n in 'ab' else 'i32'}[1:6, 1:6]" for n in inputs)
    for text, line in zip(table, expected, strict=True):
        kind = "f32" if text in REAL_OPERATORS else "i32"
        value = re.sub(r"\b([abij])\b", r"\1[$0, $1]", text)
        body = f"{declarations} field out r: {kind}[1:6, 1:6] apply r over [1:6, 1:6] = {value}"
        result = finished(body, **inputs).get("r")
        assert result.dtype == (np.float32 if kind == "f32" else np.int32)
        wanted = np.array(line.split(), float)
        np.testing.assert_allclose(
            result.flatten("F"), wanted, rtol=2e-6 if kind == "f32" else 0, err_msg=text
        )


def test_arithmetic_is_in_single_precision():
    assert finished("scalar out x: f32  set x = (1.0 + 1e-08) - 1.0").get("x") == 0


def test_reads_see_the_values_from_before_the_statement():
    result = finished(f"{FIELDS} apply u over [1:4, 1:3] = u[$0-1, $1]", u=GRID, v=GRID).get("u")
    assert (result == GRID[[0, 0, 1, 2, 3]]).all()


def test_fields_of_other_axes_broadcast():
    text = """field in t: f32[1:3, 0:4] axes(1, 0)  field in row: f32[1:3] axes(1)  field out u: f32[0:4, 1:3]
              apply u over [0:4, 1:3] = t[$1, $0] * row[$1] + real($0) + t[2, $0]"""
    result = finished(text, t=GRID.T, row=GRID[1]).get("u")
    assert (result == GRID * GRID[1] + np.arange(5, dtype=np.float32)[:, None] + GRID[:, 1:2]).all()


def test_a_temporary_grows_with_a_sweep():
    text = f"""{FIELDS} scalar local k: i32  temp t: f32 axes(0, 1)
        apply t over [4, 1:3] = u[$0, $1]
        loop down: k = 3, 0, -1 {{ apply t over [k, 1:3] = t[$0+1, $1] + u[$0, $1] }}
        apply v over [0:4, 1:3] = t[$0, $1]"""
    assert (finished(text, u=GRID, v=GRID).get("v") == np.cumsum(GRID[::-1], axis=0)[::-1]).all()


def test_reductions_start_from_the_scalar_and_skip_empty_boxes():
    text = f"""{FIELDS} scalar inout top: f32  scalar inout count: i32
        reduce top over [1:4, 1:2] by max = u[$0, $1]
        reduce top over [1:0, 1:3] by min = u[$0-9, $1]
        reduce count over [0:4, 1:3] by add = 2"""
    result = finished(text, u=GRID, v=GRID, top=-1.0, count=7)
    assert (result.get("top"), result.get("count")) == (GRID[1:, :2].max(), 37)


@pytest.mark.parametrize(
    ("limits", "after"), [("1, 10, 4", 13), ("5, 1", 5), ("5, 1, -2", -1), ("1, 30", 20)]
)
def test_the_counter_after_a_loop(limits, after):
    text = f"scalar out lambda: i32  loop a: lambda = {limits} {{ while b: lambda == 20 {{ exit a }} }}"
    assert finished(text).get("lambda") == after


def test_a_guarded_read_may_pass_the_end():
    text = f"{FIELDS} apply v over [0:4, 1:3] = select($0 > 1, u[$0-2, $1], 0.0)"
    assert (finished(text, u=GRID, v=GRID).get("v") == np.vstack([np.zeros((2, 3)), GRID[:3]])).all()


def test_views_swaps_and_call_outs_and_a_second_start():
    text = f"""{FIELDS} scalar in level: i32
        bind new = (u, v)[level], old = (u, v)[1 - level] {{ apply new over [0:4, 1:3] = -old[$0, $1] }}
        callout 4 reads (v) writes (u)
        swap u, v"""
    reference = device(text)
    for scale in (1, 2):
        for name, value in {"u": scale * GRID, "v": 0 * GRID, "level": 1}.items():
            reference.put(name, value)
        assert reference.run() == 4 and (reference.get("v") == -scale * GRID).all()
        reference.put("u", GRID + 1)
        assert reference.run() == 0
        assert (reference.get("u") == -scale * GRID).all() and (reference.get("v") == GRID + 1).all()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('check k < 0 else "k isn\'t \\"small\\""', 'k isn\'t "small"'),
        ("loop a: i = 1, 2, k - 5 { }", "the loop's step is zero"),
        ("apply u over [k, 1:3] = 0.0", "subscript 1 of u is 5, outside its bounds 0:4"),
        ("apply u over [0:4, 1:3] = v[$0, $1-1]", "subscript 2 of v is 0, outside its bounds 1:3"),
        ("set w[k] = 0.0", "subscript 1 of w is 5, outside its bounds 1:2"),
        ("bind a = (u, v)[k] { }", "an index selects none of u, v"),
        (
            "bind a = (u, v)[0], b = (u, v)[k - 5] { apply a over [1, 1] = b[1, 2] }",
            "one array is written under one name and used under another",
        ),
    ],
)
def test_faults_name_the_line(text, reason):
    declarations = f"{FIELDS} scalar in k: i32  scalar local i: i32  table local w: f32[1:2]"
    with pytest.raises(Exception) as error:
        device(f"{declarations}\n{text}", u=GRID, v=GRID, k=5).run()
    assert (error.typename, str(error.value)) == ("Fault", f"r.sir:2: {reason}")


def test_the_module_stands_alone(tmp_path):
    region = parse_region(
        'stencil_ir 1 region r rank 1 @"\\"\\"\\"\\n":1 { scalar out x: i32 set x = 7 / 2 }'
    )
    (tmp_path / "reference.py").write_text(reference_source(region))
    script = (
        "import sys, reference; r = reference.Reference(); print(r.run(), r.get('x'), 'f2wse' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "0 3 False\n"


def test_f64_keeps_its_digits_and_its_range_beside_f32():
    text = """
      scalar inout s: f64 example 1d-70  field inout u: f64[0:4]  field out v: f32[0:4]  field out k: i32[0:4]
      apply v over [0:4] = real(u[$0])
      apply k over [0:4] = ifloor(u[$0]) + nint(0.49999999999999994d0 + 0d0 * u[$0])
      apply u over [0:4] = exp(u[$0] - double(v[$0])) * double(0.1) + powi(u[$0], -2) * double($0)
      reduce s over [0:4] by add = -1.5d-70 * u[$0]
    """
    u = np.array([0.1, 2.999999999999, -1.000000000001, 3.7, 1e-9])
    done = finished(text, 1, s=1e-70, u=u)
    expected = np.exp(u - u.astype(np.float32)) * np.float32(0.1) + 1 / (u * u) * np.arange(5)
    assert done.get("k").tolist() == [0, 2, -2, 3, 0]
    assert done.get("u").tolist() == expected.tolist()
    assert done.get("s") == pytest.approx(1e-70 - 1.5e-70 * expected.sum(), rel=1e-14, abs=0)
    region = parse_region(f"stencil_ir 1 region r rank 1 {{ {text} }}")
    assert parse_region(format_region(region)) == region
