"""Turns what the engines hold into the rows of the run registry, as it arrives."""
