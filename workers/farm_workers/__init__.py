"""What runs inside a target's own environment.

This package needs only the standard library, numpy and the engine in hand, on Python 3.10 or later.
"""
