"""Whether a run shows a known fault and no more, where the run that was accepted is not at hand.

A file of known faults keeps one number for each prompt. A wrong formula gives the same error on any hardware,
to within rounding, and another fault hardly ever gives that error on every prompt.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from farm.measure.positions import Positions
from farm.plan import Sighting
from farm.verdict.faults import ACROSS_PROMPTS, NO_LARGER, SAME_SHAPE
from farm.verdict.rules.pairing import Usual
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.rules.symptoms import Kind, Symptom

#: What `allowed_by` holds for a run that a known fault excuses. No finding has this number.
KNOWN = 0
_AUDITS = (Kind.SAMPLER, Kind.TOKENIZER)
#: These are not told by the size of an error, so their words are compared.
_WORDED = (Kind.PRECISION, Kind.BUDGET, Kind.DROPPED, *_AUDITS)
#: The clauses of an audit's complaint that say how much its faults matter, which depends on the job.
_EXTENT = re.compile(r"with .* deterministic \w+ its logits imply|\d+ of \d+ \w+ differ$")
#: Errors are written to three figures, which is within 0.5%.
_WRITTEN = 0.01
#: A prompt's whole error is steadier than a position's. Honest runs in float32 reach 4 times the twin's.
_ROUNDING = 6.0
#: In 16 bits they stay under 1.6 times, and as much room as float32 gets would hide a second fault.
_COARSE_ROUNDING = 2.0
_MOST_WORDS = 120


def sighting_of(
    model: str, path: str, precision: str | None, symptoms: Sequence[Symptom], errors: Mapping[str, Positions]
) -> Sighting:
    """`errors` are by the name that the file gives each prompt."""
    numeric = [symptom.kind.general for symptom in symptoms if symptom.kind not in _WORDED]
    broken = {
        name: sum(int(np.count_nonzero(rows[k.value])) for k in BROKEN) for name, rows in errors.items()
    }
    return Sighting(
        model,
        (path,),
        precision if errors else None,
        str(numeric[0]) if numeric else None,
        {name: float(f"{_share(rows['rms_error'], rows):.3g}") for name, rows in errors.items()},
        {name: count for name, count in broken.items() if count},
        tuple(without_numbers(text) for each in symptoms if each.kind in _WORDED for text in _faults(each)),
    )


def _faults(symptom: Symptom) -> list[str]:
    """An audit lists all of its faults in one sentence, and each has to be known."""
    if symptom.kind not in _AUDITS:
        return [symptom.text]
    return [clause for clause in symptom.text.split("; ") if not _EXTENT.match(clause)]


def rounding_of(honest: Usual, rows: Positions, precision: str | None) -> float:
    """How far rounding alone can move a prompt's error."""
    return _share(honest.error, rows) * (_ROUNDING if precision == "float32" else _COARSE_ROUNDING)


def without_numbers(text: str) -> str:
    """Shapes, versions and estimates change from one run to the next."""
    return re.sub(r"\b\d+([.,]\d+)*(e[-+]?\d+)?\b", "N", " ".join(text.split()))[:_MOST_WORDS].rstrip()


def covers(known: Sighting, seen: Sighting, rounding: Mapping[str, float]) -> bool:
    """`rounding` is by prompt, and is empty for a run whose precision has no twin."""
    if not (known.errors or known.says):
        return True
    if not all(text.startswith(tuple(map(without_numbers, known.says))) for text in seen.says):
        return False
    if not (seen.errors and known.errors):
        return not seen.kind
    shared = [name for name in seen.errors if name in known.errors]
    new = seen.errors.keys() - shared
    # At another precision, one fault can be described as another kind.
    if seen.kind and seen.kind != known.kind and (new or seen.precision == known.precision):
        return False
    for name in seen.errors:
        if seen.broken.get(name, 0) > (known.broken.get(name, 0) if name in shared else _any(known.broken)):
            return False
    ceiling = ACROSS_PROMPTS * max(known.errors.values())
    if any(seen.errors[name] > ceiling + rounding.get(name, 0) for name in new):
        return False
    now, then = (np.array([each.errors[name] for name in shared]) for each in (seen, known))
    if not rounding:
        return bool(np.all(now <= NO_LARGER.size * then))
    room = np.array([rounding.get(name, 0) for name in shared])
    if np.all(np.abs(now - then) <= _WRITTEN * then + room):
        return True
    share = now.sum() / then.sum() if then.any() else 1.0
    smaller_copy = np.all(np.abs(now - share * then) <= SAME_SHAPE * share * then + room)
    return bool(share < 1 - SAME_SHAPE and smaller_copy)


def _any(broken: Mapping[str, int]) -> float:
    """A new prompt may have broken rows only if the known ones have."""
    return np.inf if broken else 0


def _share(error: np.ndarray, rows: Positions) -> float:
    """The root mean square of the finite errors, as a share of the logits' spread."""
    finite = error[np.isfinite(error)]
    spread = np.sqrt(np.nanmean(rows["reference_spread"] ** 2))
    return float(np.sqrt(np.mean(finite**2)) / spread) if len(finite) and spread > 0 else 0.0
