"""Made-up engines with known faults, judged on the real store."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import NormalDist

import numpy as np

from farm.findings import triage
from farm.findings.known import of_findings, prompt_names, trouble_of
from farm.plan import Cell, Plan, PlannedModel, PlannedPrompt, PlannedTarget, Reference, Sighting, Source
from farm.store.findings import FindingState, findings_in
from farm.store.judgements import judged_sweeps
from farm.store.outcomes import sweep_result
from farm.store.pins import DEFAULT
from farm.store.stored_runs import find_runs
from farm.store.sweep_history import History
from farm.store.sweeps import load_sweep
from farm.sweep.judge import judge_again
from farm.verdict.excuses import written
from farm_workers.calls import ending_start
from scorecard.archive import Archive, Engine

PROMPTS = tuple(
    PlannedPrompt(index, (index + 1,) * length) for index, length in enumerate((32, 40, 28, 48, 36, 24))
)
VOCABULARY = 256
#: The calls of the padded path. Those that generate give only a prompt's ending.
CALLS = ALONE, LEFT, RIGHT = (
    "left padding in a batch of one",
    "left padding in generate",
    "right padding in generate",
)
#: Honest error, as a share of the logits' spread.
ROUNDING = {"float32": 1e-6, "float16": 1e-3, "bfloat16": 1e-2, "quantised": 1.5e-2}
#: How near a routed model's ties are, and the share of them that a run below float32 flips.
TIE_GAP, FLIPPED = 1e-3, 0.15


@cache
def noise(length, *key):
    return np.random.default_rng(zlib.crc32(repr(key).encode())).standard_normal((length, VOCABULARY))


def ties(model, length):
    """The positions at which rounding may flip an expert. A model is routed if its name starts with "moe"."""
    return range(9, length, 13) if model.startswith("moe") else ()


def flip(model, prompt, position):
    """What the other expert does to the logits: much to its own row, and a little to later ones."""
    rows = np.arange(len(prompt.ids))[:, None]
    size = np.select([rows == position, rows > position], [0.3, 0.015])
    return size * noise(len(rows), "flip", model, prompt.index, position)


def measured_flips(model, prompt):
    """As a reference records them."""
    length = len(prompt.ids)
    tied = np.array(ties(model, length))
    moved = np.array([flip(model, prompt, position).std(axis=1) for position in tied])
    return {
        "routed": True,
        "positions": np.arange(length),
        "margins": np.where(np.isin(np.arange(length), tied), TIE_GAP, np.inf),
        "measured": np.full(length, np.inf),
        "tie_positions": tied,
        "tie_gaps": np.full(len(tied), TIE_GAP),
        "tie_swaps": np.ones(len(tied), int),
        "tie_passes": np.arange(len(tied)),
        "moved": moved,
        "moved_likeliest": 2 * moved,
    }


@dataclass(frozen=True)
class Bug:
    #: Not finite: nan (one logit of each row), hole (one row), void (every row), mask (the token `size`), or
    #: top (all but `size` logits). One logit off: bias on top, first or last (in each row), token at edges
    #: or token at late (in some rows). Noise: blur or haze (everywhere), rope (it grows with position),
    #: window (from position 16), tail (the last three rows), edges (every third row) or row (only one).
    #: The others are scale, and spike (the last logit of one row).
    kind: str
    size: float = 0.0
    #: Where it strikes. None means everywhere.
    prompts: tuple[int, ...] | None = None
    paths: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
    calls: tuple[str, ...] | None = None

    def strikes(self, model, path, prompt, call=None):
        places = ((model, self.models), (path, self.paths), (prompt, self.prompts), (call, self.calls))
        return all(listed is None or here in listed for here, listed in places)

    def apply(self, values, model, prompt):
        if self.kind == "nan":
            return np.where(np.arange(VOCABULARY) == 3, np.nan, values)
        if self.kind == "hole":
            return np.where(np.arange(len(values))[:, None] == 5, np.nan, values)
        if self.kind == "void":
            return values * np.nan
        if self.kind == "scale":
            return values * (1 + self.size)
        position = np.arange(len(values))[:, None]
        if self.kind.startswith("bias on"):
            chosen = {"top": values.argmax(axis=1)[:, None], "first": 0, "last": VOCABULARY - 1}[
                self.kind.split()[-1]
            ]
            return np.where(np.arange(VOCABULARY) == chosen, values - self.size, values)
        if self.kind == "top":
            return np.where(values < np.sort(values)[:, [-int(self.size)]], -np.inf, values)
        if self.kind == "mask":
            return np.where(np.arange(VOCABULARY) == self.size, -np.inf, values)
        if self.kind == "spike":
            return values + self.size * (position == 20) * (np.arange(VOCABULARY) == VOCABULARY - 1)
        if self.kind.startswith("token at"):
            rows = position % 3 == 2 if self.kind.endswith("edges") else position >= 24
            return values + self.size * rows * (np.arange(VOCABULARY) == 3)
        weight = {
            "row": position == 20,
            "rope": position / 24,
            "window": position >= 16,
            "tail": position >= len(values) - 3,
            "edges": position % 3 == 2,
            "blur": 1,
            "haze": 1,
        }[self.kind]
        # A wrong formula moves each position by its own amount, and by the same amount every time.
        reach = np.exp(0.3 * noise(len(values), "reach", self.kind, model, prompt)[:, :1])
        return values + self.size * weight * reach * noise(len(values), self.kind, model, prompt)


@dataclass(frozen=True)
class Build:
    """What a target runs on one night."""

    version: str = "1.0"
    bugs: tuple[Bug, ...] = ()
    precision: str = "float32"
    #: Builds with the same roll round alike, and so give the same bits.
    roll: int = 0
    #: A multiple of the honest error.
    level: float = 1.0
    #: The paths that it skips, and the calls that raise.
    drops: tuple[str, ...] = ()
    #: As a server: how many tokens it lists, and which prompts stand for the text that it generates.
    top_k: int | None = None
    writes: tuple[int, ...] = ()
    #: What it gives on the sampler path.
    audit: object = None
    arithmetic: str | None = None
    hardware: str = "x86"
    software: dict = field(default_factory=dict)
    #: The keys of its target in the job.
    keys: dict = field(default_factory=dict)

    def but(self, version=None, *bugs, **changes):
        return replace(self, version=version or self.version, bugs=bugs, **changes)

    def calling(self, model, path, call, prompt):
        if call in self.drops:
            raise TypeError("it takes no such argument")
        return self.logits(model, path, prompt, call)[0 if call == ALONE else ending_start(len(prompt.ids)) :]

    def logits(self, model, path, prompt, call=None):
        length = len(prompt.ids)
        values = noise(length, "exact", model, prompt.index)
        for bug in self.bugs:
            if bug.strikes(model, path, prompt.index, call):
                values = bug.apply(values, model, prompt.index)
        rounding = noise(
            length, "rounding", model, path, prompt.index, self.precision, self.hardware, self.roll
        )
        for position in ties(model, length) if self.precision != "float32" else ():
            if rounding[position, 0] < NormalDist().inv_cdf(FLIPPED):
                values = values + flip(model, prompt, position)
        hardness = np.exp(0.3 * noise(length, "hardness", model, prompt.index)[:, :1])
        return (values + self.level * ROUNDING[self.precision] * hardness * rounding).astype("f4")


def model_of(name, prompts=PROMPTS):
    source = Source("folder", name, name)
    reference = Reference(source, PlannedTarget("reference", "made-up", "float64"))
    return PlannedModel(
        name, source, reference, tuple(prompts), VOCABULARY, 0, name, routed=name.startswith("moe")
    )


class Lab:
    def __init__(self, database):
        self.database, self.archive = database, Archive(database)
        self._pins, self._kept = {}, set()
        self.twins = {"float32", "float16", "bfloat16"}
        self.twin_bugs = ()
        #: By arithmetic, the multiple of float16's error that its twin has.
        self.imitations = {}
        self.measures_flips = True

    def night(self, build=None, **job):
        """One run's night. `sweep` takes several targets."""
        (run,) = self.sweep({"t": build or Build()}, **job)
        return run

    def sweep(self, builds, **job):
        return self.archive.judge(self.start(builds, **job))

    def start(
        self,
        builds,
        *,
        job="nightly",
        prompts=(0, 1, 2),
        paths=("prefill",),
        models=("a",),
        trial=False,
        known=(),
        keep=False,
    ):
        """A sweep that is interrupted before it is judged."""
        for name in set(models) - self._pins.keys():
            self._pin(name)
        self._kept |= {_prompt(index, keep) for index in prompts if keep}
        slots = tuple(range(len(prompts)))
        plan = Plan(
            job,
            None,
            tuple(model_of(name, (_prompt(index, keep) for index in prompts)) for name in models),
            tuple(_target(name, build) for name, build in builds.items()),
            tuple(
                Cell(model, target, path, slots) for model in models for target in builds for path in paths
            ),
            known=known,
        )

        def engine(model, target, path):
            build = builds[target]
            score = None if path in build.drops else partial(build.logits, model, path)
            calls = {call: partial(build.calling, model, path, call) for call in CALLS if path == "padded"}
            written = [_prompt(index, keep) for index in build.writes if path == "generate"]
            software = {"engine_version": build.version} | build.software
            return Engine(
                software,
                build.precision,
                score,
                build.hardware,
                calls,
                build.top_k,
                written,
                build.audit,
                build.arithmetic,
            )

        return self.archive.score(plan, engine, trial=trial)

    def result(self, sweep_id):
        return self.database.read(partial(sweep_result, sweep_id=sweep_id))

    def outcome(self, builds, **job):
        """A sweep as `farm submit` gives it."""
        return self.result(self.sweep(builds, **job)[0].sweep_id)

    def export(self, *finding_ids):
        """Accepts the findings, and gives them as known faults."""
        self.accept(*finding_ids)
        return tuple(self.database.read(lambda connection: of_findings(connection, finding_ids, None)))

    def accept(self, *finding_ids):
        self.database.write(lambda connection: triage.accept(connection, finding_ids, "us", "intended"))

    def close(self, finding_id):
        self.database.write(lambda connection: triage.close(connection, finding_id, "us", "retired"))

    def repin(self):
        for name in self._pins:
            self._pin(name)
        self.judge_again()

    def add_twin(self, precision, prompts):
        """As a later sweep does, if the twin of model "a" has failed before."""
        if "a" not in self._pins:
            self._pin("a")
        twin = partial(Build(precision=precision, roll=-1).logits, "a", "prefill")
        self.archive.add_twin("a", precision, twin, [PROMPTS[index] for index in prompts])

    def ask_for_another_reference(self):
        """As a job does that changes its `reference`. The old one stays in force for others."""
        for name in self._pins:
            self._pin(name, request=f"request {self._pins[name]}")

    def first_format(self, run):
        """The `errors` of a known fault, as the first release wrote them."""

        def read(connection):
            history = History(connection, run.sweep_id)
            trouble, names = trouble_of(history, run), prompt_names(history, run)
            return written(Sighting(run.model, (run.path,)), trouble, names, history.rate).errors

        return self.database.read(read)

    def judge_again(self):
        for sweep_id in self.database.read(judged_sweeps):
            judge_again(self.database, sweep_id)

    def findings(self):
        listed = self.database.read(partial(triage.list_findings, ended_too=True))
        return {finding.finding_id: finding for finding in listed}

    def states(self):
        return {
            each.id: str(each.state) for each in self.database.read(lambda c: findings_in(c, *FindingState))
        }

    def notes(self, sweep_id):
        return self.database.read(partial(load_sweep, sweep_id=sweep_id)).notes

    def runs(self):
        return self.database.read(find_runs)

    def _pin(self, name, request=DEFAULT):
        generation = self._pins[name] = self._pins.get(name, 0) + 1

        def exact(prompt):
            return noise(len(prompt.ids), "exact", name, prompt.index) * (1 + generation * 1e-14)

        builds = (Build(precision=each, roll=-1, bugs=self.twin_bugs) for each in self.twins)
        twins = {each.precision: partial(each.logits, name, "prefill") for each in builds}
        for arithmetic, level in self.imitations.items():
            twin = Build(precision="float16", roll=-1, level=level)
            twins[f"float16 {arithmetic}"] = partial(twin.logits, name, "prefill")
        model = model_of(name, (*PROMPTS, *sorted(self._kept, key=lambda prompt: prompt.index)))
        self.archive.pin(
            model,
            exact,
            twins,
            partial(measured_flips, name) if model.routed and self.measures_flips else None,
            request,
        )


def _prompt(index, keep):
    """With `keep`, it has gaps among its rows."""
    prompt = PROMPTS[index]
    last = len(prompt.ids) - 8
    return (
        replace(prompt, kept=tuple(p for p in prompt.positions() if p % 4 or p >= last)) if keep else prompt
    )


def _target(name, build):
    dtype, quant = ("float16", "q4") if build.precision == "quantised" else (build.precision, None)
    return PlannedTarget(name, "made-up", **{"dtype": dtype, "quant": quant} | build.keys)
