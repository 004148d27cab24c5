"""The user's text or bitcode: has llvmlite parse and verify it, and finds places in it."""

import re
import sys
from functools import cache
from typing import Final

import llvmlite.binding as llvm

from dagisel.errors import CompileError
from dagisel.ir.model import Module, Value
from dagisel.ir.reader import UnreadableLine, read_module
from dagisel.ir.tokens import unquote

DATA_LAYOUT: Final = (
    "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-"
    "p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-"
    "n32:64-S32-A5-G1-ni:7:8:9"
)
MAX_INPUT_BYTES: Final = 64 << 20
_BITCODE_MAGIC: Final = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_PRINT_BITCODE: Final = "import sys, llvmlite.binding as b; print(b.parse_bitcode(sys.stdin.buffer.read()))"
_NAME: Final = r'(?:"[^"]*"|[-\w.$]+)'
_INSTRUCTION_START: Final = (
    rf"(?:(%{_NAME})\s*=\s*(?:(?:must|no)?tail\s+)?\w+|(?<![-\w.$%@!])(?:store|br|switch|ret|fence|unreachable|call"
    r"|load|atomicrmw|cmpxchg|invoke|resume|indirectbr|callbr)(?![-\w.$:]))(?! void @llvm\.dbg\.)"
)


@cache
def _configure_llvm() -> None:
    # Otherwise invalid IR with debug information aborts the process inside the parser.
    llvm.set_option("dagisel", "-disable-auto-upgrade-debug-info")


class Source:
    def __init__(self, data: str | bytes, name: str) -> None:
        self.name = name
        self.has_lines = not (isinstance(data, bytes) and data.startswith(_BITCODE_MAGIC))
        if isinstance(data, str):
            self.text = data.removeprefix("\ufeff")
        else:
            self.text = data.decode("utf-8-sig", "replace") if self.has_lines else self._disassemble(data)

    def _disassemble(self, bitcode: bytes) -> str:
        import subprocess

        # In another process, because LLVM's reader can crash on damaged bitcode.
        done = subprocess.run([sys.executable, "-P", "-c", _PRINT_BITCODE], input=bitcode, capture_output=True)
        if done.returncode:
            raise CompileError("the bitcode is damaged or invalid, or was written by a newer LLVM", self.name)
        return done.stdout.decode("utf-8", "replace")

    def read(self) -> Module:
        try:
            return read_module(self._canonical_text())
        except UnreadableLine as error:
            raise self.error(str(error), error.symbol, error.where) from None

    def _canonical_text(self) -> str:
        text = self.text
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise CompileError("a NUL byte: this is not LLVM IR in UTF-8", self.name, line)
        # The layout decides default alignments while parsing. It goes on the first line, to keep line numbers.
        text = f'target datalayout = "{DATA_LAYOUT}" ' + re.sub(r'target +datalayout *= *"[^"\n]*"', "", text)
        _configure_llvm()
        try:
            with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
                module.verify()
                return str(module)
        except RuntimeError as error:
            raise self._llvm_error(str(error)) from None

    def _llvm_error(self, report: str) -> CompileError:
        syntax = re.search(r"<string>:(\d+):\d+: error: (.*)", report)
        if syntax:
            return CompileError(syntax[2], self.name, int(syntax[1]) if self.has_lines else 0)
        # The verifier prints the instructions at fault, the user last.
        message, *culprits = report.strip().split("\n")
        printed = [line.strip() for line in culprits if line.startswith("  ")][:2]
        start = self.text.find(printed[-1].partition(", align")[0].partition(", !")[0]) if printed else -1
        detail = f": {printed[-1]}" if printed else ""
        return CompileError(f"invalid IR: {message.rstrip('!')}{detail}", self.name, self._line_at(start))

    def _line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1 if offset >= 0 and self.has_lines else 0

    def places(self, symbol: str) -> list[tuple[int, str]]:
        """The line where a symbol is defined, then the line and name of each of its instructions, as written."""
        code = re.sub(r'("[^"]*")|;.*', lambda match: match[1] or "", self.text)
        definition = rf"^\s*(?:(?:define|declare)\b[^@]*@({_NAME})|@({_NAME})\s*=)"
        found = list(re.finditer(definition, code, re.MULTILINE))
        for match, following in zip(found, [*found[1:], None], strict=False):
            name = match[1] or match[2]
            if symbol not in (
                unquote(name) if name[0] == '"' else name,
                name.isdigit() and f"__unnamed_{int(name) + 1}",
            ):
                continue
            offset = match.end()
            places = [(code.count("\n", 0, offset) + 1, "")]
            starts = re.compile(rf'{_INSTRUCTION_START}|("[^"]*")')
            for start in starts.finditer(code, offset, following.start() if following else len(code)):
                if not start[2]:
                    places.append((places[-1][0] + code.count("\n", offset, start.start()), start[1] or ""))
                    offset = start.start()
            return places
        return []

    def error(self, message: str, symbol: str, where: Value | None) -> CompileError:
        places = self.places(symbol) if self.has_lines else []
        position = where.ordinal + 1 if where is not None and where.ordinal + 1 < len(places) else 0
        return CompileError(
            f"in @{symbol}: {message}" if symbol else message, self.name, places[position][0] if places else 0
        )
