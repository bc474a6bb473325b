"""From a job to a plan: models pinned, prompts tokenised, the matrix expanded."""

from farm.planning.planner import plan_job

__all__ = ["plan_job"]
