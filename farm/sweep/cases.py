"""Gathers the evidence on each run of a sweep, and puts it to `decide`. Nothing is written."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from farm.store.baselines import Baseline, in_force, last_good, same_bits
from farm.store.findings import MemberState, members_in
from farm.store.lineage import failed_before
from farm.store.replies import is_pruned
from farm.store.stored_runs import Run, RunState, prompts_of
from farm.store.sweep_history import History, has_replies, same_precision
from farm.sweep import excusing, losses, yardsticks
from farm.sweep.changes import change_of
from farm.sweep.lineage import EarlierSeries, earlier_series, is_otherwise_quantised, series_since
from farm.sweep.projecting import signed_by
from farm.sweep.reasons import with_context, with_extent
from farm.verdict.calls import decide_whole
from farm.verdict.decide import Case, Decision, Match, Unscored, WrongBits, decide
from farm.verdict.excuses import Excuse
from farm.verdict.faults import is_no_better, shares
from farm.verdict.rules.signatures import accusation
from farm.verdict.rules.yardstick import Basis, Standing, Yardstick
from farm.verdict.words import Change, Verdict
from farm_workers.audits.observations import Audit

#: A repeat of a passing run is measured again only if a like run's error is smaller by this factor.
#: A like run accuses from twice its own error, in the whole or in a good part of a run.
_NOTABLY_BETTER = 1.1


def decide_sweep(history: History) -> dict[int, Decision]:
    """For every run that has ended, reruns too."""
    ended = sorted(
        (r for r in history.runs if r.state != RunState.PENDING), key=lambda r: (r.weights_id, r.id)
    )
    decisions: dict[int, Decision] = {}
    for _, runs in groupby(ended, key=lambda run: run.weights_id):
        decisions |= _Model(history, list(runs)).decide_all()
    return decisions


class _Model:
    """The runs of one model's weights in a sweep, which are evidence about each other."""

    def __init__(self, history: History, runs: list[Run]) -> None:
        self._history, self._all = history, runs
        self._runs = [run for run in runs if run.id not in history.calls]
        self._decisions: dict[int, Decision] = {}
        #: By run: bits that it shares with another run of this sweep, which failed with them.
        self._wrong: dict[int, WrongBits] = {}

    def decide_all(self) -> dict[int, Decision]:
        while True:
            self._decisions = {}
            for run in self._runs:
                self._decision(run)
            if not (found := dict(self._passing_with_wrong_bits())):
                break
            self._wrong |= found
        changed = {run.id: replace(self._decision(run), change=self._change(run)) for run in self._runs}
        wholes = (run for run in self._all if run.id not in changed)
        calls = self._history.calls
        return changed | {
            run.id: decide_whole({str(c.call): changed[c.id] for c in calls[run.id]}) for run in wholes
        }

    def _change(self, run: Run, decision: Decision | None = None) -> Change | None:
        return change_of(self._history, run, decision or self._decision(run), self._all, self._decision)

    def _passing_with_wrong_bits(self) -> Iterator[tuple[int, WrongBits]]:
        history = self._history
        failed = [run for run in self._runs if self._decisions[run.id].condemned and run.rerun_of is None]
        if not failed:
            return
        bits = {
            run.id: {(p.prompt_id, p.matrix_id) for p in prompts_of(history.connection, run.id)}
            for run in self._runs
        }
        for other in failed:
            decision = self._decisions[other.id]
            wrong = {pair for pair in bits[other.id] if pair[0] in decision.condemned}
            for run in self._runs:
                shared = wrong & bits[run.id]
                if (
                    (shared == wrong if decision.jointly else shared)
                    and not self._decisions[run.id].symptoms
                    and same_precision(run, other)
                ):
                    yield run.id, WrongBits(other.id, decision.symptoms[0], frozenset(p for p, _ in shared))

    def _decision(self, run: Run) -> Decision:
        if run.id not in self._decisions:
            history = self._history
            if calls := history.calls.get(run.id):
                # The run is the other side of one that has no calls, such as one that was skipped.
                return decide_whole({str(call.call): self._decision(call) for call in calls})
            if has_replies(run) and is_pruned(history.connection, run.id):
                return self._decisions.setdefault(run.id, _as_it_stands(run))
            baselines = history.baselines(run) if run.logits_hash and run.reference_id else []
            # A target that is itself a regression is no yardstick.
            against = next((o for o in history.against(run) if not _is_wrong(self._decision(o))), None)
            earlier = earlier_series(history, run)
            case = replace(
                self._case(run, baselines, against, earlier), excuses=partial(self._excuses, run, against)
            )
            decision = decide(case)
            if _is_unsure(decision) and (lasting := _lasting_fault(history, run, earlier)):
                decision = decide(replace(case, wrong_bits=lasting))
            elif decision.verdict == Verdict.NEW and (finding_id := _unmet_finding(history, run, earlier)):
                decision = decide(replace(case, unmet_finding=finding_id))
            self._decisions[run.id] = with_extent(
                run, with_context(history, run, baselines, against, decision)
            )
        return self._decisions[run.id]

    def _excuses(self, run: Run, against: Run | None, decision: Decision) -> Iterator[Excuse]:
        history = self._history
        yield from excusing.accepted_findings(
            history, run, decision, (against, self._decision(against)) if against else None
        )
        if history.plan.known:
            other = next(iter(history.against(run)), None)
            change = self._change(replace(run, rerun_of=None), decision)
            shared = change == Change.BOTH or (change is None and decision.is_faulty and run.rms_error)
            yield from excusing.known_faults(history, run, decision, None if shared else other)

    def _case(
        self, run: Run, baselines: list[Baseline], against: Run | None, earlier: list[EarlierSeries]
    ) -> Case:
        history = self._history
        dropped = losses.dropped(history, run)
        if run.state != RunState.SCORED:
            return Case(
                changes=dropped, unscored=Unscored(Verdict(run.state), str(run.cause), run.engine_failed)
            )
        case = Case(
            z=history.z,
            rate=history.rate,
            software_id=run.software_id,
            precision=run.precision,
            routing=history.routing(run),
            budget=history.plan.target(run.target).budget,
        )
        good, other = last_good(run, baselines), against or next(iter(history.against(run)), None)
        if replies := history.replies(run.id):
            coarser = losses.of_precision(history, run, good, earlier, beside=True)
            changes = (*coarser, *losses.of_options(history, run))
            return replace(case, replies=replies, match=_match(history, run, baselines), changes=changes)
        if audit := history.audit(run.id):
            match = _match(history, run, baselines)
            goods = {Basis.BASELINE: None if match else _last_good_audit(history, good, earlier)}
            # Another engine has defaults of its own.
            if other and losses.same_interface(history, run, other):
                goods[Basis.AGAINST] = history.audit(other.id)
            lost = losses.of_samplers(history, run)
            return replace(case, audit=audit, good_audits=goods, match=match, changes=lost)

        wrong_bits = self._wrong_bits(run)
        signed = signed_by(history, run, baselines)
        accused = signed and accusation(signed, run.precision, history.rate)
        moved = (earlier and yardsticks.is_newcomer(history, run)) or series_since(history, run, baselines)
        unsettled = other or wrong_bits or case.budget or accused or dropped or moved
        if not unsettled and (match := _settled_by_match(history, run, baselines)):
            return replace(case, match=match)
        beside = against is None or bool(self._decision(against).symptoms)
        chosen = list(yardsticks.yardsticks(history, run, baselines, earlier))
        if other and not against and history.grade(other.id) == history.grade(run.id):
            # A faulty target vouches for nothing, but having more error than it has is still wrong.
            chosen.append(
                replace(yardsticks.against(history, run, other), standing=Standing.ACCUSES, fair=False)
            )
        first, match = self._beside(run, against) if against else ([], _match(history, run, baselines))
        return replace(
            _with_level(case, history, run, baselines, earlier),
            errors=history.errors(run.id),
            yardsticks=[*first, *chosen],
            match=match,
            honest=history.honest(run),
            guesses=yardsticks.guesses(history, run),
            wrong_bits=wrong_bits,
            signed=signed,
            changes=(*losses.of_precision(history, run, good, earlier, beside=beside), *dropped),
        )

    def _beside(self, run: Run, against: Run) -> tuple[list[Yardstick], Match | None]:
        history, theirs = self._history, self._decision(against)
        made = yardsticks.against(history, run, against, taught=theirs.teaches, verified=theirs.verified)
        # Being no worse than other quantised weights does not show that these are computed rightly.
        other_weights = run.precision == against.precision == "quantised" and is_otherwise_quantised(
            run, against
        )
        # Nor does having other errors than an excused fault has, even if they are smaller.
        unchecked = (
            theirs.is_faulty
            and not history.honest(run)
            and not shares(history.errors(run.id), history.fault(against, theirs), history.rate)
        )
        if other_weights or unchecked:
            made = replace(made, standing=Standing.ACCUSES)
        same = against.logits_hash == run.logits_hash
        return [made], Match(f"{against.target} (run {against.id})", Basis.AGAINST) if same else None

    def _wrong_bits(self, run: Run) -> WrongBits | None:
        repeats = self._history.repeats(run)
        if not repeats:
            return self._wrong.get(run.id)
        prompts = frozenset().union(*(repeat.prompts for repeat in repeats))
        return WrongBits(repeats[0].failed.id, repeats[0].failed.symptoms[0], prompts)


