"""Names for classes of machine."""

from __future__ import annotations

import platform
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

#: Among the software of any processor but x86, since no build of an engine runs on both.
ARCHITECTURE = "architecture"
#: Among the software of an engine whose vector instructions are chosen when it is built.
BUILD_FEATURES = "build_features"
#: Variables that cap the vector instructions in use. They change the hardware, not the settings.
INSTRUCTION_CAPS = (
    "ATEN_CPU_CAPABILITY",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
)


def cpu_info() -> dict[str, str]:
    """The first processor's entry in /proc/cpuinfo; empty where there is no such file."""
    try:
        first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    except OSError:
        return {}
    pairs = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64", "i386", "i686")


def cpu_model() -> str:
    """The processor's name, without trademarks and clock speed."""
    info = cpu_info()
    # An emulator shows its host's processor, and a class must not share that name.
    if "vendor_id" in info and "flags" in info and not is_x86():
        return f"emulated {platform.machine()}"
    name = info.get("model name", "")
    if not name and "CPU part" in info:
        name = f"{platform.machine()} {info.get('CPU implementer', '')}/{info['CPU part']}"
    if not name and platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        name = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    name = re.sub(r"\((R|TM)\)|\bCPU\b|@.*|\d+-Core|Processor", "", name or platform.machine())
    name = " ".join(name.split())
    # Hypervisors report one bare name for several generations.
    if not re.search(r"\d", name) and "cpu family" in info:
        name += f" {info['cpu family']}/{info.get('model', '')}"
    return name


def cpu_class(instructions: str) -> str:
    """This CPU with the vector instructions that an engine uses on it: `AMD EPYC 9654 (AVX512)`."""
    return f"{cpu_model()} ({instructions})"


def gpu_class(names: Iterable[str], suffix: str = "") -> str:
    """GPUs by the names that their driver gives, which include any MIG profile: `2 x NVIDIA L4`."""
    # Mesa's software driver has its compiler's version in its name. That is software.
    counts = sorted(Counter(re.sub(r"LLVM [\d.]+, ", "", name) for name in names).items())
    return " + ".join(name if count == 1 else f"{count} x {name}" for name, count in counts) + suffix
