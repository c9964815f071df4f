"""The Fortran module and the launcher's guards, through the scenarios of scenarios.f90."""

import json

import numpy as np
import pytest

DEVICES = pytest.mark.parametrize("device", ["numpy", "emulator"])

A = np.array([(7 * i * i + 3) % 23 for i in range(1, 19)], float).reshape((6, 3), order="F")
WIDE = np.array([(5 * i * i + 1) % 31 for i in range(1, 49)], float).reshape((12, 4), order="F")


def numbers(done) -> list[float]:
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def smoothed(source, target) -> list[float]:
    """What the scenario prints: the status 0, then the target."""
    target = np.broadcast_to(target, source.shape).astype(float)
    target[1:-1] = source[:-2] + source[2:]
    return [0, *target.flatten("F")]


@DEVICES
def test_a_region_runs_and_is_logged(app, device):
    done = app.run("plain", device)
    assert (numbers(done), done.stderr) == (smoothed(A, -1), "")
    log = app.log("smooth")
    assert (log["loads"], log["launches"], log["fallbacks"]) == (1, 1, 0)
    assert log["bytes_to_device"] >= A.size * 4 and log["bytes_from_device"] >= 12 * 4
    assert (log["cycles"] is not None) == (device == "emulator")
    assert app.log("steps")["launches"] == 0


def test_reversed_and_interleaved_sections_are_no_overlap(app):
    assert numbers(app.run("sections")) == smoothed(WIDE[:0:-2, 1:], WIDE[::2, :3])


def test_overlap_falls_back_and_warns_once(app):
    done = app.run("overlap")
    assert numbers(done) == [-1, *WIDE[1:7, :3].flatten("F")] * 2
    assert (
        done.stderr == "user.f90:10: warning: smooth runs on the host: a and b overlap in memory [overlap]\n"
    )
    assert (app.log("smooth")["fallbacks"], app.log("smooth")["launches"]) == (2, 0)


def test_a_wrong_shape_falls_back(app):
    done = app.run("shape")
    assert numbers(done)[0] == -1
    assert "b has the shape [6, 4], not [6, 3] [shape]" in done.stderr


@DEVICES
def test_new_sizes_load_a_new_program(app, device):
    first = smoothed(A, -1)
    second = smoothed(A[:5, :2], np.reshape(first[1:], (6, 3), order="F")[:5, :2])
    assert numbers(app.run("sizes", device)) == first + second + second + first
    assert (app.log("smooth")["loads"], app.log("smooth")["launches"]) == (3, 4)
    assert len(list(app.folder.glob("smooth/variant-*/pe.csl"))) == 2 * (device == "emulator")


def test_a_declined_visit_gives_the_first_reason_and_counts_once(app):
    done = app.run("decline")
    assert numbers(done) == [-1]
    assert done.stderr == "user.f90:10: warning: smooth runs on the host: the first reason [guard]\n"
    assert app.log("smooth")["fallbacks"] == 1


def test_the_device_host_runs_the_original_loops_quietly(app):
    done = app.run("plain", "host")
    assert (numbers(done), done.stderr) == ([-1] * 19, "")
    assert json.loads((app.folder / "run.json").read_text())["device"] == "host"


def test_untouched_doubles_keep_all_their_digits(app):
    result = np.reshape(numbers(app.run("double"))[1:], (6, 3), order="F")
    single = (A + 1 / 3).astype(np.float32)
    assert (result[[0, -1]] == -1 / 3).all()
    assert (result[1:-1] == single[:-2] + single[2:]).all()


def test_a_negligible_value_under_the_range_does_no_harm(app):
    done = app.run("small")
    assert (numbers(done)[0], done.stderr) == (0, "")


def test_garbage_that_is_never_read_does_no_harm(app):
    done = app.run("garbage")
    assert (numbers(done)[:2], done.stderr) == ([0, 1e300], "")
    assert numbers(done)[1 + 8] == pytest.approx(A[1, 1] + A[3, 1] + 2 / 3)


