"""`f2wse port`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from f2wse.cli import options as o
from f2wse.folder.options import Options

_NOTHING = "f2wse: error: nothing was ported [nothing-offloaded]"

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...", help="Kernel files, folders to search, and algorithm files (.x90).", readable=False
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("-j", "--jobs", min=1, metavar="N", help="Processes; by default one for each core."),
]
Check = Annotated[
    bool, typer.Option("--check", help="Hold each port against its kernel, built with gfortran.")
]
Depth = Annotated[
    list[int] | None,
    typer.Option(
        "--stencil-depth",
        min=1,
        max=8,
        metavar="N",
        help="As in the invokes; may be repeated. By default the least that the body needs.",
    ),
]
Spaces = Annotated[
    list[str] | None,
    typer.Option(
        "--spaces",
        metavar="NAME=SPACE,...",
        help="The actual spaces of an invoke, as in any_space_1=w3,any_space_2=w2; may be repeated.",
    ),
]
NoDm = Annotated[
    bool, typer.Option("-nodm", help="For algorithms: as for psyclone, write no code for distributed memory.")
]
Layers = Annotated[
    list[Path] | None,
    typer.Option(
        "--psy", metavar="FILE", help="For algorithms: a hand-written PSy layer to port too; may be repeated."
    ),
]


def _spaces(text: str) -> dict[str, str]:
    from f2wse.psyclone.kernel.function_spaces import SPACES, is_unnamed

    pairs = [item.partition("=")[::2] for item in text.lower().replace(" ", "").split(",")]
    for name, actual in pairs:
        if not is_unnamed(name) or actual not in SPACES:
            raise typer.BadParameter(
                f"{text!r} must pair unnamed spaces, such as any_space_1, with one of {', '.join(SPACES)}",
                param_hint="--spaces",
            )
    return dict(pairs)


@o.with_options
def port(
    paths: Paths,
    output: o.Output = o.DEFAULT_OUTPUT,
    jobs: Jobs = None,
    check: Check = False,
    stencil_depth: Depth = None,
    spaces: Spaces = None,
    nodm: NoDm = False,
    psy: Layers = None,
    *,
    options: Options,
) -> None:
    """Port LFRic's algorithms, or the PSyclone kernels of LFRic and GOcean in a batch."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from f2wse.psyclone.algorithm.port import Request, is_algorithm, port_algorithms
    from f2wse.psyclone.batch.outcomes import JSON_NAME, notes, printable, tables
    from f2wse.psyclone.batch.run import port_all
    from f2wse.psyclone.porter import Choices

    if options.dialect.flags():
        raise typer.BadParameter(
            "kernels are read in free form, and preprocessed if their suffix is in capitals"
        )
    if any(map(is_algorithm, paths)):
        if check or spaces:
            raise typer.BadParameter("--check and --spaces are for kernels, and not for algorithm files")
        choices = Choices(options, tuple(stencil_depth or ()))
        ported = port_algorithms(Request(paths, psy or (), not nodm), output, choices)
        is_in_vain = options.strict and not ported.invokes
        for note in [*ported.notes, *[_NOTHING] * is_in_vain]:
            print(printable(str(note)), file=sys.stderr)
        raise typer.Exit(is_in_vain)
    if nodm or psy:
        raise typer.BadParameter("-nodm and --psy need an algorithm file (.x90) among the paths")
    messages = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    try:
        with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
            row = bar.add_task("porting", total=None)
            batch = port_all(
                paths,
                output,
                Choices(options, tuple(sorted(set(stencil_depth or ()))), tuple(map(_spaces, spaces or ()))),
                jobs or os.cpu_count() or 1,
                check,
                lambda done, total: bar.update(row, completed=done, total=total),
            )
    except KeyboardInterrupt:
        print("f2wse: note: the same command goes on from here [interrupted]", file=sys.stderr)
        raise typer.Exit(130) from None

    console = Console(highlight=False, width=None if sys.stdout.isatty() else 160)
    for table in tables(batch.outcomes):
        console.print(table, "")
    print(printable(f"{batch.files} files, {batch.unchanged} unchanged; see {output / JSON_NAME}"))
    problems = [
        f"{output / name}: note: keeping the edits made by hand [hand-edit]" for name in batch.kept_edits
    ]
    problems += notes(batch.outcomes)
    wrong = [outcome for outcome in batch.outcomes if outcome.status == "mismatch"]
    problems += (f"{k.file}:{k.line}: error: {k.name}: {k.reason} [mismatch]" for k in wrong)
    problems += (
        f"{k.where}: warning: {k.reason} [{k.code}]" for k in batch.outcomes if k.kind == "unreadable"
    )
    nothing = options.strict and not any(outcome.routine for outcome in batch.outcomes)
    problems += [_NOTHING] if nothing else []
    for problem in dict.fromkeys(problems):
        print(printable(problem), file=sys.stderr)
    raise typer.Exit(1 if wrong or nothing else 0)
