"""Which runs are bugs. The labels are model-labelled, from what was planted and from upstream's fixes."""

import re
from dataclasses import dataclass

from farm.store.stored_runs import Run
from scorecard.faults import change_in
from scorecard.models import TUNING


@dataclass(frozen=True)
class Release:
    """A regression in released transformers."""

    fault: str
    model: str
    #: None for every path.
    path: str | None
    good: str
    bad: str
    fixed: str


RELEASES = (
    Release("attention scaled twice", "opt", None, "4.51.3", "4.52.3", "4.52.4"),
    Release("no causal mask after a cache", "gpt2", "chunked", "4.41.2", "4.42.4", "4.45.2"),
    Release("window applied though off", "qwen2", None, "4.48.3", "4.49.0", "4.52.3"),
    Release("dynamic RoPE never resets", "llama-dynamic-rope", "repeat", "4.57.6", "5.0.0", "5.13.0"),
    Release("exact GELU for tanh", "gemma", None, "4.47.1", "4.48.3", "5.18.0"),
)

#: In transformers 5.27.1, by model and path. scorecard/upstream/README.md gives their causes.
_UNFIXED = {
    ("mamba", "chunked"): "Mamba's scan restarts",
    ("mamba2-limits", "decode"): "time_step_limit ignored",
    ("mamba2-limits", "batched"): "padding leaks into Mamba 2",
}
#: In vLLM 0.32.0, on every path. scorecard/upstream/README.md gives these too.
_IN_VLLM = {
    "qwen3": "vLLM drops a bias",
    "gpt-oss-swiglu": "vLLM ignores the SwiGLU settings",
    "mamba2-limits": "vLLM ignores time_step_limit",
    "bloom": "vLLM takes exact GELU for tanh",
}
#: In llama-cpp-python 0.3.38, on the prompts and paths that reach them.
_IN_LLAMA_CPP = {
    ("gemma3", "prefill"): "llama.cpp ignores Gemma 3's attention settings",
    ("gemma3", "chunked"): "llama.cpp ignores Gemma 3's attention settings",
    ("llama-dynamic-rope", "prefill"): "llama.cpp ignores dynamic RoPE",
}
#: By fault: words that a right cause has. A cause that is named for any other fault is wrong.
_CAUSES = {
    "scale": "logits were scaled",
    "soft-cap": "logits were capped",
    "one-logit": "logit of token 100",
    "rope-base": "RoPE base|`rope_theta`",
    "rope-scale": "frequencies were scaled",
    "rope-bits": "frequencies were rounded",
    "epsilon": "epsilon|_eps`",
    "attention-scale": "attention scores",
    "first-token": "first token",
    "window": "`use_sliding_window` were true",
    "attention scaled twice": "attention scores",
    "window applied though off": "`use_sliding_window`",
    "exact GELU for tanh": "GELU|`hidden_act",
    "generate masks the first token": "first token",
    "time_step_limit ignored": "`time_step_limit`",
    "llama.cpp ignores dynamic RoPE": "`max_position_embeddings`|`rope_scaling",
    "vLLM drops a bias": "bias",
    "vLLM ignores the SwiGLU settings": "`swiglu_",
    "vLLM ignores time_step_limit": "`time_step_limit`",
    "vLLM takes exact GELU for tanh": "GELU",
}


@dataclass(frozen=True)
class Label:
    tuning: bool
    #: real or planted; None for a harmless run.
    origin: str | None = None
    fault: str = ""
    size: float | None = None

    @property
    def is_in_dictionary(self) -> bool:
        """Whether the farm has any signature or hypothesis of this kind."""
        return self.fault in _CAUSES

    def fits(self, cause: str) -> bool:
        return self.is_in_dictionary and re.search(_CAUSES[self.fault], cause) is not None


def label(run: Run) -> Label:
    tuning = run.model.startswith(TUNING)
    if planted := change_in(run.model) or change_in(run.target):
        return Label(tuning, "planted", *planted)
    model = run.model.rpartition(":")[2]
    others = {"vllm": _IN_VLLM.get(model), "llama.cpp": _IN_LLAMA_CPP.get((model, run.path))}
    fault = _real_fault(run) if run.engine == "transformers" else others.get(run.engine)
    return Label(tuning, "real", fault) if fault else Label(tuning)


def _real_fault(run: Run) -> str | None:
    model = run.model.rpartition(":")[2]
    for release in RELEASES:
        if (model, run.engine_version) == (release.model, release.bad) and release.path in (None, run.path):
            return release.fault
    if run.job == "default-dtype-later":
        return "default dtype changed"
    if (run.target, run.path) == ("pad-is-bos", "generate"):
        return "generate masks the first token"
    return _UNFIXED.get((model, run.path))
