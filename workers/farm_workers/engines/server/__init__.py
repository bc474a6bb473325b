"""A model as it is served: by a running server (`url`), or by one that the node starts (`serve`)."""

from __future__ import annotations

from contextlib import ExitStack

from farm_workers import hardware
from farm_workers.devices import DEVICES, cards
from farm_workers.engines.server.client import Client
from farm_workers.engines.server.dialect import Dialect
from farm_workers.engines.server.llama_cpp import LlamaServer
from farm_workers.engines.server.openai import OpenAi
from farm_workers.engines.server.process import serving
from farm_workers.engines.server.scorer import ServerScorer
from farm_workers.engines.server.sglang import Sglang
from farm_workers.engines.server.vllm import VllmServer
from farm_workers.interface import Engine, Model, Scorer

DIALECTS: dict[str, type[Dialect]] = {
    "vllm": VllmServer,
    "llama.cpp": LlamaServer,
    "sglang": Sglang,
    "openai": OpenAi,
}


class ServerEngine(Engine):
    applies_adapters = True

    def software(self) -> dict[str, str]:
        """The server says what it is once it is up."""
        return {}

    def hardware(self) -> str:
        if self.target.url:
            return self.target.hardware or "unknown server"
        if not self.target.gpus:
            return hardware.cpu_class("server")
        names = [card.name for card in cards(self.target.device).values()] or [
            "unknown GPU"
        ] * self.target.gpus
        return hardware.gpu_class(names, DEVICES[self.target.device].suffix)

    def load(self, model: Model) -> Scorer:
        kind = DIALECTS[self.target.engine]
        variable = self.target.options.get("key_variable", kind.key_variable)
        with ExitStack() as stack:
            url, weights, check = (
                self.target.url,
                {"weights_file_hash": f"served as {self.target.name}"},
                None,
            )
            if url is None:
                url, weights, check = stack.enter_context(serving(self.target, model, kind, variable))
            client = Client(kind.root(url), variable, self.target.options, check)
            scorer = ServerScorer(kind(client, self.target, model), self.target, model, weights)
            scorer.on_close = stack.pop_all().close
        return scorer


ENGINE = ServerEngine
