"""PRESENT, ALLOCATED and ASSOCIATED in loop IR."""

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import FALSE, TRUE, both
from f2wse.fortran.tree import LOGICAL, Designator, Expr, Symbol
from f2wse.frontend.build.expressions import Evaluator
from f2wse.loopir.nodes import Address, Declined, Status, Storage, View

INQUIRIES = ("present", "allocated", "associated")


class Statuses(Evaluator):
    """Each answer is a literal, or what the host finds when the region starts."""

    presence: dict[Symbol, Expr | Declined]  # of the optional dummies of the calls that are being inlined

    def status(self, inquiry: str, variable: Expr | None) -> Expr:
        if not isinstance(variable, Designator) or variable.parts[-1].subscripts:
            raise Declined(Code.UNSUPPORTED, f"the device cannot evaluate this {inquiry.upper()}")
        return self._present(variable.root) if inquiry == "present" else self._exists(variable)

    def supplies(self, actual: Expr | None, dummy: Symbol) -> Expr | Declined:
        """Whether the argument makes the optional dummy present.

        An absent argument does not. Nor does one that is unallocated or null, unless the dummy can be too.
        """
        by_status = not dummy.has("allocatable", "pointer")
        if actual is None or (by_status and _is_null(actual)):
            return FALSE
        if isinstance(actual, tree.Invocation) and not _has_value(actual):
            return Declined(Code.ALLOCATION, f"{dummy.name} is absent if {actual.name} gives a null pointer")
        if not isinstance(actual, Designator) or actual.parts[-1].subscripts:
            return TRUE
        try:
            present = TRUE if actual.parts[1:] else self._present(actual.root)
            if present == FALSE or not (by_status and actual.last.has("allocatable", "pointer")):
                return present
            return both(present, self._exists(actual))
        except Declined as problem:
            self.unroll(problem.loops, problem.over_tiles)
            return problem

    def _present(self, dummy: Symbol) -> Expr:
        if dummy.has("foreign"):
            raise Declined(Code.UNSUPPORTED, f"the declaration of {dummy.name} is not known")
        if not dummy.has("optional"):
            return TRUE
        found = self.presence.get(dummy) or Status(LOGICAL, self.named(dummy).storage, "present")
        if isinstance(found, Declined):
            raise Declined(found.code, found.reason)
        return found

    def _exists(self, variable: Designator) -> Expr:
        """Whether it is allocated, or for a pointer, associated."""
        known = (self.storages.bindings[frame] for frame in self.frame.chain())
        binding = next((own[variable.root] for own in known if variable.root in own), False)
        if not variable.parts[1:] and binding is None:
            return FALSE
        storage = self.pointer(variable).storage
        if storage.tag:
            now = self.read(storage.tag)
            if not isinstance(now, Address):
                raise _changing(storage)
            if now.view is None:
                return FALSE
            storage = now.view.storage
        if storage.role != "host" and not storage.tag:
            return TRUE
        if not storage.path[-1].has("allocatable", "pointer"):
            return TRUE  # a pointer dummy whose argument is the target itself
        changes = self.storages.effects
        self.storages.asked.add(storage)
        if storage.tag or changes.may_reshape(storage.path) or changes.may_lend(storage.path):
            raise _changing(storage)
        return Status(LOGICAL, storage, "associated" if storage.path[-1].has("pointer") else "allocated")

    def pointer(self, designator: Designator) -> View:
        """The pointer itself, not its target."""
        *outer, last = designator.parts
        if not outer:
            return self.named(last.symbol)
        owner = self.view(Designator(tuple(outer), outer[-1].symbol.type, 0))
        return self.component(owner, last.symbol)


def _is_null(actual: Expr) -> bool:
    return isinstance(actual, tree.Opaque) and actual.intrinsic == "null"


def _has_value(call: tree.Invocation) -> bool:
    return bool(call.procedure and call.procedure.result and not call.procedure.result.has("pointer"))


def _changing(storage: Storage) -> Declined:
    return Declined(Code.ALLOCATION, f"{storage.name} may be allocated or pointed elsewhere inside the loop")
