"""Makes a trace's requests from its seed, the job's prompts and the replies so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

from farm_workers.interface import Prompt
from farm_workers.traffic.options import OPTIONS, Material
from farm_workers.traffic.records import Ask, Exchange, Load, Manner, Tokens
from farm_workers.vocabulary import Vocabulary

#: The lengths of replies, as shares of the most tokens in a request.
_REPLY_SHARES = (0.0, 0.03, 0.06, 0.06, 0.12, 0.12)
#: The same for the shared prefixes. The first fills a block of the largest size that an engine caches by.
_PREFIX_SHARES = (0.55, 0.15)
#: The chance that a request has the settings of the one before.
_BURST = 0.25
_FEWEST_TOKENS = 12


@dataclass(frozen=True)
class Trace:
    """Each choice has a generator of its own, so an option that an engine lacks changes no other."""

    load: Load
    prompts: Sequence[Prompt]
    vocabulary: Vocabulary
    tokens: Tokens
    manner: Manner
    encode: Callable[[Prompt], Sequence[int]]
    #: The options to draw. With `whole_only`, every request also has `whole_characters`.
    offers: Collection[str]
    #: As `Desk.apart`.
    apart: Collection[tuple[str, ...]] = ()
    #: By a dated chat's usual ids, those that it may have now.
    dated: Mapping[tuple[int, ...], Sequence[tuple[int, ...]]] = field(default_factory=dict)

    def follows(self, number: int) -> int | None:
        """The request whose reply this one draws on. It is far enough back to have ended, as a rule."""
        leader = self._leader(number)
        last = leader - self.load.concurrency
        return self._random(leader, "follows").randint(max(0, last - 16), last) if last >= 0 else None

    def ask(self, number: int, earlier: Exchange | None) -> Ask:
        options: dict[str, Any] = {}
        for name, option in OPTIONS.items():
            material = self._material(number, name, earlier, personal=option.personal)
            able = self.manner.takes_ids and earlier is not None if name in ("turn", "again") else True
            able &= name in self.offers and options.keys() >= set(option.needs)
            able &= not any({name, *options} >= set(group) for group in self.apart)
            wanted = material.random.random() < option.share and options.keys().isdisjoint(option.excludes)
            if able and wanted and (value := option.value(material)) is not None:
                options[name] = value
        share = self._random(self._leader(number), "max_tokens").choice(_REPLY_SHARES)
        most = max(1, round(share * self.load.tokens), options.get("min_tokens", 0))
        return self._with_prompt(number, options | {"max_tokens": most}, earlier)

    def trial(self, number: int, names: Sequence[str]) -> Ask | None:
        """A short request with these options and those that they need. None if one has no value here."""
        wanted = (each for name in names for each in (*OPTIONS[name].needs, name))
        options = {name: OPTIONS[name].value(self._material(number, name, None)) for name in wanted}
        if None in options.values():
            return None
        most = max(2, options.get("min_tokens", 0))
        short = replace(
            self, load=replace(self.load, tokens=self.load.tokens if self._is_worded(names) else 16)
        )
        return short._with_prompt(number, options | {"max_tokens": most}, None)

    def _is_worded(self, names: Collection[str]) -> bool:
        return "text" in names or "chat" in names

    def _with_prompt(self, number: int, options: dict[str, Any], earlier: Exchange | None) -> Ask:
        options = {"temperature": 0} | options
        if self.manner.whole_only and self.tokens.broken:
            options["whole_characters"] = True
        # One more token is left, for an end that the engine does not show.
        room = max(1, self.load.tokens - options["max_tokens"] - 1)
        random = self._random(number, "prompt")
        if self.manner.takes_ids:
            prompt = self._made(random, options, earlier, room)
        else:
            prompt = self._given(random, options)
        options = {name: value for name, value in options.items() if name not in ("text", "chat")}
        options |= {"chat": True} if prompt.chat else {"text": True} if prompt.text else {}
        if "stop" in options:
            # Some engines match a stop string that begins in the prompt, and some do not.
            tail = self.vocabulary.text_of(prompt.ids[-8:], special=True)
            starts = (
                s for s in options.pop("stop") if not any(tail.endswith(s[:n]) for n in range(1, len(s)))
            )
            options |= {"stop": clear} if (clear := list(starts)) else {}
        ids, *others = self.dated.get(prompt.ids, [prompt.ids])
        chat = tuple(map(dict, prompt.chat or ())) or None
        return Ask(number, ids, options, prompt.text, chat, tuple(others))

    def _given(self, random: Random, options: dict[str, Any]) -> Prompt:
        form = "chat" if "text" not in self.offers or "chat" in options else "text"
        options.pop("prefix", None)
        return random.choice([prompt for prompt in self.prompts if getattr(prompt, form)])

    def _made(self, random: Random, options: dict[str, Any], earlier: Exchange | None, room: int) -> Prompt:
        start: Sequence[int] = ()
        if "prefix" in options:
            length = int(_PREFIX_SHARES[options["prefix"]] * self.load.tokens)
            start = self._fresh(self._random(options["prefix"], "shared prefix"), length)
        elif earlier and ("turn" in options or "again" in options):
            start = (*earlier.ask.ids, *(self._written(earlier) if "turn" in options else ()))
        fresh = self._fresh(random, 0 if "again" in options else 1 + int(random.random() ** 3 * room))
        ids = (*start, *fresh)[:room]
        # No text ends inside a character. After ids that do, vLLM puts the whole prompt in its reply.
        while ids and ids[-1] in self._broken:
            ids = ids[:-1]
        ids = ids or tuple(self._usual[:1])
        if not self._is_worded(options):
            return Prompt(ids)
        before = earlier if "turn" in options else None
        # A template takes room, and a text may take more tokens than the ids that spelt it.
        for words in (self.vocabulary.text_of(part).strip() for part in (ids, ids[: room // 3], ids[:4])):
            prompt = Prompt((), words or "a")
            if "chat" in options:
                prompt = Prompt((), chat=self._chat(words or "a", before, fresh))
            if 0 < len(encoded := tuple(self.encode(prompt))) <= room:
                return replace(prompt, ids=encoded)
            before = None
        return Prompt(ids)

    def _chat(self, words: str, before: Exchange | None, fresh: Sequence[int]) -> tuple[dict[str, str], ...]:
        if not (before and before.ask.chat):
            return ({"role": "user", "content": words},)
        said, words = (self.vocabulary.text_of(ids).strip() or "a" for ids in (self._written(before), fresh))
        return *before.ask.chat, {"role": "assistant", "content": said}, {"role": "user", "content": words}

    def _fresh(self, random: Random, length: int) -> list[int]:
        """Stretches of the job's prompts, so that a real model reads something like language."""
        ids: list[int] = []
        while len(ids) < length:
            source = random.choice(self.prompts).ids
            start = random.randrange(len(source)) if ids or random.random() < 0.5 else 0
            ids += [token for token in source[start:] if token not in self.tokens.may_end] or self._usual[:1]
        return ids[:length]

    def _written(self, exchange: Exchange) -> list[int]:
        tokens = next((choice.tokens for choice in exchange.reply.choices), None) or ()
        return [token for token in tokens if token not in self.tokens.may_end]

    def _material(self, number: int, name: str, earlier: Exchange | None, personal: bool = False) -> Material:
        random = self._random(number if personal else self._leader(number), name)
        written = self._written(earlier) if earlier else []
        tokens = [token for token in dict.fromkeys(written) if token not in self._broken]
        tokens += [token for token in self._usual if token not in tokens][
            : max(0, _FEWEST_TOKENS - len(tokens))
        ]
        text = next((choice.text for choice in earlier.reply.choices), None) if earlier else None
        text = text or self.vocabulary.text_of(written or self._usual)
        # Longer strings span tokens, and end inside them.
        texts = {text[at : at + 1 + at % 4] for at in range(len(text))}
        readable = sorted(
            each for each in texts if each.isprintable() and each.strip() and "\ufffd" not in each
        )
        return Material(random, number, tokens, readable, self.tokens.ends)

    @cached_property
    def _broken(self) -> set[int]:
        return set(self.tokens.broken)

    @cached_property
    def _usual(self) -> list[int]:
        """Some plain tokens, from the job's prompts if those have enough."""
        given = (token for prompt in self.prompts for token in prompt.ids[:256])
        unfit = self._broken | set(self.tokens.may_end)
        return [token for token in dict.fromkeys([*given, *range(64)]) if token not in unfit][:_FEWEST_TOKENS]

    def _leader(self, number: int) -> int:
        while number > 0 and self._random(number, "burst").random() < _BURST:
            number -= 1
        return number

    def _random(self, number: int, purpose: str) -> Random:
        return Random(f"{self.load.seed} {number} {purpose}")
