"""Each verifier accepts what the compiler makes, and finds a fault planted in it."""

import lane_kernel
import pytest

import dagisel
from dagisel.compilation import Compilation
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import I16
from dagisel.isa.inst import UNASSIGNED, VECTOR, VGPR, register
from dagisel.mir.model import CALL_SITE, EDGE, IS_RELOAD, Group, MachineInst, Temp, temps_in
from dagisel.options import Options
from dagisel.passes.allocate import allocator, liveness
from dagisel.pipeline import verify_after
from dagisel.verify.fault import VerifyError

VALUES = range(20)
LOADS = "\n".join(f"%v{at} = load volatile i32, ptr addrspace(1) %p" for at in VALUES)
STORES = "\n".join(f"store volatile i32 %v{at}, ptr addrspace(1) %p" for at in VALUES)
KERNEL = f"""
declare void @elsewhere()
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr i32, ptr addrspace(1) %out, i32 %id
  {LOADS}
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %latch]
  %sum = phi i32 [%v0, %entry], [%merged, %latch]
  %odd = icmp ult i32 %sum, %v1
  br i1 %odd, label %then, label %latch
then:
  %product = mul i32 %sum, %n
  %changed = xor i32 %product, %v2
  br label %latch
latch:
  %merged = phi i32 [%id, %loop], [%changed, %then]
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %id
  br i1 %again, label %loop, label %exit
exit:
  call void @elsewhere()
  store i32 %merged, ptr addrspace(1) %p
  {STORES}
  ret void
}}"""


def job_after(name, kernel=KERNEL, **options):
    jobs = []
    compilation = Compilation(kernel, "k.ll", Options("gfx1100", verify=True, **options))
    compilation.run(stop_after=name, observe=lambda _, job: jobs.append(job))
    return jobs[-1]


def block(job, name):
    return next(each for each in job.function.blocks if each.name.lstrip("%") == name)


def node(job, op):
    return next(each for nodes in job.context.dag.nodes for each in nodes if each.op == op and each.level)


def labels(job):
    return job.machine.all_labels()


def insts(job, name):
    return [inst for label in labels(job) for inst in label.insts if inst.op.name == name]


def remove(job, inst):
    next(label for label in labels(job) if inst in label.insts).insts.remove(inst)


def use_before_definition(job):
    body = block(job, "then").insts
    body[0], body[1] = body[1], body[0]


def use_across_a_branch(job):
    block(job, "latch").insts[0].args = [block(job, "then").insts[0]] * 2


def misplace_a_result(job):
    """The product goes where a value that the loop still needs is."""
    insts(job, "v_mul_lo_u32")[0].defs[0].code = next(
        use.code for use in insts(job, "v_xor_b32")[0].uses if use is not insts(job, "v_mul_lo_u32")[0].defs[0]
    )


def keep_a_value_where_a_call_clobbers_it(job):
    call = insts(job, CALL_SITE.name)[0]
    code = next(label for label in labels(job) if call in label.insts).insts
    insts(job, "global_store_b32")[-1].uses[1].code = VGPR + 39
    assert code.index(call) < code.index(insts(job, "global_store_b32")[-1])


def break_a_group(job):
    group = next(use for inst in insts(job, "global_store_b32") for use in inst.uses if isinstance(use, Group))
    group.parts[1].code += 1


def share_a_slot(job):
    for inst in insts(job, "spill") + insts(job, "reload"):
        inst.fields = {"slot": 0}


def feed_a_phi_the_wrong_value(job):
    edge = next(inst for inst in insts(job, EDGE.name) if any(use.bank == VECTOR for use in inst.uses))
    at = next(at for at, use in enumerate(edge.uses) if use.bank == VECTOR)
    edge.uses[at] = temps_in(insts(job, "global_store_b32")[-1].uses)[0]


def swap_bank(job):
    inst = insts(job, "global_store_b32")[0]
    inst.uses[1] = register(4)


def read_too_many_scalars(job):
    isa = job.subtarget.isa
    bad = MachineInst(isa["v_add3_u32"], [register(VGPR)], [register(0), register(1), register(2)])
    bad.writes = 1 << VGPR
    job.machine.labels[0].insts.insert(0, bad)


