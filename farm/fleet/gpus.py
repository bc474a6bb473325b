"""A node's GPUs, counted as Ray counts them: one name for each device that Ray can hand to a task."""

import os
import subprocess
from importlib import import_module


def gpu_names() -> tuple[str, ...]:
    # Ray too looks for NVIDIA's only where there are none of AMD's.
    if cards := _amd_cards():
        by_index = {str(index): name for index, name in enumerate(cards)}
        visible = os.environ.get("HIP_VISIBLE_DEVICES", ",".join(by_index))
        return tuple(by_index[device] for device in _devices(visible) if device in by_index)
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    return parse_gpu_listing(listing.stdout, os.environ.get("CUDA_VISIBLE_DEVICES"))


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
