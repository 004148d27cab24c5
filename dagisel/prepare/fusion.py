"""-fp-contract=off: every product is rounded before it is added, unless the IR calls `llvm.fma`.

%r = call float @llvm.fmuladd(%a, %b, %c)    ->    %p = fmul float %a, %b
                                                   %r = fadd float %p, %c
"""

from dagisel.ir.model import CONTRACT, Function, Value


def forbid_fusion(function: Function) -> None:
    for block in function.blocks:
        insts = []
        for inst in block.insts:
            inst.flags &= ~CONTRACT
            if inst.op == "intrinsic" and inst.text.startswith("fmuladd."):
                product = Value("fmul", inst.type, inst.args[:2])
                product.flags, product.metadata, product.ordinal = inst.flags, inst.metadata, inst.ordinal
                product.block = block
                inst.op, inst.text, inst.args, inst.attributes = "fadd", "", [product, inst.args[2]], ()
                function.ops.update(("fmul", "fadd"))
                insts.append(product)
            insts.append(inst)
        block.insts = insts
