"""A random program, and its text for the device and for the host.

Statements talk to each other only through variables in memory, which become SSA values when the text is made. So any
statement can be dropped, and most branches made to fall through, and the program stays valid and defined.
"""

import re
from dataclasses import dataclass, field

import llvmlite.binding as llvm

from dagisel.ir.source import DATA_LAYOUT
from fuzz.host import make_case, mismatches

AREA_BYTES = 128  # of each work-item's private array, LDS, and working space in the output
MAX_BLOCK = 96
DEVICE, HOST = "device: ", "host: "  # a line that starts so is for that side alone
POINTERS = "ptr addrspace(1) {0} %in, ptr addrspace(1) {0} %out, ptr addrspace(1) {0} %totals"

_DEVICE_IDS = """\
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()"""

_BFLOAT_CLASS = re.compile(r"(%\w+) = (call .* @llvm.is.fpclass)\((bfloat|<\d+ x bfloat>) (.*), (i32 \d+\))")


def _class_by_way_of_float(match):
    """The host's back end gets the class of a bfloat wrong."""
    name, call, type, value, classes = match.groups()
    wide = type.replace("bfloat", "float")
    return f"{name}.wide = fpext {type} {value} to {wide}\n{name} = {call}({wide} {name}.wide, {classes}"


@dataclass
class Block:
    label: str
    statements: list[list[str]] = field(default_factory=list)
    branch: list[str] | None = None  # None falls through to the next block
    ends_a_loop: bool = False  # then its branch must stay


@dataclass
class Function:
    header: str
    prologue: list[str]  # each line is kept only if its first name is used
    blocks: list[Block]
    epilogue: list[str]

    def lines(self):
        body = []
        for block, following in zip(self.blocks, [*self.blocks[1:], None], strict=True):
            body += [f"{block.label}:", *(line for statement in block.statements for line in statement)]
            body += block.branch or ([f"br label %{following.label}"] if following else self.epilogue)
        used = set(re.findall(r"%[\w.]+", " ".join(body)))
        prologue = []
        for line in reversed(self.prologue):
            names = re.findall(r"%[\w.]+", line)
            if names[0] in used:
                used.update(names)
                prologue.append(line)
        return [*reversed(prologue), f"br label %{self.blocks[0].label}", *body]


@dataclass
class Program:
    seed: int
    groups: int
    block: int
    stride: int  # bytes of output for each work-item
    scalars: list[int]  # the i32 and the i64 argument
    pointer_attribute: str
    globals: list[str]
    functions: list[Function]  # the kernel last
    optimized: bool = False  # by some of LLVM's passes, which add the flags and the idioms of real front ends' IR

    def _text(self, side):
        other = HOST if side == DEVICE else DEVICE
        arguments = POINTERS.format(self.pointer_attribute) + ", i32 %a, i64 %b"
        if side == DEVICE:
            kernel = f"define amdgpu_kernel void @kernel({arguments}) #0 {{\nentry:\n{_DEVICE_IDS}"
        else:
            kernel = f"define void @kernel({arguments}, i32 %item, i32 %group) {{\nentry:"
        text = ""
        for function in reversed(self.functions):
            if function.header and re.search(r"@\w+", function.header)[0] not in text:
                continue
            lines = [line.removeprefix(side) for line in function.lines() if not line.startswith(other)]
            head = f"{function.header} {{\nentry:" if function.header else kernel
            text = "\n".join([head, *lines, "}", text])
        return "\n".join([line for line in self.globals if line.split()[0] in text] + [text])

    def mismatches(self, code):
        return mismatches(make_case(self), code)

    def host_ir(self):
        text = re.sub(r",? addrspace\(\d\)| amdgpu_gfx", "", self._text(HOST))
        return _BFLOAT_CLASS.sub(_class_by_way_of_float, text.replace("addrspacecast", "bitcast"))

    def device_ir(self):
        most = self.block if self.seed % 13 > 3 else MAX_BLOCK
        text = (
            f'target datalayout = "{DATA_LAYOUT}"\ntarget triple = "amdgcn-amd-amdhsa"\n{self._text(DEVICE)}'
            f'attributes #0 = {{ "amdgpu-flat-work-group-size"="1,{most}" }}\n'
        )
        llvm.initialize_all_targets()
        machine = llvm.Target.from_triple("amdgcn-amd-amdhsa").create_target_machine()
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            if self.optimized:
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.add_loop_rotate_pass()
                passes.add_reassociate_pass()
                passes.add_instruction_combine_pass()
            passes.add_dead_code_elimination_pass()
            passes.run(module, builder)
            return re.sub(r"\n+", "\n", re.sub(r" *;.*", "", str(module)))
