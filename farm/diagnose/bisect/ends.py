"""A bisect's good and bad ends, and the smallest model, path and prompt that tell them apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from farm.diagnose.bisect.faults import failing_prompts, fails_alone, fault
from farm.diagnose.bisect.questions import Experiment
from farm.diagnose.bisect.suspects import Suspect
from farm.diagnose.bisect.trials import Trials, Uninstallable
from farm.errors import BadInput, FarmError
from farm.plan import Cell
from farm.store.catalogue import store_model
from farm.store.database import Database
from farm.store.stored_runs import Run, calls_of
from farm_workers.interface import PATHS


class EndsAgree(BadInput):
    """The bad end is no worse than the good one."""


class EndUnusable(FarmError):
    """One end does not install, or does not run."""


@dataclass(frozen=True)
class Ends:
    """One cell, with its runs at the two ends."""

    experiment: Experiment
    prompt_ids: frozenset[int]
    good: Run
    bad: Run

    @property
    def cell(self) -> Cell:
        return self.experiment.plan.cells[0]

    def fault(self, database: Database, run: Run) -> str | None:
        return database.read(partial(fault, run=run, good=self.good, bad=self.bad, prompts=self.prompt_ids))


def smallest_failure(
    database: Database, trials: Trials, experiments: Iterable[Experiment], suspect: Suspect
) -> Ends:
    tried: list[Ends] = []
    for experiment in experiments:
        found = _ends(database, trials, experiment, suspect)
        for ends in sorted(found, key=_only_precision):
            if _differ(database, ends):
                return _narrowed(database, trials, ends, suspect)
        tried += found
    raise _why_not(database, tried, suspect)


def _ends(database: Database, trials: Trials, experiment: Experiment, suspect: Suspect) -> list[Ends]:
    """The smallest model first, and then the simplest path."""
    runs = {}
    for end, version in (("bad", suspect.bad), ("good", suspect.good)):
        try:
            runs[end] = trials.runs(experiment, suspect, version, exact=end == "bad")
        except Uninstallable as error:
            raise EndUnusable(f"the {end} end, {suspect.label(version)}, does not install: {error}") from None
    found = []
    for cell in sorted(
        experiment.plan.cells, key=lambda c: (experiment.plan.model(c.model).parameters, PATHS.index(c.path))
    ):
        ids = database.write(partial(store_model, model=experiment.plan.model(cell.model))).prompt_ids
        prompt_ids = frozenset(ids[slot] for slot in cell.slots)
        found += _by_call(
            database, Ends(experiment.only(cell), prompt_ids, runs["good"][cell], runs["bad"][cell])
        )
    return found


def _by_call(database: Database, whole: Ends) -> list[Ends]:
    """Each call that both ends made is searched by itself, so that no other call's fault hides its own."""
    good, bad = (
        {c.call: c for c in database.read(partial(calls_of, run=run))} for run in (whole.good, whole.bad)
    )
    shared = [call for call in bad if call in good and good[call].state == bad[call].state == "scored"]
    return [Ends(replace(whole.experiment, call=c), whole.prompt_ids, good[c], bad[c]) for c in shared] or [
        whole
    ]


def _differ(database: Database, ends: Ends) -> bool:
    return ends.good.state == ends.bad.state == "scored" and ends.fault(database, ends.bad) is not None


def _only_precision(ends: Ends) -> bool:
    """Whether only the dtype differs. That is a change of default, so a real failure is preferred to it."""
    return ends.good.precision != ends.bad.precision and not fails_alone(ends.bad)


def _narrowed(database: Database, trials: Trials, whole: Ends, suspect: Suspect) -> Ends:
    """Fewer prompts, if the bad end still fails when it is given no others."""
    for slots in _fewer_prompts(database, whole):
        ends = _ends(database, trials, whole.experiment.only(replace(whole.cell, slots=slots)), suspect)[0]
        if _differ(database, ends) and _only_precision(ends) == _only_precision(whole):
            return ends
    return whole


def _fewer_prompts(database: Database, ends: Ends) -> Iterator[tuple[int, ...]]:
    model = ends.experiment.plan.model(ends.cell.model)
    ids = database.write(partial(store_model, model=model)).prompt_ids
    failing = database.read(partial(failing_prompts, run=ends.bad, good=ends.good))
    by_length = sorted(ends.cell.slots, key=lambda slot: len(model.prompts[slot].ids))
    shortest = next((slot for slot in by_length if ids[slot] in failing), None)
    if shortest is None or len(by_length) == 1:
        return
    yield (shortest,)
    # A fault in padding, or in state that an earlier prompt left, shows only beside a longer prompt.
    if len(by_length) > 2 and shortest != by_length[-1]:
        yield tuple(sorted((shortest, by_length[-1])))


def _why_not(database: Database, tried: list[Ends], suspect: Suspect) -> FarmError:
    good, bad = suspect.label(suspect.good), suspect.label(suspect.bad)
    scored = [ends for ends in tried if ends.good.state == ends.bad.state == "scored"]
    for ends in tried:
        for name, run in ((f"the bad end, {bad}", ends.bad), (f"the good end, {good}", ends.good)):
            if run.state == "error" or (run.state == "skipped" and not scored):
                return EndUnusable(
                    f"{name}, does not run {run.model} on {run.path} (run {run.id}): {run.cause}"
                )
    for ends in scored:
        if worse := replace(ends, good=ends.bad, bad=ends.good).fault(database, ends.good):
            return EndsAgree(
                f"the ends are the wrong way round: {good} is the one that fails (run {ends.good.id}): "
                f"{worse}. A good end that is newer than the bad one finds the fix"
            )
    for ends in scored:
        if fails_alone(ends.good):
            return EndsAgree(
                f"the good end, {good}, fails as the bad end does (run {ends.good.id}): {ends.good.reason}"
            )
    return EndsAgree(
        f"the bad end, {bad}, does not fail: it is no worse than {good} (run {scored[0].bad.id})"
    )
