"""Reads a command's words as llc does: an option takes one dash or two, and a flag takes a value only after "=".

Options are declared in argparse's terms, and argparse writes the help, the usage and the errors. It is not loaded
otherwise, as setting it up takes longer than compiling a small kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from argparse import ArgumentParser

HIDDEN = "==SUPPRESS=="  # as a help text or a usage; argparse's own word for it


class Arguments:
    """Has an attribute for each option."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


class _Option:
    def __init__(self, names: tuple[str, ...], group: str, settings: dict[str, Any]) -> None:
        self.names, self.group, self.settings = names, group, settings
        self.dest: str = settings.get("dest") or names[0].lstrip("-").replace("-", "_")
        self.action: str = settings.get("action", "store")
        self.nargs: str = settings.get("nargs", "")
        self.default = settings.get("default", False if self.action == "store_true" else None)
        assert self.action in ("store", "store_true", "append")
        assert self.nargs in (("", "?") if names[0][0] == "-" else ("", "?", "*", "+"))


def _is_option(word: str) -> bool:
    """Neither standard input nor a negative number is one."""
    return word.startswith("-") and word != "-" and not word[1].isdigit()


class Command:
    def __init__(self, prog: str, description: str = "", usage: str | None = None) -> None:
        self.prog, self.description, self.usage = prog, description, usage
        self.epilog = ""
        self.group = ""  # the heading, in the help, of the options that are added next
        self._options: list[_Option] = []

    def add_argument(self, *names: str, **settings: Any) -> None:
        self._options.append(_Option(names, self.group, settings))

    def add_to(self, parser: ArgumentParser) -> ArgumentParser:
        headings = dict.fromkeys([option.group for option in self._options])
        groups = {heading: parser.add_argument_group(heading) if heading else parser for heading in headings}
        for option in self._options:
            groups[option.group].add_argument(*option.names, **option.settings)
        return parser

    def _described(self) -> ArgumentParser:
        from argparse import ArgumentParser, RawDescriptionHelpFormatter

        texts = self.prog, self.usage, self.description, self.epilog
        return self.add_to(ArgumentParser(*texts, formatter_class=RawDescriptionHelpFormatter))

    def error(self, message: str) -> NoReturn:
        self._described().error(message)

    def parse(self, words: Sequence[str], args: Arguments) -> Arguments:
        """Adds to the options that `args` has already."""
        values = vars(args)
        for option in self._options:
            values.setdefault(option.dest, option.default)
        named = {name.lstrip("-"): option for option in self._options for name in option.names if name[0] == "-"}
        end = words.index("--") if "--" in words else len(words)
        pending, operands = [*words[:end]][::-1], []
        while pending:
            word = pending.pop()
            if not _is_option(word):
                operands.append(word)
                continue
            name, equals, text = word.lstrip("-").partition("=")
            if name[:1] in ("O", "j") and name[1:].isdigit() and not equals:
                name, equals, text = name[0], "=", name[1:]
            if name in ("h", "help"):
                self._described().parse_args(["--help"])
            if name not in named:
                self.error(f"unrecognized arguments: {word}")
            self._take(named[name], text if equals else None, pending, values)
        # The files after "--" must not look like options to whatever is given them next.
        self._place([*operands, *[f"./{word}" if _is_option(word) else word for word in words[end + 1 :]]], values)
        return args

    def _take(self, option: _Option, text: str | None, pending: list[str], values: dict[str, Any]) -> None:
        if option.action == "store_true":
            if text is not None:
                self._refuse(option, f"ignored explicit argument {text!r}")
            values[option.dest] = True
            return
        if text is None and option.nargs == "?":
            text = option.settings["const"]
        elif text is None and pending and not _is_option(pending[-1]):
            text = pending.pop()
        if text is None:
            self._refuse(option, "expected one argument")
        value = self._value(option, text)
        values[option.dest] = [*(values[option.dest] or []), value] if option.action == "append" else value

    def _place(self, operands: list[str], values: dict[str, Any]) -> None:
        for option in [option for option in self._options if option.names[0][0] != "-"]:
            is_list = option.nargs in ("*", "+")
            taken = [self._value(option, text) for text in (operands if is_list else operands[:1])]
            del operands[: len(taken)]
            if taken:
                values[option.dest] = taken if is_list else taken[0]
            elif option.nargs in ("", "+"):
                self.error(f"the following arguments are required: {option.settings.get('metavar', option.dest)}")
            elif is_list and option.default is None:
                values[option.dest] = []
        if operands:
            self.error(f"unrecognized arguments: {' '.join(operands)}")

    def _value(self, option: _Option, text: str) -> object:
        convert: Callable[[str], object] = option.settings.get("type", str)
        choices: Collection[object] | None = option.settings.get("choices")
        try:
            value = convert(text)
        except ValueError as error:
            self._refuse(option, f"{text!r} is not an integer" if convert is int else str(error))
        if choices is not None and value not in choices:
            self._refuse(option, f"invalid choice: {value!r} (choose from {', '.join(map(repr, choices))})")
        return value

    def _refuse(self, option: _Option, reason: str) -> NoReturn:
        self.error(f"argument {'/'.join(option.names)}: {reason}")
