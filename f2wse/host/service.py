"""What the launcher does: it answers a program's requests, and runs its regions on a device."""

import fcntl
import json
import os
import select
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, Level, describe_bug
from f2wse.folder import manifest
from f2wse.folder.errors import REPORTED, RESIGNED, RunError, Unusable
from f2wse.folder.findings import VARIABLE, CheckRequest
from f2wse.folder.options import Settings
from f2wse.folder.run_log import write_run_log
from f2wse.host.devices import NOWHERE, Devices
from f2wse.host.guards import Warn
from f2wse.host.protocol import NOT_NOW, ON_HOST, STOP, UNHOOKED, Action, Link, Request
from f2wse.host.visit import Visit
from f2wse.ir.nodes import Region, Source
from f2wse.ir.text import IRSyntaxError, parse_region
from f2wse.ir.verify import InvalidRegion, verify
from f2wse.precision.flow import doubles_of
from f2wse.recursion import RECURSION_LIMIT

if TYPE_CHECKING:
    from f2wse.host.check.checker import Checker

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Launcher:
    def __init__(self, folder: Path, stamp: str, link: Link) -> None:
        translation = manifest.read_manifest(folder)
        if translation.stamp != stamp:
            reason = f"{folder} was translated again after this program was built; run make there"
            raise Unusable(Code.STALE_PROGRAM, reason)
        self.folder = folder
        self.link = link
        settings = _settings(translation.settings)
        self.devices = Devices(folder, translation, settings, self.note, self.warn, self.as_it_runs)
        self.regions: dict[str, Region] = {}
        self.visits: list[Visit] = []  # a call-out may reach another region, or the same one
        self.checker = _checker(self.devices, self.warn)
        self.said: set[tuple[Source, str]] = set()

    def serve(self, request: Request) -> None:
        """From this request until the program ends. Raises EOFError if it dies."""
        while request.action is not Action.QUIT:
            self.answer(request)
            request = self.link.receive()
        for name in request.text.split():  # the regions that threads have reached
            self.devices.logs[name].fallbacks += 1
            if self.checker:
                self.checker.reached(self.region(name))
        self.devices.close()

    def answer(self, request: Request) -> None:
        link, text, layout = self.link, request.text, request.layout
        hooked = next((visit for visit in self.visits if visit.hooks != UNHOOKED), None)
        if self.checker and request.action not in (Action.PUT, Action.ADDRESS):
            self.checker.settle()
        match request.action:
            case Action.OPEN:
                self.visits.append(self.open(text, hooked))
                link.reply(not self.visits[-1].on_host)
            case Action.PUT:
                assert layout and request.value is not None
                self.visits[-1].put(text, layout, request.value)
            case Action.ADDRESS:
                assert layout and hooked
                hooked.trail.locate(text, layout)
            case Action.GET:
                assert layout
                self.visits[-1].get(text, layout, link)
                link.reply(0)
            case Action.RUN:
                link.reply(self.visits[-1].run())
            case Action.DECLINE:
                self.visits[-1].decline_for(text)
                link.reply(0)
            case Action.CLOSE:
                self.visits.pop().close()
                link.reply(STOP if self.checker and self.checker.is_over() else self.state())
            case _ if self.checker and self.checker.is_over():
                link.reply(STOP)
            case _ if hooked is None:
                link.reply(UNHOOKED)
            case _:
                name, _, rest = text.partition(" ")
                is_own = hooked is self.visits[-1] and name == hooked.region.name
                link.reply(hooked.hook(request.action, rest, link) if is_own else NOT_NOW)

    def state(self) -> int:
        """Of the open visits: what their hooks are wanted for, or else whether the latest wants puts."""
        for visit in self.visits:
            if visit.hooks != UNHOOKED:
                return visit.hooks
        return 0 if self.visits and self.visits[-1].at else ON_HOST

    def region(self, name: str) -> Region:
        if name not in self.regions:
            self.regions[name] = _read_region(self.folder / name / "region.sir")
        return self.regions[name]

    def as_it_runs(self, name: str) -> Region:
        return self.checker.as_it_runs(self.region(name)) if self.checker else self.region(name)

    def open(self, name: str, hooked: Visit | None) -> Visit:
        region = self.region(name)
        if self.checker:
            return self.checker.open(region)
        visit = Visit(region, self.devices, self.warn)
        is_kept = self.devices.settings.precision == "host" and doubles_of(region)  # a kernel from MLIR
        if self.devices.name == "host" or is_kept or hooked:  # its statements may be call-outs that have run
            visit.decline(None)
        visit.decline_if_busy(self.visits)
        return visit

    def warn(self, source: Source, text: str, code: Code) -> None:
        self.say_once(source, "warning", text, code)

    def note(self, source: Source, text: str, code: Code) -> None:
        self.say_once(source, "note", text, code)

    def say_once(self, source: Source, level: Level, text: str, code: Code) -> None:
        if (source, code) not in self.said:
            self.said.add((source, code))
            _say(source, level, text, code)

    def finish(self) -> None:
        self.devices.release()
        if self.checker:
            self.checker.finish()
        try:
            write_run_log(self.folder, self.devices.name, self.devices.logs.values())
        except OSError as error:
            self.warn(
                NOWHERE, f"cannot write run.json in {self.folder}: {error.strerror}", Code.OUTPUT_FOLDER
            )


