"""What build scripts pass to llc, the type that -o implies, and completion."""

import subprocess

import pytest
from oracles import ROOT, tool

import dagisel
from dagisel.cli.main import main
from dagisel.loader.elf import Elf

KERNEL = ROOT / "examples/vector_add/kernel.ll"
PLAIN = dagisel.compile(KERNEL.read_text(), "gfx1100")


def compiled(folder, *flags, name="out", file=KERNEL):
    assert main(["compile", "-mcpu=gfx1100", "-o", str(folder / name), *flags, str(file)]) == 0
    return (folder / name).read_bytes()


def test_flags_that_leave_the_code_as_it_is(tmp_path):
    flags = "-march=amdgcn -relocation-model=pic -code-model small -global-isel=0 --fast-isel=false -O=2 -asm-verbose"
    assert compiled(tmp_path, *flags.split()) == PLAIN.asm.encode()


@pytest.mark.parametrize("flag", ["-global-isel", "-global-isel=1", "-march=r600", "-amdhsa-code-object-version=3"])
def test_flags_that_cannot_be_honoured(flag, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        compiled(tmp_path, flag)


def test_a_flag_turns_its_pass_off(tmp_path):
    assert "s_delay_alu" in PLAIN.asm and b"s_delay_alu" not in compiled(tmp_path, "-amdgpu-enable-delay-alu=0")


@pytest.mark.parametrize(("name", "form"), [("k.o", "object"), ("k.hsaco", "hsaco"), ("k.co", "hsaco")])
def test_the_suffix_picks_the_type_unless_it_is_given(name, form, tmp_path):
    assert compiled(tmp_path, name=name) == getattr(PLAIN, form)
    assert compiled(tmp_path, "-filetype=asm", name=name) == PLAIN.asm.encode()


def test_the_code_object_version(tmp_path):
    assert Elf(compiled(tmp_path, "-amdhsa-code-object-version=5", name="k.o")).abi_version == 3
    named = KERNEL.read_text() + '!llvm.module.flags = !{!90}\n!90 = !{i32 1, !"amdhsa_code_object_version", i32 600}'
    with pytest.raises(dagisel.CompileError, match="contradicts"):
        dagisel.compile(named, "gfx1100", code_object_version=5)


@pytest.mark.parametrize(("mode", "fused"), [("off", 1), ("on", 3)])
def test_fp_contract(mode, fused, tmp_path):
    (tmp_path / "f.ll").write_text("""define float @f(float %a, float %b, float %c) {
      %p = fmul contract float %a, %b
      %x = fadd contract float %p, %c
      %y = call float @llvm.fmuladd.f32(float %x, float %b, float %c)
      %z = call float @llvm.fma.f32(float %y, float %b, float %c)
      ret float %z
    }""")
    asm = compiled(tmp_path, f"-fp-contract={mode}", "-verify-machineinstrs", file=tmp_path / "f.ll")
    assert (asm.count(b"v_fma"), asm.count(b"v_mul_f32"), asm.count(b"v_add_f32")) == (fused, 3 - fused, 3 - fused)


@pytest.mark.parametrize(("flag", "listed"), [("-mcpu=help", "gfx1201"), ("-mattr=help", "precise-memory")])
def test_help_lists_the_choices(flag, listed, capsys):
    with pytest.raises(SystemExit) as exit:
        main(["compile", flag])
    assert not exit.value.code and listed in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "expected"),
    [("dis", "disassemble"), ("compile --opti", "--optimize"), ("compile -mcpu gfx120", "gfx1200 gfx1201")],
)
def test_bash_completes(words, expected, capsys):
    assert main(["completion", "bash"]) == 0
    ask = f'COMP_WORDS=(dagisel {words}); COMP_CWORD={len(words.split())}; _shtab_dagisel; echo "${{COMPREPLY[@]}}"'
    done = subprocess.run([tool("bash")], input=f"{capsys.readouterr().out}\n{ask}", capture_output=True, text=True)
    assert done.stdout.strip() == expected
