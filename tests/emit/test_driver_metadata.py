"""PAL's metadata and Mesa's register section, against llc's."""

import struct

import msgpack
import pytest
from oracles import run_tool

import dagisel
from dagisel.check.checker import check_code
from dagisel.loader.code_object import CodeObject
from dagisel.target import elf
from dagisel.views import dump

PAL, MESA = "amdgcn--amdpal", "amdgcn-mesa-mesa3d"
STORE = "store volatile i32 %a, ptr addrspace(3) @shared"
STAGES = f"""
@shared = internal addrspace(3) global [300 x i32] poison
define amdgpu_gfx void @callable(i32 %a) {{
  ret void
}}
define amdgpu_ps <2 x float> @ps(i32 inreg %a, <2 x float> %sample, <2 x float> %centre, <2 x float> %centroid) #0 {{
  ret <2 x float> %centre
}}
define amdgpu_cs void @cs(i32 inreg %a, <3 x i32> %id) #1 {{
  %cell = alloca [31 x i32], addrspace(5)
  store volatile i32 %a, ptr addrspace(5) %cell
  {STORE}
  ret void
}}
define amdgpu_vs void @vs(<40 x i32> %unused, <9 x i32> inreg %also) #2 {{
  ret void
}}
attributes #0 = {{ "InitialPSInputAddr"="4" "amdgpu-dx10-clamp"="false" }}
attributes #1 = {{ "denormal-fp-math-f32"="preserve-sign,preserve-sign" "amdgpu-no-workgroup-id-y" }}
attributes #2 = {{ "amdgpu-ieee"="true" }}
""" + "".join(
    f"define amdgpu_{s} void @{s}(i32 inreg %a) {{\n  {STORE}\n  ret void\n}}\n" for s in "gs hs es ls".split()
)


def packed(metadata):
    text = "".join(f"\\{byte:02X}" for byte in (metadata if isinstance(metadata, bytes) else msgpack.packb(metadata)))
    return f'!amdgpu.pal.metadata.msgpack = !{{!0}}\n!0 = !{{!"{text}"}}\n'


OWN = {".api": "Vulkan", ".name": "yes: #1", ".hash": [2**63, 7], ".hardware_stages": {".cs": {".sgpr_limit": 106}}}
FORMS = {
    "none": "",
    "registers": packed({"amdpal.pipelines": [OWN | {".registers": {0x2C0A: 0x1000, 0x2C0C: 3}}]}),
    "3.0": packed({"amdpal.version": [3, 0], "amdpal.pipelines": [OWN]}),
    "3.6": packed({"amdpal.version": [3, 6], "amdpal.pipelines": [OWN]}),
    "legacy": "!amdgpu.pal.metadata = !{!0}\n!0 = !{i32 11274, i32 4096, i32 7, i32 -9}\n",
}
# How many registers the code takes is each compiler's own business, unless the arguments decide it.
COUNTS = {".sgpr_count", ".vgpr_count", *range(0x10000021, 0x1000002F)}


def section(object, name):
    start, (count, names) = struct.unpack_from("<Q", object, 40)[0], struct.unpack_from("<HH", object, 60)
    headers = [struct.unpack_from("<IIQQQQ", object, start + 64 * at) for at in range(count)]
    found = [h for h in headers if object[headers[names][4] + h[0] :].startswith(name.encode() + b"\0")]
    return object[found[0][4] : found[0][4] + found[0][5]] if found else b""


def pairs(data):
    return list(struct.iter_unpack("<II", data))


