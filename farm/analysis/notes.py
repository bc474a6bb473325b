"""Says so when a job's runs have left their series, since their history then no longer protects them."""

from collections.abc import Iterator

from sqlalchemy import select

from farm.analysis.history import History
from farm.analysis.reasons import changes
from farm.store.records import Run, sweep_runs
from farm.store.schema import sweeps
from farm.store.series import WEIGHTS_FILE


def series_notes(history: History) -> Iterator[str]:
    earlier = (
        sweeps.c.job == history.sweep.job,
        sweeps.c.id < history.sweep.id,
        sweeps.c.state == "finished",
    )
    previous = history.connection.scalar(
        select(sweeps.c.id).where(*earlier, ~sweeps.c.trial).order_by(sweeps.c.id.desc()).limit(1)
    )
    if previous is None:
        return
    before = _scored(sweep_runs(history.connection, previous))
    for key, run in _scored(history.runs).items():
        old = before.get(key)
        if old is None or old.series_id == run.series_id:
            continue
        old_settings, settings = dict(old.settings or {}), dict(run.settings or {})
        same_file = old_settings.pop(WEIGHTS_FILE, None) == settings.pop(WEIGHTS_FILE, None)
        if old.weights_id != run.weights_id:
            yield f"{run.model}: the weights or config changed, so its runs start new series"
        elif found := changes(old_settings | {"engine": old.engine}, settings | {"engine": run.engine}):
            yield f"{run.target}: a changed setting starts new series ({', '.join(found)})"
        elif not same_file:
            yield f"{run.target}: the GGUF of {run.model} changed, so its runs start new series"
        else:
            yield f"{run.target}: other hardware starts new series ({old.hardware} → {run.hardware})"
    placed = {(run.target, run.node_class) for run in history.runs}
    for run in before.values():
        if (run.target, run.node_class) not in placed and any(
            t.name == run.target for t in history.plan.targets
        ):
            yield f"{run.target}: ran on {run.node_class} last time, but no node of that class took it now"


def _scored(runs: list[Run]) -> dict[tuple[str, str, str, str | None], Run]:
    return {(run.model, run.target, run.path, run.node_class): run for run in runs if run.state == "scored"}
