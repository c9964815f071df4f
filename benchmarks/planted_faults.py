"""Plants faults in the device programs of verified ports, to see whether `f2wse port --check` would notice.

    python benchmarks/planted_faults.py ports/port.json PATH... [--count 30] [--seed 0] [--device numpy]

PATH is as for `f2wse port`. Each kernel that is drawn gets one fault of each kind that it can have, at a
random place in its `region.sir`. The device then runs the samples that verified the kernel.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from f2wse.folder.options import Options, Settings
from f2wse.psyclone.check.bench import Bench, Imprecise, Mismatch
from f2wse.psyclone.kernel.metadata import kernel_types, read_metadata
from f2wse.psyclone.porter import Choices, Porter
from f2wse.psyclone.sources.file_index import scan
from f2wse.psyclone.sources.module_manager import LFRIC_MACROS, ModuleManager
from f2wse.psyclone.sources.namelists import read_namelists
from f2wse.recursion import deep_recursion

OPPOSITES = {" + ": " - ", " - ": " + ", " < ": " >= ", " >= ": " < ", " > ": " <= ", " <= ": " > "}
OPPOSITES |= {" == ": " != ", " != ": " == "}
# The last two subscripts of a read, of which one is shifted.
NEIGHBOUR = re.compile(r"(\$\d)([-+]\d+), (\$\d)\]|(\$\d), (\$\d)([-+]\d+)\]")
FORMULA = re.compile(r"^ *apply (?!gave_up)\w+ over \[.*?\] = (.*)$", re.M)
MOST_PLACES = 3  # that are tried, where a fault makes the launcher leave the samples to the host


def faults(text: str, kind: str) -> Iterator[str]:
    """Each is the region with one change to a formula."""
    for formula in FORMULA.finditer(text):
        start, end = formula.span(1)
        if kind == "direction":
            for found in NEIGHBOUR.finditer(text, start, end):
                new = found.expand(r"\1, \3\2]" if found[1] else r"\4\6, \5]")
                yield text[: found.start()] + new + text[found.end() :]
            continue
        for found in re.compile(r" [-+] " if kind == "sign" else r" ([<>]=?|[=!]=) ").finditer(
            text, start, end
        ):
            before = text[start : found.start()]
            if before.count("[") == before.count("]"):
                yield text[: found.start()] + OPPOSITES[found[0]] + text[found.end() :]


def verdicts(bench: Bench, chance: random.Random) -> Iterator[tuple[str, str]]:
    bench.verify()
    (path,) = bench.folder.glob(f"{bench.routine.name}_[0-9]*/region.sir")
    right = path.read_text()
    for kind in ("direction", "sign", "branch"):
        places = list(faults(right, kind))
        for wrong in chance.sample(places, min(len(places), MOST_PLACES)):
            path.write_text(wrong)
            try:
                ran = bench.compare(bench.compared)
            except (Mismatch, Imprecise):
                yield kind, "mismatch"
                break
            if len(ran) == len(bench.compared):
                changed = next(b for a, b in zip(right.split("\n"), wrong.split("\n"), strict=True) if a != b)
                print(f"  unnoticed {kind}: {changed.strip()}")
                yield kind, "unnoticed"
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="numpy")
    arguments = parser.parse_args()

    kernels = [k for k in json.loads(arguments.report.read_text())["kernels"] if k["status"] == "verified"]
    index, settings = scan(arguments.paths, ()), Settings(device=arguments.device)
    totals: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch, deep_recursion():
        manager = ModuleManager(index, read_namelists(index.rose_files), (), LFRIC_MACROS, Path(scratch))
        for kernel in random.Random(arguments.seed).sample(kernels, arguments.count):
            folder, chance = Path(tempfile.mkdtemp(dir=scratch)), random.Random(kernel["name"])
            modules = manager.modules_in(Path(kernel["file"]))
            module, part = next(
                (m, p) for m in modules for p in kernel_types(m) if kernel["name"] in p.declares
            )
            porter = Porter(manager, module, read_metadata(module, part), Choices(Options(settings)), folder)
            port = porter.port("kernel")
            body, routine = chance.choice([(body, body.routine) for body in port.bodies if body.routine])
            found = list(verdicts(Bench(port, body, routine, manager, settings, folder / "bench"), chance))
            totals.update(found)
            print(kernel["name"], *(f"{kind}: {verdict}" for kind, verdict in found), sep="  ", flush=True)
    for (kind, verdict), count in sorted(totals.items()):
        print(f"{count:4} {kind} {verdict}")


if __name__ == "__main__":
    main()
