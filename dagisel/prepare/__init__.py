"""Rewrites of the IR that add blocks or need the whole function, before it is analysed."""
