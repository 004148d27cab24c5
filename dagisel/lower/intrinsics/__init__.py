"""The functions that rows of intrinsics/ name."""
