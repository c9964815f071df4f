"""The launcher's part in a check: which visits are checked, and when it has seen enough."""

from contextlib import suppress

from f2wse.codes import Code
from f2wse.folder.findings import CheckRequest, Findings, RegionFindings
from f2wse.host.check.lockstep import CheckedVisit
from f2wse.host.devices import Devices
from f2wse.host.guards import Warn
from f2wse.host.variants import has_edited_code
from f2wse.host.visit import Visit
from f2wse.ir.nodes import Region
from f2wse.passes.steps import limit_steps, time_loop


class Checker:
    def __init__(self, request: CheckRequest, devices: Devices, warn: Warn) -> None:
        self.request = request
        self.devices = devices
        self.warn = warn
        self.regions: dict[str, RegionFindings] = {}
        self.enclosed: set[str] = set()  # regions that were reached inside another's original loop
        self.visit: CheckedVisit | None = None  # the latest
        self.stopped = False

    def reached(self, region: Region) -> RegionFindings:
        findings = RegionFindings(region.name, region.source.file, region.source.line)
        return self.regions.setdefault(region.name, findings)

    def as_it_runs(self, region: Region) -> Region:
        return limit_steps(region) if self._most_steps(region) else region

    def open(self, region: Region) -> Visit:
        outer = self.visit if self.visit and self.visit.is_open else None
        if outer is None and not self._has_enough(region.name):
            steps = self._most_steps(region)
            self.visit = CheckedVisit(
                self.as_it_runs(region), self.devices, self.warn, self.request, self.reached(region), steps
            )
            return self.visit
        unchecked = Visit(region, self.devices, self.warn)
        if outer:
            self.enclosed.add(region.name)
        # Only in a call-out would a run come here too. Elsewhere the outer region does this one's work.
        if outer and outer.following and outer.depth:
            self.reached(region)
            unchecked.decline_if_busy([outer])
        unchecked.on_host = True
        return unchecked

    def settle(self) -> None:
        if self.visit:
            self.visit.settle()

    def finish(self) -> None:
        regions = list(self.regions.values())
        findings = Findings(self.devices.name, self.request.single_tolerance, regions, self.stopped)
        # After Ctrl-C the command may have removed the file, and nobody would remove a new one.
        with suppress(FileNotFoundError), open(self.request.result, "r+b") as result:
            result.write(findings.encode())

    def _most_steps(self, region: Region) -> int | None:
        if not self.request.steps or not time_loop(region):
            return None
        if has_edited_code(self.devices.folder, region.name):
            text = f"{region.name} was edited by hand, so its time loop is checked to its end"
            self.warn(region.source, text, Code.HAND_EDIT)
            return None
        return self.request.steps

    def _has_enough(self, name: str) -> bool:
        """A region without a time loop takes a step at each visit."""
        findings, most = self.regions.get(name), self.request.steps
        return bool(findings and most and max(findings.steps, findings.visits) >= most)

    def is_over(self) -> bool:
        if self.request.steps and not (self.visit and self.visit.following):
            names = self.devices.manifest.regions
            self.stopped = all(self._has_enough(name) or name in self.enclosed for name in names)
        return self.stopped
