"""Real vLLM, in the environment that `.ci/vllm-env` builds. One process serves every case."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from scipy import special, stats
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from farm_workers import canaries
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import write_recipe
from farm_workers.engines.vllm.engine import ENVIRONMENT
from farm_workers.interface import CHUNK, truncated_length
from farm_workers.paths import PATH_TABLE
from tests.support.tiny_models import write_model

PYTHON = os.environ.get("FARM_TEST_VLLM_PYTHON")
pytestmark = [
    pytest.mark.tools,
    pytest.mark.skipif(not PYTHON, reason="FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env"),
]

ROOT = Path(__file__).parents[2]
PATHS = ["prefill", "decode", "chunked", "batched", "repeat", "truncated"]
SERVING_PATHS = ["flags", "resumed", "crowded", "speculative"]
PROMPTS = canaries.prompts("llama")
LENGTHS = [len(ids) for ids in PROMPTS]
SMOLLM_PROMPTS = [[504, 3575, 282, 4649, 314, 7042, 30, 657, 314], [1, 4093, 2, 198]]
TEXT, CHAT = "The capital of France is", [{"role": "user", "content": "Name a river."}]
DRAFTER = {"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
SAMPLER = {"temperature": 0.7, "top_p": 0.9}
DRAWS = [(SAMPLER, 1500, 1), (SAMPLER, 100, 1), (SAMPLER, 100, 2), ({}, 100, 1), ({"temperature": 0}, 3, 1)]
DRAWS += [({"repetition_penalty": 5.0}, 1500, 1)]
MIXED = [(SAMPLER, None if place % 2 else place) for place in range(40)]


def cases(folder, smollm_folder):
    def llama(name, **changes):
        write_model(canaries.config("llama") | changes, folder / name)
        return {"folder": str(folder / name), "prompts": PROMPTS}

    def of_zoo(kind):
        write_recipe(zoo.recipe_of(f"zoo/{kind}/plain"), folder / kind)
        return {f"canary:zoo/{kind}/plain": {"folder": str(folder / kind), "prompts": zoo.prompts()}}

    plain = llama("plain")
    (folder / "plain/generation_config.json").write_text('{"do_sample": true, "top_k": 2}')
    dynamic = {"rope_type": "dynamic", "factor": 4.0}
    long = {"rope_type": "longrope", "original_max_position_embeddings": 32, "factor": 16.0}
    long |= {"short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
    return {
        # Failures come first: the loads after them show that they leave the process usable.
        "float64": plain | {"dtype": "float64"},
        "misspelt": plain | {"options": {"enforce_eagre": True}},
        "bad value": plain | {"options": {"kv_cache_dtype": "fp7"}},
        "small context": plain | {"options": {"max_model_len": 20}},
        "too long": llama("short", max_position_embeddings=75),
        "dynamic": llama("dynamic", max_position_embeddings=32, rope_scaling=dynamic),
        "longrope": llama("longrope", rope_scaling=long),
        "head size": llama("narrow", num_attention_heads=16),
        "activation": llama("gelu", hidden_act="gelu"),
        **of_zoo("afmoe"),
        **of_zoo("hrm_text"),
        "canary": plain
        | {"options": {"block_size": 32}, "draws": DRAWS, "texts": [{"text": TEXT}], "abandon": True}
        | {"together": [MIXED, MIXED, MIXED[::2]]}
        # The last shows that vLLM comes back without its drafter.
        | {"paths": [*PATHS[:-1], "generate", *SERVING_PATHS, "truncated"]},
        "drafting": plain
        | {
            "options": {"speculative_config": DRAFTER},
            "paths": ["decode", "crowded"],
            "prompts": PROMPTS[:3],
        },
        "window": llama("window", sliding_window=16)
        | {"options": {"block_size": 32}, "paths": ["repeat", "crowded"], "stray": True, "restless": True},
        "restricted": plain
        | {
            "dtype": "bfloat16",
            "options": {"max_num_seqs": 1, "enable_chunked_prefill": False, "max_model_len": 90},
            "paths": ["prefill", "chunked", "batched", "crowded"],
        },
        "smollm": {
            "folder": str(smollm_folder),
            "prompts": SMOLLM_PROMPTS,
            "paths": PATHS,
            "texts": [{"text": TEXT}, {"chat": CHAT}],
            "decoded": " a  1 , 雨",
        },
    }


@pytest.fixture(scope="session")
def folder(tmp_path_factory, smollm_folder):
    """The driver's results and transformers' float64 logits, made once for all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "vllm"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "log").exists():
            run_driver(folder, cases(folder, smollm_folder))
    assert (folder / "seen.json").exists(), (folder / "log").read_text()[-6000:]
    return folder


