"""The statements that pass a region's variables between the program and the launcher."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from f2wse.fortran import tree
from f2wse.fortran.operations import apply, integer
from f2wse.frontend.normalise.pointers import NULL
from f2wse.frontend.to_stencil.access_paths import is_in_records
from f2wse.frontend.to_stencil.lifted_region import CallOutPlan, Lifted
from f2wse.loopir.nodes import Frame, Status, Storage
from f2wse.splice.edits import Code, indented, quoted, users, when
from f2wse.splice.names import Names
from f2wse.splice.project import Project


class Variables:
    def __init__(self, lifted: Lifted, project: Project) -> None:
        self.lifted = lifted
        self.project = project
        self.names = Names(lifted, project)
        sizes = dict.fromkeys(size for pause in lifted.pauses for size in pause.constant)
        # f2wse/host/visit.py explains the sign.
        self.storages = {**lifted.variables, **{f"={n} {size.name}": size for n, size in enumerate(sizes)}}
        self.named = {storage: name for name, storage in self.storages.items()}
        # For a variable that only some arms need: a logical that says whether it passes in this visit.
        self.flags = {
            storage: self.names.local(f"has_{storage.name} {number}", tree.LOGICAL)
            for number, storage in enumerate(lifted.conditional)
            if isinstance(storage, Storage) and (storage in self.named or storage in self._movable)
        }
        self._kept: dict[tree.Symbol, str] = {}

    def written_by(self, pause: CallOutPlan) -> list[str]:
        return [*pause.writes, *(self.named[size] for size in pause.constant)]

    def owned_by(self, frame: Frame, names: Iterable[str]) -> list[str]:
        """Each frame passes its own locals, and the site all that outlives the region."""
        storages = ((name, self.storages[name]) for name in dict.fromkeys(names))
        return [n for n, s in storages if s.path and (s.owner is frame if s.owner else not frame.caller)]

    def text(self, storage: Storage) -> str:
        if storage.is_tag or not storage.path:
            return self.names.local(f"own_{self.named[storage]}", storage.type)
        return self.names.whole(storage)

    def _if_passed(self, storage: Storage) -> str:
        return f"if ({self.flags[storage]}) " if storage in self.flags else ""

    def puts(self, names: Iterable[str]) -> Code:
        """The compiler hands over a copy of one component of all records, so `~` disowns its address."""
        storages = ((name, self.storages[name]) for name in names)
        return [
            f"{self._if_passed(s)}call f2wse_put({quoted('~' * is_in_records(s) + n)}, {self.text(s)})"
            for n, s in storages
        ]

    def gets(self, names: Iterable[str]) -> Code:
        storages = {name: self.storages[name] for name in names}
        code: Code = [
            f"{self._if_passed(s)}call f2wse_get({quoted(name)}, {self.text(s)})"
            for name, s in storages.items()
        ]
        return code + [line for storage in storages.values() if storage.is_tag for line in self._aim(storage)]

    def locate(self, names: Iterable[str]) -> Iterator[str]:
        """After a hook that asks for addresses. f2wse/host/trail.py reads these."""
        for name in names:
            storage = self.storages[name]
            if not is_in_records(storage):
                yield f"{self._if_passed(storage)}call f2wse_put({quoted(name)}, {self.text(storage)})"
                continue
            for corner in range(storage.rank + 1):
                subscripts = (
                    apply("min", apply("add", low, integer(1)), high) if dim == corner else low
                    for dim, (low, high) in enumerate(self.lifted.bounds.get(storage, storage.bounds), 1)
                )
                element = self.names.storage(storage, tuple(map(self.names.expr, subscripts)))
                yield f"{self._if_passed(storage)}call f2wse_put('+{corner} {name}', {element})"

    # Pointers that the region moves

    def _aim(self, tag: Storage) -> Code:
        """Points the pointer where the device has left it."""
        assert tag.parent
        targets = {n: self.names.storage(target) for n, target in enumerate(self.lifted.targets[tag])}
        code: Code = [f"select case ({self.text(tag)})"]
        for number, target in {**targets, NULL: f"{self.names.intrinsic('null')}()"}.items():
            code += [f"case ({number})", *indented(self.names.aim(tag.parent, target))]
        return [*code, "end select"]

    def aim_as_at_first(self, tag: Storage) -> Code:
        """Nothing, if the region aims the pointer before it uses it."""
        pointer = tag.parent
        assert pointer
        place = (pointer.path, pointer.parent, pointer.selection)
        handles = (
            t for t in self.lifted.targets[tag] if t.is_handle and (t.path, t.parent, t.selection) == place
        )
        return [line for handle in handles for line in self.names.aim(pointer, self.names.storage(handle))]

    def put_tag(self, name: str) -> Code:
        """The number of the pointer's target, if the site can see the pointer."""
        tag = self.storages[name]
        assert tag.parent
        if tag.owner or self.lifted.access_paths[tag.parent].is_pointer:
            return []
        pointer, number, associated = (
            self.names.storage(tag.parent),
            self.text(tag),
            self.names.intrinsic("associated"),
        )
        tests = (
            f"if ({associated}({pointer}, {self.names.storage(target)})) {number} = {n}"
            for n, target in enumerate(self.lifted.targets[tag])
        )
        return [f"{number} = {NULL}", *tests, f"call f2wse_put('{name}', {number})"]

    # Arrays that a procedure without source could allocate anew

    @cached_property
    def _movable(self) -> list[Storage]:
        return sorted(self._within_reach(), key=lambda storage: len(storage.path))

    def _within_reach(self) -> Iterator[Storage]:
        for storage, access in self.lifted.access_paths.items():
            is_dynamic = storage.path[-1].has("allocatable", "pointer") and access.kind in (
                "name",
                "use",
                "module",
            )
            is_plain = not (storage.tag or storage.is_handle or storage.path[0].has("optional"))
            is_plain = is_plain and storage is not access.record
            if (
                is_dynamic
                and is_plain
                and any(p.host.effects.may_lend(storage.path) for p in self.lifted.pauses)
            ):
                yield storage

    def aim_overlays_again(self, pause: CallOutPlan) -> Code:
        code: Code = []
        for storage, aim in self.names.overlays.items():
            is_dynamic = any(symbol.has("allocatable", "pointer") for symbol in storage.path)
            if is_dynamic and pause.host.effects.may_lend(storage.path):
                code += aim
        return code

    def put_bounds(self) -> Code:
        """The launcher compares what these statements put at different times."""
        code: Code = []
        for number, storage in enumerate(self._movable):
            own = self._bounds(number, storage)
            code += when(self.flags[storage], own) if storage in self.flags else own
        return code

    def _bounds(self, number: int, storage: Storage) -> Code:
        put, text = f"call f2wse_put({quoted(f'#{number} {storage.name}')}, ", self.names.storage(storage)
        if self.lifted.access_paths[storage].is_pointer:  # the site's pointer to it may now dangle
            afresh = Names(self.lifted, self.project)
            test = f"{self.names.intrinsic('associated')}({afresh.storage(storage)}, {text})"
            return [*afresh.prelude(), f"{put}{test})"]
        inquiry = "allocated" if storage.path[-1].has("allocatable") else "associated"
        ends = (f"{self.names.intrinsic(end)}({text})" for end in ("lbound", "ubound") if storage.rank)
        test = self.names.expr(Status(tree.LOGICAL, storage, inquiry))
        bounds = f"{put}[{', '.join(['1', *ends])}])"
        return [f"if ({test}) then", *indented([bounds]), "else", *indented([f"{put}0)"]), "end if"]

    # Locals that only the host uses, from one pause to the next

    def recall(self, frame: Frame, kept: Iterable[tuple[Frame, tree.Symbol]]) -> Iterator[str]:
        for symbol in dict.fromkeys(symbol for owner, symbol in kept if owner is frame):
            copy = self._copy_of(symbol)
            is_set = f"if ({self.project.intrinsic(frame.unit, 'allocated')}({copy})) "
            yield is_set * (symbol.type.base == "character") + f"{users(symbol.spelling)} = {copy}"

    def keep(self, frame: Frame, kept: Iterable[tuple[Frame, tree.Symbol]]) -> Code:
        code: Code = []
        for symbol in (symbol for owner, symbol in kept if owner is frame):
            copy, text = self._copy_of(symbol), users(symbol.spelling)
            if symbol.type.base == "character":  # some flags stop an assignment from allocating
                code.append(
                    f"if ({self.project.intrinsic(frame.unit, 'allocated')}({copy})) deallocate ({copy})"
                )
                code.append(f"allocate ({copy}, source={text})")
            else:
                code.append(f"{copy} = {text}")
        return code

    def _copy_of(self, symbol: tree.Symbol) -> str:
        if symbol not in self._kept:
            self._kept[symbol] = self.project.variable(symbol.name, symbol.type)
        return self._kept[symbol]
