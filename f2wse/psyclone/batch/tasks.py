"""One file's share of a batch, and its result as it is kept between runs."""

import io
import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from f2wse.codes import Code
from f2wse.diagnostics import InputError, describe_bug
from f2wse.folder.ledger import digest, replace_file
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.batch.outcomes import Outcome
from f2wse.psyclone.kernel.arguments import class_of, is_on_dofs
from f2wse.psyclone.kernel.function_spaces import may_be_continuous
from f2wse.psyclone.kernel.metadata import Metadata, kernel_types, read_metadata
from f2wse.psyclone.porter import Choices, Port, Porter, Regions
from f2wse.psyclone.psy_layer.sizes import NOMINAL_LAYERS
from f2wse.psyclone.sources.module_manager import ModuleManager
from f2wse.psyclone.sources.modules import Module, Part
from f2wse.recursion import deep_recursion

FORMAT = 1
_INDEX = "result.json"

Accessors = dict[str, dict[str, dict[str, str]]]  # by file, then by module, then by name


@dataclass(frozen=True, slots=True)
class Task:
    path: Path
    stems: Mapping[str, str]  # by kernel: how the names of its routines and files begin
    key: str  # changes with all that the result depends on
    check: bool

    @property
    def cache_name(self) -> str:
        return f"{digest(ascii(str(self.path)).encode())[:20]}.zip"


@dataclass(slots=True)
class Result:
    outcomes: list[Outcome] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    regions: Regions = field(default_factory=dict)
    accessors: Accessors = field(default_factory=dict)
    settable: list[str] = field(default_factory=list)  # the names that `--set` could have given


def failed(task: Task, problem: Exception) -> Result:
    """For a file whose kernels cannot even be told apart."""
    names = list(task.stems) or [task.path.stem]
    return Result([_declined(Outcome(name, str(task.path), 0, "declined"), problem) for name in names])


def carry_out(task: Task, manager: ModuleManager, choices: Choices) -> Result:
    result = Result()
    try:
        found = [(module, part) for module in manager.modules_in(task.path) for part in kernel_types(module)]
    except Exception as problem:
        return failed(task, problem)
    for module, part in found:
        with tempfile.TemporaryDirectory(dir=manager.scratch) as scratch, deep_recursion():
            outcome, port = _kernel(task, module, part, manager, choices, Path(scratch), result.settable)
        result.outcomes.append(outcome)
        if port:
            result.files |= port.files
            result.regions |= port.regions
            add_accessors(
                result.accessors, {str(port.paths[m]): {m: own} for m, own in port.accessors.items()}
            )
    return result


def add_accessors(accessors: Accessors, more: Accessors) -> None:
    for file, modules in more.items():
        for module, procedures in modules.items():
            accessors.setdefault(file, {}).setdefault(module, {}).update(procedures)


def _kernel(
    task: Task,
    module: Module,
    part: Part,
    manager: ModuleManager,
    choices: Choices,
    scratch: Path,
    settable: list[str],
) -> tuple[Outcome, Port | None]:
    name = min(part.declares, default="")
    outcome = Outcome(name, str(task.path), part.statements[0].line.first, "declined")
    try:
        metadata = read_metadata(module, part)
        outcome = replace(outcome, kind=class_of(metadata))
        stem = task.stems.get(name) or f"{name[:30]}_{task.cache_name[:8]}"  # a macro may have named it
        port = Porter(manager, module, metadata, choices, scratch, settable).port(stem)
    except Exception as problem:
        return _declined(outcome, problem), None
    ported = _ported(outcome, port)
    if not task.check:
        return ported, port

    from f2wse.psyclone.check.bench import Imprecise, Mismatch, check  # only a check needs NumPy

    try:
        evidence = check(port, manager, choices.options.settings, scratch)
    except Imprecise as difference:
        return _declined(outcome, Refusal(Code.ROUNDING, str(difference), metadata.source)), None
    except Mismatch as mismatch:
        return replace(outcome, status="mismatch", code=Code.MISMATCH, reason=str(mismatch)), None
    except Exception as problem:
        reason = str(problem) if isinstance(problem, InputError) else describe_bug(problem)
        return _not_verified(ported, reason), port
    ported = replace(
        ported,
        trials=evidence.trials,
        meshes=evidence.meshes,
        largest_error=evidence.largest_error,
        not_run=evidence.not_run,
    )
    shortfall = evidence.shortfall
    return _not_verified(ported, shortfall) if shortfall else replace(ported, status="verified"), port


