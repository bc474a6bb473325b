"""Per-position metrics: pure functions of a run's logits and the reference's."""
