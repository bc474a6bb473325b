"""Traffic through a whole sweep, simulated: history, findings, SQL, bundles and `farm explain`."""

import json
import subprocess
import sys

import pytest

from farm.errors import BadInput
from farm.job.traffic import load_for
from farm.plan import PlannedTarget
from tests.support.cli import quick_job, quick_target, verdicts
from tests.support.spelling_model import TEXTS

SERVING = "serving_engine:ServingEngine"
JUDGED = "SELECT run_id, verdict, error_ratio FROM drift WHERE sweep_id <= 3 ORDER BY run_id"


@pytest.fixture
def job(model):
    def job(fault=None, **traffic):
        target = quick_target(fault=fault, engine=SERVING, harmless=["FAULT_PATH"])
        load = {"requests": 40, "concurrency": 8, "tokens": 48} | traffic
        return quick_job(target, models=[str(model)], prompts=TEXTS, paths=["traffic"], traffic=load)

    return job


def test_nights_are_stored_compared_and_accepted(any_farm, job):
    farm, clipping = any_farm, {"clips": True, "version": "2.0"}
    first, second, fresh = farm.nights(job(), job(), job(seed="fresh"))
    assert [verdicts(night)["t"] for night in (first, second, fresh)] == ["noise", "identical", "noise"]
    rows = farm.sql("SELECT * FROM replies WHERE run_id = 1 AND choice = 0 ORDER BY request")
    assert [row["request"] for row in rows] == list(range(40)) and max(row["in_flight"] for row in rows) == 8
    assert all(len(json.loads(r["token_ids"])) <= json.loads(r["options"])["max_tokens"] for r in rows)
    assert farm.json("show", fresh["runs"][0]["run_id"])["traffic"]["seed"] != 1

    [run] = farm.submit(job(clipping), status=1)["runs"]
    assert "1.0 → 2.0; wrong text in" in run["reason"]
    assert "Wrong text" in farm.run("show", run["run_id"]).stdout
    assert farm.submit(job(clipping, seed=2), status=1)["runs"][0]["finding_id"] == run["finding_id"]
    farm.run("report", "--out", "report.html")
    farm.run("accept", run["finding_id"], "--reason", "known")
    assert farm.submit(job(clipping, seed=3))["runs"][0]["accepted"]
    assert farm.submit(job(clipping | {"extra": 1}), status=1)["runs"][0]["finding_id"] != run["finding_id"]

    # The first night began the baseline, and the later ones show faults.
    def stored():
        return {row["run_id"] for row in farm.sql("SELECT run_id FROM replies")}, farm.sql(JUDGED)

    had, judged = stored()
    assert farm.json("db", "prune", "--yes")["runs"] == 0
    previewed = farm.json("db", "prune", "--older-than", "0")
    assert farm.json("db", "prune", "--older-than", "0", "--yes") == previewed | {"pruned": True}
    assert previewed["runs"] == 2 and 20_000 < previewed["freed_bytes"] < previewed["kept_bytes"]
    farm.run("analyze", status=1)
    assert stored() == (had - {2, 3}, judged) and "pruned" in farm.run("show", 3).stdout
    assert verdicts(farm.submit(job())) == {"t": "identical"}
    farm.run("db", "verify")


def test_a_known_fault_that_one_nights_traffic_does_not_meet_is_still_known(farm, job, model):
    line = {"model": str(model), "paths": ["traffic"], "flaws": ["wrong text with stream"]}
    known = {"known": farm.write([{"reason": "it clips", "engine": SERVING, "shows": [line]}], "known.yaml")}
    lucky, unlucky = (
        job({"clips": True}, requests=20, **keys) | known for keys in ({"without": "stream"}, {})
    )
    first, second = farm.nights(lucky, unlucky)
    assert not first["notes"] and "a known fault (it clips)" in second["runs"][0]["reason"]


def test_a_refused_option_that_used_to_work_is_a_regression_and_no_secret_is_kept(farm, job):
    farm.submit(job())
    refusing = job({"fails": ["top_k"], "key": "hunter2-hunter2", "version": "2.0"})
    refusing["targets"][0]["env"]["MY_TOKEN"] = "hunter2-hunter2"
    refusing["targets"][0]["harmless"] = []
    [run] = farm.submit(refusing, status=1)["runs"]
    assert "`top_k` worked with" in run["reason"] and "the key is" in run["reason"]
    assert not any(b"hunter2" in file.read_bytes() for file in farm.folder.glob("farm.db*"))


