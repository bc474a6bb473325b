"""SGLang's own `/generate`. This was written from SGLang's source, and has never met a real server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from farm_workers.engines.server.dialect import Dialect
from farm_workers.interface import PRECISIONS
from farm_workers.logprobs import Written


class Sglang(Dialect):
    key_variable = "SGLANG_API_KEY"
    narrows_checkpoints = True

    @cached_property
    def _arguments(self) -> Mapping[str, Any]:
        return self.client.offered("/server_info") or self.client.offered("/get_server_info")

    def version(self) -> str:
        return str(self._arguments.get("version", "unknown"))

    def precision(self) -> str | None:
        """A reported dtype is not enough to go by, since the checkpoint itself may be quantised."""
        said = self._arguments
        if said.get("quantization") or said.get("kv_cache_dtype", "auto") not in (
            "auto",
            "bf16",
            *PRECISIONS,
        ):
            return "quantised"
        return super().precision()

    def after(self, ids: Sequence[int], k: int) -> Written:
        reply = self._generate(ids, 1, return_logprob=True, top_logprobs_num=k)
        # It also lists the prompt's last token, with no scores.
        return self.read(reply, 1).positions[-1]

    def each(self, ids: Sequence[int], k: int) -> Sequence[Written]:
        reply = self._generate(ids, 1, return_logprob=True, top_logprobs_num=k, logprob_start_len=0)
        return self.echoed(reply, ids)

    def busy(self, ids: Sequence[int], tokens: int) -> None:
        self._generate(ids, tokens)

    def _generate(self, ids: Sequence[int], tokens: int, **more: Any) -> Any:
        sampling = {"max_new_tokens": tokens, "temperature": 0, "ignore_eos": True}
        body = {"input_ids": list(ids), "sampling_params": sampling, **self.options, **more}
        if self.entry.get("parent"):
            body["lora_path"] = self.entry["id"]
        return self.complete("/generate", body, len(ids))
