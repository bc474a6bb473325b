"""Chooses what a run's error is held against, prompt by prompt. docs/method.md sums it up as a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from farm.engines import WeightFormat, traits
from farm.plan import CHECKPOINT
from farm.store.baselines import Baseline, in_force, last_good, nearest_first, prompts_in
from farm.store.dequantised import dequantised_errors
from farm.store.findings import members_in
from farm.store.judgements import has_failed_against
from farm.store.last_night import errors_since, own_past
from farm.store.pins import dequantised_role
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.sweep.lineage import EarlierSeries, series_since
from farm.verdict.rules.pairing import Usual, is_listed, only, positions_of, usual_of
from farm.verdict.rules.tolerances import (
    PEAK,
    SAME_QUANTISED,
    SAME_QUANTISED_TOP,
    Tolerance,
    tolerance_between_like_runs,
    tolerance_for,
    tolerance_for_dequantised,
)
from farm.verdict.rules.yardstick import Basis, Standing, Yardstick
from farm_workers.arithmetic import ARITHMETICS, Arithmetic, precision_with
from farm_workers.devices import CPU
from farm_workers.interface import PRECISIONS
from farm_workers.paths import PATH_TABLE

#: One kernel may be far more exact than its precision promises, and the others need not match that.
#: So a like run counts as having at least this share of the twin's error.
_TWIN_SHARE = 0.2
#: Only some of a back end's kernels may be coarse. With this share, a like run's limit is the twin's own.
_COARSE_TWIN_SHARE = 0.4
#: A failure on one of these bases shows that the series' own baseline may be wrong too.
_FROM_OUTSIDE = (Basis.DEQUANTISED, Basis.PATH, Basis.HARDWARE, Basis.LIKE, Basis.WRONG_BITS, Basis.AGAINST)


def against(
    history: History, run: Run, other: Run, *, taught: bool = True, verified: bool = True
) -> Yardstick:
    """Another run as the yardstick. It can vouch only if it was fit to teach itself, and is no coarser."""
    alike = (run.engine, run.device) == (other.engine, other.device)
    like = history.grade(run.id) == history.grade(other.id)
    ranks = [PRECISIONS.index(str(each.precision)) for each in (other, run)]
    as_fine = like or (ranks[0] <= ranks[1] and other.precision != "quantised")
    same_weights = alike and (run.dtype, run.quant) == (other.dtype, other.quant)
    tolerance = tolerance_for(_source_of_error(history, other), alike=alike, history=same_weights)
    usual = _floored(history, other, usual_of(history.errors(other.id)))
    if _rounds_otherwise(history, run, other):
        # Its twin tests the scale, and knows what this arithmetic does to that.
        usual, tolerance, alike = (
            _at_least(usual, history.honest(run)),
            tolerance_for(str(other.precision), alike=False, history=False),
            False,
        )
        tolerance = replace(tolerance, scale=None)
    return Yardstick(
        Basis.AGAINST,
        f"the error of {other.target}",
        usual,
        tolerance,
        standing=Standing.VOUCHES if taught and as_fine else Standing.EXCUSES,
        verified=verified and as_fine,
        fair=alike and like,
    )


def _source_of_error(history: History, run: Run) -> str:
    """The run's precision, unless the reference shares its quantised weights and the rest is float32."""
    if (held := history.dequantised(run)) and held.is_float32:
        weights = history.pin(run.reference_id).recipe.source.weights_hash
        return "float32" if held.role == dequantised_role(weights) else str(run.precision)
    return str(run.precision)


def _rounds_otherwise(history: History, run: Run, other: Run) -> bool:
    """Another engine or other hardware may. In one engine on one machine, that is a change like any other."""
    elsewhere = (run.engine, run.hardware) != (other.engine, other.hardware)
    imitated = history.imitating_twin(run)
    return (
        elsewhere
        and bool(imitated)
        and run.precision == other.precision
        and imitated != history.imitating_twin(other)
    )


def _at_least(usual: Mapping[int, Usual], twin: Mapping[int, Usual], share: float = 1.0) -> dict[int, Usual]:
    return {p: each.at_least(twin.get(p), share) for p, each in usual.items()}


