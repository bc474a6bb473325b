"""The traffic path's requests, added to vLLM's engine between its steps, as its own server adds them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from farm_workers.devices import CPU
from farm_workers.engines.vllm import tap
from farm_workers.engines.vllm.failures import explaining
from farm_workers.engines.vllm.sampling import seed_shared_generators
from farm_workers.interface import Prompt
from farm_workers.traffic.desk import VLLM_NAMES, Desk, beside_trace, failure, renamed
from farm_workers.traffic.records import CANCELLED, Ask, Choice, Reply, Score

_NAMES = VLLM_NAMES | {
    "scores": "logprobs",
    "named_scores": "logprob_token_ids",
    "other_layout": "flat_logprobs",
    "uncached": "skip_reading_prefix_cache",
}


@dataclass
class _Open:
    ask: Ask
    choices: dict[int, Choice] = field(default_factory=dict)
    prompt_scores: tuple[Score | None, ...] = ()


class EngineDesk(Desk):
    # `enqueue_chat` gives only the finished reply.
    apart = (("chat", "stream"),)

    def __init__(self, llm: Any, adapted: Mapping[str, Any], generate_options: Mapping[str, Any]) -> None:
        """`adapted` has the arguments that apply the model's own adapter."""
        self._llm, self._engine, self._adapted, self._options = (
            llm,
            llm.llm_engine,
            adapted,
            beside_trace(generate_options),
        )
        llm.collective_rpc(tap.follow, args=({},))
        llm.collective_rpc(seed_shared_generators)
        config = self._engine.vllm_config
        self.context, self._has_text = (
            config.model_config.max_model_len,
            not config.model_config.skip_tokenizer_init,
        )
        self.offers = {*_NAMES, "logit_bias", "whole_characters", "stream", "cancel", "beams", "text", "chat"}
        if config.lora_config:
            # On a CPU, `prompt_logprobs` in a batch that has an adapter brings the whole engine down.
            fatal = {"prompt_scores"} if config.device_config.device_type == CPU else set()
            self.offers = (self.offers | {"adapter"}) - fatal
        # Ranking log-probabilities would otherwise start a compiler.
        self._stance = "default" if config.compilation_config.mode else "force_eager"
        self._open: dict[str, _Open] = {}
        self._ended: dict[int, Reply] = {}
        self._loras: dict[str, Any] = {}
        self._serial = itertools.count(1)

    def encode(self, prompt: Prompt) -> Sequence[int]:
        tokenizer = self._llm.get_tokenizer()
        if prompt.chat is None:
            return list(tokenizer.encode(prompt.text))
        text = tokenizer.apply_chat_template(list(prompt.chat), add_generation_prompt=True, tokenize=False)
        return list(tokenizer.encode(text, add_special_tokens=False))

    def send(self, ask: Ask) -> None:
        # Beam search runs the engine itself, and would take the other requests' outputs.
        while "beams" in ask.options and self._open:
            self._step()
        try:
            if "beams" in ask.options:
                self._ended[ask.number] = self._search(ask)
            else:
                self._open[self._add(ask)] = _Open(ask)
        except Exception as error:
            self._ended[ask.number] = failure(error)

    def collect(self) -> dict[int, Reply]:
        if not self._ended:
            self._step()
        ended, self._ended = self._ended, {}
        return ended

    def _add(self, ask: Ask) -> str:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        kind = RequestOutputKind.DELTA if "stream" in ask.options else RequestOutputKind.FINAL_ONLY
        ours = {"logit_bias": self.bias(ask) or None, "output_kind": kind, "detokenize": self._has_text}
        params = SamplingParams(
            **{**self._options, "repetition_penalty": 1.0, **renamed(ask.options, _NAMES), **ours}
        )
        if ask.chat:
            [name] = self._llm.enqueue_chat(
                list(map(dict, ask.chat)), params, use_tqdm=False, **self._lora(ask)
            )
            # Its outputs lack the suffix that makes the name unique.
            return str(name).partition("-")[0]
        name, prompt = f"traffic{next(self._serial)}", ask.text or {"prompt_token_ids": list(ask.ids)}
        self._engine.add_request(name, prompt, params, **self._lora(ask))
        return name

    def _lora(self, ask: Ask) -> Mapping[str, Any]:
        from vllm.lora.request import LoRARequest

        if "adapter" not in ask.options:
            return self._adapted
        name, version = ask.options["adapter"]
        if name not in self._loras or self._loras[name].lora_path != self.adapters[version]:
            self._loras[name] = LoRARequest(name, next(self._serial), self.adapters[version])
        return {"lora_request": self._loras[name]}

    def _step(self) -> None:
        if not self._engine.has_unfinished_requests():
            lost = Reply(error="the engine has no work left, and never finished this request")
            self._ended |= {one.ask.number: lost for one in self._open.values()}
            self._open.clear()
            return
        with explaining(), torch.compiler.set_stance(self._stance):
            outputs = self._engine.step()
        for output in outputs:
            if one := self._open.get(output.request_id):
                self._take(one, output)

    def _take(self, one: _Open, output: Any) -> None:
        if output.prompt_logprobs:
            one.prompt_scores = _scores(list(output.prompt_logprobs)[1:], output.prompt_token_ids[1:])
        for part in output.outputs:
            had = one.choices.get(part.index, Choice((), ""))
            one.choices[part.index] = Choice(
                (*(had.tokens or ()), *part.token_ids),
                f"{had.text}{part.text}" if self._has_text else None,
                part.finish_reason or had.finish,
                had.scores + _scores(part.logprobs or (), part.token_ids),
            )
        choices = [one.choices[index] for index in sorted(one.choices)]
        if not output.finished:
            if len(choices[0].tokens or ()) < one.ask.options.get("cancel", float("inf")):
                return
            self._engine.abort_request([output.request_id])
            choices = [replace(choice, finish=CANCELLED) for choice in choices]
        del self._open[output.request_id]
        self._ended[one.ask.number] = Reply(tuple(choices), one.prompt_scores, len(output.prompt_token_ids))

    def _search(self, ask: Ask) -> Reply:
        from vllm.sampling_params import BeamSearchParams

        params = BeamSearchParams(beam_width=ask.options["beams"], max_tokens=ask.options["max_tokens"])
        with torch.compiler.set_stance(self._stance):
            [output] = self._llm.beam_search([{"prompt_token_ids": list(ask.ids)}], params, **self._lora(ask))
        written = ((beam.tokens[len(ask.ids) :], beam.logprobs) for beam in output.sequences)
        own = ((tokens, _scores(steps, tokens)) for tokens, steps in written)
        return Reply(
            tuple(Choice(tuple(t), scores=tuple(s and Score(s.own) for s in each)) for t, each in own)
        )


def _scores(steps: Any, tokens: Sequence[int]) -> tuple[Score | None, ...]:
    def score(step: Mapping[int, Any], token: int) -> Score:
        listed = {each: float(entry.logprob) for each, entry in step.items()}
        return Score(listed.get(token), tuple(listed.items()))

    return tuple(score(step, token) if step else None for step, token in zip(steps, tokens, strict=False))
