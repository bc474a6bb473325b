"""Stored runs as sides, and what their series' history says about noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from farm.compare.alignment import AlignedScores
from farm.compare.differences import Measured, measure_whole
from farm.compare.noise import FLOAT32, QUANTISED, Limit
from farm.compare.sides import Listed, ListedScores, Matrix, Scores, Side
from farm.compare.verdicts import MAY_BE_FLIPS, located
from farm.errors import BadInput, FarmError
from farm.logits import Logits
from farm.measure.listed import entries, slack_of
from farm.measure.positions import Positions
from farm.results import CompareResult
from farm.store.baselines import baselines_of, evidence_of, last_good, latest_usual_error
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Connection, Database
from farm.store.matrices import are_available, layout_of, read_matrix
from farm.store.pins import REFERENCE, pinned
from farm.store.stored_runs import Run, errors_of, load_run, prompts_of
from farm.store.sweep_history import History
from farm.store.sweeps import last_judged_order
from farm.sweep import yardsticks
from farm.sweep.lineage import earlier_series
from farm.verdict.decide import Case, Decision, decide
from farm.verdict.rules.pairing import Errors, Usual, only
from farm.verdict.rules.routing import Routing
from farm.verdict.rules.tolerances import tolerance_for
from farm.verdict.rules.yardstick import Basis, Yardstick
from farm.verdict.words import PASSES, SOUND, Verdict

#: Two results that each have a series' usual error are √2 times that apart. The rest is headroom.
_SERIES_MARGIN = 2.0


@dataclass(frozen=True)
class StoredRun:
    run: Run
    side: Side
    #: By label.
    prompt_ids: dict[str, int]
    store: Blocks

    @property
    def precision(self) -> str:
        """As `--precision` would name it."""
        return (self.run.precision == "quantised" and self.run.quant) or str(self.run.precision)


def open_run(database: Database, run_id: int) -> StoredRun:
    store = Blocks(database)

    def work(connection: Connection) -> StoredRun:
        run, prompts = load_run(connection, run_id), prompts_of(connection, run_id)
        if run.state != "scored" or not prompts:
            raise BadInput(f"run {run_id} has no logits: {run.cause or f'it is of the {run.path} path'}")
        matrices: list[Scores] = []
        for prompt in prompts:
            row = layout_of(connection, prompt.matrix_id)
            if not are_available(connection, [prompt.matrix_id]):
                raise FarmError(f"the logits of run {run_id} have been pruned; only their metrics remain")
            ids = tuple(token_id for token_id, _ in prompt_tokens(connection, prompt.prompt_id))
            read = partial(_read, store, prompt.matrix_id)
            at = tuple(row.positions) if row.positions else None
            if row.is_listed:
                matrices.append(
                    ListedScores(prompt.label, tuple(map(_listed, read())), True, str(ids[0]), at, ids)
                )
            else:
                matrices.append(Matrix(prompt.label, row.row_count, row.vocabulary, row.dtype, read, ids, at))
        side = Side(f"run {run_id}", tuple(matrices), is_run=True)
        return StoredRun(run, side, {prompt.label: prompt.prompt_id for prompt in prompts}, store)

    return database.read(work)


def _listed(row: Logits) -> Listed:
    ids, logprobs, ceiling = entries(row)
    known = {str(token): (value, float(slack_of(value))) for token, value in zip(ids, logprobs, strict=True)}
    return Listed(known, ceiling + float(slack_of(ceiling)))


def _read(store: Blocks, matrix_id: int) -> Logits:
    return np.concatenate(list(read_matrix(store, matrix_id)))


def series_limit(database: Database, series_id: int) -> Limit:
    found = database.read(partial(latest_usual_error, series_id=series_id))
    if found is None:
        raise BadInput(f"series {series_id} has no baseline; the `baselines` view lists those that have")
    precision, usual_error = found
    error = top_error = _SERIES_MARGIN * usual_error
    if precision == "float64":
        return replace(FLOAT32, name=f"series {series_id}")
    if precision == "quantised":
        # Most of a quantised series' error comes from its weights. Both sides share those, so cap the limit.
        error, top_error = min(error, QUANTISED.error), min(error, QUANTISED.top_error)
    return Limit(f"series {series_id}", error, top_error, grows=precision == "float32")


def can_vouch(a: StoredRun, b: StoredRun | None, measured: Measured) -> bool:
    """Whether B can be held to the baseline of A's series."""
    # A run that equals its reference shows no rounding to go by.
    return _alike(a, b, measured) and a.run.verdict in SOUND and not a.run.symptoms and bool(a.run.rms_error)