def test_explain_shrinks_a_leak_to_two_requests_and_writes_a_script(farm, job, model):
    leaking = job({"leaks": "allowed_tokens"}, requests=80, tokens=128)
    [run] = farm.submit(leaking, status=1)["runs"]
    [fault] = farm.json("explain", run["run_id"], "--reproducer", "out")["faults"]
    first, second = fault["requests"]
    assert "allowed tokens" in first["words"] and f"request {second['number']} has token" in fault["text"]
    assert "with just these 2 requests" in (farm.folder / "out" / "README.md").read_text()

    def replay(fault):
        env = quick_target(fault=fault)["env"]
        command = [sys.executable, "out/replay.py", "--model", model]
        return subprocess.run(command, cwd=farm.folder, env=env, capture_output=True, text=True)

    again, mended = replay({"leaks": "allowed_tokens"}), replay(None)
    assert (again.returncode, mended.returncode) == (1, 0), again.stderr
    assert "WRONG" in again.stdout


def test_a_fault_that_does_not_come_back_is_a_flaky_regression(farm, job, tmp_path):
    [run] = farm.submit(job({"extra": 1, "once": str(tmp_path / "seen")}), status=1)["runs"]
    assert "late stop" in run["reason"] and "did not happen again" in run["reason"]
    assert "It is flaky" in farm.run("explain", run["run_id"]).stdout


def test_replies_from_a_bundle_are_read_on_import_and_outlast_a_new_reference(farm, job):
    farm.run("bundle", "pack", farm.write(job({"ignores": ["top_k"]})), "--out", "job.pyz")
    subprocess.run([sys.executable, "job.pyz", "--out", "result"], cwd=farm.folder, check=True)
    [run] = farm.json("bundle", "import", "result", status=1)["runs"]
    assert "impossible token" in run["reason"]
    farm.run("reference", "pin", 1, "--dtype", "float32", "--reason", "a test")
    farm.run("analyze", status=1)
    assert "impossible token" in farm.json("show", run["run_id"])["reason"]


def test_a_gate_tells_what_a_candidate_broke_from_what_both_have(farm, job):
    ours = job({"clips": True})
    faults = {"same": {"clips": True}, "worse": {"clips": True, "extra": 1}, "mended": None}
    ours["targets"] += [
        job(fault)["targets"][0] | {"name": name, "against": "t"} for name, fault in faults.items()
    ]
    runs = farm.submit(ours, "--trial", status=1)["runs"]
    assert [run["change"] for run in runs[1:]] == ["both", "broken", "fixed"]


def test_a_running_server_gets_a_gentle_load_and_no_adapters(plan):
    def load(target, **traffic):
        [model] = plan("canary:llama", paths="traffic", traffic=traffic).models
        found = load_for(model.traffic, target)
        return found.requests, found.concurrency, found.adapters, found.without

    live = PlannedTarget("live", "vllm", url="http://127.0.0.1:1")
    assert (load(PlannedTarget("own", "vllm")), load(live)) == (
        (200, 32, True, ()),
        (60, 4, False, ("cancel",)),
    )
    assert load(live, concurrency=50) == (60, 50, False, ())


def test_a_dry_run_counts_the_replies(farm, job):
    def planned(**traffic):
        return farm.json("submit", farm.write(job(**traffic)), "--dry-run")

    few, many = planned(requests=100, tokens=256), planned(requests=1100, tokens=256)
    assert 5e6 < many["storage_bytes"] - few["storage_bytes"] < 1e7 and many["seconds"] > few["seconds"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"traffic": {"seed": 1}}, "Add `traffic` to `paths`"),
        ({"paths": "traffic", "traffic": {"seed": "new"}}, "a whole number, or `fresh`"),
        ({"paths": "traffic", "traffic": {"without": "beam"}}, "Did you mean 'beams'"),
        ({"paths": "traffic", "traffic": {"tokens": 4}}, "16"),
    ],
)
def test_mistakes_in_the_job(plan, keys, message):
    with pytest.raises(BadInput, match=message):
        plan("canary:llama", **keys)
