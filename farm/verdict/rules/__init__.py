"""The verdict rules: pure functions of arrays and numbers."""
