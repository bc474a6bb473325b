"""The matrix of a plan, and what it will cost."""

from dataclasses import replace

import pytest

from farm.environments.cache import satisfied_here
from farm.errors import BadInput
from farm.job.estimate import estimate, reference_memory, reference_problem
from farm.job.model_config import read_shape
from farm.job.targets import with_gguf_reader
from farm_workers import canaries
from farm_workers.interface import PATHS


def ids_of(model):
    return [list(prompt.ids) for prompt in model.prompts]


def test_each_target_runs_its_own_models(plan):
    targets = [
        {"engine": "hf", "models": ["canary:opt", "canary:mixtral"]},
        {"engine": "vllm", "models": "canary:opt"},
    ]
    made = plan("canary:all", targets=targets, paths="prefill")
    assert [(m.name, m.architecture, m.routed) for m in made.models] == [
        ("canary:mixtral", "mixtral", True),
        ("canary:opt", "opt", False),
    ]
    assert [(cell.model, cell.target) for cell in made.cells] == [
        ("canary:mixtral", "transformers"),
        ("canary:opt", "transformers"),
        ("canary:opt", "vllm"),
    ]


def test_every_canary_takes_its_own_prompts():
    for name in canaries.names():
        longest = read_shape(canaries.config(name)).longest
        assert longest is None or longest >= max(map(len, canaries.prompts(name))), name


def test_which_prompts_a_canary_scores(plan, make_model):
    own = canaries.prompts("opt")
    assert ids_of(plan("canary:opt").models[0]) == own
    text, ids = plan("canary:opt", prompts=["the", {"ids": [3, 4]}]).models[0].prompts
    assert (text.tokens, ids.index, ids.ids) == (("<s>", "t", "he"), 1, (3, 4))
    beside = plan("canary:opt", make_model(vocab_size=1000), prompts=[{"ids": [999]}])
    assert [ids_of(model) for model in beside.models] == [own, [[999]]]
    with pytest.raises(BadInput, match="outside its vocabulary"):
        plan("canary:opt", prompts=[{"ids": [999]}])


@pytest.mark.parametrize(
    ("keys", "longest", "stable"),
    [
        ({}, 32, None),
        ({"rope_scaling": {"type": "dynamic", "factor": 4.0}}, 128, 32),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, 64, 32),
        ({"rope_parameters": {"full": {"rope_type": "dynamic", "factor": 2}, "sliding": {}}}, 64, 32),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, 64, None),
        ({"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 8}}, 32, None),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, 32, None),
        ({"rope_scaling": {"type": "su"}, "original_max_position_embeddings": 8}, 32, 8),
        ({"rope_parameters": {"rope_type": "longrope", "original_max_position_embeddings": 8}}, 32, 8),
        ({"text_config": {"max_position_embeddings": 16}}, 16, None),
        ({"max_position_embeddings": None, "n_positions": 8}, 8, None),
        ({"max_position_embeddings": None}, None, None),
    ],
)
def test_lengths_from_the_config(keys, longest, stable):
    shape = read_shape({"vocab_size": 9, "max_position_embeddings": 32} | keys)
    assert (shape.longest, shape.stable_length) == (longest, stable)


def test_length_dependent_rope_drops_long_prompts_from_some_paths(plan):
    long, short = {"ids": [5] * 33}, {"ids": [5] * 32}
    slots = {
        c.path: c.slots for c in plan("canary:llama-dynamic-rope", prompts=[long, short], paths="all").cells
    }
    assert slots == dict.fromkeys(PATHS, (1,)) | dict.fromkeys(
        ["prefill", "repeat", "sampler", "traffic"], (0, 1)
    ) | {"tokenizer": ()}
    prefill, decode = plan("canary:llama-dynamic-rope", prompts=[long], paths=["prefill", "decode"]).cells
    assert prefill.skip is None
    assert "longer than 32 tokens" in decode.skip


def test_the_audit_paths_leave_out_choices(plan, smollm_folder):
    prompts = [{"text": "a", "choices": [" b"]}, {"ids": [1]}, {"chat": [{"role": "user", "content": "c"}]}]
    cells = plan(smollm_folder, prompts=prompts, paths=["prefill", "sampler", "tokenizer"]).cells
    assert [cell.slots for cell in cells] == [(0, 1, 2, 3), (0, 2, 3), (0, 3)]
    assert "no text" in plan("canary:opt", prompts=[{"ids": [3]}], paths="tokenizer").cells[0].skip


