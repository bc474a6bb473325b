"""Runs as the rest of the farm reads them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam

from farm.errors import BadInput
from farm.measure.positions import Positions
from farm.store.measurements import load_measurements
from farm.store.rows import select_fields
from farm.store.schema import judgements, run_choices, run_prompts, runs, series, sweeps, weights
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.words import Change, Verdict, shown
from farm_workers.protocol import Failure


class RunState(StrEnum):
    PENDING = "pending"
    SCORED = "scored"
    SKIPPED = "skipped"
    ERROR = "error"


@dataclass(frozen=True)
class Run:
    id: int
    sweep_id: int
    rerun_of: int | None
    model: str
    weights_id: int
    target: str
    against: str | None
    engine: str
    path: str
    #: On a path of several calls, each call is a run of its own: its name, and the run that it is part of.
    call: str | None
    call_of: int | None
    dtype: str | None
    quant: str | None
    node: str | None
    node_class: str | None
    hardware: str | None
    state: RunState
    failure: Failure | None
    cause: str | None
    log: str | None
    started_at: datetime
    series_id: int | None
    reference_id: int | None
    software_id: int | None
    settings_id: int | None
    #: Set while the run counts towards a baseline.
    baseline_id: int | None
    #: The place of its sweep in the order of judging. None until the run has been judged.
    judged_order: int | None
    engine_version: str | None
    precision: str | None
    weights_bytes: int | None
    logits_hash: str | None
    position_count: int | None
    mean_kl: float | None
    rms_error: float | None
    max_abs_diff: float | None
    top1_agreement: float | None
    dequantised_mean_kl: float | None
    dequantised_rms_error: float | None
    # Of its sweep, weights and series.
    job: str
    trial: bool
    architecture: str
    routed: bool
    family: str | None
    settings: dict[str, Any] | None
    # Of its latest judgement.
    verdict: Verdict | None
    reason: str | None
    symptoms: tuple[Symptom, ...]
    finding_id: int | None
    allowed_by: int | None
    change: Change | None
    likely_cause: str | None
    compared_with: str | None
    error_ratio: float | None
    detectable_ratio: float | None
    detectable_scale: float | None
    unverified: bool | None

    @property
    def way(self) -> str:
        """Its path, with its call if it has one."""
        return f"{self.path} ({self.call})" if self.call else self.path

    @property
    def accepted(self) -> bool:
        return self.allowed_by is not None

    @property
    def shown(self) -> str | None:
        return shown(self.verdict, self.accepted)

    @property
    def is_faulty(self) -> bool:
        """Whether something is wrong with the engine, accepted or not. Going over a budget is no fault."""
        return any(symptom.kind != Kind.BUDGET for symptom in self.symptoms)

    @property
    def engine_failed(self) -> bool:
        """Whether it ended in an error that its engine caused."""
        return self.failure in (Failure.EXCEPTION, Failure.CRASH, Failure.REFUSED)

    @property
    def device(self) -> str:
        return str((self.settings or {}).get("device", "cpu"))


#: Leaves out calls and reruns, which no job asked for by name.
ASKED = runs.c.rerun_of.is_(None) & runs.c.call_of.is_(None)
_RUNS = select_fields(Run, runs, sweeps, weights, series, judgements).select_from(
    runs.join(sweeps, sweeps.c.id == runs.c.sweep_id)
    .join(weights, weights.c.id == runs.c.weights_id)
    .outerjoin(series, series.c.id == runs.c.series_id)
    .outerjoin(judgements, judgements.c.id == runs.c.judgement_id)
)
# Judging asks these often, and building a query takes far longer than running it.
_WITH_CALLS = _RUNS.where(runs.c.sweep_id == bindparam("sweep")).order_by(runs.c.id)
_IN_SWEEP = {True: _WITH_CALLS, False: _WITH_CALLS.where(runs.c.call_of.is_(None))}
_BY_ID = _RUNS.where(runs.c.id == bindparam("run"))


def find_runs(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Run]:
    query = _RUNS.where(*conditions)
    return [
        Run(*row) for row in connection.execute(query.limit(limit) if limit else query.order_by(runs.c.id))
    ]


def latest_run(connection: Connection, *conditions: ColumnElement[bool]) -> Run | None:
    row = connection.execute(_RUNS.where(*conditions).order_by(runs.c.id.desc()).limit(1)).first()
    return None if row is None else Run(*row)


def latest_run_of(connection: Connection, weights_id: int) -> Run | None:
    return latest_run(connection, runs.c.weights_id == weights_id)


def load_runs(connection: Connection, run_ids: Iterable[int]) -> dict[int, Run]:
    return {run.id: run for run in find_runs(connection, runs.c.id.in_(run_ids))}


def sweep_runs(
    connection: Connection, sweep_id: int, *, reruns: bool = False, calls: bool = False
) -> list[Run]:
    found = (Run(*row) for row in connection.execute(_IN_SWEEP[calls], {"sweep": sweep_id}))
    return [run for run in found if reruns or run.rerun_of is None]


def calls_of(connection: Connection, run: Run) -> list[Run]:
    return find_runs(connection, runs.c.call_of == run.id)


def parts_of(connection: Connection, run: Run) -> list[Run]:
    """What was judged: each of the run's calls, or the run itself if it has none."""
    return calls_of(connection, run) or [run]


def reruns_of(connection: Connection, run: Run) -> list[Run]:
    return find_runs(connection, runs.c.sweep_id == run.sweep_id, runs.c.rerun_of == run.id)


def pending_runs(connection: Connection, sweep_id: int) -> list[Run]:
    return find_runs(connection, runs.c.sweep_id == sweep_id, runs.c.state == RunState.PENDING)


def load_run(connection: Connection, run_id: int) -> Run:
    row = connection.execute(_BY_ID, {"run": run_id}).first()
    if row is None:
        raise BadInput(f"there is no run {run_id}; `farm status SWEEP` lists a sweep's runs")
    return Run(*row)


@dataclass(frozen=True)
class RunPrompt:
    slot: int
    prompt_index: int
    choice_index: int | None
    prompt_id: int
    matrix_id: int
    measurement_id: int

    @property
    def label(self) -> str:
        """Its place in the job: "3", or "3.1" for a choice."""
        return str(self.prompt_index) + ("" if self.choice_index is None else f".{self.choice_index}")


_PROMPTS = (
    select_fields(RunPrompt, run_prompts).filter_by(run_id=bindparam("run")).order_by(run_prompts.c.slot)
)


def prompts_of(connection: Connection, run_id: int) -> list[RunPrompt]:
    return [RunPrompt(*row) for row in connection.execute(_PROMPTS, {"run": run_id})]


@dataclass(frozen=True)
class ChoiceScore:
    prompt_index: int
    choice: str
    probability: float | None
    share: float | None


def choices_of(connection: Connection, run_id: int) -> list[ChoiceScore]:
    query = select_fields(ChoiceScore, run_choices).filter_by(run_id=run_id)
    return [ChoiceScore(*row) for row in connection.execute(query.order_by(*run_choices.primary_key))]


def errors_of(connection: Connection, run_id: int) -> dict[int, Positions]:
    """A run's per-position metrics, by prompt id."""
    prompts = prompts_of(connection, run_id)
    loaded = load_measurements(connection, (prompt.measurement_id for prompt in prompts))
    return {prompt.prompt_id: loaded[prompt.measurement_id] for prompt in prompts}
