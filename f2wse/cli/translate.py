"""`f2wse translate`."""

from f2wse.cli import options as o
from f2wse.host.options import Options


@o.with_options
def translate(files: o.Files, output: o.Output = o.DEFAULT_OUTPUT, *, options: Options) -> None:
    """Translate Fortran files into an output folder with CSL, host code and a Makefile."""
    from f2wse.host.translator import translate_files

    o.show(translate_files(files, output, options))
