"""Says what an exception from vLLM means: a model that it cannot run, wrong settings, or a broken node.

vLLM has no exception class for what it does not support, so this goes by its words. A run is skipped only if
they say that it lacks the architecture, or a kernel on this device. Any other failure is an error.
"""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm_workers.interface import Refused, Unsupported

#: The releases whose internals the farm was written against. docs/measurements.md says which have run.
OLDEST, NEWEST = (0, 30), (0, 36)

_NO_ARCHITECTURE = re.compile(
    r"architectures? \[.*\] (are|is) not supported|architecture \S+ was supported in vLLM until"
    r"|Transformers does not recognize this architecture",
    re.I,
)
_UNFIT_KERNELS = re.compile(
    r"head[ _]?(size|dim\w*) (must|should) be|^No valid [\w ]+ backend found|out of resource: shared memory"
    r"|requires (BF16|bfloat16)",
    re.I,
)
_CANNOT = re.compile(
    r"unsupported|not (yet |currently )?(support|implemented)|(only|no longer) support", re.I
)
#: What is not supported says nothing of this device unless it is one of these.
_OF_THE_DEVICE = re.compile(
    r"\b(CPU|GPU|XPU|CUDA|ROCm|platform|device|kernels?|backend|Triton|compute capability)\b"
    r"|head[ _]?(size|dim)|\b(dtype|b?float(16|32)|fp8)\b",
    re.I,
)
_NO_KERNEL = re.compile(r"'_OpNamespace' '\w+' object has no attribute '(\w+)'")
#: The driver, the libraries on it and the compilers also call things unsupported, but never a model.
_GPU_STACK = re.compile(
    r"\b(CUDA|HIP|NCCL|cuDNN) (error|driver|runtime|failure)|\b(cuda|hip)Error|Error \[(CUDA|HIP)\]|_STATUS_"
    r"|\b(PTX|ptxas|nvcc|ninja|NVIDIA driver|gpu architecture)\b|no kernel image",
    re.I,
)
_NO_COMPILER = re.compile(r"Could not find nvcc|No such file or directory: '\S*(nvcc|ninja)'")


@contextmanager
def explaining(*, loading: bool = False) -> Iterator[None]:
    """Turns what vLLM raises inside the block into `Unsupported` or `Refused`, where it is one of those."""
    try:
        yield
    except (Unsupported, Refused):
        raise
    except Exception as error:
        explained = _renamed(error) or (load_failure(error) if loading else None)
        note = outside_range()
        if explained:
            raise type(explained)(f"{explained}. {note}" if note else str(explained)) from error
        if note:
            raise RuntimeError(f"{note}. It raised {type(error).__name__}: {error}") from error
        raise


def outside_range() -> str | None:
    """A sentence, if the imported vLLM is a release that the farm was not written for."""
    release = tuple(map(int, re.findall(r"\d+", _version())[:2]))
    if OLDEST <= release <= NEWEST:
        return None
    return "The farm works with vLLM {}.{} to {}.{}, and this is {}".format(*OLDEST, *NEWEST, _version())


def _version() -> str:
    return str(getattr(sys.modules.get("vllm"), "__version__", "an unknown release"))


def _renamed(error: Exception) -> Refused | None:
    """Raised by a line of the farm's own, these show that vLLM's internals are not what it expects."""
    if not isinstance(error, AttributeError | ImportError | TypeError):
        return None
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if Path(frame.filename).parent != Path(__file__).parent:
        return None
    return Refused(
        f"vLLM {_version()} has renamed or removed something that the farm reads logits through ({error}). "
        "That is no fault in vLLM: update logit-farm, or pin another release"
    )


def load_failure(error: Exception) -> Unsupported | Refused | None:
    """None for a crash, and for a broken GPU stack."""
    words = str(error)
    if callable(details := getattr(error, "errors", None)):
        # pydantic's own text repeats all of the arguments, which may hold a token.
        words = "; ".join(" ".join([*map(str, entry["loc"]), entry["msg"]]) for entry in details())
    words = " ".join(words.partition("Supported architectures:")[0].split()).removeprefix("Value error, ")

    if _NO_COMPILER.search(words):
        return Refused(
            f"vLLM compiles FlashInfer's kernels as it starts, and cannot here: {words}. Put `nvcc` and "
            "`ninja` on the node's PATH, or give the target `env: {VLLM_USE_FLASHINFER_SAMPLER: 0}`"
        )
    if type(error).__name__ == "AcceleratorError" or _GPU_STACK.search(words):
        return None
    if kernel := _NO_KERNEL.search(words):
        return Unsupported(f"this build of vLLM has no `{kernel[1]}` kernel, which the model needs")
    if "unexpected keyword argument" in words and "EngineArgs" in words:
        return Refused(f"vLLM does not know one of the target's `options`: {words}")
    # Python's own "unsupported operand" is a TypeError, and a crash like any other.
    if not isinstance(error, TypeError) and _says_what_it_lacks(error, words):
        return Unsupported(f"vLLM cannot run this model here: {words}")
    if isinstance(error, AssertionError) and error.__traceback__:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if frame.name == "__init__" and re.match(r"assert .*\bconfig\.", frame.line or ""):
            return Refused(f"vLLM has this architecture, but not with this config: `{frame.line}` fails")
    if isinstance(error, ValueError):
        return Refused(f"vLLM rejects the model or the target's settings: {words}")
    return None


def _says_what_it_lacks(error: Exception, words: str) -> bool:
    """Whether that is the architecture, or a kernel on this device."""
    if _NO_ARCHITECTURE.search(words) or _UNFIT_KERNELS.search(words):
        return True
    declines = isinstance(error, NotImplementedError) or _CANNOT.search(words)
    return bool(declines and _OF_THE_DEVICE.search(words))
