"""Gathers what might excuse a failing run: accepted findings first, and then the job's known faults."""

from collections.abc import Iterator, Set
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from farm.findings.known import listed, prompt_names, trouble_of
from farm.plan import KnownFault, Sighting
from farm.store.baselines import Baseline, latest_run_in, prompts_in, version_key
from farm.store.findings import MemberState, load_finding, members_in
from farm.store.judgements import failed_in
from farm.store.lineage import allowed_before
from farm.store.stored_runs import Run
from farm.store.sweep_history import History, has_replies
from farm.sweep.lineage import with_other_files
from farm.verdict.decide import Decision
from farm.verdict.excuses import KNOWN, Excuse, Trouble
from farm.verdict.faults import same_fault


def accepted_findings(
    history: History, run: Run, decision: Decision, against: tuple[Run, Decision] | None
) -> Iterator[Excuse]:
    def excuse(finding_id: int, accepted: Run, shown: Trouble) -> Excuse:
        reason = str(load_finding(history.connection, finding_id).accepted_reason)
        same = (accepted.logits_hash, accepted.state) == (run.logits_hash, run.state)
        return Excuse(f"accepted as finding {finding_id} ({reason})", finding_id, shown, same)

    def may_allow(finding_id: int) -> bool:
        return bool(run.verdict) or not _shows_open_finding(history, run, decision, finding_id)

    if not decision.symptoms:
        return
    # A run that was accepted stays so, whatever has become of its finding since.
    if run.allowed_by:
        yield excuse(run.allowed_by, run, trouble_of(history, run, decision))
    # Before calls had series of their own, a finding was in that of their path.
    wholes = members_in(history.connection, history.run(run.call_of).series_id) if run.call_of else []
    # Another converter gives the model other bytes, and the fault that was accepted is no other for that.
    alike = (run, *with_other_files(history, run))
    for member in (*(m for each in alike for m in members_in(history.connection, each.series_id)), *wholes):
        # Of the runs already judged, accepting reaches only its own finding's, in the latest sweep.
        own = run.finding_id in (None, member.finding_id) and member.last_sweep_id <= run.sweep_id
        if member.state == MemberState.ALLOWED and (own or not run.verdict):
            first, last = history.run(member.first_run_id), history.run(member.run_id)
            is_repeat = run.logits_hash and run.logits_hash == last.logits_hash
            if (is_repeat or may_allow(member.finding_id)) and not _has_returned(
                history, run, decision, last, against
            ):
                yield excuse(member.finding_id, last, _accepted(history, run, first, last))
    if against and (finding_id := against[1].allowed_by) and may_allow(finding_id):
        yield excuse(finding_id, against[0], trouble_of(history, *against))


def known_faults(history: History, run: Run, decision: Decision, spared: Run | None) -> Iterator[Excuse]:
    """`spared` is the run that this one is `against`, unless that shows the same fault."""
    for fault, line in listed(history.plan, run):
        if (spared and _holds_for(fault, line, spared)) or was_fixed(history, run, decision, fault):
            continue
        why = "; ".join(filter(None, (fault.reason, fault.upstream)))
        excuse = Excuse(f"a known fault ({why})", known=fault, line=line)
        excuse = replace(excuse, same_version=line.seen_with in (None, run.engine_version))
        if line.errors and run.call_of and not line.calls:
            whole = history.run(run.call_of)
            shown, names = trouble_of(history, whole, decision), prompt_names(history, whole)
            yield replace(excuse, shown=shown, names=names, is_of_path=True)
        elif decision.symptoms and (first := _first_sighting(history, run, fault, line)):
            shown = Trouble(first.symptoms, history.on_prompts_of(run, history.fault(first)))
            names = prompt_names(history, run)
            yield replace(excuse, shown=shown, names=names, same_bits=first.logits_hash == run.logits_hash)
        else:
            yield replace(excuse, names=prompt_names(history, run))


def was_fixed(history: History, run: Run, decision: Decision, fault: KnownFault) -> Run | None:
    """A pass that showed a known fault to be gone, from a version that the entry covers."""
    mark, alike = history.mark(run), _alike(history, run)
    baselines = [baseline for each in alike for baseline in history.baselines(each, mark=mark)]
    series_ids = {each.series_id for each in alike}
    sightings = allowed_before(history.connection, series_ids, mark, KNOWN) if baselines else []
    for baseline in baselines:
        passed = latest_run_in(history.connection, baseline)
        if passed is None or not _is_of(fault, passed):
            continue
        mended = [
            each
            for each in sightings
            if history.order(each) <= history.order(passed) and each.hardware == passed.hardware
            if _has_passed(history, baseline, each, failed_in(history.connection, [each.id]))
        ]
        if _place(passed) != _place(run):
            # Another target's pass is a fix only for the versions from its own on.
            if any(_is_between(each, passed.engine_version, run) for each in mended):
                return passed
        elif any(_place(each) == _place(run) for each in mended) or (
            passed.hardware == run.hardware
            and _has_passed(history, baseline, run, decision.failed)
            and any(listed(history.plan_of(passed.sweep_id), passed))
        ):
            return passed
    return None


