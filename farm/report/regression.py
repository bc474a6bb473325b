"""A regression in depth: where its error lies, and what changed since the last good run."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from farm.measure.positions import Positions, as_shown
from farm.report import scope
from farm.store.baselines import last_good, latest_run_in
from farm.store.catalogue import prompt_tokens
from farm.store.history import latest_in_series
from farm.store.stored_runs import Run, RunPrompt, prompts_of
from farm.store.sweep_history import History
from farm.store.sweeps import load_sweep
from farm.sweep import yardsticks
from farm.sweep.lineage import earlier_series
from farm.verdict.rules.pairing import Floats, in_common
from farm.verdict.rules.yardstick import Yardstick
from farm.verdict.words import SOUND

LEVELS = 4


@dataclass(frozen=True)
class Expected:
    #: Completes "3 times ...", as in the run's reason.
    name: str
    #: For each measured row; NaN where nothing is known.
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
class SettingChange:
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
    measured = as_shown(errors[prompt_id])
    return Where(
        next(prompt for prompt in prompts_of(history.connection, run.id) if prompt.prompt_id == prompt_id),
        prompt_tokens(history.connection, prompt_id),
        measured,
        _expected(history, run, prompt_id),
        named.position if named else None,
        int(measured["position"][np.argmax(np.nan_to_num(measured["kl"], nan=np.inf))]),
    )


def _weight(measured: Positions) -> tuple[bool, float]:
    return bool(measured["nonfinite"].any()), float(np.nansum(measured["rms_error"]))


def _expected(history: History, run: Run, prompt_id: int) -> Expected | None:
    """From the yardstick that the verdict rests on, so that the chart and the reason agree."""
    against = _against(history, run)
    every: list[Yardstick] = [yardsticks.against(history, run, against)] if against else []
    every += yardsticks.yardsticks(history, run, history.baselines(run), earlier_series(history, run))
    covering = (yardstick for yardstick in every if prompt_id in yardstick.usual)
    chosen = min(covering, key=lambda yardstick: yardstick.basis != run.compared_with, default=None)
    if chosen is None:
        return None
    positions, usual = history.errors(run.id)[prompt_id]["position"], chosen.usual[prompt_id]
    mine, theirs = in_common(positions, usual.position)
    error = np.full(len(positions), np.nan)
    error[mine] = usual.error[theirs]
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


def changes(history: History, good: Run, run: Run) -> list[SettingChange]:
    """Software, resolved settings and tags, with the keys that `run_facts` gives them."""
    before, after = (dict(_facts(history, each)) for each in (good, run))
    keys = sorted(after.keys() | before.keys(), key=lambda key: (not key.startswith("software."), key))
    return [
        SettingChange(key, before.get(key), after.get(key))
        for key in keys
        if before.get(key) != after.get(key)
    ]


def _facts(history: History, run: Run) -> Iterator[tuple[str, str]]:
    sets: Mapping[str, int | None] = {
        "software": run.software_id,
        "setting": run.settings_id,
        "tag": load_sweep(history.connection, run.sweep_id).tags_id,
    }
    for prefix, set_id in sets.items():
        yield from ((f"{prefix}.{key}", value) for key, value in history.facts(set_id).items())


@dataclass(frozen=True)
class ShadedToken:
    position: int
    id: int
    text: str | None
    error: float
    #: 0 is within rounding, LEVELS is the worst, and None is a row with NaN or infinity.
    level: int | None


@dataclass(frozen=True)
class Heat:
    tokens: list[ShadedToken]
    #: The largest error of each level from 1 up. Empty if every token is within rounding.
    steps: list[float]
    #: How many tokens the whole prompt has.
    length: int


def heat(where: Where) -> Heat:
    """Grades each token by the error in the logits that follow it.

    Levels are even steps up to the worst error: on a logarithmic scale, a gross fault would be one colour.
    """
    errors = where.measured["rms_error"]
    positions = [int(position) for position in where.measured["position"]]
    rounding = np.nan_to_num(where.expected.error) * where.expected.size if where.expected else 0.0
    beyond = np.isfinite(errors) & (errors > rounding)
    steps = np.linspace(0, errors[beyond].max(), LEVELS + 1)[1:] if beyond.any() else np.empty(0)
    levels = np.where(beyond, np.searchsorted(steps, errors) + 1, 0)
    centre = bisect_left(positions, where.worst if where.named is None else where.named)
    start = max(0, min(centre - scope.MOST_TOKENS // 2, len(errors) - scope.MOST_TOKENS))
    tokens = [
        ShadedToken(
            positions[at],
            *where.tokens[positions[at]],
            errors[at],
            int(levels[at]) if np.isfinite(errors[at]) else None,
        )
        for at in range(start, min(len(errors), start + scope.MOST_TOKENS))
    ]
    return Heat(tokens, steps.tolist(), len(errors))
