"""One sweep's runs, beside the archive as it stood when each was first judged."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection

from farm.measure.projections import Projection
from farm.plan import content_hash
from farm.store.baselines import Baseline, Reach, baselines_of, evidence_of
from farm.store.catalogue import load_facts, prompts_by_text, prompts_with
from farm.store.dequantised import Held, held_by, with_likely_cache
from farm.store.findings import members_in
from farm.store.judgements import Repeat, failed_in, repeats_in
from farm.store.lineage import Stay, Stays, stays_of
from farm.store.measurements import load_measurements
from farm.store.pins import REFERENCE, Pin, load_pin, pin_in_force, pinned
from farm.store.replies import load_readings, record_of
from farm.store.reply_evidence import replies_of
from farm.store.roundings import arithmetic_of, likely_twins, twin_of
from farm.store.runs import audit_data
from farm.store.series import ROWS, WEIGHTS_FILE
from farm.store.signatures import load_choices, load_projection, projection_key
from farm.store.stored_runs import Run, RunState, errors_of, load_run, prompts_of, reruns_of, sweep_runs
from farm.store.sweeps import last_judged_order, load_plan, load_sweep
from farm.verdict.audits.encoding import decode
from farm.verdict.audits.tokenizer import differences
from farm.verdict.decide import Decision
from farm.verdict.faults import is_repeated
from farm.verdict.gaps import Fault
from farm.verdict.rules.pairing import Errors, Usual
from farm.verdict.rules.routing import Routing
from farm.verdict.rules.tolerances import FALSE_ALARM_RATE, Twin, critical_z, twin_for
from farm.verdict.traffic.replies import Replies
from farm_workers.audits.observations import Audit, TokenizerAudit
from farm_workers.devices import CPU
from farm_workers.interface import AUDIT_PATHS
from farm_workers.paths import PATH_TABLE

#: Options and variables with such a name change how weights or caches are rounded, in any engine.
QUANTISATION = re.compile(
    r"quant|(?<![a-z])n?bits?(?![a-z])|dtype|type_[kv]|cache[-_](type|impl)|(fp|int)[48]|^-ct[kv]$",
    re.IGNORECASE,
)


def grade(run: Run) -> str:
    """Runs of one model that share this are like runs: they should be about equally far from the reference.

    It is their weights file, their precision and their quantisation settings.
    """
    chosen = {
        name: value
        for name, value in (run.settings or {}).items()
        if name in (WEIGHTS_FILE, ROWS, "serve") or ("." in name and QUANTISATION.search(name))
    }
    return content_hash([run.precision, run.quant, run.precision == "quantised" and run.dtype, chosen])


def same_precision(run: Run, other: Run) -> bool:
    """Bits that are wrong for one run are wrong for the other, whatever their other settings."""
    caches = [(each.settings or {}).get("options.cache") for each in (run, other)]
    return (run.precision, run.quant, caches[0]) == (other.precision, other.quant, caches[1])


def has_replies(run: Run) -> bool:
    return PATH_TABLE[run.path].has_replies and run.state == RunState.SCORED


class Learned(NamedTuple):
    """What a baseline's runs show, by prompt."""

    usual: dict[int, Usual]
    spread: float
    #: The error of the first run alone. Empty if the runs do not differ.
    first: dict[int, Usual]


