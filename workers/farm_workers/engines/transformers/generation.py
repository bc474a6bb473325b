"""Forcing `generate` to follow a prompt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import transformers

from farm_workers.drafts import draft_after
from farm_workers.interface import Refused, Unsupported

_UNFORCED = "with these `generate_options`, generate cannot be forced to follow a prompt"


def follow(
    network: Any,
    ids: Sequence[int],
    options: Mapping[str, Any],
    given: int = 1,
    arguments: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """The raw logits after each token, as (1, vocabulary), with `generate` forced along `ids`.

    They start with those after the last of the `given` tokens. `arguments` are the farm's own.
    """
    _require_one_beam(network, options)
    arguments = dict(arguments or {})
    # At an EOS, `generate` stops and is called again on all the tokens so far, as for a chat's next
    # turn. Hiding the EOS from it instead would change which tokens it takes for padding.
    with _drafting(network, ids, {**options, **arguments}.get("prompt_lookup_num_tokens")):
        while given <= len(ids):
            wanted = len(ids) - given + 1
            prompt = torch.tensor([ids[:given]], device=network.device)
            output = generate(
                network,
                prompt,
                options,
                **arguments | ({"attention_mask": torch.ones_like(prompt)} if arguments else {}),
                max_new_tokens=min(wanted, options.get("max_new_tokens") or wanted),
                logits_processor=transformers.LogitsProcessorList([_Forcing(ids)]),
                return_dict_in_generate=True,
                output_logits=True,
            )
            rows, followed = output.logits[:wanted], output.sequences[0, : len(ids)].tolist()
            if not rows or followed != list(ids[: given + len(rows)]):
                raise Unsupported(_UNFORCED)
            yield from (row[:1] for row in rows)
            given += len(rows)


def follow_in_batch(
    network: Any, batch: Any, mask: Any, ids: Sequence[int], options: Mapping[str, Any]
) -> Any:
    """The first row's raw logits after each of `ids`, which every row is forced to generate."""
    _require_one_beam(network, options)
    output = generate(
        network,
        batch,
        options,
        attention_mask=mask,
        eos_token_id=None,
        max_new_tokens=len(ids) + 1,
        logits_processor=transformers.LogitsProcessorList([_Forcing(ids, batch.shape[1])]),
        return_dict_in_generate=True,
        output_logits=True,
    )
    if output.sequences[0, batch.shape[1] : -1].tolist() != list(ids):
        raise Unsupported(_UNFORCED)
    return torch.stack([rows[0] for rows in output.logits[1:]])


class _Forcing:
    """`generate` reads the signature of `__call__` at every step, which is slow for a plain function."""

    def __init__(self, ids: Sequence[int], first_column: int = 0) -> None:
        self._ids, self._first = ids, first_column

    def __call__(self, so_far: Any, scores: Any) -> Any:
        forced = torch.full_like(scores, -torch.inf)
        forced[:, self._ids[min(so_far.shape[1] - self._first, len(self._ids) - 1)]] = 0
        return forced


def _require_one_beam(network: Any, options: Mapping[str, Any]) -> None:
    if (options.get("num_beams", network.generation_config.num_beams) or 1) > 1:
        raise Unsupported("beam search cannot be forced to follow a prompt")


@contextmanager
def _drafting(network: Any, ids: Sequence[int], size: int | None) -> Iterator[None]:
    """Prompt lookup drafts only what the prompt repeats, and nothing that forcing forbids: often nothing."""
    if not size:
        yield
        return
    vocabulary, asked = network.get_input_embeddings().num_embeddings, []

    def candidates(drafter: Any, so_far: Any, *_: Any, **__: Any) -> tuple[Any, None]:
        asked.append(True)
        room = getattr(drafter, "max_length", len(ids) + 1) - so_far.shape[1] - 1
        draft, _right = draft_after(ids, so_far.shape[1], vocabulary, max(0, min(size, room)))
        return torch.cat([so_far, so_far.new_tensor([draft])], dim=1), None

    lookup = transformers.generation.candidate_generator.PromptLookupCandidateGenerator
    with patch.object(lookup, "get_candidates", candidates):
        yield
    if not asked:
        raise Unsupported("generate asked for no draft, though it was given `prompt_lookup_num_tokens`")


def generate(network: Any, ids: Any, options: Mapping[str, Any], **fixed: Any) -> Any:
    try:
        return network.generate(ids, **{**options, **fixed})
    except (TypeError, ValueError) as error:
        if any(key in str(error) for key in options):
            raise Refused(f"generate rejects the target's `generate_options` or sampler: {error}") from error
        raise
