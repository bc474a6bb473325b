"""What the archive alone says of a run: its worst prompt, the top tokens there, and what changed."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from tokenizers import Tokenizer

from farm import models
from farm.diagnose.explain.explanation import PositionError, TopToken
from farm.diagnose.explain.ruler import Ruler, rms
from farm.diagnose.setups import Setup
from farm.engines import traits
from farm.plan import PlannedModel, PlannedPrompt
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Connection, Database
from farm.store.dequantised import dequantised_errors
from farm.store.matrices import RowReader
from farm.store.pins import REFERENCE, pinned
from farm.store.series import declared_settings
from farm.store.stored_runs import Run, prompts_of
from farm.store.sweep_history import History
from farm.sweep.reasons import changes
from farm.verdict.rules.pairing import Floats, usual_of
from farm_workers.secrets import hide

_TOP_TOKENS = 5
#: No usual error is taken to be below float32's last bit.
_FLOOR = 2.0**-23


@dataclass(frozen=True)
class WorstPrompt:
    prompt: PlannedPrompt
    #: The run's other prompts.
    others: tuple[PlannedPrompt, ...]
    #: One for each position that the run scored.
    errors: tuple[PositionError, ...]
    #: The first position that is clearly wrong, if any is, and the one with the most error for its usual.
    first: int | None
    worst: int
    matrix_id: int
    reference_matrix_id: int


def worst_prompt(
    connection: Connection, run: Run, model: PlannedModel, good: Run | None
) -> WorstPrompt | None:
    """The one with the most error for its usual error. None for a run that has no logits."""
    history = History(connection, run.sweep_id)
    errors, scored = history.errors(run.id), prompts_of(connection, run.id)
    if not scored or run.reference_id is None:
        return None
    # What quantised weights cost is left out where that is possible, as it is from the verdict.
    role = history.role(run)
    errors = errors if role == REFERENCE else dequantised_errors(connection, run, role)
    usual = dict(history.rounding(run))
    if good and good.reference_id == run.reference_id and role == REFERENCE:
        usual |= usual_of(history.errors(good.id))

    def beside_usual(prompt_id: int) -> tuple[Floats, Floats]:
        rows = errors[prompt_id]
        floor = _FLOOR * np.fmax(rows["reference_spread"], np.finfo(np.float32).tiny)
        known = usual.get(prompt_id)
        expected = (
            np.fmax(np.interp(rows["position"], known.position, known.error), floor) if known else floor
        )
        return np.where(rows["nonfinite"] > 0, np.inf, rows["rms_error"]), expected

    chosen = max(scored, key=lambda one: float(np.divide(*map(rms, beside_usual(one.prompt_id)))))
    prompt, (error, expected) = model.prompts[chosen.slot], beside_usual(chosen.prompt_id)
    ratios, known = error / expected, chosen.prompt_id in usual
    wrong = np.flatnonzero(
        ratios > Ruler(str(run.precision)).limit(ratios.max()) if known else np.isinf(ratios)
    )
    tokens, at = prompt_tokens(connection, chosen.prompt_id), errors[chosen.prompt_id]["position"].tolist()
    return WorstPrompt(
        prompt,
        tuple(model.prompts[one.slot] for one in scored if one.prompt_id != chosen.prompt_id),
        tuple(
            PositionError(
                p, tokens[p][0], tokens[p][1], float(error[row]), float(expected[row]) if known else None
            )
            for row, p in enumerate(at)
        ),
        at[wrong[0]] if len(wrong) else None,
        at[ratios.argmax()],
        chosen.matrix_id,
        pinned(connection, run.reference_id, role)[chosen.prompt_id].matrix_id,
    )


def stored_row(database: Database, matrix_id: int, position: int) -> Floats:
    """Raises `FarmError` if the logits have been pruned."""
    return database.read(partial(RowReader, matrix_id=matrix_id)).whole_row(Blocks(database), position)


def top_tokens(row: Floats, tokenizer: Tokenizer | None) -> tuple[TopToken, ...]:
    with np.errstate(invalid="ignore"):
        probabilities = np.exp(row - np.logaddexp.reduce(row))
    return tuple(
        TopToken(token, tokenizer.decode([token], False) if tokenizer else None, float(probabilities[token]))
        for token in np.argsort(-row, kind="stable")[:_TOP_TOKENS].tolist()
    )


def tokenizer_of(model: PlannedModel) -> Tokenizer | None:
    """None if the model has none, or its files are out of reach: ids then have to do."""
    if any(prompt.tokens for prompt in model.prompts):
        with suppress(Exception):  # tokenizers raises nothing narrower
            return Tokenizer.from_file(str(models.fetch(model.source, weights=False) / "tokenizer.json"))
    return None


def what_changed(good: Setup, bad: Setup) -> tuple[str, ...]:
    def facts(setup: Setup) -> dict[str, object]:
        software = dict(setup.software)
        software["engine"] = f"{setup.target.engine} {software.pop('engine_version', 'unknown')}"
        if good.run is None:
            # A reference's settings differ by design.
            return dict(software)
        locked = dict(line.split("==", 1) for line in hide(setup.lock) if "==" in line)
        locked.pop(traits(setup.target.engine).package or "", None)
        return (
            declared_settings(setup.target)
            | (locked if good.lock and bad.lock else {})
            | software
            | setup.settings
        )

    return tuple(changes(facts(good), facts(bad)))
