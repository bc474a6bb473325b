"""What a failed audit shows, as data that a file of known faults can hold."""

from dataclasses import asdict, dataclass, field
from typing import Any

from farm.plan import content_hash
from farm.verdict.audits.behaviour import Behaviour, behaviour_of
from farm.verdict.audits.explain import explain, surprise_under
from farm.verdict.audits.sampler import dependent_draws, flaws_beside_draws, judge_sampler, limit_for
from farm.verdict.audits.tokenizer import edits, judge_tokenizer
from farm_workers.audits.observations import Audit, SamplerAudit

#: The draws follow the `sampler` that is given, which is not transformers' own; or they follow no known one.
_OTHER_SAMPLER, _UNEXPLAINED = "draws", "unexplained draws"
_DEFAULTS = "changed defaults"


@dataclass(frozen=True)
class AuditFlaws:
    #: A code for each fault. For a tokenizer, a hash of each substitution that it makes.
    flaws: tuple[str, ...]
    #: The fields in which the sampler's `Behaviour` differs from that of transformers.
    sampler: dict[str, Any] = field(default_factory=dict)

    @property
    def is_rough(self) -> bool:
        return _UNEXPLAINED in self.flaws


def summarise(audit: Audit, rate: float, changed_defaults: bool) -> AuditFlaws:
    codes = _codes(audit, rate) | ({_DEFAULTS} if changed_defaults else set())
    if not isinstance(audit, SamplerAudit) or _follows(audit, Behaviour(), rate):
        return AuditFlaws(tuple(sorted(codes)))
    behaviour, usual = explain(audit), asdict(Behaviour())
    codes.add(_OTHER_SAMPLER if _follows(audit, behaviour, rate) else _UNEXPLAINED)
    own = {name: value for name, value in asdict(behaviour).items() if value != usual[name]}
    plain = {name: sorted(value) if isinstance(value, frozenset) else value for name, value in own.items()}
    return AuditFlaws(tuple(sorted(codes)), plain)


def is_within(audit: Audit, known: AuditFlaws, rate: float, changed_defaults: bool) -> bool:
    if not _codes(audit, rate) | ({_DEFAULTS} if changed_defaults else set()) <= set(known.flaws):
        return False
    if not isinstance(audit, SamplerAudit) or known.is_rough:
        return True
    return any(_follows(audit, each, rate) for each in (Behaviour(), behaviour_of(known.sampler)))


def complaints(audit: Audit, rate: float) -> tuple[str, ...]:
    """Each fault in words."""
    return (judge_sampler(audit, rate) if isinstance(audit, SamplerAudit) else judge_tokenizer(audit)).faults


def _codes(audit: Audit, rate: float) -> set[str]:
    if isinstance(audit, SamplerAudit):
        return {flaw.code for flaw in flaws_beside_draws(audit, limit_for(audit, rate))}
    return {f"edit {content_hash(edit)[:8]}" for edit in edits(audit)}


def _follows(audit: SamplerAudit, behaviour: Behaviour, rate: float) -> bool:
    """Draws that depend on each other have no distribution to test."""
    limit = limit_for(audit, rate)
    fits = all(surprise_under(audit, case, behaviour) <= limit for case in audit.cases)
    return fits or bool(dependent_draws(audit, limit))
