"""What torch says about its own build and the machine, for the engines that run on it."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from farm_workers.arithmetic import PLAIN
from farm_workers.arithmetic_probe import MANTISSAS, probe
from farm_workers.devices import CPU, DEVICES, cards
from farm_workers.hardware import INSTRUCTION_CAPS, cpu_class, gpu_class
from farm_workers.interface import Refused

_BUILD_FACTS = {
    "blas": r"BLAS_INFO=(\w+)",
    "mkl": r"Math Kernel Library Version (\S+)",
    "onednn": r"(?:MKL-DNN|oneDNN) v(\d\S*)",
}


def software(device: str) -> dict[str, str]:
    """The versions of torch and of the libraries that it computes with."""
    facts = {"torch": str(torch.__version__)}
    build = torch.__config__.show()
    for name, pattern in _BUILD_FACTS.items():
        if found := re.search(pattern, build):
            facts[name] = found[1]
    if torch.version.hip:
        facts["rocm"] = str(torch.version.hip)
    if torch.version.cuda:
        facts["cuda"] = str(torch.version.cuda)
    # A process that was given no GPU does not compute with these, so their upgrades are not its own.
    if torch.cuda.is_available():
        if cudnn := torch.backends.cudnn.version():
            facts["cudnn"] = str(cudnn)
        if driver := _driver():
            facts["driver"] = driver
    elif driver := next((card.driver for card in cards(device).values()), None):
        facts["driver"] = driver
    return facts


def _driver() -> str | None:
    try:
        text = Path("/proc/driver/nvidia/version").read_text()
    except OSError:
        command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        try:
            text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
        except (OSError, subprocess.SubprocessError):
            return None
    found = re.search(r"\b\d{3,}\.\d+(\.\d+)?\b", text)
    return found[0] if found else None


def hardware(device: str, gpus: int) -> str:
    """The hardware class: the GPUs in use, or the CPU with the instructions that torch chose on it."""
    if device != CPU:
        count, name = require_gpus(device, gpus), getattr(module_for(device), "get_device_name", None)
        return gpu_class(map(name, range(count)) if name else (card.name for card in cards(device).values()))
    # torch reports its own cap, but the libraries under it choose their instructions separately.
    caps = [
        f"{name}={os.environ[name].upper()}"
        for name in INSTRUCTION_CAPS
        if name != "ATEN_CPU_CAPABILITY" and os.environ.get(name)
    ]
    level = torch.backends.cpu.get_cpu_capability()
    return cpu_class(", ".join(["no AVX" if level == "NO AVX" else level, *caps]))


def torch_device(device: str) -> str:
    if (name := DEVICES[device].torch) is None:
        raise Refused(f"torch has no `device: {device}`. Use llama.cpp for it")
    return name


def module_for(device: str) -> Any:
    """Such as `torch.cuda`."""
    return getattr(torch, torch_device(device))


def require_gpus(device: str, gpus: int) -> int:
    """How many GPUs a target uses; `Refused` if torch cannot see that many."""
    builds, wanted, module = DEVICES[device].torch_builds, max(gpus, 1), module_for(device)
    if builds and not any(getattr(torch.version, each, None) for each in builds):
        raise Refused(
            f"the target has `device: {device}`, but torch {torch.__version__} was built without "
            f"{device.upper()}. Install a {device.upper()} build of torch in the target's environment"
        )
    if (seen := module.device_count()) < wanted:
        variables = "".join(f" and {name}" for name in DEVICES[device].choosers[-1:])
        raise Refused(
            f"the target needs {wanted} GPU(s), but torch sees {seen}. Check the node's driver{variables}"
        )
    return wanted


def arithmetic_of(device: torch.device, dtype: torch.dtype) -> str:
    """How torch multiplies matrices of this type here, under its present settings."""
    name = str(dtype).removeprefix("torch.")

    def multiply(inputs: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        left, right = (torch.from_numpy(each).to(device, dtype) for each in (inputs, weights))
        return to_numpy(torch.nn.functional.linear(left, right).float())

    found = probe(multiply, name, name) if name in MANTISSAS else PLAIN
    # cuBLAS chooses by the shape whether it takes the offer of TF32.
    return "tf32" if (found, name, device.type) == (PLAIN, "float32", "cuda") and offers_tf32() else found


def offers_tf32() -> bool:
    # NVIDIA's variable overrides whatever a program asks of cuBLAS.
    forced = {"0": False, "1": True}.get(os.environ.get("NVIDIA_TF32_OVERRIDE", ""))
    return (allows_tf32(torch.backends.cuda.matmul) if forced is None else forced) and has_tf32()


def allows_tf32(backend: Any, newer: Any = None) -> bool:
    """A back end's switch. Its older form raises once `fp32_precision` is set, on it or on `newer`."""
    setting = getattr(newer or backend, "fp32_precision", None)
    return bool(backend.allow_tf32 if setting is None else setting == "tf32")


def has_tf32() -> bool:
    """NVIDIA's GPUs have it from Ampere on. Of AMD's, only gfx942 does."""
    capability = tuple(torch.cuda.get_device_capability())
    return capability == (9, 4) if torch.version.hip else capability >= (8, 0)


def to_numpy(tensor: Any) -> NDArray[Any]:
    """A tensor's exact bits, with bfloat16 as uint16. On a CPU the two share their memory."""
    tensor = tensor.detach().cpu()
    bits = tensor.dtype == torch.bfloat16
    values: NDArray[Any] = tensor.view(torch.int16).numpy().view("uint16") if bits else tensor.numpy()
    return values
