"""Measures B against A, position by position."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from farm.compare.alignment import AlignedScores, first_row
from farm.compare.sides import Chunk, Listed, ListedScores, Matrix, Scores
from farm.errors import BadInput
from farm.logits import as_floats
from farm.measure.bounds import Bounds, PartialRow, bound
from farm.measure.positions import Positions, as_shown, blank, summarise
from farm.results import Differences


@dataclass(frozen=True)
class Measured:
    #: By the pair's place. A position that was not compared has a NaN error.
    errors: dict[int, Positions]
    labels: tuple[str, ...]
    metrics: Differences
    identical: bool
    #: How many numbers were compared, less the one in each row that softmax ignores.
    freedom: int
    #: The typical rounding of the files' numbers.
    slack: float = 0.0
    #: Only the likeliest few tokens were seen.
    top_only: bool = False


def measure_pairs(pairs: list[AlignedScores]) -> Measured:
    whole = isinstance(pairs[0].a, Matrix) and isinstance(pairs[0].b, Matrix)
    with np.errstate(all="ignore"):
        return _whole(pairs) if whole else _partial(pairs)


def measure_whole(values: Matrix, reference: Matrix, length: int) -> Positions:
    # Imported late: numba takes a second to load, and top-k data does not need it.
    from farm.measure.metrics import measure

    at = np.array(reference.at[:length]) if reference.at else None
    return measure(values.values()[:length], reference.values()[:length], np.full(length, -1), at)


def _whole(pairs: list[AlignedScores]) -> Measured:
    errors, freedom = {}, 0
    for place, pair in enumerate(pairs):
        assert isinstance(pair.a, Matrix) and isinstance(pair.b, Matrix)
        errors[place] = rows = as_shown(measure_whole(pair.b, pair.a, len(pair.span)))
        # Two buffers that were never written must not pass as identical.
        rows["constant"] |= rows["reference_spread"] == 0
        freedom += len(rows) * (pair.a.vocabulary - 1)
    rows = np.concatenate(list(errors.values()))
    summary = summarise(rows)
    metrics = Differences(
        prompt_count=len(pairs),
        position_count=len(rows),
        partial=False,
        mean_kl=summary.mean_kl,
        rms_error=summary.rms_error,
        median_error=_median(rows),
        max_abs_diff=summary.max_abs_diff,
        top1_agreement=summary.top1_agreement,
        nonfinite_count=summary.nonfinite_count,
        topk_agreement=summary.topk_agreement,
    )
    return Measured(errors, _labels(pairs), metrics, summary.max_abs_diff == 0, freedom)


def _partial(pairs: list[AlignedScores]) -> Measured:
    errors, found = {}, list[Bounds]()
    for place, pair in enumerate(pairs):
        errors[place] = rows = blank(range(pair.span.stop))
        rows["rms_error"] = np.nan
        for position, (a, b) in zip(pair.span, _row_pairs(pair), strict=True):
            if a is None or b is None:
                rows["nonfinite"][position] = 1
            elif not (np.isnan(a.logprobs).all() or np.isnan(b.logprobs).all()):
                found.append(bounds := bound(a, b))
                for name in ("rms_error", "peak_error", "scale_error"):
                    rows[name][position] = getattr(bounds, name)
                rows["reference_spread"][position] = bounds.spread
                rows["peak_token"][position] = bounds.peak_place
        if at := getattr(pair.a, "at", None):
            rows["position"] = at[: len(rows)]
    rows = np.concatenate(list(errors.values()))
    broken = int(rows["nonfinite"].sum())
    if not found and not broken:
        raise BadInput("there is no position at which both sides list tokens")

    def mean(name: str, power: int = 1) -> float:
        return (
            sum(float(getattr(bounds, name)) ** power for bounds in found) / len(found) if found else np.nan
        )

    metrics = Differences(
        prompt_count=len(pairs),
        position_count=len(found) + broken,
        partial=True,
        mean_kl=mean("kl"),
        rms_error=mean("rms_error", 2) ** 0.5,
        median_error=_median(rows),
        max_abs_diff=max((bounds.max_abs_diff for bounds in found), default=np.nan),
        top1_agreement=mean("same_top"),
        nonfinite_count=broken,
        unseen_probability=mean("unseen"),
        least_total_variation=mean("least_variation"),
        most_total_variation=mean("most_variation"),
    )
    return Measured(
        errors,
        _labels(pairs),
        metrics,
        identical=all(bounds.identical for bounds in found),
        freedom=sum(max(bounds.shared - 1, 0) for bounds in found),
        slack=float(np.median([bounds.slack for bounds in found] or [0])),
        top_only=isinstance(pairs[0].a, ListedScores) or isinstance(pairs[0].b, ListedScores),
    )


def _row_pairs(pair: AlignedScores) -> Iterator[tuple[PartialRow | None, PartialRow | None]]:
    """Over the same tokens. None is a row with NaN or infinity."""
    for a, b in zip(_rows(pair.a, pair.span), _rows(pair.b, pair.span), strict=True):
        if isinstance(a, Listed) and isinstance(b, Listed):
            tokens = sorted((a.logprobs.keys() | b.logprobs.keys()) - a.ambiguous - b.ambiguous)
            places = {token: place for place, token in enumerate(tokens)}
            yield _spread_out(a, places, len(places)), _spread_out(b, places, len(places))
        else:
            yield _by_id(a, b), _by_id(b, a)


def _by_id(row: Listed | PartialRow | None, other: Listed | PartialRow | None) -> PartialRow | None:
    if not isinstance(row, Listed):
        return row
    if not isinstance(other, PartialRow):
        return None
    return _spread_out(row, {token: int(token) for token in row.logprobs}, len(other.logprobs))


def _spread_out(listed: Listed, places: dict[str, int], size: int) -> PartialRow | None:
    logprobs, slack = np.full(size, np.nan), np.zeros(size)
    for token, values in listed.logprobs.items():
        if np.isnan(values[0]):
            return None
        if token in places:
            logprobs[places[token]], slack[places[token]] = values
    return PartialRow(logprobs, slack, listed.ceiling)


def _rows(scores: Scores, span: range) -> Iterator[Listed | PartialRow | None]:
    start = first_row(scores, span)
    wanted = slice(start, start + len(span))
    if isinstance(scores, ListedScores):
        yield from scores.positions[wanted]
    elif isinstance(scores, Chunk):
        for record in scores.records[wanted]:
            step, floor = float(record["step"]), float(record["floor"])
            levels = record["levels"][: scores.vocabulary]
            logprobs = np.where(levels > 0, floor + step * levels, np.nan)
            # A little over half a step, since llama.cpp finds the level in float32.
            slack = np.broadcast_to(0.52 * step, len(levels))
            yield (
                PartialRow(logprobs, slack, floor + step) if np.isfinite(step + floor) and step > 0 else None
            )
    else:
        for values in scores.values()[wanted]:
            logits = as_floats(values).astype(np.float64)
            logits -= logits.max()
            logits -= np.log(np.exp(logits).sum())
            # Masked tokens are held at a finite depth, which no list of likely tokens can honestly reach.
            row = PartialRow(np.maximum(logits, -1e3), np.zeros(len(logits)), -np.inf)
            yield None if np.isnan(logits[0]) else row


def _labels(pairs: list[AlignedScores]) -> tuple[str, ...]:
    return tuple(pair.a.label for pair in pairs)


def _median(rows: Positions) -> float:
    known = rows["rms_error"][np.isfinite(rows["rms_error"])]
    return float(np.median(known)) if len(known) else np.nan
