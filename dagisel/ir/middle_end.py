"""--link, --internalize and --optimize. LLVM does them, in the child; this edits the text before and after."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Final

from dagisel.errors import CompileError
from dagisel.ir import llvm
from dagisel.options import Options

_NAME: Final = r'("[^"]*"|[-\w.$]+)'
_DEFINITION: Final = rf"^(?:define [^@\n]*@{_NAME}|@{_NAME} = (?!external |extern_weak )).*"
_PLAIN: Final = r'"[^"]*"|[^()"\n]'
_PARAMETERS: Final = rf"\((?:{_PLAIN}|\((?:{_PLAIN}|\((?:{_PLAIN})*\))*\))*\)"  # as deep as `initializes((0, 4))`
_HEADER: Final = rf"^(define [^@\n]*@{_NAME}{_PARAMETERS}(?: \w*unnamed_addr)?(?: addrspace\(\d+\))?)(?: #(\d+))?"
_EXPORTING_WORDS: Final = (
    r"(define |@.*? = )(?:(?:linkonce|weak)(?:_odr)? |available_externally |common )?(?:dso_local )?"
    r"(?:hidden |protected )?"
)
_ENTRY: Final = r"define [^@]*\b(?:spir_kernel|amdgpu_(?!gfx)\w+) "
# A negative last operand has bit 31 set.
_VOLATILE_CALL: Final = (
    r"^(  .*call .*?@)(llvm\.amdgcn\.[\w.]*(?:buffer\.(?:load|store|atomic)|image\.|load\.(?:to\.)?lds)[\w.]*)"
    r"(\(.*i32 [a-z ]*-\d+\))(?: #\d+)?"
)
_HIDING: Final = "dagisel.volatile."
# The variables by which ROCm's libraries are set up, with the values that are right for any program.
_SAFE_CONTROLS: Final = {"daz_opt": 0, "finite_only_opt": 0, "unsafe_math_opt": 0, "correctly_rounded_sqrt32": 1}


def link_and_optimize(text: str, options: Options, triple: str, chip: str, code_object_version: int) -> str:
    """`text` is canonical, and so is the result."""
    defined = re.findall(_DEFINITION, text, re.MULTILINE)
    own = {function or variable for function, variable in defined}
    exported = {variable for _, variable in defined} if options.internalize else own
    named = re.search(r'^attributes .*"target-features"="([^"]*)"', text, re.MULTILINE)
    features = _features(named[1] if named else "", options)
    libraries = [(path, _read_library(path)) for path in options.link]
    if libraries:
        libraries.append(("of defaults", _controls(chip, "+wavefrontsize64" in features, code_object_version)))

    def attributes_of(name: str, attributes: str) -> str:
        """A library's function runs as its callers do, or it could not be inlined, nor called in wave64."""
        given = re.search(r'"target-features"="([^"]*)"', attributes)
        dropped = "features" if name in own and not options.retarget else "features|cpu"
        attributes = re.sub(rf'"target-(?:{dropped})"="[^"]*"', "", attributes)
        if options.optimize and " optnone " in attributes:  # clang -O0 puts both on every function
            inlining = "alwaysinline" if name.startswith("__clang_ocl_kern_imp_") else ""
            attributes = attributes.replace(" optnone ", " ").replace(" noinline ", f" {inlining} ")
        wanted = _features(given[1] if given else "", options) if name in own else features
        return f'{attributes} "target-features"="{wanted}"'

    while True:
        if libraries:
            text = llvm.transform("link", text, libraries)
        text = _internalized(text, exported)
        if options.internalize:
            text = llvm.transform("prune", text)
        text = _with_attributes(text, attributes_of)
        if not options.optimize:
            return text
        declared = _declared(text)
        text = _show_volatile(llvm.transform("optimize", _hide_volatile(text), triple, chip))
        if not libraries or _declared(text) <= declared:  # lowering printf, for one, calls the library anew
            return text


def _read_library(path: str) -> bytes | str:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise CompileError(error.strerror or "cannot be read", path) from None
    return data if data.startswith(llvm.BITCODE_MAGIC) else data.decode("utf-8-sig", "replace")


