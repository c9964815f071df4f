"""From paths to regions and host files."""

from collections.abc import Callable, Iterable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

from f2wse.analysis.convergence import is_iterated
from f2wse.analysis.magnifiers import exponentials, magnified_by, printed_by, shown
from f2wse.driver.result import HostFile, Offload, Offloaded
from f2wse.folder.manifest import UNSET, Outlook
from f2wse.folder.options import Options
from f2wse.fortran.program import read_program
from f2wse.fortran.source import SourceFile
from f2wse.fortran.tree import Expr, Statement
from f2wse.frontend.context import Context
from f2wse.frontend.search.missed_loops import loops_of_jumps
from f2wse.frontend.search.predictions import predict
from f2wse.frontend.search.regions import find_regions
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.ir.nodes import Region, Type
from f2wse.precision.flow import has_doubles
from f2wse.splice.project import Project
from f2wse.splice.settings import note_settings
from f2wse.splice.site import splice


def offload(paths: Sequence[Path], options: Options, vet: Callable[[Region], None]) -> Offload:
    """`vet` raises Refusal for a region that cannot go to the device. Bad input raises InputError."""
    program = read_program(paths, options.include_dirs, options.defines, options.dialect)
    context = Context(program, options.settings.takes_doubles, options.sizes, options.nominal)
    context.seeks_linear_algebra = not options.stencils_only
    found = find_regions(context, vet)
    project = Project(program)
    predictions = predict(context, found.regions)
    settings = note_settings(predictions.settings, project, UNSET)
    for lifted in found.regions:
        told = settings if predictions.followers.get(lifted.region.name) else []
        splice(lifted, project, options.checked, told)
    texts, shared = project.finish()
    order: TopologicalSorter[SourceFile] = TopologicalSorter(
        {file: context.needs[file] for file in program.files}
    )
    files = (
        HostFile(f.path, texts[f], tuple(other.path for other in context.needs[f]))
        for f in order.static_order()
    )
    return Offload(
        tuple(Offloaded(lifted.region, lifted.carried_out) for lifted in found.regions),
        tuple(found.declined),
        (*program.warnings, *found.notes),
        tuple(files),
        program.main is not None,
        shared,
        tuple(found.skipped),
        frozenset(c.actual.rank for lifted in found.regions for p in lifted.pauses for c in p.copies),
        tuple(found.histories),
        {name: Outlook(own, predictions.sizes[name]) for name, own in predictions.followers.items()},
        magnified={lifted.region.name: _magnified(context, lifted) for lifted in found.regions},
        printed={lifted.region.name: _places(context, lifted, printed_by) for lifted in found.regions},
        iterated=_iterated(context, found.regions),
    )


def _iterated(context: Context, regions: Iterable[Lifted]) -> tuple[str, ...]:
    jumps = [loop for unit in context.program.units for loop in loops_of_jumps(unit.body)]
    wide = (lifted for lifted in regions if has_doubles(lifted.region))
    return tuple(
        lifted.region.name for lifted in wide if is_iterated(context.graph, lifted.statements, jumps)
    )


def _magnified(context: Context, lifted: Lifted) -> dict[str, str]:
    """The launcher judges the region's own statements, and this the rest of the program."""
    own = {(source.file, source.line) for source in lifted.carried_out}
    steep = exponentials(context.graph.positions) if has_doubles(lifted.region) else set()
    return _places(
        context, lifted, lambda s: () if (s.line.file, s.line.first) in own else magnified_by(s, steep)
    )


def _places(
    context: Context, lifted: Lifted, shown_by: Callable[[Statement], Iterable[Expr | None]]
) -> dict[str, str]:
    """Where the program shows the smallest values of each of the region's real(8) fields."""
    fields = [field.name for field in lifted.region.fields if field.type is Type.DOUBLE]
    found = shown(context.graph.positions if fields else (), shown_by)
    paths = {name: lifted.variables[name].path for name in fields if name in lifted.variables}
    lines = {name: found[path[-1]].line for name, path in paths.items() if path and path[-1] in found}
    return {name: f"{line.file}:{line.first}" for name, line in lines.items()}
