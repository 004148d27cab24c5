"""Assembly text, objects and code objects, held against llvm-mc, ld.lld and llvm-readelf."""

import struct

import pytest
from llc_code import TRIPLE, assemble, link
from oracles import run_tool

from dagisel.emit.assembly import print_assembly
from dagisel.emit.elf import write_code_object, write_object
from dagisel.emit.program import Alias, Function, Kernel, Program, Symbol, Variable
from dagisel.errors import DagiselError
from dagisel.isa.decode import decode
from dagisel.isa.inst import Address, Inst, Label, register
from dagisel.isa.table import instruction_set
from dagisel.loader.code_object import CodeObject
from dagisel.loader.elf import Elf
from dagisel.target.chips import CHIPS

KERNEL = Kernel(
    arguments=[{".offset": 0, ".size": 8, ".value_kind": "global_buffer", ".address_space": "global", ".name": "on"}],
    kernarg_bytes=8, kernarg_align=8, lds_bytes=512, scratch_bytes=16, dynamic_stack=False, vgprs=17, sgprs=12,
    uses_vcc=True, user_sgprs=["dispatch_ptr", "kernarg_segment_ptr"], user_sgpr_count=14,
    workgroup_ids=(True, False, True), workitem_ids=1, max_workgroup_size=64, required_workgroup_size=(8, 8, 1),
    uniform_workgroups=True, cu_mode=False, denormals_f32=3, denormals_f16_f64=3, ieee_mode=True, sgpr_spills=0,
    vgpr_spills=1, occupancy=16,
)  # fmt: skip
TARGETS = [("gfx1100", 32), ("gfx1151", 64), ("gfx1200", 32), ("gfx11-generic", 32), ("gfx12-generic", 64)]


def changed(program, **fields):
    for name, value in fields.items():
        setattr(program, name, value)
    return program


def example(chip="gfx1100", wave_size=32, name="main", table="table"):
    """A function and a kernel that has a loop, a long branch and each kind of address."""
    isa = instruction_set(CHIPS[chip])

    def address_of(target, **how):
        low, high = register(0), register(1)
        return [
            Inst(isa["s_getpc_b64"], [register(0, 2)], []),
            Inst(isa["s_sext_i32_i16"], [high], [high]),
            Inst(isa["s_add_u32"], [low], [low, Address(target, False, **how)]),
            Inst(isa["s_addc_u32"], [high], [high, Address(target, True, **how)]),
        ]

    helper, head, loop, tail = Label(0), Label(0), Label(1), Label(2)
    helper.insts = [Inst(isa["s_setpc_b64"], [], [register(30, 2)])]
    head.insts = address_of(table, value=4) + address_of("helper") + address_of("counter", got=True)
    loop.insts = [Inst(isa["s_cbranch_scc0"], [], []), Inst(isa["s_cbranch_scc1"], [], []), *address_of(loop)]
    loop.insts[0].target, loop.insts[1].target = tail, loop
    tail.insts = [Inst(isa["s_endpgm"], [], [])]
    functions = [
        Function(Symbol("helper", "local"), [helper], wave_size, False),
        Function(Symbol(name), [head, loop, tail], wave_size, True, KERNEL),
    ]
    variables = [
        Variable(Symbol(table, "global", "hidden"), 40, 16, True, bytes(range(1, 21))),
        Variable(Symbol("counter", "weak"), 4, 4, False, b""),
        Variable(Symbol("links", "global", "protected"), 24, 8, True, b"\1", [(8, table, 12)]),
    ]
    return Program(CHIPS[chip], TRIPLE, 6, functions, variables, [], [Alias(Symbol("other"), "counter")])


def summary(data):
    file = CodeObject(data)
    sections = {s.name: (s.size, s.data) for s in file.sections if s.name in (".text", ".rodata", ".data", ".bss")}
    symbols = {(s.name, s.value, s.size, s.type, s.binding) for s in file.symbols if s.binding}
    relocations = {(r.section.name, r.offset, r.type, r.symbol.value + r.addend) for r in file.relocations}
    return file.flags, file.os_abi, file.abi_version, sections, symbols, relocations, file.metadata


def readelf(data):
    return run_tool("llvm-readelf-22", "--all", "--hash-symbols", "-", input=data).decode(errors="replace")


def addresses_formed(data):
    """The address that each s_getpc_b64 of the kernel leads to."""
    file = CodeObject(data)
    kernel = file.kernel("main")
    isa, found, at, pc, low = instruction_set(file.chip), [], kernel.entry, 0, 0
    while True:
        inst, size = decode(isa, kernel.section.data, at - kernel.section.address, 32)
        at += size
        match inst.op.name:
            case "s_getpc_b64":
                pc = at
            case "s_add_u32":
                low = inst.uses[1].value
            case "s_addc_u32":
                found.append((pc + low + (inst.uses[1].value << 32)) % 2**64)
            case "s_endpgm":
                return found