def _has_returned(
    history: History, run: Run, decision: Decision, accepted: Run, against: tuple[Run, Decision] | None
) -> bool:
    """Whether a later version was free of the accepted fault, which a pinned target may still show."""
    showing = ((run, decision.failed), (accepted, failed_in(history.connection, [accepted.id])))
    baselines = (b for b in history.baselines(run) if any(_has_passed(history, b, *each) for each in showing))
    free: list[str | None] = [baseline.engine_version for baseline in baselines]
    if against and against[0].engine == run.engine and not against[1].symptoms:
        free.append(against[0].engine_version)
    return any(_is_between(accepted, version, run) for version in free)


def _is_between(faulty: Run, version: str | None, run: Run) -> bool:
    """A development build's version does not say how new it is, so it may be newer than any."""
    after = version_key(version) <= version_key(run.engine_version)
    unplaced = (
        version_key(run.engine_version)[0].is_devrelease and run.engine_version != faulty.engine_version
    )
    return version_key(faulty.engine_version) < version_key(version) and (after or unplaced)


def _has_passed(history: History, baseline: Baseline, run: Run, failed: Set[int]) -> bool:
    """Whether a baseline has a prompt that the run failed on, if it failed on any."""
    if has_replies(run):
        # Whether traffic meets a fault depends on its seed and timing, so the same software may pass by luck.
        return baseline.software_id != run.software_id
    if not (failed and history.errors(run.id)):
        return True
    same = {*failed, *(other for other, own in history.same_text(run).items() if own in failed)}
    return not same.isdisjoint(prompts_in(history.connection, baseline))


def _alike(history: History, run: Run) -> list[Run]:
    """The run, and one of each earlier series of its target in which the fault would look the same."""
    same = (run.weights_id, run.engine, run.call)
    earlier = (o for o in history.earlier(run) if (o.weights_id, o.engine, o.call) == same)
    return [run, *(other for other in earlier if run.precision in (None, other.precision))]


def _first_sighting(history: History, run: Run, fault: KnownFault, line: Sighting) -> Run | None:
    """What an entry excused when the target first met it. A rough line is held to that from then on."""
    series_ids, prompts = {each.series_id for each in _alike(history, run)}, history.errors(run.id).keys()
    on_other_prompts = None
    for other in allowed_before(history.connection, series_ids, history.mark(run), KNOWN):
        if _place(other) == _place(run) and other.symptoms and other.precision == run.precision:
            if not any(then in fault.shows for _, then in listed(history.plan_of(other.sweep_id), other)):
                continue
            if not prompts or prompts & history.on_prompts_of(run, history.fault(other)).prompts:
                return other
            on_other_prompts = on_other_prompts or other
    # A line that has errors of its own judges new prompts by those.
    return None if line.errors else on_other_prompts


def _holds_for(fault: KnownFault, line: Sighting, other: Run) -> bool:
    """Whether the entry claims the other side too. Then it cannot be why only this side fails."""
    return _is_of(fault, other) and (not line.devices or other.device in line.devices)


def _is_of(fault: KnownFault, run: Run) -> bool:
    """A version that cannot be read is never taken to be left out."""
    version, unreadable = version_key(run.engine_version)
    covered = (
        not fault.versions or unreadable or SpecifierSet(fault.versions).contains(version, prereleases=True)
    )
    return fault.engine == run.engine and bool(covered)


def _place(run: Run) -> tuple[str, str]:
    return run.job, run.target


def _shows_open_finding(history: History, run: Run, decision: Decision, accepted: int) -> bool:
    """A fault that is open in the series stays a regression, even where it could pass for an accepted one."""
    members = members_in(history.connection, run.series_id)
    firsts = [history.run(m.first_run_id) for m in members if m.state == MemberState.FAILING]
    return any(
        same_fault(history.fault(first), history.fault(run, decision), history.rate)
        for first in firsts
        if first.symptoms and first.finding_id != accepted
    )


def _accepted(history: History, run: Run, first: Run, last: Run) -> Trouble:
    """The run that was accepted, with the first run's prompts too, since a smaller job may have run last."""
    began, latest = (history.on_prompts_of(run, history.fault(each)) for each in (first, last))
    errors, prompts = {**began.errors, **latest.errors}, began.prompts | latest.prompts
    return Trouble(last.symptoms, replace(latest, errors=errors, prompts=prompts, repeats=began.repeats))
