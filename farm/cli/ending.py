"""How every command that runs a sweep ends: it prints the result, writes files for CI and gives a status."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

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

Gate = Annotated[bool, typer.Option("--gate", help="Fail only for what the targets with `against` broke.")]
Strict = Annotated[
    bool,
    typer.Option("--strict", help="Exit 3 if a pass rests only on an unverified baseline."),
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdicts as JUnit XML.")]


@dataclass
class Ending:
    as_json: bool = False
    gate: bool = False
    strict: bool = False
    junit: Path | None = None
    markdown: Path | None = None
    _results: list[SweepResult] = field(default_factory=list, init=False)

    def check(self, plans: Sequence[Plan]) -> None:
        """Call it before the work starts, so that a bad argument costs nothing."""
        check_gate(self.gate, plans)
        for path in filter(None, (self.junit, self.markdown)):
            options.check_writable(path)

    def show(self, database: Database, sweep_id: int) -> None:
        result = database.read(partial(sweep_result, sweep_id=sweep_id))
        self._results.append(result)
        (print_json if self.as_json else print_sweep)(result)
        if self.gate and not self.as_json:
            say(GATE[result.status(strict=self.strict, gate=True)], "bold")
        for write, path in ((write_junit, self.junit), (write_markdown, self.markdown)):
            if path:
                write(path, self._results, strict=self.strict, gate=self.gate)

    @property
    def status(self) -> Exit:
        return worst(each.status(strict=self.strict, gate=self.gate) for each in self._results)


def check_gate(gate: bool, plans: Sequence[Plan]) -> None:
    for plan in plans:
        if gate and not any(target.against for target in plan.targets):
            raise BadInput(
                f"--gate: no target of {plan.file or plan.name} has `against`. "
                "Give the candidate `against: NAME`, where NAME is the target that it would replace"
            )