def yardsticks(
    history: History, run: Run, baselines: list[Baseline], earlier: Sequence[EarlierSeries]
) -> Iterator[Yardstick]:
    """The series' history where it has some, then whatever else is known of the other prompts."""
    unseen = set(history.errors(run.id))
    unverified = set(unseen)
    own = [baseline for baseline in baselines if baseline.precision == run.precision]
    for yardstick in _from_history(history, run, own, set(unseen)):
        if yardstick.standing == Standing.VOUCHES:
            unseen -= yardstick.usual.keys()
            unverified -= yardstick.usual.keys() if yardstick.verified else set()
        yield yardstick
    if dequantised := _dequantised(history, run):
        yield dequantised
    if own_logits := _own_logits(history, run):
        yield own_logits
    # A baseline's own flips of experts widen its limits, so the twin is asked as well.
    if twinned := set(history.errors(run.id)) if run.routed else unverified:
        yield _twin(history, run, twinned)
    if unseen:
        yield from _peers(history, run, unseen)
        yield from (
            replace(each, basis=Basis.EARLIER_SERIES) for each in _other_rows(history, run, own, unseen)
        )
    if wanted := set(history.errors(run.id)) if is_newcomer(history, run) else unseen:
        for each in (each for each in earlier if each.comparable):
            yield from _from_earlier_series(history, run, each, wanted)
    for each in series_since(history, run, baselines):
        yield from _from_earlier_series(history, run, each, set(history.errors(run.id)))
    for other, basis, name in like_runs(history, run):
        yield _wide(history, run, other, basis, name, usual_of(history.errors(other.id)))
    if vouched := history.errors(run.id).keys() - twinned:
        yield _twin_behind_history(history, run, vouched)
    doubtful = (
        set(history.errors(run.id))
        if is_doubted(history, run, baselines)
        else unseen - history.honest(run).keys()
    )
    for baseline, usual in _covering(history, like_baselines(history, run) if doubtful else [], doubtful):
        other = history.run(baseline.first_run_id)
        yield _wide(history, run, other, Basis.LIKE, f"the error of {other.target} in run {other.id}", usual)


def like_runs(history: History, run: Run) -> Iterator[tuple[Run, Basis, str]]:
    """The best like runs in this sweep, each with its name: on another path, elsewhere, in another engine."""

    def best(wanted: Callable[[Run], bool]) -> Run | None:
        # Half a prompt, or a call that gives only its ending, covers too little to stand for the others.
        return min(
            filter(wanted, others),
            key=lambda o: (
                o.way != run.way,
                bool(PATH_TABLE[o.path].first_half_of),
                o.call is not None and (o.position_count or 0) < (run.position_count or 0),
                o.rms_error,
                o.path,
                o.hardware,
                o.target,
            ),
            default=None,
        )

    def here(other: Run) -> bool:
        return (other.target, other.hardware) == (run.target, run.hardware)

    others = history.like(run)
    if other := best(lambda o: o.engine == run.engine and not here(o)):
        elsewhere = other.hardware != run.hardware
        name = f"the error on {other.hardware}" if elsewhere else f"the error of {other.target}"
        yield other, Basis.HARDWARE if elsewhere else Basis.LIKE, name
    if other := best(lambda o: here(o) and o.way != run.way):
        yield (
            other,
            Basis.PATH,
            f"the error with {other.call}" if other.call else f"the error of the {other.path} path",
        )
    # Where there is a twin, it says more about another engine than that engine's run can.
    if run.precision == "quantised" and (other := best(lambda o: o.engine != run.engine)):
        yield other, Basis.LIKE, f"the error of {other.target}"


def like_baselines(history: History, run: Run) -> list[Baseline]:
    """The best baseline of each series of like runs, the best first."""
    best: dict[int, Baseline] = {}
    for baseline in sorted(history.baselines(run, "weights"), key=lambda b: b.first_error or 0.0):
        if baseline.first_error and baseline.precision == run.precision:
            best.setdefault(baseline.series_id, baseline)
    return [b for b in best.values() if history.grade(b.first_run_id) == history.grade(run.id)]


def is_doubted(history: History, run: Run, baselines: list[Baseline]) -> bool:
    """Whether the run's own baseline is not enough.

    That is so if the series has failed by evidence from outside it, or has improved on an unverified start.
    """
    good = last_good(run, baselines)
    if good and not good.verified and any(b.improved_order and b != good for b in baselines):
        return True
    return bool(members_in(history.connection, run.series_id)) and has_failed_against(
        history.connection, run.series_id, _FROM_OUTSIDE, history.mark(run)
    )


def is_newcomer(history: History, run: Run) -> bool:
    """Whether the run's target has yet to pass in this series, whatever other targets have done there."""
    stay = history.stay(run)
    return stay is None or stay.passed_order is None or stay.passed_order > history.mark(run)


