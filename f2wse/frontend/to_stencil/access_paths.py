"""Access paths: how the code at a region's site reaches a variable that only an inlined procedure may name.

That is by its name, by a USE, through COMMON, or through a pointer that its module or procedure hands out.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal as OneOf

from f2wse.analysis.effects import is_target
from f2wse.codes import Code
from f2wse.fortran.commons import lies_alike
from f2wse.fortran.source import SourceFile
from f2wse.fortran.tree import DerivedType, Scope, Symbol
from f2wse.frontend.build import callouts
from f2wse.frontend.build.storage import Storages, is_picked
from f2wse.frontend.context import Context
from f2wse.loopir.nodes import Declined, Frame, Storage


@dataclass(frozen=True, slots=True)
class AccessPath:
    """The first three kinds name the variable. The others get a pointer to the storage from `owner`."""

    kind: OneOf["name", "use", "common", "module", "entry"]
    name: str  # of the variable, at the site or else in its own scope
    owner: Scope | None = None
    record: Storage | None = None  # that the name stands for, or that the site passes to the module
    frame: Frame | None = None  # the call that "entry" repeats
    cast: DerivedType | None = None  # the type that the record must be seen with

    @property
    def is_pointer(self) -> bool:
        return self.kind in ("module", "entry")


def lineage(storage: Storage) -> list[Storage]:
    """From the variable down to the storage."""
    return [*lineage(storage.parent), storage] if storage.parent else [storage]


def is_in_records(storage: Storage) -> bool:
    """Whether it is one component of every element of an array."""
    return any(part.parent and part.parent.rank and not part.selection for part in lineage(storage))


def extension_for(component: Storage) -> DerivedType | None:
    """The type that declares the component, if its record's declared type lacks it."""
    symbol, declared = component.path[-1], component.parent and component.parent.type.derived
    if not declared or symbol in declared.components.values():
        return None
    types = (entity for entity in symbol.scope.names.values() if isinstance(entity, DerivedType))
    having = (type for type in types if symbol in type.components.values())
    return min(having, key=lambda type: len(list(type.lineage())))


