"""llama.cpp's `llama-server`. It scores only what follows a prompt, so each position is a request."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from farm_workers.engines.server import precision
from farm_workers.engines.server.client import Client
from farm_workers.engines.server.dialect import Dialect
from farm_workers.interface import Model, Prompt, Refused, Target, Unsupported
from farm_workers.logprobs import Written

_QUANTS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


class LlamaServer(Dialect):
    key_variable = "LLAMA_API_KEY"
    detokenized_key = "content"

    def __init__(self, client: Client, target: Target, model: Model) -> None:
        super().__init__(client, target, model)
        size = (self.entry.get("meta") or {}).get("n_vocab", model.vocab_size)
        if size != model.vocab_size:
            raise Refused(f"the server's model has {size} tokens, and {model.name} has {model.vocab_size}")

    @staticmethod
    def weights_file(target: Target, model: Model) -> str | None:
        if model.gguf_converted and not Path(model.folder, "tokenizer.json").exists():
            raise Unsupported("llama-server cannot run a model that has no tokenizer")
        if not model.gguf_converted or (quant := _quant(target) or "f32") == "f32":
            return model.gguf
        # Only quantising needs llama-cpp-python.
        from farm_workers.engines.llama_cpp.weights import quantised

        file = quantised(Path(str(model.gguf)), quant, Path(model.cache), target.threads)
        return str(file)

    @cached_property
    def props(self) -> Mapping[str, Any]:
        return self.client.offered("/props")

    def version(self) -> str:
        return str(self.props.get("build_info", "unknown"))

    def context(self) -> int | None:
        length = (self.props.get("default_generation_settings") or {}).get("n_ctx")
        return length if type(length) is int else None

    def served(self) -> dict[str, object]:
        template, path = self.props.get("chat_template"), self.target.url and self.props.get("model_path")
        digest = template and hashlib.sha256(str(template).encode(errors="replace")).hexdigest()[:12]
        return super().served() | {
            "served_template": digest,
            "served_file": path and re.split(r"[/\\]", str(path))[-1],
        }

    def precision(self) -> str | None:
        """What the job declares comes first, so that a server with coarser weights than that fails."""
        converted = "f32" if self.model.gguf_converted else None
        weights = _quant(self.target) or converted or precision.of_gguf(self.entry)
        return weights and precision.of_llama_server(weights, self.target.serve)

    def after(self, ids: Sequence[int], k: int) -> Written:
        return self._scores(self._complete(ids, n_probs=k, cache_prompt=False))

    def decoded(self, ids: Sequence[int], positions: Sequence[int], k: int) -> Iterator[Written]:
        cached, stepped = 0, False
        for position in positions:
            if position > cached:
                self._complete(ids[:position], cache_prompt=True)
            reply = self._complete(ids[: position + 1], n_probs=k, cache_prompt=position > 0)
            cached = position + 1
            stepped |= position > 0 and (reply.get("timings") or {}).get("prompt_n") == 1
            yield self._scores(reply)
        if positions[-1] and not stepped:
            raise Unsupported("the server never went on from its cache by one token")

    def busy(self, ids: Sequence[int], tokens: int) -> None:
        self._complete(ids, n_predict=tokens, ignore_eos=True, cache_prompt=True)

    def tokenize(self, prompt: Prompt) -> list[int]:
        text = prompt.text
        if prompt.chat:
            text = self.client.call("/apply-template", {"messages": prompt.chat, **prompt.chat_options})[
                "prompt"
            ]
        return list(self.client.call("/tokenize", {"content": text, "add_special": True})["tokens"])

    def _scores(self, reply: Any) -> Written:
        return self.read(reply, 1).positions[0]

    def _complete(self, ids: Sequence[int], **more: Any) -> Any:
        # After a token that is only part of a character, it gives no scores, or an error. So a plain one is
        # drawn, which leaves the scores as they are.
        body = {"prompt": list(ids), "n_predict": 1, "temperature": 0}
        if (plain := self.vocabulary.plain_token) is not None:
            body["logit_bias"] = [[plain, 1000]]
        return self.complete("/completion", {**body, **self.options, **more}, len(ids))


def _quant(target: Target) -> str | None:
    return target.quant or _QUANTS.get(str(target.dtype))
