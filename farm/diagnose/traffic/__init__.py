"""`farm explain` for a traffic run."""
