"""Source positions and the one error that the checker raises."""

from typing import NamedTuple


class Position(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class CslError(Exception):
    """A mistake in the CSL. Code that knows no position leaves it to the enclosing expression."""

    def __init__(self, message: str, at: Position | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.notes: list[tuple[Position, str]] = []

    def locate(self, at: Position) -> None:
        """A position inside a library file says little, so the nearest one in user code replaces it."""
        if self.at is None or self.at.file.startswith("<"):
            self.at = at

    def __str__(self) -> str:
        lines = [f"{self.at or 'cslc'}: error: {self.message}"]
        lines += [f"{at}: note: {text}" for at, text in self.notes[:8] if at != self.at]
        return "\n".join(lines)


def not_emulated(what: str, at: Position | None = None) -> CslError:
    return CslError(f"{what} is not emulated", at)
