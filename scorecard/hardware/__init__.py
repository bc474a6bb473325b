"""`make hardware`: holds the verdicts against the other back ends that can run on this machine."""
