"""Ray's own autoscaler on loopback, with every group at zero. Its GPU is only a listing and a count."""

import json
import sys
import time

import pytest

from tests.support.cli import Farm, quick_job, quick_target, verdicts
from tests.support.ray_cluster import RayCluster

pytestmark = pytest.mark.long

IDLE_SECONDS = 4


def script(file, text):
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return str(file)


def test_a_group_at_zero_is_woken_kept_until_it_is_used_and_let_go(tmp_path):
    small = {"CPU": 1, "object_store_memory": 80 << 20}
    groups = {
        "cpu": {"resources": small, "labels": {"kind": "cpu"}},
        "gpu": {"resources": small | {"GPU": 1}},
    }
    job = quick_job(
        quick_target("one", gpus=1, queue_timeout=90),
        quick_target("eight", gpus=8, queue_timeout=90, optional=True),
    )
    # While the reference is computed on another node, the GPU's is idle for too long.
    slow = script(tmp_path / "slow", f'sleep {2 * IDLE_SECONDS}; exec {sys.executable} "$@"')
    job["reference"] |= {"python": slow, "nodes": {"labels": {"kind": "cpu"}}}
    with RayCluster() as cluster:
        cluster.add_autoscaling_head(groups, IDLE_SECONDS, cluster.listing_gpus(1))
        farm = Farm(tmp_path, tmp_path / "farm.db", cluster.env)
        done = farm.run("submit", farm.write(job), "--json")
        assert "eight: the autoscaler has no such node to add" in done.stderr
        assert done.stderr.count("one: no node fits") == 1
        assert "trying again" not in done.stderr
        assert verdicts(json.loads(done.stdout)) == {"one": "noise", "eight": "skipped"}
        for _ in range(30):
            if not (left := farm.json("nodes")["nodes"]):
                break
            time.sleep(2 * IDLE_SECONDS)
        assert not left


def test_a_target_for_each_node_gets_the_whole_of_its_group_and_no_other(tmp_path):
    small = {"resources": {"CPU": 2, "object_store_memory": 80 << 20}, "max_workers": 3}
    groups = {kind: small | {"labels": {"kind": kind}} for kind in ("wanted", "other")}
    job = quick_job(quick_target(nodes={"each": "node", "labels": {"kind": "wanted"}}))
    with RayCluster() as cluster:
        cluster.add_autoscaling_head(groups, 600, {})
        farm = Farm(tmp_path, tmp_path / "farm.db", cluster.env)
        assert list(verdicts(farm.submit(job), "node").values()) == 3 * ["noise"]
        assert [node["labels"] for node in farm.json("nodes")["nodes"]] == 3 * [{"kind": "wanted"}]
