"""Every operation, ordering, scope, address space, mode and generation, against llc.

Each function leaves a store, an LDS store and a load in flight, does the operation under test, and then a last store.
The two compilers must agree on the cache bits, invalidates and write-backs. Wherever llc's code has waited for an
access by some later one, ours must have too.
"""

import re
from itertools import product

import pytest
from llc_code import TRIPLE
from oracles import CHIPS, run_tool

import dagisel

SPACES = {"flat": 0, "global": 1, "lds": 3, "private": 5}
SCOPES = ["", "agent", "workgroup", "wavefront", "singlethread"]
SCOPES += [f"{scope}-one-as".lstrip("-") for scope in SCOPES]
RMW_ORDERINGS = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"]
ATOMICS = {
    "load": ("%r = load atomic i32, {p} {how}, align 4", ["unordered", "monotonic", "acquire", "seq_cst"]),
    "store": ("store atomic i32 %x, {p} {how}, align 4", ["unordered", "monotonic", "release", "seq_cst"]),
    "rmw": ("%unused = atomicrmw add {p}, i32 %x {how}", RMW_ORDERINGS),
    "returning rmw": ("%r = atomicrmw xchg {p}, i32 %x {how}", RMW_ORDERINGS),
    "cmpxchg": (
        "%pair = cmpxchg {p}, i32 %x, i32 5 {how}\n%r = extractvalue {{i32, i1}} %pair, 0",
        [f"{ordering} monotonic" for ordering in RMW_ORDERINGS] + ["monotonic acquire", "release seq_cst"],
    ),
}
METADATA = (
    '!0 = !{i32 1}\n!1 = !{}\n!2 = !{!"amdgpu-synchronize-as", !"local"}\n!3 = !{!"amdgpu-synchronize-as", !"global"}'
)
FUNCTION = """
define {{i32, i32}} @f{number}(ptr addrspace({space}) %p, i32 %x,
    ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(3) %c, i64 %y) {{
  store i8 1, ptr addrspace(1) %a
  store i8 1, ptr addrspace(3) %c
  %half = load i16, ptr addrspace(1) %b
  {operation}
  store i64 %y, ptr addrspace(1) %a
  %early = zext i16 %half to i32
  %first = insertvalue {{i32, i32}} poison, i32 %early, 0
  %both = insertvalue {{i32, i32}} %first, i32 {result}, 1
  ret {{i32, i32}} %both
}}"""
ROLES = {"global_store_b8": "store", "ds_store_b8": "lds store", "global_load_u16": "load", "global_store_b64": "last"}
COUNTERS = {"vmcnt": "load", "loadcnt": "load", "vscnt": "store", "storecnt": "store", "lgkmcnt": "ds", "dscnt": "ds"}


def operations(kind):
    """Pairs of an address space and an operation."""
    if kind == "fence":
        for scope, ordering, only in product(SCOPES, RMW_ORDERINGS[1:], ["", ", !mmra !2", ", !mmra !3"]):
            yield 1, f'fence syncscope("{scope}") {ordering}{only}'
    elif kind == "plain":
        hints = ["", ", !nontemporal !0", ", !amdgpu.last.use !1"]
        for space, volatile, hint in product(SPACES.values(), ["", "volatile"], hints):
            yield space, f"%r = load {volatile} i32, ptr addrspace({space}) %p{hint}"
            if "last" not in hint:
                yield space, f"store {volatile} i32 %x, ptr addrspace({space}) %p{hint}"
    else:
        template, orderings = ATOMICS[kind]
        for space, scope, ordering in product([0, 1, 3], SCOPES, orderings):
            yield space, template.format(p=f"ptr addrspace({space}) %p", how=f'syncscope("{scope}") {ordering}')


