"""Judges the stored runs with today's rules, and with the other five."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from farm.store.database import Database
from farm.store.stored_runs import Run, sweep_runs
from farm.store.sweep_history import History
from farm.store.sweeps import load_sweep
from farm.sweep.cases import decide_sweep
from farm.sweep.judge import judge
from farm.sweep.projecting import is_screened
from farm.sweep.remeasuring import catch_up
from farm.verdict.decide import Decision
from farm.verdict.rules.signatures import Fit, fits
from farm.verdict.words import SOUND
from scorecard.labels import Label, label
from scorecard.rivals import Rivals
from scorecard.submitting import finished


@dataclass(frozen=True)
class Outcome:
    run: Run
    label: Label
    #: As if the database had been empty, and after the sweeps that came before it.
    first: Decision
    later: Decision
    #: By rival; for the held-out half only.
    scores: dict[str, float]
    #: The clearest signature, if the run was tested with them.
    fit: Fit | None

    @property
    def cause(self) -> str | None:
        return next((symptom.cause for symptom in self.later.symptoms if symptom.cause), None)


@dataclass(frozen=True)
class Results:
    outcomes: list[Outcome]
    #: Planted faults so far below the precision that they changed no bit. No rule could see them.
    without_effect: list[Run]
    errors: list[Run]


def results(database: Database, root: Path) -> Results:
    judged: list[tuple[Run, Decision, Decision]] = []
    untouched: list[Run] = []
    clearest: dict[int, Fit] = {}
    for sweep_id in database.read(finished).values():
        runs = database.read(partial(sweep_runs, sweep_id=sweep_id))
        # Today's rules may fail a run that passed when it was scored, and whose cause was never sought.
        catch_up(database, sweep_id, [run.id for run in runs if label(run).origin])
        clearest |= database.read(partial(_clearest_fits, sweep_id=sweep_id))
        first = later = database.read(partial(_assess, sweep_id=sweep_id, alone=True))
        if database.read(partial(load_sweep, sweep_id=sweep_id)).trial:
            later = database.read(partial(_assess, sweep_id=sweep_id, alone=False))
        else:
            # It began its series. Their baselines must be those that today's rules would have learned.
            if any((run.verdict in SOUND) != (first[run.id].verdict in SOUND) for run in runs):
                database.write(partial(judge, sweep_id=sweep_id))
            untouched += [run for run in runs if run.state == "scored"]
        judged += [(run, first[run.id], later[run.id]) for run in runs]

    healthy = {run.logits_hash for run in untouched}
    scored = [run for run, _, _ in judged if run.state == "scored"]
    idle = {run.id: run for run in scored if label(run).origin == "planted" and run.logits_hash in healthy}
    counted = [run for run in scored if run.id not in idle]
    scores = _rival_scores(database, root / "rivals.json", counted, untouched)
    return Results(
        [
            Outcome(run, label(run), *both, scores[run.id], clearest.get(run.id))
            for run, *both in judged
            if run.id in scores
        ],
        list(idle.values()),
        [run for run, _, _ in judged if run.state == "error"],
    )


class _NoHistory(History):
    def mark(self, run: Run) -> int:
        return 0


def _assess(connection: Connection, sweep_id: int, *, alone: bool) -> dict[int, Decision]:
    return decide_sweep((_NoHistory if alone else History)(connection, sweep_id))


def _clearest_fits(connection: Connection, sweep_id: int) -> dict[int, Fit]:
    history = History(connection, sweep_id)
    projections = {run.id: history.projection(run) for run in history.runs if is_screened(history, run)}
    return {id_: found[0] for id_, each in projections.items() if each and (found := fits(each))}


def _rival_scores(
    database: Database, file: Path, runs: list[Run], snapshots: list[Run]
) -> dict[int, dict[str, float]]:
    """Kept in a file, since they need every logit and never change."""
    kept = json.loads(file.read_text()) if file.exists() else {}

    def score(connection: Connection) -> None:
        rivals = Rivals(database, connection, snapshots)
        for run in sorted(runs, key=lambda run: run.weights_id):
            if str(run.id) not in kept:
                kept[str(run.id)] = {} if label(run).tuning else rivals.scores(run)

    database.read(score)
    file.write_text(json.dumps(kept))
    return {run.id: kept[str(run.id)] for run in runs}
