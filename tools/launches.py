"""Makes the functions of any module runnable: a kernel that calls each, and random input for it."""

import re
import zlib

import numpy as np
from fuzz.host import interesting_words
from llc_code import TRIPLE

from dagisel.ir import types
from dagisel.ir.source import Source
from dagisel.sim.launch import Buffer, Case, LdsPointer, Output

_LANES = 32
_SLOT = 256  # bytes for each lane, of each argument, each pointee and the result
_BUFFER_WORDS = 4096
_FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}
_EXPONENTS = (0x7C00, 0x7C000000, 0x7F800000, 0x7FF00000)  # in a word, of each width of float
_NAME = r'(?:"[^"]*"|[-\w.$]+)'
DEFINITION = re.compile(rf"^define (.*?) @({_NAME})\(([^\n]*)\{{\n(.*?)^\}}", re.M | re.S)
SHADER_CONVENTION = r"\bamdgpu_(?:ps|vs|gs|cs|hs|es|ls)\b"
GRAPHICS = re.compile(
    r"@llvm\.amdgcn\.(?:image|exp\.|kill|\w*wqm|interp|lds\.(?:param|direct)|init\.exec|ps\.live|live\.)"
)
_IMAGE_READ = re.compile(
    r"(?P<name>%[-\w.$]+) = (?P<rest>[a-z ]*call [a-z ]*?"
    r"(?P<status>\{ )?(?P<type><(?P<count>\d) x \w+>|\w+)(?:, i32 \})? "
    r"@llvm\.amdgcn\.image\.(?:load|sample|get)[\w.]*\(i32 (?P<dmask>\d+).*)"
)
_LINKAGE = r"\b(internal|private|hidden|protected|dso_local|weak(_odr)?|linkonce(_odr)?)\b"
_OPEN_RESULT = re.compile(
    r"^(?!.*(?:insertelement|insertvalue|shufflevector)).*\b(?:undef|poison)\b|unreachable|ptrtoint|store ptr|"
    r'asm [a-z ]*"; ?def|@llvm\.amdgcn\.dead|'
    r"@llvm\.(?:amdgcn\.(?:s\.get|s\.mem|dispatch\.id|groupstaticsize)|read|returnaddress|frameaddress)",
    re.M,
)


def _split(parameters):
    """At the commas that are outside all brackets, up to the bracket that ends the list."""
    parts, depth = [""], 0
    for character in parameters:
        depth += (character in "<[{(") - (character in ">]})")
        if depth < 0:
            break
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part]


def _type_text(type, written):
    named = re.search(rf"%{_NAME}", written)
    return named[0] if named and type.kind == types.STRUCT and "{" not in written else type.name


def _holds_pointer(type):
    return type.kind == types.POINTER or any(map(_holds_pointer, type.members))


def _caller(function, name, head, parameters):
    """A kernel that calls the function with arguments from %in and stores to %out, or "" if there can be none."""
    signature = [function.result, *(argument.type for argument in function.args)]
    if function.variadic or function.is_entry or _holds_pointer(function.result):
        return ""
    if any(type.size > _SLOT or type.kind != types.POINTER and _holds_pointer(type) for type in signature):
        return ""
    lines, after, passed, variables = ["%lane = call i32 @llvm.amdgcn.workitem.id.x()"], [], [], ""
    for number, (argument, written) in enumerate(zip(function.args, _split(parameters), strict=True)):
        written = re.sub(rf" %{_NAME}$", "", written)
        type, value, slot = argument.type, f"%a{number}", f"ptr addrspace(1) %slot{number}"
        lane = "0" if "inreg" in written else "%lane"
        lines.append(
            f"%slot{number} = getelementptr [{_LANES} x [{_SLOT} x i8]], ptr addrspace(1) %in, i32 {number}, i32 {lane}"
        )
        if type.kind != types.POINTER:
            lines.append(f"{value} = load {_type_text(type, written)}, {slot}")
        elif type.space == types.GLOBAL:
            value = f"%slot{number}"
        elif type.space in (types.FLAT, types.CONSTANT):
            lines.append(f"{value} = addrspacecast {slot} to {type}")
        elif type.space == types.RESOURCE:
            lines.append(
                f"{value} = call {type} @llvm.amdgcn.make.buffer.rsrc({slot}, i16 0, i64 {_SLOT}, i32 822177708)"
            )
        elif type.space in (types.LOCAL, types.PRIVATE):
            if type.space == types.PRIVATE:
                lines.insert(0, f"{value} = alloca [{_SLOT} x i8], align 16, addrspace(5)")
            else:
                variables += (
                    f"@{name}.{number} = internal addrspace(3) global [{_LANES * _SLOT} x i8] poison, align 16\n"
                )
                lines.append(f"{value} = getelementptr [{_SLOT} x i8], {type} @{name}.{number}, i32 {lane}")
            own, shared = f"{type} align 16 {value}", f"ptr addrspace(1) align 16 %slot{number}"
            lines.append(f"call void @llvm.memcpy({own}, {shared}, i32 {_SLOT}, i1 0)")
            after.append(f"call void @llvm.memcpy({shared}, {own}, i32 {_SLOT}, i1 0)")
        else:
            return ""
        passed.append(f"{written} {value}")
    call = f'call {re.sub(_LINKAGE, "", head)} @"{function.name}"({", ".join(passed)})'
    if function.result is types.VOID:
        lines.append(call)
    else:
        lines += [f"%result = {call}", f"%to = getelementptr [{_SLOT} x i8], ptr addrspace(1) %out, i32 %lane"]
        lines.append(f"store {_type_text(function.result, head)} %result, ptr addrspace(1) %to")
    body = "\n".join([*lines, *after, "ret void"])
    return f"{variables}define amdgpu_kernel void @{name}(ptr addrspace(1) %in, ptr addrspace(1) %out) {{\n{body}\n}}\n"


