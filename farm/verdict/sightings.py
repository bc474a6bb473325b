"""A fault written down in a few numbers, for an archive that does not have the run that showed it.

A wrong formula gives the same error on any hardware, to within rounding. So a file of known faults keeps each
prompt's error and a few seeded projections of it, which any other fault moves by its own full size.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from farm.measure.positions import Positions
from farm.plan import Sighting, content_hash
from farm.verdict.faults import NO_LARGER, ROUGH_SHAPE, most_nonfinite
from farm.verdict.gaps import (
    ACROSS_PROMPTS,
    AMPLIFIED,
    ONE_POSITION,
    RUINED,
    SHIFT,
    SHRUNK,
    Fault,
    divergence,
    has_more_wild_rows,
    wild_share,
)
from farm.verdict.rules.pairing import Floats, Usual
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.rules.symptoms import REMARKS, Kind
from farm.verdict.wrong_tokens import WrongTokens

#: By prompt id, a hash of its tokens. A prompt's id belongs to one archive, so a file cannot use that.
Names = Mapping[int, str]

#: Errors are written to three figures, which is within 0.5%.
_WRITTEN = 0.01
#: A prompt's whole error is steadier than a position's. Honest runs in float32 reach 4 times the twin's.
_ROUNDING = 6.0
#: In 16 bits they stay under 1.6 times, and as much room as float32 gets would hide a second fault.
_COARSE_ROUNDING = 2.0
#: With four, a second fault moves them by under a quarter of its size for 1 prompt in 140.
_PROJECTIONS = 4
_MOST_WORDS = 120


class Likeness(Enum):
    UNLIKE = auto()
    #: The line does not say enough to rule out a second fault.
    ROUGH = auto()
    SAME = auto()


def with_errors(line: Sighting, fault: Fault, names: Names) -> Sighting:
    """The line, with the numbers of a fault that has logits."""
    errors, shapes, peaks, broken, broken_at = {}, {}, {}, {}, {}
    kind = None if fault.symptom.kind in REMARKS else str(fault.symptom.kind.general)
    for prompt_id, rows in fault.errors.items():
        name, size = _name(names[prompt_id], rows), _share(rows["rms_error"], rows)
        errors[name] = float(f"{size:.3g}")
        peaks[name] = tuple(float(f"{each:.2g}") for each in _peaks(rows))
        honest = fault.honest.get(prompt_id)
        # Without a twin, only the verdict says which prompts have more than rounding.
        failed = kind and prompt_id in fault.prompts
        if size > (_rounding(honest, rows, fault.precision) if honest else 0 if failed else np.inf):
            # One digit finer than the least difference that counts.
            digits = int(np.ceil(-np.log10(AMPLIFIED * size))) + 1
            shapes[name] = tuple(_projections(rows).round(digits).tolist())
        if count := _broken(rows):
            broken[name], broken_at[name] = count, _broken_span(rows)
    onset = min((_onset(fault, prompt_id) for prompt_id in fault.errors), default=0)
    line = replace(line, nonfinite=most_nonfinite(fault), onset=int(onset) if np.isfinite(onset) else 0)
    share = max(_broken(rows) / len(rows) for rows in fault.errors.values())
    wrong = WrongTokens.of(fault)
    line = replace(line, wild_share=round(wild_share(fault), 4))
    line = replace(line, tokens=wrong.tokens, lost_tops=float(f"{wrong.lost_tops:.2g}"))
    line = replace(line, peaks=peaks, broken_at=broken_at, broken_share=float(f"{share:.3g}"))
    return replace(line, precision=fault.precision, kind=kind, errors=errors, shapes=shapes, broken=broken)


def likeness(line: Sighting, fault: Fault, names: Names, *, same_version: bool) -> Likeness:
    """Whether the logits of a fault are those of the line, and no worse."""
    kind = None if fault.symptom.kind in REMARKS else fault.symptom.kind.general
    if not line.errors:
        fits = line.kind in (None, kind) and (line.kind or not (line.says or line.also or line.flaws))
        return Likeness.ROUGH if fits or kind is None else Likeness.UNLIKE
    known = _known_prompts(line, fault, names)
    new = fault.errors.keys() - known.keys()
    # At another precision, one fault can be described as another kind.
    if kind and kind != line.kind and (new or not line.kind or fault.precision == line.precision):
        return Likeness.UNLIKE
    if _is_more_broken(line, fault, known) or _has_higher_peaks(line, fault, known):
        return Likeness.UNLIKE
    if line.peaks and not WrongTokens(line.tokens, line.lost_tops).cover(fault):
        return Likeness.UNLIKE
    # With nothing to lay side by side, two faults of one size look alike, unless a number describes them.
    if fault.prompts.isdisjoint(known) and not (same_version or kind in (None, *BROKEN, Kind.SCALE)):
        return Likeness.UNLIKE
    if not all(_fits_new_prompt(line, fault, p) for p in new):
        return Likeness.UNLIKE
    found = _on_known_prompts(line, fault, known)
    return Likeness.ROUGH if new and found is Likeness.SAME else found


def without_numbers(text: str) -> str:
    """For an engine's error, in which shapes and versions change from one run to the next."""
    return re.sub(r"\b\d+([.,]\d+)*(e[-+]?\d+)?\b", "N", " ".join(text.split()))[:_MOST_WORDS].rstrip()


