"""Prompt files as people and spreadsheets save them."""

import pytest

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.job.entries import PromptEntry

TEXTS = [" Où est  ", 'Say "hi", then; stop']
FILES = {
    "p.txt": ' Où est  \n\n   \nSay "hi", then; stop\n',
    "p.jsonl": '{"Prompt": " Où est  ", "id": 1}\n\n"Say \\"hi\\", then; stop"',
    "p.CSV": 'id,text\n1, Où est  \n,\n2,"Say ""hi"", then; stop"\n',
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, prompts=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        data = {"models": "canary:llama", "targets": "hf", "prompts": prompts or name}
        return job_from_dict(data, tmp_path, "job").prompts

    return read


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, name, encoding, line_end):
    assert [p.text for p in read(name, FILES[name].replace("\n", line_end).encode(encoding))] == TEXTS


@pytest.mark.parametrize(
    "content",
    [
        'ID;Text\n1; Où est  \n2;"Say ""hi"", then; stop"',
        'sep=;\nID;PROMPT;\n1; Où est  ;\n2;"Say ""hi"", then; stop";',
        'Our prompts, May\n\n"Text"\t"n"\n Où est  \t1\nSay "hi", then; stop\t2',
        'Prompts,,\n,,\nid,text,note\n1, Où est  ,\n2,"Say ""hi"", then; stop"',
        'Prompts\ntext\n Où est  \nSay "hi", then; stop',
        'prompts\n Où est  \n"Say ""hi"", then; stop"',
        'id, text\n1, " Où est  "\n2, "Say ""hi"", then; stop"',
    ],
)
def test_csv_layouts(read, content):
    assert [p.text for p in read("p.csv", content)] == TEXTS


def test_only_line_ends_split_a_text_file(read):
    text = "a\x0cb\u2028c\x85d"
    assert [p.text for p in read("p.txt", f"{text}\n# e\n")] == [text, "# e"]


def test_a_zero_byte_can_be_written_as_an_escape(read):
    assert read("p.jsonl", '"a\\u0000"')[0].text == "a\0"


def test_line_breaks_in_a_cell(read):
    assert read("p.csv", 'text\r\n"a\r\nb"\r\n')[0].text == "a\nb"
    assert read("p.csv", 'text\n"a\r\nb"\n')[0].text == "a\r\nb"


def test_every_kind_of_prompt_in_a_file(read):
    chat = ({"role": "user", "content": "Hi"},)
    expected = (PromptEntry("007", choices=(" a",)), PromptEntry(ids=(1, 5)), PromptEntry(chat=chat))
    message = '[{"role": "user", "content": "Hi"}]'
    lines = f'{{"text": "007", "choices": [" a"]}}\n{{"input_ids": [1, 5.0]}}\n{{"messages": {message}}}'
    assert read("p.jsonl", lines) == expected
    cell = message.replace('"', '""')
    assert read("p.csv", f'text,choices,ids,chat\n007,"["" a""]"\n,,1 5\n,,,"{cell}"') == expected


def test_files_and_inline_prompts_mix(read):
    assert [p.text for p in read("p.txt", "b", ["a", {"file": "p.txt"}, {"text": "p.txt"}])] == [
        "a",
        "b",
        "p.txt",
    ]
    with pytest.raises(BadInput, match="a file or a prompt"):
        read("p.txt", "b", ["p.txt"])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("p.txt", "\n \n", "no prompts in"),
        ("p.txt", "a\ncafé".encode("cp1252"), "p.txt:2: not valid UTF-8"),
        ("p.txt", "a\nb".encode("utf-16-le"), "p.txt:1: holds a zero byte, as UTF-16 without"),
        ("p.txt", "a\nb".encode("utf-16-be"), "p.txt:1: holds a zero byte, as UTF-16 without"),
        ("p.jsonl", '"a"\n{"text": "b",}', "p.jsonl:2: not valid JSON"),
        ("p.jsonl", '{"text": "a", "text": "b"}', "p.jsonl:1: duplicate key 'text'"),
        ("p.jsonl", '{"txet": "a"}', "Did you mean 'text'?"),
        ("p.jsonl", '{"text": "a", "choises": ["b"]}', "Did you mean 'choices'?"),
        ("p.jsonl", '{"text": 7}', "p.jsonl:1: text: must be text"),
        ("p.jsonl", '{"ids": [true]}', "not a token id"),
        pytest.param("p.jsonl", "[" * 100_000, "nested too deeply", id="deep"),
        ("p.csv", "text\n", "no prompts in"),
        ("p.csv", "a,b\n1,2", "p.csv:1: no header"),
        ("p.csv", 'id,text\n1,"a\nb"\n2,Hello, world', "p.csv:4: more cells"),
        ("p.csv", 'text\na\n"Hi" she said', "p.csv:3: a quote"),
        ("p.csv", "Prompt\nid,text\n1,a", "both look like the header"),
        ("p.csv", "text,prompt\na,b", "two fields"),
        ("p.csv", "```\ntext\na\n```", "Markdown"),
        ("p.csv", b"PK\x03\x04", "workbook"),
    ],
)
def test_refusals(read, name, content, words):
    with pytest.raises(BadInput) as raised:
        read(name, content)
    assert words in str(raised.value)


def test_the_number_of_prompts_has_a_limit(read, monkeypatch):
    monkeypatch.setattr("farm.job.prompt_files.MOST_PROMPTS", 3)
    with pytest.raises(BadInput, match=r"p\.txt:4: more prompts"):
        read("p.txt", "a\n" * 9)
