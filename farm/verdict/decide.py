"""The one place where a verdict is made. Sweeps, `farm compare` and `farm bisect` all call `decide`.

The caller gathers the evidence as a `Case`. What may follow from a run, for baselines and findings, is
decided here too, so that no caller can teach from a run that should not teach.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from farm.plan import KnownFault
from farm.text import names
from farm.verdict.audits.sampler import judge_sampler
from farm.verdict.audits.sampler_change import changed_defaults
from farm.verdict.audits.tokenizer import judge_tokenizer
from farm.verdict.excuses import Excuse, Trouble, covers
from farm.verdict.faults import known_prompts
from farm.verdict.gaps import Fault
from farm.verdict.rules import budget, sanity, signatures
from farm.verdict.rules.pairing import Errors, Usual, only
from farm.verdict.rules.routing import UNPROVEN, Routing
from farm.verdict.rules.symptoms import REMARKS, Kind, Symptom
from farm.verdict.rules.tolerances import FALSE_ALARM_RATE, critical_z
from farm.verdict.rules.yardstick import Basis, Comparison, Standing, Yardstick, compare, failing_prompts
from farm.verdict.traffic.replies import Replies
from farm.verdict.traffic.wrongs import BY_NUMBERS
from farm.verdict.words import PASSES, Change, Verdict
from farm_workers.arithmetic import ARITHMETICS
from farm_workers.audits.observations import Audit, SamplerAudit

_HISTORY = (Basis.BASELINE, Basis.LAST_GOOD)
#: These can accuse a run merely for its arithmetic. Its own past and its `against` target always count.
_OTHERS = {Basis.TWIN, Basis.DEQUANTISED, Basis.PEER, Basis.PATH, Basis.HARDWARE, Basis.LIKE}


@dataclass(frozen=True)
class Match:
    """A passing run with the very same bits."""

    #: Completes "the same bits as ...".
    name: str
    basis: Basis = Basis.BASELINE
    verified: bool = True
    detectable_ratio: float | None = None
    detectable_scale: float | None = None


@dataclass(frozen=True)
class WrongBits:
    """Prompts on which the run has the very bits that failed in another run."""

    run_id: int
    symptom: Symptom
    prompts: frozenset[int]
    #: False if the bits differ, but nothing vouches for them and they are no better.
    exact: bool = True


@dataclass(frozen=True)
class Unscored:
    """How a run ended that has no result."""

    verdict: Verdict
    cause: str
    #: A lost node or a missing reference is no fault of the engine, and cannot be excused.
    engine_failed: bool = False


@dataclass(frozen=True)
class Case:
    """All that is known about one run."""

    #: By prompt. Left empty when `match` settles the matter, since reading them takes time.
    errors: Errors = field(default_factory=dict)
    yardsticks: Sequence[Yardstick] = ()
    match: Match | None = None
    #: How many standard errors a test needs, and the run's share of the false-alarm rate for an audit.
    z: float = critical_z(1)
    rate: float = FALSE_ALARM_RATE
    software_id: int | None = None
    precision: str | None = None
    #: For a model with routed experts.
    routing: Routing | None = None
    #: The error that rounding alone gives at this precision.
    honest: Mapping[int, Usual] = field(default_factory=dict)
    #: If a server's arithmetic or cache is not known: by name, a yardstick for each that it may have.
    guesses: Mapping[str, Yardstick] = field(default_factory=dict)
    #: What a passing run of the series had on other prompts. It is all that a new prompt may have.
    other_prompts: Errors = field(default_factory=dict)
    #: Set if a server chose the text, which it may do anew each night, so that `other_prompts` vouch for it.
    own_text: Match | None = None
    signed: signatures.Signed | None = None
    #: False when `errors` are measured from another run or file, which may be far off itself.
    from_reference: bool = True
    wrong_bits: WrongBits | None = None
    #: A finding of the target that is open on other prompts. Its fault may be in this run too.
    unmet_finding: int | None = None
    #: What is wrong apart from the numbers: the precision changed, or a path or call was dropped.
    changes: tuple[Symptom, ...] = ()
    budget: Mapping[str, float] = field(default_factory=dict)
    #: A sampler's or tokenizer's audit in place of logits, and the good ones whose defaults it must share.
    audit: Audit | None = None
    good_audits: Mapping[Basis, Audit | None] = field(default_factory=dict)
    #: A traffic run's replies, in place of logits.
    replies: Replies | None = None
    unscored: Unscored | None = None
    #: Asked only if the run fails, with the decision that it would get.
    excuses: Callable[["Decision"], Iterable[Excuse]] = lambda decision: ()


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str
    #: What is wrong, the gravest first. An accepted run has these too.
    symptoms: tuple[Symptom, ...] = ()
    #: The comparison that the verdict rests on: its basis, and the error as a multiple of the usual one.
    basis: Basis | None = None
    error_ratio: float | None = None
    #: The smallest ratio, and the smallest scale error, that would have been called a regression.
    detectable_ratio: float | None = None
    detectable_scale: float | None = None
    #: What vouched for each prompt. It is empty when `match` or an audit vouches for the whole run.
    vouched: Mapping[int, Basis] = field(default_factory=dict)
    #: Whether the run trains its series' baseline, and whether that baseline counts as verified.
    teaches: bool = False
    verified: bool = False
    #: It passes, but only beside a run that nothing could check.
    unverified: bool = False
    #: The run is better than its series was, so other software is held to it from now on.
    sets_level: bool = False
    failed: frozenset[int] = frozenset()
    #: The prompts whose bits are wrong wherever they turn up: each by itself, or only all together.
    condemned: frozenset[int] = frozenset()
    jointly: bool = False
    #: The accepted finding that allows the run's fault, or `KNOWN` with the entry that does.
    allowed_by: int | None = None
    known: KnownFault | None = None
    #: Set once the run that this one is `against` has been decided too.
    change: Change | None = None

    @property
    def is_faulty(self) -> bool:
        """Whether something is wrong with the engine. A run can be over its budget without that."""
        return any(symptom.kind != Kind.BUDGET for symptom in self.symptoms)

    @property
    def closes(self) -> bool:
        """A true pass, which alone may close a finding."""
        return self.teaches and self.verdict in PASSES


def decide(case: Case) -> Decision:
    if case.replies:
        decision = _on_replies(case, case.replies)
    else:
        decision = _on_audit(case, case.audit) if case.audit else _on_logits(case)
    if (trouble := _trouble(case, decision)) is None:
        remark = f"; {budget.spent(case.errors, case.budget)}" if case.budget and case.errors else ""
        unverified = decision.verdict in PASSES and not decision.verified
        return replace(decision, reason=decision.reason + remark, unverified=unverified)
    for excuse in case.excuses(decision):
        if covers(excuse, trouble, lambda accepted: _on_new_prompts(case, accepted), case.rate):
            return _unchecked(case, decision, excuse) or replace(
                decision,
                verdict=Verdict.SKIPPED if case.unscored else Verdict.NOISE,
                reason=f"{excuse.reason}: {decision.reason}",
                allowed_by=excuse.finding_id,
                known=excuse.known,
            )
    return decision


def _unchecked(case: Case, decision: Decision, excuse: Excuse) -> Decision | None:
    """An excuse that has no numbers, for something apart from the logits, is no check of those."""
    has_numbers = excuse.shown or (excuse.line and excuse.line.errors)
    if has_numbers or not case.errors or decision.symptoms[0].kind not in REMARKS:
        return None
    rest = _on_logits(replace(case, changes=(), budget={}))
    reason = f"{rest.reason}. Its known fault has no measurements, so export that from an accepted finding"
    return Decision(Verdict.NEW, reason) if rest.verdict == Verdict.NEW else None


def _trouble(case: Case, decision: Decision) -> Trouble | None:
    if not decision.symptoms:
        return Trouble(error=case.unscored.cause) if case.unscored and case.unscored.engine_failed else None
    fault = Fault(
        decision.symptoms[0],
        case.precision,
        case.errors,
        case.honest,
        decision.failed,
        case.routing,
        audit=case.audit,
        replies=case.replies,
        software_id=case.software_id,
    )
    return Trouble(decision.symptoms, fault)


def _on_new_prompts(case: Case, accepted: Fault) -> Symptom | None:
    new = only(case.errors, case.errors.keys() - known_prompts(accepted, case.errors))
    alone = replace(case, errors=new, changes=(), wrong_bits=None, signed=None, budget={})
    return next(iter(_on_logits(alone).symptoms), None) if new else None


def _on_audit(case: Case, audit: Audit) -> Decision:
    sampler = isinstance(audit, SamplerAudit)
    outcome = judge_sampler(audit, case.rate) if isinstance(audit, SamplerAudit) else judge_tokenizer(audit)
    found = [] if outcome.passed else [Symptom(Kind.SAMPLER if sampler else Kind.TOKENIZER, outcome.text)]
    basis = None
    for each, good in case.good_audits.items():
        if basis is None and (problem := changed_defaults(audit, good, case.rate)):
            found, basis = [*found, Symptom(Kind.DEFAULTS, problem)], each
    if symptoms := (*found, *case.changes):
        return Decision(Verdict.REGRESSION, "; ".join(each.text for each in symptoms), symptoms, basis)
    passed = Decision(
        Verdict.NOISE, outcome.text, detectable_scale=outcome.detectable, teaches=True, verified=True
    )
    if case.match is None:
        return passed
    reason = f"the same {'draws' if sampler else 'ids'} as {case.match.name}: {outcome.text}"
    return replace(passed, verdict=Verdict.IDENTICAL, reason=reason, basis=Basis.BASELINE)


def _on_replies(case: Case, replies: Replies) -> Decision:
    measured = replies.measured
    basis = Basis.TWIN if replies.twin is not None else Basis.LEVEL if replies.level else None
    resting = Decision(Verdict.NOISE, replies.summary(), basis=basis)
    if measured and measured.ratio is not None and basis:
        resting = replace(resting, error_ratio=measured.ratio, detectable_ratio=measured.limit)
    found = (
        [Symptom(Kind.REPLIES, replies.complaint(), replies.patterns[0].ratio)] if replies.patterns else []
    )
    if symptoms := (*found, *case.changes):
        reason = "; ".join(each.text for each in symptoms)
        if not case.changes and {each.kind for each in replies.patterns} <= BY_NUMBERS:
            for name, twin in replies.guesses.items():
                if not replace(replies, twin=twin, factor=1.0).patterns:
                    return _fits_guess(reason, name)
        return replace(resting, verdict=Verdict.REGRESSION, reason=reason, symptoms=symptoms)
    if replies.exact is None:
        return Decision(Verdict.ERROR, "the reference could not read the replies; the sweep's notes say why")
    if not (measured and basis):
        lacking = "there is no earlier run, and no twin shows what error to expect"
        lacking = lacking if replies.rows else "none of their tokens is known"
        return Decision(
            Verdict.NEW, f"{resting.reason}, but nothing could check their numbers: {lacking}", teaches=True
        )
    if measured.impossible.any():
        # Only a setting that the rules do not model keeps such tokens from being a fault.
        return Decision(
            Verdict.NEW,
            f"{measured.impossible.sum()} tokens would be impossible without "
            f"{names(replies.audit.unmodelled)}, whose effect the farm cannot check",
            teaches=True,
        )
    verified = replies.level is None or replies.level.verified
    if case.match:
        reason = f"the same replies as {case.match.name}: {resting.reason}"
        resting = replace(resting, verdict=Verdict.IDENTICAL, reason=reason)
    return replace(resting, teaches=True, verified=verified)


def _fits_guess(reason: str, name: str) -> Decision:
    advice = f"the arithmetic {name}. If the server computes that way, give the target `arithmetic: {name}`"
    if name not in ARITHMETICS:
        advice = f"a {name} cache. Give the type of the server's KV cache, as in `options: {{cache: f16}}`"
    return Decision(Verdict.NEW, f"{reason}, which fits {advice}", teaches=True)


def _on_logits(case: Case) -> Decision:
    if not case.errors:
        return _unmeasured(case)
    comparisons = [
        found
        for yardstick in case.yardsticks
        if (found := compare(case.errors, yardstick, case.z, case.routing))
    ]
    vouching = _cover(comparisons, Standing.VOUCHES)
    failed, unproven = _failed(case, comparisons, vouching), _unproven(comparisons)
    # What is wrong apart from the logits could be excused, and would then pass logits that nothing judged.
    if failed and not (unproven and failed.symptoms[0].kind in REMARKS):
        return _by_another_arithmetic(case, comparisons, failed) or failed
    return unproven or _passed(case, comparisons, vouching)


def _by_another_arithmetic(
    case: Case, comparisons: Sequence[Comparison], failed: Decision
) -> Decision | None:
    """No answer, where a run fails only by what others round to, and an arithmetic that it may have fits."""
    accusers = {each.yardstick.basis for each in comparisons if each.symptom}
    if not accusers or not accusers <= _OTHERS or len(failed.symptoms) > 1 or case.wrong_bits:
        return None
    for name, yardstick in case.guesses.items():
        found = compare(case.errors, yardstick, case.z, case.routing)
        if found and not found.symptom and found.whole_prompts == case.errors.keys():
            return _fits_guess(failed.reason, name)
    return None


def _unproven(comparisons: Sequence[Comparison]) -> Decision | None:
    """No answer, where only flipped experts would make a pass, and the reference has not measured them."""
    found = next((each for each in comparisons if each.unproven), None)
    if found is None or found.unproven is None:
        return None
    return _resting_on(found, Verdict.ERROR, f"{found.unproven.text}. {UNPROVEN}")


def _unmeasured(case: Case) -> Decision:
    if case.changes:
        return Decision(Verdict.ERROR, case.changes[0].text, case.changes)
    if case.unscored:
        return Decision(case.unscored.verdict, case.unscored.cause)
    match = case.match
    assert match and not case.wrong_bits, "only a repeat of a passing run needs no measuring"
    return Decision(
        Verdict.IDENTICAL,
        f"the same bits as {match.name}",
        basis=match.basis,
        error_ratio=1.0,
        detectable_ratio=match.detectable_ratio,
        detectable_scale=match.detectable_scale,
        teaches=True,
        verified=match.verified,
    )


def _cover(comparisons: Sequence[Comparison], standing: Standing) -> dict[int, Comparison]:
    """For each prompt, the first yardstick of that standing which has all of its positions."""
    covering: dict[int, Comparison] = {}
    for comparison in comparisons:
        if comparison.yardstick.standing == standing:
            covering = dict.fromkeys(comparison.whole_prompts, comparison) | covering
    return covering


class _Charge(NamedTuple):
    """What is wrong with a run's logits, apart from broken rows."""

    symptom: Symptom | None = None
    basis: Basis | None = None
    #: The prompts that it may lie in, where no yardstick says.
    suspects: Set[int] = frozenset()
    #: Goes before the reason.
    preamble: str = ""


