"""The table of all that a request can vary. A new option is a row here, and a name in each engine's desk."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from farm_workers.traffic.records import Ask

#: The most tokens that a request asks to have listed at a position.
MOST_LISTED = 5
ADAPTER_NAMES, ADAPTER_VERSIONS = ("first", "second"), 3
#: After this many requests, each name is given to another adapter.
_RELOAD_EVERY = 25


@dataclass(frozen=True)
class Material:
    """What an option's value is made from."""

    random: Random
    number: int
    #: Tokens and stretches of text that the model is likely to write, since it did so before.
    tokens: Sequence[int]
    texts: Sequence[str]
    ends: Sequence[int]

    def some(self, count: int) -> list[int]:
        return sorted(self.random.sample(self.tokens, min(count, len(self.tokens))))


@dataclass(frozen=True)
class Option:
    name: str
    #: How many of the requests that can have it do.
    share: float
    #: What to choose from, or how to make a value. A value of None leaves the option out.
    values: Sequence[Any] | Callable[[Material], Any]
    #: How a request that has it is described, with {} for the value.
    words: str
    #: Options further up that a request must have too, and those that it must not.
    needs: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    #: Requests that arrive in a burst, as from one program, share the other options but not this one.
    personal: bool = False
    #: It says how the prompt is made, which asks nothing of the engine.
    shapes_prompt: bool = False

    def value(self, material: Material) -> Any:
        return self.values(material) if callable(self.values) else material.random.choice(self.values)

    def allows(self, value: Any, vocabulary: int) -> bool:
        """Whether a value from elsewhere has the form of one that it could have made."""
        if self.values is _adapter:
            return value in [[name, each] for name in ADAPTER_NAMES for each in range(ADAPTER_VERSIONS)]
        if not callable(self.values):
            return value in self.values
        return _is_like(value, self.values(Material(Random(0), 0, [0], ["a"], [])), vocabulary)


def _is_like(value: Any, example: Any, vocabulary: int, *, listed: bool = False) -> bool:
    if type(value) is not type(example):
        return False
    if not isinstance(value, list):
        return not (listed and isinstance(value, int)) or 0 <= value < vocabulary
    # A list of one stands for any number like it.
    examples = example * len(value) if len(example) == 1 else example
    pairs = zip(value, examples, strict=False)
    return len(value) == len(examples) and all(_is_like(*pair, vocabulary, listed=True) for pair in pairs)


def _adapter(material: Material) -> list[Any]:
    place = material.random.randrange(len(ADAPTER_NAMES))
    return [ADAPTER_NAMES[place], (material.number // _RELOAD_EVERY + place) % ADAPTER_VERSIONS]


def _bias(material: Material) -> list[list[float]]:
    tokens = dict.fromkeys([*material.some(3), *material.ends[:1]])
    return [[token, material.random.choice((-6.0, 2.0, 5.0))] for token in tokens]


def _stop_tokens(material: Material) -> list[int]:
    """With many, a reply is likely to meet one, even that of a model with random weights."""
    return material.some(material.random.choice((2, 12, 12)))


def _stop_strings(material: Material) -> list[str] | None:
    return sorted(material.random.sample(material.texts, min(2, len(material.texts)))) or None


_YES = (True,)
_SAMPLING = ("temperature",)
#: Beam search takes none of the sampler's settings.
_BEAMS = ("beams",)
_FORMS = ("text", "chat")

_ROWS = (
    Option("turn", 0.15, _YES, "a further turn", personal=True, shapes_prompt=True),
    Option("again", 0.15, _YES, "an earlier prompt", excludes=("turn",), personal=True, shapes_prompt=True),
    Option("prefix", 0.6, (0, 0, 1), "shared prefix {}", (), ("turn", "again"), True, True),
    Option("chat", 0.12, _YES, "as a chat", personal=True),
    Option("text", 0.12, _YES, "as text", excludes=("chat",), personal=True),
    Option("continuous", 0.3, _YES, "by continuous batching"),
    Option("adapter", 0.45, _adapter, "adapter {0[1]} under the name {0[0]!r}", personal=True),
    Option("beams", 0.04, (2, 3), "{} beams", excludes=_FORMS),
    Option("temperature", 0.45, (0.6, 1.0, 1.3), "temperature {}", excludes=_BEAMS),
    Option("top_k", 0.5, (1, 3, 8), "top-k {}", _SAMPLING),
    Option("top_p", 0.4, (0.3, 0.8), "top-p {}", _SAMPLING),
    Option("min_p", 0.3, (0.1, 0.4), "min-p {}", _SAMPLING),
    Option("seed", 0.6, lambda material: material.random.randrange(1 << 20), "seed {}", _SAMPLING),
    Option("n", 0.2, (2, 3), "{} choices", _SAMPLING),
    Option("repetition_penalty", 0.12, (1.2, 1.8), "repetition penalty {}", excludes=_BEAMS),
    Option("presence_penalty", 0.08, (0.5, 1.5), "presence penalty {}", excludes=_BEAMS),
    Option("frequency_penalty", 0.08, (0.3, 1.0), "frequency penalty {}", excludes=_BEAMS),
    Option("logit_bias", 0.15, _bias, "a logit bias", excludes=_BEAMS),
    Option("allowed_tokens", 0.05, lambda material: material.some(12), "a few allowed tokens", (), _BEAMS),
    Option("whole_characters", 0.5, _YES, "whole characters only", excludes=(*_BEAMS, "allowed_tokens")),
    Option("stop_tokens", 0.35, _stop_tokens, "stop tokens {}", (), (*_BEAMS, "allowed_tokens")),
    Option("stop", 0.25, _stop_strings, "stop strings {}", excludes=_BEAMS),
    Option("ignore_eos", 0.1, _YES, "the end token ignored", excludes=_BEAMS),
    Option("min_tokens", 0.1, (2, 6), "at least {} tokens", excludes=(*_BEAMS, "stop", "ignore_eos")),
    Option("scores", 0.75, (0, 1, MOST_LISTED, MOST_LISTED), "scores with the top {}"),
    Option("named_scores", 0.2, lambda m: m.some(4), "the scores of tokens {}", (), (*_BEAMS, "scores")),
    Option("prompt_scores", 0.08, (0, 2), "the prompt's scores with the top {}", (), (*_BEAMS, *_FORMS)),
    Option("other_layout", 0.3, _YES, "scores in the engine's other layout", ("scores",), _BEAMS),
    Option("stream", 0.35, _YES, "streamed", excludes=(*_BEAMS, "prompt_scores")),
    Option("cancel", 0.25, (1, 3, 6), "cancelled after {} tokens", ("stream",), ("n",)),
    Option("draft", 0.45, ("lookup", "model", "blocks"), "drafts by {}", excludes=(*_BEAMS, "n")),
    Option("uncached", 0.08, _YES, "without the prefix cache", excludes=_BEAMS),
)
#: By name, in the order that they are drawn. Stored replies and known faults hold the names.
OPTIONS = {option.name: option for option in _ROWS}


def traits_of(options: Mapping[str, Any]) -> set[str]:
    """The names of the options that a request uses. A greedy one has a temperature of 0."""
    return {name for name in options if name in OPTIONS and (name != "temperature" or options[name])}


def describe(ask: Ask) -> str:
    used = traits_of(ask.options)
    words = [option.words.format(ask.options[name]) for name, option in OPTIONS.items() if name in used]
    greedy = [] if used & {"temperature", "beams"} else ["greedy"]
    size = f"{len(ask.ids)} token{'s' * (len(ask.ids) != 1)} and up to {ask.options['max_tokens']} more"
    return ", ".join([size, *greedy, *words])
