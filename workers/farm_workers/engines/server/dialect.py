"""What all servers share: finding the job's model, asking for scores, and checking each reply."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from farm_workers.engines.server import precision
from farm_workers.engines.server.client import Client, Dropped, Reader, Rejected, whole
from farm_workers.interface import Model, Prompt, Refused, Target, Unsupported
from farm_workers.kv_caches import UNDECLARED
from farm_workers.logprobs import ScoredSequence, Unreadable, Written, prompts_in
from farm_workers.vocabulary import Vocabulary

#: The most that OpenAI lists in a chat, and that vLLM lists by default.
TOP_K = 20
_GENERATED_TOKENS = 32
LENGTH_FIELDS = ("max_tokens", "max_completion_tokens", "n_predict")
_OURS = (*LENGTH_FIELDS, "stream", "stream_options")


class Dialect(ABC):
    """One kind of server. `k` is always how many tokens to list at each position."""

    #: The environment variable that holds its key, unless the target names another.
    key_variable: ClassVar[str]
    models_path: ClassVar[str] = "/v1/models"
    #: Whether it may be asked for the whole vocabulary.
    may_give_whole_rows: ClassVar[bool] = True
    #: Whether it runs a checkpoint in 16 bits, unless its command gives a `--dtype`.
    narrows_checkpoints: ClassVar[bool] = False
    may_be_hosted: ClassVar[bool] = False
    #: The key of the text in a reply from `/detokenize`, if it has that.
    detokenized_key: ClassVar[str | None] = None

    def __init__(self, client: Client, target: Target, model: Model) -> None:
        self.client, self.target, self.model = client, target, model
        client.is_hosted = self.may_be_hosted and target.url is not None
        #: The target's fields for every request, less those that say how long a reply is or how it comes.
        self.options = {name: value for name, value in target.generate_options.items() if name not in _OURS}
        listed = client.offered(self.models_path).get("data") or []
        listed = [each for each in listed if isinstance(each, Mapping) and "id" in each]
        self.entry = self._choose(listed)
        # vLLM lists a model once for each of its names, and answers with the first.
        self._other_names = [each["id"] for each in listed if _same_weights(each, self.entry)]

    @staticmethod
    def root(url: str) -> str:
        return url.rstrip("/").removesuffix("/v1")

    @staticmethod
    def weights_file(target: Target, model: Model) -> str | None:
        """For `serve`: a file that is made from the model's weights."""
        return None

    def version(self) -> str:
        return "unknown"

    def context(self) -> int | None:
        """The most tokens in a request and its reply, if it says."""
        length = self.entry.get("max_model_len")
        return length if type(length) is int else None

    def is_up(self) -> bool:
        try:
            self.client.offered(self.models_path)
        except Dropped:
            return False
        return True

    def post(self, path: str, body: Mapping[str, Any], read: Reader = whole) -> Any:
        return self.client.call(path, body, read)

    def precision(self) -> str | None:
        """The coarsest in use, as the job says or else as far as it can be found out."""
        return "quantised" if self.target.quant else self.target.dtype or self.found_precision()

    def caches(self) -> tuple[str, str]:
        """The types of its keys and of its values."""
        if declared := self.target.options.get("cache"):
            return declared, declared
        return precision.caches_of(self.target.serve) if self.target.serve else (UNDECLARED, UNDECLARED)

    def has_plain_weights(self) -> bool:
        if weights := precision.of_gguf(self.entry):
            return weights != "quantised"
        return not (precision.quantises(self.target.serve) if self.target.serve else self.target.quant)

    def served(self) -> dict[str, object]:
        """What it says of the model that it serves. A server that the farm starts has the farm's own file."""
        meta = found if isinstance(found := self.entry.get("meta"), Mapping) else {}
        said = {"served_bytes": meta.get("size"), "served_root": self.entry.get("root")}
        return {"served_context": self.context(), **(said if self.target.url else {})}

    def found_precision(self) -> str | None:
        command = self.target.serve
        if weights := precision.of_gguf(self.entry):
            return precision.of_llama_server(weights, command)
        return command and precision.of_command(command, self.model.folder, defaults=self.narrows_checkpoints)

    @abstractmethod
    def after(self, ids: Sequence[int], k: int) -> Written:
        """The scores of the token after `ids`."""

    def each(self, ids: Sequence[int], k: int) -> Sequence[Written] | None:
        """The scores after every token, from one request. None if the server cannot give those."""
        return None

    def decoded(self, ids: Sequence[int], positions: Sequence[int], k: int) -> Iterator[Written]:
        """The scores at these positions, each from a step of one token onto the cache."""
        raise Unsupported("this server cannot be held to a given token while it decodes")

    def most_listed(self, prompts: Sequence[Prompt]) -> int:
        return TOP_K

    @property
    def generated_tokens(self) -> int:
        lengths = (self.target.generate_options.get(name) for name in LENGTH_FIELDS)
        return int(next(filter(None, lengths), _GENERATED_TOKENS))

    def generated(self, prompt: Prompt, k: int) -> tuple[Sequence[Written], str | None] | None:
        """The scores and the text of what it generates. None if it scores no prompt of that kind."""
        raise Unsupported("this server scores given tokens, so it need not generate any")

    @abstractmethod
    def busy(self, ids: Sequence[int], tokens: int) -> None:
        """Have it generate something, as another user would."""

    def tokenize(self, prompt: Prompt) -> list[int]:
        raise Unsupported("this server does not show its tokens")

    def detokenize(self, ids: Sequence[int]) -> str:
        if self.detokenized_key is None:
            raise Unsupported("this server gives no text for ids")
        try:
            reply = self.client.call("/detokenize", {"model": self.entry["id"], "tokens": list(ids)})
        except Rejected as error:
            # A gateway may not pass it on.
            if error.is_about_the_request:
                raise Unsupported(str(error)) from error
            raise
        if not isinstance(reply, Mapping) or not isinstance(text := reply.get(self.detokenized_key), str):
            raise Refused(f"the server's reply to /detokenize has no text: {self.client.quoted(reply)}")
        return text

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(Path(self.model.folder))

    def complete(self, path: str, body: Mapping[str, Any], tokens: int) -> Any:
        """`tokens` is the prompt's length, which the server must agree with."""
        asked = body.get("model", self.entry["id"])
        reply = self.post(path, {**body, "model": asked})
        if not isinstance(reply, Mapping) or reply.get("error"):
            raise Refused(f"the server's reply is no completion: {self.client.quoted(reply)}")
        # A hosted model answers under its name with a date added.
        answering = str(reply.get("model") or asked)
        if not (self.target.serve or answering.startswith(asked) or answering in self._other_names):
            answering = self.client.quoted(answering)
            raise Refused(f"the server answered as the model {answering!r}, not {asked!r}")
        usage = reply.get("usage") or reply.get("meta_info") or {}
        counted = usage.get("prompt_tokens", reply.get("tokens_evaluated", tokens))
        if counted != tokens:
            raise Refused(
                f"the server read a prompt of {tokens} tokens as {counted}. It cut the prompt, added to it, "
                "or has another tokenizer or chat template than the model"
            )
        return reply

    def read(self, reply: Any, count: int | None = None) -> ScoredSequence:
        try:
            found = list(prompts_in(reply, "reply"))
        except Unreadable as error:
            raise Refused(f"the server's {self.client.quoted(error)}") from None
        got = sum(bool(position.entries) for each in found for position in each.positions)
        if len(found) != 1 or not got or count not in (None, got):
            raise Refused(f"the server's reply has scores for {got} positions, not {count or 'some'}")
        return found[0]

    def echoed(self, reply: Any, ids: Sequence[int]) -> Sequence[Written]:
        """A reply with the prompt's scores and those of one more token, checked to be in step with `ids`."""
        scored = self.read(reply, len(ids))
        for place, (position, token) in enumerate(zip(scored.positions, ids[1:], strict=False)):
            named = [position.chosen] if position.chosen else [each for each, _ in position.entries]
            if not any(self.vocabulary.may_be(each, token) for each in named):
                raise Refused(
                    f"the server's reply is shifted: position {place} does not lead to token {token}"
                )
        return scored.positions

    def _choose(self, listed: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
        names = self.client.quoted(", ".join(repr(each["id"]) for each in listed[:8]))
        names = names or "nothing that it lists"
        if named := self.target.options.get("model"):
            if listed and named not in (each["id"] for each in listed):
                raise Refused(f"the server has no model {named!r}. It serves {names}")
            return next((each for each in listed if each["id"] == named), {"id": named})
        if self.target.serve:
            # An adapter is listed beside its base, which is its parent.
            found = sorted(listed, key=lambda each: not each.get("parent"))[:1]
        else:
            wanted = _squashed(re.split("[/+]", self.model.name.partition("@")[0].rstrip("/"))[-1])
            found = [each for each in listed if wanted in _squashed(f"{each['id']} {each.get('root')}")]
        if not found or not all(_same_weights(each, found[0]) for each in found[1:]):
            raise Refused(
                f"the server serves {names}, and the job's model is {self.model.name}. "
                "If one of those is that model, name it in `options: {model: NAME}`"
            )
        return found[0]


def _same_weights(entry: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return bool(entry.get("root")) and entry["root"] == other.get("root")


def _squashed(name: str) -> str:
    return re.sub("[^a-z0-9 ]", "", name.lower())
