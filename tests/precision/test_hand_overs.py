"""Thresholds that the last digits decide, and uses of a tail that show its smallest values."""

import numpy as np
import pytest

from f2wse.driver.front_end import offload
from f2wse.folder.options import Options
from f2wse.ir.reference import load_reference
from f2wse.ir.text import parse_region
from f2wse.precision.lowering import lowered

AT = np.arange(1.0, 12.0)[:, None] * np.ones(3)
ALL = "over [1:11, 1:3]"


def raising(test, box=ALL):
    here = "$0, $1" if box == ALL else "j, $1"
    return f"apply u {box} = select({test}, u[{here}] + 1.0d0, u[{here}])"


def in_sweep(test):
    box = "over [j, 1:3]"
    return f"loop along: j = 2, 11 {{ apply u {box} = u[j - 1, $1] {raising(test, box)} }}"


AGE = f"apply a {ALL} = a[$0, $1] + dt"
COUNTDOWN = f"apply a {ALL} = select(u[$0, $1] < 2.0d0, REST, max(a[$0, $1] - dt, 0.0d0))"
THRESHOLDS = {
    "an age": (f"{AGE} {raising('a[$0, $1] > 0.3d0')}", 0.1, True),
    "an age in quarters": (f"{AGE} {raising('a[$0, $1] > 0.75d0')}", 0.25, False),
    "a countdown": (f"{COUNTDOWN.replace('REST', '0.3d0')} {raising('a[$0, $1] > 0.0d0')}", 0.1, True),
    "a timer at rest": (f"{COUNTDOWN.replace('REST', '0.25d0')} {raising('a[$0, $1] > 0.0d0')}", 0.1, False),
    "a mesh": (raising("x[$0, $1] * dt <= 0.3d0"), 0.1, True),
    "a sum of masks": (raising("x[$0, $1] + x[$0, $1] == 4.0d0"), 0.1, False),
    "equal data": (raising("abs(x[$0, $1] * dt - x[$0, $1] * dt) < 1.0d-14"), 0.1, False),
    "a quotient": (raising("double($0) / 10.0d0 * 5.0d0 <= 1.5d0"), 0.1, True),
    "an exact quotient": (raising("double($0) / 10.0d0 <= 0.5d0"), 0.1, False),
    "random numbers": (f"apply u {ALL} = mod(1664525.0d0 * u[$0, $1] + 1.0d0, 4294967296.0d0)", 0.1, True),
    "short random numbers": (f"apply u {ALL} = mod(16807.0d0 * u[$0, $1], 2147483647.0d0)", 0.1, False),
    "a sweep": (in_sweep("double(j) * dt <= 0.3d0"), 0.1, True),
    "a sweep between levels": (in_sweep("double(j) * dt <= 0.35d0"), 0.1, False),
}


@pytest.mark.parametrize("case", THRESHOLDS)
def test_only_a_tie_that_rounding_decides_ends_the_loop(case):
    body, dt, is_tie = THRESHOLDS[case]
    region = parse_region(f"""stencil_ir 1 region r rank 2 {{
        scalar in dt: f64  scalar local step: i32  scalar local j: i32
        field in x: f64[1:11, 1:3]  field inout u: f64[1:11, 1:3]  field inout a: f64[1:11, 1:3]
        loop time: step = 1, 6 {{ {body} }} }}""")
    module = load_reference(lowered(region, "double"))
    device = module.Reference()
    for name, value in {"dt": np.array(dt), "x": AT, "u": AT.copy(), "a": 0 * AT}.items():
        device.put(name, value)
    if is_tie:
        with pytest.raises(module.Fault, match="threshold"):
            device.run()
    else:
        assert device.run() == 0


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("u(9)/bell(9)", {"u"}),
        ("abs(u(9) - bell(9))/bell(9)", {"u"}),
        ("u(9)*exp(v(9))", {"u"}),
        ("u(9)/(u(9) + v(9))", {"u", "v"}),
        ("atan2(u(9), v(9))", {"u", "v"}),
        ("log(probe)", {"u"}),
        ("u(9)*exp(-v(9)), u(9)/depth(9), u(9)/(depth(9) + v(9)), u(9)/(1 + u(9)), probe", set()),
    ],
)
def test_the_rest_of_the_program_may_magnify_a_tail(tmp_path, use, expected):
    source = tmp_path / "p.f90"
    source.write_text(f"""real(8) :: u(9), v(9), bell(9), depth(9), probe
read *, u, v, depth
bell = 3*exp(-depth**2)
do n = 1, 5
  u(2:) = u(2:) + v(:8)
  v(2:) = v(2:) - u(:8)
  probe = u(9)
end do
print *, {use}
end
""")
    assert set(offload([source], Options(), lambda _: None).magnified["main_4"]) == expected
