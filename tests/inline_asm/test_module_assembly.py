"""Module-level assembly defines functions, data, symbols and macros that the IR and its inline assembly use."""

import pytest
from lane_kernel import KERNEL, LANE, launch
from llc_code import assemble, link, llc_object
from oracles import CHIPS

import dagisel
from dagisel import views

TEXT = r"""; what the kernel needs
.set factor, 3
.macro scale register
  v_mul_lo_u32 \register, \register, factor
.endm
.text
.globl thrice
.p2align 2
.type thrice,@function
thrice:
  s_branch .Lwork
  v_mov_b32 v0, 0
.Lwork: scale v0
  s_setpc_b64 s[30:31]
.size thrice, .-thrice
.section .rodata,"a"
.p2align 2
first: .byte 1
name: .asciz "a;\142"
.p2align 3
.long 70
last: .long factor * 100
.data
.p2align 3
.globl pointer
pointer: .quad last - 4
.globl text
.set text, first + 1"""
BODY = """%a = call i32 @thrice(i32 %x)
  %b = call i32 asm "scale $0", "=v,0"(i32 %a)
  %p = load ptr addrspace(1), ptr addrspace(1) @pointer
  %two = load <2 x i32>, ptr addrspace(1) %p, align 4
  %c = call i32 @llvm.vector.reduce.add(<2 x i32> %two)
  %d = load volatile i32, ptr addrspace(1) @text, align 1
  %e = add i32 %b, %c
  %result = add i32 %e, %d"""
DECLARED = """declare hidden i32 @thrice(i32)
@pointer = external addrspace(1) global ptr addrspace(1)
@text = external addrspace(1) global i32"""


def module(text):
    escaped = text.replace("\\", "\\5C").replace('"', "\\22")
    return "".join(f'module asm "{line}"\n' for line in escaped.split("\n"))


@pytest.mark.parametrize("chip", CHIPS)
def test_every_kind_of_output_runs_as_llcs_does(chip):
    ir = module(TEXT) + DECLARED + KERNEL.format(body=BODY)
    result, again = dagisel.compile(ir, chip, verify=True), dagisel.compile(views.dump(ir, chip, stop_after="select"))
    assert again.object == result.object
    for hsaco in (link(llc_object(ir, chip)), result.hsaco, link(result.object), link(assemble(result.asm, chip))):
        assert launch(hsaco, LANE, 0) == (9 * LANE + 370 + int.from_bytes(b"a;b", "little")).tolist()


def test_a_function_that_the_text_points_at_may_be_called_from_anywhere():
    ir = module(".data\n.globl pointer\npointer: .quad f") + "define internal void @f() { ret void }"
    ir += KERNEL.format(body="call void @f()\n%result = add i32 %x, 1")
    assert ".address_taken true" in views.dump(ir, CHIPS[0], stop_after="select")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("; first\n.section .debug_odd", "line 2 .* directive .section is not supported"),
        ("v_nop", "must follow a label"),
        (".globl f\nf:\nv_frobnicate", "line 3 .* `v_frobnicate`"),
        (".data\nkernel: .long 1", "line 2 .* kernel is defined twice"),
        (".rodata\n.quad kernel", "must be in .data"),
        (".set a, nowhere", "a must be set to"),
        (".amdhsa_kernel k", ".amdhsa_kernel is not supported"),
        (".rept 3", "line 1 .* no .endr"),
    ],
)
def test_the_rest_is_refused_by_line(text, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(module(text) + KERNEL.format(body="%result = add i32 %x, 1"), CHIPS[0])
