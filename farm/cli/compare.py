"""`farm compare`."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.compare.comparison import compare_logits
from farm.errors import BadInput, Exit
from farm.results import CompareResult
from farm.text import counted

_FORMATS = ".npy, .npz, .safetensors, top-k JSON, or llama.cpp's --kl-divergence-base file"


def run(
    a: Annotated[
        str, typer.Argument(metavar="A", help=f"The logits that you trust: a run's number, or {_FORMATS}.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The logits to judge, in any of the same forms.")],
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="P",
            help="What both sides ran at, such as bfloat16 or q5_k_m. Or A's and B's: float16,q8_0.",
        ),
    ] = None,
    series: Annotated[
        int | None,
        typer.Option(
            parser=options.number,
            metavar="ID",
            help="Allow the error that is usual for this series, as `farm show RUN` numbers it.",
        ),
    ] = None,
    routed: Annotated[
        bool,
        typer.Option(
            "--routed", help="The model is a mixture of experts, where rounding can switch experts."
        ),
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    if precision is not None and series is not None:
        raise BadInput("--precision and --series both say what error to allow. Keep one of them")
    with showing_progress("comparing the logits"):
        result = compare_logits(_side(a), _side(b), precision=precision, series=series, routed=routed, db=db)
    (print_json if as_json else _print)(result)
    return result.status()


def _side(text: str) -> int | Path:
    """A number means a run. To name a file called 12, write ./12."""
    return options.number(text) if text.isascii() and text.isdigit() else Path(text)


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
