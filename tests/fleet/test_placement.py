"""Placement, on nodes that are only values, since no test machine has these GPUs."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from farm.fleet.engine_process import with_reserved_gpus
from farm.fleet.nodes import Node, devices_here, name_nodes
from farm.fleet.placement import gpus_for, memory_for, peers, place, threads_for
from farm.plan import Cell, NodeChoice, Plan, PlannedTarget
from farm.sweep.layout import first_runs
from farm_workers.gpus import parse_gpu_listing
from farm_workers.supervisor import environment

A100, H100 = "NVIDIA A100-SXM4-80GB", "NVIDIA H100 PCIe"


def node(name, cpu="Xeon (AVX512)", gpus=(), cpus=16, **labels):
    return Node(f"id-{name}", name, name, labels, cpu, cpus, 64 << 30, tuple(gpus))


NODES = [
    node("x1", rack="a"),
    node("x2", rack="b"),
    node("e1", "EPYC (AVX2)", cpus=4, rack="a"),
    node("g1", gpus=[A100] * 4),
    node("g2", gpus=[A100]),
    node("g3", gpus=[H100] * 2),
]


def target(name="t", gpus=0, labels=None, hardware=(), each="class", **keys):
    choice = NodeChoice(labels or {}, tuple(hardware), each)
    return PlannedTarget(
        name, "transformers", device="cuda" if gpus else "cpu", gpus=gpus, nodes=choice, **keys
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"e1", "g1"}),
        ({"each": "node"}, {"x1", "x2", "e1", "g1", "g2", "g3"}),
        ({"labels": {"rack": "a"}}, {"x1", "e1"}),
        ({"hardware": ["epyc"]}, {"e1"}),
        ({"threads": 8}, {"g1"}),
        ({"gpus": 1}, {"g1", "g3"}),
        ({"gpus": 1, "hardware": ["A100"], "each": "node"}, {"g1", "g2"}),
        ({"gpus": 4}, {"g1"}),
    ],
)
def test_a_target_goes_where_it_asks(keys, expected):
    placement = place(target(**keys), NODES, {})
    assert {chosen.name for chosen in placement.nodes} == expected
    assert not placement.missing


def test_rotation_sees_every_node_of_a_class_before_any_twice():
    last_used, seen = {}, []
    for night in range(1, 11):
        (chosen,) = place(target(hardware=["Xeon"]), NODES, last_used).nodes
        last_used[chosen.name] = night
        seen.append(chosen.name)
    assert seen == ["g1", "g2", "g3", "x1", "x2"] * 2


def runs_of(*targets, last_used=None):
    cells = tuple(Cell("m", one.name, "prefill", (0,)) for one in targets)
    return first_runs(Plan("job", None, (), targets, cells), NODES, last_used or {})


@pytest.mark.parametrize(("optional", "state"), [(False, "error"), (True, "skipped")])
def test_an_absent_class_ends_at_once_while_the_present_one_runs(optional, state):
    present, absent = runs_of(target(gpus=1, hardware=["H100", "B200"], optional=optional))
    assert (present.node, present.node_class, present.state) == ("g3", H100, "pending")
    assert (absent.node, absent.node_class, absent.state) == (None, "B200", state)


@pytest.mark.parametrize(
    ("keys", "need"),
    [({"gpus": 8}, "8 GPUs"), ({"memory": 65 << 30}, "65.0 GiB"), ({"labels": {"rack": "z"}}, "rack=z")],
)
def test_a_target_that_fits_nowhere_names_what_the_cluster_has(keys, need):
    (run,) = runs_of(target(**keys))
    assert run.state == "error"
    assert all(words in run.cause for words in (need, f"4 x {A100}", "EPYC (AVX2)", "rack=b"))


def test_a_target_runs_on_the_node_of_the_one_that_it_is_judged_against():
    prod = target("prod", gpus=1, hardware=["A100"])
    runs = runs_of(prod, replace(prod, name="next", against="prod"), last_used={"prod": {"g1": 1}})
    assert [run.node for run in runs] == ["g2", "g2"]


def test_the_gpu_count_is_part_of_the_class_and_peers_share_it():
    assert NODES[3].hardware(target(gpus=2)) == f"2 x {A100}"
    assert [peer.name for peer in peers(target(gpus=1), A100, NODES)] == ["g1", "g2"]
    assert [peer.name for peer in peers(target(gpus=2), f"2 x {A100}", NODES)] == ["g1"]


def test_what_is_reserved():
    large, huge = SimpleNamespace(parameters=10**9), SimpleNamespace(parameters=10**11)
    assert threads_for(target(), [large], NODES[2]) == 4
    assert threads_for(target(gpus=1), [large], NODES[3]) == 4
    assert memory_for(target(dtype="bfloat16"), [large], NODES[0]) == 3 * 10**9
    assert memory_for(target(), [large, huge], NODES[0]) == NODES[0].memory
    assert memory_for(target(memory=123), [large], NODES[0]) == 123
    assert gpus_for(target(gpus=2), NODES[3]) == 2
    mixed = node("mixed", gpus=[A100, H100])
    assert (gpus_for(target(gpus=1), mixed), gpus_for(target(), mixed)) == (2, 0)


@pytest.mark.parametrize(("gpus", "visible"), [(0, ""), (1, "2"), (2, "2,3")])
@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_an_engine_sees_only_the_gpus_reserved_for_it(variable, gpus, visible, monkeypatch, tmp_path):
    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv(variable, "2,3")
    for asked in ({"CUDA_VISIBLE_DEVICES": "0"}, {"HIP_VISIBLE_DEVICES": "0"}):
        env = environment(
            sys.executable, with_reserved_gpus(asked, gpus), 1, "cuda" if gpus else "cpu", gpus, tmp_path
        )
        assert env[variable] == env["CUDA_VISIBLE_DEVICES"] == visible


LISTING = f"""GPU 0: {A100} (UUID: GPU-aaaa-1)
  MIG 3g.40gb     Device  0: (UUID: MIG-cccc-1)
  MIG 1g.10gb     Device  1: (UUID: MIG-dddd-1)
