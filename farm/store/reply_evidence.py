"""Gathers what a traffic run's replies are judged by: the references' readings, or else an earlier level."""

from dataclasses import replace
from typing import TYPE_CHECKING

from farm.store.baselines import in_force
from farm.store.pins import REFERENCE
from farm.store.replies import is_pruned
from farm.store.runs import audit_data
from farm.store.stored_runs import Run
from farm.verdict.traffic import encoding as traffic
from farm.verdict.traffic.numbers import level_of
from farm.verdict.traffic.replies import Level, Replies

if TYPE_CHECKING:
    from farm.store.sweep_history import History


def replies_of(history: "History", run: Run) -> Replies | None:
    if is_pruned(history.connection, run.id):
        return None
    found = _read(history, run)
    return found if found.twin is not None else replace(found, level=_level(history, run))


def _read(history: "History", run: Run) -> Replies:
    audit = traffic.decode(audit_data(history.connection, run.id))
    read = {role: traffic.readings_in(data) for role, data in history.readings(run).items()}
    if (held := history.held(run)) and read.keys() >= {held.role, held.twin_role}:
        likely = history.likely_cache(run)
        coarser = {likely.cache[0]: read[likely.twin_role]} if likely and likely.twin_role in read else {}
        return Replies(audit, read[held.role], read[held.twin_role], held.twin.factor, guesses=coarser)
    if (twin := history.reading_twin(run) if read else None) is None:
        return Replies(audit, read.get(REFERENCE))
    guesses = {
        str(each.arithmetic): read[each.role] for each in history.likely_twins(run) if each.role in read
    }
    return Replies(audit, read.get(REFERENCE), read.get(twin.role), twin.factor, guesses=guesses)


def _level(history: "History", run: Run) -> Level | None:
    """That of the target's first baseline at this precision, so that its error cannot creep."""
    alike = (o for o in (*history.earlier(run), run) if (o.precision, o.quant) == (run.precision, run.quant))
    for baseline in (
        each for o in alike for each in in_force(run, history.baselines(o, mark=history.mark(run)))
    ):
        if is_pruned(history.connection, baseline.first_run_id):
            continue
        first = _read(history, history.run(baseline.first_run_id))
        if first.rows and first.twin is None and (error := level_of(first.rows)):
            return Level(baseline.first_run_id, error, baseline.verified, first.rows)
    return None
