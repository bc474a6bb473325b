import json

import pytest

from farm.job import job_from_dict
from farm.job.planner import plan_job
from farm_workers import canaries


@pytest.fixture
def plan(tmp_path):
    def plan(*models, **keys):
        data = {"models": [m if isinstance(m, dict) else str(m) for m in models], "targets": "hf"} | keys
        return plan_job(job_from_dict(data, tmp_path, "job"))

    return plan


@pytest.fixture
def make_model(tmp_path):
    """A folder with a canary's weights, and its config with some keys changed."""

    def make_model(name="model", **changes):
        folder = tmp_path / name
        canaries.build("llama", folder)
        (folder / "config.json").write_text(json.dumps(canaries.config("llama") | changes))
        return folder

    return make_model
