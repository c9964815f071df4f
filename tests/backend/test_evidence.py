"""Every form in emitted CSL is one that docs/csl-evidence.md backs with vendor material, and the reverse."""

import dataclasses
import re
from dataclasses import replace
from pathlib import Path

import pytest
from algebra import kernels
from backend.harness import as_bytecode, region_of
from backend.pair_cases import EXACT, FUNCTIONS, OPERATIONS, formula_region
from backend.random_regions import random_case
from backend.test_collectives import EVERY_KIND
from backend.test_colours import SWEEPS, sweep
from backend.test_exchanges import SHUFFLED, WEIGHTED
from backend.test_execution import STAR, operator_region
from backend.test_periodic import BOX, on_torus
from backend.test_spacings import v_cycle
from backend.test_sweeps import sweeps

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.csl import chips, syntax, typed
from f2wse.csl.compiler import compile_file
from f2wse.csl.parser import parse
from f2wse.csl.scopes import Settings
from f2wse.csl.sources import Sources

ROOT = Path(__file__).parents[2]
OPERANDS = {"mem1d_dsd": "mem", "mem4d_dsd": "mem", "fabin_dsd": "in", "fabout_dsd": "out"}
OPERANDS |= dict.fromkeys(("dsr_dest", "dsr_src0", "dsr_src1"), "mem")
DSD_BUILTIN = re.compile(r"f[a-z]+s|mov32|[a-z]+16|map")


def listed():
    rows = re.findall(r"^\| (`.*?) \| (.+) \|$", (ROOT / "docs/csl-evidence.md").read_text(), re.MULTILINE)
    return {form for forms, _ in rows for form in re.findall(r"`([^`]+)`", forms)}


def nodes(node):
    yield node
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        for child in value if isinstance(value, tuple) else [value]:
            if isinstance(child, syntax.Node):
                yield from nodes(child)


def written_forms(text):
    """Builtins with the settings that they are given, and what is used of the SDK's libraries."""
    libraries = dict(re.findall(r'const (\w+) = @import_module\("(<.*?>)"', text))
    for node in nodes(parse(text, "file.csl")):
        if isinstance(node, syntax.Member) and getattr(node.base, "name", None) in libraries:
            yield f"{libraries[node.base.name]}.{node.name}"
        elif isinstance(node, syntax.Builtin):
            name = node.name.lstrip("@")
            label = f"@get_dsd({node.arguments[0].name})" if name == "get_dsd" else f"@{name}"
            if not DSD_BUILTIN.fullmatch(name):
                yield label
            if name not in ("import_module", "set_tile_code", "increment_dsd_offset", "set_dsd_base_addr"):
                settings = (n for argument in node.arguments for n in nodes(argument))
                keys = [key for n in settings if isinstance(n, syntax.Compound) for key in n.names]
                if not DSD_BUILTIN.fullmatch(name):
                    yield from (f"{label}.{key}" for key in keys)


def checked_forms(folder, arch):
    """DSD operations by the kinds of their operands, and the resources that each PE claims."""

    def kind(operand):
        text = str(operand.type)
        return OPERANDS.get(text, "pointer" if text.startswith("*") else "scalar")

    settings = Settings(chips.CHIPS[arch], Sources(), strict=True)
    layout = (folder / "layout.csl").read_text()
    yield from (f"colour {number}" for number in re.findall(r"@get_color\((\d+)\)", layout))
    for program in compile_file(folder / "layout.csl", {}, settings).programs:
        resources = program.resources
        yield from (f"{binding.kind} task {number}" for number, binding in resources.tasks.items())
        yield from (f"colour {number}" for number in resources.colors)
        yield from (f"input queue {number}" for number in resources.input_queues)
        yield from (f"output queue {number}" for number in resources.output_queues)
        for node in (node for routine in program.reachable.routines.values() for node in routine):
            if isinstance(node, typed.Operation):
                options = ["async"] * node.options.is_async + [node.options.action] * bool(
                    node.options.action
                )
                yield f"@{node.name.lstrip('@')}({', '.join([*map(kind, node.operands), *options])})"
            elif isinstance(node, typed.Map):
                output = f" to {kind(node.output)}" if node.output else ""
                yield f"@map({' and '.join(sorted(set(map(kind, node.inputs))))}{output})"
    assert not settings.warnings


