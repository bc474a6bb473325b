"""Finds the first module whose output goes wrong in a run, and writes a reproducer."""
