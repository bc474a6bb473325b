"""Judges two runs or files against each other, with no Ray and no model. `comparing.py` has the flow."""
