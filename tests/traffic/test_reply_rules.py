"""The rules for replies, on a simulated engine that has one fault at a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from farm.job.known_file import add_to_file, read_file
from farm.plan import KnownFault, Sighting
from farm.verdict.audits.encoding import encode
from farm.verdict.excuses import Excuse, Trouble, written
from farm.verdict.gaps import Fault
from farm.verdict.traffic.encoding import received
from farm.verdict.traffic.numbers import level_of
from farm.verdict.traffic.replies import Level
from farm_workers.interface import Prompt
from farm_workers.traffic.options import OPTIONS
from farm_workers.traffic.readings import shortfall
from farm_workers.traffic.records import (
    Ask,
    Choice,
    Exchange,
    Load,
    Manner,
    Reply,
    Score,
    Tokens,
    TrafficAudit,
)
from farm_workers.traffic.shrink import Witness, fewest
from farm_workers.vocabulary import Vocabulary
from tests.support.played import SMALL, NumpyScorer, judged, kinds, played, read

DEFAULT = Load(requests=200, concurrency=32, tokens=256, seed=1)


@pytest.fixture(scope="module")
def honest(model):
    return played(model, load=DEFAULT)


def test_honest_replies_pass_under_a_trace_that_uses_every_option(honest):
    decision = judged(honest)
    assert decision.verdict == "noise" and decision.verified and 0.5 < decision.error_ratio < 1.5
    exchanges = honest.audit.exchanges
    used = {name for each in exchanges for name in each.ask.options}
    assert set(OPTIONS) - used == {"adapter", "beams", "chat", "continuous", "named_scores"}
    assert {choice.finish for each in exchanges for choice in each.reply.choices} == {
        "stop",
        "length",
        "cancelled",
    }
    assert np.median([each.in_flight for each in exchanges]) > 24
    assert max(len(each.ask.ids) + each.ask.options["max_tokens"] for each in exchanges) < DEFAULT.tokens


def test_no_prompt_ends_inside_a_character(model, monkeypatch):
    monkeypatch.setattr("tests.support.played.TEXTS", ["東京 is 首都"])
    audit = played(model, load=replace(SMALL, requests=20, without=["text"])).audit
    assert not {each.ask.ids[-1] for each in audit.exchanges} & set(audit.tokens.broken)


def test_a_seed_gives_one_trace_and_an_option_that_is_left_out_changes_no_other(model):
    def asked(load):
        return [each.ask for each in played(model, load=replace(load, requests=8)).audit.exchanges]

    first, without = asked(SMALL), asked(replace(SMALL, without=["scores"]))
    assert first == asked(SMALL) != asked(replace(SMALL, seed=2))
    assert [ask.ids for ask in without] == [ask.ids for ask in first] and without != first
    assert not any("scores" in ask.options for ask in without)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        *(({"ignores": [name]}, "impossible token") for name in ("top_k", "top_p", "min_p", "logit_bias")),
        *(({"ignores": [f"{name}_penalty"]}, "impossible token") for name in ("repetition", "frequency")),
        ({"ignores": ["allowed_tokens"]}, "impossible token"),
        ({"leaks": "repetition_penalty"}, "impossible token"),
        ({"ignores": ["stop_tokens"]}, "late stop"),
        ({"ignores": ["stop"]}, "late stop"),
        ({"extra": 1}, "late stop"),
        ({"ignores": ["min_tokens"], "ends_early": 8.0}, "early stop"),
        ({"quits": 3}, "early stop"),
        ({"quits": 3, "finish": "cancelled"}, "early stop"),
        ({"finish": "stop"}, "wrong finish reason"),
        ({"ignores": ["n"]}, "wrong number of choices"),
        ({"clips": True}, "wrong text"),
        ({"scored": 2}, "missing scores"),
        ({"lists_from": 1}, "wrong top tokens"),
        ({"nan_scores": True}, "NaN or infinite score"),
        ({"noise": 1e-3}, "wrong score"),
        ({"noise": 2e-5}, "too much error everywhere"),
        ({"fails": ["stream", "stop_tokens"]}, "failed request"),
    ],
    ids=str,
)
def test_each_fault_is_a_regression_and_is_named(model, fault, kind):
    replies = played(model, fault, replace(SMALL, requests=100))
    assert kind in kinds(replies) and judged(replies).verdict == "regression"


@pytest.mark.parametrize(("fault", "verdict"), [({}, "noise"), ({"ignores": ["top_k"]}, "new")])
def test_a_setting_that_the_rules_do_not_model_lets_no_impossible_token_pass(model, fault, verdict):
    decision = judged(played(model, fault, fields={"suppress_tokens": [0]}))
    assert (decision.verdict, "suppress_tokens" in decision.reason) == (verdict, verdict == "new")


def test_the_reason_says_what_the_wrong_replies_have_in_common(model):
    reason = judged(played(model, {"clips": True})).reason
    assert "wrong text in" in reason and "all with `stream`" in reason and "its tokens spell" in reason


def test_a_fault_in_one_request_of_a_hundred_is_caught_if_the_load_is_high_enough(model):
    replies = played(model, {"rare": 70}, DEFAULT)
    assert judged(replies).verdict == "regression" and len({wrong.request for wrong in replies.wrongs}) <= 2
    assert not played(model, {"rare": 70}, replace(DEFAULT, concurrency=16, tokens=32)).wrongs


def test_replies_with_no_scores_still_show_wrong_logits(model):
    load = replace(SMALL, without=["scores", "prompt_scores"])
    assert judged(played(model, load=load)).verdict == "noise"
    assert kinds(played(model, load=load, config={"rope_theta": 9000.0})) == {"impossible token"}


@pytest.mark.parametrize(
    ("fault", "config", "found"),
    [
        ({}, {}, set()),
        ({"drops_bytes": True}, {}, set()),
        ({"drops_bytes": True}, {"rope_theta": 5000.0}, {"impossible token"}),
        ({}, {"rope_theta": 5000.0}, {"impossible token"}),
        ({"quits": 3}, {}, {"impossible token"}),
        ({"extra": 1}, {}, {"late stop"}),
    ],
)
def test_replies_that_are_only_text_are_read_back_into_tokens(model, fault, config, found):
    replies = played(model, {"text_only": True} | fault, config=config)
    assert kinds(replies) == found and (found or len(replies.exact) > 30)


def test_an_option_that_the_engine_refuses_is_left_out_and_named(model):
    replies = played(model, {"fails": ["min_p"]})
    assert list(replies.audit.left_out) == ["min_p"] and "refused min_p" in judged(replies).reason
    assert not replies.wrongs


def test_under_a_grammar_an_odd_token_gets_no_answer_and_scores_are_still_judged(model):
    def under_grammar(fault):
        return played(model, fault, replace(SMALL, requests=20), fields={"grammar": "root ::= [a-z]+"})

    assert kinds(played(model, {"ends_early": 8.0}, replace(SMALL, requests=20))) == {"impossible token"}
    unchecked = judged(under_grammar({"ends_early": 8.0}))
    assert unchecked.verdict == "new" and "impossible without grammar" in unchecked.reason
    assert "wrong score" in kinds(under_grammar({"noise": 1e-3}))


def test_a_near_tie_of_experts_excuses_only_the_rows_after_it(model):
    replies = played(model, {"rare": 55}, replace(DEFAULT, requests=60, tokens=64))
    [request] = {wrong.request for wrong in replies.wrongs}

    def with_tie(in_request, gap):
        exact = replies.exact.copy()
        exact["margin"][exact["request"] == in_request] = gap
        return replace(replies, exact=exact)

    assert not with_tie(request, 1e-6).wrongs and "near tie" in judged(with_tie(request, 1e-6)).reason
    assert with_tie(request, 1e-2).wrongs and with_tie(request - 1, 1e-6).wrongs
    noisy = played(model, {"noise": 1e-3})
    noisy.exact["margin"] = 0
    assert kinds(noisy) == {"too much error everywhere"}


def test_without_a_twin_the_first_night_is_new_and_later_ones_are_held_to_it(model):
    def night(noise, rope=None, seed=0):
        config = {"rms_norm_eps": 2e-4} | ({"rope_theta": rope} if rope else {})
        return played(model, {"noise": noise, "seed": seed}, precision="quantised", config=config)

    first = night(0.02)
    assert judged(first).verdict == "new"
    level = Level(1, level_of(first.rows), False, first.rows)
    again = judged(replace(night(0.02, seed=1), level=level))
    assert (again.verdict, again.unverified) == ("noise", True)
    assert "the error of run 1" in judged(replace(night(1.0), level=level)).reason
    # Its error is hardly larger, but it is another error.
    moved = replace(night(0.02, rope=7000.0), level=level._replace(error=level_of(night(0.02, 7000.0).rows)))
    assert "differ from those of run 1" in judged(moved).reason


def test_a_known_fault_excuses_itself_under_another_seed_and_nothing_more(model, tmp_path):
    known = played(model, {"clips": True})
    symptoms = judged(known).symptoms
    trouble = Trouble(symptoms, Fault(symptoms[0], replies=known))
    add_to_file(
        tmp_path / "k.yaml", [KnownFault("why", "vllm", (written(Sighting("a", ("all",)), trouble, {}, 1),))]
    )
    [line] = read_file(tmp_path / "k.yaml")[0].shows
    assert line.flaws == ("wrong text with stream",)

    def is_excused(replies):
        return judged(replies, excuses=lambda _: [Excuse("known", line=line)]).allowed_by is not None

    again = played(model, {"clips": True}, replace(SMALL, seed=2))
    assert is_excused(again)
    assert not is_excused(played(model, {"clips": True, "ignores": ["top_k"]}))
    unstreamed = [replace(e, ask=replace(e.ask, options=e.ask.options.copy())) for e in again.audit.exchanges]
    del unstreamed[again.wrongs[0].request].ask.options["stream"]
    assert not is_excused(replace(again, audit=replace(again.audit, exchanges=tuple(unstreamed))))


@pytest.mark.parametrize(
    ("options", "token", "expected"),
    [
        ({"temperature": 0}, 1, 1.0),
        ({"temperature": 1.0, "top_k": 2}, 1, 0.0),
        ({"temperature": 1.0, "top_k": 2}, 3, 2.0),
        ({"temperature": 1.0, "min_p": np.exp(-1.5)}, 2, 0.5),
        # Kept if the temperature comes last, as in llama.cpp, and by no order of the two beyond that.
        ({"temperature": 0.5, "min_p": np.exp(-2.5)}, 2, 0.0),
        ({"temperature": 0.5, "min_p": np.exp(-2.5)}, 3, 0.5),
        ({"temperature": 1.0, "top_p": 0.7}, 1, 0.0),
        ({"temperature": 1.0, "top_p": 0.7}, 2, 1.0),
        ({"temperature": 0, "min_tokens": 1, "stop_tokens": [0]}, 1, 0.0),
        ({"temperature": 1.0, "allowed_tokens": [0]}, 1, np.inf),
    ],
)
def test_how_far_a_token_is_from_possible(options, token, expected):
    audit = TrafficAudit("float32", 1, Manner(), Tokens(), ())
    found = shortfall(np.array([3.0, 2.0, 1.0, 0.0]), token, Ask(0, (3,), options), [], audit)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda one: one["ask"].update(ids=[256]),
        lambda one: one["ask"]["options"].update(top_k="all"),
        lambda one: one["ask"]["options"].update(logit_bias=[[999, 1.0]]),
        lambda one: one["ask"]["options"].update(adapter=["first", 7]),
        lambda one: one["ask"]["options"].pop("max_tokens"),
        lambda one: one["reply"]["choices"][0].update(tokens=[-1]),
        lambda one: one["ask"].update(number=5),
    ],
)
def test_a_record_from_elsewhere_is_checked(honest, spoil):
    record = json.loads(encode(replace(honest.audit, exchanges=honest.audit.exchanges[:2])))
    received(json.dumps(record).encode(), 256)
    spoil(record["exchanges"][0])
    with pytest.raises(ValueError, match="it is wrong in"):
        received(json.dumps(record).encode(), 256)


def test_a_wrong_score_that_another_fault_gives_is_no_repeat():
    def scored(value):
        return Exchange(Ask(0, (3,), {}), Reply((Choice((7,), scores=(Score(value),)),)))

    witness, first = Witness(0, 0, "score", expected=[(7, -2.0)], slack=0.1), scored(-3.0)
    again = list(map(scored, (-3.1, -1.0, -5.0, -2.0)))
    assert [witness.shows(first, each) for each in again] == [True, True, True, False]
    assert [witness.repeats(first, each) for each in again] == [True, False, False, False]


@pytest.mark.parametrize("needed", [set(), {0}, {3, 90}, {17, 18, 150}, {999}])
def test_shrinking_keeps_just_what_is_needed(needed):
    trials = []
    found = fewest(range(160), lambda kept: trials.append(kept) or needed <= set(kept))
    assert found == (None if 999 in needed else sorted(needed)) and len(trials) <= 40


def test_a_reply_with_no_text_and_no_tokens_is_wrong_unless_its_first_token_may_show_none(model, honest):
    vocabulary, scorer = Vocabulary(model), NumpyScorer(model, "float64")

    def likeliest(ids):
        return int(next(scorer.prefill([Prompt(ids)])).values[-1].argmax())

    def emptied(*, visible):
        starts = ((token,) for token in range(256))
        ids = next(ids for ids in starts if vocabulary.is_visible(likeliest(ids)) == visible)
        ask = Ask(20, ids, {"max_tokens": 4, "temperature": 0})
        lost = Reply((Choice(None, "", "length", trimmed=True),))
        *others, last = honest.audit.exchanges[:21]
        exchanges = (*others, replace(last, ask=ask, reply=lost))
        manner = replace(honest.audit.manner, lists_all=False)
        return read(model, replace(honest.audit, exchanges=exchanges, manner=manner))

    assert judged(emptied(visible=True)).verdict == "regression"
    assert judged(emptied(visible=False)).verdict == "noise"
