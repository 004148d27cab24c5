"""For each reader, a function that makes an input, writes it into a folder, and reads it as a command would."""

import io
import json
import re
import struct
import zipfile
from functools import cache
from pathlib import Path

import llvmlite.binding
import msgpack

import dagisel
from dagisel.check.checker import check_code
from dagisel.check.listing import disassemble
from dagisel.ir.source import Source
from dagisel.isa.assemble import assemble
from dagisel.isa.decode import decode
from dagisel.isa.encode import encode
from dagisel.isa.formats import layouts_of
from dagisel.isa.printer import format_inst
from dagisel.isa.table import instruction_set
from dagisel.loader.code_object import CodeObject
from dagisel.rules.parse import expand_families, parse_rule
from dagisel.rules.ruleset import STAGES, built_in_rules, read_rule_file
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.launch import load_case
from dagisel.target.chips import CHIPS
from dagisel.verify.rules import RuleChecker
from fuzz_readers import ir
from fuzz_readers.damage import damage_bytes, damage_field, damage_tree, damage_words, repeat

CORPUS = Path(__file__).resolve().parents[2] / "tests/corpus"
IR_FOLDERS = [CORPUS]
_LARGEST_IR = 24_000
_CASES = ["clang/saxpy", "clang/conv_constant", "clang/call_fractions", "clang/reduce_tree", "ir/kernel_arguments"]
_CHIPS = ["gfx1100", "gfx1151", "gfx1200"]
_ASSEMBLY = """\
top: s_cbranch_scc1 top ; comment
1: s_branch 1b /* comment */
.long 0xbf800000, 0xbe8000ff, 1+2*3
.fill 2, 4, 0xbf800000
v_add_f32_e64 v0, neg(abs(v[1])), lit(1.5e3)
s_waitcnt vmcnt(0) & lgkmcnt(1)
global_load_dwordx2 v[0:1], v[2:3], off offset:-8""".split("\n")


@cache
def _ir_files():
    paths = [path for folder in IR_FOLDERS for path in sorted(folder.rglob("*.ll"))]
    return [path for path in paths if path.stat().st_size < _LARGEST_IR]


@cache
def _compiled(name, chip):
    case = load_case(CORPUS / name)
    return case, dagisel.compile(case.ir_path(chip).read_text(), chip, retarget=True)


def _some_ir(rng):
    return ir.one_function(rng, rng.choice(_ir_files()).read_text(errors="replace"))


def _write_ir(rng, folder):
    data = repeat(rng, lambda text: ir.mutate(rng, text), _some_ir(rng)).encode()
    data = damage_bytes(rng, data) if rng.random() < 0.03 else data
    (folder / "kernel.ll").write_bytes(data)
    return data


def _compile(rng, data, **options):
    result = dagisel.compile(data, rng.choice(_CHIPS), retarget=True, opt_level=rng.choice([0, 2, 2]), **options)
    assert result.asm and result.object and result.hsaco


def read_ir(rng, folder):
    Source(_write_ir(rng, folder), "kernel.ll").read()


def compile_ir(rng, folder):
    _compile(rng, _write_ir(rng, folder))


@cache
def _bitcode(name):
    return llvmlite.binding.parse_assembly(load_case(CORPUS / name).ir_path("gfx1100").read_text()).as_bitcode()


def compile_bitcode(rng, folder):
    data = damage_bytes(rng, _bitcode(rng.choice(_CASES)))
    (folder / "kernel.bc").write_bytes(data)
    _compile(rng, data)


def read_rules(rng, folder):
    rules = built_in_rules(rng.choice(STAGES))
    text, donor = (f"{rule.name}: {rule.text}" for rule in rng.sample(rules, 2))
    path = folder / "my.rules"
    path.write_bytes(repeat(rng, lambda text: damage_words(rng, text, donor), text).encode())
    added = read_rule_file(str(path))
    for source in added:
        for member in expand_families(source):
            parse_rule(source, member, 32).orders()
    operation = re.search(r"\b(f?(?:add|sub|mul|div)|and|x?or|shl|[la]shr|[us](?:div|rem))\b", text.partition("=>")[0])
    if operation and rng.random() < 0.3:
        type = rng.choice(["half", "float", "double"] if operation[0][0] == "f" else ["i1", "i32", "i32", "i64"])
        body = f"%r = {operation[0]} {type} %x, {rng.choice(['%y', '%y', '4.0' if operation[0][0] == 'f' else '4'])}"
        arguments = f"{type} {rng.choice(['', 'inreg'])} %x, {type} inreg %y"
        _compile(rng, f"define {type} @f({arguments}) {{ {body} ret {type} %r }}", rules=[path])
    elif added and rng.random() < 0.02:
        RuleChecker(added, 1, 0, effort=0.01).check(added[0])


@cache
def _opcodes(chip):
    isa = instruction_set(CHIPS[chip])
    return isa, [layout.identify(op) for op in isa.all() for layout in layouts_of(op, isa.chip.generation)]


def _some_instruction(rng, chip):
    """The identifying bits of some instruction, among others that are random, and mostly clear."""
    mask, value = rng.choice(_opcodes(chip)[1])
    bits = rng.getrandbits(128)
    for _ in range(rng.randrange(4)):
        bits &= rng.getrandbits(128)
    return (bits & ~mask | value).to_bytes(16, "little")


