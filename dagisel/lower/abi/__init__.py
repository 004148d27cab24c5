"""The calling conventions, and how a kernel starts."""
