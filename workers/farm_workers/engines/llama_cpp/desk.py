"""The traffic path's requests, as completion calls on one `Llama`, which keeps its cache between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from farm_workers.engines.llama_cpp import completion
from farm_workers.engines.llama_cpp.context import apply_adapter
from farm_workers.engines.llama_cpp.library import binding
from farm_workers.interface import Prompt, Unsupported
from farm_workers.traffic.desk import TurnTaking, beside_trace, renamed, same_names
from farm_workers.traffic.records import CANCELLED, Ask, Choice, Manner, Reply, Score

_NAMES = same_names(
    "temperature top_k top_p min_p seed presence_penalty frequency_penalty max_tokens stop stream"
)
_NAMES |= {"repetition_penalty": "repeat_penalty", "scores": "logprobs"}


class CompletionDesk(TurnTaking):
    # Chats name their scores otherwise, and pass them on from the same code.
    apart = (("chat", "scores"),)
    wants_gguf = True

    def __init__(self, llama: Any, generate_options: Mapping[str, Any]) -> None:
        super().__init__()
        if not completion.has_tokenizer(llama):
            raise Unsupported("llama.cpp writes no reply from a GGUF that has no tokenizer")
        llama.set_seed(0)
        self._llama, self._options = llama, beside_trace(generate_options)
        self.context = llama.n_ctx()
        window = llama.last_n_tokens_size
        self.manner = Manner(False, window=window, ends_by_name=True, lists_all=False, whole_only=True)
        self.offers = {*_NAMES, "logit_bias", "cancel", "text"} - {"scores"}
        self.offers |= {"chat"} if "tokenizer.chat_template" in llama.metadata else set()
        # Both need the target's `logits_all`, which a drafter of its own turns on too.
        self.offers |= {"scores", "draft"} if llama._logits_all else set()
        self.offers |= set() if llama.lora_path else {"adapter"}
        #: The adapters that are loaded, by version, and the version that is in use.
        self._loaded: dict[int, Any] = {}
        self._version: int | None = None

    def encode(self, prompt: Prompt) -> Sequence[int]:
        return completion.tokenize(self._llama, prompt)

    def answer(self, asks: Sequence[Ask]) -> list[Reply]:
        [ask] = asks
        self._switch(ask.options["adapter"][1] if "adapter" in ask.options else None)
        arguments = {**self._options, "repeat_penalty": 1.0, **renamed(ask.options, _NAMES)}
        arguments["logit_bias"] = self.bias(ask) or None
        with self._watched("draft" in ask.options) as tokens:
            if ask.chat:
                said = self._llama.create_chat_completion([dict(turn) for turn in ask.chat], **arguments)
            else:
                said = self._llama.create_completion(ask.text or list(ask.ids), **arguments)
            events = list(islice(said, ask.options.get("cancel"))) if "stream" in ask.options else [said]
        parts = [event["choices"][0] for event in events]
        text = "".join((part.get("message") or part.get("delta") or {}).get("content", "") for part in parts)
        text += "".join(part.get("text", "") for part in parts)
        finish = parts[-1]["finish_reason"] or CANCELLED
        choice = Choice(tuple(tokens), text, finish, self._scores(parts, tokens))
        return [Reply((choice,), prompt_tokens=events[-1].get("usage", {}).get("prompt_tokens"))]

    def close(self) -> None:
        self._switch(None)
        for adapter in self._loaded.values():
            binding.llama_adapter_lora_free(adapter)

    def _switch(self, version: int | None) -> None:
        if version == self._version:
            return
        if version is not None and version not in self._loaded:
            adapter = binding.llama_adapter_lora_init(self._llama.model, self.adapters[version].encode())
            if not adapter:
                raise RuntimeError("llama.cpp cannot load the adapter")
            self._loaded[version] = adapter
        apply_adapter(self._llama.ctx, None if version is None else self._loaded[version])
        # `Llama` does not know of the change, and would go on from the last adapter's cache.
        self._llama.reset()
        self._version = version

    @contextmanager
    def _watched(self, drafts: bool) -> Iterator[list[int]]:
        """A completion has no ids, so they are noted as they leave the generation loop."""
        from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

        llama, tokens = self._llama, list[int]()
        generate, drafter = llama.generate, llama.draft_model

        def noting(*arguments: Any, **named: Any) -> Iterator[int]:
            for token in generate(*arguments, **named):
                tokens.append(token)
                yield token

        llama.generate = noting
        llama.draft_model = drafter or (LlamaPromptLookupDecoding(num_pred_tokens=4) if drafts else None)
        try:
            yield tokens
        finally:
            del llama.generate
            llama.draft_model = drafter

    def _scores(self, parts: Sequence[Any], tokens: Sequence[int]) -> tuple[Score | None, ...]:
        given = [part["logprobs"] for part in parts if part.get("logprobs")]
        steps = (
            step for each in given for step in zip(each["token_logprobs"], each["top_logprobs"], strict=True)
        )

        def score(own: float, top: Mapping[str, float]) -> Score:
            named = ((self.vocabulary.id_of_readable_part(text), value) for text, value in top.items())
            return Score(
                float(own), tuple((token, float(value)) for token, value in named if token is not None)
            )

        # It leaves out the scores of a BOS token.
        found = (None if token == self._llama.token_bos() else next(steps, None) for token in tokens)
        return tuple(step and score(*step) for step in found) if given else ()
