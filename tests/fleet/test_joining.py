"""Nodes that join a cluster, with the stand-in for Ray. `test_autoscaling.py` has Ray's own autoscaler."""

import sys
import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest

from farm.fleet import autoscaling
from farm.fleet.autoscaling import keeping, wake
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node, farm_version, probe
from farm.plan import NodeChoice, PlannedTarget
from tests.support.ray_stand_in import NODE, replace_ray

HEAD = NODE | {"NodeManagerAddress": "127.0.0.1"}
LATE = HEAD | {"NodeID": "2" * 56, "NodeName": "late", "Labels": {"rack": "b"}}
TARGET = PlannedTarget("t", "transformers", nodes=NodeChoice(labels={"rack": "b"}))


@pytest.fixture
def ray(monkeypatch):
    """An autoscaling cluster, to which a test adds `nodes`. `groups` are the placement groups that exist."""
    replace_ray(monkeypatch)
    ray = SimpleNamespace(nodes=[HEAD], groups=[], said=[])

    def placement_group(bundles, strategy, bundle_label_selector):
        labels = bundle_label_selector[0]
        ray.groups.append(
            SimpleNamespace(id=uuid.uuid4().bytes, labels=labels, count=len(bundles), met=False)
        )
        return ray.groups[-1]

    util = SimpleNamespace(
        placement_group=placement_group,
        remove_placement_group=ray.groups.remove,
        placement_group_table=lambda group: {
            "state": "CREATED" if group.met or LATE in ray.nodes else "PENDING"
        },
    )
    monkeypatch.setitem(sys.modules, "ray.util", util)
    monkeypatch.setattr(sys.modules["ray"], "nodes", lambda: ray.nodes)
    monkeypatch.setattr(autoscaling, "autoscales", lambda: True)
    monkeypatch.setattr(autoscaling, "refused_by_autoscaler", set)
    monkeypatch.setattr(autoscaling, "_POLL_SECONDS", 0)
    return ray


def test_a_node_that_was_asked_for_is_kept_until_the_sweep_ends(ray):
    def join():
        assert ray.groups[0].labels["rack"] == "b"
        ray.nodes.append(LATE)

    with keeping(cluster := Cluster(local=False)):
        wake(cluster, [TARGET], ray.said.append, join)
        assert [node.name for node in cluster.nodes] == ["head", "late"]
        assert [group.labels for group in ray.groups] == [{"ray.io/node-id": LATE["NodeID"]}]
    assert not ray.groups


def test_a_sweep_waits_only_once_for_a_node_that_never_comes(ray):
    cluster = Cluster(local=False)
    for _ in range(2):
        with keeping(cluster):
            for _ in range(3):
                wake(cluster, [replace(TARGET, queue_timeout=0.01)], ray.said.append)
            assert not ray.groups
    assert ray.said[1::2] == 2 * ["t: no node came within `queue_timeout` (0.01 s)"]


def test_a_node_of_another_class_ends_the_wait(ray):
    target = replace(TARGET, nodes=NodeChoice(hardware=("H100",)))
    wake(Cluster(local=False), [target], ray.said.append, lambda: ray.nodes.append(LATE))
    assert ray.said[-1] == "t: the node that the autoscaler added does not fit it"


@pytest.fixture
def wake_from(ray, monkeypatch):
    """Wakes a target from a group of nodes of these classes. Returns what was asked, and left."""

    def wake_from(classes, **choice):
        spare, asked, refused = list(classes), [], set()
        monkeypatch.setattr(autoscaling, "refused_by_autoscaler", lambda: refused)
        monkeypatch.setattr("farm.fleet.cluster._node", lambda entry, _: node_of(entry))

        def scale():
            (request,) = (group for group in ray.groups if "rack" in group.labels)
            asked.append(request.count)
            request.met = request.count <= len(spare)
            if not request.met:
                refused.add(request.id.hex())
                return
            for _ in range(request.count):
                ray.nodes.append(LATE | {"NodeID": uuid.uuid4().hex, "NodeName": spare.pop(0)})

        def node_of(entry):
            name = entry["NodeName"]
            return Node(entry["NodeID"], name, name, entry["Labels"], name, 2, 1 << 30, ())

        target = replace(TARGET, nodes=replace(TARGET.nodes, **choice))
        with keeping(cluster := Cluster(local=False)):
            for _ in range(2):
                wake(cluster, [target], ray.said.append, scale)
            assert len(ray.groups) == len(cluster.kept) == len(classes) - len(spare)
        return asked, spare

    return wake_from


@pytest.mark.parametrize(
    ("classes", "choice", "asked", "spare"),
    [
        ("XXX", {}, [1], "XX"),
        ("XYX", {"hardware": ("X", "Y")}, [2], "X"),
        ("XXYY", {"hardware": ("X", "Y")}, [2, 1], "Y"),
        ("X", {"hardware": ("X", "Y")}, [2, 1, 1], ""),
        ("XXXXX", {"each": "node"}, [1, 2, 4, 2, 4, 2, 1], ""),
        ("XYYYY", {"each": "node", "hardware": ("X",)}, [1, 2], "YY"),
    ],
)
def test_as_many_nodes_are_asked_for_as_a_target_runs_on(wake_from, classes, choice, asked, spare):
    assert wake_from(classes, **choice) == (asked, list(spare))


def test_nothing_is_asked_of_a_cluster_that_cannot_grow(ray, monkeypatch):
    monkeypatch.setattr(autoscaling, "autoscales", lambda: False)
    wake(Cluster(local=False), [TARGET], ray.said.append)
    assert not ray.said


def test_a_node_with_another_version_of_the_farm_is_not_used(ray, monkeypatch):
    cluster = Cluster(local=False)
    ray.nodes.append(LATE)
    monkeypatch.setattr("farm.fleet.nodes.VERSION", "0.0.1")
    cluster.refresh()
    assert [node.name for node in cluster.nodes] == ["head"]
    (problem,) = cluster.unusable
    assert problem.startswith(f"the node late: it has logit-farm {farm_version()}, and this command has")
    assert probe().farm.startswith("0.0.1+")
