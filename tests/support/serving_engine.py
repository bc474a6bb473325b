"""The quick engine with a scheduler and a sampler of its own, for the traffic path, with faults to order.

Its sampler shares no code with the rules that judge it.
"""

import itertools
from pathlib import Path

import numpy as np
from faulty_engine import FAULT, FaultyEngine
from tokenizers import Tokenizer

from farm_workers.traffic.desk import Desk, bias_of
from farm_workers.traffic.options import OPTIONS
from farm_workers.traffic.records import CANCELLED, LENGTH, STOP, Choice, Manner, Reply, Score

END = 2


class ServingEngine(FaultyEngine):
    def load(self, model):
        scorer = super().load(model)
        scorer.desk = lambda adapters: Scheduler(scorer, Path(model.folder), FAULT)
        return scorer


class Scheduler(Desk):
    """Each `collect` takes one step of every request in flight."""

    def __init__(self, scorer, folder, fault):
        if "once" in fault:
            seen = Path(fault["once"])
            fault, _ = {} if seen.exists() else fault, seen.touch()
        self.scorer, self.fault = scorer, fault
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.offers = set(OPTIONS) - {"adapter", "beams", "chat", "continuous", "named_scores"}
        self.offers -= set(fault.get("lacks", ()))
        if fault.get("text_only"):
            self.offers = {"temperature", "top_p", "seed", "stop", "text", "whole_characters"}
            self.manner = Manner(lists_all=False, takes_ids=False)
        if "template" in fault:
            self.offers, self.manner = {"chat", "scores"}, Manner(takes_ids=False)
        self.running, self.serial, self.last_options = {}, itertools.count(), {}
        self.random = np.random.default_rng(fault.get("seed", 0))

    def encode(self, prompt):
        return self.tokenizer.encode(prompt.text).ids

    def send(self, ask):
        options, ids, fault = dict(ask.options), list(ask.ids), self.fault
        if "template" in fault:
            ids = self.tokenizer.encode(fault["template"].format(ask.chat[0]["content"])).ids
        if "rare" in fault and next(self.serial) % 100 == fault["rare"] and len(self.running) >= 16:
            # It is given the end of a neighbour's prompt, as when two requests' blocks are mixed up.
            other = next(iter(self.running.values()))[0].ids
            ids[-len(ids) // 2 :] = itertools.islice(itertools.cycle(other), -(-len(ids) // 2))
        if leaked := fault.get("leaks"):
            options |= {leaked: self.last_options[leaked]} if leaked in self.last_options else {}
            self.last_options = ask.options
        for name in fault.get("ignores", ()):
            options.pop(name, None)
        self.running[ask.number] = ask, self._reply(ask, ids, options)

    def collect(self):
        ended = {}
        for number, (_, steps) in list(self.running.items()):
            if (reply := next(steps)) is not None:
                ended[number] = reply
                del self.running[number]
        return ended

    def _reply(self, ask, ids, options):
        if (names := self.fault.get("fails")) and options.keys() >= set(names):
            yield Reply(error=f"no, and the key is {self.fault.get('key')}")
        choices, prompt_scores = [], ()
        for _ in range(options.get("n", 1)):
            cache = {}
            rows = self.scorer.forward(ids, 0, cache)
            if "prompt_scores" in options:
                prompt_scores = tuple(
                    self._score(*pair, options["prompt_scores"]) for pair in zip(rows, ids[1:], strict=False)
                )
            choices.append((yield from self._choice(ids, options, rows[-1], cache)))
        yield Reply(tuple(choices), prompt_scores, len(ids))

    def _choice(self, ids, options, row, cache):
        tokens, scores, finish, text = [], [], None, ""
        ends = [*([] if "ignore_eos" in options else [END]), *options.get("stop_tokens", ())]
        while finish is None:
            row = row + self.random.normal(0, self.fault.get("noise", 0), len(row)).astype(row.dtype)
            tokens.append(self._draw(row.astype(float), ids, tokens, options, ends))
            scores += [self._score(row, tokens[-1], options["scores"])] if "scores" in options else []
            text = self.tokenizer.decode(tokens[:-1] if tokens[-1] in ends else tokens)
            cuts = [text.index(each) for each in options.get("stop", ()) if each in text]
            if tokens[-1] in ends or cuts:
                finish, text = STOP, text[: min(cuts, default=None)]
            elif len(tokens) == options["max_tokens"] + self.fault.get("extra", 0):
                finish = self.fault.get("finish", LENGTH)
            elif len(tokens) == options.get("cancel"):
                finish = CANCELLED
            elif len(tokens) == self.fault.get("quits"):
                finish = self.fault.get("finish", STOP)
            else:
                yield None
                row = self.scorer.forward(tokens[-1:], len(ids) + len(tokens) - 1, cache)[0]
        text = text[1:] if self.fault.get("clips") and "stream" in options else text
        if self.fault.get("text_only"):
            text = text.replace("\ufffd", "") if self.fault.get("drops_bytes") else text
            return Choice(None, text, finish, trimmed=True, count=len(tokens))
        return Choice(tuple(tokens), text, finish, tuple(scores[: self.fault.get("scored")]))

    def _draw(self, row, ids, tokens, options, ends):
        row[END] += self.fault.get("ends_early", 0)
        for token, bias in bias_of(options, self.tokens).items():
            row[token] += bias
        for token in {*ids, *tokens}:
            row[token] *= options.get("repetition_penalty", 1) ** (1 if row[token] < 0 else -1)
        for token in set(tokens):
            row[token] -= options.get("presence_penalty", 0) + options.get(
                "frequency_penalty", 0
            ) * tokens.count(token)
        row[ends if len(tokens) < options.get("min_tokens", 0) else []] = -np.inf
        order = [
            token for token in np.argsort(-row).tolist() if token in options.get("allowed_tokens", [token])
        ]
        if not options["temperature"]:
            return order[0]
        order = order[: options.get("top_k")]
        shares = np.exp((row[order] - row[order[0]]) / options["temperature"])
        shares[np.cumsum(shares) - shares >= options.get("top_p", 2) * shares.sum()] = 0
        shares[shares < options.get("min_p", 0)] = 0
        random = np.random.default_rng([options["seed"], len(tokens)]) if "seed" in options else self.random
        return int(random.choice(order, p=shares / shares.sum()))

    def _score(self, row, token, count):
        scores = row.astype(float) - np.logaddexp.reduce(row.astype(float))
        top = np.argsort(-scores)[self.fault.get("lists_from", 0) :][:count].tolist()
        own = np.nan if self.fault.get("nan_scores") else float(scores[token])
        return Score(own, tuple((each, float(scores[each])) for each in top))
