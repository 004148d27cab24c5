"""What a verifier raises."""

from dagisel.isa.inst import Inst


class VerifyError(Exception):
    """A function breaks a rule of its form. Unless it was read as machine IR, the fault is the compiler's."""

    def __init__(self, message: str, inst: Inst | None = None, block: int = -1) -> None:
        super().__init__(message)
        self.inst = inst
        self.block = block  # of machine IR
