"""The selection DAG: interned nodes with memory chains."""
