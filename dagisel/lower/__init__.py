"""IR to DAG, with the target's lowering of memory, intrinsics and calls."""
