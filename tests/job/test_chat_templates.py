"""The farm renders a chat as transformers does."""

from transformers import AutoTokenizer

from farm.job.chat import load_template
from tests.support.spelling_model import spelling_model

TURNS = "{% for m in messages %}[{{ m.thinking }}|{{ m.reasoning_content }}|{{ m.content }}]{% endfor %}"


def test_reasoning_goes_under_both_names_and_tools_get_their_own_template(tmp_path):
    folder = spelling_model(tmp_path / "model")
    (folder / "chat_template.jinja").write_text(TURNS)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("{{ tools | length }} tools" + TURNS)
    names = ("thinking", "reasoning_content", "reasoning")
    chat = [{"role": "assistant", "content": "a", name: name[-1]} for name in names]
    ours, theirs = load_template(folder), AutoTokenizer.from_pretrained(folder)
    for tools in (None, [{"type": "function", "function": {"name": "f"}}]):
        assert ours.render(chat, tools) == theirs.apply_chat_template(chat, tools=tools, tokenize=False)
    assert ours.render(chat, tools) == "1 tools[g|g|a][t|t|a][g|g|a]"
