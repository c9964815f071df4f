"""Variables and their parts: indexing, fields, pointers, and reading or writing them at comptime."""

from typing import Any

from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.typed import (
    Address,
    AddressOf,
    Aggregate,
    Const,
    Element,
    Expr,
    Field,
    Place,
    Spill,
    Target,
    Var,
    Variable,
    root_of,
)


def zero(type_: t.Type) -> Any:
    if isinstance(type_, t.Array):
        return (zero(type_.element),) * type_.count
    if isinstance(type_, t.Struct):
        return tuple(map(zero, type_.types))
    if t.is_float(type_):
        return 0.0
    if t.is_integer(type_):
        return 0
    return False if type_ is t.BOOL else None


def as_place(value: Expr, at: Position) -> Place:
    if isinstance(value, Place):
        return value
    if isinstance(value, Const):
        return Var(value.type, Variable("constant", value.type, at, False, value.value, known=True))
    if value.type.comptime_only:
        raise CslError(f"a value of type '{value.type}' must be known at comptime")
    return Spill(value.type, Variable("temporary", value.type, at, False), value)


def static_address(place: Place) -> Address | None:
    """Where the place is, if comptime values decide that."""
    if isinstance(place, Var):
        return Address(place.variable)
    if isinstance(place, Field):
        outer = static_address(place.struct)
        return outer and Address(outer.variable, (*outer.path, place.number))
    if isinstance(place, Element):
        assert isinstance(place.array.type, t.Array)
        flat = 0
        for index, extent in zip(place.indices, place.array.type.shape, strict=True):
            if not isinstance(index, Const):
                return None
            flat = flat * extent + index.value
        outer = static_address(place.array)
        return outer and Address(outer.variable, (*outer.path, flat))
    if isinstance(place, Target) and isinstance(place.pointer, Const):
        address = place.pointer.value
        if not isinstance(address, Address):
            return None
        if place.index is None:
            return address
        if isinstance(place.index, Const) and address.variable.known:
            return Address(address.variable, (*address.path[:-1], address.path[-1] + place.index.value))
    return None


def read(value: Expr) -> Expr:
    """The constant that a place holds, if that is known; otherwise the argument."""
    if not isinstance(value, Place):
        return value
    address = static_address(value)
    if address is None or not address.variable.known:
        return value
    content = address.variable.value
    for step in address.path:
        if not 0 <= step < len(content):
            raise CslError(f"index {step} is outside '{address.variable.name}'")
        content = content[step]
    if content is None and value.type is not t.VOID:
        raise CslError(f"'{address.variable.name}' is read before it is set")
    return Const(value.type, content)


def write(address: Address, value: Any) -> None:
    def replaced(whole: Any, path: tuple[int, ...]) -> Any:
        if not path:
            return value
        step = path[0]
        if not 0 <= step < len(whole):
            raise CslError(f"index {step} is outside '{address.variable.name}'")
        return (*whole[:step], replaced(whole[step], path[1:]), *whole[step + 1 :])

    address.variable.value = replaced(address.variable.value, address.path)


def is_mutable(place: Expr) -> bool:
    root = root_of(place) if isinstance(place, Place) else None
    if isinstance(root, Target):
        assert isinstance(root.pointer.type, t.Pointer)
        return not root.pointer.type.const
    return isinstance(root, Var) and root.variable.mutable


def address_of(place: Place) -> Expr:
    type_ = t.Pointer(place.type, const=not is_mutable(place))
    address = static_address(place)
    return AddressOf(type_, place) if address is None else Const(type_, address)


def dereference(pointer: Expr) -> Place:
    if not isinstance(pointer.type, t.Pointer) or pointer.type.many:
        raise CslError(f"expected a single-element pointer before '.*', got: '{pointer.type}'")
    return Target(pointer.type.target, pointer)


def element(base: Expr, indices: tuple[Expr, ...], at: Position) -> Expr:
    type_ = base.type
    for index in indices:
        if not t.is_integer(index.type):
            raise CslError(f"expected an integer index, got: '{index.type}'")
    if isinstance(type_, t.Pointer) and type_.many and len(indices) == 1:
        return Target(type_.target, read(base), indices[0])
    if isinstance(type_, t.Struct) and not type_.names and len(indices) == 1:
        if not isinstance(indices[0], Const) or not 0 <= indices[0].value < len(type_.types):
            raise CslError("the index of a tuple must be a comptime value within its length")
        return field(base, indices[0].value, at)
    if not isinstance(type_, t.Array):
        raise CslError(f"a value of type '{type_}' cannot be indexed like this")
    if len(indices) != len(type_.shape):
        raise CslError(f"'{type_}' needs {len(type_.shape)} index(es), {len(indices)} provided")
    for index, extent in zip(indices, type_.shape, strict=True):
        if isinstance(index, Const):
            if not 0 <= index.value < extent:
                raise CslError(f"index {index.value} is out of bounds for '{type_}'")
        elif type_.comptime_only:
            raise CslError(f"the index into '{type_}' must be known at comptime")
    return Element(type_.element, as_place(base, at), indices)


def field(base: Expr, number: int, at: Position) -> Expr:
    assert isinstance(base.type, t.Struct)
    if isinstance(base, Aggregate):
        return base.items[number]
    return Field(base.type.types[number], as_place(base, at), number)
