"""Judges a sweep, and records its verdicts, baselines and findings in one transaction."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from farm.errors import BadInput
from farm.findings.blame import Blame, blame
from farm.findings.doubt import Doubt, doubts
from farm.findings.grouping import Grouping
from farm.findings.known import known_notes
from farm.findings.ledger import Ledger
from farm.plan import Plan
from farm.store import pins
from farm.store.baselines import train, untrain
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.columns import now
from farm.store.database import Connection, Database, exclusive
from farm.store.findings import MemberState, last_event
from farm.store.judgements import append_judgement, record_failure
from farm.store.lineage import record_stay
from farm.store.matrices import are_available
from farm.store.runs import replace_reference
from farm.store.stored_runs import Run, RunPrompt, RunState, prompts_of, sweep_runs
from farm.store.sweep_history import History, has_replies
from farm.store.sweeps import SweepState, add_notes, load_plan, load_sweep, update_sweep
from farm.store.writer import Stored, measure_stored
from farm.sweep.adopt import adoption_notes
from farm.sweep.cases import decide_sweep
from farm.sweep.reasons import series_notes
from farm.sweep.remeasuring import catch_up, is_behind
from farm.verdict.calls import decide_whole, worst_call
from farm.verdict.decide import Decision
from farm.verdict.rules.signatures import may_have_cause
from farm.verdict.rules.symptoms import Kind
from farm.verdict.words import Verdict
from farm_workers.interface import AUDIT_PATHS


@dataclass(frozen=True)
class Draft:
    """A sweep's decisions, made in a reading transaction so that no other writer waits for them."""

    sweep_id: int
    decisions: Mapping[int, Decision]
    #: What they rest on that can still change. If any of it has, they are made again.
    runs: list[Run]
    last_event: int | None
    next_order: int
    #: `Routing.lacking`, by reference and role.
    lacking: Mapping[tuple[int, str], Mapping[int, Mapping[int, float]]]

    @property
    def faulty(self) -> list[int]:
        """The runs whose error a signature might account for. The job's `known` has named the others'."""
        wholes = {run.call_of for run in self.runs}
        unexcused = (
            (id_, each) for id_, each in self.decisions.items() if not each.known and id_ not in wholes
        )
        return [
            id_
            for id_, each in unexcused
            if any(may_have_cause(s) or s.kind == Kind.REPLIES for s in each.symptoms)
        ]


def draft(connection: Connection, sweep_id: int) -> Draft:
    event = last_event(connection)
    history = History(connection, sweep_id)
    decisions = decide_sweep(history)
    lacking = {key: routing.lacking for key, routing in history.routings.items() if routing.lacking}
    return Draft(sweep_id, decisions, history.runs, event, history.next_order, lacking)


def suspects(connection: Connection, drafted: Draft) -> list[Run]:
    """Regressions worth running again: those that no open finding accounts for, and have had no rerun."""
    failed = {
        id_: each
        for id_, each in drafted.decisions.items()
        if each.verdict == Verdict.REGRESSION and each.is_faulty
    }
    if not failed:
        return []
    history = History(connection, drafted.sweep_id)
    repeated = {run.rerun_of for run in history.runs}
    grouping = Grouping(history, drafted.decisions)
    new = {
        run.call_of or run.id
        for run in drafted.runs
        if run.id in failed
        and run.id not in history.calls
        and not grouping.in_series(run, [MemberState.FAILING])
    }
    return [run for run in drafted.runs if run.id in new - repeated and run.rerun_of is None]


def judge(connection: Connection, sweep_id: int, drafted: Draft | None = None) -> None:
    """Also judges a sweep again: judgements are appended, and baselines and findings follow the new ones."""
    exclusive(connection)
    history = History(connection, sweep_id)
    today = (history.runs, last_event(connection), history.next_order)
    fresh = drafted and (drafted.runs, drafted.last_event, drafted.next_order) == today
    decisions = dict(drafted.decisions) if drafted and fresh else decide_sweep(history)
    ended = [run for run in history.runs if run.id in decisions]
    # A trial and a rerun get a verdict, and leave no other mark.
    counted = [] if history.sweep.trial else [run for run in ended if run.rerun_of is None]

    doubted = doubts(history, decisions)
    blames = _blame_failures(history, ended, decisions, doubted)
    ledger = Ledger(history, decisions)
    finding_ids = ledger.file([run for run in counted if run.id not in history.calls], blames)
    _sum_up_calls(history, decisions, finding_ids)
    for run in counted:
        _learn(history, run, decisions[run.id])
    for run in ended:
        append_judgement(connection, run, decisions[run.id], finding_ids.get(run.id), history.order(run))
    ledger.close(counted, finding_ids)

    advice = [each.advice for each in doubted.values()][:1]
    notes = (*advice, *series_notes(history), *known_notes(history, decisions), *adoption_notes(history))
    add_notes(connection, sweep_id, notes)
    order = max(map(history.order, ended), default=history.sweep.judged_order or history.next_order)
    finished_at = history.sweep.finished_at or now()
    update_sweep(connection, sweep_id, state=SweepState.FINISHED, finished_at=finished_at, judged_order=order)


