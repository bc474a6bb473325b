"""Which runs are bugs. The labels are model-labelled, from what was planted and from upstream's fixes."""

from dataclasses import dataclass

from farm.store.records import Run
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

#: In transformers 5.27.1, by model and path. docs/canaries.md gives their causes.
_UNFIXED = {
    ("mamba", "chunked"): "Mamba's scan restarts",
    ("mamba2-limits", "decode"): "time_step_limit ignored",
    ("mamba2-limits", "batched"): "padding leaks into Mamba 2",
}


@dataclass(frozen=True)
class Label:
    tuning: bool
    #: real or planted; None for a harmless run.
    origin: str | None = None
    fault: str = ""
    size: float | None = None


def label(run: Run) -> Label:
    tuning = run.model.startswith(TUNING)
    if planted := change_in(run.model) or change_in(run.target):
        return Label(tuning, "planted", *planted)
    fault = _real_fault(run) if run.engine == "transformers" else None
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
