"""Packs a job for a machine that cannot join the cluster, and imports what comes back."""