def _from_earlier_series(
    history: History, run: Run, earlier: EarlierSeries, prompts: Set[int]
) -> Iterator[Yardstick]:
    """Another engine or other hardware may round otherwise, so it is held only as closely as to the twin."""
    old = earlier.run
    same_machine = (old.engine, old.hardware) == (run.engine, run.hardware)
    tolerance = tolerance_for(_source_of_error(history, run), alike=same_machine, history=earlier.alike)
    twin, share = (
        history.honest(run),
        _TWIN_SHARE if earlier.alike and old.reference_id == run.reference_id else 1.0,
    )
    baselines = [baseline for baseline in earlier.baselines if baseline.precision == run.precision]
    for made in (
        *_from_history(history, run, baselines, prompts),
        *_other_rows(history, run, baselines, prompts),
    ):
        yield replace(
            made,
            basis=Basis.EARLIER_SERIES,
            usual_name=f"the error that {run.target} had before its series changed (run {old.id})",
            usual=_at_least(made.usual, twin, share),
            # Another kernel may have a slight bias of its own, which the twin's limit allows for.
            tolerance=replace(tolerance, scale=None) if twin or not earlier.alike else tolerance,
            standing=made.standing if earlier.alike else Standing.ACCUSES,
            fair=False,
        )


def _other_rows(
    history: History, run: Run, baselines: list[Baseline], prompts: Set[int]
) -> Iterator[Yardstick]:
    """A changed `keep` makes new prompts, whose rows the history has in part or in whole."""
    same = {old: new for old, new in history.same_text(run).items() if new in prompts} if baselines else {}
    for made in _from_history(history, run, baselines, same.keys()):
        yield replace(made, usual={same[old]: each for old, each in made.usual.items()})


def _from_history(
    history: History, run: Run, baselines: list[Baseline], prompts: Set[int]
) -> Iterator[Yardstick]:
    tolerance = tolerance_for(_source_of_error(history, run), alike=True, history=True)
    current = in_force(run, baselines)
    vouching = set(current)

    def made(baseline: Baseline, usual: dict[int, Usual], basis: Basis, name: str) -> Yardstick:
        standing = (
            Standing.VOUCHES if basis != Basis.FIRST_LEVEL and baseline in vouching else Standing.ACCUSES
        )
        spread = history.usual(baseline).spread
        return Yardstick(
            basis, name, _floored(history, run, usual), tolerance, spread, standing, baseline.verified
        )

    # Baselines from before an improvement come last, and can only accuse.
    ordered = sorted(nearest_first(run, baselines), key=lambda baseline: baseline not in vouching)
    nearest: dict[Baseline, Set[int]] = {}
    for baseline, usual in _covering(history, ordered, prompts):
        own = baseline.software_id == run.software_id
        nearest[baseline] = usual.keys()
        yield made(baseline, usual, Basis.BASELINE if own else Basis.LAST_GOOD, "the usual error")
        # Each pass moves the usual error, so without this one software's error could creep up for ever.
        if first := only(history.usual(baseline).first, usual):
            anchor = made(baseline, first, Basis.FIRST_LEVEL, "the error that this software began with")
            yield replace(anchor, between_runs=2**0.5 * anchor.between_runs)

    # Without these, many small steps would each pass against the one before.
    for near, covered in nearest.items():
        # A software's own baseline is held only to what was known when it began, which it passed.
        mark = near.first_order - 1 if near.software_id == run.software_id else near.mark
        older = [b for b in baselines if b.first_order <= mark]
        improved = [b for b in older if b.improved_order and b.improved_order <= mark]
        firsts = [b for b in older if b in current and not b.improved_order]
        for sources in (firsts, *([b] for b in improved)):
            for baseline, usual in _covering(history, (replace(b, mark=mark) for b in sources), covered):
                verb = "improved to" if baseline.improved_order else "began with"
                name = f"the error that the series {verb} (at {baseline.engine_version})"
                if baseline.id != near.id:
                    yield made(baseline, usual, Basis.FIRST_LEVEL, name)


def _covering(
    history: History, baselines: Iterable[Baseline], prompts: Set[int]
) -> Iterator[tuple[Baseline, dict[int, Usual]]]:
    """Each prompt's usual error, from the first of the baselines that has it."""
    wanted = set(prompts)
    for baseline in baselines:
        if not wanted:
            return
        if found := wanted & prompts_in(history.connection, baseline):
            wanted -= found
            yield baseline, only(history.usual(baseline).usual, found)


def _twin(history: History, run: Run, prompts: Set[int]) -> Yardstick:
    reference, twin = history.pin(run.reference_id).recipe.target, history.imitating_twin(run)
    alike = (run.engine, run.device) == (reference.engine, reference.device) and not twin
    tolerance = tolerance_for(str(run.precision), alike=alike, history=False)
    imitated = twin and history.pinned_errors(run.reference_id, twin.role)
    if not imitated and ARITHMETICS.get(str(history.arithmetic(run)), Arithmetic()).cuts:
        # Cutting bits off makes the logits a little too small, and nothing shows by how much.
        tolerance = replace(tolerance, scale=None)
    return Yardstick(
        Basis.TWIN,
        f"the error that {twin.arithmetic if twin and imitated else f'{run.precision} rounding'} gives",
        only(history.honest(run), prompts),
        tolerance,
        standing=Standing.ACCUSES if is_its_own_reference(run) else Standing.VOUCHES,
    )