def by_baseline(
    a: StoredRun, b: StoredRun | None, pairs: list[AlignedScores], measured: Measured
) -> CompareResult:
    """As a sweep would judge B: by its distance from A's reference, against what is usual in A's series."""
    run = a.run
    usual, spread, name = a.store.database.read(lambda connection: _usual(connection, run))
    # Nothing is known of where a file came from.
    alike = b is not None and (b.run.engine, b.run.device) == (run.engine, run.device)
    same_series = b is not None and b.run.series_id == run.series_id
    tolerance = tolerance_for(str(run.precision), alike=alike, history=same_series)
    by_place = {place: usual[a.prompt_ids[pair.a.label]] for place, pair in enumerate(pairs)}
    yardstick = Yardstick(Basis.BASELINE, name, by_place, tolerance, spread)
    errors = dict(enumerate(_errors_of_b(a, b, pairs)))

    def judged(connection: Connection) -> Decision:
        known = History(connection, run.sweep_id).routing(run)
        routing = known and Routing(lambda place: known.records(a.prompt_ids[pairs[place].a.label]))
        return decide(Case(errors, [yardstick], routing=routing))

    found = a.store.database.read(judged)
    if found.verdict == Verdict.ERROR:
        return CompareResult(
            "inconclusive", MAY_BE_FLIPS, name, found.error_ratio, found.detectable_ratio, measured.metrics
        )
    reason = located(found, measured)
    return CompareResult(
        found.verdict, reason, name, found.error_ratio, found.detectable_ratio, measured.metrics
    )


def as_a_fix(
    a: StoredRun, b: StoredRun | None, pairs: list[AlignedScores], measured: Measured
) -> CompareResult | None:
    """`improved`, if the archive knows A to be wrong on these prompts, and B would pass in its place."""
    if not a.run.symptoms or not _alike(a, b, measured):
        return None
    prompt_ids = [a.prompt_ids[pair.a.label] for pair in pairs]
    errors: Errors = dict(zip(prompt_ids, _errors_of_b(a, b, pairs), strict=True))

    def passes(connection: Connection) -> bool:
        history = History(connection, a.run.sweep_id)
        known = list(
            yardsticks.yardsticks(history, a.run, history.baselines(a.run), earlier_series(history, a.run))
        )
        sound_b = b is not None and b.run.verdict in PASSES and not b.run.symptoms
        theirs, mine = (
            decide(Case(each, known, routing=history.routing(a.run)))
            for each in (only(history.errors(a.run.id), errors), errors)
        )
        return bool(theirs.symptoms) and not mine.symptoms and (sound_b or mine.verdict in PASSES)

    if (b and b.run.symptoms) or not a.store.database.read(passes):
        return None
    reason = f"B agrees with the reference, and run {a.run.id} does not: {a.run.symptoms[0].text}"
    return CompareResult(
        Verdict.IMPROVED, reason, f"reference {a.run.reference_id}", None, None, measured.metrics
    )


def _alike(a: StoredRun, b: StoredRun | None, measured: Measured) -> bool:
    """Whether B can be measured against A's reference, and should be about as far from it as A."""
    same = b is None or (b.precision, b.run.reference_id) == (a.precision, a.run.reference_id)
    return same and not measured.metrics.partial


def _errors_of_b(a: StoredRun, b: StoredRun | None, pairs: list[AlignedScores]) -> Iterator[Positions]:
    """Against A's reference, for each pair."""
    database = a.store.database
    if b:
        stored = database.read(lambda connection: errors_of(connection, b.run.id))
        yield from (stored[b.prompt_ids[pair.b.label]] for pair in pairs)
        return
    references = database.read(lambda connection: pinned(connection, int(a.run.reference_id or 0), REFERENCE))
    for pair in pairs:
        assert isinstance(pair.a, Matrix) and isinstance(pair.b, Matrix)
        read = partial(_read, a.store, references[a.prompt_ids[pair.a.label]].matrix_id)
        yield measure_whole(pair.b, replace(pair.a, read=read), len(pair.span))


def _usual(connection: Connection, run: Run) -> tuple[dict[int, Usual], float, str]:
    """The series' baseline as it stands now, with the run's own error for the prompts that it lacks."""
    errors = {prompt_id: [rows] for prompt_id, rows in errors_of(connection, run.id).items()}
    mark, spread, name = last_judged_order(connection), 0.0, f"the error of run {run.id}"
    if baseline := last_good(run, baselines_of(connection, run, mark)):
        evidence = evidence_of(connection, baseline)
        errors, spread = errors | evidence.errors, evidence.spread
        name = f"the usual error of series {run.series_id}"
    return {prompt_id: Usual.of(runs) for prompt_id, runs in errors.items()}, spread, name
