"""Iterations whose test is the host's, and times that single precision cannot count."""

import numpy as np
import pytest
import support

from f2wse.analysis.convergence import is_iterated
from f2wse.folder.options import Options
from f2wse.fortran.program import read_program
from f2wse.frontend.context import Context
from f2wse.host.doubles.progress import Progress
from f2wse.ir.reference import load_reference
from f2wse.ir.text import parse_region
from f2wse.precision.formats import PAIRS, SINGLES
from f2wse.precision.lowering import lowered

PROGRAM = """real(8) :: u(9), f(9), r(7), norm, start, times(4)
character(30) :: text
f = [(sin(1.3d0*i*i), i = 1, 9)]
u = 0
n = 0
goto 20
10 continue
!$f2wse offload
u(2:8) = (u(:7) + u(3:) + f(2:8))/9.1d0
20 n = n + 1
r = u(:7) + u(3:) + f(2:8) - 9.1d0*u(2:8)
if (n < 200 .and. maxval(abs(r)) > 1d-12) goto 10
print *, merge(1, 0, n < 200), u
u = 0
do n = 1, 200
  u(2:8) = (u(:7) + u(3:) + f(2:8))/9.1d0
  write (text, *) maxval(abs(u(:7) + u(3:) + f(2:8) - 9.1d0*u(2:8)))
  read (text, *) norm
  if (norm < 1d-12) exit
end do
print *, merge(1, 0, n < 200), u
start = 3d8 + sum(f)
do n = 1, 4
  u(2:) = u(:8)/2 + sin(start + n*1.7d0)
end do
print *, u
times = start + [1, 2, 4, 7]
do n = 1, 4
  u(2:) = u(:8)/2 + sin(times(n))
end do
print *, u
end
"""


def test_the_host_finishes_what_single_precision_cannot(tmp_path):
    source = support.write(tmp_path, PROGRAM)
    expected = support.gfortran_output([source], tmp_path)
    done = support.f2wse("run", source, "--device", "numpy", "--precision", "single", cwd=tmp_path)
    own, other = (np.array(text.split(), float) for text in (expected, done.stdout))
    assert np.abs(own - other).max() < 1e-6
    assert (done.stderr.count("tolerance is finer"), done.stderr.count("cannot count from")) == (2, 2)


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("do while (maxval(u) > 1 .and. n < 9)", True),
        ("do n = 1, 9; if (done(u, n)) exit", True),
        ("do; call stop_if_done(u)", True),
        ("do while (t < 9)", False),
        ("do n = 1, 9; if (t > 5 .or. n > 7) exit", False),
    ],
)
def test_only_a_loop_that_waits_for_its_results_is_watched(tmp_path, loop, expected):
    start = "real(8) :: u(9), f(9)\nlogical :: done\nread *, u, f, t, n\n"
    body = "t = t + 1\nu(2:) = u(:8) + f(2:)\n"
    source = support.write(tmp_path, f"{start}{loop}\n{body}end do\nprint *, u\nend\n")
    program = read_program([source], (), {}, Options().dialect)
    graph = Context(program, True, {}).graph
    assert is_iterated(graph, program.main.body[1].body[-1:], []) == expected


def test_changes_that_fall_steadily_are_no_stall_until_the_last_digit():
    base = np.linspace(1, 2, 5)
    for format, last in ((PAIRS, 1e-13), (SINGLES, 1e-7)):
        progress = Progress(format)
        for error in np.geomspace(1, last, 30):
            progress.note({"u": base + error, "still": base})
        assert not progress.has_stalled
        for step in range(60):
            progress.note({"u": base + step % 2 * last / 16, "still": base})
        assert progress.has_stalled


RESIDUAL = "abs(f[$0] + u[$0-1] + u[$0+1] - 4.3d0 * u[$0])"
LARGEST = f"set norm = 0.0d0 reduce norm over [2:39] by max = {RESIDUAL}"
MEASURES = {
    "a real(4)": (LARGEST, "real(norm) < 1.0e-12"),
    "a history": (f"{LARGEST} set norms[k] = norm", "norms[k] < 1.0d-12"),
    "points in real(4)": (
        f"set far = 0 reduce far over [2:39] by max = select(real({RESIDUAL}) > 1.0e-12, 1, 0)",
        "far == 0",
    ),
}


@pytest.mark.parametrize("case", MEASURES)
def test_the_device_watches_a_measure_of_any_kind_in_any_place(case):
    measure, test = MEASURES[case]
    region = parse_region(f"""stencil_ir 1 region r rank 1 {{
        scalar inout k: i32  scalar local far: i32  scalar local norm: f64  table inout norms: f64[1:500]
        field in f: f64[1:40]  field inout u: f64[1:40]
        while repeat: k < 500 {{
            set k = k + 1
            apply u over [2:39] = (f[$0] + u[$0-1] + u[$0+1]) / 4.3d0
            {measure}
            if {test} {{ exit repeat }} }} }}""")
    module = load_reference(lowered(region, "single"))
    device = module.Reference()
    inputs = {"k": np.array(0), "norms": np.zeros(500), "f": np.sin(np.arange(40.0) ** 2), "u": np.zeros(40)}
    for name, value in inputs.items():
        device.put(name, value)
    with pytest.raises(module.Fault, match="tolerance"):
        device.run()


@pytest.mark.parametrize(("limit", "steps"), [("0.9d0", None), ("0.900000001d0", 9), ("0.899999999d0", 8)])
def test_a_time_that_is_made_of_a_count_is_tested_with_all_its_digits(limit, steps):
    region = parse_region(f"""stencil_ir 1 region r rank 1 {{
        scalar in dt: f64  scalar local n: i32  field inout u: f64[1:4]
        loop time: n = 1, 12 {{
            if double(n) * dt <= {limit} {{ apply u over [1:4] = u[$0] + 1.0d0 }} }} }}""")
    module = load_reference(lowered(region, "single"))
    device = module.Reference()
    device.put("dt", np.array(0.1))
    device.put("u", np.zeros(4))
    if steps is None:
        with pytest.raises(module.Fault, match="threshold"):
            device.run()
    else:
        assert (device.run(), device.get("u")[0]) == (0, steps)
