"""Instantiates files as modules and evaluates their globals."""

from __future__ import annotations

from pathlib import Path

from f2wse.csl import calls, comptime, conversions, expressions
from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.scopes import Function, Module, Scope, Unit, check_not_predeclared
from f2wse.csl.typed import Const, Variable

_MAX_MODULES = 2000


def instantiate(unit: Unit, path: Path, arguments: dict[str, Const], at: Position) -> Module:
    module = Module(unit, path, unit.settings.sources.tree(path), arguments)
    for item in module.tree.items:
        if isinstance(item, s.Variable | s.Function):
            check_not_predeclared(item.name, item.at)
            if item.name in module.declarations:
                raise CslError(f"declaration shadows another symbol: '{item.name}'", item.at)
            module.declarations[item.name] = item
    for name in arguments:
        declaration = module.declarations.get(name)
        if not (isinstance(declaration, s.Variable) and declaration.kind == "param"):
            unit.settings.warn(at, f"'{name}' is not a param of '{module.tree.at.file}'")
    if len(unit.modules) > _MAX_MODULES:
        raise CslError("too many imports; do two files import each other?", at)
    unit.modules.append(module)
    return module


def finish(unit: Unit) -> None:
    """Evaluates every global that nothing has asked for, and runs the top-level comptime blocks."""
    for module in unit.modules:  # grows as imports are met
        if module.tree.at.file.startswith("<"):
            continue  # a library's globals hold no mistakes, and most go unused
        for name, item in module.declarations.items():
            unset = isinstance(item, s.Variable) and item.kind == "param" and not item.value
            if isinstance(item, s.Variable) and (name in module.arguments or not unset):
                _check_unused(module, item)
    done = 0
    unit.in_comptime_block = True
    while done < len(unit.modules):
        # Libraries go first, so that a clash with what they reserve is reported in the user's file.
        batch = sorted(unit.modules[done:], key=lambda module: not module.tree.at.file.startswith("<"))
        done = len(unit.modules)
        for module in batch:
            for block in module.tree.items:
                if isinstance(block, s.ComptimeBlock):
                    comptime.run_block(block.body, Scope(module, True))
    unit.in_comptime_block = False


def _check_unused(module: Module, node: s.Variable) -> None:
    """`cslc` does not look at a `var` that nothing uses, and SDK examples rely on that."""
    try:
        find_global(module, node.name)
    except CslError as error:
        if node.kind != "var":
            raise
        module.unit.settings.hazard(error.at or node.at, error.message)


def find_global(module: Module, name: str) -> Variable | None:
    if name not in module.declarations:
        return None
    variable = module.globals.get(name) or _define(module, name)
    module.unit.reads[module, name] = None
    return variable


def _define(module: Module, name: str) -> Variable:
    declaration = module.declarations[name]
    if name in module.unfinished:
        raise CslError(f"'{name}' depends on itself", declaration.at)
    module.unfinished.add(name)
    unit = module.unit
    sweep, unit.sweep = unit.sweep, None  # a global is the same for all iterations
    try:
        if isinstance(declaration, s.Function):
            function = Function(declaration, module)
            variable = Variable(name, calls.signature(function), declaration.at, False, function, known=True)
        else:
            variable = _evaluate(declaration, module)
    except CslError as error:
        error.locate(declaration.at)
        raise
    finally:
        module.unfinished.discard(name)
        unit.sweep = sweep
    module.globals[name] = variable
    return variable


def _evaluate(node: s.Variable, module: Module) -> Variable:
    scope = Scope(module, True)
    type_ = expressions.type_value(node.type, scope) if node.type else None
    value = None
    if node.kind == "param" and node.name in module.arguments:
        value = _argument(module.arguments[node.name], type_, node)
    elif node.value:
        value = expressions.constant(node.value, scope, type_)
    elif node.kind != "var" or type_ is None:
        raise CslError(f"only 'var' and 'extern const' variables may be uninitialized: '{node.name}'")
    type_ = value.type if value else type_
    assert type_ is not None
    mutable = node.kind == "var"
    if mutable and type_.comptime_only:
        raise CslError(f"a variable of type '{type_}' must be 'const' or 'comptime'")
    initial = value.value if value else None
    return Variable(node.name, type_, node.at, mutable, initial, not mutable, True, alignment(node, scope))


def _argument(value: Const, type_: t.Type | None, node: s.Variable) -> Const:
    try:
        return value if type_ is None else conversions.coerce_constant(value, type_)
    except CslError as error:
        raise CslError(f"{error.message} (for param '{node.name}')") from None


def alignment(node: s.Variable, scope: Scope) -> int:
    if node.align is None:
        return 0
    align: int = expressions.constant(node.align, scope, t.U16).value
    if align == 0 or align & (align - 1):
        raise CslError(f"alignment must be a power of two, got: {align}", node.at)
    return align
