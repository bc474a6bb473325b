"""Prompts become the ids that the model's own tokenizer and template give."""

import json
import shutil

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from farm.errors import BadInput
from farm.job.prompt_files import built_in_prompts
from farm_workers import engines, interface
from tests.support.gguf_models import model_in

CHAT = [{"role": "user", "content": "ab <é>"}]
TEMPLATE = """\
{{ bos_token }}
{% for message in messages %}
    {% if message.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}
    {% generation %}{{ message | tojson }}{% endgeneration %}
    {% if loop.index > 5 %}{% break %}{% endif %}
{% endfor %}
{% if tools is none and add_generation_prompt %}{{ eos_token }}{% endif %}
"""


@pytest.fixture
def spaced_model(make_model):
    """Its tokenizer is of the SentencePiece kind: a space before the text, and tokens at both ends."""
    pieces = ["<unk>", "<s>", "</s>", "▁", "▁a", "▁ab", "\n", "é", *map(chr, range(33, 127))]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "a"), ("▁a", "b")], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 1), ("</s>", 2)])
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=50)
    folder = make_model(max_position_embeddings=128)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": {"content": "<s>", "__type": "AddedToken"}, "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def test_the_built_in_prompts_on_a_real_model(plan, smollm_folder):
    from transformers import PreTrainedTokenizerFast

    # This class uses tokenizer.json as it is. The model's own class rebuilds it in some releases.
    theirs = PreTrainedTokenizerFast.from_pretrained(smollm_folder)
    prompts = plan(smollm_folder).models[0].prompts
    assert {prompt.index for prompt in prompts} == set(range(len(built_in_prompts())))
    for prompt in prompts:
        if prompt.chat:
            expected = theirs.apply_chat_template(
                list(prompt.chat), add_generation_prompt=True, return_dict=False
            )
        else:
            expected = theirs.encode(prompt.text + (prompt.choice_text or ""))
        assert list(prompt.ids) == expected
    lengths = [len(prompt.ids) for prompt in prompts]
    assert min(lengths) == 1 and 512 < max(lengths) < 560 and sum(lengths) < 1200
    assert [(p.ids, p.tokens) for p in prompts if p.text == "a  1"] == [((81, 256, 33), ("a", "  ", "1"))]


def test_a_template_renders_as_in_transformers(plan, spaced_model):
    from transformers import PreTrainedTokenizerFast

    (spaced_model / "chat_template.jinja").write_text(TEMPLATE)
    theirs = PreTrainedTokenizerFast.from_pretrained(spaced_model)
    ids = plan(spaced_model, prompts=[{"chat": CHAT}]).models[0].prompts[0].ids
    assert list(ids) == theirs.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
    assert ids.count(1) == 1


def test_a_template_is_told_a_fixed_date(plan, spaced_model):
    (spaced_model / "chat_template.jinja").write_text("{{ strftime_now('%Y-%m-%d') }}")
    assert "".join(plan(spaced_model, prompts=[{"chat": CHAT}]).models[0].prompts[0].tokens) == " 2025-01-01"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (None, "no chat template"),
        (TEMPLATE, "no system role"),
        ("{% if %}", "broken"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_chat_that_cannot_be_rendered(plan, spaced_model, template, words):
    if template:
        (spaced_model / "chat_template.jinja").write_text(template)
    with pytest.raises(BadInput, match=rf"prompts\[1\].*{words}"):
        plan(spaced_model, prompts=["a", {"chat": [{"role": "system", "content": "a"}]}])


def test_choices_share_the_texts_ids_even_where_tokens_would_merge(plan, spaced_model):
    prompts = plan(spaced_model, prompts=[{"text": "a", "choices": ["b", " ab c"]}]).models[0].prompts
    assert [(p.label, p.tokens, p.choice_start) for p in prompts] == [
        ("0", ("<s>", " a", "</s>"), None),
        ("0.0", ("<s>", " a", "b"), 2),
        ("0.1", ("<s>", " a", " ab", " ", "c"), 2),
    ]


def test_built_in_prompts_that_do_not_fit_are_left_out(plan, make_model, smollm_folder):
    folder = make_model(vocab_size=49152, max_position_embeddings=512)
    shutil.copy(smollm_folder / "tokenizer.json", folder)
    entries = built_in_prompts()
    kept = {prompt.index for prompt in plan(folder).models[0].prompts}
    assert kept == {index for index, entry in enumerate(entries[:-1]) if not entry.chat}


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("c" * 126, "at most 128 tokens, and this prompt has 129"),
        ({"text": "c" * 120, "choices": ["c" * 7]}, "with choice 0 has 129"),
        pytest.param("c" * 40_000, "not 40,000 characters", id="huge"),
        ({"ids": [1, 256]}, "id 256 at position 1 is outside its vocabulary. Use ids from 0 to 255"),
    ],
)
def test_a_users_prompt_that_does_not_fit(plan, spaced_model, prompt, words):
    with pytest.raises(BadInput, match=words):
        plan(spaced_model, prompts=[prompt])


def test_a_model_without_a_tokenizer_takes_only_ids(plan, make_model):
    folder = make_model()
    assert plan(folder, prompts=[{"ids": [0, 255]}]).models[0].prompts[0].tokens == ()
    for keys in ({}, {"prompts": ["a"]}):
        with pytest.raises(BadInput, match=r"no tokenizer\.json"):
            plan(folder, **keys)


TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"b": 1, "a": 2}}}]
CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"function": {"name": "add", "arguments": '{"a": 1}'}}],
}


def test_tools_and_their_calls_reach_the_template_and_the_engines_tokenizer(plan, spaced_model):
    template = "{{ tools | tojson }}{{ messages | tojson }}"
    (spaced_model / "chat_template.jinja").write_text(template)
    config = spaced_model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 512}))
    prompts = [{"chat": [*CHAT, CALL], "tools": TOOLS}]
    [prompt] = plan(spaced_model, prompts=prompts).models[0].prompts
    assert '{"b": 1, "a": 2}' in "".join(prompt.tokens) and '"arguments": {"a": 1}' in "".join(prompt.tokens)

    sent = interface.Prompt(prompt.ids, None, prompt.chat, prompt.tools)
    scorer = engines.start(interface.Target("transformers")).load(model_in(spaced_model, gguf=False))
    assert tuple(scorer.tokenize(sent)) == prompt.ids


@pytest.mark.parametrize(
    ("prompt", "what"), [({"text": "a", "tools": TOOLS}, "tools"), ({"chat": [*CHAT, CALL]}, "tool_calls")]
)
def test_a_template_that_would_drop_tools_is_an_error(plan, spaced_model, prompt, what):
    (spaced_model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    with pytest.raises(BadInput, match=f"its chat template ignores `{what}`"):
        plan(spaced_model, prompts=[prompt])
