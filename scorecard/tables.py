"""The scorecard as Markdown."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from scorecard.faults import FAULTS
from scorecard.outcomes import Outcome, Results
from scorecard.rivals import RIVALS

Alarm = Callable[[Outcome], bool]

_FARM: dict[str, Alarm] = {
    "first sweep": lambda outcome: outcome.first.verdict == "regression",
    "with history": lambda outcome: outcome.later.verdict == "regression",
}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def scorecard(results: Results) -> str:
    held_out = [outcome for outcome in results.outcomes if not outcome.label.tuning]
    tuning = [outcome for outcome in results.outcomes if outcome.label.tuning]
    false = [
        (o.run.model, o.run.target, o.run.path, (o.later if _FARM["with history"](o) else o.first).reason)
        for o in results.outcomes
        if not o.label.origin and any(alarm(o) for alarm in _FARM.values())
    ]
    errors = [(run.model, run.target, run.path, run.cause) for run in results.errors]
    sections = {
        "The held-out half": _totals(held_out, rivals=True),
        "The tuning half": _totals(tuning, rivals=False),
        "Real bugs": _real(held_out),
        "Planted faults": _planted(held_out),
        "Faults planted in SmolLM2": _trained(held_out),
        "Harmless runs": _harmless(held_out),
        "False alarms": table(("Model", "Target", "Path", "Reason"), false) if false else "None.",
        "Not counted": f"{len(results.without_effect)} planted faults changed no bit, "
        f"and {len(errors)} runs ended in `error`."
        + (f"\n\n{table(('Model', 'Target', 'Path', 'Cause'), errors)}" if errors else ""),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items())


def _totals(outcomes: list[Outcome], *, rivals: bool) -> str:
    groups = [[o for o in outcomes if o.label.origin == origin] for origin in ("real", "planted", None)]
    harmless = groups[-1]
    rows: list[tuple[str, str, Alarm]] = [("**logit-farm**", when, alarm) for when, alarm in _FARM.items()]
    for key, rival in RIVALS.items() if rivals else ():
        loosened = max([rival.published, *(o.scores[key] for o in harmless)])
        fitted: dict[str | None, float] = defaultdict(float)
        for outcome in harmless:
            fitted[outcome.run.precision] = max(fitted[outcome.run.precision], outcome.scores[key])
        rows += [
            (rival.title, f"{rival.published:g}, as published", _above(key, _everywhere(rival.published))),
            ("", f"{loosened:.3g}, loosened", _above(key, _everywhere(loosened))),
            ("", "fitted to each precision", _above(key, fitted)),
        ]
    titles = ("Real bugs caught", "Planted faults caught", "False alarms")
    header = ("Rule", "Setting", *(f"{t}, of {len(g):,}" for t, g in zip(titles, groups, strict=True)))
    return table(header, ((name, how, *(sum(map(alarm, g)) for g in groups)) for name, how, alarm in rows))


def _everywhere(threshold: float) -> dict[str | None, float]:
    return defaultdict(lambda: threshold)


def _above(key: str, thresholds: dict[str | None, float]) -> Alarm:
    return lambda outcome: outcome.scores[key] > thresholds[outcome.run.precision]


def _grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], str]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups


def _real(outcomes: list[Outcome]) -> str:
    groups = _grouped((o for o in outcomes if o.label.origin == "real"), lambda o: o.label.fault)
    rows = (
        (
            fault,
            group[0].run.engine_version,
            len(group),
            *(sum(map(alarm, group)) for alarm in _FARM.values()),
            next((symptom.text for symptom in group[0].later.symptoms), ""),
        )
        for fault, group in groups.items()
    )
    return table(("Bug", "transformers", "Runs", "First sweep", "With history", "The farm's words"), rows)


def _planted(outcomes: list[Outcome]) -> str:
    tiny = [o for o in outcomes if o.run.job.startswith("faults")]

    def cell(kind: str, precision: str) -> str:
        chosen = (o for o in tiny if (o.label.fault, o.run.precision) == (kind, precision))
        groups = _grouped(chosen, lambda o: f"{o.label.size:g}")
        caught = {size: sum(map(_FARM["with history"], group)) for size, group in groups.items()}
        return ", ".join(
            size if caught[size] == len(group) else f"({size})" if caught[size] else f"~~{size}~~"
            for size, group in groups.items()
        )

    rows = ((fault.meaning, cell(kind, "float32"), cell(kind, "bfloat16")) for kind, fault in FAULTS.items())
    legend = (
        "With history, on two canaries. A size ~~struck out~~ was missed on both, and one in brackets on one."
    )
    return f"{legend}\n\n{table(('Fault', 'float32', 'bfloat16'), rows)}"


def _trained(outcomes: list[Outcome]) -> str:
    rows = (
        (
            f"{FAULTS[o.label.fault].meaning} {o.label.size:g}",
            o.run.precision,
            *("caught" if alarm(o) else "**missed**" for alarm in _FARM.values()),
            next((symptom.text for symptom in o.later.symptoms), o.later.reason),
        )
        for o in outcomes
        if o.run.job.startswith("smollm2") and o.label.origin
    )
    return table(("Fault", "Precision", "First sweep", "With history", "The farm's words"), rows)


def _harmless(outcomes: list[Outcome]) -> str:
    def row(job: str, group: list[Outcome]) -> tuple[object, ...]:
        ratios = [o.later.error_ratio for o in group if o.later.error_ratio is not None]
        verdicts = Counter(o.later.verdict for o in group)
        listed = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        return f"`{job}`", len(group), listed, f"{max(ratios):.2f}" if ratios else ""

    groups = _grouped((o for o in outcomes if not o.label.origin), lambda o: o.run.job)
    header = ("Job", "Runs", "Verdicts, with history", "Largest error ratio")
    return table(header, (row(*item) for item in groups.items()))
