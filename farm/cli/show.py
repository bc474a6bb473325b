"""`farm show`."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy import format_float_positional

from farm.cli import options, show_audit, show_traffic
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.report.details import path_gaps, run_details
from farm.store.blocks import Blocks
from farm.store.migrate import open_database
from farm.store.stored_runs import load_run
from farm.store.sweep_history import has_replies
from farm.verdict.words import PASSES, shown
from farm_workers.interface import AUDIT_PATHS


def run(run_id: options.Run, as_json: options.Json = False, db: options.Db = None) -> None:
    database = open_database(db)
    found = database.read(lambda connection: load_run(connection, run_id))
    details = database.read(lambda connection: run_details(connection, found))
    details["paths"] = path_gaps(Blocks(database), found)
    if has_replies(found):
        details["traffic"] = database.read(lambda connection: show_traffic.details(connection, found))
    elif found.path in AUDIT_PATHS and found.state == "scored":
        details["audit"] = database.read(lambda connection: show_audit.details(connection, found))
    (print_json if as_json else _print)(details)


def _print(run: dict[str, Any]) -> None:
    way = f"{run['path']} ({run['call']})" if run["call"] else run["path"]
    say(f"Run {run['run_id']}: {run['model']}, {run['target']}, {way}", "bold")
    finding = f" (finding {run['finding_id']})" if run["finding_id"] else ""
    facts = {
        "verdict": verdict_cell(shown(run["verdict"], run["accepted"])) + finding,
        "reason": run["reason"],
        "could detect": _sensitivity(run),
        "reruns": ", ".join(
            f"{again['verdict'] or 'no verdict yet'} on {again['node']}" for again in run["reruns"]
        ),
        "engine": " ".join(filter(None, (run["engine"], run["engine_version"], run["dtype"]))),
        "hardware": run["node"]
        and f"{run['hardware']}{', asked from' if run['url'] else ' on'} {run['node']}",
        "server": run["url"],
        "sweep": f"{run['sweep_id']} ({run['job']})",
        "series": run["series_id"],
    }
    print_table(None, ((name, value) for name, value in facts.items() if value))
    _section(
        "Calls; `farm show` takes the number of each",
        ["number", "call", "verdict", "finding", "reason"],
        (
            [
                c["call_id"],
                c["name"],
                verdict_cell(shown(c["verdict"], c["accepted"])),
                c["finding_id"],
                None if c["verdict"] in PASSES and not c["accepted"] else c["reason"],
            ]
            for c in run["calls"]
        ),
    )
    if metrics := run["metrics"]:
        _section(
            f"Against reference {run['reference_id']}, over {metrics['position_count']:,} positions",
            None,
            _metrics(metrics),
        )
    if run["dequantised_rms_error"] is not None:
        own = [("mean KL", run["dequantised_mean_kl"]), ("RMS error", run["dequantised_rms_error"])]
        _section("Against the same reference on the run's own weights, dequantised", None, own)
    if "traffic" in run:
        show_traffic.print_details(run["traffic"])
    if "audit" in run:
        show_audit.print_details(run["audit"])
    _section(
        "Baselines of this series",
        ["version", "precision", "usual error", "spread", "runs", ""],
        ([*list(b.values())[:-1], "" if b["verified"] else "unverified"] for b in run["baselines"]),
    )
    _section(
        "Other paths of this target",
        ["path", "run", "verdict", "RMS error", "largest gap to this run"],
        (
            [
                p["path"],
                p["run_id"],
                verdict_cell(shown(p["verdict"], p["accepted"])),
                p["rms_error"],
                p["gap"],
            ]
            for p in run["paths"]
        ),
    )
    _section(
        "Worst positions",
        ["prompt", "position", "token", "KL", "RMS error", "max diff", "top token", "reference's"],
        (
            [
                p["prompt"],
                p["position"],
                _token(p["token_id"], p["token"]),
                *(p[key] for key in ("kl", "rms_error", "max_abs_diff")),
                *(_token(p[key], p[f"{key}_text"]) for key in ("top_token", "reference_top_token")),
            ]
            for p in run["worst_positions"]
        ),
    )
    _section(
        "Choices",
        ["prompt", "choice", "probability", "share"],
        ([c["prompt"], repr(c["text"]), c["probability"], c["share"]] for c in run["choices"]),
    )
    if run["url"]:
        # It holds only the target's name, which stands in for weights that the farm cannot see.
        run["settings"].pop("weights_file_hash", None)
    for name in ("software", "settings", "tags"):
        _section(name.capitalize(), None, run[name].items())
    if run["log"]:
        say("\nThe end of the engine's log", "bold")
        say(run["log"])


def _section(title: str, headers: Sequence[str] | None, rows: Iterable[Iterable[Any]]) -> None:
    if listed := list(rows):
        say(f"\n{title}", "bold")
        print_table(headers, listed)


def _token(token_id: int, text: str | None) -> str:
    return f"id {token_id}" if text is None else repr(text)


def _sensitivity(run: dict[str, Any]) -> str | None:
    if run["detectable_ratio"] is None:
        return None
    percent = format_float_positional((run["detectable_scale"] or 0) * 100, 2, fractional=False, trim="-")
    scale = f", or logits {percent}% too large or small" if run["detectable_scale"] else ""
    return f"{run['detectable_ratio']:.2g} times the usual error{scale}"


def _agreement(share: float, near_ties: int) -> str:
    return f"{share:.1%}" + (f" (near-ties: {near_ties:,} of the misses)" if share < 1 else "")


def _metrics(metrics: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        ("mean KL", metrics["mean_kl"]),
        ("RMS error", metrics["rms_error"]),
        ("max diff", metrics["max_abs_diff"]),
        ("top-1 agreement", _agreement(metrics["top1_agreement"], metrics["top1_near_ties"])),
        ("top-10 agreement", _agreement(metrics["topk_agreement"], metrics["topk_near_ties"])),
        ("next-token log-probability", metrics["mean_next_logprob"]),
        ("NaN or infinite logits", metrics["nonfinite_count"]),
    ]
