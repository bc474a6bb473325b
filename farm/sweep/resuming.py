"""Gives a stored plan its secrets back, so that its sweep can be taken up again."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from farm.errors import BadInput
from farm.job import load_job
from farm.plan import Plan, Target
from farm_workers.secrets import HIDDEN, is_secret, reveal

_TARGET = TypeAdapter(Target)
_HIDDEN_IN_URL = re.compile(rf"[:/]{re.escape(HIDDEN)}@|password={re.escape(HIDDEN)}")


def with_secrets(plan: Plan) -> Plan:
    """Only secrets are taken from the job file: whatever else has changed there is ignored."""
    stored = [*plan.targets, *(model.reference.target for model in plan.models)]
    if not any(any(_hidden(asdict(target))) for target in stored):
        return plan
    targets: dict[str, Target] = {}
    references: dict[str, Target] = {}
    lack = f"{plan.file} no longer has it" if plan.file else "it came from no job file"
    if plan.file:
        try:
            job = load_job(Path(plan.file))
            targets = {target.name: target for target in job.targets}
            references = {model.name: model.reference.target for model in job.models}
        except BadInput as error:
            lack = f"the job file cannot be read ({error})"

    def restored(target: Target, original: Target | None) -> Target:
        settings = reveal(asdict(target), asdict(original or target))
        inherited = reveal(settings["env"], os.environ)
        settings |= {"env": inherited}
        for key in _hidden(settings):
            variable = key.removeprefix("env.")
            other_way = f", or set {variable} in the environment" if variable != key else ""
            raise BadInput(
                f"the secret in `{key}` of {target.name} was not stored, and {lack}. "
                f"Put it back in the job file{other_way}"
            )
        return _TARGET.validate_python(settings)

    models = tuple(
        replace(
            m, reference=replace(m.reference, target=restored(m.reference.target, references.get(m.name)))
        )
        for m in plan.models
    )
    return replace(plan, models=models, targets=tuple(restored(t, targets.get(t.name)) for t in plan.targets))


def _hidden(value: Any, key: str = "") -> Iterator[str]:
    """The keys, with dots, whose values have been hidden."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _hidden(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _hidden(item, key)
    elif isinstance(value, str) and (
        _HIDDEN_IN_URL.search(value) or (value == HIDDEN and is_secret(key.rpartition(".")[2]))
    ):
        yield key
