"""Mutations of LLVM IR that mostly leave it valid, so that they get past LLVM's parser to our reader."""

import re

from fuzz_readers.damage import damage_words, edge, replace_one

# Any word of a row may stand for any other.
_ALIKE = [
    row.split()
    for row in """\
add sub mul udiv sdiv urem srem shl lshr ashr and or xor
fadd fsub fmul fdiv frem
eq ne ult ule ugt uge slt sle sgt sge
oeq one olt ole ogt oge ord ueq une uno
zext sext
fptosi fptoui
sitofp uitofp
nnan ninf nsz arcp contract afn reassoc fast
unordered monotonic acquire release acq_rel seq_cst
xchg nand max min umax umin uinc_wrap udec_wrap usub_cond usub_sat
private internal available_externally linkonce weak weak_odr linkonce_odr protected hidden dso_local
amdgpu_kernel amdgpu_cs amdgpu_ps amdgpu_gfx spir_kernel fastcc coldcc ccc cc99 amdgpu_cs_chain
noundef noalias nonnull readonly inreg nofree align(8) byval(i64) byref({}) sret(i8) dereferenceable(4) nest
agent workgroup wavefront singlethread one-as agent-one-as cluster
undef poison zeroinitializer""".split("\n")
]
# In a template, $X is one choice from row X, the same throughout; $0 to $3 are constants of the type before them.
_CHOICES = {
    "I": "i1|i8|i16|i32|i32|i64|i64|i2|i7|i24|i33|i65|i128|i256|i4097",
    "F": "half|bfloat|float|float|double|fp128|x86_fp80|ppc_fp128",
    "P": "ptr|ptr addrspace($A)",
    "A": "0|1|1|1|2|3|3|4|5|5|6|7|8|9|10|999|16777215",
    "C": "1|2|2|3|4|5|8|17|64",
    "S": "$I|$I|$F|$P",
    "V": "<$C x $S>",
    "T": '$S|$S|$V|$V|[$C x $T]|[0 x $T]|{ $T, $S }|<{ $S, $T }>|{}|<vscale x 2 x $S>|target("x", $S, 1)|[$N x i8]',
    "L": "1|2|4|16|256|65536|4294967296",
    "W": r"a b|\22|\00x|\0A|\FF\FE|é|1|, !dbg !0|a = type b|\5C|@llvm.x|llvm.x|x:|(|ptr addrspace(1)|;|}|align|.kd|#0",
    "K": "amdgpu-flat-work-group-size|amdgpu-waves-per-eu|amdgpu-num-vgpr|amdgpu-num-sgpr|target-features|target-cpu"
    "|denormal-fp-math|denormal-fp-math-f32|amdgpu-implicitarg-num-bytes|amdgpu-lds-size|amdgpu-max-num-workgroups"
    "|amdgpu-ieee|amdgpu-dx10-clamp|uniform-work-group-size|$W",
    "Z": "|$N|$N,$C|$C,$N|$C,|1,1,$N|x|+wavefrontsize64|+cumode,-x|ieee,|dynamic|true|$W",
    "M": '!{}|!{i32 $N}|!{i32 $C, i32 1, i32 $N}|!{float 2.5}|!{double 1.0}|!{!"$W"}|!{null}|!{$T $0}|!{$I 0, $I 1}'
    "|distinct !{!{}}|!{i32 poison, i32 1, i32 1}",
    "D": "fpmath|range|nontemporal|invariant.load|noalias.addrspace|amdgpu.noclobber|mmra|reqd_work_group_size|a\\22b"
    "|work_group_size_hint|vec_type_hint|kernel_arg_name|kernel_arg_type|absolute_symbol|llvm.loop|prof|srcloc",
    "G": "|internal|weak|private unnamed_addr|protected|thread_local|dso_local|linkonce_odr hidden|appending|common",
    "X": '|, align $L|, section "$W"|, partition "$W"|, code_model "small"|, no_sanitize_address|, !$D $M| "$W"="$W"',
    "H": '"$K"="$Z"|"$K"="$Z"|"$K"|align $L|section "$W"|gc "$W"|prefix $T $0|prologue $T $0|personality ptr null|naked'
    "|optnone noinline|strictfp|memory(argmem: read)|alignstack(8)|!$D $M|addrspace($A)",
    "R": '|inreg|noundef|"$W"="$W"|align $L|byval($T)|byref($T)|zeroext|range($I 0, 1)|nofpclass(nan)|captures(none)',
}
_DEFINITIONS = """\
@g$U = $G addrspace($A) global $T $0$X
@"$W" = $G addrspace($A) constant $T $0$X
@g$U = external addrspace($A) global $T$X
%"$W" = type { $T } ~ @g$U = addrspace(1) global %"$W" { $T $0 }
%t$U = type opaque ~ @g$U = external addrspace($A) global %t$U
@g$U = addrspace($A) global $T $0 ~ @a$U = $G alias $T, ptr addrspace($A) @g$U
@g$U = addrspace($A) global ptr addrspace($A) getelementptr ($T, ptr addrspace($A) @g$U, $I $0)
@g$U = addrspace($A) global $I sub ($I ptrtoint (ptr addrspace($A) @g$U to $I), $I $0)
@g$U = addrspace(1) global $P addrspacecast (ptr addrspace(1) @g$U to $P)
@g$U = addrspace(1) global <2 x ptr> getelementptr ($T, ptr null, <2 x $I> $0)
@g$U = addrspace(4) constant [1 x i8] c"$C"$X
$c$U = comdat any ~ @c$U = addrspace(1) global $T $0, comdat
@i$U = ifunc void (), ptr @r$U ~ define ptr @r$U() { ret ptr null }
@g$U = global ptr blockaddress(@f$U, %b) ~ define void @f$U() { br label %b ~ b: ret void }
declare $T @"$W"($T $R, $S, ...) $H
declare !$D $M void @d$U($P $R)
define $G $T @f$U($T $R %x) $H { ret $T %x }
define void @f$U() personality ptr null { invoke void @f$U() to label %a unwind label %b ~ a: ret void ~ \
b: landingpad i8 cleanup ~ ret void }
define amdgpu_kernel void @k$U($T $R %x, $P $R %p) $H { store $T %x, $P %p ~ ret void }
define amdgpu_kernel void @k$U($I %x) { switch $I %x, label %"$W" [ $I $0, label %"$W" ] ~ "$W": ret void }
!llvm.module.flags = !{!9$U} ~ !9$U = !{i32 1, !"amdhsa_code_object_version", $I $0}
!opencl.ocl.version = !{!9$U} ~ !9$U = $M
source_filename = "$W" ~ module asm "$W\"""".split("\n")
_INSTRUCTIONS = """\
store $T $0, $P $1, align $L
%a$U = load volatile $T, $P $0 ~ %b$U = freeze $T %a$U ~ store $T %b$U, $P $1
%a$U = alloca $T, $I $0, align $L, addrspace(5) ~ store volatile $T $1, ptr addrspace(5) %a$U
%a$U = alloca $T, addrspace($A) ~ store $S $1, ptr addrspace($A) %a$U
%a$U = getelementptr [2 x $T], $P $0, $I $1, $I $2 ~ store i8 0, $P %a$U
%a$U = getelementptr { i8, $T }, <2 x $P> $0, $I $1, <2 x i32> splat (i32 1) ~ store <2 x $P> %a$U, ptr null
%a$U = extractelement $V $0, $I $1 ~ store volatile $V $2, ptr null
%a$U = shufflevector $V $0, $V $1, <2 x i32> <i32 1, i32 poison> ~ store $V $2, ptr null
%a$U = insertvalue { $T, [1 x $S] } $0, $S $1, 1, 0 ~ store { $T, [1 x $S] } %a$U, $P $2
%a$U = atomicrmw xchg $P $0, $S $1 syncscope("$W") monotonic
%a$U = cmpxchg weak volatile $P $0, $I $1, $I $2 acq_rel monotonic, align $L
%a$U = fdiv $F $0, $1, !fpmath $M ~ store $F %a$U, $P $2
%a$U = va_arg ptr null, $T
%a$U = call $T $0($T $R $1)
call void @llvm.donothing() [ "$W"($T $0) ]
call void @llvm.assume(i1 true) [ "align"($P $0, i64 $L) ]
call void @llvm.memset($P $0, i8 1, $I $1, i1 false)
%a$U = call $T asm sideeffect "; $W", "=v,v"($T $0)
%a$U = call i32 @llvm.read_register.i32(metadata !{!"$W"})
%a$U = call i1 @llvm.type.test(ptr null, metadata $T $0)
%a$U = call $F @llvm.experimental.constrained.sqrt($F $0, metadata !"round.dynamic", metadata !"fpexcept.strict")
fence syncscope("$W") acquire, !mmra $M""".split("\n")
_TYPE = r"(?:i\d+|half|bfloat|float|double|ptr(?: addrspace\(\d+\))?|<\d+ x \w+>)"


