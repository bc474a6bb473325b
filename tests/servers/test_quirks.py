"""Where servers that share an API differ, and what a server says of itself."""

import json
import threading
import time
from email.utils import formatdate
from functools import partial
from pathlib import Path

import pytest
from scipy.special import logsumexp

from farm_workers import engines
from farm_workers.engines.server.client import _asked_wait
from farm_workers.engines.server.completions import read_reply
from farm_workers.interface import Model, Refused, Target
from farm_workers.logprobs import Token
from farm_workers.traffic.play import open_desk, play
from farm_workers.traffic.records import Ask
from farm_workers.vocabulary import Vocabulary
from tests.servers.test_dialects import job, model, server  # noqa: F401
from tests.support.cli import verdicts

# ruff: noqa: F811

PIECES = ["cat", "▁cat", "▁a", "s", "<0xC3>", "<0xA9>"]


@pytest.fixture
def pieces(tmp_path):
    tokenizer = {
        "model": {"vocab": {p: n for n, p in enumerate(PIECES)}},
        "decoder": {"type": "ByteFallback"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return Vocabulary(tmp_path)


def answering(server, change):
    """`change` is given each request, and returns the status to refuse it with, or None."""
    honest = server.answer
    server.answer = lambda path, body: change(path, body) or honest(path, body)


def test_a_token_that_lost_its_space_is_known_by_the_text_or_not_at_all(pieces):
    cat, a = Token(None, "cat"), Token(None, "a")
    assert pieces.ids_spelling([a, cat, cat], " a catcat") == [2, 1, 0]
    assert pieces.id_of(cat, spaced=pieces.keeps_spaces([cat, a])) is None
    assert pieces.id_of(cat, spaced=pieces.keeps_spaces([cat, Token(None, " a")])) == 0


def test_tokens_after_one_that_the_server_left_out_are_not_scored(pieces):
    listed = [Token(0, "cat"), Token(5, "é"), Token(3, "s")]
    assert pieces.ids_spelling(listed, "catés") == [0]
    steps = [{"id": token.id, "token": token.text, "logprob": -1.0} for token in listed]
    reply = read_reply([{"choices": [{"text": "catés", "logprobs": {"content": steps}}]}], pieces)
    assert (reply.choices[0].tokens, reply.choices[0].text) == (None, "catés")


def test_a_hosted_api_with_all_its_ways(farm, server, job, model):
    Path(model, "generation_config.json").write_text('{"repetition_penalty": 1.3}')
    failures = [500, 408]

    def hosted(path, body):
        if path == "/v1/completions" and body["logprobs"] > 5:
            return 400
        if path == "/v1/chat/completions":
            if failures or body.keys() & {"max_tokens", "repetition_penalty"}:
                return failures.pop() if failures else 400
            body |= {"max_tokens": body["max_completion_tokens"], "top_logprobs": 2}
        return None

    answering(server, hosted)
    [run] = farm.submit(job("openai", ["generate"], generate_options={"max_tokens": 6}))["runs"]
    assert "top 5" in run["reason"] and not failures
    assert farm.sql("select position_count from drift") == [{"position_count": 3 * 6}]


def test_chats_are_told_to_drop_the_models_penalty_and_texts_without_scores_are_passed_over(
    farm, server, job, model
):
    Path(model, "generation_config.json").write_text('{"repetition_penalty": 1.3}')
    penalties = []

    def unscored(path, body):
        penalties.append(body.get("repetition_penalty"))
        return {"choices": [{"text": "w3"}]} if path == "/v1/completions" else None

    answering(server, unscored)
    assert verdicts(farm.submit(job("openai", ["generate"]))) == {"live": "noise"}
    assert farm.sql("select position_count from drift") == [{"position_count": 32}] and penalties[-1] == 1


@pytest.mark.parametrize(("avoids", "status"), [("repeats", 0), ("the likeliest", 3)])
def test_a_server_must_choose_its_likeliest_token_unless_a_penalty_lowers_that(
    farm, server, job, avoids, status
):
    def continuation(ids, k, count, allowed=None):
        ids, steps = list(ids), []
        for _ in range(count):
            top = server.scores(ids, max(k or 1, 1))[-1]
            fresh = [token for token in top if token not in ids] or list(top)
            ids.append(fresh[0 if avoids == "repeats" else -1])
            steps.append((ids[-1], top))
        return steps

    server.continuation = continuation
    [run] = farm.submit(job("openai", ["generate"]), status=status)["runs"]
    assert ("at temperature 0 the server chose token" in run["reason"]) == bool(status)


@pytest.mark.parametrize(("listed", "more"), [(20, 0), (20, 0.01), (1, 0)])
def test_top_tokens_that_are_rescaled_to_add_up_to_one_are_wrong(farm, server, job, listed, more):
    def rescaled(top):
        kept = dict(list(top.items())[:listed])
        return {token: value + more - logsumexp(list(kept.values())) for token, value in kept.items()}

    honest = server.scores
    server.scores = lambda *asked: list(map(rescaled, honest(*asked)))
    assert verdicts(farm.submit(job("openai", ["generate"]), status=1)) == {"live": "regression"}


@pytest.mark.parametrize(("engine", "status"), [("openai", 3), ("sglang", 1)])
def test_a_prompts_own_scores_are_checked_as_well_as_its_lists(farm, server, job, engine, status):
    def spoil(reply):
        for choice in reply.get("choices", ()):
            scores = choice["logprobs"]["token_logprobs"]
            scores[:] = [each and each - 1 for each in scores]
        info = reply.get("meta_info", {})
        for own, top in zip(
            info.get("input_token_logprobs", ()), info.get("input_top_logprobs", ()), strict=True
        ):
            if top and own[1] not in [token for _, token, _ in top]:
                own[0] -= 1
        return reply

    server.spoil = spoil
    [run] = farm.submit(job(engine, ["prefill"]), status=status)["runs"]
    assert ("but listed it with" in run["reason"]) == (run["verdict"] == "error")


@pytest.mark.parametrize(
    ("kept", "word", "finish", "said"),
    [
        (1, None, "stop", "could be scored"),
        (20, None, "length", "reached the limit of 32 tokens, and gave 20"),
        (32, "stranger", "length", "the token 'stranger'"),
    ],
)
def test_a_generated_reply_that_is_cut_or_garbled_is_an_error(farm, server, job, kept, word, finish, said):
    def spoil(reply):
        for choice in reply.get("choices", ()):
            for column in choice["logprobs"].values():
                del column[kept:]
            if word and "content" in choice["logprobs"]:
                choice["logprobs"]["content"][20]["token"] = word
            choice["finish_reason"], reply["usage"]["completion_tokens"] = finish, kept
        return reply

    server.spoil = spoil
    [run] = farm.submit(job("openai", ["generate"]), status=3)["runs"]
    assert said in run["reason"]


def test_a_chat_that_would_hold_todays_date_is_not_continued(farm, server, job, model):
    Path(model, "chat_template.jinja").write_text("{{ strftime_now('w%d') }} {{ messages[0].content }}")
    farm.submit(job("openai", ["generate"]))
    assert farm.sql("select position_count from drift") == [{"position_count": 2 * 32}]


@pytest.mark.parametrize("hangs", [1, 4])
def test_a_request_that_hangs_is_a_wrong_reply_and_a_stuck_server_is_an_error(server, model, hangs):
    released = threading.Event()
    answering(server, lambda path, body: released.wait() if body and body.get("seed") else None)
    target = Target("openai", dtype="float32", url=server.url, options={"request_timeout": 1})
    loaded = Model("model", model, "", 256, 16, "")
    asks = [Ask(n, (3,), {"max_tokens": 1, "temperature": 0, "seed": int(n < hangs)}) for n in range(5)]
    try:
        with open_desk(engines.start(target).load(loaded), loaded, adapters=False) as desk:
            sending = partial(play, desk, loaded, range(5), 5, lambda _: (), lambda number, _: asks[number])
            if hangs > 1:
                with pytest.raises(Refused, match="was silent"):
                    sending()
            else:
                assert ["silent" in str(each.reply.error) for each in sending()] == [True, *[False] * 4]
    finally:
        released.set()


def test_fields_for_generating_and_the_sampler_path_break_nothing(farm, server, job):
    answering(server, lambda path, body: 400 if body.get("stream") else None)
    ours = job(
        paths=["prefill", "sampler"],
        generate_options={"max_tokens": 7, "stream": True},
        options={"top_k": 20},
    )
    assert verdicts(farm.submit(ours), "path") == {"prefill": "noise", "sampler": "skipped"}


def test_a_model_with_several_names_answers_under_the_first(farm, server, job):
    names = {"data": [{"id": name, "root": "/models/model"} for name in (server.name, "second")]}
    answering(server, lambda path, body: names if path.endswith("/models") else None)
    assert verdicts(farm.submit(job(options={"model": "second"}))) == {"live": "noise"}
    names["data"][1]["root"] = "/models/other"
    [run] = farm.submit(job(options={"model": "second"}), status=3)["runs"]
    assert "answered as the model" in run["reason"]


def test_a_change_of_file_template_or_context_is_named(farm, server, job):
    props = {"model_path": "/m/a.gguf", "chat_template": "one", "default_generation_settings": {"n_ctx": 512}}
    answering(server, lambda path, body: props if path == "/props" else None)
    ours = job("llama.cpp", options={"top_k": 20})
    farm.submit(ours)
    props |= {"chat_template": "two", "default_generation_settings": {"n_ctx": 256}}
    template, context = farm.submit(ours)["notes"]
    assert "chat template changed" in template and context == "live: the server's context changed (512 → 256)"
    props["model_path"], server.noise = "/m/b.gguf", 1.0
    assert "the server's file changed (a.gguf → b.gguf)" in farm.submit(ours, status=1)["runs"][0]["reason"]


def test_a_quantised_server_is_held_to_its_own_logits(farm, server, job):
    server.noise, ours = 1.0, job(dtype=None, quant="q4_k_m")
    farm.submit(ours, status=3)
    server.scorer.config["rope_theta"] = 9990.0
    assert verdicts(farm.submit(ours, "--trial")) == {"live": "noise"}
    server.scorer.config["rope_theta"] = 3000.0
    [run] = farm.submit(ours, status=1)["runs"]
    assert "the same quantised weights should differ from run 1" in run["reason"]
    # Finer weights differ too, and that is no fault.
    server.noise, server.scorer.config["rope_theta"] = 0.1, 10000.0
    assert verdicts(farm.submit(ours)) == {"live": "improved"}


def test_each_way_to_ask_for_a_wait():
    soon = formatdate(time.time() + 30, usegmt=True)
    waits = [
        {"Retry-After-Ms": "250"},
        {"Retry-After": "1.5"},
        {"Retry-After": soon},
        {"Retry-After": "x"},
        {},
    ]
    assert list(map(_asked_wait, waits)) == [0.25, 1.5, pytest.approx(30, abs=20), None, None]
