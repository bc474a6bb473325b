"""Which of a model's prompts each path scores."""

from collections.abc import Sequence

from farm.plan import Prompt

#: These compute a position while the sequence has another length than in the reference's one call.
_OTHER_LENGTHS = ("decode", "chunked", "batched", "generate", "truncated")


def path_slots(
    path: str, prompts: Sequence[Prompt], stable_length: int | None
) -> tuple[tuple[int, ...], str | None]:
    """The places of the prompts that a path scores, and why it is skipped if there are none."""
    kept = list(enumerate(prompts))
    reason = None
    if path in ("sampler", "tokenizer"):
        kept = [(slot, prompt) for slot, prompt in kept if prompt.choice is None]
    if path == "tokenizer":
        kept = [(slot, prompt) for slot, prompt in kept if prompt.text is not None or prompt.chat]
        reason = "there are no text or chat prompts to tokenise"
    elif path in _OTHER_LENGTHS and stable_length is not None:
        kept = [(slot, prompt) for slot, prompt in kept if len(prompt.ids) <= stable_length]
        reason = (
            f"every prompt is longer than {stable_length} tokens, "
            "past which this model's RoPE depends on the total length by design"
        )
    return tuple(slot for slot, _ in kept), None if kept else reason
