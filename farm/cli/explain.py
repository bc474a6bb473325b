"""`farm explain`."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say
from farm.diagnose.explain.driver import explain
from farm.diagnose.explain.explanation import Contender, Explanation, Modules, TopToken
from farm.diagnose.explain.reproducer import SUMMARY
from farm.diagnose.explain.summary import own_options, ratio_text
from farm.diagnose.traffic.reproducer import describe_fault
from farm.diagnose.traffic.shrinking import TrafficExplanation
from farm.errors import BadInput, Exit
from farm.store.migrate import open_database

#: Positions shown on either side of the first wrong one. The JSON has them all.
_NEARBY = 3
_MOST_NAMES = 6
_MOST_CAUSES = 4


def run(
    run_id: options.Run,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--reproducer",
            metavar="DIR",
            help="Write a script that shows the fault without the farm, and a bug report, to a new folder.",
        ),
    ] = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    if folder:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"--reproducer: {folder} is in use; name a new or empty folder")
        options.check_writable(folder / SUMMARY)
    database = open_database(db)
    with showing_progress() as progress:
        found = explain(database, run_id, address, progress, folder)
    if as_json:
        print_json(found)
        return Exit.OK
    _print_explanation(found)
    if folder:
        ready = "" if own_options(found) else f" Its {SUMMARY} is ready to paste into an issue."
        say(f"\nThe reproducer is in {folder}.{ready}")
    return Exit.OK


def _print_explanation(found: Explanation) -> None:
    say(f"Run {found.run_id}: {found.model}, {found.path}, on {found.hardware}", "bold")
    facts = [
        (found.verdict or "not judged", found.reason),
        ("bad", _side(found.bad)),
        ("good", _side(found.good)),
    ]
    print_table(None, [*facts, ("changed", ", ".join(found.changes) or "nothing that is recorded")])
    for fault in found.faults if isinstance(found, TrafficExplanation) else ():
        say(f"\n{_sentence(fault.fault)[:-1]}, in {fault.replies} of the replies", "bold")
        for line in describe_fault(fault):
            say(line)
    if caveat := own_options(found):
        say(f"\n{caveat}", "bold")
    if found.signatures:
        _print_causes(found)
    if found.modules:
        _print_modules(found.modules)
    if found.positions:
        _print_positions(found)
    if found.top_tokens:
        say(f"\nTop tokens after position {found.worst_position}", "bold")
        pairs = zip(found.top_tokens, found.reference_top_tokens, strict=True)
        rows = (
            (_token(mine), mine.probability, _token(theirs), theirs.probability) for mine, theirs in pairs
        )
        print_table(("run", "probability", "reference", "probability"), rows)
    for note in found.notes:
        say(f"\nNote: {note}")


def _print_causes(found: Explanation) -> None:
    say(
        f"\nThe logits are {found.likely_cause}" if found.likely_cause else "\nNo known fault is named",
        "bold",
    )
    best = found.hypotheses[:_MOST_CAUSES]
    if best:
        print_table(
            (f"the best of {len(found.hypotheses)} hypotheses, as if", "matches", "error left"),
            ((trial.as_if, "yes" if trial.matches else "no", f"{trial.left:.1%}") for trial in best),
        )
    # A gross fault resembles every signature a little, which says nothing more.
    if not any(trial.matches for trial in best):
        if best:
            say("")
        print_table(
            ("the clearest signatures, as if", "standard errors", "error left"),
            ((fit.as_if, f"{fit.z:.1f}", f"{fit.left:.1%}") for fit in found.signatures[:_MOST_CAUSES]),
        )


def _print_modules(modules: Modules) -> None:
    if first := modules.first:
        say(
            f"\nThe first module whose error rounding cannot explain is {first.module} ({first.kind})", "bold"
        )
        say(f"{_sentence(str(modules.where))}\n")
    else:
        say("\nRounding explains the error of every module\n", "bold")
    shown = [
        one for one in modules.outputs if one in modules.layers or one == first or one is modules.outputs[-1]
    ]
    print_table(
        ("output of", "relative error", "from rounding", "ratio"),
        ((one.module, one.error, one.rounding, ratio_text(one.ratio)) for one in shown),
    )
    for label, names in (
        ("These differ, but later modules cancel the difference", modules.harmless),
        ("Not compared, since the good side has no match for them", modules.unmatched),
    ):
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            say(f"{label}: {', '.join(names[:_MOST_NAMES])}{more}")


def _print_positions(found: Explanation) -> None:
    first = found.first_position
    start = "" if first is None else f", wrong from position {first}"
    say(f"\nPrompt {found.prompt}, of {found.positions[-1].position + 1} tokens{start}", "bold")
    shown = (
        one
        for one in found.positions
        if abs(one.position - (first or 0)) <= _NEARBY
        or one.position in (found.worst_position, found.positions[-1].position)
    )
    print_table(
        ("position", "token", "logit error", "usual error"),
        (
            (p.position, f"id {p.token_id}" if p.token is None else repr(p.token), p.error, p.usual_error)
            for p in shown
        ),
    )


def _side(side: Contender) -> str:
    run = "" if side.run_id is None else f", run {side.run_id}"
    return f"{side.engine} {side.engine_version} ({side.role}{run})"


def _token(top: TopToken) -> str:
    return f"id {top.token_id}" if top.token is None else repr(top.token)


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