def is_said(line: Sighting, text: str) -> bool:
    return without_numbers(text).startswith(tuple(map(without_numbers, line.says)))


def _known_prompts(line: Sighting, fault: Fault, names: Names) -> dict[int, str]:
    """The fault's prompts that the line has, with their names there."""
    known = {}
    for prompt_id, rows in fault.errors.items():
        name = _name(names[prompt_id], rows)
        # The first format named a prompt by its tokens alone, whichever of its rows were kept.
        name = name if name in line.errors or line.shapes else names[prompt_id]
        if name in line.errors:
            known[prompt_id] = name
    return known


def _is_more_broken(line: Sighting, fault: Fault, known: Mapping[int, str]) -> bool:
    for prompt_id, name in known.items():
        rows = fault.errors[prompt_id]
        nothing_left = line.errors[name] and not np.isfinite(rows["rms_error"]).any()
        if nothing_left or _broken(rows) > line.broken.get(name, 0):
            return True
        if _broken(rows) and name in line.broken_at and fault.repeats and fault.breaks_alike:
            (first, last), (start, end) = _broken_span(rows), line.broken_at[name]
            if first < start or last > end:
                return True
    return 0 < line.nonfinite < most_nonfinite(fault)


def _has_higher_peaks(line: Sighting, fault: Fault, known: Mapping[int, str]) -> bool:
    """A few very wrong logits or rows hardly add to the error of a whole prompt."""
    for prompt_id, rows in fault.errors.items() if line.peaks else ():
        if then := line.peaks.get(known.get(prompt_id, "")):
            most = np.array(then) * (NO_LARGER.size, ACROSS_PROMPTS, ACROSS_PROMPTS)
        else:
            most = np.max(list(line.peaks.values()), axis=0) * ACROSS_PROMPTS * NO_LARGER.size
        if honest := fault.honest.get(prompt_id):
            room = _share(honest.peak, rows) * _room(fault.precision)
            most += (room, room, ONE_POSITION * _row_share(honest.error, rows))
        if fault.routing:
            # Another expert may move one row by nearly its spread.
            most[-1] = max(most[-1], RUINED)
        if np.any(_peaks(rows) > most):
            return True
    return False


def _peaks(rows: Positions) -> Floats:
    worst_row = _row_share(rows["rms_error"], rows)
    return np.array([_share(rows["peak_error"], rows), _share(divergence(rows), rows), worst_row])


def _fits_new_prompt(line: Sighting, fault: Fault, prompt_id: int) -> bool:
    rows, honest = fault.errors[prompt_id], fault.honest.get(prompt_id)
    room = _rounding(honest, rows, fault.precision) if honest else 0
    small = _share(rows["rms_error"], rows) <= ACROSS_PROMPTS * max(line.errors.values()) + room
    if has_more_wild_rows(fault, prompt_id, line.wild_share):
        return False
    most = line.broken_share * len(rows) or max(line.broken.values(), default=0)
    # A window's first victims may lose too little to show, so the onset can come out a little late.
    return small and _onset(fault, prompt_id) >= line.onset // 2 and _broken(rows) <= ACROSS_PROMPTS * most


def _onset(fault: Fault, prompt_id: int) -> float:
    """The prompt's first position with more error than rounding gives. 0 where that is not known."""
    rows, honest = fault.errors[prompt_id], fault.honest.get(prompt_id)
    if honest is None:
        return 0
    usual = np.interp(rows["position"], honest.position, np.fmax(honest.error, np.median(honest.error)))
    return float(rows["position"][rows["rms_error"] > _ROUNDING * usual].astype(float).min(initial=np.inf))


