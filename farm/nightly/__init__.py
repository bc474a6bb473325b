"""Runs jobs on their schedules, and tells a webhook what they found."""
