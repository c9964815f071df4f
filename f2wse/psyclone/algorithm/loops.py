"""Reads the loops of a PSy layer, which PSyclone or a person has written.

    do df = loop0_start, loop0_stop, 1
      x_data(df) = x_data(df) + a * y_data(df)        ->      Formula(2, "{2} + {3} * {4}")
    enddo

The formulas of the built-ins thus come from PSyclone itself, and f2wse has no table of them.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from f2wse.codes import Code
from f2wse.fortran.parse import Classified
from f2wse.fortran.text import NAME, bracketed, masked, names, outline, split, without_blanks
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.psyclone.invokes.description import Formula, Loop, Operand
from f2wse.psyclone.sources.modules import Part

_FUNCTIONS = ("abs", "max", "min", "sign", "sqrt")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?(?:_\w+)?"
_TOKEN = re.compile(rf"{_NUMBER}|{NAME}(?:\(#*\))?(?:%{NAME}(?:\(#*\))?)*|\(#*\)|\*\*|[-+*/]")
_STORAGE = {"data": ("vspace",), "local_stencil": ("fs_to", "fs_from")}  # of proxies, with their spaces
_ABOUT_HALOS = re.compile(r"call.*%(set_dirty|set_clean|halo_exchange)\(.*\)")
_IF_DIRTY = re.compile(r"if\(.*%is_dirty\(.*\)\)then")


@dataclass(frozen=True, slots=True)
class Callee:
    """A kernel, as far as the PSy layer must know it."""

    folder: str
    variables: tuple[str, ...]  # by their keys


@dataclass(frozen=True, slots=True)
class Site:
    """Where a loop stands."""

    opening: Classified
    closing: Classified
    reduced: tuple[tuple[str, str], ...]  # the variable and the kind of each reduction


@dataclass(slots=True)
class Launch:
    operands: list[Operand] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)


class Routine:
    """One subroutine of a PSy layer."""

    def __init__(
        self,
        part: Part,
        source: Source,
        callee: Callable[[str], Callee],
        dtype: Callable[[str], str],
        constants: Mapping[str, int],
    ) -> None:
        """`dtype` guesses NumPy's type from a declaration, and `constants` are likely values by name."""
        self.statements = part.statements
        self.source = source
        self.callee, self.dtype, self.constants = callee, dtype, constants
        self.declared: dict[str, str] = {}
        self.targets: dict[str, str] = {}  # of pointers
        for statement in part.statements:
            if statement.kind == "declaration" and "::" in statement.text:
                kind, entities = _text(statement).split("::", 1)
                self.declared |= {names(entity)[0]: split(kind)[0] for entity in split(entities)}
            elif statement.kind == "pointer assignment":
                pointer, target = _text(statement).split("=>", 1)
                self.targets[pointer] = target

    def launches(self) -> list[Launch]:
        """Raises Refusal unless the device can run all the loops over fields."""
        launches: list[Launch] = []
        assigned: set[str] | None = None  # since the latest launch began; None once it can take no more
        for group in _groups(self.statements):
            if group[0].kind == "do" and any(map(self._has_field, group)):
                if assigned is None or not assigned.isdisjoint(self._inputs(group)):
                    launches.append(Launch())
                    assigned = set()
                self._loop(group, launches[-1])
                assigned.update(names(variable)[0] for variable, _ in launches[-1].sites[-1].reduced)
            elif assigned is not None and self._is_about_reduction(group[0]):
                assigned.add(names(group[0].text)[0])
            elif not _ABOUT_HALOS.fullmatch(_text(group[len(group) // 2])) or group[0].kind == "do":
                assigned = None
        return launches

    def _inputs(self, loop: Sequence[Classified]) -> Iterator[str]:
        """The host adds a reduction to its variable, so the device does not read that."""
        for statement in loop:
            target = _text(statement).partition("=")[0]
            is_reduction = statement.kind == "assignment" and self._is_reduced(target)
            yield from (name for name in names(statement.text) if not is_reduction or name != target)

    def _is_about_reduction(self, statement: Classified) -> bool:
        """Whether it starts one, or finishes it over all ranks, which the host does in either case."""
        target, _, value = _text(statement).partition("=")
        is_start = re.fullmatch(rf"-?(?:{_NUMBER}|huge\(\w+\))", value) and self._is_reduced(target)
        is_global = re.fullmatch(r"global_\w+%value", target) or re.fullmatch(
            r"global_\w+%get_\w+\(\)", value
        )
        return statement.kind == "assignment" and bool(is_start or is_global)

    def _is_reduced(self, variable: str) -> bool:
        pattern = rf"{re.escape(variable)}=(?:(?:min|max)\()?{re.escape(variable)}[+,].*"
        return any(re.fullmatch(pattern, _text(statement)) for statement in self.statements)

    def _has_field(self, statement: Classified) -> bool:
        text = masked(statement.text)
        is_direct = re.search(rf"%\s*(?:{'|'.join(_STORAGE)})\b", text)
        return bool(is_direct) or any(map(self._spaces, names(text)))

    def _spaces(self, text: str) -> tuple[str, ...]:
        proxy, _, component = self.targets.get(text, text).rpartition("%")
        return tuple(f"{proxy}%{space}" for space in _STORAGE.get(component, ())) if proxy else ()

    def _refusal(self, reason: str) -> Refusal:
        return Refusal(Code.UNSUPPORTED, reason, self.source)

    def _loop(self, group: Sequence[Classified], launch: Launch) -> None:
        opening, *body, closing = group
        counter, _, limits = without_blanks(masked(opening.rest)).partition("=")
        first, last, *step = split(limits)
        kinds = [statement.kind for statement in body]
        if step not in ([], ["1"]) or (kinds != ["call"] and set(kinds) != {"assignment"}):
            raise self._refusal(f"the loop over {counter} holds more than formulas or one call of a kernel")
        ends = (self._operand(first, launch), self._operand(last, launch))
        if kinds == ["call"]:
            loop, reduced = self._call(body[0], counter, ends, launch), []
        else:
            formulas = [self._formula(_text(statement), counter, launch) for statement in body]
            loop = Loop(*ends, tuple(formula for formula, _ in formulas))
            reduced = [(target, formula.reduction) for formula, target in formulas if formula.reduction]
            read = {launch.operands[n].text for formula in loop.formulas for n in formula.operands}
            if len(read | dict(reduced).keys()) < len(read) + len(reduced):
                raise self._refusal("a loop uses the variable of a reduction that is not finished")
        launch.loops.append(loop)
        launch.sites.append(Site(opening, closing, tuple(reduced)))

    def _call(self, statement: Classified, counter: str, ends: tuple[int, int], launch: Launch) -> Loop:
        text = without_blanks(masked(statement.rest))
        callee = self.callee(text.partition("(")[0])
        actuals: list[int | None] = []
        for actual in split(bracketed(text)[0]):
            whole = re.sub(rf"\((?::,)*{counter}\)$", "", actual)
            if counter in names(whole) and whole != counter:
                raise self._refusal(f"the kernel's argument {actual} is not understood")
            actuals.append(None if whole == counter else self._operand(whole, launch))
        variables = tuple((key, self._operand(key, launch)) for key in callee.variables)
        return Loop(*ends, kernel=callee.folder, actuals=tuple(actuals), variables=variables)

    def _formula(self, text: str, counter: str, launch: Launch) -> tuple[Formula, str]:
        """With the text of its target."""
        target, value = split(text, "=")
        own, reduction, stored = re.escape(target), "", None
        if self._spaces(target.removesuffix(f"({counter})")) and target.endswith(f"({counter})"):
            stored = self._operand(target.removesuffix(f"({counter})"), launch)
            if re.fullmatch(r"(real|int)\(#*\)", outline(value)) and self._has_kind_of(target, value):
                value = split(bracketed(value)[0])[0]
        elif counter in names(target):
            raise self._refusal(f"{target} is not the data of a field")
        elif found := re.fullmatch(rf"{own}\+(.*)", value):
            reduction, value = "sum", found[1]
        elif re.fullmatch(r"(min|max)\(#*\)", outline(value)) and re.match(rf"...\({own},", value):
            reduction, value = f"{value[:3]}val", f"{value[:3]}({value[len(target) + 5 :]}"
            value = bracketed(value)[0] if len(split(bracketed(value)[0])) == 1 else value
        else:
            raise self._refusal(f"the loop sets {target}, and that is no sum, minimum or maximum")
        template = self._template(value, counter, launch)
        operands = [*([] if stored is None else [stored]), *map(int, re.findall(r"\{(\d+)\}", template))]
        if not any(launch.operands[n].spaces for n in operands):
            raise self._refusal(f"the reduction to {target} reads no field")
        is_double = bool(reduction) and self.dtype(self._declaration(target)) == "f8"
        return Formula(stored, template, tuple(dict.fromkeys(operands)), reduction, is_double), target

    def _has_kind_of(self, target: str, conversion: str) -> bool:
        """Whether the assignment would convert in the same way."""
        kind = split(bracketed(conversion)[0])[-1].removeprefix("kind=")
        base = "real" if conversion.startswith("real") else "integer"
        declared = self.declared.get(names(target)[0])
        return declared in (f"{base}(kind={kind})", f"type(field_{kind}_proxy_type)")

    def _template(self, text: str, counter: str, launch: Launch) -> str:
        found = list(_TOKEN.finditer(outline(text)))
        if sum(len(each[0]) for each in found) != len(text):
            raise self._refusal(f"the formula {text} is not understood")
        pieces = []
        for token in (text[each.start() : each.end()] for each in found):
            function, whole = token.partition("(")[0], token.removesuffix(f"({counter})")
            if re.fullmatch(r"[-+*/]+|\d+(_i_def)?", token):
                pieces.append(token.removesuffix("_i_def"))
            elif function in ("", *_FUNCTIONS) and function != token and function not in self.declared:
                inner = (self._template(item, counter, launch) for item in split(bracketed(token)[0]))
                pieces.append(f"{function}({', '.join(inner)})")
            elif self._is_operand(token, whole, counter):
                pieces.append(f"{{{self._operand(whole, launch)}}}")
            else:
                raise self._refusal(f"{token} is neither a field's value at the dof nor a scalar")
        return " ".join(pieces)

    def _is_operand(self, token: str, whole: str, counter: str) -> bool:
        if counter in names(whole):
            return False
        if token != whole:
            return len(self._spaces(whole)) == 1
        is_variable = self.declared.get(token.partition("(")[0], "").startswith(("real", "integer"))
        return bool(re.fullmatch(_NUMBER, token)) or (is_variable and not self._spaces(names(token)[0]))

    def _operand(self, text: str, launch: Launch) -> int:
        operand = Operand(text, self._spaces(text), self.dtype(self._declaration(text)), self._likely(text))
        if operand not in launch.operands:
            launch.operands.append(operand)
        return launch.operands.index(operand)

    def _declaration(self, text: str) -> str:
        if re.fullmatch(rf"-?{_NUMBER}|\.(true|false)\.(_\w+)?", text):
            number, _, kind = text.partition("_")
            base = (
                "logical" if number.endswith("e.") else "integer" if number.strip("-").isdigit() else "real"
            )
            return f"{base}(kind={kind or ('real64' if 'd' in number else '4')})"
        return self.declared.get(text.partition("%")[0].partition("(")[0], "")

    def _likely(self, text: str) -> int | None:
        stencil = self.targets.get(self.targets.get(text, "").removesuffix("%get_whole_dofmap()"), "")
        if found := re.search(r"%get_stencil\w*_dofmap\(\w+,(.*)\)", stencil):
            text = found[1]
        if found := re.fullmatch(r"(-?\d+)(_\w+)?|\.(true|false)\.(_\w+)?", text):
            return int(found[1] or found[3] == "true")
        return self.constants.get(text)


def _text(statement: Classified) -> str:
    return without_blanks(masked(statement.text))


def _groups(statements: Sequence[Classified]) -> Iterator[Sequence[Classified]]:
    """Each outermost DO construct, each test of a halo with its exchange, and each other statement alone."""
    start = depth = 0
    for end, statement in enumerate(statements, 1):
        depth += statement.kind.startswith("do") - _text(statement).startswith("enddo")
        texts = [_text(each) for each in statements[start : start + 3]]
        is_exchange = _IF_DIRTY.fullmatch(texts[0]) and texts[2:] == ["endif"]
        if not depth and (end == start + 3 or not is_exchange):
            yield statements[start:end]
            start = end
