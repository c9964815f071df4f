"""Ports one kernel: reads it, rewrites it over a grid, and hands that to the translator."""

import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, product
from pathlib import Path

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, InputError
from f2wse.driver import makefile
from f2wse.driver.inputs import read_inputs
from f2wse.driver.pipeline import produce, sizes_of
from f2wse.folder.options import Options
from f2wse.fortran.dialect import Dialect
from f2wse.fortran.free_form import comment, indented, source_text
from f2wse.fortran.grammar import Memory
from f2wse.fortran.program import read_program
from f2wse.fortran.source import Line
from f2wse.fortran.tree import INTEGER, UNKNOWN, Generic, Scope, Symbol
from f2wse.frontend.context import Context
from f2wse.ir.nodes import CallOut, Source
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import statements
from f2wse.loopir.nodes import Declined
from f2wse.psyclone.kernel.arguments import Role, arguments_of, bind, skips_owned_cells
from f2wse.psyclone.kernel.guesses import Spaces, alternatives, guesses, with_more_dofs
from f2wse.psyclone.kernel.metadata import Metadata
from f2wse.psyclone.psy_layer.replacement import Signature, accessor_name, inquiry_for, is_hidden, replacement
from f2wse.psyclone.psy_layer.sizes import nominal_sizes
from f2wse.psyclone.rewrite.dofmaps import TooFewDofs
from f2wse.psyclone.rewrite.grid import Case, Grid
from f2wse.psyclone.rewrite.grid_code import GridModule, GridRoutine, grid_routine, module_of
from f2wse.psyclone.rewrite.inline import Inlined, inline
from f2wse.psyclone.rewrite.nests import rewrite
from f2wse.psyclone.sources.excerpts import Gathering, write_excerpts
from f2wse.psyclone.sources.module_manager import METADATA_ONLY, ModuleManager, stand_ins
from f2wse.psyclone.sources.modules import Module
from f2wse.psyclone.sources.unresolved import unresolved_names

REWRITTEN = "rewritten"  # the folder of what the translator was given

# The only flags that mean anything for rewritten loops. The others have had their effect on the kernel.
_TRAP = re.compile(r"-f(no-)?(fpe-trap|trapv|wrapv|sanitize)")

Regions = dict[str, dict[str, int]]  # the sizes that each was compiled for


@dataclass(frozen=True, slots=True)
class Footprint:
    """Of the CSL in the folder."""

    layers: int | None  # that it is for, if its loops depend on them
    pe_bytes: int  # of arrays, code and stack
    cycles: int  # of one call, from the backend's cost model


@dataclass(frozen=True, slots=True)
class Body:
    """A kernel has one for each precision, each choice of spaces and each stencil depth."""

    name: str  # of its replacement
    signature: Signature
    routine: GridRoutine | None
    refusal: Refusal | None = None  # why there is no routine, or no nests for closed edges
    case: Case = field(default_factory=Case)
    footprint: Footprint | None = None


@dataclass(frozen=True, slots=True)
class Port:
    metadata: Metadata
    module: Module
    stem: str
    bodies: tuple[Body, ...]
    files: dict[str, bytes]  # by path in the output folder
    regions: Regions
    accessors: dict[str, dict[str, str]]  # by module, then by name
    paths: dict[str, Path]  # of the modules
    included: dict[tuple[str, int, str], Source]

    @property
    def routines(self) -> list[GridRoutine]:
        return [body.routine for body in self.bodies if body.routine]

    @property
    def replacement(self) -> str:
        return f"{self.stem}_wse"

    def source_of(self, line: Line) -> Source:
        """Where a statement of an excerpt stands in the user's files."""
        module = Path(line.file).stem
        found = (
            s
            for (m, row, text), s in self.included.items()
            if (m, row) == (module, line.first) and text.endswith(line.text)
        )
        return next(found, Source(str(self.paths[module]), line.first))


@dataclass(frozen=True, slots=True)
class Choices:
    options: Options
    stencil_depths: tuple[int, ...] = ()
    spaces: tuple[Spaces, ...] = ()


