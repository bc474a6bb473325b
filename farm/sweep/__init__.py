"""Takes a plan through the fleet and the archive to its verdicts."""
