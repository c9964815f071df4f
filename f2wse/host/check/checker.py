"""The launcher's part in a check: which visits are checked, and which requests are theirs."""

from contextlib import suppress

from f2wse.host.check.findings import CheckRequest, Findings, RegionFindings
from f2wse.host.check.lockstep import FOLLOWING, NOT_NOW, UNHOOKED, CheckedVisit, Puts
from f2wse.host.devices import Devices
from f2wse.host.protocol import STOP, Action, Link, Request
from f2wse.host.variants import has_edited_code
from f2wse.host.visit import Visit, Warn
from f2wse.ir.nodes import Region
from f2wse.passes.steps import limit_steps, time_loop

_HOOKS = (Action.MEET, Action.RESUME, Action.STEP, Action.LOCATE)


class Checker:
    def __init__(self, request: CheckRequest, devices: Devices, warn: Warn) -> None:
        self.request = request
        self.devices = devices
        self.warn = warn
        self.regions: dict[str, RegionFindings] = {}
        self.enclosed: set[str] = set()  # regions that were reached inside another's original loop
        self.visit: CheckedVisit | None = None
        self.stopped = False

    def open(self, region: Region) -> Visit:
        if self.visit and not self.visit.on_host:
            self.enclosed.add(region.name)
        elif not self._has_enough(region.name):
            findings = RegionFindings(region.name, region.source.file, region.source.line)
            findings = self.regions.setdefault(region.name, findings)
            steps = self._most_steps(region)
            limited = limit_steps(region) if steps else region
            self.visit = CheckedVisit(limited, self.devices, self.warn, self.request, findings, steps)
            return self.visit
        unchecked = Visit(region, self.devices, self.warn)
        unchecked.on_host = True
        return unchecked

    def answer(self, request: Request, link: Link) -> bool:
        """Gives False for a request that is the launcher's to answer."""
        visit = self.visit
        if visit and request.action is Action.PUT and visit.following and visit.puts is not Puts.IGNORED:
            assert request.layout is not None and request.value is not None
            visit.put(request.text, request.layout, request.value)
            return True
        if request.action is Action.ADDRESS:
            assert visit and request.layout
            visit.located[request.text] = request.layout
            return True
        if visit and request.action is not Action.PUT:
            visit.settle()
        if request.action in _HOOKS:
            link.reply(self._hook(request.action, link, *request.text.split(":")))
        return request.action in _HOOKS

    def closed(self, visit: Visit) -> int:
        """The reply to the closing of a visit."""
        if visit is self.visit:
            self.visit = None
        return STOP if self._is_over() else FOLLOWING if self.visit and self.visit.following else 0

    def finish(self) -> None:
        regions = list(self.regions.values())
        findings = Findings(self.devices.name, self.request.tolerance, regions, self.stopped)
        # After Ctrl-C the command may have removed the file, and nobody would remove a new one.
        with suppress(FileNotFoundError), open(self.request.result, "r+b") as result:
            result.write(findings.encode())

    def _hook(self, action: Action, link: Link, region: str, numbers: str, located: str) -> int:
        visit = self.visit
        if self._is_over():
            return STOP
        if visit is None or visit.region.name != region:
            return NOT_NOW
        if not visit.following:
            return UNHOOKED
        if action is Action.LOCATE:
            return NOT_NOW if visit.depth else 0
        if action is Action.STEP:
            return visit.step()
        answer = (
            visit.meet([int(number) for number in numbers.split()])
            if action is Action.MEET
            else visit.resume()
        )
        for name in located.split():
            if visit.wants(name):
                visit.put(name, visit.located[name], link.peek(visit.located[name]))
        return answer

    def _most_steps(self, region: Region) -> int | None:
        if not self.request.steps or not time_loop(region):
            return None
        if has_edited_code(self.devices.folder, region.name):
            text = f"{region.name} was edited by hand, so its time loop is checked to its end"
            self.warn(region.source, text, "hand-edit")
            return None
        return self.request.steps

    def _has_enough(self, name: str) -> bool:
        """A region without a time loop takes a step at each visit."""
        findings, most = self.regions.get(name), self.request.steps
        return bool(findings and most and max(findings.steps, findings.visits) >= most)

    def _is_over(self) -> bool:
        if self.request.steps and not (self.visit and self.visit.following):
            names = self.devices.manifest.regions
            self.stopped = all(self._has_enough(name) or name in self.enclosed for name in names)
        return self.stopped
