"""Parses and verifies MLIR text with xDSL, and keeps the line of each operation."""

import bisect
import re
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, InputError, Source

# MLIR allows a block's label to be a number, and xDSL once printed them so, but it no longer reads them.
_NUMBERED_BLOCK = re.compile(r"\^(?=\d)")


@dataclass(frozen=True, slots=True)
class Document:
    file: str
    module: ModuleOp
    lines: dict[Operation, int]

    def source(self, operation: Operation) -> Source:
        return Source(self.file, self.lines.get(operation, 1))

    def refusal(self, operation: Operation, reason: str) -> InputError:
        line = self.source(operation).line
        return InputError(Diagnostic(self.file, line, "error", f"{operation.name} {reason}", Code.MLIR))


class _Parser(Parser):
    def __init__(self, text: str, file: str) -> None:
        context = Context()
        for name, dialect in get_all_dialects().items():
            context.register_dialect(name, dialect)
        super().__init__(context, text, file)
        self.starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.lines: dict[Operation, int] = {}
        self.undefined: dict[str, int] = {}  # where each such value is first used; xDSL notices at the end

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset)

    def parse_operation(self) -> Operation:
        line = self.line_at(self.pos)
        operation = super().parse_operation()
        self.lines[operation] = line
        self.undefined = {name: self.undefined.get(name, line) for name in self.forward_ssa_references}
        return operation


def parse(text: str, file: str) -> Document:
    """Raises InputError."""
    parser = None

    def invalid(line: int, cause: object) -> InputError:
        reason = f"this is not valid MLIR: {str(cause).strip().partition(chr(10))[0]}"
        return InputError(Diagnostic(file, line, "error", reason, Code.MLIR))

    try:
        parser = _Parser(_NUMBERED_BLOCK.sub("^block", text), file)
        document = Document(file, parser.parse_module(), parser.lines)
    except ParseError as error:
        lines = [parser.line_at(error.span.start)] if parser else [1]
        lines += parser.undefined.values() if parser and "not defined" in error.msg else ()
        raise invalid(min(lines), error.msg) from None
    except Exception as error:  # the dialects' own parsers raise whatever suits them
        raise invalid(parser.line_at(parser.pos) if parser else 1, error) from None
    for operation in document.module.walk(region_first=True):
        try:
            operation.verify(verify_nested_ops=False)
        except Exception as error:
            raise invalid(document.source(operation).line, error) from None
    return document
