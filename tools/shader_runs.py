"""Runs any shader on random input, and lists all that it leaves: results, exports, stores and image stores."""

import re
import zlib
from collections import Counter

import numpy as np
from launches import DEFINITION, SHADER_CONVENTION, with_defined_channels

from dagisel.ir import types
from dagisel.ir.source import Source
from dagisel.isa.inst import TTMP
from dagisel.sim.lanes import WORD, numbers_of, whole_quads
from dagisel.sim.open_memory import OpenMemory, page_contents
from dagisel.sim.shader import SHADER_MODE, ShaderLaunch, run_shader
from dagisel.sim.step import DX10_CLAMP, IEEE
from dagisel.target.chips import MAX_LDS_BYTES

# The share of the lanes that start, and the bound of the integer arguments.
FLAVOURS = {"full": (1, 64), "partial": (0.6, 2), "wide": (0.5, 1 << 16), "sparse": (0.1, 4), "single": (0, 2)}
OPEN_VALUE = re.compile(r"(?<![%@.\w])(?:undef|poison|unreachable)\b")
_TAKES_SMALL = re.compile(r"= (?:shl|[al]shr|(?:extract|insert)element) .*, (?:i\d+ )?%\S+$|alloca", re.M)
_WRITES_BUFFER = re.compile(r"buffer\.(?:store|atomic)")
_DIVIDES = re.compile(r"= [su](?:div|rem) ")
_FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}
_BUFFER_FLAGS = 0x3103FFAC  # four floats, and a range check on the offset
_F32_DENORMALS = 0x30
_MAX_STEPS = 30_000


def shader_module(ir):
    """The module without its kernels, and (function, text) for each shader."""
    if not re.search(rf"^define[^@\n]*{SHADER_CONVENTION}", ir, re.M):
        return "", []
    module = Source(ir, "<input>").read()
    functions = {function.name: function for function in module.functions}
    found = [(functions[match[2].strip('"')], match[0]) for match in DEFINITION.finditer(module.text)]
    shaders = [(function, text) for function, text in found if re.fullmatch(SHADER_CONVENTION, function.convention)]
    text = DEFINITION.sub(lambda match: "" if "amdgpu_kernel" in match[1] else match[0], module.text)
    # PAL's metadata describes one shader of each stage, and HSA's none.
    if "amdhsa" in module.triple or "amdpal" in module.triple and len(shaders) > 1:
        text = text.replace(f'"{module.triple}"', '"amdgcn--"')
    return with_defined_channels(text), shaders


def with_all_defined(ir, shaders):
    """With zeros in place of poison, and a return where a shader said that it cannot get."""
    results = {function.name: function.result.name for function, _ in shaders}

    def define(match):
        result = results.get(match[2].strip('"'))
        end = "unreachable" if result is None else "ret void" if result == "void" else f"ret {result} zeroinitializer"
        return OPEN_VALUE.sub(lambda word: end if word[0] == "unreachable" else "zeroinitializer", match[0])

    return DEFINITION.sub(define, ir)


def _members(type):
    if type.kind not in (types.STRUCT, types.ARRAY):
        return [type]
    return [
        each for member in type.members * max(type.count * (type.kind == types.ARRAY), 1) for each in _members(member)
    ]


