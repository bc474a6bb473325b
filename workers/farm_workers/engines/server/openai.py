"""Any server that speaks the OpenAI API. Its `url` is the base of the API, which usually ends in /v1."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from farm_workers.engines.server.client import Rejected
from farm_workers.engines.server.dialect import Dialect
from farm_workers.interface import Prompt, Unsupported
from farm_workers.logprobs import Written

_GENERATED_TOKENS = 32


class OpenAi(Dialect):
    key_variable = "OPENAI_API_KEY"
    models_path = "/models"
    may_give_whole_rows = False

    @staticmethod
    def root(url: str) -> str:
        return url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")

    def after(self, ids: Sequence[int], k: int) -> Written:
        self._require_ids()
        return self.read(self._complete(list(ids), len(ids), logprobs=k), 1).positions[0]

    def each(self, ids: Sequence[int], k: int) -> Sequence[Written] | None:
        if not self._echoes:
            return None
        return self.echoed(self._complete(list(ids), len(ids), logprobs=k, echo=True), ids)

    def generated(self, prompt: Prompt, k: int) -> Sequence[Written] | None:
        if prompt.chat:
            body = {"messages": prompt.chat, **prompt.chat_options, "logprobs": True, "top_logprobs": k}
            body |= {"max_tokens": _GENERATED_TOKENS, "temperature": 0, **self.target.generate_options}
            return self.read(self.complete("/chat/completions", body, len(prompt.ids))).positions
        try:
            reply = self._complete(prompt.text, len(prompt.ids), logprobs=k, max_tokens=_GENERATED_TOKENS)
        except Rejected as error:
            if error.status != 404:
                raise
            return None
        return self.read(reply).positions

    def busy(self, ids: Sequence[int], tokens: int) -> None:
        self._require_ids()
        self._complete(list(ids), len(ids), max_tokens=tokens)

    def _require_ids(self) -> None:
        if isinstance(refusal := self._probe, Rejected):
            raise Unsupported(f"the server takes no token ids, so use the generate path ({refusal})")

    @cached_property
    def _probe(self) -> Any:
        """Its answer to two ids, or its refusal."""
        try:
            return self._complete(self._sample, 2, logprobs=1)
        except Rejected as error:
            if not error.is_about_the_request:
                raise
            return error

    @cached_property
    def _echoes(self) -> bool:
        """Some servers refuse `echo` with scores, and some ignore it."""
        self._require_ids()
        try:
            return self.read(self._complete(self._sample, 2, logprobs=1, echo=True)).echoed
        except Rejected as error:
            # llama-server calls a parameter that it does not support a fault of its own.
            if error.is_about_the_request or error.status == 500:
                return False
            raise

    @property
    def _sample(self) -> list[int]:
        return [self.vocabulary.plain_token or 3] * 2

    def _complete(self, prompt: Any, tokens: int, **more: Any) -> Any:
        body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, **self.target.generate_options, **more}
        return self.complete("/completions", body, tokens)
