"""The traffic path's requests to each kind of server, each on a connection of its own."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

from farm_workers.engines.server.client import Dropped, Rejected, Silent, events
from farm_workers.engines.server.completions import read_reply, scores_of, steps_in
from farm_workers.engines.server.dialect import Dialect
from farm_workers.engines.server.llama_cpp import LlamaServer
from farm_workers.engines.server.openai import OpenAi
from farm_workers.engines.server.sglang import Sglang
from farm_workers.engines.server.vllm import VllmServer
from farm_workers.interface import Prompt
from farm_workers.traffic.adapters import SEEDED_ADAPTERS
from farm_workers.traffic.desk import VLLM_NAMES, Desk, beside_trace, renamed, same_names
from farm_workers.traffic.records import CANCELLED, LENGTH, STOP, Ask, Choice, Manner, Reply

#: A thread is started only when the others are busy.
_MOST_THREADS = 1024
#: These are about the client or the server's load, and say nothing of how it replies.
_NOT_A_REPLY = (401, 403, 429, 503)
#: A few requests that hang are wrong replies. With more the server is stuck, and each would cost a time-out.
_MOST_SILENT = 3
#: llama-server has no status of its own for this.
_NO_ROOM = "Context size has been exceeded"


class OpenAiDesk(Desk):
    """Sends only what every server with the OpenAI API understands."""

    names: ClassVar[Mapping[str, str]] = same_names("temperature top_p seed max_tokens stop stream")
    #: What else it offers, and the fields that every request has.
    others: ClassVar[str] = "scores cancel text chat"
    fixed: ClassVar[Mapping[str, Any]] = {}
    prefix = ""
    manner = Manner(ends_by_name=True, lists_all=False, takes_ids=False)

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._client = dialect, dialect.client
        self.offers = {*self.names, *self.others.split()}
        self.context = dialect.context()
        self._pool = ThreadPoolExecutor(_MOST_THREADS)
        self._open: dict[Future[Reply], int] = {}
        self._silences = itertools.count(1)

    def encode(self, prompt: Prompt) -> Sequence[int]:
        return self._dialect.tokenize(prompt)

    def send(self, ask: Ask) -> None:
        self._open[self._pool.submit(self._answer, ask)] = ask.number

    def collect(self) -> dict[int, Reply]:
        done, _ = wait(self._open, return_when=FIRST_COMPLETED)
        return {self._open.pop(each): each.result() for each in sorted(done, key=self._open.__getitem__)}

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def request(self, ask: Ask) -> tuple[str, dict[str, Any]]:
        """The path and the body."""
        body = {**beside_trace(self._dialect.options), "model": self._dialect.entry["id"], **self.fixed}
        body |= renamed(ask.options, self.names)
        if bias := self.bias(ask):
            body["logit_bias"] = {str(token): value for token, value in bias.items()}
        if "stream" in body:
            body["stream_options"] = {"include_usage": True}
        if ask.chat:
            body |= (
                {"logprobs": True, "top_logprobs": ask.options["scores"]} if "scores" in ask.options else {}
            )
            return f"{self.prefix}/chat/completions", body | {"messages": ask.chat}
        body |= renamed(ask.options, {"scores": "logprobs"})
        return f"{self.prefix}/completions", body | {"prompt": ask.text or list(ask.ids)}

    def read(self, said: Sequence[Any], body: Mapping[str, Any]) -> Reply:
        return read_reply(said, self.vocabulary, len(body["prompt"]) if body.get("echo") else 0)

    def _answer(self, ask: Ask) -> Reply:
        (path, body), patience = self.request(ask), ask.options.get("cancel")
        try:
            if "stream" in body:
                said = self._dialect.post(path, body, partial(events, most=patience))
            else:
                said = [self._dialect.post(path, body)]
        except (Rejected, Dropped, Silent) as error:
            status = getattr(error, "status", None)
            if isinstance(error, Silent) and next(self._silences) > _MOST_SILENT:
                raise
            if status in _NOT_A_REPLY or (status is None and not self._dialect.is_up()):
                raise
            return Reply(error=str(error).replace(self._client.root, ""))
        if failed := next((each for each in said if isinstance(each, Mapping) and each.get("error")), None):
            return Reply(error=f"{path} answered {self._client.quoted(failed['error'])}")
        try:
            reply = self.read(said, body)
        except (LookupError, TypeError, ValueError, AttributeError):
            return Reply(error=f"{path} answered with no completion: {self._client.quoted(said)}")
        if len(said) == patience:
            cut = tuple(replace(choice, finish=choice.finish or CANCELLED) for choice in reply.choices)
            return replace(reply, choices=cut or (Choice((), "", CANCELLED),))
        return reply


class SglangDesk(OpenAiDesk):
    prefix = "/v1"
    # Its chats would take the model's own penalty, and apply it before their scores.
    fixed: ClassVar[Mapping[str, Any]] = {"repetition_penalty": 1.0}


class VllmDesk(OpenAiDesk):
    names = VLLM_NAMES | same_names("stream")
    others = "scores other_layout logit_bias whole_characters cancel beams uncached text chat"
    fixed: ClassVar[Mapping[str, Any]] = {
        "repetition_penalty": 1.0,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
    }
    prefix = "/v1"
    manner = Manner()

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        # Loading an adapter changes a server, so it is done only to one that the farm started.
        loads = "--enable-lora" in (dialect.target.serve or "")
        self.offers = {*self.offers, *["adapter"] * loads}
        if (loads or dialect.entry.get("parent")) and not dialect.target.gpus:
            # On a CPU, a prompt's scores in a batch that has an adapter bring the server down.
            self.offers -= {"prompt_scores", "other_layout"}
        self._loaded: dict[str, int] = {}

    def send(self, ask: Ask) -> None:
        try:
            if "adapter" in ask.options:
                self._load(*ask.options["adapter"])
        except Rejected as error:
            refusal: Future[Reply] = Future()
            refusal.set_result(Reply(error=str(error).replace(self._client.root, "")))
            self._open[refusal] = ask.number
        else:
            super().send(ask)

    def request(self, ask: Ask) -> tuple[str, dict[str, Any]]:
        (path, body), options = super().request(ask), ask.options
        if "adapter" in options:
            body["model"] = options["adapter"][0]
        if "beams" in options:
            body |= {"use_beam_search": True, "n": options["beams"]}
        if "uncached" in options:
            body["cache_salt"] = f"request {ask.number}"
        if "other_layout" in options and options.keys().isdisjoint(
            ("text", "chat", "stream", "prompt_scores")
        ):
            body["echo"] = True
        return path, body

    def read(self, said: Sequence[Any], body: Mapping[str, Any]) -> Reply:
        """A beam does not show its end token."""
        reply = super().read(said, body)
        beams = tuple(
            replace(choice, trimmed=True, count=len(choice.tokens or ())) for choice in reply.choices
        )
        return replace(reply, choices=beams) if "use_beam_search" in body else reply

    def _load(self, name: str, version: int) -> None:
        call = partial(self._client.call, read=lambda response: response.read())
        if self._loaded.get(name, version) != version:
            call("/v1/unload_lora_adapter", {"lora_name": name})
            del self._loaded[name]
        if name not in self._loaded:
            call("/v1/load_lora_adapter", {"lora_name": name, "lora_path": self.adapters[version]})
            self._loaded[name] = version


class LlamaDesk(OpenAiDesk):
    names = same_names("temperature top_k top_p min_p seed n max_tokens stop stream ignore_eos")
    names |= same_names("presence_penalty frequency_penalty") | {"repetition_penalty": "repeat_penalty"}
    others = "scores other_layout logit_bias cancel uncached text chat"
    fixed: ClassVar[Mapping[str, Any]] = {"repeat_penalty": 1.0, "repeat_last_n": 64, "return_tokens": True}
    prefix = "/v1"
    manner = Manner(counts_prompt=True, window=64, bans_ignored_end=True, ends_by_name=True, whole_only=True)
    wants_gguf = True

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self.offers = {*self.offers, *["adapter"] * (SEEDED_ADAPTERS in (dialect.target.serve or ""))}
        self._door, self._company = threading.Condition(), 0

    def _answer(self, ask: Ask) -> Reply:
        """By default its slots share one context. A request that fails for lack of room is repeated alone."""
        with self._door:
            self._company += 1
        try:
            reply = super()._answer(ask)
        finally:
            with self._door:
                self._company -= 1
                self._door.notify_all()
        if _NO_ROOM not in (reply.error or ""):
            return reply
        with self._door:
            self._door.wait_for(lambda: not self._company)
            return super()._answer(ask)

    def request(self, ask: Ask) -> tuple[str, dict[str, Any]]:
        """Its own `/completion` shows every token. The others show them only with their scores."""
        (path, body), listed = super().request(ask), max(1, ask.options.get("scores", 1))
        body["cache_prompt"] = "uncached" not in ask.options
        if "adapter" in ask.options:
            file = self.adapters[ask.options["adapter"][1]]
            body["lora"] = [{"id": self._adapter_ids[file], "scale": 1.0}]
        if ask.chat:
            return path, body | {"logprobs": True, "top_logprobs": listed, "reasoning_format": "none"}
        if "other_layout" in ask.options:
            return path, body | {"logprobs": listed}
        body |= {
            "n_predict": body.pop("max_tokens"),
            "n_probs": listed if body.pop("logprobs", -1) >= 0 else 0,
        }
        return "/completion", body

    def read(self, said: Sequence[Any], body: Mapping[str, Any]) -> Reply:
        # Several choices come as a list of whole replies.
        parts = [part for each in said for part in (each if isinstance(each, list) else [each])]
        if "n_predict" not in body:
            return super().read(parts, body)
        choices = []
        for index in sorted({part["index"] for part in parts}):
            own = [part for part in parts if part["index"] == index]
            steps = [step for part in own for step in steps_in(part.get("completion_probabilities"))]
            tokens = tuple(int(token) for part in own for token in part["tokens"])
            finish = own[-1].get("stop_type") and (LENGTH if own[-1]["stop_type"] == "limit" else STOP)
            text = "".join(part["content"] for part in own)
            choices.append(Choice(tokens, text, finish, scores_of(steps, self.vocabulary)))
        return Reply(tuple(choices), prompt_tokens=int(parts[-1]["tokens_evaluated"]))

    @cached_property
    def _adapter_ids(self) -> dict[str, int]:
        return {each["path"]: each["id"] for each in self._client.call("/lora-adapters")}


DESKS: dict[type[Dialect], type[OpenAiDesk]] = {
    OpenAi: OpenAiDesk,
    Sglang: SglangDesk,
    VllmServer: VllmDesk,
    LlamaServer: LlamaDesk,
}