def _as_it_stands(run: Run) -> Decision:
    """A run whose replies were pruned had passed, and there is nothing left to judge it by."""
    passed = Decision(Verdict(str(run.verdict)), str(run.reason), teaches=True, verified=not run.unverified)
    return replace(
        passed,
        basis=Basis(run.compared_with) if run.compared_with else None,
        error_ratio=run.error_ratio,
        detectable_ratio=run.detectable_ratio,
        unverified=bool(run.unverified),
    )


def _is_wrong(decision: Decision) -> bool:
    return decision.verdict == Verdict.REGRESSION and decision.is_faulty


def _is_unsure(decision: Decision) -> bool:
    """Whether the run would start its series' baseline, with no twin or history of that series to go by."""
    weak = (Basis.EARLIER_SERIES, Basis.PEER)
    return decision.verdict == Verdict.NEW or (
        decision.teaches and any(b in weak for b in decision.vouched.values())
    )


def _comparable_series(run: Run, earlier: list[EarlierSeries]) -> list[int | None]:
    return [run.series_id, *(each.run.series_id for each in earlier if each.comparable)]


def _lasting_fault(history: History, run: Run, earlier: list[EarlierSeries]) -> WrongBits | None:
    """A target that has failed must not start a baseline with a run that is just as far off."""
    series_ids = _comparable_series(run, earlier)
    for failed in failed_before(history.connection, series_ids, history.mark(run)):
        sound = failed.reference_id == run.reference_id or not history.is_replaced(failed.reference_id)
        # A run can lose to a finer `against` target without being wrong.
        wrong = failed.is_faulty and failed.compared_with != Basis.AGAINST
        if sound and wrong and failed.precision == run.precision:
            fault, errors = (
                history.on_prompts_of(run, history.fault(failed), whole=False),
                history.errors(run.id),
            )
            if is_no_better(errors, fault):
                shared = fault.prompts & frozenset(errors)
                # The others may have been mended, and must not be held against later runs.
                still = frozenset(p for p in shared if is_no_better({p: errors[p]}, fault))
                return WrongBits(failed.id, fault.symptom, still or shared, exact=False)
    return None


