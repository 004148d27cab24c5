"""An interpreter of LLVM IR that knows which results the IR leaves open. It shares only types with the compiler."""
