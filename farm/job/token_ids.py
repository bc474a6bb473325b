"""Turning a job's prompts into the ids that every target scores."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from farm.errors import BadInput
from farm.job.chat import ChatTemplate, load_template
from farm.job.entries import PromptEntry
from farm.job.long_prompts import passages, seeded_ids
from farm.job.model_config import Shape
from farm.plan import PlannedPrompt
from farm_workers.audits.tokenizer import writes_date

#: No tokenizer averages this many characters a token, so a huge text is refused without being tokenised.
_MOST_CHARACTERS_A_TOKEN = 256


class Encoder:
    """One model's tokenizer and chat template. An error's message speaks of the model as "it"."""

    def __init__(self, folder: Path | None, shape: Shape, *, seeded: bool = False) -> None:
        """With `seeded`, a prompt of a given length is random ids, and not prose."""
        self._seeded = seeded
        self._folder = folder
        self.shape = shape
        self._texts: dict[int, str] = {}

    def prompts(self, index: int, entry: PromptEntry) -> list[PlannedPrompt]:
        """The prompt itself, then one for each of its choices."""
        if entry.ids is not None:
            return [self._checked(PlannedPrompt(index, entry.ids))]
        if entry.length is not None:
            return [self._checked(PlannedPrompt(index, self._made(entry.length)))]
        tokenizer = self._tokenizer
        if tokenizer is None:
            raise BadInput("it has no tokenizer.json. Give the prompts as `ids`, or a `source` that has one.")
        text = self._template.render(entry.chat, entry.tools) if entry.chat else entry.text or ""
        longest = self.shape.longest
        if longest and len(text) > longest * _MOST_CHARACTERS_A_TOKEN:
            raise BadInput(
                f"it takes at most {longest:,} tokens, not {len(text):,} characters. Shorten the prompt."
            )
        # A template writes its own special tokens.
        encoding = tokenizer.encode(text, add_special_tokens=entry.chat is None)
        prompts = [
            self._checked(
                PlannedPrompt(index, tuple(encoding.ids), text=entry.text, chat=entry.chat, tools=entry.tools)
            )
        ]

        # A choice goes before any end token that the tokenizer appends.
        end = max((at + 1 for at, part in enumerate(encoding.sequence_ids) if part is not None), default=1)
        context = prompts[0].ids[:end]
        for number, choice in enumerate(entry.choices):
            ids = _continuation(tokenizer, text, choice)
            if not ids:
                raise BadInput(f"its tokenizer gives no tokens for choice {number}. Change or remove it.")
            whole = replace(
                prompts[0], ids=(*context, *ids), choice=number, choice_text=choice, choice_start=end
            )
            prompts.append(self._checked(whole))
        return prompts

    def on_day(self, chat: Sequence[dict[str, Any]], day: date) -> tuple[int, ...] | None:
        """A chat's ids when it is sent on that day. None if they change with the time of day too."""
        first, last = (
            replace(self._template, now=datetime.combine(day, moment)).render(chat)
            for moment in (time.min, time.max)
        )
        assert self._tokenizer is not None, "the chat has been encoded before"
        return tuple(self._tokenizer.encode(first, add_special_tokens=False).ids) if first == last else None

    @property
    def writes_date(self) -> bool:
        return self._folder is not None and writes_date(self._folder)

    def _made(self, length: int) -> tuple[int, ...]:
        if self._seeded or self._tokenizer is None:
            return seeded_ids(length, self.shape.vocab_size)
        ids: list[int] = []
        for number, passage in enumerate(islice(passages(), length)):
            ids += self._tokenizer.encode(passage, add_special_tokens=not number).ids
            if len(ids) >= length:
                break
        return tuple(ids[:length])

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        if self._folder is None or not (file := self._folder / "tokenizer.json").is_file():
            return None
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # tokenizers raises nothing narrower.
            raise BadInput(f"{file} cannot be loaded ({error}). Replace it, or upgrade tokenizers.") from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # BPE dropout is for training, and would give other ids every night.
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        return tokenizer

    @cached_property
    def _template(self) -> ChatTemplate:
        assert self._folder is not None
        return load_template(self._folder)

    def _checked(self, prompt: PlannedPrompt) -> PlannedPrompt:
        ids, longest, vocab_size = prompt.ids, self.shape.longest, self.shape.vocab_size
        if not ids:
            raise BadInput("its tokenizer gives no tokens for this prompt. Change or remove it.")
        if longest and len(ids) > longest:
            what = "this prompt" if prompt.choice is None else f"this prompt with choice {prompt.choice}"
            raise BadInput(f"it takes at most {longest:,} tokens, and {what} has {len(ids):,}. Shorten it.")
        if max(ids) >= vocab_size:
            raise BadInput(
                f"id {max(ids)} at position {ids.index(max(ids))} is outside its vocabulary. "
                f"Use ids from 0 to {vocab_size - 1}."
            )
        return replace(prompt, tokens=self._tokens(ids))

    def _tokens(self, ids: Sequence[int]) -> tuple[str, ...]:
        if self._tokenizer is None:
            return ()
        for token in set(ids) - self._texts.keys():
            piece = self._tokenizer.id_to_token(token) or ""
            text = self._tokenizer.decode([token], skip_special_tokens=False)
            # Decoded alone, a SentencePiece token loses its space and part of a character is unreadable.
            readable = text and "\ufffd" not in text and not piece.startswith("▁")
            self._texts[token] = text if readable else piece.replace("▁", " ")
        return tuple(self._texts[token] for token in ids)


def _continuation(tokenizer: Tokenizer, text: str, choice: str) -> list[int]:
    """The ids that spell `choice` after the ids of `text`, so that all choices share one context.

    Where a token would span the seam, the choice is tokenised after something that it does not merge
    with. Tokenising it alone is the last resort, since some tokenizers put a space before a text.
    """
    for before in (text, "\n", "0", "."):
        head: list[int] = tokenizer.encode(before, add_special_tokens=False).ids
        whole: list[int] = tokenizer.encode(before + choice, add_special_tokens=False).ids
        if len(whole) > len(head) and whole[: len(head)] == head:
            return whole[len(head) :]
    return list(tokenizer.encode(choice, add_special_tokens=False).ids)
