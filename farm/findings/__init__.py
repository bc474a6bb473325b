"""The life of a finding: what is blamed, which regressions are one fault, and how it ends."""
