"""Runs any compiler's code object on the CPU. It sees only encoded bytes and the instruction table."""