@pytest.mark.parametrize(("chip", "wave_size"), TARGETS)
def test_llvm_mc_makes_our_object_from_our_text(chip, wave_size):
    program = example(chip, wave_size)
    theirs = assemble(print_assembly(program), chip, f"-mattr=+wavefrontsize{wave_size}")
    assert summary(write_object(program)) == summary(theirs)


@pytest.mark.parametrize("write", [write_code_object, lambda program: link(write_object(program))], ids=["us", "lld"])
def test_linked_code_finds_its_symbols(write):
    data = write(example())
    file = CodeObject(data)
    symbols = {symbol.name: symbol.value for symbol in file.symbols}
    pointers = {r.offset: r.symbol.value + r.addend for r in file.relocations}
    table, helper, slot, loop = addresses_formed(data)
    assert (table, helper, pointers[slot]) == (symbols["table"] + 4, symbols["helper"], symbols["counter"])
    assert loop == symbols["main"] + 72
    assert pointers[symbols["links"] + 8] == symbols["table"] + 12
    assert file.kernel("main").entry == symbols["main"] and symbols["main"] % 256 == 0
    assert symbols["main.kd"] == next(section.address for section in file.sections if section.name == ".rodata")


@pytest.mark.parametrize(("chip", "wave_size"), TARGETS)
def test_readelf_reads_the_code_object(chip, wave_size):
    text = readelf(write_code_object(example(chip, wave_size)))
    assert f"amdgcn-amd-amdhsa--{chip}" in text and "Invalid" not in text
    assert ("generic_v1" in text) == chip.endswith("generic")
    assert "main.kd" in text.split("Symbol table of .hash")[1]


def test_segments_share_no_page_and_keep_alignment():
    program = example()
    program.variables.append(Variable(Symbol("big"), 1 << 30, 1 << 14, False, b""))
    data = write_code_object(program)
    file = CodeObject(data)
    assert len(data) < 1 << 16
    assert next(symbol.value for symbol in file.symbols if symbol.name == "big") % (1 << 14) == 0
    for first, second in zip(file.segments, file.segments[1:], strict=False):
        assert (first.address + first.size - 1) // 4096 < second.address // 4096


def test_only_an_object_may_have_undefined_symbols():
    program = example()
    program.variables = program.variables[2:]
    program.undefined, program.aliases = [Symbol("counter"), Symbol("table", "global", "hidden")], []
    assert summary(write_object(program)) == summary(assemble(print_assembly(program), "gfx1100"))
    with pytest.raises(DagiselError, match="undefined symbols: table, counter"):
        write_code_object(program)


@pytest.mark.parametrize("name", ["a b;c", "größe", "12", "true", "v0", "a@b", "$x", "😀"])
def test_unusual_names_survive_assembly(name):
    program = example(name=name, table=name + '\\"2')
    assert summary(write_object(program)) == summary(assemble(print_assembly(program), "gfx1100"))


@pytest.mark.parametrize("name", ["a\n\ts_trap 2\n", "\n\t.end_amdgpu_metadata\n", "a\rb", 'a"\\', "a\udcffb"])
def test_names_cannot_add_lines_to_assembly(name):
    program = example(name=name)
    text = print_assembly(program)
    assert len(text.encode().splitlines()) == len(print_assembly(example()).splitlines())
    code = next(section.data for section in Elf(assemble(text, "gfx1100")).sections if section.is_code)
    assert code in write_object(program)
    assert name.encode(errors="surrogateescape") + b".kd\0" in write_code_object(program)


@pytest.mark.parametrize("triple", ["amdgcn", "amdgcn--amdpal", "amdgcn-mesa-mesa3d"])
def test_other_systems_get_no_descriptors(triple):
    program = changed(example(), triple=triple)
    theirs = run_tool(
        "llvm-mc-22", f"-triple={triple}", "-mcpu=gfx1100", "-filetype=obj", input=print_assembly(program)
    )
    ours = summary(write_object(program))
    assert (ours[:3], ours[4]) == (summary(theirs)[:3], summary(theirs)[4])
    assert "main.kd" not in readelf(write_object(program)) + readelf(write_code_object(program))
    assert ours[3][".text"][0] == summary(theirs)[3][".text"][0]


def test_version_5_is_in_the_header_but_not_for_generic_targets():
    assert struct.unpack_from("B", write_object(changed(example(), code_object_version=5)), 8) == (3,)
    with pytest.raises(DagiselError, match="version 6"):
        write_object(changed(example("gfx12-generic"), code_object_version=5))


def test_an_empty_module_is_still_a_code_object():
    data = write_code_object(Program(CHIPS["gfx1200"], TRIPLE, 6, [], [], []))
    assert CodeObject(data).kernels == {} and "amdhsa.kernels" in readelf(data)
