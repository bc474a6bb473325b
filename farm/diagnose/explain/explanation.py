"""What `farm explain --json` prints."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    """The good or the bad environment."""

    #: What it is to the run: "the run", "the last good run", "the `against` target" or "the reference".
    role: str
    engine: str
    engine_version: str
    run_id: int | None


@dataclass(frozen=True)
class PositionError:
    position: int
    token_id: int
    token: str | None
    #: The RMS of the centred logit error against the reference, and what the good side or the twin has.
    error: float
    usual_error: float | None


@dataclass(frozen=True)
class TopToken:
    token_id: int
    token: str | None
    probability: float


@dataclass(frozen=True)
class ModuleError:
    module: str
    #: Its class.
    kind: str
    #: RMS errors of its output in the bad and the good environment, as shares of the output's own RMS.
    error: float
    rounding: float
    ratio: float


@dataclass(frozen=True)
class Modules:
    """How the modules did when the prompt was run again."""

    #: None if nothing was beyond rounding.
    first: ModuleError | None
    #: Which of its values goes wrong first, in plain words.
    where: str | None
    #: The ratio that counted as beyond rounding.
    limit: float
    layers: tuple[ModuleError, ...]
    #: Every module that both sides have, in the order in which they finish.
    outputs: tuple[ModuleError, ...]
    #: Modules that only the bad side has, or has in another shape.
    unmatched: tuple[str, ...]
    #: Modules that differ before the first with no lasting effect, as when a scale has moved elsewhere.
    harmless: tuple[str, ...]


@dataclass(frozen=True)
class SignatureFit:
    """A slight fault, fitted to the run's error by itself."""

    signature: str
    as_if: str
    #: How many standard errors the fit is from what rounding gives.
    z: float
    #: The share of the error that is left without it.
    left: float


@dataclass(frozen=True)
class HypothesisTrial:
    """The reference with one thing changed, compared with the run."""

    as_if: str
    left: float
    matches: bool


@dataclass(frozen=True)
class Explanation:
    run_id: int
    model: str
    path: str
    hardware: str | None
    verdict: str | None
    reason: str | None
    good: Contender
    bad: Contender
    #: Software and settings that differ, each as "key old → new".
    changes: tuple[str, ...]
    prompt: str | None = None
    first_position: int | None = None
    worst_position: int | None = None
    positions: tuple[PositionError, ...] = ()
    #: At the worst position.
    top_tokens: tuple[TopToken, ...] = ()
    reference_top_tokens: tuple[TopToken, ...] = ()
    first_module: str | None = None
    modules: Modules | None = None
    #: The target's own options without which its logits are right.
    caused_by_options: tuple[str, ...] = ()
    #: Options that the good side lacks, and without which the prompt could not be tried.
    untried_options: tuple[str, ...] = ()
    likely_cause: str | None = None
    #: Both have the best first.
    signatures: tuple[SignatureFit, ...] = ()
    hypotheses: tuple[HypothesisTrial, ...] = ()
    #: What could not be had, and whatever else a reader should know.
    notes: tuple[str, ...] = ()
