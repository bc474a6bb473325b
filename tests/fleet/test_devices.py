"""Each kind of device: how it is named, found, reserved and isolated. The cards are only values."""

import json
import platform
import sys
from types import SimpleNamespace

import pytest

from farm.errors import BadInput
from farm.fleet.nodes import Probe
from farm.fleet.placement import fits, gpus_for, locks_for
from farm.job import job_from_dict
from farm.job.planner import plan_job
from farm.plan import PlannedTarget
from farm_workers import devices, gpus, hardware

L4, RADEON = "NVIDIA L4", "AMD Radeon RX 7900"


def node(**found):
    return Probe("box", "Xeon (AVX2)", found, "0").node("id", "box", {}, 8, 2**30, None)


def target(device, **keys):
    return PlannedTarget("t", "llama.cpp", device=device, gpus=1, **keys)


def planned(tmp_path, **keys):
    job = job_from_dict({"models": ["canary:llama"], "targets": [keys]}, tmp_path, "job")
    return plan_job(job).targets[0]


@pytest.mark.parametrize(
    ("written", "device"),
    [("Vulkan", "vulkan"), ("sycl", "xpu"), ("Metal", "mps"), ("ROCm", "rocm"), ("gpu", "cuda")],
)
def test_spellings(tmp_path, written, device):
    found = planned(tmp_path, engine="llama.cpp", device=written)
    assert (found.device, found.gpus) == (device, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine": "transformers", "device": "vulkan"}, "transformers cannot run on vulkan"),
        ({"engine": "llama.cpp", "device": "vulkan:1"}, "write `vulkan`"),
        ({"engine": "llama.cpp", "arithmetic": "tf32"}, "is for servers"),
        ({"engine": "vllm", "url": "http://127.0.0.1:1", "arithmetic": "tf23"}, "unknown arithmetic"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        planned(tmp_path, **keys)


@pytest.mark.parametrize(
    ("kind", "serves"),
    [
        ("cuda", ["cuda"]),
        ("rocm", ["rocm", "cuda"]),
        ("xpu", ["xpu"]),
        ("mps", ["mps"]),
        ("vulkan", ["vulkan"]),
    ],
)
def test_a_card_serves_only_its_own_kind_of_target(kind, serves):
    kinds = [name for name in devices.DEVICES if name != devices.CPU]
    assert [name for name in kinds if fits(target(name), node(**{kind: ("card",)}))] == serves


def test_vulkan_is_a_class_of_its_own_and_has_the_nodes_cards_to_itself():
    both = node(cuda=(L4, L4), vulkan=(L4, L4))
    assert [both.hardware(target(each)) for each in ("cuda", "vulkan")] == [L4, f"{L4} (Vulkan)"]
    assert [gpus_for(target(each), both) for each in ("cuda", "vulkan")] == [1, 2]
    assert locks_for(target("vulkan")) and not locks_for(target("cuda"))


def test_a_target_that_brings_its_own_vulkan_driver_fits_any_node():
    assert fits(target("vulkan", env={"VK_ICD_FILENAMES": "/opt/driver.json"}), node())


def test_a_process_sees_no_device_of_another_kind():
    everything = {"CUDA_VISIBLE_DEVICES": "2,3", "ZE_AFFINITY_MASK": "1,0", gpus.VULKAN_CHOOSER: "4,5"}
    seen = {kind: devices.isolated(everything, kind, int(kind != "cpu")) for kind in devices.DEVICES}
    shown = {kind: (env["CUDA_VISIBLE_DEVICES"], env[gpus.VULKAN_CHOOSER]) for kind, env in seen.items()}
    assert shown == dict.fromkeys(seen, ("", "")) | {
        "cuda": ("2", ""),
        "rocm": ("2", ""),
        "vulkan": ("", "4"),
    }
    assert seen["xpu"]["ZE_AFFINITY_MASK"] == "1"


@pytest.mark.parametrize(
    ("ranks", "chosen", "found"), [((None, 1, 0), None, ["2"]), ((None,), None, []), ((None, 0), "0", ["0"])]
)
def test_a_software_driver_counts_only_if_it_is_chosen(monkeypatch, ranks, chosen, found):
    listing = json.dumps([{"name": RADEON, "driver": "radv 25", "rank": rank} for rank in ranks])
    monkeypatch.setattr(gpus.ctypes, "CDLL", lambda name: None)
    monkeypatch.setattr(gpus, "_output", lambda *command: listing)
    monkeypatch.setattr(gpus.os, "environ", {gpus.VULKAN_CHOOSER: chosen} if chosen else {})
    assert list(gpus.vulkan()) == found


def test_intel_gpus_are_found_through_the_package_that_ray_asks(monkeypatch):
    card = SimpleNamespace(name="Arc A770", driver_version="1.6")
    monkeypatch.setitem(sys.modules, "dpctl", SimpleNamespace(get_devices=lambda *kind: [card]))
    assert devices.cards("xpu") == {"0": ("Arc A770", "1.6")}


def test_an_emulated_arm_never_has_its_hosts_class(monkeypatch):
    monkeypatch.setattr(
        hardware, "cpu_info", lambda: {"vendor_id": "AMD", "model name": "EPYC 9", "flags": ""}
    )
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert hardware.cpu_class("DEFAULT") == "emulated aarch64 (DEFAULT)"
