"""Instructions that between them use every row of the table, in each of its forms and with each of its fields."""

import re
import subprocess

from oracles import tool

from dagisel.isa.constants import constant, inline_constant
from dagisel.isa.formats import is_half, is_mix
from dagisel.isa.images import address_widths, converts, first_address, gathers
from dagisel.isa.inst import M0, NO_ADDRESS, NULL, VCC, VGPR, Inst, register
from dagisel.isa.shapes import constant_type, returns_nothing, width_of
from dagisel.isa.syntax import immediate_kind
from dagisel.isa.table import ATOMIC, BVH, EXPORT, LDS, LDS_DIRECT, LOAD, PERMLANE, SHORT_ONLY, SMEM, VALU, VMEM, WMMA

IMMEDIATES = {
    "": [0], "optional": [0, 3], "number": [0, 3], "signed": [0xFFFF], "label": [5, 0xFFFC], "message": [1, 3, 128, 77],
    "waitcnt": [0, 0xFFF7, 0x0C17, 0xFFFF], "depctr": [0x0F9F, 0xFF9E, 0xF19D, 0xFF83, 0xFF9F, 0xFFFE],
    "delay": [0, 0x91, 0x4A5, 0x70], "hwreg": [0xF801, 0x1881, 0xF817, 0x083E],
}  # fmt: skip
DPP = [
    {"dpp_ctrl": 0x1B}, {"dpp_ctrl": 0x113, "row_mask": 5, "bank_mask": 10, "bound_ctrl": 1, "fi": 1},
    {"dpp8": 0o12345670}, {"dpp8": 0o76543201, "fi": 1},
]  # fmt: skip


def build(isa, op, wave_size, fields=None, sources=None, mask=VCC):
    """An instruction on registers that suit its row, but for the sources given by index."""
    inst = Inst(op, [], [], fields or {})

    def pick(slot, index):
        return register(mask if slot.is_mask else VGPR + 16 * index + 1 if slot.takes_vgpr else 16 * index % 96 + 16)

    for index, slot in enumerate(op.sources):
        fixed = constant(0x1234, slot.type) if slot.kind == "l" else pick(slot, index + 1)
        inst.uses.append((sources or {}).get(index, fixed))
    if not returns_nothing(op, inst.fields):
        inst.defs = [pick(slot, int(op.effects & ATOMIC > 0 and len(op.sources) > 3)) for slot in op.results]
    for operands, slots in ((inst.defs, op.results), (inst.uses, op.sources)):
        for index, operand in enumerate(operands):
            if 0 <= operand.code < 128 or operand.code >= VGPR:
                operand.size = width_of(inst, slots is op.results, index, isa, wave_size)
    return inst


def samples(isa, op, wave_size):
    """The first is the plainest use of the row. Of the rest, the hardware need not have them all."""
    make = {VALU: _valu, SMEM: _scalar_memory, LDS: _lds, VMEM: _vector_memory}.get(op.unit, _scalar)
    make = _image if op.is_image else _graphics if op.unit in (EXPORT, LDS_DIRECT) or op.format == "VINTERP" else make
    for fields, sources, *mask in make(isa, op):
        inst = build(isa, op, wave_size, fields, sources, *mask)
        if op.format == "VOPD":
            other = Inst(isa["v_dual_mov_b32"], [register(VGPR + 100)], [register(VGPR + 102)])
            inst.partner, other.partner = (other, None) if op.number < 16 else (None, inst)
            inst = inst if inst.partner else other
        yield inst


def _constants(op):
    for index, slot in enumerate(op.sources):
        if slot.takes_constant or (op.effects & WMMA and index == 2):
            type = constant_type(op, index)
            for code in (133, 195, 242, 248):
                yield {}, {index: inline_constant(code, type)}
            if slot.takes_constant:
                yield {}, {index: constant(0x4321 << 48 if type == "f64" else 0x1234, type)}


def _scalar(isa, op):
    if "barrier" in op.name and op.sources:
        yield {}, {0: register(M0)}
    for value in IMMEDIATES[immediate_kind(op)]:
        fields = {"simm16": value} if immediate_kind(op) else {}
        yield fields, {0: register(NULL)} if op.name.startswith("s_waitcnt_") else {}
    yield from _constants(op)


def _valu(isa, op):
    yield {}, {}
    yield from _constants(op)
    for index, slot in enumerate(op.sources):
        if slot.kind == "x":
            yield {}, {index: register(8)}
    if op.format == "VOPD":
        return
    long = {} if op.format.startswith("VOP3") or op.effects & SHORT_ONLY else {"e64": 1}
    for dpp in DPP if op.sources and op.sources[0].takes_vgpr else ():
        yield dpp, {}
        yield dpp | long, {}
    if op.effects & SHORT_ONLY:
        return
    yield long, {}, 4
    yield long | {"clamp": 1}, {}
    floats = [index for index, slot in enumerate(op.sources) if "f" in slot.type]
    if op.format == "VOP3P":
        for index in range(len(op.sources)):
            for name in ("neg", "neg_hi", "op_sel"):
                yield {name: 1 << index}, {}
            yield {"op_sel_hi": 1 << index if is_mix(op) else 7 ^ 1 << index}, {}
        return
    yield {"omod": 3}, {}
    for index in floats:
        yield {"neg": 1 << index}, {}
        yield {"neg": 1 << index}, {index: inline_constant(244, op.sources[index].type)}
        if len(op.results) < 2:
            yield {"neg": 1 << index, "abs": 1 << index}, {}
            yield {"abs": 1 << index} | DPP[0], {}
    halves = [index for index, slot in enumerate(op.sources) if is_half(slot)]
    halves += [3] if op.results and is_half(op.results[0]) else []
    if op.effects & PERMLANE or op.name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        halves = [0, 1]
    for bit in [2, 3] if "_sr_" in op.name else halves:
        yield {"op_sel": 1 << bit}, {}
        yield {"op_sel": 1 << bit} | long, {}
        if bit < len(op.sources) and is_half(op.sources[bit]):
            yield {"op_sel": 1 << bit}, {bit: register(8)}
            if op.sources[bit].takes_vgpr:
                yield {}, {bit: register(VGPR + 200)}


