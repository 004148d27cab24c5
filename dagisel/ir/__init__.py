"""LLVM IR, read into the project's own small form."""