def _features(named: str, options: Options) -> str:
    """Those that the IR and the options name, with exactly one size of wave."""
    words = [*([] if options.retarget else named.split(",")), *options.mattr.split(",")]
    switches = {word[1:]: word[0] == "+" for word in words if word}
    is_wide = switches.get("wavefrontsize64", not switches.get("wavefrontsize32", True))
    switches.update(wavefrontsize32=not is_wide, wavefrontsize64=is_wide)
    return ",".join(["-+"[on] + name for name, on in switches.items()])


def _controls(chip: str, is_wave64: bool, code_object_version: int) -> str:
    """What ROCm's oclc_*.bc files define. It comes last, so any of those that is given wins."""
    digits = re.sub(r"\D", "", chip).ljust(4, "0")
    words = {
        "ISA_version": int(digits[:2]) * 1000 + int(digits[2]) * 100 + int(digits[3]),
        "ABI_version": 100 * code_object_version,
        "wavefrontsize_log2": 5 + is_wave64,
    }
    flags = _SAFE_CONTROLS | {"wavefrontsize64": int(is_wave64)}
    return "".join(
        [
            f"@__oclc_{name} = addrspace(4) constant {type} {value}\n"
            for type, values in (("i32", words), ("i8", flags))
            for name, value in values.items()
        ]
    )


def _declared(text: str) -> set[str]:
    return set(re.findall(rf"^declare [^@\n]*@(?!llvm\.){_NAME}", text, re.MULTILINE))


def _internalized(text: str, exported: set[str]) -> str:
    """An internal function goes once it is inlined. Kernels and shaders stay."""

    def internal(line: re.Match[str]) -> str:
        if (line[1] or line[2]) in exported or re.match(_ENTRY, line[0]):
            return line[0]
        words = re.match(_EXPORTING_WORDS, line[0])
        assert words is not None
        rest = line[0][words.end() :]
        if rest.startswith(("internal ", "private ", "appending ")):
            return line[0]
        return f"{words[1]}internal {rest}"

    return re.sub(_DEFINITION, internal, text, flags=re.MULTILINE)


def _with_attributes(text: str, attributes_of: Callable[[str, str], str]) -> str:
    """Functions share their groups of attributes, so each that is edited becomes a new group."""
    groups = dict(re.findall(r"^attributes #(\d+) = \{(.*)\}", text, re.MULTILINE))
    first = max(map(int, groups), default=0) + 1
    added: dict[str, int] = {}

    def edited(header: re.Match[str]) -> str:
        attributes = attributes_of(header[2], groups.get(header[3], ""))
        return f"{header[1]} #{added.setdefault(attributes, first + len(added))}"

    text = re.sub(_HEADER, edited, text, flags=re.MULTILINE)
    return text + "".join([f"\nattributes #{number} = {{{attributes} }}" for attributes, number in added.items()])


def _hide_volatile(text: str) -> str:
    """LLVM's passes merge, hoist and drop buffer accesses whatever bit 31 says. They leave unknown functions alone."""
    declarations: dict[str, str] = {}

    def hidden(call: re.Match[str]) -> str:
        if call[2] not in declarations:
            declared = re.search(rf"^(declare .*@){re.escape(call[2])}(\(.*\))", text, re.MULTILINE)
            assert declared is not None
            parameters = re.sub(r" (?:immarg|readonly|writeonly|readnone)", "", declared[2])
            # `nomerge` keeps the constant operands constant.
            attributes = 'nomerge nounwind nocallback "amdgpu-no-implicitarg-ptr"'
            declarations[call[2]] = f"\n{declared[1]}{_HIDING}{call[2]}{parameters} {attributes}"
        return call[1] + _HIDING + call[2] + call[3]

    return re.sub(_VOLATILE_CALL, hidden, text, flags=re.MULTILINE) + "".join(declarations.values())


def _show_volatile(text: str) -> str:
    """LLVM's parser declares an intrinsic where it meets a call of it."""
    text = re.sub(rf"^declare .*@{re.escape(_HIDING)}.*", "", text, flags=re.MULTILINE)
    return text.replace(f"@{_HIDING}", "@")
