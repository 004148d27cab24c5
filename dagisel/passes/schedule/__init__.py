"""Scheduling before allocation: a graph of dependences, liveness, and the heuristics that order a block."""
