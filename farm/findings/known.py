"""Known faults: which entries speak of a run, what became of them in a sweep, and writing new ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion

from farm import text
from farm.engines import engine_names
from farm.errors import BadInput
from farm.plan import KnownFault, Plan, Sighting, content_hash
from farm.store import findings as store
from farm.store.baselines import version_key
from farm.store.catalogue import prompt_tokens
from farm.store.database import Connection
from farm.store.findings import FindingState, MemberState
from farm.store.stored_runs import Run, load_run, parts_of
from farm.store.sweep_history import History, has_replies
from farm.verdict.decide import Decision
from farm.verdict.excuses import Excuse, Trouble, covers, written
from farm.verdict.sightings import Names
from farm.verdict.words import PASSES


def listed(plan: Plan, run: Run) -> Iterator[tuple[KnownFault, Sighting]]:
    """The lines of a job's `known` that speak of the run."""
    for fault, line in plan.known_by_model.get(run.model, ()):
        here = (run.path in line.paths or "all" in line.paths) and (not line.calls or run.call in line.calls)
        if here and (not line.devices or run.device in line.devices) and _is_its_software(fault, run):
            yield fault, line


def _is_its_software(fault: KnownFault, run: Run) -> bool:
    if fault.engine != run.engine or not fault.versions:
        return fault.engine == run.engine
    try:
        return SpecifierSet(fault.versions).contains(run.engine_version or "", prereleases=True)
    except InvalidVersion:
        return False


def trouble_of(history: History, run: Run, decision: Decision | None = None) -> Trouble:
    """By the decision just made, or else by the run's stored judgement."""
    if symptoms := (decision or run).symptoms:
        return Trouble(symptoms, history.fault(run, decision))
    return Trouble(error=run.cause)


def prompt_names(history: History, run: Run) -> Names:
    tokens = ((p, prompt_tokens(history.connection, p)) for p in history.errors(run.id))
    return {p: "p" + content_hash([token for token, _ in each])[:5] for p, each in tokens}


def known_notes(history: History, decisions: Mapping[int, Decision]) -> Iterator[str]:
    """What was excused, each entry that a target now passes, and each that can excuse nothing here."""
    excused: dict[str, set[int]] = defaultdict(set)
    passing: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in history.runs:
        if run.rerun_of is not None or (decision := decisions.get(run.id)) is None:
            continue
        if decision.known:
            excused[decision.known.reason].add(run.call_of or run.id)
        # Traffic meets some faults only with certain seeds.
        elif decision.verdict in PASSES and not (decision.symptoms or has_replies(run)):
            for fault, line in listed(history.plan, run):
                # Rounding in fewer bits can hide a fault that is still there.
                if line.precision in (None, run.precision) and bool(line.calls) == bool(run.call):
                    passing[fault.reason, run.target].append(run)
    for reason, ids in excused.items():
        yield f"excused {len(ids)} run{'s' * (len(ids) > 1)} for a known fault: {reason}"
    for (reason, target), runs in passing.items():
        places = text.names([f"{run.model} {run.way}" for run in runs])
        yield (
            f"a known fault no longer shows on {target} ({places}), "
            f"so its entry can go once no other target needs it: {reason}"
        )
    absent = {fault.engine for fault in history.plan.known} - {each.engine for each in history.plan.targets}
    for engine in sorted(absent.difference(engine_names()) if absent else ()):
        yield f"`known` names the engine {engine!r}, which is unknown here, so those entries excuse nothing"


def of_findings(connection: Connection, ids: Sequence[int], upstream: str | None) -> list[KnownFault]:
    """What accepted findings allow. With no ids, all of them."""
    faults = []
    accepted = sorted(each.id for each in store.findings_in(connection, FindingState.ACCEPTED))
    for finding_id in dict.fromkeys(ids or accepted):
        reason = str(store.load_finding(connection, finding_id).accepted_reason)
        members = store.members_of(connection, finding_id)
        runs = [m.run_id for m in members if m.state in (MemberState.ALLOWED, MemberState.LISTED)]
        faults += of_runs(connection, runs, reason, upstream)
    return faults


def of_runs(
    connection: Connection, ids: Iterable[int], reason: str, upstream: str | None
) -> list[KnownFault]:
    """One for each engine. A run of several calls stands for those of its calls that show a fault."""
    histories = cache(lambda sweep_id: History(connection, sweep_id))
    by_engine: dict[str, list[tuple[History, Run]]] = defaultdict(list)
    for run in (load_run(connection, run_id) for run_id in sorted(set(ids))):
        if not (run.symptoms or run.engine_failed):
            raise BadInput(f"run {run.id} shows no fault of its engine; `farm show {run.id}` has its verdict")
        faulty = [part for part in parts_of(connection, run) if part.symptoms or part.engine_failed]
        by_engine[run.engine] += [(histories(run.sweep_id), each) for each in faulty]
    return [
        KnownFault(reason, engine, _lines(runs), upstream, _versions(runs))
        for engine, runs in by_engine.items()
    ]


def _lines(runs: Iterable[tuple[History, Run]]) -> tuple[Sighting, ...]:
    """Paths that show the same share a line, and so do the calls of one path."""
    lines: list[Sighting] = []
    for history, run in runs:
        trouble, names = trouble_of(history, run), prompt_names(history, run)
        seen = Sighting(run.model, (run.path,), calls=(run.call,) if run.call else ())
        seen = written(seen, trouble, names, history.rate)
        seen = replace(seen, seen_with=run.engine_version) if seen.errors else seen
        for place, line in enumerate(lines):
            excuse = Excuse("", line=line, names=names)
            if _may_share(line, seen) and covers(excuse, trouble, lambda _: None, history.rate):
                paths, calls = (*line.paths, *seen.paths), (*line.calls, *seen.calls)
                lines[place] = replace(
                    line, paths=tuple(dict.fromkeys(paths)), calls=tuple(dict.fromkeys(calls))
                )
                break
        else:
            lines.append(seen)
    return tuple(lines)


def _may_share(line: Sighting, seen: Sighting) -> bool:
    def outline(each: Sighting) -> tuple[object, ...]:
        words = (each.says, each.also, each.flaws)
        return each.model, each.precision, bool(each.calls), each.errors.keys(), each.shapes.keys(), words

    # A smaller copy is covered, but would be known only roughly.
    return outline(line) == outline(seen) and sum(seen.errors.values()) >= 0.9 * sum(line.errors.values())


def _versions(runs: Sequence[tuple[History, Run]]) -> str | None:
    """From the first version that shows the fault, if an earlier one is known to be free of it."""
    first, unreadable = min(version_key(run.engine_version) for _, run in runs)
    spared = [baseline.engine_version for history, run in runs for baseline in history.baselines(run)]
    for history, run in runs:
        others = (o for o in history.against(run) if o.engine == run.engine and run.change != "both")
        spared += [str(other.engine_version) for other in others]
    earlier = not unreadable and any(version_key(version)[0] < first for version in spared)
    return f">={first.public}" if earlier else None
