"""The Python API, and comparisons that involve stored runs."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import farm as api
from farm_workers import canaries
from tests.support.cli import Farm, quick_job, quick_target


@pytest.fixture(scope="module")
def nights(tmp_path_factory, ray_env):
    """Two sweeps from this process: a mapping on a private Ray, then a file on the shared one."""
    folder = tmp_path_factory.mktemp("api")
    farm, db = Farm(folder, folder / "farm.db", {}), folder / "farm.db"
    canaries.build("llama", folder / "model")
    prompts = [{"ids": ids} for ids in canaries.prompts("llama")]
    keys = {"models": ["./model"], "paths": ["prefill", "decode"], "prompts": prompts}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        before = dict(os.environ)
        job = quick_job(**keys) | {
            "name": "night 🌙",
            "prompts": [{"ids": np.array(p["ids"])} for p in prompts],
        }
        first = api.submit(job, db=db, tags={"commit": "-abc"})
        assert dict(os.environ) == before
        for name, value in ray_env.items():
            patch.setenv(name, value)
        targets = quick_target("bad", {"scale": 1.00001}), quick_target("wide", dtype="float64")
        file = farm.write(quick_job(*targets, **keys | {"paths": ["truncated", "prefill"]}))
        second = api.submit(Path(file), db=db, trial=True)
    ids = {(run.target, run.path): run.run_id for run in first.runs + second.runs}
    return SimpleNamespace(first=first, second=second, ids=ids, db=db, farm=farm)


def test_submit_returns_verdicts_whether_good_or_bad(nights):
    assert (nights.first.job, nights.first.status(), nights.first.trial) == ("night 🌙", 0, False)
    assert (nights.second.status(), nights.second.trial) == (1, True)
    assert {run.target for run in nights.second.runs if run.verdict == "regression"} == {"bad"}


def test_a_bad_job_raises(tmp_path):
    with pytest.raises(api.BadInput, match=r"^job: targets\[0\]: unknown key 'dtpye'"):
        api.submit(quick_job(quick_target(dtpye="float32")), db=tmp_path / "farm.db")
    with pytest.raises(api.BadInput, match="cannot hold a set"):
        api.submit({"models": {"canary:llama"}})


def test_history_and_query(nights):
    runs = api.history(path="prefill", db=nights.db)
    assert [(run.target, run.trial) for run in runs] == [("t", False), ("bad", True), ("wide", True)]
    assert runs[0].logits_available is True
    assert abs(datetime.now(UTC) - runs[0].started_at) < timedelta(hours=1)
    assert api.history(series=runs[0].series_id, limit=1, db=nights.db) == [runs[1]]
    tags = api.query("SELECT DISTINCT value FROM run_facts WHERE key = 'tag.commit'", db=nights.db)
    assert tags == [{"value": "-abc"}]
    with pytest.raises(api.BadInput, match="only reads"):
        api.query("DELETE FROM runs", db=nights.db)


def test_load_logits(nights):
    logits = api.load_logits(nights.ids["t", "prefill"], db=nights.db)
    expected = {str(index): (len(ids), 256) for index, ids in enumerate(canaries.prompts("llama"))}
    assert {label: values.shape for label, values in logits.items()} == expected
    assert api.compare_logits(nights.ids["t", "prefill"], logits, db=nights.db).verdict == "identical"
    with pytest.raises(api.BadInput, match="no run 999"):
        api.load_logits(999, db=nights.db)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "yardstick"),
    [
        (("t", "prefill"), ("t", "decode"), "noise", "the usual error of series"),
        (("t", "prefill"), ("bad", "prefill"), "regression", "the usual error of series"),
        (("t", "prefill"), ("bad", "truncated"), "regression", "the usual error of series"),
        (("t", "prefill"), ("wide", "prefill"), "noise", "the limit for float32"),
        # The archive knows which side failed.
        (("bad", "prefill"), ("t", "prefill"), "improved", "reference"),
    ],
)
def test_two_runs(nights, a, b, verdict, yardstick):
    result = api.compare_logits(nights.ids[a], nights.ids[b], db=nights.db)
    assert (result.verdict, result.compared_with.startswith(yardstick)) == (verdict, True), result


def test_a_series_sees_in_a_file_what_a_stated_precision_cannot(nights):
    run = nights.ids["t", "prefill"]
    noise = np.random.default_rng(0)
    logits = api.load_logits(run, db=nights.db)
    np.savez(
        nights.farm.folder / "b.npz", **{k: v + noise.normal(0, 1.5e-5, v.shape) for k, v in logits.items()}
    )
    assert "usual error of series" in nights.farm.json("compare", run, "b.npz", status=1)["reason"]
    file, series = nights.farm.folder / "b.npz", api.history(db=nights.db)[0].series_id
    assert api.compare_logits(run, file, precision="float32", db=nights.db).verdict == "noise"
    assert api.compare_logits(logits, file, series=series, db=nights.db).verdict == "regression"
    decode = api.load_logits(nights.ids["t", "decode"], db=nights.db)
    assert api.compare_logits(logits, decode, series=series, db=nights.db).verdict == "noise"
    assert api.compare_logits(run, decode, db=nights.db).verdict == "noise"
    with pytest.raises(api.BadInput, match="series 999 has no baseline"):
        api.compare_logits(logits, file, series=999, db=nights.db)
