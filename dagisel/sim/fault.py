"""Why a run stops."""

from dagisel.errors import DagiselError


class Fault(Exception):
    """Raised by an instruction. The scheduler adds where it happened, and raises SimulationError."""

    def __init__(self, message: str, lane: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.lane = lane


class SimulationError(DagiselError):
    """The kernel did something that it must not, or did not end."""


class StepLimitError(SimulationError):
    """The kernel was still running at the step limit."""
