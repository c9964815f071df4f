"""The specification part of a scope."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

from f2wse.fortran import intrinsics
from f2wse.fortran.expressions import Globals, Resolver, implicit_type, initial_value
from f2wse.fortran.operations import apply, constant, convert, integer
from f2wse.fortran.parse import TYPE, Classified, Unreadable, listed, name_of, parse, rule_of
from f2wse.fortran.text import NAME, bracketed, masked, names, outline, split
from f2wse.fortran.tree import (
    INTEGER,
    UNKNOWN,
    Binding,
    Constructor,
    DerivedType,
    Entity,
    Expr,
    Extent,
    Generic,
    Namelist,
    Scope,
    Symbol,
    Type,
)

KINDS = frozenset(
    (
        *("use", "import", "implicit", "parameter", "declaration", "attribute", "common", "equivalence"),
        *("data", "namelist", "format", "procedure", "include", "enum", "interface", "type definition"),
    )
)
_TYPE_SPEC = re.compile(rf"{TYPE}\s*(?:\*\s*\d+|\*?\s*\(#*\))?")
_INTEGERS = re.compile(r" *[-+]? *\d{1,9} *(, *[-+]? *\d{1,9} *)*")


def _is_list(symbol: Symbol) -> bool:
    return len(symbol.shape) == 1 and symbol.type == INTEGER


@dataclass(slots=True)
class Declarer:
    """Enters declarations into a scope, one statement at a time. Its methods raise Unreadable."""

    scope: Scope
    shared: Globals
    find_module: Callable[[str], Scope | None]
    commons: dict[str, list[Symbol]] = field(default_factory=dict)
    next_enumerator: Expr = field(default_factory=lambda: integer(0))

    @property
    def resolver(self) -> Resolver:
        return Resolver(self.scope, self.shared)

    def local(self, spelling: str) -> Symbol:
        name = spelling.lower()
        if not re.fullmatch(NAME, name):
            raise Unreadable
        found = self.scope.names.get(name)
        if isinstance(found, Symbol):
            return found
        symbol = Symbol(name, spelling, self.scope, implicit_type(self.scope, name))
        ruling = next((outer for outer in self.scope.outwards() if name[0] in outer.implicit), self.scope)
        symbol.length = ruling.implicit_lengths.get(name[0])
        self.scope.names.setdefault(name, symbol)
        return symbol

    def declare(self, statement: Classified) -> None:
        rest = statement.rest
        match statement.kind:
            case "use":
                self._use(statement.text)
            case "implicit":
                self._implicit(rest)
            case "declaration":
                self._entities(rest, self.local)
            case "attribute":
                self._attribute(rest)
            case "parameter":
                for definition in listed(parse("Parameter_Stmt", statement.text).items[1]):
                    symbol = self.local(str(definition.items[0]))
                    symbol.attributes.add("parameter")
                    symbol.value = initial_value(self.resolver.expr(definition.items[1]), symbol)
            case "enum":
                self.next_enumerator = integer(0)
            case "enumerator":
                self._enumerators(rest)
            case "common":
                for block, members in _groups(rest):
                    self.commons.setdefault(block, []).extend(self._entity(m, self.local) for m in members)
            case "namelist":
                for group, members in _groups(rest):
                    found = self.scope.names.setdefault(group, Namelist([], self.scope))
                    if isinstance(found, Namelist):
                        found.members += members
            case "equivalence":
                for member in (m for group in split(rest) for m in split(bracketed(group)[0])):
                    self.local(member.partition("(")[0].strip()).overlay("it is in an EQUIVALENCE statement")
            case "data":
                self._data(rest)
            case "procedure":
                for item in split(rest.rpartition("::")[2] if "::" in rest else bracketed(rest)[1]):
                    pointer = ["pointer"] if "pointer" in names(rest) else []
                    self.local(item.partition("=")[0].strip()).attributes.update(["external", *pointer])
                self._first_targets(rest)
            case "include":
                self.scope.absent.append(rest.strip("'\"").lower())

    def _first_targets(self, declaration: str) -> None:
        """Hands out the procedures that these procedure pointers start with."""
        for name in re.findall(rf"=>\s*({NAME})", declaration.lower()):
            self.resolver.hand_out(name)

    def give_up(self, statement: Classified) -> None:
        """Marks whatever an unreadable declaration may have declared."""
        reason = f"its declaration at line {statement.line.first} is not understood"
        if statement.kind in ("use", "implicit"):
            self.scope.absent.append(f"line {statement.line.first}")
            self.scope.implicit = dict.fromkeys("abcdefghijklmnopqrstuvwxyz")
            return
        shape = statement.rest if statement.kind != "declaration" else outline(statement.rest)
        for name in names(shape.rpartition("::")[2]):
            if statement.kind == "declaration" or self.scope.lookup(name) is None or name in self.scope.names:
                symbol = self.local(name)
                symbol.obstacle = reason
                symbol.attributes.add("foreign")

    def _use(self, text: str) -> None:
        _, _, module_name, separator, items = parse("Use_Stmt", text).items
        name = name_of(module_name)
        module = self.find_module(name)
        offered: dict[str, Entity] = {}
        if module:
            offered = {key: entity for key, entity in module.names.items() if module.exports(key)}
        for key, value in ({} if module else intrinsics.MODULES.get(name, {})).items():
            number = convert(integer(value), Type("integer", self.scope.file.meaning.rules.kinds.integer))
            offered[key] = Symbol(key, key, self.scope, number.type, (), {"parameter"}, number)
        pairs = [
            (name_of(item.items[1]), name_of(item.items[2]))
            if rule_of(item) == "Rename"
            else (name_of(item),) * 2
            for item in listed(items)
        ]
        if "ONLY" not in separator:
            renamed = {remote for _, remote in pairs}
            pairs += [(key, key) for key in offered if key not in renamed]
            self.scope.absent += module.absent if module else [name]
        for local, remote in pairs:
            entity, earlier = offered.get(remote), self.scope.names.get(local)
            if entity is None:
                obstacle = f"it comes from {name}, whose source is not given"
                entity = Symbol(local, local, self.scope, UNKNOWN, (), {"foreign"}, obstacle=obstacle)
                if name == "ieee_arithmetic" and local == remote:
                    entity.attributes.add(name)
            if isinstance(entity, Generic) and isinstance(earlier, Generic):
                entity = Generic(list(dict.fromkeys(earlier.specifics + entity.specifics)))
            self.scope.names[local] = entity

    def _implicit(self, rest: str) -> None:
        if rest.lower().startswith("none"):
            self.scope.implicit = dict.fromkeys("abcdefghijklmnopqrstuvwxyz")
            return
        for spec in listed(parse("Implicit_Stmt", f"implicit {rest}").items[0]):
            type = self.resolver.type(spec.items[0])
            length = self.resolver.length(str(spec.items[0])) if type.base == "character" else None
            for first, last in (letters.items for letters in listed(spec.items[1])):
                for code in range(ord(first.lower()), ord((last or first).lower()) + 1):
                    self.scope.implicit[chr(code)], self.scope.implicit_lengths[chr(code)] = type, length
        for symbol in self.scope.symbols():
            if symbol.has("dummy", "result"):
                symbol.type = implicit_type(self.scope, symbol.name)
                symbol.length = self.scope.implicit_lengths.get(symbol.name[0], symbol.length)

    def type_spec(self, text: str) -> tuple[Type, str] | None:
        """The first type in a text, and what follows it."""
        found = _TYPE_SPEC.search(outline(text))
        if not found:
            return None
        type = self.resolver.type(parse("Declaration_Type_Spec", text[found.start() : found.end()]))
        return type, text[found.end() :].strip()

    def _entities(self, text: str, make: Callable[[str], Symbol]) -> None:
        """A type declaration, of variables or of components."""
        spec = self.type_spec(text)
        if spec is None:
            raise Unreadable
        type, rest = spec
        *before, items = split(rest, "::") or [""]
        attributes = [a for a in split(before[0]) if a] if before else []
        shape: tuple[Extent, ...] = ()
        for attribute in attributes:
            if attribute.lower().startswith("dimension"):
                shape = self._shape(bracketed(attribute)[0])
        words = {_attribute_word(attribute) for attribute in attributes} - {"dimension"}
        if text.lower().startswith("class"):
            words.add("class")
        for item in split(items.lstrip(",")) or [""]:
            declarator, *value = split(item, "=") or [""]
            declarator, *length = split(declarator, "*") or [""]
            symbol = self._entity(declarator, make)
            symbol.type, symbol.shape, symbol.length = type, symbol.shape or shape, None
            self._give(symbol, words)
            if type.base == "character":
                selector = length[0] if length else text[: len(text) - len(rest)]
                if re.search(r"[(=]\s*\*", selector):
                    symbol.attributes.add("assumed length")
                symbol.length = self.resolver.length(selector)
                kind = self.resolver.length(text[: len(text) - len(rest)], "kind")
                if kind and constant(kind) != 1:
                    symbol.obstacle = "its characters may be wider than a byte"
            elif length:
                symbol.type = self.resolver.written(
                    type.base, int(length[0]) if length[0].isdigit() else None
                )
            if value:
                initialiser = item[outline(item).index("=") + 1 :]
                if not symbol.has("parameter"):
                    symbol.attributes.add("save")
                if not initialiser.startswith(">"):
                    symbol.value = initial_value(self.resolver.read(initialiser), symbol)

    def _give(self, symbol: Symbol, words: set[str]) -> None:
        symbol.attributes |= {"save" if word == "static" else word for word in words}
        if words & {"public", "private"} and self.scope.names.get(symbol.name) is symbol:
            self.scope.access[symbol.name] = "public" in words
        if words & {"volatile", "asynchronous"}:
            symbol.obstacle = "it is VOLATILE or ASYNCHRONOUS"

    def _entity(self, text: str, make: Callable[[str], Symbol]) -> Symbol:
        if not re.fullmatch(rf"{NAME}\s*(\(#*\))?", outline(text)):
            raise Unreadable
        symbol = make(text.partition("(")[0].strip())
        if "(" in text:
            symbol.shape = self._shape(bracketed(text)[0])
        return symbol

    def _shape(self, text: str) -> tuple[Extent, ...]:
        extents = []
        for dimension in split(text):
            low, high = ["", *split(dimension, ":")][-2:]
            upper = self.resolver.read(high) if high not in ("", "*") else None
            extents.append(Extent(self.resolver.read(low) if low else None, upper, high == "*"))
        return tuple(extents)

    def _attribute(self, text: str) -> None:
        found = re.match(
            r"(?:intent|bind)\s*\(#*\)|dimension|allocatable|pointer|target|optional|value|volatile|external"
            r"|intrinsic|save|contiguous|protected|asynchronous|public|private",
            outline(text),
        )
        if not found:
            raise Unreadable
        word = _attribute_word(text[: found.end()])
        items = split(text[found.end() :].strip().removeprefix("::"))
        if not items:
            self.scope.attributes.add(word)
        for item in items:
            if word in ("public", "private"):
                self.scope.access[item.lower()] = word == "public"
            elif word in ("volatile", "asynchronous") and isinstance(
                outer := self.scope.lookup(item.lower()), Symbol
            ):
                self._give(outer, {word})  # these two declare no new variable if the host has one
            elif not item.startswith("/"):
                self._give(self._entity(item, self.local), {word})

    def _enumerators(self, rest: str) -> None:
        for item in split(rest.removeprefix("::")):
            name, _, value = item.partition("=")
            symbol = self.local(name.strip())
            symbol.type = INTEGER
            symbol.attributes.add("parameter")
            symbol.value = self.resolver.read(value) if value else self.next_enumerator
            self.next_enumerator = apply("add", symbol.value, integer(1))

    def _data(self, rest: str) -> None:
        """The variables are saved. The host supplies their values, so those are only noted as likely."""
        pieces = split(rest, "/")
        for objects, values in zip(pieces[::2], pieces[1::2], strict=False):
            items, given = [item for item in split(objects) if item], split(values)
            for position, item in enumerate(items):
                found = re.findall(rf"({NAME})\s*\(", masked(item)) if item[0] == "(" else names(item)[:1]
                for symbol in (self.resolver.symbol(name) for name in found):
                    if symbol and not symbol.has("parameter"):
                        symbol.attributes.add("save")
                        if len(items) == len(given) and not symbol.shape and given[position].isdigit():
                            symbol.value = initial_value(integer(int(given[position])), symbol)
                        elif _is_list(symbol) and items == [symbol.spelling] and _INTEGERS.fullmatch(values):
                            numbers = tuple(integer(int(text.replace(" ", ""))) for text in given)
                            symbol.value = Constructor(numbers, (len(numbers),), INTEGER, 1)

    def derived_type(self, header: Classified, members: list[Classified]) -> list[Classified]:
        """Returns the members that are not understood."""
        attributes, _, name = header.rest.lower().rpartition("::")
        name = name.strip()
        derived = DerivedType(name, self.scope)
        self.scope.names[name] = derived
        self.shared.types.append(derived)
        if access := re.search("public|private", outline(attributes)):
            self.scope.access[name] = access[0] == "public"
        if extends := re.search(rf"extends\s*\(\s*({NAME})", attributes):
            parent = self.scope.lookup(extends[1])
            derived.has_all_components = False
            if isinstance(parent, DerivedType):
                derived.parent, derived.has_final = parent, parent.has_final
                derived.components.update(parent.components)
                derived.has_all_components = parent.has_all_components
        private = False

        def component(spelling: str) -> Symbol:
            symbol = Symbol(spelling.lower(), spelling, self.scope, attributes={"component"})
            if private:
                symbol.attributes.add("private")
            derived.components[symbol.name] = symbol
            return symbol

        unreadable, bound = [], False
        for member in members:
            try:
                if member.kind == "contains":
                    bound = True
                elif bound:
                    _bind(derived, member)
                elif member.kind == "declaration":
                    self._entities(member.rest, component)
                elif member.kind == "attribute":
                    private = member.rest.lower() == "private"
                elif member.kind == "procedure":
                    self._first_targets(member.rest)
                    derived.has_all_components = False
                elif member.kind != "sequence":
                    raise Unreadable
            except Unreadable:
                unreadable.append(member)
                derived.has_all_components = False
        for symbol in derived.components.values():
            symbol.attributes -= {"save", "private"} if symbol.has("public") else {"save"}
        self.shared.defines_assignment |= "assignment(=)" in derived.generics
        self.shared.defines_transfers |= any(
            name.startswith(("read(", "write(")) for name in derived.generics
        )
        return unreadable

    def finish(self) -> None:
        if self.scope.file.meaning.rules.private_modules and "public" not in self.scope.attributes:
            self.scope.attributes |= {"private"} if self.scope.kind == "module" else set()
        for symbol in self.scope.symbols() if "save" in self.scope.attributes else ():
            automatic = any(e.high is not None and constant(e.high) is None for e in symbol.shape)
            if not automatic and not symbol.has("dummy", "result", "parameter"):
                symbol.attributes.add("save")
        for block, members in self.commons.items():
            self._lay_out(block, members)

    def _lay_out(self, block: str, members: list[Symbol]) -> None:
        """Offsets as gfortran aligns them. -1 stands for a place that is not known."""
        overlaid = any(member.obstacle for member in members)
        offset = 0
        for member in members:
            size = byte_size(member)
            if offset >= 0 and size is not None and not overlaid:
                alignment = member.type.kind if self.scope.file.meaning.rules.aligns_commons else 1
                offset = -(-offset // alignment) * alignment
                member.common, offset = (block, offset), offset + size
            else:
                member.common, offset = (block, -1), -1
                member.overlay(f"its place in COMMON /{block}/ is not known")
            member.attributes.add("common")


def byte_size(symbol: Symbol) -> int | None:
    length = constant(symbol.length) if symbol.length else 1
    counts = []
    for extent in symbol.shape:
        low, high = constant(extent.low) if extent.low else 1, constant(extent.high)
        if low is None or high is None:
            return None
        counts.append(max(high - low + 1, 0))
    if (
        length is None
        or symbol.has("pointer")
        or symbol.type.base in ("derived", "unknown")
        or symbol.type.kind > 8
    ):
        return None
    return prod(counts) * length * symbol.type.kind * (2 if symbol.type.base == "complex" else 1)


def _attribute_word(text: str) -> str:
    """`intent(in)` keeps its argument; others lose theirs."""
    word = re.sub(r"\s", "", text.lower())
    return word if word.startswith("intent") else word.partition("(")[0]


def _groups(text: str) -> list[tuple[str, list[str]]]:
    """`a /b/ c, d` as in COMMON and NAMELIST."""
    pieces = ["", *split(text, "/")]
    if len(pieces) % 2:
        raise Unreadable
    groups = [(pieces[i].lower(), [m for m in split(pieces[i + 1]) if m]) for i in range(0, len(pieces), 2)]
    return [group for group in groups if group[1]]


def _bind(derived: DerivedType, member: Classified) -> None:
    attributes, _, items = re.sub(r"\s", "", member.rest.lower()).rpartition("::")
    if member.kind == "final":
        derived.has_final = True
        derived.generics.setdefault("(final)", []).extend(items.split(","))
    elif member.kind == "generic":
        name, _, specifics = items.partition("=>")
        derived.generics.setdefault(name, []).extend(specifics.split(","))
    elif member.kind == "procedure":
        passed = re.search(r"pass\((\w+)\)", attributes)
        for item in items.split(","):
            name, _, target = item.partition("=>")
            procedure = "" if "deferred" in attributes else target or name
            derived.bindings[name] = Binding(
                procedure, None if "nopass" in attributes else passed[1] if passed else ""
            )
