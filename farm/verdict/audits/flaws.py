"""What a failed audit shows, as data that a file of known faults can hold."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from farm.plan import content_hash
from farm.verdict.audits.behaviour import Behaviour, behaviour_of
from farm.verdict.audits.explain import explain, surprise_under
from farm.verdict.audits.sampler import (
    ROUGHLY,
    copies_in,
    flaws_beside_draws,
    judge_sampler,
    limit_for,
    limit_with,
)
from farm.verdict.audits.tokenizer import edits, judge_tokenizer
from farm.verdict.rules.symptoms import Kind, Symptom
from farm_workers.audits.observations import Audit, SamplerAudit

#: The draws follow the `sampler` that is given, which is not transformers' own; or they follow no known one.
_OTHER_SAMPLER, _UNEXPLAINED = "draws", "unexplained draws"
_DEFAULTS, _COPIES = "changed defaults", "copies"


@dataclass(frozen=True)
class AuditFlaws:
    #: A code for each fault. For a tokenizer, a hash of each substitution that it makes.
    flaws: tuple[str, ...]
    #: The fields in which the sampler's `Behaviour` differs from that of transformers.
    sampler: dict[str, Any] = field(default_factory=dict)
    #: How far the draws depend on each other, and for unexplained draws each sampler's misfit.
    extents: dict[str, float] = field(default_factory=dict)

    @property
    def is_rough(self) -> bool:
        return _UNEXPLAINED in self.flaws


def summarise(audit: Audit, rate: float, symptoms: Iterable[Symptom]) -> AuditFlaws:
    codes = _codes(audit, rate) | _by_history(symptoms)
    if not isinstance(audit, SamplerAudit):
        return AuditFlaws(tuple(sorted(codes)))
    copies = copies_in(audit, limit_for(audit, rate))
    limit, extents = (
        limit_with(copies, limit_for(audit, rate)),
        {_COPIES: round(copies, 1)} if copies > 1 else {},
    )
    if not _misfits(audit, Behaviour(), limit):
        return AuditFlaws(tuple(sorted(codes)), extents=extents)
    behaviour, usual = explain(audit), asdict(Behaviour())
    misfits = _misfits(audit, behaviour, limit)
    codes.add(_UNEXPLAINED if misfits else _OTHER_SAMPLER)
    own = {name: value for name, value in asdict(behaviour).items() if value != usual[name]}
    plain = {name: sorted(value) if isinstance(value, frozenset) else value for name, value in own.items()}
    return AuditFlaws(tuple(sorted(codes)), plain, extents | (misfits and _misfits(audit, behaviour, 0)))


def is_within(audit: Audit, known: AuditFlaws, rate: float, symptoms: Iterable[Symptom]) -> bool:
    if not _codes(audit, rate) | _by_history(symptoms) <= set(known.flaws):
        return False
    if not isinstance(audit, SamplerAudit):
        return True
    copies = known.extents.get(_COPIES, 1.0)
    if copies_in(audit, limit_for(audit, rate)) > ROUGHLY * copies:
        return False
    limit = limit_with(copies, limit_for(audit, rate))
    left = _misfits(audit, behaviour_of(known.sampler), limit)
    # Between two audits of one sampler, the root of a surprise moves by a few, and by more if it is large.
    gaps = ((size, abs(size - known.extents.get(key, -math.inf))) for key, size in left.items())
    alike = all(gap <= limit**0.5 + size / 10 for size, gap in gaps)
    return alike or not _misfits(audit, Behaviour(), limit)


def complaints(audit: Audit, rate: float) -> tuple[str, ...]:
    """Each fault in words."""
    return (judge_sampler(audit, rate) if isinstance(audit, SamplerAudit) else judge_tokenizer(audit)).faults


def _by_history(symptoms: Iterable[Symptom]) -> set[str]:
    """The codes of what shows only beside another audit."""
    told = {Kind.DEFAULTS: _DEFAULTS, Kind.DROPPED: "dropped"}
    return {" ".join(filter(None, (told[s.kind], s.signature))) for s in symptoms if s.kind in told}


def _codes(audit: Audit, rate: float) -> set[str]:
    if isinstance(audit, SamplerAudit):
        return {flaw.code for flaw in flaws_beside_draws(audit, limit_for(audit, rate))}
    return {f"edit {content_hash(edit)[:8]}" for edit in edits(audit)}


def _misfits(audit: SamplerAudit, behaviour: Behaviour, limit: float) -> dict[str, float]:
    """By a hash of each sampler whose draws are more surprising than `limit`, the root of that surprise."""
    found = ((surprise_under(audit, case, behaviour), case.sampler) for case in audit.cases)
    # The worst of a sampler's cases comes last, and stays.
    over = sorted((value, content_hash(sampler)[:8]) for value, sampler in found if value > limit)
    return {f"misfit {key}": round(value**0.5, 1) for value, key in over}