FAULTS = {
    "order": ("control-flow", use_before_definition, "does not dominate"),
    "dominance": ("control-flow", use_across_a_branch, "does not dominate"),
    "phi": ("control-flow", lambda job: block(job, "latch").phis[0].args.pop(), "one value for each predecessor"),
    "preds": ("expand", lambda job: block(job, "latch").preds.pop(), "lists the predecessors"),
    "idom": ("expand", lambda job: setattr(block(job, "latch"), "idom", block(job, "then")), "nearest dominator"),
    "loops": ("expand", lambda job: job.function.loops.clear(), "list of loops"),
    "membership": ("expand", lambda job: setattr(block(job, "then"), "loop", None), "not in the loop"),
    "level": ("analyze", lambda job: setattr(block(job, "then").insts[0], "level", UNIFORM), "more uniform"),
    "waiting": ("analyze", lambda job: setattr(block(job, "latch"), "waiting", ()), "none wait"),
    "type": ("legalize", lambda job: setattr(node(job, "xor"), "type", I16), "not legal|gives"),
    "node_level": ("legalize", lambda job: setattr(node(job, "xor"), "level", UNIFORM), "more uniform"),
    "reach": ("legalize", lambda job: setattr(node(job, "ult"), "args", (node(job, "xor"),) * 2), "not available"),
    "undefined": ("select", lambda job: remove(job, insts(job, "v_mul_lo_u32")[0]), "before anything defines"),
    "bank": ("select", swap_bank, "an SGPR out of place"),
    "twice": (
        "select",
        lambda job: setattr(insts(job, "v_xor_b32")[0], "defs", insts(job, "v_mul_lo_u32")[0].defs),
        "defined or read before",
    ),
    "target": ("exec", lambda job: setattr(insts(job, "s_branch")[0], "target", None), "goes to no label"),
    "overlap": ("allocate", misplace_a_result, "wants"),
    "call": ("allocate", keep_a_value_where_a_call_clobbers_it, "wants"),
    "group": ("allocate", break_a_group, "not in a row"),
    "edge": ("allocate", feed_a_phi_the_wrong_value, "edge.* wants"),
    "unmade": ("allocate", lambda job: remove(job, insts(job, "v_xor_b32")[0]), "wants"),
    "dropped": ("allocate", lambda job: remove(job, insts(job, "global_store_b32")[0]), "dropped or reordered"),
    "unassigned": (
        "long-branches",
        lambda job: setattr(insts(job, "v_xor_b32")[0].defs[0], "code", UNASSIGNED),
        "no register",
    ),
    "bus": ("long-branches", read_too_many_scalars, "two scalar values"),
    "end": ("long-branches", lambda job: job.machine.labels[-1].insts.pop(), "runs off its end"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault):
    name, plant, message = FAULTS[fault]
    job = job_after(name)
    plant(job)
    with pytest.raises(VerifyError, match=message):
        verify_after(name, job)


@pytest.mark.parametrize(
    "plant",
    [share_a_slot, lambda job: remove(job, insts(job, "spill")[0]), lambda job: remove(job, insts(job, "reload")[-1])],
    ids=["shared-slot", "no-store", "no-reload"],
)
def test_a_fault_in_spilling_is_found(plant):
    job = job_after("allocate", max_vgprs=12)
    plant(job)
    with pytest.raises(VerifyError, match="wants"):
        verify_after("allocate", job)


def test_a_value_made_again_from_the_wrong_source_is_found():
    make = "".join(f"%c{k} = xor i32 %x, {k + 1}\n" for k in range(30))
    use = "".join(f"store volatile i32 %c{k}, ptr addrspace(1) %own\n" for k in range(30))
    kernel = lane_kernel.KERNEL.format(body=make + use + use + "%result = add i32 0, 0")
    job = job_after("allocate", kernel, max_vgprs=16)
    again = [inst for inst in insts(job, "v_xor_b32") if inst.flags & IS_RELOAD][-1]
    again.uses = [again.uses[0], insts(job, "global_store_b32")[0].uses[0]]
    with pytest.raises(VerifyError, match="wants"):
        verify_after("allocate", job)


def test_an_allocator_that_forgets_loops_is_found(monkeypatch):
    """An SGPR that a loop reads must last all through it."""
    loop = """
    define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %a) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %b = mul i32 %i, %a
      %c = load volatile i32, ptr addrspace(4) null
      %d = xor i32 %b, %c
      %next = add i32 %d, %b
      %again = icmp ult i32 %next, 100
      br i1 %again, label %loop, label %exit
    exit:
      store i32 %next, ptr addrspace(1) %p
      ret void
    }"""
    dagisel.compile(loop, "gfx1100", verify=True)
    if not allocator.__file__.endswith(".py"):
        pytest.skip("a compiled module cannot be patched")
    monkeypatch.setattr(liveness.Liveness, "_cover_loops", lambda _: None)
    with pytest.raises(dagisel.CompileError, match=r"during allocate.* wants"):
        dagisel.compile(loop, "gfx1100", verify=True)


def test_an_edge_that_harms_the_other_lanes_is_found():
    job = job_after("allocate", disable=("if-convert",))
    edge = next(inst for inst in insts(job, EDGE.name) if len(inst.uses) > len(inst.moves))
    phi = edge.moves[0]
    assert isinstance(phi, Temp)
    phi.code = next(use.code for use in insts(job, "v_mul_lo_u32")[0].uses if use.bank == VECTOR)
    edge.fields["busy"] = 0
    with pytest.raises(VerifyError, match="v_mul_lo_u32.* wants"):
        verify_after("allocate", job)
