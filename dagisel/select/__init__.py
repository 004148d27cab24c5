"""DAG to machine instructions: match, schedule, emit."""