class History:
    """Runs of one model are judged one after another, so small caches serve a sweep of any size."""

    def __init__(self, connection: Connection, sweep_id: int) -> None:
        self.connection = connection
        self.sweep = load_sweep(connection, sweep_id)
        self.plan = load_plan(connection, sweep_id)
        self.runs = sweep_runs(connection, sweep_id, reruns=True, calls=True)
        #: By run, its calls. Such a run is not judged itself, but gets the worst of their decisions.
        self.calls: dict[int, list[Run]] = {}
        for run in self.runs:
            if run.call_of:
                self.calls.setdefault(run.call_of, []).append(run)
        #: The place in the order of judging that goes to runs which have none yet.
        self.next_order = last_judged_order(connection) + 1
        count = max(sum(run.rerun_of is None and run.id not in self.calls for run in self.runs), 1)
        #: What a test needs, so that the false-alarm rate holds for the sweep as a whole.
        self.z, self.rate = critical_z(count), FALSE_ALARM_RATE / count
        self.run = lru_cache(1024)(self._run)
        self.plan_of = lru_cache(8)(partial(load_plan, connection))
        self._by_text = lru_cache(2)(partial(prompts_by_text, connection))
        self.errors = lru_cache(64)(self._errors)
        self.audit = lru_cache(64)(self._audit)
        self.replies = lru_cache(16)(self._replies)
        self.usual = lru_cache(16)(self._usual)
        self.twin = lru_cache(16)(self._twin)
        self.pinned_errors = lru_cache(16)(self._pinned_errors)
        #: By reference and role. Each notes what the rules lacked, so none may be forgotten.
        self.routings: dict[tuple[int, str], Routing] = {}
        self._choices = lru_cache(256)(partial(load_choices, connection))
        self.grade = lru_cache(None)(self._grade)
        self.pin = lru_cache(None)(self._pin)
        self.is_replaced = lru_cache(None)(self._is_replaced)
        self.reference_version = lru_cache(None)(self._reference_version)
        self.facts = lru_cache(None)(self._facts)
        self._own = {run.id: run for run in self.runs}
        self._by_weights: dict[int, list[Run]] = defaultdict(list)
        for run in self.runs:
            if run.state == RunState.SCORED:
                self._by_weights[run.weights_id].append(run)

    def order(self, run: Run) -> int:
        return run.judged_order or self.next_order

    def mark(self, run: Run) -> int:
        """A run's history is what was judged up to this place, so judging it again sees no later night."""
        return self.order(run) - 1

    def baselines(self, run: Run, reach: Reach = "series", mark: int | None = None) -> list[Baseline]:
        return baselines_of(self.connection, run, self.mark(run) if mark is None else mark, reach)

    def stay(self, run: Run) -> Stay | None:
        """What is recorded of the run's target in the run's series."""
        stays = self._stays.get((run.model, run.target, run.path, run.call), ())
        return next(
            (s for s in stays if (s.series_id, s.reference_id) == (run.series_id, run.reference_id)), None
        )

    def earlier(self, run: Run) -> list[Run]:
        """The first run of each series that the run's target was in before this one, the earliest first."""
        own = self.stay(run)
        until = min(own.first_order - 1, self.mark(run)) if own else self.mark(run)
        stays = self._stays.get((run.model, run.target, run.path, run.call), [])
        if run.call:
            # Until a call had a series of its own, its history is that of its path.
            since = stays[0].first_order if stays else until + 1
            whole = self._stays.get((run.model, run.target, run.path, None), ())
            stays = [*(stay for stay in whole if stay.first_order < since), *stays]
        # Replacing a reference moves its runs to the new one, so two stays can come to be the same.
        found = {
            (o.series_id, o.reference_id): o
            for o in (self.run(s.run_id) for s in stays if s.first_order <= until)
        }
        return [other for key, other in found.items() if key != (run.series_id, run.reference_id)]

    def since(self, run: Run) -> list[Run]:
        """The first run of each series that the run's target has been in since it first came to this one."""
        own, stays = self.stay(run), self._stays.get((run.model, run.target, run.path, run.call), [])
        return [
            self.run(s.run_id) for s in stays if own and own.first_order < s.first_order <= self.mark(run)
        ]

    def beside(self, run: Run, target: str) -> list[Run]:
        """This sweep's scored runs of a target on the same model and node, or failing that the same class."""
        place = (run.model, target, run.node_class, None)
        found = [
            o
            for o in self._by_weights[run.weights_id]
            if (o.model, o.target, o.node_class, o.rerun_of) == place
        ]
        return [other for other in found if other.node == run.node] or found

    def against(self, run: Run) -> list[Run]:
        """The runs on this path and call, of the target that the run's own is `against`."""
        return [o for o in self.beside(run, run.against) if o.way == run.way] if run.against else []

    def kin(self, run: Run) -> list[Run]:
        """This sweep's other scored runs, reruns too, that have the run's settings and path."""
        return [o for o in self._by_weights[run.weights_id] if o.family == run.family and o.id != run.id]

    def like(self, run: Run) -> list[Run]:
        """This sweep's other runs that should be about as far from the reference as this one."""
        return [
            other
            for other in self._by_weights[run.weights_id]
            if other.rerun_of is None
            and other.rms_error is not None
            and other.id not in (run.id, run.rerun_of, run.call_of)
            # Of other paths' calls, their run says as much.
            and (other.call is None or other.way == run.way or other.call_of == run.call_of)
            if other.reference_id == run.reference_id and self.grade(other.id) == self.grade(run.id)
        ]

    def repeats(self, run: Run) -> list[Repeat]:
        """Earlier runs that failed with some of this run's bits, under a reference that still counts."""
        return [
            repeat
            for repeat in self._repeats.get(run.id, ())
            if self.order(repeat.failed) <= self.mark(run) and same_precision(repeat.failed, run)
            if repeat.failed.reference_id == run.reference_id
            or not self.is_replaced(repeat.failed.reference_id)
        ]

    def honest(self, run: Run) -> dict[int, Usual]:
        """The error that rounding alone gives at the run's precision, where a twin shows it."""
        if not (run.reference_id and run.precision) or run.path in AUDIT_PATHS:
            return {}
        plain, twin = self.twin(run.reference_id, run.precision), self.imitating_twin(run)
        return plain | self.pinned_errors(run.reference_id, twin.role) if twin else plain

    def arithmetic(self, run: Run) -> str | None:
        return arithmetic_of(run, self.facts(run.settings_id), self.plan_of(run.sweep_id).target(run.target))

    def imitating_twin(self, run: Run) -> Twin | None:
        return twin_of(run, self.arithmetic(run), self.pin(run.reference_id).recipe.target)

    def likely_twins(self, run: Run) -> list[Twin]:
        return likely_twins(run, self.arithmetic(run), self.pin(run.reference_id).recipe.target)

    def held(self, run: Run) -> Held | None:
        plan = self.plan if run.sweep_id == self.sweep.id else self.plan_of(run.sweep_id)
        return held_by(self.connection, run, plan.model(run.model), plan.target(run.target))

    def likely_cache(self, run: Run) -> Held | None:
        held = self.held(run)
        return held and with_likely_cache(held, self.facts(run.settings_id))

    def reading_twin(self, run: Run) -> Twin | None:
        """The twin that reads a traffic run's replies, unless the farm has its quantised weights."""
        dtype = self.pin(run.reference_id).recipe.target.dtype
        return self.imitating_twin(run) or twin_for(str(run.precision), dtype)

    def readings(self, run: Run) -> dict[str, bytes]:
        return load_readings(self.connection, record_of(self.connection, run.id), run.reference_id or 0)

    def dequantised(self, run: Run) -> Held | None:
        """Its quantised weights, once it has been measured against them."""
        return None if run.dequantised_rms_error is None else self.held(run)

    def role(self, run: Run) -> str:
        """The pinned logits that have the run's own weights, or else the reference."""
        return held.role if (held := self.dequantised(run)) else REFERENCE

    def rounding(self, run: Run) -> dict[int, Usual]:
        """The error that an honest engine has against those logits."""
        if held := self.dequantised(run):
            return self.pinned_errors(run.reference_id, held.twin_role, held.twin.factor)
        return self.honest(run)

    def routing(self, run: Run) -> Routing | None:
        """What those logits' own choices of expert were. None for a model that routes nothing."""
        if not (run.routed and run.reference_id):
            return None
        # Only this sweep's plan says which quantised weights a run holds.
        key = run.reference_id, self.role(run) if run.sweep_id == self.sweep.id else REFERENCE
        return self.routings.setdefault(key, Routing(partial(self._choices, *key)))

    def projection(self, run: Run) -> Projection | None:
        return load_projection(self.connection, projection_key(run, self.role(run)))

    def fault(self, run: Run, decision: Decision | None = None) -> Fault:
        """What a failing run shows, by the decision just made or else by its stored judgement."""
        fault = Fault(
            (decision or run).symptoms[0],
            run.precision,
            self.errors(run.id),
            self.honest(run),
            decision.failed if decision else failed_in(self.connection, [run.id]),
            self.routing(run),
            audit=self.audit(run.id),
            replies=self.replies(run.id),
            software_id=run.software_id,
        )
        # A fault that changes from run to run can hide another, so only a rerun may show that it does.
        if (rerun := next(self._reruns(run), None)) is None:
            return replace(fault, breaks_alike=run.device == CPU)
        first, again = rerun
        if again.logits_hash == first.logits_hash:
            return fault
        both = (replace(fault, errors=self.errors(each.id), honest=self.honest(each)) for each in rerun)
        return replace(fault, repeats=is_repeated(*both))

    def _reruns(self, run: Run) -> Iterator[tuple[Run, Run]]:
        """A run with its rerun on the same node: this run, and then its software's earlier failures."""
        firsts = (self.run(member.first_run_id) for member in members_in(self.connection, run.series_id))
        for each in chain([run], (o for o in firsts if o.software_id == run.software_id and o.id < run.id)):
            others = self.kin(each) if each.sweep_id == self.sweep.id else reruns_of(self.connection, each)
            yield from (
                (each, o) for o in others if (o.rerun_of, o.node) == (each.id, each.node) and o.logits_hash
            )

    def same_text(self, run: Run) -> dict[int, int]:
        """By id, each prompt that differs from one of the run's only in its kept rows, with that one."""
        own = self.errors(run.id).keys()
        groups = self._by_text(run.weights_id)
        return {other: mine for group in groups for mine in own & set(group) for other in set(group) - own}

    def on_prompts_of(self, run: Run, fault: Fault, *, whole: bool = True) -> Fault:
        """Another run's fault, under this run's ids for the same text. `whole`: if it has all the rows."""
        errors = self.errors(run.id)
        moved = {
            theirs: mine
            for theirs, mine in self.same_text(run).items()
            if theirs in fault.errors and mine not in fault.errors
            if not whole or set(errors[mine]["position"]) <= set(fault.errors[theirs]["position"])
        }
        return replace(
            fault,
            errors={moved.get(p, p): rows for p, rows in fault.errors.items()},
            honest={
                **fault.honest,
                **{moved[p]: fault.honest[p] for p in moved.keys() & fault.honest.keys()},
            },
            prompts=frozenset(moved.get(p, p) for p in fault.prompts),
        )

    def prompt_ids(self, run: Run, *, only_differing: bool = False) -> set[int]:
        """The prompts that a run scored or tokenised."""
        audit = self.audit(run.id)
        if not isinstance(audit, TokenizerAudit):
            return {prompt.prompt_id for prompt in prompts_of(self.connection, run.id)}
        differing = {difference.prompt for difference in differences(audit)}
        wanted = (p.expected for p in audit.prompts if p.prompt in differing or not only_differing)
        return prompts_with(self.connection, run.weights_id, wanted)

    @cached_property
    def _stays(self) -> Stays:
        return stays_of(self.connection, self.sweep.job)

    @cached_property
    def _repeats(self) -> dict[int, list[Repeat]]:
        return repeats_in(self.connection, self.sweep.id)

    def _run(self, run_id: int) -> Run:
        return self._own.get(run_id) or load_run(self.connection, run_id)

    def _grade(self, run_id: int) -> str:
        return grade(self.run(run_id))

    def _errors(self, run_id: int) -> Errors:
        return errors_of(self.connection, run_id)

    def _audit(self, run_id: int) -> Audit | None:
        run = self.run(run_id)
        audited = run.path in AUDIT_PATHS and run.state == RunState.SCORED
        return (
            decode(run.path, audit_data(self.connection, run_id))
            if audited and not has_replies(run)
            else None
        )

    def _replies(self, run_id: int) -> Replies | None:
        return replies_of(self, run) if has_replies(run := self.run(run_id)) else None

    def _usual(self, baseline: Baseline) -> Learned:
        found = evidence_of(self.connection, baseline)
        usual = {prompt_id: Usual.of(runs) for prompt_id, runs in found.errors.items()}
        first = {prompt_id: Usual.of(runs[:1]) for prompt_id, runs in found.errors.items() if found.spread}
        return Learned(usual, found.spread, first)

    def _twin(self, pin_id: int, precision: str) -> dict[int, Usual]:
        twin = twin_for(precision, self.pin(pin_id).recipe.target.dtype)
        return self.pinned_errors(pin_id, twin.dtype, twin.factor) if twin else {}

    def _pinned_errors(self, pin_id: int, role: str, factor: float = 1.0) -> dict[int, Usual]:
        ids = {p: row.measurement_id or 0 for p, row in pinned(self.connection, pin_id, role).items()}
        loaded = load_measurements(self.connection, ids.values())
        return {prompt_id: Usual.of([loaded[each]], factor) for prompt_id, each in ids.items()}

    def _pin(self, pin_id: int) -> Pin:
        pin = load_pin(self.connection, pin_id)
        assert pin is not None, "a run's reference is a foreign key"
        return pin

    def _is_replaced(self, pin_id: int) -> bool:
        pin = self.pin(pin_id)
        return pin != pin_in_force(self.connection, pin.weights_id, pin.request)

    def _reference_version(self, pin_id: int) -> str | None:
        row = next(iter(pinned(self.connection, pin_id, REFERENCE).values()), None)
        return self.facts(row.software_id).get("engine_version") if row else None

    def _facts(self, set_id: int | None) -> dict[str, str]:
        return load_facts(self.connection, set_id)
