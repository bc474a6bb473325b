"""Slight faults and their causes, through the commands, on transformers."""

import numpy as np
import pytest

from farm.cli.bars import _Lines
from farm.sweep import ingest, projecting
from scorecard.faults import change
from scorecard.models import folder_model, tuning_prompts
from scorecard.targets import patched
from tests.support.cli import hf, verdicts

pytestmark = pytest.mark.slow

HONEST = hf("hf", "bfloat16", threads=1)


def job(farm, *fault, **keys):
    target = patched(farm.folder, HONEST, change(*fault), fault=change(*fault)) if fault else HONEST
    return {"models": ["canary:llama"], "paths": "prefill", "targets": [target | {"name": "hf"}]} | keys


def test_a_fault_below_the_rounding_is_caught_explained_and_accepted(farm):
    [run] = farm.submit(job(farm, "attention-scale", 0.01), status=1)["runs"]
    cause, _, factor = run["likely_cause"].rpartition(" ")
    assert (cause, float(factor)) == ("as if attention scores were scaled by", pytest.approx(1.01, abs=0.002))
    assert run["likely_cause"] in run["reason"]
    [row] = farm.sql("SELECT likely_cause, compared_with FROM drift JOIN verdicts USING (run_id)")
    assert row == {"likely_cause": run["likely_cause"], "compared_with": "signature"}

    explained = farm.json("explain", run["run_id"])
    clearest = explained["signatures"][0]
    assert (clearest["signature"], clearest["z"] > 10) == ("attention scale", True)
    assert explained["hypotheses"]
    assert not any(trial["matches"] for trial in explained["hypotheses"])

    farm.run("accept", run["finding_id"], "--reason", "known")
    again, other = farm.nights(job(farm, "attention-scale", 0.01), job(farm, "first-token", 0.1), status=1)
    assert again["runs"][0]["accepted"]
    assert "the first token's attention score" in other["runs"][0]["likely_cause"]


@pytest.mark.long
def test_gemmas_rounded_embedding_scale_is_no_fault_and_hides_none(farm):
    honest, fault = hf("hf", "float16", threads=1), change("embedding-scale", 0.003)
    wrong = patched(farm.folder, honest, fault, fault=fault) | {"name": "wrong"}
    gemma = {"models": [folder_model(farm.folder, "tuning:gemma3")], "prompts": tuning_prompts()}
    sweep = farm.submit(gemma | {"paths": "decode", "targets": [honest, wrong]}, status=1)
    assert verdicts(sweep) == {"hf": "noise", "wrong": "regression"}
    fits = farm.json("explain", sweep["runs"][0]["run_id"])["signatures"]
    assert all(fit["z"] < 3 for fit in fits if fit["signature"] == "epsilon")


@pytest.mark.long
def test_stored_runs_are_tested_once_their_model_has_signatures_and_under_a_new_reference(farm):
    unseen = farm.submit(job(farm, "attention-scale", 0.01, signatures=False))
    assert verdicts(unseen) == {"hf": "noise"}
    [run] = farm.submit(job(farm, "attention-scale", 0.01), status=1)["runs"]
    assert "attention scores" in run["likely_cause"], "though it has the bits of a run that passed"

    farm.run("reference", "pin", 1, "--dtype", "float32", "--reason", "a test")
    [row] = farm.sql(f"SELECT reference_id, likely_cause FROM drift WHERE run_id = {run['run_id']}")
    assert row["reference_id"] == 2
    assert "attention scores" in row["likely_cause"]


@pytest.mark.long
def test_where_rounding_is_unmeasured_only_a_change_from_history_is_a_regression(any_farm, monkeypatch):
    farm = any_farm
    monkeypatch.setattr(projecting, "_has_measured_rounding", lambda history, run: False)
    faulty = job(farm, "attention-scale", 0.01)
    assert verdicts(farm.submit(faulty, "--trial")) == {"hf": "noise"}
    honest, changed = farm.nights(job(farm), faulty, status=1)
    assert verdicts(honest) == {"hf": "noise"}
    assert "attention scores" in changed["runs"][0]["likely_cause"]


def test_progress_follows_the_signatures_though_they_overtake_the_twin(farm, monkeypatch):
    done = {}
    monkeypatch.setattr(ingest, "_PROGRESS_SECONDS", -1)
    monkeypatch.setattr(_Lines, "update", lambda _, bar, count, stage: done.setdefault(bar, []).append(count))
    farm.submit(job(farm, prompts=[{"ids": list(range(first, first + 9))} for first in range(3, 7)]))
    reference = np.array(done[min(done)])
    assert 0 <= np.diff(reference).min() < np.diff(reference).max() < reference[-1] / 4


def test_a_dry_run_gives_the_cost(farm):
    def cost(**keys):
        return farm.json("submit", farm.write(job(farm, **keys)), "--dry-run")["signatures"]

    assert cost() == {"canary:llama": {"up_front": True, "tokens": 8400, "storage_bytes": 168 * 13_000}}
    assert not cost(targets=[hf("hf")])["canary:llama"]["up_front"]
    assert cost(signatures=False) == {}
    coarse = farm.write(job(farm, signatures=True, reference={"dtype": "bfloat16"}))
    assert "float64 or float32" in farm.run("submit", coarse, "--dry-run", status=2).stderr


def test_a_job_without_signatures_still_tells_a_fault_from_a_flip_of_experts(farm):
    # transformers gives wrong positions after right padding. Here that spoils the last rows of one prompt.
    keys = {"models": ["canary:qwen3-moe"], "paths": "padded", "targets": [hf("hf")], "signatures": False}
    [run] = farm.submit(keys, status=1)["runs"]
    assert "right padding" in run["reason"]
