"""The `farm` command: a module for each of its commands."""