def _not_verified(ported: Outcome, reason: str) -> Outcome:
    reason = "; ".join(filter(None, [f"not verified: {reason}", ported.reason]))
    return replace(ported, code=Code.NOT_VERIFIED, reason=reason, where=next(iter(ported.not_run), ""))


def _declined(outcome: Outcome, problem: Exception) -> Outcome:
    if isinstance(problem, InputError):
        found = problem.diagnostic
        problem = Refusal(found.code, found.text, Source(found.file, found.line))
    elif not isinstance(problem, Refusal):
        problem = Refusal(Code.INTERNAL_ERROR, describe_bug(problem), Source(outcome.file, outcome.line))
    where = problem.source.file + (f":{problem.source.line}" if problem.source.line else "")
    return replace(outcome, code=problem.code, reason=problem.reason, where=where)


def _ported(outcome: Outcome, port: Port) -> Outcome:
    limits, where = [], f"{outcome.file}:{outcome.line}"
    for body in port.bodies:
        if body.refusal:
            part = "meshes with closed edges stay" if body.routine else f"{body.name} stays"
            depth = f" at a stencil depth of {body.case.depth}" if body.case.depth else ""
            depth += f" for {_spelt(body.case.spaces, port.metadata)}" if body.case.spaces else ""
            limits.append(f"{part} on the host{depth}: {body.refusal.reason}")
            where = _declined(outcome, body.refusal).where
    if limits:
        outcome = replace(outcome, code=Code.IN_PART, reason="; ".join(dict.fromkeys(limits)), where=where)
    depths = sorted({routine.grid.depth for routine in port.routines} - {0})
    if footprints := [body.footprint for body in port.bodies if body.footprint]:
        largest = min(footprints, key=lambda each: (each.layers or NOMINAL_LAYERS, -each.pe_bytes))
        outcome = replace(outcome, **asdict(largest))
    versions = (_spelt(routine.grid.case.spaces, port.metadata) for routine in port.routines)
    return replace(
        outcome,
        spaces=tuple(dict.fromkeys(filter(None, versions))),
        stencil_depths=tuple(depths),
        status="ported",
        routine=port.replacement,
        regions=tuple(port.regions),
        stencil_depth=max(depths, default=0),
        halo=max(routine.halo for routine in port.routines),
        closed_edges=all(routine.grid.closed_edges for routine in port.routines),
    )


def _spelt(spaces: Mapping[str, str], metadata: Metadata) -> str:
    """As `--spaces` takes them. An ANY_DISCONTINUOUS_SPACE that is like W3 or Wtheta goes without saying."""
    names = dict.fromkeys(space for entry in metadata.entries for space in (entry.space, entry.from_space))
    shown = (name for name in names if name in spaces or may_be_continuous(name))
    return (
        "" if is_on_dofs(metadata) else ",".join(f"{name}={spaces.get(name, 'w3|wtheta')}" for name in shown)
    )


def store(folder: Path, task: Task, result: Result) -> None:
    index = {"format": FORMAT, "key": task.key, "checked": task.check, **asdict(replace(result, files={}))}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**result.files, _INDEX: json.dumps(index).encode()}.items():
            archive.writestr(name, content)
    replace_file(folder / task.cache_name, data.getvalue())


def recall(folder: Path, task: Task) -> Result | None:
    """None if it is missing, damaged or out of date. A checked result also serves a run without a check."""
    try:
        with zipfile.ZipFile(folder / task.cache_name) as archive:
            index = json.loads(archive.read(_INDEX))
            if (index["format"], index["key"]) != (FORMAT, task.key) or task.check > index["checked"]:
                return None
            files = {name: archive.read(name) for name in archive.namelist() if name != _INDEX}
        if any(name.startswith("/") or ".." in name.split("/") for name in files):
            return None
        items: Iterator[dict[str, Any]] = (
            {k: tuple(v) if isinstance(v, list) else v for k, v in o.items()} for o in index["outcomes"]
        )
        return Result(
            [Outcome(**item) for item in items],
            files,
            index["regions"],
            index["accessors"],
            index["settable"],
        )
    except Exception:  # a damaged archive fails in many ways, and all cost only time
        return None
