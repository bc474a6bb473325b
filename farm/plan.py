"""A job with everything resolved: plain data that can be stored and sent to any node."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from farm_workers import interface
from farm_workers.fingerprints import COMMAND, Masking, lacking
from farm_workers.secrets import DISTINCTIVE, hide, scrub, secret_values

#: A target's fields that hold settings under names of the user's choosing.
SETTING_GROUPS = ("options", "generate_options", "env")
#: Stands for a model's own safetensors, where a GGUF could be meant.
CHECKPOINT = "checkpoint"
#: The kinds of source whose weights the farm makes up.
SEEDED = ("canary", "mini")


@dataclass(frozen=True)
class NodeChoice:
    labels: dict[str, str] = field(default_factory=dict)
    hardware: tuple[str, ...] = ()
    each: Literal["class", "node"] = "class"


@dataclass(frozen=True)
class PlannedTarget:
    name: str
    engine: str
    dtype: str | None = None
    quant: str | None = None
    #: A name in `farm_workers.devices`.
    device: str = "cpu"
    threads: int | None = None
    #: 0 on a CPU, at least 1 on any other device.
    gpus: int = 0
    #: Bytes of main memory to reserve, and beyond which the engine is stopped.
    memory: int | None = None
    #: Seconds that starting, loading one model, or one run may take.
    timeout: float = 3600.0
    #: Seconds to wait for a node that other work is using.
    queue_timeout: float = 6 * 3600.0
    options: dict[str, Any] = field(default_factory=dict)
    generate_options: dict[str, Any] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    nodes: NodeChoice = NodeChoice()
    optional: bool = False
    against: str | None = None
    #: Names of variables and options that are secret, beside those that the farm recognises.
    secrets: tuple[str, ...] = ()
    #: Names of variables, options and flags whose values may be stored, beside those that the farm knows.
    harmless: tuple[str, ...] = ()
    #: The user's own limits, by the names of `farm.measure.quality.Quality`.
    budget: dict[str, float] = field(default_factory=dict)
    #: For a server: its address, or the command that starts it on the node.
    url: str | None = None
    serve: str | None = None
    #: What the job calls the machine behind `url`.
    hardware: str | None = None
    #: How the job says that a server rounds.
    arithmetic: str | None = None
    #: "gguf", to give that to an engine which usually reads safetensors.
    weights: str | None = None
    #: Which of llama.cpp's converters makes its GGUFs: the pinned one, its "own", or that in a folder.
    converter: str | None = None

    @property
    def secret_names(self) -> tuple[str, ...]:
        """Those that it lists, and the variable that holds its server's key."""
        variable = self.options.get("key_variable") if self.url or self.serve else None
        return (*self.secrets, variable) if variable else self.secrets

    @property
    def masking(self) -> Masking:
        groups = [getattr(self, group) for group in SETTING_GROUPS]
        known = secret_values(groups, self.secret_names, DISTINCTIVE)
        return Masking(self.secret_names, self.harmless, known)

    def hide(self, value: Any) -> Any:
        """A copy of facts that holds no secret, not even one of this target's by another name."""
        return hide(value, self.secret_names, self.masking.known)

    def scrub(self, text: str) -> str:
        """What a program printed, without any of this target's values that are not stored."""
        withheld = self.masking.withheld(self.settings())
        return scrub(text, self.settings(), listed=self.secret_names, withheld=withheld)

    def settings(self) -> dict[str, Any]:
        """The fields that can hold any text at all."""
        command = {COMMAND: self.serve} if self.serve else {}
        return {group: getattr(self, group) for group in SETTING_GROUPS} | command

    def hidden(self) -> dict[str, Any]:
        """The target as it is stored."""
        fields, masking = asdict(self), self.masking
        for group in SETTING_GROUPS:
            fields[group] = {name: masking.stored(name, value) for name, value in fields[group].items()}
        if self.serve:
            fields[COMMAND] = masking.stored(COMMAND, self.serve)
        return fields | {name: hide(fields[name]) for name in ("packages", "nodes")}

    def on_each(self, each: Literal["class", "node"]) -> "PlannedTarget":
        return replace(self, nodes=replace(self.nodes, each=each))

    def lack(self) -> str | None:
        """Why it cannot be run, if it is from the archive and one of its values was not found again."""
        key = next(iter(lacking(self.settings())), None)
        return key and (
            f"`{key}` of {self.name} was stored only as a fingerprint, and the job no longer has that value. "
            f"Put it back in the job file, or in a variable named {key.rpartition('.')[2]}"
        )


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter, in a folder or on the hub."""

    kind: str
    location: str
    hash: str
    #: That of the model without it.
    base_hash: str
    revision: str | None = None


@dataclass(frozen=True)
class Source:
    """Where a model's files come from, and what they must hash to."""

    kind: Literal["hub", "folder", "canary", "mini", "gguf"]
    #: A hub id, an absolute path, or a canary's name. A GGUF on the hub is `org/repo/file`, with a revision.
    location: str
    #: It covers the adapter too.
    weights_hash: str
    revision: str | None = None
    adapter: Adapter | None = None
    #: For a miniature, or a canary of an adopted architecture: what it is built from, as JSON.
    recipe: str | None = None

    @property
    def base_hash(self) -> str:
        return self.adapter.base_hash if self.adapter else self.weights_hash


