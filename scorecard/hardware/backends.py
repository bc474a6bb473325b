"""The back ends that `.ci/backends` builds, as keys of a target."""

from dataclasses import dataclass, field
from pathlib import Path

from scorecard.targets import Keys, engine_target

BUILT = Path(__file__).parents[2] / ".venv-backends"
TRANSFORMERS, LLAMA_CPP = "transformers", "llama.cpp"


@dataclass(frozen=True)
class BackEnd:
    name: str
    engine: str
    #: The arguments of `.ci/backends` that build it.
    parts: tuple[str, ...]
    keys: Keys
    #: The part of the canaries that it runs.
    share: slice = field(default_factory=lambda: slice(None))

    def target(self, precision: str) -> Keys:
        """`precision` is a dtype for transformers, and a `quant` for llama.cpp."""
        # On Mesa's software driver, some larger batches give garbage, such as those of 17 or 27 tokens.
        batches = {"options": {"n_ubatch": 16}}
        chosen = {"quant": precision, **batches} if self.engine == LLAMA_CPP else {"dtype": precision}
        return engine_target(f"{self.name}-{precision}", self.engine, **self.keys, **chosen)


def _arm(cpu: str, half: int) -> list[BackEnd]:
    """torch is slow under an emulator, so each processor takes every second canary."""
    python = {"python": str(BUILT / f"python-{cpu}")}
    return [
        BackEnd(f"torch-{cpu}", TRANSFORMERS, ("arm",), python, slice(half, None, 2)),
        BackEnd(cpu, LLAMA_CPP, ("arm", "arm-llama"), python | {"env": _library(cpu)}),
    ]


def _vulkan(name: str, **env: str) -> BackEnd:
    driver = BUILT / "mesa" / "share" / "vulkan" / "icd.d" / "lvp_icd.x86_64.json"
    env |= _library("vulkan") | {"VK_ICD_FILENAMES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0"}
    return BackEnd(name, LLAMA_CPP, ("vulkan",), {"device": "vulkan", "env": env})


def _library(name: str) -> dict[str, str]:
    return {"LLAMA_CPP_LIB_PATH": str(BUILT / name)}


_SCALAR = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
}
_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

BACK_ENDS = {
    each.name: each
    for each in (
        # With this machine's own instructions.
        BackEnd("torch-native", TRANSFORMERS, (), {}),
        BackEnd("native", LLAMA_CPP, (), {}),
        BackEnd("torch-sse", TRANSFORMERS, (), {"env": _SCALAR}),
        BackEnd("torch-avx2", TRANSFORMERS, (), {"env": _AVX2}),
        *(BackEnd(level, LLAMA_CPP, ("x86",), {"env": _library(level)}) for level in ("sse", "avx", "avx2")),
        *_arm("neon", 0),
        *_arm("sve", 1),
        _vulkan("vulkan"),
        _vulkan("vulkan-no-f16", GGML_VK_DISABLE_F16="1"),
    )
}
