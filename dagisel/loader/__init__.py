"""Reads any compiler's code objects and relocatable objects. It imports no NumPy, so it starts quickly."""
