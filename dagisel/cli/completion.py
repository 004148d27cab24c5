"""dagisel completion: a script that teaches a shell the commands and their options."""

import argparse

import shtab

from dagisel.cli.main import whole_parser
from dagisel.target.chips import CHIPS

_EXAMPLES = """\
examples:
  dagisel completion bash > ~/.local/share/bash-completion/completions/dagisel
  dagisel completion zsh > ~/.zfunc/_dagisel"""
_PATHS = {"FILE": shtab.FILE, "LIB": shtab.FILE, "DIR": shtab.DIRECTORY, "CASE": shtab.DIRECTORY}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def main(args: argparse.Namespace) -> int:
    parser, commands = whole_parser()
    for action in [action for command in commands for action in command._actions]:
        if action.dest == "mcpu":
            action.choices = list(CHIPS)
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]
    print(shtab.complete(parser, args.shell))
    return 0
