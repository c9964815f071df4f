"""The stand-in for `cs_python`: runs a host script with our `cerebras.sdk` modules in place."""

import gc
import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from f2wse.emulator.environment import OUT_OF_MEMORY


def install_sdk() -> None:
    from f2wse.emulator.sdk import debug, runtime, utilities

    modules = {
        "cerebras.sdk.runtime.sdkruntimepybind": runtime,
        "cerebras.sdk.sdk_utils": utilities,
        "cerebras.sdk.debug.debug_util": debug,
    }
    for name in ("cerebras", "cerebras.sdk", "cerebras.sdk.runtime", "cerebras.sdk.debug"):
        modules[name] = ModuleType(name)
        modules[name].__path__ = []
    sys.modules.update(modules)
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)


def _run(argv: list[str]) -> None:
    if argv[0] == "-c":
        sys.argv, sys.path[:0] = ["-c", *argv[2:]], [""]
        exec(argv[1], {"__name__": "__main__"})
    elif argv[0] == "-m":
        sys.argv, sys.path[:0] = argv[1:], [os.getcwd()]
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[:0] = argv, [str(Path(argv[0]).resolve().parent)]
        runpy.run_path(argv[0], run_name="__main__")


def _print_script_error(error: BaseException) -> None:
    """As Python would, without the frames of this launcher."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in (__file__, "<frozen runpy>", runpy.__file__):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def main(argv: Sequence[str]) -> int:
    arguments = list(argv[1:] if argv and argv[0] == "-u" else argv)
    if not arguments or (arguments[0] in ("-c", "-m") and len(arguments) < 2):
        print("usage: cs_python (SCRIPT | -m MODULE | -c CODE) [ARGS...]", file=sys.stderr)
        return 2
    if arguments[0] not in ("-c", "-m") and not Path(arguments[0]).exists():
        print(f"cs_python: error: cannot open '{arguments[0]}'", file=sys.stderr)
        return 2
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a thread pool only slows the start
    try:
        return _run_with_sdk(arguments)
    except Exception as error:
        if _is_lack_of_memory(error):
            print(f"cs_python: error: {OUT_OF_MEMORY}", file=sys.stderr)
        elif isinstance(error, ImportError) and (error.name or "").startswith(
            ("cerebras", "f2wse.emulator.sdk")
        ):
            missing = getattr(error, "name_from", None) or error.msg.split("'")[1]
            print(f"cs_python: error: '{missing}' of the SDK is not emulated", file=sys.stderr)
        else:
            _print_script_error(error)
        return 1


def _is_lack_of_memory(error: Exception) -> bool:
    """A library that does not fit in the address space fails to import."""
    return isinstance(error, MemoryError) or (
        isinstance(error, ImportError) and "failed to map" in str(error)
    )


def _run_with_sdk(arguments: list[str]) -> int:
    install_sdk()
    from f2wse.emulator.machine.faults import Fault
    from f2wse.emulator.sdk.runtime import check_all_stopped

    try:
        try:
            _run(arguments)
        except SystemExit as request:
            if request.code:
                raise
        check_all_stopped()
    except Fault as fault:
        print(fault, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    gc.set_threshold(50_000)  # most of what is allocated lives to the end
    sys.exit(main(sys.argv[1:]))