def keys(value, path=()):
    """An empty map has none: llc leaves one in its assembly that its objects lack."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in keys(item, (*path, name)).items()}


def pal_keys(object):
    notes = section(object, ".note")
    while True:
        owner, size, type = struct.unpack_from("<III", notes)
        notes = notes[12 + (owner + 3 & -4) :]
        if type in (12, 32):
            return keys(
                dict(pairs(notes[:size])) if type == 12 else msgpack.unpackb(notes[:size], strict_map_key=False)
            )
        notes = notes[size + 3 & -4 :]


def both(ir, triple, chip, mattr=""):
    flags = [f"-mcpu={chip}", f"-mattr={mattr}", "-filetype=obj", "-o", "-"]
    ours = dagisel.compile(ir, mcpu=chip, mtriple=triple, mattr=mattr)
    assembled = run_tool("llvm-mc-22", f"-triple={triple}", *flags, input=ours.asm)
    for name in (".note", ".AMDGPU.config"):
        assert section(assembled, name) == section(ours.object, name)
    return ours.object, run_tool("llc-22", f"-mtriple={triple}", *flags, input=ir)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("chip", "mattr"), [("gfx1100", ""), ("gfx1200", "+wavefrontsize64,+cumode")])
def test_pal_metadata_is_llcs(form, chip, mattr):
    ours, theirs = map(pal_keys, both(STAGES + FORMS[form], PAL, chip, mattr))
    assert ours.keys() == theirs.keys() and len(ours) > 30
    different = [key for key in ours if ours[key] != theirs[key]]
    assert [key for key in different if key[-1] not in COUNTS or ".vs" in key] == []


@pytest.mark.parametrize("triple", [MESA, "amdgcn--"])
@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_mesas_registers_are_llcs(triple, chip):
    ours, theirs = (pairs(section(each, ".AMDGPU.config")) for each in both(STAGES, triple, chip))
    assert ours == theirs and len(ours) > 30


@pytest.mark.parametrize("triple", [PAL, MESA])
@pytest.mark.parametrize(("asked", "used"), [(0, 8), (0, 4), (0x10, 11), (0x2, 11), (0x6, 9), (0xFFFF, 15)])
def test_the_same_pixel_inputs_are_enabled_and_in_the_same_registers(triple, asked, used):
    arguments = ", ".join(f"i32 %in{at}" for at in range(16))
    ir = f"""define amdgpu_ps <2 x float> @ps(i32 inreg %first, {arguments}) "InitialPSInputAddr"="{asked}" {{
  %dead = add i32 %in12, 1
  %sum = xor i32 %first, %in{used}
  %float = bitcast i32 %sum to float
  %result = insertelement <2 x float> poison, float %float, i32 0
  ret <2 x float> %result
}}"""
    ours, theirs = both(ir, triple, "gfx1100")
    assert section(ours, ".text")[:4] == section(theirs, ".text")[:4]
    if triple == MESA:
        assert pairs(section(ours, ".AMDGPU.config"))[3:5] == pairs(section(theirs, ".AMDGPU.config"))[3:5]
    else:
        inputs = [key for key in pal_keys(theirs) if key[-1] in (0xA1B3, 0xA1B4)]
        assert len(inputs) == 2 and all(pal_keys(ours)[key] == pal_keys(theirs)[key] for key in inputs)


@pytest.mark.parametrize("form", ["3.0", "legacy"])
def test_machine_ir_keeps_the_metadata(form):
    ir = f'target triple = "{PAL}"\n{STAGES}{FORMS[form]}'
    text = dump(ir, "gfx1100", stop_after="select")
    assert dagisel.compile(text).object == dagisel.compile(ir, mcpu="gfx1100").object


def test_a_function_that_only_a_driver_calls_has_its_lds():
    ir = (
        f"@shared = addrspace(3) global [300 x i32] poison\ndefine amdgpu_gfx void @f(i32 %a) {{\n{STORE}\nret void\n}}"
    )
    ours = dagisel.compile(ir, mcpu="gfx1100", mtriple=PAL)
    assert "ds_store_b32" in ours.asm
    assert pal_keys(ours.object)["amdpal.pipelines", 0, ".shader_functions", "f", ".lds_size"] == 1200


@pytest.mark.parametrize(
    "metadata", [b"\xc1", [1], {"amdpal.pipelines": [{".registers": 1}]}, {"amdpal.version": "3"}, {"data": b"\0"}]
)
def test_malformed_metadata_is_refused(metadata):
    with pytest.raises(dagisel.DagiselError, match=r"pal\.metadata\.msgpack is malformed"):
        _ = dagisel.compile(STAGES + packed(metadata), mcpu="gfx1100", mtriple=PAL).object


TABLE = """@table = addrspace(4) constant [2 x float] [float 1.0, float 2.0]
@start = addrspace(4) constant ptr addrspace(4) getelementptr (float, ptr addrspace(4) @table, i32 1)
define amdgpu_vs float @vs(i32 %i) {
  %at = getelementptr float, ptr addrspace(4) @table, i32 %i
  %x = load float, ptr addrspace(4) %at
  ret float %x
}"""


def test_pal_needs_no_global_offset_table():
    relocations = CodeObject(both(TABLE, PAL, "gfx1100")[0]).relocations
    assert {each.type for each in relocations} == {elf.R_REL32_LO, elf.R_REL32_HI, elf.R_ABS64}


def test_mesa_finds_addends_in_place_and_nothing_after_the_code():
    ours = dagisel.compile(TABLE, "gfx1100", mtriple=MESA)
    assembled = run_tool("llvm-mc-22", f"-triple={MESA}", "-mcpu=gfx1100", "-filetype=obj", input=ours.asm)
    file = CodeObject(ours.object)
    assert [each.name for each in file.sections if ".rel" in each.name] == [".rel.text", ".rel.data"]
    assert [kind for _, kind, _ in struct.iter_unpack("<QII", section(ours.object, ".rel.text"))] == [10, 11]
    assert section(ours.object, ".data") == struct.pack("<Q", 4)
    assert section(ours.object, ".text") == section(assembled, ".text")
    assert len(section(ours.object, ".text")) == file.functions[0].size


@pytest.mark.parametrize(("chip", "mattr"), [("gfx1102", "+wavefrontsize64,+cumode"), ("gfx1201", "-cumode")])
def test_a_mesa_kernel_starts_with_llcs_header(chip, mattr):
    unused = "dispatch-ptr queue-ptr dispatch-id workitem-id-y workitem-id-z workgroup-id-y workgroup-id-z".split()
    unused += ["cluster-id-y", "cluster-id-z"]
    ir = f"""@shared = internal addrspace(3) global [300 x i32] poison
define amdgpu_kernel void @k(i32 %a) {" ".join(f'"amdgpu-no-{name}"' for name in unused)} {{
  {STORE}
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %first = load volatile i32, ptr addrspace(4) %hidden
  ret void
}}"""
    ours, theirs = both(ir, MESA, chip, mattr)
    header, expected = (section(each, ".text")[:256] for each in (ours, theirs))
    assert (header[:84] + header[88:]).hex(" ", 4) == (expected[:84] + expected[88:]).hex(
        " ", 4
    )  # between them are the counts of registers
    assert [(each.name, each.value) for each in CodeObject(ours).functions] == [("k", 256)]
    assert check_code(ours) == []


def test_lds_that_mesa_would_place_is_refused_unless_it_can_only_be_first():
    ir = "@shared = external addrspace(3) global [0 x i32], align 4\n"
    ir += f"define amdgpu_gs void @gs(i32 %a) {{\n{STORE}\nret void\n}}"
    with pytest.raises(dagisel.CompileError, match="external LDS variable @shared"):
        dagisel.compile(ir, "gfx1100", mtriple=MESA)
    assert "v_mov_b32_e32 v1, 0" in dagisel.compile(ir.replace("align 4", "align 65536"), "gfx1100", mtriple=MESA).asm
