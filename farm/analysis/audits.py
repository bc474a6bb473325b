"""From a sampler or tokenizer run and its history to a verdict. Neither needs a reference."""

from functools import lru_cache

from sqlalchemy import Connection

from farm.analysis.assessment import Assessment
from farm.analysis.history import History, last_good
from farm.store.audits import audit_data
from farm.store.baselines import Baseline, same_bits
from farm.store.records import Run
from farm.verdict.audits.encoding import decode
from farm.verdict.audits.outcome import Outcome
from farm.verdict.audits.sampler import judge_sampler
from farm.verdict.audits.sampler_change import changed_defaults, same_sampler
from farm.verdict.audits.tokenizer import edits, judge_tokenizer
from farm.verdict.rules.symptoms import Symptom
from farm.verdict.rules.tolerances import FALSE_ALARM_RATE
from farm_workers.audits.records import Audit, SamplerAudit, TokenizerAudit


def assess_audit(history: History, run: Run, baselines: list[Baseline], against: Run | None) -> Assessment:
    outcome = _outcome_of(history, run)
    if not outcome.passed:
        if against and not _outcome_of(history, against).passed and same_audit(history, run, against):
            return Assessment("noise", f"as with {against.target}: {outcome.text}", None, "against")
        return Assessment("regression", outcome.text, Symptom(run.path, outcome.text))
    if same := same_bits(history.connection, run, baselines, history.mark):
        reason = f"the same {'draws' if run.path == 'sampler' else 'ids'} as run {same.id}: {outcome.text}"
        return Assessment("identical", reason, None, "baseline", detectable_scale=outcome.detectable)
    good = last_good(run, baselines)
    if good and (change := _change(history, run.id, good.first_run_id, run.path)):
        return Assessment("regression", change, Symptom(run.path, change), "baseline")
    return Assessment("noise", outcome.text, detectable_scale=outcome.detectable)


def same_audit(history: History, run: Run, other: Run) -> bool:
    """Whether `run` shows no fault that `other` did not, nor lacks one of a sampler's."""
    if run.path != other.path:
        return False
    audit, before = (load_audit(history.connection, each.id, each.path) for each in (run, other))
    if isinstance(audit, TokenizerAudit) and isinstance(before, TokenizerAudit):
        return edits(audit) <= edits(before)
    assert isinstance(audit, SamplerAudit) and isinstance(before, SamplerAudit)
    return same_sampler(audit, before, _rate(history))


def load_audit(connection: Connection, run_id: int, path: str) -> Audit:
    return decode(path, audit_data(connection, run_id))


def _change(history: History, run_id: int, before_id: int, path: str) -> str | None:
    audit, before = (load_audit(history.connection, each, path) for each in (run_id, before_id))
    if isinstance(audit, SamplerAudit) and isinstance(before, SamplerAudit):
        return changed_defaults(audit, before, _rate(history))
    return None


def _rate(history: History) -> float:
    """One run's share of the sweep's false-alarm rate."""
    return FALSE_ALARM_RATE / max(sum(run.rerun_of is None for run in history.runs), 1)


def _outcome_of(history: History, run: Run) -> Outcome:
    return _outcome(run.path, audit_data(history.connection, run.id), _rate(history))


# A sweep is assessed before its reruns and after, and a rerun usually finds the same again.
@lru_cache(256)
def _outcome(path: str, data: str, rate: float) -> Outcome:
    audit = decode(path, data)
    return judge_sampler(audit, rate) if isinstance(audit, SamplerAudit) else judge_tokenizer(audit)
