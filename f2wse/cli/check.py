"""`f2wse check`."""

import math
from dataclasses import replace
from typing import Annotated

import typer

from f2wse.cli import options as o
from f2wse.folder.options import Options

Tolerance = Annotated[
    float | None,
    typer.Option(
        "--tolerance",
        metavar="X",
        help="The largest error, relative to a variable's largest value.",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option("--steps", metavar="N", min=1, max=2**31 - 1, help="Check only the first N steps."),
]


@o.with_options
def check(
    context: typer.Context,
    files: o.Files,
    output: o.Output = o.DEFAULT_OUTPUT,
    tolerance: Tolerance = None,
    steps: Steps = None,
    *,
    options: Options,
) -> None:
    """Run the program, and compare the device with the original loops.

    Arguments after `--` go to the program.
    """
    from f2wse.driver.check import check_program
    from f2wse.driver.translator import translate_files
    from f2wse.host.toolchain import require_tools

    if not 0 <= (tolerance or 0) < math.inf:
        raise typer.BadParameter("the tolerance is a number from 0 up")
    settings = o.run_settings(options, device_given=context.params["device"] is not None)
    if settings.device == "host":
        raise typer.BadParameter("F2WSE_DEVICE=host leaves no device to check")
    require_tools(settings)
    translation = translate_files(files, output, replace(options, checked=True))
    o.show(translation)
    if not check_program(translation, settings, context.obj, tolerance, steps):
        raise typer.Exit(1)
