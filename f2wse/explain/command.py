"""What `f2wse explain` prints and writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from f2wse.driver.cache import read_cache
from f2wse.driver.inputs import read_inputs
from f2wse.driver.kernels import require_xdsl
from f2wse.driver.pipeline import Compiled, Product, produce, sizes_of
from f2wse.explain import terminal
from f2wse.explain.model import Request
from f2wse.explain.page import SIGNATURE, page
from f2wse.explain.survey import survey
from f2wse.folder.ledger import write_own_file
from f2wse.folder.options import Options
from f2wse.fortran.grammar import Memory
from f2wse.frontend.history import History
from f2wse.frontend.pipeline import STAGES as LOOP_STAGES
from f2wse.ir.nodes import Intent
from f2wse.ir.printer import format_region
from f2wse.ir.refusal import Refusal
from f2wse.ir.spelling import nominal_settings
from f2wse.passes.pipeline import Pass
from f2wse.precision.narrowing import narrowed
from f2wse.recursion import deep_recursion

PASSES = ("analysis", *Pass)  # these leave stencil IR
MLIR = "mlir"
STAGES = (*LOOP_STAGES, *PASSES)  # what --emit takes, in the order in which they run


def explain_files(
    paths: Sequence[Path],
    folder: Path,
    options: Options,
    html: Path | None,
    emit: str | None,
    request: Request,
) -> list[str]:
    """Gives the lines to print. The output folder serves only as a cache."""
    if emit == MLIR:
        require_xdsl(paths[0])
    inputs, memory = read_inputs(paths, options), Memory(read_cache(folder).parsed)
    product = produce(inputs, options, memory)
    with deep_recursion():
        explanation = survey(inputs, product, options, memory, request) if html or not emit else None
        if explanation and html:
            signature = SIGNATURE.encode()
            write_own_file(html, page(explanation).encode(), lambda held: signature in held, inputs.paths)
        if explanation and not emit:
            return list(terminal.lines(explanation))
        texts = list(
            _exported(product, options.settings.precision) if emit == MLIR else _emitted(product, emit)
        )
    comment = "//" if emit == MLIR else "#"
    return texts or [f"{comment} Nothing was offloaded; without --emit, explain says why."]


def _exported(product: Product, precision: str) -> Iterator[str]:
    """The whole output is one MLIR file, so all else in it is a comment."""
    from f2wse.mlir.writer import value_name, write_region

    def comment(text: str) -> str:
        return "// " + " ".join(text.splitlines())

    for compiled in product.regions:
        region = narrowed(compiled.original) if precision == "single" else compiled.original
        yield comment(f"{region.source.file}:{region.source.line}: region {region.name}")
        try:
            text = write_region(region, sizes_of(region))
        except Refusal as refusal:
            yield comment(f"Not expressed: {refusal.source.file}:{refusal.source.line}: {refusal.reason}")
            continue
        if nominal := nominal_settings(region):
            yield comment(f"Only for these nominal sizes, which --set changes: {', '.join(nominal)}")
        arguments = {scalar.name for scalar in region.scalars if scalar.intent is not Intent.LOCAL}
        arguments.update(field.name for field in region.fields)
        yield from (
            comment(f"{value_name(name)} is {spelled}")
            for name, spelled in region.spellings
            if name in arguments
        )
        yield text


def _emitted(product: Product, wanted: str | None) -> Iterator[str]:
    """Nothing is worked out again here: these are the forms that the translation went through."""
    regions = {compiled.region.name: compiled for compiled in product.regions}
    for history in product.front.histories:
        if wanted not in PASSES:
            yield from _loop_ir(history, wanted)
        if history.region:
            yield from _stencil_ir(regions.pop(history.region), wanted)
    for kernel in regions.values():  # these have no Fortran, and so no loop IR
        yield from _stencil_ir(kernel, wanted if wanted in ("all", *PASSES) else PASSES[0])


def _loop_ir(history: History, wanted: str | None) -> Iterator[str]:
    what = f"region {history.region}" if history.region else "declined"
    yield f"# {history.source.file}:{history.source.line}: {what}"
    shown = [snapshot for snapshot in history.stages if wanted in ("all", snapshot.stage)]
    yield from (f"# after {snapshot.stage}\n{snapshot.text}" for snapshot in shown)
    missing = LOOP_STAGES[len(history.stages) :]
    if missing and wanted in ("all", *missing):
        is_algebra = history.region is not None
        yield "# linear algebra skips the stages after build" if is_algebra else f"# declined in {missing[0]}"
    elif wanted == "all" and not history.region:
        yield f"# declined after {LOOP_STAGES[-1]}"


def _stencil_ir(compiled: Compiled, wanted: str | None) -> Iterator[str]:
    text = format_region(compiled.original)
    texts = {"analysis": text} | {name: format_region(form) for name, form in compiled.program.passes.items()}
    for name in PASSES:
        text = texts.get(name, text)
        if wanted == "all":
            yield f"# after {name}\n{text}" if name in texts else f"# {name} was not applied"
        elif wanted == name:
            yield text if name in texts else f"# {name} was not applied\n{text}"
