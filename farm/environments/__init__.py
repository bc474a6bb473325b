"""The Python environment that a target asks for: locked once a sweep, then built and cached on each node."""
