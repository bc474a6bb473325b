"""Gives a stored plan its secrets back, and takes them out of a target that is sent elsewhere."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from farm.errors import BadInput
from farm.job import load_job
from farm.plan import SETTING_GROUPS, Plan, Target
from farm_workers.secrets import HIDDEN, reveal

_TARGET = TypeAdapter(Target)


def with_secrets(plan: Plan, *, needed: bool = True) -> Plan:
    """Only secrets are taken from the job file: whatever else has changed there is ignored.

    A secret that is neither there nor in the environment is an error if `needed`, and is otherwise left out.
    """
    stored = [*plan.targets, *(model.reference.target for model in plan.models)]
    if not any(HIDDEN in repr(target) for target in stored):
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

    def whole(target: Target, written: Target | None) -> Target:
        target, missing = restored(target, written)
        missing += ["packages" for line in target.packages if HIDDEN in line]
        if missing and needed:
            variable = missing[0].removeprefix("env.")
            other_way = f", or set {variable} in the environment" if variable != missing[0] else ""
            raise BadInput(
                f"the secret in `{missing[0]}` of {target.name} was not stored, and {lack}. "
                f"Put it back in the job file{other_way}"
            )
        return target

    models = tuple(
        replace(m, reference=replace(m.reference, target=whole(m.reference.target, references.get(m.name))))
        for m in plan.models
    )
    return replace(plan, models=models, targets=tuple(whole(t, targets.get(t.name)) for t in plan.targets))


def restored(stored: Target, written: Target | None) -> tuple[Target, list[str]]:
    """The target with the secrets that `written` or the environment has, and the keys that neither has."""
    original = asdict(written) if written else {}
    fields = reveal(asdict(stored), original)
    fields["env"] = reveal(fields["env"], os.environ)
    return _without_hidden(fields, original)


def without_secrets(target: Target) -> tuple[Target, list[str]]:
    """The target less each setting that holds a secret, and those settings' keys."""
    return _without_hidden(target.hidden(), asdict(target))


def _without_hidden(fields: Mapping[str, Any], original: Mapping[str, Any]) -> tuple[Target, list[str]]:
    missing: list[str] = []

    def kept(settings: Mapping[str, Any], written: Any, key: str) -> dict[str, Any]:
        written = written if isinstance(written, Mapping) else {}
        found = {}
        for name, value in settings.items():
            if isinstance(value, Mapping):
                found[name] = kept(value, written.get(name), f"{key}.{name}")
            # The job may itself hold three stars, as a stop string for Markdown.
            elif HIDDEN in str(value) and value != written.get(name):
                missing.append(f"{key}.{name}")
            else:
                found[name] = value
        return found

    groups = {group: kept(fields[group], original.get(group), group) for group in SETTING_GROUPS}
    return _TARGET.validate_python({**fields, **groups}), missing
