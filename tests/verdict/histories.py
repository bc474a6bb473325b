"""Random histories whose truth is known. After every step, the promises of docs/findings.md must hold.

Each sweep's exit status must be the true one, and from every green night one more fault must turn it red.

`python -m tests.verdict.histories 1000` plays that many seeds. A failure prints its steps.
"""

import random
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from farm.store.migrate import open_database
from tests.verdict.lab import CALLS, PROMPTS, ROUNDING, Bug, Build, Lab

STEPS = 9
PASSES = ("identical", "noise", "improved")
SERVER = {"url": "http://127.0.0.1:1"}
#: Three times the spread of the logits.
GROSS = 3.0


@dataclass(frozen=True)
class Truth:
    """What really happened in a run."""

    build: Build
    #: For each prompt of the run, the bugs that struck it.
    bugs: dict

    @property
    def struck(self):
        return {prompt for prompt, bugs in self.bugs.items() if bugs}

    @property
    def faults(self):
        return frozenset().union(*self.bugs.values())


class World:
    """A nightly job with two targets, and the things that people do around it."""

    def __init__(self, lab, seed):
        self.lab, self.random = lab, random.Random(seed)
        self.precision = self.random.choice(("float32", "bfloat16", "quantised", "quantised"))
        lab.twins &= {self.precision}
        self.model = self.random.choice(("a", "moe")) if self.precision == "bfloat16" else "a"
        self.paths = self.random.choice((("prefill",), ("prefill",), ("prefill", "decode"), ("padded",)))
        # On the generate path a server's prompts are its own text.
        self.served = self.precision == "quantised" and self.random.random() < 0.3
        self.paths = ("generate",) if self.served else self.paths
        self.builds = {"prod": Build(precision=self.precision, keys=SERVER if self.served else {})}
        self.keep, self.known = False, ()
        self.prompts = (0, 1, 2)
        self.releases = [self.builds["prod"]]
        self.interrupted, self.log, self.seen = [], [], Counter()
        #: By sweep and target, then by run.
        self.made, self.truth, self.probes = {}, {}, set()
        #: By series: the runs that were accepted there.
        self.accepted, self.exported = defaultdict(list), []
        self.runs, self.states, self.closed = {}, {}, []

    def play(self):
        steps = {
            self.night: 3, self.ship_fault: 4, self.add_second_fault: 2, self.fix: 4, self.upgrade: 1,
            self.roll_back: 2, self.change_prompts: 3, self.change_setting: 2, self.accept: 4,
            self.use_against: 2, self.smoke_job: 2, self.coarse_job: 1, self.trial: 1, self.interrupt: 1,
            self.resume: 2, self.repin: 0.5, self.prune: 0.5, self.judge_again: 1, self.close: 0.5,
            self.change_rows: 1.5, self.make_known: 2.5,
        }  # fmt: skip
        first = self.random.choice((self.night, self.night, self.ship_fault))
        for step in (first, *self.random.choices(list(steps), list(steps.values()), k=STEPS)):
            self.log.append(step.__name__)
            step()

    # The steps.

    def night(self):
        sweep_id = self._start(self.builds)
        self._judge(sweep_id)
        if self.lab.result(sweep_id).status() == 0:
            self._check_that_a_fault_turns_it_red()

    def ship_fault(self):
        self._ship(lambda old: (self._bug(),))

    def add_second_fault(self):
        self._ship(lambda old: (*old.bugs[:1], self._bug(unlike=old.bugs[:1])))

    def fix(self):
        self._ship(lambda old: ())

    def upgrade(self):
        self._ship(lambda old: old.bugs)

    def roll_back(self):
        """Back to an earlier release's bits, under its own version or a new one."""
        name, old = self.random.choice(list(self.builds)), self.random.choice(self.releases)
        version = self.random.choice((old.version, f"{len(self.releases) + 1}.0"))
        self._deploy(name, replace(old, version=version, keys=self.builds[name].keys))

    def change_prompts(self):
        self.prompts = self._some_prompts(range(len(PROMPTS)))
        self.night()

    def change_setting(self):
        name = self.random.choice(list(self.builds))
        setting = self.random.choice(({"threads": None}, {"threads": 2}, {"env": {"LOG_LEVEL": "debug"}}))
        changed = replace(self.builds[name], keys=self.builds[name].keys | setting)
        bugs = self.random.choice((changed.bugs, changed.bugs, changed.bugs or (self._bug(),)))
        self._deploy(name, replace(changed, bugs=bugs))

    def change_rows(self):
        """A server starts or stops capping its log-probabilities, or the job's `keep` changes."""
        if self.served:
            top_k = None if self.builds["prod"].top_k else 20
            self.builds = {name: replace(build, top_k=top_k) for name, build in self.builds.items()}
        else:
            self.keep = not self.keep
        self.night()

    def make_known(self):
        """The findings go into the job's known faults, and are closed so that only those can excuse a run."""
        if "open" not in self.states.values():
            self.ship_fault()
        if chosen := self._choose_open():
            self.known += self.lab.export(*chosen)
            self.exported += [run for run in self.runs.values() if run.finding_id in chosen]
            for finding_id in chosen:
                self.lab.close(finding_id)
            self.closed += chosen
            self._look()
            self.night()

    def use_against(self):
        if self.builds.pop("next", None):
            return self.night()
        keys = {
            "against": self.random.choice(("prod", "prod", None)),
            "threads": self.random.choice((None, 3)),
        } | (SERVER if self.served else {})
        return self._deploy("next", replace(self.random.choice(self.releases), keys=keys))

    def smoke_job(self):
        self._judge(self._start(self.builds, job="smoke", prompts=self._some_prompts(self.prompts)))

    def coarse_job(self):
        coarse = Build(precision="quantised", level=6, keys={"options": {"bits": 2}})
        candidate = replace(self.builds["prod"], keys=self.builds["prod"].keys | {"against": "coarse"})
        self._judge(self._start({"coarse": coarse, "candidate": candidate}, job="other"))

    def trial(self):
        bugs = self.random.choice(((), (self._bug(),)))
        sweep_id = self._start({"prod": self.builds["prod"].but("99.0", *bugs, roll=99)}, trial=True)
        before = self.states
        for run in self._judge(sweep_id):
            assert (run.baseline_id, run.finding_id) == (None, None), "a trial left a mark"
        assert self.states == before, "a trial changed a finding"

    def interrupt(self):
        self.interrupted.append(self._start(self.builds))

    def resume(self):
        if self.interrupted:
            self._judge(self.interrupted.pop(0))

    def accept(self):
        if not (chosen := self._choose_open()):
            return
        self.lab.accept(*chosen)
        for run in self.runs.values():
            if run.finding_id in chosen:
                self.accepted[run.series_id].append(run)
        self._look()
        self.night()

    def close(self):
        if standing := [each for each, state in self.states.items() if state in ("open", "accepted")]:
            self.closed.append(self.random.choice(standing))
            self.lab.close(self.closed[-1])
            self._look()

    def prune(self):
        self.lab.archive.prune()

    def repin(self):
        self.lab.repin()
        self._look()
        for run in self.runs.values():
            self._check_verdict(run)

    def judge_again(self):
        runs, states = self.runs, self.states
        self.lab.judge_again()
        self._look()
        assert self.states == states, "judging again changed a finding"
        for old, new in zip(runs.values(), self.runs.values(), strict=True):
            # Accepting reaches the latest sweep that showed the fault.
            allowed = new.accepted and any(
                r.finding_id == new.allowed_by for rs in self.accepted.values() for r in rs
            )
            assert new.shown == old.shown or (allowed and old.symptoms), f"judging again changed run {old.id}"
            assert new.finding_id == old.finding_id, f"judging again moved run {old.id}"

    # What the steps share.

    def _choose_open(self):
        waiting = [finding_id for finding_id, state in self.states.items() if state == "open"]
        chosen = self.random.sample(waiting, self.random.randint(1, len(waiting))) if waiting else []
        self.log.append(f"  {chosen}")
        return chosen

    def _bug(self, unlike=()):
        kinds = {"nan", "scale", "rope", "window", "blur"} - {bug.kind for bug in unlike}
        kind = self.random.choice(sorted(kinds))
        size = ROUNDING[self.precision] * self.random.choice(
            (15, 45) if self.precision != "float32" else (30, 1000)
        )
        prompts = self.random.choice((None, None, (self.random.randrange(len(PROMPTS)),)))
        paths = self.random.choice((None, None, self.paths[-1:]))
        calls = self.random.choice((None, *((call,) for call in CALLS))) if "padded" in self.paths else None
        return Bug(kind, 0 if kind == "nan" else size, prompts, paths, calls=calls)

    def _some_prompts(self, among):
        return tuple(sorted(self.random.sample(list(among), self.random.randint(1, min(4, len(among))))))

    def _ship(self, bugs):
        name = self.random.choice(list(self.builds))
        old = self.builds[name]
        # Some changes arrive with no new version, and some change no honest bit.
        version = self.random.choice((old.version, *[f"{len(self.releases) + 1}.0"] * 4))
        self._deploy(
            name, old.but(version, *bugs(old), roll=self.random.choice((old.roll, len(self.releases))))
        )

    def _deploy(self, name, build):
        self.builds[name] = build
        self.releases.append(build)
        self.night()

    def _start(self, builds, prompts=None, **job):
        prompts = prompts or self.prompts
        job = {"models": (self.model,), "paths": self.paths, "keep": self.keep, "known": self.known} | job
        sweep_id = self.lab.start(builds, prompts=prompts, **job)
        self.log.append(f"  sweep {sweep_id} of {self.model} on prompts {prompts}, keep {job['keep']}")
        for name, build in builds.items():
            self.made[sweep_id, name] = build, prompts, job["keep"]
            self.log.append(
                f"    {name}: {build.version} {build.precision} roll {build.roll} top {build.top_k} "
                f"{build.keys} {build.bugs} {build.drops}"
            )
        return sweep_id

    def _judge(self, sweep_id):
        before = self.states
        self.lab.archive.judge(sweep_id)
        self._look()
        runs = [run for run in self.runs.values() if run.sweep_id == sweep_id]
        for run in runs:
            self.seen[str(run.shown)] += 1
            outcome = f"{run.shown} {run.finding_id} {run.reason}"
            self.log.append(f"    run {run.id} {run.target} {run.way} s{run.series_id}: {outcome}")
        self.log.append(f"    {self.states}")
        for run in runs:
            self._check_verdict(run)
            self._check_finding(run)
            self._check_against_last_night(run, before)
        self._check_status(sweep_id, runs)
        for finding_id, state in self.states.items():
            if state == "fixed" and before.get(finding_id) != "fixed":
                self.seen["fixes"] += 1
                self._check_fixed(finding_id)
        return runs

    def _look(self):
        judged = [run for run in self.lab.runs() if run.verdict and run.sweep_id not in self.probes]
        wholes = {run.call_of for run in judged}
        self.runs, self.states = {run.id: run for run in judged if run.id not in wholes}, self.lab.states()
        for run in self.runs.values():
            build, prompts, keep = self.made[run.sweep_id, run.target]
            place = partial(Bug.strikes, model=run.model, path=run.path, call=run.call)
            # Other rows make another prompt.
            bugs = {(p, keep): frozenset(bug for bug in build.bugs if place(bug, prompt=p)) for p in prompts}
            self.truth[run.id] = Truth(build, bugs)

    # The promises.

    def _check_status(self, sweep_id, runs):
        """Whether a fault was rightly accepted has been checked already."""
        status = self.lab.result(sweep_id).status()
        faulty = [run for run in runs if self.truth[run.id].struck and not run.accepted]
        if any(map(self._can_be_seen, faulty)):
            assert status == 1, f"sweep {sweep_id} has a fault, and exits with {status}"
        elif not faulty:
            unchecked = any(run.verdict == "new" for run in runs)
            assert status == 3 * unchecked, f"sweep {sweep_id} has no fault, and exits with {status}"
        self.seen[f"exit {status}"] += 1

    def _check_that_a_fault_turns_it_red(self):
        """In a trial: one fault in one call, which may arrive with something that could disguise it."""
        name = self.random.choice(list(self.builds))
        build, path = self.builds[name], self.random.choice(self.paths)
        call = self.random.choice(CALLS) if path == "padded" else None
        prompts = self.random.choice((None, self.prompts[-2:], self.prompts[:1]))
        gross = Bug(self.random.choice(("blur", "tail")), GROSS, prompts, (path,), calls=call and (call,))
        faults = [replace(build, bugs=(*build.bugs, gross))] * 4 + [replace(build, drops=(call or path,))]
        # One NaN turns all of a server's log-probabilities into NaN, so nothing more can go wrong there.
        if self.served and any(bug.kind == "nan" for bug in build.bugs):
            faults = faults[-1:]
        if self.precision == "float32":
            faults.append(replace(build, precision="float16", keys=build.keys | {"dtype": None}))
        faulty, job = self.random.choice(faults), {"trial": True}
        match disguise := self.random.choice((None, None, "version", "build", "setting", "rows")):
            case "version" | "build":
                version = "99.0" if disguise == "version" else f"{build.version}.dev0"
                faulty = replace(faulty, version=version, roll=99)
            case "setting":
                faulty = replace(faulty, keys=faulty.keys | {"env": {"TRACE": "1"}})
            case "rows" if self.served:
                faulty = replace(faulty, top_k=None if build.top_k else 20)
            case "rows":
                job["keep"] = not self.keep
        sweep_id = self._start(self.builds | {name: faulty}, **job)
        self.probes.add(sweep_id)
        self.log += [
            f"    probe {run.way}: {run.shown} {run.reason}" for run in self.lab.archive.judge(sweep_id)
        ]
        sweep = self.lab.result(sweep_id)
        # Only a new series may have nothing to tell a fault by, and then it has no answer.
        statuses = (1, 3) if faulty.drops or disguise in ("setting", "rows") else (1,)
        assert sweep.status() in statuses, (
            f"with one more fault, sweep {sweep_id} exits with {sweep.status()}"
        )
        assert not build.keys.get("against") or sweep.status(gate=True), "the gate passes with one more fault"
        self.seen["probes"] += 1

    def _check_verdict(self, run):
        truth = self.truth[run.id]
        if not truth.struck:
            assert run.shown in (*PASSES, "new"), f"honest run {run.id} is {run.shown}: {run.reason}"
            assert run.shown != "new" or run.precision == "quantised", (
                f"the twin should vouch for run {run.id}"
            )
        elif run.accepted:
            assert run.baseline_id is None, f"accepted run {run.id} trained a baseline"
            assert self._was_accepted(run), f"run {run.id} shows more than was accepted"
            self.seen["known"] += not run.allowed_by
        elif self._can_be_seen(run):
            assert run.verdict == "regression", f"faulty run {run.id} is {run.shown}: {run.reason}"
        assert not (run.symptoms and run.baseline_id), f"failed run {run.id} trained a baseline"

    def _can_be_seen(self, run):
        """Quantised weights have no twin, so their faults show only beside something better."""
        truth = self.truth[run.id]
        if run.precision != "quantised" or any(bug.kind == "nan" for bug in truth.faults):
            return True
        known = [o for o in self.runs.values() if o.judged_order <= run.judged_order and o.id != run.id]
        known = [o for o in known if o.reference_id == run.reference_id and o.target != "coarse"]
        for other in known:
            theirs, earlier = self.truth[other.id], other.judged_order < run.judged_order
            if not earlier and truth.struck - theirs.struck:
                return True
            same_bits = other.logits_hash == run.logits_hash
            if earlier and same_bits and other.finding_id and other.compared_with != "against":
                return True
        # Software that began its series with the fault keeps that baseline.
        taught = [o for o in known if o.baseline_id and o.sweep_id != run.sweep_id and o.way == run.way]
        own = [o for o in taught if o.series_id == run.series_id]
        # History follows the target into a series that has none.
        taught = own or [o for o in taught if (o.job, o.target) == (run.job, run.target)]
        if any(o.software_id == run.software_id and self.truth[o.id].struck for o in taught):
            return False
        return any(
            not self.truth[o.id].struck and truth.struck & self.truth[o.id].bugs.keys() for o in taught
        )

    def _was_accepted(self, run):
        """Each of its bugs is one that was accepted, or the same kind and no larger."""
        allowed = [o for others in self.accepted.values() for o in others if o.finding_id == run.allowed_by]
        allowed = allowed if run.allowed_by else [o for o in self.exported if o.way == run.way]
        bugs = frozenset().union(*(self.truth[other.id].faults for other in allowed))
        return all(any(self._covers(old, new) for old in bugs) for new in self.truth[run.id].faults)

    def _covers(self, old, new):
        if "nan" in (old.kind, new.kind):
            return old.kind == new.kind
        # Without a twin, only the size of an error can be told, and not a smaller one that lies on top of it.
        return new.size <= old.size and (old.kind == new.kind or self.precision == "quantised")

    def _check_finding(self, run):
        truth = self.truth[run.id]
        if run.verdict == "regression" and not run.trial:
            assert run.finding_id, f"regression {run.id} has no finding"
            late = any(other.sweep_id > run.sweep_id for other in self.runs.values())
            assert late or self.states[run.finding_id] == "open", f"the finding of run {run.id} is not open"
        for other in self.runs.values():
            if other.id == run.id or not run.finding_id or other.finding_id != run.finding_id:
                continue
            theirs = self.truth[other.id]
            if not (run.accepted or other.accepted):
                mine, others = ({bug.kind == "nan" for bug in each.faults} for each in (truth, theirs))
                assert (True in mine) == (True in others), f"runs {run.id} and {other.id} share a finding"
            if run.precision != "quantised" and not (run.accepted or other.accepted or True in mine):
                for prompt in truth.struck & theirs.struck:
                    kinds = [
                        sorted((bug.kind, bug.size) for bug in each.bugs[prompt]) for each in (truth, theirs)
                    ]
                    assert kinds[0] == kinds[1], f"runs {run.id} and {other.id} share a finding"

    def _check_against_last_night(self, run, before):
        """The same fault is no news, and its fix is."""
        series = [o for o in self.runs.values() if o.series_id == run.series_id and not o.trial]
        last = max((o for o in series if o.sweep_id != run.sweep_id), key=lambda o: o.id, default=None)
        if run.trial or not (last and last.finding_id and last.sweep_id < run.sweep_id):
            return
        truth, theirs = self.truth[run.id], self.truth[last.id]
        repeats = truth.bugs == theirs.bugs and last.reference_id == run.reference_id
        if repeats and run.finding_id and not (last.accepted and self._has_returned(run, last, series)):
            assert run.finding_id in before, f"run {run.id} repeats run {last.id}, yet opened a finding"
            was_allowed = (
                last.accepted
                and before[last.finding_id] == "accepted"
                and last.target == run.target == "prod"
            )
            signed = [o for o in self.accepted[run.series_id] if o.finding_id == last.finding_id][-1:]
            known = any(truth.struck & self.truth[o.id].struck for o in signed)
            assert run.accepted or not (was_allowed and known), f"run {run.id} shows only what was accepted"
        showing = [o for o in self.runs.values() if o.finding_id == last.finding_id]
        mended = run.shown in PASSES and run.baseline_id and not truth.struck
        if mended and all(
            (o.series_id, o.job, o.target) == (run.series_id, run.job, run.target)
            and o.sweep_id < run.sweep_id
            and self.truth[o.id].bugs.keys() <= truth.bugs.keys()
            for o in showing
        ):
            assert self.states[last.finding_id] in ("fixed", "closed"), (
                f"run {run.id} did not close its finding"
            )

    def _has_returned(self, run, accepted, series):
        """A fault that is accepted in one version is news again in a version after one that passed."""
        first, last = (float(each.engine_version) for each in (accepted, run))
        return any(o.shown in PASSES and first < float(o.engine_version) <= last for o in series)

    def _check_fixed(self, finding_id):
        for failed in (run for run in self.runs.values() if run.finding_id == finding_id):
            struck = self.truth[failed.id].struck
            later = [
                o
                for o in self.runs.values()
                if o.series_id == failed.series_id and o.sweep_id > failed.sweep_id
            ]
            passes = [self.truth[o.id] for o in later if o.shown in PASSES and not o.trial]
            over = [each for each in passes if struck <= each.bugs.keys() or failed.precision == "quantised"]
            bugs = self.truth[failed.id].bugs
            mended = any(not bugs[p] <= each.bugs[p] for each in over for p in struck & each.bugs.keys())
            closed = finding_id in self.closed
            assert mended or closed, f"finding {finding_id} is fixed, but no later run mended run {failed.id}"


def play(folder, seeds):
    """For each seed: a count of what its history saw, or the error with which it broke a promise."""
    file = folder / "histories.db"
    # One database is emptied for each history, since a new one would compile every query again.
    with closing(open_database(str(file), create=True)) as database, closing(sqlite3.connect(file)) as live:
        live.backup(empty := sqlite3.connect(":memory:"))
        for seed in seeds:
            empty.backup(live)
            world = World(Lab(database), seed)
            try:
                world.play()
                yield world.seen
            except AssertionError as error:
                yield AssertionError("\n".join([f"seed {seed}", *world.log, f"FAILED seed {seed}: {error}"]))


def main(count, first=0):
    seen = Counter()
    with TemporaryDirectory() as name:
        for played, outcome in enumerate(play(Path(name), range(first, first + count)), 1):
            if isinstance(outcome, AssertionError):
                print(outcome, flush=True)
                outcome = Counter(broken=1)
            seen += outcome
            if played % 50 == 0 or played == count:
                print(
                    f"{played - seen['broken']} of {played} histories kept every promise: {dict(seen)}",
                    flush=True,
                )
    return bool(seen["broken"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