def _fill(rng, template):
    chosen = {"U": str(rng.randrange(10**6)), "N": str(abs(edge(rng)))}
    last_type = "ptr"

    def choose(match):
        nonlocal last_type
        before, key = match[1] or "", match[2]
        if key.isdigit():
            return before + _constant(rng, last_type)
        if key not in chosen:
            chosen[key] = _fill(rng, rng.choice(_CHOICES[key].split("|")))
        if key in "IFPSVT":
            last_type = "" if before else chosen[key]
        return before + chosen[key]

    return re.sub(r"(x )?\$([A-Z0-3])", choose, template).replace(" ~ ", "\n")


def _constant(rng, type):
    choices = ["poison", "undef", "zeroinitializer"]
    if re.fullmatch(r"i\d+", type):
        choices += [str(edge(rng))] * 8 + [f"ptrtoint (ptr inttoptr (i64 {edge(rng)} to ptr) to {type})"]
    elif type in ("half", "bfloat", "float", "double"):
        choices += ["-0.0", "1.0", "0x7FF8000000000000", "0xFFF0000000000000", "0.1", "-snan(0x1)", "f0x1", "256.0"]
    elif type.startswith("ptr"):
        choices += ["null", f"inttoptr (i64 {edge(rng)} to {type})", f"getelementptr (i32, {type} null, i8 -1)"]
    elif shape := re.fullmatch(r"([<\[])(\d\d?) x (.*)([>\]])", type):
        members = ", ".join(f"{shape[3]} {_constant(rng, shape[3])}" for _ in range(int(shape[2])))
        choices += [shape[1] + members + shape[4]] * 4
    return rng.choice(choices)


