"""The two uses of `generate`: following a prompt, and drawing from the sampler."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import torch
import transformers

from farm_workers.interface import Refused, Unsupported

#: Logits in one call of the sampler, which makes several copies of them: 8 MiB each, to stay in cache.
_SAMPLER_LOGITS = 1 << 21


def follow(network: Any, ids: Sequence[int], options: Mapping[str, Any]) -> Iterator[Any]:
    """The raw logits after each token, as (1, vocabulary), with `generate` forced along `ids`."""
    if (options.get("num_beams", network.generation_config.num_beams) or 1) > 1:
        raise Unsupported("beam search cannot be forced to follow a prompt")

    def force(so_far: Any, scores: Any) -> Any:
        forced = torch.full_like(scores, -torch.inf)
        forced[:, ids[min(so_far.shape[1], len(ids) - 1)]] = 0
        return forced

    # At an EOS, `generate` stops and is called again on all the tokens so far, as for a chat's next
    # turn. Hiding the EOS from it instead would change which tokens it takes for padding.
    given = 1
    while given <= len(ids):
        wanted = len(ids) - given + 1
        output = _generate(
            network,
            torch.tensor([ids[:given]], device=network.device),
            options,
            max_new_tokens=min(wanted, options.get("max_new_tokens") or wanted),
            logits_processor=transformers.LogitsProcessorList([force]),
            return_dict_in_generate=True,
            output_logits=True,
        )
        rows, followed = output.logits[:wanted], output.sequences[0, : len(ids)].tolist()
        if not rows or followed != list(ids[: given + len(rows)]):
            raise Unsupported("with these `generate_options`, generate cannot be forced to follow a prompt")
        yield from (row[:1] for row in rows)
        given += len(rows)


def sample(
    network: Any,
    ids: Sequence[int],
    options: Mapping[str, Any],
    sampler: Mapping[str, float],
    count: int,
    seed: int,
) -> list[int]:
    """Draw the next token `count` times, in batches whose rows are all the same prompt.

    Equal rows give equal results until the draw itself, so the model runs once and the logits
    processors run on one row. `generate` still chooses the processors and their order, and draws for
    every row, among the tokens that the processors left.
    """
    if unknown := [key for key in sampler if not hasattr(transformers.GenerationConfig(), key)]:
        raise Unsupported(f"transformers {transformers.__version__} has no {', '.join(unknown)}")
    # transformers checks these types strictly.
    typed = {key: int(value) if key == "top_k" else float(value) for key, value in sampler.items()}
    prompt = torch.tensor([ids], device=network.device)
    with torch.no_grad():
        output = network(prompt)
    last = output.logits[:, -1:].clone()
    process, multinomial = transformers.LogitsProcessorList.__call__, torch.multinomial

    @functools.wraps(network.forward)
    def forward(input_ids: Any, **_: Any) -> Any:
        output.logits = last.clone().expand(len(input_ids), -1, -1)
        return output

    def process_one_row(processors: Any, so_far: Any, scores: Any, **more: Any) -> Any:
        return process(processors, so_far[:1], scores[:1], **more).expand(len(scores), -1)

    def draw_among_possible(weights: Any, *more: Any, **named: Any) -> Any:
        # torch spends a random number on every token, even those of probability zero.
        possible = weights[0].nonzero()[:, 0]
        return possible[multinomial(weights[:, possible], *more, **named)]

    # transformers spells a temperature of 0 as `do_sample=False`.
    greedy = typed.get("temperature") == 0
    typed |= {"temperature": 1.0} if greedy else {}
    fixed = {"do_sample": not greedy, "max_new_tokens": 1, "num_return_sequences": 1, "use_cache": False}
    rows = max(1, _SAMPLER_LOGITS // last.shape[-1])
    drawn: list[int] = []
    torch.manual_seed(seed)
    with (
        patch.object(network, "forward", forward),
        patch.object(transformers.LogitsProcessorList, "__call__", process_one_row),
        patch.object(torch, "multinomial", draw_among_possible),
    ):
        while len(drawn) < count:
            batch = prompt.expand(min(rows, count - len(drawn)), -1)
            result = _generate(network, batch, {**options, **typed}, **fixed)
            drawn += getattr(result, "sequences", result)[:, -1].tolist()
    return drawn


def _generate(network: Any, ids: Any, options: Mapping[str, Any], **fixed: Any) -> Any:
    try:
        return network.generate(ids, **{**options, **fixed})
    except (TypeError, ValueError) as error:
        if any(key in str(error) for key in options):
            raise Refused(f"generate rejects the target's `generate_options` or sampler: {error}") from error
        raise
