"""Drives a bisect from its question to its answer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from packaging.version import Version

from farm.diagnose.bisect.commits import Commit, commits_between
from farm.diagnose.bisect.ends import Ends, EndsAgree, EndUnusable, smallest_failure
from farm.diagnose.bisect.faults import fails_alone, same_fault
from farm.diagnose.bisect.questions import Experiment, Question, experiments
from farm.diagnose.bisect.releases import releases_between, search
from farm.diagnose.bisect.suspects import Suspect, short, versions_in
from farm.diagnose.bisect.trials import Trials, Uninstallable
from farm.diagnose.setups import setup_of
from farm.engines import traits
from farm.environments.requirements import name_of
from farm.errors import BadInput, FarmError
from farm.fleet.cluster import Cluster
from farm.progress import Progress
from farm.store.database import Database
from farm.store.stored_runs import Run
from farm.sweep import tasks
from farm.sweep.reasons import changes


@dataclass(frozen=True)
class Step:
    version: str
    #: good, bad or untested.
    outcome: str
    reason: str | None
    #: None for a release that could not be resolved.
    run_id: int | None
    #: Whether the run was in the archive already.
    reused: bool


@dataclass(frozen=True)
class Answer:
    """As `farm bisect --json` prints it."""

    package: str
    #: Adjacent releases, going from the good end to the bad one. A fix came with `last_good`.
    last_good: str
    first_bad: str
    #: "break", or "fix" when the good end is the newer.
    kind: str
    #: Releases between the two that could not be tested. Any of them may hold the change.
    untested: tuple[str, ...]
    #: Other software that differs between the two.
    also_changed: tuple[str, ...]
    model: str
    target: str
    path: str
    call: str | None
    prompts: tuple[str, ...]
    hardware: str | None
    node: str
    finding_id: int | None
    last_good_run_id: int
    first_bad_run_id: int
    #: How many releases lie between the ends.
    releases: int
    #: The two ends, then each release in the order that it was tried.
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    #: In a search of commits, the one with the change, and then any untested ones that may hold it instead.
    commits: tuple[Commit, ...] = ()
    #: After a search of an engine's releases, where its commits are.
    repository: str | None = None


def bisect(database: Database, cluster: Cluster, question: Question, progress: Progress) -> Answer:
    """Searches the releases of the first suspect whose two ends differ."""
    trials = Trials(database, cluster, progress)
    cleared = []
    for suspect in question.suspects:
        commits: dict[str, Commit] = {}
        if suspect.repository:
            suspect, commits = _in_repository(cluster, next(experiments(question, cluster.alive())), suspect)
        named = [short(end) if commits else end for end in (suspect.good, suspect.bad)]
        progress.say(f"{suspect.package}: checking the ends, {' and '.join(named)}")
        try:
            ends = smallest_failure(database, trials, experiments(question, cluster.alive()), suspect)
        except (EndsAgree, EndUnusable) as error:
            if question.finding_id is None or commits:
                raise
            cleared.append(str(error))
            progress.say(cleared[-1])
            continue
        walk = _Walk(database, trials, progress, ends, suspect)
        releases = list(commits) or cluster.call(
            releases_between, ends.experiment.node, suspect.package, suspect.good, suspect.bad
        )
        return _answer(database, question, walk, releases, commits, cleared)
    listed = "".join(f"\n- {problem}" for problem in cleared)
    raise FarmError(f"finding {question.finding_id}: no one changed package accounts for it{listed}")


def _in_repository(
    cluster: Cluster, experiment: Experiment, suspect: Suspect
) -> tuple[Suspect, dict[str, Commit]]:
    """The suspect with its package's name and its ends in full, and the commits from good to bad."""
    node, target = experiment.node, experiment.target
    assert suspect.repository is not None, "only a suspect with a repository has commits"
    listed = cluster.call(commits_between, node, suspect.repository, suspect.good, suspect.bad)
    good, bad = listed[0].sha, listed[-1].sha
    package = suspect.package
    if not package:
        try:
            lock = cluster.call(tasks.lock, node, (suspect.pin(bad),), target.env, target.secrets)
        except FarmError as error:
            raise EndUnusable(f"the bad end, {short(bad)}, does not install: {error}") from None
        names = [name_of(line) for line in lock if bad in line]
        if len(names) != 1:
            raise BadInput(f"--package: name the one to search, among {', '.join(names)}")
        [package] = names
    return replace(suspect, package=package, good=good, bad=bad), {commit.sha: commit for commit in listed}