def run_driver(folder, cases):
    (folder / "cases.json").write_text(json.dumps(cases))
    # The engine has to quieten vLLM by itself.
    env = {name: value for name, value in os.environ.items() if name not in ENVIRONMENT}
    env |= {"PYTHONPATH": str(ROOT / "workers"), "OMP_NUM_THREADS": "1"}
    env["VLLM_CACHE_ROOT"] = str(Path(os.environ["FARM_CACHE"], "vllm"))
    with (folder / "log").open("w") as log:
        command = [ROOT / PYTHON, ROOT / "tests/support/vllm_driver.py", folder]
        done = subprocess.run(command, env=env, stdout=log, stderr=log, timeout=900)
    assert done.returncode == 0, (folder / "log").read_text()[-6000:]
    for name in ("canary", "smollm"):
        model = AutoModelForCausalLM.from_pretrained(
            cases[name]["folder"], dtype=torch.float64, attn_implementation="eager"
        )
        for index, ids in enumerate(cases[name]["prompts"]):
            with torch.no_grad():
                np.save(folder / f"{name}-reference-{index}.npy", model(torch.tensor([ids])).logits[0])


@pytest.fixture(scope="session")
def seen(folder):
    return json.loads((folder / "seen.json").read_text())


def logits(folder, case, path, index):
    return np.load(folder / f"{case}-{path}-{index}.npy")


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("case", "prompts"), [("canary", PROMPTS), ("smollm", SMOLLM_PROMPTS)])
def test_float32_is_close_to_transformers_float64(folder, case, prompts, path):
    for index, ids in enumerate(prompts):
        rows = truncated_length(len(ids)) if path == "truncated" else len(ids)
        got, expected = logits(folder, case, path, index), logits(folder, case, "reference", index)[:rows]
        assert (got.dtype, got.shape) == (np.float32, expected.shape)
        assert np.abs(got - expected).max() < 1e-3


def test_the_scheduler_takes_the_steps_that_each_path_names(seen):
    steps = seen["canary"]
    assert steps["prefill"] == [[length] for length in LENGTHS]
    assert steps["decode"] == [[1]] * sum(LENGTHS)
    assert steps["batched"] == [sorted(LENGTHS)]
    chunks = [count for (count,) in steps["chunked"]]
    assert (max(chunks), sum(chunks)) == (CHUNK, sum(LENGTHS))
    # It runs after repeat has cached these very prefixes.
    assert steps["truncated"] == [[truncated_length(length)] for length in LENGTHS]
    assert steps["generate"].startswith("Unsupported")


@pytest.mark.parametrize("case", ["canary", "window"])
def test_repeat_computes_only_what_is_not_cached(seen, case):
    longer, *steps = [count for (count,) in seen[case]["repeat"]]
    assert longer > max(LENGTHS)
    assert steps == [n for length in LENGTHS for n in ([33, length - 32] if length > 32 else [length])]
    assert seen[case]["repeat settings"]["prefix_cache_hit_tokens"] == "64"
    assert "prefix_cache_hit_tokens" not in seen["canary"]["truncated settings"]


@pytest.mark.parametrize(
    ("case", "path"),
    [*(("canary", path) for path in SERVING_PATHS), ("drafting", "decode"), ("drafting", "crowded")],
)
def test_the_paths_of_a_served_request_give_the_same_logits(folder, seen, case, path):
    assert isinstance(seen[case][path], list), seen[case][path]
    for index in range(len(PROMPTS) if case == "canary" else 3):
        got, expected = logits(folder, case, path, index), logits(folder, "canary", "reference", index)
        assert np.abs(got - expected).max() < 1e-3


