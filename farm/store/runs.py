"""Ends runs. A run ends once, in one transaction, so its logits are complete or invisible."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from farm.errors import Obstacle
from farm.measure.positions import Positions, Summary, summarise
from farm.plan import PlannedPrompt, PlannedTarget, content_hash
from farm.store.catalogue import store_facts
from farm.store.columns import now
from farm.store.measurements import load_measurements
from farm.store.rows import insert_missing, intern
from farm.store.schema import (
    audit_counts,
    audit_records,
    audits,
    reply_choices,
    run_choices,
    run_prompts,
    runs,
)
from farm.store.series import ROWS, series_of, series_of_calls, series_without_file
from farm.store.stored_runs import RunState
from farm.store.writer import Stored
from farm_workers.protocol import Failure


@dataclass(frozen=True)
class Witness:
    """What an engine process said of itself."""

    software: Mapping[str, str]
    hardware: str


@dataclass(frozen=True)
class Resolved:
    """What an engine made of a target's settings for one model."""

    precision: str
    settings: Mapping[str, str]
    weights_file: str | None
    weights_bytes: int | None = None


def finish_run(
    connection: Connection, run_id: int, target: PlannedTarget, witness: Witness, resolved: Resolved
) -> bool:
    """Mark a run as scored. False if it had ended already, and then nothing more may be added to it."""
    run = _end(connection, run_id, state=RunState.SCORED, precision=resolved.precision)
    if run is None:
        return False
    series_id = series_of(
        connection,
        run.weights_id,
        target,
        witness.hardware,
        run.path,
        resolved.weights_file,
        resolved.settings.get(ROWS),
        resolved.settings.get("first_part_hash"),
    )
    values = _witnessed(connection, witness) | {
        "series_id": series_id,
        "settings_id": store_facts(connection, resolved.settings),
        "weights_bytes": resolved.weights_bytes,
        "dtype": resolved.settings.get("dtype", target.dtype),
    }
    connection.execute(runs.update().filter_by(id=run_id).values(values))
    return True


def attach_logits(
    connection: Connection, run_id: int, prompts: Sequence[PlannedPrompt], stored: Mapping[int, Stored]
) -> None:
    """Give a run its logits, by slot, and the metrics that follow from them."""
    measured = _measured(connection, stored)
    connection.execute(run_prompts.insert(), _prompt_rows(run_id, prompts, stored))
    if connection.scalar(select(runs.c.call_of).filter_by(id=run_id)) is None:
        _score_choices(connection, run_id, [(prompts[slot], rows) for slot, rows in measured.items()])
    connection.execute(runs.update().filter_by(id=run_id).values(_metrics(stored, measured)))


def add_calls(
    connection: Connection,
    run_id: int,
    prompts: Sequence[PlannedPrompt],
    made: Mapping[str, Mapping[int, Stored]],
    refusals: Mapping[str, str],
) -> None:
    """Add a run for each call of a run that has just been scored. `made` has each call's logits, by slot."""
    whole = dict(connection.execute(select(runs).filter_by(id=run_id)).one()._mapping)
    del whole["id"]
    series_ids = series_of_calls(connection, whole["series_id"], made)
    repeated = select(runs.c.call, runs.c.id).filter_by(call_of=whole["rerun_of"] or 0)
    firsts = {row.call: row.id for row in connection.execute(repeated)}
    # Most calls give the very rows of another.
    metrics = cache(lambda items: _metrics(dict(items), _measured(connection, dict(items))))
    unscored = dict.fromkeys(("precision", "logits_hash", *(field.name for field in fields(Summary))))
    unscored |= {"state": RunState.SKIPPED, "failure": Failure.UNSUPPORTED.value}
    rows = [
        whole
        | {"call": name, "call_of": run_id, "series_id": series_ids[name], "cause": refusals.get(name)}
        | {"rerun_of": firsts.get(name, whole["rerun_of"])}
        | (metrics(tuple(stored.items())) if stored else unscored)
        for name, stored in made.items()
    ]
    connection.execute(runs.insert(), rows)
    added = connection.execute(select(runs.c.call, runs.c.id).filter_by(call_of=run_id))
    listed = [row for name, call_id in added for row in _prompt_rows(call_id, prompts, made[name])]
    connection.execute(run_prompts.insert(), listed)


def _measured(connection: Connection, stored: Mapping[int, Stored]) -> dict[int, Positions]:
    loaded = load_measurements(connection, (each.measurement_id or 0 for each in stored.values()))
    return {slot: loaded[stored[slot].measurement_id or 0] for slot in sorted(stored)}


def _prompt_rows(
    run_id: int, prompts: Sequence[PlannedPrompt], stored: Mapping[int, Stored]
) -> list[dict[str, Any]]:
    return [
        {
            "run_id": run_id,
            "slot": slot,
            "prompt_index": prompts[slot].index,
            "choice_index": prompts[slot].choice,
        }
        | vars(stored[slot])
        for slot in sorted(stored)
    ]


def _metrics(stored: Mapping[int, Stored], measured: Mapping[int, Positions]) -> dict[str, Any]:
    logits_hash = content_hash(sorted({(item.prompt_id, item.matrix_id) for item in stored.values()}))
    return {"logits_hash": logits_hash} | asdict(summarise(np.concatenate(list(measured.values()))))


def replace_reference(
    connection: Connection,
    run_id: int,
    pin_id: int,
    prompts: Sequence[PlannedPrompt],
    stored: Mapping[int, Stored],
) -> None:
    """Give a run the metrics that it has against another reference."""
    for table in (run_prompts, run_choices):
        connection.execute(table.delete().filter_by(run_id=run_id))
    if stored:
        attach_logits(connection, run_id, prompts, stored)
    outdated = {"dequantised_mean_kl": None, "dequantised_rms_error": None}
    connection.execute(runs.update().filter_by(id=run_id).values(reference_id=pin_id, **outdated))


