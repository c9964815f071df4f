"""The launcher of a program whose PSy layers `f2wse port` has written."""

import gc
import sys
import tempfile
from pathlib import Path

import numpy as np

from f2wse.host.protocol import ON_HOST, Action, Link, Request
from f2wse.host.service import Launcher, serve
from f2wse.psyclone.invokes.description import read_invokes
from f2wse.psyclone.invokes.library import Library
from f2wse.psyclone.invokes.operands import STATE, WIDTH, read_table
from f2wse.psyclone.invokes.outlook import Outlook
from f2wse.psyclone.invokes.session import Session


class InvokeLauncher(Launcher):
    """fortran/f2wse_invoke.f90 makes its requests."""

    def __init__(self, folder: Path, stamp: str, link: Link) -> None:
        super().__init__(folder, stamp, link)
        self.invokes, depths = read_invokes(folder)
        scratch = Path(self.devices.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="f2wse-")))
        library = Library(folder, self.devices.settings, scratch, is_exact=self.devices.format is None)
        self.devices.partners = outlook = Outlook(list(self.invokes.values()), library, depths)
        self.session = Session(outlook, library, self.devices, link, self.warn)
        self.name = ""  # of the invoke that is open
        self.puts: dict[str, Request] = {}

    def answer(self, request: Request) -> None:
        match request.action:
            case Action.OPEN:
                self.name = request.text
                self.link.reply(1)
            case Action.PUT:
                self.puts[request.text] = request
            case Action.RUN:
                self.link.reply(self._run())
            case Action.GET:
                assert request.layout
                self.link.poke(request.layout, self.session.fetch(int(request.text)).view(np.int8))
                self.link.reply(0)
            case _:
                self.link.reply(ON_HOST)

    def _run(self) -> int:
        released, operands, results = (self.puts[name] for name in ("released", "operands", "results"))
        assert (
            operands.layout and results.layout and released.value is not None and operands.value is not None
        )
        if self.devices.name == "host":
            self.devices.logs[self.name].fallbacks += 1
            return ON_HOST
        self.session.release(released.value.tolist())
        rows = list(read_table(operands.value))
        reductions = self.session.run(self.invokes[self.name], rows)
        table = operands.value.copy()
        table[STATE::WIDTH] = [self.session.state_of(passed) if passed else 0 for passed in rows]
        self.link.poke(operands.layout, table)
        if reductions:
            self.link.poke(results.layout, np.array([*reductions, 0.0]))
        return ON_HOST if reductions is None else 0


if __name__ == "__main__":
    gc.set_threshold(50_000)
    folder, stamp, requests, replies = sys.argv[1:]
    status = serve(folder, stamp, requests, replies, InvokeLauncher)
    gc.freeze()
    sys.exit(status)
