"""What `dagisel explain` says, and that it agrees with what the compiler did."""

import re

import pytest
from oracles import CORPUS, ROOT

import dagisel
from dagisel import views
from dagisel.cli.main import main
from dagisel.dag.declined import try_rules
from dagisel.ir.model import DIVERGENT
from dagisel.ir.source import Source
from dagisel.options import Options
from dagisel.views.account import Account
from dagisel.views.nodes import values_of
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch

SAXPY = (ROOT / "examples" / "tutorial.ll").read_text()


def kernel(body, arguments=""):
    """The body starts on line 4."""
    return (
        f"define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %n{arguments}) {{\nentry:\n"
        f"  %id = call i32 @llvm.amdgcn.workitem.id.x()\n{body.strip()}\n  ret void\n}}\n"
    )


def explain(ir, value="", chip="gfx1100", **options):
    return views.explain(ir, chip, value, **options)


def test_the_path_is_the_shortest():
    body = "%a = add i32 %id, 1\n%b = mul i32 %a, %a\n%c = xor i32 %b, %id\nstore i32 %c, ptr addrspace(1) %out"
    text = explain(kernel(body), "%c")
    assert "%c (line 6) uses %id." in text and "%b (line" not in text


def test_divergence_through_a_branch():
    body = """%low = icmp ult i32 %id, 5
br i1 %low, label %then, label %join
then:
store i32 0, ptr addrspace(1) %in
br label %join
join:
%x = phi i32 [ 1, %then ], [ 2, %entry ]
store i32 %x, ptr addrspace(1) %out"""
    assert re.search(
        r"branch on line 5 tests %low.*\n.*%x \(line 10\) is a phi where lanes", explain(kernel(body), "x")
    )


def test_divergence_through_a_loop_exit():
    body = """br label %loop
loop:
%i = phi i32 [ 0, %entry ], [ %next, %loop ]
%next = add i32 %i, 1
%more = icmp ult i32 %next, %id
br i1 %more, label %loop, label %after
after:
%last = mul i32 %next, %n
store i32 %last, ptr addrspace(1) %out"""
    assert "%next is uniform" in explain(kernel(body), "%next")
    text = explain(kernel(body), "%last")
    assert "branch on line 9 tests %more" in text and "uses %next (line 7) after a loop that lanes leave" in text


@pytest.mark.parametrize(
    ("before", "load", "reason"),
    [
        ("", "i32, ptr addrspace(1) %in", "It is a scalar load"),
        ("store i32 1, ptr addrspace(1) %out", "i32, ptr addrspace(1) %in", "The store on line 4 may write"),
        ("", "volatile i32, ptr addrspace(1) %in", "It is volatile"),
        ("", "i32, ptr addrspace(1) %in, align 2", "aligned to only 2 bytes"),
        ("", "i32, ptr addrspace(3) %shared", "It reads LDS"),
        ("fence acquire", "i32, ptr addrspace(1) %in", "After the fence on line 4"),
        ("%p = getelementptr i32, ptr addrspace(1) %in, i32 %id", "i32, ptr addrspace(1) %p", "address is divergent"),
    ],
)
def test_why_a_load_is_scalar_or_not(before, load, reason):
    ir = kernel(f"{before}\n%x = load {load}\nstore i32 %x, ptr addrspace(1) %out", ", ptr addrspace(3) %shared")
    assert reason in explain(ir, "%x")


@pytest.mark.parametrize(
    ("type", "operation", "sentence"),
    [
        ("i32", "udiv i32 %a, 7", "udiv on i32 is not legal on gfx1100, so the division by a constant"),
        ("i32", "udiv i32 %a, %b", r"udiv on i32 is not legal on gfx1100, so the rule \w+ \(targets/legalize.rules:"),
        ("i8", "add i8 %a, %b", "add on i8 is not legal on gfx1100, so it was widened"),
        ("<3 x float>", "fadd <3 x float> %a, %b", "split into elements"),
        ("i128", "udiv i128 %a, %b", "The expand pass replaced it"),
    ],
)
def test_what_legalized_it(type, operation, sentence):
    ir = f"define {type} @f({type} %a, {type} %b) {{\n  %x = {operation}\n  ret {type} %x\n}}"
    assert re.search(sentence, explain(ir, "%x"))


def test_a_switch_is_told_as_the_branches_that_it_became():
    body = """switch i32 %id, label %end [ i32 1, label %one  i32 5, label %five ]
one:
store i32 1, ptr addrspace(1) %out
br label %end
five:
store i32 5, ptr addrspace(1) %in
br label %end
end:"""
    text = explain(kernel(body), line=4)
    assert "The switch on line 4 is divergent" in text and "The control-flow pass replaced it" in text
    assert text.count("skip") >= 2


@pytest.mark.parametrize(("chip", "bits"), [("gfx1100", "dlc"), ("gfx1200", "scope:SCOPE_SYS")])
def test_bit_31_and_its_cache_bits(chip, bits):
    store = "call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %n, ptr addrspace(8) %d, i32 %id, i32 0, i32 {})"
    volatile, plain = (
        explain(kernel(store.format(aux), ", ptr addrspace(8) %d"), "", chip, line=4) for aux in (-(2**31), 0)
    )
    assert "Bit 31 of its last operand is set" in volatile and f"gave it {bits}." in volatile
    assert "Bit 31" not in plain and bits not in plain


