"""What the child process does to link and optimize. Only that pays for importing llvmlite's bindings."""

import marshal
import re
from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm

_LOCAL = (llvm.Linkage.internal, llvm.Linkage.private)
_EXPORTED = (llvm.Linkage.external, llvm.Linkage.weak_any, llvm.Linkage.weak_odr)


def answer(request: bytes) -> tuple[bytes, bytes]:
    """The request is a job's name, a module's text, and the job's other arguments."""
    job, text, *arguments = marshal.loads(request)
    with llvm.create_context() as context:
        try:
            with llvm.parse_assembly(text, context) as module:
                if job == "link":
                    link(module, context, *arguments)
                elif job == "prune":
                    prune(module)
                else:
                    optimize(module, *arguments)
                module.verify()
                return b"+", str(module).encode()
        except RuntimeError as error:
            return b"-", str(error).encode()


def _undefined(module: llvm.ModuleRef) -> set[str]:
    names = {each.name for each in (*module.functions, *module.global_variables) if each.is_declaration}
    return {name for name in names if not name.startswith("llvm.")}


def link(module: llvm.ModuleRef, context: llvm.ContextRef, libraries: list[tuple[str, bytes | str]]) -> None:
    """Each undefined name is offered to the libraries in their order, whichever of them brought it in."""
    offered: list[set[str]] = [set() for _ in libraries]
    while True:
        wanted = _undefined(module)
        for index, (_, data) in enumerate(libraries):
            # Reading a library is slow, so it is read again only for a name that it spells.
            new = wanted - offered[index]
            if any(not offered[index] or isinstance(data, str) or each.encode() in data for each in new):
                break
        else:
            return
        name = libraries[index][0]
        try:
            library = (llvm.parse_bitcode if isinstance(data, bytes) else llvm.parse_assembly)(data, context)
        except RuntimeError as error:
            reason = re.sub(r"<string>:(\d+):\d+: error:", r"line \1:", str(error).split("\n")[1])
            raise RuntimeError(f"the library {name} cannot be read: {reason}") from None
        with library:
            if library.triple and not library.triple.startswith("amdgcn"):
                raise RuntimeError(f"the library {name} is for {library.triple}, and not for amdgcn")
            offered[index] |= _undefined(library)
            _make_optional(library, index)
            try:
                module.link_in(library)
            except RuntimeError as error:
                raise RuntimeError(f"the library {name} cannot be linked: {error}") from None
        offered[index] |= wanted | _undefined(module)


def _make_optional(library: llvm.ModuleRef, index: int) -> None:
    """LLVM's linker takes a `linkonce` definition only if it is used, and not yet defined."""
    for number, variable in enumerate(library.global_variables):
        if variable.linkage in _LOCAL:  # a second visit to the library must not make a second copy
            variable.name = f"{variable.name}.{index}.{number}"
            variable.linkage = llvm.Linkage.linkonce_odr
    for each in (*library.functions, *library.global_variables):
        if not each.is_declaration and each.linkage in _EXPORTED:
            each.linkage = llvm.Linkage.linkonce_odr


@contextmanager
def _pass_builder(triple: str, chip: str) -> Iterator[llvm.PassBuilder]:
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(triple).create_target_machine(chip, reloc="pic", codemodel="default")
    with machine, llvm.create_pipeline_tuning_options(2) as tuning:
        tuning.slp_vectorization = True  # as clang and opt have it
        with llvm.create_pass_builder(machine, tuning) as builder:
            yield builder


def prune(module: llvm.ModuleRef) -> None:
    with _pass_builder("amdgcn", "") as builder, llvm.create_new_module_pass_manager() as passes:
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, builder)


def optimize(module: llvm.ModuleRef, triple: str, chip: str) -> None:
    module.triple = triple
    with _pass_builder(triple, chip) as builder, builder.getModulePassManager() as passes:
        passes.run(module, builder)
