"""A reference that is coarser than it should be, or that fails."""

import pytest

from tests.audits.test_audit_runs import job as audited_job
from tests.support.cli import quick_job, verdicts

PROMPTS = [{"ids": [1, 5, 9] * 8}]


@pytest.mark.parametrize(("dtype", "said"), [(None, True), ("float32", False), ("float64", False)])
def test_a_reference_whose_engine_has_no_float64_says_so_every_night(farm, dtype, said):
    job = quick_job(prompts=PROMPTS)
    del job["reference"]["dtype"]
    job["reference"] |= {"dtype": dtype} if dtype else {}
    # A float32 reference of the target's own software has its bits, and so leaves the first run unchecked.
    for sweep in farm.nights(job, job, status=0 if dtype == "float64" else 3):
        assert any("canary:llama: the reference is float32, not float64" in n for n in sweep["notes"]) == said


def test_a_reference_that_does_not_fit_is_refused_and_not_made_coarser(farm, monkeypatch):
    job = quick_job(prompts=PROMPTS)
    with monkeypatch.context() as patch:
        patch.setattr("farm.job.estimate._ENGINE_BYTES", 10**15)
        [run] = farm.submit(job, status=3)["runs"]
    assert "needs about 1,000,000.0 GB of memory" in run["reason"]
    farm.submit(job)


@pytest.mark.parametrize("broken", [{"engine": "nowhere:Engine"}, {"nodes": {"labels": {"rack": "none"}}}])
def test_a_failed_reference_costs_only_the_runs_that_need_it(farm, broken):
    job = audited_job(farm, paths=("prefill", "sampler", "tokenizer"))
    job["reference"] |= broken
    sweep = farm.submit(job, status=3)
    assert verdicts(sweep, "path") == {"prefill": "error", "sampler": "noise", "tokenizer": "noise"}
    assert sweep["runs"][0]["reason"].startswith("there is no reference")
