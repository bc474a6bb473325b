"""What a run has lost apart from the accuracy of its logits: its precision, or a path or call that worked."""

from collections.abc import Mapping, Sequence

from farm.plan import content_hash
from farm.store.baselines import Baseline, last_good, version_key
from farm.store.lineage import scored_before
from farm.store.series import ROWS
from farm.store.stored_runs import Run, RunState
from farm.store.sweep_history import History
from farm.sweep.lineage import EarlierSeries
from farm.verdict.audits.behaviour import describe
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.traffic.replies import Replies
from farm_workers.audits.observations import Audit, SamplerAudit
from farm_workers.audits.sampler import DEFAULT_SAMPLERS
from farm_workers.interface import PRECISIONS


def dropped(history: History, run: Run) -> tuple[Symptom, ...]:
    """For a run that was skipped, or a call that raised on some prompts, if that worked elsewhere."""
    if run.state == RunState.ERROR or not (run.cause and run.series_id):
        return ()
    lost, share = set(), None
    if run.state == RunState.SCORED:
        whole = history.run(run.call_of)
        lost = history.prompt_ids(whole) - history.prompt_ids(run)
        share = len(lost) / len(history.prompt_ids(whole))
        lost |= {other for other, mine in history.same_text(whole).items() if mine in lost}
    for other in (*_other_side(history, run), *_before(history, run)):
        if run.state == RunState.SKIPPED or lost & history.prompt_ids(other):
            text = f"this worked with {run.engine} {other.engine_version}, but now: {run.cause}"
            return (Symptom(Kind.DROPPED, text, size=share),)
    return ()


def of_samplers(history: History, run: Run) -> tuple[Symptom, ...]:
    """For an audit that had to leave out a sampler which the engine took elsewhere."""
    audit = history.audit(run.id)
    if not (isinstance(audit, SamplerAudit) and audit.left_out):
        return ()
    lacking = [each for each in history.plan.samplers or DEFAULT_SAMPLERS if not _has_drawn(audit, each)]
    others, lost = (*_other_side(history, run), *_before(history, run)), []
    for sampler, cause in zip(lacking, audit.left_out, strict=False):
        if other := next((o for o in others if _has_drawn(history.audit(o.id), sampler)), None):
            text = f"{describe(sampler)} worked with {run.engine} {other.engine_version}, but now: {cause}"
            lost.append(Symptom(Kind.DROPPED, text, signature=content_hash(sampler)[:8]))
    return tuple(lost)


def of_options(history: History, run: Run) -> tuple[Symptom, ...]:
    """For a traffic run whose engine refused an option that it took elsewhere."""
    replies, lost = history.replies(run.id), []
    for name, cause in replies.audit.left_out.items() if replies else ():
        others = (*_other_side(history, run), *_before(history, run))
        if other := next((o for o in others if _has_used(history.replies(o.id), name)), None):
            text = f"`{name}` worked with {run.engine} {other.engine_version}, but now: {cause}"
            lost.append(Symptom(Kind.DROPPED, text, signature=name))
    return tuple(lost)


def _has_used(replies: Replies | None, option: str) -> bool:
    return replies is not None and any(option in each.ask.options for each in replies.audit.exchanges)


def _has_drawn(audit: Audit | None, sampler: Mapping[str, float]) -> bool:
    return isinstance(audit, SamplerAudit) and any(sampler.items() <= c.sampler.items() for c in audit.cases)


def _other_side(history: History, run: Run) -> list[Run]:
    return [other for other in history.against(run) if same_interface(history, run, other)]


def _before(history: History, run: Run) -> list[Run]:
    """Another target that has an older release, and never knew the model, has lost nothing."""
    earlier = [o for o in history.earlier(run) if o.call == run.call and same_interface(history, run, o)]
    scored = scored_before(
        history.connection, {run.series_id, *(o.series_id for o in earlier)}, history.mark(run)
    )
    stay = history.stay(run)
    had_it = earlier or (stay and stay.first_order <= history.mark(run))
    return [other for other in scored[::-1] if had_it or _release(other) <= _release(run)]


def same_interface(history: History, run: Run, other: Run) -> bool:
    """A server offers fewer paths than the library that it is built on."""
    targets = (history.plan_of(each.sweep_id).target(each.target) for each in (run, other))
    return run.engine == other.engine and len({bool(each.url or each.serve) for each in targets}) == 1


def _release(run: Run) -> tuple[int, ...]:
    return version_key(run.engine_version)[0].release


def of_precision(
    history: History, run: Run, good: Baseline | None, earlier: Sequence[EarlierSeries], *, beside: bool
) -> tuple[Symptom, ...]:
    """`beside` says to look at the `against` run, which is faulty and so shows no such loss by its error."""
    asked = (run.settings or {}).get("dtype")
    other = next(iter(history.against(run)), None) if beside else None
    had = (last_good(run, each.baselines) or each.run for each in earlier)
    if asked and not run.quant and run.dtype != asked:
        text = f"the target asks for {asked}, but the engine used {run.dtype}"
    elif good and good.precision != run.precision and not was_assumed(history, good):
        text = f"the precision changed by itself, from {good.precision} to {run.precision}"
    elif finer := next((each for each in had if _is_coarser(run, each.precision)), None):
        text = f"the precision dropped from {finer.precision} to {run.precision}, unasked"
    elif other and _is_coarser(run, other.precision):
        text = f"its precision is {run.precision}, and {other.target}'s is {other.precision}"
    else:
        return ()
    return (Symptom(Kind.PRECISION, text),)


def was_assumed(history: History, baseline: Baseline) -> bool:
    """Nothing said at what precision its server ran, so finding that out later is no change."""
    first = history.run(baseline.first_run_id)
    return ROWS in (first.settings or {}) and "precision_set_by" in history.facts(first.settings_id)


def _is_coarser(run: Run, precision: str | None) -> bool:
    return PRECISIONS.index(str(run.precision)) > PRECISIONS.index(str(precision))
