"""Counts the bugs that the farm and five other rules catch, and the false alarms that they raise."""
