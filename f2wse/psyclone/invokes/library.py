"""The programs of a run's invokes, each made when it is first wanted."""

from collections.abc import Mapping
from pathlib import Path

from f2wse.folder.options import Settings
from f2wse.host.partners import Member
from f2wse.host.visit import refusal_for
from f2wse.ir.refusal import Refusal
from f2wse.passes.switches import without_dead
from f2wse.precision.lowering import lowered
from f2wse.psyclone.invokes.code import InvokeCode, Setting, invoke_code
from f2wse.psyclone.invokes.description import KERNELS, Invoke
from f2wse.psyclone.invokes.kernels import Kernel
from f2wse.psyclone.invokes.programs import Program, Translation, with_results


class Library:
    def __init__(self, folder: Path, settings: Settings, scratch: Path, is_exact: bool) -> None:
        """`is_exact` says that the device computes real(8) as the host does."""
        self.is_exact = is_exact
        self.folder, self.settings, self.scratch = folder, settings, scratch
        self._kernels: dict[str, Kernel] = {}
        self._versions: dict[tuple[str, Setting], tuple[InvokeCode, Translation] | Refusal] = {}
        self._translations: dict[object, Translation] = {}  # by their text and its sizes
        self._programs: dict[tuple[Translation, tuple[int, ...]], tuple[Program, Member]] = {}

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self.folder / KERNELS / name, self.settings, self.scratch / name)
        return self._kernels[name]

    def version(self, invoke: Invoke, setting: Setting) -> tuple[InvokeCode, Translation]:
        """Raises Refusal."""
        key = invoke.name, setting
        if key not in self._versions:
            try:
                self._versions[key] = self._translate(invoke, setting)
            except Exception as error:
                self._versions[key] = refusal_for(error, invoke.source)
        if isinstance(made := self._versions[key], Refusal):
            raise Refusal(made.code, made.reason, made.source)
        return made

    def _translate(self, invoke: Invoke, setting: Setting) -> tuple[InvokeCode, Translation]:
        code = invoke_code(invoke, setting, self.kernel)
        key = code.text, *code.sizes.values()
        if key not in self._translations:
            path = self.scratch / "invoke.f90"
            self._translations[key] = Translation(code, invoke, self.settings.takes_doubles, path)
        return code, self._translations[key]

    def program(self, translation: Translation, sizes: Mapping[str, int]) -> tuple[Program, Member]:
        """For the host and for the device. A size that is lacking stands in an arm that is ruled out."""
        own = {size.name: sizes.get(size.name, 0) for size in translation.region.sizes}
        key = translation, tuple(own.values())
        if key not in self._programs:
            region = with_results(without_dead(translation.region, own), own)
            own = {size.name: own[size.name] for size in region.sizes}
            on_device = region if self.is_exact else lowered(region, self.settings.precision)
            member = Member((region.name, (len(self._programs),)), on_device, own)
            self._programs[key] = Program(region, own), member
        return self._programs[key]
