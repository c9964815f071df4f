"""The stand-in for `cslc`: checks a program and compiles it for the emulator."""

import argparse
import gc
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from f2wse.csl import chips
from f2wse.csl import types as t
from f2wse.csl.compiler import Compilation, compile_file
from f2wse.csl.errors import CslError, Position, not_emulated
from f2wse.csl.scopes import Settings
from f2wse.csl.sources import Sources
from f2wse.csl.typed import Const
from f2wse.emulator import artifact, environment
from f2wse.emulator.codegen.program import generate
from f2wse.version import VERSION

_MAX_CHANNELS = 16
_WEST_MARGIN, _EAST_MARGIN = 4, 3  # columns that memcpy takes; it also takes one row above and one below


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CslError(message)


def _pair(text: str) -> tuple[int, int]:
    first, second = map(int, text.split(","))
    return first, second


def _options(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="cslc", description="Checks CSL and compiles it for the f2wse emulator.")
    parser.add_argument("file", type=Path)
    parser.add_argument("-o", dest="output", type=Path, default=Path("out"))
    parser.add_argument("--arch", choices=sorted(chips.CHIPS), default="wse2")
    parser.add_argument("--fabric-dims", type=_pair)
    parser.add_argument("--fabric-offsets", type=_pair, default=(0, 0))
    parser.add_argument("--params", action="append", default=[])
    parser.add_argument("--colors", action="append", default=[])
    parser.add_argument("--import-path", action="append", type=Path, default=[])
    parser.add_argument("--memcpy", action="store_true")
    parser.add_argument("--channels", type=int, default=0)
    parser.add_argument("--width-west-buf", type=int, default=0)
    parser.add_argument("--width-east-buf", type=int, default=0)
    parser.add_argument("--max-inlined-iterations", type=int, default=50)
    parser.add_argument("--fp16-format", default="f16")
    parser.add_argument("--warnings-as-errors", action="store_true")
    parser.add_argument("--max-parallelism", help="accepted and ignored")
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--version", action="version", version=f"f2wse {VERSION} emulator of cslc 2.10")
    return parser.parse_args(argv)


def _assignments(flag: str, lists: Sequence[str]) -> dict[str, int]:
    values = {}
    for item in (item for text in lists for item in text.split(",") if item):
        name, _, value = item.partition(":")
        if not (value.isascii() and value.isdigit()):
            raise CslError(f"{flag} takes name:value with an unsigned integer, got: '{item}'")
        values[name] = int(value)
    return values


def _check_fabric(compilation: Compilation, options: argparse.Namespace, settings: Settings) -> None:
    layout = compilation.layout
    if any(program.resources.uses_memcpy for program in compilation.programs) and not options.memcpy:
        raise CslError("the program imports <memcpy/memcpy>, which needs --memcpy", layout.at)
    if options.memcpy and not 1 <= options.channels <= _MAX_CHANNELS:
        raise CslError(f"--memcpy needs --channels between 1 and {_MAX_CHANNELS}")
    if options.memcpy and layout.at and options.channels > layout.height:
        settings.hazard(layout.at, f"--channels exceeds the rectangle's {layout.height} row(s) of PEs")
    if options.fabric_dims is None:
        raise CslError("--fabric-dims is required")
    x, y = options.fabric_offsets
    width, height = x + layout.width, y + layout.height
    if options.memcpy:
        west = _WEST_MARGIN + options.width_west_buf
        if x < west or y < 1:
            raise CslError(f"--fabric-offsets must be at least {west},1 with --memcpy", layout.at)
        width, height = width + _EAST_MARGIN + options.width_east_buf, height + 1
    if options.fabric_dims[0] < width or options.fabric_dims[1] < height:
        raise CslError(f"--fabric-dims must be at least {width},{height} for this rectangle", layout.at)


def _compile(options: argparse.Namespace, settings: Settings) -> None:
    if options.fp16_format != "f16":
        raise not_emulated(f"--fp16-format={options.fp16_format}")
    try:
        arithmetic = environment.arithmetic()
    except ValueError as error:
        raise CslError(str(error)) from None
    params, colors = _assignments("--params", options.params), _assignments("--colors", options.colors)
    arguments = {name: Const(t.COMPTIME_INT, value) for name, value in params.items()}
    arguments |= {name: Const(t.COLOR, value) for name, value in colors.items()}
    compilation = compile_file(options.file, arguments, settings)
    _check_fabric(compilation, options, settings)
    if options.warnings_as_errors and settings.warnings:
        raise CslError("warnings are treated as errors")
    layout = compilation.layout
    generated = generate(compilation.programs, arithmetic)
    result = artifact.Artifact(
        arch=options.arch,
        width=layout.width,
        height=layout.height,
        offsets=options.fabric_offsets,
        names=list(layout.names),
        tiles=layout.tiles.cells,
        colors={color: (grid.cells, list(grid.numbers)) for color, grid in layout.colors.items()},
        programs=[info for info, _ in generated],
        sources=[source for _, source in generated],
    )
    summary = {
        "arch": options.arch,
        "params": {name: str(value) for name, value in params.items()},
        "colors": colors,
    }
    try:
        artifact.write(result, summary, options.output)
    except OSError as error:
        raise CslError(f"cannot write '{options.output}': {error.strerror}") from None
    if options.verbose:
        fullest = max(info.data_bytes for info in result.programs)
        print(
            f"{layout.width} x {layout.height} PEs, {len(generated)} distinct program(s), "
            f"at most {fullest} bytes of data on a PE"
        )


def _position_of(error: Exception) -> Position | None:
    """The innermost node in user code that was being worked on when Python raised an error."""
    nodes = (frame.f_locals.get("node") for frame, _ in traceback.walk_tb(error.__traceback__))
    positions = (getattr(node, "at", None) for node in reversed(list(nodes)))
    return next((at for at in positions if isinstance(at, Position) and not at.file.startswith("<")), None)


def main(argv: Sequence[str]) -> int:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))
    failure = None
    settings = None
    try:
        options = _options(argv)
        sources = Sources(options.import_path)
        settings = Settings(
            chips.CHIPS[options.arch], sources, options.max_inlined_iterations, environment.is_strict()
        )
        _compile(options, settings)
    except CslError as error:
        failure = error
    except MemoryError:
        failure = CslError(environment.OUT_OF_MEMORY)
    except RecursionError as error:
        failure = CslError("the program is nested too deeply", _position_of(error))
    for at, message in settings.warnings if settings else ():
        print(f"{at}: warning: {message}", file=sys.stderr)
    if failure:
        print(failure, file=sys.stderr)
    return 1 if failure else 0


if __name__ == "__main__":
    gc.set_threshold(500_000)  # nearly everything that the compiler allocates stays alive
    try:
        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except Exception as bug:
        print(CslError(f"internal error in the emulator: {bug!r:.200}", _position_of(bug)), file=sys.stderr)
        status = 1
    gc.freeze()  # or Python would scan it all on the way out
    sys.exit(status)
