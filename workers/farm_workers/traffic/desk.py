"""What an engine must offer for the traffic path."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from farm_workers.calls import brief, is_fatal
from farm_workers.interface import Prompt, Unsupported
from farm_workers.traffic.records import Ask, Manner, Reply, Tokens
from farm_workers.vocabulary import Vocabulary

#: A logit bias that no token overcomes. It is the least that the OpenAI API allows.
FORBIDDEN = -100.0


class Desk(ABC):
    """Takes requests, and hands back their replies as they come."""

    #: The names of the options that it has a way to pass on. Each is tried before a trace uses it.
    offers: Collection[str] = ()
    #: Groups of them that it cannot take all together in one request.
    apart: Collection[tuple[str, ...]] = ()
    manner = Manner()
    #: The most requests that it can work on at once, and the most tokens in one, if it has such limits.
    most_in_flight: int | None = None
    context: int | None = None
    #: Whether it takes adapters as GGUF files, and not as peft's folders.
    wants_gguf = False
    #: These three are set before the first request. The last has each seeded adapter's path, by version.
    vocabulary: Vocabulary
    tokens = Tokens()
    adapters: Sequence[str] = ()

    @abstractmethod
    def send(self, ask: Ask) -> None:
        """No request in flight has another adapter under the name that this one uses."""

    @abstractmethod
    def collect(self) -> dict[int, Reply]:
        """Works or waits for a while, and gives the replies that have ended, by their request's number."""

    def encode(self, prompt: Prompt) -> Sequence[int]:
        """The engine's own ids for a text or a chat. The prompt's `ids` are empty."""
        raise Unsupported("this engine does not show its tokens")

    def close(self) -> None:  # noqa: B027 - optional
        """Undo whatever the requests did to the loaded model."""

    def bias(self, ask: Ask) -> dict[int, float]:
        return bias_of(ask.options, self.tokens)


class TurnTaking(Desk):
    """For an engine whose calls return only when they are done."""

    most_in_flight: int | None = 1

    def __init__(self) -> None:
        self._waiting: deque[Ask] = deque()

    @abstractmethod
    def answer(self, asks: Sequence[Ask]) -> Sequence[Reply]:
        """One request, or several that `can_join` in a batch."""

    def can_join(self, ask: Ask, batch: Sequence[Ask]) -> bool:
        return False

    def send(self, ask: Ask) -> None:
        self._waiting.append(ask)

    def collect(self) -> dict[int, Reply]:
        if not self._waiting:
            return {}
        asks = [self._waiting.popleft()]
        while self._waiting and self.can_join(self._waiting[0], asks):
            asks.append(self._waiting.popleft())
        try:
            replies = self.answer(asks)
        except Exception as error:
            replies = [failure(error)] * len(asks)
        return {ask.number: reply for ask, reply in zip(asks, replies, strict=True)}


def failure(error: Exception) -> Reply:
    """One request's exception must not hide another's wrong reply."""
    if is_fatal(error):
        raise error
    return Reply(error=brief(error))


def bias_of(options: Mapping[str, Any], tokens: Tokens) -> dict[int, float]:
    forbidden = dict.fromkeys(tokens.broken if options.get("whole_characters") else (), FORBIDDEN)
    return {int(token): float(value) for token, value in options.get("logit_bias", ())} | forbidden


def renamed(options: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The options that an engine takes as they are, under its own names for them."""
    return {theirs: options[ours] for ours, theirs in names.items() if ours in options}


def same_names(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


#: vLLM's library and its server take these by the same names.
VLLM_NAMES = same_names("temperature top_k top_p min_p seed n max_tokens min_tokens stop ignore_eos")
VLLM_NAMES |= same_names("repetition_penalty presence_penalty frequency_penalty")
VLLM_NAMES |= {
    "stop_tokens": "stop_token_ids",
    "allowed_tokens": "allowed_token_ids",
    "prompt_scores": "prompt_logprobs",
}
_DECIDED = {
    *VLLM_NAMES.values(),
    "stop_strings",
    "repeat_penalty",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "echo",
}


def beside_trace(generate_options: Mapping[str, Any]) -> dict[str, Any]:
    """A target's own settings, less those that the trace decides for each request."""
    return {name: value for name, value in generate_options.items() if name not in _DECIDED}
