"""The calls of the padded and packed paths."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

from farm_workers.calls import Call, ending_start, offered
from farm_workers.engines.transformers import generation
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.support import skipping_unfit_kernels
from farm_workers.interface import Unsupported
from farm_workers.torch_facts import to_numpy

#: Padding tokens in a row: more than the convolution of a recurrent layer spans.
_PADS = 5


def padded_calls(caller: Caller) -> dict[str, Call]:
    if "attention_mask" not in caller.accepts:
        raise Unsupported("this model takes no attention mask, so its prompts cannot be padded")
    calls = {
        "left padding in a batch of one": partial(_forward, caller, left=True, alone=True),
        "right padding in a batch of one": partial(_forward, caller, left=False, alone=True),
        "right padding beside a longer prompt": partial(_forward, caller, left=False, alone=False),
        "left padding that goes on after a cache": partial(_across_cache, caller),
        "left padding in generate": partial(_generate, caller, left=True),
        "right padding in generate": partial(_generate, caller, left=False),
    }
    return {
        name: offered(call, caller.pads_left or not call.keywords.get("left", True))
        for name, call in calls.items()
    }


def packed_calls(caller: Caller) -> dict[str, Call]:
    if not caller.only_attends or "position_ids" not in caller.accepts:
        raise Unsupported("transformers packs only models that take positions, and have attention alone")
    flash = "flash" in caller.network.config._attn_implementation
    by_positions = flash or hasattr(
        getattr(transformers, "masking_utils", None), "find_packed_sequence_indices"
    )
    able = getattr(caller.network, "_supports_attention_backend", False)
    if not (able and (by_positions or caller.takes_additive_masks)):
        raise Unsupported(f"transformers {transformers.__version__} has no packing for this architecture")
    return {
        "positions that start again": offered(partial(_packed, caller, bounds=None), by_positions),
        "the arguments of DataCollatorWithFlattening": offered(
            partial(_packed, caller, bounds="collator"), by_positions
        ),
        "a mask of blocks": offered(partial(_packed, caller, bounds="mask"), caller.takes_additive_masks),
    }


def _others(ids: Sequence[int], length: int) -> list[int]:
    return list(islice(cycle(reversed(ids)), length))


def _batch(caller: Caller, ids: Sequence[int], pads: int, left: bool) -> tuple[list[list[int]], Any]:
    """The padded prompt, and under it another that needs no padding."""
    padding, ones, zeros = [caller.pad] * pads, [1] * len(ids), [0] * pads
    row, mask = ([*padding, *ids], zeros + ones) if left else ([*ids, *padding], ones + zeros)
    return [row, _others(ids, len(row))], caller.tensor([mask, [1] * len(row)])


def _forward(caller: Caller, ids: Sequence[int], left: bool, alone: bool) -> NDArray[Any] | None:
    if not (pads := min(_PADS, caller.room(len(ids)))):
        return None
    rows, mask = _batch(caller, ids, pads, left)
    rows, mask = (rows[:1], mask[:1]) if alone else (rows, mask)
    caller.reset()
    logits = caller(rows, **caller.masked(mask) if left else {"attention_mask": mask}).logits[0]
    return to_numpy(logits[pads:] if left else logits[: len(ids)])


def _across_cache(caller: Caller, ids: Sequence[int]) -> NDArray[Any] | None:
    """The first call ends inside the padding, and the last is of one token."""
    if (pads := min(_PADS, caller.room(len(ids)))) < 2:
        return None
    rows, mask = _batch(caller, ids, pads, left=True)
    width = len(rows[0])
    starts = [0, pads // 2, width - 1]
    caller.reset()
    output: Any = None
    parts = []
    for start, end in zip(starts, [*starts[1:], width], strict=True):
        arguments = caller.masked(mask[:, :end], start)
        arguments |= caller.carry(output, start, end - start) if start else {}
        output = caller([row[start:end] for row in rows], use_cache=True, **arguments)
        parts.append(output.logits[0])
    return to_numpy(torch.cat(parts)[pads:])


def _generate(caller: Caller, ids: Sequence[int], left: bool) -> NDArray[Any] | None:
    start, pads = ending_start(len(ids)), min(_PADS, caller.room(len(ids)))
    if not pads or start == len(ids):
        return None
    # Right padding leaves a gap before the new tokens, which a window or a recurrent state rightly counts.
    if not left and not (caller.sees_all(len(ids) + pads) and "position_ids" in caller.accepts):
        return None
    caller.require_generate()
    rows, mask = _batch(caller, ids[:start], pads, left)
    caller.reset()
    with skipping_unfit_kernels():
        options = {"pad_token_id": caller.pad, **caller.generate_options}
        logits = generation.follow_in_batch(caller.network, caller.tensor(rows), mask, ids[start:], options)
    return caller.as_forward_gives(logits)


def _packed(caller: Caller, ids: Sequence[int], bounds: str | None) -> NDArray[Any] | None:
    """Between two other prompts. transformers documents that a padding mask or a cache turns packing off."""
    lengths = [min(len(ids), 11), len(ids), min(len(ids), 3)]
    prompts = [_others(ids, lengths[0]), list(ids), _others(ids, lengths[2])]
    positions = [caller.first_position + place for length in lengths for place in range(length)]
    arguments: dict[str, Any] = {"position_ids": caller.tensor([positions]), "use_cache": False}
    sections = (getattr(module, "mrope_section", None) for module in caller.network.modules())
    if bounds != "mask" and (axes := next(filter(None, sections), None)):
        # A RoPE for images has positions on several axes. Packing is read from one more, before them.
        axes = next(iter(axes.values())) if isinstance(axes, dict) else axes
        arguments["position_ids"] = arguments["position_ids"].expand(len(axes) + 1, -1, -1)
    if bounds == "collator":
        collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
        collated = collator([{"input_ids": prompt} for prompt in prompts])
        for name in collated.keys() - {"input_ids", "labels", "position_ids"}:
            value = collated[name]
            arguments[name] = value.to(caller.network.device) if torch.is_tensor(value) else value
    elif bounds == "mask":
        if not caller.sees_all(len(ids)):
            return None
        blocks = torch.block_diag(*(torch.ones(length, length).tril() for length in lengths))
        arguments["attention_mask"] = caller.additive_mask(blocks.bool())
    rows = caller.rows([token for prompt in prompts for token in prompt], **arguments)
    return rows[lengths[0] : lengths[0] + len(ids)]
