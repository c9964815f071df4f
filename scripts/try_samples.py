"""Runs samples under f2wse and compares them with gfortran. `make demo` and `make sdk-report` use it."""

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import support

from f2wse import __version__

LINES_KEPT = 60  # of a failure's output


def try_sample(sample: Path, folder: Path, options: list[str]) -> support.Run:
    passed_on = {name: value for name, value in os.environ.items() if name == "F2WSE_APPLIANCE_PYTHON"}
    return support.check_case(sample, folder, *options, **passed_on)


def show(sample: Path, options: list[str]) -> None:
    print(f"$ f2wse run {sample}")
    with tempfile.TemporaryDirectory() as scratch:
        run = try_sample(sample.resolve(), Path(scratch), options)
        print(run.stderr.replace(f"{Path.cwd()}/", ""), *run.stdout.splitlines()[:3], "...", sep="\n")
        for region in run.log["regions"]:
            names = sorted(path.name for path in (run.out / region["name"]).iterdir() if path.is_file())
            width, height = region["pes"]
            print(f"\nRegion {region['name']} became {', '.join(names)}.")
            print(
                f"The emulator ran its CSL on {width}x{height} PEs: {region['launches']} launch, "
                f"{region['pe_bytes']} bytes on the fullest PE, {region['cycles']} modelled cycles."
            )
    print(f"All {len(run.stdout.splitlines())} lines of output match gfortran's.")
    print(f"\nTo read the CSL: .venv/bin/f2wse {sample}, then look in wse_out/.")


def report(samples: list[Path], options: list[str], path: Path) -> bool:
    rows, failures = [], []
    for arch in options_for_chips(options):
        for sample in samples:
            with tempfile.TemporaryDirectory(dir=".", prefix="sdk-report-") as scratch:
                try:
                    run = try_sample(sample.resolve(), Path(scratch).resolve(), arch)
                    verdict = f"matches gfortran; launches: {sum(run.launches.values())}"
                except (AssertionError, subprocess.TimeoutExpired) as failure:
                    verdict = "FAILS"
                    text = "\n".join(str(failure).splitlines()[-LINES_KEPT:])
                    failures.append(f"\n## {sample.name} ({shlex.join(arch)})\n\n```\n{text}\n```")
            rows.append(f"| {sample.name} | `{shlex.join(arch)}` | {verdict} |")
            print(rows[-1], flush=True)
    head = [
        "# f2wse on the Cerebras SDK\n",
        f"- f2wse {__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"- cslc: {shutil.which('cslc')}",
        f"- {len(rows) - len(failures)} of {len(rows)} runs match\n",
        "| Sample | Options | Result |\n| --- | --- | --- |",
    ]
    path.write_text("\n".join([*head, *rows, *failures]) + "\n")
    print(f"Wrote {path}")
    return not failures


def options_for_chips(options: list[str]) -> list[list[str]]:
    """A simulator can be either chip. A real system is one, and then --arch says which."""
    if any(option.startswith(("--arch", "--cmaddr", "--appliance")) for option in options):
        return [options]
    return [[*options, "--arch", arch] for arch in ("wse3", "wse2")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--show", type=Path, metavar="SAMPLE", help="show one sample's way through f2wse")
    action.add_argument("--report", type=Path, metavar="FILE", help="try the samples and write a report")
    parser.add_argument("--options", default="", help="for f2wse run")
    parser.add_argument("samples", nargs="*", type=Path, help="for the report; all of them by default")
    args = parser.parse_args()
    support.SECONDS = 3600  # the vendor's simulator is slow, and a cluster has a queue
    options = shlex.split(args.options)
    if args.report:
        return 0 if report(args.samples or support.samples(), options, args.report) else 1
    try:
        show(args.show, options)
    except AssertionError as failure:
        sys.exit(str(failure))
    return 0


if __name__ == "__main__":
    sys.exit(main())
