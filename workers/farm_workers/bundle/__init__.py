"""What runs when a bundle is started, on a machine that has only Python, numpy and an engine."""