def _on_known_prompts(line: Sighting, fault: Fault, known: Mapping[int, str]) -> Likeness:
    now = np.array([_share(fault.errors[p]["rms_error"], fault.errors[p]) for p in known])
    then = np.array([line.errors[name] for name in known.values()])
    share = now.sum() / then.sum() if then.any() else 1.0
    # At another precision a fault has the same size, so a smaller error there is another fault.
    may_shrink = line.precision in (None, fault.precision)
    if not fault.honest.keys() >= known.keys():
        alike = may_shrink and np.all(now <= NO_LARGER.size * then)
        return (
            Likeness.ROUGH
            if alike and _has_shape(line, fault, known, min(share, 1), ROUGH_SHAPE)
            else Likeness.UNLIKE
        )
    room = np.array([_rounding(fault.honest[p], fault.errors[p], fault.precision) for p in known])
    if np.all(np.abs(now - then) <= _WRITTEN * then + room) and _has_shape(line, fault, known, 1, AMPLIFIED):
        return Likeness.SAME if line.shapes else Likeness.ROUGH
    smaller = may_shrink and share < SHRUNK and np.all(np.abs(now - share * then) <= _WRITTEN * now + room)
    # A log-probability is not in proportion to a large error: it has a part of about half its square.
    within = _WRITTEN + (1 - share) * then.max(initial=0) / 4
    return Likeness.ROUGH if smaller and _has_shape(line, fault, known, share, within) else Likeness.UNLIKE


def _has_shape(line: Sighting, fault: Fault, known: Mapping[int, str], share: float, within: float) -> bool:
    """Whether the projections are `share` times the line's, to within rounding or that part of their size."""
    for prompt_id, name in known.items():
        if name in line.shapes:
            rows = fault.errors[prompt_id]
            gap = _projections(rows) - share * np.array(line.shapes[name])
            honest = fault.honest.get(prompt_id)
            unit = max(_share(honest.peak, rows) if honest else 0, within * share * line.errors[name])
            if np.sqrt(np.mean(gap**2)) > SHIFT * unit:
                return False
    return True


def _projections(rows: Positions) -> Floats:
    """Sums with seeded signs over each row's error, and that of its next token, as shares of the spread."""
    parts = np.column_stack([rows["rms_error"], rows["next_logprob"] - rows["reference_next_logprob"]])
    # A hash gives the same signs in every release of numpy.
    seeds = (hashlib.shake_128(b"%d" % position).digest(2 * _PROJECTIONS) for position in rows["position"])
    signs = np.frombuffer(b"".join(seeds), np.uint8).reshape(len(rows), 2, _PROJECTIONS) % 2 * 2.0 - 1
    sums = np.einsum("ij,ijk->k", np.where(np.isfinite(parts), parts, 0), signs)
    projections: Floats = sums / np.sqrt(len(rows)) / (_spread(rows) or 1)
    return projections


def _name(tokens: str, rows: Positions) -> str:
    positions = rows["position"].tolist()
    return tokens if positions == list(range(len(rows))) else "p" + content_hash([tokens, positions])[:5]


def _broken(rows: Positions) -> int:
    return sum(int(np.count_nonzero(rows[kind.value])) for kind in BROKEN)


def _broken_span(rows: Positions) -> tuple[int, ...]:
    positions = rows["position"][np.any([rows[kind.value] for kind in BROKEN], axis=0)]
    return int(positions[0]), int(positions[-1])


def _rounding(honest: Usual, rows: Positions, precision: str | None) -> float:
    """How far rounding alone can move a prompt's error."""
    return _share(honest.error, rows) * _room(precision)


def _room(precision: str | None) -> float:
    return _ROUNDING if precision == "float32" else _COARSE_ROUNDING


def _spread(rows: Positions) -> float:
    return float(np.sqrt(np.nanmean(rows["reference_spread"] ** 2)))


def _row_share(error: Floats, rows: Positions) -> float:
    """The largest finite error, as a share of the logits' spread."""
    return float(error[np.isfinite(error)].max(initial=0) / (_spread(rows) or 1))


def _share(error: Floats, rows: Positions) -> float:
    """The root mean square of the finite errors, as a share of the logits' spread."""
    finite, spread = error[np.isfinite(error)], _spread(rows)
    return float(np.sqrt(np.mean(finite**2)) / spread) if len(finite) and spread > 0 else 0.0
