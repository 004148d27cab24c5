"""Combining and legalization, applied to each node as it is asked for."""
