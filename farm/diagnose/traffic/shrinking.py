"""Chooses a wrong reply for each fault of a traffic run, and has a node shrink the trace around it."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass

import numpy as np

from farm.diagnose.explain.explanation import Explanation
from farm.diagnose.explain.passes import Ready, prepare, provided
from farm.diagnose.setups import Setup
from farm.engines import traits
from farm.errors import FarmError
from farm.fleet.engine_process import request_for, run_engine
from farm.fleet.ray_session import restore_home
from farm.verdict.audits.encoding import encode
from farm.verdict.traffic.replies import Pattern, Replies
from farm.verdict.traffic.wrongs import Wrong, Wrongness
from farm_workers.paths import SHRINKING
from farm_workers.protocol import Failed, Order, Scored
from farm_workers.traffic.options import describe
from farm_workers.traffic.readings import score_at
from farm_workers.traffic.shrink import Witness

#: Faults that are shrunk, and wrong replies that are tried for each before it is called flaky.
MOST_FAULTS, _MOST_WITNESSES = 4, 3
_SIGNS = {Wrongness.FAILED: "error", Wrongness.BROKEN: "broken", Wrongness.LISTING: "listing"}


@dataclass(frozen=True)
class ShownRequest:
    number: int
    words: str
    #: The others that have ended before it is sent. The rest are in flight with it.
    after: tuple[int, ...]


@dataclass(frozen=True)
class ShrunkFault:
    fault: str
    #: How many of the run's replies had it.
    replies: int
    #: What is wrong with one of them.
    text: str
    #: All that it takes to show that again. Empty if it is flaky.
    requests: tuple[ShownRequest, ...]
    flaky: bool
    trials: int
    witness: Witness


@dataclass(frozen=True)
class TrafficExplanation(Explanation):
    faults: tuple[ShrunkFault, ...] = ()


@dataclass(frozen=True)
class Search:
    """One pattern, with the wrong replies to try."""

    pattern: Pattern
    wrongs: Sequence[Wrong]
    witnesses: Sequence[Witness]


def searches_in(replies: Replies) -> list[Search]:
    exchanges = replies.audit.exchanges

    def fickleness(wrong: Wrong) -> tuple[bool, bool, bool, int, int]:
        """A reply comes out the same again if little is left to chance, and the trace built its state."""
        options, step = exchanges[wrong.request].ask.options, wrong.step
        drawn = (
            options["temperature"] and "seed" not in options and (step is None or step > 0 or not wrong.slack)
        )
        # A chat's template may write the date, and then its reply is another tomorrow.
        return bool(drawn), "cancel" in options, "chat" in options, max(step or 0, 0), -wrong.request

    # Wrong scores say more than the tokens that they lead to, so those are shrunk only for want of them.
    scored = {pattern.options for pattern in replies.patterns if pattern.kind == Wrongness.SCORE}
    patterns = (p for p in replies.patterns if p.kind != Wrongness.TOKEN or p.options not in scored)
    chosen = ((pattern, sorted(pattern.wrongs, key=fickleness)[:_MOST_WITNESSES]) for pattern in patterns)
    return [Search(p, wrongs, [_witness(replies, wrong) for wrong in wrongs]) for p, wrongs in chosen]


def get_ready(setup: Setup) -> Ready:
    """A Ray task. A server or a plug-in has no package to install again, so is taken as it is."""
    restore_home()
    if traits(setup.target.engine).package and not (setup.target.url or setup.target.serve):
        return prepare(setup)
    return provided(setup, setup.target)


def shrink(setup: Setup, audit: str, witnesses: list[list[Witness]], threads: int, ready: Ready) -> list[str]:
    """A Ray task. What `farm_workers.traffic.shrink` found for each list of witnesses, as JSON."""
    restore_home()
    model, found = setup.model, []
    given = (json.dumps({"audit": audit, "witnesses": list(map(asdict, each))}) for each in witnesses)
    orders = [Order(key, model.name, SHRINKING, (), given=each) for key, each in enumerate(given)]
    request, _ = request_for(setup.target, threads, {model.name: model}, {model.name: ready.files}, orders)
    with closing(run_engine(ready.python, request)) as messages:
        for message in messages:
            if isinstance(message, Failed):
                raise FarmError(f"{setup} could not play the requests again: {message.reason}")
            if isinstance(message, Scored):
                found.append(message.payload.decode())
    return found


def task_arguments(replies: Replies, searches: Sequence[Search]) -> tuple[str, list[list[Witness]]]:
    return encode(replies.audit), [list(search.witnesses) for search in searches]


def shrunk(replies: Replies, search: Search, result: str) -> ShrunkFault:
    found, exchanges = json.loads(result), replies.audit.exchanges
    kept = sorted((exchanges[number] for number in found["requests"]), key=lambda each: each.sent)
    requests = tuple(
        ShownRequest(
            one.ask.number, describe(one.ask), tuple(o.ask.number for o in kept if o.ended < one.sent)
        )
        for one in kept
    )
    wrong, witness = search.wrongs[found["witness"] or 0], search.witnesses[found["witness"] or 0]
    text = wrong.text if wrong.is_general else f"the reply to request {wrong.request} {wrong.text}"
    count = len(exchanges if wrong.is_general else search.pattern.requests)
    return ShrunkFault(search.pattern.code, count, text, requests, not requests, found["trials"], witness)


def _witness(replies: Replies, wrong: Wrong) -> Witness:
    place = wrong.request, wrong.choice
    if wrong.kind in _SIGNS or wrong.step is None or replies.rows is None:
        return Witness(*place, _SIGNS.get(wrong.kind, "reply"), wrong.step or 0)
    score = score_at(replies.audit.exchanges[wrong.request], wrong.choice, wrong.step)
    if wrong.slack is None or score is None:
        return Witness(*place, "token", wrong.step)
    reading = replies.rows.exact[replies.rows.places.index((*place, wrong.step))]
    tokens = [int(reading["token"]), *(token for token, _ in score.listed)]
    values = np.append(reading["own"], reading["listed"]).tolist()
    return Witness(
        *place, "score", wrong.step, tuple(dict(zip(tokens, values, strict=False)).items()), wrong.slack
    )