def _failed(
    case: Case, comparisons: Sequence[Comparison], vouching: Mapping[int, Comparison]
) -> Decision | None:
    # A coarser run describes a fault worse than any other yardstick does, so it comes last.
    accusing = sorted(
        (comparison for comparison in comparisons if comparison.symptom),
        key=lambda each: each.yardstick.standing == Standing.EXCUSES and not each.yardstick.fair,
    )
    first, broken = next(iter(accusing), None), sanity.broken_rows(case.errors)
    charge = _Charge(first.symptom, first.yardstick.basis) if first else _without_yardstick(case, vouching)
    if not (charge.symptom or broken):
        charge = _by_signature(case) or _by_earlier_failure(case) or charge
    symptom = charge.symptom
    if case.signed and symptom and charge.basis != Basis.WRONG_BITS:
        symptom = signatures.with_cause(symptom, case.signed.projection, case.precision, case.rate)
    # A changed precision or a budget comes last, so that accepting it accepts no fault that came with it.
    overspent = budget.overspent(case.errors, case.budget)
    symptoms = tuple(filter(None, (broken, symptom, *case.changes, overspent)))
    if not symptoms:
        return None
    reason = charge.preamble + "; ".join(each.text for each in symptoms)
    decision = replace(_resting_on(first, Verdict.REGRESSION, reason), symptoms=symptoms, basis=charge.basis)
    decision = _with_failed_prompts(decision, case, accusing, set(charge.suspects))
    return replace(decision, failed=frozenset(case.errors)) if symptoms[0] == overspent else decision


