"""A device behind a region's run.py, which serves requests on its standard streams until told to stop."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from f2wse.folder.errors import DeviceFault, DeviceLost
from f2wse.folder.run_log import RegionLog
from f2wse.runtime.run import GRACE_SECONDS, GREETING, receive, send

_COUNTERS = ("launches", "bytes_to_device", "bytes_from_device")


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """The SDK's tools are wrappers around a container, so the whole family must go."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Server:
    def __init__(
        self,
        command: list[str],
        folder: Path,
        environment: Mapping[str, str],
        log: RegionLog,
        pes: tuple[int, int],
        statistics: Path | None,
    ) -> None:
        self.tool = Path(command[0]).name
        self.log = log
        self.loader = log  # the emulator's figures are those of the whole program
        self.pes: tuple[int, int] | None = pes
        self.homes: Mapping[str, str] | None = None
        self.statistics = statistics
        self.counted = dict.fromkeys(_COUNTERS, 0)
        self.greeted = False
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env={**environment, "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        self.reaper = threading.Thread(target=self._reap, daemon=True)
        self.reaper.start()

    def put(self, name: str, value: Any) -> None:
        self._ask({"do": "put", "name": name}, value)

    def get(self, name: str) -> Any:
        return self._ask({"do": "get", "name": name})[1]

    def first_words(self, table: str, count: int) -> Any:
        return self._ask({"do": "first words", "name": table, "count": count})[1]

    def run(self) -> int:
        reply = self._ask({"do": "run"})[0]
        self.homes = reply.get("homes")
        return int(reply["status"])

    def close(self) -> None:
        self._ask({"do": "stop"})
        self.abandon()
        if self.statistics:
            figures = json.loads(self.statistics.read_bytes())
            self.loader.pe_bytes = max(self.loader.pe_bytes or 0, figures["pe_bytes"])
            for name in ("cycles", "element_ops", "scalar_ops", "scalar_cycles"):
                setattr(self.loader, name, (getattr(self.loader, name) or 0) + figures[name])

    def abandon(self) -> None:
        """The end of its input tells the script to release the wafer. It gets a moment to do so."""
        with suppress(OSError):
            self.requests.close()
        self.reaper.join(GRACE_SECONDS + 1)
        if self.reaper.is_alive():
            kill_group(self.process)
            self.reaper.join()
        self.replies.close()

    def _reap(self) -> None:
        # A child that outlived its parent would hold the pipes open, and a read would never end.
        self.process.wait()
        kill_group(self.process)

    def _ask(self, request: dict[str, Any], value: Any = None) -> tuple[dict[str, Any], Any]:
        try:
            if not self.greeted:
                self._await_greeting()
            with suppress(BrokenPipeError):  # the script may have said why it has gone
                send(self.requests, request, value)
            reply, value = self._receive()
        except EOFError:
            self.abandon()
            status = self.process.returncode
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise DeviceLost(f"the device is gone: {self.tool} {how}") from None
        for name in _COUNTERS:
            setattr(self.log, name, getattr(self.log, name) + reply[name] - self.counted[name])
            self.counted[name] = reply[name]
        if "fault" in reply:
            raise DeviceFault(reply["fault"])
        return reply, value

    def _await_greeting(self) -> None:
        """What a wrapper prints before the script starts is passed on to stderr."""
        while not (line := self.replies.readline()).endswith(GREETING):
            if not line:
                raise EOFError
            sys.stderr.write(line.decode(errors="replace"))
        self.greeted = True
        self._receive()  # says that the program is loaded

    def _receive(self) -> tuple[dict[str, Any], Any]:
        reply, value = receive(self.replies)
        if "error" in reply:
            raise DeviceLost(f"the device failed: {reply['error']}")
        return reply, value
