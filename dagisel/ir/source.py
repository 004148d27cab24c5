"""The user's text or bitcode: screens it, turns it into a module, and finds places in it."""

import codecs
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Final

from dagisel.errors import CompileError
from dagisel.host import NO_FORK
from dagisel.ir import llvm
from dagisel.ir.model import Module, Written
from dagisel.ir.reader import Draft, UnreadableLine, check_strings, lines_to_read
from dagisel.ir.spellings import STRING_OR_COMMENT, respell_floats, split_triple
from dagisel.ir.tokens import unquote
from dagisel.options import Options

DATA_LAYOUT: Final = (
    "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-"
    "p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-"
    "n32:64-S32-A5-G1-ni:7:8:9"
)
MAX_INPUT_BYTES: Final = 64 << 20  # about a million instructions; a device or a pipe may never end
MAX_NESTING: Final = 128  # the reader recurses a few frames for each level, and Python allows a thousand
MAX_NAMED_TYPES: Final = 10_000  # LLVM takes quadratic time over a chain of them
_TOO_DEEP: Final = f"types or constants are nested more than {MAX_NESTING} deep"
_BRACKET_STEPS: Final = bytes.maketrans(b"([{<)]}>", b"\x01\x01\x01\x01\xff\xff\xff\xff")
_NOT_BRACKETS: Final = bytes([byte for byte in range(256) if byte not in b"([{<)]}>"])
_LAYOUT_LINE: Final = r'target[ \t]+datalayout[ \t]*=[ \t]*"[^"\n]*"'
_SNIFFED_CHARACTERS: Final = 1 << 16  # a language shows in its first pages, and an error should come at once
_OTHER_LANGUAGES: Final = (
    (r"^dagisel-mir\b", "machine IR, which can be compiled but not viewed"),
    (r"^---(?: \||\s*\nname:)", "MIR, but dagisel reads LLVM IR"),
    (r"^[ \t]*(?:\.amdgcn_target|\.text|s_endpgm)\b", "assembly, but dagisel reads LLVM IR"),
    (r"^module (?:attributes )?\{", "MLIR, but dagisel reads LLVM IR"),
    (
        r"^(?:# *(?:include|define|pragma)|(?:__)?kernel|__global__|extern|static|typedef|void|int|float)\b",
        "C, OpenCL or HIP source: turn it into LLVM IR first, with clang -target amdgcn-amd-amdhsa -S -emit-llvm",
    ),
)
_NAME: Final = r'(?:"[^"]*"|[-\w.$]+)'
_INSTRUCTION_START: Final = (
    rf"(?:(%{_NAME})\s*=\s*(?:(?:must|no)?tail\s+)?\w+|(?<![-\w.$%@!])(?:store|br|switch|ret|fence|unreachable|call"
    r"|load|atomicrmw|cmpxchg|invoke|resume|indirectbr|callbr)(?![-\w.$:]))(?! void @llvm\.dbg\.)"
)


def _decode(data: str | bytes, name: str) -> str:
    """The IR as text. A byte that is not UTF-8 becomes an escape, which means the same in a string or a name."""
    if len(data) > MAX_INPUT_BYTES:
        raise CompileError(f"the input is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB", name)
    if isinstance(data, bytes) and data.startswith(llvm.BITCODE_MAGIC):
        try:
            return llvm.print_bitcode(data)
        except (llvm.Invalid, llvm.Crashed):
            raise CompileError("the bitcode is damaged or invalid, or was written by a newer LLVM", name) from None
    if isinstance(data, bytes) and data.startswith(b"\x7fELF"):
        raise CompileError("this is an ELF file, not LLVM IR: `dagisel disassemble` prints its code", name)
    if isinstance(data, bytes) and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CompileError("the file is in UTF-16: save it as UTF-8", name)
    text = (data if isinstance(data, str) else data.decode("utf-8", "surrogateescape")).removeprefix("\ufeff")
    if text.isascii():
        return text
    return re.sub(r"[\ud800-\udfff]", lambda match: f"\\{ord(match[0]) & 0xFF:02X}", text)


