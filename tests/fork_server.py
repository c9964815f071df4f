"""Runs `python -m f2wse...` as a fork of one process that has imported f2wse already.

Starting Python and importing would take half of a small program's time. Each command still has a process of
its own, with the arguments, environment, folder and open files of the stand-in that asked for it. Signals and
limits do not reach it, but it ends when the stand-in does.
"""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
import warnings
from fcntl import F_DUPFD, fcntl
from functools import cache
from pathlib import Path

_MOST_FILES = 64
_STAND_IN = """#!{python} -IS
import _socket, marshal, posix, sys
files = [int(name) for name in posix.listdir("/proc/self/fd")]
files = [n for n in files if posix.access(f"/proc/self/fd/{{n}}", 0)]
server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
server.connect({address!r})
request = marshal.dumps((sys.argv, posix.environ, posix.getcwd(), posix.getppid(), files))
rights = b"".join(n.to_bytes(4, sys.byteorder) for n in files)
server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
status = int(server.recv(8) or 1)
if status < 0:
    import signal
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
posix._exit(status)
"""
# The server gets the environment as it is before any test has changed it.
_ENVIRONMENT = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # NumPy's threads would not survive a fork


@cache
def forking_python() -> str:
    """The path of the stand-in. Its server lives as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="f2wse-forks-"))
    address, stand_in = str(folder / "socket"), folder / "python"
    stand_in.write_text(_STAND_IN.format(python=sys.executable, address=address))
    stand_in.chmod(0o755)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=_ENVIRONMENT, cwd="/"
        )
    atexit.register(server.communicate)
    return str(stand_in)


def _serve(listener: socket.socket) -> None:
    _warm_up()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        link, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            _watch(link)
        link.close()
    folder = Path(listener.getsockname()).parent
    for path in folder.iterdir():
        path.unlink()
    folder.rmdir()


def _warm_up() -> None:
    import f2wse
    from f2wse.csl.parser import parse
    from f2wse.ir.text import parse_region

    for package in ("cli", "driver", "frontend", "splice", "host", "backend", "csl", "emulator"):
        for module in pkgutil.walk_packages([f"{f2wse.__path__[0]}/{package}"], f"f2wse.{package}."):
            importlib.import_module(module.name)
    parse("", "empty.csl")  # these two load the grammars
    parse_region((Path(__file__).parent / "ir" / "every_node.sir").read_text(), "every_node.sir")
    gc.freeze()  # or each fork's collector would touch, and so copy, every page


def _watch(link: socket.socket) -> None:
    """The command gets a further process, since it may replace itself with another program."""
    message, received, _, _ = socket.recv_fds(link, 1 << 20, _MOST_FILES)
    if not (command := os.fork()):
        link.close()
        words, environment, folder, parent, numbers = marshal.loads(message)
        _adopt(received, numbers)
        os.environb.clear()
        os.environb.update(environment)
        os.chdir(folder)
        os.getppid = lambda: parent  # the launcher finds a moved folder by its parent's executable
        os._exit(_run(words))
    for file in received:
        os.close(file)
    if link in select.select([link, os.pidfd_open(command)], [], [])[0]:
        os.kill(command, signal.SIGKILL)  # whoever kills the stand-in means the command
    else:
        link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
    os._exit(0)


def _adopt(received: list[int], numbers: list[int]) -> None:
    """The files first move out of the way, since each must get the number that it has in the stand-in."""
    files = [fcntl(file, F_DUPFD, max(numbers) + 1) for file in received]
    for file in received:
        os.close(file)
    for file, number in zip(files, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)


def _run(words: list[str]) -> int:
    """As `python -m` would."""
    sys.argv = words[words.index("-m") + 1 :]
    if sys.argv[0] != "f2wse.cli.main":  # which writes its Python's path into programs
        sys.executable = words[0]
    tempfile.tempdir = None
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    warnings.filterwarnings("ignore", ".* found in sys.modules")
    status = 0
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as request:
        status = request.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    if not isinstance(status, int):
        print(status, file=sys.stderr)
        status = 1
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    return status


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
