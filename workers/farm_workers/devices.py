"""The kinds of device. Other code asks for a device's traits, and never tests its name."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from farm_workers import gpus

CPU = "cpu"


@dataclass(frozen=True)
class Device:
    #: Other names that a job may use.
    spellings: tuple[str, ...] = ()
    #: Lists this machine's, by the index that `choosers` take.
    find: Callable[[], Mapping[str, gpus.Card]] = dict
    #: Whether Ray counts them as its `GPU` resource. If not, a run has all of its node's to itself.
    counted_by_ray: bool = True
    #: Another kind whose cards serve too.
    also: str | None = None
    #: The variables that say which of them a process sees. The first that is set wins.
    choosers: tuple[str, ...] = ()
    #: A target that sets one of these brings its own driver, which its node cannot see.
    driver_variables: tuple[str, ...] = ()
    #: Goes after the card's name in a hardware class, where the same card also serves as another kind.
    suffix: str = ""
    #: What torch calls it, and the key in `torch.version` that a build for it sets.
    torch: str | None = None
    torch_builds: tuple[str, ...] = ()
    #: Whether all of its cards compute in float64.
    float64: bool = False
    #: ggml's back ends for it, and the option that builds the first.
    ggml: tuple[str, ...] = ()
    ggml_option: str = ""
    #: A pattern for a file that any process which computes on it has open or mapped.
    opens: str = ""
    #: By a key for its software: the start of a library's name, whose end is its version.
    libraries: tuple[tuple[str, str], ...] = ()


# vLLM wants the two to agree.
_CUDA_CHOOSERS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_ROCM_LIBRARIES = (("rocm", "libamdhip64"), ("rocblas", "librocblas"))

#: In the order in which Ray looks for them, which counts only the first kind that it finds.
DEVICES = {
    CPU: Device(torch="cpu", float64=True, counted_by_ray=False),
    "rocm": Device(
        spellings=("hip",),
        find=gpus.amd,
        choosers=_CUDA_CHOOSERS,
        torch="cuda",
        torch_builds=("hip",),
        float64=True,
        ggml=("ROCm",),
        ggml_option="GGML_HIP",
        opens="/dev/(kfd|dxg)",
        libraries=_ROCM_LIBRARIES,
    ),
    "xpu": Device(
        spellings=("sycl",),
        find=gpus.intel,
        choosers=("ZE_AFFINITY_MASK",),
        torch="xpu",
        torch_builds=("xpu",),
        ggml=("SYCL",),
        ggml_option="GGML_SYCL",
        opens="/dev/(dri/|dxg)",
        libraries=(("driver", "libze_intel_gpu"),),
    ),
    "mps": Device(
        spellings=("metal",), find=gpus.apple, torch="mps", ggml=("MTL", "Metal"), ggml_option="GGML_METAL"
    ),
    "cuda": Device(
        spellings=("gpu",),
        find=gpus.nvidia,
        also="rocm",
        choosers=_CUDA_CHOOSERS,
        torch="cuda",
        torch_builds=("cuda", "hip"),
        float64=True,
        ggml=("CUDA", "ROCm"),
        ggml_option="GGML_CUDA",
        opens="/dev/(nvidia|nvgpu|nvhost|kfd|dxg)",
        libraries=(("cuda", "libcudart"), ("cublas", "libcublas"), ("driver", "libcuda"), *_ROCM_LIBRARIES),
    ),
    "vulkan": Device(
        find=gpus.vulkan,
        counted_by_ray=False,
        choosers=(gpus.VULKAN_CHOOSER,),
        driver_variables=("VK_ICD_FILENAMES", "VK_DRIVER_FILES", gpus.VULKAN_CHOOSER),
        suffix=" (Vulkan)",
        ggml=("Vulkan",),
        ggml_option="GGML_VULKAN",
        # A software driver has no device.
        opens="/dev/(dri/|nvidia|nvgpu|nvhost|mali|kgsl|dxg)|libvulkan_lvp|swiftshader",
    ),
}
#: The variables through which Ray hands out GPUs.
RAY_CHOOSERS = tuple(dict.fromkeys(n for d in DEVICES.values() if d.counted_by_ray for n in d.choosers))


def cards(device: str) -> Mapping[str, gpus.Card]:
    """Those of this machine that a target with this `device` can use."""
    traits = DEVICES[device]
    return traits.find() or (cards(traits.also) if traits.also else {})


def isolated(env: Mapping[str, str], device: str, count: int) -> dict[str, str]:
    """Variables under which a process sees only so many of this device, and no other kind."""
    traits = DEVICES[device]
    # A build for CUDA or Vulkan gives large batches to any GPU that it sees, even with no layer on it.
    hidden = dict.fromkeys(("CUDA_VISIBLE_DEVICES", gpus.VULKAN_CHOOSER), "")
    hidden |= {name: "" for name in _CUDA_CHOOSERS if name in env}
    found = {**env} | {name: value for name, value in hidden.items() if name not in traits.choosers}
    chosen = [name for name in traits.choosers if name in env]
    if not traits.choosers or not (chosen or traits.counted_by_ray):
        return found
    visible = env[chosen[0]].split(",") if chosen else list(map(str, range(count)))
    return found | dict.fromkeys([*chosen, traits.choosers[-1]], ",".join(visible[:count]))


def choose_here(device: str, count: int) -> None:
    """In an engine process: settles which cards it sees, where neither Ray nor its target has."""
    choosers = DEVICES[device].choosers
    if choosers and choosers[-1] not in os.environ and (found := list(cards(device))):
        os.environ[choosers[-1]] = ",".join(found[:count])
