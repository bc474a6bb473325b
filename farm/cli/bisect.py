"""`farm bisect`."""

import argparse
from functools import partial
from pathlib import Path

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say
from farm.diagnose.bisect.driver import Answer, bisect
from farm.diagnose.bisect.questions import about_finding, about_target
from farm.diagnose.bisect.suspects import named_suspect
from farm.errors import BadInput, Exit
from farm.fleet.cluster import open_cluster
from farm.job import load_job
from farm.job.planner import plan_job
from farm.store.migrate import open_database

_JOB_OPTIONS = ("target", "package", "good", "bad")
_LONGEST_REASON = 160


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="JOB|FINDING", help="a job file, or a finding's number")
    parser.add_argument("--target", metavar="NAME", help="the job's target to run")
    parser.add_argument("--package", metavar="NAME", help="the package whose releases are searched")
    parser.add_argument(
        "--good", metavar="VERSION", help="a release that passes; one newer than --bad finds the fix"
    )
    parser.add_argument("--bad", metavar="VERSION", help="a release that fails")
    options.add_json(parser)
    options.add_address(parser)


def run(args: argparse.Namespace) -> Exit:
    missing = [f"--{name}" for name in _JOB_OPTIONS if getattr(args, name) is None]
    finding_id = _finding(args.subject)
    if finding_id is not None and len(missing) == len(_JOB_OPTIONS):
        database = open_database(args.db)
        question = database.read(partial(about_finding, finding_id=finding_id))
    elif finding_id is not None and not Path(args.subject).is_file():
        raise BadInput(
            "a finding brings its own target, package and releases; to set those yourself, give a job file"
        )
    elif missing:
        raise BadInput(f"to bisect a job, also give {', '.join(missing)}; or name a finding by its number")
    else:
        suspect = named_suspect(args.package, args.good, args.bad)
        question = about_target(plan_job(load_job(Path(args.subject))), args.target, suspect)
        database = open_database(args.db, create=True)
    with open_cluster(args.address) as cluster, showing_progress() as progress:
        answer = bisect(database, cluster, question, progress)
    (print_json if args.json else _print_answer)(answer)
    return Exit.OK


def _finding(text: str) -> int | None:
    try:
        return options.identifier(text)
    except argparse.ArgumentTypeError:
        return None


def _print_answer(answer: Answer) -> None:
    say(_headline(answer), "bold")
    prompts = f"prompt{'s' * (len(answer.prompts) > 1)} {', '.join(answer.prompts)}"
    say(f"Tested with {answer.model}, the {answer.path} path and {prompts}, on {answer.hardware}.\n")
    print_table(
        ("release", "outcome", "run", "why"),
        (
            (s.version, s.outcome, f"{s.run_id} (stored)" if s.reused else s.run_id, _short(s.reason or ""))
            for s in answer.steps
        ),
    )
    say()
    if answer.also_changed:
        say(f"Also changed from {answer.last_good} to {answer.first_bad}: {', '.join(answer.also_changed)}")
    for note in answer.notes:
        say(f"Note: {note}")
    say(f"To find the module that goes wrong: farm explain {answer.first_bad_run_id}")


def _headline(answer: Answer) -> str:
    if answer.kind == "fix":
        changed, what, other = answer.last_good, "has the fix", f"{answer.first_bad} is the last bad release"
    else:
        changed, what, other = (
            answer.first_bad,
            "is the first bad release",
            f"{answer.last_good} is the last good one",
        )
    if not answer.untested:
        return f"{answer.package} {changed} {what}; {other}."
    untested = answer.untested[:: -1 if answer.kind == "fix" else 1]
    return (
        f"One of {answer.package} {', '.join(untested)} and {changed} {what}; "
        f"{', '.join(untested)} could not be tested."
    )


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_REASON else f"{text[: _LONGEST_REASON - 3]}..."
