"""A quantised server's errors against its own earlier logits, in which the quantisation cancels."""

from collections.abc import Iterator

from sqlalchemy import Connection

from farm.measure.positions import Positions
from farm.store.baselines import last_good
from farm.store.measurements import Subject, find_measurement, load_measurements
from farm.store.stored_runs import Run, prompts_of
from farm.store.sweep_history import History
from farm.verdict.rules.tolerances import NO_BETTER


def own_past(history: History, run: Run) -> Run | None:
    """The run that began its last good baseline. None once it has less error, as with finer weights."""
    target = history.plan.target(run.target)
    if run.precision != "quantised" or run.rms_error is None or not (target.url or target.serve):
        return None
    good = last_good(run, history.baselines(run))
    past = history.run(good.first_run_id) if good and good.precision == run.precision else None
    return past if past and run.rms_error >= NO_BETTER * (past.rms_error or 0) else None


def subjects(connection: Connection, run: Run, past: Run) -> Iterator[Subject]:
    """For each prompt whose logits have changed."""
    theirs = {prompt.prompt_id: prompt.matrix_id for prompt in prompts_of(connection, past.id)}
    for prompt in prompts_of(connection, run.id):
        if theirs.get(prompt.prompt_id, prompt.matrix_id) != prompt.matrix_id:
            yield Subject(prompt.matrix_id, theirs[prompt.prompt_id], prompt.prompt_id)


def errors_since(connection: Connection, run: Run, past: Run) -> dict[int, Positions]:
    """By prompt, as far as they have been measured."""
    found = {each.prompt_id: find_measurement(connection, each) for each in subjects(connection, run, past)}
    loaded = load_measurements(connection, filter(None, found.values()))
    return {prompt_id: loaded[each] for prompt_id, each in found.items() if each}
