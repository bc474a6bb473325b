"""The one matcher for accepted findings and known faults. An excuse covers what its evidence shows."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from farm.plan import KnownFault, Sighting
from farm.verdict.audits import flaws
from farm.verdict.faults import allows
from farm.verdict.gaps import Fault
from farm.verdict.rules.symptoms import REMARKS, Kind, Symptom, has_further_symptoms
from farm.verdict.sightings import Likeness, Names, is_said, likeness, with_errors, without_numbers
from farm_workers.audits.observations import Audit

#: What `allowed_by` holds for a run that a known fault excuses. No finding has this number.
KNOWN = 0
#: What an audit can show only beside another.
_BY_HISTORY = (Kind.DEFAULTS, Kind.DROPPED)


@dataclass(frozen=True)
class Trouble:
    """All that is wrong with a run."""

    symptoms: tuple[Symptom, ...] = ()
    fault: Fault | None = None
    #: In place of those, the engine's own error.
    error: str | None = None

    @property
    def remarks(self) -> list[Symptom]:
        return [symptom for symptom in self.symptoms if symptom.kind in REMARKS]


@dataclass(frozen=True)
class Excuse:
    """An accepted finding has a run as its evidence. A known fault has a line, and may have a run too."""

    reason: str
    finding_id: int = KNOWN
    #: What a run in this archive showed.
    shown: Trouble | None = None
    #: Whether that run has the very bits of the run that is judged.
    same_bits: bool = False
    known: KnownFault | None = None
    line: Sighting | None = None
    names: Names = field(default_factory=dict)
    #: Whether the line was written from the version of the run that is judged.
    same_version: bool = True
    #: The line names no call, so its numbers are of `shown`: the run that this call is part of.
    is_of_path: bool = False


#: What is wrong with the prompts that an accepted fault did not have.
OnNewPrompts = Callable[[Fault], Symptom | None]


def covers(excuse: Excuse, trouble: Trouble, on_new_prompts: OnNewPrompts, rate: float) -> bool:
    """Whether the run shows that fault and no more. `rate` is its share of the false-alarm rate."""
    shown = excuse.shown
    if excuse.line is not None:
        found = _beside_line(excuse, excuse.line, shown if shown and excuse.is_of_path else trouble, rate)
        if found is Likeness.UNLIKE:
            return False
        if shown is None or (found is Likeness.SAME and not excuse.is_of_path):
            return True
    if not (shown and shown.fault and trouble.fault):
        return False
    if has_further_symptoms(trouble.symptoms, shown.symptoms):
        return False
    if excuse.same_bits or all(each.kind == Kind.DROPPED for each in trouble.symptoms):
        return True
    return allows(shown.fault, trouble.fault, on_new_prompts(shown.fault), rate)


def written(line: Sighting, trouble: Trouble, names: Names, rate: float) -> Sighting:
    """A line that says where a fault shows, with the evidence added."""
    if (fault := trouble.fault) is None:
        return replace(line, says=(without_numbers(str(trouble.error)),))
    if fault.audit:
        found = flaws.summarise(fault.audit, rate, trouble.symptoms)
        return replace(line, **asdict(found))
    extents = {
        str(each.kind): math.ceil(each.extent * 100) / 100 for each in trouble.remarks if each.extent < 1
    }
    line = replace(line, also=tuple(str(each.kind) for each in trouble.remarks), extents=extents)
    if fault.replies:
        codes = tuple(pattern.code for pattern in fault.replies.patterns)
        return replace(line, flaws=codes, extents=extents | fault.replies.extents())
    return with_errors(line, fault, names) if fault.errors else line


def _beside_line(excuse: Excuse, line: Sighting, trouble: Trouble, rate: float) -> Likeness:
    fault = trouble.fault
    anything = not (line.errors or line.kind or line.says or line.also or line.flaws)
    if fault is None:
        return Likeness.SAME if anything or is_said(line, str(trouble.error)) else Likeness.UNLIKE
    if anything:
        return Likeness.ROUGH
    if fault.audit:
        return _audit_beside_line(line, fault.audit, trouble.symptoms, rate)
    if not all(_lists(line, remark, fault.precision) for remark in trouble.remarks):
        return Likeness.UNLIKE
    if fault.replies:
        listed = dict.fromkeys(line.flaws, 1.0) | line.extents
        return Likeness.SAME if fault.replies.is_within(listed) else Likeness.UNLIKE
    if not fault.errors:
        return Likeness.SAME
    return likeness(line, fault, excuse.names, same_version=excuse.same_version)


def _lists(line: Sighting, remark: Symptom, precision: str | None) -> bool:
    listed = remark.kind in line.also and (remark.kind != Kind.PRECISION or precision == line.precision)
    listed &= remark.extent <= line.extents.get(remark.kind, 1)
    # The first format had only `says`, for the farm's complaints as well as for the engine's errors.
    return listed or is_said(line, remark.text)


def _audit_beside_line(line: Sighting, audit: Audit, symptoms: tuple[Symptom, ...], rate: float) -> Likeness:
    if not line.flaws:
        complaints = [*flaws.complaints(audit, rate), *(s.text for s in symptoms if s.kind in _BY_HISTORY)]
        return Likeness.ROUGH if all(is_said(line, text) for text in complaints) else Likeness.UNLIKE
    known = flaws.AuditFlaws(line.flaws, line.sampler, line.extents)
    if not flaws.is_within(audit, known, rate, symptoms):
        return Likeness.UNLIKE
    return Likeness.ROUGH if known.is_rough else Likeness.SAME
