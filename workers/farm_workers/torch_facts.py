"""What torch says about its own build and the machine, for the engines that run on it."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from farm_workers.hardware import INSTRUCTION_CAPS, cpu_class, gpu_class
from farm_workers.interface import Refused

_BUILD_FACTS = {
    "blas": r"BLAS_INFO=(\w+)",
    "mkl": r"Math Kernel Library Version (\S+)",
    "onednn": r"(?:MKL-DNN|oneDNN) v(\d\S*)",
}

#: The precision that a float32 model is judged at, by what its products round to. TF32 has the ten mantissa
#: bits of float16.
PRODUCT_PRECISIONS = {"float32": "float32", "tf32": "float16", "bfloat16": "bfloat16"}
#: torch multiplies very small matrices in a plain loop, whatever its settings.
_TRIAL_SIZE = 128


def software() -> dict[str, str]:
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
    if device == "cuda":
        return gpu_class(torch.cuda.get_device_name(index) for index in range(require_gpus(gpus)))
    # torch reports its own cap, but the libraries under it choose their instructions separately.
    caps = [
        f"{name}={os.environ[name].upper()}"
        for name in INSTRUCTION_CAPS
        if name != "ATEN_CPU_CAPABILITY" and os.environ.get(name)
    ]
    level = torch.backends.cpu.get_cpu_capability()
    return cpu_class(", ".join(["no AVX" if level == "NO AVX" else level, *caps]))


def require_gpus(gpus: int) -> int:
    """How many GPUs a CUDA target uses; `Refused` if torch cannot see that many."""
    wanted, seen = max(gpus, 1), torch.cuda.device_count()
    if not (torch.version.cuda or torch.version.hip):
        raise Refused(
            f"the target has `device: cuda`, but torch {torch.__version__} was built without CUDA. "
            "Install a CUDA build of torch in the target's environment"
        )
    if seen < wanted:
        raise Refused(
            f"the target needs {wanted} GPU(s), but torch sees {seen}. "
            "Check the node's driver and CUDA_VISIBLE_DEVICES"
        )
    return wanted


def float32_products(device: str) -> str:
    """What torch rounds float32 matrices to before it multiplies them: a key of `PRODUCT_PRECISIONS`."""
    if device == "cuda":
        # NVIDIA's variable overrides whatever a program asks of cuBLAS.
        allowed = {"0": False, "1": True}.get(os.environ.get("NVIDIA_TF32_OVERRIDE", ""))
        if allowed is None:
            allowed = allows_tf32(torch.backends.cuda.matmul)
        return "tf32" if allowed and has_tf32() else "float32"
    # Only some CPUs act on the setting, so a product is tried. TF32 keeps 10 bits, and bfloat16 keeps 7.
    factor = torch.full((_TRIAL_SIZE, _TRIAL_SIZE), 1 + 2**-9 + 2**-15, dtype=torch.float32)
    kept = (factor @ torch.eye(_TRIAL_SIZE, dtype=torch.float32))[0, 0].item()
    return {1: "bfloat16", 1 + 2**-9: "tf32"}.get(kept, "float32")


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
