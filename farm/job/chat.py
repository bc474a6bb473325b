"""A model's chat template, rendered to the same text as transformers renders."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from farm.errors import BadInput
from farm.models.folder import read_json

#: The date that a template is told, so that a chat has the same ids every night.
TODAY = datetime(2025, 1, 1)
#: The folder of a model's other templates, each named for its use.
_MORE = "additional_chat_templates"


@dataclass(frozen=True)
class ChatTemplate:
    template: jinja2.Template
    #: Some models have a second template, for chats that offer tools.
    tool_template: jinja2.Template
    special_tokens: dict[str, str]
    now: datetime = TODAY

    def render(self, messages: Sequence[dict[str, Any]], tools: Sequence[Any] | None = None) -> str:
        """A template that knows no tools drops them without a word, which would be another prompt."""
        text = self._render(messages, tools)
        plain = [{key: value for key, value in each.items() if key != "tool_calls"} for each in messages]
        for what, given, without in (
            ("tools", tools, (messages, None)),
            ("tool_calls", plain != [*messages], (plain, tools)),
        ):
            if given and self._renders_as(text, *without):
                raise BadInput(
                    f"its chat template ignores `{what}`. Remove them, or name a model that has tools."
                )
        return text

    def _renders_as(self, text: str, messages: Sequence[dict[str, Any]], tools: Sequence[Any] | None) -> bool:
        with suppress(BadInput):
            return self._render(messages, tools) == text
        return False

    def _render(self, messages: Sequence[dict[str, Any]], tools: Sequence[Any] | None) -> str:
        try:
            return (self.tool_template if tools else self.template).render(
                self.special_tokens,
                messages=list(map(_with_reasoning, messages)),
                tools=list(tools) if tools else None,
                documents=None,
                add_generation_prompt=True,
                strftime_now=self.now.strftime,
            )
        except Exception as error:  # A template can raise anything that Python can.
            raise BadInput(f"its chat template refuses this chat ({error}). Change the messages.") from None


def load_template(folder: Path) -> ChatTemplate:
    config = _optional_json(folder / "tokenizer_config.json")
    source = config.get("chat_template") or _optional_json(folder / "chat_template.json").get("chat_template")
    named = {}
    if isinstance(source, list):
        named = {item.get("name"): item.get("template") for item in source if isinstance(item, dict)}
        source = named.get("default")
    try:
        if (file := folder / "chat_template.jinja").is_file():
            source = file.read_text(encoding="utf-8")
        named |= {file.stem: file.read_text(encoding="utf-8") for file in (folder / _MORE).glob("*.jinja")}
        source = source or named.get("default")
        if not isinstance(source, str):
            raise BadInput("it has no chat template. Write the prompt as text, or name an instruct model.")
        templates = map(_environment().from_string, (source, str(named.get("tool_use") or source)))
        return ChatTemplate(next(templates), next(templates), _special_tokens(folder, config))
    except (jinja2.TemplateError, OSError, ValueError, SyntaxError, RecursionError) as error:
        raise BadInput(f"its chat template is broken ({error}). Write the prompt as text.") from None


def _with_reasoning(message: dict[str, Any]) -> dict[str, Any]:
    """Templates read a turn's reasoning under different names, so transformers gives it under both."""
    given = (message.get(name) for name in ("reasoning_content", "thinking", "reasoning"))
    reasoning = next((each for each in given if each is not None), None)
    return (
        message if reasoning is None else {"thinking": reasoning, **message, "reasoning_content": reasoning}
    )


def _special_tokens(folder: Path, config: dict[str, Any]) -> dict[str, str]:
    # transformers reads the older file only when the config does not list the added tokens itself.
    older = _optional_json(folder / "special_tokens_map.json")
    tokens = older | config if "added_tokens_decoder" in config else config | older
    texts = {
        name: token.get("content") if isinstance(token, dict) else token for name, token in tokens.items()
    }
    return {name: text for name, text in texts.items() if name.endswith("_token") and isinstance(text, str)}


def _optional_json(file: Path) -> dict[str, Any]:
    return read_json(file) if file.is_file() else {}


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training, and adds nothing to the text."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it as an instance attribute

    def parse(self, parser: Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True), lineno=line)


def _environment() -> ImmutableSandboxedEnvironment:
    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **layout)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    return environment