def test_resumed_prefills_half_and_flags_makes_every_call(seen):
    halves = [truncated_length(length) for length in LENGTHS]
    expected = [
        [n] for half, length in zip(halves, LENGTHS, strict=True) for n in (half, *[1] * (length - half))
    ]
    assert seen["canary"]["resumed"] == expected
    assert (
        {"prompt_logprobs"} < set(seen["canary"]["flags settings"]["calls"]) < set(PATH_TABLE["flags"].calls)
    )
    assert not seen["canary"]["flags settings"]["refusals"]


def test_a_full_cache_evicts_each_prompt_that_decodes_long_enough(seen):
    found = seen["canary"]["crowded settings"]
    assert found["preemptions"] == found["preemptions_by_full_cache"] == "5"
    assert found["prefix_cache_hit_tokens"] == "64"
    # The scheduler computed the 27-token prompt's first half again, with the tokens decoded since.
    assert any(count in range(15, 19) for step in seen["canary"]["crowded"] for count in step)
    assert seen["window"]["crowded settings"]["preemptions"] != "0"


def test_a_request_is_preempted_even_if_none_can_outgrow_a_block(seen):
    found = seen["drafting"]["crowded settings"]
    assert (found["preemptions"], found["preemptions_by_full_cache"]) == ("2", "0")


def test_speculative_checks_drafts_and_rejects_some(seen):
    found = seen["canary"]["speculative settings"]
    assert int(found["drafted_tokens"]) > int(found["rejected_tokens"]) > 50
    assert "drafter" not in seen["canary"]["truncated settings"]
    assert (found["drafter"], seen["drafting"]["decode settings"]["drafter"]) == ("ngram", "ngram")


def test_repeat_says_when_no_prompt_fills_a_block(seen):
    assert seen["smollm"]["repeat settings"]["prefix_cache_hit_tokens"] == "0"


def test_a_lone_prompt_gets_company_and_an_abandoned_path_leaves_nothing_behind(folder, seen):
    assert seen["canary"]["alone"] == [[LENGTHS[0] // 2, LENGTHS[0]]]
    assert (
        np.abs(logits(folder, "canary", "alone", 0) - logits(folder, "canary", "reference", 0)).max() < 1e-3
    )


def test_decoding_that_leaves_its_script_is_an_error(seen):
    assert seen["window"]["stray"].startswith(
        "Refused: the farm could not hold vLLM's decoding to the prompt"
    )


def test_options_win_and_rule_out_paths(seen):
    restricted = seen["restricted"]
    assert restricted["settings"]["max_model_len"] == "90"
    assert restricted["chunked"].startswith("Unsupported: chunked prefill is off")
    for path in ("batched", "crowded"):
        assert restricted[path].startswith("Unsupported: vLLM's scheduler never ran two prompts")


def test_bfloat16_comes_as_its_bits(folder, seen):
    bits = logits(folder, "restricted", "prefill", 0)
    assert (bits.dtype, seen["restricted"]["precision"]) == (np.uint16, "bfloat16")
    values = (bits.astype(np.uint32) << 16).view(np.float32)
    assert 1e-3 < np.abs(values - logits(folder, "canary", "reference", 0)).max() < 0.5


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("float64", "Unsupported", "float64"),
        ("too long", "Unsupported", "limits this model to 75 tokens"),
        ("dynamic", "Unsupported", "dynamic RoPE"),
        ("longrope", "Unsupported", "LongRoPE"),
        ("head size", "Unsupported", "head"),
        ("activation", "Refused", "gelu"),
        ("canary:zoo/hrm_text/plain", "Unsupported", "see the later ones"),
        ("misspelt", "Refused", "enforce_eagre"),
        ("bad value", "Refused", "cache_dtype"),
        ("small context", "Refused", "`max_model_len` is 20"),
        ("cuda", "Refused", "device: cuda"),
    ],
)
def test_what_cannot_run_says_why(seen, case, kind, words):
    assert seen[case].startswith(kind)
    assert words in seen[case]