def test_a_reference_may_have_other_weights_but_not_another_vocabulary(plan, make_model):
    model = plan({"source": "canary:llama", "reference": {"source": "canary:opt"}}).models[0]
    assert model.reference.source == plan("canary:opt").models[0].source != model.source
    with pytest.raises(BadInput, match=r"reference\.source: its vocabulary has 300"):
        plan({"source": "canary:llama", "reference": {"source": str(make_model(vocab_size=300))}})


def test_the_number_of_tokens_has_a_limit(plan, monkeypatch):
    monkeypatch.setattr("farm.job.planner.MOST_TOKENS", 15)
    with pytest.raises(BadInput, match=r"models\[1\].*limit of 15 tokens"):
        plan("canary:opt", "canary:llama", prompts=[{"ids": [3] * 10}])


def test_the_estimate(plan):
    targets = [
        {"name": "a", "engine": "hf", "dtype": "float32"},
        {"name": "b", "engine": "vllm", "dtype": "float32"},
        {"name": "c", "engine": "llama.cpp", "quant": "q8_0"},
    ]
    made = plan(
        "canary:llama",
        prompts=[{"ids": [3] * 10}],
        targets=targets,
        paths=["prefill", "truncated", "sampler"],
    )
    cost = estimate(made)
    assert (cost.runs, cost.logits) == (9, 3 * 15 * 256)
    # The reference and its twin, and the same two on the dequantised weights.
    assert cost.reference_bytes == 10 * 256 * (56 + 6.5 + 26 + 22) / 8
    assert cost.stored_bytes == cost.reference_bytes + 15 * (256 * (6.5 + 6.5 + 22) / 8 + 3 * 160)
    assert estimate(made, unreferenced=()).stored_bytes == cost.stored_bytes - cost.reference_bytes
    model = made.models[0]
    assert cost.reference_memory == {"canary:llama": reference_memory(model, "float64")}
    assert reference_memory(model, "float64") - reference_memory(model, "float32") >= 4 * model.parameters


@pytest.fixture
def large(plan):
    """A model of 70B, with prompts of these lengths."""
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "vocab_size": 128256}
    widths = read_shape(sizes | {"num_attention_heads": 64, "num_key_value_heads": 8}).widths

    def planned(*lengths, **keys):
        [small] = plan("canary:llama-long", prompts=[{"length": each} for each in lengths], **keys).models
        return replace(small, parameters=70_600_000_000, vocab_size=128256, widths=widths)

    return planned


def test_a_70b_reference_fits_an_ordinary_node_unless_its_prompts_are_too_long(large):
    assert reference_problem(large(535, *range(20, 40)), "float64", 16 * 10**9) is None
    problem = reference_problem(large(16_000), "float64", 32 * 10**9)
    fitting = int(problem.partition("prompts of up to ")[2].removesuffix(" tokens").replace(",", ""))
    assert reference_problem(large(fitting), "float64", 32 * 10**9) is None
    assert reference_problem(large(fitting + 1), "float64", 32 * 10**9)


@pytest.mark.parametrize(
    ("reference", "remedy"),
    [
        ({"options": {"device_map": "cpu"}}, "remove its `options.device_map`"),
        ({"packages": ["transformers==4.57.6"]}, "give it transformers 5"),
        ({"packages": ["Transformers>=4.50,<5"]}, "give it transformers 5"),
        ({"packages": ["transformers==4.*"], "gpus": 1}, "give it transformers 5"),
        (
            {"packages": ["transformers~=4.50"], "options": {"variant": "fp16"}},
            "remove its `options.variant` and give it transformers 5",
        ),
    ],
)
def test_a_reference_that_loads_whole_is_counted_whole_and_told_what_would_fit(large, reference, remedy):
    model, streamed = large(535, reference=reference), reference_memory(large(535), "float64")
    assert reference_memory(model, "float64") > 8 * model.parameters
    problem = reference_problem(model, "float64", 64 * 10**9)
    assert problem.endswith(f"would need about {streamed / 1e9:.1f} GB if you were to {remedy}")


@pytest.mark.parametrize(
    "reference",
    [
        {"packages": ["transformers==5.0.0rc1", "accelerate<2"]},
        {"packages": ["transformers>=4.50,<5.20"]},
        {"packages": ["git+https://example.org/transformers"]},
        {"options": {"device_map": "auto"}, "gpus": 8},
    ],
)
def test_a_reference_that_may_stream_or_goes_straight_to_gpus_is_not_refused(large, reference):
    assert reference_problem(large(535, reference=reference), "float64", 64 * 10**9) is None


def test_dequantising_a_gguf_needs_no_new_environment(plan):
    [model] = plan("canary:llama").models
    own = replace(model.reference.target, packages=())
    packages = with_gguf_reader(own, replace(model, dequantised="a GGUF's hash")).packages
    assert packages and satisfied_here(packages)
