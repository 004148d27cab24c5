"""Rare intrinsics, written out in IR. Nothing here is imported until a function calls one."""
