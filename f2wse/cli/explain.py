"""`f2wse explain`."""

from pathlib import Path
from typing import Annotated

import typer

from f2wse.cli import options as o
from f2wse.folder.options import Options

Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write it as one page.")]
Emit = Annotated[
    str | None,
    typer.Option(
        "--emit",
        metavar="STAGE",
        help="Print the IR after this stage instead; `all` for every one, or `mlir`.",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option("--steps", metavar="N", min=1, help="The number of steps, where the source leaves it open."),
]
TimeCpu = Annotated[
    bool,
    typer.Option("--time-cpu", help="Build the original at -O2 and run it, with the arguments after `--`."),
]


@o.with_options
def explain(
    context: typer.Context,
    files: o.Files,
    output: o.Output = o.DEFAULT_OUTPUT,
    html: Html = None,
    emit: Emit = None,
    steps: Steps = None,
    time_cpu: TimeCpu = False,
    *,
    options: Options,
) -> None:
    """Say what goes where, why, and what it would cost.

    The output folder is not written.
    """
    from f2wse.explain.command import MLIR, STAGES, explain_files
    from f2wse.explain.model import Request

    if emit not in (None, "all", MLIR, *STAGES):
        raise typer.BadParameter(f"--emit takes {', '.join(STAGES)}, all or mlir, not {emit!r}")
    if context.obj and not time_cpu:
        raise typer.BadParameter("the arguments after `--` go to the program, which only --time-cpu runs")
    for text in explain_files(
        files, output, options, html, emit, Request(steps, time_cpu, tuple(context.obj))
    ):
        print(text)