def _is_too_deep(text: str) -> bool:
    steps = re.sub(STRING_OR_COMMENT, "", text).encode().translate(_BRACKET_STEPS, _NOT_BRACKETS)
    return max(accumulate(memoryview(steps).cast("b")), default=0) > MAX_NESTING


def _with_many_brackets(lines: list[str]) -> list[str]:
    return [line for line in lines if len(line) > MAX_NESTING and sum(map(line.count, "([{<")) > MAX_NESTING]


class _EarlyDraft:
    """Most input is LLVM's own printing. It is read while LLVM parses it, and kept if LLVM prints the same lines."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.draft: Draft | None = None

    def start(self) -> None:
        if self.text.find("\nsource_filename = ", 0, _SNIFFED_CHARACTERS) < 0:
            return
        lines = lines_to_read(self.text)
        continued = "".join([line for line in lines if line.startswith("   ") or line.startswith("  switch")])
        try:
            self.draft = None if _with_many_brackets([*lines, continued]) else Draft(lines)
        except Exception:  # nothing has checked this text, and LLVM will say what is wrong with it
            self.draft = None


def _past_limits(text: str) -> str:
    """What in the text would stall LLVM's parser, if anything: it has no limits of its own."""
    has_few_types = len(text) < 8 * MAX_NAMED_TYPES or text.count("type") <= MAX_NAMED_TYPES
    if has_few_types and not re.search(r"<\s*(?:;|\d{6})", text):
        return ""
    code = re.sub(STRING_OR_COMMENT, "", text)
    if len(re.findall(r"=\s*type\b", code)) > MAX_NAMED_TYPES:
        return f"there are more than {MAX_NAMED_TYPES} named types"
    if vector := re.search(r"<\s*(\d{6,})", code):
        return f"a vector of {vector[1]} elements is too large"
    return ""


