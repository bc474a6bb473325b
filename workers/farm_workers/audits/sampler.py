"""The sampler path: draws through the engine's real sampler, beside the logits that they should follow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.fit import least_surprise
from farm_workers.audits.observations import Defaults, Row, SamplerAudit, Seeds, Trial, read_object
from farm_workers.audits.positions import Position, choose, row_at
from farm_workers.audits.steps import OFF, Steps
from farm_workers.interface import Draw, Prompt, Refused, Scorer, Unsupported

#: For a job that names none. Each cut-off comes with a temperature, since their order matters.
DEFAULT_SAMPLERS: tuple[dict[str, float], ...] = (
    {},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 1.3, "top_k": 20},
    {"temperature": 1.5, "min_p": 0.1},
    {"temperature": 1.0, "repetition_penalty": 1.5},
)
DRAWS, PROBE_DRAWS, SEED_DRAWS = 2000, 1000, 100
UNSEEDED_DRAWS, GREEDY_DRAWS = 1000, 64

#: Each passes all five settings, so that no default interferes, unless it omits one to reveal its default.
PROBES: dict[str, tuple[str, dict[str, float]]] = {
    "plain": ("broad", OFF),
    "narrow": ("narrow", OFF),
    "temperature": ("broad", OFF | {"temperature": 0.5}),
    "top_k": ("broad", OFF | {"top_k": 5}),
    "top_p": ("broad", OFF | {"temperature": 0.5, "top_p": 0.8}),
    "min_p": ("broad", OFF | {"temperature": 0.5, "min_p": 0.2}),
    "top_k with top_p": ("broad", OFF | {"top_k": 10, "top_p": 0.6}),
    "min_p with top_p": ("broad", OFF | {"min_p": 0.2, "top_p": 0.6}),
    "repetition_penalty": ("penalty", OFF | {"repetition_penalty": 1.5}),
} | {
    f"default {name}": (
        "penalty" if name == "repetition_penalty" else "broad",
        {key: value for key, value in OFF.items() if key != name},
    )
    for name in OFF
}
#: Probes are drawn from this surprise up. It is below the limit for a mismatch, so each one has them.
_SUSPECT = -math.log(1e-2)
_ALIASES = {"repeat_penalty": "repetition_penalty"}
#: Parts of the names of other settings that reshape a distribution, in one engine or another.
_RESHAPING = ("penalty", "typical", "cutoff", "suppress", "bad_words", "bias", "ngram", "forced", "min_")
#: The same for those that hold a reply to a form, and so forbid tokens.
_CONSTRAINING = ("grammar", "schema", "response_format", "guided", "structured", "regex")


def audit_sampler(
    scorer: Scorer,
    prompts: Mapping[int, Prompt],
    samplers: Sequence[Mapping[str, float]],
    folder: Path,
    generate_options: Mapping[str, Any],
    seed: int = 0,
) -> SamplerAudit:
    if getattr(scorer.draw, "__func__", None) is Scorer.draw:
        # It has none, and says so before a position is sought in rows that a server may only list.
        scorer.draw((), {}, 0, seed)
    config = model_defaults(folder)
    defaults = Defaults(_settings(config), dict(scorer.sampler_defaults))
    asked = [_settings(generate_options) | dict(sampler) for sampler in samplers or DEFAULT_SAMPLERS]
    penalties = [sampler.get("repetition_penalty", 1.0) for sampler in asked]
    drawer = _Drawer(scorer, choose(scorer, prompts, next((p for p in penalties if p != 1), 1.5)), seed)

    placed = [
        ("broad" if p == 1 else "penalty", sampler) for sampler, p in zip(asked, penalties, strict=True)
    ]
    if {} in (samplers or DEFAULT_SAMPLERS):
        # Passing nothing is meant to show defaults, and a default penalty shows only where a penalty acts.
        placed.append(("penalty", _settings(generate_options)))
    cases, left_out = [], []
    offered: dict[str, list[Mapping[str, float]]] = {}
    for role, sampler in placed:
        try:
            cases.append(drawer.trial(role, sampler, DRAWS))
            offered.setdefault(role, []).append(sampler)
        except Unsupported as error:
            left_out.append(str(error))
    if not cases:
        raise Unsupported(left_out[0])
    seeds, greedy = drawer.seeds(), dict[str, Trial]()
    coldest = _settings(generate_options) | {"temperature": 0.0}
    with suppress(Unsupported):
        greedy |= drawer.greedy(coldest)
    with suppress(Unsupported):
        for role, alike in offered.items():
            cases += drawer.unseeded(role, alike)
        seeds, greedy["temperature 0 beside requests that sample"] = drawer.mixed(seeds, coldest)

    def is_suspect(case: Trial) -> bool:
        row = drawer.rows[case.row]
        honest = (Steps.of(filled | case.sampler) for filled in defaults.readings().values())
        return least_surprise(row, case.counts(row), honest, scorer.precision) > _SUSPECT

    probes = drawer.probes() if any(map(is_suspect, cases)) else {}
    others = unmodelled({**config, **generate_options})
    rows = tuple(drawer.rows)
    return SamplerAudit(
        scorer.precision, rows, tuple(cases), probes, seeds, defaults, tuple(left_out), others, greedy
    )


class _Drawer:
    """Gives each trial a seed of its own, the same every night, and fetches each row once."""

    def __init__(self, scorer: Scorer, positions: Mapping[str, Position], seed: int) -> None:
        self._scorer = scorer
        self._positions = positions
        self._seed = seed
        self._fetched: dict[tuple[int, ...], tuple[Row, NDArray[np.intp]]] = {}
        self.rows: list[Row] = []

    def trial(self, role: str, sampler: Mapping[str, float], count: int) -> Trial:
        return self._trial(role, sampler, self._draw(role, sampler, count, self._next_seed()))

    def unseeded(self, role: str, samplers: Sequence[Mapping[str, float]]) -> list[Trial]:
        """The samplers take turns in one batch, so settings that leak to a neighbour show too."""
        draws = self._together(role, [Draw(sampler, None) for sampler in samplers] * UNSEEDED_DRAWS)
        return [
            replace(self._trial(role, sampler, draws[place :: len(samplers)]), seeded=False)
            for place, sampler in enumerate(samplers)
        ]

    def mixed(self, seeds: Seeds, coldest: Mapping[str, float]) -> tuple[Seeds, Trial]:
        """Seeded, unseeded and greedy requests in one batch."""
        first, sampler = self._next_seed(), {"temperature": 1.0}
        seeded = [Draw(sampler, first + place) for place in range(SEED_DRAWS)]
        apart = self._together("broad", seeded)
        company = Draw(sampler, None), Draw(coldest, None)
        draws = self._together("broad", [request for own in seeded for request in (own, *company)])
        seeds = replace(seeds, apart=apart, among_unseeded=draws[::3])
        return seeds, self._trial("broad", coldest, draws[2::3])

    def greedy(self, coldest: Mapping[str, float]) -> dict[str, Trial]:
        ways = self._scorer.draw_greedily(self._ids("broad"), GREEDY_DRAWS)
        return {way: self._trial("broad", coldest, _counted(ways[way], GREEDY_DRAWS)) for way in ways}

    def _trial(self, role: str, sampler: Mapping[str, float], draws: tuple[int, ...]) -> Trial:
        row, levels = self._fetched[self._ids(role)]
        if row not in self.rows:
            self.rows.append(row)
        if not 0 <= min(draws) <= max(draws) < len(levels):
            raise Refused(f"the engine drew a token outside its vocabulary of {len(levels)}")
        pooled = sorted(set(draws) - row.levels.keys())
        return Trial(
            self.rows.index(row), dict(sampler), draws, {token: int(levels[token]) for token in pooled}
        )

    def seeds(self) -> Seeds:
        seed, other = self._next_seed(), self._next_seed()
        sampler = {"temperature": 1.0}
        # Another seed is used between the two, or a generator that never advances would pass.
        first, second, again = (self._draw("broad", sampler, SEED_DRAWS, s) for s in (seed, other, seed))
        return Seeds(first, again, second)

    def probes(self) -> dict[str, Trial]:
        lacking = {name for name in OFF if not self._offers(name)}
        return {
            name: self.trial(role, {k: v for k, v in sampler.items() if k not in lacking}, PROBE_DRAWS)
            for name, (role, sampler) in PROBES.items()
        }

    def _offers(self, name: str) -> bool:
        try:
            self._draw("broad", {name: OFF[name]}, 1, self._seed)
        except Unsupported:
            return False
        return True

    def _ids(self, role: str) -> tuple[int, ...]:
        """Their row is fetched before any draw after them, so that an engine can draw from that very row."""
        position = self._positions[role]
        if position.ids not in self._fetched:
            self._fetched[position.ids] = row_at(self._scorer, position)
        return position.ids

    def _draw(self, role: str, sampler: Mapping[str, float], count: int, seed: int) -> tuple[int, ...]:
        return _counted(self._scorer.draw(self._ids(role), sampler, count, seed), count)

    def _together(self, role: str, requests: Sequence[Draw]) -> tuple[int, ...]:
        return _counted(self._scorer.draw_together(self._ids(role), requests), len(requests))

    def _next_seed(self) -> int:
        # Far apart, for engines that number the seeds of a call's draws upwards from the one given.
        self._seed += 10_000
        return self._seed


def _counted(draws: Sequence[int], count: int) -> tuple[int, ...]:
    if len(draws) != count:
        raise Refused(f"the engine made {len(draws)} draws when it was asked for {count}")
    return tuple(map(int, draws))


def _settings(options: Mapping[str, Any]) -> dict[str, float]:
    named = {_ALIASES.get(name, name): value for name, value in options.items()}
    found = {name: named[name] for name in OFF if isinstance(named.get(name), int | float)}
    # To transformers, None switches a default off.
    return found | ({"top_k": 0} if named.get("top_k", 0) is None else {})


def model_defaults(folder: Path) -> dict[str, Any]:
    return read_object(folder / "generation_config.json") or read_object(folder / "config.json")


def unmodelled(options: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(
        name
        for name, value in sorted(options.items())
        if any(part in name for part in (*_RESHAPING, *_CONSTRAINING))
        and _ALIASES.get(name, name) not in OFF
        and value not in (None, 0, 1, [], {})
    )
