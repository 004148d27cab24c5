"""The options of every command that compiles, and reading the file that they apply to."""

import sys
from typing import Final

from dagisel.api import Result
from dagisel.cli.arguments import HIDDEN, Arguments, Command
from dagisel.compilation import Compilation
from dagisel.errors import DagiselError
from dagisel.ir.source import MAX_INPUT_BYTES
from dagisel.options import Options
from dagisel.tables import read_text
from dagisel.target.chips import CHIPS

_PASS_FLAGS: Final = {
    "-enable-misched": "schedule",
    "-amdgpu-enable-delay-alu": "delays",
    "-amdgpu-enable-vopd": "pair",
}
# These allow llc something, or only change its comments. The same code is right with and without them.
_PERMISSIONS: Final = (
    "-asm-verbose", "-disable-verify", "-disable-promote-alloca-to-lds", "-amdgpu-function-calls",
    "-amdgpu-early-inline-all", "-enable-unsafe-fp-math", "-enable-no-nans-fp-math", "-enable-no-infs-fp-math",
    "-enable-no-signed-zeros-fp-math", "-enable-no-trapping-fp-math",
)  # fmt: skip


def _boolean(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise ValueError(f"{text!r} is not 0, 1, false or true")
    return text.lower() in ("1", "true")


def _only_off(text: str) -> bool:
    if _boolean(text):
        raise ValueError("dagisel selects instructions only on a DAG")
    return False


def _chip(text: str) -> str:
    if text == "help":
        print(*CHIPS, sep="\n")
        sys.exit()
    return text


def _features(text: str) -> str:
    if text in ("help", "+help"):
        print(read_text("targets/features.txt"), end="")
        sys.exit()
    return text


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ValueError(f"{text!r} is not a positive integer")
    return int(text)


def add_compile_options(parser: Command) -> None:
    add = parser.add_argument
    parser.group = "compiler options"
    add(
        "-mcpu",
        type=_chip,
        default="",
        metavar="CHIP",
        help="such as gfx1100, or help (default: the IR's)",
    )
    add("-mtriple", default="", metavar="TRIPLE", help="default: the IR's, or amdgcn-amd-amdhsa")
    add(
        "-mattr",
        type=_features,
        action="append",
        default=[],
        metavar="+A,-B",
        help="such as +cumode, or help",
    )
    add("-O", dest="opt_level", type=int, choices=range(4), default=2, help="optimization level (default: -O2)")
    add("-fp-contract", choices=("off", "on", "fast"), help="fuse multiply-adds never, where the IR allows, or always")
    add("--link", action="append", default=[], metavar="LIB", help="take what is used from a bitcode library")
    add("--optimize", action="store_true", help="run LLVM's O2 pipeline on the IR first, with inlining")
    add("--internalize", "-amdgpu-internalize-symbols", action="store_true", help="export no function but kernels")
    add("-amdhsa-code-object-version", type=int, choices=(4, 5, 6), default=0, help="default: the IR's, or 6")
    add("-verify-machineinstrs", action="store_true", help="run the verifiers after every pass")
    add("--retarget", action="store_true", help="ignore the chip and the features that the IR names")
    add("--disable", action="append", default=[], metavar="NAME", help="turn off an optional pass or a rule")
    add("--rules", action="append", default=[], metavar="FILE", help="add rules, or replace those of the same name")
    add("--max-vgprs", type=positive, default=0, metavar="N", help="use at most N vector registers")
    add("--max-sgprs", type=positive, default=0, metavar="N", help="use at most N scalar registers")

    parser.group = "llc's flags (docs/toolchain.md)"
    add("-march", choices=("amdgcn",), help="the only architecture")
    add("-relocation-model", choices=("static", "pic", "dynamic-no-pic"), help="the code suits any address")
    add("-code-model", choices=("tiny", "small", "kernel", "medium", "large"), help="the code suits any distance")
    add("-global-isel", "-fast-isel", nargs="?", const="1", type=_only_off, metavar="0", help="there is one selector")
    for flag, name in _PASS_FLAGS.items():
        add(flag, dest=flag, nargs="?", const="1", type=_boolean, metavar="0|1", help=f"0 is --disable {name}")
    add(*_PERMISSIONS, nargs="?", const="1", type=_boolean, help=HIDDEN)


def options_from(args: Arguments) -> Options:
    turned_off = [name for flag, name in _PASS_FLAGS.items() if getattr(args, flag) is False]
    return Options(
        mcpu=args.mcpu,
        mtriple=args.mtriple,
        mattr=",".join(args.mattr),
        opt_level=args.opt_level,
        verify=args.verify_machineinstrs,
        fuse_fma=args.fp_contract == "fast",
        never_fuse=args.fp_contract == "off",
        retarget=args.retarget,
        max_vgprs=args.max_vgprs,
        max_sgprs=args.max_sgprs,
        disable=tuple(name for names in [*args.disable, *turned_off] for name in names.split(",")),
        rules=tuple(args.rules),
        link=tuple(args.link),
        optimize=args.optimize,
        internalize=args.internalize,
        code_object_version=args.amdhsa_code_object_version,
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


def compile_file(path: str, args: Arguments) -> Result:
    compilation = open_compilation(path, options_from(args))
    compilation.run()
    return Result(compilation)