def read_code(rng, folder):
    chip = rng.choice(_CHIPS)
    isa, code = _opcodes(chip)[0], _some_instruction(rng, chip)
    code = damage_bytes(rng, code) if rng.random() < 0.3 else code
    (folder / f"{chip}.bin").write_bytes(code)
    inst, _ = decode(isa, code, 0, rng.choice([32, 64]))
    format_inst(inst, isa)
    encode(inst, isa)


def _some_assembly(rng, chip):
    if rng.random() < 0.6:
        isa = _opcodes(chip)[0]
        try:
            return format_inst(decode(isa, _some_instruction(rng, chip), 0, 32)[0], isa)
        except dagisel.DagiselError:
            return rng.choice(_ASSEMBLY)
    return rng.choice(_compiled_lines(rng.choice(_CASES), chip))


@cache
def _compiled_lines(name, chip):
    return re.findall(r"(?m)^\t([a-z].*)", _compiled(name, chip)[1].asm)


def read_assembly(rng, folder):
    chip = rng.choice(_CHIPS)
    isa, donor = _opcodes(chip)[0], _some_assembly(rng, chip)
    text = repeat(rng, lambda text: damage_words(rng, text, donor), _some_assembly(rng, chip))
    (folder / f"{chip}.s").write_bytes(text.encode())
    for label in assemble(isa, text, rng.choice([32, 32, 64])):
        for inst in label.insts:
            format_inst(inst, isa)


def _damage_elf(rng, whole, data):
    """`whole` says where things are; a new note goes at the end of the file, so that nothing moves."""
    (table,) = struct.unpack_from("<Q", whole.data, 40)
    header, section = rng.choice([(table + 64 * n, section) for n, section in enumerate(whole.sections)])
    (start,) = struct.unpack_from("<Q", whole.data, header + 24)
    if section.name == ".note":
        packed = msgpack.packb(damage_tree(rng, whole.metadata))
        note = struct.pack("<III8s", 7, len(packed), 32, b"AMDGPU") + packed
        return data[: header + 24] + struct.pack("<QQ", len(data), len(note)) + data[header + 40 :] + note
    if section.is_code and rng.random() < 0.7:
        function = rng.choice(whole.functions)
        at = start + function.value - section.address + rng.randrange(0, function.size, 4)
        code = _some_instruction(rng, whole.chip.name)[: rng.choice([4, 8, 12])]
        return data[:at] + code + data[at + len(code) :]
    spans = [(0, 64), (64, 288), (header, header + 64), *[(start, start + len(section.data))] * 3]
    return damage_field(rng, data, *rng.choice(spans)) if rng.random() < 0.95 else damage_bytes(rng, data)


def read_elf(rng, folder):
    case, result = _compiled(rng.choice(_CASES), rng.choice(_CHIPS))
    whole = CodeObject(rng.choice([result.object, result.hsaco]))
    data = repeat(rng, lambda data: _damage_elf(rng, whole, data), whole.data)
    (folder / "kernel.hsaco").write_bytes(data)
    disassemble(data)
    "".join(map(str, check_code(data)))
    if whole.is_linked:
        _start(case, data)


def _start(case, hsaco):
    next(Dispatch(case, CodeObject(hsaco), False).workgroups())


def _damage_arrays(rng, data):
    if rng.random() < 0.4:
        header = rng.choice([match.start() for match in re.finditer(rb"PK[\1\3\5]", data)])
        return damage_field(rng, data, header, header + 60) if rng.random() < 0.7 else damage_bytes(rng, data)
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(changed, "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            if name == chosen:
                end = member.index(b"\n")
                donor = "'|b1' '>f2' '<c8' '|O' '<U0' '<f16' '2i4' '<M8' 'a' (0, 9) (-1,) () [('a', 'i1')] True None"
                header = repeat(
                    rng, lambda text, donor=donor: damage_words(rng, text, donor), member[10:end].decode()
                ).encode()
                member = member[:8] + struct.pack("<H", len(header) + 1) + header + member[end:]
            new.writestr(name, member)
    return changed.getvalue()


def read_launch(rng, folder):
    case, result = _compiled(rng.choice(_CASES), rng.choice(_CHIPS))
    launch, arrays = (case.folder / "case.json").read_text(), (case.folder / "data.npz").read_bytes()
    choice = rng.random()
    if choice < 0.4:
        launch = json.dumps(repeat(rng, lambda tree: damage_tree(rng, tree), json.loads(launch)))
    elif choice < 0.6:
        launch = damage_words(rng, launch, launch + r' "lds" "bytes" "f16" "u64" "dynamic_lds" "\ud800" NaN')
    else:
        arrays = _damage_arrays(rng, arrays)
    (folder / "case.json").write_bytes(launch.encode())
    (folder / "data.npz").write_bytes(arrays)
    _start(load_case(folder), result.hsaco)


# Each reader's turns in a round. The cheap ones get more.
READERS = {
    "ir": (read_ir, 80),
    "compile": (compile_ir, 60),
    "bitcode": (compile_bitcode, 10),
    "rules": (read_rules, 250),
    "assembler": (read_assembly, 300),
    "decoder": (read_code, 230),
    "elf": (read_elf, 20),
    "launch": (read_launch, 49),
}
