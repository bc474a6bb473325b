"""Checks, on each loaded model, that the tap gives the raw logits that vLLM itself scores with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.engines.vllm.stepper import PromptRequest, Stepper
from farm_workers.interface import Refused

#: Of a row's largest logit. The two sides may round differently in bfloat16, whose steps are up to
#: 1/128; a row from the wrong position is out by about its own size.
_TOLERANCE = 1 / 16


def check(stepper: Stepper, ids: Sequence[int], eager: bool) -> None:
    from vllm import SamplingParams

    rows = np.concatenate([_widen(part.values) for part in stepper.run([PromptRequest(ids)])])
    top = min(5, stepper.llm.llm_engine.model_config.max_logprobs) or None
    params = SamplingParams(max_tokens=1, temperature=0, logprobs=top, prompt_logprobs=top, detokenize=False)
    # Ranking log-probabilities would otherwise start a compiler, for an engine that has no other need of one.
    with torch.compiler.set_stance("force_eager" if eager else "default"):
        (output,) = stepper.llm.generate(
            {"prompt_token_ids": list(ids)}, params, use_tqdm=False, **stepper.adapted
        )
    reported = [*output.prompt_logprobs[1:], *output.outputs[0].logprobs] if top else []
    check_rows(rows, [{token: entry.logprob for token, entry in row.items()} for row in reported])


def check_rows(rows: NDArray[np.float64], reported: Sequence[Mapping[int, float]]) -> None:
    """Refuse rows that are normalised, or that are not the ones behind vLLM's top log-probabilities."""
    if not np.isfinite(rows.max(axis=1)).all():
        return  # NaN and infinity are a fault of the run, which its verdict reports.
    if (np.abs(np.logaddexp.reduce(rows, axis=1)) < 0.02).all():
        raise Refused("this vLLM gives log-softmax for this model, and raw logits cannot be had from it")
    for row, scores in zip(rows, reported, strict=False):
        # Log-probabilities and logits differ by one constant in each row.
        offsets = [row[token] - score for token, score in scores.items() if np.isfinite(score)]
        if offsets and np.ptp(offsets) > _TOLERANCE * np.abs(row[np.isfinite(row)]).max():
            raise Refused(
                "the logits read from vLLM's model runner disagree with its own `prompt_logprobs`, so the "
                "farm cannot score this version or these options"
            )


def _widen(values: NDArray[Any]) -> NDArray[np.float64]:
    if values.dtype == np.uint16:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float64)
