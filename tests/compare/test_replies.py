"""Replies of real servers, and replies in their shapes, beside each other and beside whole logits."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax

from farm import BadInput, compare_logits

FILES = Path(__file__).parents[1] / "fixtures" / "logprobs"
IDS = [7, 30, 11, 45, 2, 19, 33, 8, 21, 40, 5, 27]
LOGITS = np.random.default_rng(0).normal(0, 3, (len(IDS), 50))
WHOLE = {"logits": LOGITS, "input_ids": np.array(IDS)}


def loaded(name):
    return json.loads((FILES / name).read_text())


def rows_of(positions):
    """Whole rows that agree with these maps of id to log-probability."""
    rows = np.empty((len(positions), 49152))
    for row, listed in zip(rows, positions, strict=True):
        row[:] = np.log((1 - np.exp(list(listed.values())).sum()) / (len(row) - len(listed)))
        row[list(listed)] = list(listed.values())
    return rows


def verdict(a, b):
    return compare_logits(a, b, precision="float32").verdict


def test_an_echo_is_one_row_behind():
    reply = loaded("vllm-echo.json")
    scores = reply["choices"][0]["logprobs"]
    ids = np.array([int(token[9:]) for token in scores["tokens"][:5]])
    rows = rows_of(
        [{int(token[9:]): value for token, value in top.items()} for top in scores["top_logprobs"][1:]]
    )
    assert verdict({"logits": rows, "input_ids": ids}, FILES / "vllm-echo.json") == "noise"
    assert verdict(np.roll(rows, 1, axis=0), reply) == "regression"
    assert "first 3 of the 5" in compare_logits(rows[:3], reply, precision="float32").notes[0]
    with pytest.raises(BadInput, match="token 0 is 504"):
        compare_logits({"logits": rows, "input_ids": ids + 1}, reply)
    for column in scores.values():
        column.pop()
    cut = compare_logits(rows, reply, precision="float32")
    assert (cut.verdict, cut.metrics.position_count) == ("noise", 4)


def test_llama_server_is_read_by_id_or_by_text_as_the_other_side_needs():
    steps = loaded("llama-server.json")["choices"][0]["logprobs"]["content"]
    rows = rows_of([{each["id"]: each["logprob"] for each in step["top_logprobs"]} for step in steps])
    texts = [{each["token"]: each["logprob"] for each in step["top_logprobs"]} for step in steps]
    assert verdict(rows, FILES / "llama-server.json") == "noise"
    assert verdict(texts, FILES / "llama-server.json") == "identical"
    # Beside a prompt of three tokens with the generated ones after it.
    longer = np.concatenate([rows[:2], rows, rows[:1]])
    ids = np.array([1, 2, 3, *(step["id"] for step in steps)])
    assert verdict({"logits": longer, "input_ids": ids}, FILES / "llama-server.json") == "noise"


def test_prompt_logprobs_count():
    assert verdict(FILES / "vllm-both-a.json", FILES / "vllm-both-b.json") == "regression"
    assert verdict(FILES / "vllm-both-a.json", loaded("vllm-both-a.json")) == "identical"


def test_what_vllms_tests_print(tmp_path):
    same = {"6": -4.071040153503418} | dict.fromkeys("3142", -4.196040153503418)
    printed = FILES / "vllm-logprob-repr.txt"
    assert verdict(printed, same) == "identical"
    assert verdict(printed, dict(zip((59, 56, 54, 57, 55), same.values(), strict=True))) == "identical"
    (tmp_path / "two.txt").write_text(f"[None, {printed.read_text()}, {printed.read_text()}]")
    assert compare_logits(tmp_path / "two.txt", [same, same]).metrics.position_count == 2
    (tmp_path / "code.txt").write_text("{1: Logprob(logprob=open('made', 'w').write)}")
    with pytest.raises(BadInput, match="keep only the printed maps"):
        compare_logits(tmp_path / "code.txt", same)


def top(logits, row, also=None):
    values = log_softmax(logits[row])
    order = np.argsort(-values).tolist()
    chosen = dict.fromkeys(order[:8] + ([] if also is None else [also]))
    return [(token, float(values[token]), order.index(token) + 1) for token in chosen]


def ranked(logits, row, also=None):
    listed = top(logits, row, also)
    return {str(t): {"logprob": value, "rank": rank, "decoded_token": f"w{t}"} for t, value, rank in listed}


def prompt_logprobs(logits):
    return [None, *(ranked(logits, row, IDS[row + 1]) for row in range(len(IDS) - 1))]


def vllm_completion(logits):
    last = {f"w{token}": value for token, value, _ in top(logits, -1)}
    generated = {"tokens": [next(iter(last))], "token_logprobs": [max(last.values())], "top_logprobs": [last]}
    return {"choices": [{"logprobs": generated, "prompt_logprobs": prompt_logprobs(logits)}]}


def vllm_chat(logits):
    return {
        "choices": [{"logprobs": None}],
        "prompt_logprobs": prompt_logprobs(logits),
        "prompt_token_ids": IDS,
    }


def vllm_offline(logits):
    outputs = [{"token_ids": [3], "logprobs": [ranked(logits, -1, 3)], "cumulative_logprob": -1.0}]
    return {"prompt_token_ids": IDS, "prompt_logprobs": prompt_logprobs(logits), "outputs": outputs}


def sglang(logits):
    tops = [[[value, token, None] for token, value, _ in top(logits, row)] for row in range(len(IDS))]
    own = [[None, IDS[0], None], *([-1.0, token, None] for token in IDS[1:])]
    info = {"input_token_logprobs": own, "input_top_logprobs": [None, *tops[:-1]]}
    return {
        "text": "",
        "meta_info": info | {"output_token_logprobs": tops[-1][:1], "output_top_logprobs": tops[-1:]},
    }


@pytest.mark.parametrize("reply", [vllm_completion, vllm_chat, vllm_offline, sglang])
def test_each_reply_lines_up_with_whole_logits(reply):
    assert verdict(WHOLE, reply(LOGITS)) == "noise"
    assert verdict(reply(LOGITS), reply(LOGITS)) == "identical"
    assert (
        verdict(WHOLE, reply(LOGITS * 1.01)) == verdict(reply(LOGITS), reply(LOGITS * 1.01)) == "regression"
    )


@pytest.mark.parametrize("reply", [vllm_completion, vllm_chat, vllm_offline])
def test_no_field_of_scores_goes_unread(reply):
    with pytest.raises(BadInput, match="draft_logprobs holds scores too"):
        compare_logits(reply(LOGITS), reply(LOGITS) | {"draft_logprobs": [-1.0]})


def test_a_stream_is_read_as_curl_saves_it_and_an_error_is_named(tmp_path):
    steps = loaded("llama-server.json")["choices"][0]["logprobs"]["content"]
    chunks = [{"object": "chat.completion.chunk", "choices": [{"logprobs": {"content": [s]}}]} for s in steps]
    (tmp_path / "stream").write_text(
        "".join(f"data: {json.dumps(each)}\n\n" for each in chunks) + "data: [DONE]"
    )
    assert verdict(tmp_path / "stream", FILES / "llama-server.json") == "identical"
    with pytest.raises(BadInput, match="a server's error, with no scores: 'Invalid API Key'"):
        compare_logits({"error": {"code": 401, "message": "Invalid API Key"}}, steps)
