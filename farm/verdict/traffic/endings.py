"""What needs no reference: that a reply came, stopped where it should, and has the text of its tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from farm.text import shown
from farm.verdict.traffic.wrongs import Wrong, Wrongness
from farm_workers.traffic.records import CANCELLED, LENGTH, STOP, Ask, Choice, Exchange, TrafficAudit

Complaint = tuple[Wrongness, str]


def wrong_endings(audit: TrafficAudit) -> Iterator[Wrong]:
    for exchange in audit.exchanges:
        ask = exchange.ask
        for kind, text in _of_request(exchange):
            yield Wrong(kind, ask.number, 0, text)
        for place, choice in enumerate(exchange.reply.choices):
            one = _Reply(ask, choice, audit)
            if complaint := one.wrong_stop() or one.wrong_text() or one.missing_scores():
                yield Wrong(complaint[0], ask.number, place, complaint[1])


def _of_request(exchange: Exchange) -> Iterator[Complaint]:
    ask, reply = exchange.ask, exchange.reply
    wanted = ask.options.get("n", ask.options.get("beams", 1))
    if reply.error is not None:
        yield Wrongness.FAILED, f"is an error ({reply.error})"
    elif not ask.may_count(reply.prompt_tokens):
        yield Wrongness.PROMPT, f"counts {reply.prompt_tokens} tokens in a prompt of {len(ask.ids)}"
    elif len(reply.choices) != wanted:
        yield Wrongness.CHOICES, f"has {len(reply.choices)} choices, not {wanted}"
    elif "prompt_scores" in ask.options and (got := sum(map(bool, reply.prompt_scores))) < len(ask.ids) - 1:
        yield Wrongness.UNSCORED, f"scores {got} of the prompt's {len(ask.ids)} tokens"


@dataclass(frozen=True)
class _Reply:
    ask: Ask
    choice: Choice
    audit: TrafficAudit

    def wrong_stop(self) -> Complaint | None:
        choice, most = self.choice, self.ask.options["max_tokens"]
        due, cause = self._due or (most, f"its limit of {most}")
        count = max(len(self._tokens), choice.count or 0)
        if len(self._tokens) > due or count > most:
            return Wrongness.OVERRUN, f"goes on to {count} tokens, past {cause}"
        if self._due and due <= self.ask.options.get("min_tokens", 0):
            return (
                Wrongness.EARLY,
                f"has {cause}, though at least {self.ask.options['min_tokens']} were asked",
            )
        if self._is_cancelled or (choice.trimmed and choice.count is None):
            return None
        if count < most and choice.finish == LENGTH:
            return Wrongness.FINISH, f"says that it reached its limit of {most} tokens, and has {count}"
        if self._due or self._may_have_stopped:
            return None
        if count < most:
            return Wrongness.EARLY, f"stops for no reason after {count} of {most} tokens"
        if choice.finish == STOP:
            return Wrongness.FINISH, f"says that it stopped by itself, but reached its limit of {most} tokens"
        return None

    def wrong_text(self) -> Complaint | None:
        choice, text = self.choice, self.choice.text
        if text is None:
            return None
        if held := next((each for each in self._strings if each in text), None):
            return Wrongness.TEXT, f"has the stop string {shown(held)} in its text"
        if not choice.pieces:
            return None
        whole = "".join(piece or "" for piece in choice.pieces)
        fitting = {whole[: whole.index(each)] for each in self._strings if each in whole} or {whole}
        if self._tokens[-1] in (*self.audit.tokens.may_end, *self.ask.options.get("stop_tokens", ())):
            fitting.add(whole.removesuffix(choice.pieces[-1] or ""))
        # A chat's reply is trimmed, and SentencePiece's first space may be.
        mine, *theirs = (
            each.strip() if self.ask.chat else each.removeprefix(" ") for each in (text, *fitting)
        )
        # A stream holds back what may turn out to be a stop string. Trimmed tokens spell only a start.
        partial = self._is_cancelled or choice.trimmed
        if any(
            each == mine or (partial and (each.startswith(mine) or mine.startswith(each))) for each in theirs
        ):
            return None
        return Wrongness.TEXT, f"has the text {shown(text)}, and its tokens spell {shown(min(fitting))}"

    def missing_scores(self) -> Complaint | None:
        options, scores = self.ask.options, self.choice.scores
        if not (self.audit.manner.lists_all and options.keys() & {"scores", "named_scores"}):
            return None
        listed = 0 if options.keys() & {"beams", "other_layout", "continuous"} else options.get("scores", 0)
        named = set(options.get("named_scores", ()))
        given = sum(
            score.own is not None and len(score.listed) >= listed and named <= dict(score.listed).keys()
            for score in filter(None, scores)
        )
        # The tokens of a stop string may lose their scores with their text.
        unlisted = max(map(len, self._strings), default=0) if self.choice.finish == STOP else 0
        count = max(len(self._tokens), (self.choice.count or 0) - 1)
        if count - unlisted <= given:
            return None
        return Wrongness.UNSCORED, f"has all its scores for {given} of its {count} tokens"

    @cached_property
    def _due(self) -> tuple[int, str] | None:
        """How many tokens it has up to the first that must end it, and what that is in words."""
        options = self.ask.options
        ends = () if "ignore_eos" in options else self.audit.tokens.ends
        texts = list(accumulate(piece or "" for piece in self.choice.pieces)) if self._is_plain else []
        for place, token in enumerate(self._tokens[: options["max_tokens"]]):
            if token in ends or token in options.get("stop_tokens", ()):
                return (
                    place + 1,
                    f"the {'end' if token in ends else 'stop'} token {token} as token {place + 1}",
                )
            if found := next((each for each in self._strings if texts and each in texts[place]), None):
                return place + 1, f"the stop string {shown(found)} at token {place + 1}"
        return None

    @property
    def _is_cancelled(self) -> bool:
        """An engine that gives up by itself looks the same, so the request must have asked for it."""
        return self.choice.finish == CANCELLED and "cancel" in self.ask.options

    @property
    def _may_have_stopped(self) -> bool:
        """For a cause that is hidden, or that not every engine knows. The reference checks the first."""
        ended = self._tokens and self._tokens[-1] in self.audit.tokens.may_end
        hidden = self.choice.trimmed or (self._strings and not self._is_plain)
        return bool(
            (ended and "ignore_eos" not in self.ask.options) or (hidden and self.choice.finish != LENGTH)
        )

    @property
    def _is_plain(self) -> bool:
        """Engines differ on whether a stop string can match across a special token or a broken character."""
        return bool(self.choice.pieces) and None not in self.choice.pieces[:-1]

    @property
    def _tokens(self) -> tuple[int, ...]:
        return self.choice.tokens or ()

    @property
    def _strings(self) -> list[str]:
        return list(self.ask.options.get("stop", ()))