class Source:
    def __init__(self, data: str | bytes, name: str) -> None:
        self.name = name
        self.has_lines = not (isinstance(data, bytes) and data.startswith(llvm.BITCODE_MAGIC))
        self.text = _decode(data, name)
        self._is_prepared = False
        self._chip = ""  # that the IR named, before `prepare`

    def copy(self) -> "Source":
        twin = Source("", self.name)
        twin.text, twin.has_lines = self.text, self.has_lines
        twin._is_prepared, twin._chip = self._is_prepared, self._chip
        return twin

    def prepare(self, options: Options) -> None:
        """Links and optimizes, if that is asked for. The new text takes the place of the user's, as bitcode's does."""
        if self._is_prepared or not options.edits_ir:
            return
        with NO_FORK:
            from dagisel.ir.middle_end import link_and_optimize

        text, chip = self._with_our_target()
        text = self._canonical(text)
        named = re.search(r"gfx\d[-\w]*", options.mcpu or chip) or re.search(r'(?<="target-cpu"=")gfx\d[-\w]*', text)
        if named is None:
            raise CompileError("the IR names no chip: choose one with -mcpu, such as -mcpu=gfx1100", self.name)
        triple = re.search(r'(?<=\ntarget triple = ")[^"]*', text)
        version = Module(text).code_object_version or options.code_object_version or 6
        try:
            text = link_and_optimize(text, options, triple[0] if triple else "amdgcn-amd-amdhsa", named[0], version)
        except llvm.Invalid as error:
            raise CompileError(str(error).strip().partition("\n")[0], self.name) from None
        except llvm.Crashed:
            message = "LLVM crashed, or ran out of time or memory, while linking or optimizing"
            raise CompileError(message, self.name) from None
        self.text, self.has_lines, self._is_prepared = text, False, True
        self._chip = chip or ("" if options.mcpu else named[0])

    def read(self) -> Module:
        text, chip = self._with_our_target()
        early = _EarlyDraft(self.text)
        text = self._canonical(text, early.start)
        lines = lines_to_read(text)
        draft = early.draft if early.draft is not None and early.draft.lines == lines else None
        if draft is None and any(map(_is_too_deep, _with_many_brackets(lines))):
            raise CompileError(_TOO_DEEP, self.name)
        try:
            check_strings(text)
            module = (draft or Draft(lines)).finish(text)
        except UnreadableLine as error:
            raise self.error(str(error), error.symbol, error.where) from None
        for function in module.functions if chip else []:
            function.attributes.setdefault("target-cpu", chip)
        return module

    def _with_our_target(self) -> tuple[str, str]:
        """The text with the data layout and the triple that the parser needs, and the chip that its triple names."""
        if "\0" in self.text:
            line = self._line_at(self.text.index("\0"))
            raise CompileError("a NUL byte: this is not LLVM IR in UTF-8", self.name, line)
        if excess := _past_limits(self.text):
            raise CompileError(excess, self.name)
        text, chip = self.text, ""
        for match in re.finditer(r'target\s+triple\s*=\s*"([^"\n]+)"', text):
            if ";" not in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]:
                triple, chip = split_triple(match[1])
                if not triple.startswith("amdgcn"):
                    message = f"the target {triple} is not supported: dagisel compiles for amdgcn"
                    raise CompileError(message, self.name, self._line_at(match.start()))
                text = text[: match.start(1)] + triple + text[match.end(1) :]
                break
        # The layout decides default alignments while parsing. It goes on the first line, to keep line numbers.
        return f'target datalayout = "{DATA_LAYOUT}" ' + re.sub(_LAYOUT_LINE, "", text), chip or self._chip

    def _canonical(self, text: str, meanwhile: Callable[[], None] | None = None) -> str:
        try:
            try:
                return llvm.print_text(text, meanwhile)
            except llvm.Invalid:  # it may be a newer LLVM's
                return llvm.print_text(respell_floats(text))
        except llvm.Invalid as error:
            raise self._llvm_error(str(error)) from None
        except llvm.Crashed:
            if _is_too_deep(text):
                raise CompileError(_TOO_DEEP, self.name) from None
            message = "LLVM's parser crashes on this: it is invalid, or its metadata or types are chained too deeply"
            raise CompileError(message, self.name) from None

    def _llvm_error(self, report: str) -> CompileError:
        syntax = re.search(r"<string>:(\d+):\d+: error: (.*)", report)
        if syntax:
            for sign, advice in _OTHER_LANGUAGES if re.search("top-level|module asm", syntax[2]) else ():
                if re.search(sign, self.text[:_SNIFFED_CHARACTERS], re.MULTILINE):
                    return CompileError(f"this looks like {advice}", self.name)
            return CompileError(syntax[2], self.name, int(syntax[1]) if self.has_lines else 0)
        # The verifier prints the instructions at fault, the user last.
        message, *culprits = report.strip().split("\n")
        printed = [line.strip() for line in culprits if line.startswith("  ")][:2]
        start = self.text.find(printed[-1].partition(", align")[0].partition(", !")[0]) if printed else -1
        detail = f": {printed[-1]}" if printed else ""
        return CompileError(f"invalid IR: {message.rstrip('!')}{detail}", self.name, self._line_at(start))

    def _line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1 if offset >= 0 and self.has_lines else 0

    def line_of(self, words: str) -> int:
        return self._line_at(self.text.find(words))

    def places(self, symbol: str) -> list[tuple[int, str]]:
        """The line where a symbol is defined, then the line and name of each of its instructions, as written."""
        code = re.sub(r'("[^"]*")|;.*', lambda match: match[1] or "", self.text)
        definition = rf"^\s*(?:(?:define|declare)\b[^@]*@({_NAME})|@({_NAME})\s*=)"
        found = list(re.finditer(definition, code, re.MULTILINE))
        for match, following in zip(found, [*found[1:], None]):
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

    def error(self, message: str, symbol: str, where: Written | None) -> CompileError:
        places = self.places(symbol) if self.has_lines else []
        position = where.ordinal + 1 if where is not None and where.ordinal + 1 < len(places) else 0
        return CompileError(
            f"in @{symbol}: {message}" if symbol else message, self.name, places[position][0] if places else 0
        )
