"""Optimizations of the IR. Each is a row of the pass table that can be turned off."""
