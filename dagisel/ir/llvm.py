"""Has llvmlite parse, upgrade, verify and print a module. Input that could crash LLVM goes to a child process."""

import os
import re
import sys
from functools import cache
from typing import Final

import llvmlite.binding as llvm

# Without this option, invalid IR with debug information aborts the process inside the parser.
_NO_ABORT: Final = "-disable-auto-upgrade-debug-info"
# LLVM follows chains of metadata, named types and aliases by recursion, so a long enough chain overflows its stack.
_CHAIN_LINK: Final = r"=\s*(?:distinct|!|type\b)|alias\s(?<!noalias\s)"
_MAX_DEPTH_IN_PROCESS: Final = 8000
_CHILD_SECONDS: Final = 120
_CHILD_MEMORY_BYTES: Final = 8 << 30
_INVALID: Final = 3  # the child's exit status when it prints LLVM's complaint
_CHILD: Final = f"""
import contextlib, sys
sys.path.append(sys.argv[2])
import llvmlite.binding as llvm
with contextlib.suppress(ImportError, ValueError, OSError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, ({_CHILD_MEMORY_BYTES}, {_CHILD_MEMORY_BYTES}))
llvm.set_option("dagisel", "{_NO_ABORT}")
data = sys.stdin.buffer.read()
try:
    module = llvm.parse_bitcode(data) if sys.argv[1] == "bitcode" else llvm.parse_assembly(data.decode())
    module.verify()
except RuntimeError as error:
    sys.stdout.buffer.write(str(error).encode())
    sys.exit({_INVALID})
sys.stdout.buffer.write(str(module).encode())
"""


class Invalid(Exception):
    """Holds the parser's or the verifier's report."""


class Crashed(Exception):
    """LLVM died, or ran out of time or memory."""


@cache
def _configure() -> None:
    llvm.set_option("dagisel", _NO_ABORT)


def print_text(text: str, nesting: int) -> str:
    """`nesting` is how deep the text's brackets go, and so how much each link can add to a chain."""
    most_links = _MAX_DEPTH_IN_PROCESS // max(nesting, 2)
    # Counting is quicker than matching, and no link is without one of these.
    if text.count("=") + text.count("alias") > most_links and len(re.findall(_CHAIN_LINK, text)) > most_links:
        return _print_in_child("text", text.encode())
    _configure()
    try:
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            return str(module)
    except RuntimeError as error:
        raise Invalid(str(error)) from None
    except UnicodeDecodeError as error:  # the report quotes a name that is not UTF-8
        raise Invalid(error.object.decode("utf-8", "replace")) from None


def print_bitcode(bitcode: bytes) -> str:
    return _print_in_child("bitcode", bitcode)


def _print_in_child(form: str, data: bytes) -> str:
    import subprocess

    site = os.path.normpath(os.path.join(llvm.__file__, "../../.."))
    try:
        command = [sys.executable, "-P", "-c", _CHILD, form, site]
        done = subprocess.run(command, input=data, capture_output=True, timeout=_CHILD_SECONDS)
    except subprocess.TimeoutExpired:
        raise Crashed from None
    printed = done.stdout.decode("utf-8", "replace")
    if done.returncode:
        raise Invalid(printed) if done.returncode == _INVALID else Crashed()
    return printed
