"""Reading job files and prompt files."""

from farm.job.entries import Job
from farm.job.load import job_from_dict, load_job

__all__ = ["Job", "job_from_dict", "load_job"]
