"""Three raylets on loopback, in two hardware classes, writing to PostgreSQL."""

import json
import os

import numpy as np
import pytest

from farm.store.migrate import open_database
from farm.store.schema import runs
from tests.drill.lab import wait_for
from tests.fleet.hanging import hanging_target, held_sweep
from tests.support.cli import ROOT, Farm, hf, quick_job, quick_target, verdicts
from tests.support.ray_cluster import RayCluster

pytestmark = pytest.mark.long

#: A target's fault shows only on the paths that its node names: prefill on b alone, decode on a's class.
ENVIRONMENTS = {
    "a": {"NODE_FAULT": json.dumps({"paths": ["decode"]})},
    "b": {"NODE_FAULT": json.dumps({"paths": ["prefill", "decode"]})},
    "c": {"NODE_FAULT": json.dumps({"paths": ["chunked"]}), "ATEN_CPU_CAPABILITY": "default"},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Node b claims to be another machine.
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text("import socket\nsocket.gethostname = lambda: 'far'\n")
    search = os.pathsep.join(map(str, [site, ROOT, ROOT / "workers"]))
    with RayCluster() as cluster:
        cluster.add_node("a", 1, ENVIRONMENTS["a"])
        cluster.add_node("b", 1, ENVIRONMENTS["b"] | {"PYTHONPATH": search}, {"rack": "top"})
        cluster.add_node("c", 1, ENVIRONMENTS["c"])
        yield cluster


@pytest.fixture
def farm(tmp_path, cluster, postgres):
    return Farm(tmp_path, postgres.new_database(), cluster.env)


def test_nodes_lists_the_classes(farm):
    listing = farm.json("nodes")
    by_nodes = {tuple(one["nodes"]): one["hardware"] for one in listing["classes"]}
    assert by_nodes.keys() == {("a", "b"), ("c",)}
    assert by_nodes["c",].endswith("(DEFAULT)")
    assert [node["labels"] for node in listing["nodes"]] == [{}, {"rack": "top"}, {}]


def test_transformers_gets_a_baseline_for_each_class_whose_bits_differ(farm):
    job = {"models": ["canary:llama"], "paths": ["prefill"], "targets": [hf("hf", nodes={"each": "node"})]}
    sweep = farm.submit(job)
    assert verdicts(sweep, "node") == dict.fromkeys("abc", "noise")
    hardware = {run["node"]: run["hardware"] for run in sweep["runs"]}
    assert hardware["a"] == hardware["b"] != hardware["c"]
    baselines = farm.sql("SELECT hardware, run_count FROM baselines WHERE verified")
    assert {row["hardware"]: row["run_count"] for row in baselines} == {hardware["a"]: 2, hardware["c"]: 1}
    logits = {}
    for run in sweep["runs"]:
        farm.run("logits", run["run_id"], "--out", f"{run['node']}.npz")
        logits[run["node"]] = np.load(farm.folder / f"{run['node']}.npz")["0"]
    assert np.array_equal(logits["a"], logits["b"])
    assert not np.array_equal(logits["a"], logits["c"])


def test_faults_are_put_down_to_their_node_or_their_class(farm):
    scaled = quick_job(quick_target(fault={"scale": 1.01}))
    noisy = quick_job(quick_target(fault={"noise": 0.01}), paths=["decode"])
    first, second, third = farm.nights(scaled, scaled, noisy, status=1)
    assert verdicts(first, "node") == {"a": "noise", "c": "noise"}
    assert verdicts(second, "node") == {"b": "regression", "c": "identical"}
    assert verdicts(third, "node") == {"a": "regression", "c": "noise"}
    assert "only on node b" in second["runs"][0]["reason"]
    assert farm.sql("SELECT scope, culprit, reproducibility FROM findings ORDER BY finding_id") == [
        {"scope": "node", "culprit": "b", "reproducibility": "reproducible"},
        {"scope": "hardware", "culprit": third["runs"][0]["hardware"], "reproducibility": "reproducible"},
    ]


def test_labels_named_classes_and_targets_that_fit_nowhere(farm):
    job = quick_job(
        quick_target("labelled", nodes={"labels": {"rack": "top"}}),
        quick_target("named", nodes={"hardware": ["(default)", "H100"]}),
        quick_target("large", threads=64),
        quick_target("spare", threads=64, optional=True),
    )
    sweep = farm.submit(job, status=3)
    assert verdicts(sweep, "target", "node") == {
        ("labelled", "b"): "noise",
        ("named", "c"): "noise",
        ("named", None): "error",
        ("large", None): "error",
        ("spare", None): "skipped",
    }
    assert "rack=top" in sweep["runs"][-1]["reason"]
    assert "has finished" in farm.run("resume", 1, status=2).stderr


def test_a_lost_class_is_never_replaced_by_another_and_is_missed(farm, cluster):
    job = quick_job(hanging_target(farm.folder, "chunked", queue_timeout=30), paths=["prefill", "chunked"])
    with held_sweep(farm, job) as (driver, _):
        database, stored = open_database(farm.db), runs.select().filter_by(node="c", state="scored")
        wait_for(lambda: database.read(lambda connection: connection.execute(stored).first()))
        cluster.kill_node("c")
        try:
            sweep = json.loads(driver.communicate()[0])
            next_night = farm.submit(job)
        finally:
            cluster.add_node("c", 1, ENVIRONMENTS["c"])
    assert driver.returncode == 3
    (lost,) = (run for run in sweep["runs"] if run["verdict"] == "error")
    assert (lost["node"], lost["path"]) == ("c", "chunked")
    assert "the node c was lost" in lost["reason"]
    assert any("(DEFAULT) last time" in note for note in next_night["notes"])
    assert verdicts(farm.json("resume", 1), "node", "path") == dict.fromkeys(
        verdicts(sweep, "node", "path"), "noise"
    )


def test_sqlite_with_a_remote_node_is_refused(farm):
    farm.db = str(farm.folder / "farm.db")
    complaint = farm.run("submit", farm.write(quick_job()), status=2).stderr
    assert "such as b" in complaint and "--db postgresql://" in complaint
    assert farm.json("status") == []


@pytest.mark.parametrize("token", [None, "0" * 64])
def test_a_missing_or_wrong_token_is_named(farm, token):
    farm.env = {"RAY_ADDRESS": farm.env["RAY_ADDRESS"], "HOME": str(farm.folder)}
    farm.env |= {"RAY_AUTH_TOKEN": token} if token else {}
    assert "RAY_AUTH_TOKEN" in farm.run("nodes", status=3).stderr.splitlines()[-1]
