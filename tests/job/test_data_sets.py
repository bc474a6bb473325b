"""Prompt sets in the shapes that people keep them."""

import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.job.entries import PromptEntry

SETS = Path(__file__).parents[1] / "fixtures" / "prompts"
HI, BRIEF = {"role": "user", "content": "Hi"}, {"role": "system", "content": "Be brief"}
CALL = {"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}


def answered(text):
    return [PromptEntry(chat=(HI, {"role": "assistant", "content": text}))]


MEANT = {
    "array.json": [PromptEntry("a"), PromptEntry("b")],
    "batch.jsonl": [PromptEntry(chat=(HI,))],
    "padded.jsonl": [PromptEntry(ids=(5, 6))],
    "parts.jsonl": [PromptEntry(chat=(HI,))],
    "sharegpt.jsonl": answered("Hello"),
    "system.jsonl": [PromptEntry(chat=(BRIEF, HI))],
    "tokenised.jsonl": [PromptEntry(ids=(1, 2))],
    "toolcalls.jsonl": [PromptEntry(chat=(HI, CALL, {"role": "tool", "tool_call_id": "1", "content": "4"}))],
    "tools.jsonl": [PromptEntry(chat=(HI,), tools=({"type": "function", "function": {"name": "f"}},))],
    "trl.jsonl": answered("Yo"),
    "ultrachat.jsonl": answered("Yo"),
    "wikitext.jsonl": [PromptEntry(" = Title = \n")],
}


def read(file, content=None):
    if content is not None:
        file.write_text(content if isinstance(content, str) else json.dumps(content))
    data = {"models": "canary:llama", "targets": "hf", "prompts": file.name}
    return list(job_from_dict(data, file.parent, "job").prompts)


@pytest.mark.parametrize("file", sorted(SETS.iterdir()), ids=lambda file: file.name)
def test_each_set_gives_what_its_owner_means_and_so_does_its_parquet(file, tmp_path):
    assert read(file) == MEANT[file.name]
    text = file.read_text()
    records = json.loads(text) if file.suffix == ".json" else list(map(json.loads, text.splitlines()))
    parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "p.parquet")
    assert read(tmp_path / "p.parquet") == MEANT[file.name]


def test_tables_have_masks_and_system_prompts_too(tmp_path):
    assert read(tmp_path / "a.csv", "input_ids,attention_mask\n0 0 5 6,0 0 1 1") == MEANT["padded.jsonl"]
    assert read(tmp_path / "b.csv", "system,prompt\nBe brief,Hi\n,Yo") == [
        *MEANT["system.jsonl"],
        PromptEntry("Yo"),
    ]


@pytest.mark.parametrize(
    "cells", [['"Well', "he said", 'nothing"'], ['"Hello," she said', "b"], ['"open', "never closed"]]
)
def test_a_stray_quote_in_a_tsv_is_part_of_its_prompt(tmp_path, cells):
    for row in ("{1}\t{0}", "{0}\t{1}"):
        lines = [row.format(text, "id") for text in ("text", *cells)]
        assert [prompt.text for prompt in read(tmp_path / "p.tsv", "\n".join(lines))] == cells


def test_a_spreadsheets_tsv_can_still_have_a_cell_of_two_lines(tmp_path):
    content = 'id\ttext\n1\t"a\nb"\n2\t"say ""c"""\n'
    assert [prompt.text for prompt in read(tmp_path / "p.tsv", content)] == ["a\nb", 'say "c"']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.tsv", 'text\n"a\nb"\n', "p.tsv:2: a quote opens here and closes on line 3"),
        ("p.parquet", "text", "cannot be read as Parquet"),
        ("p.json", '[\n{"text": "a"},\n]', "p.json:3: not valid JSON"),
        ("p.jsonl", {"input_ids": [1, 2], "attention_mask": [1]}, "a 0 or a 1 for each id"),
        ("p.jsonl", {"prompt": "Other", "messages": [HI]}, "exactly one of"),
        ("p.jsonl", {"system": "Be long", "messages": [BRIEF, HI]}, "another system message"),
        ("p.jsonl", {"text": "What is this?", "image": "cat.png"}, "only text, so 'image' would be lost"),
        ("p.jsonl", {"messages": [HI | {"content": [{"type": "image_url"}]}]}, "never images or audio"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path / name, content)