@pytest.mark.parametrize(
    ("scenario", "status", "message"),
    [
        ("large", "-1", "b depends on a value beyond the range of the device [overflow]"),
        ("long", "-1", f"shift holds {2**40}, too large for 32 bits [overflow]"),
        ("growth", "-1", "b does not stay finite on the device [overflow]"),
    ],
)
def test_values_beyond_32_bits(app, scenario, status, message):
    done = app.run(scenario)
    assert done.stdout.split()[0] == status
    assert message in done.stderr


@DEVICES
def test_every_integer_and_logical_kind(app, device):
    done = app.run("kinds", device)
    assert " ".join(done.stdout.split()) == "0 2 10 17 105 F T T F F 134", done.stderr


@DEVICES
def test_call_outs_move_data_both_ways(app, device):
    assert numbers(app.run("pauses", device)) == [1, 16, 2, 34, 3, 70, 0, 71]
    assert (app.log("steps")["loads"], app.log("steps")["launches"]) == (1, 4)


@DEVICES
def test_a_fault_before_the_first_call_out_falls_back(app, device):
    done = app.run("early", device)
    assert numbers(done) == [-1, A[1, 0]]
    assert done.stderr == "user.f90:34: warning: steps runs on the host: the step is bad [fault]\n"


@DEVICES
def test_a_fault_after_a_call_out_gives_back_the_first_values(app, device):
    done = app.run("late", device)
    assert numbers(done) == [1, 16, -3, A[1, 0]]
    assert done.stderr.startswith(
        "user.f90:34: warning: steps starts again on the host, repeating no call-out"
    )
    assert done.stderr.endswith(": the step is bad [fault]\n") and done.stderr.count("\n") == 1
    assert app.log("steps")["fallbacks"] == 1


def test_a_region_inside_a_call_out_runs_on_the_host(app):
    done = app.run("nested")
    assert numbers(done) == [1, 16, -1, 2, 34, -1, 3, 70, -1, 0, 71]
    assert done.stderr.count("[device-busy]") == 1


def test_a_region_inside_an_output_statement(app):
    assert numbers(app.run("io")) == [0]


@DEVICES
def test_stdin_stays_the_programs(app, device):
    assert app.run("stdin", device, stdin="for Fortran\n").stdout.endswith(" for Fortran\n")


def test_an_unknown_device_stops_the_program_with_one_message(app):
    done = app.run("plain", "gpu")
    assert (done.returncode, done.stdout.strip(), done.stderr.count("\n")) == (1, "", 1)
    assert "the device is one of emulator, numpy, sdk, host, not 'gpu'" in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"F2WSE_PYTHON": "/no/such/python"}, "cannot start /no/such/python"),
        ({"F2WSE_PYTHON": "false"}, "the launcher ended with status 1"),
        ({"F2WSE_DIR": "/no/such/folder"}, "cannot read /no/such/folder/launcher.json"),
        ({"device": "sdk", "PATH": ""}, "install the Cerebras SDK"),
    ],
)
def test_without_a_launcher_or_its_tools_the_original_loops_run(app, variables, message):
    done = app.run("sizes", **variables)
    assert set(numbers(done)) == {-1}
    assert "warning" in done.stderr and message in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("launcher.json", '"stamp": "', '"stamp": "another', "stale-program"),
        ("launcher.json", "{", "", "launcher-error"),
        ("smooth/region.sir", "apply", "\0", "launcher-error"),
    ],
)
def test_a_folder_that_cannot_serve_the_program_leaves_it_its_original_loops(app, file, old, new, code):
    (app.folder / file).write_text((app.folder / file).read_text().replace(old, new))
    done = app.run("plain")
    assert set(numbers(done)) == {-1} and f"[{code}]" in done.stderr and done.stderr.count("\n") == 1
