"""How every command that runs a sweep ends: it prints the result, writes files for CI and gives a status."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from farm.cli import options
from farm.cli.ci_files import write_junit, write_markdown
from farm.cli.output import print_json, say
from farm.cli.summary import GATE, print_sweep
from farm.errors import BadInput, Exit
from farm.plan import Plan
from farm.results import SweepResult
from farm.store.database import Database
from farm.store.outcomes import sweep_result
from farm.verdict.words import worst


def add_arguments(parser: argparse.ArgumentParser) -> None:
    gate = "fail only for what the targets with `against` broke, and not for faults that the others have too"
    parser.add_argument("--gate", action="store_true", help=gate)
    strict = "exit 3 if any verdict is `new`, which means that nothing showed what error to expect"
    parser.add_argument("--strict", action="store_true", help=strict)
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the verdicts as JUnit XML")
    options.add_markdown(parser)


class Ending:
    def __init__(self, args: argparse.Namespace, plans: Sequence[Plan]) -> None:
        """Make it before the work starts, so that a bad argument costs nothing."""
        self._args = args
        self._results: list[SweepResult] = []
        check_gate(args, plans)
        for path in filter(None, (args.junit, args.markdown)):
            options.check_writable(path)

    def show(self, database: Database, sweep_id: int) -> None:
        args, result = self._args, database.read(partial(sweep_result, sweep_id=sweep_id))
        self._results.append(result)
        (print_json if args.json else print_sweep)(result)
        if args.gate and not args.json:
            say(GATE[result.status(strict=args.strict, gate=True)], "bold")
        for write, path in ((write_junit, args.junit), (write_markdown, args.markdown)):
            if path:
                write(path, self._results, strict=args.strict, gate=args.gate)

    @property
    def status(self) -> Exit:
        return worst(each.status(strict=self._args.strict, gate=self._args.gate) for each in self._results)


def check_gate(args: argparse.Namespace, plans: Sequence[Plan]) -> None:
    for plan in plans:
        if args.gate and not any(target.against for target in plan.targets):
            raise BadInput(
                f"--gate: no target of {plan.file or plan.name} has `against`. "
                "Give the candidate `against: NAME`, where NAME is the target that it would replace"
            )