def _by_signature(case: Case) -> _Charge | None:
    symptom = signatures.accusation(case.signed, case.precision, case.rate) if case.signed else None
    return _Charge(symptom, Basis.SIGNATURE, case.errors.keys()) if symptom else None


def _by_earlier_failure(case: Case) -> _Charge | None:
    if (known := case.wrong_bits) is None:
        return None
    likeness = "the same bits as" if known.exact else "as far from the reference as"
    suspects = frozenset() if known.exact else known.prompts
    return _Charge(
        known.symptom, Basis.WRONG_BITS, suspects, f"{likeness} run {known.run_id}, which failed: "
    )


def _with_failed_prompts(
    decision: Decision, case: Case, accusing: Sequence[Comparison], suspects: set[int]
) -> Decision:
    alone = {p for p, rows in case.errors.items() if sanity.broken_rows({p: rows})}
    failed = alone | (case.wrong_bits.prompts if case.wrong_bits else set())
    for comparison in accusing:
        found = failing_prompts(case.errors, comparison.yardstick, case.z, case.routing)
        covered = case.errors.keys() & comparison.yardstick.usual.keys()
        failed |= found or covered
        if comparison.yardstick.fair:
            alone |= found
            suspects |= covered
    # If no single prompt fails, only their combination is remembered as wrong, since the fault may not
    # have touched every prompt.
    wrong = frozenset(alone or suspects)
    return replace(decision, failed=frozenset(failed or suspects), condemned=wrong, jointly=not alone)


