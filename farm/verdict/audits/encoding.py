"""An audit as JSON. It comes from an engine process or a bundle, so nothing in it is taken on trust."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from farm_workers.audits.fit import SLACK
from farm_workers.audits.observations import Audit, Row, SamplerAudit, TokenizerAudit, Trial, fields_of
from farm_workers.audits.sampler import PROBES
from farm_workers.audits.steps import OFF
from farm_workers.traffic.records import TrafficAudit


def encode(audit: Audit | TrafficAudit) -> str:
    return json.dumps(vars(audit), default=fields_of, sort_keys=True, separators=(",", ":"))


def decode(path: str, text: str | bytes) -> Audit:
    return _adapter(path).validate_json(text)


def received(path: str, text: bytes, prompt_indexes: Mapping[int, int]) -> Audit:
    """With prompts numbered as in the job, where the engine had their slots. Raises ValueError."""
    audit = decode(path, text)
    if isinstance(audit, TokenizerAudit):
        _require({one.prompt for one in audit.prompts} == prompt_indexes.keys(), "prompts")
        _require(all(one.prompt in prompt_indexes for one in audit.decoded), "texts")
        return replace(
            audit,
            prompts=tuple(replace(p, prompt=prompt_indexes[p.prompt]) for p in audit.prompts),
            decoded=tuple(replace(p, prompt=prompt_indexes[p.prompt]) for p in audit.decoded),
        )
    _require(audit.precision in SLACK, "precision")
    _require(all(row.prompt in prompt_indexes and _is_sound(row) for row in audit.rows), "logits")
    _require(bool(audit.cases) and (not audit.probes or audit.probes.keys() == PROBES.keys()), "trials")
    trials = (*audit.cases, *audit.probes.values(), *audit.greedy.values())
    _require(all(_is_drawn(trial, audit.rows) for trial in trials), "draws")
    _require(_are_settings(audit.defaults.model) and _are_settings(audit.defaults.engine), "defaults")
    _require(0 < len(audit.seeds.first) == len(audit.seeds.again) == len(audit.seeds.other), "seeds")
    _require(len(audit.seeds.apart) == len(audit.seeds.among_unseeded), "seeds")
    return replace(audit, rows=tuple(replace(row, prompt=prompt_indexes[row.prompt]) for row in audit.rows))


@cache
def _adapter(path: str) -> TypeAdapter[Audit]:
    return TypeAdapter(SamplerAudit if path == "sampler" else TokenizerAudit)


def _require(sound: bool, part: str) -> None:
    if not sound:
        raise ValueError(f"it is wrong in its {part}")


def _is_sound(row: Row) -> bool:
    whole = 0 < len(row.logits) == len(row.sizes) == len(row.tokens)
    falling = list(row.logits) == sorted(row.logits, reverse=True)
    in_range = all(-1 <= number < 2**31 for number in (*row.ids, *row.tokens, *row.sizes))
    return whole and falling and in_range and all(map(math.isfinite, row.logits)) and min(row.sizes) > 0


def _is_drawn(trial: Trial, rows: Sequence[Row]) -> bool:
    if not (0 <= trial.row < len(rows) and trial.draws and _are_settings(trial.sampler)):
        return False
    row = rows[trial.row]
    placed = all(0 <= token < 2**31 and 0 <= level < len(row.logits) for token, level in trial.pooled.items())
    return placed and set(trial.draws) <= row.levels.keys() | trial.pooled.keys()


def _are_settings(settings: Mapping[str, float]) -> bool:
    known = settings.keys() <= OFF.keys() and all(map(math.isfinite, settings.values()))
    return known and settings.get("repetition_penalty", 1) > 0 and settings.get("min_p", 0) <= 1
