"""The device sdk, with the emulator behind stand-ins for the vendor's tools."""

import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import support

PAUSES = "1 16.0000000 2 34.0000000 3 70.0000000 0 71.0000000"
REAL_CLIENT = support.ROOT / ".tools/appliance/cerebras/sdk/client"

# Like the SDK's wrappers, these talk on stdout, run the tool as a child, and see only the working folder.
# No address is ever contacted: the emulator does not get it.
WRAPPER = """#!/bin/bash
echo "{tool} $*" >> "$CALLS"
case " $*" in *[\\ =]/*|*..*) echo "outside the container: $*" >&2; exit 1 ;; esac
echo "[INFO] === Calling container-hosted {tool} ==="
words=()
while [ $# -gt 0 ]; do
  if [ "$1" = --cmaddr ]; then shift; else words+=("$1"); fi
  shift
done
{python} -m f2wse.emulator.{tool} "${{words[@]}}"
status=$?
echo "[INFO] === Finished ==="
exit $status
"""


@pytest.fixture
def sdk(tmp_path) -> dict[str, str]:
    """The environment of a machine with the SDK."""
    folder = tmp_path / "sdk"
    for tool in ("cslc", "cs_python"):
        support.write(folder, WRAPPER.format(tool=tool, python=shlex.quote(sys.executable)), tool).chmod(
            0o755
        )
    return {"PATH": f"{folder}:{support.environment()['PATH']}", "CALLS": str(tmp_path / "calls")}


def calls(env: dict[str, str], start: str = "") -> list[str]:
    return [line for line in Path(env["CALLS"]).read_text().splitlines() if line.startswith(start)]


def test_the_simulator_compiles_once(app, sdk):
    for _ in range(2):
        done = app.run("pauses", "sdk", **sdk)
        assert " ".join(done.stdout.split()) == PAUSES, done.stderr
    width, height = app.log("steps")["pes"]
    (compiled,) = calls(sdk, "cslc")
    assert f"--fabric-dims={width + 7},{height + 2} " in compiled
    assert len(calls(sdk, "cs_python")) == 2 and app.log("steps")["cycles"] is None


def test_the_wafer_holds_one_program_at_a_time(app, sdk):
    assert app.run("sizes", "sdk", **sdk).stdout == app.run("sizes", "numpy").stdout
    assert (len(calls(sdk, "cslc")), len(calls(sdk, "cs_python"))) == (3, 3)


def test_a_system_gets_the_real_fabric_dimensions(app, sdk):
    done = app.run("pauses", "sdk", F2WSE_CMADDR="system.invalid:9000", **sdk)
    assert " ".join(done.stdout.split()) == PAUSES, done.stderr
    support.succeed(
        ["bash", app.folder / "steps/commands.sh"], app.folder, CMADDR="system.invalid:9000", **sdk
    )
    assert ["--fabric-dims=762,1172 " in line for line in calls(sdk, "cslc")] == [True, True]
    assert [line.endswith("--cmaddr system.invalid:9000") for line in calls(sdk, "cs_python")] == [True, True]


@pytest.mark.parametrize(
    ("options", "advice"),
    [([], "install the Cerebras SDK"), (["--appliance", "simulator"], "needs the package cerebras-sdk")],
)
def test_without_the_sdk_it_says_what_to_install(options, advice, tmp_path):
    if options and importlib.util.find_spec("cerebras"):
        pytest.skip("the client is installed here")
    done = support.f2wse(
        "run", support.SAMPLES / "jacobi3d.f90", "--device", "sdk", *options, cwd=tmp_path, PATH=""
    )
    assert (done.returncode, done.stdout) == (1, "") and advice in done.stderr


@pytest.mark.skipif(not REAL_CLIENT.exists(), reason="`make test` installs the real client")
@pytest.mark.parametrize("mode", ["hardware", "simulator"])
def test_appliance_mode_passes_the_real_clients_checks(app, mode, tmp_path):
    package = tmp_path / "site/cerebras/sdk/client"
    package.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("fake_appliance.py"), package / "__init__.py")
    env = {
        "F2WSE_APPLIANCE": mode,
        "F2WSE_APPLIANCE_PYTHON": sys.executable,
        "PYTHONPATH": str(tmp_path / "site"),
        "REAL_CLIENT": str(REAL_CLIENT),
        "CALLS": str(tmp_path / "calls"),
    }
    if mode == "hardware":
        env |= {"F2WSE_MGMT_NAMESPACE": "ocean-group", "F2WSE_DISABLE_VERSION_CHECK": "1"}
    cluster = "ocean-group True" if mode == "hardware" else "None False"
    for _ in range(2):
        done = app.run("pauses", "sdk", **env)
        assert " ".join(done.stdout.split()) == PAUSES, done.stderr
    compiler, compiled, *rest = calls(env)
    assert compiler == f"compiler on {cluster}"
    assert ("--fabric-dims=762,1172 " in compiled) == (mode == "hardware")
    assert rest == [f"start simulator={mode == 'simulator'} on {cluster}", "stop"] * 2


@pytest.mark.parametrize("broken", [False, True])
def test_the_report_for_sdk_owners(sdk, broken, tmp_path):
    if broken:
        (tmp_path / "sdk/cslc").write_text("#!/bin/sh\necho 'pe.csl:1:1: error: not so'; exit 1\n")
    command = [sys.executable, support.ROOT / "scripts/try_samples.py", "--report", "report.md"]
    command += ["--options=--device sdk --arch wse2", support.SAMPLES / "jacobi3d.f90"]
    done = support.call(command, tmp_path, PYTHONPATH=str(support.ROOT / "tests"), **sdk)
    report = (tmp_path / "report.md").read_text()
    assert (done.returncode, f"{1 - broken} of 1 runs match" in report, "error: not so" in report) == (
        broken,
        True,
        broken,
    )