def abandon_runs(
    connection: Connection,
    run_ids: Iterable[int],
    obstacle: Obstacle,
    *,
    log: str | None = None,
    seen: tuple[PlannedTarget, Witness] | None = None,
    retriable: bool = False,
) -> None:
    """End runs as `skipped` or `error`, leaving alone those that have ended."""
    state = RunState.SKIPPED if obstacle.failure is Failure.UNSUPPORTED else RunState.ERROR
    ending = {"state": state, "failure": obstacle.failure.value, "cause": obstacle.cause, "log": log}
    for run_id in run_ids:
        run = _end(connection, run_id, **ending, retriable=retriable)
        if run is not None and seen is not None:
            target, witness = seen
            series_id = series_without_file(connection, run.weights_id, target, witness.hardware, run.path)
            values = _witnessed(connection, witness) | {"series_id": series_id}
            connection.execute(runs.update().filter_by(id=run_id).values(values))


def has_retriable_runs(connection: Connection, sweep_id: int) -> bool:
    return (
        connection.scalar(select(runs.c.id).filter_by(sweep_id=sweep_id, retriable=True).limit(1)) is not None
    )


def reopen_runs(connection: Connection, sweep_id: int) -> None:
    """Make pending again the runs that the infrastructure cost. Their judgements stay on record."""
    cleared = dict.fromkeys(
        ("retriable", "failure", "cause", "log", "finished_at", "judgement_id", "judged_order")
    )
    lost = runs.update().filter_by(sweep_id=sweep_id, retriable=True)
    connection.execute(lost.values(state=RunState.PENDING, **cleared))


def move_runs(connection: Connection, run_ids: Iterable[int], node: str) -> None:
    for run_id in run_ids:
        connection.execute(runs.update().filter_by(id=run_id, state=RunState.PENDING).values(node=node))


def still_on(connection: Connection, run_ids: Sequence[int], node: str) -> list[int]:
    """Those that have not been moved to another node. None can be, until this transaction ends."""
    held = select(runs.c.id).filter_by(node=node).with_for_update(key_share=True)
    return [run_id for run_id in run_ids if connection.scalar(held.filter_by(id=run_id))]


def set_reference(connection: Connection, sweep_id: int, model: str, pin_id: int) -> None:
    """For a model's runs that have none. Pending ones change too, since only the pin in force is complete."""
    free = runs.c.reference_id.is_(None) | (runs.c.state == RunState.PENDING)
    update = runs.update().filter_by(sweep_id=sweep_id, model=model).where(free)
    connection.execute(update.values(reference_id=pin_id))


def _end(connection: Connection, run_id: int, **values: Any) -> Any:
    update = runs.update().filter_by(id=run_id, state=RunState.PENDING).values(finished_at=now(), **values)
    return connection.execute(update.returning(runs.c.weights_id, runs.c.path)).first()


def _witnessed(connection: Connection, witness: Witness) -> dict[str, Any]:
    return {
        "hardware": witness.hardware,
        "software_id": store_facts(connection, witness.software),
        "engine_version": witness.software.get("engine_version", "unknown"),
    }


def _score_choices(
    connection: Connection, run_id: int, scored: Iterable[tuple[PlannedPrompt, Positions]]
) -> None:
    by_prompt: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for prompt, measured in scored:
        if prompt.choice_start is not None and measured["position"][-1] == len(prompt.ids) - 1:
            # Row i predicts token i + 1.
            rows = measured[measured["position"] >= prompt.choice_start - 1][:-1]
            by_prompt[prompt.index].append(
                {
                    "run_id": run_id,
                    "prompt_index": prompt.index,
                    "choice_index": prompt.choice,
                    "choice": prompt.choice_text,
                    "logprob": rows["next_logprob"].sum(),
                    "reference_logprob": rows["reference_next_logprob"].sum(),
                }
            )
    for choices in by_prompt.values():
        logprobs = np.array([choice["logprob"] for choice in choices])
        with np.errstate(invalid="ignore"):
            shares = np.exp(logprobs - np.logaddexp.reduce(logprobs))
        for choice, share in zip(choices, shares, strict=True):
            choice |= {"probability": np.exp(choice["logprob"]), "share": share}
        connection.execute(run_choices.insert(), choices)


def attach_audit(
    connection: Connection,
    run_id: int,
    data: str,
    counts: Iterable[Mapping[str, Any]] = (),
    replies: Iterable[Mapping[str, Any]] = (),
) -> None:
    """Give an audit's run what it found. The record's hash stands in for that of logits.

    Runs that found the same share one record, and the rows for the views are read only for a new one.
    """
    digest = content_hash(data)
    # Pruning spares a record that is locked.
    connection.execute(select(audit_records.c.id).filter_by(hash=digest).with_for_update(read=True))
    record_id, made = intern(connection, audit_records, {"hash": digest}, data=data)
    for table, rows in ((audit_counts, counts), (reply_choices, replies)) if made else ():
        insert_missing(connection, table, [{"record_id": record_id, **row} for row in rows])
    connection.execute(audits.insert().values(run_id=run_id, record_id=record_id))
    connection.execute(runs.update().filter_by(id=run_id).values(logits_hash=digest))


def audit_data(connection: Connection, run_id: int) -> str:
    query = select(audit_records.c.data).join(audits).where(audits.c.run_id == run_id)
    data: str = connection.execute(query).scalar_one()
    return data
