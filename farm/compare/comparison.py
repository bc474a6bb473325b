"""From two sides to a verdict."""

import os
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from farm.compare import verdicts
from farm.compare.alignment import align
from farm.compare.differences import Measured, measure_pairs
from farm.compare.noise import Limit, limit_for
from farm.compare.sides import Matrix, Side
from farm.compare.sources import open_side
from farm.errors import BadInput
from farm.results import CompareResult

if TYPE_CHECKING:
    from farm.store.stored_runs import Run


def compare_logits(
    a: Any,
    b: Any,
    *,
    precision: str | None = None,
    series: int | None = None,
    routed: bool = False,
    db: str | os.PathLike[str] | None = None,
) -> CompareResult:
    """Judge B against A. Each is a run's id, a file's path, or arrays or top-k data in memory."""
    if precision is not None and series is not None:
        raise BadInput("give a precision or a series, not both")
    limit = None if precision is None else limit_for(precision)
    notes: list[str] = []
    if series is not None or isinstance(a, Integral) or isinstance(b, Integral):
        result = _with_database(a, b, limit, series, os.fspath(db) if db else None, notes, routed=routed)
    else:
        sides = open_side(a, "A"), open_side(b, "B")
        measured = measure_pairs(align(*sides, notes))
        result = _judge(measured, limit or _limit_of_dtypes(sides), routed=routed)
    return replace(result, notes=(*notes, *result.notes))


def _judge(measured: Measured, limit: Limit | None, *, routed: bool) -> CompareResult:
    if result := verdicts.settled(measured):
        return result
    if limit is None:
        return verdicts.without_precision(measured, routed=routed)
    return verdicts.by_limit(measured, limit, routed=routed)


def _limit_of_dtypes(sides: tuple[Side, Side]) -> Limit | None:
    """16-bit files tell their precision. A float32 one may hold anything."""
    dtypes = {
        scores.dtype if isinstance(scores, Matrix) else None for side in sides for scores in side.prompts
    }
    return limit_for(str(dtypes.pop())) if dtypes in ({"float16"}, {"bfloat16"}) else None


def _with_database(
    a: Any, b: Any, limit: Limit | None, series: int | None, db: str | None, notes: list[str], *, routed: bool
) -> CompareResult:
    # Imported here, so that comparing two files does not load the database's libraries.
    from farm.compare import stored
    from farm.store.migrate import open_database

    with closing(open_database(db)) as database:
        run_a, run_b = (
            stored.open_run(database, int(x)) if isinstance(x, Integral) else None for x in (a, b)
        )
        if series is not None:
            limit = stored.series_limit(database, series)
        if run_a and run_b and limit is None:
            _check_same_weights(run_a.run, run_b.run, a, b)
        pairs = align(
            run_a.side if run_a else open_side(a, "A"), run_b.side if run_b else open_side(b, "B"), notes
        )
        measured = measure_pairs(pairs)
        if limit is None and run_a:
            if stored.can_vouch(run_a, run_b, measured):
                return verdicts.settled(measured) or stored.by_baseline(run_a, run_b, pairs, measured)
            if fixed := stored.as_a_fix(run_a, run_b, pairs, measured):
                return fixed
    runs = [run for run in (run_a, run_b) if run]
    limit = limit or limit_for(",".join(run.precision for run in runs))
    return _judge(measured, limit, routed=routed or any(run.run.routed for run in runs))


def _check_same_weights(run_a: "Run", run_b: "Run", a: object, b: object) -> None:
    if run_a.weights_id != run_b.weights_id:
        raise BadInput(
            f"run {a} is of {run_a.model} and run {b} of {run_b.model}, with other weights. "
            "If one is the other quantised, say so, as in --precision bfloat16,fp8"
        )
