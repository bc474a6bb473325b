"""Weights, prompts and sets of facts: what runs share, each stored once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from farm.plan import PlannedModel, PlannedPrompt, content_hash
from farm.store.rows import insert_missing, intern
from farm.store.schema import fact_sets, facts, prompts, tokens, weights
from farm.store.series import carry_on_with_adapter


@dataclass(frozen=True)
class StoredModel:
    weights_id: int
    #: One for each of the model's prompts. Prompts with the same ids share an id.
    prompt_ids: tuple[int, ...]


def store_model(connection: Connection, model: PlannedModel) -> StoredModel:
    key = {"hash": model.source.weights_hash}
    weights_id, made = intern(connection, weights, key, architecture=model.architecture, routed=model.routed)
    if made:
        carry_on_with_adapter(connection, model, weights_id)
    return StoredModel(weights_id, tuple(_store_prompt(connection, weights_id, p) for p in model.prompts))


def find_weights(connection: Connection, weights_hash: str) -> int | None:
    found: int | None = connection.scalar(select(weights.c.id).filter_by(hash=weights_hash))
    return found


def _store_prompt(connection: Connection, weights_id: int, prompt: PlannedPrompt) -> int:
    # Other kept positions need other rows of the reference, so they make another prompt.
    identity = prompt.ids if prompt.kept is None else [prompt.ids, prompt.kept]
    key = {"weights_id": weights_id, "ids_hash": content_hash(identity)}
    prompt_id, made = intern(connection, prompts, key, ids=list(prompt.ids))
    if made:
        texts = prompt.tokens or (None,) * len(prompt.ids)
        rows = [
            {"prompt_id": prompt_id, "position": position, "token_id": token_id, "text": text}
            for position, (token_id, text) in enumerate(zip(prompt.ids, texts, strict=True))
        ]
        insert_missing(connection, tokens, rows)
    return prompt_id


def prompts_with(connection: Connection, weights_id: int, ids: Iterable[Sequence[int]]) -> set[int]:
    """The stored prompts that have these token ids."""
    wanted = {content_hash(tuple(each)) for each in ids}
    query = select(prompts.c.id, prompts.c.ids_hash).filter_by(weights_id=weights_id)
    return {prompt_id for prompt_id, ids_hash in connection.execute(query) if ids_hash in wanted}


def prompts_by_text(connection: Connection, weights_id: int) -> list[list[int]]:
    """The ids of each group of prompts that have the same tokens, and keep other rows."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for prompt_id, ids in connection.execute(
        select(prompts.c.id, prompts.c.ids).filter_by(weights_id=weights_id)
    ):
        groups.setdefault(tuple(ids), []).append(prompt_id)
    return [group for group in groups.values() if len(group) > 1]


def prompt_tokens(connection: Connection, prompt_id: int) -> list[tuple[int, str | None]]:
    """Each token's id, and its text if the model has a tokenizer."""
    query = (
        select(tokens.c.token_id, tokens.c.text).filter_by(prompt_id=prompt_id).order_by(tokens.c.position)
    )
    return [(token_id, text) for token_id, text in connection.execute(query)]


def store_facts(connection: Connection, values: Mapping[str, str]) -> int:
    set_id, made = intern(connection, fact_sets, {"hash": content_hash(dict(values))})
    if made:
        insert_missing(
            connection, facts, [{"set_id": set_id, "key": k, "value": v} for k, v in values.items()]
        )
    return set_id


def load_facts(connection: Connection, set_id: int | None) -> dict[str, str]:
    query = select(facts.c.key, facts.c.value).filter_by(set_id=set_id).order_by(facts.c.key)
    return {key: value for key, value in connection.execute(query)}  # noqa: C416 - a result is no mapping
