"""Inline assembly, from its constraints to its instructions: a file for each stage that it passes through."""
