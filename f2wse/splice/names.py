"""Spells storages and fixed expressions at a region's site, and arranges what that takes."""

from collections.abc import Callable, Mapping
from functools import partial

from f2wse.fortran import tree
from f2wse.fortran.printer import spell
from f2wse.fortran.tree import Expr
from f2wse.frontend.to_stencil.access_paths import AccessPath, lineage
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.loopir.nodes import Bound, Frame, Index, IsOfType, Load, Nowhere, Overlay, Status, Storage
from f2wse.splice.casts import cast, record_pointer
from f2wse.splice.commons import pointers_to_block
from f2wse.splice.edits import Code, indented, users, when
from f2wse.splice.overlays import overlay_helper
from f2wse.splice.project import Project


def visit(
    project: Project, frame: Frame, code: Code, around: Callable[[Frame, Code], Code] | None = None
) -> Code:
    """What the site does to run the code in the frame. `around` adds to what each frame on the way does."""
    for inner in frame.chain():
        code = around(inner, code) if around else code
        if inner.call:
            code = [project.entry(inner.unit, code), users(inner.call.line.text)]
    return code


class Names:
    def __init__(self, lifted: Lifted, project: Project) -> None:
        self.lifted = lifted
        self.project = project
        self.site = lifted.statements[0].scope
        self._prelude: Code = []
        self._searches: Code = []
        self._pointers: dict[Storage, str] = {}
        self._in_common: dict[tree.Symbol, str] = {}
        self._locals: dict[str, str] = {}
        self._casts: dict[tuple[Storage | None, tree.DerivedType, bool], str] = {}
        self._counters: dict[Index, str] = {}
        self.overlays: dict[Storage, Code] = {}  # what aims each one's pointer

    def prelude(self) -> Code:
        """What must run before the text that was asked for since the last time."""
        code, self._prelude = self._prelude, []
        return code

    def searches(self) -> Code:
        """What must run just before the guard that was spelt last."""
        code, self._searches = self._searches, []
        return code

    def local(self, stem: str, type: tree.Type, attributes: str = "", rank: int = 0) -> str:
        """The same variable for the same stem."""
        if stem not in self._locals:
            self._locals[stem] = self.project.local(self.site, stem, type, attributes, rank)
        return self._locals[stem]

    def intrinsic(self, name: str) -> str:
        return self.project.intrinsic(self.site, name)

    def expr(self, expr: Expr) -> str:
        return spell(expr, self._leaf, self.intrinsic, self.site.file.meaning.rules.kinds)

    def _leaf(self, leaf: Expr) -> str:
        match leaf:
            case Load():
                return self.storage(leaf.storage, tuple(map(self.expr, leaf.subscripts)))
            case Bound():
                inquiry = self.intrinsic("ubound" if leaf.upper else "lbound")
                return f"{inquiry}({self.storage(leaf.storage)}, {leaf.dim + 1})"
            case Index():
                if leaf not in self._counters:
                    self._counters[leaf] = self.project.local(self.site, leaf.name, tree.INTEGER)
                return self._counters[leaf]
            case IsOfType():
                return self._type_test(leaf)
            case Nowhere():
                return self._nowhere(leaf)
        assert isinstance(leaf, Status)
        is_pointer = self.lifted.access_paths[leaf.storage].is_pointer or leaf.storage.is_handle
        return f"{self.intrinsic('associated' if is_pointer else leaf.inquiry)}({self.storage(leaf.storage)})"

    def _nowhere(self, test: Nowhere) -> str:
        """A flag, which loops set."""
        flag = self.local("holds", tree.LOGICAL)
        code: Code = [f"if ({self.expr(test.condition)}) {flag} = .false."]
        for index, low, high in reversed(test.ranges):
            heading = f"do {self._leaf(index)} = {self.expr(low)}, {self.expr(high)}"
            code = [heading, *indented(code), "end do"]
        self._searches += [f"{flag} = .true.", *code]
        return flag

    def _named(self, storage: Storage, access: AccessPath | None, subscripts: tuple[str, ...] = ()) -> str:
        parts = lineage(storage)
        skip = parts.index(access.record) if access and access.record else 0
        if access and access.record and access.cast:
            return self._path(storage, subscripts, self._typed(access.record, access.cast), skip)
        return self._path(storage, subscripts, self._variable(parts[0], access), skip)

    def _path(self, storage: Storage, subscripts: tuple[str, ...], start: str, skip: int) -> str:
        """`start` stands for the variable and its first `skip` components."""
        parent = storage.parent
        if parent is None or len(lineage(storage)) <= skip + 1:
            return _subscripted(start, subscripts)
        name = users(storage.path[-1].spelling)
        if parent.rank and not storage.selection:  # one component of every record
            return f"{self._path(parent, subscripts, start, skip)}%{name}"
        picks = (item for item in storage.selection if item)
        chosen = tuple(spell(x, str) if isinstance(x, tree.Literal) else self.expr(x) for x in picks)
        return _subscripted(f"{self._path(parent, chosen, start, skip)}%{name}", subscripts)

    def _typed(self, record: Storage | None, type: tree.DerivedType, is_exact: bool = False) -> str:
        """A pointer of that type to the record. Without a record, it stays null and only shows the type."""
        if (record, type, is_exact) not in self._casts:
            name = self._casts[record, type, is_exact] = record_pointer(
                self.project, self.site, type, is_exact
            )
            self._prelude.append(f"nullify ({name})")
        return self._casts[record, type, is_exact]

    def _type_test(self, test: IsOfType) -> str:
        record = self.storage(test.storage)
        if not test.casts:
            inquiry = self.intrinsic("same_type_as" if test.is_exact else "extends_type_of")
            return f"{inquiry}({record}, {self._typed(None, test.derived, test.is_exact)})"
        pointer = self._typed(test.storage, test.derived)
        self._searches += cast(self.project, self.site, record, pointer, test.derived)
        return f"{self.intrinsic('associated')}({pointer})"

    def whole(self, storage: Storage) -> str:
        """As it is passed to the launcher. An assumed size needs an end."""
        shape = storage.path[-1].shape if storage.path and not lineage(storage)[0].overlay else ()
        is_last = not storage.is_slice or storage.selection[-1] is None
        if not (shape and shape[-1].assumed_size and is_last):
            return self.storage(storage)
        return self.storage(
            storage,
            (
                *":" * (storage.rank - 1),
                f":{self.expr(self.lifted.bounds.get(storage, storage.bounds)[-1][1])}",
            ),
        )

    def storage(self, storage: Storage, subscripts: tuple[str, ...] = ()) -> str:
        if storage.is_slice and storage.parent:
            own = iter(subscripts)
            items = (self.expr(item) if item else next(own, ":") for item in storage.selection)
            return self.storage(storage.parent, tuple(items))
        if storage.overlay:
            return _subscripted(self._overlay(storage, storage.overlay), subscripts)
        if storage.formula:
            return self._formula(storage, storage.formula)
        if storage.elements:
            return _subscripted(self._constant(storage, storage.elements), subscripts)
        access = self.lifted.access_paths.get(storage)
        if storage.is_handle:
            return _subscripted(self._handle(storage), subscripts)
        if access and access.is_pointer:
            return _subscripted(self._pointer(storage, access), subscripts)
        return self._named(storage, access, subscripts)

    def _overlay(self, storage: Storage, overlay: Overlay) -> str:
        """A pointer with its bounds. The place and the bounds are kept, since what gave them may change."""
        if storage not in self._pointers:
            name = self.project.local(self.site, storage.name, storage.type, ", pointer", storage.rank)
            exprs = (overlay.offset, *(end for ends in storage.bounds for end in ends))
            numbers = [self.project.local(self.site, "place", tree.INTEGER) for _ in exprs]
            first = self.storage(overlay.base, tuple(self.expr(low) for low, _ in overlay.base.bounds))
            settings = [f"{number} = {self.expr(expr)}" for number, expr in zip(numbers, exprs, strict=True)]
            helper = overlay_helper(self.project, self.site, storage.type, storage.rank)
            aim = f"call {helper}({name}, {first}, {', '.join(numbers)})"
            self.overlays[storage] = self._if_needed(storage, [aim])
            self._pointers[storage] = name
            self._prelude += self._if_needed(storage, [*settings, aim])
        return self._pointers[storage]

    def _if_needed(self, storage: Storage, code: Code) -> Code:
        """The place of a level that does not exist cannot be asked for."""
        result: Code = []
        for path in self.lifted.conditional.get(storage, ((),)):
            own = code
            for test in reversed(path):
                own = when(self.expr(test), own)
            result += own
        return result

    def _formula(self, storage: Storage, formula: Expr) -> str:
        if storage not in self._pointers:
            text = self.expr(formula)
            self._pointers[storage] = self.project.local(self.site, "size", storage.type)
            self._prelude.append(f"{self._pointers[storage]} = {text}")
        return self._pointers[storage]

    def _constant(self, storage: Storage, elements: tree.Constructor) -> str:
        """A copy, since a constant may be local to an inlined procedure."""
        if storage not in self._pointers:
            values = ", ".join(spell(item, self._leaf) for item in elements.items)
            bounds = ", ".join(f"{spell(low, str)}:{spell(high, str)}" for low, high in storage.bounds)
            value = f"reshape([{storage.type} :: {values}], [{', '.join(map(str, elements.shape))}])"
            self._pointers[storage] = self.project.variable(
                storage.name, storage.type, rest=f"({bounds}) = {value}"
            )
        return self._pointers[storage]

    def _variable(self, root: Storage, access: AccessPath | None) -> str:
        symbol = root.path[0]
        if access is None or access.kind == "name":
            return users(access.name if access else symbol.spelling)
        if access.kind == "use":
            return self.project.borrow(self.site, symbol.scope.name, access.name)
        if symbol not in self._in_common:
            pointers, call = pointers_to_block(self.project, self.site, symbol)
            self._in_common |= pointers
            self._prelude.append(call)
        return self._in_common[symbol]

    def _handle(self, storage: Storage) -> str:
        """It keeps hold of a pointer's first target while the pointer moves."""
        if storage not in self._pointers:
            attributes = ", pointer, contiguous" if storage.path[-1].has("contiguous") else ", pointer"
            name = self.project.local(self.site, storage.name, storage.type, attributes, storage.rank)
            access = self.lifted.access_paths[storage]
            pointer = self._pointer(storage, access) if access.is_pointer else self._named(storage, access)
            self._pointers[storage] = name
            self._prelude.append(f"{name} => {pointer}")
        return self._pointers[storage]

    def _pointer(self, storage: Storage, access: AccessPath) -> str:
        """To a storage that only its owner can name."""
        if storage not in self._pointers:
            name = self.project.variable(storage.name, storage.type, ", pointer", storage.rank)
            self._pointers[storage] = name
            self._prelude.append(f"nullify ({name})")
            hidden = self._hidden(storage, access)
            inquiries = {}
            for part, text in hidden.items():
                if part.path[-1].has("allocatable", "pointer"):
                    inquiry = "allocated" if part.path[-1].has("allocatable") else "associated"
                    inquiries[text] = inquiry
            if not access.record:
                self.project.make_target(storage.path[0])
            self._prelude += self._in_owner(access, f"{name} => {hidden[storage]}", inquiries)
        return self._pointers[storage]

    def aim(self, pointer: Storage, target: str) -> Code:
        """The pointer assignment."""
        access = self.lifted.access_paths[pointer]
        if not access.is_pointer:
            return [f"{self.storage(pointer)} => {target}"]
        name = self.project.variable(pointer.name, pointer.type, ", pointer", pointer.rank)
        return [
            f"{name} => {target}",
            *self._in_owner(access, f"{self._hidden(pointer, access)[pointer]} => {name}", {}),
        ]

    def _hidden(self, storage: Storage, access: AccessPath) -> dict[Storage, str]:
        """As their owner spells them: the storage, and the records around it that the site cannot see."""
        parts = lineage(storage)
        skip = parts.index(access.record) if access.record else 0
        start = "f2wse_record" if access.record else users(access.name)
        return {part: self._path(part, (), start, skip) for part in parts[skip + bool(access.record) :]}

    def _in_owner(self, access: AccessPath, statement: str, inquiries: Mapping[str, str]) -> Code:
        """The statement runs only if, for each variable in `inquiries`, its intrinsic is true."""
        project = self.project

        def code(spelling: Callable[[str], str]) -> Code:
            tests = (f"{spelling(inquiry)}({text})" for text, inquiry in inquiries.items())
            return [*(f"if (.not. {test}) return" for test in tests), statement]

        if access.frame:
            return visit(project, access.frame, code(partial(project.intrinsic, access.frame.unit)))
        assert access.owner
        name, record = project.name("reach"), access.record
        own = {inquiry: project.name(inquiry) for inquiry in inquiries.values()}
        uses = [f"use {project.intrinsics_module(old)}, only: {new} => {old}" for old, new in own.items()]
        types = record.type.derived.lineage() if record and record.type.derived else ()
        derived = next((type for type in types if type.scope is access.owner), None)
        dummies = [f"class({derived.name}), target :: f2wse_record"] if derived else []
        heading = f"subroutine {name}({'f2wse_record' * len(dummies)})"
        body = ["use f2wse_shared", *uses, *dummies, *code(own.__getitem__)]
        project.procedure(access.owner, name, [heading, *indented(body), f"end subroutine {name}"])
        called = project.borrow(self.site, access.owner.name, name)
        return [f"call {called}({self.storage(record) if record else ''})"]


def _subscripted(text: str, subscripts: tuple[str, ...]) -> str:
    return f"{text}({', '.join(subscripts)})" if subscripts else text