@pytest.mark.parametrize(("align", "instead"), [(4, "one of 8 and one of 4 bytes"), (16, "one of 16 bytes")])
def test_what_gfx11_does_for_want_of_s_load_b96(align, instead):
    body = f"%x = load <3 x i32>, ptr addrspace(1) %in, align {align}\nstore <3 x i32> %x, ptr addrspace(1) %out"
    text = explain(kernel(body), "%x")
    assert "gfx1100 has no s_load_b96" in text and instead in text
    assert "instead" not in explain(kernel(body), "%x", "gfx1200")


def test_the_chain_into_a_vgpr():
    body = (
        "%a = fmul float %f, %f\n%b = bitcast float %a to i32\n%c = xor i32 %b, %n\nstore i32 %c, ptr addrspace(1) %out"
    )
    chain = r"in a VGPR all the same:\n  %a \(line 4\) needs fmul on float, and gfx1100 has no s_mul_f32.\n(.*\n)?  %c "
    assert re.search(chain, explain(kernel(body, ", float %f"), "%c"))
    assert "VGPR all the same" not in explain(kernel(body, ", float %f"), "%c", "gfx1200")


def test_combining_rules_that_declined():
    text = explain(SAXPY.replace("256", "257"), "%first")
    assert re.search(r"times_power_of_two \(targets/combine.rules:\d+\) declined: its guard .* \(\w+ is 257\)", text)


def test_a_skip_that_went_is_not_named_as_code():
    body = "%low = icmp ult i32 %id, 5\nbr i1 %low, label %then, label %end\nthen:\n"
    body += "store i32 0, ptr addrspace(3) null\nbr label %end\nend:"
    assert "s_cbranch_execz" not in dagisel.compile(kernel(body), "gfx1100").asm
    text = explain(kernel(body), line=5)
    assert text.count("s_cbranch_execz") == 1 and "The skips pass removed the s_cbranch_execz" in text


def test_only_what_was_hoisted_is_said_not_to_vary():
    body = """br label %loop
loop:
%i = phi i32 [ 0, %entry ], [ %next, %loop ]
%part = udiv i32 %i, %n
store volatile i32 %part, ptr addrspace(1) %out
%next = add i32 %i, 1
%more = icmp ult i32 %next, %id
br i1 %more, label %loop, label %after
after:
store i32 %next, ptr addrspace(1) %in"""
    assert ["does not vary" in explain(kernel(body), value) for value in ("%part", "%i", "%next")] == [
        True,
        False,
        False,
    ]


def test_the_rule_is_cited_at_its_line():
    file, line = re.search(r"The rule contract_add \((\S+):(\d+)\) selected", explain(SAXPY, "%sum")).groups()
    assert (ROOT / file).read_text().split("\n")[int(line) - 1].startswith("contract_add:")


@pytest.mark.parametrize(
    ("old", "new", "value", "reason"),
    [
        ("fmul contract", "fmul", "%sum", "contract_add .* declined: the fmul lacks the flag contract"),
        ("%product, %yi", "%product, %product", "%sum", "contract_add .* declined: the fmul has 2 uses"),
        ("", "", "%a", "scalar_float_binary .* declined: gfx1100 has no s_mul_f32"),
        ("", "", "%sum", "declined: it is for the scalar unit, and the value is divergent"),
    ],
)
def test_why_a_better_rule_declined(old, new, value, reason):
    assert re.search(reason, explain(SAXPY.replace(old, new), value))


def test_a_users_rule_that_declines_gives_its_guard(tmp_path):
    rules = tmp_path / "my.rules"
    rules.write_text("\nsmall: (add:i32 x y) if (fits x 4) => (v_or_b32 x y)\n")
    assert re.search(
        r"small \(.*my.rules:2\) declined: its guard \(fits x 4\) does not hold \(x may need \d+ bits\)",
        explain(SAXPY, "%i", rules=[rules]),
    )


def test_numbers_are_the_users_own():
    ir = """define i32 @f(i32 %3, i1 %c) {
  br i1 %c, label %20, label %90

20: ; LLVM closes these gaps
  %70 = udiv i32 7, %3
  br label %90
90:
  %95 = phi i32 [ %70, %20 ], [ 0, %4 ]
  ret i32 %95
}"""
    assert "%70 (line 5) uses %3." in explain(ir, "%70")
    assert [vertex.name for vertex in views.dag(ir, "gfx1100", stage="built").block("20").vertices] == ["%70", "line 6"]


def test_a_failure_to_select_gives_the_same_account(capsys):
    declined = r"scalar_float_binary .* declined: gfx1100 has no s_mul_f32"
    with pytest.raises(dagisel.CompileError, match=declined):
        dagisel.compile(SAXPY, "gfx1100", disable=["float_binary"])
    path = str(ROOT / "examples" / "tutorial.ll")
    assert main(["explain", path, "-mcpu=gfx1100", "--disable", "float_binary", "%a"]) == 1
    output, error = capsys.readouterr()
    assert "%a is uniform" in output and re.search(declined, error)


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
@pytest.mark.parametrize(
    "case", ["clang/mandelbrot", "clang/ray_spheres", "clang/cas_scatter", "ir/cfg_tangle", "ir/int_i64"]
)
def test_accounts_agree_with_the_compiler(case, chip):
    source = Source(min((CORPUS / case).glob("*.ll")).read_text(), case)
    subject = Subject(source, Options(chip, retarget=True))
    watch = Watch(subject, subject.choose())
    account, job = Account(watch), watch.job
    assert watch.failure is None
    assert all(watch.divergence.path(value) for value in values_of(job.function) if value.level == DIVERGENT)
    selected = [node for nodes in job.context.dag.nodes for node in nodes if node.rule]
    assert selected
    assert [try_rules(node, job.rules, job.subtarget)[1].name for node in selected] == [n.rule.name for n in selected]
    assert all(account.paragraphs(key) for key in account.names.values)