def both_listings(ir, chip, features=""):
    """For llc and then for dagisel: the instructions of each function, in order."""
    theirs = run_tool("llc-22", f"-mtriple={TRIPLE}", f"-mcpu={chip}", f"-mattr={features}", input=ir).decode()
    for assembly in (theirs, dagisel.compile(ir, chip, mattr=features, verify=True).asm):
        bodies = re.findall(r"^f\d+:(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
        yield [re.findall(r"^\t([a-z][^;\n]*)", body, re.MULTILINE) for body in bodies]


def waits_in(line):
    """Pairs of a counter and how many accesses may stay in flight on it."""
    name, *_, last = line.split() * 2
    if name == "s_waitcnt":
        pairs = [(counter, int(count)) for counter, count in re.findall(r"(\w+)\((\d+)\)", line)]
    elif re.fullmatch(r"s_wait_\w+cnt_dscnt", name):
        pairs = [(name.split("_")[2], int(last, 0) >> 8), ("dscnt", int(last, 0) & 63)]
    else:
        pairs = [(name.split("_")[-1], int(last, 0))] if re.fullmatch(r"s_wait\w+cnt", name) else []
    return [(COUNTERS[counter], count) for counter, count in pairs if counter in COUNTERS]


def counters_of(name, bits):
    if name.startswith("buffer_gl"):
        return []
    returns = "load" in name or name == "global_inv" or "atomic" in name and re.search("glc|RETURN", bits)
    return {"ds": ["ds"], "flat": ["ds", "load" if returns else "store"]}.get(
        name.partition("_")[0], ["load" if returns else "store"]
    )


def behaviour(listing):
    """The operation's memory instructions with their bits, and the pairs (access, later access that waits for it)."""
    sequence, orders, issued = [], set(), []
    in_flight = {"load": [], "store": [], "ds": []}
    for line in listing:
        for counter, count in waits_in(line):
            in_flight[counter] = in_flight[counter][-count:] if count else []
        name = line.split()[0]
        if not name.startswith(("global_", "flat_", "ds_", "scratch_", "buffer_")):
            continue
        bits = " ".join(re.findall(r"\b(?:glc|slc|dlc|th:\w+|scope:\w+)", line))
        role = ROLES.get(name, name)
        if name not in ROLES:
            sequence.append(f"{name} {bits}")
        if name not in ROLES or role == "last":
            orders |= {(earlier, role) for earlier in issued if not any(earlier in q for q in in_flight.values())}
        if counters := counters_of(name, bits):
            issued.append(role)
        for counter in counters:
            in_flight[counter].append(role)
    return sequence, orders


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("mode", ["-cumode", "+cumode"])
@pytest.mark.parametrize("kind", [*ATOMICS, "fence", "plain"])
def test_bits_and_waits(kind, mode, chip):
    cases = list(operations(kind))
    functions = [
        FUNCTION.format(number=number, space=space, operation=text, result="%r" if "%r =" in text else "%x")
        for number, (space, text) in enumerate(cases)
    ]
    problems = []
    for (_, text), theirs, ours in zip(
        cases, *both_listings("\n".join([*functions, METADATA]), chip, mode), strict=True
    ):
        (wanted, needed), (sequence, orders) = behaviour(theirs), behaviour(ours)
        assert wanted or kind == "fence"
        if sequence != wanted:
            problems.append(f"{text}: {sequence}, but llc has {wanted}")
        elif needed - orders:
            problems.append(f"{text}: no wait between {sorted(needed - orders)}")
    assert not problems, "\n".join([f"{len(problems)} of {len(cases)} differ:", *problems[:12]])


def test_a_missing_wait_is_noticed():
    listing = ["global_load_b32 v0, v[0:1], off glc", "s_waitcnt vmcnt(0)", "buffer_gl0_inv"]
    assert behaviour(listing) == (["global_load_b32 glc", "buffer_gl0_inv "], {("global_load_b32", "buffer_gl0_inv")})
    assert not behaviour(listing[::2])[1]


@pytest.mark.parametrize("chip", CHIPS)
def test_compare_and_swap_loops_are_where_llc_has_them(chip):
    kinds = [f"{name} i32" for name in ("add", "xchg", "sub", "and", "or", "xor", "max", "umin", "nand")]
    kinds += ["add i64", "or i64", "add i8", "add i16", "fadd float", "fmax float", "fadd double", "fadd <2 x half>"]
    cases = list(product(kinds, [0, 1, 3], ["", "agent"], ["", ", !amdgpu.no.fine.grained.memory !1"]))
    functions = []
    for number, (kind, space, scope, mark) in enumerate(cases):
        name, type = kind.split(" ", 1)
        pointer = f"ptr addrspace({space}) %p"
        operation = f'atomicrmw {name} {pointer}, {type} %x syncscope("{scope}") monotonic{mark}, !noalias.addrspace !4'
        functions.append(f"define {type} @f{number}({pointer}, {type} %x) {{\n%r = {operation}\nret {type} %r\n}}")
    ir = "\n".join([*functions, METADATA, "!4 = !{i32 5, i32 6}"])
    theirs, ours = (
        {case for case, listing in zip(cases, listings, strict=True) if re.search("cmpswap|cmpstore", "".join(listing))}
        for listings in both_listings(ir, chip)
    )
    assert ours == theirs and 0 < len(theirs) < len(cases)
