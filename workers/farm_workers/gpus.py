"""Finds this machine's GPUs of each kind, through what Ray asks. Each finder gives them by their index."""

from __future__ import annotations

import ctypes
import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from farm_workers import hardware
from farm_workers import vulkan as lister

VULKAN_CHOOSER = "GGML_VK_VISIBLE_DEVICES"


class Card(NamedTuple):
    name: str
    #: Where the engine has no other way to tell.
    driver: str | None = None


def nvidia() -> dict[str, Card]:
    names = parse_gpu_listing(_output("nvidia-smi", "-L"), os.environ.get("CUDA_VISIBLE_DEVICES"))
    return _numbered(list(map(Card, names)))


def amd() -> dict[str, Card]:
    return _numbered(list(map(Card, _amd_cards())), "HIP_VISIBLE_DEVICES")


def intel() -> dict[str, Card]:
    try:
        found = import_module("dpctl").get_devices("level_zero", "gpu")
    except Exception:  # Without the package or its driver, Ray finds none either.
        return {}
    # The driver has applied ZE_AFFINITY_MASK already.
    return _numbered([Card(each.name, each.driver_version) for each in found])


def apple() -> dict[str, Card]:
    """Its driver is part of macOS."""
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return {}
    return _numbered([Card(f"{hardware.cpu_model()} GPU", f"macOS {platform.mac_ver()[0]}")])


def vulkan() -> dict[str, Card]:
    """The best kind of GPU that is there. As in llama.cpp, a software driver counts only if it is chosen."""
    try:
        ctypes.CDLL(lister.LOADER)
    except OSError:
        return {}
    found = json.loads(_output(sys.executable, "-I", lister.__file__) or "[]")
    listed = _numbered([Card(each["name"], each["driver"]) for each in found], VULKAN_CHOOSER)
    if VULKAN_CHOOSER in os.environ:
        return listed
    best = min((each["rank"] for each in found if each["rank"] is not None), default=-1)
    return {index: card for index, card in listed.items() if found[int(index)]["rank"] == best}


def _numbered(cards: Sequence[Card], chooser: str = "") -> dict[str, Card]:
    by_index = {str(index): card for index, card in enumerate(cards)}
    visible = _devices(os.environ[chooser]) if chooser in os.environ else by_index
    return {index: by_index[index] for index in visible if index in by_index}


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _amd_cards() -> list[str]:
    """Through AMD's `amdsmi` package, without which Ray finds none either."""
    try:
        smi = import_module("amdsmi")
        smi.amdsmi_init(smi.AmdSmiInitFlags.INIT_AMD_GPUS)
    except Exception:  # With no driver it fails on import or here, each time with another exception.
        return []
    try:
        names = [
            smi.amdsmi_get_gpu_asic_info(card)["market_name"] for card in smi.amdsmi_get_processor_handles()
        ]
    finally:
        smi.amdsmi_shut_down()
    return [name if name.startswith("AMD") else f"AMD {name}" for name in names]


def parse_gpu_listing(listing: str, visible: str | None = None) -> tuple[str, ...]:
    """Device names from `nvidia-smi -L`.

    `visible` is the node's CUDA_VISIBLE_DEVICES: indices, or the beginnings of UUIDs. Ray counts a divided
    card once and hands out its index, for which CUDA takes the first MIG instance. The others count only
    where `visible` names them.
    """
    cards: list[tuple[str, str, list[str]]] = []
    names: dict[str, str] = {}
    for line in listing.splitlines():
        described, _, uuid = line.partition(" (UUID: ")
        if line.startswith("GPU "):
            cards.append((uuid, described.partition(": ")[2], []))
        elif cards and line.lstrip().startswith("MIG "):
            names[uuid] = f"{cards[-1][1]} MIG {line.split()[1]}"
            cards[-1][2].append(names[uuid])
    names |= {uuid: (instances or [card])[0] for uuid, card, instances in cards}
    by_index = {str(index): names[uuid] for index, (uuid, _, _) in enumerate(cards)}
    found = (
        by_index.get(device) or next((name for uuid, name in names.items() if uuid.startswith(device)), None)
        for device in (by_index if visible is None else _devices(visible))
    )
    return tuple(filter(None, found))


def _devices(visible: str) -> list[str]:
    return list(filter(None, map(str.strip, visible.split(","))))
