"""Gets the runs of an experiment at one release or commit: from the archive, or else from a trial sweep."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from farm.diagnose.bisect.questions import Experiment
from farm.diagnose.bisect.releases import installed_version
from farm.diagnose.bisect.reuse import stored_run
from farm.diagnose.bisect.suspects import Suspect, with_pins
from farm.engines import traits
from farm.environments.requirements import parse
from farm.errors import FarmError, InfrastructureFault
from farm.fleet.cluster import Cluster
from farm.plan import Cell
from farm.progress import Progress
from farm.store.database import Database
from farm.store.stored_runs import Run, calls_of, sweep_runs
from farm.sweep import tasks
from farm.sweep.driver import run_sweep
from farm_workers.protocol import Failure


class Uninstallable(FarmError):
    """It cannot be resolved beside the target's other packages, or it is a commit that does not build."""


class Trials:
    def __init__(self, database: Database, cluster: Cluster, progress: Progress) -> None:
        self._database = database
        self._cluster = cluster
        self._progress = progress
        self._ask = cache(self._call)
        self._locks: dict[tuple[str, ...], tuple[str, ...]] = {}
        #: The ids of the runs that had to be made.
        self.made: set[int] = set()

    def runs(
        self, experiment: Experiment, suspect: Suspect, version: str, *, exact: bool = False
    ) -> dict[Cell, Run]:
        """`exact` rules out a stored run that has further prompts."""
        try:
            packages, lock = self._environment(experiment, suspect, version)
        except InfrastructureFault as error:
            if not suspect.repository:
                raise
            # uv fails alike for a commit that does not build and for a network that is down. The bad end,
            # which has built before, tells which it is.
            if version != suspect.bad:
                control, _ = self._environment(experiment, suspect, suspect.bad)
                self._lock(experiment, control)
            raise Uninstallable(str(error)) from error
        experiment = replace(
            experiment,
            plan=replace(experiment.plan, targets=(replace(experiment.target, packages=packages),)),
        )
        torch = self._ask(installed_version, experiment.node.id, "torch")
        found: dict[Cell, Run] = {}
        for cell in experiment.plan.cells:
            run = self._database.read(
                partial(stored_run, experiment=experiment, cell=cell, lock=lock, torch=torch, exact=exact)
            )
            if run and _is_settled(run, at_end=version in (suspect.good, suspect.bad)):
                # A run from before calls were stored cannot answer for one.
                found |= {cell: part} if (part := self._part(run, experiment.call)) else {}
        if missing := {(cell.model, cell.path): cell for cell in experiment.plan.cells if cell not in found}:
            plan = experiment.only(*missing.values()).plan
            tags = {"bisect": f"{suspect.package}{'@' if suspect.repository else '=='}{version}"}
            sweep_id = run_sweep(self._database, self._cluster, plan, self._progress, trial=True, tags=tags)
            for run in self._database.read(partial(sweep_runs, sweep_id=sweep_id)):
                found[missing[run.model, run.path]] = self._part(run, experiment.call) or run
                self.made |= {each.id for each in (run, *self._database.read(partial(calls_of, run=run)))}
        return found

    def _part(self, run: Run, call: str | None) -> Run | None:
        if call is None or run.state != "scored":
            return run
        return next(
            (each for each in self._database.read(partial(calls_of, run=run)) if each.call == call), None
        )

    def _environment(
        self, experiment: Experiment, suspect: Suspect, version: str
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The target's packages at this release, and their lock."""
        packages, pin = experiment.target.packages, {suspect.package: suspect.pin(version)}
        engine = traits(experiment.target.engine).package
        if engine and not packages:
            # The target had its engine from an interpreter that cannot be given another release.
            here = self._ask(installed_version, experiment.node.id, engine)
            packages = (f"{engine}=={here}" if here else engine,)
        named = {engine, *(found.name for found in map(parse, packages) if found)}
        for held in (suspect.held, {name: v for name, v in suspect.held.items() if name in named}):
            if held.keys() - pin.keys():
                with suppress(Uninstallable):
                    return self._locked(experiment, with_pins(packages, {**held, **pin}))
        return self._locked(experiment, with_pins(packages, pin))

    def _locked(
        self, experiment: Experiment, packages: tuple[str, ...]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        try:
            return packages, self._locks.get(packages) or self._lock(experiment, packages)
        except InfrastructureFault:
            raise
        except FarmError as error:
            raise Uninstallable(str(error)) from error

    def _lock(self, experiment: Experiment, packages: tuple[str, ...]) -> tuple[str, ...]:
        env, secrets = experiment.target.env, experiment.target.secrets
        self._locks[packages] = self._cluster.call(tasks.lock, experiment.node, packages, env, secrets)
        return self._locks[packages]

    def _call(self, function: Callable[..., Any], node_id: str, argument: object) -> Any:
        node = next(node for node in self._cluster.nodes if node.id == node_id)
        return self._cluster.call(function, node, argument)


def _is_settled(run: Run, *, at_end: bool) -> bool:
    """Whether another try would end alike. A download, a timeout or a lack of memory may go better."""
    if run.state != "error":
        return True
    # An end that fails stops the bisect. The user has probably fixed the cause since, so it is retried.
    return not at_end and run.failure == Failure.EXCEPTION
