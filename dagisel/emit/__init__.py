"""Finished code to assembly text, relocatable objects and loadable code objects."""