class AccessPaths:
    def __init__(self, context: Context, storages: Storages, site: Scope) -> None:
        self.context = context
        self.storages = storages
        self.site = site
        self.found: dict[Storage, AccessPath] = {}
        self._names: dict[Symbol, str] = {}
        for scope in site.outwards():
            for name, entity in scope.names.items():
                if isinstance(entity, Symbol) and site.lookup(name) is entity:
                    spelling = entity.spelling if name == entity.name else name
                    if lies_alike(entity, variable := context.program.common.get(entity, entity)):
                        self._names.setdefault(variable, spelling)

    def find(self, storage: Storage, frame: Frame) -> AccessPath:
        """`storage` is a variable or a component of the host's, as `frame` uses it. Raises Declined."""
        if storage not in self.found:
            self.found[storage] = self._path(storage, frame)
        return self.found[storage]

    def _path(self, storage: Storage, frame: Frame) -> AccessPath:
        if is_in_records(storage) and is_target(storage.path):
            raise Declined(
                Code.ALIAS, f"a pointer may reach {storage.name}, which lies in an array of records"
            )
        parts = lineage(storage)
        if selected := [part for part in parts if part in self.storages.selected]:
            name, parts = self.storages.selected[selected[-1]], parts[parts.index(selected[-1]) :]
            if self.site.lookup(name.name) is not name:
                raise _hidden(name)
            access = AccessPath("name", name.spelling, record=parts[0])
        else:
            access = self._variable(parts[0].path[0], frame)
        scope = access.owner if access.is_pointer and access.owner else self.site
        for record, component in pairwise(parts):
            symbol = component.path[-1]
            if record not in selected and (extension := extension_for(component)):
                is_moved = storage.moves or storage.is_handle or self.storages.effects.may_lend(storage.path)
                if access.is_pointer or record.rank or is_moved:
                    raise _hidden(symbol)
                self.name_type(extension)
                access = AccessPath("name", "", record=record, cast=extension)
            if symbol.has("private") and symbol.scope not in scope.outwards():
                is_own = record.type.derived and symbol in record.type.derived.components.values()
                is_plain = is_own and not (access.is_pointer or access.cast or record.rank)
                if not is_plain or not self._can_extend(symbol.scope):
                    raise _hidden(symbol)
                self.find(record, frame)
                access, scope = AccessPath("module", "", symbol.scope, record), symbol.scope
        is_string = storage.type.base == "character" and not storage.rank
        is_plain = is_string or storage.type.base in ("integer", "real", "logical")
        if access.is_pointer and (not is_plain or is_picked(storage) or storage.path[0].has("parameter")):
            raise _hidden(storage.path[-1])
        return access

    def name_type(self, type: DerivedType) -> None:
        """Raises Declined unless the site can declare a pointer of this type."""
        scope = type.scope
        is_known = self.site.lookup(type.name) is type and self.site.unit.lookup(type.name) is type
        if not is_known and not (
            scope.kind == "module" and scope.exports(type.name) and self._can_use(scope)
        ):
            raise Declined(Code.HIDDEN, f"the type {type.name} cannot be named outside {scope.unit.name}")

    def _variable(self, symbol: Symbol, frame: Frame) -> AccessPath:
        scope = symbol.scope
        is_locked = symbol.has("protected") and scope not in self.site.outwards()
        if symbol in self._names and not is_locked:
            return AccessPath("name", self._names[symbol])
        if symbol.common:
            return AccessPath("common", symbol.spelling)
        if scope.kind == "module" and scope.exports(symbol.name) and not is_locked and self._can_use(scope):
            return AccessPath("use", symbol.spelling, scope)
        if scope.kind == "module" and self._can_extend(scope):
            return AccessPath("module", symbol.spelling, scope)
        # No USE reaches into a submodule, so one of its procedures hands its variables out.
        calls = (outer for outer in frame.chain() if outer.caller)
        owners = [
            c
            for c in calls
            if c.unit is scope or (c.unit.lookup(symbol.name) is symbol and ":" in scope.name)
        ]
        owner = owners[-1] if owners else None
        if owner and self._can_enter_first(owner):
            return AccessPath("entry", symbol.spelling, scope, frame=owner)
        raise _hidden(symbol)

    def _can_use(self, module: Scope) -> bool:
        """Whether the module can be compiled before the site. If so, it will be."""
        file, needs = self.site.file, self.context.needs
        if module in self.site.outwards() or ":" in module.name:
            return False
        if module.file is file:
            return module.line.position < self.site.line.position
        pending: list[SourceFile] = [module.file]
        seen = set(pending)
        while pending:
            fresh = [needed for needed in needs[pending.pop()] if needed not in seen]
            seen.update(fresh)
            pending += fresh
        if file not in seen:
            needs[file] = tuple(dict.fromkeys((*needs[file], module.file)))
        return file not in seen

    def _can_extend(self, module: Scope) -> bool:
        return module.kind == "module" and self._can_use(module)

    def _can_enter_first(self, frame: Frame) -> bool:
        """Before the region has run, so the subscripts and bounds on the way must have their values then."""
        if not callouts.can_enter(self.context, frame, self.site):
            return False
        scopes = {scope for outer in frame.chain() for scope in self.storages.scopes[outer]}
        reads = callouts.visiting(self.context, self.storages, frame).reads
        counts = (path for path in reads if path[-1].type.base != "real" and not path[0].has("dummy"))
        return all(self.storages.is_invariant(path) and path[0].scope not in scopes for path in counts)


def _hidden(symbol: Symbol) -> Declined:
    where = f"{symbol.scope.unit.kind} {symbol.scope.unit.name}"
    return Declined(
        Code.HIDDEN, f"{symbol.name} cannot be reached from outside {where}; pass it as an argument"
    )
