"""Modules of a given number of instructions, in shapes that tend to make a compiler's time grow faster than that."""

_POINTER = "ptr addrspace(1)"
_PRIVATE = "ptr addrspace(5)"


def _kernel(lines, result, name="kernel"):
    head = [
        f"define amdgpu_kernel void @{name}({_POINTER} %p, {_POINTER} %q, i32 %n) {{",
        "entry:",
        "%x0 = call i32 @llvm.amdgcn.workitem.id.x()",
        f"%own = getelementptr i32, {_POINTER} %p, i32 %x0",
    ]
    return "\n".join([*head, *lines, f"store i32 {result}, {_POINTER} %own", "ret void", "}\n"])


def long_block(size):
    count = size // 4
    lines = [
        f"%a{i} = mul i32 %x0, {2 * i + 3}\n%b{i} = xor i32 %a{i}, %n\n"
        f"%p{i} = getelementptr i32, {_POINTER} %own, i32 {64 * i}\nstore i32 %b{i}, {_POINTER} %p{i}"
        for i in range(count)
    ]
    return _kernel(lines, "%x0")


def long_chain(size):
    steps = ("mul i32 %x{0}, %n", "xor i32 %x{0}, {0}", "add i32 %x{0}, %x0")
    return _kernel([f"%x{i + 1} = {steps[i % 3].format(i)}" for i in range(size)], f"%x{size}")


