from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from farm.verdict.audits.tokenizer import edits, judge_tokenizer
from farm_workers.audits.observations import Tokenised, TokenizerAudit
from farm_workers.audits.tokenizer import audit_tokenizer
from farm_workers.interface import Prompt

TEXTS = {1: "<s>", 5: "a", 6: " ", 7: "  ", 8: " Jan", 9: " Dec", 10: "2", 11: "5"}


def audit(*pairs, dated=False):
    return TokenizerAudit(tuple(Tokenised(n, *pair, dated) for n, pair in enumerate(pairs)), 1, TEXTS)


@pytest.mark.parametrize(
    ("expected", "ids", "words"),
    [
        (
            (1, 5),
            (1, 1, 5),
            "doubled BOS in prompt 0: at position 0 the engine gives [1 '<s>', 1 '<s>'] where",
        ),
        ((1, 5), (5,), "missing BOS in prompt 0: at position 0 the engine gives nothing where"),
        ((5,), (1, 5), "extra BOS"),
        (
            (5, 7, 5),
            (5, 6, 6, 5),
            "at position 1 the engine gives [6 ' ', 6 ' '] where the model's tokenizer",
        ),
        ((5, 6), (5, 6, 99), "at position 2 the engine gives [99] where the model's tokenizer gives nothing"),
        ((5, 6), (), "at position 0 the engine gives nothing"),
    ],
)
def test_the_first_difference_is_shown(expected, ids, words):
    outcome = judge_tokenizer(audit((expected, ids), ((5,), (5,))))
    assert not outcome.passed and words in outcome.text and outcome.text.endswith("1 of 2 prompts differ")


def test_a_bos_fault_does_not_hide_another():
    text = judge_tokenizer(audit(((1, 5), (1, 1, 5)), ((7,), (6, 6)))).text
    assert "doubled BOS in prompt 0" in text and "other ids in prompt 1" in text


def test_a_templates_date_may_differ_but_nothing_else():
    today = ((1, 10, 8, 5), (1, 10, 11, 9, 5))
    assert judge_tokenizer(audit(today, dated=True)).passed
    assert not judge_tokenizer(audit(today)).passed
    assert "doubled BOS" in judge_tokenizer(audit((today[0], (1, *today[1])), dated=True)).text


def test_a_known_difference_is_the_same_in_another_prompt():
    known = edits(audit(((5, 7, 5), (5, 6, 6, 5))))
    assert edits(audit(((10, 11, 7), (10, 11, 6, 6)))) == known
    assert not edits(audit(((5, 7, 5), (1, 5, 6, 6, 5)))) <= known


@pytest.fixture
def decoding(tmp_path):
    """Audits an engine that spoils the text of a byte-level tokenizer, which folds capitals."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: token for token, letter in enumerate(letters)}, []))
    tokenizer.normalizer, tokenizer.decoder = normalizers.Lowercase(), decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def run(spoil, *texts):
        engine = SimpleNamespace(
            tokenize=lambda prompt: prompt.ids, detokenize=lambda ids: spoil(tokenizer.decode(ids))
        )
        prompts = [Prompt(tuple(tokenizer.encode(f"<s>{text}").ids), text) for text in texts]
        return audit_tokenizer(engine, dict(enumerate(prompts)), tmp_path)

    return run


@pytest.mark.parametrize("spoil", [str, " {}".format], ids=["exact", "with a space first"])
def test_only_text_that_the_tokenizer_keeps_whole_must_come_back(decoding, spoil):
    outcome = judge_tokenizer(decoding(spoil, " 雨 , é", "Folded", "a <s> b", "x" * 600))
    assert outcome.passed and outcome.text.endswith("and those of 1 decode to their text")


def test_text_that_decoding_changes_is_shown_and_known_again(decoding):
    def tidied(text):
        return text.replace(" ,", ",")

    found = decoding(tidied, "fine", "one , two")
    assert judge_tokenizer(found).text == (
        "decoding changes the text of prompt 1: at character 3 the engine gives 'one, two' for 'one , two'; "
        "1 of 2 texts differ"
    )
    assert edits(decoding(tidied, "a , b , c")) == edits(found)
    assert not edits(decoding(lambda text: text.replace("é", "?"), "café")) <= edits(found)


def test_another_chat_template_is_called_that_with_both_renderings():
    texts = {1: "<s>", 5: "[INST]", 6: "Hi", 7: "<|user|>", 8: "H", 9: "i", 10: "Â", 11: "°"}

    def said(ids, *, is_chat=True):
        prompt = Tokenised(0, (1, 5, 6), ids, is_chat=is_chat)
        return judge_tokenizer(TokenizerAudit((prompt,), 1, texts)).text

    both = "the engine renders '<|user|>Hi' where the model's renders '<s>[INST]Hi'"
    assert said((7, 6)).startswith(f"another chat template in prompt 0: {both}")
    assert said((5, 6)).startswith("missing BOS") and said((1, 5, 8, 9)).startswith("other ids")
    assert said((7, 6), is_chat=False).startswith("missing BOS")
    assert "the engine renders '°'" in said((10, 11))
