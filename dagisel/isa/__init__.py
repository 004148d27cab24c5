"""The instruction set: one table, and the encoder, decoder and printer that read it."""
