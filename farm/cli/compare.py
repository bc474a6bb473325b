"""`farm compare`."""

import argparse
from pathlib import Path

from farm.cli import options
from farm.cli.output import counted, print_json, print_table, say, verdict_cell
from farm.compare.comparison import compare_logits
from farm.errors import Exit
from farm.results import CompareResult


def arguments(parser: argparse.ArgumentParser) -> None:
    formats = ".npy, .npz, .safetensors, top-k JSON, or llama.cpp's --kl-divergence-base file"
    parser.add_argument(
        "a", type=_side, metavar="A", help=f"the logits that you trust: a run's number, or {formats}"
    )
    parser.add_argument("b", type=_side, metavar="B", help="the logits to judge, in any of the same forms")
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument(
        "--precision",
        metavar="PRECISION",
        help="what both sides ran at (float32, float16, bfloat16, q5_k_m, ...), or A's and B's: float16,q8_0",
    )
    noise.add_argument(
        "--series",
        type=options.identifier,
        metavar="ID",
        help="allow the error that is usual for this series, as `farm show RUN` numbers it",
    )
    parser.add_argument(
        "--routed",
        action="store_true",
        help="the model is a mixture of experts, where rounding can switch experts",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> Exit:
    result = compare_logits(
        args.a, args.b, precision=args.precision, series=args.series, routed=args.routed, db=args.db
    )
    (print_json if args.json else _print)(result)
    return result.status()


def _side(text: str) -> int | Path:
    """A number means a run. To name a file called 12, write ./12."""
    return options.identifier(text) if text.isascii() and text.isdigit() else Path(text)


def _print(result: CompareResult) -> None:
    found = result.metrics
    least = "at least " if found.partial else ""
    rows = [
        (verdict_cell(result.verdict), result.reason),
        ("", ""),
        (
            "positions",
            f"{found.position_count} in {counted(found.prompt_count, 'prompt')}",
        ),
        ("mean KL", f"{least}{found.mean_kl:.3g}"),
        ("RMS error", f"{least}{found.rms_error:.3g} (median {found.median_error:.3g})"),
        ("largest difference", f"{least}{found.max_abs_diff:.3g}"),
        ("same top token", f"{found.top1_agreement:.1%}"),
    ]
    if found.partial:
        rows.append(("probability not listed", f"{found.unseen_probability:.2%}"))
        rows.append(
            ("total variation", f"{found.least_total_variation:.3g} to {found.most_total_variation:.3g}")
        )
    else:
        rows.append(("top 10 shared", f"{found.topk_agreement:.1%}"))
    if result.detectable_ratio is not None:
        rows.append(("could detect", f"{result.detectable_ratio:.3g} times {result.compared_with}"))
    print_table(None, rows)
    for note in result.notes:
        say(f"\n{note}")