class Porter:
    def __init__(
        self,
        manager: ModuleManager,
        module: Module,
        metadata: Metadata,
        choices: Choices,
        scratch: Path,
        settable: list[str] | None = None,
    ) -> None:
        """`settable` gains the names that `--set` could give, even if the kernel is then declined."""
        self.manager, self.module, self.metadata, self.choices = manager, module, metadata, choices
        self.scratch = scratch
        self.gathering = Gathering(manager, module, metadata.api, for_compiler=False)
        self.originals: dict[Path, Path] = {}  # of the excerpts
        self.files: dict[str, bytes] = {}
        self.regions: Regions = {}
        self.settable = [] if settable is None else settable
        self._inlined: dict[Scope, Inlined] = {}

    def procedures(self) -> list[Scope]:
        """One for each precision. This and the other public methods raise Refusal or InputError."""
        return self._program[1]

    def signature(self, procedure: Scope) -> Signature:
        dummies = (symbol for symbol in procedure.symbols() if symbol.has("dummy"))
        with self._in_users_terms([dummy.name for dummy in dummies if dummy.type == UNKNOWN]):
            return Signature(tuple(bind(self.metadata, procedure)), skips_owned_cells(self.metadata))

    def inlined(self, procedure: Scope) -> Inlined:
        if procedure not in self._inlined:
            arguments = self.signature(procedure).arguments
            with self._in_users_terms():
                self._inlined[procedure] = inline(self._program[0], procedure, arguments)
        return self._inlined[procedure]

    def routine(self, procedure: Scope, name: str, case: Case) -> GridRoutine:
        """The kernel as loops over whole arrays."""
        inlined = self.inlined(procedure)
        with self._in_users_terms():
            while True:
                try:
                    return grid_routine(name, rewrite(inlined, case))
                except TooFewDofs as found:
                    if not (actual := with_more_dofs(self.metadata, found.least)):
                        raise
                    case = replace(case, spaces={**case.spaces, found.space: actual})

    @cached_property
    def _program(self) -> tuple[Context, list[Scope]]:
        arguments_of(self.metadata)
        with self._in_users_terms():
            return self._read()

    def port(self, stem: str) -> Port:
        procedures = self.procedures()
        suffixes = [f"_{number}" for number in range(1, len(procedures) + 1)] if procedures[1:] else [""]
        bodies = [
            body
            for procedure, suffix in zip(procedures, suffixes, strict=True)
            for body in self._bodies(procedure, stem, suffix)
        ]
        if not any(body.routine for body in bodies):
            raise next(body.refusal for body in bodies if body.refusal)
        self.files[f"{makefile.SOURCES}/{stem}_wse_mod.f90"] = self._replacement(stem, bodies).encode()
        accessors = self._accessors(bodies)
        paths = {module.name: module.path for module in self.gathering.needed}
        return Port(
            self.metadata,
            self.module,
            stem,
            tuple(bodies),
            self.files,
            self.regions,
            accessors,
            paths,
            self.gathering.included,
        )

    @contextmanager
    def _in_users_terms(self, unresolved: Sequence[str] = ()) -> Iterator[None]:
        """Gives positions in the user's own files, and blames a missing module where one is at fault.

        `unresolved` are the names without a declaration that a Refusal may be about.
        """
        try:
            yield
        except InputError as error:
            file = self._original(error.diagnostic.file)
            raise InputError(replace(error.diagnostic, file=file)) from None
        except Declined as problem:
            names = list(unresolved_names(problem.origin.statement)) if problem.origin else []
            refusal = Refusal(problem.code, problem.reason, problem.source or self.metadata.source)
            raise self._explained(refusal, names) from None
        except Refusal as refusal:
            raise self._explained(refusal, unresolved) from None

    def _explained(self, refusal: Refusal, unresolved: Sequence[str]) -> Refusal:
        missing = self.gathering.missing
        if missing and unresolved and refusal.code in (Code.CALL, Code.TYPE, Code.UNSUPPORTED):
            named = filter(None, map(self.gathering.missing_names.get, unresolved))
            module = next(named, next(iter(missing)))
            reason = f"it needs the module {module}, whose source is not given"
            return Refusal(Code.MISSING_MODULE, reason, missing[module])
        return Refusal(
            refusal.code, refusal.reason, replace(refusal.source, file=self._original(refusal.source.file))
        )

    def _original(self, file: str) -> str:
        return str(self.originals.get(Path(file), file))

    def _read(self) -> tuple[Context, list[Scope]]:
        metadata = self.metadata
        excerpts = self.gathering.gather([metadata.procedure])
        for module, parts in self.gathering.kept.items():
            if module.name in METADATA_ONLY and (used := [name for part in parts for name in part.declares]):
                reason = f"it computes with {min(used)} of {module.name}, whose value is not known"
                raise Refusal(Code.METADATA, reason, metadata.source)
        for module in self.gathering.kept:
            if module is not self.module and (rival := self.gathering.rival_of(module)):
                reason = f"{module.path} and {rival} define {module.name} differently; leave one of them out"
                raise Refusal(Code.DUPLICATE, reason, metadata.source)
        self.originals = write_excerpts(excerpts, self.scratch / "read")
        program = read_program(
            list(self.originals), self.manager.include_dirs, (), self.manager.excerpt_dialect
        )
        kinds = self.manager.excerpt_dialect.meaning.rules.kinds
        if program.doubt or kinds.replaced or kinds.integer != INTEGER.kind:
            reason = program.doubt or "the compiler's flags change the kinds that a replacement is written in"
            raise Refusal(Code.COMPILER_FLAG, reason, metadata.source)
        owner = next(unit for unit in program.units if unit.kind == "module" and unit.name == metadata.module)
        found = owner.names.get(metadata.procedure)
        specifics = (
            [scope.lookup(name) for scope, name in found.specifics] if isinstance(found, Generic) else [found]
        )
        procedures = [s for s in specifics if isinstance(s, Scope) and "interface" not in s.attributes]
        if not procedures or len(procedures) != len(specifics):
            raise Refusal(Code.METADATA, f"the source of {metadata.procedure} is not given", metadata.source)
        if not owner.exports(metadata.procedure):
            raise Refusal(
                Code.METADATA,
                f"{metadata.procedure} is private, so no PSy layer can call it",
                metadata.source,
            )
        return Context(program, self.choices.options.settings.takes_doubles, {}), procedures

    def _bodies(self, procedure: Scope, stem: str, suffix: str) -> Iterator[Body]:
        signature = self.signature(procedure)
        depths = self.choices.stencil_depths if "cell_next" in signature.leading else ()
        versions = guesses(self.metadata, procedure, signature.arguments, self.choices.spaces)
        if not self.choices.spaces and not depths:
            versions[-1:] = self._with_alternatives(procedure, versions[-1])
        for (number, spaces), depth in product(enumerate(versions, 1), depths or (None,)):
            name = (
                f"{stem}_grid{suffix}" + f"_s{number}" * (number > 1) + (f"_d{depth}" if depths[1:] else "")
            )
            body = Body(f"{stem}_wse{suffix}", signature, None, case=Case(spaces, depth))
            yield self._body(procedure, name, body)

    def _with_alternatives(self, procedure: Scope, guess: Spaces) -> list[Spaces]:
        """A further version must hold statements that the earlier ones leave to the host."""

        def grid_for(spaces: Spaces) -> Grid | None:
            try:
                return self.routine(procedure, "trial", Case(spaces, closed_edges=False)).grid
            except Refusal:
                return None

        others = list(alternatives(guess))
        if not others or not (first := grid_for(guess)):
            return [guess]
        found, lines = [guess], set(first.left_out)
        for spaces in others:
            if not (lines or first.lacks_dofs) or not (grid := grid_for(spaces)) or grid.lacks_dofs:
                continue
            if first.lacks_dofs:
                found, lines, first = [spaces], set(grid.left_out), grid
            elif lines.difference(grid.left_out):
                found.append(spaces)
                lines.intersection_update(grid.left_out)
        return found

    def _body(self, procedure: Scope, name: str, body: Body) -> Body:
        # The cases at closed edges multiply the code. Without them the kernel still serves other meshes.
        for closed_edges in (True, False) if "cell_next" in body.signature.leading else (False,):
            try:
                routine = self.routine(procedure, name, replace(body.case, closed_edges=closed_edges))
                with self._in_users_terms():
                    footprint = self._translate(routine)
                return replace(body, routine=routine, case=routine.grid.case, footprint=footprint)
            except Refusal as refusal:
                body = replace(body, refusal=refusal)
        return body

    def _translate(self, routine: GridRoutine) -> Footprint | None:
        for variable in (v for v, ours in routine.grid.variables.items() if ours in routine.dummies):
            if is_hidden(root := variable.path[0]) and (root.shape or root.type.derived or inquiry_for(root)):
                reason = f"the PSy layer cannot reach {root.name}, which is private and not a plain scalar"
                raise Refusal(Code.UNSUPPORTED, reason, self.metadata.source)
        name = f"{routine.name}_mod"
        rewritten = module_of(routine, f"{self.metadata.name} as loops over a grid. Written by f2wse.")
        self.settable += (name for s, name in routine.dummies.items() if s.type == INTEGER and not s.rank)
        path = Path(REWRITTEN, f"{name}.f90")
        (self.scratch / REWRITTEN).mkdir(exist_ok=True)
        (self.scratch / path).write_text(rewritten.text)
        own = self.choices.options
        traps = Dialect(fflags=tuple(filter(_TRAP.match, self.manager.fflags)))
        nominal = nominal_sizes(routine, own.sizes)
        options = Options(own.settings, dialect=traps, nominal=nominal, stencils_only=True)
        try:
            with chdir(self.scratch):
                made = produce(read_inputs([path], options), options, Memory({}))
        except InputError as error:  # the directive makes a loop that stays on the host an error
            cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
            raise self._refusal(cause.diagnostic, rewritten) from None
        (compiled,) = made.regions
        if any(isinstance(statement, CallOut) for statement in statements(compiled.region.body)):
            raise Refusal(Code.UNSUPPORTED, "the host would have to run a part of it", self.metadata.source)
        spliced = rewritten.host_copy(made.front.files[0].text.decode())
        self.files |= {
            str(path): rewritten.text.encode(),
            f"{makefile.SOURCES}/{path.name}": spliced.encode(),
        }
        self.files |= {f"{compiled.region.name}/{file}": data for file, data in compiled.files.items()}
        self.regions[compiled.region.name] = sizes = sizes_of(compiled.region)
        layers = (routine.dummies.get(s) for a, s in routine.grid.scalars.items() if a.role is Role.NLAYERS)
        program = compiled.program
        if not program.files:
            return None
        return Footprint(
            sizes.get(next(layers, None) or ""),
            program.pe_bytes + program.code_bytes,
            round(program.cost.total),
        )

    def _refusal(self, diagnostic: Diagnostic, rewritten: GridModule) -> Refusal:
        """The translator's reason, at the kernel's own line in place of the rewritten one."""
        source = rewritten.source_of((diagnostic.deciding or diagnostic.source).line)
        return Refusal(diagnostic.code, diagnostic.reason or diagnostic.text, source or self.metadata.source)

    def _replacement(self, stem: str, bodies: list[Body]) -> str:
        metadata, name = self.metadata, f"{stem}_wse"
        lines = ["use f2wse_mesh", f"use {metadata.module}, only: {metadata.procedure}"]
        lines += (
            f"use {body.routine.name}_mod, only: {body.routine.name}" for body in bodies if body.routine
        )
        lines += ["implicit none", "private", f"public :: {name}"]
        assumed = self.assumed()
        specifics = {name: list(group) for name, group in groupby(bodies, lambda body: body.name)}
        if len(specifics) > 1:
            lines += [
                "",
                f"interface {name}",
                *(f"  module procedure {specific}" for specific in specifics),
                "end interface",
            ]
        routines = (
            replacement(
                specific, metadata.procedure, own[0].signature, [b.routine for b in own if b.routine], assumed
            )
            for specific, own in specifics.items()
        )
        return source_text(
            [
                comment(f"Replaces the PSy layer's loop over {metadata.name}. Written by f2wse."),
                f"module {name}_mod",
                *indented(lines),
                "",
                "contains",
                *indented(line for routine in routines for line in ("", *routine)),
                f"end module {name}_mod",
            ]
        )

    def assumed(self) -> list[Symbol]:
        """The real constants of stand-ins. Versions of LFRic differ in them, and so do its builds."""
        context = self._program[0]
        own = stand_ins(self.metadata.api).values()
        modules = {module.name for module in self.gathering.needed if module.path in own}
        units = (unit for unit in context.program.units if unit.kind == "module" and unit.name in modules)
        needed = {
            name for module, names in self.gathering.needed.items() if module.path in own for name in names
        }
        return [s for unit in units for s in unit.symbols() if s.name in needed and s.type.base == "real"]

    def _accessors(self, bodies: list[Body]) -> dict[str, dict[str, str]]:
        """The replacement must pass private variables too, so their modules get functions that give them."""
        found: dict[str, dict[str, str]] = {}
        for routine in (body.routine for body in bodies if body.routine):
            used = (v.path[0] for v, ours in routine.grid.variables.items() if ours in routine.dummies)
            for symbol in filter(is_hidden, used):
                found.setdefault(symbol.scope.name, {})[accessor_name(symbol)] = _accessor(symbol)
        return found


def _accessor(symbol: Symbol) -> str:
    name = accessor_name(symbol)
    lines = [f"{symbol.type} function {name}()", f"  {name} = {symbol.name}", f"end function {name}"]
    return source_text(indented(lines))
