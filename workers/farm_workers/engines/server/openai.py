"""Any server that speaks the OpenAI API. Its `url` is the base of the API, which usually ends in /v1."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from farm_workers.audits.sampler import model_defaults
from farm_workers.engines.server.client import Reader, Rejected, whole
from farm_workers.engines.server.completions import PARSED
from farm_workers.engines.server.dialect import TOP_K, Dialect
from farm_workers.interface import Prompt, Refused, Unsupported
from farm_workers.logprobs import Written

_FEW = 5

Form = Callable[[Mapping[str, Any]], Mapping[str, Any]]


class OpenAi(Dialect):
    key_variable = "OPENAI_API_KEY"
    models_path = "/models"
    may_give_whole_rows = False
    may_be_hosted = True
    _form: Form | None = None
    _completes: bool | None = None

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

    def most_listed(self, prompts: Sequence[Prompt]) -> int:
        """OpenAI and TGI list only a few tokens in a completion that is no chat."""
        if text := next((prompt for prompt in prompts if not prompt.chat), None):
            for k in (TOP_K, _FEW):
                try:
                    self._trial(text, k)
                except Rejected as error:
                    if error.is_about_the_request:
                        continue
                    raise
                return k
        return TOP_K

    def generated(self, prompt: Prompt, k: int) -> tuple[Sequence[Written], str | None] | None:
        length = self.generated_tokens
        if prompt.chat:
            body = {"messages": prompt.chat, **prompt.chat_options, "logprobs": True, "top_logprobs": k}
            body |= {"max_tokens": length, "temperature": 0, **self.options}
            reply = self.complete("/chat/completions", body, len(prompt.ids))
        elif self._scores_texts(prompt, k):
            reply = self._complete(prompt.text, len(prompt.ids), logprobs=k, max_tokens=length)
        else:
            return None
        positions, text = self.read(reply).positions, _text(reply)
        # Ollama drops a byte that makes no character, from its text too. Nothing then shows where that was.
        at_limit = _first_choice(reply).get("finish_reason") == "length"
        shown, counted = len(positions) + (not at_limit), (reply.get("usage") or {}).get("completion_tokens")
        room = min(length, context - len(prompt.ids) - 1 if (context := self.context()) else length)
        if at_limit and isinstance(counted, int) and counted < room:
            raise Refused(
                f"the server said that it reached the limit of {length} tokens, and gave {counted}. "
                "Is its context too short for the prompt?"
            )
        is_seamless = text == "".join(str(each.chosen and each.chosen.text) for each in positions)
        return None if is_seamless and isinstance(counted, int) and counted > shown else (positions, text)

    def post(self, path: str, body: Mapping[str, Any], read: Reader = whole) -> Any:
        """A chat goes in the first form that the server takes, and in that one from then on."""
        if not path.endswith("/chat/completions"):
            return self.client.call(path, body, read)
        refusals = []
        for form in [self._form] if self._form else self._forms:
            try:
                reply = self.client.call(path, form(body), read)
            except Rejected as error:
                if error.status not in (400, 422):
                    raise
                refusals.append(error)
            else:
                self._form = form
                return reply
        raise refusals[0]

    @cached_property
    def _forms(self) -> list[Form]:
        """Some models take only `max_completion_tokens`, which some servers pass over.

        SGLang applies the model's own repetition penalty before its scores, unless it is told not to.
        """
        has_penalty = model_defaults(Path(self.model.folder)).get("repetition_penalty") not in (None, 1)
        return [*[lambda body: {"repetition_penalty": 1.0, **body}] * has_penalty, dict, _renamed]

    def _trial(self, prompt: Prompt, k: int) -> Any:
        body = {"model": self.entry["id"], "prompt": prompt.text or list(prompt.ids), "max_tokens": 1}
        return self.client.call("/completions", {**body, "temperature": 0, **self.options, "logprobs": k})

    def _scores_texts(self, prompt: Prompt, k: int) -> bool:
        """Some servers only chat. Ollama and TGI complete a text too, but give no scores with it."""
        if self._completes is None:
            try:
                reply = self._trial(prompt, k)
            except Rejected as error:
                if error.status != 404:
                    raise
                reply = {"choices": [{"logprobs": None}]}
            # A reply that is no completion at all is for the real request to report.
            self._completes = not (choice := _first_choice(reply)) or bool(choice.get("logprobs"))
        return self._completes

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
        body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, **self.options, **more}
        return self.complete("/completions", body, tokens)


def _renamed(body: Mapping[str, Any]) -> dict[str, Any]:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}


def _first_choice(reply: Any) -> Mapping[str, Any]:
    choices = reply.get("choices") if isinstance(reply, Mapping) else None
    return choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], Mapping) else {}


def _text(reply: Any) -> str | None:
    """None if the server has moved some of it elsewhere, as it does with reasoning."""
    choice = _first_choice(reply)
    message = (
        choice["message"] if isinstance(choice.get("message"), Mapping) else {"content": choice.get("text")}
    )
    is_whole = isinstance(message.get("content"), str) and not any(map(message.get, PARSED))
    return message["content"] if is_whole else None
