"""A regression in depth: where its error lies, and what changed since the last good run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from farm.measure.positions import Positions
from farm.store.baselines import last_good, latest_run_in
from farm.store.catalogue import prompt_tokens
from farm.store.history import latest_in_series
from farm.store.records import Run, RunPrompt, prompts_of
from farm.store.sweep_history import History
from farm.store.sweeps import load_sweep
from farm.sweep import yardsticks
from farm.verdict.rules.pairing import Floats
from farm.verdict.rules.yardstick import Yardstick
from farm.verdict.words import SOUND


@dataclass(frozen=True)
class Expected:
    #: Completes "3 times ...", as in the run's reason.
    name: str
    #: By position; NaN where nothing is known.
    error: Floats
    #: The ratio to that error which honest changes stay under.
    size: float


@dataclass(frozen=True)
class Where:
    """The prompt that shows a regression best."""

    prompt: RunPrompt
    tokens: list[tuple[int, str | None]]
    measured: Positions
    expected: Expected | None
    #: The position that the reason names, and the one whose distribution is furthest off.
    named: int | None
    worst: int


@dataclass(frozen=True)
class Change:
    key: str
    before: str | None
    after: str | None


def where(history: History, run: Run) -> Where | None:
    """None for an audit, which has no logits."""
    errors = history.errors(run.id)
    if not errors:
        return None
    named = next((symptom for symptom in run.symptoms if symptom.prompt_id in errors), None)
    prompt_id = (named and named.prompt_id) or max(errors, key=lambda p: _weight(errors[p]))
    measured = errors[prompt_id]
    return Where(
        next(prompt for prompt in prompts_of(history.connection, run.id) if prompt.prompt_id == prompt_id),
        prompt_tokens(history.connection, prompt_id)[: len(measured)],
        measured,
        _expected(history, run, prompt_id),
        named.position if named else None,
        int(np.argmax(np.nan_to_num(measured["kl"], nan=np.inf))),
    )


def _weight(measured: Positions) -> tuple[bool, float]:
    return bool(measured["nonfinite"].any()), float(np.nansum(measured["rms_error"]))


def _expected(history: History, run: Run, prompt_id: int) -> Expected | None:
    """From the yardstick that the verdict rests on, so that the chart and the reason agree."""
    against = _against(history, run)
    every: list[Yardstick] = [yardsticks.against(history, run, against)] if against else []
    every += yardsticks.yardsticks(history, run, history.baselines(run))
    covering = (yardstick for yardstick in every if prompt_id in yardstick.usual)
    chosen = min(covering, key=lambda yardstick: yardstick.basis != run.compared_with, default=None)
    if chosen is None:
        return None
    error = np.full(len(history.errors(run.id)[prompt_id]), np.nan)
    known = chosen.usual[prompt_id].error[: len(error)]
    error[: len(known)] = known
    return Expected(chosen.usual_name, error, chosen.tolerance.size)


def _against(history: History, run: Run) -> Run | None:
    return next((other for other in history.against(run) if other.verdict in SOUND), None)


def last_good_run(history: History, run: Run) -> Run | None:
    """The run that `run` was held against, or else the latest that passed before it."""
    if against := _against(history, run):
        return against
    if baseline := last_good(run, history.baselines(run)):
        return latest_run_in(history.connection, baseline)
    return latest_in_series(history.connection, run.series_id, history.mark(run), SOUND)


def changes(history: History, good: Run, run: Run) -> list[Change]:
    """Software, resolved settings and tags, with the keys that `run_facts` gives them."""
    before, after = (dict(_facts(history, each)) for each in (good, run))
    keys = sorted(after.keys() | before.keys(), key=lambda key: (not key.startswith("software."), key))
    return [Change(key, before.get(key), after.get(key)) for key in keys if before.get(key) != after.get(key)]


def _facts(history: History, run: Run) -> Iterator[tuple[str, str]]:
    sets: Mapping[str, int | None] = {
        "software": run.software_id,
        "setting": run.settings_id,
        "tag": load_sweep(history.connection, run.sweep_id).tags_id,
    }
    for prefix, set_id in sets.items():
        yield from ((f"{prefix}.{key}", value) for key, value in history.facts(set_id).items())
