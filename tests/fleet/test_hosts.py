"""docs/operations.md on three hosts, of which one is cut off in the middle of the night's sweep."""

import json
from datetime import UTC, datetime

import pytest
import yaml

from tests.drill.lab import wait_for
from tests.fleet import operations
from tests.fleet.operations import enable, farm, farm_json, sql
from tests.support.cli import quick_job, quick_target
from tests.support.hosts import can_make_hosts, network
from tests.support.postgres import programs

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not (can_make_hosts() and programs()), reason="needs root, iproute2 and PostgreSQL"),
]

RAY_SETTINGS = {
    # Ray calls a silent node dead in a quarter of its usual minute, and the node soon hears of it.
    "RAY_health_check_period_ms": 500,
    "RAY_health_check_timeout_ms": 5000,
    "RAY_health_check_failure_threshold": 3,
    "RAY_raylet_liveness_self_check_interval_ms": 1000,
    # Ray never fails that node's tasks, so the farm has to notice for itself.
    "RAY_grpc_client_keepalive_time_ms": 3_600_000,
    # Other tests would starve the engines.
    "RAY_worker_niceness": 0,
}


@pytest.fixture
def hosts(tmp_path):
    try:
        with network("head", "a", "b") as made:
            yield made
    finally:
        for log in sorted(tmp_path.glob("*.log")):
            print(f"{log.name}:\n{log.read_text()[-3000:]}")


def schedule(head, hour):
    """Each target's engine hangs at its first `decode` on a host, unless the host has a file of its name."""

    def target(name, **keys):
        files = {"once": str(head.disk / name), "pids": str(head.disk / f"{name}.pids")}
        return quick_target(name, {"do": "hang", "paths": ["decode"], **files}, **keys)

    targets = target("any"), target("every", nodes={"each": "node"})
    job = quick_job(*targets, paths=["prefill", "decode"], schedule=f"0 {hour % 24} * * *")
    head.file("edited.yaml").write_text(yaml.safe_dump(job))
    head.file("edited.yaml").replace(head.file("nightly.yaml"))


def test_a_scheduled_sweep_outlasts_a_node_that_is_cut_off(hosts, tmp_path):
    head, a, b = hosts.hosts
    password = operations.install(hosts.hosts, RAY_START_OPTIONS="--num-cpus=2", **RAY_SETTINGS)
    operations.configure(head, RAY_START_OPTIONS="--num-cpus=0", FARM_JOBS="nightly.yaml")
    operations.create_database(head, password)
    for name in ("any", "every"):
        b.file(name).touch()
    far_off = datetime.now(UTC).hour + 12
    schedule(head, far_off)
    enable(head, "farm-head", tmp_path)
    enable(a, "farm-worker", tmp_path)
    enable(b, "farm-worker", tmp_path)
    enable(head, "farm-scheduler", tmp_path)

    def said(unit):
        return (tmp_path / f"{unit}.log").read_text()

    def has_ended():
        return any(words in said("head-farm-scheduler") for words in ("quick: sweep 1", "failed"))

    def scored():
        query = "SELECT target, node, path FROM runs WHERE state = 'scored'"
        return {tuple(line.split("|")) for line in sql(head, query)}

    wait_for(lambda: all("Ray runtime started" in said(f"{name}-farm-worker") for name in "ab"))
    assert [node["host"] for node in farm_json(head, "nodes")["nodes"]] == ["a", "b"]

    # A slot that was missed starts at once, and an edit has the scheduler look for one.
    wait_for(lambda: "the next slot is" in said("head-farm-scheduler"))
    sql(head, "UPDATE schedule_slots SET due_at = due_at - interval '1 day'")
    schedule(head, far_off + 1)

    hanging = [a.file(f"{name}.pids") for name in ("any", "every")]
    assert wait_for(lambda: all(file.exists() for file in hanging), has_ended)
    assert wait_for(lambda: {("any", "a", "prefill"), ("every", "a", "prefill")} <= scored(), has_ended)
    hosts.cut_off(a)
    assert wait_for(lambda: ("any", "b", "decode") in scored(), has_ended)
    hosts.connect(a)
    wait_for(has_ended)

    sweep = farm_json(head, "status", 1)
    assert sweep["state"] == "finished"
    assert {(run["target"], run["node"], run["path"]): run["verdict"] for run in sweep["runs"]} == {
        ("any", "a", "prefill"): "noise",
        ("any", "b", "decode"): "noise",
        **{("every", node, path): "noise" for node in "ab" for path in ("prefill", "decode")},
    }
    farm(head, "db", "verify")
    wait_for(lambda: not list(a.file("tmp").glob("farm-spool-*")))
    for host in hosts.hosts:
        # The system counts each attempt to reach an address outside, even a mere look at the route.
        counts = json.loads(host.run("nstat", "-aszj", "IpOutNoRoutes", "Ip6OutNoRoutes").stdout)["kernel"]
        assert not any(counts.values()), host.name
    assert not any(password in log.read_text() for log in tmp_path.glob("*.log"))
