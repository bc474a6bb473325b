"""`make gpu-check`: holds the verdicts' limits against a real GPU, by way of a bundle."""
