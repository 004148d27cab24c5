"""Addresses, loads, stores and atomics."""