def _quieten(words):
    """Without signalling NaNs of any width, which an operation may or may not treat as quiet ones."""
    for exponent in _EXPONENTS:
        words[words & exponent == exponent] |= exponent >> 1 & ~exponent
    return words


def _make_finite(words):
    for exponent in _EXPONENTS:
        words[words & exponent == exponent] ^= 1 << exponent.bit_length() - 1
    return words


def _words(random, flavour, body, count):
    if flavour == "small":
        return random.integers(0, 8, count, np.uint32) * (
            np.arange(count, dtype=np.uint32) + 1 & 1 if "i64" in body else 1
        )
    if flavour in ("mixed", "finite"):
        return (_quieten if flavour == "mixed" else _make_finite)(interesting_words(random, count))
    kind = _FLOATS[max(_FLOATS, key=body.count)]
    return random.normal(0, 4, 4 * count // np.dtype(kind).itemsize).astype(kind).view(np.uint32)


def make_case(function, kernel, body, flavour):
    random = np.random.default_rng(zlib.crc32(function.name.encode()))
    block = kernel.metadata.get(".reqd_workgroup_size") or [
        min(_LANES, kernel.metadata[".max_flat_workgroup_size"]),
        1,
        1,
    ]
    sizes = {"in": (len(function.args) + 1) * _LANES * _SLOT // 4, "out": _LANES * _SLOT // 4}
    arguments = [Buffer("in"), Buffer("out")]
    if function.is_kernel:
        sizes, arguments = {}, []
        for number, (argument, slot) in enumerate(zip(function.args, kernel.arguments, strict=False)):
            if slot.kind == "global_buffer":
                sizes[f"argument {number}"] = _BUFFER_WORDS
                arguments.append(Buffer(f"argument {number}"))
            elif slot.kind == "dynamic_shared_pointer":
                arguments.append(LdsPointer(1024 * (number % 4)))
            else:
                data = _words(random, flavour, argument.type.name, slot.size // 4 + 2 & -2).tobytes()[: slot.size]
                arguments.append(bytes([data[0] & 1]) if argument.type is types.I1 else data)
    buffers = {name: _words(random, flavour, body, size) for name, size in sizes.items()}
    outputs = dict.fromkeys(buffers, Output())
    return Case(kernel.name, (1, 1, 1), tuple(block), arguments, buffers, outputs, 8192 * function.is_kernel)


def _zeros_for_surplus(call):
    """An image's result may have more elements than its dmask has bits. The others are open, and become zeros."""
    name, rest, status, type, count, dmask = call.group("name", "rest", "status", "type", "count", "dmask")
    count, given, raw = int(count or 1), (int(dmask) & 15).bit_count(), f'%"all {call["name"][1:]}'
    if given >= count:
        return call[0]
    mask = ", ".join(f"i1 {int(index < given)}" for index in range(count))
    keep = f"select <{count} x i1> <{mask}>" if call["count"] else "select i1 0"
    if not status:
        return f'{raw}" = {rest}\n  {name} = {keep}, {type} {raw}", {type} zeroinitializer'
    whole = f'{{ {type}, i32 }} {raw}"'
    lines = [f'{raw}" = {rest}', f'{raw}.1" = extractvalue {whole}, 0']
    lines += [f'{raw}.2" = {keep}, {type} {raw}.1", {type} zeroinitializer']
    return "\n  ".join([*lines, f'{name} = insertvalue {whole}, {type} {raw}.2", 0'])


def with_defined_channels(text):
    return _IMAGE_READ.sub(_zeros_for_surplus, text)


def _outside_graphics(definition):
    """A shader that cannot be a function goes. Elsewhere, an image or an export gets zeros in place of poison."""
    if re.search(SHADER_CONVENTION, definition[1]):
        return "" if GRAPHICS.search(definition[4]) else definition[0]
    lines = definition[0].split("\n")
    return "\n".join(re.sub(r" (undef|poison)\b", " zeroinitializer", s) if GRAPHICS.search(s) else s for s in lines)


def runnable(ir):
    """The module as amdhsa code with a kernel for each function, and (function, kernel's name, text) for each."""
    ir = re.sub(r'target triple = ".*"', f'target triple = "{TRIPLE}"', ir)
    if GRAPHICS.search(ir):
        ir = DEFINITION.sub(_outside_graphics, with_defined_channels(Source(ir, "<input>").read().text))
    module = Source(re.sub(rf"{SHADER_CONVENTION}|\bamdgpu_gfx\b", "ccc", ir), "<input>").read()
    functions = {function.name: function for function in module.functions}
    text, subjects = module.text, []
    for number, match in enumerate(DEFINITION.finditer(module.text)):
        function = functions.get(match[2].strip('"'))
        if function is None or _OPEN_RESULT.search(match[4]):
            continue
        if function.is_kernel:
            subjects.append((function, function.name, match[0]))
        elif "@llvm.amdgcn.lds.kernel.id(" in match[4]:
            continue  # a made-up caller has no number, and llc then leaves it unset
        elif caller := _caller(function, f"caller.{number}", match[1], match[3]):
            text += caller
            subjects.append((function, f"caller.{number}", match[0]))
    return text, subjects