def aliasing_accesses(size):
    lines = [
        f"%p{i} = getelementptr i32, {_POINTER} %own, i32 {3 * i}\n%v{i} = load i32, {_POINTER} %p{i}\n"
        f"%q{i} = getelementptr i32, {_POINTER} %q, i32 %v{i}\nstore i32 %x0, {_POINTER} %q{i}"
        for i in range(size // 4)
    ]
    return _kernel(lines, "%x0")


def divergent_ifs(size):
    count = size // 6
    lines = [
        f"%c{i} = icmp ult i32 %x{i}, {i + 7}\nbr i1 %c{i}, label %then{i}, label %join{i + 1}\n"
        f"then{i}:\n%y{i} = mul i32 %x{i}, %n\nstore i32 %y{i}, {_POINTER} %own\nbr label %join{i + 1}\n"
        f"join{i + 1}:\n%x{i + 1} = phi i32 [%y{i}, %then{i}], [%x{i}, %join{i}]"
        for i in range(count)
    ]
    return _kernel(["br label %join0", "join0:", *lines], f"%x{count}")


def huge_switch(size):
    cases = range(size // 3)
    lines = [f"switch i32 %x0, label %join [{' '.join(f'i32 {i}, label %case{i}' for i in cases)}]"]
    lines += [f"case{i}:\n%a{i} = mul i32 %n, {i + 3}\n%b{i} = xor i32 %a{i}, %x0\nbr label %join" for i in cases]
    lines.append(f"join:\n%r = phi i32 [0, %entry], {', '.join(f'[%b{i}, %case{i}]' for i in cases)}")
    return _kernel(lines, "%r")


def many_live_values(size):
    count = size // 2
    lines = [f"%v{i} = load volatile i32, {_POINTER} %own" for i in range(count)]
    return _kernel(lines + [f"store volatile i32 %v{i}, {_POINTER} %own" for i in range(count)], "%x0")


def many_functions(size):
    return "".join(
        f"define i32 @f{i}(i32 %a, i32 %b) {{\n%c = mul i32 %a, {i + 3}\n%d = xor i32 %c, %b\n"
        f"%e = lshr i32 %d, 3\n%f = add i32 %e, %a\nret i32 %f\n}}\n"
        for i in range(size // 5)
    )


def nested_loops(depth):
    lines = ["br label %head0"]
    for i in range(depth):
        before = f"head{i - 1}" if i else "entry"
        inner = f"head{i + 1}" if i + 1 < depth else f"latch{i}"
        lines.append(f"head{i}:\n%i{i} = phi i32 [0, %{before}], [%next{i}, %latch{i}]\nbr label %{inner}")
    for i in reversed(range(depth)):
        lines.append(
            f"latch{i}:\nstore volatile i32 %i{i}, {_POINTER} %own\n%next{i} = add i32 %i{i}, 1\n"
            f"%c{i} = icmp ult i32 %next{i}, {'%x0' if i % 2 else '%n'}\n"
            f"br i1 %c{i}, label %head{i}, label %{f'latch{i - 1}' if i else 'done'}"
        )
    return _kernel([*lines, "done:"], "%x0")


def many_allocas(size):
    count = size // 7
    lines = [f"%a{i} = alloca i32, addrspace(5)\nstore i32 %x0, {_PRIVATE} %a{i}" for i in range(count)]
    lines += [
        f"%v{i} = load i32, {_PRIVATE} %a{max(i - 1, 0)}\n%c{i} = icmp ult i32 %v{i}, %n\n"
        f"br i1 %c{i}, label %then{i}, label %join{i}\n"
        f"then{i}:\nstore i32 %n, {_PRIVATE} %a{i}\nbr label %join{i}\njoin{i}:"
        for i in range(count)
    ]
    return _kernel(lines, f"%v{count - 1}")


def irreducible_cycles(size):
    lines = [
        f"%c{i} = icmp ult i32 %x0, {i}\nbr i1 %c{i}, label %first{i}, label %second{i}\n"
        f"first{i}:\nstore i32 1, {_POINTER} %own\nbr label %second{i}\n"
        f"second{i}:\n%v{i} = load volatile i32, {_POINTER} %own\n%d{i} = icmp ult i32 %v{i}, %n\n"
        f"br i1 %d{i}, label %first{i}, label %after{i}\nafter{i}:"
        for i in range(size // 7)
    ]
    return _kernel(lines, "%x0")


def indirect_calls(size):
    """Every kernel may reach every function."""
    count = size // 8
    return "".join(
        f"define internal i32 @f{i}(ptr %f) {{\n%r = call i32 %f(ptr @f{(i + 1) % count})\nret i32 %r\n}}\n"
        + _kernel([f"%f = load ptr, {_POINTER} %q", "%r = call i32 %f(ptr %f)"], "%r", f"kernel{i}")
        for i in range(count)
    )


def masked_load(size):
    """An element counts as three instructions."""
    mask, data = f"<{size // 3} x i1>", f"<{size // 3} x i32>"
    lines = [
        f"%mask = load {mask}, {_POINTER} %own",
        f"%v = call {data} @llvm.masked.load({_POINTER} align 4 %own, {mask} %mask, {data} zeroinitializer)",
        f"store {data} %v, {_POINTER} %own, align 4",
    ]
    return _kernel(lines, "%x0")


def long_string(size):
    """A thousand bytes count as an instruction."""
    string = "ab\\01d" * 250 * size
    lines = ["%at = getelementptr i32, ptr addrspace(4) @text, i32 %x0", "%r = load i32, ptr addrspace(4) %at"]
    return f'@text = addrspace(4) constant [{1000 * size} x i8] c"{string}"\n' + _kernel(lines, "%r")


def widemul(size):
    """A bit counts as an instruction, up to the widest integer."""
    type = f"i{min(size, 4096)}"
    return _kernel(
        [f"%a = load {type}, {_POINTER} %own\n%b = mul {type} %a, %a\nstore {type} %b, {_POINTER} %q"], "%x0"
    )


def inserts(size):
    """One vector, filled an element at a time."""
    count = min(size, 1 << 14)
    type = f"<{count} x i32>"
    lines = [f"%v{i + 1} = insertelement {type} {f'%v{i}' if i else 'poison'}, i32 %x0, i32 {i}" for i in range(count)]
    return _kernel([*lines, f"store {type} %v{count}, {_POINTER} %q, align 4"], "%x0")


SHAPES = (
    long_block, long_chain, aliasing_accesses, divergent_ifs, huge_switch, many_live_values, many_functions,
    many_allocas, irreducible_cycles, indirect_calls, masked_load, long_string, widemul, inserts,
)  # fmt: skip