def _without_yardstick(case: Case, vouching: Mapping[int, Comparison]) -> _Charge:
    """The checks that need no history."""

    def check(group: Errors) -> Symptom | None:
        if not group:
            return None
        return (
            sanity.unrelated(group)
            or sanity.step(group, case.z)
            or sanity.above_other_prompts(group, case.other_prompts, case.z, same_text=bool(case.own_text))
            or sanity.peaks_above_other_prompts(group, case.other_prompts)
        )

    if not case.from_reference:
        return _Charge()
    # Coarse weights alone can put a right engine that far off, so the reference on those weights counts.
    held = next((each.errors for each in case.yardsticks if each.basis == Basis.DEQUANTISED), None) or {}
    if symptom := sanity.unrelated({**case.errors, **only(held, case.errors)}):
        return _Charge(symptom, suspects=case.errors.keys())
    unseen = only(case.errors, case.errors.keys() - vouching.keys())
    # Together, for a fault too mild for one prompt to show; and alone, so that the rest cannot hide one.
    alone = {p: found for p, rows in unseen.items() if (found := check({p: rows}))}
    if symptom := check(unseen) or next(iter(alone.values()), None):
        # A prompt that is wrong from its first row stands out only beside the others.
        named = {*alone, *([symptom.prompt_id or 0] if symptom.kind == Kind.PROMPTS else [])}
        spared = named and not check(only(unseen, unseen.keys() - named))
        return _Charge(symptom, suspects=named if spared else unseen.keys())
    # With routed experts wild rows may be flips. They then only keep the level from vouching.
    if not case.routing and (symptom := sanity.wild_beside_other_prompts(unseen, case.other_prompts)):
        return _Charge(symptom, suspects={int(symptom.prompt_id or 0)})
    if symptom := sanity.partly_unrelated(unseen, routed=bool(case.routing)) or sanity.unlike_coarse_weights(
        unseen
    ):
        return _Charge(symptom, suspects=unseen.keys())
    # The twin is the reference's engine in the run's precision, so it shares a fault that only that has.
    by_twin = only(case.errors, (p for p, each in vouching.items() if each.yardstick.basis == Basis.TWIN))
    symptom = None if case.routing else sanity.gross_step(by_twin, case.z)
    return _Charge(symptom, suspects=by_twin.keys()) if symptom else _Charge()


