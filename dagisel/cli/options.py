"""The options of every command that compiles, and reading the file that they apply to."""

import argparse
import sys

from dagisel.api import Result
from dagisel.errors import DagiselError
from dagisel.ir.source import MAX_INPUT_BYTES
from dagisel.options import Options
from dagisel.pipeline import Compilation


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("compiler options").add_argument
    add("-mcpu", default="", metavar="CHIP", help="such as gfx1100 or gfx1200 (default: the chip that the IR names)")
    add("-mtriple", default="", metavar="TRIPLE", help="default: the IR's, or amdgcn-amd-amdhsa")
    add("-mattr", action="append", default=[], metavar="+A,-B", help="features, such as +wavefrontsize64 or +cumode")
    add("-O", dest="opt_level", type=int, choices=range(4), default=2, help="optimization level (default: -O2)")
    add("-fp-contract", choices=("on", "fast"), default="on", help="fuse multiply-adds where the IR allows, or always")
    add("-verify-machineinstrs", action="store_true", help="run the verifiers after every pass")
    add("--retarget", action="store_true", help="ignore the chip and the features that the IR names")
    add("--disable", action="append", default=[], metavar="NAME", help="turn off an optional pass or a rule")
    add("--rules", action="append", default=[], metavar="FILE", help="add rules, or replace those of the same name")
    add("--max-vgprs", type=positive, default=0, metavar="N", help="use at most N vector registers")
    add("--max-sgprs", type=positive, default=0, metavar="N", help="use at most N scalar registers")


def options_from(args: argparse.Namespace) -> Options:
    return Options(
        mcpu=args.mcpu,
        mtriple=args.mtriple,
        mattr=",".join(args.mattr),
        opt_level=args.opt_level,
        verify=args.verify_machineinstrs,
        fuse_fma=args.fp_contract == "fast",
        retarget=args.retarget,
        max_vgprs=args.max_vgprs,
        max_sgprs=args.max_sgprs,
        disable=tuple(name for names in args.disable for name in names.split(",")),
        rules=tuple(args.rules),
    )


def open_compilation(path: str, options: Options) -> Compilation:
    """A compilation of a file, or of standard input for "-", that has not run yet."""
    try:
        # One byte past the limit is enough for the refusal, even if the file has no end.
        if path == "-":
            return Compilation(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1), "<stdin>", options)
        with open(path, "rb") as file:
            return Compilation(file.read(MAX_INPUT_BYTES + 1), path, options)
    except OSError as error:
        raise DagiselError(error.strerror or "cannot be read", path) from None


def compile_file(path: str, args: argparse.Namespace) -> Result:
    compilation = open_compilation(path, options_from(args))
    compilation.run()
    return Result(compilation)
