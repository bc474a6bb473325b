"""The traffic path's requests, as calls of `generate` between the steps of continuous batching."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import transformers

from farm_workers.engines.transformers.batching import has_batching
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.continuous import TAKES, RunningBatch
from farm_workers.engines.transformers.support import skipping_unfit_kernels
from farm_workers.interface import Prompt
from farm_workers.traffic.desk import TurnTaking, beside_trace, failure, renamed, same_names
from farm_workers.traffic.options import OPTIONS
from farm_workers.traffic.records import CANCELLED, Ask, Choice, Reply, Score

_NAMES = same_names("top_k top_p min_p repetition_penalty") | {
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
    "stop": "stop_strings",
    "beams": "num_beams",
    "n": "num_return_sequences",
}
_OTHERS = "temperature seed logit_bias allowed_tokens whole_characters stop_tokens ignore_eos scores"
#: `generate` takes these for a whole batch, or only in a batch of one.
_ALONE = {"stop", "beams", "n", "draft", "stream"}
_DRAFTED = 5
_MOST_PADDED = 8
#: Requests of up to this many tokens share one running batch, and longer ones get one for each doubling.
_SHORT = 256


class GenerateDesk(TurnTaking):
    """A burst of like requests shares a padded batch."""

    most_in_flight = None
    apart = (
        # A row that a stop string has ended cannot be told from its padding.
        ("n", "stop"),
        # Continuous batching gives the scores that are left after its sampler.
        ("continuous", "temperature", "scores"),
        *(
            ("continuous", name)
            for name, option in OPTIONS.items()
            if not (option.shapes_prompt or name in (*TAKES, "continuous"))
        ),
    )

    def __init__(
        self, caller: Caller, tokenizer: Callable[[], Any], encode: Callable[[Prompt], list[int]]
    ) -> None:
        super().__init__()
        caller.require_generate()
        torch.manual_seed(0)
        self._caller, self._network, self._tokenizer, self._encode = caller, caller.network, tokenizer, encode
        self._peft: Any = None
        #: By name, the version of each adapter that is loaded.
        self._loaded: dict[str, int] = {}
        self.offers = {*_NAMES, *_OTHERS.split(), "other_layout", "stream", "cancel", "draft", "uncached"}
        self.offers |= {"text", "chat"} | ({"adapter"} if find_spec("peft") else set())
        self.offers |= {"continuous"} if has_batching() else set()
        self._batches: dict[tuple[bool, int], RunningBatch] = {}
        self._refused: dict[int, Reply] = {}

    def encode(self, prompt: Prompt) -> Sequence[int]:
        return self._encode(prompt)

    def send(self, ask: Ask) -> None:
        if "continuous" not in ask.options:
            super().send(ask)
            return
        length = len(ask.ids) + ask.options["max_tokens"]
        samples, longest = key = bool(ask.options["temperature"]), max(_SHORT, 1 << (length - 1).bit_length())
        try:
            if key not in self._batches:
                self._batches[key] = RunningBatch(self._caller, longest, samples=samples)
            self._batches[key].add(ask, self._ends(ask.options))
        except Exception as error:
            self._refused[ask.number] = failure(error)

    def collect(self) -> dict[int, Reply]:
        ended, self._refused = self._refused, {}
        for batch in self._batches.values():
            if batch.open:
                with self._peft.disable_adapter() if self._peft else nullcontext():
                    ended |= batch.step()
        return ended | super().collect()

    def can_join(self, ask: Ask, batch: Sequence[Ask]) -> bool:
        def shared(one: Ask) -> dict[str, Any]:
            return {k: v for k, v in one.options.items() if k not in OPTIONS or not OPTIONS[k].personal}

        pads = "attention_mask" in self._caller.accepts and self._caller.pads_left
        has_room = pads and len(batch) < _MOST_PADDED
        return has_room and _ALONE.isdisjoint(ask.options) and shared(ask) == shared(batch[0])

    def answer(self, asks: Sequence[Ask]) -> list[Reply]:
        options, width, pad = asks[0].options, max(len(ask.ids) for ask in asks), self._caller.pad
        ids = self._caller.tensor([(pad,) * (width - len(ask.ids)) + ask.ids for ask in asks])
        mask = self._caller.tensor([[0] * (width - len(ask.ids)) + [1] * len(ask.ids) for ask in asks])
        arguments, stream = self._arguments(options), _Stream(options.get("cancel"))
        if "stream" in options:
            arguments |= {
                "streamer": stream,
                "stopping_criteria": transformers.StoppingCriteriaList([stream]),
            }
        if "seed" in options:
            torch.manual_seed(options["seed"])
        with self._adapted(asks) as generate, skipping_unfit_kernels():
            output = generate(input_ids=ids, attention_mask=mask, **arguments)
        rows = stream.rows() if "stream" in options else output.sequences[:, width:].tolist()
        if "beams" in options:
            rows = [
                row[: int((kept >= 0).sum())] for row, kept in zip(rows, output.beam_indices, strict=True)
            ]
        elif len(rows) > 1:
            rows = [_unpadded(row, arguments["eos_token_id"] or (), pad) for row in rows]
        scores = self._scores(output, rows, options) if "scores" in options else [()] * len(rows)
        finish = CANCELLED if stream.is_cancelled else None
        choices = [Choice(tuple(row), None, finish, own) for row, own in zip(rows, scores, strict=True)]
        each = len(choices) // len(asks)
        return [Reply(tuple(choices[at : at + each])) for at in range(0, len(choices), each)]

    def close(self) -> None:
        if self._peft is not None:
            self._peft.unload()

    def _ends(self, options: Mapping[str, Any]) -> list[int]:
        own = self._network.generation_config.eos_token_id
        ends = [] if own is None or "ignore_eos" in options else [own] if isinstance(own, int) else own
        return [*ends, *options.get("stop_tokens", ())]

    def _arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        arguments = {
            **beside_trace(self._caller.generate_options),
            "do_sample": bool(options["temperature"]),
            "num_beams": 1,
            "num_return_sequences": options.get("beams", 1),
            "repetition_penalty": 1.0,
            "eos_token_id": self._ends(options) or None,
            "pad_token_id": self._caller.pad,
            "return_dict_in_generate": True,
            **renamed(options, _NAMES),
        }
        asked = {
            "temperature": lambda value: {"temperature": value},
            "logit_bias": lambda value: {"sequence_bias": {(token,): bias for token, bias in value}},
            "allowed_tokens": lambda value: {"prefix_allowed_tokens_fn": lambda *_: value},
            "whole_characters": lambda _: {"suppress_tokens": list(self.tokens.broken)},
            "stop": lambda _: {"tokenizer": self._tokenizer()},
            "uncached": lambda _: {} if "draft" in options else {"use_cache": False},
            "draft": self._drafting,
        }
        for name in asked.keys() & {name for name, value in options.items() if value}:
            arguments |= asked[name](options[name])
        return arguments | ({"output_logits": True, "output_scores": True} if "scores" in options else {})

    def _drafting(self, kind: str) -> dict[str, Any]:
        """The model drafts for itself, so that drafts are accepted. Those from the prompt mostly are not."""
        if kind == "lookup":
            return {"prompt_lookup_num_tokens": _DRAFTED}
        assistant = copy.copy(self._network)
        assistant.generation_config = config = copy.deepcopy(assistant.generation_config)
        config.num_assistant_tokens, config.assistant_confidence_threshold = _DRAFTED, 0
        # Heads that predict several tokens fill their block whatever the tokens are.
        ending = {"eos_token_id": None} if kind == "blocks" else {}
        assistant.generate = partial(_draft, self._network.generate, **ending)
        return {"assistant_model": assistant}

    @contextmanager
    def _adapted(self, asks: Sequence[Ask]) -> Iterator[Callable[..., Any]]:
        wanted = [ask.options.get("adapter") for ask in asks]
        for name, version in filter(None, wanted):
            self._load(name, version)
        if self._peft is None:
            yield self._network.generate
        elif len(asks) > 1:
            yield partial(
                self._peft.generate, adapter_names=[each[0] if each else "__base__" for each in wanted]
            )
        else:
            if wanted[0]:
                self._peft.set_adapter(wanted[0][0])
            with nullcontext() if wanted[0] else self._peft.disable_adapter():
                yield self._peft.generate

    def _load(self, name: str, version: int) -> None:
        from peft import PeftModel

        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self._network, self.adapters[version], adapter_name=name)
        elif self._loaded.get(name) != version:
            self._peft.load_adapter(self.adapters[version], adapter_name=name)
        self._loaded[name] = version

    def _scores(
        self, output: Any, rows: list[list[int]], options: Mapping[str, Any]
    ) -> list[tuple[Score, ...]]:
        if "beams" in options or "other_layout" in options:
            steps = (output.scores, output.beam_indices) if "beams" in options else (output.logits, None)
            wide = tuple(step.float() for step in steps[0])
            own = self._network.compute_transition_scores(
                output.sequences, wide, steps[1], "beams" not in options
            )
            return [
                tuple(map(Score, values[: len(row)])) for row, values in zip(rows, own.tolist(), strict=True)
            ]
        every = torch.stack(output.logits, 1).double().log_softmax(-1)
        values, tokens = (part.tolist() for part in every.topk(options["scores"]))
        return [
            tuple(
                Score(
                    float(every[at, step, token]), tuple(zip(tokens[at][step], values[at][step], strict=True))
                )
                for step, token in enumerate(row[: every.shape[1]])
            )
            for at, row in enumerate(rows)
        ]


class _Stream:
    """A streamer, and the stopping criterion by which its reader cancels."""

    def __init__(self, patience: int | None) -> None:
        self._patience, self.is_cancelled = patience, False
        #: The prompt comes first.
        self._parts: list[Any] = []

    def put(self, tokens: Any) -> None:
        self._parts.append(tokens.reshape(len(tokens), -1))

    def end(self) -> None:
        pass

    def rows(self) -> list[list[int]]:
        return list(torch.cat(self._parts[1:], 1).tolist())

    def __call__(self, so_far: Any, *_: Any, **__: Any) -> Any:
        self.is_cancelled = self._patience is not None and len(self._parts) > self._patience
        return torch.full((len(so_far),), self.is_cancelled, device=so_far.device)


def _draft(generate: Callable[..., Any], **arguments: Any) -> Any:
    """An assistant is given the stop strings but no tokenizer, and would raise."""
    config = copy.deepcopy(arguments.pop("generation_config"))
    config.stop_strings = None
    return generate(**arguments, generation_config=config)


def _unpadded(row: list[int], ends: Sequence[int], pad: int) -> list[int]:
    """Whatever follows the end token stays, unless it is all padding."""
    length = next((place + 1 for place, token in enumerate(row) if token in ends), len(row))
    return row[:length] if set(row[length:]) <= {pad} else row
