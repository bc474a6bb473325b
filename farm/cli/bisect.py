"""`farm bisect`."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say
from farm.diagnose.bisect.driver import Answer, bisect
from farm.diagnose.bisect.questions import about_finding, about_target
from farm.diagnose.bisect.suspects import named_suspect, short
from farm.errors import BadInput, Exit
from farm.fleet.cluster import open_cluster
from farm.job import load_job
from farm.job.planner import plan_job
from farm.store.adoptions import adoptions_at
from farm.store.migrate import open_database

_LONGEST_REASON = 160


def run(
    subject: Annotated[str, typer.Argument(metavar="JOB|FINDING", help="A job file, or a finding's number.")],
    target: Annotated[str | None, typer.Option(metavar="NAME", help="The job's target to run.")] = None,
    package: Annotated[
        str | None, typer.Option(metavar="NAME", help="The package whose releases to search.")
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Search this git repository or folder. --good and --bad are then commits or tags.",
        ),
    ] = None,
    good: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="A release that passes. One newer than --bad finds the fix."),
    ] = None,
    bad: Annotated[str | None, typer.Option(metavar="VERSION", help="A release that fails.")] = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    finding_id = int(subject) if options.is_identifier(subject) else None
    if Path(subject).is_file() and target is not None:
        finding_id = None
    needed = ({"--package": package} if repo is None else {}) | {"--good": good, "--bad": bad}
    missing = [flag for flag, value in needed.items() if value is None]
    if finding_id is None:
        if missing := ["--target"] * (target is None) + missing:
            raise BadInput(
                f"to bisect a job, also give {', '.join(missing)}; or name a finding by its number"
            )
        assert target is not None and good is not None and bad is not None
        suspect = named_suspect(package, good, bad, repo)
        job = load_job(Path(subject), partial(adoptions_at, db))
        with showing_progress("finding the models"):
            question = about_target(plan_job(job), target, suspect)
        database = open_database(db, create=True)
    else:
        if target is not None or (repo is None and missing != list(needed)):
            raise BadInput(
                "a finding brings its own target, package and releases; "
                "to set those yourself, give a job file"
            )
        if repo is not None and missing:
            raise BadInput(f"with --repo, also give {' and '.join(missing)}")
        named = None if repo is None else named_suspect(package, str(good), str(bad), repo)
        database = open_database(db)
        question = database.read(partial(about_finding, finding_id=finding_id, named=named))
    with showing_progress() as progress, open_cluster(address) as cluster:
        answer = bisect(database, cluster, question, progress)
    if as_json:
        print_json(answer)
    else:
        _print_answer(answer, [subject] if target is None else [subject, "--target", target])
    return Exit.OK


def _print_answer(answer: Answer, subject: list[str]) -> None:
    """`subject` is how the command named its finding, or its job and target."""
    named = short if answer.commits else str
    say(_commit_headline(answer) if answer.commits else _headline(answer), "bold")
    for commit in answer.commits:
        say(f"  {commit.sha}  {commit.author_date[:10]}  {' '.join(commit.subject.split())}")
    prompts = f"prompt{'s' * (len(answer.prompts) > 1)} {', '.join(answer.prompts)}"
    call = f" ({answer.call})" if answer.call else ""
    say(f"Tested with {answer.model}, the {answer.path} path{call} and {prompts}, on {answer.hardware}.\n")
    print_table(
        ("commit" if answer.commits else "release", "outcome", "run", "why"),
        (
            (
                named(s.version),
                s.outcome,
                f"{s.run_id} (stored)" if s.reused else s.run_id,
                _short(s.reason or ""),
            )
            for s in answer.steps
        ),
    )
    say()
    if answer.also_changed:
        ends = f"{named(answer.last_good)} to {named(answer.first_bad)}"
        say(f"Also changed from {ends}: {', '.join(answer.also_changed)}")
    for note in answer.notes:
        say(f"Note: {note}")
    if not answer.commits:
        ends = f"--repo {answer.repository or 'URL'} --good {answer.last_good} --bad {answer.first_bad}"
        say(f"To find the commit: farm bisect {shlex.join(subject)} {ends}")
    elif len(parents := answer.commits[0].parents) > 1:
        ends = "--good {} --bad {}".format(*map(short, parents[:2][:: -1 if answer.kind == "fix" else 1]))
        say(f"It is a merge. To search the branch that it merged, bisect again with {ends}")
    say(f"To find the module that goes wrong: farm explain {answer.first_bad_run_id}")


def _commit_headline(answer: Answer) -> str:
    what = "has the fix" if answer.kind == "fix" else "is the first bad one"
    if not answer.untested:
        return f"This commit of {answer.package} {what}:"
    return f"One of these commits of {answer.package} {what}. Only the first could be tested:"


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
