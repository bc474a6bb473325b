"""`farm drift`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.drift_quant import show_quantisations
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.drift.distances import measure_pairs
from farm.drift.overview import Platform, gaps, is_normal, precision_of, typical
from farm.drift.pairs import MOST_RUNS, Pair, all_pairs, like_groups, order, runs_in_view, stored
from farm.errors import BadInput, FarmError
from farm.plan import content_hash
from farm.progress import Progress
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.store.pairs import Distance, Level, levels, store_distances
from farm.store.stored_runs import Run
from farm.text import counted, names

#: With more models than this, their tables would not fit on a screen or two, so they are summed up.
_MOST_MODELS = 3
_DIFFERENCES: dict[str | None, Callable[[Run, Run], bool]] = {
    None: lambda a, b: True,
    "hardware": lambda a, b: (
        a.hardware != b.hardware and (a.engine, a.engine_version) == (b.engine, b.engine_version)
    ),
    "version": lambda a, b: (
        a.software_id != b.software_id and (a.engine, a.hardware) == (b.engine, b.hardware)
    ),
}
_FIGURES = ("KL", "predicted", "largest", "flips", "error", "normal")


def run(
    sweep: Annotated[
        int | None,
        typer.Argument(
            parser=options.number,
            metavar="SWEEP",
            help="Only this sweep's runs. By default, the latest run of each hardware class and version.",
        ),
    ] = None,
    by: Annotated[
        Literal["hardware", "version", "quant"] | None,
        typer.Option(
            help="Only pairs that differ in hardware or in version. `quant` gives each quantisation's cost."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this model, as the job names it.")
    ] = None,
    path: Annotated[
        str | None, typer.Option("--path", metavar="PATH", help="Only this path, such as decode.")
    ] = None,
    from_position: Annotated[
        int | None,
        typer.Option(
            parser=options.number,
            metavar="N",
            help="With `--by quant`, leave out each prompt's first N tokens, as llama-perplexity does.",
        ),
    ] = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    if from_position is not None and by != "quant":
        raise BadInput("--from-position works only with `--by quant`")
    database = open_database(db)
    runs = database.read(partial(runs_in_view, sweep_id=sweep))
    runs = _having(_having(runs, "model", model), "path", path)
    if not runs and not as_json:
        say("There are no judged runs with logits to compare. If a sweep was interrupted, resume it.")
    elif by == "quant":
        show_quantisations(database, runs, from_position or 0, as_json=as_json)
    else:
        pairs = [pair for pair in all_pairs(runs) if _DIFFERENCES[by](pair.a, pair.b)]
        with showing_progress("measuring the distances between runs") as progress:
            distances, known = _distances(database, pairs, progress), database.read(levels)
        if as_json:
            print_json(_as_json(runs, known, distances))
        else:
            _print(runs, known, distances)
            _print_notes(runs, pairs, distances, by)


def _having(runs: list[Run], field: str, wanted: str | None) -> list[Run]:
    found = [run for run in runs if wanted in (None, getattr(run, field))]
    if runs and not found:
        known = names(getattr(run, field) for run in runs)
        raise BadInput(f"--{field}: no run with logits has the {field} {wanted}. There are runs of {known}")
    return found


def _distances(database: Database, pairs: Sequence[Pair], progress: Progress) -> dict[Pair, Distance]:
    """Sweeps measure the pairs that matter most. The rest are measured here, and kept."""
    found = database.read(partial(stored, pairs=pairs))
    unsaved = None
    if not (lacking := [pair for pair in pairs if pair not in found]):
        return {pair: found[pair] for pair in pairs}
    bar, known = progress.add("distances", len(lacking), counted(len(lacking), "pair")), len(found)
    progress.update(bar, 0, "reading")
    for batch in measure_pairs(database, lacking):
        found |= batch
        progress.update(bar, len(found) - known, "reading")
        try:
            if batch and not unsaved:
                database.write(partial(store_distances, distances=list(batch.values())))
        except FarmError as error:
            # Someone who may only read the database still gets the answer.
            unsaved = error
            progress.say(f"The new distances were not stored: {error}")
    return {pair: found[pair] for pair in pairs if pair in found}


def _as_json(
    runs: Sequence[Run], known: Mapping[int, Level], distances: Mapping[Pair, Distance]
) -> dict[str, Any]:
    facts = "model target engine engine_version hardware path precision quant verdict accepted series_id"

    def described(run: Run) -> dict[str, Any]:
        level = known.get(run.baseline_id or 0)
        learned = {name: getattr(level, name, None) for name in ("usual_error", "spread", "run_count")}
        return {"run_id": run.id} | {name: getattr(run, name) for name in facts.split()} | learned

    def measured(pair: Pair, distance: Distance) -> dict[str, Any]:
        figures = {name: value for name, value in asdict(distance).items() if name != "hash"}
        return figures | {"a_run_id": pair.a.id, "b_run_id": pair.b.id, "normal": is_normal(pair, distance)}

    return {"runs": list(map(described, runs)), "pairs": [measured(*each) for each in distances.items()]}


def _print(runs: Sequence[Run], known: Mapping[int, Level], distances: Mapping[Pair, Distance]) -> None:
    by_model: dict[int, list[Run]] = defaultdict(list)
    for each in runs:
        by_model[each.weights_id].append(each)
    if len(by_model) > _MOST_MODELS:
        _print_overview(runs, known, distances)
        return
    for place, (weights_id, own) in enumerate(by_model.items()):
        if place:
            say()
        _print_model(own, known, {p: d for p, d in distances.items() if p.a.weights_id == weights_id})


def _print_model(runs: Sequence[Run], known: Mapping[int, Level], distances: Mapping[Pair, Distance]) -> None:
    rows: dict[str, dict[str, Run]] = defaultdict(dict)
    for group in like_groups(runs):
        for each in sorted(group[-MOST_RUNS:], key=order):
            rows[_setup(each)][each.path] = each
    numbers = {setup: number for number, setup in enumerate(rows, 1)}
    firsts = [max(row.values(), key=lambda each: each.id) for row in rows.values()]
    say(runs[-1].model, "bold")
    print_table(
        ("", "target", "software", "hardware", "precision"),
        [
            (f"#{number}", r.target, f"{r.engine} {r.engine_version}", r.hardware, precision_of(r))
            for number, r in enumerate(firsts, 1)
        ],
    )
    say("\nUsual error from the reference", "bold")
    print_table(
        ("path", *(f"#{number}" for number in numbers.values())),
        [
            (path, *(_usual(row.get(path), known) for row in rows.values()))
            for path in dict.fromkeys(each.path for each in runs)
        ],
    )
    if distances:
        say("\nDistance between like runs", "bold")
        labelled = {pair: (numbers[_setup(pair.a)], numbers[_setup(pair.b)]) for pair in distances}
        print_table(
            ("pair", "path", *_FIGURES),
            [
                (_pair_name(*labelled[pair], pair), pair.a.path, *_figures(pair, distances[pair]))
                for pair in sorted(distances, key=labelled.__getitem__)
            ],
        )


def _print_overview(
    runs: Sequence[Run], known: Mapping[int, Level], distances: Mapping[Pair, Distance]
) -> None:
    numbers = {each: number for number, each in enumerate(sorted(set(map(Platform.of, runs))), 1)}
    usual = typical(runs, known)
    say(
        f"Usual error from the reference: medians over {len({run.weights_id for run in runs})} models", "bold"
    )
    rows: list[tuple[object, ...]] = []
    for each, number in numbers.items():
        figures = [(precision, *asdict(found).values()) for precision, found in usual.get(each, {}).items()]
        rows += [
            (f"#{number}", f"{each.engine} {each.version}", each.hardware, *row)
            for row in figures or [("", 0, "", "")]
        ]
    print_table(("", "software", "hardware", "precision", "baselines", "error", "KL"), rows)
    if distances:
        say("\nDistance between like runs, by the pair that is furthest apart", "bold")
        print_table(
            ("pair", "identical", "model and path", *_FIGURES),
            [
                (
                    _pair_name(numbers[a], numbers[b], gap.pair),
                    f"{gap.identical_count} of {gap.count}",
                    "" if gap.identical else f"{gap.pair.b.model} {gap.pair.b.path}",
                    *_figures(gap.pair, gap.distance),
                )
                for (a, b), gap in gaps(distances).items()
            ],
        )
    say("\n`--model NAME` shows one model in full.")


def _pair_name(first: int, second: int, pair: Pair) -> str:
    """Two runs that share a row of the first table are told apart by their targets, or by their numbers."""
    if first != second:
        return f"#{first} and #{second}"
    a, b = pair.a, pair.b
    return f"#{first}: " + (
        f"runs {a.id} and {b.id}" if a.target == b.target else f"{a.target} and {b.target}"
    )


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):,.0f} times" if ratio >= 10 else f"{ratio:.2g} times"


def _setup(run: Run) -> str:
    """What a run shares with the same target's other paths."""
    return content_hash([run.engine, run.software_id, run.hardware, run.settings, run.precision])


