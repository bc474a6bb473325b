"""Numbers in, verdicts out. Nothing here reads the archive or runs an engine."""