def test_a_canary_whose_architecture_it_lists_and_cannot_start_is_not_skipped(seen):
    assert seen["canary:zoo/afmoe/plain"].partition(":")[0].endswith(("Error", "Refused"))


def assert_drawn_from(draws, probabilities):
    counts = np.bincount(draws, minlength=len(probabilities))
    assert not counts[probabilities == 0].any()
    expected = probabilities / probabilities.sum() * len(draws)
    large = expected >= 5
    statistic = ((counts - expected)[large] ** 2 / expected[large]).sum()
    assert stats.chi2.sf(statistic, large.sum()) > 1e-4


def test_draws_follow_the_logits(folder, seen):
    row = logits(folder, "canary", "reference", 0)[-1]
    nucleus, _, _, default, greedy, penalised = seen["canary"]["draws"]
    probabilities = special.softmax(row / 0.7)
    ahead = np.array([probabilities[probabilities > p].sum() for p in probabilities])
    assert len(nucleus) == 1500
    assert_drawn_from(nucleus, np.where(ahead < 0.9, probabilities, 0))
    assert greedy == [row.argmax()] * 3
    assert set(default) == set(np.argsort(row)[-2:]), "generation_config.json applies when nothing is passed"
    used = PROMPTS[0]
    row[used] = np.where(row[used] > 0, row[used] / 5, row[used] * 5)
    assert_drawn_from(penalised, special.softmax(row))


def test_draws_come_from_the_row_that_was_fetched_even_if_the_model_never_repeats(seen):
    fetched, drawn, again = seen["window"]["restless"]
    assert fetched == drawn == again and len(set(fetched)) == 3


def test_a_seed_repeats_and_the_next_seed_shares_nothing_with_it(seen):
    first, again, other = seen["canary"]["draws"][:3]
    assert again == first[:100]
    assert other not in (first[:100], first[1:101])


def test_requests_keep_their_own_seeds_and_greedy_ones_take_the_top_token(folder, seen):
    mixed, again, seeded = seen["canary"]["together"]
    assert mixed == again and mixed[::2] == seeded and len(set(mixed[1::2])) > 2
    top = logits(folder, "canary", "reference", 0)[-1].argmax()
    assert list(seen["canary"]["greedy"].values()) == [[top] * 3] * 3


def test_generated_ids_give_their_text(seen):
    assert seen["smollm"]["decoded"] == " a  1 , 雨"


def test_tokenize(seen, smollm_folder):
    text, chat = seen["smollm"]["tokens"]
    tokenizer = Tokenizer.from_file(str(smollm_folder / "tokenizer.json"))
    rendered = AutoTokenizer.from_pretrained(smollm_folder).apply_chat_template(
        CHAT, add_generation_prompt=True, tokenize=False
    )
    assert (text, chat) == (tokenizer.encode(TEXT).ids, tokenizer.encode(rendered).ids)
    assert seen["canary"]["tokens"] == ["Unsupported: vLLM has no tokenizer for this model"]


def test_what_was_resolved_is_recorded(seen):
    expected = {"dtype": "float32", "kv_cache_dtype": "float32", "quantization": "none", "threads": "1"}
    expected |= {"attention": "CPU_ATTN", "runner": "V1", "execution": "eager", "block_size": "32"}
    expected |= {"arithmetic": "plain", "flashinfer": "none", "flashinfer_sampler": "false"}
    assert "untried_release" not in seen["canary"]["settings"]
    assert expected.items() <= seen["canary"]["settings"].items()
    assert seen["canary"]["precision"] == "float32"
    assert {"engine_version", "torch", "transformers"} <= seen["software"].keys()


def test_closing_frees_the_weights_and_the_cache(seen):
    assert seen["smollm"]["bytes_left"] < 2**20


def test_only_loopback_is_used(seen):
    assert seen["smollm"]["addresses"] == ["127.0.0.1"]
