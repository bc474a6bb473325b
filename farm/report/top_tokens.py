"""The likeliest next tokens of a run and of its reference, from their stored logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farm.errors import FarmError
from farm.plan import Source
from farm.report.regression import Where
from farm.store.blocks import Blocks
from farm.store.database import Connection
from farm.store.matrices import RowReader
from farm.store.measurements import reference_matrix_of
from farm.verdict.rules.pairing import Floats

SHOWN = 5


@dataclass(frozen=True)
class Candidate:
    id: int
    text: str | None
    #: Both None when the logits are gone, and only the top token is known.
    logit: float | None = None
    probability: float | None = None
    #: Its place on the other side, from 1.
    other_rank: int | None = None


@dataclass(frozen=True)
class TopTokens:
    position: int
    reference: list[Candidate]
    run: list[Candidate]
    #: Why the logits could not be read.
    missing: str | None = None


def top_tokens(connection: Connection, blocks: Blocks, where: Where, source: Source) -> TopTokens:
    """At the prompt's worst position."""
    matrix_ids = reference_matrix_of(connection, where.prompt.measurement_id), where.prompt.matrix_id
    try:
        reference, run = (_row(connection, blocks, matrix_id, where.worst) for matrix_id in matrix_ids)
    except FarmError as error:
        (row,) = where.measured[where.measured["position"] == where.worst]
        ids = [int(row[name]) for name in ("reference_top_token", "top_token")]
        texts = _texts(where, source, ids)
        first, second = ([Candidate(token, texts.get(token))] for token in ids)
        return TopTokens(where.worst, first, second, str(error))
    # An engine may pad its vocabulary.
    run = run[: len(reference)]
    reference = reference[: len(run)]
    texts = _texts(where, source, [*_best(reference), *_best(run)])
    return TopTokens(where.worst, _candidates(reference, run, texts), _candidates(run, reference, texts))


def _row(connection: Connection, blocks: Blocks, matrix_id: int, position: int) -> Floats:
    return RowReader(connection, matrix_id).whole_row(blocks, position)


def _best(row: Floats) -> list[int]:
    """A NaN comes first, since it is what there is to see."""
    return [int(token) for token in np.argsort(-np.nan_to_num(row, nan=np.inf), kind="stable")[:SHOWN]]


def _candidates(row: Floats, other: Floats, texts: dict[int, str | None]) -> list[Candidate]:
    with np.errstate(invalid="ignore"):
        probabilities = np.exp(row - np.logaddexp.reduce(row))
    return [
        Candidate(
            token,
            texts.get(token),
            row[token],
            probabilities[token],
            None if np.isnan(other[token]) else int((other > other[token]).sum()) + 1,
        )
        for token in _best(row)
    ]


def _texts(where: Where, source: Source, ids: Sequence[int]) -> dict[int, str | None]:
    """The archive knows the prompt's own tokens. Any other needs the tokenizer."""
    return token_texts(source, ids) | dict(where.tokens)


def token_texts(source: Source, ids: Sequence[int]) -> dict[int, str | None]:
    """Empty if the model's tokenizer is not on this machine."""
    wanted = tuple(token for token in ids if token >= 0)
    if not wanted or (folder := _tokenizer_folder(source)) is None:
        return {}
    from farm.job.entries import PromptEntry
    from farm.job.model_config import Shape
    from farm.job.token_ids import Encoder

    shape = Shape("", max(wanted) + 1, longest=None, stable_length=None, routed=False)
    try:
        texts = Encoder(folder, shape).prompts(0, PromptEntry(ids=wanted))[0].tokens
    except FarmError:
        return {}
    return {token: text or None for token, text in zip(wanted, texts, strict=False)}


def _tokenizer_folder(source: Source) -> Path | None:
    """Only what is on this machine already: a report waits for no download."""
    if source.kind != "hub":
        return Path(source.location) if source.kind == "folder" else None
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache(source.location, "tokenizer.json", revision=source.revision)
    return Path(file).parent if isinstance(file, str) else None
