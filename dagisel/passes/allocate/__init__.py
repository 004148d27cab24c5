"""Register allocation: colour in SSA form, and spill where that fails."""
