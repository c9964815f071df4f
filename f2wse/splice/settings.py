"""Notes the settings from which regions' sizes derive, so that an earlier region can tell the launcher."""

from collections.abc import Iterable

from f2wse.fortran import tree
from f2wse.splice.edits import Code, indented, quoted, users
from f2wse.splice.project import Project


def note_settings(
    definitions: Iterable[tuple[tree.Statement, tree.Designator]], project: Project, unset: int
) -> Code:
    """Gives the statements that put them. f2wse/host/visit.py explains the sign."""
    copies: dict[str, str] = {}
    for statement, variable in definitions:
        name, text = variable.last.name, users("%".join(part.symbol.spelling for part in variable.parts))
        if name not in copies:
            copies[name] = project.variable(name, tree.INTEGER, rest=f" = {unset}")
        if variable.type == tree.LOGICAL:
            text = f"{project.intrinsic(statement.scope, 'merge')}(1, 0, {text})"
        project.attach([statement], [], indented([f"{copies[name]} = {text}"]))
    return [f"call f2wse_put({quoted('?' + name)}, {copy})" for name, copy in copies.items()]