GPU 1: {H100} (UUID: GPU-bbbb-1)
"""


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        (None, (f"{A100} MIG 3g.40gb", H100)),
        ("GPU-aaaa", (f"{A100} MIG 3g.40gb",)),
        ("MIG-cccc-1,MIG-dddd-1", (f"{A100} MIG 3g.40gb", f"{A100} MIG 1g.10gb")),
        ("1", (H100,)),
        ("GPU-bbbb", (H100,)),
        ("MIG-dddd-1", (f"{A100} MIG 1g.10gb",)),
        ("", ()),
    ],
)
def test_a_node_has_the_gpus_that_it_was_started_with(visible, names):
    assert parse_gpu_listing(LISTING, visible) == names


def test_amd_gpus_are_found_through_the_package_that_ray_asks(monkeypatch):
    smi = SimpleNamespace(
        AmdSmiInitFlags=SimpleNamespace(INIT_AMD_GPUS=2),
        amdsmi_init=lambda flags: None,
        amdsmi_shut_down=lambda: None,
        amdsmi_get_processor_handles=lambda: ["Instinct MI210", "AMD Instinct MI300X"],
        amdsmi_get_gpu_asic_info=lambda handle: {"market_name": handle},
    )
    monkeypatch.setitem(sys.modules, "amdsmi", smi)
    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    assert devices_here()["rocm"] == ("AMD Instinct MI210", "AMD Instinct MI300X")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert devices_here()["rocm"] == ("AMD Instinct MI300X",)


def test_raylets_on_one_host_keep_their_names():
    def raylet(node_id, cpu):
        return replace(node("box", cpu), id=node_id)

    def names(nodes, known):
        return {one.id: one.name for one in name_nodes(nodes, known)}

    first = names([raylet("z", "AVX2"), raylet("y", "DEFAULT")], {})
    assert first == {"z": "box", "y": "box-2"}
    assert names([raylet("y", "DEFAULT")], first) == {"y": "box-2"}
    assert names([raylet("y", "DEFAULT"), raylet("x", "AVX2")], first) == {"x": "box", "y": "box-2"}
    assert names([raylet("a", "DEFAULT"), raylet("b", "AVX2")], {}) == {"b": "box", "a": "box-2"}