def _blame_failures(
    history: History, ended: list[Run], decisions: dict[int, Decision], doubted: Mapping[int, Doubt]
) -> dict[int, Blame]:
    """By run. Also adds each blame's remarks to its regression's reason, in `decisions`."""
    failed = (run for run in ended if run.rerun_of is None and decisions[run.id].symptoms)
    failed = (run for run in failed if run.id not in history.calls)
    blames = {run.id: blame(history, run, decisions, doubted.get(run.id)) for run in failed}
    for run_id, found in blames.items():
        if decisions[run_id].verdict == Verdict.REGRESSION:
            reason = "; ".join((decisions[run_id].reason, *found.remarks))
            decisions[run_id] = replace(decisions[run_id], reason=reason)
    return blames


def _sum_up_calls(history: History, decisions: dict[int, Decision], finding_ids: dict[int, int]) -> None:
    """Gives each run of several calls the decision and the finding of its worst call.

    This must follow the filing of findings, which adds to the calls' reasons.
    """
    for run_id, calls in history.calls.items():
        decided = {str(call.call): decisions[call.id] for call in calls}
        decisions[run_id], worst = decide_whole(decided), worst_call(decided)
        if finding_id := finding_ids.get(next(call.id for call in calls if call.call == worst)):
            finding_ids[run_id] = finding_id


def _learn(history: History, run: Run, decision: Decision) -> None:
    connection = history.connection
    untrain(connection, run)
    # An audit can finish without a reference, but a baseline belongs to one.
    if decision.teaches and run.reference_id:
        train(connection, run, history.order(run), verified=decision.verified, sets_level=decision.sets_level)
    if run.state == RunState.SCORED and run.reference_id:
        record_stay(connection, run, history.stay(run), history.order(run), teaches=decision.teaches)
    audit_failed = decision.symptoms and run.path in AUDIT_PATHS
    failed = history.prompt_ids(run, only_differing=True) if audit_failed else decision.failed
    # Record wrong logits only once, though the same fault may give them every night.
    known = any(repeat.failed.logits_hash == run.logits_hash for repeat in history.repeats(run))
    record_failure(connection, run, failed, set() if known else decision.condemned, jointly=decision.jointly)


def judge_again(database: Database, sweep_id: int) -> None:
    """Against the references that are in force now."""
    if database.read(partial(load_sweep, sweep_id=sweep_id)).judged_order is None:
        raise BadInput(
            f"sweep {sweep_id} has not finished; `farm resume {sweep_id}` finishes one that was interrupted"
        )
    plan = database.read(partial(load_plan, sweep_id=sweep_id))
    store = Blocks(database)
    for run, pin_id, prompts in database.read(lambda connection: list(_outdated(connection, sweep_id))):
        _measure_again(store, plan, run, pin_id, prompts)
    catch_up(database, sweep_id)
    drafted = database.read(partial(draft, sweep_id=sweep_id))
    if database.read(partial(is_behind, sweep_id=sweep_id, failed=drafted.faulty)):
        catch_up(database, sweep_id, drafted.faulty)
        drafted = database.read(partial(draft, sweep_id=sweep_id))
    database.write(partial(judge, sweep_id=sweep_id, drafted=drafted))


def _outdated(
    connection: Connection, sweep_id: int
) -> Iterator[tuple[Run, int, list[tuple[RunPrompt, int]]]]:
    """Runs whose reference has been replaced, with the new one's matrix for each of their prompts."""
    successors: dict[int, pins.Pin | None] = {}
    for run in sweep_runs(connection, sweep_id, reruns=True, calls=True):
        # Replies keep the reference that read them.
        if run.reference_id is None or has_replies(run):
            continue
        if run.reference_id not in successors:
            old = pins.load_pin(connection, run.reference_id)
            successors[run.reference_id] = old and pins.pin_in_force(connection, old.weights_id, old.request)
        pin = successors[run.reference_id]
        if pin is None or pin.id == run.reference_id:
            continue
        scored, prompts = pins.pinned(connection, pin.id, pins.REFERENCE), prompts_of(connection, run.id)
        # A run whose logits are gone keeps the reference that it was measured against.
        kept = are_available(connection, {p.matrix_id for p in prompts})
        if kept and all(p.prompt_id in scored for p in prompts):
            yield run, pin.id, [(p, scored[p.prompt_id].matrix_id) for p in prompts]


def _measure_again(
    store: Blocks, plan: Plan, run: Run, pin_id: int, prompts: list[tuple[RunPrompt, int]]
) -> None:
    planned = plan.model(run.model).prompts
    # What a server generated is in the archive, and not in the plan.
    ids = {
        p.slot: [token for token, _ in store.database.read(partial(prompt_tokens, prompt_id=p.prompt_id))]
        for p, _ in prompts
    }
    stored = {
        p.slot: Stored(
            p.prompt_id,
            p.matrix_id,
            measure_stored(store, p.prompt_id, ids[p.slot], p.matrix_id, base),
        )
        for p, base in prompts
    }
    store.database.write(lambda connection: replace_reference(connection, run.id, pin_id, planned, stored))