def _cache_policies(isa, op):
    if "scoped_caches" in isa.chip.features:
        return [{"scope": 2}, {"th": 3, "scope": 3}, *({"th": th} for th in range(1, 4 if op.unit == SMEM else 7))]
    return [{"glc": 1}, {"dlc": 1}] + ([] if op.unit == SMEM else [{"slc": 1}])


def _scalar_memory(isa, op):
    yield {}, {}
    if op.sources:
        yield {"offset": 0x40}, {}
        for offset in (0, 0x12344, -4):
            yield {"offset": offset}, {len(op.sources) - 1: register(NULL)}
        for fields in _cache_policies(isa, op) if op.effects & LOAD else [{"length": 7}]:
            yield fields, {}


def _lds(isa, op):
    yield {}, {}
    if op.sources or op.results:
        yield {"offset0": 3, "offset1": 255} if "2addr" in op.name else {"offset": 65535}, {}


def _vector_memory(isa, op):
    addresses = [index for index, slot in enumerate(op.sources) if slot.type == "addr"]
    plain = {"offen": 1} if op.format.endswith("BUF") and op.sources else {}
    if op.effects & ATOMIC:  # some exist only in the returning form
        yield plain | ({"th": 1} if "scoped_caches" in isa.chip.features else {"glc": 1}), {}
    yield plain, {}
    for fields in _cache_policies(isa, op):
        yield plain | fields, {}
    if not op.sources:
        return
    yield plain | {"offset": 4095}, {}
    if op.format in ("GLOBAL", "SCRATCH"):
        yield {"offset": -4096}, {addresses[-1]: NO_ADDRESS}
    if op.format == "SCRATCH":
        yield {}, {addresses[0]: NO_ADDRESS}
        yield {}, dict.fromkeys(addresses, NO_ADDRESS)
    if plain:
        yield {}, {addresses[0]: NO_ADDRESS, len(op.sources) - 1: register(NULL)}
        yield {"idxen": 1}, {}
        yield {"idxen": 1, "offen": 1}, {}
        yield plain | ({"format": 22} if op.format == "MTBUF" else {"tfe": 1}), {}


def _graphics(isa, op):
    yield {}, {}
    if op.unit == EXPORT:
        for index, target in enumerate((8, 16, 20, 22)):
            yield {"target": target, ("done", "row_en")[index & 1]: 1}, {index: NO_ADDRESS}
    elif op.unit == LDS_DIRECT:
        yield {"wait_va_vdst": 9} | ({"attribute": 130} if "param" in op.name else {}), {}
        if isa.chip.generation > 11:
            yield {"wait_vm_vsrc": 1}, {}
    else:
        yield {"wait_exp": 5, "clamp": 1}, {}
        for bit, slot in enumerate(op.sources + op.results):
            yield {"neg": 1 << bit % 3} | ({"op_sel": 1 << bit} if is_half(slot) else {}), {}


def _image(isa, op):
    if op.effects & BVH:
        variants = [{}, {"a16": 1}][: 1 + ("dual" not in op.name and "bvh8" not in op.name)]
    else:
        masks = [3, 15] if "cmpswap" in op.name else [1, 3] if op.effects & ATOMIC else [13, 2]
        masks = [4, 1] if gathers(op) else masks
        dims = [6, 7] if "msaa" in op.name else range(6 if re.search("mip|sample|gather|lod", op.name) else 8)
        plain = {"dmask": masks[0], "dim": dims[1]}
        variants = [plain | {"dim": dim, "a16": a16} for dim in dims for a16 in (0, 1) if dim + a16 + op.number & 1]
        flags = ["r128"] + ["tfe"] * bool(op.effects & LOAD) + ["unorm", "lwe"][: 2 * (op.format != "VIMAGE")]
        flags = [flag for flag in flags if flag != "lwe" or op.effects & LOAD]
        flags += ["d16"] * converts(op)
        variants += [plain | {"dmask": masks[1]}, *[plain | {flag: 1} for flag in flags]]
        variants += [plain | fields for fields in _cache_policies(isa, op)[:3]]
    for fields in variants:
        for count in {len(address_widths(op, fields, in_one)) for in_one in (False, True)}:
            yield fields, {first_address(op) + index: NO_ADDRESS for index in range(count, 5)}


def llvm_encodings(lines, chip, wave_size, *features):
    """What llvm-mc makes of each line: its bytes, or the error message."""
    attributes = ",".join([f"+wavefrontsize{wave_size}", *features])
    command = [tool("llvm-mc-22"), "-triple=amdgcn", f"-mcpu={chip}", f"-mattr={attributes}", "-show-encoding"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    errors = {int(line) - 1: message for line, message in re.findall(r"<stdin>:(\d+):\d+: error: (.*)", done.stderr)}
    encodings = iter(re.findall(r"encoding: \[(.*)\]", done.stdout))
    return [
        errors.get(index) or bytes(int(byte, 16) for byte in next(encodings).split(",")) for index in range(len(lines))
    ]