@dataclass(frozen=True)
class Gguf:
    """A user's own GGUF: an absolute path, or a file in a hub repository."""

    file: str
    sha256: str
    repo: str | None = None
    revision: str | None = None


@dataclass(frozen=True)
class Reference:
    """How to compute a model's reference, if none is pinned yet."""

    source: Source
    target: PlannedTarget
    #: False when the job says nothing about the reference.
    chosen: bool = False
    #: The `quant_method` of `source`, if that is quantised.
    quantisation: str | None = None
    #: Whether it was pinned by a release that refuses weights which it cannot dequantise.
    vetted: bool = False

    def hidden(self) -> dict[str, Any]:
        return asdict(self) | {"target": self.target.hidden()}


@dataclass(frozen=True)
class Adoption:
    """An architecture that joined an archive's zoo, with the software that is its reference."""

    architecture: str
    #: By variant.
    recipes: dict[str, Mapping[str, Any]]
    reference: PlannedTarget


@dataclass(frozen=True)
class PlannedPrompt:
    """One sequence to score. A prompt with choices gives one for its text, then one per choice."""

    #: Its place among the job's prompts.
    index: int
    ids: tuple[int, ...]
    #: Each id as text; empty for a model with no tokenizer.
    tokens: tuple[str, ...] = ()
    text: str | None = None
    chat: tuple[dict[str, Any], ...] | None = None
    choice: int | None = None
    choice_text: str | None = None
    #: The position of the choice's first token.
    choice_start: int | None = None
    tools: tuple[dict[str, Any], ...] | None = None
    #: The positions whose rows are stored. None for all of them.
    kept: tuple[int, ...] | None = None
    #: False for one that is only tokenised.
    scored: bool = True

    def for_engine(self) -> interface.Prompt:
        return interface.Prompt(self.ids, self.text, self.chat, self.tools, self.kept)

    def positions(self, path: str = "prefill") -> Sequence[int]:
        """Those that have a row on this path."""
        return self.for_engine().on(path).positions

    @property
    def label(self) -> str:
        return str(self.index) if self.choice is None else f"{self.index}.{self.choice}"


@dataclass(frozen=True)
class Traffic:
    """The job's `traffic`. None leaves a number to `farm.job.traffic`, which goes by the target."""

    requests: int | None = None
    concurrency: int | None = None
    tokens: int = 256
    seed: int = 1
    without: tuple[str, ...] = ()
    adapters: bool = False
    #: As `Load.dated`. It changes each day, and the traffic is still the same.
    dated: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Widths:
    """What a pass holds for each token. The defaults are those of Llama 3 8B."""

    #: Its keys and values, in all layers.
    cached: int = 65_536
    #: Its activations, in the widest part of one layer.
    inner: int = 67_584
    heads: int = 32


@dataclass(frozen=True)
class PlannedModel:
    #: As the job wrote it, with `canary:all` expanded.
    name: str
    source: Source
    reference: Reference
    prompts: tuple[PlannedPrompt, ...]
    vocab_size: int
    parameters: int
    #: The config's `model_type`.
    architecture: str
    #: The config counts experts. Whether the model routes is settled by watching its reference.
    routed: bool = False
    gguf: Gguf | None = None
    #: The job's `signatures`. None leaves it to `farm.job.signatures`.
    signatures: bool | None = None
    #: The `quant_method` of a checkpoint that is quantised already.
    quantisation: str | None = None
    #: The fewest bits that its layers round their inputs to, or None if they do not. Early plans do not say.
    input_bits: int | None = 8
    #: Only in a reference's orders: the weights to dequantise. A GGUF's hash, or `CHECKPOINT`.
    dequantised: str | None = None
    #: Fitted to the model. None if the job has no traffic path.
    traffic: Traffic | None = None
    widths: Widths = Widths()

    @property
    def longest(self) -> int:
        """The most tokens that an engine is given at once."""
        return max(self.traffic.tokens if self.traffic else 0, *(len(prompt.ids) for prompt in self.prompts))

    @property
    def scored(self) -> dict[int, PlannedPrompt]:
        """The prompts that have logits, by their place."""
        return {slot: prompt for slot, prompt in enumerate(self.prompts) if prompt.scored}


