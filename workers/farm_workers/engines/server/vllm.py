"""`vllm serve`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from farm_workers.engines.server.dialect import Dialect
from farm_workers.interface import Prompt, Refused
from farm_workers.logprobs import Written


class VllmServer(Dialect):
    key_variable = "VLLM_API_KEY"
    narrows_checkpoints = True
    detokenized_key = "prompt"

    def version(self) -> str:
        return str(self.client.offered("/version").get("version", "unknown"))

    def after(self, ids: Sequence[int], k: int) -> Written:
        return self.read(self._complete(ids, k), 1).positions[0]

    def each(self, ids: Sequence[int], k: int) -> Sequence[Written] | None:
        # With an adapter, `prompt_logprobs` beside other requests brought down a vLLM 0.32 server on a CPU.
        if self.entry.get("parent"):
            return None
        return self.echoed(self._complete(ids, k, prompt_logprobs=k), ids)

    def decoded(self, ids: Sequence[int], positions: Sequence[int], k: int) -> Iterator[Written]:
        """Only the prompt's own token is allowed to be drawn. vLLM reports its scores from before that."""
        for position in positions:
            if position == 0:
                yield self.after(ids[:1], k)
                continue
            forced = {"max_tokens": 2, "allowed_token_ids": [ids[position]], "ignore_eos": True}
            reply = self._complete(ids[:position], k, **forced)
            yield self._second(reply, ids[position])

    def _second(self, reply: Any, token: int) -> Written:
        first, second = self.read(reply, 2).positions
        if first.chosen is None or first.chosen.id != token:
            raise Refused(f"the server drew {first.chosen and first.chosen.id}, and only {token} was allowed")
        return second

    def busy(self, ids: Sequence[int], tokens: int) -> None:
        # Beside an adapter's requests, these are for its base.
        model = self.entry.get("parent") or self.entry["id"]
        self._complete(ids, None, max_tokens=tokens, ignore_eos=True, model=model)

    def tokenize(self, prompt: Prompt) -> list[int]:
        given = {"messages": prompt.chat, **prompt.chat_options} if prompt.chat else {"prompt": prompt.text}
        return list(self.client.call("/tokenize", {"model": self.entry["id"], **given})["tokens"])

    def _complete(self, ids: Sequence[int], k: int | None, **more: Any) -> Any:
        body = {"prompt": list(ids), "max_tokens": 1, "temperature": 0, "logprobs": k}
        body |= {"return_tokens_as_token_ids": True, "return_token_ids": "prompt_logprobs" in more}
        return self.complete("/v1/completions", {**body, **self.options, **more}, len(ids))
