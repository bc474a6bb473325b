"""One run in depth, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from farm.logits import as_floats
from farm.measure.positions import as_shown, summarise
from farm.plan import Source
from farm.report.top_tokens import token_texts
from farm.store.blocks import Blocks
from farm.store.catalogue import load_facts, prompt_tokens
from farm.store.database import Connection
from farm.store.history import baseline_summaries
from farm.store.matrices import RowReader, are_available
from farm.store.outcomes import run_result
from farm.store.stored_runs import Run, calls_of, choices_of, errors_of, prompts_of, reruns_of, sweep_runs
from farm.store.sweeps import load_plan, load_sweep

_WORST_POSITIONS = 5


def run_details(connection: Connection, run: Run) -> dict[str, Any]:
    """The keys of a run in `farm submit --json`, and more."""
    errors, plan = errors_of(connection, run.id), load_plan(connection, run.sweep_id)
    return asdict(run_result(run, calls_of(connection, run))) | {
        "sweep_id": run.sweep_id,
        "job": run.job,
        "series_id": run.series_id,
        "reference_id": run.reference_id,
        "call": run.call,
        "dtype": run.dtype,
        "precision": run.precision,
        "error_ratio": run.error_ratio,
        "url": plan.target(run.target).url,
        "metrics": asdict(
            summarise(np.concatenate([errors[p.prompt_id] for p in prompts_of(connection, run.id)]))
        )
        if errors
        else None,
        "baselines": [asdict(baseline) for baseline in baseline_summaries(connection, run)],
        "worst_positions": _with_texts(_worst_positions(connection, run), plan.model(run.model).source),
        "choices": [
            {
                "prompt": row.prompt_index,
                "text": row.choice,
                "probability": row.probability,
                "share": row.share,
            }
            for row in choices_of(connection, run.id)
        ],
        "reruns": [
            {"run_id": again.id, "node": again.node, "verdict": again.verdict}
            for again in reruns_of(connection, run)
            if again.call == run.call
        ],
        "software": load_facts(connection, run.software_id),
        "settings": load_facts(connection, run.settings_id),
        "tags": load_facts(connection, load_sweep(connection, run.sweep_id).tags_id),
    }


def path_gaps(store: Blocks, run: Run) -> list[dict[str, Any]]:
    """How far the target's other paths are from this one, logit for logit."""

    def others(connection: Connection) -> list[tuple[Run, set[tuple[int, int]] | None]]:
        scored = [
            other
            for other in sweep_runs(connection, run.sweep_id)
            if (other.model, other.target, other.node) == (run.model, run.target, run.node)
            and other.path != run.path
            and other.rms_error is not None
        ]
        return [(other, _matrix_pairs(connection, run, other)) for other in scored]

    return [
        {
            "path": other.path,
            "run_id": other.id,
            "verdict": other.verdict,
            "accepted": other.accepted,
            "rms_error": other.rms_error,
            "gap": None if pairs is None else max((_gap(store, *pair) for pair in pairs), default=0.0),
        }
        for other, pairs in (store.database.read(others) if run.rms_error is not None else ())
    ]


def _matrix_pairs(connection: Connection, run: Run, other: Run) -> set[tuple[int, int]] | None:
    """The matrices in which two runs differ. None if any has been pruned."""
    mine = {prompt.slot: prompt.matrix_id for prompt in prompts_of(connection, run.id)}
    pairs = {
        (mine[p.slot], p.matrix_id)
        for p in prompts_of(connection, other.id)
        if mine.get(p.slot, p.matrix_id) != p.matrix_id
    }
    return pairs if are_available(connection, {id_ for pair in pairs for id_ in pair}) else None


def _gap(store: Blocks, first: int, second: int) -> float:
    """Over the positions that both have, a block at a time."""
    a, b = store.database.read(lambda connection: [RowReader(connection, each) for each in (first, second)])
    gap = 0.0
    if a.layout.is_listed or b.layout.is_listed:
        for position in np.intersect1d(a.positions, b.positions):
            mine, theirs = (matrix.whole_row(store, position) for matrix in (a, b))
            both = np.isfinite(mine + theirs)
            gap = float(np.abs(mine[both] - theirs[both]).max(initial=gap))
        return gap
    for block in np.split(a.positions, [part.start for part in a.parts[1:]]):
        if not len(shared := np.intersect1d(block, b.positions)):
            continue
        mine, theirs = (as_floats(matrix.read(store, shared)) for matrix in (a, b))
        with np.errstate(invalid="ignore"):
            difference = np.abs(np.subtract(mine, theirs, dtype=np.float64))
        gap = float(np.fmax(gap, np.fmax.reduce(difference, axis=None)))
    return gap


def _worst_positions(connection: Connection, run: Run) -> list[dict[str, Any]]:
    errors = {prompt_id: as_shown(rows) for prompt_id, rows in errors_of(connection, run.id).items()}
    candidates = []
    for prompt in prompts_of(connection, run.id):
        badness = np.nan_to_num(errors[prompt.prompt_id]["rms_error"], nan=np.inf)
        candidates += [
            (badness[at], prompt, int(at)) for at in np.argsort(-badness, kind="stable")[:_WORST_POSITIONS]
        ]
    worst = []
    for _, prompt, at in sorted(candidates, key=lambda candidate: -candidate[0])[:_WORST_POSITIONS]:
        row = errors[prompt.prompt_id][at]
        position = int(row["position"])
        token_id, text = prompt_tokens(connection, prompt.prompt_id)[position]
        metrics = {
            name: row[name].item()
            for name in ("kl", "rms_error", "max_abs_diff", "top_token", "reference_top_token")
        }
        worst.append(
            {"prompt": prompt.label, "position": position, "token_id": token_id, "token": text} | metrics
        )
    return worst


def _with_texts(positions: list[dict[str, Any]], source: Source) -> list[dict[str, Any]]:
    keys = ("top_token", "reference_top_token")
    texts = token_texts(source, [position[key] for position in positions for key in keys])
    return [position | {f"{key}_text": texts.get(position[key]) for key in keys} for position in positions]
