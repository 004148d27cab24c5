"""What the IR says of kernels and their arguments that only a runtime reads. Keys are spelled as in the note."""

import re
from typing import Final

from dagisel.emit.program import Program
from dagisel.ir.model import Function, Module, Value
from dagisel.ir.tokens import unescape, unquote
from dagisel.ir.types import LOCAL, POINTER, Type

Entry = dict[str, int | str | bool]

_SPACES: Final = {0: "generic", 1: "global", 2: "region", 3: "local", 4: "constant", 5: "private"}
_OPAQUE_KINDS: Final = {"sampler_t": "sampler", "queue_t": "queue"}
_IMAGE: Final = r"image(?:1d(?:_array|_buffer)?|2d(?:_array)?(?:_msaa)?(?:_depth)?|3d)_t"
_INTEGERS: Final = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}


def _strings(node: str) -> list[str]:
    return [unquote(quoted) if quoted else "" for quoted in re.findall(r'[{ ](?:!("[^"]*")|[^,"]+)(?=[,}])', node)]


def _integers(node: str) -> list[int]:
    return [int(digits) & 0xFFFFFFFF for digits in re.findall(r"[{ ]i\d+ (-?\d+)", node)]


def _named_nodes(module: Module, name: str) -> list[str]:
    return [module.metadata(reference) for reference in re.findall(r"!\d+", module.metadata(f"!{name}"))]


def printf_formats(module: Module) -> list[str] | None:
    if not module.has_printf:
        return None
    return [text for node in _named_nodes(module, "llvm.printf.fmts") for text in _strings(node)[:1]]


def kernel_properties(module: Module, function: Function) -> dict[str, object]:
    found: dict[str, object] = {}
    attributes = function.attributes
    for node in _named_nodes(module, "opencl.ocl.version")[:1] if module.is_opencl else ():
        if len(version := _integers(node)) > 1:
            found |= {".language": "OpenCL C", ".language_version": version[:2]}
    if node := module.attached(function.metadata, "work_group_size_hint"):
        if len(sizes := _integers(node)) == 3:
            found[".workgroup_size_hint"] = sizes
    if node := module.attached(function.metadata, "vec_type_hint"):
        found[".vec_type_hint"] = _hinted_type(node)
    if handle := module.attached(function.metadata, "associated").partition("@")[2][:-1]:
        found[".device_enqueue_symbol"] = unquote(handle) if handle[0] == '"' else handle
    for axis, count in zip("xyz", attributes.get("amdgpu-max-num-workgroups", "").split(",")):
        if count.isdecimal() and 0 < int(count) < 0xFFFFFFFF:
            found[f".max_num_workgroups_{axis}"] = int(count)
    for kind in ("fini", "init"):
        if f"device-{kind}" in attributes:
            found[".kind"] = kind
    return found


def _hinted_type(node: str) -> str:
    """OpenCL's name for the type in a node such as !{<4 x i32> poison, i32 1}, whose flag says that it is signed."""
    hint = re.match(r"!\{(?:<(\d+) x )?(half|float|double|i\d+)\b.*, i\d+ (\w+)\}", node)
    if hint is None:
        return "unknown"
    sign = "u" if hint[2][0] == "i" and hint[3] in ("0", "false") else ""
    return sign + _INTEGERS.get(hint[2], hint[2]) + (hint[1] or "")


def add_pal_metadata(module: Module, program: Program) -> None:
    """The front end's own, in either form. Only PAL reads it."""
    if program.system != "amdpal":
        return
    for name in ("!amdgpu.pal.metadata.msgpack", "!amdgpu.pal.metadata"):
        if first := re.search(r"!\d+", module.metadata(name)):
            node = module.metadata(first[0])
            if name.endswith("msgpack"):
                program.pal = b"".join([unescape(text) for text in re.findall(r'"[^"]*"', node)[:1]])
            else:
                program.pal_registers = [int(number) & 0xFFFFFFFF for number in re.findall(r"i\d+ (-?\d+)", node)]
            return


def opencl_qualifiers(module: Module, function: Function) -> list[dict[str, str]]:
    """For each argument, its string in each of the !kernel_arg_ nodes."""
    found: list[dict[str, str]] = [{} for _ in function.args]
    for kind in ("name", "type", "base_type", "access_qual", "type_qual") if "!kernel_" in function.metadata else ():
        for own, text in zip(found, _strings(module.attached(function.metadata, f"kernel_arg_{kind}"))):
            own[kind] = text
    return found


def describe_argument(argument: Value, type: Type, offset: int, opencl: dict[str, str]) -> Entry:
    """`type` is what the kernel's segment holds."""
    attributes, name = argument.attributes[0], argument.name[1:]
    entry: Entry = {".offset": offset, ".size": type.size, ".value_kind": "by_value"}
    if name := opencl.get("name", "" if name.isdigit() else unquote(name) if name[0] == '"' else name):
        entry[".name"] = name
    kind = ""
    if opencl:
        base, qualifiers = opencl.get("base_type", ""), opencl.get("type_qual", "").split(" ")
        kind = "pipe" if "pipe" in qualifiers else _OPAQUE_KINDS.get(base, "")
        kind = kind or ("image" if base.startswith("image") and re.fullmatch(_IMAGE, base) else "")
        if opencl.get("type"):
            entry[".type_name"] = opencl["type"]
        if opencl.get("access_qual") in ("read_only", "write_only", "read_write"):
            entry[".access"] = opencl["access_qual"]
        entry.update({f".is_{word}": True for word in ("const", "restrict", "volatile", "pipe") if word in qualifiers})
    if type.kind == POINTER:
        if not kind and type.space in _SPACES:
            entry[".address_space"] = _SPACES[type.space]
        if type.space == LOCAL:
            entry[".pointee_align"] = attributes.align or 1
        kind = kind or ("dynamic_shared_pointer" if type.space == LOCAL else "global_buffer")
    if "noalias" in attributes.words:
        if "readonly" in attributes.words or "readnone" in attributes.words:
            entry[".actual_access"] = "read_only"
        elif "writeonly" in attributes.words:
            entry[".actual_access"] = "write_only"
    entry[".value_kind"] = kind or "by_value"
    return entry
