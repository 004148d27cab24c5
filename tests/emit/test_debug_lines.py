"""Debug information gives DWARF that LLVM's tools accept, and that names each instruction's source lines."""

import json
import posixpath
import re
import subprocess

import pytest
from llc_code import assemble, link
from oracles import CORPUS, corpus_cases, on_one_chip, run_tool, tool

import dagisel
from dagisel import views
from dagisel.check.checker import check_code
from dagisel.loader.elf import Elf
from dagisel.sim.launch import load_case

NESTED = r"""
define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) !dbg !3 {
  %x = load volatile i32, ptr addrspace(1) %p, !dbg !10
  %y = call i32 @plain(i32 %x), !dbg !4
  store volatile i32 %y, ptr addrspace(1) %p, !dbg !11
  store volatile i32 %x, ptr addrspace(1) %p, !dbg !12
  call void @llvm.memset.p1.i32(ptr addrspace(1) %p, i8 0, i32 %n, i1 false), !dbg !10
  store volatile i32 1, ptr addrspace(1) %p, !dbg !13
  ret void, !dbg !4
}
define internal i32 @plain(i32 %x) {
  %y = mul i32 %x, %x
  ret i32 %y
}
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!0}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "k \22one\22, line: 9.c", directory: "/src")
!3 = distinct !DISubprogram(name: "k", file: !2, line: 1, unit: !1, spFlags: DISPFlagDefinition)
!4 = !DILocation(line: 7, column: 3, scope: !3)
!5 = !DIFile(filename: "/include/caf\C3\A9.h", directory: "/src")
!6 = distinct !DISubprogram(name: "outer", file: !5, line: 20, unit: !1, spFlags: DISPFlagDefinition)
!7 = distinct !DISubprogram(name: "inner", file: !2, line: 3000, unit: !1, spFlags: DISPFlagDefinition)
!8 = distinct !DILexicalBlock(scope: !7, file: !5, line: 3001)
!9 = distinct !DILocation(line: 5, column: 200, scope: !3)
!10 = !DILocation(line: 70000, column: 9, scope: !8, inlinedAt: !11)
!11 = distinct !DILocation(line: 21, column: 2, scope: !6, inlinedAt: !9)
!12 = !DILocation(line: 22, column: 4, scope: !6, inlinedAt: !4)
!13 = !DILocation(line: 0, scope: !3)
"""
PATHS = {r"/src/k \22one\22, line: 9.c": '/src/k "one", line: 9.c', r"/include/caf\C3\A9.h": "/include/café.h"}


class Reference:
    """The frames of each instruction of the IR, read without dagisel."""

    def __init__(self, ir):
        text = run_tool("opt-22", "-S", input=ir).decode()
        self.nodes = dict(re.findall(r"^(!\d+) = (.*)", text, re.M))
        self.functions = {}
        for name, body in re.findall(r'^define [^@]*@"?([^("]+)[^\n]*\n(.*?)^}', text, re.M | re.S):
            self.functions[name] = re.findall(r"^  [^ \]](?:.*\[\n(?:    .*\n)*)?.*", body, re.M)

    def field(self, node, key):
        found = re.search(rf'(?:"[^"]*"|[^"])*?\b{key}: (?:"([^"]*)"|([!\w]+))', self.nodes[node])
        return found and (found[1] or found[2]) or ""

    def frames(self, instruction):
        node = "".join(re.findall(r"!dbg (!\d+)", instruction))
        while node:
            scope = self.field(node, "scope")
            path = posixpath.join(*[self.field(self.field(scope, "file"), key) for key in ("directory", "filename")])
            while "DISubprogram" not in self.nodes[scope]:
                scope = self.field(scope, "scope")
            line, column = (int(self.field(node, key) or 0) for key in ("line", "column"))
            yield self.field(scope, "name"), PATHS.get(path, path), line, column
            node = self.field(node, "inlinedAt")


def symbolized(data, addresses, folder):
    path = folder / "code"
    path.write_bytes(data)
    assert b"No errors" in run_tool("llvm-dwarfdump-22", "--verify", path)
    flags = ("--output-style=JSON", "--functions=short", "--no-debuginfod")
    lines = run_tool("llvm-symbolizer-22", "-e", path, *flags, input="".join(f"{at}\n" for at in addresses))
    return [
        [(frame["FunctionName"], frame["FileName"], frame["Line"], frame["Column"]) for frame in answer["Symbol"]]
        for answer in map(json.loads, lines.splitlines())
    ]


