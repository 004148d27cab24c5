"""The timing model. It sees the bytes of a code object and the instruction table. See docs/simulator.md."""