class _Walk:
    """Tests releases, and remembers how each did."""

    def __init__(
        self, database: Database, trials: Trials, progress: Progress, ends: Ends, suspect: Suspect
    ) -> None:
        self._database, self._trials, self._progress = database, trials, progress
        self.ends, self.suspect = ends, suspect
        self.steps: list[Step] = []
        self.runs: dict[str, Run] = {}
        self._note(suspect.good, "good", None, ends.good)
        self._note(suspect.bad, "bad", ends.fault(database, ends.bad), ends.bad)

    def is_bad(self, version: str) -> bool | None:
        try:
            [run] = self._trials.runs(self.ends.experiment, self.suspect, version).values()
        except Uninstallable as error:
            self._note(version, "untested", str(error), None)
            return None
        if run.state != "scored":
            self._note(version, "untested", run.cause, run)
            return None
        fault = self.ends.fault(self._database, run)
        self._note(version, "bad" if fault else "good", fault, run)
        return fault is not None

    def _note(self, version: str, outcome: str, reason: str | None, run: Run | None) -> None:
        reused = run is not None and run.id not in self._trials.made
        brief = " ".join(reason.split()) if reason else None
        self.steps.append(Step(version, outcome, brief, run.id if run else None, reused))
        if run:
            self.runs[version] = run
        self._progress.say(f"{self.suspect.label(version)}: {outcome}")


def _answer(
    database: Database,
    question: Question,
    walk: _Walk,
    releases: list[str],
    commits: Mapping[str, Commit],
    cleared: list[str],
) -> Answer:
    boundary = search(releases, walk.is_bad)
    suspect, experiment, cell = walk.suspect, walk.ends.experiment, walk.ends.cell
    good, bad = walk.runs[boundary.last_good], walk.runs[boundary.first_bad]
    before, after = (versions_in(database.read(partial(setup_of, run=run))) for run in (good, bad))
    if commits:
        following = (*boundary.untested, boundary.first_bad)[0]
        fixed = commits[boundary.last_good].parents[:1] == (following,)
    else:
        fixed = Version(suspect.good) > Version(suspect.bad)
    candidates = (
        (boundary.last_good, *boundary.untested) if fixed else (boundary.first_bad, *boundary.untested[::-1])
    )
    engine = traits(experiment.target.engine)
    return Answer(
        package=suspect.package,
        last_good=boundary.last_good,
        first_bad=boundary.first_bad,
        kind="fix" if fixed else "break",
        untested=boundary.untested,
        also_changed=tuple(changes(before | {suspect.package: ""}, after | {suspect.package: ""})),
        model=cell.model,
        target=cell.target,
        path=cell.path,
        call=experiment.call,
        prompts=tuple(experiment.plan.model(cell.model).prompts[slot].label for slot in cell.slots),
        hardware=bad.hardware,
        node=experiment.node.name,
        finding_id=question.finding_id,
        last_good_run_id=good.id,
        first_bad_run_id=bad.id,
        releases=len(releases) - 2,
        steps=tuple(walk.steps),
        notes=(*cleared, *_remarks(database, question, walk, boundary.first_bad)),
        commits=tuple(commits[each] for each in candidates if commits),
        repository=engine.repository if engine.package == suspect.package and not commits else None,
    )


def _remarks(database: Database, question: Question, walk: _Walk, first_bad: str) -> Iterator[str]:
    ends, suspect = walk.ends, walk.suspect
    named = short if suspect.repository else str
    if python := question.plan.targets[0].python:
        yield f"each release ran in an environment that the farm built, not in {python}"
    if fails_alone(ends.good):
        yield f"{named(suspect.good)} has a lesser fault of its own (run {ends.good.id}): {ends.good.reason}"
    if not database.read(partial(same_fault, run=walk.runs[first_bad], other=ends.bad, good=ends.good)):
        first, last = named(first_bad), named(suspect.bad)
        yield f"{first} fails differently from {last}, so a second change lies between those two"