def _twin_behind_history(history: History, run: Run, prompts: Set[int]) -> Yardstick:
    """A baseline may hold a row that only just passed. This keeps the next run from multiplying its error."""
    twin = _twin(history, run, prompts)
    step = tolerance_for(str(run.precision), alike=True, history=True).size
    tolerance = replace(twin.tolerance, size=twin.tolerance.size * step, scale=None)
    return replace(twin, tolerance=tolerance, standing=Standing.ACCUSES)


def guesses(history: History, run: Run) -> dict[str, Yardstick]:
    """For a server that declares no arithmetic or cache: by name, the yardstick of each likely one."""
    found = {}
    for twin in history.likely_twins(run):
        name = str(twin.arithmetic)
        tolerance = tolerance_for(precision_with(name, str(run.precision)), alike=False, history=False)
        found[name] = Yardstick(
            Basis.TWIN, name, history.pinned_errors(run.reference_id, twin.role), tolerance
        )
    if (likely := history.likely_cache(run)) and (plain := _dequantised(history, run)):
        usual = history.pinned_errors(run.reference_id, likely.twin_role)
        found[likely.cache[0]] = replace(plain, usual=usual)
    return found


def _own_logits(history: History, run: Run) -> Yardstick | None:
    """Quantised weights have so much error that a fault adds little. But theirs cancels between nights."""
    if not (past := own_past(history, run)) or not (errors := errors_since(history.connection, run, past)):
        return None
    limit = SAME_QUANTISED_TOP if is_listed(errors) else SAME_QUANTISED
    usual = {
        prompt_id: Usual(
            positions_of(rows), *(np.full(len(rows), each) for each in (limit, PEAK * limit, 0.0))
        )
        for prompt_id, rows in errors.items()
    }
    name = f"the most that the same quantised weights should differ from run {past.id}"
    return Yardstick(
        Basis.OWN_LOGITS, name, usual, Tolerance(1.0, None), standing=Standing.ACCUSES, errors=errors
    )


def _dequantised(history: History, run: Run) -> Yardstick | None:
    """What the quantisation costs is taken out, so that only the engine's own error is left."""
    if (held := history.dequantised(run)) is None:
        return None
    target = history.plan.target(run.target)
    on_cpu = run.device == CPU and not (target.serve or target.url)
    alike = on_cpu and traits(run.engine).weights is WeightFormat.GGUF and not held.cache
    coarse = held.weights == CHECKPOINT and history.plan.model(run.model).input_bits == 4
    held_name = "this quantised cache" if held.cache else "these quantised weights"
    return Yardstick(
        Basis.DEQUANTISED,
        f"the error that rounding gives with {held_name}",
        history.rounding(run),
        tolerance_for("float32", alike=False, history=False)
        if held.is_float32
        else tolerance_for_dequantised(alike=alike, four_bit_inputs=coarse),
        errors=dequantised_errors(history.connection, run, held.role),
    )


def is_its_own_reference(run: Run) -> bool:
    """A reference below float64 is only another run, so having its very bits proves nothing."""
    return run.rms_error == 0 and run.precision != "float64"


def _peers(history: History, run: Run, prompts: Set[int]) -> Iterator[Yardstick]:
    by_series: dict[int, list[Baseline]] = {}
    for baseline in history.baselines(run, "family"):
        if baseline.series_id != run.series_id and baseline.precision == run.precision:
            by_series.setdefault(baseline.series_id, []).append(baseline)
    peers = [baseline for baselines in by_series.values() for baseline in in_force(run, baselines)]
    for peer, usual in _covering(history, nearest_first(run, peers), prompts):
        wide = _wide(history, run, run, Basis.PEER, f"the usual error on {peer.hardware}", usual)
        yield replace(wide, standing=Standing.VOUCHES, verified=peer.verified)


def _wide(
    history: History, run: Run, other: Run, basis: Basis, name: str, usual: Mapping[int, Usual]
) -> Yardstick:
    share = _COARSE_TWIN_SHARE if history.imitating_twin(run) else _TWIN_SHARE
    floored = _at_least(usual, history.honest(run), share)
    tolerance = tolerance_between_like_runs(
        _source_of_error(history, run), same_engine=run.engine == other.engine
    )
    return Yardstick(basis, name, floored, tolerance, standing=Standing.ACCUSES)


def _floored(history: History, run: Run, usual: dict[int, Usual]) -> dict[int, Usual]:
    """A run at the reference's own precision can equal it exactly, which no other release need do."""
    if run.precision != history.pin(run.reference_id).recipe.target.dtype:
        return usual
    return _at_least(usual, history.honest(run))
