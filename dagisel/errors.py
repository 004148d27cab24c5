"""The errors that users see."""


class DagiselError(Exception):
    """Something is wrong with what the user gave; the command line prints it and exits with status 1."""

    def __init__(self, message: str, file: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: error: {self.message}" if place else f"error: {self.message}"


class CompileError(DagiselError):
    """The IR is invalid, or uses something that cannot be compiled right."""


# These are here because mypyc lays out a compiled subclass of a plain exception too small.
class EncodeError(DagiselError):
    """No form of the instruction holds these operands and fields."""


class AssemblyError(DagiselError):
    """The text is not valid assembly for the chip."""


class DecodeError(DagiselError):
    """The bytes are not a whole instruction of this chip."""


class TextError(DagiselError):
    """The text is not valid machine IR."""


class RuleError(DagiselError):
    """A mistake in a rule file."""
