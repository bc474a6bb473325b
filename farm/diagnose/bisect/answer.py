"""A bisect's outcome, as `farm bisect --json` prints it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    version: str
    #: good, bad or untested.
    outcome: str
    reason: str | None
    #: None for a release that could not be resolved.
    run_id: int | None
    #: Whether the run was in the archive already.
    reused: bool


@dataclass(frozen=True)
class Answer:
    package: str
    #: Neighbours on the way from the good end to the bad one. So a fix is in `last_good`.
    last_good: str
    first_bad: str
    #: "break", or "fix" when the good end is the newer.
    kind: str
    #: Releases between the two that could not be tested. Any of them may hold the change.
    untested: tuple[str, ...]
    #: Other software that differs between the two.
    also_changed: tuple[str, ...]
    model: str
    target: str
    path: str
    prompts: tuple[str, ...]
    hardware: str | None
    node: str
    finding_id: int | None
    last_good_run_id: int
    first_bad_run_id: int
    #: How many lie between the ends.
    releases: int
    #: The two ends, then each release in the order that it was tried.
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
