"""Judges stored runs against their history, and keeps baselines and findings."""
