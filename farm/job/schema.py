"""The keys of a job file."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from farm.engines import DEFAULT_ENGINE
from farm.job import values
from farm.job.origin import KeyProblem
from farm.plan import Traffic
from farm.text import did_you_mean, shown, unknown
from farm_workers.traffic.options import OPTIONS

MOST_MODELS = 1_000
MOST_TARGETS = 1_000

Word = Annotated[str, BeforeValidator(values.word)]
Words = Annotated[list[Word], BeforeValidator(values.listed)]
Strings = Annotated[dict[str, str], BeforeValidator(values.strings)]
Options = Annotated[dict[str, Any], BeforeValidator(values.json_value)]
Seconds = Annotated[float, BeforeValidator(values.seconds)]
Listed = BeforeValidator(values.listed)

_CRON_NAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


class Keys(BaseModel):
    """A mapping with fixed keys. A key with no value is the same as no key."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)
    #: The key that a lone string stands for.
    shorthand: ClassVar[str | None] = None
    #: What to say about keys that people expect here, but that are elsewhere.
    misplaced: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if cls.shorthand and not isinstance(data, dict | list):
            return {cls.shorthand: values.word(data)}
        if not isinstance(data, dict):
            return data
        for key in map(str, data):
            if key in cls.model_fields:
                continue
            if key in cls.misplaced:
                raise KeyProblem(key, f"unknown key {key!r}. {cls.misplaced[key]}")
            name, colon, _ = key.partition(":")
            if colon and name in cls.model_fields:
                raise KeyProblem(key, f"put a space after `{name}:`.")
            raise KeyProblem(key, unknown("key", name.partition("=")[0], cls.model_fields))
        return {key: value for key, value in data.items() if not values.is_null(value)}


class NodesKeys(Keys):
    labels: Strings = {}
    hardware: Words = []
    each: Annotated[Literal["class", "node"], BeforeValidator(lambda v: values.word(v).lower())] = "class"


class EngineKeys(Keys):
    """What a target and a reference have in common."""

    engine: Annotated[str, BeforeValidator(values.engine)] = DEFAULT_ENGINE
    dtype: Annotated[str | None, BeforeValidator(values.dtype)] = None
    quant: Word | None = None
    device: Annotated[str | None, BeforeValidator(values.device)] = None
    threads: int | None = Field(default=None, ge=1, le=4096)
    gpus: int | None = Field(default=None, ge=0, le=1024)
    memory: Annotated[int | None, BeforeValidator(values.memory)] = None
    timeout: Seconds | None = None
    queue_timeout: Seconds | None = None
    options: Options = {}
    generate_options: Options = {}
    packages: Words = []
    python: Word | None = None
    env: Strings = {}
    secrets: Annotated[list[Annotated[str, BeforeValidator(values.secret_name)]], Listed] = []
    harmless: Annotated[list[Annotated[str, BeforeValidator(values.secret_name)]], Listed] = []
    nodes: NodesKeys | None = None


class BudgetKeys(Keys):
    mean_kl: float | None = Field(default=None, gt=0)
    p99_kl: float | None = Field(default=None, gt=0)
    top1_agreement: float | None = Field(default=None, gt=0, le=1)
    perplexity_ratio: float | None = Field(default=None, ge=1)


class TargetKeys(EngineKeys):
    shorthand = "engine"
    misplaced: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("paths", "prompts", "samplers", "reference"), "It belongs at the top of the job."),
        **dict.fromkeys(("keep", "known", "signatures", "traffic"), "It belongs at the top of the job."),
        "adapter": "It belongs to a model, as in `{source: org/model, adapter: ./lora}`.",
        **dict.fromkeys(("labels", "each"), "It belongs under `nodes`."),
        **dict.fromkeys(("trust_remote_code", "attn_implementation"), "It belongs under `options`."),
        **dict.fromkeys(BudgetKeys.model_fields, "It belongs under `budget`."),
        "version": "Write it as in `packages: [transformers==4.52.3]`.",
        "gguf": "It belongs to a model, as in `{source: org/model, gguf: ./model.gguf}`.",
    }

    engine: Annotated[str, BeforeValidator(values.engine)]
    name: Word | None = None
    models: Words | None = Field(default=None, min_length=1)
    optional: bool = False
    against: Word | None = None
    budget: BudgetKeys | None = None
    url: Word | None = None
    serve: Word | None = None
    hardware: Word | None = None
    arithmetic: Annotated[str | None, BeforeValidator(values.arithmetic)] = None
    weights: Annotated[Literal["gguf"] | None, BeforeValidator(lambda v: values.word(v).lower())] = None
    converter: Word | None = None


