"""Unit tests of instruction selection: see docs/usage.md."""

from dagisel.testing.isel import GENERATIONS, check_isel, instructions, wrap_kernel
from dagisel.testing.run_lines import check_file

__all__ = ["GENERATIONS", "check_file", "check_isel", "instructions", "wrap_kernel"]