def one_function(rng, text):
    """Drops all but one of the functions that nothing names, so that more inputs fit in the time."""
    functions = [m for m in re.finditer(r"(?m)^define [^@]*(@[\w.]+)\((?:.*\n)+?\}", text) if text.count(m[1]) == 1]
    kept = rng.choice(functions or [None])
    for match in reversed(functions):
        if match is not kept:
            text = text[: match.start()] + text[match.end() :]
    return text


def mutate(rng, text):
    def one(pattern, template):
        return replace_one(rng, text, pattern, lambda match: match[0] + _fill(rng, template))

    def every(pattern, template):
        old, new = rng.choice(re.findall(pattern, text) or ["\0"]), _fill(rng, template)
        return re.sub(rf"(?<![\w.%@]){re.escape(old)}(?![\w.])", lambda _: old[0] * (old[0] in "%@") + new, text)

    def swap_word():
        row = rng.choice([row for row in _ALIKE if any(f"{word} " in text for word in row)] or _ALIKE)
        return replace_one(
            rng, text, rf'(?<=[ "])(?:{"|".join(map(re.escape, row))})(?=[ ",])', lambda _: rng.choice(row)
        )

    def make_constant():
        return replace_one(
            rng, text, rf"(?<=  ).*?({_TYPE}) %[\w.]+", lambda m: f"{m[0].rpartition(' ')[0]} {_constant(rng, m[1])}"
        )

    def mutate_number():
        return replace_one(rng, text, r"(?:(?<=, )|(?<=i\d\d )|(?<=\[))-?\d+\b", lambda _: str(edge(rng)))

    mutations = [
        *[swap_word, make_constant, mutate_number] * 3,
        *[lambda: f"{text}\n{_fill(rng, rng.choice(_DEFINITIONS))}\n"] * 3,
        *[lambda: one(r"\n(?=  (?:ret|br|store) )", f"  {rng.choice(_INSTRUCTIONS)}\n")] * 3,
        lambda: every(r"\bi(?:8|16|32|64)\b", "$I"),
        lambda: every(r"\b(?:half|float|double)\b", "$F"),
        lambda: every(r"addrspace\(\d+\)", "addrspace($A)"),
        lambda: every(r"<\d+ x", "<$C x"),
        lambda: every(r"[%@](?!llvm)[a-z][\w.]*", '"$W"'),
        lambda: one(r"(?m)^define .*(?= \{$)", " $H"),
        lambda: one(r"(?m)^attributes .*(?= \}$)", ' "$K"="$Z"'),
        lambda: one(r"(?m)^  .*\b(?:load|store|call|fdiv|br|atomicrmw) .*", ", !$D $M"),
        lambda: replace_one(rng, text, r"(?<= = )!\{.*", lambda _: _fill(rng, "$M")),
        lambda: damage_words(rng, text, text),
    ]
    return rng.choice(mutations)()
