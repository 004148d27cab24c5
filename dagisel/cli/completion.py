"""dagisel completion: a script that teaches a shell the commands and their options."""

import shtab

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.overview import whole_parser
from dagisel.target.chips import CHIPS

_EXAMPLES = """\
examples:
  dagisel completion bash > ~/.local/share/bash-completion/completions/dagisel
  dagisel completion zsh > ~/.zfunc/_dagisel"""
_PATHS = {"FILE": shtab.FILE, "LIB": shtab.FILE, "DIR": shtab.DIRECTORY, "CASE": shtab.DIRECTORY}


def add_arguments(parser: Command) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def main(args: Arguments) -> int:
    parser, commands = whole_parser(with_options=True)
    for action in [action for command in commands for action in command._actions]:
        if action.dest == "mcpu":
            action.choices = list(CHIPS)
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]
    print(shtab.complete(parser, args.shell))
    return 0