def forms_of(region, target, folder):
    folder.mkdir()
    files = compile_region(region, {size.name: 40 for size in region.sizes}, target).files
    for name, text in files.items():
        (folder / name).write_text(text)
    written = {form for name in files if name.endswith(".csl") for form in written_forms(files[name])}
    return written | set(checked_forms(folder, target.arch))


def scalar_operands():
    """Each builtin with a scalar on either side, and each kind of fill."""
    values = [f"{f}({a}, {b})" for f in ("max", "min") for a, b in (("u[$0]", "s"), ("s", "u[$0]"))]
    values += [f"{a} {sign} {b}" for sign in "+-*" for a, b in (("u[$0]", "s"), ("s", "u[$0]"))]
    lines = [
        "scalar in s: f32",
        "field inout u: f32[1:20]",
        "field inout n: i32[1:20]",
        "apply n over [1:20] = 3",
    ]
    values += ["sign(u[$0], s)", "sign(s, u[$0])"]
    values += ["u[$0] / s", "s / u[$0]", "min(abs(u[$0]), 1.0)", "max(abs(u[$0]), 1.0)", "min(0.0, u[$0])"]
    values += [f"{f}(abs(u[$0]), u[$0] * u[$0])" for f in ("max", "min")]
    return region_of(1, "\n".join(lines + [f"apply u over [1:20] = {value}" for value in [*values, "s"]]))


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    cases = [random_case(seed) for seed in range(14)] + [(operator_region(90), Target())]
    cases += [(scalar_operands(), Target(optimise=optimise)) for optimise in (True, False)]
    cases += [(region_of(2, EVERY_KIND), Target(fabric=(3, 3)))]
    difference = (
        "field inout u: f32[1:9, 1:3, 1:3]\napply u over [1:9, 1:2, 1:3] = u[$0,$1+1,$2] - u[$0,$1,$2]"
    )
    cases += [(region_of(3, text), Target()) for text in (STAR, difference, WEIGHTED)]
    cases += [(on_torus((200, 200), BOX), Target(fabric=(3, 3)))]
    cases += [(sweeps(), Target()), (sweep(SWEEPS["wet"][1]), Target(fabric=(1, 1)))]
    cases.append((v_cycle(17, 4), Target(fabric=(9, 3))))
    cases.append((region_of(2, SHUFFLED), Target(fabric=(2, 2))))
    timed = "field inout u: f32[1:9]\napply u over [1:9] = 1.0\ncallout 1 reads () writes () logged timed"
    cases.append((region_of(1, timed), Target()))
    cases += [
        (formula_region([case.formula for case in group], 90), Target(fabric=(1, 1)))
        for group in (OPERATIONS[3::3] + EXACT[::2], FUNCTIONS[8:12:3])
    ]
    library = (kernels.SPMV, kernels.SPMM, kernels.SDDMM, kernels.DENSE, kernels.solve(lower=True))
    cases += [
        (kernels.region_of(text), Target(arch, (3, 3))) for text in library for arch in ("wse2", "wse3")
    ]
    in_pairs = (kernels.repeated(kernels.DENSE_ENTRIES), kernels.DENSE)
    matrices = (kernels.repeated(kernels.SPARSE_ENTRIES), *(text.replace("f32", "f64") for text in in_pairs))
    cases += [(kernels.region_of(text), Target(fabric=(3, 3), roles=("x", "y"))) for text in matrices]
    cases = [(region, replace(target, preferred=target.limit)) for region, target in cases]
    forms = [forms_of(region, target, folder / str(n)) for n, (region, target) in enumerate(cases)]
    with pytest.MonkeyPatch.context() as monkeypatch:
        as_bytecode(monkeypatch)
        return forms_of(*cases[0], folder / "bytecode").union(*forms)


def test_every_emitted_form_has_evidence(emitted):
    assert not emitted - listed(), sorted(emitted - listed())


def test_the_list_has_no_form_that_is_never_emitted(emitted):
    assert not listed() - emitted, sorted(listed() - emitted)


def test_a_form_without_evidence_is_noticed():
    text = 'const t = @import_module("<time>"); fn f() void { t.disable_tsc(); @block(id); }'
    assert set(written_forms(text)) - listed() == {"<time>.disable_tsc", "@block"}
