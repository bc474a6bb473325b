"""The ways in which a sampler can depart from transformers', and their names."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from farm_workers.audits.observations import Defaults
from farm_workers.audits.steps import OFF, Steps

CUTOFFS = ("top_k", "top_p", "min_p")


@dataclass(frozen=True)
class Behaviour:
    """With nothing given, it is transformers' own."""

    #: The effective temperature is `factor` times the one asked for, to this power.
    power: int = 1
    factor: float = 1.0
    #: Cut-offs that apply whatever is passed.
    forced: dict[str, float] = field(default_factory=dict)
    #: Settings that apply when they are not passed.
    defaults: dict[str, float] = field(default_factory=dict)
    #: The same, where the model or the engine declares them. They are no fault.
    declared: dict[str, float] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()
    before_temperature: frozenset[str] = frozenset()
    before_top_p: frozenset[str] = Steps.before_top_p

    def steps(self, passed: dict[str, float]) -> Steps:
        settings = OFF | self.declared | self.defaults | passed | {name: OFF[name] for name in self.ignored}
        settings["temperature"] = self.factor * settings["temperature"] ** self.power
        for name, value in self.forced.items():
            tighter = max if name == "min_p" or settings[name] <= 0 else min
            settings[name] = tighter(settings[name], value)
        order = {"before_temperature": self.before_temperature, "before_top_p": self.before_top_p}
        return Steps.of({**settings, **order})

    def readings(self, passed: dict[str, float], declared: Defaults) -> list[Steps]:
        return [self.steps(filled | passed) for filled in declared.readings().values()]

    def faults(self) -> list[str]:
        named = []
        if self.before_temperature:
            cutoffs = [word(name) for name in CUTOFFS if name in self.before_temperature]
            named.append(f"temperature applied after {' and '.join(cutoffs)}")
        if "top_k" not in self.before_top_p:
            named.append("top-p applied before top-k")
        if "min_p" in self.before_top_p:
            named.append("min-p applied before top-p")
        if self.power == 2:
            named.append("temperature applied twice")
        elif self.power == 0:
            named.append(f"an effective temperature of {self.factor:g}, whatever is asked for")
        elif self.factor != 1:
            named.append(f"an effective temperature of {self.factor:g} times the one asked for")
        named += [f"a hidden {word(k)} of {v:g}, which no setting lifts" for k, v in self.forced.items()]
        named += [f"a hidden default {word(name)} of {value:g}" for name, value in self.defaults.items()]
        named += [f"{word(name)} has no effect" for name in CUTOFFS if name in self.ignored]
        if "repetition_penalty" in self.ignored:
            named.append("the repetition penalty has no effect on the prompt's tokens")
        return named


def behaviour_of(fields: dict[str, Any]) -> Behaviour:
    """From the fields that a file of known faults holds."""
    return TypeAdapter(Behaviour).validate_python(fields)


def word(setting: str) -> str:
    return setting.replace("_", "-" if setting in CUTOFFS else " ")


def describe(sampler: dict[str, float], *, seeded: bool = True) -> str:
    settings = ", ".join(f"{word(name)} {sampler[name]:g}" for name in OFF if name in sampler)
    return (settings or "no settings") + ("" if seeded else " and no seed")