@dataclass(frozen=True)
class Cell:
    """One model, target and path. It becomes a run on each node that the target is placed on."""

    model: str
    target: str
    path: str
    #: Which of the model's `prompts` it scores, by their place in that tuple.
    slots: tuple[int, ...]
    #: Why the path does not apply, when the config alone says so.
    skip: str | None = None


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str = "UTC"


@dataclass(frozen=True)
class Sighting:
    """How a known fault shows on one model. With no evidence, it stands for the first fault that is met."""

    model: str
    paths: tuple[str, ...]
    #: Each of these stands for all if it is empty.
    calls: tuple[str, ...] = field(default=(), kw_only=True)
    devices: tuple[str, ...] = field(default=(), kw_only=True)
    precision: str | None = None
    #: The general kind of the error.
    kind: str | None = None
    #: By prompt: its error as a share of the logits' spread, and its rows that are NaN or constant.
    errors: dict[str, float] = field(default_factory=dict)
    broken: dict[str, int] = field(default_factory=dict)
    #: How an engine's error begins.
    says: tuple[str, ...] = ()
    #: By prompt: seeded projections of its error.
    shapes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    #: By prompt, as shares of the logits' spread: the errors of the worst logits, of the likely ones, and of
    #: the worst row.
    peaks: dict[str, tuple[float, ...]] = field(default_factory=dict)
    #: By prompt: the first and last position that is broken.
    broken_at: dict[str, tuple[int, ...]] = field(default_factory=dict)
    #: The greatest share of a prompt's rows that are broken.
    broken_share: float = 0.0
    #: The most logits in one row that are NaN or infinite, and the first position that is clearly wrong.
    nonfinite: int = 0
    onset: int = 0
    #: For a fault of a few wild rows, the greatest share of a prompt that they make up.
    wild_share: float = 0.0
    #: As `farm.verdict.wrong_tokens` describes them. They were recorded if `peaks` were.
    tokens: tuple[int, ...] = ()
    lost_tops: float = 0.0
    #: The engine's version. Only that one is excused on prompts that are all new.
    seen_with: str | None = None
    #: What is wrong apart from the logits: the precision, the budget, or that the path or call was dropped.
    also: tuple[str, ...] = ()
    #: For an audit, as `farm.verdict.audits.flaws` describes them.
    flaws: tuple[str, ...] = ()
    sampler: dict[str, Any] = field(default_factory=dict)
    extents: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class KnownFault:
    """An entry of a job's `known` file."""

    reason: str
    engine: str
    shows: tuple[Sighting, ...]
    upstream: str | None = None
    #: A PEP 440 specifier. None stands for every version.
    versions: str | None = None


@dataclass(frozen=True)
class Plan:
    name: str
    #: The job file's absolute path; None for a job made in code.
    file: str | None
    models: tuple[PlannedModel, ...]
    targets: tuple[PlannedTarget, ...]
    cells: tuple[Cell, ...]
    #: Empty when the job names none.
    samplers: tuple[dict[str, float], ...] = ()
    schedule: Schedule | None = None
    known: tuple[KnownFault, ...] = ()

    def hidden(self) -> dict[str, Any]:
        """The plan as it is stored. Only settings hold secrets: a prompt that looks like one stays."""
        body = asdict(self) | {"targets": [target.hidden() for target in self.targets]}
        for stored, model in zip(body["models"], self.models, strict=True):
            stored["reference"] = model.reference.hidden()
        return body

    @cached_property
    def known_by_model(self) -> dict[str, list[tuple[KnownFault, Sighting]]]:
        lines: dict[str, list[tuple[KnownFault, Sighting]]] = {}
        for fault in self.known:
            for line in fault.shows:
                lines.setdefault(line.model, []).append((fault, line))
        return lines

    def model(self, name: str) -> PlannedModel:
        return next(model for model in self.models if model.name == name)

    def target(self, name: str) -> PlannedTarget:
        return next(target for target in self.targets if target.name == name)


def content_hash(value: Any) -> str:
    """A stable hash of plain data, such as a plan or a part of one."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
