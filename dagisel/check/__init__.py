"""Checks any compiler's code along all paths, knowing only its bytes and the instruction table."""
