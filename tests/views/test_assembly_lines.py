"""`explain --asm-line`, and the same accounts in `run --profile`."""

import re

import pytest
from oracles import CORPUS, ROOT
from test_explain import kernel
from test_pressure import holding
from test_views import SAXPY, TUTORIAL, run

import dagisel
from dagisel import views
from dagisel.ir.source import Source
from dagisel.isa.encode import encode
from dagisel.options import Options
from dagisel.sim.launch import load_case
from dagisel.views.account import Account
from dagisel.views.lineage import halves
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch


def told(ir, pattern, chip="gfx1100", **options):
    """The account of the first line of assembly that matches."""
    lines = dagisel.compile(ir, chip, **options).asm.split("\n")
    number = next(number for number, line in enumerate(lines, 1) if re.search(pattern, line))
    return views.explain(ir, chip, asm_line=number, **options)


def test_a_wait_names_its_loads_and_no_others():
    text = told(SAXPY, "s_wait_loadcnt", "gfx1200")
    assert re.search(r"global_load_b32 .*, for %xi \(line 17\)", text) and "%yi (line 18)" in text
    assert "s_load" not in text and "%n" not in text
    assert re.search(r"s_load_b\d+ .*, for %n\n", told(SAXPY, "s_wait_kmcnt", "gfx1200"))


def test_the_memory_models_waits_and_invalidates():
    ir = kernel("%x = load atomic i32, ptr addrspace(1) %in acquire, align 4")
    assert re.search(r"orders other accesses against the atomic access .*%x", told(ir, "s_wait_loadcnt", "gfx1200"))
    assert re.search(r"invalidates a cache after the atomic access .*%x", told(ir, "global_inv", "gfx1200"))


def test_the_hazard_behind_a_fix():
    body = "%f = uitofp i32 %id to float\n%r = call float @llvm.amdgcn.rcp.f32(float %f)\n%s = fadd float %r, %f\n"
    text = told(kernel(body + "store float %s, ptr addrspace(1) %out"), "depctr")
    assert "the trans-use hazard" in text and re.search(r"written by:\n +`v_rcp_f32.*for %r \(line 5\)", text)
    stores = "store i32 1, ptr addrspace(1) %in\nstore volatile i32 1, ptr addrspace(1) %out"
    assert "the system-store hazard" in told(kernel(stores), "s_wait_storecnt", "gfx1200")


def test_a_spill_and_its_reload_name_the_value_that_they_hold():
    ir = holding(14)
    lines = dagisel.compile(ir, "gfx1100", max_vgprs=10).asm.split("\n")
    subject = Subject(Source(ir, "k.ll"), Options("gfx1100", max_vgprs=10))
    code = Account(Watch(subject, "k")).code
    loads = [line.inst for line in code.listing.lines if "global_load" in line.text]
    stores = [line.inst for line in code.listing.lines if "global_store" in line.text]
    spills = [line.inst for line in code.listing.lines if line.text.endswith("; spill")]
    assert spills and [line.text for line in code.listing.lines] == lines[7 : 7 + len(code.listing.lines)]
    for spill in spills:
        held = {loads.index(load) for load in code.listing.writers(spill, spill.reads) if load in loads}
        assert {int(n) for n in re.findall(r"%x(\d+)", code.sentences(spill)[0])} == held != set()
    for number, store in enumerate(stores):
        for writer in code.listing.writers(store, 1 << store.uses[1].code):
            assert re.search(rf"%x{number}\b", " ".join(code.sentences(writer)))


def test_copies_skips_hints_and_the_end():
    assert "It copies %n to a VGPR" in told(kernel("store i32 %n, ptr addrspace(1) %out"), r"mov_b32\w* v\d+, s\d")
    assert re.search(r"The skip stays, .*s_load_b32.*for %s", told(SAXPY, "s_cbranch_execz"))
    assert re.search(r"`v_cmp.* needs v\d from `v_lshl_add_u32", told(SAXPY, "s_delay_alu"))
    assert "It ends the wave" in told(SAXPY, "s_endpgm") and "named by `s_cbranch_execz" in told(SAXPY, r"^\.LBB")
    assert "outside the code" in told(SAXPY, "amdhsa_kernel")


def test_a_line_past_the_end(capsys):
    status, _, error = run(capsys, "explain", TUTORIAL, "-mcpu=gfx1100", "--asm-line", 9999)
    assert status == 1 and "the assembly has only" in error


def test_a_profile_names_the_load_and_the_source_line(capsys):
    status, text, _ = run(capsys, "run", CORPUS / "clang/spmv_csr", "-mcpu=gfx1100", "--profile")
    assert status == 0 and re.search(r"s_waitcnt.*\n +waits for `global_load.*, for %\w+ \(line \d+\) at \S+:\d+", text)
    assert "waits for" in run(capsys, "run", ROOT / "examples/vector_add", "-mcpu=gfx1200", "--profile")[1]


CASES = sorted(path.parent for path in CORPUS.glob("*/*/case.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_every_instruction_of_the_corpus_has_an_account(case):
    """The chips take turns. Watching must not change the code."""
    paths = sorted(case.glob("*.ll"))
    path = paths[CASES.index(case) % len(paths)]
    chip = path.stem if path.stem.startswith("gfx") else load_case(case).cpus[-(CASES.index(case) % 2)]
    subject = Subject(Source(path.read_text(), path.name), Options(chip))
    for plain in subject.program.functions:
        account = Account(watch := Watch(subject, plain.symbol.name))
        code, isa = account.code, watch.job.subtarget.isa
        insts = watch.job.machine.instructions()
        assert [encode(inst, isa) for inst in insts] == [encode(i, isa) for label in plain.blocks for i in label.insts]
        texts = {key: account.text(key) for key in account.names.values}
        for half in (half for inst in insts for half in halves(inst)):
            text, number = " ".join(code.sentences(half)), code.listing.numbers[half]
            assert code.reason(half) and "It comes from the" not in text, code.listing.cite(half)
            for key in code.keys(half):
                assert account.names.phrase(key) in text
                assert re.search(rf"assembly lines? (\d+, )*{number}\b", texts[key].partition("final code")[2])
            if half.location.ordinal >= 0:
                assert code.keys(half), code.listing.cite(half)
