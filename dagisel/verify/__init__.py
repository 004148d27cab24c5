"""Checks that each form of the program is well made."""
