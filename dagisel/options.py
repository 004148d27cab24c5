"""What the user asked of a compilation."""

from typing import NamedTuple


class Options(NamedTuple):
    mcpu: str = ""  # empty: the chip that the IR names
    mtriple: str = ""
    mattr: str = ""
    opt_level: int = 2
    verify: bool = False  # run the verifiers after every pass
    fuse_fma: bool = False  # contract every multiply and add, as if the IR allowed it
    retarget: bool = False  # ignore the chip and the features that the IR names
    max_vgprs: int = 0  # shrink the register files, to test spilling
    max_sgprs: int = 0
    disable: tuple[str, ...] = ()  # optional passes and rules, by name
    rules: tuple[str, ...] = ()  # paths of rule files that add to the built-in ones
    start_after: str = ""  # for machine IR: the pass that it stands after, whatever its text says
    link: tuple[str, ...] = ()  # paths of bitcode libraries, from which what the module uses is taken
    optimize: bool = False  # run LLVM's O2 pipeline first
    internalize: bool = False  # export no function but kernels, and drop those that are then unused
    code_object_version: int = 0  # for IR that names none; by default 6
    never_fuse: bool = False  # contract no multiply and add, even where the IR allows it

    @property
    def edits_ir(self) -> bool:
        """Whether LLVM works on the IR before it is compiled."""
        return bool(self.link) or self.optimize or self.internalize

    def enables(self, optimization: str) -> bool:
        return self.opt_level > 0 and optimization not in self.disable