def _without_evidence(case: Case, lacking: Set[int], *, teaches: bool) -> Decision:
    """For a run with no fault to be seen, and with prompts that no yardstick covers."""
    if case.own_text and teaches and sanity.is_at_level(only(case.errors, lacking), case.other_prompts):
        reason = f"the server wrote other text, with no more error than in {case.own_text.name}"
        return Decision(
            Verdict.NOISE, reason, basis=Basis.LEVEL, teaches=True, verified=case.own_text.verified
        )
    some = f"{len(lacking)} of its {len(case.errors)} prompts" if len(lacking) < len(case.errors) else "it"
    reason = f"nothing could check {some}: there is no earlier run, and no twin shows what error to expect"
    if case.unmet_finding:
        reason += f". It starts no baseline while finding {case.unmet_finding} is open on other prompts"
    return Decision(Verdict.NEW, reason, teaches=teaches and not case.unmet_finding)


def _passed(case: Case, comparisons: Sequence[Comparison], vouching: Mapping[int, Comparison]) -> Decision:
    vouched = {prompt_id: comparison.yardstick.basis for prompt_id, comparison in vouching.items()}
    unvouched = case.errors.keys() - vouching.keys()
    if lacking := unvouched - _cover(comparisons, Standing.EXCUSES).keys():
        # Having matched an accepted run on its other prompts, it may share that run's fault.
        return replace(_without_evidence(case, lacking, teaches=lacking == unvouched), vouched=vouched)

    passing = [each for each in comparisons if each.yardstick.standing != Standing.ACCUSES]
    main = max(passing, key=lambda comparison: len(comparison.whole_prompts))
    improved = main.improved and main.yardstick.basis in (*_HISTORY, Basis.AGAINST)
    verdict = Verdict.IMPROVED if improved else Verdict.NOISE
    reason = f"{main.ratio:.2f} times {main.yardstick.usual_name}"
    if main.only_flips:
        reason = "no more error than flipped experts give"
    if case.match:
        verdict, reason = Verdict.IDENTICAL, f"the same bits as {case.match.name}"
    # Without history, being better than a like `against` run is the series' first improvement.
    levels = [each for each in passing if each.yardstick.basis in _HISTORY] or [
        each for each in passing if each.yardstick.basis == Basis.AGAINST and each.yardstick.fair
    ]
    sure = {p for each in passing if each.yardstick.verified for p in each.whole_prompts}
    return replace(
        _resting_on(main, verdict, reason),
        vouched=vouched,
        teaches=not unvouched,
        verified=not unvouched and sure >= case.errors.keys(),
        sets_level=not unvouched and any(each.improved for each in levels),
    )


def _resting_on(comparison: Comparison | None, verdict: Verdict, reason: str) -> Decision:
    if comparison is None:
        return Decision(verdict, reason)
    return Decision(
        verdict,
        reason,
        basis=comparison.yardstick.basis,
        error_ratio=comparison.ratio,
        detectable_ratio=comparison.detectable_ratio,
        detectable_scale=comparison.detectable_scale,
    )
