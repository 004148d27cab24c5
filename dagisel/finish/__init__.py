"""Passes over the final instruction stream."""