class ReferenceKeys(EngineKeys):
    source: Word | None = None


class GgufKeys(Keys):
    shorthand = "file"

    file: Word
    repo: Word | None = None


class ModelKeys(Keys):
    shorthand = "source"
    misplaced: ClassVar[dict[str, str]] = {
        "canary": "Write a canary with no space after the colon, as in canary:llama.",
        "mini": "Write a miniature with no space after the colon, as in mini:org/model.",
        "revision": "Write it as in org/model@revision.",
    }

    source: Word
    name: Word | None = None
    gguf: GgufKeys | None = None
    adapter: Word | None = None
    reference: ReferenceKeys | None = None

    @model_validator(mode="before")
    @classmethod
    def _alone(cls, data: Any) -> Any:
        """An adapter names its own base, and a GGUF describes itself, so each can stand as the source."""
        if isinstance(data, dict) and "gguf" in data and "source" not in data:
            keys = data["gguf"] if isinstance(data["gguf"], dict) else {"file": data["gguf"]}
            return data | {"source": "/".join(str(keys[key]) for key in ("repo", "file") if keys.get(key))}
        if isinstance(data, dict) and "adapter" in data and "source" not in data:
            return {"source" if key == "adapter" else key: value for key, value in data.items()}
        return data


class SamplerKeys(Keys):
    temperature: float | None = Field(default=None, ge=0)
    top_k: int | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: float | None = Field(default=None, gt=0)


class TrafficKeys(Keys):
    requests: int | None = Field(default=None, ge=1, le=20_000)
    concurrency: int | None = Field(default=None, ge=1, le=1024)
    tokens: int = Field(default=Traffic.tokens, ge=16, le=131_072)
    seed: int | Literal["fresh"] = Traffic.seed
    without: Words = []

    @field_validator("without")
    @classmethod
    def _known_options(cls, names: list[str]) -> list[str]:
        if strange := [name for name in names if name not in OPTIONS]:
            raise ValueError(unknown("option", strange[0], OPTIONS))
        return names

    @field_validator("seed", mode="before")
    @classmethod
    def _number_or_fresh(cls, written: Any) -> int | str:
        word = values.word(written).lower()
        if word != "fresh" and not (word.isdecimal() and len(word) < 10):
            raise ValueError("write a whole number, or `fresh` for another seed in each sweep.")
        return word if word == "fresh" else int(word)


class ScheduleKeys(Keys):
    shorthand = "cron"

    cron: Word
    timezone: Word = "UTC"

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, written: str) -> str:
        cron = _CRON_NAMES.get(written.lower(), " ".join(written.split()))
        fix = 'Write minute, hour, day, month and weekday, as in "0 2 * * *".'
        if len(cron.split()) != 5:
            raise ValueError(f"{shown(cron)} does not have five fields. {fix}")
        try:
            next(CronSim(cron, datetime(2000, 1, 1)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{shown(cron)}: {str(error).lower() or 'it never comes'}. {fix}") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, written: str) -> str:
        try:
            return ZoneInfo(written).key
        except (KeyError, ValueError, OSError):
            zones = {zone.lower(): zone for zone in sorted(available_timezones())}
        if written.lower() in zones:
            return zones[written.lower()]
        fix = did_you_mean(written, zones.values()) or " Use a name such as UTC or Europe/Paris."
        raise ValueError(f"unknown time zone {shown(written)}.{fix}")


class JobKeys(Keys):
    misplaced: ClassVar[dict[str, str]] = dict.fromkeys(
        EngineKeys.model_fields, "It belongs to a target: indent it under one of `targets`."
    )

    name: Word | None = None
    models: Annotated[list[ModelKeys], Listed] = Field(min_length=1, max_length=MOST_MODELS)
    #: Read by `farm.job.prompts`, since a prompt file holds the same entries.
    prompts: Any = None
    paths: Annotated[list[Annotated[str, BeforeValidator(values.path_name)]], Listed] = Field(
        ["prefill", "decode", "chunked", "batched"], min_length=1
    )
    keep: int | None = Field(default=None, ge=2)
    known: Words = []
    signatures: bool | None = None
    samplers: Annotated[list[SamplerKeys], Listed] = Field([], max_length=100)
    traffic: TrafficKeys | None = None
    reference: ReferenceKeys | None = None
    schedule: ScheduleKeys | None = None
    targets: Annotated[list[TargetKeys], Listed] = Field(min_length=1, max_length=MOST_TARGETS)
