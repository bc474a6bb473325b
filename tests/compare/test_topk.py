"""`farm compare` on top-k JSON."""

import json
import math

import numpy as np
import pytest
from scipy.special import log_softmax

from farm import BadInput, compare_logits

LOGITS = np.random.default_rng(0).normal(0, 3, (12, 300))


def noisy(size, seed=1):
    return LOGITS + np.random.default_rng(seed).normal(0, size, LOGITS.shape)


def top(logits=LOGITS, k=10, name=" w{}".format, value=float):
    rows = log_softmax(logits, axis=1)
    return [{name(token): value(row[token]) for token in np.argsort(-row)[:k]} for row in rows]


def steps(rows):
    def entry(token, logprob):
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    return [
        entry(*next(iter(row.items()))) | {"top_logprobs": [entry(*item) for item in row.items()]}
        for row in rows
    ]


def chat(rows):
    choice = {
        "index": 0,
        "message": {"content": "..."},
        "logprobs": {"content": steps(rows), "refusal": None},
    }
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": {"total_tokens": 9}}


def legacy(rows):
    tokens, logprobs = zip(*(next(iter(row.items())) for row in rows), strict=True)
    lists = {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": rows}
    return {"created": 1, "choices": [{"text": "...", "logprobs": lists}]}


FORMS = {
    "log-probabilities": json.dumps(top()),
    "probabilities": json.dumps(top(value=math.exp)),
    "lines": "\r\n".join(map(json.dumps, top())),
    "pairs": json.dumps([list(row.items()) for row in top()]),
    "records": json.dumps([[{"token": t, "prob": p} for t, p in row.items()] for row in top(value=math.exp)]),
    "named": json.dumps({"my prompt": top()}),
    "chat": json.dumps(chat(top())),
    "chat logprobs": json.dumps(chat(top())["choices"][0]["logprobs"]),
    "chat stream": "\n".join(json.dumps(chat([row]) | {"object": "chat.completion.chunk"}) for row in top()),
    "completions": json.dumps(legacy(top())),
    "llama-server": json.dumps({"content": "...", "completion_probabilities": steps(top())}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    (tmp_path / "a").write_text(FORMS[form], encoding="utf-16" if form == "named" else "utf-8-sig")
    result = compare_logits(tmp_path / "a", top(), precision="float32")
    assert result.metrics.position_count == 12
    assert result.metrics.max_abs_diff < 1e-12
    assert result.status() == 0
    assert compare_logits(tmp_path / "a", top(noisy(0.01)), precision="float32").verdict == "regression"


def test_tokens_may_be_spelled_like_the_formats_keys():
    row = {"content": 0.41234, "choices": 0.2, "token": 0.1, "logprob": 0.05, "top_logprobs": 0.02}
    assert compare_logits(row, row | {"token": 0.11}, precision="q4_0").verdict == "noise"


@pytest.mark.parametrize("size", [0.01, 0.3, 3])
def test_the_bounds_hold_the_truth(size):
    for seed in range(10):
        other = noisy(size, seed)
        p, q = (np.exp(log_softmax(values, axis=1)) for values in (LOGITS, other))
        found = compare_logits(top(), top(other, k=5), precision="bf16").metrics
        assert found.least_total_variation <= np.abs(p - q).sum(1).mean() / 2 <= found.most_total_variation
        assert 0 < found.mean_kl <= (p * np.log(p / q)).sum(1).mean()
        assert found.max_abs_diff <= np.abs(np.log(p / q)).max() + 1e-9


def test_swapped_near_ties_are_noise_but_a_vanished_favourite_is_not():
    before = {"a": 0.521, "b": 0.101, "c": 0.099, "d": 0.061, "e": 0.043, "f": 0.021}
    after = {"a": 0.479, "c": 0.112, "b": 0.104, "d": 0.066, "e": 0.041, "g": 0.022}
    assert compare_logits(before, after, precision="q5_k_m").verdict == "noise"
    vanished = {token: p for token, p in before.items() if token != "a"} | {"z": 0.521}
    assert compare_logits(before, vanished, precision="q5_k_m").verdict == "regression"


def test_probability_that_drains_into_the_unseen_tokens_is_seen():
    drained = top(value=lambda logprob: logprob - 0.1)
    assert compare_logits(top(), drained, precision="float32").verdict == "regression"


def test_a_wrong_temperature_is_named():
    assert "wrong temperature" in compare_logits(top(), top(LOGITS / 0.7), precision="bfloat16").reason


def test_rounding_in_the_file_is_allowed_for():
    digits = top(value=lambda logprob: float(f"{math.exp(logprob):.4g}"))
    assert compare_logits(top(), digits, precision="float32").verdict == "noise"
    places = top(value=lambda logprob: round(math.exp(logprob), 2))
    assert compare_logits(top(), places, precision="q8_0").verdict == "noise"
    result = compare_logits(top(), places, precision="float32")
    assert (result.status(), "more digits" in result.reason) == (3, True)


def test_the_top_token_alone_is_too_thin_to_pass():
    result = compare_logits(top(k=1), top(noisy(0.01), k=1), precision="bfloat16")
    assert (result.status(), "too few tokens" in result.reason) == (3, True)


def test_generated_text_is_compared_until_it_forks():
    other = chat(top(np.r_[LOGITS[:5], LOGITS[:4:-1]]))
    other["choices"][0]["logprobs"]["content"][4]["token"] = " else"
    result = compare_logits(chat(top()), other, precision="float32")
    assert (result.verdict, result.metrics.position_count) == ("identical", 5)
    assert "at position 4" in result.notes[0]


def test_a_chosen_token_far_down_the_list_sets_no_ceiling():
    def answer(last):
        row = {"a": -0.7123, "b": -1.6, "c": -2.5, "d": -3.0, "e": -3.5, last: -3.9, "rare": -14.0}
        return {"tokens": ["rare"], "token_logprobs": [-14.0], "top_logprobs": [row]}

    assert compare_logits(answer("f"), answer("g"), precision="bfloat16").verdict == "noise"


def test_ids_compare_with_whole_logits():
    for size, verdict in ((1e-6, "noise"), (1e-3, "regression")):
        listed = top(noisy(size), name="token_id:{}".format)
        assert compare_logits(LOGITS, listed, precision="float32").verdict == verdict
        assert compare_logits(listed, LOGITS, precision="float32").verdict == verdict
    with pytest.raises(BadInput, match="by their text"):
        compare_logits(LOGITS, top())
    with pytest.raises(BadInput, match="beyond the vocabulary"):
        compare_logits(LOGITS[:, :100], top(name=int))


def test_nan_is_a_regression():
    rows = top()
    rows[3] = dict.fromkeys(rows[3], math.nan)
    assert "position 3" in compare_logits(top(), rows).reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(top(name="Ġw{}".format)), "spell tokens differently"),
        (json.dumps(top(name=int)), "by their ids"),
        (json.dumps(top(name="other{}".format)), "no token in common"),
        (json.dumps(top()[:3]), "12 positions in A, but 3"),
        ('{"a": 52.1, "b": 10.2}', "not percentages"),
        ('{"a": 0.5, "b": -1.2}', "more than 1"),
        ('{"a": 0.5, "b": "0.2"}', "token 'b' has '0.2'"),
        ('[{"a": "0.5"}]', "with no quotes"),
        ('{"a": 0.5, "a": 0.2}', "given twice"),
        ('{"a": 0.5,\n}', "b.json:2:1: not valid JSON"),
        ('{"choices": [{"text": "x", "logprobs": null}]}', "Ask the server for logprobs"),
        ("[]", "expected top-k data"),
        (" ", "is empty"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_data_gets_a_message(tmp_path, text, message):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(BadInput, match=message):
        compare_logits(top(), tmp_path / "b.json")