def check_lines(ir, result, data, folder):
    """Returns how many instructions were compared with their IR."""
    (folder / "code").write_bytes(data)
    listing = run_tool("llvm-objdump-22", "-d", f"--mcpu={result.program.chip.name}", folder / "code").decode()
    parts = re.split(r"^\w+ <(.*)>:$", listing, flags=re.M)
    listed = dict(zip(parts[1::2], parts[2::2], strict=True))
    reference, expected = Reference(ir), {}
    for function in result.program.functions:
        written = reference.functions[function.symbol.name]
        insts = [inst for block in function.blocks for inst in block.insts]
        for inst, address in zip(insts, re.findall(r"// (\w+):", listed[function.symbol.name]), strict=False):
            source = written[inst.location.ordinal] if inst.location and inst.location.ordinal >= 0 else ""
            if re.match(r"(global|ds|flat)_(store|atomic)", inst.op.name):  # so the ordinals are not taken on trust
                assert re.search(r"\b(store|call|atomicrmw|cmpxchg)\b", source)
            if frames := list(reference.frames(source)):
                expected[int(address, 16)] = frames
    assert dict(zip(expected, symbolized(data, expected, folder), strict=True)) == expected
    return len(expected)


def built_with_debug_information(folder, chip):
    """By the command at the head of its source, if it has one. Otherwise each instruction gets a line of its own."""
    for source in [*folder.glob("*.cl"), *folder.glob("*.hip")]:
        command = re.search(r"^// clang-22 (.*) -o \S+$", source.read_text(), re.M)[1].replace("CPU", chip)
        return subprocess.check_output(f"{tool('clang-22')} {command} -g -o -", shell=True, cwd=folder)
    ir = load_case(folder).ir_path(chip).read_bytes()
    if b"!dbg" in ir:
        return dagisel.ir.source.Source(ir, "").read().text  # opt cannot read a newer LLVM's floats
    return run_tool("opt-22", "-S", "-passes=debugify", input=ir)


def code_of(data):
    return {section.name: section.data for section in Elf(data).sections if section.name in (".text", ".rodata")}


@pytest.mark.parametrize(("folder", "chip"), on_one_chip(corpus_cases("*/*/")))
def test_the_corpus_names_its_lines_and_keeps_its_code(folder, chip, tmp_path):
    ir = built_with_debug_information(folder, chip)
    result = dagisel.compile(ir, chip)
    assert check_lines(ir, result, result.hsaco, tmp_path)
    stripped = dagisel.compile(run_tool("opt-22", "-S", "-strip-debug", input=ir), chip)
    assert code_of(result.object) == code_of(stripped.object) and b".debug_" not in stripped.object


def test_the_places_of_a_loop_are_no_hint_against_unrolling():
    source = "kernel void k(global int *p) { for (int i = 0; i < 4; i++) p[i] = i; }"
    flags = ("-x", "cl", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O0", "-S", "-emit-llvm", "-o", "-", "-")
    plain, debug = (dagisel.compile(run_tool("clang-22", g, *flags, input=source), "gfx1100") for g in ("-g0", "-g"))
    assert code_of(plain.object) == code_of(debug.object)


FORMS = {
    "object": lambda result: result.object,
    "code object": lambda result: result.hsaco,
    "assembly": lambda result: assemble(result.asm, "gfx1100"),
    "linked after another": lambda result: link(
        dagisel.compile(NESTED.replace("@k", "@j").replace("@plain", "@other"), "gfx1100").object, result.object
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_inlined_frames(form, tmp_path):
    result = dagisel.compile(NESTED, "gfx1100")
    data = FORMS[form](result)
    assert check_lines(NESTED, result, data, tmp_path) > 20 and not check_code(data)
    (plain,) = [symbol.value for symbol in Elf(data).symbols if symbol.name == "plain"]
    assert symbolized(data, [plain], tmp_path)[0][0][2] == 0


def test_a_wrong_line_is_noticed(tmp_path):
    result = dagisel.compile(NESTED.replace("line: 5,", "line: 6,"), "gfx1100")
    with pytest.raises(AssertionError):
        check_lines(NESTED, result, result.hsaco, tmp_path)


@pytest.mark.parametrize("stop", ["select", "allocate", "pair", "long-branches"])
def test_machine_ir_gives_the_same_object(stop):
    for ir in (NESTED, built_with_debug_information(CORPUS / "clang/ray_spheres", "gfx1100")):
        assert (
            dagisel.compile(views.dump(ir, "gfx1100", stop_after=stop)).object == dagisel.compile(ir, "gfx1100").object
        )


def test_machine_ir_refuses_a_frame_that_it_lacks():
    text = views.dump(NESTED, "gfx1100", stop_after="select")
    for damaged in (text.replace("inlined=1", "inlined=9"), text.replace("  .source", "  ; ")):
        with pytest.raises(dagisel.CompileError):
            dagisel.compile(damaged)


def test_a_unit_may_ask_for_none():
    assert b".debug_" not in dagisel.compile(NESTED.replace("LineTablesOnly", "NoDebug"), "gfx1100").object