def _usual(run: Run | None, known: Mapping[int, Level]) -> object:
    if run is None:
        return None
    if level := known.get(run.baseline_id or 0):
        return level.usual_error
    return verdict_cell(run.shown) if run.symptoms else run.rms_error


def _figures(pair: Pair, distance: Distance) -> tuple[object, ...]:
    normal = is_normal(pair, distance)
    faulty = " and ".join(str(run.id) for run in (pair.a, pair.b) if run.is_faulty)
    answer = {True: "yes", False: verdict_cell("regression", f"no: see run {faulty}"), None: "unconfirmed"}
    if distance.identical:
        return "", "", "", "", "identical", f"same fault: run {faulty}" if faulty else answer[normal]
    if distance.rms_error is None:
        return "NaN", distance.predicted_kl, "NaN", distance.top1_flips, "NaN", answer[normal]
    flips = f"{distance.top1_flips}/{distance.position_count}"
    error = distance.rms_error if distance.ratio is None else _times(distance.ratio)
    return distance.mean_kl, distance.predicted_kl, distance.max_abs_diff, flips, error, answer[normal]


def _print_notes(
    runs: Sequence[Run], pairs: Sequence[Pair], distances: Mapping[Pair, Distance], by: str | None
) -> None:
    if any(distance.ratio for distance in distances.values()):
        say("\nerror: the RMS difference, as a multiple of what the two baselines predict.")
    if not pairs:
        what = f"differ in {by}" if by else "differ in hardware, version or settings"
        say(f"\nThere are no pairs: no two runs of one model, path and precision {what}.")
    if lost := len(pairs) - len(distances):
        say(f"\nLeft out: {counted(lost, 'pair')} with no prompt in common, or whose logits were pruned.")
    if older := sum(len(group[:-MOST_RUNS]) for group in like_groups(runs)):
        say(f"\nLeft out: {counted(older, 'older run')}. The SQL views go further back.")