def _unmet_finding(history: History, run: Run, earlier: list[EarlierSeries]) -> int | None:
    """An open finding of the target, if the run has none of the prompts that showed it."""
    if run.baseline_id or not history.errors(run.id):
        return None
    series_ids = _comparable_series(run, earlier)
    for member in (member for each in series_ids for member in members_in(history.connection, each)):
        failed = history.run(member.run_id)
        is_open = member.state == MemberState.FAILING and member.first_order <= history.mark(run)
        if is_open and failed.is_faulty and (failed.job, failed.target) == (run.job, run.target):
            met = history.on_prompts_of(run, history.fault(failed), whole=False).prompts
            if met and met.isdisjoint(history.errors(run.id)):
                return member.finding_id
    return None


def _last_good_audit(history: History, good: Baseline | None, earlier: list[EarlierSeries]) -> Audit | None:
    alike = (baseline for each in earlier[::-1] if each.alike for baseline in each.baselines[::-1])
    good = good or next(alike, None)
    return history.audit(good.first_run_id) if good else None


def _with_level(
    case: Case, history: History, run: Run, baselines: list[Baseline], earlier: list[EarlierSeries]
) -> Case:
    """Without a twin, a new prompt is held to the target's first baseline, so that its error cannot creep."""
    if history.honest(run):
        return case
    every = (*(in_force(run, each.baselines) for each in earlier), in_force(run, baselines))
    own = next((each for listed in every for each in listed if each.precision == run.precision), None)
    if (level := own or next(iter(yardsticks.like_baselines(history, run)), None)) is None:
        return case
    target = history.plan.target(run.target)
    writes = own and run.path == "generate" and (target.url or target.serve)
    match = Match(f"run {level.first_run_id}", verified=level.verified) if writes else None
    return replace(case, other_prompts=history.errors(level.first_run_id), own_text=match)


def _settled_by_match(history: History, run: Run, baselines: list[Baseline]) -> Match | None:
    """Most nights repeat the last good run bit for bit, and then nothing needs to be read."""
    good = last_good(run, baselines)
    same = same_bits(history.connection, run, [good]) if good else None
    if good is None or same is None or same.detectable_ratio is None:
        return None
    # That run passed before there were dequantised weights, or a twin, to hold it to.
    if not good.verified and history.rounding(run) and not yardsticks.is_its_own_reference(run):
        return None
    # Or while its precision was unknown.
    if good.precision != run.precision and losses.was_assumed(history, good):
        return None
    if history.order(same) < (good.improved_order or 0) or yardsticks.is_doubted(history, run, baselines):
        return None
    errors = (other.rms_error or 0.0 for other, _, _ in yardsticks.like_runs(history, run))
    if any((run.rms_error or 0.0) > _NOTABLY_BETTER * error for error in errors):
        return None
    return Match(
        f"run {same.id}", Basis.BASELINE, good.verified, same.detectable_ratio, same.detectable_scale
    )


def _match(history: History, run: Run, baselines: list[Baseline]) -> Match | None:
    same = same_bits(history.connection, run, baselines)
    return Match(f"run {same.id}") if same else None
