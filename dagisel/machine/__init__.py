"""Machine code in SSA form, and its EXEC-mask control flow."""
