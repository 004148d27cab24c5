"""What the checker reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    name: str  # of the rule, as docs/hazards.md and docs/checker.md list them
    function: str
    address: int  # of the instruction that is at risk
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.function}: {'error' if self.is_error else 'warning'}: {self.message} [{self.name}]"