def _say(source: Source, level: Level, text: str, code: Code) -> None:
    print(Diagnostic(source.file, source.line, level, text, code), file=sys.stderr, flush=True)


def _checker(devices: Devices, warn: Warn) -> "Checker | None":
    if not os.environ.get(VARIABLE):
        return None
    from f2wse.host.check.checker import Checker

    return Checker(CheckRequest(**json.loads(os.environ[VARIABLE])), devices, warn)


def _settings(translated: Settings) -> Settings:
    try:
        return translated.overridden(os.environ)
    except ValueError as error:
        raise RunError(Code.LAUNCHER_ERROR, str(error)) from None


def _read_region(path: Path) -> Region:
    try:
        region = parse_region(path.read_text(encoding="utf-8", errors="replace"), str(path))
        verify(region)
    except (IRSyntaxError, InvalidRegion) as error:
        raise Unusable(Code.LAUNCHER_ERROR, f"cannot use {path}: {error}; translate again") from None
    return region


def _find_folder(translated_to: Path, stamp: str) -> Path:
    """The program may have been moved or copied, in its output folder or with a folder around both."""
    if chosen := os.environ.get("F2WSE_DIR"):
        return Path(chosen).absolute()
    with suppress(OSError):
        program = Path(os.readlink(f"/proc/{os.getppid()}/exe"))
        if (program.parent / manifest.NAME).is_file():
            return program.parent
        ends = [Path(*translated_to.parts[n:]) for n in range(len(translated_to.parts) - 1, 0, -1)]
        for candidate in (around / end for around in program.parents for end in ends):
            with suppress(Unusable):
                if manifest.read_manifest(candidate).stamp == stamp:
                    return candidate
    return translated_to


def _take_pipes(requests: int, replies: int) -> Link:
    """Also lets go of the program's stdin and stdout, which are its alone."""
    inward, outward = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in (requests, replies))
    os.close(requests)
    os.close(replies)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(OSError):
        os.dup2(2, 1)
    return Link(open(inward, "rb"), open(outward, "wb"))


def _watch_program(requests: int) -> None:
    """Ends even a long launch when the program dies."""
    poller = select.poll()
    poller.register(requests, 0)  # a hang-up is always reported
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _ignore_signals() -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)


def _end(number: int, _: FrameType | None) -> None:
    _ignore_signals()
    raise SystemExit(128 + number)


def serve(folder: str, stamp: str, requests: str, replies: str, kind: type[Launcher] = Launcher) -> int:
    """Gives the launcher's exit status."""
    sys.setrecursionlimit(RECURSION_LIMIT)
    link = _take_pipes(int(requests), int(replies))
    for number in _ENDING_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    threading.Thread(target=_watch_program, args=(link.requests.fileno(),), daemon=True).start()
    launcher = None
    try:
        first = link.receive()
        launcher = kind(_find_folder(Path(folder), stamp), stamp, link)
        launcher.serve(first)
    except (EOFError, BrokenPipeError):
        return 1
    except Exception as error:
        return _report(error, launcher.visits if launcher else [])
    finally:
        _ignore_signals()
        if launcher:
            launcher.finish()
    return 0


def _report(error: Exception, visits: list[Visit]) -> int:
    """Gives the exit status. The program goes on without a launcher if it can."""
    source = visits[-1].region.source if visits else NOWHERE
    match error:
        case Unusable():
            reason, code = error.reason, error.code
        case RunError():
            _say(error.source or source, "error", error.reason, error.code)
            return REPORTED
        case MemoryError():
            reason, code = "this machine has too little memory for a copy of the arrays", Code.OUT_OF_MEMORY
        case OSError():
            reason, code = f"{error.filename or 'the launcher'}: {error.strerror}", Code.LAUNCHER_ERROR
        case _:
            reason, code = describe_bug(error), Code.INTERNAL_ERROR
    if any(visit.is_bound for visit in visits):
        _say(source, "error", reason, code)
        return REPORTED
    _say(source, "warning", f"all further loops run on the host: {reason}", code)
    return RESIGNED