def _registers(type):
    """For a scalar or a vector: the bits that it has in each of its registers."""
    bits, count = type.scalar.bits, type.count if type.kind == types.VECTOR else 1
    if bits == 16:
        return [WORD] * (count // 2) + [0xFFFF] * (count % 2)
    return [(1 << min(32, bits - at)) - 1 for at in range(0, bits, 32)] * count


def _integers(random, type, shape, bound, text):
    """No interpreter can excuse poison or a race here, so these keep clear of what the shader's text would make one."""
    if _TAKES_SMALL.search(text):
        lowest_words = np.arange(shape[0])[:, None] % type.dwords == 0
        return random.integers(0, 2, shape) * lowest_words
    if _WRITES_BUFFER.search(text) and type.bits == 32:
        return 64 * np.stack([random.permutation(shape[1]) for _ in range(shape[0])])
    rows = random.integers(0, min(bound, 1 << type.bits - 1 or 2), shape) | bool(_DIVIDES.search(text))
    return rows | random.integers(1, min(bound, 1 << 15), shape) << 16 if type.bits == 16 else rows


def _argument(random, type, number, size, bound, text):
    """A row for each of its registers."""
    shape, scalar, lane = (len(_registers(type)), size), type.scalar, np.arange(size)
    if type.name == "<4 x i32>" or scalar.kind == types.POINTER and scalar.space == types.RESOURCE:
        base = (lane // 4 % 3 + 4 * number << 20) + (1 << 31)
        return np.stack([base, lane * 0 + (16 << 16 | 7), lane * 0 + (1 << 20), lane * 0 + _BUFFER_FLAGS])
    if type.name == "<8 x i32>":  # an image; one that is not uniform is the same within a quad, as APIs demand
        return random.integers(0, 1 << 32, (8, 3))[:, lane // 4 % 3]
    if type.kind == types.POINTER:
        return np.stack([64 * lane + 2048 * number, lane * 0 + 3 + number][: shape[0]])
    if scalar.name in _FLOATS:
        kind = np.dtype(_FLOATS[scalar.name])
        values = random.normal(0, 2, (size, 4 * shape[0] // kind.itemsize)).astype(kind)
        return values.view(np.uint32).T
    return _integers(random, scalar, shape, bound, text)


def make_launch(function, text, ir, wave_size, flavour):
    attributes, (share, bound) = function.attributes, FLAVOURS[flavour]
    size = 64 if "+wavefrontsize64" in attributes.get("target-features", "") else wave_size
    random = np.random.default_rng(zlib.crc32(f"{function.name} {flavour}".encode()))
    share = 1 if "mma" in text else share  # a matrix multiply needs the whole wave
    lanes = sum(1 << lane for lane in range(size) if random.random() < share) or 1 << 6
    is_pixel = function.convention == "amdgpu_ps"
    sgprs, inputs = [0, 0] if re.search('triple = ".*mesa3d', ir) else [], []  # Mesa's first two point to its rings
    for number, argument in enumerate(function.args):
        for type in _members(argument.type):
            rows = np.asarray(_argument(random, type, number, size, bound, text)).astype(np.uint32)
            if argument.attributes and "inreg" in argument.attributes[0].words:
                sgprs += rows[:, 0].tolist()
            else:
                inputs.append(rows)
            # The hardware needs some barycentrics, so the first input may have two VGPRs though nothing reads it.
            is_forced = is_pixel and len(inputs) == 1 and not int(attributes.get("InitialPSInputAddr", "0"), 0) & 1
            if (
                is_forced
                and inputs[0] is rows
                and not re.search(rf"[^\n]*\n.*{re.escape(argument.name)}\b", text, re.S)
            ):
                inputs[0] = np.resize(rows, (2, size))
    mode = SHADER_MODE | IEEE * (attributes.get("amdgpu-ieee") == "true")
    mode &= ~DX10_CLAMP if attributes.get("amdgpu-dx10-clamp") == "false" else -1
    denormals = attributes.get("denormal-fp-math-f32", attributes.get("denormal-fp-math", ""))
    mode &= ~_F32_DENORMALS if "preserve-sign" in denormals else -1
    registers = dict(enumerate(sgprs)) | {TTMP + 7: 0x30002, TTMP + 8: 0, TTMP + 9: 5}  # gfx12's workgroup ids
    lanes = lanes if is_pixel else whole_quads(lanes)
    launch = ShaderLaunch(function.name, size, lanes, registers, inputs, is_pixel, mode, OpenMemory())
    launch.lds.fill(0, _LDS.tobytes())
    return launch


_LDS = page_contents(0, MAX_LDS_BYTES)


def _changes(space, region, before, rivals):
    now, marks = (array[: region.size].view(np.uint32) for array in (region.data, region.marks))
    for word in np.flatnonzero((now != before.view(np.uint32)) | (marks != 0)).tolist():
        yield f"{space} at {region.base + 4 * word:#x}", (int(now[word]), int(marks[word]), *rivals.get(4 * word, ()))


def graphics_effects(memory):
    """(value, mark) by a description of its place. Each lane's exports of one kind must keep their order."""
    effects = {f"channel {channel} of texel {key:#x}": texel for (key, channel), texel in memory.texels.items()}
    counts = Counter()
    for export in memory.exports:
        for lane in numbers_of(export.lanes).tolist():
            counts[lane, export.kind] += 1
            place = f"lane {lane}'s export {counts[lane, export.kind]} of kind {export.kind}"
            effects[f"the target of {place}"], effects[f"the row of {place}"] = (export.target, 0), (export.row or 0, 0)
            effects[f"whether {place} is the last"] = export.done, 0
            for channel, values, marks in zip(export.channels, export.values, export.marks, strict=True):
                effects[f"channel {channel} of {place}"] = int(values[lane]), int(marks[lane])
    return effects


def _results(function, wave):
    effects, scalars, vectors = {"EXEC": (wave.exec, 0)}, 0, 0
    lanes = whole_quads(wave.exec) if "amdgpu-ps-wqm-outputs" in function.attributes else wave.exec
    for type in _members(function.result) if function.result is not types.VOID else ():
        for bits in _registers(type):
            if type.scalar.name in ("half", "float") or type.name == "bfloat":
                values, marks = wave.v[vectors] & bits, wave.marks_of(vectors) & bits
                effects |= {f"v{vectors} in lane {n}": (int(values[n]), int(marks[n])) for n in numbers_of(lanes)}
                vectors += 1
            else:
                mark = wave.s_marks[scalars] * (wave.s_marked >> scalars & 1)
                effects[f"s{scalars}"] = wave.s[scalars] & bits, mark & bits
                scalars += 1
    return effects


def observe(function, launch, code, has_lds_variables):
    """All that the shader leaves, as `graphics_effects` gives it. Each compiler lays out LDS in its own way."""
    wave, returned = run_shader(launch, code, _MAX_STEPS)
    effects = graphics_effects(launch.memory)
    for page, region in launch.memory.pages.items():
        effects.update(_changes("memory", region, page_contents(page), region.rivals))
    effects.update(() if has_lds_variables else _changes("LDS", launch.lds, _LDS, {}))
    # With no lanes left, to run on into the epilogue's exports is as good as to end with an empty one.
    if returned and wave.exec:
        effects |= _results(function, wave)
    elif returned or any(export.done for export in launch.memory.exports):
        effects["that the exports are done"] = 1, 0
    return effects


def differences(ours, theirs):
    """(place, whether ours won a race in llc's code, our value, llc's). Any will do for one that llc's never set."""
    for place in {**theirs, **ours}:
        (value, mark, *_), (expected, is_open, *rivals) = ours.get(place, (None, 0)), theirs.get(place, (None, 0))
        if not is_open and (mark or value != expected):
            yield place, not mark and value in rivals, "never set" if mark else value, expected
