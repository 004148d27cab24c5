"""A mutation fuzzer for everything that dagisel reads."""
